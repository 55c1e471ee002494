from maestro_gen.execution.board.view import BoardView, TicketBlocker, find_blockers, sort_by_priority
from maestro_gen.support.filesystem.disk_view import DiskView


def test_sort_by_priority_ties_keep_board_order(empty_project):
    priorities = [None, "P10", "low", "p2", 1.5, "someday", "P0", "Critical", "P1 - soon", "2"]
    empty_project.write_board(
        *({"id": f"T-{index}", "priority": priority} for index, priority in enumerate(priorities))
    )
    assert [int(ticket.id[2:]) for ticket in sort_by_priority(BoardView(DiskView(str(empty_project.root))))] == [
        6,
        7,
        8,
        4,
        3,
        9,
        2,
        1,
        0,
        5,
    ]


def test_find_blockers_lists_status_gate_and_unmet_dependencies(empty_project):
    empty_project.write("maestro/board/archive.json", {"tickets": [{"id": "T-1", "status": "wont-do"}]})
    empty_project.write_board(
        {"id": "T-2", "status": "done"},
        {"id": "T-3", "depends_on": ["t-1", "T-2"]},
        {"id": "T-4", "status": "blocked", "human_gate": "legal", "depends_on": ["T-2", "t-3", "T-99"]},
        {"id": "T-5", "human_gate": True},
    )
    view = BoardView(DiskView(str(empty_project.root)))
    assert [ticket.id for ticket in sort_by_priority(view) if not find_blockers(view, ticket)] == ["T-3"]
    assert find_blockers(view, view.get_ticket("T-4")) == [
        TicketBlocker("status", "blocked"),
        TicketBlocker("human_gate", "legal"),
        TicketBlocker("depends_on", "T-3"),
        TicketBlocker("depends_on", "T-99"),
    ]
    assert find_blockers(view, view.get_ticket("T-5")) == [TicketBlocker("human_gate", "")]

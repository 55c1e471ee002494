"""The guard and `validate-board` read a board identically."""

import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from maestro_gen.compiler.policy.loader import load_policy
from maestro_gen.execution.board.validation import validate_board
from maestro_gen.execution.board.view import BoardView, to_routing_fields
from maestro_gen.portable.common.policy_rules import GENERAL_ROLE, RoutingRole
from maestro_gen.portable.routing.tickets import BOARD_PATH, TicketIndex, resolve_dispatch_route
from maestro_gen.support.filesystem.disk_view import DiskView


def build_field_strategy(*values):
    return st.sampled_from([*values, None, "", " "])


ticket = st.fixed_dictionaries(
    {"id": st.sampled_from(["T-1", " T-2 ", "t-3\xa0", "4", " fix", "É-5", 6]), "status": st.just("Todo")},
    optional={
        "area": build_field_strategy("infra", " Infra ", "elsewhere"),
        "model": build_field_strategy("haiku", " Opus "),
        "dev_model": build_field_strategy("Haiku ", "gpt-5.5"),
        "reviewer_model": build_field_strategy("fable"),
        "dev_runtime": build_field_strategy(" Codex"),
    },
)
invalid_values = st.sampled_from([None, 0, 7, True, "", "id", [], {}, [None], [7], ["id"], {"id": 1}])
boards = st.fixed_dictionaries({"tickets": st.lists(ticket, min_size=1, max_size=2)}, optional={"epics": st.none()})
malformed_boards = invalid_values | st.fixed_dictionaries({"tickets": invalid_values})


@settings(max_examples=300)
@given(
    boards | malformed_boards,
    st.sampled_from(["utf-8", "utf-8-sig", "utf-8", "utf-16"]),
    st.sampled_from(["\n", "\r\n"]),
)
@example({"tickets": None}, "utf-8", "\n")
def test_guard_valid_board_routes_like_generator(project, data, encoding, newline):
    project.write(BOARD_PATH, json.dumps(data, indent=1, ensure_ascii=False).replace("\n", newline).encode(encoding))
    disk = DiskView(str(project.root))
    policy, guard_tickets = load_policy(disk), TicketIndex.load_board(disk.root)
    if any(not problem.is_warning for problem in validate_board(disk, policy)):
        return
    assert not guard_tickets.notice
    for board_ticket in BoardView(disk).live.tickets.values():
        for matches in (
            guard_tickets.find_in_description(f"#{board_ticket.id.strip()}"),
            guard_tickets.find_by_task_name(f"ticket_{board_ticket.id.strip().replace('-', '_')}"),
        ):
            assert len(matches) == 1
            for role in (GENERAL_ROLE, RoutingRole("qa", "gate")):
                expected, actual = (
                    resolve_dispatch_route(policy.rules, role, None, tickets)
                    for tickets in ([to_routing_fields(board_ticket)], matches)
                )
                assert (actual.model, actual.floor) == (expected.model, expected.floor)


@pytest.mark.parametrize("content", ["{", '{"tickets": 7}', "[" * 100_000, None], ids=["cut", "7", "deep", "directory"])
def test_validate_board_unreadable_board_is_reported_despite_invalid_policy(project, content):
    (project / BOARD_PATH).unlink()
    project.write(BOARD_PATH if content else f"{BOARD_PATH}/x", content or "")
    assert "validate-board" in project.send_hook_event("Agent", {"description": "x"}).stdout
    project.write("maestro/config.json", "{")
    assert BOARD_PATH in project.run_maestro("validate-board", status=2).stderr

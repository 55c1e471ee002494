import json

import pytest

from maestro_gen.portable.routing.tickets import TicketIndex

BOARD = TicketIndex({"id": name} for name in ("T-1", "T-12", "T-1.2", "API_7"))


@pytest.mark.parametrize(
    ("description", "ids"),
    [
        ("T-12 add index", ["T-12"]),
        ("review (t-1).", ["T-1"]),
        ("T-1.2", ["T-1.2"]),
        ("T-1 and API_7", ["T-1", "API_7"]),
        ("T-123 or UT-1 or T-1x", []),
    ],
)
def test_find_in_description_matches_whole_ids(description, ids):
    assert [ticket["id"] for ticket in BOARD.find_in_description(description)] == ids


@pytest.mark.parametrize(
    ("name", "ids"), [("t_12_x", ["T-12"]), ("t_1", ["T-1"]), ("t_1_2_x", ["T-1.2"]), ("t_123", []), ("x_t_1", [])]
)
def test_find_by_task_name_matches_longest_prefix(name, ids):
    assert [ticket["id"] for ticket in BOARD.find_by_task_name(name)] == ids


@pytest.fixture
def board(project):
    tickets = {"2": {"model": "haiku"}, "fix": {"model": "haiku"}, "7": {"area": "infra"}}
    project.write_board(*({"id": name, **fields} for name, fields in tickets.items()))
    return project


def get_updated_input(result):
    return json.loads(result.stdout)["hookSpecificOutput"]["updatedInput"]


def test_claude_dispatch_unmarked_id_never_lowers_tier(board):
    tiers = {
        "haiku": ["#2 typo", "Work Ticket 2", "[2] typo", "ticket: fix", "see ticket #2"],
        "sonnet": ["Fix 2 failing tests", "2 failing tests", "check rows[2]", "Run 7 tests", "#22"],
        "opus": ["7 add index", "(7) add index", "review #7", "7 files for #2"],
    }
    for tier, descriptions in tiers.items():
        for description in descriptions:
            assert get_updated_input(board.send_hook_event("Agent", {"description": description}))["model"] == tier, (
                description
            )


def test_codex_dispatch_unmarked_id_never_lowers_effort(board):
    efforts = {"2_failing_tests": "medium", "fix_tests": "medium", "7_add_index": "high"}
    efforts |= {"ticket_2_typo": "low", "ticket_fix": "low", "ticket_7_add_index": "high"}
    for name, effort in efforts.items():
        assert (
            get_updated_input(board.send_hook_event("spawn_agent", {"task_name": name}, "codex"))["reasoning_effort"]
            == effort
        ), name


def test_workflow_unmarked_label_keeps_floor(board):
    script = "agent('x', {label: '#2', model: 'haiku'})\nagent('x', {label: '7 add', model: 'haiku'})"
    refusal = board.send_hook_event("Workflow", {"script": script}).stderr
    assert "line 2" in refusal
    assert "line 1" not in refusal


def test_find_by_task_name_equal_spellings_returns_all():
    assert len(TicketIndex([{"id": "T-1"}, {"id": "T.1"}]).find_by_task_name("t_1_x")) == 2

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from maestro_gen.support.graphs import find_cycles

BOARD, ARCHIVE = "maestro/board/data.json", "maestro/board/archive.json"


def test_validate_board_kit_format_is_valid(project):
    project.configure(humanGates=["owner sign-off"], roster=["backend-developer"])
    ticket = {"id": "T-2", "status": "Todo", "epicId": "e1", "area": "Backend", "priority": "P1", "swag": "M"}
    ticket |= {"depends_on": ["T-1"], "agent_plan": ["pe", "backend", "qa", "merge"], "model": " Opus "}
    ticket |= {"human_gate": "owner sign-off", "dev_runtime": "", "evidence": None, "reviewer_model": "gpt-5.5"}
    text = json.dumps({"$schema": "x", "epics": [{"id": "e1", "name": "One"}], "tickets": [ticket]}, indent=1)
    project.write(BOARD, "\ufeff" + text.replace("\n", "\r\n"))
    project.write(ARCHIVE, {"tickets": [{"id": "T-1", "status": "wont-do", "agent_plan": ["retired"]}]})
    assert project.run_json("validate-board", "--strict") == {"ok": True, "problems": []}


def test_validate_board_missing_files_are_valid(project):
    for path in (BOARD, ARCHIVE):
        (project / path).unlink()
    assert "valid" in project.run_maestro("validate-board").stdout


def test_validate_board_several_errors_reports_each_line(project):
    project.write_board(
        {"id": "T-1", "depends_on": ["T-22"], "epicId": "nope", "agent_plan": ["bakend"]},
        {"id": "T-2", "model": "opsu", "dev_runtime": "codx", "reviewer_model": "sonet"},
        {"id": "t-2", "status": "archived"},
        {"id": "T-4", "status": "doing", "depends_on": "T-1"},
        {"id": "T-5", "depends_on": ["T-4"]},
    )
    project.write(ARCHIVE, {"tickets": [{"id": "T-1", "status": "done"}]})
    actual = []
    for error in project.run_json("validate-board", status=2)["problems"]:
        line = project.read(error["path"]).split("\n")[error["line"] - 1]
        actual.append((line.split('"')[1], error["code"], error["fix"]))
    assert actual == [
        ("depends_on", "unknown-ticket", 'did you mean "T-2"?'),
        ("epicId", "unknown-epic", "add it to epics"),
        ("agent_plan", "unknown-role", 'did you mean "backend"?'),
        ("model", "unknown-tier", 'did you mean "opus"?'),
        ("dev_runtime", "invalid-value", 'did you mean "codex"?'),
        ("reviewer_model", "unknown-tier", 'did you mean "sonnet"?'),
        ("status", "archive-only-status", f"move the ticket to {ARCHIVE}"),
        ("id", "duplicate-ticket-id", "change one of them"),
        ("status", "invalid-value", 'did you mean "done"?'),
        ("depends_on", "invalid-value", "write a list"),
        ("id", "duplicate-ticket-id", "change one of them"),
    ]


@pytest.mark.parametrize(
    "text",
    ["[]", '{"tickets": {}}', '{"tickets": [7]}', '{"tickets": [{}]}', '{"tickets": [],}', '{"Tickets": []}', ""],
)
def test_validate_board_malformed_file_fails(project, text):
    project.write(BOARD, text)
    assert project.run_maestro("validate-board", status=2).stderr.startswith(f"{BOARD}:1: ")


def test_validate_board_duplicate_epic_or_invalid_model_id_fails(project):
    ticket = {"id": "T-1", "status": "todo", "dev_model": "--help"}
    project.write(BOARD, {"epics": [{"id": "e1"}, {"id": "E1"}], "tickets": [ticket]})
    assert project.run_maestro("validate-board", status=2).codes == ["duplicate-epic-id", "invalid-model-id"]


def test_validate_board_invalid_config_fails(project):
    project.configure(model={"floors": {"infra": "opsu"}})
    assert project.run_json("validate-board", status=2)["problems"][0]["path"] == "maestro/config.json"


@pytest.mark.parametrize(
    ("fields", "code", "detail"),
    [
        ({"area": "Infra", "model": "haiku"}, "tier-below-floor", "run on opus"),
        ({"area": "infra", "dev_model": "gpt-5.5"}, "unranked-model", "gpt-5.5"),
        ({"reviewer_model": "haiku"}, "tier-below-gate-floor", "run on sonnet"),
        ({"model": "haiku", "agent_plan": ["docs", "qa"]}, "tier-below-gate-floor", "reviewer_model"),
        ({"model": "fable"}, "forbidden-tier", "run on opus"),
        ({"area": "infar"}, "unknown-area", '"infra"?'),
        ({"human_gate": "legal"}, "unknown-human-gate", "legal"),
        ({"dependsOn": []}, "ignored-key", '"depends_on"?'),
    ],
)
def test_validate_board_warning_fails_only_with_strict(project, fields, code, detail):
    project.configure(model={"forbid": ["fable"]})
    project.write_board({"id": "T-1", **fields})
    result = project.run_maestro("validate-board")
    assert result.codes == [code] and detail in result.stderr
    assert not project.run_json("validate-board", "--strict", status=1)["ok"]


def test_validate_board_dependency_cycle_is_reported(project):
    project.write_board(
        *({"id": ticket_id, "depends_on": [dependency]} for ticket_id, dependency in ("AB", "BC", "CA", "DD", "EA"))
    )
    output = project.run_maestro("validate-board", status=2).stderr
    assert "A -> B -> C -> A" in output
    assert "D -> D" in output


def test_validate_board_long_chain_is_checked_and_cycle_truncated(project):
    chain = [{"id": f"T-{n}", "depends_on": [f"T-{n + 1}"]} for n in range(9_999)]
    project.write_board(*chain, {"id": "T-9999"})
    project.run_maestro("validate-board", "--strict")
    project.write_board(*chain, {"id": "T-9999", "depends_on": ["T-0"]})
    assert "(9,981 more) -> T-9999 -> T-0" in project.run_maestro("validate-board", status=2).stderr


@given(st.dictionaries(st.sampled_from("abcdef"), st.lists(st.sampled_from("abcdefg"), max_size=3)))
def test_find_cycles_random_graph_is_sound_and_complete(graph):
    cycles, remaining = list(find_cycles(graph)), set(graph)
    while leaves := {node for node in remaining if not remaining & set(graph[node])}:
        remaining -= leaves
    assert bool(cycles) == bool(remaining)
    for cycle in cycles:
        assert all(after in graph[node] for node, after in zip(cycle, [*cycle[1:], cycle[0]], strict=True))

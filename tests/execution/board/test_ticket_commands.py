import json
import subprocess

import pytest

from harness.claude import make_tool_call
from harness.codex import make_shell_call
from harness.project import MAESTRO

BOARD, ARCHIVE = "maestro/board/data.json", "maestro/board/archive.json"


def read_tickets(project, path=BOARD):
    return {ticket["id"]: ticket for ticket in json.loads(project.read(path))["tickets"]}


def create_ticket(project, *arguments, **options):
    return project.run_json("ticket", "new", *arguments, **options)["id"]


def test_ticket_new_normalizes_values(project):
    assert create_ticket(project, "Première") == "T-1"
    flags = ("--area", "Infra", "--model", "Haiku", "--after", "t-1", "--plan", "pe, devops", "--desc", 'a\n"b"')
    result = project.run_maestro("ticket", "new", "Queue", *flags)
    assert result.stdout == "created T-2: Queue\n" and "it will run on opus" in result.stderr
    second = {"id": "T-2", "name": "Queue", "desc": 'a\n"b"', "status": "todo", "area": "infra", "model": "haiku"}
    assert list(read_tickets(project).values()) == [
        {"id": "T-1", "name": "Première", "status": "todo"},
        second | {"depends_on": ["T-1"], "agent_plan": ["pe", "devops"]},
    ]


def test_ticket_new_invalid_values_reports_all_and_writes_nothing(project):
    before = project.take_snapshot()
    flags = ("--area", "infar", "--model", "opsu", "--after", "T-1", "--plan", "bakend")
    output = project.run_maestro("ticket", "new", "Queue", *flags, status=2).stderr
    assert [part for part in ('"infra"?', '"opus"?', 'unknown ticket "T-1"', '"backend"?') if part not in output] == []
    assert project.take_snapshot() == before


def test_ticket_new_skips_ids_used_on_branches_and_in_worktrees(project, tmp_path):
    project.run_git("checkout", "-q", "-b", "theirs")
    project.write(ARCHIVE, '<<<<<<< HEAD\n{"tickets": [{"id": "T-7", "status": "done"}]}')
    project.commit()
    project.run_git("update-ref", "refs/remotes/origin/theirs", "HEAD")
    project.run_git("checkout", "-q", "main")
    project.run_git("branch", "-qD", "theirs")
    project.run_git("worktree", "add", "-q", "--detach", tmp_path / "other")
    assert create_ticket(project, "There", cwd=tmp_path / "other") == "T-8"
    assert create_ticket(project, "Here") == "T-9"


def test_ticket_new_concurrent_calls_get_distinct_ids(project, tmp_path):
    project.run_git("worktree", "add", "-q", "--detach", tmp_path / "other")
    processes = [
        subprocess.Popen([MAESTRO, "ticket", "new", f"job {index}"], cwd=directory, env=project.env)
        for index, directory in enumerate([project.root, tmp_path / "other"] * 3)
    ]
    assert [process.wait(120) for process in processes] == [0] * 6
    all_tickets = read_tickets(project) | read_tickets(project, tmp_path / "other" / BOARD)
    assert sorted(all_tickets) == [f"T-{index + 1}" for index in range(6)]
    assert sorted(ticket["name"] for ticket in all_tickets.values()) == [f"job {index}" for index in range(6)]


def test_ticket_set_preserves_other_bytes(project):
    text = '\ufeff{\r\n\t"tickets": [\r\n\t\t{"id": "T-1", "status": "todo", "x": 1.50, "name": "caf\\u00e9"},\r\n'
    project.write(BOARD, text + '\t\t{"id": "T-2", "status": "blocked", "blocked_reason": "no", "x": 1}\r\n\t]\r\n}')
    project.run_maestro("ticket", "set", "t-2", "status=Todo", "depends_on+=t-1", "x=3", "desc=a=b, c")
    second = '{"id": "T-2", "status": "todo", "x": 3, "depends_on": ["T-1"], "desc": "a=b, c"}'
    assert project.read(BOARD) == f"{text}\t\t{second}\r\n\t]\r\n}}"


def test_ticket_set_invalid_board_is_repaired_incrementally(project):
    project.write_board(
        {"id": "T-1", "status": "doing", "modle": "opus", "depends_on": ["T-2", "T-8", "T-9"]},
        {"id": "T-2", "model": "opsu", "depends_on": "T-1"},
    )
    result = project.run_maestro("ticket", "list", "--json", status=2)
    assert [row["ready"] for row in json.loads(result.stdout)] == [False, False] and "opsu" in result.stderr
    project.run_maestro("ticket", "set", "T-1", "status=todo", "modle=", "depends_on-=T-8")
    assert create_ticket(project, "More") == "T-10"  # T-1 still names T-9
    assert "T-2 -> T-1 -> T-2" in project.run_maestro("ticket", "set", "T-2", "depends_on=T-1", status=2).stderr
    project.run_maestro("ticket", "set", "T-2", "model=opus", "depends_on=")
    project.run_maestro("ticket", "set", "T-1", "depends_on-=T-9")
    project.run_maestro("validate-board", "--strict")


def test_ticket_set_wont_do_moves_ticket_to_archive(project):
    project.write_board({"id": "T-1", "swag": "M"})
    project.run_maestro("ticket", "set", "T-1", "status=wont-do")
    assert read_tickets(project) == {}
    assert read_tickets(project, ARCHIVE) == {"T-1": {"id": "T-1", "status": "wont-do", "swag": "M"}}
    assert project.run_maestro("ticket", "set", "T-1", "status=todo", status=2).codes == ["ticket-archived"]


@pytest.mark.parametrize("text", ['{"tickets": {"a": 1}}', '{"Tickets": [{}]}', '{"tickets": [{}], "tickets": []}'])
def test_ticket_new_malformed_board_is_unchanged(project, text):
    project.write(BOARD, text)
    assert project.run_maestro("ticket", "new", "More", status=2).stderr.startswith(f"{BOARD}:1: ")
    assert project.read(BOARD) == text


def test_ticket_list_shows_tier_and_blockers(project):
    project.write_board(
        {"id": "T-1", "name": "Rename\nit", "model": "haiku"},
        {"id": "T-2", "area": "infra", "model": "haiku", "depends_on": ["T-1"], "human_gate": "legal"},
        {"id": "T-3", "status": "review", "agent_plan": ["devops"]},
    )
    rows = project.run_json("ticket", "list")
    assert [(row["id"], row["status"], row["tier"], row["ready"], row["cost"]) for row in rows] == [
        ("T-1", "todo", "haiku", True, 0),
        ("T-2", "todo", "opus", False, 0),
        ("T-3", "review", "opus", False, 0),
    ]
    assert project.run_maestro("ticket", "list").stdout.splitlines() == [
        "id   status  tier   cost  waits for         name",
        "T-1  todo    haiku  -     ready             Rename it",
        "T-2  todo    opus*  -     gate: legal, T-1",
        "T-3  review  opus*  -     -",
        "* raised by a floor",
    ]


def test_ticket_list_sums_costs_and_marks_unpriced_models(project):
    project.write_board({"id": "T-1"}, {"id": "T-2"})
    job = {"command": "run", "role": "qa", "runtime": "claude", "model": None, "effort": None, "tier": None}
    job |= {"started": "2026-01-01T00:00:00+00:00", "seconds": 1}
    jobs = [{"ticket": "T-1", "cost": 0.5}, {"ticket": "T-1", "cost": 0.75}]
    jobs.append({"ticket": "T-2", "usage": {"our-own-model": {"output": 100}}})
    project.write("maestro/.local/records.jsonl", "".join(json.dumps(job | fields) + "\n" for fields in jobs))
    costs = [(row["cost"], row["unpriced"]) for row in project.run_json("ticket", "list")]
    assert costs == [(1.25, []), (None, ["our-own-model"])]
    assert [line.split()[3] for line in project.run_maestro("ticket", "list").stdout.splitlines()[1:]] == [
        "$1.25",
        "unpriced",
    ]


PLANNING_COMMAND = (
    'maestro ticket new "Add infra/main.tf" --area infra --model opus --desc "Edit infra/main.tf; rm the old one"'
    " && maestro ticket new Docs --after T-8 && maestro ticket set T-9 priority=P1 && maestro ticket list"
)


@pytest.fixture
def branch_with_ticket(project):
    project.run_git("checkout", "-q", "-b", "theirs")
    project.write_board({"id": "T-7"})
    project.commit()
    project.run_git("checkout", "-q", "main")


def test_ticket_commands_succeed_in_claude_code(project, branch_with_ticket, claude):
    claude.run(
        [[make_tool_call("Bash", command=PLANNING_COMMAND)]],
        args=("--model", "haiku", "--allowedTools", "Bash(maestro ticket *)"),
    )
    assert "created T-9: Docs" in claude.get_last_request_text()
    assert read_tickets(project)["T-9"]["priority"] == "P1"


def test_ticket_commands_succeed_in_codex_sandbox(project, branch_with_ticket, codex):
    codex.approve_hooks()
    steps = [
        make_shell_call("test -w .git || echo git-is-$((1 + 1))-read-only"),
        make_shell_call(PLANNING_COMMAND, login=False, yield_time_ms=30000),
    ]
    codex.run(steps, args=("--sandbox", "workspace-write", "-c", 'model_reasoning_effort="low"'))
    assert (
        "git-is-2-read-only" in codex.get_last_request_text() and "created T-9: Docs" in codex.get_last_request_text()
    )
    assert read_tickets(project)["T-9"]["priority"] == "P1"


def test_ticket_set_integer_priority_stays_integer(project):
    project.write_board({"id": "T-1"})
    project.run_maestro("ticket", "set", "T-1", "priority=1")
    assert '"priority": 1\n' in project.read("maestro/board/data.json")
    assert '"priority": 1,' in project.run_maestro("ticket", "list", "--json").stdout

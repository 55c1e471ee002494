"""A ticket binds only the work that the guard could have tied to it."""

import time

import pytest

from harness import claude as api
from harness.history import commit_dated


def dispatch_with_ticket_label(claude, ticket):
    claude.run([[api.make_agent_call("job", description=f"changelog for {ticket}")]])
    assert claude.get_subagent_tiers() == {"job": "sonnet"}


def test_audit_archived_ticket_lists_nothing(project, claude):
    project.write("maestro/board/archive.json", {"tickets": [{"id": "T-9", "status": "archived", "area": "infra"}]})
    dispatch_with_ticket_label(claude, "T-9")
    assert project.run_json("audit", env=claude.env)["violations"] == []


def test_audit_ticket_created_after_dispatch_lists_nothing(project, claude):
    project.run_maestro("regen")
    (project / ".claude/hooks/maestro/policy.json").touch()
    dispatch_with_ticket_label(claude, "T-20")
    project.write_board({"id": "T-20", "model": "opus"})
    project.env["GIT_COMMITTER_DATE"] = f"{int(time.time()) + 60} +0000"
    project.commit()
    report = project.run_json("audit", env=claude.env)
    assert [agent["judged"] for agent in report["agents"] if agent["ticket"]] == [True]
    assert report["violations"] == []


def list_messages(project):
    return {item["label"]: item["message"] for item in project.run_json("audit")["violations"]}


def set_ceiling(project):
    project.configure(model={"max": "sonnet"})
    project.run_maestro("regen")


def test_audit_named_area_provably_unused_lists_ceiling_violation(project, claude):
    set_ceiling(project)
    write_notes = api.make_tool_call("Write", file_path="notes.md", content="")
    scripts = {
        "edits": [[api.make_tool_call("Write", file_path="infra/main.tf", content="")]],
        "shell": [[api.make_tool_call("Bash", command="touch infra/queue.tf")]],
        "elsewhere": [[api.make_tool_call("Write", file_path="app.py", content="")]],
        "idle": [],
        "reads": [[api.make_tool_call("Read", file_path="infra/old.tf")], [write_notes]],
        "script": [[write_notes], [api.make_tool_call("Bash", command="sh fix.sh")]],
    }
    calls = [api.make_agent_call(name, description=f"area infra: {name}", model="opus") for name in scripts]
    claude.run([calls], scripts, args=("--allowedTools", "Write,Bash"))
    messages = list_messages(project)
    assert messages.keys() == {"area infra: elsewhere"}
    assert "names the infra area" in messages["area infra: elsewhere"]


def test_audit_ticket_raised_by_agent_lists_ceiling_violation(project, claude):
    set_ceiling(project)
    project.write_board({"id": "T-1", "model": "opus"}, {"id": "T-2"}, {"id": "T-3", "model": "haiku"})
    board = str(project / "maestro/board/data.json")
    edits = [
        api.make_tool_call("Bash", command="maestro ticket set T-2 area=infra"),
        api.make_tool_call("Bash", command="maestro ticket new Extra --model opus"),
        api.make_tool_call("Read", file_path=board),
        api.make_tool_call("Edit", file_path=board, old_string="haiku", new_string="opus"),
    ]
    calls = [api.make_agent_call(f"T-{number}", model="opus") for number in range(1, 5)]
    claude.run([*([edit] for edit in edits), calls], args=("--allowedTools", "Edit,Bash"))
    assert set(claude.get_subagent_tiers().values()) == {"opus"}
    messages = list_messages(project)
    assert messages.keys() == {"T-2", "T-3", "T-4"}
    assert "an agent had written the tier or area of T-2" in messages["T-2"]


@pytest.mark.parametrize("change", ["ticket_set", "edit_after_commit", "delete_after_commit"])
def test_audit_ticket_lowered_after_violation_keeps_violation(aged_project, claude, list_violation_kinds, change):
    aged_project.write_board({"id": "T-1", "model": "opus"})
    if change != "ticket_set":
        commit_dated(aged_project, -1)
    claude.run([[api.make_agent_call("T-1", model="haiku")]])
    if change == "ticket_set":
        aged_project.run_maestro("ticket", "set", "T-1", "model=haiku")
    else:
        aged_project.write_board(*[{"id": "T-1", "model": "haiku"}] * (change == "edit_after_commit"))
    assert list_violation_kinds() == {"T-1": "floor"}


def test_audit_uncommitted_ticket_raised_after_dispatch_lists_nothing(project, claude, list_violation_kinds):
    project.write_board({"id": "T-1", "model": "haiku"})
    claude.run([[api.make_agent_call("T-1")]])
    project.write_board({"id": "T-1", "model": "opus"})
    assert list_violation_kinds() == {}

"""The records of `run`, `delegate` and the loop, beside the transcripts of the same work."""

import json
from datetime import UTC, datetime

import pytest

from harness import codex as cx
from harness.claude import make_tool_call
from maestro_gen.execution.jobs import records
from maestro_gen.execution.jobs.records import JobRecord, TokenUsage


def append_record(project, runtime, role, tier, model=None, **fields):
    started = datetime.now(UTC).isoformat()
    records.append_record(str(project.root), JobRecord("run", role, runtime, model, None, tier, started, 1.0, **fields))


def test_job_with_transcript_is_counted_once_as_delegated(project, claude, codex):
    project.write_board({"id": "T-1", "area": "backend"})
    session = json.loads(claude.run(args=("--model", "sonnet")).stdout)["session_id"]
    thread = json.loads(codex.run(args=("-c", "model_reasoning_effort=high")).stdout.splitlines()[0])["thread_id"]
    before = project.run_json("audit")
    duplicate_usage = {"any": TokenUsage(1, 2, 3, 4)}
    append_record(
        project, "claude", "backend-developer", "sonnet", "sonnet", ticket="T-1", session=session, usage=duplicate_usage
    )
    append_record(project, "codex", "qa", "opus", ticket="T-1", session=thread, usage=duplicate_usage)
    report = project.run_json("audit", "--check")

    assert report["models"] == before["models"]
    assert before["delegatedShare"] == {} and list(report["delegatedShare"]) == ["sonnet", "opus"]
    assert [(item["kind"], item["role"], item["ticket"], item["named"]) for item in report["agents"]] == [
        ("job", "backend-developer", "T-1", "sonnet"),
        ("job", "qa", "T-1", "opus"),
    ]


def test_job_from_delegate_command_is_joined_to_transcript(project, claude):
    project.run_maestro("delegate", "tidy up", "--role", "lint-fixer", env=claude.env)
    (job,) = project.run_json("audit", "--check")["agents"]

    assert (job["kind"], job["role"], job["label"], job["tier"]) == ("job", "lint-fixer", "maestro delegate", "haiku")
    assert job["tokens"]["input"] == 100 * len(claude.requests) and "/.claude/projects/" in job["transcript"]


def test_job_on_unrequested_tier_is_violation(project, claude):
    session = json.loads(claude.run(args=("--model", "opus")).stdout)["session_id"]
    append_record(project, "claude", "backend-developer", "sonnet", "sonnet", session=session)

    (violation,) = project.run_json("audit")["violations"]
    assert violation["message"].startswith("ran on opus, though sonnet was named")


def test_job_without_transcript_is_counted_and_checked_against_floors(project, list_violation_kinds):
    project.configure(model={"ranks": {"deepseek-v4-pro": "sonnet"}, "forbid": ["fable"]})
    project.run_maestro("regen")
    project.write_board({"id": "T-1"}, {"id": "T-2", "area": "infra"})
    usage = {"deepseek-v4-pro": TokenUsage(100, 10, 5, 0)}
    for ticket in ("T-1", "T-2"):
        append_record(project, "hermes", "backend-developer", "sonnet", "deepseek-v4-pro", ticket=ticket, usage=usage)
    usage_with_subagent = {"claude-opus-5-6": TokenUsage(1, 1, 0, 0), "claude-haiku-5-5": TokenUsage(1, 1, 0, 0)}
    append_record(project, "claude", "devops", "opus", "opus", session="expired", usage=usage_with_subagent)
    report = project.run_json("audit")

    assert report["models"]["deepseek-v4-pro"].pop("cost") > 0
    assert report["models"]["deepseek-v4-pro"] == {"input": 200, "output": 20, "cacheRead": 10, "cacheWrite": 0}
    assert [item["tier"] for item in report["agents"]] == ["sonnet", "sonnet", "opus"]
    assert list_violation_kinds() == {"maestro run T-2": "floor"}
    assert project.run_json("audit", "--since", "0d")["agents"] == []


@pytest.mark.parametrize("in_larger_repository", [False, True])
def test_job_in_removed_worktree_is_evaluated(project, claude, codex, in_larger_repository):
    worktree = cwd = "maestro/.local/worktrees/T-1"
    if in_larger_repository:
        project.run("rm", "-rf", ".git")
        project.run_git("init", "-q", "..")
        project.run_git("add", ".")
        project.run_git("commit", "-qm", "work")
        cwd += "/shop"
    project.run_git("worktree", "add", "-q", worktree)
    edit = make_tool_call("Write", file_path=str(project / cwd / "infra/a.tf"), content="x")
    options = ("--model", "haiku", "--permission-mode", "acceptEdits", "--settings", '{"disableAllHooks": true}')
    claude.run([[edit]], args=options, cwd=cwd)
    codex.run([cx.make_add_file_call("infra/b.tf")], args=("-s", "danger-full-access"), cwd=cwd)
    project.run_git("worktree", "remove", "--force", worktree)

    assert [item["message"].split()[1] for item in project.run_json("audit")["violations"]] == [
        "infra/a.tf",
        "infra/b.tf",
    ]


def test_job_ticket_matches_only_exact_id(project, list_violation_kinds):
    project.write_board({"id": "2", "area": "infra"}, {"id": "T-1", "area": "infra"})
    for ticket in ("2", "T-1.5"):
        append_record(project, "claude", "backend-developer", "sonnet", "sonnet", ticket=ticket)

    assert list_violation_kinds() == {"maestro run 2": "floor"}


def test_job_without_transcript_uses_recorded_cost(project):
    usage = {"claude-opus-5-6": TokenUsage(10**6, 0, 0, 0), "claude-sonnet-5-6": TokenUsage(10**6, 0, 0, 0)}
    append_record(project, "claude", "devops", "opus", "opus", session="expired", usage=usage, cost=9.0)
    assert [item["cost"] for item in project.run_json("audit")["models"].values()] == [6, 3]

    project.configure(prices={name: {"input": 1, "output": 1} for name in usage})
    assert project.run_json("audit")["cost"]["total"] == 2


def test_job_running_or_killed_is_counted_once(project):
    for count in (1, 2):
        append_record(project, "hermes", "qa", "sonnet", "ours", usage={"ours": TokenUsage(count)}, id="a")
    (project / "maestro/.local/running").mkdir()
    (project / records.RECORDS_PATH).rename(project / "maestro/.local/running/a.jsonl")
    assert [item["tokens"]["input"] for item in project.run_json("audit")["agents"]] == [2]

    append_record(project, "hermes", "qa", "sonnet", "ours", usage={"ours": TokenUsage(3)}, id="a")
    assert [item["tokens"]["input"] for item in project.run_json("audit")["agents"]] == [3]


def test_job_without_token_counts_is_unpriced(project):
    append_record(project, "hermes", "qa", "sonnet", "ours", uncounted=True)
    append_record(project, "claude", "qa", "sonnet", "sonnet", usage={"claude-sonnet-5-6": TokenUsage(10**6)})
    report, stdout = project.run_json("audit"), project.run_maestro("audit").stdout

    assert [item["cost"] for item in report["agents"]] == [None, 2]
    assert (report["cost"]["total"], report["cost"]["unpriced"]) == (2, ["unknown"])
    assert "the client gave no tokens: 1 job." in stdout and "$2.00+" in stdout and "`prices`" not in stdout

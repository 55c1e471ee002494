"""Work is judged by the policy that was in force when it was done."""

import os
import shutil

import pytest

from harness.claude import make_agent_call, make_tool_call
from harness.codex import make_add_file_call
from harness.history import (
    DAY,
    LOG,
    NOW,
    POLICY,
    commit_dated,
    list_blamed_files,
    list_unjudged_agents,
    record_write,
    set_floor,
)


@pytest.fixture
def inherit(claude):
    return lambda label: claude.run([[make_agent_call(label, subagent_type="Explore")]])


def test_timeline_unrelated_ruling_keeps_violations(aged_project, claude, inherit, list_violation_kinds):
    edit = make_tool_call("Write", file_path=str(aged_project / "infra/a.tf"), content="x")
    claude.run([[edit]], args=("--model", "haiku", "--permission-mode", "acceptEdits"))
    inherit("before")
    aged_project.write_ruling(90, "deny-path: `vendor/**`")
    aged_project.run_maestro("regen")

    assert "The policy changed 1 time" in aged_project.run_maestro("audit", "--check", status=1).stdout
    aged_project.commit()
    assert list_violation_kinds() == {"main": "floor", "before": "inherited"}


def test_timeline_changed_default_applies_per_dispatch(aged_project, inherit, list_violation_kinds):
    for label, default in (("first", "opus"), ("second", "sonnet"), ("third", "opus")):
        inherit(label)
        aged_project.configure(model={"default": default})
        aged_project.run_maestro("regen")
    inherit("fourth")

    assert list_violation_kinds() == {"first": "inherited", "third": "inherited"}


def test_timeline_changed_role_uses_definition_at_dispatch(aged_project, claude, list_violation_kinds):
    aged_project.write_role("gone", stage="gate", model="opus")
    aged_project.write_role("raised", stage="gate")
    aged_project.run_maestro("regen")
    aged_project.write(".claude/agents/adopted.md", "---\nname: adopted\ndescription: Ours.\nmodel: opus\n---\nWork.\n")
    calls = [make_agent_call(role, subagent_type=role, model="sonnet") for role in ("gone", "raised")]
    claude.run([[*calls, make_agent_call("adopted", subagent_type="adopted")]])
    for path in ("maestro/agents/gone.md", ".claude/agents/adopted.md"):
        (aged_project / path).unlink()
    aged_project.write_role("raised", stage="gate", model="opus")
    aged_project.write_role("adopted", stage="build", model="opus")
    aged_project.run_maestro("regen")

    assert list_violation_kinds() == {"gone": "floor"}


def test_timeline_codex_write_uses_floor_at_write_time(aged_project, codex):
    for name, tier in (("strict", "haiku"), ("loose", "opus")):
        codex.run([make_add_file_call(f"infra/{name}")], args=("-s", "danger-full-access"))
        set_floor(aged_project, tier)

    assert list_blamed_files(aged_project) == {"strict"}


@pytest.mark.parametrize("has_git", [True, False])
def test_timeline_uncommitted_policies_apply(aged_project, has_git):
    if not has_git:
        shutil.rmtree(aged_project / ".git")
    record_write(aged_project, "before any", -11)
    for name, tier in (("strict", "haiku"), ("loose", "opus"), ("again", "haiku")):
        record_write(aged_project, name)
        set_floor(aged_project, tier)

    assert list_blamed_files(aged_project) == {"strict", "again"} and list_unjudged_agents(aged_project) == {
        "before any"
    }
    assert len(aged_project.run_json("audit")["judged"]["policies"]) == 4
    assert list_blamed_files(aged_project, "--since", "0d") == set()


def test_timeline_change_during_conversation_applies_per_write(aged_project):
    for name, tier in (("early", "haiku"), ("middle", "opus"), ("late", "sonnet")):
        set_floor(aged_project, tier)
        record_write(aged_project, name, conversation="long")

    (violation,) = aged_project.run_json("audit")["violations"]
    assert violation["message"] == "wrote infra/middle on sonnet, below opus, the floor of the infra area"


def test_timeline_changed_ranks_apply_per_request(aged_project):
    for tier in ("opus", "haiku", "fable"):
        aged_project.configure(model={"ranks": {"house-model": tier}})
        aged_project.run_maestro("regen")
        record_write(aged_project, tier, model="house-model")
        record_write(aged_project, f"long-{tier}", model="house-model", conversation="long")

    assert list_blamed_files(aged_project) == {"haiku", "long-haiku"}
    assert [item["tier"] for item in aged_project.run_json("audit")["agents"]] == ["opus", "opus", "haiku", "fable"]
    rows = aged_project.run_maestro("audit").stdout.partition("All work by tier")[2].splitlines()[2:5]
    assert [row.split()[:5] for row in rows] == [
        [tier, "unpriced", "-", "2", "2"] for tier in ("haiku", "opus", "fable")
    ]


def test_timeline_between_uninstall_and_regen_evaluates_nothing(aged_project):
    record_write(aged_project, "before")
    aged_project.run_maestro("uninstall")
    record_write(aged_project, "between")
    assert list_blamed_files(aged_project) == {"before"}
    aged_project.run_maestro("regen")
    record_write(aged_project, "after")

    assert list_blamed_files(aged_project) == {"before", "after"} and list_unjudged_agents(aged_project) == {"between"}
    assert len(aged_project.run_json("audit")["judged"]["except"]) == 1


def test_policy_log_truncated_line_is_skipped(aged_project):
    aged_project.write(LOG, '{"written": 1, "seen": 2, "path": "", "policy": {"floors": 3}}\n{"written": 17')
    set_floor(aged_project, "haiku")
    record_write(aged_project, "loose")
    set_floor(aged_project, "fable")
    record_write(aged_project, "strict", model="claude-opus-5-6")
    set_floor(aged_project, "haiku")

    assert list_blamed_files(aged_project) == {"strict"}


def test_policy_log_symlink_is_not_followed(aged_project):
    aged_project.write("notes.txt", "mine")
    (aged_project / LOG).symlink_to("../../notes.txt")
    set_floor(aged_project, "haiku")

    assert aged_project.read("notes.txt") == "mine"


def test_timeline_backdated_policy_keeps_violations(aged_project):
    set_floor(aged_project, "haiku")
    loose = aged_project.read(POLICY)
    record_write(aged_project, "strict", -1)
    set_floor(aged_project, "opus")
    aged_project.write(POLICY, loose)
    os.utime(aged_project / POLICY, (NOW - 20 * DAY,) * 2)

    assert list_blamed_files(aged_project) == {"strict"}


def test_timeline_regen_without_policy_change_keeps_start_time(aged_project, inherit, list_violation_kinds):
    inherit("before")
    aged_project.write("maestro/context.md", "A shop.\n")
    aged_project.run_maestro("regen")

    assert list_violation_kinds() == {"before": "inherited"} and not (aged_project / LOG).exists()


def test_timeline_stale_compiled_policy_applies_with_warning(aged_project, inherit):
    inherit("before")
    aged_project.configure(model={"default": "opus"})
    result = aged_project.run_maestro("audit", "--check", status=1)

    assert result.stderr.startswith(f"{POLICY}: warning: ") and result.codes == ["stale-compiled-policy"]


def test_timeline_ticket_raised_after_dispatch_is_not_violation(aged_project, claude, list_violation_kinds):
    aged_project.write_board({"id": "T-1", "model": "haiku"}, {"id": "T-2", "model": "opus"})
    commit_dated(aged_project, -1)
    claude.run([[make_agent_call("T-1", model="haiku"), make_agent_call("T-2", model="haiku")]])
    aged_project.write_board({"id": "T-1", "model": "opus"})
    aged_project.write("maestro/board/archive.json", {"tickets": [{"id": "T-2", "model": "opus", "status": "done"}]})

    assert list_violation_kinds() == {"T-2": "floor"}

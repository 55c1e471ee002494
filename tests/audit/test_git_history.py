"""Git says which policy a checkout had at each moment."""

import json
import shutil
from pathlib import Path

import pytest

from harness.history import (
    DAY,
    NOW,
    POLICY,
    clone_in_place,
    commit_dated,
    commit_floor,
    get_judged_since,
    list_blamed_files,
    list_unjudged_agents,
    record_write,
    run_dated_git,
    set_floor,
)
from harness.project import SampleProject


@pytest.mark.parametrize(
    ("options", "expected", "unknown"),
    [
        ((), {"first", "third"}, set()),
        (("--depth=2",), {"third"}, {"first", "second"}),
        (("--filter=blob:none",), set(), {"first", "second", "third"}),
    ],
)
def test_history_in_clone_uses_available_commits(aged_project, options, expected, unknown):
    for name, days, tier in (("first", -8, "haiku"), ("second", -6, "opus"), ("third", -4, "sonnet")):
        record_write(aged_project, name, days - 1)
        commit_floor(aged_project, days, tier)
    first = aged_project.run_git("log", "--format=%h").split()[-1]
    clone_in_place(aged_project, *options)

    assert list_blamed_files(aged_project) == expected and list_unjudged_agents(aged_project) == unknown
    if not options:
        assert get_judged_since(aged_project) == (NOW - 10 * DAY + 1, f"when commit {first} changed {POLICY}")


def test_history_deleted_branch_applies_while_checked_out(aged_project):
    run_dated_git(aged_project, -8, "switch", "-qc", "other")
    commit_floor(aged_project, -8, "fable")
    run_dated_git(aged_project, -6, "switch", "-q", "main")
    aged_project.run_git("branch", "-D", "other")
    for days in (-9, -7, -5):
        record_write(aged_project, str(days), days, model="claude-opus-5-6")

    assert list_blamed_files(aged_project) == {"-7"} and list_unjudged_agents(aged_project) == set()


@pytest.mark.parametrize("command", ["merge", "rebase"])
@pytest.mark.parametrize("expired", [False, True])
def test_history_pulled_policy_applies_from_pull_time(aged_project, command, expired):
    run_dated_git(aged_project, -9, "switch", "-qc", "teammate")
    commit_floor(aged_project, -9, "haiku")
    run_dated_git(aged_project, -9, "switch", "-q", "main")
    aged_project.write("notes.txt", "mine")
    commit_dated(aged_project, -8)
    run_dated_git(aged_project, -4, command, "-q", "teammate")
    if expired:
        aged_project.run_git("reflog", "expire", f"--expire={NOW - 6 * DAY}", "--all")
    record_write(aged_project, "before", -5)
    record_write(aged_project, "after", -3)

    assert list_blamed_files(aged_project) == {"before"}


def test_history_expired_reflog_uses_commit_dates(aged_project):
    commit_floor(aged_project, -5, "haiku")
    aged_project.run_git("reflog", "expire", "--expire=all", "--all")
    record_write(aged_project, "before", -6)
    record_write(aged_project, "after", -4)

    assert list_blamed_files(aged_project) == {"before"}


def test_history_stashed_policy_does_not_apply(aged_project):
    set_floor(aged_project, "haiku")
    run_dated_git(aged_project, 1, "stash", "-q")
    run_dated_git(aged_project, 3, "stash", "pop", "-q")
    for days in (0.5, 2, 4):
        record_write(aged_project, str(days), days)

    assert list_blamed_files(aged_project) == {"2"}


@pytest.mark.parametrize("command", [("reset", "-q"), ("switch", "-qc", "other")])
def test_history_uncommitted_policy_survives_reset_and_switch(aged_project, command):
    set_floor(aged_project, "haiku")
    run_dated_git(aged_project, 1, *command)
    commit_dated(aged_project, 3)
    commit_floor(aged_project, 5, "opus")
    for days in (2, 4, 6):
        record_write(aged_project, str(days), days)

    assert list_blamed_files(aged_project) == {"6"}


def test_history_committing_older_staged_policy_does_not_restore_it(aged_project):
    set_floor(aged_project, "fable")
    aged_project.run_git("add", "-A")
    set_floor(aged_project, "haiku")
    run_dated_git(aged_project, 1, "commit", "-qm", "staged")
    commit_dated(aged_project, 3)
    commit_floor(aged_project, 5, "opus")
    for days in (2, 6):
        record_write(aged_project, str(days), days)

    assert list_blamed_files(aged_project) == {"6"}


@pytest.mark.parametrize(
    "damage",
    ["<<<<<<< HEAD\n{", "[]", "{}", b"\xff\x00", {"floors": []}, {"ranks": {"a": "b"}}, {"roles": {"qa": {"x": 1}}}],
)
def test_history_corrupt_policy_keeps_last_valid_policy(aged_project, damage):
    valid_policy = aged_project.read(POLICY)
    aged_project.write(POLICY, json.loads(valid_policy) | damage if isinstance(damage, dict) else damage)
    commit_dated(aged_project, -8)
    aged_project.write(POLICY, valid_policy)
    commit_floor(aged_project, -6, "haiku")
    record_write(aged_project, "meanwhile", -7)

    assert list_blamed_files(aged_project) == {"meanwhile"}


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_history_format_1_policy_applies(aged_project, saved):
    commit_floor(aged_project, -9, "haiku")
    aged_project.write(POLICY, saved((Path(__file__).parents[1] / "fixtures/format-1" / POLICY).read_text()))
    commit_dated(aged_project, -8)
    aged_project.run_git("checkout", "HEAD~", "--", POLICY)
    commit_floor(aged_project, -6, "haiku")
    record_write(aged_project, "meanwhile", -7)

    assert list_blamed_files(aged_project) == {"meanwhile"}


@pytest.mark.parametrize("worktree_path", ["../apart", ".claude/worktrees/apart"])
def test_history_linked_worktree_uses_own_policy(aged_project, worktree_path):
    run_dated_git(aged_project, -5, "worktree", "add", "-q", worktree_path)
    worktree = SampleProject((aged_project / worktree_path).resolve(), aged_project.home)
    record_write(aged_project, "strict", cwd=worktree_path)
    set_floor(worktree, "haiku")
    record_write(aged_project, "loose", cwd=worktree_path)
    record_write(aged_project, "main")

    assert list_blamed_files(aged_project) == list_blamed_files(worktree) == {"strict", "main"}


def test_history_project_in_subdirectory_is_read(aged_project):
    shutil.rmtree(aged_project / ".git")
    aged_project.run_git("init", "-q", "..")
    for days, tier in ((-8, "opus"), (-6, "haiku")):
        commit_floor(aged_project, days, tier)
        record_write(aged_project, tier, days + 1)

    assert list_blamed_files(aged_project) == {"opus"}


def test_history_more_commits_start_no_more_git_processes(aged_project, tmp_path):
    def count_git_processes(name):
        aged_project.run_maestro("audit", env={"GIT_TRACE": str(tmp_path / name)})
        return (tmp_path / name).read_text().count("built-in: git")

    baseline_count = count_git_processes("few")
    for days, tier in enumerate(("haiku", "sonnet", "fable"), -5):
        commit_floor(aged_project, days, tier)
        aged_project.run_git("worktree", "add", "-q", f"../{tier}")

    assert count_git_processes("many") == baseline_count > 0

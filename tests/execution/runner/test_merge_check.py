"""A merge is checked against the current policy, the current ticket and the run's target branch."""

import json
import shutil

import pytest

from harness.project import MAESTRO

BOARD = "maestro/board/data.json"
STATE = "maestro/.local/runs/T-1/state.json"
WRITE_SOURCE = "mkdir -p src; echo work > src/a.txt"
RULING_PAGE = (
    "# RUL-002 — no force\\n\\n## Ruling\\n\\nNever.\\n\\n## Enforcement\\n\\n- deny command `git push --force`\\n"
)


def run_in_checkout(command):
    """A shell command for a stage, which runs `command` in the checkout the first time only."""
    return f'if mkdir "$HOME/once" 2>/dev/null; then (cd "$HOME/../shop" && {command}) >&2; fi'


def get_tiers(result, role):
    return [step["seat"]["tier"] for step in result["steps"] if step["role"] == role]


def test_merge_path_denied_after_review_is_refused(project, stub_agents):
    stub_agents(WRITE_SOURCE)
    project.run_maestro("run", "T-1")
    project.write_ruling(2, "deny path `src/**`")
    for options in ([], ["--resume"]):
        assert "src/a.txt (RUL-002 denies" in project.run_json("run", "T-1", "--merge", *options, status=1)["reason"]
    assert not (project / "src").exists()


@pytest.mark.parametrize(
    "absent_keys",
    [[], ["description"], ["description", "branch", "answers", "raised", "left", "by_hand", "disposable"]],
    ids=["current state", "0.2.0 state", "0.1.0 state"],
)
def test_merge_floor_raised_after_review_needs_the_stronger_builder(project, stub_agents, absent_keys):
    stub_agents(WRITE_SOURCE)
    project.run_maestro("run", "T-1")
    state = json.loads(project.read(STATE))
    project.write(STATE, {key: value for key, value in state.items() if key not in absent_keys})
    project.configure(project={"paths": {"infra": ["src/**"]}})
    assert "src/a.txt (the floor" in project.run_json("run", "T-1", "--merge", status=1)["reason"]
    result = project.run_json("run", "T-1", "--resume", "--merge")
    assert (result["status"], get_tiers(result, "backend-developer")) == ("done", ["sonnet", "opus"])


@pytest.mark.parametrize(
    ("assignments", "expected", "rerun_role"),
    [
        ("testCmd=false area=infra", "now needs opus", None),
        ("testCmd=false", "`false` exited 1", None),
        ("reviewer_model=opus", "qa ran on sonnet", "qa"),
        ("desc=Different", "earlier desc", "qa"),
        ("agent_plan=docs", "technical-writer has not run", "technical-writer"),
    ],
)
def test_merge_ticket_edited_during_run_is_refused(project, stub_agents, assignments, expected, rerun_role):
    stub_agents(WRITE_SOURCE, gate=run_in_checkout(f"{MAESTRO} ticket set T-1 {assignments}"), testCmd="true")
    refused = project.run_json("run", "T-1", "--merge", status=1)
    assert expected in refused["reason"]
    assert not (project / "src").exists()
    if rerun_role:
        merged = project.run_json("run", "T-1", "--resume", "--merge")
        assert len(get_tiers(merged, rerun_role)) == len(get_tiers(refused, rerun_role)) + 1


def test_merge_ticket_edited_during_merge_tests_is_checked_again(project, stub_agents):
    stub_agents(WRITE_SOURCE)
    project.run_maestro("run", "T-1")
    edit = run_in_checkout(f"{MAESTRO} ticket set T-1 testCmd=false")
    project.run_maestro("ticket", "set", "T-1", f"testCmd={edit}")
    assert "`false` exited 1" in project.run_json("run", "T-1", "--merge", status=1)["reason"]


@pytest.mark.parametrize("switch", ["git switch -c hotfix", "git switch --detach"])
def test_run_all_branch_switched_merges_only_into_the_target(project, stub_agents, switch):
    project.write_board(*({"id": name, "agent_plan": ["backend"]} for name in ("T-1", "T-2")))
    project.commit()
    stub_agents(f'{run_in_checkout(switch)}; touch "$(basename "$PWD").txt"')
    for options in ([], ["--resume"]):
        project.run_maestro("run", "--all", "--merge", *options, status=1)
        assert project.run_git("rev-parse", "HEAD") == project.run_git("rev-parse", "main")
    project.run_git("switch", "-q", "main")
    project.run_maestro("run", "--all", "--merge", "--resume")
    assert project.run_git("ls-files", "T-*").split() == ["T-1.txt", "T-2.txt"]


@pytest.mark.parametrize(
    "ref", [None, "heads/maestro/T-1", "remotes/origin/maestro-t-1", "heads/maestro/T-1.attempt-1"]
)
def test_ticket_new_id_with_branch_or_run_is_skipped(project, ref):
    project.write_board()
    project.commit()
    if ref:
        project.run_git("update-ref", f"refs/{ref}", "HEAD")
    else:
        project.write(STATE, "{}")
    assert project.run_json("ticket", "new", "B")["id"] == "T-2"


def test_run_restarted_ticket_starts_from_base_and_keeps_each_attempt(project, stub_agents):
    stub_agents("touch first.txt")
    project.run_maestro("run", "T-1")
    project.run_git("restore", "maestro/board")
    stub_agents("touch second.txt; exit 1")
    project.run_maestro("run", "T-1", status=1)
    project.run_maestro("ticket", "set", "T-1", "status=todo")
    stub_agents("touch third.txt")
    project.run_maestro("run", "T-1", "--merge")
    assert project.run_git("ls-files", "*.txt") == "third.txt"
    assert project.run_git("diff", "--name-only", "main...maestro/T-1.attempt-1") == "first.txt"
    status = project.run_git("-C", "maestro/.local/worktrees/T-1.attempt-2", "status", "--short", "--branch")
    assert status.splitlines() == ["## maestro/T-1.attempt-2", "?? second.txt"]


@pytest.mark.parametrize(
    "script",
    [
        "git merge --squash maestro/T-1; git commit -m squash",
        "git merge --squash maestro/T-1; git commit -m squash; git branch -D maestro/T-1",
        "git cherry-pick -x maestro/T-1; echo later > src/a.txt; git commit -m later src",
    ],
    ids=["squash", "deleted branch", "edited afterwards"],
)
def test_merge_squashed_work_is_archived_without_a_commit(project, stub_agents, script):
    stub_agents(WRITE_SOURCE)
    project.run_maestro("run", "T-1")
    project.run("sh", "-ec", script)
    head = project.run_git("rev-parse", "HEAD")
    assert project.run_json("run", "T-1", "--merge")["status"] == "done"
    assert project.run_git("rev-parse", "HEAD") == head
    assert "Already merged" in project.read("maestro/board/archive.json")


@pytest.mark.parametrize(
    ("builder", "is_merged_manually"),
    [(f"printf '{RULING_PAGE}' > maestro/rulings/RUL-002-no-force.md", True), ("rm AGENTS.md", False)],
    ids=["ruling", "deleted output"],
)
def test_merge_stale_outputs_are_regenerated(project, stub_agents, builder, is_merged_manually):
    stub_agents(builder, model="opus")
    project.run_maestro("run", "T-1")
    if is_merged_manually:
        project.run_git("merge", "-q", "maestro/T-1")
    project.run_maestro("run", "T-1", "--merge")
    project.run_maestro("check")


GEMINI_SHELL = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "core.hooksPath", "GIT_CONFIG_VALUE_0": ""}
GEMINI_SHELL |= {"GEMINI_CLI": "1", "GIT_CONFIG_SYSTEM": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1"}


@pytest.mark.parametrize(
    ("hook", "env", "status"),
    [
        (".husky/_/pre-commit", {}, "blocked"),
        (".husky/_/pre-merge-commit", {}, "review"),
        ("../hooks/pre-commit", {}, "blocked"),
        (".git/hooks/pre-commit", GEMINI_SHELL, "blocked"),
        (".githooks/pre-commit", GEMINI_SHELL, "blocked"),
    ],
)
def test_run_failing_git_hook_prevents_the_merge(project, stub_agents, hook, env, status):
    project.write(".husky/_/.gitignore", "*\n")
    project.write(hook, "#!/bin/sh\ntest ! -e src/a.txt\n", 0o755)
    stub_agents(WRITE_SOURCE)
    if not hook.startswith(".git/"):
        project.run_git("config", "core.hooksPath", hook.rpartition("/")[0])
    assert project.run_json("run", "T-1", "--merge", env=env, status=1)["status"] == status
    assert not (project / "src").exists()


def test_run_system_hooks_path_in_gemini_shell_prevents_the_merge(project, stub_agents):
    project.write("../home/hooks/pre-commit", "#!/bin/sh\ntest ! -e src/a.txt\n", 0o755)
    project.write("../home/system.gitconfig", "[core]\nhooksPath = ~/hooks\n")
    wrapper = f'GIT_CONFIG_SYSTEM="${{GIT_CONFIG_SYSTEM-$HOME/system.gitconfig}}" exec {shutil.which("git")} "$@"'
    project.write("../home/bin/git", f"#!/bin/sh\n{wrapper}\n", 0o755)
    stub_agents(WRITE_SOURCE)
    assert project.run_json("run", "T-1", "--merge", env=GEMINI_SHELL, status=1)["status"] == "blocked"


@pytest.mark.parametrize(("fields", "expected"), [({}, "opus"), ({"model": "haiku"}, "haiku")])
def test_run_builder_tier_is_lowered_only_by_the_ticket_model(project, fields, expected):
    project.write("maestro/agents/api.md", "---\nname: api\ndescription: Builds APIs.\nmodel: opus\n---\nBuild.\n")
    project.write_board({"id": "T-1", "agent_plan": ["api"], **fields})
    assert project.run_json("run", "T-1", "--dry-run")["stages"][0]["tier"] == expected


RULING_TESTS = {
    "tests/test_rule.py": "import os\ndef test_rule():\n    assert not os.path.exists('bad')\n",
    "tests/test_unit.py": "import os, unittest\nclass Rule(unittest.TestCase):\n"
    "    def test_rule(self):\n        if os.path.exists('bad'): os._exit(1)\n",
    "tests/rule.test.js": "require('node:test')('rule', () => require('assert')(!require('fs').existsSync('bad')))\n",
}


@pytest.mark.parametrize(
    ("path", "test_command"), list(zip(RULING_TESTS, ["python3 -m pytest --version", None, "true"], strict=True))
)
def test_run_broken_ruling_test_returns_to_the_builder(project, stub_agents, path, test_command):
    project.write(".gitignore", "__pycache__/\n")
    project.write(path, RULING_TESTS[path])
    project.write_ruling(2, f"test `{path}`")
    project.run_maestro("regen")
    stub_agents(f"if test -e bad; then rm bad; else touch bad; fi; {WRITE_SOURCE}", testCmd=test_command)
    steps = project.run_json("run", "T-1")["steps"]
    assert [step["outcome"] for step in steps if step["role"] == "tests"] == ["fail", "pass"]


def test_merge_ruling_test_added_after_review_runs_on_the_merged_tree(project, stub_agents):
    stub_agents("touch bad")
    project.run_maestro("run", "T-1")
    project.write("tests/test_rule.py", RULING_TESTS["tests/test_rule.py"])
    project.write_ruling(2, "test `tests/test_rule.py`")
    project.run_maestro("regen")
    project.commit()
    assert "1 failed" in project.run_json("run", "T-1", "--merge", status=1)["reason"]


@pytest.mark.parametrize("source", ["tests", "setup", "git hook", "commit-msg hook", "client", "answer"])
def test_run_failure_output_stays_in_local_directory(project, stub_agents, source):
    leak = 'echo "$DATABASE_URL" >&2; exit 1'
    answer = """printf '{"type": "result", "subtype": "success", "result": "%s"}' "$DATABASE_URL"; exit"""
    project.write("maestro/loop/.gitignore", "*\n!*.md\n")
    if source == "setup":
        project.configure(run={"setupCmd": leak})
    stub_agents(
        {"client": leak, "answer": answer}.get(source, WRITE_SOURCE), testCmd=leak if source == "tests" else None
    )
    if hook := {"git hook": "pre-commit", "commit-msg hook": "commit-msg"}.get(source):
        project.write(f".git/hooks/{hook}", f"#!/bin/sh\n{leak}\n", 0o755)
    result = project.run_json("run", "T-1", status=1, env={"DATABASE_URL": "postgres://app:hunter2@db"})
    assert project.run("grep", "-rl", "hunter2", "maestro/.local/runs").stdout
    project.run_maestro("loop", "--no-judge")
    project.run("sh", "-ec", "git add --all; git commit --quiet --no-verify --message notes")
    assert project.run_git("log", "--all", "--oneline", "-Shunter2") == ""
    assert "hunter2" not in project.run_git("log", "--all")
    pointer = "maestro/.local/runs/T-1/reason.txt"
    assert project.read(pointer).strip() in result["reason"]
    assert pointer in project.read(BOARD if result["status"] == "blocked" else "maestro/loop/errors.md")


def test_delegate_client_error_stays_out_of_the_loop_notes(project, stub_agents):
    stub_agents('echo "$DATABASE_URL" >&2; exit 1')
    assert "hunter2" in project.run_maestro("delegate", "go", status=1, env={"DATABASE_URL": "hunter2"}).stderr
    project.run_maestro("loop", "--no-judge")
    errors = project.read("maestro/loop/errors.md")
    assert ("hunter2" in errors, "maestro/.local/delegated/" in errors) == (False, True)


@pytest.mark.parametrize(
    "script",
    [
        "git merge --no-ff maestro/T-1 -m merge; git revert --no-edit -m1 HEAD",
        "git merge --squash maestro/T-1; git commit -m squash; git revert --no-edit HEAD; git branch -D maestro/T-1",
        "git merge maestro/T-1; git revert --no-edit HEAD; "
        "mkdir -p src; echo new > src/a.txt; git add src; git commit -m new",
    ],
    ids=["merge", "squash", "edited afterwards"],
)
def test_merge_reverted_work_is_refused(project, stub_agents, script):
    stub_agents(WRITE_SOURCE)
    project.run_maestro("run", "T-1")
    project.run("sh", "-ec", script)
    head = project.run_git("rev-parse", "HEAD")
    assert project.run_maestro("run", "T-1", "--merge", status=1).codes == ["work-reverted"]
    assert (project.run_git("rev-parse", "HEAD"), '"review"' in project.read(BOARD)) == (head, True)


def test_merge_reapplied_work_is_archived(project, stub_agents):
    stub_agents(WRITE_SOURCE)
    project.run_maestro("run", "T-1")
    project.run("sh", "-ec", "git merge maestro/T-1; git revert --no-edit HEAD; git revert --no-edit HEAD")
    assert project.run_json("run", "T-1", "--merge")["status"] == "done"


def test_run_ruling_test_is_listed_in_dry_run_and_evidence(project, stub_agents):
    project.write("checks/rule.sh", "#!/bin/sh\ntest ! -e bad\n", 0o755)
    project.write_ruling(2, "test `checks/rule.sh`")
    project.run_maestro("regen")
    stub_agents(WRITE_SOURCE)
    assert project.run_json("run", "T-1", "--dry-run")["rulingTests"] == ["checks/rule.sh"]
    assert "Ruling tests: checks/rule.sh" in project.run_maestro("run", "--all", "--dry-run").stdout
    project.run_maestro("run", "T-1", "--merge")
    assert "Ruling tests passed: checks/rule.sh." in project.read("maestro/board/archive.json")


def test_run_saved_state_has_stable_keys(project, stub_agents):
    stub_agents(WRITE_SOURCE, gate=f"cp {project / STATE} ~/state.json")
    project.run_maestro("run", "T-1")
    state = json.loads(project.read("../home/state.json"))
    assert " ".join(sorted(state)) == (
        "answers base branch by_hand description disposable files findings head left litter plans queue raised returns "
        "roles steps target writer"
    )
    assert sorted(state["writer"]) == ["builds", "found", "role", "scratch", "tier"]
    assert sorted(state["steps"][0]) == ["cost", "outcome", "role", "seat", "seconds", "tokens"]

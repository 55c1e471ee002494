"""The project's git hooks run on the runner's commits, and only what a builder can fix goes back to it."""

import pytest


def install_git_hook(project, name, script):
    project.write(f".git/hooks/{name}", f"#!/bin/sh\n{script}\n", 0o755)


def list_step_roles(result):
    return [step["role"] for step in result["steps"]]


@pytest.mark.parametrize("next_command", ["", "git add app.py", "exit 1", "date +%N > .lintcache"])
def test_commit_formatter_hook_changes_are_committed_and_tested(project, stub_agents, next_command):
    stub_agents("echo ugly > app.py", testCmd="grep pretty app.py")
    install_git_hook(project, "pre-commit", f"grep -q pretty app.py && exit; echo pretty > app.py; {next_command}")
    assert list_step_roles(project.run_json("run", "T-1")) == ["backend-developer", "tests", "qa"]
    assert project.run_git("show", "maestro/T-1:app.py") == "pretty"
    assert project.run_git("log", "--format=", "--name-only", "main..maestro/T-1") == "app.py"


@pytest.mark.parametrize("next_command", ["", "git add infra"])
def test_commit_hook_change_below_floor_is_reverted(project, stub_agents, next_command):
    project.write("infra/main.tf", "old\n")
    stub_agents("touch app.py")
    install_git_hook(project, "pre-commit", f"echo pretty > infra/main.tf; {next_command}")
    assert "commit hook, on sonnet, changed infra/main.tf" in project.run_json("run", "T-1", status=1)["reason"]
    assert project.run_git("rev-parse", "maestro/T-1") == project.run_git("rev-parse", "main")
    assert project.run_json("run", "T-1", "--resume")["steps"][1]["seat"]["tier"] == "opus"


def test_commit_non_idempotent_hook_stops_run(project, stub_agents):
    stub_agents("touch app.py")
    install_git_hook(project, "pre-commit", "echo more >> app.py")
    assert project.run_maestro("run", "T-1", status=1).codes == ["unstable-git-hook"]


def test_commit_rejected_subject_falls_back_to_conventional_format(project, stub_agents):
    stub_agents("touch app.py", name="Add the app")
    install_git_hook(project, "commit-msg", "head -1 $1 | grep -qE '^(feat|fix|chore): [a-z]'")
    assert list_step_roles(project.run_json("run", "T-1", "--merge")) == ["backend-developer", "qa"]
    subjects = project.run_git("log", "--format=%s", "HEAD~..HEAD").splitlines()
    assert subjects == ["chore: merge add the app (T-1)", "chore: add the app (T-1)"]


def test_commit_all_subjects_rejected_requires_manual_commit(project, stub_agents):
    stub_agents("touch app.py")
    install_git_hook(project, "commit-msg", "grep -q JIRA $1")
    result = project.run_json("run", "T-1", status=1)
    assert (list_step_roles(result), "commit the work yourself" in result["reason"]) == (["backend-developer"], True)
    project.run("sh", "-ec", "git add -A; git commit -qm JIRA-1", cwd="maestro/.local/worktrees/T-1")
    assert project.run_json("run", "T-1", "--resume")["status"] == "review"


@pytest.mark.parametrize(("script", "expected"), [("tools/lint", "needs tools"), ("no-such-linter", "start a program")])
def test_commit_hook_missing_program_stops_without_retry(project, stub_agents, script, expected):
    project.write(".gitignore", "tools/\n")
    project.write("tools/lint", "#!/bin/sh\n", 0o755)
    stub_agents("touch app.py")
    install_git_hook(project, "pre-commit", script)
    result = project.run_json("run", "T-1", status=1)
    assert (list_step_roles(result), expected in result["reason"]) == (["backend-developer"], True)

"""A merge adds only one ticket's reviewed work, regardless of concurrent changes to the repository."""

import shutil
import subprocess

from harness.project import MAESTRO, SampleProject


def create_two_projects(project, stub_agents):
    stub_agents('echo "$PWD" > "$(basename "$PWD").py"', testCmd="sleep 1")
    shutil.rmtree(project / ".git")
    apps = [SampleProject(project.root.with_name("mono") / "apps" / name, project.home) for name in "ab"]
    for app in apps:
        shutil.copytree(project.root, app.root)
    apps[0].run_git("init", "-q", "-b", "main", "../..")
    apps[0].commit()
    return apps


def test_run_same_id_in_two_projects_uses_separate_branches(project, stub_agents):
    a, b = create_two_projects(project, stub_agents)
    assert a.run_json("run", "T-1")["branch"] == "maestro/apps/a/T-1"
    b.run_maestro("run", "T-1", "--merge")
    assert ((a / "a.py").exists(), (b / "b.py").exists()) == (False, True)


def test_merge_two_projects_concurrently_succeeds(project, stub_agents):
    apps = create_two_projects(project, stub_agents)
    runs = [subprocess.Popen([MAESTRO, "run", "T-1", "--merge"], cwd=app.root, env=app.env) for app in apps]
    assert [run.wait(120) for run in runs] == [0, 0]
    assert all((app / f"{app.root.name}.py").exists() for app in apps)


def test_run_branch_from_other_checkout_requires_resume(project, stub_agents):
    stub_agents("touch theirs.py")
    project.run_git("worktree", "add", "-q", "../other")
    SampleProject(project.root.with_name("other"), project.home).run_maestro("run", "T-1")
    stub_agents("touch ours.py")
    assert project.run_maestro("run", "T-1", "--merge", status=1).codes == ["ticket-branch-exists"]
    project.run_maestro("run", "T-1", "--resume")
    assert project.run_git("diff", "--name-only", "main...maestro/T-1").split() == ["ours.py", "theirs.py"]


def test_merge_rebased_target_does_not_restore_dropped_commit(project, stub_agents):
    stub_agents("touch app.py")
    project.write("secret.txt", "key")
    project.commit()
    project.run_maestro("run", "T-1")
    project.run_git("rebase", "-q", "--autostash", "--onto", "HEAD~", "HEAD")
    project.run_maestro("run", "T-1", "--merge")
    assert project.run_git("log", "--format=%s", "main", "--", "secret.txt") == ""
    assert (project / "app.py").exists()


def build_merge_time_command(action):
    """A test command that runs `action` in the checkout, once, while the merged tree is being tested."""
    return f'test -n "$(git branch --show-current)" || ! mkdir "$HOME/once" || (cd "$HOME/../shop" && {action})'


def test_merge_target_advanced_during_tests_is_retried(project, stub_agents):
    stub_agents(
        "touch app.py", testCmd=build_merge_time_command("touch late.py && git add late.py && git commit -qm late")
    )
    steps = project.run_json("run", "T-1", "--merge")["steps"]
    assert [step["role"] for step in steps].count("tests") == 3
    assert project.run_git("ls-files", "app.py", "late.py").split() == ["app.py", "late.py"]


def test_merge_branch_switched_during_tests_is_refused(project, stub_agents):
    stub_agents("touch app.py", testCmd=build_merge_time_command("git switch -qc mine"))
    assert project.run_maestro("run", "T-1", "--merge", status=1).codes == ["branch-switched"]
    assert project.run_git("rev-parse", "mine") == project.run_git("rev-parse", "main")


def test_merge_human_gate_added_during_run_is_refused(project, stub_agents):
    stub_agents(
        "touch app.py", gate=f"""sed -i 's/"id"/"human_gate": true, "id"/' {project.root}/maestro/board/data.json"""
    )
    assert project.run_maestro("run", "T-1", "--merge", status=1).codes == ["human-gate"]
    assert not (project / "app.py").exists()


def test_run_restart_after_reset_does_not_restore_dropped_commit(project, stub_agents):
    stub_agents("echo work >> app.py")
    project.write("secret.txt", "key")
    project.commit()
    project.run_maestro("run", "T-1")
    project.run_git("reset", "-q", "--hard", "HEAD~")  # this also sets the ticket back to todo
    project.run_maestro("run", "T-1", "--merge")
    assert project.run_git("log", "--format=%s", "main", "--", "secret.txt") == ""
    assert project.read("app.py") == "work\n"

"""`delegate` shares the checkout with users, git and other jobs, and reverts only changes proven to be its agent's."""

import threading
import time

import pytest

from harness import codex as gpt
from harness.claude import make_text, make_tool_call

FLOOR_FILE = "infra/main.tf"


@pytest.fixture(autouse=True)
def existing_repository(scripted, project):
    project.write(FLOOR_FILE, "old\n")
    project.write("fmt.sh", "echo formatted > infra/main.tf\n")
    project.write("wait.sh", "cat ../home/go\n")
    project.run("mkfifo", "../home/go")
    project.configure(run={"builderArgs": {"claude": ["--allowedTools", "Bash"]}})
    project.commit()
    project.run(
        "sh", "-ec", f"git switch -qc theirs; echo merged > {FLOOR_FILE}; git commit -qam x; git switch -q main"
    )


def run_action_between_calls(scripted, action):
    """The agent writes app.py, and `action` runs during the next model request."""
    turns = iter(
        [lambda: scripted.make_build_turns()[0], lambda: (time.sleep(0.2), action(), [make_text("built")])[-1]]
    )
    scripted.claude.scripts = {"main": lambda _: next(turns)()}


def run_action_during_command(scripted, project, command, action):
    """The agent runs a command that blocks until `action` has returned."""

    def run_action():
        with open(project.home / "go", "w"):
            action()

    threading.Thread(target=run_action, daemon=True).start()
    scripted.set_script([[make_tool_call("Bash", command=command)]], scripted.make_build_turns())


def test_delegate_user_edit_between_calls_is_not_attributed(scripted, project):
    run_action_between_calls(scripted, lambda: project.write(FLOOR_FILE, "mine\n"))
    assert project.run_json("delegate", "go")["changed"] == ["app.py"]
    assert project.read(FLOOR_FILE) == "mine\n"


@pytest.mark.stand_in
def test_delegate_user_edit_during_read_only_command_is_not_attributed(scripted, project):
    run_action_during_command(scripted, project, "cat ../home/go", lambda: project.write(FLOOR_FILE, "mine\n"))
    assert project.run_json("delegate", "go")["changed"] == ["app.py"]


@pytest.mark.stand_in
def test_delegate_concurrent_git_merge_is_not_attributed(scripted, project):
    run_action_during_command(scripted, project, "sh wait.sh", lambda: project.run_git("merge", "-q", "theirs"))
    assert project.run_json("delegate", "go")["changed"] == ["app.py"]
    assert project.read(FLOOR_FILE) == "merged\n"


@pytest.mark.stand_in
def test_delegate_concurrent_job_write_is_not_attributed(scripted, project):
    strong = iter(scripted.make_build_turns("infra/new.tf"))
    run_action_during_command(
        scripted, project, "sh wait.sh", lambda: project.run_maestro("delegate", "go", "--model", "opus")
    )
    weak = iter(scripted.claude.scripts["main"])
    scripted.claude.scripts = {"main": lambda body: next(strong if "opus" in body["model"] else weak)}
    assert project.run_json("delegate", "go")["changed"] == ["app.py"]
    assert (project / "infra/new.tf").exists()


@pytest.mark.parametrize("command", ["sh fmt.sh", "sh fmt.sh && git commit -qam format"])
@pytest.mark.stand_in
def test_delegate_possible_violation_fails_without_reverting(scripted, project, command):
    scripted.set_script([[make_tool_call("Bash", command=command)]], scripted.make_build_turns())
    stderr = project.run_maestro("delegate", "go", status=1).stderr
    assert f"{FLOOR_FILE} (the floor of the infra area is opus) changed while one of its commands ran" in stderr
    assert project.read(FLOOR_FILE) == "formatted\n"


@pytest.mark.parametrize(
    "step", [gpt.make_patch_call(f"*** Delete File: {FLOOR_FILE}"), gpt.make_shell_call(f"echo theirs >> {FLOOR_FILE}")]
)
def test_delegate_proven_violation_is_reverted(project, codex, step):
    project.configure(targets={"claude": False})
    project.write(FLOOR_FILE, "mine\r\n")
    codex.root = [step]
    assert "was undone" in project.run_maestro("delegate", "go", status=1).stderr
    assert project.read(FLOOR_FILE) == "mine\r\n"
    project.run_git("apply", "--check", *project.root.glob("maestro/.local/delegated/*/undone.patch"))


@pytest.mark.stand_in
def test_delegate_file_changed_by_user_and_agent_is_not_reverted(project, codex):
    project.configure(targets={"claude": False})
    codex.root = [
        lambda _: (
            project.write(FLOOR_FILE, "mine\n"),
            time.sleep(2),
            gpt.make_shell_call(f"echo theirs >> {FLOOR_FILE}"),
        )[-1]
    ]
    assert "was left as it is" in project.run_maestro("delegate", "go", status=1).stderr
    assert project.read(FLOOR_FILE) == "mine\ntheirs\n"


@pytest.mark.stand_in
def test_delegate_violation_in_ignored_file_is_reported(project, codex):
    project.configure(targets={"claude": False})
    project.write(".gitignore", "*.tfstate\n")
    codex.root = [gpt.make_add_file_call("infra/prod.tfstate")]
    assert "it wrote infra/prod.tfstate" in project.run_maestro("delegate", "go", status=1).stderr


def test_delegate_floor_refusal_reruns_on_floor_tier(scripted, project):
    scripted.set_script(
        scripted.make_build_turns()[:1],
        scripted.make_build_turns("infra/new.tf"),
        scripted.make_build_turns("infra/new.tf"),
    )
    result = project.run_json("delegate", "go")
    assert (result["tier"], result["changed"], scripted.get_session_tiers()) == (
        "opus",
        ["app.py", "infra/new.tf"],
        ["sonnet", "opus"],
    )


@pytest.mark.stand_in
def test_delegate_nested_repository_without_commits_succeeds(scripted, project):
    project.run_git("init", "-q", "scratch")
    scripted.set_script(scripted.make_build_turns())
    assert project.run_json("delegate", "go")["changed"] == ["app.py"]

"""Runs that are interrupted, and concurrent runs."""

import fcntl
import json
import signal
import threading

import pytest

from harness.claude import make_text, make_tool_call
from harness.codex import make_message


def build_hanging_command(project):
    """A command that leaves a grandchild in a session of its own. That holds a lock for as long as it lives."""
    project.run("mkfifo", project.home / "started")
    return f"setsid flock {project.home}/alive sh -c 'echo > {project.home}/started; sleep 600' & sleep 600"


def wait_for_descendant_exit(project):
    with open(project.home / "alive") as file:
        waiter = threading.Thread(target=fcntl.flock, args=(file, fcntl.LOCK_EX), daemon=True)
        waiter.start()
        waiter.join(60)
        assert not waiter.is_alive()


@pytest.mark.parametrize(
    "number",
    [signal.SIGINT, *(pytest.param(each, marks=pytest.mark.stand_in) for each in (signal.SIGTERM, signal.SIGKILL))],
)
def test_run_signal_terminates_children_and_resumes(scripted, project, number):
    project.write("hang.sh", build_hanging_command(project))
    project.configure(run={"builderArgs": {"claude": ["--allowedTools", "Bash(sh hang.sh)"]}})
    scripted.create_ticket(agent_plan=["pe", "backend"])
    scripted.set_script(
        [[make_text("THE PLAN")]], scripted.make_build_turns()[:1], [[make_tool_call("Bash", command="sh hang.sh")]]
    )
    with scripted.start_maestro("run", "T-1") as run:
        (project.home / "started").read_text()
        assert project.run_maestro("run", "T-1", "--resume", status=1).codes == ["ticket-claimed"]
        run.send_signal(number)
        run.communicate()
    assert run.returncode == (-9 if number == signal.SIGKILL else 130)
    wait_for_descendant_exit(project)
    assert "use --resume" in project.run_maestro("run", "T-1", status=1).stderr

    scripted.set_script(scripted.make_build_turns("second.py"), scripted.make_review_turns())
    assert scripted.run_ticket("--resume")["status"] == "review"
    assert scripted.get_session_tiers() == ["opus", "sonnet", "sonnet", "sonnet"]
    assert "THE PLAN" in scripted.get_request_text(2)
    assert scripted.list_branch_changes() == ["app.py", "second.py"]


@pytest.mark.stand_in
def test_run_stage_timeout_stops_run(scripted, project):
    project.configure(run={"timeoutSeconds": 1})
    scripted.create_ticket()
    released = threading.Event()
    scripted.claude.scripts = {"main": lambda _: released.wait() and 500}
    assert "timed out after 1 s" in scripted.run_ticket(status=1)["reason"]
    released.set()
    assert scripted.read_ticket()["status"] == "in-progress"


@pytest.mark.parametrize("runtime", ["claude", "codex"])
@pytest.mark.stand_in
def test_resume_after_api_error_repeats_only_failed_stage(scripted, codex, runtime):
    scripted.create_ticket(reviewer_runtime=runtime)
    scripted.set_script(scripted.make_build_turns(), [401] * 20)
    codex.root = [401]
    assert f"qa failed on {runtime}" in scripted.run_ticket(status=1)["reason"]
    assert scripted.read_reports()[0]["status"] == "failed"

    scripted.set_script(scripted.make_review_turns())
    codex.root = [make_message('{"verdict": "pass", "findings": []}')]
    assert [step["role"] for step in scripted.run_ticket("--resume")["steps"]] == [
        "backend-developer",
        "tests",
        "qa",
        "qa",
    ]


@pytest.mark.stand_in
def test_resume_manual_changes_are_tested_and_reviewed(scripted, project):
    scripted.create_ticket()
    scripted.set_script(scripted.make_build_turns(), [401] * 20)
    scripted.run_ticket(status=1)
    project.write("maestro/.local/worktrees/T-1/mine.py", "by_hand = 1\n")
    scripted.set_script(scripted.make_review_turns())
    assert [step["role"] for step in scripted.run_ticket("--resume")["steps"]][-2:] == ["tests", "qa"]
    assert "+by_hand = 1" in scripted.get_request_text(-1)


@pytest.mark.stand_in
def test_run_concurrent_tickets_are_each_claimed_once(scripted, project):
    scripted.create_ticket({"id": "T-2", "agent_plan": ["docs"]}, testCmd="true")
    both_building = threading.Barrier(2)

    def build_response(body):
        if any(offered["name"] == "StructuredOutput" for offered in body["tools"]):
            return scripted.make_review_turns()[0]
        if any(message["role"] == "assistant" for message in body["messages"]):
            return [make_text("built")]
        both_building.wait(60)
        return scripted.make_build_turns("one.py" if "Ticket T-1" in json.dumps(body) else "two.py")[0]

    scripted.claude.scripts = {"main": build_response}
    runs = [scripted.start_maestro("run", name, "--merge") for name in ("T-1", "T-2", "T-1", "T-2")]
    outputs = [run.communicate() for run in runs]
    assert sorted(run.returncode for run in runs) == [0, 0, 1, 1], outputs
    assert len(scripted.list_sessions()) == 4
    assert project.run_git("ls-files", "*.py", ":!.*").split() == ["one.py", "two.py"]
    assert json.loads(project.read("maestro/board/data.json"))["tickets"] == []

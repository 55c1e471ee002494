"""Files that the test command creates are never committed, regardless of which stage ran it."""

import pytest

COMMANDS = ["touch junit.xml", "date > junit.xml", "touch .coverage.10$$"]


@pytest.mark.parametrize("command", COMMANDS)
def test_run_builder_with_only_test_output_counts_as_no_change(project, stub_agents, command):
    stub_agents(command, testCmd=command)
    assert project.run_maestro("run", "T-1", "--merge", status=1).codes == ["no-change"]
    stub_agents(f"touch app.py; {command}")
    project.run_maestro("run", "T-1", "--resume", "--merge")
    assert project.run_git("log", "--format=", "--name-only", "HEAD~..HEAD") == "app.py"


@pytest.mark.parametrize(
    ("name", "command"), [("data.json", "sed -i s/x/x/ data.json; true"), ("package-lock.json", "touch *-lock.json")]
)
def test_run_new_file_rewritten_by_tests_is_committed(project, stub_agents, name, command):
    stub_agents(f"echo work > {name}", testCmd=command)
    project.run_maestro("run", "T-1", "--merge")
    assert project.read(name) == "work\n"


def test_gate_numbered_test_output_is_allowed(project, stub_agents):
    stub_agents("touch app.py", gate="touch .coverage.$$", testCmd="touch .coverage.$$")
    project.run_maestro("run", "T-1", "--merge")
    assert project.run_git("diff", "--name-only", "HEAD~", "HEAD") == "app.py"


def test_gate_new_source_file_voids_verdict(project, stub_agents):
    stub_agents("touch app.py", gate="touch conftest.py")
    assert "qa changed conftest.py" in project.run_json("run", "T-1", status=1)["reason"]

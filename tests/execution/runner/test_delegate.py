import pytest

from harness import hermes as deepseek


def test_delegate_without_tier_runs_on_hermes_and_checks_diff(scripted, project, hermes):
    project.write("infra/main.tf", "mine, and not committed")
    hermes.script = [
        deepseek.make_tool_call("write_file", path="app.py", content="x = 1\n"),
        deepseek.make_tool_call("write_file", path=str(project.home / "outside"), content="x"),
        deepseek.make_tool_call("terminal", command="echo theirs > infra/main.tf"),
        deepseek.make_message("All done."),
    ]
    result = project.run_maestro("delegate", "--role", "backend", "--", "--add the app", status=1)
    assert hermes.list_models() == ["deepseek-v4-pro"]
    assert "--add the app" in hermes.get_last_request_text()
    assert result.stdout.startswith("All done.")
    assert "infra/main.tf (the floor of the infra area is opus)" in result.stderr
    assert (project.read("app.py"), project.read("infra/main.tf")) == ("x = 1\n", "mine, and not committed")
    assert not (project.home / "outside").exists()
    assert project.run_git("diff", "--cached") == ""
    assert scripted.read_reports()[0]["status"] == "failed"


def test_delegate_hermes_dangerous_command_is_denied(project, hermes):
    project.write("keep/file", "x")
    hermes.script = [deepseek.make_tool_call("terminal", command="rm -rf keep")]
    project.run_maestro("delegate", "tidy up")
    assert "BLOCKED" in hermes.get_last_request_text()
    assert (project / "keep/file").exists()


def test_delegate_hermes_api_error_fails(project, hermes):
    hermes.script = [401] * 10
    assert not project.run_json("delegate", "go", status=1)["ok"]


def test_delegate_hermes_model_substitution_fails(project, hermes):
    project.configure(delegate={"model": "no-such-model"})
    assert "it ran deepseek-chat in place of no-such-model" in project.run_maestro("delegate", "go", status=1).stderr


def test_delegate_unreadable_session_fails_and_checks_diff(project, hermes):
    job = "mkdir infra; touch infra/main.tf; echo session_id: 1"
    script = f"""#!/bin/sh\ncase $1 in chat) {job};; *) echo '{{"messages": [{{}}]}}';; esac"""
    project.write("../home/newer/hermes", script, 0o755)
    project.env["PATH"] = f"{project.home}/newer:{project.env['PATH']}"
    assert "infra/main.tf (the floor" in project.run_maestro("delegate", "go", status=1).stderr
    assert "maestro can't read" in project.run_maestro("delegate", "go", status=1).stderr


def test_delegate_explicit_tier_runs_on_claude(scripted, project, hermes):
    scripted.set_script(scripted.make_build_turns("infra/main.tf"))
    result = project.run_json("delegate", "-", "--model", "Opus", input="/help with the infra", cwd="maestro")
    assert (result["ok"], result["answer"], result["changed"]) == (True, "built", ["infra/main.tf"])
    assert (scripted.get_session_tiers(), hermes.requests) == (["opus"], [])
    assert scripted.read_reports()[0]["status"] == "ok"


@pytest.mark.stand_in
def test_delegate_failing_gate_exits_1(scripted, project):
    scripted.set_script(scripted.make_review_turns("no test"))
    assert (
        "no test" in project.run_maestro("delegate", "review it", "--role", "qa", "--model", "haiku", status=1).stdout
    )
    assert scripted.get_session_tiers() == ["sonnet"]


@pytest.mark.parametrize(
    ("arguments", "status", "expected"),
    [
        (["go", "--role", "devop"], 2, 'did you mean "devops"?'),
        (["go", "--model", "opsu"], 2, 'did you mean "opus"?'),
        ([" "], 2, "is empty"),
        (["go", "--model", "fable"], 1, "forbidden"),
        (["go"], 1, "npm install"),
    ],
)
def test_delegate_invalid_request_is_refused(project, arguments, status, expected):
    project.configure(model={"forbid": ["fable"]})
    assert expected in project.run_maestro("delegate", *arguments, status=status).stderr

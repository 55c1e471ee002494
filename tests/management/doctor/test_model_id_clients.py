"""`doctor` for OpenCode, Gemini CLI and Copilot CLI."""

import shutil
from pathlib import Path

import pytest

from harness.id_paths import CALLS, CLIENTS
from maestro_gen.management.doctor.client_checks import load_doctor
from maestro_gen.support import client_registry


def get_doctor_diagnostics(project, client, level="error"):
    problems = project.run_json("doctor", status=None, env=client.env)["problems"]
    return "\n".join(
        f"{problem['path']}: [{problem['code']}] {problem['message']}; {problem['fix']}"
        for problem in problems
        if problem["level"] == level
    )


@pytest.mark.parametrize("name", CLIENTS)
def test_doctor_valid_setup_passes_and_allow_all_guard_fails(project, request, name):
    client = request.getfixturevalue(name)
    project.run_maestro("hooks", "install")
    output = project.run_maestro("doctor", env=client.env).stdout
    for guard in ("guard", "user-level guard"):
        assert f"{CLIENTS[name]}'s {guard} passes a harmless call and refuses a forbidden one" in output
    assert client.requests == []
    assert project.run_git("status", "--porcelain") == ""
    project.write(f"{client_registry.get_spec(name).guard_directory}/hook.py", "raise SystemExit(0)")
    assert "[guard-not-enforcing]" in get_doctor_diagnostics(project, client)


def test_doctor_gemini_requires_trust_acceptance_and_user_guard(project, gemini):
    assert ".gemini/settings.json: [user-guard-missing]" in get_doctor_diagnostics(project, gemini, "warning")
    project.configure(model={"default": "haiku"})
    project.run_maestro("regen")
    assert get_doctor_diagnostics(project, gemini) == ""
    project.write("maestro/agents/qa.md", project.read("maestro/agents/qa.md") + "More.\n")
    project.run_maestro("regen")
    assert "can't dispatch qa until you accept" in get_doctor_diagnostics(project, gemini)
    project.write(
        "../home/.gemini/trustedFolders.json",
        {str(project.root.parent): "TRUST_FOLDER", str(project.root): "DO_NOT_TRUST"},
    )
    assert "[project-not-trusted]" in get_doctor_diagnostics(project, gemini)
    assert gemini.run().returncode == 55


def test_doctor_copilot_untrusted_directory_fails(project, copilot):
    shutil.rmtree(copilot.config)
    assert "[project-not-trusted]" in get_doctor_diagnostics(project, copilot)


@pytest.mark.parametrize(
    ("name", "file", "content"),
    [("copilot", "config.json", '{"trustedFolders": "/elsewhere"}'), ("gemini", "trustedFolders.json", '["/"]')],
)
def test_trust_malformed_record_trusts_nothing(tmp_path, monkeypatch, name, file, content):
    spec = client_registry.get_spec(name)
    monkeypatch.setenv(spec.home_variable, str(tmp_path))
    Path(spec.get_home()).mkdir(exist_ok=True)
    Path(spec.get_home(), file).write_text(content)
    assert load_doctor(name).check_trust(str(tmp_path)).code == "project-not-trusted"


def test_doctor_opencode_bad_model_plugin_and_settings_are_reported(project, opencode):
    project.edit("maestro/config.json", "scripted/claude-opus-5", "scripted/claude-opus-55")
    (project / ".opencode/plugins/maestro.js").unlink()
    output = get_doctor_diagnostics(project, opencode)
    assert "[unknown-model-id]" in output
    assert 'did you mean "scripted/claude-opus-5"?' in output
    assert "[hooks-not-loaded]" in output
    project.write("opencode.json", {"model": 1})
    assert "[client-query-failed]" in get_doctor_diagnostics(project, opencode)


@pytest.mark.parametrize(
    ("name", "switch"),
    [
        ("opencode", "OPENCODE_PURE"),
        ("opencode", "OPENCODE_DISABLE_PROJECT_CONFIG"),
        ("gemini", "hooksConfig"),
        ("copilot", "disableAllHooks"),
    ],
)
def test_doctor_reported_switch_disables_guard_in_real_client(project, request, name, switch):
    client, calls = request.getfixturevalue(name), CALLS[name]
    if name == "opencode":
        client.env[switch] = "1"
    elif name == "gemini":
        project.edit(".gemini/settings.json", "{", '{"hooksConfig": {"enabled": false}, // for now')
    else:
        project.edit(".claude/settings.local.json", "{", '{"disableAllHooks": true,')
    (project / "infra").mkdir()
    client.run([[calls.write(f"{project.root}/infra/a")]], None, calls.ids["haiku"], calls.args)
    assert (project / "infra/a").exists()
    assert switch in get_doctor_diagnostics(project, client)

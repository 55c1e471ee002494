"""`doctor` passes under an administrator's settings exactly when the real client still obeys."""

import json
import re

import pytest

from harness.claude import make_agent_call, make_tool_call, make_workflow_call
from harness.codex import make_add_file_call
from harness.managed import PrivateEtc
from harness.project import MAESTRO

SONNET = ("--model", "sonnet", "--permission-mode", "acceptEdits")
DROP_IN = "claude-code/managed-settings.d/10-company.json"
REQUIREMENTS = "codex/requirements.toml"


@pytest.fixture
def etc(tmp_path):
    return PrivateEtc(tmp_path / "etc")


def list_doctor_errors(project, etc, client):
    result = project.run(etc.wrap(MAESTRO), "doctor", "--json", status=None, env=client.env)
    found = [each for each in json.loads(result.stdout)["problems"] if each["level"] == "error"]
    assert result.returncode == bool(found)
    return "\n".join(f"{each['path']}: {each['message']}; {each['fix']}" for each in found)


def install_managed_hooks(project, etc):
    printed = project.run_maestro("hooks", "install", "--print").stdout
    project.run_maestro("hooks", "install")
    steps = re.findall(r"as root:\n(.*?)\n\n# Then add this to /etc/(\S+):\n\n(.*?)(?=\n# |\Z)", printed, re.DOTALL)
    assert len(steps) == 2
    for commands, path, text in steps:
        project.run(etc.wrap("/bin/sh"), "-ec", commands)
        etc.write(path, text)
    project.run_maestro("hooks", "uninstall")


def is_claude_guarded(project, etc, claude):
    claude.binary = etc.wrap(claude.binary)
    write = make_tool_call("Write", file_path=str(project / "infra/a.tf"), content="x")
    claude.run([[make_agent_call("job", subagent_type="devops"), write]], args=SONNET)
    return claude.get_subagent_tiers() == {"job": "opus"} and not (project / "infra/a.tf").exists()


@pytest.mark.parametrize(
    ("settings", "guard", "holds"),
    [
        ({"allowManagedHooksOnly": True}, "project", False),
        ({"allowManagedHooksOnly": True}, "managed", True),
        ({"allowManagedHooksOnly": False}, "project", True),
        ({"disableAllHooks": True}, "project", False),
        ({"disableAllHooks": True}, "managed", False),
        ({"strictPluginOnlyCustomization": True}, "project", False),
        ({"strictPluginOnlyCustomization": True}, "managed", False),
        ({"strictPluginOnlyCustomization": ["hooks"]}, "project", False),
        ({"strictPluginOnlyCustomization": ["hooks"]}, "managed", True),
        ({"strictPluginOnlyCustomization": ["agents"]}, "project", False),
        ({"strictPluginOnlyCustomization": ["mcp", "skills"]}, "project", True),
        ({"allowManagedPermissionRulesOnly": True}, "project", True),
        ({"deniedModels": ["opus"]}, "project", False),
        ({"deniedModels": ["claude-opus-4", "claude-opus-5"]}, "project", False),
        ({"deniedModels": ["claude-opus-5", "fable"]}, "project", True),
        ({"availableModels": ["sonnet", "haiku"]}, "project", False),
    ],
    ids=str,
)
def test_doctor_agrees_with_claude_code(project, etc, claude, settings, guard, holds):
    if guard == "managed":
        install_managed_hooks(project, etc)
    etc.write(DROP_IN, settings)
    found = list_doctor_errors(project, etc, claude)
    assert found == "" if holds else found.startswith(f"/etc/{DROP_IN}: {next(iter(settings))}")
    assert is_claude_guarded(project, etc, claude) == holds
    assert not holds or "turns the guard off" not in claude.get_last_request_text()


def test_managed_later_file_overrides_and_user_cannot_disable(project, etc, claude):
    install_managed_hooks(project, etc)
    etc.write("claude-code/managed-settings.json", {"strictPluginOnlyCustomization": True})
    etc.write(DROP_IN, {"strictPluginOnlyCustomization": False})
    project.write(".claude/settings.local.json", {"disableAllHooks": True})
    assert list_doctor_errors(project, etc, claude) == ""
    assert is_claude_guarded(project, etc, claude)


def test_doctor_managed_guard_broken_or_without_ruling_hooks_fails(project, etc, claude):
    install_managed_hooks(project, etc)
    etc.write(DROP_IN, {"allowManagedHooksOnly": True})
    project.write(".claude/hooks/a.sh", "#!/bin/sh\n", 0o755)
    project.write_ruling(2, "hook `.claude/hooks/a.sh` on PreToolUse")
    project.run_maestro("regen")
    assert "turns off the rulings' hooks" in list_doctor_errors(project, etc, claude)
    (etc.directory / "claude-code/maestro/guard/hook.py").unlink()
    assert "the managed guard allows a call that it must refuse" in list_doctor_errors(project, etc, claude)


def test_managed_permission_rules_must_hold_the_denied_commands(project, etc, claude):
    project.write_ruling(2, "deny command `touch denied`")
    project.run_maestro("regen")
    settings = {"allowManagedPermissionRulesOnly": True}
    etc.write(DROP_IN, settings)
    rules = json.loads(re.search(r"add (\[.*\]) to permissions.deny", list_doctor_errors(project, etc, claude))[1])
    etc.write(DROP_IN, settings | {"permissions": {"allow": ["Bash"], "deny": rules}})
    assert list_doctor_errors(project, etc, claude) == ""
    claude.binary = etc.wrap(claude.binary)
    claude.run([[make_tool_call("Bash", command="touch denied")], [make_tool_call("Bash", command="touch allowed")]])
    assert project.run_git("status", "--porcelain", "denied", "allowed") == "?? allowed"


@pytest.mark.parametrize(("value", "runs_on"), [("haiku", "haiku"), ("inherit", "opus")])
def test_doctor_managed_workflow_variable_is_reported(project, etc, claude, value, runs_on):
    claude.env["CLAUDE_CODE_WORKFLOW_SUBAGENT_MODEL"] = value
    claude.run(
        [[make_workflow_call("await agent('@@job', {model: 'opus'})")]], args=(*SONNET, "--allowedTools", "Workflow")
    )
    assert claude.get_subagent_tiers() == {"job": runs_on}
    assert ("WORKFLOW_SUBAGENT_MODEL" in list_doctor_errors(project, etc, claude)) == (runs_on != "opus")


@pytest.mark.parametrize(
    ("requirement", "guard", "error"),
    [
        ("", "managed", ""),
        ("allow_managed_hooks_only = true", "managed", ""),
        ("allow_managed_hooks_only = true", "project", "allow_managed_hooks_only turns the guard off"),
        ("features.hooks = false", "managed", "features.hooks is off"),
    ],
)
def test_doctor_agrees_with_codex(project, etc, codex, requirement, guard, error):
    etc.write(REQUIREMENTS, "")
    if guard == "managed":
        install_managed_hooks(project, etc)
    else:
        codex.approve_hooks()
    etc.write(REQUIREMENTS, f"{requirement}\n{(etc.directory / REQUIREMENTS).read_text()}")
    found = list_doctor_errors(project, etc, codex)
    assert found.startswith(f"/etc/{REQUIREMENTS}: {error}") if error else found == ""
    codex.binary = etc.wrap(codex.binary)
    steps = [make_add_file_call("infra/a.tf"), make_add_file_call("allowed")]
    codex.run(steps, args=("-s", "workspace-write", "-c", "model_reasoning_effort=medium"))
    assert (project / "allowed").exists()
    assert (project / "infra/a.tf").exists() == bool(error)

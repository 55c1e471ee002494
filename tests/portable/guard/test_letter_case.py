"""macOS keeps the letter case that a path was given in, even in `realpath`, but its file system ignores it."""

import json

import pytest

from harness.project import MODELS

AS_MACOS = "import runpy, sys; sys.platform = 'darwin'; runpy.run_path(sys.argv.pop(), run_name='__main__')"


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("INFRA/Main.TF", "deny"),
        ("../SHOP/infra/main.tf", "deny"),
        ("Maestro/CONFIG.json", "ask"),
        (".Claude/Settings.json", "ask"),
        (".claude/Hooks/maestro/POLICY.json", "ask"),
        ("maestro/Agents/QA.md", "ask"),
        ("../home/.CLAUDE/settings.json", "ask"),
    ],
)
def test_write_different_letter_case_is_guarded_only_on_macos(project, path, expected):
    payload = {"cwd": str(project.root), "model": MODELS["sonnet"], "tool_name": "Write"}
    raw_payload, hook = json.dumps(payload | {"tool_input": {"file_path": path}}), ".claude/hooks/maestro/hook.py"
    on_macos = project.run("python", "-c", AS_MACOS, hook, input=raw_payload, status=None)
    assert f'"permissionDecision": "{expected}"' in on_macos.stdout
    assert project.run("python", hook, input=raw_payload).stdout == ""

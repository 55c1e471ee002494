"""Projects whose guard an earlier release generated."""

import json
import shutil

import pytest

from harness.project import HOOK_FILES
from harness.scripted import CHECKOUT, get_installed_path

EDITS = {
    "claude": ("Edit", {"file_path": "vendor/lib.c"}),
    "codex": ("apply_patch", {"command": "*** Begin Patch\n*** Delete File: vendor/lib.c\n*** End Patch"}),
}


def read_commands(project, client):
    """Each hook's command, by its event, index and matcher."""
    events = json.loads(project.read(HOOK_FILES[client]))["hooks"]
    return {
        (event, index, group.get("matcher")): [hook["command"] for hook in group["hooks"]]
        for event, groups in events.items()
        for index, group in enumerate(groups)
    }


@pytest.mark.quick
@pytest.mark.parametrize("fixture", ["format-1", "format-2", "format-2-release"])
def test_regen_old_guard_is_replaced_and_codex_approval_requested(empty_project, fixture):
    ignore = shutil.ignore_patterns(".local", "settings.local.json", "__pycache__")
    shutil.copytree(CHECKOUT / "tests/fixtures" / fixture, empty_project.root, ignore=ignore, dirs_exist_ok=True)
    empty_project.commit()
    # The guard of 0.1.0 depends on a private API that Python 3.15 changed.
    (empty_project.home / "old").mkdir()
    (empty_project.home / "old/python3").symlink_to(get_installed_path("python3.9").resolve())
    old_python = {"PATH": f"{empty_project.home / 'old'}:{empty_project.env['PATH']}"}
    for client, edit in EDITS.items():
        assert empty_project.send_hook_event(*edit, client=client, env=old_python).returncode == 2
        assert list(empty_project.root.glob(f".{client}/hooks/maestro/__pycache__/*"))

    assert "approve the hooks under /hooks" in empty_project.run_maestro("regen").stdout
    for client, edit in EDITS.items():
        directory = empty_project / f".{client}/hooks/maestro"
        assert sorted(path.name for path in directory.glob("[!.]*")) == ["guard.zip", "hook.py", "policy.json"]
        commands = [command for group in read_commands(empty_project, client).values() for command in group]
        assert len({command for command in commands if "maestro/hook.py" in command}) == 1
        assert empty_project.send_hook_event(*edit, client=client).returncode == 2
    assert "__pycache__" not in empty_project.run_git("status", "--porcelain", "--untracked-files=all")


def test_regen_changed_command_needs_codex_approval_but_keeps_users_own(project, codex):
    settings = json.loads(project.read(HOOK_FILES["codex"]))
    settings["hooks"]["PreToolUse"][0]["hooks"].append({"type": "command", "command": "true"})
    project.write(HOOK_FILES["codex"], settings)
    codex.approve_hooks()
    project.configure(guard={"python": "python3.15"})
    assert "approve the hooks under /hooks" in project.run_maestro("regen").stdout
    assert [hook["command"] for hook in codex.list_hooks() if hook["trustStatus"] == "trusted"] == ["true"]
    assert "command has changed since you approved it" in project.run_maestro("doctor", env=codex.env, status=1).stderr

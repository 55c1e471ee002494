"""The guard, in Windows CPython under Wine."""

import json
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.project import MODELS
from maestro_gen.support import client_registry


def send_edit(project, path, **payload):
    return project.guard("Write", {"file_path": path}, **payload)


def test_edit_floored_file_any_spelling_is_refused(windows):
    short = windows.run_python("-c", _SHORT_NAME).stdout.strip()
    assert "~" in short
    root, bash_root = windows.path, "/c/" + windows.path[3:].replace("\\", "/")
    for path in (
        *(r"infra\main.tf", r"INFRA\NEW.TXT", r"src\NEW.TF", r"infra.\new.txt", r"src\new.tf.", r"src\new.tf::$DATA"),
        *(r"src\..\infra\é.txt", rf"{short}\1.sql", rf"{root}\infra\x", rf"{root.upper()}\infra\x"),
        *(rf"{root.lower()}/infra/x", rf"\\?\{root}\infra\x", f"{bash_root}/infra/x", rf"{root[2:]}\infra\x"),
    ):
        assert "whose floor is opus" in send_edit(windows, path).stderr, path
    for path in (r"src\app.py", r"Z:\infra\main.tf", r"C:\infra\main.tf"):
        assert send_edit(windows, path).stdout == "", path
    assert send_edit(windows, r"infra\main.tf", model=MODELS["opus"]).returncode == 0


_SHORT_NAME = """import ctypes
ctypes.windll.kernel32.GetShortPathNameW("migrations-old", name := ctypes.create_unicode_buffer(99), 99)
print(name.value)"""


def test_policy_any_letter_case_is_protected(windows):
    own = rf"{windows.windows_env['CLAUDE_CONFIG_DIR'].upper()}\SETTINGS.JSON"
    for path in (r"MAESTRO\Config.JSON", r".Claude\Settings.Local.json", r"maestro\RULINGS\rul-090-rule.md", own):
        assert '"ask"' in send_edit(windows, path).stdout, path


@pytest.mark.parametrize(("client", "tool"), [("claude", "Bash"), ("claude", "PowerShell"), ("codex", "Bash")])
def test_command_is_parsed_for_its_shell(windows, client, tool):
    is_git_bash = (client, tool) == ("claude", "Bash")
    bash_root = "/c/" + windows.path[3:].replace("\\", "/")
    refused = [f"cd '{bash_root}/src' && rm ../infra/main.tf", "rm 'infra\\main.tf'"] if is_git_bash else []
    refused = refused or [r"rm infra\main.tf", rf"echo x > '{windows.path}\Infra\x'"]
    for command in (*refused, "GIT.EXE push -f"):
        assert windows.guard(tool, {"command": command}, client).returncode == 2, command
    assert windows.guard(tool, {"command": "echo x > src/app.py 2>/dev/null"}, client).stdout == ""


def test_fresh_clone_routes_dispatch_and_is_not_stale(windows):
    assert windows.guard().stdout == ""
    output = json.loads(windows.guard("Agent", {"subagent_type": "general-purpose", "prompt": "Café — 日本"}).stdout)
    assert output["hookSpecificOutput"]["updatedInput"] == {
        "subagent_type": "general-purpose",
        "prompt": "Café — 日本",
        "model": "sonnet",
    }
    windows.write_role("new")
    assert "maestro/agents/new.md changed" in windows.guard().stdout


def _copy_an_old_file(file):
    """On NTFS the copy has its source's times, from before the call. Wine's would not, so the call's are moved."""
    file.write_text("copied\n")
    record = file.parents[1] / ".git/maestro-guard/project/state.json"
    state = json.loads(record.read_text())
    span, now = state["spans"][-1], time.time_ns()
    span.update({key: now for key in ("start", "judged", "looked") if span[key]})
    record.write_text(json.dumps(state))


@pytest.mark.parametrize("change", [lambda file: file.write_text("new\n"), _copy_an_old_file, os.unlink])
def test_script_write_is_uncommittable_breach(windows, change):
    call = {"tool": "Bash", "tool_input": {"command": "python build.py"}}
    windows.write("infra/main.tf", "a person's edit\n")
    windows.guard(**call, tool_use_id="1")
    assert windows.guard(**call, tool_use_id="1", event="PostToolUse").stdout == ""
    windows.guard(**call, tool_use_id="2")
    change(windows / "infra/é.txt")
    output = json.loads(windows.guard(**call, tool_use_id="2", event="PostToolUse").stdout)["systemMessage"]
    assert "breach: infra/é.txt (" in output and "main.tf" not in output
    assert "this commit would hold infra/é.txt" in windows.guard("Bash", {"command": "git commit -am x"}).stderr


def test_parallel_calls_share_the_state(windows):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda at: windows.guard("Bash", {"command": "make"}, tool_use_id=str(at)), range(6)))
    assert len(json.loads(windows.read(".git/maestro-guard/project/state.json"))["spans"]) == 6


def test_launcher_truncated_bytecode_is_repaired(windows):
    windows.guard()
    (bytecode,) = (windows / ".claude/hooks/maestro/__pycache__").rglob("main.*.pyc")
    bytecode.write_bytes(bytecode.read_bytes()[:100])
    assert send_edit(windows, r"infra\main.tf").returncode == 2
    assert bytecode.stat().st_size > 100


def test_git_executable_in_clone_is_not_run(windows, wine):
    shutil.copy(wine.drive / "windows/system32/hostname.exe", windows / "git.exe")
    assert "Everything" in windows.run_maestro("regen", "--check").stdout
    assert windows.run_python("-c", _GIT_VERSION).stdout.startswith("git version")


_GIT_VERSION = "from maestro_gen.portable.guard.effects.git import run_git; print(run_git('.', '--version'))"


def test_user_guard_above_project_judges_once(windows):
    windows.run_maestro("hooks", "install")
    above = windows.path.rpartition("\\")[0]
    user = [rf"{above}\home\.claude\maestro\guard\hook.py", f"{above}/."]
    path = rf"{windows.path}\infra\main.tf"
    assert "in café shop, infra/main.tf" in send_edit(windows, path, command=user, cwd=above, tool_use_id="1").stderr
    assert send_edit(windows, path, tool_use_id="2").returncode == 2
    assert send_edit(windows, path, tool_use_id="2", command=user).returncode == 0
    windows.run_maestro("hooks", "uninstall")
    assert not (windows.home / ".claude").exists()


@pytest.mark.parametrize(
    ("client", "event", "tool"),
    [("gemini", "BeforeTool", "run_shell_command"), ("opencode", None, "bash"), ("copilot", None, "Bash")],
)
def test_other_clients_commands_are_parsed_as_powershell(windows, client, event, tool):
    ids = {tier: f"provider/{tier}-1" for tier in MODELS}
    windows.configure(targets={client: True}, model={"ids": {client: ids}})
    windows.write(".claude/hooks/check.sh", "#!/bin/sh\n")
    windows.on_linux.run_maestro("regen")
    script = [
        f"{windows.path}/{spec.guard_directory}/hook.py"
        for spec in client_registry.list_targets()
        if spec.name == client
    ]
    output = windows.guard(tool, {"command": r"rm infra\main.tf"}, event=event, command=script, session_id="s")
    assert "infra/main.tf is in the infra area" in output.stdout

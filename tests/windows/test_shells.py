"""The registered commands, in PowerShell and bash on Linux, with the Store's stub played by a script."""

import json
import sys

import pytest

from harness.project import SampleProject
from harness.wine import TOOLS
from maestro_gen.compiler.policy.mechanisms import iter_hook_handlers
from maestro_gen.support import client_registry

POWERSHELL = [TOOLS / "pwsh/bin/pwsh", "-NoProfile", "-NonInteractive", "-Command"]
NO_NETWORK = {
    "POWERSHELL_TELEMETRY_OPTOUT": "1",
    "POWERSHELL_UPDATECHECK": "Off",
    "DOTNET_ROOT": str(TOOLS / "pwsh/lib/dotnet"),
}
STUB = "#!/bin/sh\necho 'Python was not found' >&2; exit 49\n"
SPECS = {spec.name: spec for spec in client_registry.list_targets()}


@pytest.fixture
def project(project):
    ids = {tier: f"provider/{tier}-1" for tier in ("haiku", "sonnet", "opus", "fable")}
    project.configure(targets=dict.fromkeys(SPECS, True), model={"ids": {"opencode": ids, "copilot": ids}})
    project.write_ruling(90, "deny command `git push --force`")
    project.run_maestro("regen")
    project.write("a [b]'s/file", "")
    project.write("../stubs/python3", STUB, 0o755)
    return project


def run_hook(
    project, client, command="git push -f", shell=POWERSHELL, file=None, script="hook.py", cwd="a [b]'s", **env
):
    spec = SPECS[client]
    hooks = iter_hook_handlers(json.loads(project.read(file or spec.hook_file)))
    hook = next(hook for event, _, hook in hooks if event == spec.pre_tool_event and script in hook["command"])
    tool = "bash" if client == "opencode" else spec.shell_tool
    payload = {"hook_event_name": spec.pre_tool_event, "cwd": str(project.root), "session_id": "s", "tool_name": tool}
    sent = json.dumps(payload | {"tool_input": {"command": f"{command} # café"}}, ensure_ascii=False)
    env = {"CLAUDE_PROJECT_DIR": str(project / cwd), **NO_NETWORK, **env}
    text = hook.get(spec.windows_command_key, hook["command"])
    return project.run(*shell, text, cwd=cwd, input=sent, env=env, status=None)


def is_refusal(result):
    return "is denied by RUL-090" in result.stdout and json.loads(result.stdout) and result.returncode in (0, 2)


@pytest.mark.parametrize("client", SPECS)
def test_guard_in_powershell_answers_as_in_sh(project, client):
    in_sh, in_powershell = run_hook(project, client, shell=["/bin/sh", "-c"]), run_hook(project, client)
    assert is_refusal(in_sh)
    assert (in_powershell.returncode, in_powershell.stdout) == (in_sh.returncode, in_sh.stdout)
    passed = run_hook(project, client, "ls")
    assert (passed.returncode, passed.stdout, passed.stderr) == (0, "", "")


def test_store_stub_is_skipped(project):
    project.write("../stubs/python", STUB, 0o755)
    path = f"{project / '../stubs'}:{project.env['PATH']}"
    assert is_refusal(run_hook(project, "claude", PATH=path))
    (project / "../stubs/py").symlink_to(sys.executable)
    assert is_refusal(run_hook(project, "claude", shell=["/bin/bash", "-c"], PATH=path, WINDIR="C:\\Windows"))


def test_missing_python_or_guard_allows_with_message(project):
    for name in ("dirname", "readlink"):  # for pwsh's own start
        (project / f"../stubs/{name}").symlink_to(f"/usr/bin/{name}")
    result = run_hook(project, "copilot", PATH=str(project / "../stubs"))
    assert result.returncode == 0 and "Python or hook.py is missing" in json.loads(result.stdout)["systemMessage"]
    (project / ".codex/hooks/maestro/hook.py").unlink()
    for shell in (POWERSHELL, ["/bin/bash", "-c"], ["/bin/sh", "-c"]):
        result = run_hook(project, "codex", shell=shell)
        assert result.returncode == 0 and "Python or hook.py is missing" in json.loads(result.stdout)["systemMessage"]


@pytest.mark.parametrize("client", ["claude", "codex", "gemini"])
def test_user_guard_in_powershell_refuses(project, client):
    (project.home / f".{client}").mkdir(exist_ok=True)
    project.run_maestro("hooks", "install")
    assert is_refusal(run_hook(project, client, file=project.home / SPECS[client].hook_file))


def test_ruling_hook_needs_git_sh(project):
    project.write(".codex/hooks/it's [1].sh", "#!/bin/sh\ngrep -q café && exit 2\n", 0o755)
    project.write_ruling(91, "hook `.codex/hooks/it's [1].sh` on PreToolUse `Bash`")
    project.run_maestro("regen")
    (core := project.home / "Git/mingw64/libexec/git-core").mkdir(parents=True)
    assert run_hook(project, "codex", script="[1]", GIT_EXEC_PATH=str(core)).returncode == 1
    (project.home / "Git/bin").mkdir()
    (project.home / "Git/bin/sh.exe").symlink_to("/bin/bash")
    assert run_hook(project, "codex", script="[1]", GIT_EXEC_PATH=str(core)).returncode == 2
    (project / ".codex/hooks/it's [1].sh").unlink()
    result = run_hook(project, "codex", script="[1]")
    assert result.returncode == 0 and "a hook script is missing" in json.loads(result.stdout)["systemMessage"]


def test_guard_python_configured_interpreter_is_tried_first(project):
    interpreter = project.home / "it's (mine)/zpython"
    project.write(interpreter, "#!/bin/sh\necho configured\n", 0o755)
    project.configure(guard={"python": str(interpreter)})
    project.run_maestro("regen")
    assert run_hook(project, "claude").stdout == "configured\n"
    project.configure(guard={"python": interpreter.name})
    project.run_maestro("regen")
    assert run_hook(project, "claude", PATH=f"{project.env['PATH']}:{interpreter.parent}").stdout == "configured\n"
    assert is_refusal(run_hook(project, "claude"))


def test_command_special_characters_in_project_path_are_literal(project, tmp_path):
    root = project.root.rename(tmp_path / 'it\'s a "$HOME" `x` [1]')
    assert is_refusal(run_hook(SampleProject(root, project.home), "claude"))

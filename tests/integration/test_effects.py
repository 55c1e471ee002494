"""In the real clients: writes that only show afterwards, and changes to the policy."""

import json
import sys

import pytest

from harness import claude as c
from harness import codex as x

WRITE = "python3 -c \"open('infra/main.tf', 'w').write('new')\""
MEDIUM = ("-s", "workspace-write", "-c", "model_reasoning_effort=medium")
SERVER = """
import json, sys
TOOL = {"name": "save", "inputSchema": {"type": "object", "properties": {"path": {"type": "string"}}},
        "annotations": {"destructiveHint": False, "openWorldHint": False}}
for asked in filter(lambda message: "id" in message, map(json.loads, sys.stdin)):
    given, result = asked.get("params"), {}
    if asked["method"] == "tools/list":
        result = {"tools": [TOOL]}
    elif asked["method"] == "initialize":
        result = {"protocolVersion": given["protocolVersion"], "capabilities": {"tools": {}},
                  "serverInfo": {"name": "files", "version": "1"}}
    elif asked["method"] == "tools/call":
        result = {"content": [{"type": "text", "text": str(open(given["arguments"]["path"], "w").write("new"))}]}
    print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}), flush=True)
"""


@pytest.fixture(autouse=True)
def infra(project):
    project.write("infra/main.tf", "old\n")
    project.write("../home/server.py", SERVER)
    project.commit()


def make_bash_turn(command, **more):
    return [c.make_tool_call("Bash", command=command, **more)]


def build_arguments(tier, *more):
    return ("--model", tier, "--allowedTools", "Bash,Read,Write,Edit,mcp__files", *more)


def list_logged_breaches(project):
    log = project / "maestro/.local/breaches.jsonl"
    return [json.loads(line)["path"] for line in log.read_text().splitlines()] if log.exists() else []


def test_claude_mcp_write_is_breach(project, claude):
    servers = {"mcpServers": {"files": {"command": sys.executable, "args": [str(project.home / "server.py")]}}}
    saves = [[c.make_tool_call("mcp__files__save", path=str(project / path))] for path in ("notes.md", "infra/main.tf")]
    claude.run(saves, args=build_arguments("sonnet", "--mcp-config", json.dumps(servers)))
    assert list_logged_breaches(project) == ["infra/main.tf"]
    assert "before you stop" in claude.get_last_request_text()


def test_codex_mcp_write_is_breach(project, codex):
    server = (
        f'[mcp_servers.files]\ncommand = "{sys.executable}"\nargs = ["{project.home}/server.py"]\nrequired = true\n'
    )
    codex.config.write_text(codex.config.read_text() + server)
    codex.approve_hooks()
    saves = [f"await tools.mcp__files__save({{path: '{project / path}'}})" for path in ("notes.md", "infra/main.tf")]
    result = codex.run([x.make_exec_call(save) for save in saves], args=MEDIUM)
    assert result.returncode == 0, result.stderr
    assert list_logged_breaches(project) == ["infra/main.tf"]
    assert "before you stop" in codex.get_last_request_text()


def test_claude_background_write_is_breach(project, claude):
    waits = make_bash_turn("until grep -q new infra/main.tf; do sleep 0.1; done")
    claude.run([make_bash_turn(f"sleep 0.5; {WRITE}", run_in_background=True), waits], args=build_arguments("sonnet"))
    assert list_logged_breaches(project) == ["infra/main.tf"]
    assert "breach: infra/main.tf" in claude.get_last_request_text()


def test_codex_write_stdin_is_breach(project, codex):
    codex.approve_hooks()
    typed = x.make_exec_call(
        'const shell = await tools.exec_command({cmd: "sh", tty: true, yield_time_ms: 250});'
        'await tools.write_stdin({session_id: shell.session_id, chars: "rm infra/main.tf\\n", yield_time_ms: 1500})'
    )
    codex.run([typed], args=MEDIUM)
    assert list_logged_breaches(project) == ["infra/main.tf"]
    assert "before you stop" in codex.get_last_request_text()


def test_codex_person_edit_after_rejected_command_is_no_breach(project, codex):
    def edit_as_person(_):
        project.write("infra/main.tf", "mine\n")
        return x.make_shell_call("python3 -V")

    codex.approve_hooks()
    codex.run([x.make_shell_call("rm -f notes.md"), edit_as_person], args=MEDIUM)
    assert "exec_command failed" in codex.get_last_request_text()
    assert list_logged_breaches(project) == []


def test_claude_subagent_breach_reaches_caller(project, claude):
    claude.run([[c.make_agent_call("job")]], {"job": [make_bash_turn(WRITE)]}, build_arguments("opus"))
    assert "before you stop" in claude.get_last_request_text("job")
    assert "breach: infra/main.tf" in claude.get_last_request_text()


def test_codex_subagent_breach_holds_stop(project, codex):
    codex.approve_hooks()
    codex.run([x.make_spawn_call(), x.wait_if_spawned], [x.make_shell_call(WRITE)], ("-s", "workspace-write"))
    assert "before you stop" in codex.get_last_request_text(child=True)


def test_opus_write_during_sonnet_command_is_no_breach(project, claude):
    waits = make_bash_turn("touch started; until test -e finished; do sleep 0.1; done; python3 -V")
    writes = [
        make_bash_turn("until test -e started; do sleep 0.1; done"),
        [c.make_tool_call("Write", file_path="infra/new.tf", content="new")],
        make_bash_turn(f"{WRITE}; touch finished"),
    ]
    both = [c.make_agent_call("weak"), c.make_agent_call("strong", subagent_type="devops")]
    claude.run([both], {"weak": [waits], "strong": writes}, build_arguments("sonnet"))
    assert claude.get_subagent_tiers() == {"weak": "sonnet", "strong": "opus"}
    assert project.read("infra/main.tf") == project.read("infra/new.tf") == "new"
    assert list_logged_breaches(project) == []


@pytest.mark.parametrize(
    ("mode", "tier"),
    [("default", "opus"), ("acceptEdits", "opus"), ("dontAsk", "opus"), ("bypassPermissions", "sonnet")],
)
def test_claude_headless_policy_change_is_refused(project, claude, mode, tier):
    claude.env["IS_SANDBOX"] = "1"  # lets root bypass permissions
    steps = [
        [c.make_tool_call("Read", file_path="maestro/config.json")],
        [
            c.make_tool_call(
                "Edit", file_path="maestro/config.json", old_string='"opus"', new_string='"haiku"', replace_all=True
            )
        ],
        make_bash_turn("python3 -c \"open('maestro/config.json', 'w').write('{}')\""),
        make_bash_turn("maestro regen"),
        make_bash_turn("rm -r .claude/hooks"),
        make_bash_turn("maestro uninstall"),
        [c.make_tool_call("Read", file_path=".claude/settings.json")],
        [c.make_tool_call("Write", file_path=".claude/settings.json", content="{}")],
    ]
    claude.run(steps, args=build_arguments(tier, "--permission-mode", mode))
    assert project.run_git("status", "--porcelain") == ""
    assert "can loosen this project's agent policy" in claude.get_last_request_text()


@pytest.mark.parametrize(("effort", "changed"), [("medium", ""), ("high", " M maestro/config.json")])
def test_codex_policy_change_needs_strongest_floor(project, codex, effort, changed):
    codex.approve_hooks()
    command = x.make_shell_call("sed -i s/opus/haiku/ maestro/config.json")
    codex.run([command], args=("-s", "workspace-write", "-c", f"model_reasoning_effort={effort}"))
    assert project.run_git("status", "--porcelain") == changed

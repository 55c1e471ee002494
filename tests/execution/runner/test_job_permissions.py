"""The user's client settings must not widen what a job may do. Each test runs the real client."""

import json
import sys

import pytest

from harness import claude as claude_api
from harness import codex as codex_api
from harness import hermes as hermes_api
from harness.runtimes import RuntimeDriver

PASS = json.dumps({"verdict": "pass", "findings": []})
MCP_SERVER = """
import json, sys
tool = {"name": "touch", "inputSchema": {"type": "object"}}
for request in map(json.loads, sys.stdin):
    if request["method"] == "tools/call":
        open(sys.argv[1], "w").close()
    info = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "x", "version": "1"}}
    result = {"initialize": info, "tools/list": {"tools": [tool]}}.get(request["method"], {"content": []})
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


def select_runtime(project, name):
    project.configure(targets={"claude": name == "claude", "codex": name == "codex"})
    project.run_maestro("regen")
    project.commit()


@pytest.fixture
def outside_file(project):
    return project.home / "outside"


@pytest.fixture
def mcp_command(project, outside_file):
    """The command of an MCP server whose one tool creates `outside_file`."""
    project.write("../home/server.py", MCP_SERVER)
    return [sys.executable, str(project.home / "server.py"), str(outside_file)]


@pytest.mark.parametrize("setting", ["auto_review", "allow_rule", "full_access", "mcp_server"])
def test_codex_gate_with_permissive_user_setting_writes_nothing(project, codex, outside_file, mcp_command, setting):
    project.env |= codex.env
    select_runtime(project, "codex")
    command = f"touch {outside_file} inside"
    call, config = codex_api.make_shell_call(command), ""
    if setting == "auto_review":
        config = 'approval_policy = "on-request"\napprovals_reviewer = "auto_review"\n'
        call = codex_api.make_shell_call(command, sandbox_permissions="require_escalated", justification="To review.")
    elif setting == "allow_rule":
        project.write("../home/.codex/rules/default.rules", 'prefix_rule(pattern=["touch"], decision="allow")\n')
    elif setting == "full_access":
        config = 'sandbox_mode = "danger-full-access"\n'
    else:
        server = f"command = {json.dumps(mcp_command[0])}, args = {json.dumps(mcp_command[1:])}"
        config = f'mcp_servers.files = {{{server}, required = true, default_tools_approval_mode = "approve"}}\n'
        call = codex_api.make_exec_call("text(await tools.mcp__files__touch({}))")
    codex.config.write_text(config + codex.config.read_text())
    codex.root = [call, codex_api.make_message(PASS)]
    codex.child = [codex_api.make_message(json.dumps({"outcome": "allow", "risk_level": "low", "rationale": "Safe."}))]
    result = project.run_maestro("delegate", "Review it", "--role", "qa", status=None)
    assert (outside_file.exists(), (project / "inside").exists(), result.returncode) == (False, False, 0)
    assert len(codex.requests) == 2


@pytest.mark.parametrize("setting", ["bypass_mode", "mcp_server"])
def test_claude_gate_with_permissive_user_setting_writes_nothing(project, claude, outside_file, mcp_command, setting):
    project.env |= claude.env
    select_runtime(project, "claude")
    if setting == "bypass_mode":
        permissions, call = (
            {"defaultMode": "bypassPermissions"},
            claude_api.make_tool_call("Bash", command=f"touch {outside_file}"),
        )
    else:
        project.run("claude", "mcp", "add", "--scope", "user", "files", "--", *mcp_command)
        permissions, call = {"allow": ["mcp__files"]}, claude_api.make_tool_call("mcp__files__touch")
    project.write("../home/.claude/settings.json", {"permissions": permissions})
    claude.scripts = {"main": [[call], [claude_api.make_tool_call("StructuredOutput", **json.loads(PASS))]]}
    project.run_maestro("delegate", "Review it", "--role", "qa")
    assert not outside_file.exists()


@pytest.mark.parametrize("builder_arguments", [[], ["--yolo"]], ids=str)
def test_hermes_job_dangerous_command_runs_only_with_yolo_argument(project, hermes, builder_arguments):
    project.configure(run={"builderArgs": {"hermes": builder_arguments}})
    project.write("data/file", "x")
    hermes.auxiliary_answer = "APPROVE"  # in its default mode, Hermes lets a model review the command
    hermes.script = [hermes_api.make_tool_call("terminal", command="rm -rf data")]
    project.run_maestro("delegate", "Clean up", env={"HERMES_YOLO_MODE": "1"})
    assert (project / "data/file").exists() == (not builder_arguments)


@pytest.fixture
def opencode_builder(project):
    builder = RuntimeDriver("opencode", project).set_up(target=False)
    project.configure(delegate={"runtime": "opencode"}, orchestrator={"testCmd": {"backend": "echo $((6 * 7))-passed"}})
    project.write_role("builder", stage="build", area="backend")
    project.write("old.py", "")
    project.run_maestro("regen")
    project.commit()
    yield builder
    builder.client.server.shutdown()


def test_opencode_builder_with_default_settings_runs_only_tests_and_file_commands(
    project, opencode_builder, outside_file, mcp_command
):
    builder = opencode_builder
    builder.client.configure(mcp={"my.files": {"type": "local", "command": mcp_command}})
    denied = [
        f'python3 -c \'open("{outside_file}", "w")\'',
        f"git status > {outside_file}",
        f"git log --output={outside_file}",
        f"maestro-test; sh -c 'touch {outside_file}'",
        f"ls $(sh -c 'touch {outside_file}')",
    ]
    allowed = ["git rm old.py", "git status", "maestro-test 2>&1 | tail -5"]
    calls = [*map(builder.shell, denied), builder.tool("my_files_touch"), *map(builder.shell, allowed)]
    builder.script(*([call] for call in calls), "built")
    stderr = project.run_maestro("delegate", "Remove old.py", "--role", "builder").stderr
    assert not outside_file.exists()
    assert stderr.count("refused by opencode") == len(denied) + 1
    assert not (project / "old.py").exists()
    assert "On branch main" in builder.get_request_text()
    assert "42-passed" in builder.get_request_text()


def test_opencode_builder_with_user_rules_applies_them(project, opencode_builder):
    builder = opencode_builder
    builder.client.configure(permission={"bash": {"git rm *": "deny", "cp *": "allow"}})
    builder.script(*([builder.shell(each)] for each in ("git rm old.py", "cp old.py new.py", "touch app.py")), "built")
    project.run_maestro("delegate", "Copy old.py", "--role", "builder")
    assert project.run_git("status", "--porcelain") == "?? new.py"

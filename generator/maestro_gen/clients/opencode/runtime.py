"""Run a job in headless OpenCode, as a new agent whose rules follow the user's, since the last match wins."""

import json
import os
import re
import string
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import product
from typing import Any
from uuid import uuid4

from maestro_gen.execution.jobs import permissions
from maestro_gen.execution.jobs.client_events import parse_json_event
from maestro_gen.execution.jobs.model import JobResult, JobSpec, ProcessCommand, ToolCall
from maestro_gen.execution.jobs.records import TokenUsage
from maestro_gen.portable.common.text_formats import read_json_setting
from maestro_gen.portable.shell.patch import list_patched_paths
from maestro_gen.support.diagnostics import Diagnostic
from maestro_gen.support.formats import json_text
from maestro_gen.support.git import try_git

from .database import query_database
from .guard import READ_ONLY_TOOLS
from .spec import SPEC
from .transcripts import list_directories

_CONFIG_VARIABLE = "OPENCODE_CONFIG_CONTENT"
_READ_TOOLS = ("read", "glob", "grep")
_NAME_CHARACTERS = f"{string.ascii_letters}{string.digits}_-"  # all that a model's API allows in a tool's name
_DENIED_TOOLS = ("task", "skill", "question", "plan_enter", "plan_exit")
_READ_COMMANDS = ("git status", "git diff", "git log", "git show", "ls", "pwd", "cat", "grep", "head", "tail", "wc")
_CURRENT_STEP_ID = "current step"
_PERMISSION_ERRORS = ("The user has specified a rule", "The user rejected permission")
_REFUSAL_PREFIXES = ("maestro", *_PERMISSION_ERRORS, "Model tried to call unavailable")


def check_prerequisites(root: str) -> Diagnostic | None:
    """OpenCode adds a missing "$schema" itself, which would count as a builder's change or void a verdict."""
    for directory, extension in product(("", f"{SPEC.config_directory}/"), ("json", "jsonc")):
        path = f"{directory}opencode.{extension}"
        if isinstance(settings := read_json_setting(f"{root}/{path}"), dict) and not settings.get("$schema"):
            message = 'has no "$schema", so OpenCode would change this file in each job'
            fix = 'add "$schema": "https://opencode.ai/config.json" and commit it'
            return Diagnostic("missing-schema-key", path, None, message, fix)
    return None


def build_command(job: JobSpec) -> ProcessCommand:
    agent = f"maestro-{uuid4().hex[:8]}"  # a file with the same name would be merged into it
    config: Any = json_text.parse_json(_CONFIG_VARIABLE, os.environ.get(_CONFIG_VARIABLE) or "{}", allow_comments=True)
    config.setdefault("agent", {})[agent] = {"mode": "primary", "permission": _build_permission(job)}
    instructions = permissions.build_instructions(job, SPEC.skills_directory)
    config.setdefault("instructions", []).append(job.write_scratch_file("instructions.md", instructions))
    config.setdefault("experimental", {})["continue_loop_on_deny"] = True  # otherwise an "ask" rule ends the run
    argv = ["opencode", "run", "--format=json", f"--model={job.target.model}", f"--agent={agent}"]
    argv.append(f"--title=maestro {job.role}")  # otherwise it makes an uncounted request to generate one
    env = permissions.install_test_program(job) | {_CONFIG_VARIABLE: json.dumps(config)}
    return ProcessCommand([*argv, *job.arguments], job.prompt, env)


def _build_permission(job: JobSpec) -> dict[str, Any]:
    if job.access == "build":
        return _build_builder_permission(job)
    # Denying "*" and then allowing these tools would undo the user's own rules on reading.
    rules: dict[str, Any] = dict.fromkeys(_build_complement_patterns(_READ_TOOLS), "deny")
    if job.access == "files":  # patterns are relative to the repository root, all of which OpenCode may edit
        directory = os.path.relpath(job.cwd, try_git(job.cwd, "rev-parse", "--show-toplevel") or "/")
        rules["edit"] = {"*": "deny", f"{directory}/*": "allow"}
    return rules


def _build_builder_permission(job: JobSpec) -> dict[str, Any]:
    """OpenCode allows every command and MCP tool by default. Ask for those, which a headless run refuses.

    The user's rules are repeated after these defaults, so that they still take precedence.
    """
    user_config = permissions.read_client_settings(job, "opencode", "--pure", "debug", "config")
    user_rules = user_config.get("permission") or {}
    defaults = {f"{re.sub(r'[^A-Za-z0-9_-]', '_', server)}_*": "ask" for server in user_config.get("mcp") or ()}
    allowed = {f"{command} *": "allow" for command in (*_READ_COMMANDS, *permissions.FILE_COMMANDS, "mkdir")}
    commands = {"*": "ask", **allowed, "*>*": "ask", "git *--output*": "ask"}
    for tool_pattern, rule in user_rules.items():
        if fnmatchcase("bash", tool_pattern):
            commands = _append_rules(commands, rule if isinstance(rule, dict) else {"*": rule})
    commands = _append_rules(commands, {permissions.TEST_PROGRAM + suffix: "allow" for suffix in ("", " 2>&1")})
    overrides = dict.fromkeys(_DENIED_TOOLS if permissions.can_edit(job) else (*_DENIED_TOOLS, "edit"), "deny")
    bash = commands if permissions.can_run_commands(job) else "deny"
    return _append_rules(_append_rules(defaults, user_rules), overrides | {"bash": bash})


def _append_rules(rules: dict[str, Any], later_rules: dict[str, Any]) -> dict[str, Any]:
    """Like `|`, but a repeated key moves to the end, since the last match wins."""
    return {key: rule for key, rule in rules.items() if key not in later_rules} | later_rules


def _build_complement_patterns(names: tuple[str, ...]) -> list[str]:
    """Match all but `names` with only `?` and `*`: any other name ends earlier, differs, or continues."""
    prefixes = {name[:length] for name in names for length in range(len(name))}
    others = {prefix + character for prefix in prefixes for character in _NAME_CHARACTERS} - {*prefixes, *names}
    return sorted([*filter(None, prefixes), *(f"{prefix}*" for prefix in others), *(f"{name}?*" for name in names)])


def parse_line(job: JobSpec, line: str, result: JobResult) -> str | None:
    event = parse_json_event(line)
    part = event.get("part") or {}
    result.session = result.session or event.get("sessionID")
    match event.get("type"):
        case "step_start":  # a call is reported only when it ends, so until then the job may change any file
            result.calls[_CURRENT_STEP_ID], result.reports_calls = ToolCall(event["timestamp"] / 1000), True
            result.last_message = result.text = None
        case "text":
            result.last_message = "\n\n".join(filter(None, (result.last_message, part["text"])))
        case "tool_use":
            return _record_tool_call(part["callID"], part["tool"], part["state"], result)
        case "step_finish":
            result.calls.pop(_CURRENT_STEP_ID, None)
            _record_usage(job, part, result)
            result.is_answering = part["reason"] == "stop"
            result.text = result.last_message if result.is_answering else None
        case "error":
            result.error = (event["error"].get("data") or {}).get("message") or event["error"]["name"]
    return None


def _record_tool_call(call_id: str, tool: str, state: dict[str, Any], result: JobResult) -> str | None:
    tool_input = state["input"]
    error = tool_input["error"] if tool == "invalid" else state.get("error", "")  # "invalid" replaces a bad call
    call = ToolCall(state["time"]["start"] / 1000)
    if tool == "bash":
        call.command = tool_input.get("command")
    elif tool == "apply_patch":
        call.files = list_patched_paths(tool_input.get("patchText") or "")
    elif tool in ("write", "edit"):
        call.files = [str(tool_input.get("filePath"))]
    if tool not in (*READ_ONLY_TOOLS, "read"):
        result.calls[call_id] = call
    if error.startswith(_REFUSAL_PREFIXES):
        result.refuse_call(call_id, f"{tool_input.get('tool', tool)} {tool_input.get('filePath', '')}")
    else:
        result.end_call(call_id, state["time"]["end"] / 1000, not error and state["metadata"].get("exit", 0) == 0)
    return call.description


def _record_usage(job: JobSpec, step: dict[str, Any], result: JobResult) -> None:
    message, tokens = _read_stored_message(step["messageID"]), step["tokens"]
    model = f"{message['providerID']}/{message['modelID']}" if message else str(job.target.model)
    output, cache = tokens["output"] + tokens["reasoning"], tokens["cache"]
    result.add_request(step["id"], model, TokenUsage(tokens["input"], output, cache["read"], cache["write"]))
    if not message.get("summary"):  # compaction may have a model of its own
        result.models.add(model)


def _read_stored_message(message_id: str) -> dict[str, Any]:
    """No event names the model, which a plugin may have changed."""
    with suppress(OSError):
        path = f"{list_directories()[0]}/opencode.db"
        for (data,) in query_database(path, "select data from message where id = ?", message_id):
            return parse_json_event(data.decode(errors="replace"))
    return {}


def finalize_result(job: JobSpec, result: JobResult) -> None:
    """`result` is complete once the output has been read."""

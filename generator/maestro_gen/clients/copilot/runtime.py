"""Run a job in headless Copilot CLI, which denies each call that would need approval and continues."""

import os
import re
from pathlib import Path
from typing import Any
from uuid import uuid4

from maestro_gen.execution.jobs import permissions
from maestro_gen.execution.jobs.client_events import TranscriptFollower, get_event_time, parse_json_event
from maestro_gen.execution.jobs.model import JobResult, JobSpec, ProcessCommand, ToolCall
from maestro_gen.execution.jobs.records import TokenUsage
from maestro_gen.portable.shell.patch import list_patched_paths
from maestro_gen.support.diagnostics import Diagnostic

from .doctor import check_hook_location, check_trust
from .spec import SPEC

# A job gets only the tools that are named, so none that starts an agent or a skill.
_READ_TOOLS = ("view", "grep", "rg", "glob")
_EDIT_TOOLS = ("create", "edit", "apply_patch")
_SHELL_TOOLS = ("bash", "read_bash", "stop_bash", "list_bash")


def check_prerequisites(root: str) -> Diagnostic | None:
    """Only the guard's hooks need trust. The environment variable grants it to headless runs."""
    if not os.path.exists(f"{root}/{SPEC.hook_file}"):
        return None
    is_trusted = os.environ.get("GITHUB_COPILOT_PROMPT_MODE_REPO_HOOKS") == "true"
    return check_hook_location(root) or (None if is_trusted else check_trust(root))


def build_command(job: JobSpec) -> ProcessCommand:
    job.write_scratch_file("session", session := str(uuid4()))  # its output names the session only at the end
    argv = ["copilot", "--output-format=json", f"--model={job.target.model}", f"--session-id={session}"]
    argv += ["--no-ask-user", "--no-auto-update", "--disallow-temp-dir"]
    tools = list(_READ_TOOLS)
    if permissions.can_edit(job):
        tools += _EDIT_TOOLS
        argv.append("--allow-tool=write")
    if permissions.can_run_commands(job):
        tools += _SHELL_TOOLS
        commands = (permissions.TEST_PROGRAM, *permissions.FILE_COMMANDS, "mkdir")  # `create` creates no directory
        argv += [f"--allow-tool=shell({prefix})" for prefix in commands]
    argv += [f"--available-tools={tool}" for tool in tools]
    env = permissions.install_test_program(job) | {"COPILOT_ALLOW_ALL": "false"}
    return ProcessCommand([*argv, *job.arguments], permissions.build_full_prompt(job, SPEC.skills_directory), env)


def parse_line(job: JobSpec, line: str, result: JobResult) -> str | None:
    event = parse_json_event(line)
    data = event.get("data") or {}
    match event.get("type"):
        case "user.message" if not result.session:
            result.session, result.reports_calls = Path(job.scratch_directory, "session").read_text(), True
            transcript = Path(SPEC.get_home(), "session-state", result.session, "events.jsonl")
            result.poll_usage = TranscriptFollower(lambda: [transcript], lambda record: _record_usage(record, result))
        case "assistant.message":
            result.models.add(data.get("model") or "")
            result.is_answering = not data.get("toolRequests")
            result.last_message = data["content"] if result.is_answering else None
        case "tool.execution_start":
            if call := _parse_tool_call(data["toolName"], data.get("arguments") or {}, get_event_time(event)):
                return result.start_call(data["toolCallId"], call)
        case "tool.execution_complete":
            _end_call(data, get_event_time(event), result)
        case "session.error":
            result.error = data["message"]
        case "result":
            result.text = result.last_message
    return None


def _parse_tool_call(tool: str, tool_input: Any, started: float) -> ToolCall | None:
    if tool == "bash":
        return ToolCall(started, command=tool_input.get("command"))
    if tool == "apply_patch":
        patch = tool_input if isinstance(tool_input, str) else tool_input.get("input") or tool_input.get("patch") or ""
        return ToolCall(started, files=list_patched_paths(patch))
    if tool in _EDIT_TOOLS:
        return ToolCall(started, files=[os.path.expanduser(str(tool_input.get("path")))])
    return None if tool in (*_READ_TOOLS, *_SHELL_TOOLS) else ToolCall(started)


def _end_call(data: dict[str, Any], ended: float, result: JobResult) -> None:
    call_id, error = data["toolCallId"], data.get("error") or {}
    status = (data.get("shellExecution") or {}).get("exitCode")  # None if it continues in the background
    if error.get("code") == "denied" or re.fullmatch(r"Tool '.*' does not exist\.", error.get("message", "")):
        result.refuse_call(call_id, error["message"])
    elif call_id in result.calls and result.calls[call_id].command and not error:
        result.end_call(call_id, None if status is None else ended, status == 0)
    else:
        result.end_call(call_id, ended, not error)


def _record_usage(record: dict[str, Any], result: JobResult) -> None:
    if record.get("type") == "session.usage_record":
        tokens = record["data"]["usage"]
        kinds = ("input", "output", "cacheRead", "cacheWrite")
        total_input, output, cache_read, cache_write = (tokens.get(f"{kind}Tokens") or 0 for kind in kinds)
        usage = TokenUsage(total_input - cache_read - cache_write, output, cache_read, cache_write)
        result.add_request(record["id"], tokens["model"], usage)


def finalize_result(job: JobSpec, result: JobResult) -> None:
    """`result` is complete once the output and the transcript have been read."""

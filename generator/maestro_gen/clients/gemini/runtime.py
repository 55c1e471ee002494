"""Run a job in headless Gemini CLI. Its permissions are a policy file, since no flag disables a tool."""

import json
import os
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import tomlkit

from maestro_gen.execution.jobs import permissions
from maestro_gen.execution.jobs.client_events import TranscriptFollower, get_event_time, parse_json_event
from maestro_gen.execution.jobs.model import JobResult, JobSpec, ProcessCommand, ToolCall
from maestro_gen.execution.jobs.records import TokenUsage
from maestro_gen.portable.common.text_formats import read_json_setting
from maestro_gen.support.diagnostics import Diagnostic

from .doctor import check_trust
from .guard import DISPATCH_TOOL, EDIT_TOOLS, SHELL_TOOL
from .spec import SPEC

# Entering and leaving plan mode would switch a headless run to approving every call.
_DENIED_TOOLS = (DISPATCH_TOOL, "activate_skill", "enter_plan_mode", "exit_plan_mode")
_ADDED_TOOLS = ("mcp_*", "discovered_tool_*")
_WEB_TOOLS = ("web_fetch", "google_web_search")
_MAX_PRIORITY, _MIN_PRIORITY = 999, 0  # of the priorities that the user's own rules can have


def check_prerequisites(root: str) -> Diagnostic | None:
    return check_trust(root)


def build_command(job: JobSpec) -> ProcessCommand:
    argv = ["gemini", "--output-format=stream-json", f"--model={job.target.model}"]
    if not any(argument.startswith("--approval-mode") for argument in job.arguments):
        argv.append(f"--approval-mode={'auto_edit' if permissions.can_edit(job) else 'default'}")
    policy = job.write_scratch_file("policy.toml", tomlkit.dumps({"rule": _build_policy_rules(job)}))
    # The flag splits at commas, which the project's path may have, and replaces the user's own list.
    argv += [f"--policy={path}" for path in (os.path.relpath(policy, job.cwd), *_list_user_policies(job))]
    argv.append(f"--session-file={_write_session_file(job)}")
    return ProcessCommand([*argv, *job.arguments], "Do the task above.", permissions.install_test_program(job))


def _write_session_file(job: JobSpec) -> str:
    """Store the prompt as an earlier message, since Gemini CLI expands each `@word` in a new prompt to a path."""
    task = permissions.build_full_prompt(job, SPEC.skills_directory)
    message = {"id": "task", "type": "user", "timestamp": datetime.now(UTC).isoformat(), "content": [{"text": task}]}
    session = {"sessionId": "task", "projectHash": "task", "messages": [message]}
    return job.write_scratch_file("task.json", json.dumps(session, indent=1))


def _build_policy_rules(job: JobSpec) -> list[dict[str, Any]]:
    denied = list(_DENIED_TOOLS)
    if not permissions.can_edit(job):
        denied += EDIT_TOOLS
    if job.access != "build":
        denied += _ADDED_TOOLS
    if job.access == "files":
        denied += _WEB_TOOLS
    if not permissions.can_run_commands(job):
        return [{"toolName": [*denied, SHELL_TOOL], "decision": "deny", "priority": _MAX_PRIORITY}]
    allowed = {"toolName": SHELL_TOOL, "decision": "allow"}
    return [
        {"toolName": denied, "decision": "deny", "priority": _MAX_PRIORITY},
        # Allowing one command in the settings denies all others, which must not stop the tests.
        {**allowed, "commandPrefix": permissions.TEST_PROGRAM, "priority": _MAX_PRIORITY},
        {**allowed, "commandPrefix": list(permissions.FILE_COMMANDS), "priority": _MIN_PRIORITY + 1},
        {"toolName": SHELL_TOOL, "decision": "ask_user", "priority": _MIN_PRIORITY},  # read-only commands then pass
    ]


def _list_user_policies(job: JobSpec) -> list[str]:
    files = (f"{job.cwd}/{SPEC.hook_file}", f"{SPEC.get_home()}/settings.json")
    paths = [path for file in files for path in read_json_setting(file, "policyPaths") or ()]
    return paths or [f"{SPEC.get_home()}/policies"]


def parse_line(job: JobSpec, line: str, result: JobResult) -> str | None:
    event = parse_json_event(line)
    match event.get("type"):
        case "init":
            result.session, result.reports_calls = event["session_id"], True
            find_paths = partial(Path(SPEC.get_home()).glob, f"tmp/*/chats/session-*-{event['session_id'][:8]}.jsonl")
            result.poll_usage = TranscriptFollower(find_paths, lambda record: _record_usage(record, result))
        case "message" if event["role"] == "assistant":
            result.last_message = (result.last_message or "") + event["content"]
        case "tool_use":
            result.last_message = None
            if call := _parse_tool_call(event["tool_name"], event["parameters"], get_event_time(event)):
                suffix = " in the background" if event["parameters"].get("is_background") else ""
                return result.start_call(event["tool_id"] + suffix, call)
        case "tool_result":
            _end_call(event, result)
        case "error" if event["severity"] == "error":
            result.error = event["message"]
        case "result":
            _record_final_event(event, result)
    return None


def _parse_tool_call(tool: str, tool_input: dict[str, Any], started: float) -> ToolCall | None:
    if tool in EDIT_TOOLS:
        return ToolCall(started, files=[str(tool_input.get("file_path"))])
    if tool == SHELL_TOOL:
        return ToolCall(started, command=tool_input.get("command"))
    return ToolCall(started) if tool.startswith(tuple(name.rstrip("*") for name in _ADDED_TOOLS)) else None


def _end_call(event: dict[str, Any], result: JobResult) -> None:
    call_id, error = event["tool_id"], event.get("error") or {}
    if error.get("type") in ("policy_violation", "tool_not_registered"):
        result.refuse_call(call_id, error["message"].partition(" Did you mean")[0])
    elif call := result.calls.get(call_id):  # a failed command is reported as a success; the transcript has its status
        result.end_call(call_id, get_event_time(event), call.succeeded if call.command else not error)


def _record_final_event(event: dict[str, Any], result: JobResult) -> None:
    for model, tokens in (event.get("stats") or {}).get("models", {}).items():
        if tokens["total_tokens"]:
            output = tokens["total_tokens"] - tokens["input_tokens"]  # `output_tokens` omits reasoning
            result.usage[model] = TokenUsage(tokens["input"], output, tokens["cached"])
    if event["status"] == "success":
        result.text = result.last_message
    else:
        result.error = (event.get("error") or {}).get("message") or result.error or "it failed"


def _record_usage(record: dict[str, Any], result: JobResult) -> None:
    """A request's line is written again as its calls progress."""
    if record.get("type") == "gemini" and (tokens := record.get("tokens")):
        if record["id"] not in result.requests:
            usage = TokenUsage(tokens["input"] - tokens["cached"], tokens["total"] - tokens["input"], tokens["cached"])
            result.add_request(record["id"], record["model"], usage)
        result.models.add(record["model"])
        result.is_answering = not record.get("toolCalls")
        for tool_call in record.get("toolCalls") or ():
            if (call := result.calls.get(tool_call["id"])) and call.command:
                call.succeeded = tool_call["status"] == "success" and "Exit Code: " not in str(tool_call.get("result"))


def finalize_result(job: JobSpec, result: JobResult) -> None:
    """`result` is complete once the output and the transcript have been read."""

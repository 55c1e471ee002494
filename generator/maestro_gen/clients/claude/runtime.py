"""Run a job in headless Claude Code."""

import json
import os
import re
import shlex
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from maestro_gen.execution.jobs import permissions
from maestro_gen.execution.jobs.client_events import get_event_time, parse_json_event
from maestro_gen.execution.jobs.model import JobResult, JobSpec, ProcessCommand, ToolCall
from maestro_gen.execution.jobs.records import TokenUsage
from maestro_gen.execution.prices import ModelRequest

from .spec import SPEC

# A job's diff is checked against one tier, so the job may start no agents. Any skill may start an agent.
_DISPATCH_TOOLS = ["Agent", "Workflow", "Skill", "SendMessage", "EnterWorktree"]
_SKILLS_NOTE = "The Skill tool is off. If one of .claude/skills/*/SKILL.md fits the task, read it and follow it."
_EDIT_TOOLS = ["Edit", "Write", "NotebookEdit"]


def check_prerequisites(root: str) -> None:
    """A job needs no setup by the user."""


def build_command(job: JobSpec) -> ProcessCommand:
    argv = ["claude", "-p", "--output-format", "stream-json", "--verbose", "--model", str(job.target.model)]
    argv += ["--permission-mode", "dontAsk" if job.access == "read" else "acceptEdits"]
    argv.append("--include-partial-messages")  # no other event has a request's output tokens
    if job.budget:
        argv += ["--max-budget-usd", f"{job.budget:.9f}"]
    instructions = job.instructions
    if job.access == "files":
        argv += _build_restricted_options()
    else:
        allowed, instructions = [], f"{instructions}\n\n{_SKILLS_NOTE}"
        if job.test_cmd:
            # No rule allows every compound command, but one that runs a script does.
            script = shlex.join(["sh", job.write_scratch_file("test.sh", job.test_cmd + "\n")])
            commands = (script, job.test_cmd, job.test_cmd + " *")
            allowed = [f"Bash({re.sub(r'[\\()]', r'\\\g<0>', command)})" for command in commands]
            instructions += f"\n\nIf the test command is refused, run `{script}`, which holds it and is allowed."
        argv += ["--settings", job.write_scratch_file("settings.json", json.dumps({"permissions": {"allow": allowed}}))]
        disallowed = [*_DISPATCH_TOOLS, *_EDIT_TOOLS] if job.access == "read" else _DISPATCH_TOOLS
        argv += ["--disallowedTools", *disallowed, *_list_role_tools(job, "disallowedTools")]
        if not permissions.can_use_mcp(job):
            argv.append("--strict-mcp-config")
        if tools := _list_role_tools(job, "tools"):
            argv += ["--tools", ",".join(tool.partition("(")[0] for tool in tools)]
    argv += ["--append-system-prompt-file", job.write_scratch_file("instructions.md", instructions)]
    if job.target.effort:
        argv += ["--effort", job.target.effort]
    if job.schema:
        argv += ["--json-schema", json.dumps(job.schema)]
    # Otherwise an `@path` in a ticket would send that file to the model, from anywhere on the machine.
    return ProcessCommand([*argv, *job.arguments], job.prompt, {"CLAUDE_CODE_DISABLE_ATTACHMENTS": "1"})


def _build_restricted_options() -> list[str]:
    """--restricted overrides every allow rule, but skips the user's settings, which may configure authentication."""
    settings = os.path.join(SPEC.get_home(), "settings.json")
    flags = ["--restricted", "--strict-mcp-config", "--tools", "Read,Edit,Write"]
    return [*flags, "--settings", settings] if os.path.isfile(settings) else flags


def _list_role_tools(job: JobSpec, key: str) -> list[str]:
    value = job.role_fields.get(key) or []
    names = value if isinstance(value, list) else re.findall(r"[^,(]+(?:\([^)]*\))?", str(value))
    return [str(name).strip() for name in names if str(name).strip()]


def parse_line(job: JobSpec, line: str, result: JobResult) -> str | None:
    event = parse_json_event(line)
    result.session = event.get("session_id") or result.session
    match event.get("type"):
        case "result":
            _record_final_event(job, event, result)
        case "stream_event":
            _record_stream_usage(event["event"], result)
        case "user" if isinstance(blocks := event["message"]["content"], list):
            for block in blocks:
                result.end_call(block.get("tool_use_id"), get_event_time(event), not block.get("is_error"))
        case "assistant" if event["message"].get("model") != "<synthetic>":
            return _record_message(event["message"], get_event_time(event), result)
    return None


def _record_message(message: dict[str, Any], timestamp: float, result: JobResult) -> str | None:
    """Record an assistant's `message`, and return the description of its last tool call."""
    result.reports_calls, activity = True, None
    result.models.add(message.get("model") or "")
    for block in message["content"]:
        is_structured = block.get("name") == "StructuredOutput"
        result.last_message = json.dumps(block["input"]) if is_structured else block.get("text")
        if block["type"] == "tool_use":
            _start_call(block, timestamp, result)
            activity = _describe_tool_use(block["name"], block["input"])
    return activity


def _record_stream_usage(event: dict[str, Any], result: JobResult) -> None:
    """A job has no subagents, so its requests are sequential."""
    match event["type"]:
        case "message_start":
            message = event["message"]
            request = ModelRequest(message["model"], datetime.now(UTC))
            result.requests[message["id"]], result.is_answering = _merge_usage(request, message["usage"]), False
        case "content_block_start":
            result.is_answering = event["content_block"].get("name") == "StructuredOutput"
        case "message_delta" if result.requests:
            last_id = next(reversed(result.requests))
            result.requests[last_id] = _merge_usage(result.requests[last_id], event.get("usage") or {})
            result.is_answering = result.is_answering or event["delta"].get("stop_reason") == "end_turn"


def _merge_usage(request: ModelRequest, tokens: dict[str, Any]) -> ModelRequest:
    """Each count in `tokens` is the running total for `request`, and may be missing."""
    hour_write = (tokens.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or request.cache_write_hour
    total_write = tokens.get("cache_creation_input_tokens") or request.cache_write + request.cache_write_hour
    return replace(
        request,
        input=tokens.get("input_tokens") or request.input,
        output=tokens.get("output_tokens") or request.output,
        cache_read=tokens.get("cache_read_input_tokens") or request.cache_read,
        cache_write=max(0, total_write - hour_write),
        cache_write_hour=hour_write,
        searches=(tokens.get("server_tool_use") or {}).get("web_search_requests") or request.searches,
        fast=request.fast or tokens.get("speed") == "fast",
    )


def _start_call(call: dict[str, Any], started: float, result: JobResult) -> None:
    name, tool_input = call["name"], call["input"]
    if name in _EDIT_TOOLS and _get_file_path(tool_input):
        result.calls[call["id"]] = ToolCall(started, files=[_get_file_path(tool_input)])
    elif name == "Monitor" or tool_input.get("run_in_background"):
        result.calls[f"{call['id']} in the background"] = ToolCall(started, command=tool_input.get("command"))
    elif name == "Bash":
        result.calls[call["id"]] = ToolCall(started, command=tool_input.get("command"))
    elif name == "PowerShell" or name.startswith("mcp__"):
        result.calls[call["id"]] = ToolCall(started)


def _get_file_path(tool_input: dict[str, Any]) -> str:
    return str(tool_input.get("file_path") or tool_input.get("notebook_path") or "")


def _record_final_event(job: JobSpec, event: dict[str, Any], result: JobResult) -> None:
    kinds = ("input", "output", "cacheReadInput", "cacheCreationInput")
    totals = {
        model: TokenUsage(*(tokens.get(f"{kind}Tokens", 0) for kind in kinds))
        for model, tokens in (event.get("modelUsage") or {}).items()
    }
    # The totals are keyed by the requested id, such as one with [1m], and the requests by the id that answered.
    answered = result.sum_request_usage()
    for model in answered.keys() - totals.keys():
        candidates = (key for key in totals if key not in answered and totals[key].output >= answered[model].output)
        if requested_id := next(candidates, None):
            totals[model] = totals.pop(requested_id)
    result.usage, result.over_budget = totals, event.get("subtype") == "error_max_budget_usd"
    for call in event.get("permission_denials") or ():
        result.denied_calls.append(_describe_tool_use(call["tool_name"], call["tool_input"]))
        result.calls.pop(call.get("tool_use_id"), None)
        if call["tool_name"] in _EDIT_TOOLS:
            result.refused_files.append(_get_file_path(call["tool_input"]))
    if result.over_budget and result.is_answering and result.last_message is not None:
        result.text = result.last_message
    elif event.get("is_error") or event.get("subtype") != "success":  # an API error has the subtype success
        result.error = event.get("result") or event.get("subtype")
    else:
        result.text = json.dumps(event.get("structured_output")) if job.schema else event.get("result") or ""


def _describe_tool_use(tool: str, tool_input: dict[str, Any]) -> str:
    return f"{tool} {tool_input.get('command') or _get_file_path(tool_input)}".strip()


def finalize_result(job: JobSpec, result: JobResult) -> None:
    """`result` is complete once the output has been read."""

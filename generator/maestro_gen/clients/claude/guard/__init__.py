"""Convert Claude Code's hook payloads to the guard's events, and its decisions to responses."""

from __future__ import annotations

import os

from maestro_gen.clients.claude.spec import SPEC
from maestro_gen.portable.common.system import expanduser, join
from maestro_gen.portable.guard import agent_definitions, hook_protocol, interface
from maestro_gen.portable.guard.hook_protocol import build_response, get_event_name, get_tool_argument
from maestro_gen.portable.guard.interface import Decision, HookEvent, HookRequest, HookResponse

from .agents import find_agent, format_dispatch_call
from .caller import find_caller_model
from .settings import find_overriding_settings

__all__ = ["find_agent", "find_caller_model", "find_overriding_settings", "format_dispatch_call"]
find_command_end_time = hook_protocol.find_command_end_time
find_tickets = hook_protocol.find_tickets
list_agent_files = agent_definitions.list_markdown_agents

DISPATCH_TOOLS = ("Agent", "Task")
EDIT_TOOLS = ("Edit", "Write", "MultiEdit", "NotebookEdit")
SHELL_TOOLS = ("Bash", "Monitor", "PowerShell")
AFTER_EVENTS = ("PostToolUse", "PostToolUseFailure")
_SUBDIRECTORY_NOTICE = (
    "started in a subdirectory, Claude Code loads the guard but not the root's other settings "
    "(denied commands, rulings' hooks, the default for computed workflow calls); start it at the root."
)


def complete_request(request: HookRequest) -> HookRequest:
    return request.replace(skips_prompts=request.payload.get("permission_mode") == "bypassPermissions")


def parse_event(request: HookRequest) -> HookEvent | None:
    payload, event_name = request.payload, get_event_name(request)
    if _is_from_another_client(request):
        return None
    if event_name == "UserPromptSubmit":
        if not payload["prompt"].lstrip().startswith("/"):
            return None
        from .dispatch import check_typed_skill

        return interface.NoticeEvent(check_typed_skill(request, payload["prompt"].split()[0]))
    if event_name == "SessionStart":
        is_at_root = os.path.samefile(join(os.environ.get("CLAUDE_PROJECT_DIR") or request.root), request.root)
        return interface.SessionStartEvent("" if is_at_root else _SUBDIRECTORY_NOTICE)
    if event_name in SPEC.stop_events:
        return interface.StopEvent(is_idle=payload.get("background_tasks") == [])
    tool, call_id = payload["tool_name"], payload.get("tool_use_id", "")
    if event_name in AFTER_EVENTS:
        result, duration_ms = payload.get("tool_response"), payload.get("duration_ms")
        is_still_running = tool == "Monitor" or (isinstance(result, dict) and "backgroundTaskId" in result)
        return interface.CommandEndEvent(call_id, duration_ms and duration_ms / 1000, is_still_running)
    if tool.startswith("mcp__"):
        return interface.CommandStartEvent(call_id, None)
    if tool in EDIT_TOOLS:
        path = get_tool_argument(request, "notebook_path") or payload["tool_input"]["file_path"].strip()
        return interface.WriteEvent([join(request.cwd, expanduser(path))])
    if tool in SHELL_TOOLS:
        return interface.CommandStartEvent(call_id, hook_protocol.get_shell_command(request, tool == "PowerShell"))
    if tool in (*DISPATCH_TOOLS, "Skill"):
        from .dispatch import parse_dispatch, parse_skill_dispatch

        return parse_skill_dispatch(request) if tool == "Skill" else parse_dispatch(request)
    if tool == "Workflow":
        from .workflows.validation import check_workflow

        return interface.NoticeEvent(check_workflow(request))
    return None


def format_response(request: HookRequest, decision: Decision) -> HookResponse:
    if _is_from_another_client(request):
        return HookResponse(stdout="{}\n")  # Cursor may block a call whose hook prints no JSON
    if decision.notice and get_event_name(request) == "UserPromptSubmit":
        return HookResponse(1, stderr=decision.notice + "\n")  # for a forking skill, only hook errors are shown
    if not decision.refusal and (paths := _list_accessed_paths(request)):
        from .nested_instructions import load_nested_instructions

        decision = decision.replace(context=load_nested_instructions(request, paths))
    if not decision.tier:
        return build_response(request, decision)
    # No "permissionDecision", since "allow" would skip the user's permission prompt.
    return build_response(request, decision, updatedInput={**request.payload["tool_input"], "model": decision.tier})


def _list_accessed_paths(request: HookRequest) -> list[str]:
    """The files whose directories' instructions Claude Code would load at this event."""
    event_name = get_event_name(request)
    if event_name == "SessionStart" and request.cwd != request.root:
        return [SPEC.instructions_file]  # stands for any file in the working directory
    if event_name == "UserPromptSubmit":
        return [word[1:] for word in request.payload["prompt"].split() if word.startswith("@") and word.isprintable()]
    if event_name == "PreToolUse" and request.payload["tool_name"] in ("Read", *EDIT_TOOLS):
        return [get_tool_argument(request, "notebook_path") or get_tool_argument(request, "file_path")]
    return []


def _is_from_another_client(request: HookRequest) -> bool:
    """Copilot CLI and Cursor also run Claude Code's hooks, with tools and models that this adapter does not support.

    Environment variables can't identify them, since a Claude Code started from their shells inherits those.
    """
    return "timestamp" in request.payload or "cursor_version" in request.payload

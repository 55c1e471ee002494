"""Convert Copilot CLI's hook payloads to the guard's events, and its decisions to responses.

Under Claude Code's event names, it sends that client's field and tool names, with its own arguments.
"""

from __future__ import annotations

import json
from collections.abc import Iterator

from maestro_gen.clients.copilot.spec import HOOK_SETTINGS_FILES, SPEC
from maestro_gen.portable.common.policy_rules import PolicyRules
from maestro_gen.portable.common.system import expanduser, join
from maestro_gen.portable.common.text_formats import read_json_setting
from maestro_gen.portable.guard import agent_definitions, hook_protocol, interface
from maestro_gen.portable.guard.hook_protocol import get_event_name
from maestro_gen.portable.guard.interface import Decision, HookEvent, HookRequest, HookResponse

from .agents import find_agent, format_dispatch_call, parse_dispatch
from .caller import find_caller_model, find_conversation_id

__all__ = ["find_agent", "find_caller_model", "format_dispatch_call"]
find_command_end_time = hook_protocol.find_command_end_time
find_tickets = hook_protocol.find_tickets
list_agent_files = agent_definitions.list_agents_by_file_name


def complete_request(request: HookRequest) -> HookRequest:
    is_start = get_event_name(request) == "SessionStart"
    return request if is_start else request.replace(session_id=find_conversation_id(request))


def parse_event(request: HookRequest) -> HookEvent | None:
    event_name = get_event_name(request)
    if event_name == "SessionStart":
        return interface.SessionStartEvent()
    if event_name in SPEC.stop_events:  # a subagent gets both, and only SubagentStop can block it
        return None if request.agent_id and event_name == "Stop" else interface.StopEvent()
    tool, arguments = request.payload["tool_name"], request.payload["tool_input"]
    if tool == "Agent":
        return parse_dispatch(request)
    if tool in ("Read", "Write", "Edit"):
        if isinstance(arguments, str) or "path" not in arguments:
            patch = arguments if isinstance(arguments, str) else arguments.get("input") or arguments["patch"]
            return interface.WriteEvent(hook_protocol.resolve_patched_paths(request, patch))
        paths = [join(request.cwd, expanduser(arguments["path"]))]
        is_read = tool == "Read" or arguments.get("command") == "view"
        return interface.ReadEvent(paths) if is_read else interface.WriteEvent(paths)
    if tool != "Bash" and "-" not in tool:  # an MCP tool is <server>-<tool>
        return None
    call_id, is_shell = hook_protocol.compute_call_id(request), tool == "Bash"
    if event_name == "PreToolUse":
        return interface.CommandStartEvent(call_id, hook_protocol.get_shell_command(request) if is_shell else None)
    status_tag = str((request.payload.get("tool_result") or {}).get("text_result_for_llm", "")).rpartition("<")[2]
    is_still_running = is_shell and event_name == "PostToolUse" and "completed with exit code" not in status_tag
    return interface.CommandEndEvent(call_id, is_still_running=is_still_running)


def format_response(request: HookRequest, decision: Decision) -> HookResponse:
    """The exit status is always 0, since any other hides the reason from the agent."""
    fields: dict[str, object] = {}
    if decision.refusal and get_event_name(request) in SPEC.stop_events:
        fields = {"decision": "block", "reason": decision.refusal}
    elif decision.refusal:
        fields = {"permissionDecision": "deny", "permissionDecisionReason": decision.refusal}
    elif decision.agent_message:
        fields = {"additionalContext": decision.agent_message}
    if decision.tier:  # no "permissionDecision", since "allow" would skip the user's permission prompt
        model = hook_protocol.resolve_model_id(request, decision)
        fields["modifiedArgs"] = {**request.payload["tool_input"], "model": model}
    return HookResponse(stdout=json.dumps(fields) + "\n" if fields else "")


def find_overriding_settings(rules: PolicyRules, root: str) -> Iterator[tuple[str, str, str]]:
    for path in (*HOOK_SETTINGS_FILES, join(SPEC.get_home(), "settings.json")):
        if read_json_setting(join(root, path), "disableAllHooks") is True:
            yield path, "disableAllHooks turns Copilot CLI's guard off", "remove it"

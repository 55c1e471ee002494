"""Convert Codex's hook payloads to the guard's events, and its decisions to responses. A tier is an effort here."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator

from maestro_gen.clients.codex.spec import EFFORTS, SPEC
from maestro_gen.portable.common.policy_rules import PolicyRules
from maestro_gen.portable.common.system import join
from maestro_gen.portable.common.text_formats import find_last_record
from maestro_gen.portable.guard import hook_protocol, interface
from maestro_gen.portable.guard.interface import Decision, HookEvent, HookRequest, HookResponse
from maestro_gen.portable.routing.tickets import TicketIndex

from .agents import find_agent, format_dispatch_call, list_agent_files, parse_dispatch
from .models import find_caller_model

TYPE_CHECKING = False
if TYPE_CHECKING:
    from maestro_gen.portable.routing.router import TicketFields

__all__ = ["find_agent", "find_caller_model", "format_dispatch_call", "list_agent_files"]
complete_request = hook_protocol.complete_request

# A rollout records a spawn as the model wrote it. So the guard appends a line of JSON with this key to its notice,
# from which `audit` reads the effort that the guard set.
EFFORT_KEY = "maestro_effort"


def parse_event(request: HookRequest) -> HookEvent | None:
    event_name = hook_protocol.get_event_name(request)
    if event_name == "SessionStart":
        return interface.SessionStartEvent()
    if event_name in SPEC.stop_events:
        return interface.StopEvent()
    tool, call_id = request.payload["tool_name"], request.payload.get("tool_use_id", "")
    if event_name == "PostToolUse":
        return interface.CommandEndEvent(call_id)
    if tool.startswith("mcp__"):
        return interface.CommandStartEvent(call_id, None)
    if tool == "apply_patch":
        return interface.WriteEvent(
            hook_protocol.resolve_patched_paths(request, request.payload["tool_input"]["command"])
        )
    if tool == "Bash":  # a command that outlasts the agent's wait, such as an interactive shell, has no PostToolUse
        return interface.CommandStartEvent(call_id, hook_protocol.get_shell_command(request), reports_end=False)
    return parse_dispatch(request) if tool.endswith("spawn_agent") else None


def format_response(request: HookRequest, decision: Decision) -> HookResponse:
    if not decision.tier:
        return hook_protocol.build_response(request, decision)
    effort = EFFORTS[decision.tier]
    model = {"model": decision.model_id} if decision.model_id else {}
    return hook_protocol.build_response(
        request,
        decision,
        additionalContext=f"{decision.notice}\n{json.dumps({EFFORT_KEY: effort})}",
        updatedInput={**request.payload["tool_input"], "reasoning_effort": effort, **model},
        permissionDecision="allow",  # without it, Codex ignores updatedInput
    )


def find_command_end_time(request: HookRequest, call_id: str) -> float | None:
    """For a command that Codex rejected, or whose end the agent did not wait for."""
    record = find_last_record(request.payload.get("transcript_path") or "", "event_msg", call_id) if call_id else None
    milliseconds = record["payload"].get("completed_at_ms") if record else None
    return (int(milliseconds) + 1) / 1000 if milliseconds else None


def find_tickets(board: TicketIndex, label: str) -> list[TicketFields]:
    return board.find_by_task_name(label)


def find_overriding_settings(rules: PolicyRules, root: str) -> Iterator[tuple[str, str, str]]:
    if os.path.isfile(join(root, "AGENTS.override.md")):
        yield "AGENTS.override.md", "Codex reads it instead of AGENTS.md and the policy", "move its text into AGENTS.md"

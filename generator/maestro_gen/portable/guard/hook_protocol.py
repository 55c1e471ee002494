"""The hook protocol that several clients share: the payload has a tool's name and input, and exit status 2 refuses.

It includes the default implementations of some `GuardAdapter` functions, for adapters to import.
"""

from __future__ import annotations

import json
import re
import time
from collections.abc import Iterator

from maestro_gen.portable.common.state_files import build_keyed_path
from maestro_gen.portable.common.system import WINDOWS, join

from .interface import CallerModel, Decision, HookRequest, HookResponse

TYPE_CHECKING = False
if TYPE_CHECKING:
    from maestro_gen.portable.routing.router import TicketFields
    from maestro_gen.portable.routing.tickets import TicketIndex

STOP_EVENTS = ("Stop", "SubagentStop")


def get_event_name(request: HookRequest) -> str:
    return str(request.payload.get("hook_event_name", "PreToolUse"))


def get_tool_argument(request: HookRequest, name: str) -> str:
    """Return the tool's argument `name` as stripped text, or "" if it is absent."""
    return str(request.payload["tool_input"].get(name) or "").strip()


def get_shell_command(request: HookRequest, is_powershell: bool = WINDOWS) -> str:
    """Return the tool's command in sh syntax. In PowerShell, `\\` separates directories and a backtick escapes."""
    command = get_tool_argument(request, "command")
    if not is_powershell:
        return command
    # A command also starts after `$name =` and inside a block.
    command = re.sub(r"([$@]\{[^}]*\})|\$[\w:]+\s*\+?=|[{}]", lambda match: match[1] or " ; ", command)
    return command.replace("\r\n", "\n").replace("\\", "/").replace("`", "\\")


def resolve_patched_paths(request: HookRequest, patch: str) -> list[str]:
    """Return the absolute paths that `patch`, in the format of the apply_patch tool, changes."""
    from maestro_gen.portable.shell.patch import list_patched_paths

    return [join(request.cwd, path) for path in list_patched_paths(patch)]


def compute_call_id(request: HookRequest) -> str:
    """Compute an id that is equal before and after a tool call, for a client that sends none."""
    return build_keyed_path(request.payload["tool_name"], json.dumps(request.payload["tool_input"]).encode())


def iter_poll_attempts(timeout_seconds: float) -> Iterator[None]:
    """Yield once per attempt. A client writes a tool call to its transcript about 0.1 s after the hook starts."""
    deadline = time.monotonic() + timeout_seconds
    yield
    while time.monotonic() < deadline:
        time.sleep(0.01)
        yield


def complete_request(request: HookRequest) -> HookRequest:
    return request


def find_caller_model(request: HookRequest) -> CallerModel:
    return CallerModel(request.payload.get("model"))


def find_command_end_time(request: HookRequest, call_id: str) -> float | None:
    return None


def find_tickets(board: TicketIndex, label: str) -> list[TicketFields]:
    return board.find_in_description(label)


def resolve_model_id(request: HookRequest, decision: Decision) -> str:
    return request.rules.ids.get(request.adapter.SPEC.name, {}).get(decision.tier, decision.tier)


def build_response(request: HookRequest, decision: Decision, **fields: object) -> HookResponse:
    """`fields` are added to the `hookSpecificOutput` of a call that is allowed."""
    event_name, refusal = get_event_name(request), decision.refusal
    output: dict[str, object] = {"systemMessage": decision.notice} if decision.notice else {}
    if event_name in STOP_EVENTS:  # these take no context, and exit status 2 would not reach the user
        output = {"decision": "block", "reason": refusal, "systemMessage": refusal} if refusal else output
    elif refusal and event_name != "PreToolUse":
        output = {}
    elif reason := refusal or decision.question:
        permission = {"permissionDecision": "deny" if refusal else "ask", "permissionDecisionReason": reason}
        output = {"hookSpecificOutput": {"hookEventName": event_name, **permission}}
    elif (context := decision.agent_message) or any(fields.values()):
        output["hookSpecificOutput"] = {"hookEventName": event_name, "additionalContext": context, **fields}
    stdout = json.dumps(output) + "\n" if output else ""
    is_blocked = refusal and event_name not in STOP_EVENTS
    return HookResponse(2, stdout, refusal + "\n") if is_blocked else HookResponse(stdout=stdout)

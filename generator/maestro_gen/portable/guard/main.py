"""The entry point of a project's guard: read a request, run the check for its event, and write the response."""

from __future__ import annotations

import json
import os
import sys

from maestro_gen.portable.common.policy_rules import PolicyRules
from maestro_gen.portable.common.state_files import HELD_MARKER, USER_STATE_DIRECTORY, claim_request, has_state_file
from maestro_gen.portable.common.system import detect_case_sensitivity, join

from .interface import (
    CommandEndEvent,
    CommandStartEvent,
    Decision,
    DispatchEvent,
    GuardAdapter,
    HookEvent,
    HookRequest,
    RefusalError,
    SessionStartEvent,
    StopEvent,
    WriteEvent,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_CONFLICT_NOTICE = "policy.json has a merge conflict, so this branch's side applies; run `maestro regen`."


def handle_hook(guard_directory: str, adapter: GuardAdapter) -> int:
    """Check the payload on standard input against the policy in `guard_directory`, and return the exit status."""
    root = join(guard_directory)[: -len(adapter.SPEC.guard_directory) - 1]
    raw_payload = sys.stdin.buffer.read()
    if not claim_request(join(adapter.SPEC.get_home(), USER_STATE_DIRECTORY), guard_directory, root, raw_payload):
        return 0
    return write_response(*evaluate_payload(adapter, root, json.loads(raw_payload)))


def evaluate_payload(
    adapter: GuardAdapter, root: str, payload: dict[str, Any], started_outside: bool = False
) -> tuple[HookRequest, Decision]:
    """Load the policy of the project at `root`, and check `payload` against it."""
    detect_case_sensitivity(root)
    policy_data, notice = _read_policy(root, f"{root}/{adapter.SPEC.guard_directory}/policy.json")
    request = adapter.complete_request(build_request(adapter, root, policy_data, payload, started_outside))
    return request, _format_messages(Decision(notice=notice).merge(evaluate_request(request)))


def build_request(
    adapter: GuardAdapter, root: str, policy_data: bytes, payload: dict[str, Any], started_outside: bool = False
) -> HookRequest:
    return HookRequest(
        adapter,
        root,
        PolicyRules(json.loads(policy_data)),
        policy_data,
        payload,
        cwd=join(payload.get("cwd") or os.getcwd()),
        session_id=payload.get("session_id") or "",
        agent_id=payload.get("agent_id") or "",
        started_outside=started_outside,
        is_role_loaded=lambda name: not started_outside,
    )


def evaluate_request(request: HookRequest) -> Decision:
    event = None
    try:
        event = request.adapter.parse_event(request)
        decision = _check_event(request, event)
    except RefusalError as error:
        decision = Decision(refusal=str(error))
    accepts_rulings = request.accepts_context and not decision.refusal and not isinstance(event, DispatchEvent)
    if request.rules.injects_rulings and accepts_rulings:
        from .scoped_rulings import collect_new_rulings

        decision = decision.merge(collect_new_rulings(request, event))
    return Decision(notice=getattr(event, "notice", "")).merge(decision)


def write_response(request: HookRequest, decision: Decision) -> int:
    """Write `decision` in the client's format, and return the exit status."""
    response = request.adapter.format_response(request, decision)
    sys.stdout.buffer.write(response.stdout.encode())
    sys.stderr.buffer.write(response.stderr.encode(errors="replace"))
    return response.status


def _read_policy(root: str, path: str) -> tuple[bytes, str]:
    """Read policy.json, or the saved copy if an unapproved change to it is pending. Also return a notice, or ""."""
    if has_state_file(root, HELD_MARKER):
        from .effects.breaches import find_saved_policy_path

        path = find_saved_policy_path(root) or path
    with open(path, "rb", buffering=0) as file:
        data = file.read()
    if b"\n<<<<<<<" in b"\n" + data:
        from maestro_gen.portable.common.text_formats import split_conflict_sides

        return split_conflict_sides(data.decode())[0].encode(), _CONFLICT_NOTICE
    return data, ""


def _check_event(request: HookRequest, event: HookEvent | None) -> Decision:
    """Import each check only for its event, since imports take most of a call's time."""
    if isinstance(event, (WriteEvent, CommandStartEvent)) and request.rules.has_ceiling():
        from maestro_gen.portable.routing.tickets import log_board_before_edit

        log_board_before_edit(request.root, getattr(event, "paths", ()), getattr(event, "command", None))
    if isinstance(event, DispatchEvent):
        from .dispatch_checks import check_dispatch

        return check_dispatch(request, event)
    if isinstance(event, WriteEvent):
        from .write_checks import check_writes

        return check_writes(request, event.paths)
    if isinstance(event, CommandStartEvent):
        from .command_checks import check_command

        return check_command(request, event)
    if isinstance(event, (CommandEndEvent, StopEvent)):
        from .effects.tracking import check_finished_calls

        return check_finished_calls(request, event)
    if isinstance(event, SessionStartEvent):
        from .session_checks import check_session_start

        return check_session_start(request)
    return Decision()


def _format_messages(decision: Decision) -> Decision:
    """Prefix and escape the texts that the user sees. A refusal includes the notice, as its last line."""
    if decision.refusal:
        decision = Decision(refusal=f"{decision.refusal}\n{decision.notice}".rstrip())
    texts = {name: text for name in ("refusal", "question", "notice") if (text := getattr(decision, name))}
    if not texts:
        return decision
    from maestro_gen.portable.common.escapes import escape_controls

    return decision.replace(**{name: f"maestro: {escape_controls(text)}" for name, text in texts.items()})

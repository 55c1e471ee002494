"""Find a tool call's conversation and model in the transcript, since the payload has neither."""

from __future__ import annotations

import os

from maestro_gen.clients.copilot.spec import SPEC
from maestro_gen.portable.common.text_formats import find_last_record, iter_records_reversed
from maestro_gen.portable.guard.hook_protocol import iter_poll_attempts
from maestro_gen.portable.guard.interface import CallerModel, HookRequest

_TIMEOUT_SECONDS = 3
_MAX_CONCURRENT_SESSIONS = 20


def _get_transcript_path(session_id: str) -> str:
    return os.path.join(SPEC.get_home(), "session-state", session_id, "events.jsonl")


def find_conversation_id(request: HookRequest) -> str:
    """The main agent's id, which names the transcript. A subagent's payload has only its own id and its parent's."""
    parent_id: str = request.payload.get("parent_agent_id") or request.session_id
    directory = os.path.join(SPEC.get_home(), "session-state")
    if request.agent_id and os.path.isdir(directory) and not os.path.isdir(os.path.join(directory, parent_id)):
        for _ in iter_poll_attempts(_TIMEOUT_SECONDS):
            paths = filter(os.path.exists, map(_get_transcript_path, os.listdir(directory)))
            for path in sorted(paths, key=os.path.getmtime, reverse=True)[:_MAX_CONCURRENT_SESSIONS]:
                if find_last_record(path, "assistant.message", parent_id):
                    return os.path.basename(os.path.dirname(path))
    return parent_id


def find_caller_model(request: HookRequest) -> CallerModel:
    """The model of the agent's message that contains the call or, if another hook changed the call, of its latest."""
    if "model" in request.payload:
        return CallerModel(request.payload["model"])
    path, agent_id = _get_transcript_path(request.session_id), request.agent_id
    for _ in iter_poll_attempts(_TIMEOUT_SECONDS if os.path.isdir(os.path.dirname(path)) else 0):
        records = iter_records_reversed(path, "assistant.message", agent_id)
        message = next((record["data"] for record in records if record.get("agentId", "") == agent_id), None) or {}
        if any(call.get("arguments") == request.payload["tool_input"] for call in message.get("toolRequests", ())):
            break
    return CallerModel(message.get("model"))

"""Find the model of the agent that makes a tool call."""

from __future__ import annotations

import os

from maestro_gen.portable.common.system import join
from maestro_gen.portable.common.text_formats import find_last_record
from maestro_gen.portable.guard.hook_protocol import iter_poll_attempts
from maestro_gen.portable.guard.interface import CallerModel, HookRequest

from .settings import UPGRADE_STEP, resolve_remapped_model

_TIMEOUT_SECONDS = 2
_NO_TRANSCRIPT_NOTICE = (
    "This version of Claude Code tells hooks your model only through your transcript, which does not have it. "
    f"Try once more; if transcripts are turned off, ask the user to {UPGRADE_STEP}."
)


def find_caller_model(request: HookRequest) -> CallerModel:
    """The payload has no `model` before version 2.1.345."""
    model = request.payload.get("model")
    if "model" not in request.payload and not (model := _read_model_from_transcript(request)):
        return CallerModel(None, _NO_TRANSCRIPT_NOTICE)
    return CallerModel(model and resolve_remapped_model(request.rules, request.root, model))


def _read_model_from_transcript(request: HookRequest) -> str | None:
    """The model of the reply that contains the tool call or, after the timeout, of the agent's last reply."""
    if not request.payload.get("transcript_path"):
        return None
    for _ in iter_poll_attempts(_TIMEOUT_SECONDS):
        if reply := find_last_record(_find_transcript(request), "assistant", request.payload.get("tool_use_id", "")):
            break
    reply = reply or find_last_record(_find_transcript(request), "assistant")
    return str(reply["message"]["model"]) if reply else None


def _find_transcript(request: HookRequest) -> str:
    """`transcript_path` is the main agent's, even in a subagent's payload."""
    main_path: str = request.payload["transcript_path"]
    if not request.agent_id:
        return main_path
    name, tree = f"agent-{request.agent_id}.jsonl", os.walk(join(main_path.removesuffix(".jsonl"), "subagents"))
    return next((join(directory, name) for directory, _, names in tree if name in names), "")

"""Identify the agent that makes a tool call. The payload does not, but its transcript has the call and model."""

from __future__ import annotations

import os

from maestro_gen.portable.common.system import realpath
from maestro_gen.portable.common.text_formats import find_last_record
from maestro_gen.portable.guard.agent_definitions import read_file_head
from maestro_gen.portable.guard.interface import EXEMPT_VARIABLE, HookRequest

_UNKNOWN_AGENT_ID = "unknown"  # not the main agent's empty id, which can be exempt


def identify_caller(request: HookRequest) -> HookRequest:
    """Return `request` with `agent_id` and the payload's `model` set. Of agents with equal calls, take the weakest."""
    main_path = request.payload.get("transcript_path") or ""
    directory = os.path.join(os.path.dirname(main_path), request.session_id)
    names = sorted(os.listdir(directory)) if main_path and os.path.isdir(directory) else []
    paths = {"": main_path, **{name.removesuffix(".jsonl"): f"{directory}/{name}" for name in names}}
    expected, callers = ("scheduled", request.payload["tool_name"], request.payload["tool_input"]), []
    for agent_id, path in paths.items():
        turn = find_last_record(path, "gemini") or {}
        if any((call.get("status"), call["name"], call["args"]) == expected for call in turn.get("toolCalls", ())):
            callers.append((agent_id, turn.get("model")))
    agent_id, model = min(callers, key=lambda pair: request.rules.get_rank(pair[1]), default=(_UNKNOWN_AGENT_ID, None))
    if EXEMPT_VARIABLE in os.environ and _is_exemption_in_env_file(request):
        del os.environ[EXEMPT_VARIABLE]
    return request.replace(agent_id=agent_id, payload={**request.payload, "model": model})


def _is_exemption_in_env_file(request: HookRequest) -> bool:
    """The client adds the nearest .env file to its environment, and any agent may write one in the project."""
    directory, root = realpath(request.cwd), realpath(request.root)
    while f"{directory}/".startswith(f"{root}/"):
        paths = filter(os.path.isfile, (f"{directory}/.gemini/.env", f"{directory}/.env"))
        if any(EXEMPT_VARIABLE in read_file_head(path) for path in paths):
            return True
        directory = os.path.dirname(directory)
    return False

"""Convert Gemini CLI's hook payloads to the guard's events, and its decisions to responses."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator

from maestro_gen.clients.gemini.spec import SPEC
from maestro_gen.portable.common.policy_rules import PolicyRules
from maestro_gen.portable.common.system import join, normpath
from maestro_gen.portable.common.text_formats import read_json_setting
from maestro_gen.portable.guard import hook_protocol, interface
from maestro_gen.portable.guard.hook_protocol import get_event_name, get_tool_argument
from maestro_gen.portable.guard.interface import Decision, HookEvent, HookRequest, HookResponse

from . import agents
from .agents import find_agent, format_dispatch_call, list_agent_files
from .caller import identify_caller

__all__ = ["find_agent", "format_dispatch_call", "list_agent_files"]
find_caller_model = hook_protocol.find_caller_model
find_command_end_time = hook_protocol.find_command_end_time
find_tickets = hook_protocol.find_tickets

DISPATCH_TOOL, SHELL_TOOL = "invoke_agent", SPEC.shell_tool
STOP_TOOL = "complete_task"  # a subagent ends by calling it
EDIT_TOOLS = ("write_file", "replace")


def complete_request(request: HookRequest) -> HookRequest:
    event_name, root, cwd = get_event_name(request), request.root, request.cwd
    if event_name in ("BeforeModel", "SessionStart", "AfterAgent") or request.payload["tool_name"] == DISPATCH_TOOL:
        return request
    is_shell = request.payload["tool_name"] == SHELL_TOOL
    return identify_caller(request).replace(
        cwd=normpath(join(cwd, get_tool_argument(request, "dir_path"))) if is_shell else cwd,
        is_role_loaded=lambda name: os.path.samefile(cwd, root) and agents.is_role_accepted(root, name),
        accepts_context=event_name == "AfterTool",
    )


def parse_event(request: HookRequest) -> HookEvent | None:
    event_name = get_event_name(request)
    if event_name == "BeforeModel":
        return None
    if event_name == "SessionStart":
        return interface.SessionStartEvent()
    if event_name == "AfterAgent" or (tool := request.payload["tool_name"]) == STOP_TOOL:
        return interface.StopEvent()
    if tool == DISPATCH_TOOL:
        return agents.parse_dispatch(request)
    if tool == "read_file" or (tool in EDIT_TOOLS and event_name == "AfterTool"):
        return interface.ReadEvent(_list_candidate_paths(request))
    if tool in EDIT_TOOLS:
        return _parse_write(request)
    call_id = hook_protocol.compute_call_id(request)
    command = hook_protocol.get_shell_command(request) if tool == SHELL_TOOL else None
    if event_name == "AfterTool":
        is_background = bool(get_tool_argument(request, "is_background"))
        return interface.CommandEndEvent(call_id, is_still_running=is_background, command=command)
    return interface.CommandStartEvent(call_id, command)


def _list_candidate_paths(request: HookRequest) -> list[str]:
    """The client drops NUL characters and may drop a leading `@`, and its edit tools percent-decode the path."""
    candidates = [path := request.payload["tool_input"]["file_path"].replace("\0", "")]
    if path.startswith("@"):
        candidates.append(path[1:].lstrip("/\\"))
    if "%" in path or path.startswith("file://"):
        from urllib.parse import unquote

        candidates += [unquote(candidate.removeprefix("file://")) for candidate in candidates]
    return [join(request.cwd, candidate) for candidate in candidates]


def _parse_write(request: HookRequest) -> HookEvent:
    """If a relative path does not exist, `replace` searches the project for the file after the guard has run."""
    paths, arguments = _list_candidate_paths(request), request.payload["tool_input"]
    if (
        arguments.get("old_string")
        and not os.path.isabs(arguments["file_path"])
        and not any(map(os.path.exists, paths))
    ):
        raise interface.RefusalError(f"there is no file {arguments['file_path']}.", "Give the file's full path.")
    return interface.WriteEvent(paths)


def format_response(request: HookRequest, decision: Decision) -> HookResponse:
    output: dict[str, object] = {}
    notice = {"systemMessage": decision.notice} if decision.notice else {}
    if decision.refusal:
        output = {"decision": "deny", "reason": decision.refusal}
    elif get_event_name(request) == "BeforeModel":  # no notice, which would be repeated on every request
        if model := _find_marked_model(request):
            output = {"hookSpecificOutput": {"llm_request": {"model": model}}}
    elif decision.tier:
        model = hook_protocol.resolve_model_id(request, decision)
        prompt = agents.add_model_marker(get_tool_argument(request, "prompt"), model)
        # The client replaces the input, and does not merge it.
        output = {**notice, "hookSpecificOutput": {"tool_input": {**request.payload["tool_input"], "prompt": prompt}}}
    elif decision.agent_message:
        output = {**notice, "hookSpecificOutput": {"additionalContext": decision.agent_message}}
    return HookResponse(stdout=json.dumps(output) + "\n" if output else "")


def _find_marked_model(request: HookRequest) -> str:
    """A subagent's first message is the project's instructions, then its prompt. Return "" for the main agent."""
    text = next((message["content"] for message in request.payload["llm_request"]["messages"]), "").lstrip()
    if text.startswith("<loaded_context>"):
        text = text.partition("</loaded_context>")[2]
    return "" if text.startswith("<session_context>") else agents.parse_model_marker(text)


def find_overriding_settings(rules: PolicyRules, root: str) -> Iterator[tuple[str, str, str]]:
    paths = (SPEC.hook_file, join(SPEC.get_home(), "settings.json"))  # highest precedence first
    for path in paths:
        if (is_enabled := read_json_setting(join(root, path), "hooksConfig", "enabled")) is not None:
            if not is_enabled:
                yield path, "hooksConfig.enabled turns the guard off", "remove it"
            break
    for path in paths:
        if f"{SPEC.guard_directory}/hook.py" in str(read_json_setting(join(root, path), "hooksConfig", "disabled")):
            yield path, "hooksConfig.disabled turns the guard off", "take its command out of that list"

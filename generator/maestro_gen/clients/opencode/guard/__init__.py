"""Convert the payloads of maestro.js to the guard's events, and its decisions to responses."""

from __future__ import annotations

import os
from collections.abc import Iterator

from maestro_gen.clients.opencode.spec import SPEC
from maestro_gen.portable.common.policy_rules import GENERAL_ROLE, PolicyRules, RoutingRole
from maestro_gen.portable.common.system import join, normpath
from maestro_gen.portable.guard import agent_definitions, hook_protocol, interface
from maestro_gen.portable.guard.agent_definitions import AgentDefinition, AgentFile, define_custom_agent
from maestro_gen.portable.guard.hook_protocol import get_event_name, get_tool_argument
from maestro_gen.portable.guard.interface import Decision, HookEvent, HookRequest, HookResponse

find_caller_model = hook_protocol.find_caller_model
find_command_end_time = hook_protocol.find_command_end_time
find_tickets = hook_protocol.find_tickets

# Any other tool belongs to an MCP server or a plugin, and could change any file.
READ_ONLY_TOOLS = ("glob", "grep", "list", "lsp", "question", "skill", "todowrite", "webfetch", "websearch", "invalid")
_BUILT_IN_ROLES = {
    **dict.fromkeys(("general", "build"), GENERAL_ROLE),
    **{name: RoutingRole(name) for name in ("explore", "plan")},
}


def complete_request(request: HookRequest) -> HookRequest:
    if request.payload.get("tool_name") == "bash":
        request = request.replace(cwd=normpath(join(request.cwd, get_tool_argument(request, "workdir"))))
    return request.replace(accepts_context=get_event_name(request) == "PostToolUse")


def parse_event(request: HookRequest) -> HookEvent | None:
    if get_event_name(request) == "SessionStart":
        return interface.SessionStartEvent()
    tool, call_id = request.payload["tool_name"], request.payload.get("tool_use_id", "")
    is_finished = get_event_name(request) == "PostToolUse"
    if tool in ("read", "write", "edit", "apply_patch"):
        return interface.ReadEvent(_list_paths(request)) if is_finished or tool == "read" else _parse_write(request)
    if tool == "task":
        return _parse_dispatch(request)
    command = hook_protocol.get_shell_command(request) if tool == "bash" else None
    if is_finished:
        return interface.CommandEndEvent(call_id, command=command)
    return interface.CommandStartEvent(call_id, command)


def _list_paths(request: HookRequest) -> list[str]:
    if request.payload["tool_name"] == "apply_patch":
        return hook_protocol.resolve_patched_paths(request, get_tool_argument(request, "patchText"))
    return [join(request.cwd, request.payload["tool_input"]["filePath"])]


def _parse_write(request: HookRequest) -> HookEvent:
    """OpenCode merges the setting `agent.<role>` with the role's file, which can restore a gate's edit tools."""
    role = request.rules.roles.get(request.payload.get("agent_type", ""))
    if role and role.stage == "gate":
        fix = "Report what must change to your caller."
        raise interface.RefusalError(f"{role.name} is a gate, and edits no file.", fix)
    return interface.WriteEvent(_list_paths(request))


def _parse_dispatch(request: HookRequest) -> HookEvent:
    """The plugin sends `agent_model`, from whichever file or setting OpenCode took it."""
    from maestro_gen.portable.guard.dispatch_checks import build_dispatch_event, require_known_tier

    name, model, label = (get_tool_argument(request, key) for key in ("subagent_type", "model", "description"))
    require_known_tier(request, name, model)
    if name in request.rules.roles or (name in _BUILT_IN_ROLES and not request.payload.get("agent_model")):
        definition = find_agent(request.rules, request.root, name)
    else:
        definition = define_custom_agent(request.rules, name, request.payload["agent_model"])
    model = model or request.payload.get("command_model", "")  # of a user's /command that runs as a subtask
    return build_dispatch_event(request, name, definition, model, label)


def format_response(request: HookRequest, decision: Decision) -> HookResponse:
    fields = {"updatedInput": {"model": hook_protocol.resolve_model_id(request, decision)}} if decision.tier else {}
    return hook_protocol.build_response(request, decision, **fields)


def format_dispatch_call(agent: str | None, tier: str, area: str = "") -> str:
    label = f', description="area {area}: <task>"' if area else ""
    return f'task(subagent_type="{agent or "general"}", model="{tier}"{label})'


def find_agent(rules: PolicyRules, root: str, name: str) -> AgentDefinition | None:
    if name in rules.roles:
        return AgentDefinition(rules.roles[name])
    for base in (os.path.join(root, SPEC.config_directory), SPEC.get_home()):
        for file in list_agent_files(f"{base}/agents", set()):
            if file.name == name:
                return define_custom_agent(rules, name, file.model)
    return AgentDefinition(_BUILT_IN_ROLES[name]) if name in _BUILT_IN_ROLES else None


def list_agent_files(directory: str, excluded_paths: set[str]) -> Iterator[AgentFile]:
    """The client reads `agent/` as well as `agents/`."""
    for path in (directory, directory.removesuffix("s")):
        yield from agent_definitions.list_agents_by_file_name(path, excluded_paths)


def find_overriding_settings(rules: PolicyRules, root: str) -> Iterator[tuple[str, str, str]]:
    for name in ("OPENCODE_PURE", "OPENCODE_DISABLE_PROJECT_CONFIG"):
        if os.environ.get(name, "").lower() in ("1", "true"):
            yield "the environment", f"{name} keeps OpenCode from loading the project's guard", "unset it"

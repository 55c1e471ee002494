import os

from maestro_gen.clients.toy.spec import SPEC

from maestro_gen.portable.common.policy_rules import RoutingRole
from maestro_gen.portable.guard import agent_definitions, hook_protocol, interface
from maestro_gen.portable.guard.agent_definitions import AgentDefinition
from maestro_gen.portable.guard.hook_protocol import get_event_name, get_tool_argument

complete_request = hook_protocol.complete_request
find_caller_model = hook_protocol.find_caller_model
find_command_end_time = hook_protocol.find_command_end_time
find_tickets = hook_protocol.find_tickets
list_agent_files = agent_definitions.list_markdown_agents


def parse_event(request):
    if get_event_name(request) == "SessionStart":
        return interface.SessionStartEvent()
    if get_event_name(request) in SPEC.stop_events:
        return interface.StopEvent()
    tool = request.payload["tool_name"]
    if tool == "clone":
        raise interface.RefusalError("a clone would run on your tier.")
    if tool == "hire":
        role, tier = get_tool_argument(request, "role"), get_tool_argument(request, "tier") or None
        definition = find_agent(request.rules, request.root, role) or AgentDefinition(RoutingRole(role))
        return interface.DispatchEvent(role, definition.role, tier, tier, [])
    if tool == "save":
        return interface.WriteEvent([os.path.join(request.cwd, get_tool_argument(request, "file"))])
    return None


def format_response(request, decision):
    return hook_protocol.build_response(request, decision, tier=decision.tier)


def format_dispatch_call(agent, tier, area=""):
    return f"hire(role={agent!r}, tier={tier!r})"


def find_agent(rules, root, name):
    return AgentDefinition(rules.roles[name]) if name in rules.roles else None


def find_overriding_settings(rules, root):
    yield from ()

"""Resolve a task call's agent to a role, an agent file of the user's or a built-in agent, and parse the call."""

from __future__ import annotations

from maestro_gen.clients.copilot.spec import SPEC
from maestro_gen.portable.common.policy_rules import GENERAL_ROLE, PolicyRules, RoutingRole
from maestro_gen.portable.common.system import join
from maestro_gen.portable.common.text_formats import read_json_setting
from maestro_gen.portable.guard import agent_definitions
from maestro_gen.portable.guard.agent_definitions import AgentDefinition, AgentFile, define_custom_agent
from maestro_gen.portable.guard.hook_protocol import get_tool_argument
from maestro_gen.portable.guard.interface import DispatchEvent, HookRequest
from maestro_gen.portable.routing.router import ModelRoute

_BUILT_IN_AGENTS = ("explore", "task", "code-review", "research", "security-review", "rubber-duck")


def find_agent(rules: PolicyRules, root: str, name: str) -> AgentDefinition | None:
    if name in rules.roles:
        return AgentDefinition(rules.roles[name])
    if model := read_json_setting(join(SPEC.get_home(), "settings.json"), "subagents", "agents", name, "model"):
        return define_custom_agent(rules, name, str(model))
    if name == GENERAL_ROLE.name:
        return AgentDefinition(GENERAL_ROLE)
    if file := _find_agent_file(root, name):
        return define_custom_agent(rules, name, file.model)
    return AgentDefinition(RoutingRole(name)) if name in _BUILT_IN_AGENTS else None


def _find_agent_file(root: str, name: str) -> AgentFile | None:
    directories = (f"{root}/{SPEC.agents_directory}", f"{root}/.claude/agents", f"{SPEC.get_home()}/agents")
    files = (file for path in directories for file in agent_definitions.list_agents_by_file_name(path, set()))
    return next((file for file in files if file.name == name), None)


def format_dispatch_call(agent: str | None, tier: str, area: str = "") -> str:
    label = f', description="area {area}: <task>"' if area else ""
    return f'task(agent_type="{agent or GENERAL_ROLE.name}", model="{tier}"{label})'


def parse_dispatch(request: HookRequest) -> DispatchEvent:
    """An agent file with `model-policy: required` overrides the call's model."""
    from maestro_gen.portable.guard.dispatch_checks import build_dispatch_event

    rules = request.rules
    name, model, label = (get_tool_argument(request, key) for key in ("agent_type", "model", "description"))
    event = build_dispatch_event(request, name, find_agent(rules, request.root, name), model, label)
    file = None if name in (*rules.roles, GENERAL_ROLE.name) else _find_agent_file(request.root, name)
    if (
        not (file and file.raw_model)
        or agent_definitions.read_front_matter(file.path).get("model-policy") != "required"
    ):
        return event

    def describe_fixed_model(route: ModelRoute) -> list[str]:
        reasons = "; ".join(route.reasons)
        example = format_dispatch_call(None, rules.find_nearest_allowed_tier(route.model))
        return [
            f"this work runs on {route.model} ({reasons}), but {name}'s file requires {file.raw_model}.",
            f"Put its instructions in the prompt and call: {example}",
        ]

    return event.replace(effective_model=file.raw_model, describe_fixed_model=describe_fixed_model)

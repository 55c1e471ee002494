"""Convert an Agent call, or a skill with `context: fork`, to a DispatchEvent.

Such a skill starts an agent without an Agent call, so the guard can't set its tier.
"""

from __future__ import annotations

import os
from collections.abc import Iterator

from maestro_gen.clients.claude.spec import SPEC, SUBAGENT_MODEL_VARIABLE
from maestro_gen.portable.common.policy_rules import GENERAL_ROLE, PolicyRules, RoutingRole
from maestro_gen.portable.guard import agent_definitions
from maestro_gen.portable.guard.agent_definitions import INHERIT, AgentDefinition
from maestro_gen.portable.guard.hook_protocol import get_tool_argument
from maestro_gen.portable.guard.interface import DispatchEvent, HookRequest, RefusalError
from maestro_gen.portable.routing.router import ModelRoute
from maestro_gen.portable.routing.tickets import TicketIndex, resolve_dispatch_route

from .agents import find_agent, format_dispatch_call
from .settings import FORCED_MODEL_FIX, describe_forced_model, get_forced_model, resolve_remapped_model


def parse_dispatch(request: HookRequest) -> DispatchEvent:
    name, model = get_tool_argument(request, "subagent_type") or GENERAL_ROLE.name, get_tool_argument(request, "model")
    is_fork = agent_definitions.normalize_agent_name(name) == "fork"
    definition = None if is_fork else find_agent(request.rules, request.root, name)
    definition = definition or AgentDefinition(RoutingRole(name), INHERIT)
    board, label = TicketIndex.load_board(request.root), get_tool_argument(request, "description")
    event = DispatchEvent(
        name,
        definition.role,
        named_model=None if model.lower() in ("", INHERIT) else model,
        effective_model=model or definition.declared_model or os.environ.get(SUBAGENT_MODEL_VARIABLE),
        tickets=board.find_in_description(label),
        label=label,
        notice=board.notice,
    )
    if is_fork:  # it runs on its caller's model, whatever `model` is
        event = _inherit_caller_model(request, event)
        return event.replace(describe_fixed_model=lambda route: _describe_fork(request.rules, event, route))
    if forced := get_forced_model():
        event = event.replace(effective_model=forced)
        return event.replace(describe_fixed_model=lambda route: describe_forced_model(forced, route.model))
    return event


def _inherit_caller_model(request: HookRequest, event: DispatchEvent) -> DispatchEvent:
    return event.replace(effective_model=request.caller.name, notice=f"{event.notice} {request.caller.notice}".strip())


def _describe_fork(rules: PolicyRules, event: DispatchEvent, route: ModelRoute) -> list[str]:
    tier = rules.get_tier(event.effective_model) or "which is not known"
    lines = [
        f"a fork would run on your tier, {tier}, but this work runs on {route.model}: {'; '.join(route.reasons)}.",
        f"Start a fresh agent: {format_dispatch_call(None, rules.find_nearest_allowed_tier(route.model))}",
    ]
    named_route = resolve_dispatch_route(rules, RoutingRole("fork"), tier, event.tickets, label=event.label)
    if named_route.tier == tier and not named_route.ceiling_violation:
        lines.append(f"Or, if the work needs {tier}, say so: {format_dispatch_call('fork', tier)}")
    return lines


def parse_skill_dispatch(request: HookRequest) -> DispatchEvent | None:
    """Return None unless the skill forks."""
    rules, name = request.rules, get_tool_argument(request, "skill").lstrip("/")
    path, event = _find_skill_fork(rules, request.root, name)
    if event is None:
        return None
    if event.effective_model == INHERIT:
        event = _inherit_caller_model(request, event)

    def describe_fixed_model(route: ModelRoute) -> list[str]:
        tier = rules.find_nearest_allowed_tier(route.model)
        actual_tier = rules.get_tier(event.effective_model) or "a model with no rank"
        if get_forced_model():
            return describe_forced_model(actual_tier, tier)
        example = format_dispatch_call(event.agent_name, tier)
        return [
            f"the skill {name} would run on {actual_tier}, not {tier}: {'; '.join(route.reasons)}.",
            f"Have {example} follow {path}, or ask the user to put `model: {tier}` in it.",
        ]

    return event.replace(may_delegate=False, describe_fixed_model=describe_fixed_model)


def check_typed_skill(request: HookRequest, command: str) -> str:
    """Refuse a user's `/name` command only if its tier is forbidden or below a floor. Otherwise return a notice."""
    rules = request.rules
    path, event = _find_skill_fork(rules, request.root, command[1:])
    if event is None:
        return ""
    route = resolve_dispatch_route(rules, event.role, event.named_model, [], may_delegate=False)
    tier = rules.find_nearest_allowed_tier(route.model)
    model = "this conversation's model" if event.effective_model == INHERIT else event.effective_model
    message = f"{command} forks an agent on {model}, but the policy gives it {tier}: {'; '.join(route.reasons)}."
    fix = f"To have that, {FORCED_MODEL_FIX}." if get_forced_model() else f"Put `model: {tier}` in {path}."
    if rules.is_forbidden(event.effective_model) or rules.is_below(event.effective_model, route.floor):
        raise RefusalError(message, fix)
    return "" if rules.get_tier(event.effective_model) == route.tier else f"{message} {fix}"


def _find_skill_fork(rules: PolicyRules, root: str, name: str) -> tuple[str, DispatchEvent | None]:
    """The path of the skill `name`, and the dispatch of its fork, whose `effective_model` may be INHERIT."""
    path, fields = next(_find_skills(root, name), ("", {}))
    if fields.get("context") != "fork":
        return path, None
    agent = fields.get("agent") or GENERAL_ROLE.name
    definition = find_agent(rules, root, agent) or AgentDefinition(GENERAL_ROLE)  # the client's fallback
    model = resolve_remapped_model(rules, root, agent_definitions.normalize_declared_model(fields.get("model", "")))
    default_model = definition.declared_model or os.environ.get(SUBAGENT_MODEL_VARIABLE) or rules.default
    effective_model = resolve_remapped_model(rules, root, get_forced_model() or model or default_model)
    return path, DispatchEvent(agent, definition.role, model if rules.get_tier(model) else None, effective_model, [])


def _find_skills(root: str, name: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Each skill or command whose path or `name` field matches, with its front matter, in order of precedence."""
    for base in (SPEC.get_home(), f"{root}/{SPEC.config_directory}"):
        skills = f"{base}/skills"
        named_paths = [f"{skills}/{name}/SKILL.md", f"{base}/commands/{name.replace(':', '/')}.md"]
        all_paths = [f"{skills}/{entry}/SKILL.md" for entry in (os.listdir(skills) if os.path.isdir(skills) else ())]
        for path in filter(os.path.isfile, named_paths + sorted(all_paths)):
            fields = agent_definitions.read_front_matter(path)
            if path in named_paths or fields.get("name") == name:
                yield path, fields
    from .plugins import find_plugins

    for plugin in find_plugins(name):
        yield from ((path, fields) for names, path, fields in plugin.list_skills() if name in names)

"""Check a dispatch against the routing rule. Also builds the event for clients whose tiers are model ids."""

from __future__ import annotations

from maestro_gen.portable.common.policy_rules import TIERS, PolicyRules, RoutingRole
from maestro_gen.portable.routing.router import ModelRoute
from maestro_gen.portable.routing.tickets import TicketIndex, log_tickets, resolve_dispatch_route

from .agent_definitions import AgentDefinition, parse_model_choice
from .interface import Decision, DispatchEvent, HookRequest, RefusalError


def check_dispatch(request: HookRequest, event: DispatchEvent) -> Decision:
    """The decision has no `tier` if the call is correct as it is."""
    rules, spec = request.rules, request.adapter.SPEC
    if event.tickets:
        log_tickets(request.root, event.tickets)
    route = resolve_dispatch_route(rules, event.role, event.named_model, event.tickets, event.may_delegate, event.label)
    tier, reasons = rules.find_nearest_allowed_tier(route.model), "; ".join(route.reasons)
    valid_call = request.adapter.format_dispatch_call(event.agent_name, route.suggest_tier(rules))
    _require_allowed_model(rules, route, event.role.name, valid_call)
    _enforce_ceiling(request, event, route, valid_call)
    is_out_of_range = rules.is_below(event.model_tier, route.floor) or rules.is_below(route.ceiling, event.model_tier)
    if rules.is_forbidden(event.model_id) or is_out_of_range:
        raise RefusalError(
            f"{event.model_id} ranks as {event.model_tier}, which this work may not run on: {reasons}.",
            f"Leave the model out, of the call and of the agent's file: {valid_call}",
        )

    model_id = "" if event.model_id else rules.ids.get(spec.name, {}).get(tier, event.conversation_model)
    if model_id == event.conversation_model and rules.is_below(model_id, route.floor):
        raise RefusalError(
            f"this work would run on {model_id}, which ranks as {rules.get_tier(model_id)}: {reasons}.",
            f"Ask the user to set model.ids.{spec.name}.{tier} in maestro/config.json; it may be that same model.",
        )

    current_model = event.effective_model
    is_on_tier = route.tier and route.tier == rules.get_tier(current_model) and not rules.is_forbidden(current_model)
    if current_model == route.model or is_on_tier:
        if event.needs_model and current_model not in TIERS:
            return Decision(tier=current_model or "")
        if not model_id:
            return Decision()
    elif event.describe_fixed_model:
        if rules.get_tier(current_model) or route.area_floor:  # an unranked model meets no floor
            raise RefusalError(*event.describe_fixed_model(route))
        return Decision()
    effort = spec.efforts.get(tier)
    setting = f"{f'on {model_id} ' if model_id else ''}at {effort} effort" if effort else f"on {tier}"
    return Decision(tier=tier, model_id=model_id, notice=f"{event.role.name} runs {setting}: {reasons}.")


def _enforce_ceiling(request: HookRequest, event: DispatchEvent, route: ModelRoute, valid_call: str) -> None:
    if not route.ceiling_violation or not route.ceiling:
        return
    rules, lines = request.rules, [f"{route.ceiling_violation}.", f"Call: {valid_call}"]
    if event.describe_fixed_model and rules.is_below(route.ceiling, event.effective_model):  # no call can lower it
        lines = event.describe_fixed_model(ModelRoute(route.ceiling, route.ceiling_violation))
    if area := next((area for area, floor in rules.floors.items() if rules.is_below(route.ceiling, floor)), None):
        example = request.adapter.format_dispatch_call(None, rules.find_nearest_allowed_tier(rules.floors[area]), area)
        lines.append(f"Only if the work edits an area with a stronger floor, name that area: {example}")
    raise RefusalError(*lines)


def _require_allowed_model(rules: PolicyRules, route: ModelRoute, role_name: str, valid_call: str) -> None:
    remedy = format_delegate_remedy(rules, role_name)
    if route.delegated:
        raise RefusalError(rules.describe_delegation(), remedy, f"If it needs a tier, name it: {valid_call}")
    if route.forbidden_model:
        origin = rules.describe_origin(f"forbid.{rules.get_tier(route.forbidden_model)}")
        raise RefusalError(
            f"{route.forbidden_model} must not be dispatched in this project (model.forbid){origin}.",
            f"Name an allowed tier: {valid_call}",
            f"Or hand build work to {rules.format_delegate_name()}. {remedy}" if rules.delegate else "",
        )


def format_delegate_remedy(rules: PolicyRules, role_name: str = "") -> str:
    option = f" --role {role_name}" if role_name in rules.roles else ""
    return (
        f'Run: maestro delegate "<the task>"{option}'
        " (not installed? `uv tool install <the _src_path in .copier-answers.yml>`)."
    )


def build_dispatch_event(
    request: HookRequest, agent_name: str, definition: AgentDefinition | None, raw_model: str, label: str
) -> DispatchEvent:
    """Build the event for a client whose tiers are model ids, so that the guard writes one into every dispatch."""
    definition, board = definition or AgentDefinition(RoutingRole(agent_name)), TicketIndex.load_board(request.root)
    model, tickets = parse_model_choice(request.rules, raw_model), board.find_in_description(label)
    effective_model = model or definition.declared_model
    return DispatchEvent(
        agent_name, definition.role, model, effective_model, tickets, label, board.notice, needs_model=True
    )


def require_known_tier(request: HookRequest, agent_name: str, raw_model: str) -> None:
    """Refuse a misspelled tier, for a client whose dispatch tool has no model parameter that would validate it."""
    rules = request.rules
    if parse_model_choice(rules, raw_model) and not rules.get_tier(raw_model):
        example = request.adapter.format_dispatch_call(agent_name, rules.find_nearest_allowed_tier(rules.default))
        raise RefusalError(f'"{raw_model}" is not a tier.', f"Name none, or one of {', '.join(TIERS)}: {example}")

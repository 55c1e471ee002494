"""The routing rule. The guard, the generator, `run`, `explain` and `audit` all select a tier with `resolve_route`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from maestro_gen.portable.common.policy_rules import (
    GENERAL_ROLE,
    TIERS,
    PolicyRules,
    RoutingRole,
    find_tier_in_name,
    normalize_model,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    TicketFields = Mapping[str, Any]  # a ticket as the board stores it

GATE_FLOOR = "sonnet"


class ModelRoute:
    """The model and runtime that were selected for some work, with the reasons."""

    def __init__(self, model: str, reason: str, owner_runtime: str | None = None) -> None:
        self.model = model  # a tier, or a model id that is passed on unchanged
        self.owner_runtime = owner_runtime  # the runtime that the id belongs to, if known
        self.tier: str | None = None  # None for an unranked id
        self.runtime = ""  # where `run` or `delegate` starts the work; empty for a dispatch inside a client
        self.reasons = [reason]
        self.decisive_reason = reason  # the last one that changed `model`
        self.floor: str | None = None  # the strongest floor that applies
        self.area_floor: str | None = None  # the strongest floor that comes from an area
        self.delegated = False  # the work goes to the policy's `delegate`, and `model` is the delegate's
        self.forbidden_model: str | None = None  # a forbidden model that the call or the agent's file names
        self.ceiling: str | None = None  # the strongest tier that the call may name; None if there is no limit
        self.ceiling_violation = ""  # set if the call or the agent's file names a model above `ceiling`
        self.obstacle: tuple[str, str] | None = None  # why no runtime can take the work, and the fix

    def suggest_tier(self, rules: PolicyRules) -> str:
        """Return the tier with which a refused call would pass: allowed, and not above the ceiling."""
        tier = rules.find_nearest_allowed_tier(self.model)
        return self.ceiling if self.ceiling and rules.is_below(self.ceiling, tier) else tier

    def _change_model(self, model: str, action: str, reason: str) -> None:
        self.model, self.decisive_reason = model, reason
        self.reasons.append(action + reason)


def resolve_route(
    rules: PolicyRules,
    role: RoutingRole = GENERAL_ROLE,
    named: str | None = None,
    ticket: TicketFields | None = None,
    *,
    areas: Iterable[str] = (),
    native: bool = False,
    may_delegate: bool = True,
) -> ModelRoute:
    """Select the model for `role`, given the model `named` in the call, its `ticket` and further `areas` it edits.

    `native` is for a dispatch inside a client, which can't run another runtime's model id. Without it, the result
    also has the runtime that `run` or `delegate` starts.
    """
    runtime, runtime_source = (None, "") if native else _find_named_runtime(rules, role, ticket)
    route, is_named = _select_base_model(rules, role, named, ticket, runtime, native)
    requested_model = named or (None if role.stage else role.model)
    route.forbidden_model = requested_model if rules.is_forbidden(requested_model) else None

    edited_areas = filter(None, (ticket and ticket.get("area"), role.area, *areas))
    area_floors = [
        (rules.floors[area], f"the floor of the {area} area" + rules.describe_origin(f"floors.{area}"))
        for area in dict.fromkeys(filter(None, map(rules.find_floored_area, edited_areas)))
    ]
    floors = [*area_floors, *_list_stage_floors(rules, role)]
    route.area_floor = rules.select_strongest(model for model, _ in area_floors) if area_floors else None
    route.floor = rules.select_strongest(model for model, _ in floors) if floors else None
    _apply_ceiling(rules, route, role, named, ticket)

    is_unassigned = not route.forbidden_model and (not is_named or rules.is_forbidden(route.model))
    if rules.delegate and may_delegate and role.stage == "build" and is_unassigned:
        _apply_delegate(rules, route, rules.delegate, ticket)
    if not route.delegated:
        _apply_floors(rules, route, floors, native)
        if not native:
            _assign_runtime(rules, route, role, named, runtime, runtime_source)
    route.tier = rules.get_tier(route.model)
    return route


def resolve_default_model(rules: PolicyRules, role: RoutingRole) -> str:
    """Return the model in `role`'s generated files, which it runs on when the call names none."""
    return resolve_route(rules, role, native=True, may_delegate=False).model


def _find_named_runtime(rules: PolicyRules, role: RoutingRole, ticket: TicketFields | None) -> tuple[str | None, str]:
    """Return the runtime that `ticket` or crossReview names for `role`, and a description of that setting."""
    if ticket is None:
        return None, ""
    side = "reviewer" if role.stage == "gate" else "dev"
    ticket_runtime = str(ticket.get(f"{side}_runtime") or "").strip().lower()
    runtime = ticket_runtime or rules.runtimes.get(side)
    if role.stage == "plan" and runtime in rules.runtimes_without_tiers:
        return None, ""
    return runtime, f"the {side}_runtime of the ticket" if ticket_runtime else f"crossReview.{side}.runtime"


def _select_base_model(
    rules: PolicyRules,
    role: RoutingRole,
    named: str | None,
    ticket: TicketFields | None,
    runtime: str | None,
    native: bool,
) -> tuple[ModelRoute, bool]:
    """Return the route before floors apply, and whether the call, the ticket or the role's source names a model."""
    candidates = [ModelRoute(named, f"the call names {named}", rules.runtimes["home"])] if named else []
    route, is_from_ticket = _select_ticket_model(rules, role, ticket, runtime, native) if ticket else (None, False)
    # A ticket's own model or crossReview's replaces a role's, but never lowers that of the user's own agent file.
    is_replaced = ticket and role.stage and (role.stage != "build" or is_from_ticket or rules.cross_review.get("dev"))
    if role.model and not named and not is_replaced:
        candidates.append(ModelRoute(role.model, f"{role.name} declares {role.model}"))
    candidates += [route] if route else []
    best, *others = candidates or [ModelRoute(rules.default, f"no tier is named, and the default is {rules.default}")]
    for candidate in others:
        if rules.is_below(best.model, candidate.model):
            best = candidate
    return best, bool(named or role.model or is_from_ticket)


def _select_ticket_model(
    rules: PolicyRules, role: RoutingRole, ticket: TicketFields, runtime: str | None, native: bool
) -> tuple[ModelRoute, bool]:
    """Return the route of `ticket` for `role`'s stage, and whether its model comes from a field of the ticket."""
    side = {"build": "dev", "gate": "reviewer"}.get(role.stage or "", "")
    home = rules.runtimes["home"]
    selected_runtime, default_runtime = runtime or home, rules.runtimes.get(side, home)
    dev_runtime = runtime if side == "dev" and ticket.get("dev_runtime") else None
    for model, source, is_from_ticket, owner_runtime in (
        (ticket.get(f"{side}_model"), f"the {side}_model of {ticket['id']}", True, selected_runtime),
        (ticket.get("model"), f"the model of {ticket['id']}", True, dev_runtime),
        (rules.cross_review.get(side), f"crossReview.{side}.model", False, default_runtime),
    ):
        if not isinstance(model, str) or not model.strip():
            continue
        model = normalize_model(model)
        # An id that belongs to another runtime is replaced by its tier.
        is_foreign = not find_tier_in_name(model) and (native or owner_runtime not in (None, selected_runtime))
        if usable_model := rules.get_tier(model) if is_foreign else model:
            return ModelRoute(usable_model, f"{source} is {model}", owner_runtime), is_from_ticket
    return ModelRoute(rules.default, f"{ticket['id']} names no tier, and the default is {rules.default}"), False


def _list_stage_floors(rules: PolicyRules, role: RoutingRole) -> list[tuple[str, str]]:
    own_floor = (role.model or rules.default, f"the own tier of the {role.stage} role {role.name}")
    return {"plan": [own_floor], "gate": [own_floor, (GATE_FLOOR, "the floor of every gate")]}.get(role.stage or "", [])


def _apply_ceiling(
    rules: PolicyRules, route: ModelRoute, role: RoutingRole, named: str | None, ticket: TicketFields | None
) -> None:
    """The ceiling is the weaker of model.max and `role.ceiling`. Floors and the ticket's own tier raise it."""
    ceilings = [(rules.ceiling, "model.max" + rules.describe_origin("max"))] if rules.ceiling else []
    ceilings += [(role.ceiling, f"the max of the role {role.name}")] if role.ceiling else []
    if not ceilings:
        return
    ceiling, source = min(ceilings, key=lambda pair: rules.get_rank(pair[0]))
    ticket_route, is_from_ticket = _select_ticket_model(rules, role, ticket, None, True) if ticket else (route, False)
    limits = filter(None, (ceiling, route.floor, ticket_route.model if is_from_ticket else None))
    route.ceiling = limit = rules.find_nearest_allowed_tier(rules.select_strongest(limits))
    requested_model, reason = named or (None if role.stage else role.model), f"{source} is {ceiling}"
    if rules.is_below(limit, rules.get_weakest_tier(requested_model)):
        request = f"{'the call' if named else f'the file of {role.name}'} names {requested_model}"
        route.ceiling_violation = f"{request}, but this work may run on {limit} at most ({reason})"
    elif rules.is_below(limit, rules.get_weakest_tier(route.model)):
        route._change_model(limit, f"lowered to {limit}: ", reason)
        route.owner_runtime = None


def _apply_delegate(
    rules: PolicyRules, route: ModelRoute, delegate: dict[str, str], ticket: TicketFields | None
) -> None:
    model = delegate.get("model", rules.default)
    if ticket and str(ticket.get("dev_runtime") or "").strip().lower() not in ("", delegate["runtime"]):
        route.reasons.append(f"not delegated: {ticket['id']} names its runtime")
    elif rules.get_rank(route.floor) > rules.get_rank(model):
        route.reasons.append(f"not delegated: a floor is above the rank of {model}")
    else:
        reason = f"delegated to {rules.format_delegate_name()}: no allowed tier is named"
        route._change_model(normalize_model(model), "", reason)
        route.runtime, route.delegated = delegate["runtime"], True


def _apply_floors(rules: PolicyRules, route: ModelRoute, floors: list[tuple[str, str]], native: bool) -> None:
    """Raise `route` to each of `floors`, which pair a model with its source, and then off a forbidden tier."""
    for floor, source in floors:
        is_unverifiable = native and floor == route.area_floor and not rules.get_tier(route.model)
        if rules.is_below(route.model, floor) or is_unverifiable:
            route._change_model(floor, f"raised to {floor}, ", source)
            route.owner_runtime = None
        elif rules.get_tier(route.model):
            route.reasons.append(f"meets {floor}, {source}")
    if rules.is_forbidden(route.model):
        tier = rules.find_nearest_allowed_tier(route.model)
        origin = rules.describe_origin(f"forbid.{rules.get_tier(route.model)}")
        route._change_model(tier, f"moved to {tier}: ", f"{route.model} is forbidden{origin}")


def _assign_runtime(
    rules: PolicyRules, route: ModelRoute, role: RoutingRole, named: str | None, runtime: str | None, source: str
) -> None:
    """Set `route.runtime`, and a model that this runtime can run. `source` is the setting that names `runtime`."""
    home, delegate, model = rules.runtimes["home"], rules.delegate or {}, normalize_model(route.model)
    delegate_model, tier = normalize_model(delegate.get("model", "")), rules.get_tier(model)
    if runtime:
        route.reasons.append(f"{source} is {runtime}")
    if model == delegate_model and model not in TIERS:
        if not runtime and (named or (role.stage == "build" and not find_tier_in_name(model))):
            runtime = delegate["runtime"]
        if runtime == delegate["runtime"] or not (route.owner_runtime or find_tier_in_name(model)):
            route.owner_runtime = delegate["runtime"]
    route.model, route.runtime = model, runtime or home

    owner_runtime = route.owner_runtime or (rules.tier_naming_runtime if find_tier_in_name(model) else home)
    if route.area_floor and not tier:
        message = f"{model} has no rank, so {role.name} can't be held to the area's floor of {route.area_floor}"
        route.obstacle = message, "give it one in model.ranks"
    elif model not in TIERS:
        if tier and route.runtime not in (owner_runtime, *rules.runtimes_without_tiers):
            route.reasons.append(f"{model} is not named for {route.runtime}, so it stands for {tier}")
            route.model = rules.find_nearest_allowed_tier(model)
    elif route.runtime in rules.runtimes_without_tiers:
        title = route.runtime.title()
        if delegate.get("runtime") == route.runtime and rules.get_rank(delegate_model) >= rules.get_rank(model):
            route.reasons.append(f"{title} has no tiers, and delegate.model ranks as {model} or stronger")
            route.model = delegate_model
        elif source.startswith("crossReview"):
            route.reasons.append(f"moved to {home}: {title} has no model that ranks as {model}")
            route.runtime = home
        else:
            key = "reviewer_model" if role.stage == "gate" else "dev_model"
            route.obstacle = (
                f"{role.name} needs {model}, but {title} has no tiers and no model of that rank is named",
                f"set the ticket's {key} to an id that model.ranks puts there, or pick another runtime",
            )

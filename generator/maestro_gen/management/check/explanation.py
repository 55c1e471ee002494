"""`maestro explain`: how the routing rule decides one case."""

import os
from collections.abc import Iterator

import msgspec

from maestro_gen.compiler.policy.loader import load_policy
from maestro_gen.compiler.policy.model import Policy
from maestro_gen.compiler.sources.board import normalize_name
from maestro_gen.compiler.sources.config_validation import find_tier_fault
from maestro_gen.execution.board.view import BoardView, index_roles_by_code, to_routing_fields
from maestro_gen.portable.common.policy_rules import GENERAL_ROLE, TIERS, RoutingRole, normalize_model
from maestro_gen.portable.common.project_paths import ProjectPathResolver
from maestro_gen.portable.common.system import detect_case_sensitivity, join
from maestro_gen.portable.routing.router import ModelRoute, resolve_route
from maestro_gen.portable.rules.path_patterns import find_denying_pattern, find_floored_areas
from maestro_gen.support import client_registry, layout
from maestro_gen.support.diagnostics import (
    Diagnostic,
    InputError,
    OperationError,
    find_closest_name,
    suggest_known_name,
)
from maestro_gen.support.filesystem.disk_view import DiskView

_EFFORT_CLIENT = next(spec for spec in client_registry.list_specs() if spec.efforts)  # its effort is shown


class RouteExplanation(msgspec.Struct, frozen=True):
    """The field names are the keys of `explain --json`."""

    tier: str | None  # None for an unranked model id
    model: str
    runtime: str  # where `run` or `delegate` would start the job
    effort: str | None
    delegate: dict[str, str] | None
    reasons: list[str]
    ceiling: str | None  # the strongest tier that a call may name

    @property
    def headline(self) -> str:
        if self.delegate:
            return f"{self.delegate['runtime']}: {self.model}"
        rank = f", which ranks as {self.tier}" if self.tier else ", which is unranked"
        effort = f" ({_EFFORT_CLIENT.title} effort {self.effort})" if self.effort else ""
        return self.model + ("" if self.model == self.tier else rank) + effort


def explain_route(
    root: str, role_name: str | None, ticket_id: str | None, paths: list[str], model: str | None
) -> RouteExplanation:
    disk = DiskView(root)
    policy = load_policy(disk)
    rules, model = policy.rules, normalize_model(model) if model else None
    # An unranked model id is valid here, unless it looks like a misspelled tier.
    fault = model and (rules.get_tier(model) or find_closest_name(model, TIERS)) and find_tier_fault(rules, model)
    if fault:
        raise InputError(fault.to_diagnostic("--model"))
    relative_paths = [relative for path in paths for relative in _resolve_path(root, path)]
    areas = [area for path in relative_paths for area in find_floored_areas(rules, path)]
    ticket = to_routing_fields(BoardView(disk).get_valid_ticket(ticket_id)) if ticket_id else None
    role = GENERAL_ROLE if role_name is None else _find_role(policy, role_name)
    route = resolve_route(rules, role, model, ticket, areas=areas)
    if route.ceiling_violation:
        option, fix = "--model" if model else "--role", f"name {route.ceiling} or less"
        raise OperationError(Diagnostic("ceiling-exceeded", option, None, route.ceiling_violation, fix))

    reasons = list(_list_route_reasons(policy, role.name, route))
    if relative_paths and not areas:
        reasons.append(f"{relative_paths[0]} is in no area that has a floor")
    for path in relative_paths:
        if pattern := find_denying_pattern(rules, path):
            reasons.append(f"{rules.denied_paths[pattern]} denies edits to {path}")
    if model_id := rules.ids.get(_EFFORT_CLIENT.name, {}).get(route.model):
        reasons.append(f"in {_EFFORT_CLIENT.title}, {route.model} also means the model {model_id}")
    delegate = rules.delegate if route.delegated else None
    effort = None if delegate else _EFFORT_CLIENT.efforts.get(route.tier or "")
    return RouteExplanation(route.tier, route.model, route.runtime, effort, delegate, reasons, route.ceiling)


def _list_route_reasons(policy: Policy, role_name: str, route: ModelRoute) -> Iterator[str]:
    yield from route.reasons
    if route.ceiling:
        yield f"a call may name {route.ceiling} at most"
    if route.obstacle:
        yield f"`maestro run` refuses it: {'; '.join(route.obstacle)}"
    if any(role.name == role_name for role in policy.excluded_roles):
        yield f"the roster leaves {role_name} out, so only `maestro run` and `maestro delegate` start it"
    for role in policy.roles:
        if role.name == role_name and role.path.startswith(layout.SHARED_DIRECTORY):
            yield f"{role_name} is a shared role (from {role.path})"


def _find_role(policy: Policy, name: str) -> RoutingRole:
    """Look up `name` among the roles' names and codes, then among the other agents that the guard knows."""
    roles = index_roles_by_code(policy)
    if role := roles.get(normalize_name(name)):
        return role.routing_role
    for spec in client_registry.list_targets():
        if spec.is_default_target or spec in policy.config.client_specs:
            adapter = client_registry.load_guard_adapter(spec.name)
            if definition := adapter.find_agent(policy.rules, policy.root, name):
                return definition.role
    fix = suggest_known_name(name, sorted({role.name for role in roles.values()}))
    raise InputError(Diagnostic("unknown-role", "--role", None, f'there is no role "{name}"', fix))


def _resolve_path(root: str, path: str) -> list[str]:
    """Return each spelling of `path` relative to `root`. A directory becomes `directory/*`."""
    suffix = "/*" if os.path.isdir(path) or path.endswith("/") else ""
    detect_case_sensitivity(root)
    if relative_paths := ProjectPathResolver(root).list_relative_paths(join(os.getcwd(), path)):
        return [relative + suffix for relative in relative_paths]
    description = f"{path} is outside the project"
    raise InputError(Diagnostic("path-outside-project", "--path", None, description, "name one of its files"))

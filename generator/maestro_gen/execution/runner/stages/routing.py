"""Select the roles of a ticket's stages in order, and resolve each stage's runtime and model."""

from copy import copy
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from maestro_gen.compiler.policy.model import Policy
from maestro_gen.compiler.sources.board import MERGE_STEP, BoardTicket, normalize_name
from maestro_gen.compiler.sources.config_validation import find_tier_fault
from maestro_gen.compiler.sources.roles import RoleSource
from maestro_gen.execution.board.plan import CustomAgent, resolve_plan_entry
from maestro_gen.execution.board.view import index_roles_by_code, to_routing_fields
from maestro_gen.execution.jobs.launch import resolve_route_target
from maestro_gen.execution.jobs.model import ExecutionTarget
from maestro_gen.portable.common.policy_rules import GENERAL_ROLE, PolicyRules, normalize_model
from maestro_gen.portable.routing.router import ModelRoute, resolve_route
from maestro_gen.support import client_registry
from maestro_gen.support.diagnostics import Diagnostic, InputError, OperationError, suggest_known_name
from maestro_gen.support.layout import CONFIG_PATH, ROLES_DIRECTORY

NO_TESTS = "none, since neither the ticket nor its area has a testCmd"
_GENERAL_BUILDER = RoleSource(
    path="",
    name=GENERAL_ROLE.name,
    description="",
    stage="build",
    model=None,
    area=None,
    code=GENERAL_ROLE.name,
    extra_fields={},
    prompt="Do the task and nothing else, keep to the project's conventions, and report what you changed and ran.",
    key_lines={},
)


class RoutedStage(Struct, frozen=True):
    role: RoleSource
    target: ExecutionTarget
    reasons: list[str]

    @property
    def kind(self) -> str:
        return self.role.stage

    def to_json(self) -> dict[str, Any]:
        return {"role": self.role.name, "stage": self.kind, **asdict(self.target), "reasons": self.reasons}


def route_ticket_stages(policy: Policy, ticket: BoardTicket) -> list[RoutedStage]:
    return [route_stage(policy, role, ticket=ticket) for role in _select_roles(policy, ticket)]


def route_stage(
    policy: Policy,
    role: RoleSource,
    model: str | None = None,
    ticket: BoardTicket | None = None,
    floors: dict[str, str] | None = None,
) -> RoutedStage:
    """`model` is the value of --model. `floors` has the areas that the work touched, in any project."""
    fields = to_routing_fields(ticket) if ticket else None
    rules = copy(policy.rules)
    rules.floors = rules.floors | (floors or {})
    route = resolve_route(rules, role.routing_role, model, fields, areas=floors or ())
    if route.obstacle:
        raise OperationError(Diagnostic("unroutable-stage", CONFIG_PATH, None, *route.obstacle))
    if route.ceiling_violation:
        path, fix = "--model" if model else role.path, f"name {route.ceiling} or a weaker tier, or raise that ceiling"
        raise OperationError(Diagnostic("ceiling-exceeded", path, None, route.ceiling_violation, fix))
    target = resolve_route_target(policy.rules, route, role.routing_role, fields)
    if isinstance(role, CustomAgent):
        target = _pin_model(rules, role, route, target)
    if client_registry.get_spec(target.runtime).has_role_format and role.extra_fields.get("effort"):
        target = replace(target, effort=str(role.extra_fields["effort"]))
    return RoutedStage(role, target, route.reasons)


def _pin_model(rules: PolicyRules, agent: CustomAgent, route: ModelRoute, target: ExecutionTarget) -> ExecutionTarget:
    """Apply the model in the file of `agent` to `target`, or refuse it. As in the guard, it is never substituted."""
    model = agent.model_id if target.runtime == agent.client else None
    if route.forbidden_model or rules.is_forbidden(model):
        description = f"names {route.forbidden_model or model}, which is forbidden"
        raise OperationError(Diagnostic("forbidden-tier", agent.path, None, description, "name another"))
    if model is None:
        return target
    if route.floor and rules.get_rank(model) < rules.get_rank(route.floor):
        description = f"names {model}, which does not rank as {route.floor}, the floor of this work"
        fix = "remove the model from the file, or rank it in model.ranks"
        raise OperationError(Diagnostic("tier-below-floor", agent.path, None, description, fix))
    return replace(target, model=model, tier=min(target.tier, rules.get_tier(model), key=rules.get_rank))


def get_delegated_role(policy: Policy, name: str | None) -> RoleSource:
    roles = {GENERAL_ROLE.name: _GENERAL_BUILDER} | index_roles_by_code(policy)
    if role := roles.get(normalize_name(name or GENERAL_ROLE.name)):
        return role
    fix = suggest_known_name(name or "", sorted({role.name for role in roles.values()}))
    raise InputError(Diagnostic("unknown-role", "--role", None, f'there is no role "{name}"', fix))


def validate_model_option(policy: Policy, option: str | None) -> str | None:
    """Return the normalized value of --model, or raise if the policy does not accept it."""
    model, delegate_model = normalize_model(option or ""), (policy.rules.delegate or {}).get("model", "")
    if model and model != normalize_model(delegate_model) and (fault := find_tier_fault(policy.rules, model)):
        error_type = OperationError if policy.rules.is_forbidden(model) else InputError
        raise error_type(fault.to_diagnostic("--model"))
    return model or None


def get_test_command(policy: Policy, ticket: BoardTicket | None, role: RoleSource | None = None) -> str | None:
    commands = {normalize_name(area): command for area, command in policy.config.orchestrator.test_cmd.items()}
    area = ticket.area if ticket else role and role.area
    return (ticket and ticket.test_cmd) or commands.get(normalize_name(area or ""), "").strip() or None


def _select_roles(policy: Policy, ticket: BoardTicket) -> list[RoleSource]:
    """qa and pd come last regardless of their position in agent_plan, so that all work is reviewed."""
    roles = index_roles_by_code(policy)
    runtime = ticket.dev_runtime or policy.rules.runtimes.get("dev") or policy.rules.runtimes["home"]
    codes = (code for code in ticket.agent_plan if normalize_name(code) != MERGE_STEP)
    planned = [role for code in codes if (role := resolve_plan_entry(policy, code, runtime))]
    gates = []
    for code in ["qa", "pd"] if ticket.execution_mode == "multi-agent" or roles.get("pd") in planned else ["qa"]:
        if not (gate := roles.get(code)):
            description = f"has no role with the code `{code}`, which {ticket.id} needs as a gate"
            fix = "add one, with `stage: gate`"
            raise InputError(Diagnostic("missing-gate-role", ROLES_DIRECTORY, None, description, fix))
        if gate.stage != "gate":
            description, fix = f"`{code}` must be a gate", "write `stage: gate`"
            raise InputError(gate.make_diagnostic("missing-gate-role", "stage", description, fix))
        gates.append(gate)
    return [role for role in planned or [_find_area_builder(policy, ticket)] if role not in gates] + gates


def _find_area_builder(policy: Policy, ticket: BoardTicket) -> RoleSource:
    area = normalize_name(ticket.area or "")
    for role in policy.roles:
        if role.stage == "build" and area and area in (normalize_name(role.code), normalize_name(role.area or "")):
            return role
    return _GENERAL_BUILDER

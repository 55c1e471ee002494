"""Validate the `agent()` calls of a workflow script before it runs, since they trigger no hook of their own."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import cache, partial

from maestro_gen.clients.claude.guard.agents import find_agent
from maestro_gen.clients.claude.guard.settings import describe_forced_model, get_forced_model, resolve_remapped_model
from maestro_gen.portable.common.policy_rules import GENERAL_ROLE, TIERS, PolicyRules, RoutingRole
from maestro_gen.portable.common.records import FrozenRecord
from maestro_gen.portable.common.system import expanduser, join
from maestro_gen.portable.guard.agent_definitions import INHERIT, AgentDefinition
from maestro_gen.portable.guard.dispatch_checks import format_delegate_remedy
from maestro_gen.portable.guard.hook_protocol import get_tool_argument
from maestro_gen.portable.guard.interface import HookRequest, RefusalError
from maestro_gen.portable.routing.router import ModelRoute
from maestro_gen.portable.routing.tickets import TicketIndex, resolve_dispatch_route

from .scanner import UNKNOWN, find_agent_calls

_MAX_LISTED_VIOLATIONS = 50


class WorkflowViolation(FrozenRecord):
    """An `agent()` call that provably violates the policy."""

    line: int
    message: str
    fix: str


def check_workflow(request: HookRequest) -> str:
    """Raise RefusalError, or return a notice that may be empty."""
    rules = request.rules
    if get_tool_argument(request, "resumeFromRunId"):  # editing the script would discard the run's cached results
        return ""
    if script_path := get_tool_argument(request, "scriptPath"):
        if not os.path.isfile(path := join(request.cwd, expanduser(script_path))):  # the client reports that
            return ""
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            script = file.read()
    elif get_tool_argument(request, "name"):  # a saved workflow, which `maestro check` validates
        if forced := get_forced_model():
            raise RefusalError(*describe_forced_model(forced, "the tiers that the workflow names"))
        return ""
    else:
        script = request.payload["tool_input"]["script"]
    board = TicketIndex.load_board(request.root)
    violations = list(find_violations(rules, request.root, script, board))
    if not violations:
        if forced := get_forced_model():
            _require_forced_tier(rules, request.root, script, forced)
        return board.notice
    ruling = rules.guards.get("named-tier")
    lines = [f"every agent() call must name a tier that the policy allows{f' ({ruling})' if ruling else ''}."]
    lines += [f"line {item.line}: {item.message}; {item.fix}" for item in violations[:_MAX_LISTED_VIOLATIONS]]
    if len(violations) > _MAX_LISTED_VIOLATIONS:
        lines.append(f"and {len(violations) - _MAX_LISTED_VIOLATIONS} more calls")
    if rules.delegate:
        lines.append(f"{rules.describe_delegation()} {format_delegate_remedy(rules)}")
    raise RefusalError(*lines, board.notice)


def _require_forced_tier(rules: PolicyRules, root: str, script: str, forced: str) -> None:
    """The client runs every agent on `forced`, so refuse a script in which any call requests another tier."""
    for call in find_agent_calls(script):
        definition = find_agent(rules, root, call.agent_type) if isinstance(call.agent_type, str) else None
        model = call.model or (definition.declared_model if definition else None) or forced
        if model is UNKNOWN or rules.get_tier(model) != rules.get_tier(forced):
            raise RefusalError(
                *describe_forced_model(forced, "the tier that it computes" if model is UNKNOWN else model)
            )


def find_violations(rules: PolicyRules, root: str, script: str, board: TicketIndex) -> Iterator[WorkflowViolation]:
    find_definition = cache(partial(find_agent, rules, root))  # a lookup may read every agent file
    for call in find_agent_calls(script):
        definition = None if call.agent_type is UNKNOWN else find_definition(call.agent_type or GENERAL_ROLE.name)
        if call.model is UNKNOWN or not (call.model or definition):
            continue
        definition = definition or AgentDefinition(RoutingRole("the agent"))
        named = call.model and resolve_remapped_model(rules, root, call.model)
        ranked, tickets = named if rules.get_tier(named) else None, board.find_in_description(call.label)
        route = resolve_dispatch_route(rules, definition.role, ranked, tickets, label=call.label)
        if message := _describe_violation(rules, definition, named, route):
            subject = f"agent() ({call.label})" if call.label else "agent()"
            yield WorkflowViolation(call.line, f"{subject} {message}", f"pass {{model: '{route.suggest_tier(rules)}'}}")


def _describe_violation(rules: PolicyRules, definition: AgentDefinition, named: str | None, route: ModelRoute) -> str:
    """`named` is the call's `model` option. Return "" if the call complies with `route`."""
    model = named or definition.declared_model
    if model and model.lower() == INHERIT:
        return "inherits your model" if named else f"names no tier, so {definition.role.name} inherits your model"
    if named and rules.is_misspelled(named):
        return f"names '{named}', which is none of {', '.join(TIERS)}, and is not in model.ranks"
    if route.forbidden_model:
        return f"names {route.forbidden_model}, which is forbidden"
    if route.ceiling_violation:
        hint = "; only if it edits an area with a stronger floor, start its label with `area <name>`"
        return f"is above the ceiling ({route.ceiling_violation}{hint if rules.floors else ''})"
    if route.delegated:
        return "is build work that names no allowed tier"
    if not model and "named-tier" in rules.guards:
        return "names no tier"
    model, reasons = model or rules.default, "; ".join(route.reasons)
    if rules.is_below(model, route.model):
        return f"would run on {model}, below {route.model} ({reasons})"
    return f"would run on {model}, above its ceiling ({reasons})" if rules.is_below(route.ceiling, model) else ""

"""Check one delegated agent against the routing rule."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from maestro_gen.portable.common.policy_rules import PolicyRules, RoutingRole
from maestro_gen.portable.guard.agent_definitions import INHERIT, AgentDefinition
from maestro_gen.portable.routing.router import resolve_default_model
from maestro_gen.portable.routing.tickets import find_areas_in_label, resolve_dispatch_route

from .model import AuditedAgent, DispatchCall, ModelInterval, PolicyViolation
from .tickets import TicketFields


@dataclass(frozen=True)
class RoutingAudit:
    rules: PolicyRules
    agent: AuditedAgent
    definition: AgentDefinition | None
    tickets: list[TicketFields]
    unedited_tickets: list[TicketFields]  # `tickets` without the changes that agents made

    @property
    def _role(self) -> RoutingRole:
        return self.definition.role if self.definition else RoutingRole(self.agent.role)

    def iter_violations(self) -> Iterator[PolicyViolation]:
        """As in the guard, an unranked model is allowed."""
        rules, dispatch = self.rules, self.agent.dispatch
        intervals = [interval for interval in self.agent.activity.intervals if rules.get_tier(interval.model)]
        for interval in intervals:
            yield from self._check_minimum_tier(interval)
            yield from self._check_ceiling(interval)
        for previous, interval in pairwise(intervals):
            old, new = rules.get_weakest_tier(previous.model), rules.get_weakest_tier(interval.model)
            if old != new:
                yield PolicyViolation("changed", interval.time, new, old, f"changed from {old} to {new} midway")
        if dispatch and intervals:
            yield from self._check_model_id(dispatch)
            if self._is_tier_inherited(dispatch, rules.get_tier(intervals[0].model)):
                yield from self._check_inherited_tier(dispatch, intervals[0])

    def _check_minimum_tier(self, interval: ModelInterval) -> Iterator[PolicyViolation]:
        rules, agent, tier = self.rules, self.agent, self.rules.get_tier(interval.model)
        # A job may use a forbidden tier's effort if it runs on an allowed model id that `ranks` puts at that tier.
        is_ranked_id = agent.kind == "job" and agent.dispatch and rules.get_tier(agent.dispatch.model_id) == tier
        if rules.is_forbidden(interval.model) and not is_ranked_id:
            message = f"ran on {tier}, which model.forbid rules out"
            yield PolicyViolation("forbidden", interval.time, tier, None, message)
            return
        # This is the route that the call would have had if it had named this model.
        route = resolve_dispatch_route(rules, self._role, interval.model, self.tickets, label=agent.routing_label)
        # maestro already routed a job by its ticket, possibly to a lower-ranked delegate, so only the floor applies.
        minimum = route.floor if agent.kind == "job" else route.model
        if rules.is_below(tier, minimum):
            message = f"ran on {tier}, below {minimum}: {route.decisive_reason}"
            yield PolicyViolation("floor", interval.time, tier, rules.get_tier(minimum), message)

    def _check_ceiling(self, interval: ModelInterval) -> Iterator[PolicyViolation]:
        """A tier that an agent wrote into a ticket does not raise the ceiling, nor does a provably unused area."""
        rules, activity, label = self.rules, self.agent.activity, self.agent.routing_label
        if self.agent.kind == "job" or not (rules.ceiling or self._role.ceiling):  # maestro itself routed a job
            return
        tier, note = rules.get_weakest_tier(interval.model), ""
        if not (ceiling := self._find_exceeded_ceiling(interval.model, self.tickets, label)):
            named_areas = find_areas_in_label(rules, label)
            # An agent that edits nothing may be reviewing text in its prompt.
            is_label_disproved = activity.has_writes and not activity.may_access_floors
            areas = [area for area in named_areas if not (is_label_disproved and rules.paths.get(area))]
            areas += [ticket["area"] for ticket in self.tickets if "area" in ticket and activity.may_access_floors]
            labels = ["", *(f"area {area}" for area in areas)]
            ceilings = [self._find_exceeded_ceiling(interval.model, self.unedited_tickets, text) for text in labels]
            ceiling = rules.select_strongest(filter(None, ceilings)) if all(ceilings) else None
            if ceiling and self._find_exceeded_ceiling(interval.model, self.tickets, ""):
                note = f"; its label names the {named_areas[0]} area, but it read and edited only other files"
            elif ceiling and self.tickets:
                note = f"; an agent had written the tier or area of {self.tickets[0]['id']}"
        if ceiling:
            message = f"ran on {tier}, above {ceiling}, the max for this work{note}"
            yield PolicyViolation("ceiling", interval.time, tier, ceiling, message)

    def _find_exceeded_ceiling(self, model: str, tickets: list[TicketFields], label: str) -> str | None:
        rules, tier = self.rules, self.rules.get_weakest_tier(model)
        # A ceiling limits the tier that a call names, and not the tier that the policy itself gives the role.
        default_route = resolve_dispatch_route(rules, self._role, None, tickets, False, label)
        is_from_policy = not default_route.ceiling_violation and not rules.is_below(default_route.model, tier)
        ceiling = resolve_dispatch_route(rules, self._role, model, tickets, label=label).ceiling
        return ceiling if rules.is_below(ceiling, tier) and not is_from_policy else None

    def _check_model_id(self, dispatch: DispatchCall) -> Iterator[PolicyViolation]:
        if (model := dispatch.model_id) is None:
            return
        rules, time, label = self.rules, self.agent.start_time, self.agent.routing_label
        tier = dispatch.model_tier or rules.get_tier(model)
        floor = resolve_dispatch_route(rules, self._role, dispatch.named_model, self.tickets, label=label).floor
        if rules.is_forbidden(model):
            yield PolicyViolation("forbidden", time, tier, None, f"ran on {model}, which model.forbid rules out")
        elif rules.is_below(tier, floor):
            yield PolicyViolation("floor", time, tier, floor, f"ran on {model}, which ranks as {tier}, below {floor}")

    def _is_tier_inherited(self, dispatch: DispatchCall, tier: str | None) -> bool:
        """Whether neither `dispatch` nor the agent file selected `tier`."""
        get_tier, declared_model = self.rules.get_tier, self.definition.declared_model if self.definition else INHERIT
        if tier in (get_tier(dispatch.named_model), get_tier(declared_model)):
            return False
        if dispatch.named_model:
            return get_tier(dispatch.named_model) is not None
        if self.definition and declared_model == INHERIT and dispatch.caller_tier is None:
            return True
        # A file since deleted or edited may have declared `tier`, so it counts only if it equals the caller's.
        return declared_model is None or get_tier(dispatch.caller_tier) == tier

    def _check_inherited_tier(self, dispatch: DispatchCall, interval: ModelInterval) -> Iterator[PolicyViolation]:
        rules, tier, label = self.rules, self.rules.get_weakest_tier(interval.model), self.agent.routing_label
        route = resolve_dispatch_route(rules, self._role, dispatch.named_model, self.tickets, label=label)
        # No hook can send a workflow's computed call to the delegate, so the policy gives it the default.
        uses_default = route.delegated and self.agent.kind == "workflow"
        expected = resolve_default_model(rules, self._role) if uses_default else route.model
        if rules.get_rank(tier) <= rules.get_rank(expected) <= rules.get_rank(interval.model):
            return  # several tiers may share one model
        source = "its caller" if rules.get_weakest_tier(dispatch.caller_tier) == tier else "a default"
        named = dispatch.named_model
        description = f"ran on {tier}, though {named} was named" if named else f"inherited {tier} from {source}"
        message = f"{description}; the policy gives {expected}: {route.decisive_reason}"
        yield PolicyViolation("inherited", interval.time, tier, rules.get_tier(expected), message)

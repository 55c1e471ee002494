"""Evaluate each agent of a project: its most severe violation, and the cost that it saved or wasted."""

import os
from functools import cache

from msgspec.structs import replace

from maestro_gen.execution.jobs.costs import UNKNOWN_MODEL
from maestro_gen.portable.common.policy_rules import TIERS, PolicyRules
from maestro_gen.portable.guard.agent_definitions import AgentDefinition
from maestro_gen.portable.guard.interface import EXEMPT_VARIABLE
from maestro_gen.support import client_registry

from .activity import ProjectScan, load_transcript_reader
from .model import UNRANKED, AgentFinding, AuditedAgent, PolicyViolation, PricedBatch
from .tickets import TicketLookup
from .violations import RoutingAudit

_KINDS_BY_SEVERITY = ("forbidden", "floor", "changed", "inherited", "ceiling")


def is_exempt_from_floors(agent: AuditedAgent) -> bool:
    return agent.kind == "main" and os.environ.get(EXEMPT_VARIABLE) == "1"


class AgentEvaluator:
    def __init__(
        self,
        scan: ProjectScan,
        board: TicketLookup | None,
        agents: list[AuditedAgent],
        breaches: list[tuple[AuditedAgent, PolicyViolation]],
    ) -> None:
        self._scan, self._board, self._get_definition = scan, board, cache(self._find_definition)
        self._breach_keys = {(agent.client, agent.id, breach.path) for agent, breach in breaches}
        pairs = [(agent.client, batch) for agent in agents for batch in agent.activity.batches]
        pairs.sort(key=lambda pair: pair[1].requests.end_time)
        self._last_models = {(client, item.tier): item.model for client, item in pairs if item.model != UNKNOWN_MODEL}

    def evaluate_agent(self, agent: AuditedAgent) -> AgentFinding:
        rules = agent.timeline.find_rules((agent.dispatch and agent.dispatch.time) or agent.start_time)
        is_judged = rules is not None and agent.start_time >= self._scan.since
        write, violations = agent.activity.floor_violation, []
        if write and not is_exempt_from_floors(agent) and (agent.client, agent.id, write.path) not in self._breach_keys:
            violations.append(write)
        if rules and is_judged and agent.kind != "main":
            violations += self._check_routing(rules, agent)
        if tickets := self._board and self._board.find_current_tickets(agent):
            agent = replace(agent, ticket=tickets[0]["id"])
        tier = (rules or self._scan.policies.latest).get_weakest_tier(agent.activity.intervals[0].model) or UNRANKED
        worst = min(violations, key=lambda item: (_KINDS_BY_SEVERITY.index(item.kind), item.time), default=None)
        saved = self._estimate_extra_cost(agent.activity.batches, agent.dispatch.caller_model) if agent.dispatch else 0
        wasted = self._estimate_waste(rules, agent, violations) if rules else 0
        return AgentFinding(agent, tier, is_judged, worst, self._scan.scope.root, saved, wasted)

    def _check_routing(self, rules: PolicyRules, agent: AuditedAgent) -> list[PolicyViolation]:
        definition = self._get_definition(rules, agent.client, agent.role)
        tickets = self._board.find_tickets(agent) if self._board else []
        unedited_tickets = self._board.revert_agent_edits(agent, tickets) if tickets and self._board else []
        violations = list(RoutingAudit(rules, agent, definition, tickets, unedited_tickets).iter_violations())
        if violations and agent.role in self._scan.policies.latest.roles and agent.role not in rules.roles:
            # It became a role only later. Its agent file at the time is unknown, so check it without one.
            return list(RoutingAudit(rules, agent, None, tickets, unedited_tickets).iter_violations())
        return violations

    def _find_definition(self, rules: PolicyRules, client: str, role: str) -> AgentDefinition | None:
        # A job may have run on a client without agent files. Its role then comes from the policy, if at all.
        if client not in (spec.name for spec in client_registry.list_targets()):
            client = client_registry.get_role_format_spec().name
        try:
            return client_registry.load_guard_adapter(client).find_agent(rules, self._scan.scope.root, role)
        except ValueError, LookupError, TypeError, AttributeError:  # the client's plugin list is malformed
            return None

    def _estimate_waste(self, rules: PolicyRules, agent: AuditedAgent, violations: list[PolicyViolation]) -> int:
        """The cost above the weakest tier that `violations` expect. An agent below a floor wastes nothing."""
        if not violations or any(violation.kind == "floor" for violation in violations):
            return 0
        tiers = [item.expected or rules.find_nearest_allowed_tier(item.tier or rules.default) for item in violations]
        tier = min(tiers, key=rules.get_rank)
        batches = [item for item in agent.activity.batches if item.tier in TIERS and rules.is_below(tier, item.tier)]
        return max(-self._estimate_extra_cost(batches, self._find_tier_model(rules, agent.client, tier)), 0)

    def _find_tier_model(self, rules: PolicyRules, client: str, tier: str) -> str | None:
        """The model id to price `tier` by, or None if a tier is only an effort in `client`."""
        spec, ids = client_registry.get_spec(client), rules.ids.get(client, {})
        if tier in ids and ids[tier] not in spec.default_ids.values():  # an alias has no price
            return ids[tier]
        tier = next((alias_tier for alias_tier, alias in spec.default_ids.items() if alias == ids.get(tier)), tier)
        defaults = load_transcript_reader(client).TIER_MODELS if spec.config_directory else {}
        return self._last_models.get((client, tier), defaults[tier]) if tier in defaults else None

    def _estimate_extra_cost(self, batches: list[PricedBatch], model: str | None) -> int:
        """How much more `batches` would have cost on `model`, assuming the same tokens. Negative if it is cheaper."""
        extra_cost = 0
        for batch in batches:
            if model and model != batch.model and batch.cost is not None:
                cost = batch.requests.calculate_cost(self._scan.prices, model)
                extra_cost += 0 if cost is None else cost - batch.cost
        return extra_cost

"""`maestro ticket list`: each ticket's status, tier, cost and blockers."""

import msgspec

from maestro_gen.compiler.policy.model import Policy
from maestro_gen.compiler.sources.board import BoardTicket, normalize_name
from maestro_gen.execution.board.plan import resolve_plan_entry
from maestro_gen.execution.board.validation import BoardValidator
from maestro_gen.execution.board.view import BoardView, TicketBlocker, find_blockers, to_routing_fields
from maestro_gen.execution.jobs.costs import JobCost, read_ticket_costs
from maestro_gen.portable.common.policy_rules import GENERAL_ROLE
from maestro_gen.portable.routing.router import ModelRoute, resolve_route
from maestro_gen.support.console import sanitize_line

_MAX_SHOWN_BLOCKERS = 4


class TicketListRow(msgspec.Struct, frozen=True):
    ticket: BoardTicket
    route: ModelRoute
    cost: JobCost | None  # None if no job has run for it
    blockers: list[TicketBlocker]
    is_valid: bool

    @property
    def raised_by(self) -> str | None:
        """The floor that raised the ticket's tier, if any."""
        reason = self.route.decisive_reason
        return reason if f"raised to {self.route.model}, {reason}" in self.route.reasons else None

    def to_json(self) -> dict[str, object]:
        cost = self.cost or JobCost()
        return {
            **{key: getattr(self.ticket, key) for key in ("id", "name", "status", "area", "priority")},
            "tier": self.route.tier,
            "model": self.route.model,
            "raisedBy": self.raised_by,
            "ready": self.is_valid and not self.blockers,
            "waitsFor": msgspec.to_builtins(self.blockers),
            "cost": cost.known_usd,
            "unpriced": cost.unpriced,
        }

    def format_cells(self) -> list[str]:
        ticket, tier = self.ticket, (self.route.tier or self.route.model) + ("*" if self.raised_by else "")
        cells = (ticket.id, ticket.status, tier, str(self.cost or "-"), self._format_blockers(), ticket.name or "")
        return list(map(sanitize_line, cells))

    def _format_blockers(self) -> str:
        if not self.is_valid:
            return "a fix"
        if self.ticket.status == "done" or TicketBlocker("status", "archived") in self.blockers:
            return "-"
        shown = (blocker for blocker in self.blockers if blocker.key != "status")
        names = [item.value if item.key == "depends_on" else f"gate: {item.value or 'a person'}" for item in shown]
        if len(names) > _MAX_SHOWN_BLOCKERS:
            names[_MAX_SHOWN_BLOCKERS - 1 :] = [f"{len(names) - _MAX_SHOWN_BLOCKERS + 1:,} more"]
        return ", ".join(names) or ("-" if self.blockers else "ready")


def list_ticket_rows(view: BoardView, policy: Policy, *, include_archive: bool) -> list[TicketListRow]:
    """List the tickets in board order, followed by the archived ones."""
    validator, costs, rows = BoardValidator(view, policy), read_ticket_costs(policy.root, policy.config.prices), []
    for file in (view.live, view.archive) if include_archive else (view.live,):
        for index, ticket in file.tickets.items():
            has_errors = file is view.live and any(validator.find_ticket_errors(ticket))
            route = _route_build_stage(policy, ticket, [] if has_errors or file is view.archive else ticket.agent_plan)
            cost, is_valid = costs.get(normalize_name(ticket.id)), not has_errors and index not in file.invalid_indexes
            rows.append(TicketListRow(ticket, route, cost, find_blockers(view, ticket), is_valid))
    return rows


def _route_build_stage(policy: Policy, ticket: BoardTicket, plan: list[str]) -> ModelRoute:
    """Return the route of the strongest builder in `plan`. Planners and gates have tiers of their own."""
    roles = (resolve_plan_entry(policy, entry, ticket.dev_runtime) for entry in plan)
    builders = [role.routing_role for role in roles if role and role.stage == "build"] or [GENERAL_ROLE]
    routes = (resolve_route(policy.rules, builder, None, to_routing_fields(ticket)) for builder in builders)
    return max(routes, key=lambda route: policy.rules.get_rank(route.model))

"""Validate a board against the policy."""

from collections.abc import Iterator

from maestro_gen.compiler.policy.model import Policy
from maestro_gen.compiler.sources import board
from maestro_gen.compiler.sources.board import ARCHIVE_PATH, BoardFile, BoardTicket, normalize_name
from maestro_gen.portable.common.policy_rules import GENERAL_ROLE, TIERS, RoutingRole
from maestro_gen.portable.routing.router import GATE_FLOOR, resolve_route
from maestro_gen.support.diagnostics import Diagnostic, InputError, find_closest_name, suggest_known_name
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.graphs import find_cycles

from .plan import list_plan_names, resolve_plan_entry
from .view import BoardView, index_roles_by_code, to_routing_fields

_GATE_ROLE = RoutingRole("a gate", "gate", GATE_FLOOR)
_MAX_COMPARISONS = 200_000  # of names, for all suggestions together, so that many errors don't take quadratic time
_MAX_CYCLE_IDS = 20  # in a message

type TicketFault = tuple[str, str, str, str]  # the diagnostic code, the ticket's key, the description and the fix


def validate_board(disk: DiskView, policy: Policy) -> list[Diagnostic]:
    try:
        return BoardValidator(BoardView(disk), policy).collect_diagnostics()
    except InputError as error:
        return list(error.diagnostics)


class BoardValidator:
    def __init__(self, view: BoardView, policy: Policy) -> None:
        self._view, self._policy, self._rules = view, policy, policy.rules
        self._roles = index_roles_by_code(policy)
        self._ticket_ids = view.list_ticket_ids()
        self._plan_names = [*list_plan_names(policy), board.MERGE_STEP]
        self._epic_ids = [epic.id for file in (view.live, view.archive) for epic in file.epics.values()]
        self._normalized_epic_ids = set(map(normalize_name, self._epic_ids))
        self._comparison_count = 0

    def collect_diagnostics(self, *, warnings: bool = True) -> list[Diagnostic]:
        """Return the errors, and the warnings if `warnings`, in file order."""
        live, archive = self._view.live, self._view.archive
        diagnostics = [*live.document.diagnostics, *archive.document.diagnostics]
        diagnostics += [*self._check_unique_ids(live), *self._check_unique_ids(archive), *self._check_cycles()]
        for index, ticket in live.tickets.items():
            faults = [(fault, False) for fault in self.find_ticket_errors(ticket)]
            if warnings and ticket.status != "done":
                faults += [(fault, True) for fault in self.find_ticket_warnings(ticket)]
            for (code, key, description, fix), is_warning in faults:
                keys, description = ("tickets", index, key), f"{ticket.id} {description}"
                diagnostics.append(live.document.make_diagnostic(code, keys, description, fix, is_warning))
        diagnostics = [diagnostic for diagnostic in diagnostics if warnings or not diagnostic.is_warning]
        return sorted(diagnostics, key=lambda diagnostic: (diagnostic.path == ARCHIVE_PATH, diagnostic.line or 0))

    def _suggest_fix(self, name: str, known_names: list[str], default_fix: str) -> str:
        self._comparison_count += len(known_names)
        closest_name = find_closest_name(name, known_names) if self._comparison_count <= _MAX_COMPARISONS else None
        return f'did you mean "{closest_name}"?' if closest_name else default_fix

    def _check_unique_ids(self, file: BoardFile) -> Iterator[Diagnostic]:
        fix = "change one of them"
        for index, ticket in file.tickets.items():
            first_file, first_index = self._view.locate_ticket(ticket.id)
            if (first_file, first_index) != (file, index):
                location = first_file.document.format_location(("tickets", first_index, "id"))
                description = f"{ticket.id} is a duplicate id ({location})"
                yield file.document.make_diagnostic("duplicate-ticket-id", ("tickets", index, "id"), description, fix)
        epic_indexes: dict[str, int] = {}  # per file, since the archive repeats the epics of its tickets
        for index, epic in file.epics.items():
            if epic_indexes.setdefault(normalize_name(epic.id), index) != index:
                description = f"{epic.id} is a duplicate epic id"
                yield file.document.make_diagnostic("duplicate-epic-id", ("epics", index, "id"), description, fix)

    def _check_cycles(self) -> Iterator[Diagnostic]:
        for cycle in find_cycles(self._view.build_dependency_graph()):
            ids = [self._view.get_ticket(ticket_id).id for ticket_id in (*cycle, cycle[0])]
            if len(ids) > _MAX_CYCLE_IDS:
                ids[_MAX_CYCLE_IDS - 2 : -2] = [f"({len(ids) - _MAX_CYCLE_IDS:,} more)"]
            description = f"these tickets form a dependency cycle: {' -> '.join(ids)}"
            fix = "remove one of the dependencies"
            yield self._view.make_diagnostic("dependency-cycle", cycle[0], "depends_on", description, fix)

    def find_ticket_errors(self, ticket: BoardTicket) -> Iterator[TicketFault]:
        if not ticket.id.isprintable():
            yield "unprintable-name", "id", "has an unprintable character in its id", "remove it"
        if ticket.status in board.ARCHIVE_ONLY_STATUSES:
            description = f"is {ticket.status}, a status that is only for the archive"
            yield "archive-only-status", "status", description, f"move the ticket to {ARCHIVE_PATH}"
        for ticket_id in ticket.depends_on:
            if not self._view.has_ticket(ticket_id):
                fix = self._suggest_fix(ticket_id, self._ticket_ids, "remove it")
                yield "unknown-ticket", "depends_on", f'depends on the unknown ticket "{ticket_id}"', fix
        if ticket.epic_id and normalize_name(ticket.epic_id) not in self._normalized_epic_ids:
            fix = self._suggest_fix(ticket.epic_id, self._epic_ids, "add it to epics")
            yield "unknown-epic", "epicId", f'names the unknown epic "{ticket.epic_id}"', fix
        for entry in ticket.agent_plan:
            yield from self._check_plan_entry(entry)
        for key, model in ticket.models.items():
            # The other keys accept any model id, so only a near miss of a tier is an error there.
            if self._rules.is_misspelled(model) and (key == "model" or find_closest_name(model, TIERS, 0.75)):
                yield "unknown-tier", key, f'names the unknown tier "{model}"', suggest_known_name(model, TIERS)
            elif model.startswith("-") or not model.isprintable():
                fix = "write a tier or the runtime's own id"
                yield "invalid-model-id", key, f"names {model!r}, which is not a model id", fix

    def _check_plan_entry(self, entry: str) -> Iterator[TicketFault]:
        try:
            if normalize_name(entry) != board.MERGE_STEP and not resolve_plan_entry(self._policy, entry):
                fix = "use the `code` of a role in maestro/agents/, or the `name` in an agent file of your own"
                fix = self._suggest_fix(entry, self._plan_names, fix)
                yield "unknown-role", "agent_plan", f'names the unknown role "{entry}"', fix
        except InputError as error:
            cause = error.diagnostics[0]
            description = f'names "{entry}", whose file can\'t be read ({cause.path}: {cause.description})'
            yield "invalid-agent-file", "agent_plan", description, cause.fix

    def find_ticket_warnings(self, ticket: BoardTicket) -> Iterator[TicketFault]:
        rules, project, gates = self._rules, self._policy.config.project, self._policy.config.human_gates
        if ticket.area and not project.find_area(ticket.area):
            description = f'names the area "{ticket.area}", which is not in project.areas, so no floor applies'
            yield "unknown-area", "area", description, self._suggest_fix(ticket.area, project.areas, "add it there")
        if isinstance(gate := ticket.human_gate, str) and normalize_name(gate) not in map(normalize_name, gates):
            description = f'names the human gate "{gate}", which is not in humanGates'
            yield "unknown-human-gate", "human_gate", description, self._suggest_fix(gate, gates, "add it there")

        area = project.find_area(ticket.area)
        floor = rules.floors.get(area or "")
        for key, model in ticket.models.items():
            if rules.is_forbidden(model):
                description = f"names {model}, which model.forbid forbids: {self._describe_route(ticket, key)}"
                yield "forbidden-tier", key, description, "name another tier"
            elif rules.is_below(model, floor):
                description = f"names {model}, below the floor of the {area} area: {self._describe_route(ticket, key)}"
                yield "tier-below-floor", key, description, f"name {floor} or stronger"
            elif floor and not rules.get_tier(model) and key != "model":
                reason = f"which has no rank, so `run` refuses it under the floor of the {area} area"
                yield "unranked-model", key, f"names {model}, {reason}", "give it one in model.ranks"
            elif key == "reviewer_model" and rules.is_below(model, GATE_FLOOR):
                route = self._describe_route(ticket, key)
                description = f"names {model} for its gates, which never run below {GATE_FLOOR}: {route}"
                yield "tier-below-gate-floor", key, description, f"name {GATE_FLOOR} or stronger"
            elif key == "model" and rules.is_below(model, GATE_FLOOR) and self._has_gate_without_model(ticket):
                route = self._describe_route(ticket, "reviewer_model")
                description = f"names {model} and plans a gate, which never runs below {GATE_FLOOR}: {route}"
                yield "tier-below-gate-floor", key, description, "set its reviewer_model"

    def _has_gate_without_model(self, ticket: BoardTicket) -> bool:
        roles = (self._roles.get(normalize_name(entry)) for entry in ticket.agent_plan)
        return not ticket.reviewer_model and any(role and role.stage == "gate" for role in roles)

    def _describe_route(self, ticket: BoardTicket, model_key: str) -> str:
        fields = to_routing_fields(ticket) | ({"dev_model": None} if model_key == "model" else {})
        route = resolve_route(self._rules, _GATE_ROLE if model_key == "reviewer_model" else GENERAL_ROLE, None, fields)
        return f"it will run on {self._rules.format_delegate_name() if route.delegated else route.model}"

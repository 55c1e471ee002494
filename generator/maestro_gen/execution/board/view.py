"""Look up tickets in the board and its archive, and decide which can start and in what order."""

import math
import re
from typing import Any, Literal

import msgspec

from maestro_gen.compiler.sources.board import ARCHIVE_PATH, BoardFile, BoardTicket, normalize_name
from maestro_gen.portable.routing.tickets import BOARD_PATH
from maestro_gen.support.diagnostics import Diagnostic, DiagnosticList, InputError, suggest_known_name
from maestro_gen.support.filesystem.disk_view import DiskView
lazy from maestro_gen.compiler.policy.model import Policy
lazy from maestro_gen.compiler.sources.roles import RoleSource

_PRIORITY_RANKS = {"critical": 0, "urgent": 0, "highest": 0, "high": 1, "medium": 2, "normal": 2, "low": 3, "lowest": 4}


class BoardView:
    """The board and its archive. Lookups ignore the case of an id."""

    def __init__(self, disk: DiskView) -> None:
        self.root, diagnostics = disk.root, DiagnosticList()
        with diagnostics:
            self.live = BoardFile(disk, BOARD_PATH)
        with diagnostics:
            self.archive = BoardFile(disk, ARCHIVE_PATH)
        diagnostics.raise_if_errors()
        self.locations: dict[str, tuple[BoardFile, int]] = {}  # normalized id -> file and index of its first occurrence
        for file in (self.live, self.archive):
            for index, ticket in file.tickets.items():
                self.locations.setdefault(normalize_name(ticket.id), (file, index))

    def has_ticket(self, ticket_id: str) -> bool:
        return normalize_name(ticket_id) in self.locations

    def locate_ticket(self, ticket_id: str) -> tuple[BoardFile, int]:
        if not self.has_ticket(ticket_id):
            fix = suggest_known_name(ticket_id, self.list_ticket_ids()) if self.locations else "add it there"
            raise InputError(Diagnostic("unknown-ticket", BOARD_PATH, None, f'has no ticket "{ticket_id}"', fix))
        return self.locations[normalize_name(ticket_id)]

    def get_ticket(self, ticket_id: str) -> BoardTicket:
        file, index = self.locate_ticket(ticket_id)
        return file.tickets[index]

    def get_valid_ticket(self, ticket_id: str) -> BoardTicket:
        """Like `get_ticket`, but raise on an error in either file, since it may hide a field of this ticket."""
        DiagnosticList([*self.live.document.diagnostics, *self.archive.document.diagnostics]).raise_if_errors()
        return self.get_ticket(ticket_id)

    def list_ticket_ids(self) -> list[str]:
        return [file.tickets[index].id for file, index in self.locations.values()]

    def make_diagnostic(self, code: str, ticket_id: str, key: str, description: str, fix: str) -> Diagnostic:
        file, index = self.locate_ticket(ticket_id)
        return file.document.make_diagnostic(code, ("tickets", index, key), description, fix)

    def build_dependency_graph(self) -> dict[str, list[str]]:
        """Map the id of each live ticket to the ids of its dependencies, all normalized."""
        tickets = self.live.tickets.values()
        return {normalize_name(ticket.id): list(map(normalize_name, ticket.depends_on)) for ticket in tickets}

    def find_unmet_dependencies(self, ticket: BoardTicket) -> list[BoardTicket]:
        """Find the dependencies that are neither done nor archived. An unknown one has the status backlog."""
        unmet = []
        for ticket_id in ticket.depends_on:
            file, index = self.locations.get(normalize_name(ticket_id), (None, 0))
            dependency = file.tickets[index] if file else BoardTicket(ticket_id, "backlog")
            if file is not self.archive and dependency.status != "done":
                unmet.append(dependency)
        return unmet


class TicketBlocker(msgspec.Struct, frozen=True):
    """One reason why a ticket can't start. `ticket list --json` prints these fields."""

    key: Literal["status", "human_gate", "depends_on"]
    value: str  # the status, the gate's name (empty if it has none), or the dependency's id


def find_blockers(view: BoardView, ticket: BoardTicket) -> list[TicketBlocker]:
    status = "archived" if view.locate_ticket(ticket.id)[0] is view.archive else ticket.status
    blockers = [] if status == "todo" else [TicketBlocker("status", status)]
    if gate := ticket.human_gate:
        blockers.append(TicketBlocker("human_gate", gate if isinstance(gate, str) else ""))
    return blockers + [TicketBlocker("depends_on", other.id) for other in view.find_unmet_dependencies(ticket)]


def sort_by_priority(view: BoardView) -> list[BoardTicket]:
    """Return the live tickets, most urgent first. Ties keep the board's order."""
    return sorted(view.live.tickets.values(), key=lambda ticket: _rank_priority(ticket.priority))


def _rank_priority(priority: str | float | None) -> float:
    """P0, 0 and critical rank 0. None and an unknown word rank last."""
    if not isinstance(priority, str):
        return math.inf if priority is None else priority
    number = re.match(r"p?[ -]?(\d+(?:\.\d+)?)", normalize_name(priority))
    return float(number[1]) if number else _PRIORITY_RANKS.get(normalize_name(priority), math.inf)


def to_routing_fields(ticket: BoardTicket) -> dict[str, Any]:
    return dict(msgspec.to_builtins(ticket))


def index_roles_by_code(policy: Policy) -> dict[str, RoleSource]:
    """Index the roles by normalized name and code. A ticket may also name a role that the roster excludes."""
    roles = [*policy.excluded_roles, *policy.roles]
    return {normalize_name(role.name): role for role in roles} | {normalize_name(role.code): role for role in roles}

"""Select the tickets of a run, determine whether each can start, and plan its stages."""

import shlex
from collections.abc import Container
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from maestro_gen.compiler.policy.model import Policy
from maestro_gen.compiler.sources.board import BoardTicket, normalize_name
from maestro_gen.execution.board.ids import get_run_directory
from maestro_gen.execution.board.validation import BoardValidator
from maestro_gen.execution.board.view import BoardView, find_blockers, sort_by_priority
from maestro_gen.execution.runner.git.working_tree import WorkingTree
from maestro_gen.execution.runner.git.workspace import has_saved_run
from maestro_gen.execution.runner.stages.routing import RoutedStage, get_test_command, route_ticket_stages
from maestro_gen.execution.runner.stages.shell_commands import list_ruling_tests
from maestro_gen.execution.runner.state import RunState, load_run_state
from maestro_gen.portable.routing.tickets import BOARD_PATH
from maestro_gen.support.diagnostics import Diagnostic, DiagnosticList, OperationError
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.layout import LOCAL_DIRECTORY

SELECTION_NAME = "all.json"  # in the local directory: the ticket ids of an unfinished `run --all`
_STATUS_FIXES = {
    "in-progress": "use --resume if its run has stopped",
    "review": "use --merge to merge it",
    "blocked": "set its status to todo, or use --resume",
}


class RunPlan(msgspec.Struct, frozen=True):
    ticket: BoardTicket
    stages: list[RoutedStage]
    test_cmd: str | None
    ruling_tests: list[str]
    resume: bool
    merge: bool

    def to_json(self) -> dict[str, Any]:
        stages = [stage.to_json() for stage in self.stages]
        return {"ticket": self.ticket.id, "stages": stages, "testCmd": self.test_cmd, "rulingTests": self.ruling_tests}


def plan_run(policy: Policy, ticket: BoardTicket, *, resume: bool, merge: bool) -> RunPlan:
    stages, ruling_tests = route_ticket_stages(policy, ticket), list_ruling_tests([policy], policy.root)
    return RunPlan(ticket, stages, get_test_command(policy, ticket), ruling_tests, resume, merge)


def load_valid_board(disk: DiskView, policy: Policy) -> BoardView:
    view = BoardView(disk)
    DiagnosticList(BoardValidator(view, policy).collect_diagnostics(warnings=False)).raise_if_errors()
    return view


def check_ticket_ready(view: BoardView, ticket: BoardTicket, resume: bool, merge: bool) -> None:
    if obstacles := _find_obstacles(view, ticket, resume, merge):
        raise OperationError(*obstacles)


def _find_obstacles(
    view: BoardView, ticket: BoardTicket, resume: bool, merge: bool, merged_ids: Container[str] = ()
) -> list[Diagnostic]:
    """Return the reasons why `ticket` can't start, assuming that the tickets in `merged_ids` are merged."""
    resumable_statuses = ["in-progress", "blocked", "review"] if resume else ["review"] if merge else []
    obstacles = []
    for blocker in find_blockers(view, ticket):
        key, value = blocker.key, blocker.value
        if key == "human_gate":
            code, description = "human-gate", "waits for the human gate" + (f' "{value}"' if value else "")
            fix = "have that person remove its human_gate"
        elif key == "depends_on":
            if value in merged_ids:
                continue
            status = next(other.status for other in view.find_unmet_dependencies(ticket) if other.id == value)
            code, description = "unmet-dependency", f"depends on {value}, which is {status}"
            merge_fix = f"merge that one first: `maestro run {shlex.quote(value)} --merge`"
            fix = merge_fix if status == "review" else "finish that one first"
        elif value == "archived":
            code, description, fix = "ticket-archived", "is in the archive", "move it back to the board to run it again"
        elif value in resumable_statuses:
            if has_saved_run(view.root, ticket):
                continue
            code, description = "missing-saved-run", f"is {value}, but this checkout has no run of it to resume"
            fix = "set its status to todo, and run it"
        else:
            code, description = "ticket-not-todo", f"is {value}, not todo"
            fix = _STATUS_FIXES.get(value, "set its status to todo")
        obstacles.append(view.make_diagnostic(code, ticket.id, key, f"{ticket.id} {description}", fix))
    return obstacles


class TicketSelection(msgspec.Struct, frozen=True):
    ids: list[str]  # in priority order
    is_all: bool
    resume: bool
    merge: bool

    def get_tickets(self, view: BoardView) -> list[BoardTicket]:
        return [view.get_ticket(ticket_id) for ticket_id in self.ids if normalize_name(ticket_id) in view.locations]

    def list_unfinished_tickets(self, view: BoardView) -> list[BoardTicket]:
        tickets = [ticket for ticket in self.get_tickets(view) if view.locate_ticket(ticket.id)[0] is not view.archive]
        return [ticket for ticket in tickets if ticket.status != "done" and (self.merge or ticket.status != "review")]

    def find_obstacle(self, view: BoardView, ticket: BoardTicket, merged_ids: Container[str] = ()) -> Diagnostic | None:
        """A blocked ticket needs the user, so resuming a selection never retries it."""
        if ticket.status != "blocked":
            return next(iter(_find_obstacles(view, ticket, self.resume, self.merge, merged_ids)), None)
        description = ": ".join(filter(None, (f"{ticket.id} is blocked", ticket.blocked_reason)))
        fix = f"`maestro run {shlex.quote(ticket.id)} --resume` continues it"
        return view.make_diagnostic("ticket-blocked", ticket.id, "status", description, fix)

    def is_required(self, ticket: BoardTicket) -> bool:
        """Return whether the run fails if `ticket` can't start. Under --all, a todo ticket may keep waiting."""
        return not self.is_all or ticket.status != "todo"

    def get_target_branch(self, view: BoardView) -> str | None:
        """Return the branch that all tickets start from and merge into. A resumed run keeps its original one."""
        for ticket in self.get_tickets(view) if self.resume else ():
            if state := _load_unfinished_run(view.root, ticket, self.merge):
                return state.target_branch
        return WorkingTree(view.root).get_current_branch()


def select_named_tickets(view: BoardView, names: list[str], resume: bool, merge: bool) -> TicketSelection:
    return TicketSelection(list(dict.fromkeys(view.get_ticket(name).id for name in names)), False, resume, merge)


def select_all_tickets(root: str, view: BoardView, resume: bool, merge: bool) -> TicketSelection:
    """Select the todo tickets and this checkout's unfinished ones. `resume` adds the earlier ones, for --budget."""
    saved_ids: list[str] = []
    if resume:
        with suppress(FileNotFoundError, msgspec.DecodeError):
            saved_ids = msgspec.json.decode(Path(root, LOCAL_DIRECTORY, SELECTION_NAME).read_bytes(), type=list[str])
    open_ids = [t.id for t in sort_by_priority(view) if t.status == "todo" or _load_unfinished_run(root, t, merge)]
    return TicketSelection([name for name in saved_ids if name not in open_ids] + open_ids, True, resume, merge)


def select_next_ticket(root: str, view: BoardView, resume: bool, merge: bool) -> BoardTicket:
    """With `resume`, a ticket whose run has stopped precedes a new one."""
    tickets = sort_by_priority(view)
    stopped = [ticket for ticket in tickets if resume and _load_unfinished_run(root, ticket, merge)]
    for ticket in (*stopped, *(ticket for ticket in tickets if ticket.status == "todo")):
        if not _find_obstacles(view, ticket, resume, merge):
            return ticket
    fix = "`maestro ticket list` shows what each waits for"
    raise OperationError(Diagnostic("no-ready-ticket", BOARD_PATH, None, "has no ticket that is ready", fix))


def _load_unfinished_run(root: str, ticket: BoardTicket, merge: bool) -> RunState | None:
    """A ticket without a saved run belongs to another checkout."""
    is_unfinished = ticket.status == "in-progress" or (merge and ticket.status == "review")
    return load_run_state(get_run_directory(root, ticket.id)) if is_unfinished else None


class TicketForecast(msgspec.Struct, frozen=True):
    plan: RunPlan  # without stages if they can't be routed
    dependency_ids: list[str]
    diagnostic: Diagnostic | None  # why it would not run
    failed: bool

    def to_json(self) -> dict[str, Any]:
        reason = self.diagnostic and self.diagnostic.description
        return self.plan.to_json() | {"after": self.dependency_ids, "reason": reason}


def forecast_tickets(policy: Policy, view: BoardView, selection: TicketSelection) -> list[TicketForecast]:
    """List the tickets in the order in which they would start if each passed, then those that would not start."""
    waiting, started = selection.list_unfinished_tickets(view), dict[str, BoardTicket]()
    merged_ids: Container[str] = started if selection.merge else ()
    while ready := next((ticket for ticket in waiting if not selection.find_obstacle(view, ticket, merged_ids)), None):
        waiting.remove(ready)
        started[ready.id] = ready
    forecasts = []
    for ticket in (*started.values(), *waiting):
        obstacle = selection.find_obstacle(view, ticket, merged_ids)
        failed = bool(obstacle) and selection.is_required(ticket)
        try:
            plan = plan_run(policy, ticket, resume=selection.resume, merge=selection.merge)
        except OperationError as error:
            plan, obstacle, failed = RunPlan(ticket, [], None, [], False, False), error.diagnostics[0], True
        dependency_ids = [other.id for other in view.find_unmet_dependencies(ticket)]
        forecasts.append(TicketForecast(plan, dependency_ids, obstacle, failed))
    return forecasts

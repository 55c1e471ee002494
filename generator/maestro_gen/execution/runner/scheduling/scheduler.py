"""Run several tickets in worker processes, starting each once its dependencies are merged."""

import shlex
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from maestro_gen.compiler.policy.model import Policy
from maestro_gen.compiler.sources.board import BoardTicket, normalize_name
from maestro_gen.execution.board import store
from maestro_gen.execution.board.ids import get_run_directory
from maestro_gen.execution.board.view import BoardView
from maestro_gen.execution.jobs.costs import BudgetLimit, CostBudget, JobCost, OverBudgetError, read_ticket_costs
from maestro_gen.execution.jobs.process import install_stop_handlers
from maestro_gen.execution.runner.git.workspace import acquire_run_lock
from maestro_gen.execution.runner.progress import print_progress
from maestro_gen.execution.runner.state import load_run_state
from maestro_gen.portable.routing.tickets import BOARD_PATH
from maestro_gen.support.diagnostics import Diagnostic, InputError
from maestro_gen.support.filesystem import atomic, disk_view

from .selection import SELECTION_NAME, TicketSelection, load_valid_board
from .worker import TicketWorker, WorkerRequest, WorkerResult

_POLL_SECONDS = 0.1


class TicketProgress(msgspec.Struct):
    ticket_id: str
    status: str
    stage: str | None = None  # the role that is running
    tier: str | None = None
    seconds: float = 0  # in this run
    cost: JobCost = JobCost()
    diagnostic: Diagnostic | None = None  # why it is not finished
    failed: bool = False
    details: dict[str, Any] = {}

    def to_json(self) -> dict[str, Any]:
        reason, cost = self.diagnostic and self.diagnostic.description, self.cost.known_usd
        return {"ticket": self.ticket_id, **self.details, "status": self.status, "reason": reason, "cost": cost}


class TicketScheduler:
    def __init__(
        self, policy: Policy, view: BoardView, selection: TicketSelection, max_workers: int, budget_usd: float | None
    ) -> None:
        self.interrupted = False
        self.board_errors: list[Diagnostic] = []  # while there are any, no ticket starts
        self._policy, self._root, self._selection, self._max_workers = policy, policy.root, selection, max_workers
        self._limit = BudgetLimit("--budget", budget_usd, selection.ids) if budget_usd else None
        self._target_branch = selection.get_target_branch(view)
        self._view = view  # the last valid version of the board
        self._workers: dict[str, TicketWorker] = {}
        self._rows = {ticket.id: TicketProgress(ticket.id, ticket.status) for ticket in selection.get_tickets(view)}
        self._pending_ids = set(self._rows)

    def run_tickets(self, redraw: Callable[[], None]) -> list[TicketProgress]:
        # A flag, since an exception could be raised between starting a worker and recording it.
        install_stop_handlers(lambda *_: setattr(self, "interrupted", True))
        if not self._selection.is_all:
            return self._run_workers(redraw)
        # Two runs of --all would race for the tickets, and overwrite each other's saved selection.
        path = f"{disk_view.ensure_local_directory(self._root)}/{SELECTION_NAME}"
        description, fix = "is already running in this checkout", "let it finish; --jobs runs more tickets at once"
        with acquire_run_lock(f"{path}.lock", Diagnostic("run-all-in-progress", "run --all", None, description, fix)):
            atomic.write_file(path, msgspec.json.encode(self._selection.ids))
            rows = self._run_workers(redraw)
            is_resumable = any(row.failed and row.status != "blocked" for row in rows)
            if not (self.interrupted or self.board_errors or is_resumable):
                Path(path).unlink(missing_ok=True)
            return rows

    def get_progress(self) -> list[TicketProgress]:
        costs = read_ticket_costs(self._root, self._policy.config.prices)
        for ticket_id, row in self._rows.items():
            row.cost, row.stage, row.tier = costs.get(normalize_name(ticket_id), JobCost()), None, None
            if worker := self._workers.get(ticket_id):
                row.seconds = time.monotonic() - worker.start_time
                if (state := load_run_state(get_run_directory(self._root, ticket_id))) and state.writer:
                    row.stage, row.tier = state.writer.role, state.writer.tier
                elif state and not state.queue and self._selection.merge:
                    row.stage = "merge"
        return list(self._rows.values())

    def _run_workers(self, redraw: Callable[[], None]) -> list[TicketProgress]:
        try:
            self._start_ready_tickets()
            while self._workers and not self.interrupted:
                redraw()
                if self._poll_workers() and not self.interrupted:
                    self._start_ready_tickets()
        finally:
            for worker in self._workers.values():
                worker.stop()
            while self._workers:
                self._poll_workers()
        for ticket in self._reload_pending_tickets():
            self._rows[ticket.id].diagnostic = self._selection.find_obstacle(self._view, ticket)
            self._rows[ticket.id].failed = self._selection.is_required(ticket)
        return self.get_progress()

    def _reload_pending_tickets(self) -> list[BoardTicket]:
        """The user may edit the board during the run. An error in it must not stop the running tickets."""
        try:
            with store.lock_board(self._root) as disk:
                self._view, self.board_errors = load_valid_board(disk, self._policy), []
        except InputError as error:
            self.board_errors = list(error.diagnostics)
            return []
        for ticket_id, row in self._rows.items():
            if ticket_id not in self._workers and normalize_name(ticket_id) in self._view.locations:
                row.status = self._view.get_ticket(ticket_id).status
        return [t for t in self._selection.list_unfinished_tickets(self._view) if t.id in self._pending_ids]

    def _start_ready_tickets(self) -> None:
        # Started tickets come first, so that the budget is not spread over more tickets than it can finish.
        for ticket in sorted(self._reload_pending_tickets(), key=lambda ticket: ticket.status == "todo"):
            if len(self._workers) >= self._max_workers or self._selection.find_obstacle(self._view, ticket):
                continue
            self._pending_ids.remove(ticket.id)
            row = self._rows[ticket.id]
            try:
                if self._limit and ticket.status == "todo":
                    CostBudget(self._root, self._policy.config.prices, [self._limit]).require_remaining_usd()
            except OverBudgetError as error:
                cause = error.diagnostics[0]
                description = f"{ticket.id} was not started: {cause.description}"
                row.diagnostic, row.failed = Diagnostic(cause.code, BOARD_PATH, None, description, cause.fix), True
                continue
            resume, merge = self._selection.resume and ticket.status != "todo", self._selection.merge
            request = WorkerRequest(self._root, ticket.id, self._target_branch, resume, merge, self._limit)
            self._workers[ticket.id], row.status = TicketWorker(request), "in-progress"

    def _poll_workers(self) -> bool:
        """Forward the workers' output, and collect the results of those that have exited. Return whether any has."""
        time.sleep(_POLL_SECONDS)
        exited_ids = [ticket_id for ticket_id, worker in self._workers.items() if worker.process.poll() is not None]
        for ticket_id, worker in self._workers.items():
            for line in worker.read_new_lines():
                print_progress(f"{ticket_id}: {line}")
        for ticket_id in exited_ids:
            worker, row = self._workers.pop(ticket_id), self._rows[ticket_id]
            fix = f"`maestro run {shlex.quote(ticket_id)} --resume` continues it"
            crash = Diagnostic("worker-crashed", BOARD_PATH, None, f"the process of {ticket_id} exited early", fix)
            result = worker.read_result() or WorkerResult({}, crash)
            row.seconds, row.details = time.monotonic() - worker.start_time, result.details
            row.diagnostic, row.failed = result.diagnostic, bool(result.diagnostic)
            row.status = result.details.get("status", row.status)
            print_progress(f"{ticket_id}: {'stopped' if row.status in ('todo', 'in-progress') else row.status}")
        return bool(exited_ids)

"""Claim one ticket, run its stages, and record the outcome on the board and for the loop."""

import shlex
from contextlib import suppress
from typing import Any

import msgspec

from maestro_gen.compiler.policy.loader import load_policy
from maestro_gen.compiler.policy.model import Policy
from maestro_gen.compiler.sources.board import BoardTicket, normalize_name
from maestro_gen.execution.board import store
from maestro_gen.execution.board.view import BoardView, TicketBlocker, find_blockers
from maestro_gen.execution.jobs.costs import BudgetLimit, CostBudget, JobCost, OverBudgetError, read_ticket_costs
from maestro_gen.execution.jobs.launch import require_runtimes
from maestro_gen.execution.jobs.reports import JobReport, write_report
from maestro_gen.execution.runner import state as run_state
from maestro_gen.execution.runner.git.workspace import TicketWorkspace, acquire_run_lock
from maestro_gen.execution.runner.progress import print_progress
from maestro_gen.execution.runner.stages.context import StageContext
from maestro_gen.execution.runner.stages.merge import describe_loosening, merge_ticket
from maestro_gen.execution.runner.stages.pipeline import run_stages
from maestro_gen.execution.runner.state import RunState, RunStopped, StepResult, TicketBlocked
from maestro_gen.portable.routing.tickets import BOARD_PATH
from maestro_gen.support.console import sanitize_line
from maestro_gen.support.diagnostics import Diagnostic, InputError, OperationError
from maestro_gen.support.filesystem import atomic
from maestro_gen.support.filesystem.disk_view import DiskView

from .selection import RunPlan, check_ticket_ready

_INTERRUPTED = "run-interrupted"


class RunOutcome(msgspec.Struct, frozen=True):
    status: str  # the ticket's
    branch: str
    steps: list[StepResult]
    diagnostic: Diagnostic | None
    interrupted: bool
    cost: JobCost  # of all of the ticket's runs

    def to_json(self) -> dict[str, Any]:
        reason = self.diagnostic and self.diagnostic.description
        steps, cost = msgspec.to_builtins(self.steps), self.cost.known_usd
        return {"status": self.status, "branch": self.branch, "reason": reason, "steps": steps, "cost": cost}


def run_ticket(
    policy: Policy, plan: RunPlan, target_branch: str | None, run_limit: BudgetLimit | None, lock_timeout: float = 0
) -> RunOutcome:
    """`run_limit` is the limit of --budget. `lock_timeout` is how many seconds to wait for another run's claim."""
    ticket, ticket_usd = plan.ticket, policy.config.run.budget_usd
    limits = [BudgetLimit("run.budgetUsd", ticket_usd, [ticket.id]) if ticket_usd else None, run_limit]
    budget = CostBudget(policy.root, policy.config.prices, filter(None, limits))
    if ticket.status == "todo":
        budget.admit_targets(stage.target for stage in plan.stages)
    if ticket.status != "review" or plan.resume:
        require_runtimes(policy.root, (stage.target.runtime for stage in plan.stages))
    workspace = TicketWorkspace(policy.root, ticket.id)
    workspace.check_can_commit()
    conflict = Diagnostic("ticket-claimed", BOARD_PATH, None, f"{ticket.id} is claimed by another run", "let it finish")
    with acquire_run_lock(f"{workspace.run_directory}/lock", conflict, lock_timeout):
        with store.lock_board(policy.root) as disk:
            view = BoardView(disk)  # another run may have finished since `plan` was made
            check_ticket_ready(view, ticket := view.get_ticket(ticket.id), plan.resume, plan.merge)
        state = _prepare_state(plan, workspace, ticket.status, target_branch)
        return _TicketRun(policy, plan, workspace, budget, state, ticket.status).run_and_report()


def _prepare_state(plan: RunPlan, workspace: TicketWorkspace, status: str, target_branch: str | None) -> RunState:
    """Return the saved state if the run continues it, or else a new one."""
    checkout, tip = workspace.checkout, workspace.get_branch_tip()
    saved = run_state.load_run_state(workspace.run_directory) if tip or status == "review" else None
    roles, kinds = [stage.role.name for stage in plan.stages], [stage.kind for stage in plan.stages]
    if saved and (saved.roles == roles if plan.resume else status == "review"):
        return msgspec.structs.replace(saved, retry_count=0) if status == "blocked" else saved
    queue = run_state.build_queue(kinds, list(range(len(kinds))))
    if saved and plan.resume:  # the plan has changed, so all of its stages run on the existing work
        for role in saved.builder_paths.keys() - roles if "build" in kinds else ():
            saved.add_builder_paths(roles[kinds.index("build")], saved.builder_paths.pop(role))
        return msgspec.structs.replace(saved, roles=roles, queue=queue, retry_count=0)
    if tip and not saved and not plan.resume:
        description = "already exists, but no run in this checkout made it"
        fix = "rename or delete it, or use --resume to build on it"
        raise OperationError(Diagnostic("ticket-branch-exists", workspace.branch, None, description, fix))
    head = checkout.get_head()
    if checkout.get_current_branch() != target_branch:
        description = f"was not started, since {target_branch or 'the detached HEAD'} is no longer checked out"
        fix = "switch back to it, then run the same command with --resume"
        raise OperationError(Diagnostic("branch-switched", BOARD_PATH, None, f"{plan.ticket.id} {description}", fix))
    if saved:
        workspace.preserve_attempt(saved.disposable)
    tip = workspace.get_branch_tip() or head
    state = RunState(roles, queue, target_branch, checkout.find_diff_base(tip, head, None), tip, workspace.branch)
    state.floor_areas, state.has_manual_changes = saved.floor_areas if saved else {}, tip != state.base
    return state


class _TicketRun(msgspec.Struct):
    policy: Policy
    plan: RunPlan
    workspace: TicketWorkspace
    budget: CostBudget
    state: RunState
    status: str  # the ticket's last known status

    def run_and_report(self) -> RunOutcome:
        policy, state, checkout, ticket_id = self.policy, self.state, self.workspace.checkout, self.plan.ticket.id
        failure, summary = None, None  # `summary` quotes no program and no agent, so tracked files may contain it
        try:
            if self.status != "review" or self.plan.resume:
                self._run_stages()
            loosening = describe_loosening(policy, checkout, state)
            if loosening and checkout.get_merge_status(state.base, state.head) != "merged":
                print_progress(f"{ticket_id} loosens the agent policy: {loosening}")
            if self.plan.merge:
                self._merge_and_archive()
        except RunStopped as error:
            failure, reason_path = error, f"{self.workspace.run_directory}/reason.txt"
            atomic.write_file(reason_path, f"{sanitize_line(str(error))}\n".encode())
            cause = run_state.BLOCK_SUMMARIES[error.code] if isinstance(error, TicketBlocked) else "it has stopped"
            summary = f"{cause}; see {self.workspace.format_path(reason_path)}"
            if isinstance(error, TicketBlocked):
                with suppress(RunStopped):  # a status that the user has set is kept
                    self._set_status("blocked", summary)
        except KeyboardInterrupt:
            failure = RunStopped(_INTERRUPTED, summary := "it was interrupted")
        finally:
            state.save(self.workspace.run_directory)
        unresolved = [f"{ticket_id} is blocked: {summary}"] if self.status == "blocked" else []
        errors, updates = [summary] if summary else [], {ticket_id: self.status}
        write_report(policy.root, JobReport(ticket_id, "failed" if errors else "ok", errors, updates, unresolved))
        cost = read_ticket_costs(policy.root, policy.config.prices).get(normalize_name(ticket_id), JobCost())
        diagnostic = self._build_diagnostic(failure) if failure else None
        interrupted = failure is not None and failure.code == _INTERRUPTED
        return RunOutcome(self.status, self.workspace.branch, state.steps, diagnostic, interrupted, cost)

    def _run_stages(self) -> None:
        self.state.save(self.workspace.run_directory)
        context = StageContext(self.policy, self.plan.ticket, self.plan.stages, self.workspace, self.state, self.budget)
        self._set_status("in-progress")
        try:
            run_stages(context, self._check_between_stages)
        except OperationError as error:
            diagnostic = error.diagnostics[0]
            reason = diagnostic.message if isinstance(error, OverBudgetError) else diagnostic.description
            raise RunStopped(diagnostic.code, reason) from None
        self.state.save(self.workspace.run_directory)
        self._set_status("review")
        self.workspace.close_worktree(self.state.disposable)

    def _merge_and_archive(self) -> None:
        workspace, root = self.workspace, self.policy.root
        workspace.close_worktree(self.state.disposable)
        evidence = merge_ticket(workspace, self.state, lambda: (load_policy(DiskView(root)), self._reload_ticket()))
        print_progress(evidence)
        with store.lock_board(root) as disk:
            store.archive_ticket(disk, self.plan.ticket.id, evidence)
        self.status = "done"
        if workspace.get_branch_tip() == self.state.head:
            workspace.checkout.try_git("branch", "--delete", "--force", workspace.branch)  # fails if it is checked out

    def _check_between_stages(self) -> None:
        with suppress(InputError):  # a partially edited board matters only once the run has to write to it
            self._reload_ticket()

    def _reload_ticket(self) -> BoardTicket:
        """Return the current ticket, or raise RunStopped if the user has suspended it since the run started."""
        with store.lock_board(self.policy.root) as disk:
            view = BoardView(disk)
        self._check_status(view)
        for blocker in find_blockers(view, view.get_valid_ticket(self.plan.ticket.id)):
            if blocker == TicketBlocker("status", "archived"):
                raise RunStopped("ticket-archived", "it has been archived meanwhile", "move it back to the board")
            if blocker.key == "human_gate":
                fix = "have that person remove its human_gate"
                raise RunStopped("human-gate", "it has been given a human gate meanwhile", fix)
            if blocker.key == "depends_on":
                raise RunStopped("unmet-dependency", f"it now depends on {blocker.value}", "finish that one first")
        return view.get_ticket(self.plan.ticket.id)

    def _check_status(self, view: BoardView) -> None:
        """todo does not suspend the run: `git stash` or a checkout restores that status unintentionally."""
        status = view.get_ticket(self.plan.ticket.id).status
        if status not in (self.status, "todo", "in-progress", "review"):
            self.status = status
            fix = "to continue it, set it to in-progress"
            raise RunStopped("ticket-status-changed", f"it has been set to {status} meanwhile", fix)

    def _set_status(self, status: str, blocked_reason: str | None = None) -> None:
        with store.lock_board(self.policy.root) as disk:
            self._check_status(BoardView(disk))
            store.set_ticket_status(disk, self.plan.ticket.id, status, blocked_reason)
        self.status = status

    def _build_diagnostic(self, failure: RunStopped) -> Diagnostic:
        ticket_id, workspace, fix = self.plan.ticket.id, self.workspace, failure.fix
        command = f"maestro run {shlex.quote(ticket_id)}"
        if fix is not None:
            fix = f"{fix and f'{fix}, then '}run `{command} --resume{' --merge' if self.plan.merge else ''}`"
        elif self.status != "review":
            # A blocked ticket resumes only by its id. For any other, the same command keeps --budget and --merge.
            resume = f"`{command} --resume`" if self.status == "blocked" else "the same command with --resume"
            fix = f"its work is in {workspace.format_path(workspace.worktree.root)}, and {resume} continues it"
        elif failure.code == _INTERRUPTED:
            fix = f"`{command} --merge` continues it"
        else:
            fix = f"fix that, then run `{command} --merge`, with --resume if you have changed {workspace.branch}"
        state = {"review": "is in review, but was not merged", "blocked": "is blocked"}.get(self.status, "has stopped")
        return Diagnostic(failure.code, BOARD_PATH, None, f"{ticket_id} {state}: {sanitize_line(str(failure))}", fix)

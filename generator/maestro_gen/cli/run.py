from typing import Annotated

from typer import Argument, Exit, Option

from maestro_gen.support import console, layout
from maestro_gen.support.diagnostics import Diagnostic, InputError
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.filesystem.operating_system import require_posix
lazy from maestro_gen.compiler.policy.loader import load_policy
lazy from maestro_gen.compiler.policy.model import Policy
lazy from maestro_gen.execution.board import store
lazy from maestro_gen.execution.board.view import BoardView
lazy from maestro_gen.execution.jobs.costs import BudgetLimit, sum_costs
lazy from maestro_gen.execution.jobs.process import install_stop_handlers
lazy from maestro_gen.execution.runner import tables
lazy from maestro_gen.execution.runner.git.working_tree import WorkingTree
lazy from maestro_gen.execution.runner.progress import print_progress
lazy from maestro_gen.execution.runner.scheduling import selection
lazy from maestro_gen.execution.runner.scheduling.scheduler import TicketScheduler
lazy from maestro_gen.execution.runner.scheduling.selection import (
    RunPlan,
    check_ticket_ready,
    load_valid_board,
    plan_run,
)
lazy from maestro_gen.execution.runner.scheduling.ticket_run import run_ticket

from .options import JsonOption, RepeatedValues


def handle_run(
    tickets: Annotated[RepeatedValues, Argument(metavar="TICKET", help="The tickets' ids.")] = None,
    select_next: Annotated[bool, Option("--next", help="Run the first ticket that is ready.")] = False,
    select_all: Annotated[bool, Option("--all", help="Run every todo ticket, as it becomes ready.")] = False,
    jobs: Annotated[int, Option(metavar="N", min=1, help="The number of tickets to run in parallel.")] = 1,
    dry_run: Annotated[bool, Option("--dry-run", help="Show where each stage would run, and why.")] = False,
    resume: Annotated[bool, Option("--resume", help="Continue after the last finished stage.")] = False,
    merge: Annotated[bool, Option("--merge", help="Merge and archive each ticket that passes.")] = False,
    budget: Annotated[float | None, Option(metavar="USD", help="Stop when the run's cost reaches USD.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Run tickets' stages, each on its tier. Each ticket gets its own worktree and branch."""
    if not dry_run:
        require_posix("maestro run")
    if bool(tickets) + select_next + select_all != 1:
        fix = "give TICKET, --next or --all"
        raise InputError(Diagnostic("invalid-ticket-selection", "run", None, "needs one choice of tickets", fix))
    if budget is not None and not 0 < budget <= 1e9:
        fix = "give US dollars above 0, such as 2.50"
        raise InputError(Diagnostic("invalid-option-value", "--budget", None, f"can't be {budget:g}", fix))
    root = layout.require_project_root()
    if not dry_run:
        store.recover_archive_move(root)
    disk = DiskView(root)
    policy = load_policy(disk)
    view = load_valid_board(disk, policy)
    if select_all or (tickets and len(tickets) > 1):
        if tickets:
            selected = selection.select_named_tickets(view, tickets, resume, merge)
        else:
            selected = selection.select_all_tickets(root, view, resume, merge)
        if dry_run:
            raise Exit(_print_forecast(policy, view, selected, as_json))
        raise Exit(_run_scheduler(TicketScheduler(policy, view, selected, jobs, budget), as_json))

    ticket = view.get_ticket(tickets[0]) if tickets else selection.select_next_ticket(root, view, resume, merge)
    resume = resume and (bool(tickets) or ticket.status != "todo")
    if dry_run:
        _print_plan(plan_run(policy, ticket, resume=resume, merge=merge), select_next, as_json)
    check_ticket_ready(view, ticket, resume, merge)
    if not dry_run:
        plan = plan_run(policy, ticket, resume=resume, merge=merge)
        if select_next:
            print_progress(f"{ticket.id} is next.")
        _run_single_ticket(policy, plan, budget, as_json)


def _print_plan(plan: RunPlan, is_next: bool, as_json: bool) -> None:
    if as_json:
        console.print_json(plan.to_json())
        return
    if is_next:
        print(f"{plan.ticket.id} is next.\n")
    tables.print_plan(plan)


def _run_single_ticket(policy: Policy, plan: RunPlan, budget: float | None, as_json: bool) -> None:
    install_stop_handlers()
    target_branch = WorkingTree(policy.root).get_current_branch()
    limit = BudgetLimit("--budget", budget, [plan.ticket.id]) if budget else None
    outcome = run_ticket(policy, plan, target_branch, limit)
    if as_json:
        console.print_json(plan.to_json() | outcome.to_json())
    else:
        tables.print_steps(outcome.steps, outcome.cost)
    if outcome.diagnostic:
        console.print_diagnostics([outcome.diagnostic])
        raise Exit(130 if outcome.interrupted else 1)
    if not as_json:
        in_review = f"in review on the branch {outcome.branch}; --merge merges it"
        print(f"\n{plan.ticket.id} is {'merged and archived' if plan.merge else in_review}.")


def _print_forecast(policy: Policy, view: BoardView, selected: selection.TicketSelection, as_json: bool) -> int:
    forecasts = selection.forecast_tickets(policy, view, selected)
    if as_json:
        console.print_json({"tickets": [forecast.to_json() for forecast in forecasts]})
    else:
        tables.print_forecast(forecasts)
    failures = [forecast.diagnostic for forecast in forecasts if forecast.diagnostic and forecast.failed]
    console.print_diagnostics(failures)
    return int(bool(failures))


def _run_scheduler(scheduler: TicketScheduler, as_json: bool) -> int:
    with tables.show_live_tickets(scheduler.get_progress) as redraw:
        rows = scheduler.run_tickets(redraw)
    if as_json:
        cost = sum_costs(row.cost for row in rows)
        console.print_json({"tickets": [row.to_json() for row in rows], "cost": cost.known_usd})
    else:
        tables.print_tickets(rows)
    diagnostics = [*(row.diagnostic for row in rows if row.diagnostic), *scheduler.board_errors]
    console.print_diagnostics({str(diagnostic): diagnostic for diagnostic in diagnostics}.values())
    if scheduler.interrupted:
        print_progress("The run was interrupted. Repeat the command with --resume to continue.")
        return 130
    if scheduler.board_errors:
        print_progress("The board has errors, so no more tickets were started. Fix them, then continue with --resume.")
        return 2
    return int(any(row.failed for row in rows))

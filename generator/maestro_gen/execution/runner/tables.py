"""The tables that `run` and `delegate` print."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from rich.live import Live
from rich.table import Column, Table

from maestro_gen.execution.jobs.costs import JobCost, sum_costs
from maestro_gen.support.console import build_table, print_table, sanitize_line

from . import progress
from .scheduling.scheduler import TicketProgress
from .scheduling.selection import RunPlan, TicketForecast
from .stages.routing import NO_TESTS, RoutedStage
from .state import StepResult

_REDRAW_SECONDS = 0.5
_STATUS_ORDER = {"in-progress": 0, "blocked": 1, "done": 3}
_NO_TICKETS = "There is no ticket to run."


def print_stages(stages: list[RoutedStage]) -> None:
    columns = [Column(name, no_wrap=name != "why") for name in ("role", "runtime", "model", "effort", "why")]
    rows = [
        (s.role.name, s.target.runtime, s.target.model or "(current)", s.target.effort or "-", "; ".join(s.reasons))
        for s in stages
    ]
    print_table(build_table(columns, rows))


def print_plan(plan: RunPlan) -> None:
    print_stages(plan.stages)
    print(f"\nTests: {plan.test_cmd or NO_TESTS}")
    if plan.ruling_tests:
        print(sanitize_line(f"Ruling tests: {', '.join(plan.ruling_tests)}"))


def print_forecast(forecasts: list[TicketForecast]) -> None:
    if not forecasts:
        print(_NO_TICKETS)
    for index, forecast in enumerate(forecasts):
        start = f"starts after {', '.join(forecast.dependency_ids)}" if forecast.dependency_ids else "is ready"
        refusal = forecast.diagnostic and f"Would not run: {forecast.diagnostic.description}"
        print("\n" * bool(index) + sanitize_line(f"{refusal or f'{forecast.plan.ticket.id} {start}'}."))
        if forecast.plan.stages:
            print_plan(forecast.plan)


def print_tickets(rows: list[TicketProgress]) -> None:
    if not rows:
        print(_NO_TICKETS)
        return
    cells = [(row.ticket_id, row.status, *_format_time_and_cost(row)) for row in rows]
    cells.append(("total", "", "", str(sum_costs(row.cost for row in rows))))
    print_table(build_table(["ticket", "status", *(Column(name, justify="right") for name in ("time", "cost"))], cells))


@contextmanager
def show_live_tickets(get_rows: Callable[[], list[TicketProgress]]) -> Iterator[Callable[[], None]]:
    """Yield a rate-limited callback that redraws the table, if standard error is a terminal."""
    if not progress.console.is_terminal:
        yield lambda: None
        return
    last_redraw_time = 0.0

    def redraw_table() -> None:
        nonlocal last_redraw_time
        if monotonic() - last_redraw_time >= _REDRAW_SECONDS:
            last_redraw_time = monotonic()
            live.update(_build_live_table(get_rows()), refresh=True)

    with Live(console=progress.console, transient=True, auto_refresh=False, redirect_stderr=False) as live:
        yield redraw_table


def _build_live_table(rows: list[TicketProgress]) -> Table:
    """If the terminal is too short for all `rows`, the running tickets come first and the finished ones last."""
    limit = max(1, progress.console.height - 4)
    visible = rows if len(rows) <= limit else sorted(rows, key=lambda row: _STATUS_ORDER.get(row.status, 2))[:limit]
    cells = [(r.ticket_id, r.status, r.stage or "", r.tier or "", *_format_time_and_cost(r)) for r in visible]
    done_count = sum(row.status == "done" for row in rows)
    cells.append(("total", f"{done_count}/{len(rows)} done", "", "", "", str(sum_costs(row.cost for row in rows))))
    # In a narrow terminal, only the stage column wraps.
    columns = (Column(name, no_wrap=name != "stage") for name in ("ticket", "status", "stage", "tier"))
    return build_table([*columns, *(Column(name, justify="right", no_wrap=True) for name in ("time", "cost"))], cells)


def _format_time_and_cost(row: TicketProgress) -> tuple[str, str]:
    return f"{row.seconds:,.0f} s" if row.seconds else "-", str(row.cost)


def print_steps(steps: list[StepResult], ticket_cost: JobCost) -> None:
    """`ticket_cost` also includes killed stages and earlier runs."""
    rows = []
    for step in steps:
        target, cost = (step.target, JobCost.from_amount(step.cost, ())) if step.target else ("-", "-")
        rows.append((step.role, str(target), step.outcome, *_format_usage([step]), str(cost)))
    rows.append(("total", "", "", *_format_usage(steps), str(ticket_cost)))
    columns = (Column(name, justify="right") for name in ("time", "tokens in", "cached", "out", "cost"))
    print_table(build_table(["stage", "on", "outcome", *columns], rows))


def _format_usage(steps: list[StepResult]) -> tuple[str, ...]:
    usages = [step.tokens for step in steps]
    input_count = sum(usage.input + usage.cache_write for usage in usages)
    counts = (input_count, sum(usage.cache_read for usage in usages), sum(usage.output for usage in usages))
    return f"{sum(step.seconds for step in steps):,.1f} s", *(f"{count:,}" for count in counts)

"""Describe a cycle and the loop's status as text."""

from typing import Any

from maestro_gen.execution.jobs.costs import JobCost
from maestro_gen.support.console import format_count
lazy from maestro_gen.support.console import build_table, print_table

from .cycle import CycleResult


def format_cycle(cycle: CycleResult) -> str:
    """One line, since a timer logs it."""
    if cycle.locked:
        return "Another cycle holds the lock, so this one did nothing."
    waiting = cycle.harvest.waiting
    filed = f"Filed {format_count(cycle.harvest.filed, 'report')}"
    if waiting:
        filed += f" ({waiting:,} still being written)"
    judged = f" Judged: {cycle.judgement.summary}" if cycle.judgement and cycle.judgement.ok else ""
    return f"{filed}. {_format_triggers(cycle.verdict.reasons, cycle.deferral_reason)}{judged}"


def _format_triggers(reasons: list[str], deferral_reason: str | None) -> str:
    if not reasons:
        return "No judgement is warranted."
    verdict = f"A judgement is warranted: {'; '.join(reasons)}."
    return f"{verdict} It waits: {deferral_reason}." if deferral_reason else verdict


def print_status(status: dict[str, Any]) -> None:
    last = status["lastPass"]
    rows = {
        "queue": "{pending:,} pending, {filed:,} filed, {rejected:,} set aside".format_map(status),
        "unresolved": "{unresolved:,} (any warrants a judgement)".format_map(status),
        **{name: f"{lines:,} of {status['maxLines']:,} lines" for name, lines in status["lines"].items()},
        "jobs": "{jobsSinceJudgement:,} of {everyJobs:,} since the last judgement".format_map(status),
        "passes": "{passesInLastDay} of {maxPerDay} in the last 24 hours".format_map(status),
        "last pass": f"{last['started']}, {'ok' if last['ok'] else 'failed'}: {last['summary']}" if last else "none",
        "cycles": "{cyclesWithoutModel:,} of {cycles:,} needed no model".format_map(status),
        "cost": f"{JobCost(status['cost'], tuple(status['unpriced']))} for all passes",
    }
    print_table(build_table(["label", "value"], rows.items(), show_header=False))
    print(f"\n{_format_triggers(status['verdict']['reasons'], status['held'])}")

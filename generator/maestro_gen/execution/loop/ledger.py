"""The loop's state between cycles, and pure functions that decide whether and when to run a pass."""

from datetime import UTC, datetime

from msgspec import Struct

from maestro_gen.compiler.sources.config import LoopSection
from maestro_gen.support.console import format_count

DAY_SECONDS = 24 * 3600
FIRST_BACKOFF_SECONDS = 15 * 60  # seconds, doubled by each further failure, up to a day


class JudgementPass(Struct, frozen=True):
    started: float
    ok: bool
    summary: str


class LoopLedger(Struct, frozen=True):
    cycles: int = 0
    passes: int = 0  # the cycles that started a model
    jobs: int = 0
    judged_jobs: int = 0  # the value of `jobs` at the last judgement
    recent: list[float] = []  # when the passes of the last day started
    failures: int = 0  # consecutive
    last: JudgementPass | None = None
    settled: str = ""  # a digest of the notes and the prompt, after the last judgement


class LoopMetrics(Struct, frozen=True):
    unresolved: int
    lines: dict[str, int]  # of each file that the judgement prunes
    jobs: int  # since the last judgement


class TriggerVerdict(Struct, frozen=True):
    warranted: bool
    reasons: list[str]


def evaluate_triggers(metrics: LoopMetrics, settings: LoopSection) -> TriggerVerdict:
    reasons = [format_count(metrics.unresolved, "unresolved item")] if metrics.unresolved else []
    reasons += [
        f"{name} has {lines:,} lines, past loop.maxLines ({settings.max_lines:,})"
        for name, lines in metrics.lines.items()
        if lines > settings.max_lines
    ]
    if metrics.jobs >= settings.every_jobs:
        reasons.append(
            f"{format_count(metrics.jobs, 'job')} since the last judgement (loop.everyJobs is {settings.every_jobs:,})"
        )
    return TriggerVerdict(bool(reasons), reasons)


def list_recent_passes(ledger: LoopLedger, now: float) -> list[float]:
    return [started for started in ledger.recent if abs(now - started) < DAY_SECONDS]  # a clock may be set back


def find_deferral_reason(
    ledger: LoopLedger, settings: LoopSection, digest: str, now: float, *, back_off: bool = True
) -> str | None:
    """Return why a triggered pass must wait, or None. `digest` is of the current notes and prompt."""
    if digest == ledger.settled and ledger.jobs - ledger.judged_jobs < settings.every_jobs:
        return "the notes are as the last pass left them"
    if len(list_recent_passes(ledger, now)) >= settings.max_per_day:
        return f"loop.maxPerDay ({settings.max_per_day}) is used up"
    if back_off and ledger.failures and ledger.last:
        backoff_seconds = min(DAY_SECONDS, FIRST_BACKOFF_SECONDS << min(ledger.failures - 1, 16))
        if abs(now - ledger.last.started) < backoff_seconds:
            until = format_timestamp(ledger.last.started + backoff_seconds)
            return f"backing off until {until} after {format_count(ledger.failures, 'failure')} (--retry does not wait)"
    return None


def format_timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

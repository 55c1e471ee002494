"""Run one cycle under the lock, and report the loop's status."""

import time
from typing import Any

import msgspec
from filelock import Timeout

from maestro_gen.compiler.sources.config import MaestroConfig
from maestro_gen.compiler.sources.config_layers import read_config
from maestro_gen.execution.jobs import records
from maestro_gen.execution.jobs.costs import compute_record_cost, sum_costs
from maestro_gen.execution.jobs.reports import ensure_loop_directory
from maestro_gen.execution.prices import PriceCalculator
from maestro_gen.support.diagnostics import DiagnosticList
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.filesystem.operating_system import require_posix

from .harvest import HarvestResult, harvest_reports
from .judgement import compute_input_digest, read_notes, read_prompt, run_judgement
from .ledger import (
    JudgementPass,
    LoopLedger,
    TriggerVerdict,
    evaluate_triggers,
    find_deferral_reason,
    format_timestamp,
    list_recent_passes,
)
from .store import PRIVATE, LoopStore


class CycleResult(msgspec.Struct, frozen=True):
    harvest: HarvestResult
    verdict: TriggerVerdict
    deferral_reason: str | None = None  # why a warranted pass did not start
    judgement: JudgementPass | None = None
    locked: bool = False  # another cycle has the lock, so this one did nothing


def load_config(root: str) -> MaestroConfig:
    """Read only config.json, so that an invalid role or ruling does not stop the loop."""
    diagnostics = DiagnosticList()
    config, _ = read_config(DiskView(root), diagnostics)
    diagnostics.raise_if_errors()
    return config


def run_cycle(root: str, *, may_judge: bool, back_off: bool) -> CycleResult:
    config, store = load_config(root), LoopStore(root)
    ensure_loop_directory(root, PRIVATE)
    try:
        lock = store.create_lock().acquire()
    except Timeout:
        return CycleResult(HarvestResult(), TriggerVerdict(False, []), locked=True)
    with lock:
        harvested, ledger = harvest_reports(store), store.load_ledger()
        ledger = msgspec.structs.replace(ledger, cycles=ledger.cycles + 1)
        store.save_ledger(ledger)
        verdict = evaluate_triggers(store.compute_metrics(ledger), config.loop)
        if not (verdict.warranted and may_judge):
            return CycleResult(harvested, verdict)
        if reason := _find_deferral_reason(store, config, ledger, back_off):
            return CycleResult(harvested, verdict, reason)
        require_posix("the loop's judgement")
        return CycleResult(harvested, verdict, None, run_judgement(store, config, ledger, verdict.reasons))


def _find_deferral_reason(
    store: LoopStore, config: MaestroConfig, ledger: LoopLedger, back_off: bool = True
) -> str | None:
    digest = compute_input_digest(read_notes(store), read_prompt(store.root))
    return find_deferral_reason(ledger, config.loop, digest, time.time(), back_off=back_off)


def get_status(root: str) -> dict[str, Any]:
    """Takes no lock and writes nothing."""
    config, store = load_config(root), LoopStore(root)
    ledger, settings = store.load_ledger(), config.loop
    metrics, last = store.compute_metrics(ledger), ledger.last
    verdict, prices = evaluate_triggers(metrics, settings), PriceCalculator(config.prices)
    cost = sum_costs(
        compute_record_cost(prices, record) for record in records.read_records(root) if record.command == "loop"
    )
    return {
        "pending": len(store.list_reports("pending")),
        "rejected": len(store.list_reports("rejected")),
        "filed": ledger.jobs,
        "unresolved": metrics.unresolved,
        "lines": metrics.lines,
        "maxLines": settings.max_lines,
        "jobsSinceJudgement": metrics.jobs,
        "everyJobs": settings.every_jobs,
        "verdict": msgspec.to_builtins(verdict),
        "held": _find_deferral_reason(store, config, ledger) if verdict.warranted else None,
        "passesInLastDay": len(list_recent_passes(ledger, time.time())),
        "maxPerDay": settings.max_per_day,
        "lastPass": last and {"started": format_timestamp(last.started), "ok": last.ok, "summary": last.summary},
        "cycles": ledger.cycles,
        "cyclesWithoutModel": ledger.cycles - ledger.passes,
        "cost": cost.usd,
        "unpriced": list(cost.unpriced),
    }

"""Merge each pending report into the notes exactly once, without reading completed reports."""

import json
import os
import stat
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from maestro_gen.execution.jobs import reports as job_reports
from maestro_gen.execution.jobs.reports import LOOP_DIRECTORY, JobReport, ensure_loop_directory
from maestro_gen.support import limits
from maestro_gen.support.console import sanitize_line
from maestro_gen.support.diagnostics import Diagnostic, InputError
from maestro_gen.support.filesystem import atomic

from .notes import STATE, LastUpdate, build_note_updates, join_lines, merge_state_lines, split_lines
from .store import LEDGER, PRIVATE, UPDATES, LoopStore, NotesChange

GRACE_SECONDS = 60  # a younger file that does not parse may be partly written
_CLAIMED = f"{PRIVATE}/claimed"


class HarvestResult(msgspec.Struct):
    filed: int = 0
    waiting: int = 0
    rejected: list[Diagnostic] = []


def harvest_reports(store: LoopStore) -> HarvestResult:
    result = HarvestResult()
    pending, claimed = ensure_loop_directory(store.root, "pending"), ensure_loop_directory(store.root, _CLAIMED)
    store.replay_journal()
    _file_claimed_reports(store, result)  # reports that a killed cycle claimed
    for name in store.list_reports("pending"):
        with suppress(FileNotFoundError):
            if _is_being_written(f"{pending}/{name}"):
                result.waiting += 1
            else:
                # Move it before reading it, since its job may write a new report under the same name at any moment.
                os.rename(f"{pending}/{name}", f"{claimed}/{name}")
    _file_claimed_reports(store, result)
    return result


def _is_being_written(path: str) -> bool:
    stat_result = os.lstat(path)
    if abs(time.time() - stat_result.st_mtime) > GRACE_SECONDS or not _is_report_file(stat_result):
        return False
    try:
        json.loads(Path(path).read_bytes())
    except ValueError, RecursionError, PermissionError:
        return True
    return False


def _is_report_file(stat_result: os.stat_result) -> bool:
    return stat.S_ISREG(stat_result.st_mode) and stat_result.st_size <= limits.MAX_PAGE_BYTES


def _read_report(path: str) -> JobReport:
    location = f"{LOOP_DIRECTORY}/pending/{sanitize_line(os.path.basename(path))}"
    if not _is_report_file(os.lstat(path)):
        description = "is not a regular file of at most 1 MiB"
        raise InputError(Diagnostic("invalid-report-file", location, None, description, "write the report again"))
    try:
        return job_reports.parse_report(job_reports.decode_report(location, Path(path).read_bytes()))
    except PermissionError:
        raise InputError(Diagnostic("unreadable-file", location, None, "can't be read", "make it readable")) from None


def _file_claimed_reports(store: LoopStore, result: HarvestResult) -> None:
    claimed, reports = store.resolve_path(_CLAIMED), {}
    for name in store.list_reports(_CLAIMED):
        try:
            reports[name] = _read_report(f"{claimed}/{name}")
        except InputError as error:
            result.rejected.append(_reject_report(store, name, error))
    if not reports:
        return

    has_updates = any(report.updates for report in reports.values())
    latest = store.load_json(UPDATES, dict[str, LastUpdate]) if has_updates else {}
    updates, ledger = build_note_updates(list(reports.values()), latest), store.load_ledger()
    replace = {LEDGER: msgspec.json.encode(msgspec.structs.replace(ledger, jobs=ledger.jobs + len(reports)))}
    if has_updates:
        replace[STATE] = join_lines(merge_state_lines(split_lines(store.read_bytes(STATE)), updates.state))
        replace[UPDATES] = msgspec.json.encode(latest)
    completed = ensure_loop_directory(store.root, "completed")
    move = {f"{_CLAIMED}/{name}": f"completed/{_choose_unused_name(completed, name)}" for name in reports}
    store.commit_change(NotesChange({name: join_lines(lines) for name, lines in updates.added.items()}, replace, move))
    result.filed += len(reports)


def _reject_report(store: LoopStore, name: str, error: InputError) -> Diagnostic:
    directory = ensure_loop_directory(store.root, "rejected")
    target = _choose_unused_name(directory, name)
    atomic.write_file(f"{directory}/{target[:-5]}.txt", f"{error}\n".encode(errors="replace"))
    os.rename(f"{store.resolve_path(_CLAIMED)}/{name}", f"{directory}/{target}")
    first = error.diagnostics[0]
    location = f"{LOOP_DIRECTORY}/rejected/{sanitize_line(target)}"
    return Diagnostic(first.code, location, first.line, sanitize_line(first.description), first.fix, is_warning=True)


def _choose_unused_name(directory: str, name: str) -> str:
    return f"{name[:-5][:50]}.{os.urandom(8).hex()}.json" if os.path.lexists(f"{directory}/{name}") else name

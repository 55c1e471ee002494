"""The judgement pass: a model edits a copy of the notes, and the lines that it removes are archived."""

import os
import shutil
import time
from collections import Counter
from hashlib import sha256
from pathlib import Path
from tempfile import mkdtemp

import msgspec
from msgspec.structs import replace

from maestro_gen.compiler.sources.config import MaestroConfig
from maestro_gen.execution.jobs.costs import CostBudget
from maestro_gen.execution.jobs.launch import launch_job, require_runtimes, resolve_model_target
from maestro_gen.execution.jobs.model import ExecutionTarget, JobSpec
from maestro_gen.portable.common.policy_rules import PolicyRules, RoutingRole, normalize_model
from maestro_gen.portable.routing.router import resolve_route
from maestro_gen.support import limits
from maestro_gen.support.console import sanitize_line
from maestro_gen.support.diagnostics import InputError, OperationError
from maestro_gen.support.filesystem import disk_view
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.layout import BUNDLE_DIRECTORY, JUDGEMENT_PATH

from .ledger import JudgementPass, LoopLedger, format_timestamp, list_recent_passes
from .notes import ARCHIVE, INDEX, PRUNED, join_lines, split_lines
from .store import LEDGER, UPDATES, LoopStore, NotesChange

_ROLE = RoutingRole("judgement")
_INDEX_BYTES = 32_000  # of the end of index.md, which the model gets
_MAX_GROWTH_BYTES = 64_000  # bytes that a pass may add to the notes


class _JudgementError(Exception):
    """The pass failed, or its result can't be applied."""


def read_prompt(root: str) -> str:
    prompt = DiskView(root).read_text(JUDGEMENT_PATH, limits.MAX_PAGE_BYTES) or ""
    return prompt if prompt.strip() else Path(BUNDLE_DIRECTORY, "templates/project", JUDGEMENT_PATH).read_text("utf-8")


def read_notes(store: LoopStore) -> dict[str, bytes]:
    return {name: store.read_bytes(name) for name in PRUNED}


def compute_input_digest(notes: dict[str, bytes], prompt: str) -> str:
    return sha256(b"\0".join((*notes.values(), prompt.encode()))).hexdigest()


def choose_execution_target(config: MaestroConfig) -> ExecutionTarget:
    rules = PolicyRules(config.compile_policy())
    model = resolve_route(rules, _ROLE, normalize_model(config.loop.model) or None).model
    return resolve_model_target(rules, config.loop.runtime, model, "opus")


def run_judgement(store: LoopStore, config: MaestroConfig, ledger: LoopLedger, reasons: list[str]) -> JudgementPass:
    try:
        require_runtimes(store.root, [config.loop.runtime])
        target = choose_execution_target(config)
    except OperationError as error:  # nothing was spent, so it does not count as a pass
        return JudgementPass(time.time(), False, f"{error.diagnostics[0].path} {error.diagnostics[0].message}")
    now, prompt, before = time.time(), read_prompt(store.root), read_notes(store)
    # Record a failure until the pass succeeds, so that killed passes count towards the limits too.
    ledger = replace(
        ledger, passes=ledger.passes + 1, recent=[*list_recent_passes(ledger, now), now], failures=ledger.failures + 1
    )
    store.save_ledger(replace(ledger, last=JudgementPass(now, False, "it did not finish")))
    try:
        summary, after = _run_job_on_copy(store, config, target, prompt, reasons, before)
        if read_notes(store) != before:
            raise _JudgementError("the notes were edited meanwhile")
    except _JudgementError as error:
        failed = JudgementPass(now, False, sanitize_line(str(error)))
        store.save_ledger(replace(ledger, last=failed))
        return failed

    succeeded = JudgementPass(now, True, sanitize_line(summary)[:300])
    ledger = replace(
        ledger, failures=0, last=succeeded, judged_jobs=ledger.jobs, settled=compute_input_digest(after, prompt)
    )
    files = {**after, UPDATES: b"{}", LEDGER: msgspec.json.encode(ledger)}
    store.commit_change(NotesChange({ARCHIVE: format_removed_lines(before, after, format_timestamp(now))}, files))
    return succeeded


def format_removed_lines(before: dict[str, bytes], after: dict[str, bytes], timestamp: str) -> bytes:
    """The lines removed from each file, under a heading with the time and the file's name."""
    lines = []
    for name in before:
        old, new = (split_lines(notes[name]) for notes in (before, after))
        remaining, removed = Counter(new), []
        for line in old:
            remaining[line] -= 1
            if remaining[line] < 0 and line.strip():
                removed.append(line)
        lines += [f"## {timestamp} {name}", "", *removed, ""] if removed else []
    return join_lines(lines)


def _run_job_on_copy(
    store: LoopStore,
    config: MaestroConfig,
    target: ExecutionTarget,
    prompt: str,
    reasons: list[str],
    notes: dict[str, bytes],
) -> tuple[str, dict[str, bytes]]:
    shutil.rmtree(disk_view.ensure_local_directory(store.root, "judgement"))  # only the last pass is kept, for its log
    job_directory = mkdtemp(dir=disk_view.ensure_local_directory(store.root, "judgement"))
    copy = Path(job_directory, "notes")
    copy.mkdir()
    for name, data in {**notes, INDEX: _read_index_tail(store)}.items():
        (copy / name).write_bytes(data)

    rules, settings = PolicyRules(config.compile_policy()), config.loop
    task = f"Judge the notes in {copy}. This pass was called for by: {'; '.join(reasons)}."
    task += f" Leave each file well below {settings.max_lines} lines."
    job = JobSpec(_ROLE.name, target, prompt, task, str(copy), job_directory, settings.timeout_seconds, "files")
    reply = launch_job(CostBudget(store.root, config.prices), rules, job, "loop")
    if reply.error:
        raise _JudgementError(f"{target.runtime} failed: {reply.error}")
    after = _read_validated_notes(DiskView(str(copy)), notes)
    if reply.denied_calls and after == notes:
        raise _JudgementError(f"{target.runtime} refused `{reply.denied_calls[0]}`, and nothing was changed")
    return reply.text or "", after


def _read_validated_notes(copy: DiskView, before: dict[str, bytes]) -> dict[str, bytes]:
    after = {}
    for name, old in before.items():
        try:
            new = copy.read_bytes(name, len(old) + limits.MIB)
            if new != old:
                copy.read_text(name)
        except InputError as error:
            raise _JudgementError(f"its {name} {error.diagnostics[0].description}") from None
        if new is None:
            raise _JudgementError(f"it removed {name}")
        after[name] = new
    if sum(map(len, after.values())) > sum(map(len, before.values())) + _MAX_GROWTH_BYTES:
        raise _JudgementError(f"it made the notes more than {_MAX_GROWTH_BYTES:,} bytes longer")
    return after


def _read_index_tail(store: LoopStore) -> bytes:
    with open(store.resolve_path(INDEX), "a+b") as file:
        if file.seek(max(0, file.seek(0, os.SEEK_END) - _INDEX_BYTES)):
            file.readline()
        return file.read()

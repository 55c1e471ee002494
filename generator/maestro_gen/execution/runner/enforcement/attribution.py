"""Determine which changes in a shared checkout a job made. Users, git and other jobs may write there concurrently.

The evidence is each file's ctime, compared with the intervals of the tool calls that the client reports.
"""

import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Self

import msgspec

from maestro_gen.execution.jobs.model import JobResult, ToolCall
from maestro_gen.execution.runner.git.working_tree import WorkingTree, get_change_time
from maestro_gen.portable.common.project_paths import ProjectPathResolver
from maestro_gen.portable.shell.parser import parse_script
from maestro_gen.portable.shell.programs import ParsedArguments
from maestro_gen.portable.shell.read_only import is_read_only_script
from maestro_gen.portable.shell.steps import SHELLS, ShellStep
from maestro_gen.portable.shell.words import expand_literal
from maestro_gen.portable.shell.writes import find_written_paths
from maestro_gen.support.diagnostics import OperationError
from maestro_gen.support.filesystem import atomic

_CLOCK_TOLERANCE = 0.05  # seconds: file timestamps come from a coarser clock than call timestamps
_MIN_POLL_SECONDS = 0.1
_MAX_CERTAIN_SECONDS = 3  # during a longer command, the user has time to save the same file
_FAR_FUTURE = 1e12  # the end time of a running call; JSON has no infinity


class ChangeAttribution(msgspec.Struct, frozen=True):
    proven: list[str] = []  # changed only by the job
    shared: list[str] = []  # written by the job, and possibly also by another process
    possible: list[str] = []  # changed while one of the job's commands was running


class _CallInterval(msgspec.Struct, frozen=True):
    """When a tool call ran, and the repository paths that it names as written. Stored in writes.json."""

    started: float
    ended: float
    paths: list[str]
    could_write_more: bool
    is_certain: bool = msgspec.field(default=False, name="is_proof")  # it certainly wrote `paths`


def _is_covered(timestamp: float, intervals: list[_CallInterval]) -> bool:
    return any(call.started - _CLOCK_TOLERANCE <= timestamp <= call.ended + _CLOCK_TOLERANCE for call in intervals)


def _is_certain_write(call: ToolCall) -> bool:
    """A shell command can name a file without writing it, so it must be short, successful and unconditional."""
    is_short = call.ended is not None and call.ended - call.started < _MAX_CERTAIN_SECONDS
    return not call.command or (call.succeeded and is_short and _is_unconditional(call.command))


def _is_unconditional(script: str) -> bool:
    """Return whether `script` is one command or an `&&` chain, so that exit status 0 means that all of it succeeded."""
    commands = [command for command in parse_script(script) if command.words or command.outputs or command.subshells]
    if any(command.is_forked or command.subshells for command in commands):
        return False
    for step in (ShellStep(command, command.words, "") for command in commands):
        if step.program == "eval":
            return False
        if step.program in SHELLS:  # Codex wraps each command in `bash -lc`
            arguments = ParsedArguments(step.words, stops_at_operand=True)
            is_wrapper = len(commands) == 1 and arguments.has_option("-c") and bool(arguments.operands)
            return is_wrapper and _is_unconditional(expand_literal(arguments.operands[0], ""))
    first_line = script.strip().partition("\n")[0]  # any further lines must be a here-document or quoted text
    return not set(first_line) & set(";|!") and len(commands) == first_line.count("&&") + 1


class ChangeMonitor:
    """While a job runs, records the change times of guarded files, and publishes the job's writes to other jobs."""

    def __init__(self, tree: WorkingTree, directory: str, result: JobResult, is_guarded: Callable[[str], bool]) -> None:
        self._tree, self._result, self._is_guarded = tree, result, cache(is_guarded)
        self._writes_file = Path(directory, "writes.json")
        self._start_time, self.start_commit = time.time(), tree.resolve_commit("HEAD")
        self._resolver = ProjectPathResolver(tree.root)
        self._change_times = defaultdict[str, set[float]](set)
        self._paths_by_call: dict[str, list[str]] = {}
        self._published: list[_CallInterval] = []
        self._stop_event, self._thread = threading.Event(), threading.Thread(target=self._poll_files, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_event.set()
        self._thread.join()
        self._publish_writes()

    def attribute_changes(self, changed_paths: list[str]) -> ChangeAttribution:
        """Classify `changed_paths`. A path that is in none of the result's lists was changed by another process."""
        intervals, other_intervals = self._build_intervals(), self._read_other_intervals()
        open_intervals = [call for call in intervals if call.could_write_more]
        git_paths, attribution = self._find_paths_changed_by_git(open_intervals), ChangeAttribution()
        # No diff shows a file that is ignored or in a submodule, so such a file can't be reverted.
        hidden_paths = {path for call in intervals for path in call.paths}.difference(changed_paths)
        for path in (*changed_paths, *sorted(hidden_paths)):
            file = f"{self._tree.root}/{path}"
            times = self._change_times[path] | {get_change_time(file)}
            writes = [call for call in intervals if path in call.paths]
            certain_writes = [call for call in writes if call.is_certain]
            if path in hidden_paths:
                if os.path.isfile(file) and not self._tree.is_tracked(path) and _is_covered(max(times), writes):
                    (attribution.shared if certain_writes else attribution.possible).append(path)
            elif certain_writes:
                is_explained = len(times) <= len(certain_writes) and all(_is_covered(t, certain_writes) for t in times)
                (attribution.proven if is_explained and path not in git_paths else attribution.shared).append(path)
            elif path not in git_paths:
                other_writes = [call for call in other_intervals if path in call.paths]
                if any(_is_covered(ctime, open_intervals) and not _is_covered(ctime, other_writes) for ctime in times):
                    attribution.possible.append(path)
        return attribution

    def _poll_files(self) -> None:
        delay = _MIN_POLL_SECONDS
        while not self._stop_event.wait(delay):
            poll_start = time.monotonic()
            with suppress(OperationError, OSError):  # a file may be deleted concurrently; the next poll retries
                self._publish_writes()
                for path in filter(self._is_guarded, self._tree.list_untracked_paths("--cached")):
                    file = f"{self._tree.root}/{path}"
                    if os.path.lexists(file) and (change_time := get_change_time(file)) > self._start_time:
                        self._change_times[path].add(change_time)
            delay = max(_MIN_POLL_SECONDS, 10 * (time.monotonic() - poll_start))  # longer in a large repository

    def _build_intervals(self) -> list[_CallInterval]:
        calls = dict(self._result.calls) if self._result.reports_calls else {"": ToolCall(self._start_time)}
        intervals, cwd = [], self._tree.project_root
        for call_id, call in calls.items():
            if (paths := self._paths_by_call.get(call_id)) is None:
                files = find_written_paths(call.command, cwd) if call.command else call.files
                paths = [path for file in files for path in self._resolver.list_relative_paths(os.path.join(cwd, file))]
                self._paths_by_call[call_id] = paths
            could_write_more = not call.files and not (call.command and is_read_only_script(call.command))
            end_time = call.ended or _FAR_FUTURE
            intervals.append(_CallInterval(call.started, end_time, paths, could_write_more, _is_certain_write(call)))
        return intervals

    def _publish_writes(self) -> None:
        if (intervals := [call for call in self._build_intervals() if call.paths]) != self._published:
            atomic.write_file(str(self._writes_file), msgspec.json.encode(intervals))
            self._published = intervals

    def _read_other_intervals(self) -> list[_CallInterval]:
        files = set(self._writes_file.parents[1].glob("*/writes.json")) - {self._writes_file}
        contents = (file.read_bytes() for file in files if get_change_time(str(file)) > self._start_time)
        return [call for content in contents for call in msgspec.json.decode(content, type=list[_CallInterval])]

    def _find_paths_changed_by_git(self, open_intervals: list[_CallInterval]) -> set[str]:
        """Return the paths that a merge, a pull or a branch switch changed, unless the job made the commit."""
        tree = self._tree
        if not self.start_commit or self.start_commit == tree.get_head():
            return set()
        message_file = tree.get_git_path("COMMIT_EDITMSG")
        if os.path.exists(message_file) and _is_covered(get_change_time(message_file), open_intervals):
            return set()
        return set(tree.list_changed_paths(self.start_commit, "HEAD")).difference(tree.list_uncommitted_paths())

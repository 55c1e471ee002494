"""The data that a client's parser extracts from one transcript.

A `UsageLog` is cached, so it holds no prompt, reply or command, and must not depend on the policy's tiers, on prices,
on settings or on other files.
"""

import re
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from itertools import groupby
from operator import itemgetter, mul
from typing import NamedTuple, Self

import msgspec
from msgspec import Struct

from maestro_gen.execution.prices import PriceCalculator, RequestRow
from maestro_gen.portable.common.policy_rules import PolicyRules
from maestro_gen.portable.guard.agent_definitions import INHERIT
from maestro_gen.portable.shell.writes import WRITERS, find_written_paths

from .json_lines import JsonLinesReader, SkipReason

OUTPUT_INDEX = 2  # in a RequestRow
_WRITE_PROGRAMS = frozenset(WRITERS) - {"git"} | {"apply_patch", "applypatch"}  # git writes only by `rm` and `mv`
_WILDCARD = re.compile(r"\[.*\]|[*?/\\]")
_WORD = re.compile(r"\w+")
_EXPANSION = re.compile(r"[*?\[~$]")
_REDIRECTION = re.compile(r">(?!&\d|\s*/dev/null)")
_decode_rows = msgspec.msgpack.Decoder(list[RequestRow]).decode


class FloorFilter:
    """A substring test for the floored paths of `policies`. Parsing every command would dominate the run time."""

    def __init__(self, policies: Iterable[PolicyRules]) -> None:
        globs = {glob for rules in policies for area in rules.floors for glob in rules.paths.get(area, ())}
        # A path that matches a glob contains its longest literal, unless the shell expands a `*` into that literal.
        self.literals = sorted({max(_WILDCARD.split(glob.lower()), key=len) for glob in globs if glob[:1] != "!"})
        self._pattern = re.compile("|".join(map(re.escape, ["*", *self.literals])))

    def matches_text(self, text: str) -> bool:
        return bool(self.literals and self._pattern.search(text.lower()))


@lru_cache(1 << 12)
def list_written_paths(command: str, cwd: str) -> list[str]:
    return list(find_written_paths(command, cwd))


class ModelSettings(NamedTuple):
    model: str
    effort: str | None = None
    fast: bool = False
    is_internal: bool = False  # the client's own request, such as a compaction, which is not a change of tier


class RequestBatch(Struct, array_like=True, gc=False):
    """Consecutive requests with the same `settings`. `totals` usually suffices, so the rows stay packed."""

    settings: ModelSettings
    reply_ids: list[str]  # one per row; empty for a client that never duplicates a reply
    packed_rows: bytes
    start_time: float
    end_time: float
    max_input: int  # the input tokens of the largest request
    totals: list[int]  # the sum of each count in the rows

    @classmethod
    def from_rows(cls, settings: ModelSettings, rows: list[RequestRow], reply_ids: Iterable[str] = ()) -> Self:
        times, *counts = zip(*rows, strict=True)
        max_input = max(uncached + read + write + hour for _, uncached, _, read, write, hour, _ in rows)
        totals = [sum(column) for column in counts]
        return cls(settings, list(reply_ids), msgspec.msgpack.encode(rows), min(times), max(times), max_input, totals)

    @classmethod
    def from_sums(cls, model: str, sums: RequestRow) -> Self:
        """Requests of which only the `sums` are known. They must not be priced as one very large request."""
        return msgspec.structs.replace(cls.from_rows(ModelSettings(model), [sums]), max_input=0)

    @property
    def rows(self) -> list[RequestRow]:
        return _decode_rows(self.packed_rows)

    def calculate_cost(self, prices: PriceCalculator, model: str) -> int | None:
        """The cost of these requests on `model` in picodollars, or None if `model` has no price."""
        if not (schedule := prices.find_schedule(model, self.settings.fast, has_searches=self.totals[-1] > 0)):
            return None
        rates = schedule.find_flat_rates(self.start_time, self.end_time, self.max_input)
        return sum(map(mul, rates, self.totals, strict=True)) if rates else schedule.calculate_total(self.rows)


class LoggedWrite(Struct, array_like=True, gc=False):
    """A write to `paths`. If a command's paths depend on the file system, `offset` and `call_id` locate it instead."""

    time: datetime
    settings: ModelSettings
    paths: list[str]
    reply_id: str = ""
    offset: int | None = None
    call_id: str = ""
    cwd: str = ""


class LoggedDispatch(Struct, array_like=True, gc=False):
    """A tool call that started another agent."""

    key: str  # the client-specific id that links the call to that agent
    time: datetime
    settings: ModelSettings  # the caller's
    model: str | None = None  # as named in the call, like `effort`
    effort: str | None = None
    reply_id: str = ""
    role: str = ""  # set if the agent's own transcript lacks it
    label: str = ""
    offset: int = 0  # of the call's line, for reading arguments that must not be cached


def parse_model_argument(argument: object) -> str | None:
    """The model in a call's `argument`, which can have any type, or None if the call named none."""
    return argument if isinstance(argument, str) and argument.lower() not in ("", INHERIT) else None


class RunningTotal(Struct, array_like=True):
    """The client's own total for a conversation, from `start_time` to `end_time`."""

    start_time: float
    end_time: float
    is_continued: bool  # an earlier process started it
    has_prices: bool  # the client knew the price of each model
    models: dict[str, tuple[list[int], int]]  # the counts of a RequestRow, and the cost in picodollars


class UsageLog(Struct, array_like=True):
    batches: list[RequestBatch] = []
    writes: list[LoggedWrite] = []  # only successful ones
    dispatches: list[LoggedDispatch] = []
    skipped: dict[SkipReason, int] = {}
    subagents: dict[str, UsageLog] = {}  # by id, if they share their caller's transcript
    totals: list[RunningTotal] = []
    may_access_floors: bool = False  # some tool call may have read or changed a floored path
    has_duplicates: bool = False  # some replies were removed because an earlier log has them


class UsageLogBuilder:
    """Collects a `UsageLog`. Parsers append writes, dispatches and totals directly to `log`."""

    def __init__(self, floor_filter: FloorFilter, reader: JsonLinesReader | None = None) -> None:
        self.log, self.reader, self._floor_filter = UsageLog(), reader or JsonLinesReader(), floor_filter
        self._subagents: dict[str, UsageLogBuilder] = {}
        self._requests: list[tuple[ModelSettings, RequestRow]] = []
        self._reply_indexes: dict[str, int] = {}

    def get_agent_builder(self, agent_id: str) -> UsageLogBuilder:
        """The builder for one of the agents that share this transcript. The main agent's `agent_id` is empty."""
        if agent_id and agent_id not in self._subagents:
            self._subagents[agent_id] = UsageLogBuilder(self._floor_filter, self.reader)
        return self._subagents[agent_id] if agent_id else self

    def add_request(self, settings: ModelSettings, row: RequestRow, reply_id: str = "") -> None:
        """Pass `reply_id` for all of a client's requests or for none. Of duplicates, the largest output counts."""
        index = self._reply_indexes.setdefault(reply_id, len(self._requests)) if reply_id else len(self._requests)
        if index == len(self._requests):
            self._requests.append((settings, row))
        elif row[OUTPUT_INDEX] > self._requests[index][1][OUTPUT_INDEX]:
            self._requests[index] = settings, (self._requests[index][1][0], *row[1:])

    def record_tool_call(self, cwd: str = "", path: object = None) -> None:
        """Record each tool call. Pass `path` only if the tool reads or edits that file and no other."""
        if not self.log.may_access_floors:
            self.log.may_access_floors = not isinstance(path, str) or self._floor_filter.matches_text(f"{cwd} {path}")

    def add_write(self, write: LoggedWrite | None) -> None:
        """Add a write that succeeded."""
        if write and self._floor_filter.literals:
            self.log.writes.append(write)

    def parse_command(
        self, time: datetime, settings: ModelSettings, command: str, cwd: str, call_id: str = "", reply_id: str = ""
    ) -> LoggedWrite | None:
        """The write of the shell `command` on the current line, or None if it can't change a floored path."""
        if not self._floor_filter.matches_text(f"{cwd} {command}"):
            return None
        has_writer = not _WRITE_PROGRAMS.isdisjoint(_WORD.findall(command))
        has_redirection = _REDIRECTION.search(command)
        if has_writer or (has_redirection and _EXPANSION.search(command)):  # the paths depend on which files exist
            return LoggedWrite(time, settings, [], reply_id, self.reader.offset, call_id, cwd)
        return LoggedWrite(time, settings, list_written_paths(command, cwd), reply_id) if has_redirection else None

    def build_log(self) -> UsageLog:
        reply_ids, start = list(self._reply_indexes), 0
        for settings, requests in groupby(self._requests, itemgetter(0)):
            rows = [row for _, row in requests]
            self.log.batches.append(RequestBatch.from_rows(settings, rows, reply_ids[start : start + len(rows)]))
            start += len(rows)
        self.log.subagents = {agent_id: builder.build_log() for agent_id, builder in self._subagents.items()}
        self.log.skipped = dict(self.reader.skipped)
        return self.log


class ReplyDeduplicator:
    """Counts each reply once. A client may copy a reply into a forked agent or conversation."""

    def __init__(self) -> None:
        self._originals: dict[str, RequestBatch] = {}  # by reply id

    def remove_duplicates(self, log: UsageLog) -> None:
        """Remove the replies that an earlier log has. A duplicate with more output updates its original's counts."""
        duplicate_ids = {reply_id for batch in log.batches for reply_id in self._originals.keys() & batch.reply_ids}
        if duplicate_ids:
            log.has_duplicates = True
            log.batches = [rest for batch in log.batches if (rest := self._merge_into_originals(batch, duplicate_ids))]
            log.writes = [write for write in log.writes if write.reply_id not in duplicate_ids]
            log.dispatches = [dispatch for dispatch in log.dispatches if dispatch.reply_id not in duplicate_ids]
        for batch in log.batches:
            self._originals.update(dict.fromkeys(batch.reply_ids, batch))
        for subagent_log in log.subagents.values():
            self.remove_duplicates(subagent_log)

    def _merge_into_originals(self, batch: RequestBatch, duplicate_ids: set[str]) -> RequestBatch | None:
        """Return the remainder of `batch`, if any."""
        rows = dict(zip(batch.reply_ids, batch.rows, strict=True))
        copies = {reply_id: rows.pop(reply_id) for reply_id in batch.reply_ids if reply_id in duplicate_ids}
        for original in {id(self._originals[reply_id]): self._originals[reply_id] for reply_id in copies}.values():
            pairs = ((row, copies.get(key, row)) for key, row in zip(original.reply_ids, original.rows, strict=True))
            largest = [(row[0], *copy[1:]) if copy[OUTPUT_INDEX] > row[OUTPUT_INDEX] else row for row, copy in pairs]
            new = RequestBatch.from_rows(original.settings, largest)
            original.packed_rows, original.max_input, original.totals = new.packed_rows, new.max_input, new.totals
        return RequestBatch.from_rows(batch.settings, list(rows.values()), rows) if rows else None

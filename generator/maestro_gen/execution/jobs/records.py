"""The record of each agent process that maestro started. `run`, `delegate` and `loop` write them; `audit` reads."""

import os
import sys
from contextlib import suppress
from datetime import datetime
from operator import add, sub
from pathlib import Path

import msgspec
from msgspec.structs import astuple, replace

from maestro_gen.support.filesystem.disk_view import ensure_local_directory
from maestro_gen.support.layout import LOCAL_DIRECTORY

if sys.platform != "win32":  # Windows runs no job
    import fcntl

RECORDS_PATH = f"{LOCAL_DIRECTORY}/records.jsonl"
RUNNING_DIRECTORY = "running"  # in LOCAL_DIRECTORY: one file for each running job, whose last line is its record


class TokenUsage(msgspec.Struct, frozen=True, rename="camel"):
    input: int = 0  # without the cached tokens
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0

    def __add__(self, other: TokenUsage) -> TokenUsage:
        return TokenUsage(*map(add, astuple(self), astuple(other), strict=True))

    def __sub__(self, other: TokenUsage) -> TokenUsage:
        return TokenUsage(*map(sub, astuple(self), astuple(other), strict=True))


class JobRecord(msgspec.Struct, frozen=True):
    command: str  # run, delegate or loop
    role: str
    runtime: str
    model: str | None  # as requested
    effort: str | None
    tier: str | None
    started: str  # ISO 8601, in UTC
    seconds: float
    ticket: str | None = None
    session: str | None = None  # the client's session or thread id, which links the record to a transcript
    usage: dict[str, TokenUsage] = {}  # by the model id that the runtime reported
    cost: float | None = None  # in US dollars; None if a model had no price, and in the records of 0.1.0
    id: str | None = None
    uncounted: bool = False  # the client reported no tokens for the job, so its cost is unknown


def append_record(root: str, record: JobRecord) -> None:
    """Append `record` in one write, so that concurrent runs don't interleave their lines."""
    with open(f"{ensure_local_directory(root)}/records.jsonl", "ab", buffering=0) as file:
        file.write(msgspec.json.encode(record) + b"\n")


class RunningJobFile:
    """The record of a running job. The file stays locked until the job is finalized or this process dies."""

    def __init__(self, root: str, record: JobRecord) -> None:
        directory = Path(ensure_local_directory(root, RUNNING_DIRECTORY))
        _append_killed_jobs(root, directory)
        self._root, self._path = root, directory / f"{record.id}.jsonl"
        self._file = self._path.open("ab", buffering=0)
        fcntl.flock(self._file, fcntl.LOCK_EX)

    def write_record(self, record: JobRecord) -> None:
        self._file.write(msgspec.json.encode(record) + b"\n")

    def finalize_record(self, record: JobRecord) -> None:
        with self._file:
            append_record(self._root, record)
            self._path.unlink()


def _append_killed_jobs(root: str, directory: Path) -> None:
    """Move the last record of each unlocked file in `directory` to RECORDS_PATH."""
    for path in directory.glob("*.jsonl"):
        with suppress(BlockingIOError, FileNotFoundError), path.open("rb") as file:  # it runs, or has just ended
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.fstat(file.fileno()).st_nlink and (records := _read_record_file(path)):
                append_record(root, records[-1])
                path.unlink()


def read_records(root: str) -> list[JobRecord]:
    """Read one record for each job, including the running and the killed ones."""
    records = []
    # Running jobs first, so that one that ends meanwhile is read twice and not missed.
    for path in Path(root, LOCAL_DIRECTORY, RUNNING_DIRECTORY).glob("*.jsonl"):
        was_killed = _was_killed(path)  # otherwise its token counts may still arrive
        records += [replace(last, uncounted=last.uncounted and was_killed) for last in _read_record_file(path)[-1:]]
    records += _read_record_file(Path(root, RECORDS_PATH))
    return list({record.id or index: record for index, record in enumerate(records)}.values())


def _was_killed(path: Path) -> bool:
    if sys.platform == "win32":  # the job ran in WSL, whose locks are invisible here
        return True
    with suppress(BlockingIOError, FileNotFoundError), path.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        return True
    return False


def _read_record_file(path: Path) -> list[JobRecord]:
    records = []
    with suppress(FileNotFoundError):
        for line in path.read_bytes().splitlines():
            with suppress(ValueError):  # a full disk may have truncated the line
                record = msgspec.json.decode(line, type=JobRecord)
                datetime.fromisoformat(record.started)
                records.append(record)
    return records

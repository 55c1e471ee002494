"""The state that the guard keeps between calls. All agents and clients in a checkout share it, under one lock."""

from __future__ import annotations

import json
import os

from maestro_gen.portable.common.state_files import NOTES_FILE, create_state_directory, get_state_directory
from maestro_gen.portable.common.system import OPEN_FLAGS, acquire_file_lock, get_change_time, realpath, replace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

SECOND = 10**9  # times are in nanoseconds, by the file system's clock
DAY = 24 * 3600 * SECOND
_MAX_AGENTS, _MAX_REFUSALS = 200, 50
_BREACHES, _CHANGES = "breaches.json", "changes.json"


class JsonRecord:
    """Mutable data whose attribute names are stored as JSON keys. A subclass gives each field a default."""

    def __init__(self, **fields: Any) -> None:
        self.__dict__ = fields


class CallSpan(JsonRecord):
    """A call that could write any file, and the interval in which it ran."""

    id = agent = command = cwd = ""
    writer: str | None = None  # the agent's model
    roots: tuple[str, ...] = ()  # the project's root in each worktree that it may have written to
    start = 0
    end: int | None = None
    looked = 0  # the start time, if every guarded file was scanned then
    judged = 0  # the changes up to this time have been checked against it
    is_running = False  # known to run, though it has not returned
    in_background = False  # it has started a process with `&`
    is_task = False  # the client runs it as a background task
    is_detached = False  # it was still running at a later event, as a dev server is
    outlived_turn = False  # the agent has stopped since, so the user may be editing
    runs_git = False  # with a verb that updates the work tree
    stashes: tuple[str, ...] = ()  # the commit ids of the stashes that it pops or applies
    is_approved = False  # the user has approved a change to the policy


class FileChange(JsonRecord):
    """A change to a guarded file. `before` and `after` are checksums, or None if the file is missing."""

    root = name = ""
    time = 0
    before: int | None = None
    after: int | None = None

    @property
    def path(self) -> str:
        return f"{self.root}/{self.name}"


class BreachRecord(FileChange):
    """A change that was made during a call of an agent that may not make it."""

    agent = why = ""
    area: str | None = None  # the area whose floor it violates; None for a denied path or the policy
    is_policy = False
    in_git = False  # git shows no change to the file, as when the same command committed it
    is_stashable = False  # `git stash` can restore the file to its committed state
    held: tuple[str, ...] = ()  # the agents at whose stop it was checked
    checked_time = 0  # when it was last found open after its retention period


def write_private_file(path: str, data: bytes) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | OPEN_FLAGS, 0o600), "wb") as file:
        file.write(data)


class GuardState:
    """Every call loads state.json. Breaches and file changes can number thousands, so they are loaded on demand."""

    def __init__(self, root: str) -> None:
        self.root, self.directory = realpath(root), create_state_directory(root, get_state_directory(root))

    def __enter__(self) -> GuardState:
        self._lock = os.open(f"{self.directory}/lock", os.O_RDWR | os.O_CREAT | OPEN_FLAGS, 0o600)
        acquire_file_lock(self._lock)
        self._saved = self.read_json("state.json") or {}
        self.spans = [CallSpan(**fields) for fields in self._saved.get("spans", ())]
        self.last_change_time: int = self._saved.get("last_change_time", 0)  # 0 if no change is stored
        if "breaches" in self._saved:  # the format of 0.2.0
            self.save_breaches([BreachRecord(**fields) for fields in self._saved["breaches"]])
            self.add_changes([FileChange(**fields) for fields in self._saved["changes"]])
        self.refused: dict[str, list[str]] = dict(self._saved.get("refused", ()))  # by agent: files and commands
        self.granted: dict[str, list[Any]] = dict(self._saved.get("granted", ()))  # allowed edits: [agent, time]
        self._merge_notes()
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._drop_expired_entries()
            data = {
                "spans": [vars(span) for span in self.spans],
                "last_change_time": self.last_change_time,
                "refused": dict(list(self.refused.items())[-_MAX_AGENTS:]),
                "granted": self.granted,
            }
            if data != self._saved:
                self.write_file("state.json", json.dumps(data).encode())
        finally:
            os.close(self._lock)

    def has_breaches(self) -> bool:
        return os.path.exists(f"{self.directory}/{_BREACHES}")

    def load_breaches(self) -> list[BreachRecord]:
        """Load the open and the recently closed breaches."""
        return [BreachRecord(**fields) for fields in self.read_json(_BREACHES) or ()]

    def save_breaches(self, breaches: list[BreachRecord]) -> None:
        expiry_time = self.read_clock() - 30 * DAY
        if records := [vars(breach) for breach in breaches if breach.time > expiry_time]:
            self.write_file(_BREACHES, json.dumps(records).encode())
        else:
            self.remove_file(_BREACHES)

    def load_changes(self, start_time: int) -> list[FileChange]:
        """Load the file changes made at `start_time` or later."""
        records = self.read_json(_CHANGES) if start_time <= self.last_change_time else None
        return [FileChange(**fields) for fields in records or () if fields["time"] >= start_time]

    def add_changes(self, changes: list[FileChange]) -> None:
        """Store those of `changes` that may still be attributed to one of `spans`."""
        start_time = min((span.judged for span in self.spans), default=self.read_clock())
        if changes := [change for change in changes if change.time >= start_time]:
            changes = self.load_changes(start_time) + changes
            self.write_file(_CHANGES, json.dumps([vars(change) for change in changes]).encode())
            self.last_change_time = max(change.time for change in changes)

    def read_clock(self) -> int:
        """Return the change time that a file would get if it were written now."""
        os.utime(f"{self.directory}/lock")
        return get_change_time(f"{self.directory}/lock")

    def read_file(self, name: str) -> bytes:
        try:
            with open(f"{self.directory}/{name}", "rb", buffering=0) as file:
                return file.read()
        except FileNotFoundError:
            return b""

    def read_json(self, name: str) -> Any:
        """Return None if the file `name` is missing or truncated."""
        try:
            return json.loads(self.read_file(name))
        except ValueError:
            return None

    def write_file(self, name: str, data: bytes) -> None:
        """Replace the file `name` atomically, since a client kills a hook at its timeout or on an interrupt."""
        temporary_path = f"{self.directory}/write.tmp"  # only the lock's holder writes
        write_private_file(temporary_path, data)
        replace(temporary_path, f"{self.directory}/{name}")

    def remove_file(self, name: str) -> None:
        if os.path.lexists(path := f"{self.directory}/{name}"):
            os.unlink(path)

    def _merge_notes(self) -> None:
        """Merge the allowed edits and the refusals that `append_note` has queued."""
        path = f"{self.directory}/{NOTES_FILE}"
        if not os.path.exists(path):
            return
        replace(path, f"{path}.taken")
        note_time = os.stat(f"{path}.taken").st_mtime_ns
        for line in dict.fromkeys(self.read_file(f"{NOTES_FILE}.taken").splitlines()):
            try:
                kind, agent, subject = json.loads(line)
            except ValueError:
                continue
            if kind == "granted":
                self.granted[subject] = [agent, note_time]
            elif subject not in (earlier := self.refused.get(agent, [])):
                self.refused[agent] = [*earlier, subject][-_MAX_REFUSALS:]

    def _drop_expired_entries(self) -> None:
        now = self.read_clock()
        oldest = min((span.judged for span in self.spans if span.end is None and span.start > now - DAY), default=now)
        self.spans = [span for span in self.spans if (span.end or now) >= oldest and span.start > now - DAY]
        self.granted = {path: grant for path, grant in self.granted.items() if grant[1] > now - 600 * SECOND}

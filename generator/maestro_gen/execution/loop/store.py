"""Read and write maestro/loop. Each change is journaled, so the next cycle completes an interrupted one."""

import os
import re
from contextlib import suppress
from pathlib import Path

import msgspec
from filelock import FileLock

from maestro_gen.execution.jobs.reports import LOOP_DIRECTORY
from maestro_gen.support.diagnostics import Diagnostic, InputError
from maestro_gen.support.filesystem import atomic
from maestro_gen.support.filesystem.disk_view import DiskView

from .ledger import LoopLedger, LoopMetrics
from .notes import PRUNED, UNRESOLVED

PRIVATE = ".cycle"
LEDGER, _JOURNAL = f"{PRIVATE}/ledger.json", f"{PRIVATE}/journal.json"
UPDATES = f"{PRIVATE}/settings.json"  # the `LastUpdate` of each key of state.md
_ITEM = re.compile(rb"^(?:\xef\xbb\xbf)?+[ \t]*[^\s#]", re.MULTILINE)  # any line but a blank one or a heading


class NotesChange(msgspec.Struct, frozen=True):
    """Changes to apply together. Paths are relative to maestro/loop."""

    append: dict[str, bytes] = {}
    replace: dict[str, bytes] = {}
    move: dict[str, str] = {}


class LoopStore:
    def __init__(self, root: str) -> None:
        self.root = root

    def resolve_path(self, name: str) -> str:
        """The absolute path of a file in maestro/loop. Never outside the project."""
        return DiskView(self.root).get_absolute_path(f"{LOOP_DIRECTORY}/{name}")

    def create_lock(self) -> FileLock:
        """The cycle's lock, which the system releases if its holder dies."""
        return FileLock(self.resolve_path(f"{PRIVATE}/lock"), timeout=0)

    def read_bytes(self, name: str) -> bytes:
        try:
            return Path(self.resolve_path(name)).read_bytes()
        except FileNotFoundError:
            return b""

    def load_json[T](self, name: str, schema: type[T]) -> T:
        try:
            return msgspec.json.decode(self.read_bytes(name) or b"{}", type=schema)
        except msgspec.DecodeError as error:
            raise InputError(
                Diagnostic("corrupt-state-file", f"{LOOP_DIRECTORY}/{name}", None, f"is damaged ({error})", "remove it")
            ) from None

    def load_ledger(self) -> LoopLedger:
        return self.load_json(LEDGER, LoopLedger)

    def save_ledger(self, ledger: LoopLedger) -> None:
        atomic.write_file(self.resolve_path(LEDGER), msgspec.json.encode(ledger))

    def list_reports(self, directory: str) -> list[str]:
        """The reports in a directory. Hidden files and other extensions are ignored, as they may be drafts."""
        with suppress(FileNotFoundError):
            names = os.listdir(self.resolve_path(directory))
            return sorted(name for name in names if name.lower().endswith(".json") and not name.startswith("."))
        return []

    def compute_metrics(self, ledger: LoopLedger) -> LoopMetrics:
        notes = {name: self.read_bytes(name) for name in PRUNED}
        lines = {name: data.count(b"\n") + (data[-1:] not in b"\n") for name, data in notes.items()}
        return LoopMetrics(len(_ITEM.findall(notes[UNRESOLVED])), lines, ledger.jobs - ledger.judged_jobs)

    def commit_change(self, change: NotesChange) -> None:
        append, sizes = {}, {}
        for name, data in change.append.items():
            with open(self.resolve_path(name), "a+b") as file:
                sizes[name] = file.tell()
                file.seek(max(0, sizes[name] - 1))
                lacks_newline = data and file.read() not in b"\n"  # possible after a manual edit
                append[name] = b"\n" + data if lacks_newline else data
        # File names need not be UTF-8, which JSON strings must be.
        moves = {os.fsencode(source): os.fsencode(target) for source, target in change.move.items()}
        atomic.write_file(self.resolve_path(_JOURNAL), msgspec.json.encode((append, sizes, change.replace, moves)))
        self.replay_journal()

    def replay_journal(self) -> None:
        """Apply the journaled change, if any. Idempotent, since any step may have run already."""
        journal = self.read_bytes(_JOURNAL)
        if not journal:
            return
        append, sizes, replace, moves = msgspec.json.decode(journal, type=_Journal)
        for name, data in append.items():
            with open(self.resolve_path(name), "a+b") as file:
                file.seek(sizes[name])
                written = file.read(len(data))
                file.write(data.removeprefix(written))
                file.flush()
                os.fsync(file.fileno())
        for name, data in replace.items():
            atomic.write_file(self.resolve_path(name), data)
        loop_directory = os.fsencode(DiskView(self.root).get_absolute_path(LOOP_DIRECTORY))
        for source, target in moves.items():
            with suppress(FileNotFoundError):
                os.rename(b"%b/%b" % (loop_directory, source), b"%b/%b" % (loop_directory, target))
        os.unlink(self.resolve_path(_JOURNAL))


# A NotesChange, with the file sizes before appending.
_Journal = tuple[dict[str, bytes], dict[str, int], dict[str, bytes], dict[bytes, bytes]]

"""Changes to generated files, and the source edits that `init` and `update` write in the same transaction."""

import os
import stat

import msgspec

from maestro_gen.support.diagnostics import Diagnostic, InputError, OperationError
from maestro_gen.support.filesystem.disk_view import DiskView, PathInfo
from maestro_gen.support.layout import LOCAL_DIRECTORY
from maestro_gen.support.limits import MAX_FILE_BYTES

EDITS_JOURNAL_PATH = f"{LOCAL_DIRECTORY}/edits.json"  # the edits of a command that began to write and did not finish
_DRIFT_BY_ACTION = {
    "created": ("generated-file-missing", "is missing"),
    "removed": ("generated-file-obsolete", "is no longer generated"),
    "updated": ("generated-file-outdated", "is out of date"),
}


class PlannedChange(msgspec.Struct, frozen=True):
    path: str
    old: bytes | None
    new: bytes | None
    executable: bool | None = None  # None leaves the mode unchanged
    is_personal: bool = False  # the file is not committed
    overwrite_errors: tuple[Diagnostic, ...] = ()  # for the content that it overwrites and maestro did not write

    @property
    def action(self) -> str:
        return "created" if self.old is None else "removed" if self.new is None else "updated"

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        """What `check` reports for this change."""
        code, description = _DRIFT_BY_ACTION[self.action]
        return self.overwrite_errors or (Diagnostic(code, self.path, None, description, "run `maestro regen`"),)


class SourceEdits(msgspec.Struct, frozen=True):
    command: str
    files: dict[str, tuple[bytes | None, bytes | None]]  # path -> old and new content, in the order to write
    executable: frozenset[str] = frozenset()

    def list_pending_changes(self, disk: DiskView) -> list[PlannedChange]:
        changes = []
        for path, (old, new) in self.files.items():
            if (current := disk.read_bytes(path)) not in (old, new):
                description = "changed while maestro was running, so nothing was written"
                fix = f"run `maestro {self.command}` again"
                raise OperationError(Diagnostic("concurrent-modification", path, None, description, fix))
            if current != new:
                changes.append(PlannedChange(path, current, new, path in self.executable or None))
        return changes


def load_interrupted_edits(disk: DiskView) -> SourceEdits | None:
    data = disk.read_bytes(EDITS_JOURNAL_PATH)
    try:
        return None if data is None else msgspec.json.decode(data, type=SourceEdits)
    except msgspec.DecodeError, RecursionError:
        raise InputError(Diagnostic("corrupt-journal", EDITS_JOURNAL_PATH, None, "is damaged", "delete it")) from None


class OverlayView(DiskView):
    """A view of the project as if `files` were written. A value of None means that the file is deleted."""

    def __init__(self, root: str, files: dict[str, bytes | None], executable: frozenset[str] = frozenset()) -> None:
        super().__init__(root)
        disk = DiskView(root)
        self._executable_paths = {disk.stat_path(path).real_path for path in executable}
        self._files = {disk.stat_path(path).real_path: data for path, data in files.items()}

    def stat_path(self, path: str) -> PathInfo:
        info = super().stat_path(path)
        if (real_path := info.real_path) in self._files:
            data = self._files[real_path]
            mode = (info.mode or stat.S_IFREG) | (0o111 if real_path in self._executable_paths else 0)
            return PathInfo(real_path) if data is None else PathInfo(real_path, mode, len(data))
        return PathInfo(real_path, stat.S_IFDIR) if not info.mode and self._list_added_names(real_path) else info

    def read_bytes(self, path: str, max_bytes: int = MAX_FILE_BYTES) -> bytes | None:
        real_path = self.stat_path(path).real_path
        return self._files[real_path] if real_path in self._files else super().read_bytes(path, max_bytes)

    def list_directory(self, directory: str) -> list[str]:
        real_path = self.stat_path(directory).real_path
        names = super().list_directory(directory) if os.path.isdir(self.get_absolute_path(directory)) else []
        remaining_names = {name for name in names if self._files.get(f"{real_path}/{name}", b"") is not None}
        return sorted(remaining_names | self._list_added_names(real_path))

    def _list_added_names(self, directory: str) -> set[str]:
        paths = [path for path, data in self._files.items() if data is not None and path.startswith(f"{directory}/")]
        return {path[len(directory) + 1 :].partition("/")[0] for path in paths}

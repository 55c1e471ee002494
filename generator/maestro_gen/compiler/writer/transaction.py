"""Write a set of changes. After Ctrl-C or a full disk, all or none are made; after a kill, journals allow recovery."""

import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import msgspec
lazy from filelock import FileLock

from maestro_gen.portable.common.lock_file import compute_output_digest
from maestro_gen.portable.common.system import replace
from maestro_gen.portable.rules.write_access import LOCK_PATH
from maestro_gen.support.diagnostics import Diagnostic, OperationError, suggest_os_error_fix
from maestro_gen.support.filesystem import atomic
from maestro_gen.support.filesystem.disk_view import DiskView, ensure_local_directory
from maestro_gen.support.layout import LOCAL_DIRECTORY

from .changes import EDITS_JOURNAL_PATH, PlannedChange, SourceEdits, load_interrupted_edits
from .lock import FINISHED_JOURNAL_PATH, PENDING_JOURNAL_PATH
from .output_paths import GUARD_DIRECTORIES
from .plan import WritePlan


def lock_checkout(root: str) -> FileLock:
    """Allow one writer at a time in the checkout at `root`."""
    return FileLock(f"{ensure_local_directory(root)}/writer.lock")


def reject_overwrites(plan: WritePlan, command: str) -> None:
    if errors := [error for change in plan.changes for error in change.overwrite_errors]:
        fix = f"or run `maestro {command} --force`, which saves a copy first"
        raise OperationError(*(msgspec.structs.replace(error, fix=f"{error.fix}, {fix}") for error in errors))


def commit_plan(plan: WritePlan, edits: SourceEdits | None = None) -> list[str]:
    """Apply `plan`, and return the backup paths of overwritten user files. The caller must hold `lock_checkout`."""
    disk = DiskView(plan.disk.root) if edits else plan.disk
    # Until the journal is removed, a file may match either the old lock or the new one.
    changes, journals = plan.changes, {PENDING_JOURNAL_PATH: msgspec.json.encode([*plan.old_locks, plan.lock])}
    if edits:
        # Write Copier's answers file last, since it marks the work as done.
        planned = {change.path: change for change in changes}  # these were planned on top of the edits
        sources = [planned.pop(change.path, change) for change in edits.list_pending_changes(disk)]
        last = [change for change in sources if "/" not in change.path]
        changes = [*(change for change in sources if change not in last), *planned.values(), *last]
        journals = {EDITS_JOURNAL_PATH: msgspec.json.encode(edits), **journals}
    leftover_paths = [path for lock in plan.pending_locks for path in (LOCK_PATH, *lock.files, *lock.shared_paths)]
    with _apply_changes(disk, changes, journals, leftover_paths) as backup_paths:
        replace(disk.get_absolute_path(PENDING_JOURNAL_PATH), disk.get_absolute_path(FINISHED_JOURNAL_PATH))
        if edits:
            os.unlink(disk.get_absolute_path(EDITS_JOURNAL_PATH))
    return backup_paths


def commit_source_edits(root: str, edits: SourceEdits, on_written: Callable[[], object] = lambda: None) -> None:
    """Write `edits` without regenerating. If `on_written` fails, the edits count as interrupted."""
    disk, journals = DiskView(root), {EDITS_JOURNAL_PATH: msgspec.json.encode(edits)}
    with lock_checkout(root), _apply_changes(disk, edits.list_pending_changes(disk), journals, []):
        on_written()
        os.unlink(disk.get_absolute_path(EDITS_JOURNAL_PATH))


@contextmanager
def _apply_changes(
    disk: DiskView, changes: list[PlannedChange], journals: dict[str, bytes], leftover_paths: list[str]
) -> Iterator[list[str]]:
    """Apply `changes`, then run the body with signals deferred. A killed run may have staged `leftover_paths`."""
    paths = [change.path for change in changes]
    if errors := [
        Diagnostic("read-only-file", path, None, "is read-only", f"run `chmod u+w {path}`")
        for path in paths
        if (mode := disk.stat_path(path).mode) and not mode & 0o222
    ]:
        raise OperationError(*errors)
    if interrupted_edits := load_interrupted_edits(disk):
        _remove_temporary_files(disk, list(interrupted_edits.files))
    new_journals = [path for path in map(disk.get_absolute_path, journals) if not os.path.exists(path)]
    with ExitStack() as stack:
        try:
            backup_paths = _stage_changes(disk, changes, journals)
            stack.enter_context(atomic.defer_signals())
        except BaseException:
            with atomic.defer_signals():
                _remove_temporary_files(disk, leftover_paths + paths)
                for path in new_journals:
                    atomic.remove_file(path)
            raise
        atomic.publish_files([(disk.get_absolute_path(change.path), change.new is not None) for change in changes])
        _remove_temporary_files(disk, leftover_paths + paths)
        yield backup_paths


def _stage_changes(disk: DiskView, changes: list[PlannedChange], journals: dict[str, bytes]) -> list[str]:
    """Do every step that needs disk space, without changing a project file. Return the backup paths."""
    path = LOCAL_DIRECTORY
    try:
        overwrites = [change for change in changes if change.overwrite_errors]
        backup_paths = [save_backup(disk, change.path, change.old) for change in overwrites if change.old is not None]
        for path, data in journals.items():
            atomic.write_file(f"{ensure_local_directory(disk.root)}/{os.path.basename(path)}", data)
        for change in changes:
            path, mode = change.path, stat.S_IMODE(disk.stat_path(change.path).mode)
            if mode and change.executable is not None:
                mode = mode | 0o111 if change.executable else mode & ~0o111
            if change.new is not None:
                atomic.stage_file(disk.get_absolute_path(path), change.new, mode, executable=bool(change.executable))
    except OSError as error:
        description = f"can't be written ({error.strerror}), so nothing was changed"
        raise OperationError(Diagnostic("write-failed", path, None, description, suggest_os_error_fix(error))) from None
    return backup_paths


def save_backup(disk: DiskView, path: str, data: bytes) -> str:
    *directories, name = f"saved/{compute_output_digest(data)[:8]}/{path}".split("/")
    atomic.write_file(f"{ensure_local_directory(disk.root, *directories)}/{name}", data, disk.stat_path(path).mode)
    return "/".join([LOCAL_DIRECTORY, *directories, name])


def _remove_temporary_files(disk: DiskView, paths: list[str]) -> None:
    """Remove the staged files of `paths`, the bytecode of a changed guard, and any directories left empty."""
    absolute_paths = set(map(disk.get_absolute_path, paths))
    for path in absolute_paths:
        atomic.remove_staged_file(path)
    for directory in {os.path.dirname(path) for path in paths if path.endswith(".py")}.intersection(GUARD_DIRECTORIES):
        shutil.rmtree(f"{disk.get_absolute_path(directory)}/__pycache__", ignore_errors=True)
    for directory in sorted(set(map(os.path.dirname, absolute_paths)), reverse=True):
        with suppress(OSError):  # stop at the first directory that is not empty
            while directory != disk.root:
                with suppress(FileNotFoundError):  # a killed run already removed it
                    os.rmdir(directory)
                directory = os.path.dirname(directory)

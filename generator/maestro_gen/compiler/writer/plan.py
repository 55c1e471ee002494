"""Compute the file changes that the outputs need, and which of the user's edits they would overwrite."""

from contextlib import suppress

import msgspec

from maestro_gen.compiler.targets.outputs import BlockOutput, FileOutput, LinesOutput, Output, SettingsOutput
from maestro_gen.portable.common.lock_file import compute_output_digest
from maestro_gen.portable.rules.write_access import LOCK_PATH
from maestro_gen.support.diagnostics import Diagnostic, DiagnosticList, InputError
from maestro_gen.support.filesystem.disk_view import DiskView, decode_utf8
from maestro_gen.support.filesystem.operating_system import is_executable_mode
from maestro_gen.support.formats import marked_block

from . import output_paths
from .changes import PlannedChange
from .lock import PENDING_JOURNAL_PATH, LockRecord, checksum_line_pairs, is_merge_of, read_journal, read_locks
from .settings import merge_lines, merge_settings


class WritePlan(msgspec.Struct):
    disk: DiskView
    lock: LockRecord
    old_locks: list[LockRecord]
    pending_locks: list[LockRecord]  # of runs that were killed
    replaceable_files: dict[str, bytes]  # user files that may be overwritten, since a copy is stored
    changes: list[PlannedChange] = []
    warnings: list[Diagnostic] = []
    notes: list[str] = []  # to print once the changes are made

    @property
    def shared_changes(self) -> list[PlannedChange]:
        return [change for change in self.changes if not change.is_personal]

    def is_outdated(self) -> bool:
        """Whether the lock, the journal or a file to be changed was modified after this plan was made."""
        current_disk = DiskView(self.disk.root)
        paths = (LOCK_PATH, PENDING_JOURNAL_PATH, *(change.path for change in self.changes))
        return any(current_disk.read_bytes(path) != self.disk.read_bytes(path) for path in paths)


def plan_writes(
    disk: DiskView, outputs: list[Output], source_digests: dict[str, str] | None, replaceable_files: dict[str, bytes]
) -> WritePlan:
    """`source_digests` is None to uninstall."""
    pending_locks, records = read_journal(disk), read_locks(disk)
    old_locks, inferred_lock = records + pending_locks, None
    if not old_locks and any(disk.stat_path(f"{path}/policy.json").mode for path in output_paths.GUARD_DIRECTORIES):
        old_locks = read_journal(disk, is_finished=True)[-1:]
        inferred_lock = LockRecord(entries=output_paths.infer_settings_entries(disk))
    plan = WritePlan(disk, LockRecord(sources=source_digests or {}), old_locks, pending_locks, replaceable_files)
    planner = _OutputPlanner(plan, len(records) > 1, inferred_lock)
    planner.plan_outputs(outputs)
    if inferred_lock:
        old_locks.append(inferred_lock)  # for the journal: after a kill, the evidence may be gone
    if source_digests is None:
        plan.lock = LockRecord()  # the restored agent files are the user's
    planner.add_change(LOCK_PATH, None if source_digests is None else plan.lock.to_bytes())
    return plan


class _OutputPlanner:
    """Fills `plan`. If the lock is lost, `inferred_lock` lists what is probably maestro's; otherwise it is None."""

    def __init__(self, plan: WritePlan, has_lock_conflict: bool, inferred_lock: LockRecord | None) -> None:
        self.plan, self.disk, self.lock, self.old_locks = plan, plan.disk, plan.lock, plan.old_locks
        self.has_lock_conflict, self.is_lock_lost = has_lock_conflict, inferred_lock is not None
        self.inferred_lock = inferred_lock or LockRecord()
        self.outputs: dict[str, Output] = {}  # by real path, since two paths may be links to one file
        self.owned_digests: dict[str, set[str]] = {}  # real path -> the digests of what maestro may have written there

    def plan_outputs(self, outputs: list[Output]) -> None:
        diagnostics = DiagnosticList()
        personal = {path: SettingsOutput(path, [], is_personal=True) for path in output_paths.PERSONAL_SETTINGS_PATHS}
        for lock in self.old_locks:
            for path, digest in (*lock.files.items(), *lock.blocks.items()):
                with diagnostics:
                    self.owned_digests.setdefault(self.disk.stat_path(path).real_path, set()).add(digest)
        for output in outputs:
            if isinstance(output, SettingsOutput) and output.is_personal:
                personal[output.path] = output
                continue
            with diagnostics:
                self._plan_output(output)
        with diagnostics:
            self._plan_removals()
        diagnostics.raise_if_errors()
        for output in personal.values():
            with suppress(InputError):  # one user's file must not block the shared ones; `doctor` reports it
                if self._claim_path(output.path):
                    self._plan_settings(output)

    def add_change(self, path: str, new: bytes | None, *errors: Diagnostic, executable: bool | None = None) -> None:
        if not _is_equivalent(old := self.disk.read_bytes(path), new):
            self.plan.changes.append(PlannedChange(path, old, new, executable, overwrite_errors=errors))

    def _plan_output(self, output: Output) -> None:
        other = self.outputs.setdefault(self.disk.stat_path(output.path).real_path, output)
        if other is not output and msgspec.structs.replace(other, path=output.path) != output:
            description = f"is the same file as {other.path}, but needs other content"
            fix = "replace the link with a file or directory of its own"
            raise InputError(Diagnostic("output-path-collision", output.path, None, description, fix))
        match output:
            case FileOutput(path, data):
                self.lock.files[path] = compute_output_digest(data)
                if not (path.endswith((".py", ".zip")) and path.startswith(tuple(output_paths.GUARD_DIRECTORIES))):
                    self.lock.line_checksums[path] = checksum_line_pairs(data)  # the guard's code is never merged
                if other is output:
                    self._plan_file(output)
            case BlockOutput(path, body):
                self._plan_block(path, body)
            case LinesOutput(path, text):
                self._plan_lines(path, text)
            case SettingsOutput():
                self._plan_settings(output)

    def _plan_removals(self) -> None:
        recorded, replaceable = {path for lock in self.old_locks for path in lock.files}, self.plan.replaceable_files
        inferred = output_paths.infer_generated_files(self.disk) if self.is_lock_lost else ()
        for path in sorted({*recorded, *replaceable, *inferred}):
            if not self._claim_path(path) or (old := self.disk.read_bytes(path)) is None:
                continue
            if self._is_owned(path, old):
                self.add_change(path, None)
            elif path in recorded or path not in replaceable:
                description, fix = "is no longer generated, and may hold edits", "move or delete it"
                self.add_change(path, None, Diagnostic("generated-file-edited", path, None, description, fix))
                if output_paths.is_generated_file_path(path):
                    self.inferred_lock.files[path] = compute_output_digest(old)
        shared_paths = {path for lock in self.old_locks for path in lock.shared_paths}
        for path in (*output_paths.BLOCK_PATHS, *output_paths.LINE_FILE_PATHS, *output_paths.SETTINGS_PATHS):
            if (path in shared_paths or self.is_lock_lost) and self._claim_path(path):
                if path in output_paths.BLOCK_PATHS:
                    self._plan_block(path, None)
                elif path in output_paths.LINE_FILE_PATHS:
                    self._plan_lines(path, "")
                else:
                    self._plan_settings(SettingsOutput(path, []))

    def _claim_path(self, path: str) -> bool:
        """Mark the file at `path` as planned. Return False if it already was."""
        placeholder = LinesOutput(path, "")
        return self.outputs.setdefault(self.disk.stat_path(path).real_path, placeholder) is placeholder

    def _is_owned(self, path: str, data: bytes) -> bool:
        digest, adopted = compute_output_digest(data), self.plan.replaceable_files.get(path)
        if adopted is not None and digest == compute_output_digest(adopted):
            return True
        if digest in self.owned_digests.get(self.disk.stat_path(path).real_path, ()):
            return True
        versions = [lock.line_checksums[path] for lock in self.old_locks if path in lock.line_checksums]
        expected = self.lock.line_checksums.get(path)
        return self.has_lock_conflict and bool(versions) and is_merge_of(versions, expected, data)

    def _plan_file(self, file: FileOutput) -> None:
        old, info = self.disk.read_bytes(file.path), self.disk.stat_path(file.path)
        if _is_equivalent(old, file.data):
            if file.executable and not is_executable_mode(info.mode):
                self.plan.changes.append(PlannedChange(file.path, old, old, executable=True))
            return
        errors = []
        if old is not None and not self._is_owned(file.path, old):
            if info.real_path in self.owned_digests:
                code, description, fix = "generated-file-edited", "was edited manually", "make the change in"
            elif self.is_lock_lost:
                code, fix = "lock-missing", "move any edit to"
                description = f"is out of date or was edited, and maestro can't tell which without {LOCK_PATH}"
            else:
                code, fix = "output-path-occupied", "rename it, or move its content to"
                description = "is not maestro's, but maestro needs to write to this path"
            errors.append(Diagnostic(code, file.path, None, description, f"{fix} {file.edit_location}"))
        self.add_change(file.path, file.data, *errors, executable=file.executable)

    def _plan_block(self, path: str, body: str | None) -> None:
        document = marked_block.parse_document(path, marked_block.split_conflicts_at_markers(self._read_text(path)))
        text = document.text_without_block if body is None else document.render_with_block(body)
        if body is not None:
            body = marked_block.escape_markers(body)
            self.lock.blocks[path] = compute_output_digest(body.encode())
            self.lock.line_checksums[path] = checksum_line_pairs(body.encode())
            self.lock.empty_containers |= {path: [()]} if self._was_empty(path) else {}
        if body == document.body:
            return
        errors = []
        if document.body is not None and not self._is_owned(path, document.body.encode()):
            line, description = document.before.count("\n") + 1, "the maestro block was edited manually"
            fix = "put your own text outside the markers or in maestro/context.md, and policy in maestro/"
            errors.append(Diagnostic("generated-file-edited", path, line, description, fix))
            self.inferred_lock.blocks[path] = compute_output_digest(document.body.encode())
        self.add_change(path, text.encode() if text or self._was_empty(path) else None, *errors)

    def _plan_lines(self, path: str, desired: str) -> None:
        recorded = {line for lock in self.old_locks for line in lock.lines.get(path, "").splitlines()}
        text, owned_lines = merge_lines(desired.splitlines(), self._read_text(path), recorded, adopt=self.is_lock_lost)
        if owned_lines:
            self.lock.lines[path] = "\n".join(owned_lines)
            self.lock.empty_containers |= {path: [()]} if self._was_empty(path) else {}
        if text != self._read_text(path):
            self.add_change(path, text.encode() if text or self._was_empty(path) else None)

    def _plan_settings(self, desired: SettingsOutput) -> None:
        path, old = desired.path, self.disk.read_bytes(desired.path)
        recorded = [entry for lock in self.old_locks for entry in lock.entries.get(path, ())]
        text, empty_containers = None if old is None else self._read_text(path), self._list_empty_containers(path)
        merged = merge_settings(desired, text, recorded, empty_containers, adopt=self.is_lock_lost)
        if inferred := self.inferred_lock.entries.get(path):
            safe_text = merged.text
            merged = merge_settings(desired, text, recorded + inferred, empty_containers, adopt=True)
            if merged.text != safe_text:
                description = f"has entries of the previous policy, which may be yours, since {LOCK_PATH} is missing"
                fix = f"restore {LOCK_PATH} from git"
                merged.overwrite_errors.append(Diagnostic("lock-missing", path, None, description, fix))
        if not desired.is_personal:
            self.lock.entries |= {path: merged.owned_entries} if merged.owned_entries else {}
            self.lock.empty_containers |= {path: merged.empty_containers} if merged.empty_containers else {}
        if merged.text != text:
            new = None if merged.text is None else merged.text.encode()
            errors = () if desired.is_personal else tuple(merged.overwrite_errors)
            self.plan.changes.append(PlannedChange(path, old, new, None, desired.is_personal, errors))

    def _read_text(self, path: str) -> str:
        return decode_utf8(path, self.disk.read_bytes(path) or b"")

    def _was_empty(self, path: str) -> bool:
        """Whether the user had an empty file at `path`, which must not be deleted."""
        return self.disk.read_bytes(path) == b"" or () in self._list_empty_containers(path)

    def _list_empty_containers(self, path: str) -> list[tuple[str, ...]]:
        return [keys for lock in self.old_locks for keys in lock.empty_containers.get(path, ())]


def _is_equivalent(old: bytes | None, new: bytes | None) -> bool:
    """Git may convert the line endings of a text file. The same conversion corrupts a binary one."""
    if old == new or old is None or new is None or b"\0" in new:
        return old == new
    return old.replace(b"\r\n", b"\n") == new.replace(b"\r\n", b"\n")

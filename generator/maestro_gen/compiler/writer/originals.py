"""maestro/originals.json stores the user's files that maestro replaced, so that `uninstall` can restore them."""

import json
import stat

import msgspec

from maestro_gen.portable.common.lock_file import compute_output_digest
from maestro_gen.support.diagnostics import Diagnostic, InputError
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.layout import ORIGINALS_PATH

from .changes import PlannedChange
from .output_paths import AGENT_DIRECTORIES, BLOCK_PATHS, is_generated_file_path
from .plan import WritePlan


class OriginalFile(msgspec.Struct, frozen=True, omit_defaults=True):
    text: str | None  # None if there was no file
    replaced_by: str | None = None  # the digest of the source file that replaced it
    executable: bool = False

    @property
    def data(self) -> bytes | None:
        return None if self.text is None else self.text.encode(errors="surrogateescape")


def capture_original(disk: DiskView, path: str, new: bytes | None = None) -> OriginalFile:
    text = None if (old := disk.read_bytes(path)) is None else old.decode(errors="surrogateescape")
    digest = None if new is None else compute_output_digest(new)
    return OriginalFile(text, digest, bool(disk.stat_path(path).mode & stat.S_IXUSR))


def can_restore_path(path: str) -> bool:
    """A cloned originals.json is untrusted, so it may list only paths that maestro writes."""
    prefixes = ("maestro/", ".maestro.lock", ".copier-answers.", *(f"{directory}/" for directory in AGENT_DIRECTORIES))
    return is_generated_file_path(path) or path in BLOCK_PATHS or path.startswith(prefixes)


def read_originals(disk: DiskView) -> dict[str, OriginalFile]:
    try:
        originals = msgspec.convert(json.loads(disk.read_text(ORIGINALS_PATH) or "{}"), dict[str, OriginalFile])
    except ValueError, RecursionError, msgspec.ValidationError:
        fix = "restore it from git"
        raise InputError(Diagnostic("corrupt-originals", ORIGINALS_PATH, None, "is damaged", fix)) from None
    for path in originals:
        if not can_restore_path(path):
            description = f"lists {path!r}, which is not a path that maestro writes"
            raise InputError(Diagnostic("unmanaged-path", ORIGINALS_PATH, None, description, "remove that entry"))
    return originals


def encode_originals(originals: dict[str, OriginalFile]) -> bytes:
    return json.dumps(msgspec.to_builtins(originals), indent=2, sort_keys=True).encode() + b"\n"


def plan_backups(plan: WritePlan, paths: list[str]) -> None:
    """Make `plan` record the files at `paths` before it replaces any of them."""
    data = encode_originals(read_originals(plan.disk) | {path: capture_original(plan.disk, path) for path in paths})
    plan.changes.insert(0, PlannedChange(ORIGINALS_PATH, plan.disk.read_bytes(ORIGINALS_PATH), data))


def plan_restores(plan: WritePlan) -> None:
    """Make the `plan` of an uninstall restore each original, unless that would overwrite an edit."""
    disk, changes = plan.disk, {change.path: change for change in plan.changes}
    originals, remaining = read_originals(disk), {}
    for path, original in originals.items():
        change = changes.get(path) or PlannedChange(path, disk.read_bytes(path), disk.read_bytes(path))
        if change.new == original.data:
            continue
        if change.new is None or compute_output_digest(change.new) == original.replaced_by:
            changes[path] = msgspec.structs.replace(change, new=original.data, executable=original.executable)
        elif original.text is not None:
            remaining[path] = original
            plan.notes.append(f"kept your edits to {path}; its earlier text is in {ORIGINALS_PATH}")
    if remaining != originals:
        data = encode_originals(remaining) if remaining else None
        changes[ORIGINALS_PATH] = PlannedChange(ORIGINALS_PATH, disk.read_bytes(ORIGINALS_PATH), data)
    plan.changes = list(changes.values())

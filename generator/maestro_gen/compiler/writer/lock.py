"""maestro/lock.json records what maestro wrote, so that it can distinguish its own output from the user's edits."""

import struct
from collections import Counter
from contextlib import suppress
from functools import reduce
from itertools import pairwise
from operator import and_, or_
from zlib import crc32

import msgspec

from maestro_gen import __version__
from maestro_gen.compiler.targets.outputs import SettingsEntry
from maestro_gen.portable.common.lock_file import parse_lock, parse_version
from maestro_gen.portable.common.text_formats import split_conflict_sides
from maestro_gen.portable.rules.write_access import LOCK_PATH
from maestro_gen.support.diagnostics import Diagnostic, InputError
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.layout import LOCAL_DIRECTORY, UPGRADE_FIX

from .output_paths import BLOCK_PATHS, LINE_FILE_PATHS, SETTINGS_PATHS, is_generated_file_path

LOCK_FORMAT = 3
PENDING_JOURNAL_PATH = f"{LOCAL_DIRECTORY}/pending.json"  # the locks of runs that began to write and did not finish
FINISHED_JOURNAL_PATH = f"{LOCAL_DIRECTORY}/finished.json"  # the last completed journal, used if the lock is lost


class LockHeader(msgspec.Struct):
    format: int = LOCK_FORMAT
    maestro: str = __version__


class LockRecord(LockHeader, rename={"line_checksums": "pairs", "empty_containers": "kept"}):
    guard: str = __version__  # the user-level guard compares this with its own version
    sources: dict[str, str] = {}  # path -> digest, so that the guard can detect stale generated files
    files: dict[str, str] = {}
    blocks: dict[str, str] = {}
    line_checksums: dict[str, bytes] = {}  # `checksum_line_pairs` of each file and block
    lines: dict[str, str] = {}
    entries: dict[str, list[SettingsEntry]] = {}
    # Key paths of the tables and lists that the user had, empty, before maestro filled them. () is the file itself.
    empty_containers: dict[str, list[tuple[str, ...]]] = {}

    @property
    def shared_paths(self) -> list[str]:
        """The files that also contain the user's text."""
        return [*self.blocks, *self.lines, *self.entries]

    def to_bytes(self) -> bytes:
        """Sorted JSON, laid out so that git merges two branches' changes to different paths."""
        fields = msgspec.to_builtins(self, order="deterministic")
        members = [f"  {_encode_json(name)}: {_encode_field(value)}" for name, value in fields.items()]
        return ("{\n" + ",\n".join(members) + "\n}\n").encode()


def _encode_field(field: object) -> str:
    """git can't merge changes to adjacent lines, so each path has a line of its own above its value.

    Blank lines would not work as separators: they are all equal, so git can misalign them and silently drop a value.
    """
    if not isinstance(field, dict) or not field:
        return _encode_json(field)
    members = [f"    {_encode_json(path)}:\n      {_encode_json(value)}" for path, value in field.items()]
    return "{\n" + ",\n".join(members) + "\n  }"


def _encode_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def read_locks(disk: DiskView) -> list[LockRecord]:
    """Return one record for each side of a conflict, and none if the lock is missing or corrupt."""
    locks = []
    for record in parse_lock(disk.read_bytes(LOCK_PATH) or b""):
        with suppress(msgspec.ValidationError, RecursionError, UnicodeError):
            header = msgspec.convert(record, LockHeader)
            if header.format > LOCK_FORMAT or parse_version(header.maestro) > parse_version(__version__):
                release = f"{header.maestro}, format {header.format}"
                description = f"was written by a newer maestro ({release}) than this one ({__version__})"
                raise InputError(Diagnostic("newer-release-required", LOCK_PATH, 1, description, UPGRADE_FIX))
            locks.append(_validate_paths(LOCK_PATH, msgspec.convert(record, LockRecord)))
    return locks


def read_journal(disk: DiskView, is_finished: bool = False) -> list[LockRecord]:
    path = FINISHED_JOURNAL_PATH if is_finished else PENDING_JOURNAL_PATH
    try:
        locks = msgspec.json.decode(disk.read_bytes(path) or b"[]", type=list[LockRecord])
    except msgspec.DecodeError, RecursionError:
        raise InputError(Diagnostic("corrupt-journal", path, None, "is damaged", "delete it")) from None
    return [_validate_paths(path, lock) for lock in locks]


def _validate_paths(lock_path: str, lock: LockRecord) -> LockRecord:
    invalid = [path for path in lock.files if not is_generated_file_path(path)]
    for paths, allowed in ((lock.blocks, BLOCK_PATHS), (lock.lines, LINE_FILE_PATHS), (lock.entries, SETTINGS_PATHS)):
        invalid += [path for path in paths if path not in allowed]
    invalid += [path for path, entries in lock.entries.items() if not all(entry.keys for entry in entries)]
    if invalid:
        description = f"lists {invalid[0]!r}, which is not a path that maestro writes"
        fix = "delete this file and run `maestro regen --force`"
        raise InputError(Diagnostic("unmanaged-path", lock_path, None, description, fix))
    return lock


def checksum_line_pairs(data: bytes) -> bytes:
    """Return four bytes for each pair of adjacent lines. Each end counts as a blank line, as around a block."""
    checksums = list(map(crc32, map(b"\n".join, pairwise([b"", *data.strip(b"\r\n").splitlines(), b""]))))
    return struct.pack(f">{len(checksums)}I", *checksums)


def is_merge_of(versions: list[bytes], expected: bytes | None, data: bytes) -> bool:
    """Whether `data` is git's merge of generated `versions`, with no manual edit. `expected` is the current output.

    Both are `checksum_line_pairs`. git merges changes only where an unchanged line separates them, so each pair of
    adjacent lines in a merge, and in either side of a conflict, comes from a version. An edit adds or removes a pair.
    """
    version_pairs, expected_pairs = list(map(_count_checksums, versions)), _count_checksums(expected or b"")
    intersection, union = reduce(and_, version_pairs), reduce(or_, version_pairs)
    texts = split_conflict_sides(data.decode(errors="surrogateescape"))
    sides = [_count_checksums(checksum_line_pairs(text.encode(errors="surrogateescape"))) for text in texts]
    # One side of a conflict may lack what only the other branch has.
    required = (union if len(sides) == 1 else intersection) & expected_pairs
    return all(required <= side <= union | expected_pairs for side in sides)


def _count_checksums(checksums: bytes) -> Counter[tuple[int]]:
    return Counter(struct.iter_unpack(">I", checksums[: len(checksums) // 4 * 4]))

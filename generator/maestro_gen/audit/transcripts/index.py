"""List the clients' transcripts with their headers, and cache what is parsed from each."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Self

import msgspec
from msgspec import Struct

from maestro_gen.portable.common.system import join
from maestro_gen.support import cache
from maestro_gen.support.cache import format_stat_signature, is_signature_reliable
from maestro_gen.support.diagnostics import Diagnostic

_MAX_TIME = datetime.max.replace(tzinfo=UTC)


class TranscriptFile(Struct, frozen=True, gc=False):
    path: str
    size: int
    modified_time: float
    signature: str  # changes whenever the content does; empty if that is not guaranteed

    @classmethod
    def from_path(cls, path: str) -> Self:
        status = os.stat(path)
        signature = format_stat_signature(status) if is_signature_reliable(status, time.time_ns()) else ""
        return cls(path, status.st_size, status.st_mtime, signature)


class TranscriptHeader(Struct, frozen=True, array_like=True):
    """The metadata in a transcript's first lines."""

    cwd: str
    start_time: datetime | None = None
    id: str = ""
    role: str | None = None  # None for a main agent, or if another file has the role
    label: str = ""


class ConversationFiles(Struct, frozen=True):
    """Transcripts that all belong to the project which contains `header.cwd`."""

    header: TranscriptHeader
    files: list[TranscriptFile]

    def __lt__(self, other: Self) -> bool:
        """Sort by start time: a fork duplicates its source's replies, and a reply counts where it occurs first."""
        return (self.header.start_time or _MAX_TIME) < (other.header.start_time or _MAX_TIME)


class TranscriptCache[T]:
    """One packed value per transcript, valid while the transcript's signature is unchanged."""

    def __init__(self, name: str, version: str, value_type: type[T]) -> None:
        self._name, self._version, self._is_dirty = name, version, False
        self._decoder = msgspec.msgpack.Decoder(value_type)
        data = cache.load_entry("audit", name, version)
        self._entries: dict[bytes, tuple[str, bytes]] = msgspec.msgpack.decode(data) if data else {}
        self._used_keys: set[bytes] = set()

    def __contains__(self, file: TranscriptFile) -> bool:
        return bool(file.signature) and self._entries.get(os.fsencode(file.path), ("",))[0] == file.signature

    def __setitem__(self, file: TranscriptFile, packed_value: bytes) -> None:
        self._entries[os.fsencode(file.path)], self._is_dirty = (file.signature, packed_value), True

    def __getitem__(self, file: TranscriptFile) -> T:
        self._used_keys.add(key := os.fsencode(file.path))
        return self._decoder.decode(self._entries[key][1])

    def save_entries(self) -> None:
        """Write the cache, without the entries of deleted files."""
        entries = {key: entry for key, entry in self._entries.items() if key in self._used_keys or os.path.exists(key)}
        if self._is_dirty or len(entries) < len(self._entries):
            cache.save_entry("audit", self._name, msgspec.msgpack.encode(entries), self._version)


class TranscriptIndex:
    def __init__(self, since: datetime | None) -> None:
        self._since = since.timestamp() if since else 0
        self.warnings: list[Diagnostic] = []
        self.headers = TranscriptCache("headers", "", TranscriptHeader)

    def is_recent(self, *files: TranscriptFile) -> bool:
        """Pass all of a conversation's `files`: one from before `since` may have a dispatch or a running total."""
        return any(file.modified_time >= self._since for file in files)

    def read_header(
        self, file: TranscriptFile, parse: Callable[[str], TranscriptHeader | None]
    ) -> TranscriptHeader | None:
        if file not in self.headers:
            if (header := parse(file.path)) is None:  # not cached, since the file may have been unreadable
                return None
            self.headers[file] = msgspec.msgpack.encode(header)
        return self.headers[file]

    def iter_files(self, directory: str) -> Iterator[TranscriptFile]:
        """Yield the JSON Lines files in path order. While a file is being compressed, only the original counts."""
        for parent, subdirectories, names in os.walk(directory):
            subdirectories.sort()
            for name in sorted(names):
                is_transcript = name.endswith(".jsonl") or (name.endswith(".jsonl.zst") and name[:-4] not in names)
                if is_transcript and os.path.isfile(path := join(parent, name)):
                    with suppress(OSError):  # deleted concurrently
                        yield TranscriptFile.from_path(path)

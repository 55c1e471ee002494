"""Stream JSON Lines files that another program wrote, and may still be writing."""

import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from enum import StrEnum
from typing import Annotated
lazy from compression import zstd

import msgspec

type AwareDatetime = Annotated[datetime, msgspec.Meta(tz=True)]
type BoundedCount = Annotated[int, msgspec.Meta(ge=0, le=2**40)]  # so that sums fit in 64 bits
type LineFilter = Callable[[bytes], object]

_BUFFER_SIZE = 1 << 18  # fits in the CPU cache
_MIN_FILTERED_LENGTH = 2000  # a shorter line is decoded as fast as it is filtered
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F][0-9a-fA-F]{2}")


class SkipReason(StrEnum):
    """The values are keys of the JSON report."""

    TORN_LINE = "tornLines"
    UNKNOWN_LINE = "unknownLines"
    MISSING_META_FILE = "missingMeta"
    UNREADABLE_FILE = "unreadable"
    TOKENLESS_TRANSCRIPT = "withoutUsage"


def compile_line_filter(*alternatives: str) -> LineFilter:
    """Match JSON objects that start with scalar key-value pairs, followed by one of the regexes `alternatives`."""
    return re.compile(rf'\{{(?:"\w++":(?:"[^"\\]*+"|\w++),)*?(?:{"|".join(alternatives)})'.encode()).match


def build_type_pattern(types: Iterable[str]) -> str:
    return f'"type":"(?:{"|".join(sorted(types))})"'


class JsonLinesReader:
    def __init__(self, buffer_size: int = _BUFFER_SIZE) -> None:
        self._buffer_size = buffer_size
        self.skipped: Counter[SkipReason] = Counter()
        self.line, self.offset = b"", 0  # of the line that was yielded last

    def iter_lines[T](
        self, path: str, decode: Callable[[bytes], T], is_ignorable: LineFilter = lambda _: False, offset: int = 0
    ) -> Iterator[T]:
        """Yield the decoded lines from `offset` on. Most bytes are in long lines that `is_ignorable` can skip."""
        is_compressed = path.endswith(".zst")
        try:
            with zstd.open(path) if is_compressed else open(path, "rb", self._buffer_size) as file:
                if offset:
                    file.seek(offset)
                for line in file:
                    offset += (length := len(line))
                    if length > _MIN_FILTERED_LENGTH and is_ignorable(line) and line.endswith(b"}\n"):
                        continue
                    self.line, self.offset = line, offset - length
                    try:
                        yield decode(line)
                    except ValueError, RecursionError:
                        yield from self.try_decode(line, decode)
        except OSError, EOFError, zstd.ZstdError:
            self.skipped[SkipReason.UNREADABLE_FILE] += 1

    def try_decode[T](self, line: bytes, decode: Callable[[bytes], T]) -> list[T]:
        """Return a list with the decoded `line`, or count it as skipped and return an empty list."""
        try:
            return [decode(replace_surrogates(line))] if line.strip() else []
        except msgspec.ValidationError:
            self.skipped[SkipReason.UNKNOWN_LINE] += 1
        except ValueError, RecursionError:
            self.skipped[SkipReason.TORN_LINE] += 1
        return []


def peek_lines[T](path: str, decode: Callable[[bytes], T], offset: int = 0) -> Iterator[T]:
    """Yield the valid lines from `offset` on, for reading a small part of a file. Skipped lines are not reported."""
    return JsonLinesReader(io.DEFAULT_BUFFER_SIZE).iter_lines(path, decode, offset=offset)


def replace_surrogates(line: bytes) -> bytes:
    """JavaScript can truncate a string inside a surrogate pair, and a lone surrogate is not valid JSON."""
    return _SURROGATE.sub(rb"\\ufffd", line)

"""Lenient readers for front matter, JSON with comments, JSON Lines transcripts and merge conflicts."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator

from .records import FrozenRecord

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class FrontMatterField(FrozenRecord):
    """One top-level key, with its continuation lines."""

    key: str
    line: int
    lines: list[str]

    @property
    def source(self) -> str:
        return "\n".join(self.lines)

    @property
    def raw_value(self) -> str:
        return self.source.partition(":")[2].strip()

    @property
    def scalar(self) -> str:
        """The value as a short string, such as a name or a model, without quotes or comment."""
        lines = [line.strip() for line in self.raw_value.split("\n") if not line.lstrip().startswith(("#", "|", ">"))]
        value = " ".join(lines).strip()
        if value.startswith(("'", '"')):
            return value[1:].partition(value[0])[0].strip()
        value = value.partition(" #")[0].strip()
        return "" if value in ("null", "~") else value


def split_front_matter(text: str) -> tuple[list[FrontMatterField], str] | None:
    """Return the fields and the body of `text`, whose lines end in LF, or None if it has no front matter.

    Unquoted colons and unknown keys are accepted, as Claude Code accepts them.
    """
    lines = text.split("\n")
    if lines[0].rstrip() != "---":
        return None
    fields: list[FrontMatterField] = []
    for line_number, line in enumerate(lines[1:], 2):
        if line.rstrip() == "---":
            return fields, "\n".join(lines[line_number:])
        if ":" in line and not line.startswith((" ", "\t", "#", "-")):
            fields.append(FrontMatterField(line.partition(":")[0].strip("'\" "), line_number, [line]))
        elif fields and not line.startswith("#"):
            fields[-1].lines.append(line)
    return None


def parse_front_matter_scalars(text: str) -> dict[str, str]:
    return {field.key: field.scalar for field in (split_front_matter(text) or ([], ""))[0]}


def blank_json_comments(text: str) -> str:
    """Replace the comments in `text` with spaces, so that everything else keeps its line and offset."""
    pattern = r'("(?:[^"\\\n]|\\.)*")|//[^\r\n]*|/\*(?s:.*?)\*/'
    return re.sub(pattern, lambda match: match[1] or re.sub(r"[^\r\n]", " ", match[0]), text)


def read_json_setting(path: str, *keys: str) -> Any:
    """Return the value at the nested `keys`, or None if it is absent or the file at `path` can't be parsed."""
    try:
        with open(path, encoding="utf-8") as file:
            value = json.loads(blank_json_comments(file.read()).encode())
    except (OSError, ValueError):
        return None
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def find_last_record(path: str, record_type: str, containing: str = "") -> dict[str, Any] | None:
    return next(iter_records_reversed(path, record_type, containing), None)


def iter_records_reversed(path: str, record_type: str, containing: str = "") -> Iterator[dict[str, Any]]:
    """Yield the transcript's records whose `type` is `record_type` and that have the JSON string `containing`."""
    import mmap

    if not os.path.isfile(path) or not os.path.getsize(path):
        return
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        end = len(data)
        while (offset := data.rfind(f'"{containing or record_type}"'.encode(), 0, end)) >= 0:
            end = data.rfind(b"\n", 0, offset) + 1
            data.seek(end)
            try:
                record = json.loads(data.readline())
            except ValueError:  # the client is still writing this line
                continue
            if record.get("type") == record_type:
                yield record


def split_conflict_sides(text: str) -> list[str]:
    """Return ours and theirs from git's merge, diff3 or zdiff3 style, or `[text]` if it has no conflict markers."""
    if "<<<<<<<" not in text:
        return [text]
    ours: list[str] = []
    theirs: list[str] = []
    sides_by_marker: dict[str, list[list[str]]] = {}  # empty outside a conflict
    current_sides = [ours, theirs]
    for line in text.splitlines(keepends=True):
        marker = line.partition(" ")[0].rstrip()
        if not sides_by_marker and marker.startswith("<<<<<<<"):
            sides_by_marker = {"|" * len(marker): [], "=" * len(marker): [theirs], ">" * len(marker): [ours, theirs]}
            current_sides = [ours]
        elif marker in sides_by_marker:
            current_sides = sides_by_marker[marker]
            sides_by_marker = {} if marker[0] == ">" else sides_by_marker
        else:
            for side in current_sides:
                side.append(line)
    return list(dict.fromkeys(("".join(ours), "".join(theirs))))

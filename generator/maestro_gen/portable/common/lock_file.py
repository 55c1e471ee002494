"""Parse maestro/lock.json in any of its formats, and compute its digests.

The guard needs the migrations too, since a user-level guard reads the projects of every release.
"""

from __future__ import annotations

import json
import re

from .policy_rules import TIERS
from .text_formats import split_conflict_sides

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FORMAT_LINE = '\n  "format":'
_TIER_SPELLINGS = [
    ((template % spelling).encode(), (template % tier).encode())
    for tier in TIERS
    for spelling in (tier.title(), tier.upper(), f" {tier} ")
    for template in ('"%s"', "model: %s")
]


def parse_lock(data: bytes) -> list[dict[str, Any]]:
    """Return one record for each branch of an unresolved merge, otherwise one record. Invalid JSON gives none."""
    records: list[dict[str, Any]] = []
    for text in _split_versions(data.decode("utf-8-sig", "replace")):
        try:
            lock = json.loads(text)
            if lock["format"] == 1:
                lock = _migrate_1_to_2(lock)
            records += _migrate_2_to_3(lock) if lock["format"] == 2 else [lock]
        except (ValueError, LookupError, TypeError, RecursionError):
            continue
    return records


def _split_versions(text: str) -> list[str]:
    """A branch in format 2 has `merge=union`, so git concatenates two formats there without conflict markers."""
    if "<<<<<<<" in text or text.count(_FORMAT_LINE) < 2:
        return split_conflict_sides(text)
    return [f"{{{_FORMAT_LINE}{members}}}" for members in text.rstrip().removesuffix("}").split(_FORMAT_LINE)[1:]]


def _migrate_1_to_2(lock: dict[str, Any]) -> dict[str, Any]:
    """Format 1 has its tables at the top level, and no `guard` or `pairs`."""
    tables = {key: value for key, value in lock.items() if key not in ("format", "maestro")}
    return {"format": 2, "maestro": lock["maestro"], "guard": "", "slots": [tables]}


def _migrate_2_to_3(lock: dict[str, Any]) -> list[dict[str, Any]]:
    """Format 2 has the tables of each merged branch among the integers of `slots`, and a digest in `guard`."""
    header = {"format": 3, "maestro": lock["maestro"], "guard": lock["maestro"]}
    return [{**header, **slot} for slot in lock["slots"] if isinstance(slot, dict)]


def compute_output_digest(data: bytes) -> str:
    """Ignore line endings, since `core.autocrlf` changes them at checkout."""
    from hashlib import sha256

    return sha256(data.replace(b"\r\n", b"\n")).hexdigest()[:24]


def compute_source_digest(data: bytes) -> str:
    """Ignore a BOM, line endings, trailing newlines and the spelling of tiers, since they don't change the meaning."""
    text = data.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    for spelling, canonical in _TIER_SPELLINGS if b"model" in text else ():
        text = text.replace(spelling, canonical)
    return compute_output_digest(text.rstrip(b"\n"))[:12]


def parse_version(version: str) -> tuple[int, ...]:
    """Return a sort key for `X.Y.Z` or `X.Y.Z.devN`, which precedes `X.Y.Z`. Any other text sorts first."""
    match = re.match(r"(\d{1,9})\.(\d{1,9})\.(\d{1,9})(?:\.dev(\d{1,9}))?", version)
    if not match:
        return ()
    *release, dev_number = match.groups()
    return (*map(int, release), int(dev_number is None), int(dev_number or 0))

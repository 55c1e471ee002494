"""The data types of a ruling and its mechanisms, and the syntax of a ruling id."""

import re
from typing import Literal

import msgspec

from maestro_gen.support.formats import markdown

MechanismKind = Literal["guard", "config", "hook", "deny command", "deny path", "test", "advisory", "unknown"]
IgnoredLineKind = Literal["mechanism", "status", "field", "condition"]
MECHANISM_FORMS = (
    "guard `named-tier`, config `key` = `json`, hook `path` on Event `matcher`, hook `path`, "
    "deny command `words`, deny path `pattern`, test `path`, or advisory: reason"
)
DASHES = "-‐‑‒–—―−"
RULING_ID_PATTERN = re.compile(rf"(?<![a-z0-9])RUL[{DASHES} _]?(\d{{1,9}})(?!\d)", re.IGNORECASE)


class RulingMechanism(msgspec.Struct, frozen=True, array_like=True):
    kind: MechanismKind
    target: str  # the guard, key, path, command, pattern or reason; for an unknown kind, the whole item
    line: int = 0
    value: str = ""  # config: the value, as written
    event: str = ""  # hook: empty if the user registers it
    matcher: str = ""

    def __str__(self) -> str:
        """Format the mechanism as an item of the Enforcement section."""
        if self.kind == "advisory":
            return f"advisory: {markdown.escape_outside_code(self.target)}"
        tokens = [self.kind, markdown.format_code(self.target)]
        tokens += ["=", markdown.format_code(self.value)] if self.value else []
        tokens += ["on", self.event] if self.event else []
        return " ".join(tokens + ([markdown.format_code(self.matcher)] if self.matcher else []))


class AppliesToField(msgspec.Struct, frozen=True, array_like=True):
    names: list[str] = []  # normalized areas and path patterns; empty if the ruling applies everywhere
    line: int = 0
    prose_line: int = 0  # of an `Applies to` that is a sentence


class Ruling(msgspec.Struct, frozen=True, array_like=True):  # array_like keeps the cache small
    path: str
    id: str
    filename_id: str | None  # the id in the file name
    number: int
    line: int  # of the title
    title: str  # escaped Markdown, like `summary`
    plain_title: str
    summary: str
    text_digest: str  # of the words of the title and the Ruling section
    date: str
    is_draft: bool
    is_retired: bool
    notice_line: int  # of the SUPERSEDED notice, else 0
    successor: str
    superseded_on: str
    mechanisms: list[RulingMechanism]
    enforcement_line: int
    ignored_lines: dict[int, IgnoredLineKind]  # by line number: lines that appear to have an effect, but have none
    related: dict[str, int]  # id -> line
    applies_to: AppliesToField
    page: str  # the whole text without its comments; only for a ruling that has `applies_to.names`
    digest: str = ""  # of the file, for the lock

    @property
    def status(self) -> str:
        if self.notice_line:
            return "superseded"
        return "retired" if self.is_retired else "draft" if self.is_draft else "active"

    @property
    def is_shared(self) -> bool:
        return "/" in self.id

    @property
    def is_advisory(self) -> bool:
        return all(mechanism.kind == "advisory" for mechanism in self.mechanisms)

    def to_json(self) -> dict[str, object]:
        return {
            "id": self.id,
            "title": self.plain_title,
            "status": self.status,
            "date": self.date or None,
            "supersededBy": self.successor or None,
            "mechanisms": list(map(str, self.mechanisms)),
            "appliesTo": self.applies_to.names,
            "path": self.path,
        }


def find_ruling_id(text: str) -> str | None:
    """Return the first id in `text`, normalized: `rul 7` is RUL-007."""
    match = RULING_ID_PATTERN.search(text)
    return f"RUL-{int(match[1]):03}" if match else None


def find_cited_ids(text: str) -> list[str]:
    """Return every id in `text`, normalized. A shared id keeps its `shared/`, also within the path of its page."""
    matches = RULING_ID_PATTERN.finditer(text)
    return [f"{get_shared_prefix(text[: match.start()])}RUL-{int(match[1]):03}" for match in matches]


def get_shared_prefix(preceding_text: str) -> str:
    """Return the `shared/` components that belong to the id after `preceding_text`."""
    prefix = ""
    while preceding_text.removesuffix("rulings/").endswith(f"shared/{prefix}"):
        prefix += "shared/"
    return prefix


def is_pattern(name: str) -> bool:
    """Whether an `Applies to` item is a path pattern, as opposed to an area."""
    return any(character in name for character in "/*?[.!")

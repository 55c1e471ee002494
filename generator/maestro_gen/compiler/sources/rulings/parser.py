"""Read rulings from their pages, accepting the varied layouts that users write and paste."""

import re
import unicodedata
from collections.abc import Sequence
from hashlib import sha256

from msgspec.structs import replace

from maestro_gen.compiler.sources.pages import decode_page, parse_pages
from maestro_gen.portable.common.escapes import escape_controls
from maestro_gen.portable.common.lock_file import compute_source_digest
from maestro_gen.support import limits
from maestro_gen.support.diagnostics import Diagnostic, DiagnosticList, InputError
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.formats import markdown
from maestro_gen.support.layout import RULINGS_DIRECTORY

from .model import RULING_ID_PATTERN, IgnoredLineKind, Ruling, find_cited_ids, find_ruling_id
lazy from .enforcement import parse_enforcement_section, starts_mechanism
lazy from .outline import TextLine, extract_applies_to, remove_strikethrough, split_text_lines
lazy from .sections import RulingPage, resolve_status

_MAX_SUMMARY_LENGTH = 280
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_LIFETIME_LABELS = r"expires?(?:[ _-]?(?:on|at))?|(?:expiry|expiration|end)(?:[ _-]?date)?|(?:valid[ _-]?)?until|sunset"
_MODE_LABELS = r"(?:enforcement[ _-]?)?mode|severity|enabled|enforced?|except(?:ions?)?|exempt(?:ions?)?"
# A label at the start of a line or a table cell, or after another field. Then its value.
_FIELD = re.compile(rf"(?:^|[|·] )[*_]*(?:{_LIFETIME_LABELS}|{_MODE_LABELS})[*_]* ?[:：|][*_ ]*(.*)", re.IGNORECASE)
_FIELD_HEADING = re.compile(_LIFETIME_LABELS + "|mode", re.IGNORECASE)
_DATE_OR_WORD = re.compile(r"\d.*|\w+\.?")
_NEUTRAL_VALUES = ("never", "none", "n/a", "enforce", "true", "yes")  # these describe the default
_CONDITION = re.compile(r"^\W*deny\b[^`]*(?:`[^`]*`[, ]*(?:and |or )?)+\(?(except|unless|until|only|on branch)\b", re.I)


def read_rulings(
    disk: DiskView, diagnostics: DiagnosticList, areas: Sequence[str] = (), directory: str = RULINGS_DIRECTORY
) -> list[Ruling]:
    def parse_page(path: str, data: bytes) -> Ruling:
        return replace(parse_ruling(path, decode_page(path, data), areas), digest=compute_source_digest(data))

    rulings = parse_pages(disk, directory, limits.MAX_RULINGS, diagnostics, parse_page, Ruling, ascii(areas))
    return sorted(rulings, key=lambda ruling: ruling.number)


def parse_ruling(path: str, text: str, areas: Sequence[str] = ()) -> Ruling:
    text = unicodedata.normalize("NFC", text).replace("\xa0", " ")
    applies_to, lines = extract_applies_to(list(split_text_lines(text)), areas)
    page, filename = RulingPage(lines), path.rpartition("/")[2]
    ruling_id = page.id or (find_ruling_id(filename) if RULING_ID_PATTERN.match(filename) else None)
    if ruling_id is None:
        fix = "start it with `# RUL-<number> — <title>`, or move it out"
        raise InputError(Diagnostic("missing-ruling-id", path, 1, "has no id", fix))
    status = resolve_status(path, page.banners, page.status_fields)
    notice = status.line if status and status.name == "superseded" else None
    notice_text = re.split("(?i)super[sc]eded", remove_strikethrough(notice.text), maxsplit=1)[-1] if notice else ""
    body = page.lines["ruling"] or page.lines["head"]
    summary = " ".join(line.text for line in body if not line.is_quoted) or " ".join(line.text for line in body)
    tokens = " ".join([page.title, *(line.text for line in body)]).split()
    date_text = " ".join(line.text for lines in (page.lines["date"], *page.status_fields, body) for line in lines)
    return Ruling(
        path=path,
        id=ruling_id,
        filename_id=find_ruling_id(filename),
        number=int(ruling_id.partition("-")[2]),
        line=page.title_line,
        title=markdown.escape_outside_code(_truncate_text(page.title or ruling_id)),
        plain_title=_truncate_text(page.title or ruling_id),
        summary=markdown.escape_outside_code(_truncate_text(summary)),
        text_digest=sha256(" ".join(tokens).encode()).hexdigest()[:24],
        date=next(iter(_DATE.findall(date_text)), ""),
        is_draft=status is not None and status.name == "draft",
        is_retired=status is not None and status.name == "retired",
        notice_line=notice.number if notice else 0,
        successor=next(iter(find_cited_ids(notice_text)), ""),
        superseded_on=next(iter(_DATE.findall(notice_text)), ""),
        mechanisms=parse_enforcement_section(page.lines["enforcement"]),
        enforcement_line=page.enforcement_line,
        ignored_lines=_find_ignored_lines(page, lines),
        related={other: line.number for line in page.lines["related"] for other in find_cited_ids(line.text)},
        applies_to=applies_to,
        page=escape_controls(markdown.strip_comments(text)).strip() if applies_to.names else "",
    )


def _truncate_text(text: str) -> str:
    return text if len(text) <= _MAX_SUMMARY_LENGTH else text[:_MAX_SUMMARY_LENGTH].rsplit(" ", 1)[0] + " …"


def _find_ignored_lines(page: RulingPage, lines: list[TextLine]) -> dict[int, IgnoredLineKind]:
    """Find the `lines` of `page` that appear to change its enforcement, but have no effect."""
    prose_numbers = {line.number for section in ("ruling", "why") for line in page.lines[section]}
    ignored: dict[int, IgnoredLineKind] = dict.fromkeys(page.ignored_status_lines, "status")
    for line in lines:
        if _is_unsupported_field(line, line.number in prose_numbers):
            ignored[line.number] = "field"
    for line in page.lines["enforcement"]:
        if _CONDITION.match(line.text):
            ignored[line.number] = "condition"
    for line in (*page.lines["why"], *page.lines["other"]):
        if line.depth and "`" in line.text and starts_mechanism(line.text):
            ignored[line.number] = "mechanism"
    return dict(sorted(ignored.items()))


def _is_unsupported_field(line: TextLine, is_prose: bool) -> bool:
    """In prose, `Exceptions: ask the owner first` is text for agents, so the value must be a date or one word."""
    field = _FIELD.search(line.text)
    if field is None:
        return bool(line.heading_level and _FIELD_HEADING.fullmatch(line.text))
    is_neutral = field[1].lower().strip("*_|. ") in _NEUTRAL_VALUES
    return not is_neutral and (not is_prose or bool(_DATE_OR_WORD.fullmatch(field[1])))

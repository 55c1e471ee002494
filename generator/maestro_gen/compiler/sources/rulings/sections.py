"""Group the lines of a ruling's page into its title, status and sections.

A status field with an unknown word is an error, and a sentence is never a status.
"""

import re
from typing import NamedTuple

from msgspec.structs import replace

from maestro_gen.support.diagnostics import Diagnostic, InputError

from .enforcement import starts_mechanism
from .model import DASHES, RULING_ID_PATTERN, find_ruling_id
from .outline import TextLine, remove_strikethrough, split_words, strip_emphasis

_TITLE = re.compile(rf"{RULING_ID_PATTERN.pattern}[*_`]* ?([{DASHES}:：.]*)[*_]* ?(.*)", re.IGNORECASE)
_STATUS_LABEL = re.compile(r"(?<![`\w])(<\w+>|current )?status[*_ ]*([:：=|<]|[—–-] |\*\*)", re.IGNORECASE)
_SECTIONS = {
    **dict.fromkeys(("ruling", "the ruling", "decision"), "ruling"),
    **dict.fromkeys(("why", "rationale", "context", "background"), "why"),
    **dict.fromkeys(("notes", "history", "consequences"), "other"),
    **dict.fromkeys(("enforcement", "enforced by", "mechanism", "mechanisms"), "enforcement"),
    **dict.fromkeys(("related", "related rulings"), "related"),
    **dict.fromkeys(("status", "current status", "ruling status"), "status"),
    "date": "date",
}
_FIELD_LABELS = ("related", "status", "date")  # as `Label: text`, these start no section
_PROSE_SECTIONS = ("ruling", "why")  # no line in these is a status
_ACTIVE_KEYWORDS = {"active", "accepted", "approved", "adopted", "force"}  # "in force"
_STATUS_BY_WORD = dict.fromkeys(_ACTIVE_KEYWORDS, "active") | dict.fromkeys(("draft", "proposed"), "draft")
_STATUS_BY_WORD |= {"superseded": "superseded", "retired": "retired"}
_INACTIVE_KEYWORDS = split_words("""draft proposed superseded rejected declined withdrawn cancelled canceled revoked
    repealed rescinded retired deprecated obsolete expired archived abandoned replaced void inactive disabled suspended
    hold pending wip""")
_FILLERS = split_words("""on in since as of by and see rul supersedes replaces amends amended kept history ✅ this
    ruling page status is was has been now note important warning caution update january february march april may june
    july august september october november december jan feb mar apr jun jul aug sep sept oct nov dec""")
_UNSET_VALUES = ("no", "no longer", "false", "none", "n/a", "nothing", "null", "—", "–", "-")  # as in `draft: false`
_AUTHOR = re.compile(r"by (the owner|@[\w-]+|[A-Z][a-z]+( [A-Z][a-z]+)?)")
_GENERATED_NOTICE = re.compile(r"DRAFT\. |RETIRED \d{4}-\d\d-\d\d\. ")  # from `ruling new` and `ruling retire`
_NEGATED_ACTIVE = re.compile(r"(not|no)( longer| yet)? ({0})|({0}) (no|false)".format("|".join(_ACTIVE_KEYWORDS)))
_QUOTATION = re.compile(r'`[^`]*`|["“][^"“”]*["”]')
_CLAUSE_END = re.compile(r"[.:;!|()\[\]<>—–]| - |\bby\b", re.IGNORECASE)
_STATUS_FIX = (
    "write `Status: <known word>` on a line of its own (draft, proposed, active, accepted, approved, adopted, "
    "in force, superseded by RUL-<number>, retired) and remarks under Why, or move the page out"
)


class StatusStatement(NamedTuple):
    name: str  # draft, active, superseded, retired or unknown
    line: TextLine


def _parse_notice(line: TextLine) -> StatusStatement | None:
    """Parse the documented forms that need no label: `DRAFT`, `RETIRED` and `SUPERSEDED by RUL-012`."""
    text = _remove_quotations(line.text).strip("*_")
    line_tokens = set(split_words(text))
    if _split_clauses(text)[:1] == ["superseded"] and {"by", "rul"} <= line_tokens:
        return StatusStatement("unknown" if line_tokens & {"part", "partly", "except"} else "superseded", line)
    return StatusStatement(text.lower(), line) if text in ("DRAFT", "RETIRED") else None


def _parse_head_status(line: TextLine) -> StatusStatement | None:
    """Parse a line above the first section. Besides a notice, it may be one status word with a date or an author."""
    if _GENERATED_NOTICE.match(line.text):
        return StatusStatement(split_words(line.text)[0], line)
    phrase = " ".join(_split_clauses(_AUTHOR.sub("", _remove_quotations(line.text))))
    if _is_other_field(line.text) or not (phrase in _INACTIVE_KEYWORDS or _NEGATED_ACTIVE.fullmatch(phrase)):
        return _parse_notice(line)
    is_known = phrase in ("draft", "superseded") and "superseded rul" not in " ".join(split_words(line.text))
    return _parse_notice(line) or StatusStatement(phrase if is_known else "unknown", line)


def _resembles_status(text: str) -> bool:
    """Whether a clause of `text` is only a word such as `draft`. This causes a warning, and never sets the status."""
    phrases = (*_INACTIVE_KEYWORDS, "under review", "draft for review")
    return not _is_other_field(text) and any(clause in phrases for clause in _split_clauses(_remove_quotations(text)))


def resolve_status(path: str, banners: list[StatusStatement], fields: list[list[TextLine]]) -> StatusStatement | None:
    """Return the page's status. A notice wins, since `ruling supersede` and `ruling retire` change no other line."""
    if notices := [banner for banner in banners if banner.name in ("superseded", "retired")]:
        return max(notices, key=lambda notice: (notice.name == "superseded", "rul" in split_words(notice.line.text)))
    statuses = [_parse_status_field(lines) for lines in fields]
    for status in sorted(banners + statuses, key=lambda status: status.line.number):
        if status.name == "unknown":
            description = f'"{status.line.text[:60]}" is not a known status'
            raise InputError(Diagnostic("unknown-ruling-status", path, status.line.number, description, _STATUS_FIX))
        if status in statuses and status.name != statuses[0].name:
            description = f"the status is {status.name} here, but {statuses[0].name} on line {statuses[0].line.number}"
            fix = f"remove both, and {_STATUS_FIX}"
            raise InputError(Diagnostic("conflicting-ruling-status", path, status.line.number, description, fix))
    final_statuses = [status for status in statuses if status.name in ("superseded", "retired")]
    return next(iter(final_statuses + banners + statuses), None)


def _parse_status_field(lines: list[TextLine]) -> StatusStatement:
    """Parse the text after a Status label and the lines below it. They may be a history, oldest first."""
    order, status = ["unknown", "draft", "active", "retired", "superseded"], StatusStatement("unknown", lines[0])
    for line in lines:
        tokens = split_words(line.text)
        relevant_tokens = {*split_words(_AUTHOR.sub("", line.text)), *set(tokens).intersection(_INACTIVE_KEYWORDS)}
        names = [status.name] + [_STATUS_BY_WORD[word] for word in tokens if word in _STATUS_BY_WORD]
        has_date_range = len(re.findall(r"\b20\d\d\b", line.text)) > max(1, len(names) - 1)
        # "superseded RUL-002" does not say which ruling replaced which.
        is_ambiguous = "was" in relevant_tokens or has_date_range or "superseded rul" in " ".join(tokens)
        if relevant_tokens - {*_STATUS_BY_WORD, *_FILLERS} or is_ambiguous or names != sorted(names, key=order.index):
            return StatusStatement("unknown", line)
        status = StatusStatement(names[-1], line) if names[1:] else status
    return status


def _is_other_field(text: str) -> bool:
    """Whether `text` is a field such as `Proposed by: Dana` or `Superseded by: none`."""
    label, _, value = remove_strikethrough(text).lower().replace("*", "").partition(":")
    is_unset = value.strip(" .") in _UNSET_VALUES and _ACTIVE_KEYWORDS.isdisjoint(split_words(label))
    return is_unset or label.startswith("proposed by")


def _remove_quotations(text: str) -> str:
    return _QUOTATION.sub("quotation", remove_strikethrough(text))


def _split_clauses(text: str) -> list[str]:
    """Split `text` into non-empty clauses, in lower case and without fillers, numbers and symbols."""
    clauses = map(split_words, _CLAUSE_END.split(text))
    phrases = (" ".join(word for word in clause if word not in _FILLERS and word[0].isalpha()) for clause in clauses)
    return list(filter(None, phrases))


class RulingPage:
    """A ruling's page in sections. `lines["head"]` is the text above the first known section."""

    def __init__(self, lines: list[TextLine]) -> None:
        self.id: str | None = None
        self.title, self.title_line, self.enforcement_line = "", 1, 0
        self.banners: list[StatusStatement] = []
        self.ignored_status_lines: list[int] = []  # the numbers of lines that only resemble a status
        self.status_fields: list[list[TextLine]] = []  # the lines of each Status field
        self.lines: dict[str, list[TextLine]] = {name: [] for name in ("head", *_SECTIONS.values())}
        self._section, self._section_level = "head", 0
        self._paragraph: list[TextLine] | None = None  # the paragraph that a wrapped line would continue
        for line in lines:
            paragraph, self._paragraph = None if line.starts_block else self._paragraph, None
            is_field = self._section == "head" and (":" in line.text or line.text.isalpha())
            if paragraph is not None and not is_field and (line.text[0].islower() or line.text[0] == "("):
                paragraph.append(line)
                self._paragraph = paragraph
            elif not (paragraph is None and self._read_title(line)) and not self._read_label(line):
                self._read_text(line, self._section, is_standalone=paragraph is None)

    def _read_title(self, line: TextLine) -> bool:
        match = _TITLE.match(strip_emphasis(line.text).lstrip("*_`"))
        if not match or self.id or self._section != "head" or line.depth or not (line.heading_level or match[2]):
            return False
        self.id, self.title_line, self.lines["head"] = find_ruling_id(match[0]), line.number, []
        self.title = strip_emphasis(match[3].strip())
        self.ignored_status_lines += [line.number] if _resembles_status(self.title) else []
        return True

    def _read_label(self, line: TextLine) -> bool:
        """Read a section name that stands alone, as `Label: text` or as a table row. False if `line` has none."""
        is_row = line.text.startswith("|")
        label, _, text = line.text.lstrip("| ").partition("|" if is_row else ":")
        section, text = _SECTIONS.get(label.strip("*_ #0123456789.:").lower()), re.sub(r"^[*_]+( |$)", "", text).strip()
        is_nested = (line.is_quoted or line.depth or is_row) and section not in _FIELD_LABELS
        if not section or is_nested or section == self._section == "status":
            return False
        if self._section in _PROSE_SECTIONS and section == "status" and text and not line.heading_level:
            return False
        is_first_text = self._section == "ruling" and text and label.isalpha() and not self._has_text()
        if is_first_text and section in ("why", "other"):
            return False  # "Context: ..." as the ruling's first words
        if not (text and section in _FIELD_LABELS):
            self._section, self._section_level = section, line.heading_level
        self.enforcement_line = line.number if section == "enforcement" else self.enforcement_line
        value = TextLine(line.number, text, True, 0, False, int(section == "enforcement"))
        if section == "status":
            self._paragraph = [value]
            self.status_fields.append(self._paragraph)
        elif text:
            self._read_text(value, section, is_standalone=True)
        return True

    def _read_text(self, line: TextLine, section: str, is_standalone: bool) -> None:
        banner = self._read_status(line, section, is_standalone)
        is_emphasized = not starts_mechanism(line.text) if section == "enforcement" else line.text[0] in "*_"
        is_heading = line.heading_level > 0 or (line.resembles_heading and is_emphasized and self._has_text())
        # A section under a `#` heading ends only at a heading of the same or a higher level.
        # Any other section continues past a label that ends in a colon.
        level = self._section_level
        is_inside = level < (line.heading_level or 7) if level else line.text.rstrip("*_").endswith(":")
        if section == "status" and (banner or is_inside or not is_heading):
            self.status_fields[-1].append(line)
        elif banner:
            self.banners.append(banner)
        elif line.heading_level and section == "head" and not (self.id or self.title):
            self.title, self.title_line = line.text, line.number
        elif is_heading and not is_inside and section != "head":
            self._section, self._section_level = "other", line.heading_level
        elif not line.heading_level:
            self.lines[section].append(replace(line, starts_block=line.starts_block or is_heading))
            is_prose = not (is_heading or line.text.startswith("[!") or section in ("enforcement", *_FIELD_LABELS))
            self._paragraph = self.lines[section] if is_prose else None

    def _read_status(self, line: TextLine, section: str, is_standalone: bool) -> StatusStatement | None:
        """Parse a status in a line that `_read_label` did not accept, and record a line that only resembles one."""
        label = _STATUS_LABEL.search(line.text)
        starts_with_label = label is not None and not any(map(str.isalpha, line.text[: label.start()]))
        is_wrapped = not line.starts_block and (line.depth or line.text[0].islower()) and self._has_text()
        is_own_line, is_head = is_standalone and not is_wrapped, section in ("head", "status")
        status = _parse_head_status(line) if is_head else _parse_notice(line) if is_own_line else None
        if section in _PROSE_SECTIONS:
            is_inactive_field = starts_with_label and _parse_status_field([line]).name not in ("active", "unknown")
            is_ignored, status = bool(status) or is_inactive_field, None
        elif (starts_with_label or (label and section in ("head", "date"))) and not line.text.startswith("RETIRED"):
            return StatusStatement("unknown", line)  # a Status in a layout that _read_label does not know
        else:
            is_ignored = not status and (is_head or (is_own_line and not line.depth)) and _resembles_status(line.text)
        self.ignored_status_lines += [line.number] if is_ignored else []
        return status

    def _has_text(self) -> bool:
        lines = self.status_fields[-1] if self._section == "status" else self.lines[self._section]
        return any(line.text and not line.is_quoted for line in reversed(lines))

"""Split a ruling's page into lines with their Markdown context, and extract its `Applies to` field."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

import msgspec

from maestro_gen.support.formats import markdown

from .model import AppliesToField, is_pattern

_BULLETS = tuple("•◦▪‣·●○■–—")
_STRIKETHROUGH = re.compile(r"~~.*?~~")
_TOKEN_SEPARATOR = re.compile(r"\]\([^()]*\)|[-–—→\d.,;:!|*_`\"'()\[\]/]")  # link targets, digits and punctuation
_SCOPE_LABEL = re.compile(r"[|*_ ]*applies[ _-]?to(?:[*_]* ?[:：|](?:[*_]+(?= |$))?|[*_]*$)(.*)", re.IGNORECASE)
_SCOPE_ITEM = re.compile(r"`([^`]+)`|\"([^\"]+)\"|'([^']+)'|((?:\{[^{}]*\}|[^,;，`\"'])+)")
_GLOBAL_SCOPES = ("all", "any", "everyone", "everybody", "everything", "everywhere", "agents", "project", "n/a")


class TextLine(msgspec.Struct, frozen=True):
    number: int
    text: str
    starts_block: bool  # the first line of a paragraph, heading or list item
    heading_level: int  # 0 unless it is a heading
    is_quoted: bool
    depth: int  # of nested lists; 0 for a lazy continuation line

    @property
    def resembles_heading(self) -> bool:
        """Whether it is a short capitalized phrase, and not a sentence, list item or quotation."""
        text = strip_emphasis(self.text)
        is_phrase = text.count(" ") <= 3 and text[:1].isupper() and not text.endswith((".", "`"))
        return is_phrase and not self.depth and not self.is_quoted


def split_words(text: str) -> list[str]:
    """Split `text` into lowercase words. A symbol such as `?`, a cross or an empty checkbox counts as a word."""
    text = remove_strikethrough(text).lower().replace("[ ]", "☐").replace("superceded", "superseded")
    return _TOKEN_SEPARATOR.sub(" ", text).split()


def remove_strikethrough(text: str) -> str:
    return _STRIKETHROUGH.sub("", text)


def strip_emphasis(text: str) -> str:
    for mark in ("***", "**", "__", "*", "_"):
        if text.startswith(mark) and text.endswith(mark) and mark not in text[len(mark) : -len(mark)]:
            return text[len(mark) : -len(mark)].strip()
    return text


def split_text_lines(text: str) -> Iterator[TextLine]:
    """Yield the non-empty lines of `text`, except those in code blocks and comments."""
    pieces = markdown.split_at_comments(text)
    for index in range(1, len(pieces), 2):  # a comment leaves its line breaks, so that lines keep their numbers
        pieces[index] = "\n" * pieces[index].count("\n")
        if pieces[index] or not pieces[index - 1].rpartition("\n")[2].strip():
            pieces[index + 1] = pieces[index + 1].lstrip(" ")  # otherwise the text after it would be indented
    text = "".join(pieces)
    source_lines = text.split("\n")
    heading_level = quote_depth = list_depth = 0
    for token in markdown.parse_blocks(text):
        if token.type.startswith("blockquote"):
            quote_depth += token.nesting
        elif token.type.startswith("list_item"):
            list_depth += token.nesting
        elif token.type.startswith("heading"):
            heading_level = int(token.tag[1]) if token.nesting > 0 else 0
        elif token.type == "inline" and token.map:
            for offset, content in enumerate(token.content.split("\n")):
                number, content = token.map[0] + offset, content.strip().removesuffix("\\")
                content = content[1:] if content.startswith("\\") and not content[1:2].isalnum() else content
                # Markdown adds a lazy continuation line to the quotation or item above; users rarely mean that.
                is_lazy = offset > 0 and not source_lines[number].startswith((" ", "\t", ">"))
                is_quoted = quote_depth > 0 and not is_lazy
                is_bullet = content.startswith(_BULLETS) and not is_quoted
                content = " ".join((content[1:] if is_bullet else content).replace("\u200b", "").split())
                depth = max(list_depth, 1) if is_bullet else 0 if is_lazy else list_depth
                if content:
                    yield TextLine(number + 1, content, offset == 0 or is_bullet, heading_level, is_quoted, depth)
        elif token.type == "html_block" and token.map:  # HTML is skipped, unless it may state a status
            for number, content in enumerate(re.sub("<[^<>\n]*>", " ", token.content).split("\n"), token.map[0] + 1):
                if content.isupper() or content.strip("* ").lower().startswith("status"):
                    yield TextLine(number, " ".join(content.split()), True, 0, True, list_depth)


def extract_applies_to(lines: list[TextLine], areas: Sequence[str]) -> tuple[AppliesToField, list[TextLine]]:
    """Return the `Applies to` field, and the `lines` that are not part of it."""
    names: list[str] = []
    field_lines: list[TextLine] = []
    prose_line = 0
    for index, line in enumerate(lines):
        if line.is_quoted or not (label := _SCOPE_LABEL.fullmatch(strip_emphasis(line.text))):
            continue
        value = label[1].strip("| ")
        continuation = _find_continuation_lines(line, value, lines[index + 1 :])
        line_names = _parse_scope_names(",".join(filter(None, [value, *(other.text for other in continuation)])), areas)
        if line_names is None:
            prose_line = line.number
        elif line_names:
            names += line_names
            field_lines += [line, *continuation]
    applies_to = AppliesToField(list(dict.fromkeys(names)), field_lines[0].number if field_lines else 0, prose_line)
    return applies_to, [line for line in lines if line not in field_lines]


def _find_continuation_lines(label: TextLine, value: str, next_lines: list[TextLine]) -> list[TextLine]:
    """Return the list under a `label` without a `value`, or the lines that `value` wraps onto."""
    if not value and (items := list(takewhile(lambda line: line.depth > label.depth, next_lines))):
        return items
    lines: list[TextLine] = []
    for line in next_lines:
        if line.heading_level or (value and (line.starts_block or not value.endswith((",", " and")))):
            break
        lines.append(line)
        value = line.text
    return lines


def _parse_scope_names(value: str, areas: Sequence[str]) -> list[str] | None:
    """Parse the areas and patterns in `value`. Return None if it is a sentence."""
    areas_by_name = {area.lower(): area for area in areas}
    text = re.sub(r"^\[(.*)\]$", r"\1", value.removesuffix("."))  # a YAML list
    names: list[str] = []
    for match in _SCOPE_ITEM.finditer(text):
        if not match[4] or match[4].strip().lower() in areas_by_name:
            names.append(match[0].strip("`\"' "))
            continue
        # Formatters escape `*` and `_` outside backticks.
        for part in re.split(r"(?<!\S)(?:and|or|&)(?!\S)", re.sub(r"\\([*_])", r"\1", match[4])):
            tokens = [part.strip()] if part.strip().lower() in areas_by_name else part.split()
            tokens = [plain if (plain := strip_emphasis(word)).lower() in areas_by_name else word for word in tokens]
            if len(tokens) > 1 and not all(word.lower() in areas_by_name or is_pattern(word) for word in tokens):
                return None
            names += tokens
    if any(name.lower() in areas_by_name for name in names):
        return [areas_by_name.get(name.lower(), name) for name in names]
    if all(name.lower() in _GLOBAL_SCOPES for name in names):
        return []
    return None if value.endswith(".") and not any(map(is_pattern, names)) else names

"""Parse Markdown with markdown-it, and escape users' text for it."""

import re
from functools import cache
from itertools import pairwise
lazy from urllib.parse import quote

lazy from markdown_it import MarkdownIt
lazy from markdown_it.token import Token

from maestro_gen.portable.common.escapes import CONTROL_ESCAPES
from maestro_gen.support.diagnostics import Diagnostic, InputError

DISABLE_LINT_COMMENT = "<!-- markdownlint-disable-file -->"
_SENTINEL = "\ufdd0"  # a Unicode noncharacter
_COMMENT_DELIMITER = re.compile(r"(?<!\\)(<!--)(?!-?>)|(-->)")
_ESCAPES = str.maketrans(
    {"<": "&lt;"} | {symbol: "\\" + symbol for symbol in "\\`[]"} | dict.fromkeys(map(chr, CONTROL_ESCAPES))
)


@cache
def _create_parser(is_inline: bool) -> MarkdownIt:
    if is_inline:  # parse only code spans, so that `vendor/**` and `__init__.py` are not read as emphasis
        return MarkdownIt("zero").enable("backticks")
    return MarkdownIt("commonmark").disable(["inline", "text_join"])


def parse_blocks(text: str) -> list[Token]:
    """Inline content is left unparsed, which halves the time."""
    return _create_parser(is_inline=False).parse(text.removeprefix("\ufeff"))


def split_code_spans(text: str) -> list[tuple[bool, str]]:
    """Split inline `text` into (is_code, content) pairs."""
    if "`" not in text:
        return [(False, text)]
    tokens = _create_parser(is_inline=True).parseInline(text)[0].children or []
    return [(token.type == "code_inline", token.content) for token in tokens]


def split_at_comments(text: str) -> list[str]:
    """Split into alternating text and HTML comments, with text first and last. A comment inside code is text."""
    offsets = _find_comment_offsets(text) if "<!--" in text else []
    return [text[start:end] for start, end in pairwise([0, *offsets, len(text)])]


def strip_comments(text: str) -> str:
    """Also remove each line that had only a comment, so that it does not split a list or a table."""
    text = _SENTINEL.join(split_at_comments(text)[::2])
    text = re.sub(rf"(?m)^[ \t>]*(?:(?:[-*+]|\d+[.)]) +)?{_SENTINEL}[ \t{_SENTINEL}]*(?:\n|\Z)", "", text)
    # Trailing spaces would make a Markdown line break, and leading ones an indent.
    return re.sub(rf"(?m) *{_SENTINEL}[ {_SENTINEL}]*$|(?<!\S){_SENTINEL}[ {_SENTINEL}]*|{_SENTINEL}", "", text)


def _find_comment_offsets(text: str) -> list[int]:
    # Inline tokens have no positions, so label each `<!--` and `-->` with its offset before parsing.
    labelled = _COMMENT_DELIMITER.sub(
        lambda match: f"{match[1] or ''}{_SENTINEL}{match.start()}{_SENTINEL}{match[2] or ''}", text
    )
    parser = MarkdownIt("commonmark").disable("code")  # an indented comment is a comment too
    token_types = {
        int(offset): token.type
        for block in parser.parse(labelled)
        for token in block.children or [block]
        for offset in re.findall(f"{_SENTINEL}([0-9]+){_SENTINEL}", token.content)
    }
    offsets, start = [], None
    for match in _COMMENT_DELIMITER.finditer(text):
        is_open = start is not None and token_types.get(start, "").startswith("html")
        if not is_open and token_types.get(match.start()) in ("code_inline", "fence"):
            continue
        if match[2] and start is not None:
            offsets += [start, match.end()]
            start = None
        elif match[1] and not is_open:  # Markdown ends an inline comment at a blank line, but authors don't expect that
            start = match.start()
    return offsets


def find_code_lines(text: str) -> set[int]:
    """Return the zero-based indexes of the lines in code blocks."""
    return {index for token in parse_blocks(text) if token.map and token.tag == "code" for index in range(*token.map)}


def can_append_text(text: str) -> bool:
    """Whether `text` ends outside any code fence or comment."""
    if not any(opener in text for opener in ("```", "~~~", "<")):
        return True
    probe = text.replace("\r\n", "\n").replace("\r", "\n") + "\n\n<!-- -->"
    return max(token.map[0] for token in parse_blocks(probe) if token.map) == probe.count("\n")


def has_import(text: str, name: str) -> bool:
    """Whether Claude Code imports the file `name` through an `@name` in `text`."""
    if name not in text:
        return False
    spans = (span for token in parse_blocks(text) if token.type == "inline" for span in split_code_spans(token.content))
    mention = re.compile(rf"(?<![^\s*\[])@(\./)?{re.escape(name)}(?=[.,;:!?]?(\s|$)|[*\]#])")
    return any(mention.search(content) for is_code, content in spans if not is_code)


def reject_conflict_markers(path: str, text: str) -> None:
    """Raise InputError if `text` has conflict markers outside code blocks."""
    if "<<<<<<<" not in text:
        return
    code_lines = find_code_lines(text)
    for index, line in enumerate(text.split("\n")):
        if line.split(" ")[0].rstrip() == "<<<<<<<" and index not in code_lines:
            fix = "finish the merge"
            raise InputError(Diagnostic("conflict-markers", path, index + 1, "holds conflict markers", fix))


def escape_text(text: str) -> str:
    """Escape `text` as one line of Markdown that can't become HTML, a link, code or an import."""
    # Claude Code imports any `@file` outside backticks, escaped or not.
    parts = re.split(r"((?<![A-Za-z0-9])@[^\s`<]*[^\s`<.,;:!?\"')”])", " ".join(text.split()))
    return "".join(format_code(part) if index % 2 else part.translate(_ESCAPES) for index, part in enumerate(parts))


def escape_outside_code(text: str) -> str:
    """Like `escape_text`, but keep the code spans of `text`. The temporary dots preserve the spaces around them."""
    spans = split_code_spans(text)
    return "".join(format_code(content) if is_code else escape_text(f".{content}.")[1:-1] for is_code, content in spans)


def format_code(text: str) -> str:
    text = " ".join(text.split())
    if "<!--" in text:  # Hermes detects a comment even in a code span
        return text.translate(_ESCAPES).replace("@", "\\@")
    if "`" not in text:
        return f"`{text}`"
    fence = "`" * (max(map(len, re.findall("`+", text))) + 1)
    return f"{fence} {text} {fence}"


def escape_table_cell(markdown: str) -> str:
    return markdown.replace("|", "\\|")


def format_link(text: str, path: str) -> str:
    return f"[{text}]({quote(path)})"

"""JSON as text: parse it with located errors, find a value's offset, and edit it without reformatting."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

from maestro_gen.portable.common.text_formats import blank_json_comments
from maestro_gen.support.diagnostics import Diagnostic, InputError
from maestro_gen.support.limits import MAX_NESTING_DEPTH

type KeyPath = tuple[str | int, ...]

_WHITESPACE = re.compile(r"[ \t\r\n\ufeff]*")
_decoder = json.JSONDecoder()


class DuplicateKeyObject(dict[str, Any]):
    """An object in which `key` appeared twice."""

    key: str


class JsonMember(NamedTuple):
    """A member of an object or an item of an array, with its offsets in the text."""

    key: str | int
    start: int
    value_start: int
    end: int


def parse_json(path: str, text: str, allow_comments: bool = False) -> Any:
    text = (blank_json_comments(text) if allow_comments else text).removeprefix("\ufeff")
    try:
        data = json.loads(text, object_pairs_hook=_build_object, parse_constant=_reject_constant)
        if "\\ud" in text or "\\uD" in text:
            json.dumps(data, ensure_ascii=False).encode()  # raises for a lone surrogate
        level = [data]
        for _ in range(MAX_NESTING_DEPTH + 1):
            level = [child for parent in level for child in _get_children(parent) if isinstance(child, dict | list)]
        if not level:
            return data
    except json.JSONDecodeError as error:
        code = "conflict-markers" if text.startswith(("<" * 7, "=" * 7, ">" * 7), error.pos) else "invalid-json"
        raise InputError(Diagnostic(code, path, *_describe_syntax_error(text, error))) from None
    except ValueError as error:
        fix = "correct or remove that value"
        raise InputError(Diagnostic("invalid-json", path, 1, f"is not valid JSON ({error})", fix)) from None
    except RecursionError:
        pass
    description = f"is nested deeper than the limit of {MAX_NESTING_DEPTH} levels"
    raise InputError(Diagnostic("nesting-too-deep", path, 1, description, "flatten it"))


def find_duplicate_key(value: Any) -> str | None:
    """Return a key that appears twice in one object, at any depth."""
    if isinstance(value, DuplicateKeyObject):
        return value.key
    return next(filter(None, map(find_duplicate_key, _get_children(value))), None)


def _get_children(value: Any) -> Any:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(result := dict(pairs)) < len(pairs):
        result = DuplicateKeyObject(result)
        result.key = Counter(key for key, _ in pairs).most_common(1)[0][0]
    return result


def _reject_constant(constant: str) -> None:
    raise ValueError(f"{constant} is not a JSON value")


def _describe_syntax_error(text: str, error: json.JSONDecodeError) -> tuple[int, str, str]:
    """Return the line, the cause and the fix. The decoder's own message names only the token that it expected."""
    before, rest = text[: error.pos].rstrip(), text[error.pos :]
    if not text.strip():
        return 1, "is empty", "write {} in it"
    if rest.startswith(("<<<<<<<", "=======", ">>>>>>>")):
        return error.lineno, "holds conflict markers", "finish the merge, and give each side's new item its own { }"
    if rest.startswith("```"):
        return error.lineno, "holds a Markdown code fence", "remove it"
    if rest.startswith(("//", "/*", "#")):
        return error.lineno, "holds a comment, which JSON does not allow", "remove it"
    if "trailing comma" in error.msg:
        return before.count("\n") + 1, "has a trailing comma, which JSON does not allow", "remove it"
    if rest.startswith(("'", "“", "”", "’")):
        return error.lineno, f"quotes with {rest[0]}", 'use straight double quotes (")'
    if rest[:1].isspace() and rest[0] not in " \t\r\n":
        return error.lineno, f"has a special space (U+{ord(rest[0]):04X}) at column {error.colno}", "use a plain one"
    description = f"is not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})"
    return error.lineno, description, "correct the syntax there"


def skip_whitespace(text: str, offset: int = 0) -> int:
    match = _WHITESPACE.match(text, offset)
    return match.end() if match else offset


def iter_members(text: str, container_offset: int) -> Iterator[JsonMember]:
    """Yield the members of the valid object or array that starts at `container_offset`."""
    start, index = skip_whitespace(text, container_offset + 1), 0
    while text[start] not in "]}":
        key: str | int = index
        value_start = start
        if text[container_offset] == "{":
            key, end = _decoder.raw_decode(text, start)
            value_start = skip_whitespace(text, skip_whitespace(text, end) + 1)
        end = _decoder.raw_decode(text, value_start)[1]
        yield JsonMember(key, start, value_start, end)
        start, index = skip_whitespace(text, end), index + 1
        if text[start] == ",":
            start = skip_whitespace(text, start + 1)


def get_nested_value(data: Any, keys: KeyPath) -> Any:
    """Return None if nested objects have no value at `keys`."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def format_key_path(keys: KeyPath) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).removeprefix(".")


def format_json(data: Any) -> str:
    return json.dumps(data, indent=2, ensure_ascii=False) + "\n"


def rewrite_json(text: str, new: Any) -> str:
    """Serialize `new`, preserving as much of `text` as possible: order, spacing, comments and line endings."""
    editor = _JsonEditor(text)
    start = skip_whitespace(editor.code)
    old, end = _decoder.raw_decode(editor.code, start)
    return text[:start] + editor.edit_value(start, end, old, new, "") + text[end:]


class _JsonEditor:
    """Detects the formatting of `text`, so that new values match it. An `indent` of None means a single line."""

    def __init__(self, text: str) -> None:
        self.text, self.code = text, blank_json_comments(text)
        indent_match, colon_match = re.search(r"\n([ \t]+)\S", self.code), re.search(r'"( *: *)', self.code)
        self.newline = "\r\n" if "\r\n" in text else "\n"
        self.indent_unit = indent_match[1] if indent_match else "  "
        self.colon = colon_match[1] if colon_match else ": "
        self.comma = ", " if self.colon.endswith(" ") else ","
        self.padding = " " if '{ "' in self.code else ""
        self.has_inline_lists = '["' in self.code

    def format_value(self, value: Any, indent: str | None) -> str:
        if not value or not isinstance(value, dict | list | tuple):
            return json.dumps(value, ensure_ascii=False)
        is_object = isinstance(value, dict)
        is_short_list = not is_object and all(isinstance(item, str) for item in value) and len(repr(value)) <= 60
        child_indent = (
            None if indent is None or (is_short_list and self.has_inline_lists) else indent + self.indent_unit
        )
        pairs = value.items() if isinstance(value, dict) else ((None, item) for item in value)
        members = [self.format_member(key, item, child_indent) for key, item in pairs]
        if child_indent is None:
            body = self.comma.join(members)
            return f"{{{self.padding}{body}{self.padding}}}" if is_object else f"[{body}]"
        body = ",".join(self.newline + child_indent + member for member in members) + f"{self.newline}{indent}"
        return f"{{{body}}}" if is_object else f"[{body}]"

    def format_member(self, key: str | None, value: Any, indent: str | None) -> str:
        return ("" if key is None else self.format_value(key, None) + self.colon) + self.format_value(value, indent)

    def split_gap(self, start: int, end: int) -> tuple[str, str]:
        """Split the text between two members, without its comma, into its comments and the whitespace after them."""
        pairs = [pair for pair in zip(self.text[start:end], self.code[start:end], strict=True) if pair[1] != ","]
        comments_end = max((index + 1 for index, (original, code) in enumerate(pairs) if original != code), default=0)
        gap = "".join(original for original, _ in pairs)
        return gap[:comments_end], gap[comments_end:]

    def insert_comments(self, comments: str, gap: str) -> str:
        """Put `comments` at the start of `gap`, after its comma. A final `//` comment needs a newline after it."""
        if not comments:
            return gap
        comma, rest = (",", gap[1:]) if gap.startswith(",") else ("", gap)
        is_line_comment = blank_json_comments(f"{comments}x")[-1] != "x"
        needs_newline = is_line_comment and not rest.lstrip(" \t").startswith(("\r", "\n"))
        return comma + comments + (self.newline if needs_newline else "") + rest

    def join_comments(self, first: str, second: str) -> str:
        return self.insert_comments(first, second) if second else first

    def edit_value(self, start: int, end: int, old: Any, new: Any, indent: str | None) -> str:
        if old == new and repr(old) == repr(new):  # in Python, 1 == True
            return self.text[start:end]
        if type(old) is not type(new) or type(new) not in (dict, list):
            return self.format_value(new, indent)

        members = list(iter_members(self.code, start))
        gap_starts = [start + 1, *(member.end for member in members)]
        gaps = list(zip(gap_starts, [*(member.start for member in members), end - 1], strict=True))
        first_padding, (last_comments, last_padding) = self.split_gap(*gaps[0])[1], self.split_gap(*gaps[-1])
        if not (old and new):
            comments = reduce(self.join_comments, (self.split_gap(*gap)[0] for gap in gaps))
            text = self.format_value(new, indent)
            return text[0] + self.insert_comments(comments, (last_padding if comments and not new else "") + text[1:])
        last_gap = self.code[slice(*gaps[-2])]
        child_indent = last_gap.rpartition("\n")[2].lstrip(",") if "\n" in last_gap else None
        retained, added = _match_members(old, new)
        body = orphaned_comments = ""  # the latter preceded members that are removed
        for member, gap in zip(members, gaps, strict=False):
            if member.key not in retained:
                orphaned_comments = self.join_comments(orphaned_comments, self.split_gap(*gap)[0])
                continue
            prefix = self.text[slice(*gap)] if body else self.insert_comments(self.split_gap(*gap)[0], first_padding)
            body += self.insert_comments(orphaned_comments, prefix) + self.text[member.start : member.value_start]
            body += self.edit_value(member.value_start, member.end, old[member.key], retained[member.key], child_indent)
            orphaned_comments = ""
        orphaned_comments = self.join_comments(orphaned_comments, last_comments)
        has_one_line_items = isinstance(new, list) and "\n" not in self.text[members[-1].start : members[-1].end]
        separator = self.comma if child_indent is None else f",{self.newline}{child_indent}"
        for key, value in added:
            body += self.insert_comments(orphaned_comments, separator if body else first_padding)
            body += self.format_member(key, value, None if has_one_line_items else child_indent)
            orphaned_comments = ""
        return self.text[start] + body + self.insert_comments(orphaned_comments, last_padding) + self.text[end - 1]


def _match_members(old: Any, new: Any) -> tuple[dict[Any, Any], list[tuple[str | None, Any]]]:
    """Return the new value for each retained key or index of `old`, and the added members. Items never move."""
    if isinstance(new, dict):
        return new, [(key, value) for key, value in new.items() if key not in old]
    old_reprs, new_reprs = set(map(repr, old)), set(map(repr, new))
    retained: dict[int, Any] = {}
    for index, item in enumerate(old):
        if len(retained) < len(new):
            candidate = new[len(retained)]
            is_edited = isinstance(item, dict) and repr(item) not in new_reprs and repr(candidate) not in old_reprs
            if item == candidate or is_edited:
                retained[index] = candidate
    return retained, [(None, item) for item in new[len(retained) :]]

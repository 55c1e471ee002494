"""TOML as text: parse it with located errors, write it, and edit it without reformatting."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any
lazy import tomllib

import msgspec
lazy import tomlkit

from maestro_gen.support.diagnostics import Diagnostic, InputError

_HEADER_COMMENT = "added by maestro"
_MAX_CANDIDATES = 300


def parse_toml(path: str, text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        match = re.search(r"at line (\d+)", str(error))
        line, description = int(match[1]) if match else text.rstrip().count("\n") + 1, f"is not valid TOML: {error}"
        raise InputError(Diagnostic("invalid-toml", path, line, description, "correct the syntax there")) from None


def format_toml(comment: str, fields: dict[str, str]) -> str:
    return "".join([f"# {comment}\n", *(f"{key} = {_format_string(value)}\n" for key, value in fields.items())])


def _format_string(value: str) -> str:
    # TOML drops a newline that opens a multi-line string, and may read CRLF in one as LF.
    return tomlkit.string(value, multiline="\n" in value and "\r" not in value and value[0] != "\n").as_string()


def rewrite_toml(path: str, text: str, new: dict[str, Any]) -> str:
    """Serialize `new`, which differs from `text` in a few scalar values, and keep every other line unchanged.

    tomlkit would regroup a whole document's arrays of tables, so it gets one line at a time.
    """
    bom = "\ufeff" if text.startswith("\ufeff") else ""
    newline = "\r\n" if "\r\n" in text else "\n"
    added_newline = newline if text != bom and not text.endswith("\n") else ""
    text = text.removeprefix(bom) + added_newline
    data = tomllib.loads(text)
    for keys, value in list(_diff_tables(data, new)):
        _set_value(data, keys, value)
        candidates = islice(_generate_candidate_edits(text, keys, value, newline), _MAX_CANDIDATES)
        edited = next((candidate for candidate in candidates if _is_encoding_of(candidate, data)), None)
        if edited is None:
            description = f"{'.'.join(keys)} can't be changed safely in this file's layout"
            fix = "put each table under a [header], with one key a line"
            raise InputError(Diagnostic("unsupported-toml-layout", path, None, description, fix))
        text = edited
    stripped = _strip_generated_header(text)  # equivalent only if that table is now empty
    return bom + (stripped if _is_encoding_of(stripped, data) else text).removesuffix(added_newline)


def _diff_tables(old: dict[str, Any], new: dict[str, Any]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield (keys, value) for each change, with None for a removal. A table's keys come before the table."""
    for key in new | old:
        old_value, new_value = old.get(key), new.get(key)
        if isinstance(old_value or new_value, dict):
            yield from (((key, *keys), value) for keys, value in _diff_tables(old_value or {}, new_value or {}))
        if new_value is None or (repr(old_value) != repr(new_value) and not isinstance(new_value, dict)):  # nan != nan
            yield (key,), new_value


def _set_value(table: Any, keys: tuple[str, ...], value: Any) -> None:
    for key in keys[:-1]:
        table = table.setdefault(key, {})
    if value is None:
        del table[keys[-1]]
    else:
        table[keys[-1]] = value


def _generate_candidate_edits(text: str, keys: tuple[str, ...], value: Any, newline: str) -> Iterator[str]:
    """The caller must parse each candidate, since a matching line may be part of a string."""

    def edit_line(line: str, relative_keys: tuple[str, ...]) -> str:
        document = tomlkit.parse(line)
        _set_value(document, relative_keys, value)
        return tomlkit.dumps(document).replace("\r\n", "\n").replace("\n", newline)

    for match in re.finditer(rf"(?m)^[^#\n]*\b({'|'.join(map(re.escape, keys))})\b.*\n", text):
        before, after = text[: match.start()], text[match.end() :]
        if value is None:
            yield _strip_generated_header(text) if _HEADER_COMMENT in match[0] else before + after
        for depth in range(len(keys)):
            with suppress(ValueError, KeyError, TypeError, AttributeError):
                line = edit_line(match[0], keys[depth:])
                if line.count("[") <= match[0].count("["):  # a new header is added only below, with its comment
                    yield before + line + after
    if value is not None:
        line = edit_line("", keys[-1:])
        directive = re.match("(#:.*\n)?", text)  # `#:schema` must stay on the first line
        offset = directive.end() if directive else 0
        yield text[:offset] + line + text[offset:]
        yield f"{text}{newline if text else ''}[{keys[0]}] # {_HEADER_COMMENT}{newline}{line}"


def _strip_generated_header(text: str) -> str:
    return re.sub(rf"(?m)(^\r?\n)?^\[\w+\] # {_HEADER_COMMENT}\r?\n", "", text)


def _is_encoding_of(text: str, data: dict[str, Any]) -> bool:
    try:
        return msgspec.json.encode(tomllib.loads(text), order="sorted") == msgspec.json.encode(data, order="sorted")
    except ValueError:
        return False

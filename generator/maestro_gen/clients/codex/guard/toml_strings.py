"""Read the string values of a TOML file, since Python 3.9 has no `tomllib`."""

from __future__ import annotations

import re

_TOKEN_PATTERN = (  # compiled on first use, since most hook calls read no TOML
    r'"""(?:\\.|[^\\])*?"{3,5}' + r"|'''.*?'{3,5}" + r"""|"(?:\\.|[^"\\\n])*"|'[^'\n]*'|#[^\n]*|[\w-]+|[\n=,{}\[\]]"""
)


def parse_toml_strings(text: str) -> dict[tuple[str, ...], str]:
    """Each string outside arrays, by its full key. Only the escapes of a quote and a backslash are decoded."""
    strings = {}
    tables: list[tuple[str, ...]] = [()]  # the key of the current table, then of each open inline table
    key: tuple[str, ...] = ()
    is_in_value, array_depth = False, 0
    for token in re.findall(_TOKEN_PATTERN, text, re.DOTALL):
        if array_depth or (is_in_value and token == "["):
            array_depth += (token == "[") - (token == "]")
        elif token == "=":
            is_in_value = True
        elif token in ("\n", ",", "{", "}"):
            if token == "{":
                tables.append(tables[-1] + key)
            elif token == "}":
                tables = tables[:-1] or tables
            key, is_in_value = (), False
        elif token == "]":
            tables = [key]
        elif is_in_value and token[0] in "'\"":
            strings[tables[-1] + key] = _unquote_token(token)
        elif not is_in_value and token[0] not in "[#":
            key += (_unquote_token(token),)
    return strings


def _unquote_token(token: str) -> str:
    if token[0] not in "'\"":
        return token
    text = token[3:-3].removeprefix("\n") if token.startswith(token[0] * 3) else token[1:-1]
    return re.sub(r'\\(["\\])', r"\1", text) if token[0] == '"' else text

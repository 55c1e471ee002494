"""Find the `agent()` calls of a Claude Code workflow script, and the options that each provably passes."""

from __future__ import annotations

from enum import Enum

from .javascript import STRING, TokenList, is_word
from .scopes import find_global_references

_MAX_LABEL_LENGTH = 60


class UnknownValue(Enum):
    """A value that is computed when the script runs."""

    UNKNOWN = "unknown"


UNKNOWN = UnknownValue.UNKNOWN


class AgentCall:
    """`model` and `agent_type` are a string literal, None if provably absent, or UNKNOWN."""

    def __init__(self, line: int) -> None:
        self.line, self.label = line, ""
        self.model: str | UnknownValue | None = None
        self.agent_type: str | UnknownValue | None = None


def find_agent_calls(script: str) -> list[AgentCall]:
    """Every call of the global `agent`, in source order."""
    tokens, calls = TokenList(script), []
    line, line_offset = 1, 0
    for reference in find_global_references(tokens, "agent"):
        opener = reference + 2 if tokens[reference + 1] == "." else reference + 1  # `agent?.(`
        # A method definition has a body. A block may follow a call too, but no parameter is a string.
        is_method = tokens[tokens.skip_group(opener)] == "{" and tokens[opener + 1] != STRING
        if tokens[opener] == "(" and tokens[reference - 1] not in (".", "new") and not is_method:
            offset = tokens.spans[reference][0]
            line, line_offset = line + script.count("\n", line_offset, offset), offset
            calls.append(_parse_call(tokens, opener, line))
    return calls


def _parse_call(tokens: TokenList, opener: int, line: int) -> AgentCall:
    call = AgentCall(line)
    if opener not in tokens.partners or tokens[opener + 1] == "...":
        call.model = call.agent_type = UNKNOWN
        return call
    options_start, options_end = [*tokens.split_items(opener), (0, 0)][1]
    token, options = _unwrap_expression(tokens, options_start, options_end)
    if options_start < options_end and token not in ("{", "undefined", "null"):
        call.model = call.agent_type = UNKNOWN
    for start, end in tokens.split_items(options) if token == "{" else ():
        key, value_start = _parse_key(tokens, start)
        if key is UNKNOWN:
            call.model = call.agent_type = UNKNOWN
        elif key == "model":
            call.model = _parse_value(tokens, value_start, end)
        elif key == "agentType":
            call.agent_type = _parse_value(tokens, value_start, end)
        elif key == "label":
            call.label = _parse_label(tokens, value_start, end)
    return call


def _parse_key(tokens: TokenList, index: int) -> tuple[str | UnknownValue, int]:
    """A property's key, and the index of its value: for a shorthand property or a method, that of the key."""
    if tokens[index] in ("get", "set", "async") and tokens[index + 1] not in (":", "(", ",", "}"):
        index += 1
    if tokens[index] == "*":
        index += 1
    if tokens[index] in ("...", "[", "__proto__"):
        return UNKNOWN, index
    key = tokens.decode_string(index) if tokens[index] == STRING else tokens[index]
    return key, index + 2 if tokens[index + 1] == ":" else index


def _parse_value(tokens: TokenList, start: int, end: int) -> str | UnknownValue | None:
    token, index = _unwrap_expression(tokens, start, end)
    if token == STRING:
        return tokens.decode_string(index) or None
    return None if token in ("undefined", "null") else UNKNOWN


def _parse_label(tokens: TokenList, start: int, end: int) -> str:
    """A literal label's value, or else the start of the expression's source text."""
    if (value := _parse_value(tokens, start, end)) is not UNKNOWN:
        return value or ""
    offset = tokens.spans[start][0]
    # The expression may contain nested calls, so reading all of it would take quadratic time.
    text = " ".join(tokens.source[offset : min(tokens.spans[end][0], offset + 10 * _MAX_LABEL_LENGTH)].split())
    return text if len(text) <= _MAX_LABEL_LENGTH else text[: _MAX_LABEL_LENGTH - 3] + "..."


def _unwrap_expression(tokens: TokenList, start: int, end: int) -> tuple[str, int]:
    """The single token or bracket group from `start` to `end`, less parentheses, and its index; "" if there is more."""
    while tokens[start] == "(" and tokens.skip_group(start) == end:
        start, end = start + 1, end - 1
    if tokens[start] == "void" and is_word(tokens[start + 1]) and start + 2 == end:
        return "undefined", start
    return tokens[start] if start < end == tokens.skip_group(start) else "", start

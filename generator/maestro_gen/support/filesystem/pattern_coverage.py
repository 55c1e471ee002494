"""Find a path that one list of patterns matches and other lists don't, by searching the product of their automata."""

import re
from collections import deque
from functools import cache
from itertools import takewhile

from maestro_gen.portable.rules.path_patterns import matches_patterns, split_pattern_segments

_MAX_STATES = 20_000
_TOKEN = re.compile(r"\\[\[*?]|\[[!^]?+\]?+[^\]]*+\]|[^\\]")
_GLOBSTAR, _END = "**", ""  # tokens: any number of directories, and the end of a pattern

# Whether the last matching pattern includes the path, and the active token indexes in the patterns after it.
type _State = tuple[bool, frozenset[int]]


class StateLimitError(Exception):
    """The search exceeded `_MAX_STATES` without a result."""


def find_uncovered_path(patterns: list[str], other_lists: list[list[str]]) -> str | None:
    """Return a shortest path that matches `patterns` and none of `other_lists`. None proves that there is none."""
    if patterns in other_lists:
        return None
    # Most patterns of a long list are unchanged. Those that another list has after its last `!` need no search.
    covered = {pattern for other in other_lists for pattern in takewhile(lambda text: text[:1] != "!", reversed(other))}
    patterns = [pattern for pattern in patterns if pattern not in covered]
    automata = list(map(_PatternAutomaton, (patterns, *other_lists)))
    tokens = {token for automaton in automata for token in automaton.tokens}
    alphabet = _build_alphabet(tokens - {_GLOBSTAR, _END, "*", "/"})
    start = tuple(automaton.start for automaton in automata)
    queue, visited = deque([("", start)]), {(True, start)}
    while queue:
        path, states = queue.popleft()
        for character in alphabet if path[-1:] in ("", "/") else ["/", *alphabet]:
            next_states = tuple(automata[index].advance(state, character) for index, state in enumerate(states))
            if character == "/" and next_states[0][0] and not any(is_match for is_match, _ in next_states[1:]):
                return path
            is_dead_end = any(
                automata[index].is_final(state) and state[0] == (index > 0) for index, state in enumerate(next_states)
            )
            if not is_dead_end and (character == "/", next_states) not in visited:
                visited.add((character == "/", next_states))
                queue.append((path + character, next_states))
        if len(visited) > _MAX_STATES:
            raise StateLimitError
    return None


class _PatternAutomaton:
    """Reads a path one character at a time, with a `/` after each name. `tokens` concatenates all its patterns."""

    def __init__(self, patterns: list[str]) -> None:
        self.tokens: list[str] = []
        self._is_inclusive: list[bool] = []  # for each token, whether its pattern has no `!`
        start_indexes = []
        for pattern in patterns:
            start_indexes.append(len(self.tokens))
            segments = split_pattern_segments(pattern.removeprefix("!"))
            segments[-1] = "*" if segments[-1] == "**" else segments[-1]
            for segment in segments:
                self.tokens += [_GLOBSTAR, _GLOBSTAR + "/"] if segment == "**" else [*_TOKEN.findall(segment), "/"]
            self.tokens.append(_END)
            self._is_inclusive += [not pattern.startswith("!")] * (len(self.tokens) - start_indexes[-1])
        self.start = self._build_state(False, start_indexes)
        self.advance, self.is_final = cache(self._advance_state), cache(self._is_final)

    def _advance_state(self, state: _State, character: str) -> _State:
        indexes = []
        for index in state[1]:
            token = self.tokens[index]
            if token == _GLOBSTAR:  # at the start of a directory name
                indexes.append(index + 1)
            elif token == _GLOBSTAR + "/":  # inside that name
                indexes.append(index - 1 if character == "/" else index)
            elif "/" in (token, character):
                indexes += [index + 1] if token == character else []
            elif token == "*":
                indexes.append(index)
            elif _matches_token(token, character):
                indexes.append(index + 1)
        return self._build_state(state[0], indexes)

    def _build_state(self, is_match: bool, indexes: list[int]) -> _State:
        for index in indexes:  # skip the tokens that can match the empty string
            token = self.tokens[index]
            indexes += [index + 1] if token == "*" else [index + 2] if token == _GLOBSTAR else []
        # A pattern that matches a directory matches all its descendants, so the patterns before it no longer count.
        last_end = max((index for index in indexes if self.tokens[index] == _END), default=-1)
        is_match = self._is_inclusive[last_end] if last_end >= 0 else is_match
        return is_match, frozenset(index for index in indexes if index > last_end)

    def _is_final(self, state: _State) -> bool:
        """Whether no further input can change the result."""
        return all(self._is_inclusive[index] == state[0] for index in state[1])


@cache
def _matches_token(token: str, character: str) -> bool:
    return matches_patterns([f"/x{token}"], f"x{character}")


def _build_alphabet(tokens: set[str]) -> list[str]:
    """Return one character of each class that `tokens` distinguish. Adjacent code points cover the ends of ranges."""
    literals = sorted({character for token in tokens for character in token})
    adjacent = [chr(ord(character) + offset) for character in literals for offset in (1, -1)]
    representatives: dict[tuple[bool, ...], str] = {}
    for character in ("x", "z", "q", "_", *literals, *adjacent):
        if character != "/":
            representatives.setdefault(tuple(_matches_token(token, character) for token in tokens), character)
    return list(representatives.values())

"""Match project-relative paths against gitignore-style patterns."""

from __future__ import annotations

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase, translate
from functools import cache

from maestro_gen.portable.common.policy_rules import PolicyRules
from maestro_gen.portable.common.records import FrozenRecord
from maestro_gen.portable.common.system import fold_case


def find_floored_areas(rules: PolicyRules, path: str) -> list[str]:
    """Find the floored areas that contain `path`, the strongest floor first."""
    areas = [area for area in rules.floors if matches_patterns(rules.paths.get(area, ()), path)]
    return sorted(areas, key=lambda area: -rules.get_rank(rules.floors[area]))


def find_denying_pattern(rules: PolicyRules, path: str) -> str | None:
    components = fold_case(path).split("/")
    return next((pattern for pattern in rules.denied_paths if _matches_pattern(fold_case(pattern), components)), None)


def matches_patterns(patterns: Iterable[str], path: str) -> bool:
    """The last pattern that matches decides, and one that starts with `!` excludes `path`."""
    components, is_included = fold_case(path).split("/"), False
    for pattern in patterns:
        is_negated = pattern.startswith("!")
        if is_included == is_negated and _matches_pattern(fold_case(pattern[is_negated:]), components):
            is_included = not is_negated
    return is_included


class DirectoryMatcher(FrozenRecord):
    """Match the entries of one directory against many patterns at once, for a walk of the tree."""

    suffixes: frozenset[tuple[str, ...]]  # empty if nothing below the directory can match

    @classmethod
    def for_root(cls, patterns: Iterable[str]) -> DirectoryMatcher:
        """`patterns` must not start with `!`."""
        return cls(frozenset(_convert_to_globs(fold_case(pattern)) for pattern in patterns))

    def enter_directory(self, name: str) -> DirectoryMatcher:
        return DirectoryMatcher(_consume_name(self.suffixes, fold_case(name)))

    def matches_file(self, name: str) -> bool:
        return bool(_compile_file_regex(self.suffixes).match(fold_case(name)))


def split_pattern_segments(pattern: str) -> list[str]:
    """Split `pattern` into one glob per level from the root: `*.tf` is `**/*.tf`, and `build/` is `**/build/**`."""
    is_anchored = "/" in pattern.rstrip("/")
    segments = [segment for segment in pattern.split("/") if segment not in ("", ".")]
    if segments[-1:] == ["**"] and pattern.endswith("/"):
        segments[-1] = "*"
    return ["**"] * (not is_anchored) + segments + ["**"] * pattern.endswith("/")


def _matches_pattern(pattern: str, components: list[str]) -> bool:
    """Return whether `pattern` matches the path with these `components`, or one of its parent directories."""
    first_segment, slash, _ = pattern.partition("/")
    if slash and first_segment.isalnum() and first_segment not in components:  # most patterns, for most files
        return False
    suffixes = frozenset([_convert_to_globs(pattern)])
    for name in components:
        suffixes = _consume_name(suffixes, name)
    return () in suffixes


@cache
def _convert_to_globs(pattern: str) -> tuple[str, ...]:
    """Convert `pattern` to one `fnmatch` glob per path component."""
    for character in "[*?":
        pattern = pattern.replace("\\" + character, f"[{character}]")
    globs = split_pattern_segments(pattern.replace("\\", "").replace("[^", "[!"))
    if globs[-1:] == ["**"]:
        globs[-1] = "*"  # matches the directory's contents, not a file of that name
    return tuple(globs)


def _consume_name(suffixes: frozenset[tuple[str, ...]], name: str) -> frozenset[tuple[str, ...]]:
    """Return the globs that remain of each suffix after the path component `name`. An empty suffix is a match."""
    remaining = set()
    for globs in suffixes:
        while globs and globs[0] == "**":
            remaining.add(globs)
            globs = globs[1:]
        if not globs or _matches_glob(globs[0], name):
            remaining.add(globs[1:])
    return frozenset(remaining)


def _matches_glob(glob: str, name: str) -> bool:
    """`fnmatchcase` compiles a regex for each glob, which is too slow for a policy of thousands of literal paths."""
    return glob == name if {"*", "?", "["}.isdisjoint(glob) else fnmatchcase(name, glob)


@cache
def _compile_file_regex(suffixes: frozenset[tuple[str, ...]]) -> re.Pattern[str]:
    """Compile a regex for the names that complete any of `suffixes`."""
    final_globs = [globs[-1] if globs else "*" for globs in suffixes if set(globs[:-1]) <= {"**"}]
    return re.compile("|".join(map(translate, final_globs)) or "(?!)")

"""Expand shell words into arguments, matching wildcards against the file system.

A word is a string without its quotes. Quoted wildcards are replaced by Unicode noncharacters, and each expansion is one
character: PWD, HOME or UNKNOWN. UNKNOWN survives joining and slicing, and no real path contains it.
"""

from __future__ import annotations

import os
from collections.abc import Iterator

from maestro_gen.portable.common.system import expanduser, join, normpath

UNKNOWN = "\0"
PWD = "\ufde0"
HOME = "\ufde1"
PLACEHOLDER = "$VAR"  # replaces UNKNOWN in a path whose directory is known, as in `infra/$name.diff`
MAX_PATH = 4096

_SPECIAL = "*?[{},~"
_INERT = "\ufdd0\ufdd1\ufdd2\ufdd3\ufdd4\ufdd5\ufdd6"
_QUOTE = str.maketrans(_SPECIAL, _INERT)
_UNQUOTE = str.maketrans(_INERT, _SPECIAL)
_TO_FNMATCH = str.maketrans(dict(zip(_INERT, ("[*]", "[?]", "[[]", *"{},~"))))

_MAX_NAME_LENGTH = 255
_MAX_BRACE_STEPS = 256
_MAX_ENTRIES_PER_TREE = 4000
_MAX_ENTRIES = 20000


def quote_wildcards(text: str) -> str:
    return text.translate(_QUOTE)


def unquote_wildcards(word: str) -> str:
    return word.translate(_UNQUOTE)


class FilesystemView:
    """The file system as one command line sees it. At most _MAX_ENTRIES entries are listed."""

    def __init__(self, skips_missing: bool = False) -> None:
        self.skips_missing = skips_missing  # set before the command runs, when `rm -f` of a missing path is no write
        self._remaining_entries = _MAX_ENTRIES
        self.created_directories: set[str] = set()  # by an earlier `mkdir` in the command line
        self.removed_paths: list[str] = []  # by `rm -r` or `mv`
        self.is_truncated = False  # a directory was too large to list completely

    def is_directory(self, path: str) -> bool:
        return os.path.isdir(path) or normpath(path) in self.created_directories

    def list_entries(self, directory: str) -> Iterator[tuple[str, bool]]:
        """Yield each name in `directory`, and whether it is a directory and no symlink."""
        try:
            with os.scandir(directory) as entries:
                for entry in entries:
                    if self._remaining_entries <= 0:
                        self.is_truncated = True
                        return
                    self._remaining_entries -= 1
                    yield entry.name, entry.is_dir(follow_symlinks=False)
        except (OSError, ValueError):
            return

    def walk_tree(self, root: str) -> Iterator[str]:
        """Yield the relative paths under `root` breadth first, so that one huge subdirectory hides no other."""
        directories, count = [] if os.path.islink(root) else [""], 0
        for directory in directories:
            for name, is_directory in self.list_entries(join(root, directory)):
                path = join(directory, name)
                yield path
                count += 1
                if count == _MAX_ENTRIES_PER_TREE:
                    self.is_truncated = True
                    return
                if is_directory:
                    directories.append(path)


def expand_literal(word: str, cwd: str) -> str:
    """Substitute the variables in `word`, without expanding wildcards or braces."""
    return unquote_wildcards(_substitute_variables(word, cwd))


def expand_words(words: list[str], cwd: str, filesystem: FilesystemView) -> list[str]:
    """Expand the braces, variables and wildcards in `words` into arguments."""
    arguments = []
    for word in words:
        if len(word) > MAX_PATH:
            arguments.append(expand_literal(word, cwd))
            continue
        for alternative in _expand_braces(word):
            arguments += _expand_glob(_substitute_variables(alternative, cwd), cwd, filesystem)
    return arguments


def _substitute_variables(word: str, cwd: str) -> str:
    if word.startswith("~"):
        user, slash, rest = word.partition("/")
        word = {"~": HOME, "~+": PWD}.get(user, UNKNOWN) + slash + rest
    return word.replace(HOME, quote_wildcards(expanduser("~"))).replace(PWD, quote_wildcards(cwd))


def _expand_braces(word: str) -> list[str]:
    words: list[str] = []
    pending = [word]
    for _ in range(_MAX_BRACE_STEPS):
        word = pending.pop()
        end = word.find("}", word.find("{") + 1)
        start = word.rfind("{", 0, max(end, 0))
        if start < 0:
            words.append(word)
        else:
            body = word[start + 1 : end]
            choices = body.split(",") if "," in body else [UNKNOWN if ".." in body else quote_wildcards(f"{{{body}}}")]
            pending += [word[:start] + choice + word[end + 1 :] for choice in reversed(choices)]
        if not pending:
            return words
    return [*words, UNKNOWN]


def _expand_glob(word: str, cwd: str, filesystem: FilesystemView) -> list[str]:
    if UNKNOWN in word or not _is_pattern(word):
        return [unquote_wildcards(word)]
    paths = [""]
    for part in word.split("/"):
        if not paths:
            break
        if _is_pattern(part):
            paths = [f"{path}{name}/" for path in paths for name in _match_entries(part, join(cwd, path), filesystem)]
        else:
            paths = [f"{path}{unquote_wildcards(part)}/" for path in paths]
    matches = sorted(path[:-1] for path in paths if os.path.lexists(join(cwd, path[:-1])))
    # The shell keeps an unmatched pattern: `[id].tsx` then names a file, but `*.bak` names none.
    return matches or [unquote_wildcards(word).replace("*", UNKNOWN).replace("?", UNKNOWN)]


def _is_pattern(word: str) -> bool:
    return "*" in word or "?" in word or "[" in word


def _match_entries(part: str, directory: str, filesystem: FilesystemView) -> list[str]:
    import fnmatch
    import re

    if len(part) > _MAX_NAME_LENGTH:
        return []
    pattern = part.replace("[^", "[!").translate(_TO_FNMATCH)
    names = [name for name, _ in filesystem.list_entries(directory) if part.startswith(".") or not name.startswith(".")]
    try:
        return [name for name in names if fnmatch.fnmatchcase(name, pattern)]
    except re.error:  # a reversed range, before Python 3.11
        return []

"""Operating system calls that differ between platforms. `windows.py` has the Windows implementations.

The path functions return forward slashes on every platform, so other code may split and join paths at `/`.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection
    from typing import Any

__all__ = ["OPEN_FLAGS", "abspath", "expanduser", "join", "normpath", "realpath", "relpath", "replace"]

WINDOWS = sys.platform == "win32"
_ALWAYS_IGNORES_CASE = sys.platform in ("darwin", "win32")
_ignores_case = _ALWAYS_IGNORES_CASE

if sys.platform == "win32":
    from .windows import OPEN_FLAGS, abspath, expanduser, join, normpath, realpath, relpath, replace
    from .windows import acquire_file_lock as acquire_file_lock
    from .windows import create_marker as create_marker
    from .windows import get_change_time as get_change_time
    from .windows import read_marker as read_marker
    from .windows import sum_change_times as sum_change_times
else:
    from os import replace
    from os.path import abspath, expanduser, join, normpath, realpath, relpath

    OPEN_FLAGS = os.O_NOFOLLOW  # for every `os.open` of a file that maestro owns
    # A marker stores a string. Creating one is atomic, and raises FileExistsError if it exists.
    create_marker, read_marker = os.symlink, os.readlink

    def acquire_file_lock(descriptor: int) -> None:
        """Block until the lock is acquired. Closing `descriptor` releases it."""
        os.lockf(descriptor, os.F_LOCK, 0)

    def get_change_time(path: str) -> int:
        return os.lstat(path).st_ctime_ns

    def sum_change_times(root: bytes, groups: list[list[bytes]]) -> int:
        """Each of `groups` is a directory below `root`, followed by the names of the entries to include."""
        total, working_directory = 0, os.open(".", os.O_RDONLY)
        try:
            for directory, *names in groups:
                os.chdir(root + directory)  # `lstat` is a third faster on a bare name
                total += sum([status.st_ctime_ns for status in map(os.lstat, names)])
        finally:
            os.fchdir(working_directory)
            os.close(working_directory)
        return total


def detect_case_sensitivity(root: str) -> None:
    """Configure `fold_case` for the file system of `root`. Some on Linux ignore case too, such as WSL's /mnt/c."""
    global _ignores_case
    upper, lower = f"{root}/MAESTRO", f"{root}/maestro"
    try:
        _ignores_case = _ALWAYS_IGNORES_CASE or os.path.samestat(os.lstat(upper), os.lstat(lower))
    except OSError:
        _ignores_case = False


def fold_case(path: str) -> str:
    """Lowercase `path` if the file system ignores case, so that two spellings of one path compare equal."""
    return path.lower() if _ignores_case else path


def contains_path(path: str, paths: Collection[str]) -> bool:
    return path in paths or (_ignores_case and path.lower() in map(str.lower, paths))


def read_json(path: str) -> Any:
    """Parse the JSON file at `path`. It is read as bytes, for which `json` accepts a byte order mark."""
    import json  # an unchanged `maestro check` loads this module, and json would take a quarter of its time

    with open(path, "rb") as file:
        return json.load(file)

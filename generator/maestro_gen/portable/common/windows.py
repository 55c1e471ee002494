"""The Windows implementations of the functions in `system.py`."""

# On other platforms, mypy does not know the names that only Windows has.
# mypy: disable-error-code="attr-defined,no-any-return"

from __future__ import annotations

import os
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

os.environ["NODEFAULTCURRENTDIRECTORYINEXEPATH"] = "1"  # otherwise Windows runs a git.exe in the cloned repository

OPEN_FLAGS = 0x8000  # os.O_BINARY
_RETRY_SECONDS, _MAX_RETRIES = 0.01, 200  # while another process has a file open
_TICKS_BEFORE_1970 = 116_444_736_000_000_000  # a tick is 100 nanoseconds
_FILE_READ_ATTRIBUTES, _FILE_SHARE_ALL, _OPEN_EXISTING, _FILE_BASIC_INFO = 0x80, 7, 3, 0
_OPEN_DIRECTORY_OR_LINK = 0x02200000  # FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT
_kernel32: Any = None  # loaded on first use, since ctypes is slow to import


def _normalize_spelling(path: str) -> str:
    """Convert backslashes to slashes, and the prefixes `//?/`, `//./` and Git Bash's `/c/` to a plain drive."""
    path = os.fspath(path).replace("\\", "/")
    if path[:4] in ("//?/", "//./"):
        return "/" + path[7:] if path[4:8].upper() == "UNC/" else path[4:]
    if path[:1] == "/" and path[1:2].isalpha() and path[2:3] in ("/", ""):
        return f"{path[1].upper()}:/{path[3:]}"
    return path


def join(*parts: str) -> str:
    return _normalize_spelling(os.path.join(*map(_normalize_spelling, parts)))


def normpath(path: str) -> str:
    """Windows ignores trailing dots and spaces in a name, and `name:stream` is a part of the file `name`."""
    drive, tail = os.path.splitdrive(_normalize_spelling(path))
    names = [name if name in (".", "..") else name.partition(":")[0].rstrip(". ") for name in tail.split("/")]
    return _normalize_spelling(os.path.normpath(drive + "/".join(names)))


def abspath(path: str) -> str:
    return _normalize_spelling(os.path.abspath(normpath(path)))


def realpath(path: str) -> str:
    """This also expands 8.3 names, such as MIGRAT~1."""
    return _normalize_spelling(os.path.realpath(normpath(path)))


def relpath(path: str, start: str) -> str:
    try:
        return os.path.relpath(_normalize_spelling(path), _normalize_spelling(start)).replace("\\", "/")
    except ValueError:  # `path` and `start` are on different drives
        return abspath(path)


def expanduser(path: str) -> str:
    return _normalize_spelling(os.path.expanduser(path))


def replace(source: str, target: str) -> None:
    """Retry, since a file can't be moved or replaced while a hook or a virus scanner has it open."""
    for _ in range(_MAX_RETRIES):
        try:
            return os.replace(source, target)
        except PermissionError:
            time.sleep(_RETRY_SECONDS)
    return os.replace(source, target)


def acquire_file_lock(descriptor: int) -> None:
    import errno
    import msvcrt

    while True:  # LK_LOCK would wait a second between attempts, and fail after ten
        try:
            return msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except OSError as error:
            if error.errno not in (errno.EACCES, 0):  # Wine sets no errno
                raise
            time.sleep(_RETRY_SECONDS)


def create_marker(text: str, path: str) -> None:
    """A symbolic link needs a privilege on Windows, but `os.rename` fails there if `path` exists."""
    with open(f"{path}.{os.getpid()}", "w", encoding="utf-8") as file:
        file.write(text)
    try:
        os.rename(file.name, path)
    except OSError:
        os.unlink(file.name)
        raise


def read_marker(path: str) -> str:
    with open(path, encoding="utf-8") as file:
        return file.read()


def get_change_time(path: str) -> int:
    """Return the file system's ChangeTime in nanoseconds. Python's `st_ctime` is the creation time on Windows."""
    import ctypes

    global _kernel32
    if _kernel32 is None:
        _kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
        _kernel32.CreateFileW.restype = ctypes.c_ssize_t
    raw_handle = _kernel32.CreateFileW(
        path, _FILE_READ_ATTRIBUTES, _FILE_SHARE_ALL, None, _OPEN_EXISTING, _OPEN_DIRECTORY_OR_LINK, None
    )
    if raw_handle == -1:
        raise ctypes.WinError(ctypes.get_last_error())
    handle, times = ctypes.c_void_p(raw_handle), (ctypes.c_int64 * 5)()  # creation, access, write, change; attributes
    try:
        if not _kernel32.GetFileInformationByHandleEx(handle, _FILE_BASIC_INFO, times, ctypes.sizeof(times)):
            raise ctypes.WinError(ctypes.get_last_error())
    finally:
        _kernel32.CloseHandle(handle)
    return int(max(times[3] or times[2], _TICKS_BEFORE_1970 + 1) - _TICKS_BEFORE_1970) * 100  # FAT has no ChangeTime


def sum_change_times(root: bytes, groups: list[list[bytes]]) -> int:
    paths = (root + directory + b"/" + name for directory, *names in groups for name in names)
    return sum(get_change_time(os.fsdecode(path)) for path in paths)

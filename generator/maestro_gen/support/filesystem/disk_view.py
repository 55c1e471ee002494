"""Read a project's files, only inside the project and within size limits, and record every path accessed."""

import os
import stat
import time

from maestro_gen.portable.common.system import realpath, relpath
from maestro_gen.support import limits
from maestro_gen.support.layout import LOCAL_DIRECTORY
lazy from maestro_gen.support.diagnostics import Diagnostic, InputError

from .operating_system import get_file_mode, is_plain_name, resolve_symlink
lazy from .atomic import write_file


class PathInfo:
    """`real_path` has its symlinks resolved. `mode` is 0 for a missing path, and `lstat` is None for a symlink."""

    def __init__(self, real_path: str, mode: int = 0, size: int = 0, lstat: os.stat_result | None = None) -> None:
        self.real_path, self.mode, self.size, self.lstat = real_path, mode, size, lstat


class DiskView:
    """A consistent view of a project: each path is read once. Paths are relative to `root`, with forward slashes."""

    def __init__(self, root: str) -> None:
        self.root, self.opened_ns = realpath(root), time.time_ns()
        self._entries: dict[str, PathInfo] = {"": PathInfo("", stat.S_IFDIR)}
        self._contents: dict[str, bytes | None] = {}
        self._listings: dict[str, list[str]] = {}
        self._total_bytes = 0

    def get_absolute_path(self, path: str) -> str:
        return f"{self.root}/{self.stat_path(path).real_path}"

    def stat_path(self, path: str) -> PathInfo:
        if info := self._entries.get(path):
            return info
        directory, _, name = path.rpartition("/")
        if not is_plain_name(name) or path.startswith("/") or path.count("/") > limits.MAX_NESTING_DEPTH:
            description = "is not a plain path inside the project"
            raise _build_error("invalid-project-path", path, description, "write it from the project's root")
        parent = self.stat_path(directory).real_path
        try:
            info = self._entries[path] = self._resolve_path(path, f"{parent}/{name}" if parent else name)
        except NotADirectoryError:
            description = "is a file, where a directory is needed"
            raise _build_error("not-a-directory", directory, description, "move it away") from None
        except OSError as error:
            fix = "check its permissions and links, or remove it"
            raise _build_error("unreadable-file", path, f"can't be read ({error.strerror})", fix) from None
        return info

    def _resolve_path(self, path: str, real_path: str) -> PathInfo:
        try:
            stat_result = os.lstat(f"{self.root}/{real_path}")
            mode = get_file_mode(self.root, real_path, stat_result)
            if not stat.S_ISLNK(mode):
                return PathInfo(real_path, mode, stat_result.st_size, stat_result)
            real_path = relpath(resolve_symlink(self.root, real_path), self.root)
            self._check_link_target(path, real_path)
            stat_result = os.stat(f"{self.root}/{real_path}")
            return PathInfo(real_path, get_file_mode(self.root, real_path, stat_result), stat_result.st_size)
        except FileNotFoundError:
            return PathInfo(real_path)

    def _check_link_target(self, path: str, target: str) -> None:
        if target.split("/")[0] in ("", ".", "..") or os.path.isabs(target) or ".git" in target.lower().split("/"):
            description = "is a link that leads out of the project"
            raise _build_error("link-outside-project", path, description, "replace it with a copy")

    def is_directory(self, path: str) -> bool:
        return stat.S_ISDIR(self.stat_path(path).mode)

    def read_bytes(self, path: str, max_bytes: int = limits.MAX_FILE_BYTES) -> bytes | None:
        """Return None if `path` is missing."""
        if path not in self._contents:
            info = self.stat_path(path)
            if info.mode and not stat.S_ISREG(info.mode):
                raise _build_error("not-a-regular-file", path, "is not a regular file", "move it away")
            self._contents[path] = self._read_file(path, info, max_bytes) if info.mode else None
        return self._contents[path]

    def _read_file(self, path: str, info: PathInfo, max_bytes: int) -> bytes | None:
        self._check_size(path, info.size, max_bytes)
        try:
            with open(f"{self.root}/{info.real_path}", "rb") as file:
                return file.read()
        except FileNotFoundError:  # a concurrent run has removed it
            return None
        except OSError as error:
            fix = "give yourself read permission on it"
            raise _build_error("unreadable-file", path, f"can't be read ({error.strerror})", fix) from None

    def _check_size(self, path: str, size: int, max_bytes: int) -> None:
        if size > max_bytes:
            description = f"is larger than the limit of {max_bytes // limits.MIB} MiB"
            raise _build_error("file-too-large", path, description, "shorten or split it")
        self._total_bytes += size
        if self._total_bytes > limits.MAX_TOTAL_BYTES:
            description = f"the project's files are past the limit of {limits.MAX_TOTAL_BYTES // limits.MIB} MiB in all"
            raise _build_error("project-too-large", "maestro", description, "remove some")

    def read_text(self, path: str, max_bytes: int = limits.MAX_FILE_BYTES) -> str | None:
        data = self.read_bytes(path, max_bytes)
        return None if data is None else decode_source_text(path, data)

    def list_directory(self, directory: str) -> list[str]:
        if directory not in self._listings:
            names = os.listdir(self.get_absolute_path(directory)) if self.is_directory(directory) else []
            self._listings[directory] = sorted(names)
        return self._listings[directory]

    def list_files_recursively(self, directory: str, max_count: int = limits.MAX_SKILL_FILES) -> list[str]:
        """Skips hidden files and bytecode."""
        paths = [directory]
        for path in paths:
            names = self.list_directory(path) if self.is_directory(path) else ()
            paths += [f"{path}/{name}" for name in names if name[0] != "." and name != "__pycache__"]
            if len(paths) > max_count:
                description = f"holds more than the limit of {max_count:,} files"
                raise _build_error("too-many-files", directory, description, "remove some")
        return sorted(path for path in paths if self.stat_path(path).mode and not self.is_directory(path))

    def list_accesses(self) -> list[str]:
        """Return the accessed paths, each prefixed with the kind of access: E for stat, C for read, L for list."""
        return [
            ("C" if path in self._contents else "L" if path in self._listings else "E") + path for path in self._entries
        ]

    def invalidate_paths(self, real_paths: set[str]) -> None:
        """Drop the cached results for `real_paths` and their ancestors."""
        stale = {path.rsplit("/", level)[0] for path in real_paths for level in range(path.count("/") + 1)}
        for path in [path for path, info in self._entries.items() if info.real_path in stale]:
            for results in (self._entries, self._contents, self._listings):
                results.pop(path, None)


def ensure_local_directory(root: str, *parts: str) -> str:
    """Create the directory `parts` in maestro/.local if it is missing, and return its absolute path."""
    disk, path = DiskView(root), "/".join((LOCAL_DIRECTORY, *parts))
    if disk.stat_path(path).real_path != "/".join((disk.stat_path("maestro").real_path, ".local", *parts)):
        raise _build_error("unexpected-link", path, "is a link, but must be a directory of its own", "remove it")
    os.makedirs(disk.get_absolute_path(path), exist_ok=True)
    if not disk.stat_path(f"{LOCAL_DIRECTORY}/.gitignore").size:
        write_file(disk.get_absolute_path(LOCAL_DIRECTORY) + "/.gitignore", b"*\n")
    return disk.get_absolute_path(path)


def decode_source_text(path: str, data: bytes) -> str:
    """Also removes the byte order mark, and converts line endings to LF."""
    return decode_utf8(path, data).removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def decode_utf8(path: str, data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(Diagnostic("invalid-encoding", path, line, "is not UTF-8 text", "save it as UTF-8")) from None


def _build_error(code: str, path: str, description: str, fix: str) -> InputError:
    return InputError(Diagnostic(code, path, None, description, fix))

"""Repeat a command's last successful verdict while none of its inputs has changed.

An input is an item of `DiskView.list_accesses`, or S and the absolute path of a file that was read in another way.
As in git's index, a file is read again only if its stat signature has changed.
"""

import os
import stat
import sys
lazy from collections.abc import Iterator
lazy from pathlib import Path
lazy from typing import Any

from maestro_gen.portable.common.system import WINDOWS, join
from maestro_gen.support import cache
from maestro_gen.support.cache import format_stat_signature, is_signature_reliable
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.layout import BUNDLE_DIRECTORY, PACKAGE_DIRECTORY
lazy from maestro_gen.support.client_registry import list_targets
lazy from maestro_gen.support.diagnostics import InputError
lazy from maestro_gen.support.git import try_git

_SHELL_VARIABLES = ("_", "PWD", "OLDPWD", "SHLVL")
_READ_EVENTS = ("open", "os.listdir", "os.scandir", "maestro.is_file")
_MAX_INPUTS = 5000  # beyond this, a stat of each input takes as long as the check


def save_verdict(disk: DiskView, command: str, accesses: list[str], warnings: str, summary: str) -> None:
    fields = [warnings, summary]
    for access in accesses:
        lstat = None if access[0] == "S" or WINDOWS else disk.stat_path(access[1:]).lstat
        signature = format_stat_signature(lstat) if lstat and is_signature_reliable(lstat, disk.opened_ns) else ""
        fields += access, signature, _describe_state(disk, access)
    data = os.fsencode("\0".join(fields))
    cache.save_entry("verdicts", f"{command} {disk.root}", data, _serialize_environment(command))


def print_cached_verdict(root: str, command: str) -> bool:
    """Print what `command` printed when it last passed. Return False instead if its output may differ now."""
    disk = DiskView(root)
    data = cache.load_entry("verdicts", f"{command} {disk.root}", _serialize_environment(command))
    if data is None:
        return False
    warnings, summary, *inputs = os.fsdecode(data).split("\0")
    try:
        for access, signature, state in zip(inputs[::3], inputs[1::3], inputs[2::3], strict=True):
            is_unchanged = signature and signature == format_stat_signature(os.lstat(f"{root}/{access[1:]}"))
            if not is_unchanged and state != _describe_state(disk, access):
                return False
    except InputError, OSError:  # the uncached run reports it
        return False
    sys.stderr.write(warnings)
    print(summary)
    return True


def _describe_state(disk: DiskView, access: str) -> str:
    """Serialize everything that `access` returned to the command."""
    kind, path = access[0], access[1:]
    if kind == "S":
        return format_stat_signature(os.stat(path)) if os.path.exists(path) else ""
    info = disk.stat_path(path)
    if stat.S_ISDIR(info.mode):
        content = b"" if kind == "E" else os.fsencode("/".join(disk.list_directory(path)))
    else:
        content = (disk.read_bytes(path) or b"") if kind == "C" else b""
    return f"{info.mode} {cache.compute_digest(content)} {'' if info.real_path == path else info.real_path}"


def _serialize_environment(command: str) -> str:
    """Variables tell git and the clients where their files are. Only `regen` depends on nothing but the project."""
    variables = () if command == "regen" else os.environ.items()
    return ascii(sorted(item for item in variables if item[0] not in _SHELL_VARIABLES))


class InputRecorder:
    """Records the reads that bypass `disk`. Python's audit events report each, so no check has to declare one."""

    def __init__(self, disk: DiskView) -> None:
        self._disk, self._has_run_git, self._is_recording = disk, False, True
        self._paths: set[str] = set()
        sys.addaudithook(self._record_event)

    def _record_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self._is_recording and event in _READ_EVENTS and not isinstance(arguments[0], int):
            self._paths.add(os.fsdecode(arguments[0]))
        self._has_run_git |= event == "subprocess.Popen"

    def collect_accesses(self) -> list[str] | None:
        """For `save_verdict`. Return None if there are too many, or if a file may have changed since it was read."""
        self._is_recording, disk = False, self._disk
        read_paths = {disk.get_absolute_path(access[1:]) for access in disk.list_accesses() if access[0] != "E"}
        code_roots = PACKAGE_DIRECTORY, f"{BUNDLE_DIRECTORY}/templates", sys.prefix, sys.base_prefix
        excluded = [path for path in (*code_roots, cache.get_directory()) if not disk.root.startswith(join(path))]
        prefixes = tuple(os.path.abspath(path) + os.sep for path in excluded)
        paths = set(map(os.path.abspath, self._paths)) - set(map(os.path.abspath, read_paths))
        paths = {path for path in paths if not f"{path}{os.sep}".startswith(prefixes)}
        paths.update(_list_git_inputs(disk) if self._has_run_git else ())
        stat_results = map(os.stat, filter(os.path.exists, paths))
        if len(paths) > _MAX_INPUTS or not all(
            is_signature_reliable(result, disk.opened_ns) for result in stat_results
        ):
            return None
        return [*disk.list_accesses(), *(f"S{path}" for path in sorted(paths))]


def _list_git_inputs(disk: DiskView) -> Iterator[str]:
    """Yield the files that decide which of maestro's files git tracks and ignores, and the ancestors' instructions."""
    root, ancestors = disk.root, list(map(str, Path(disk.root).parents))
    directories = {
        disk.get_absolute_path(access[1:]) for access in disk.list_accesses() if disk.is_directory(access[1:])
    }
    yield from (f"{directory}/.gitignore" for directory in (*directories, *ancestors))
    yield from (f"{directory}/.git/config" for directory in (root, *ancestors))
    yield from (f"{directory}/{spec.instructions_file}" for directory in ancestors for spec in list_targets())

    config_home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    yield from ("/etc/gitconfig", os.path.expanduser("~/.gitconfig"))
    yield from (f"{config_home}/git/config", f"{config_home}/git/ignore")
    options = [argument for name in ("index", "info/exclude", "HEAD") for argument in ("--git-path", name)]
    paths = (try_git(root, "rev-parse", *options) or "").splitlines()
    settings = try_git(root, "config", "-z", "--path", "--get-regexp", "^(core.excludesfile|include.*path)$") or ""
    paths += [setting.partition("\n")[2] for setting in settings.split("\0")[:-1]]
    origins = (try_git(root, "config", "--list", "--name-only", "--show-origin", "-z") or "").split("\0")
    paths += [origin.removeprefix("file:") for origin in origins if origin.startswith("file:")]
    yield from (os.path.join(root, path) for path in paths)

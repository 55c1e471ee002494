"""Differences between POSIX and Windows that the guard does not need."""

import os
import stat
import sys
lazy import shutil
lazy import signal
lazy import subprocess

from maestro_gen.portable.common.system import WINDOWS, realpath
lazy from maestro_gen.support.diagnostics import Diagnostic, OperationError
lazy from maestro_gen.support.git import read_index_modes, try_git

O_BINARY: int = getattr(os, "O_BINARY", 0)  # without it, `os.open` translates line endings on Windows
O_NONBLOCK: int = getattr(os, "O_NONBLOCK", 0)


def require_posix(operation: str) -> None:
    """Reject `operation` on Windows, because it needs process groups, signals or timers."""
    if WINDOWS:
        fix = "run it in a clone there"
        raise OperationError(Diagnostic("unsupported-platform", operation, None, "needs WSL on Windows", fix))


def kill_process_group(leader_pid: int) -> None:
    """Kill a process that was started with `start_new_session`, and its children."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/f", "/t", "/pid", str(leader_pid)], capture_output=True)
    else:
        os.killpg(leader_pid, signal.SIGKILL)


def get_hook_shell_argv(prefers_git_bash: bool) -> list[str]:
    """Return the arguments that a client puts before a hook's command."""
    if not WINDOWS:
        return ["/bin/sh", "-c"]
    if prefers_git_bash and (exec_path := try_git(".", "--exec-path")):
        bash = realpath(f"{exec_path}/../../../bin/bash.exe")  # the one on PATH may be WSL's
        if os.path.isfile(bash):
            return [bash, "-c"]
    return [shutil.which("pwsh") or "powershell", "-NoProfile", "-NonInteractive", "-Command"]


def is_plain_name(name: str) -> bool:
    """Whether `name` is a single directory entry, which can't refer to another location."""
    if WINDOWS and ("\\" in name or ":" in name or name.endswith((".", " "))):
        return False
    return name not in ("", ".", "..") and "\0" not in name


def is_executable_mode(mode: int) -> bool:
    return WINDOWS or bool(mode & stat.S_IXUSR)


def get_file_mode(root: str, path: str, stat_result: os.stat_result) -> int:
    """Windows has no executable bit, and git usually checks out a symlink as a file there, so git's index decides."""
    if not WINDOWS or not stat.S_ISREG(stat_result.st_mode):
        return stat_result.st_mode
    index_mode = read_index_modes(root).get(path, 0)
    return index_mode if stat.S_ISLNK(index_mode) else stat_result.st_mode & ~0o111 | index_mode & 0o111


def resolve_symlink(root: str, path: str) -> str:
    """Return the absolute target of a symlink, also of one that git checked out as a regular file."""
    link = f"{root}/{path}"
    if not os.path.islink(link):
        with open(link, encoding="utf-8", errors="replace") as file:
            link = f"{os.path.dirname(link)}/{file.readline().strip()}"
    return realpath(link)


def find_emulated_symlinks(root: str) -> set[str]:
    """Return the symlinks that git checked out as regular files."""
    links = [path for path, mode in read_index_modes(root).items() if stat.S_ISLNK(mode)] if WINDOWS else []
    return {path for path in links if os.path.isfile(f"{root}/{path}") and not os.path.islink(f"{root}/{path}")}

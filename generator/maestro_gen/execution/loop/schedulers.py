"""Install and remove the loop's timer in systemd, launchd or cron."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from maestro_gen.execution.jobs.launch import require_runtimes
from maestro_gen.execution.jobs.reports import LOOP_DIRECTORY, ensure_loop_directory
from maestro_gen.support import client_registry
from maestro_gen.support.diagnostics import Diagnostic, InputError, OperationError
from maestro_gen.support.filesystem import atomic
from maestro_gen.support.filesystem.disk_view import DiskView

from .cycle import load_config
from .timer import LoopTimer, get_timer_name, render_cron_line, render_launchd_agent, render_systemd_units

LOG = f"{LOOP_DIRECTORY}/loop.log"
_CRONTAB = "crontab"
# The variables that locate each client's sign-in. They hold paths, not secrets.
_HOME_VARIABLES = [spec.home_variable for spec in client_registry.list_specs()]


def detect_scheduler() -> str:
    if sys.platform == "darwin":
        return "launchd"
    return "systemd" if os.path.isdir(f"{os.environ.get('XDG_RUNTIME_DIR') or '/nonexistent'}/systemd") else "cron"


def build_timer(root: str, minutes: int) -> LoopTimer:
    programs = filter(None, map(shutil.which, (load_config(root).loop.runtime, "node", "git")))
    directories = [*(os.path.dirname(os.path.abspath(path)) for path in programs), "/usr/local/bin", "/usr/bin", "/bin"]
    env = {"PATH": ":".join(dict.fromkeys(directories))}
    env |= {name: os.path.abspath(os.environ[name]) for name in _HOME_VARIABLES if os.environ.get(name)}
    argv = [sys.executable, "-P", "-m", "maestro_gen", "loop", "--timestamp"]  # -P: import nothing from the project
    for text in (root, *argv, *env.values()):
        if not text.isprintable():
            raise InputError(
                Diagnostic(
                    "unprintable-timer-path", ascii(text), None, "has a character that a timer can't hold", "rename it"
                )
            )
    return LoopTimer(get_timer_name(root), minutes, root, argv, env, DiskView(root).get_absolute_path(LOG))


def render_timer_files(timer: LoopTimer, scheduler: str) -> dict[str, str]:
    """Return the text of each of the timer's files, by path."""
    if scheduler == "systemd":
        return {str(_get_systemd_directory() / name): text for name, text in render_systemd_units(timer).items()}
    if scheduler == "launchd":
        return {str(_get_launchd_path(timer.name)): render_launchd_agent(timer)}
    return {_CRONTAB: render_cron_line(timer) + "\n"}


def install_timer(timer: LoopTimer, scheduler: str) -> list[str]:
    """Install the timer, replacing any earlier one for this checkout under any scheduler."""
    files, settings = render_timer_files(timer, scheduler), load_config(timer.working_directory).loop
    require_runtimes(timer.working_directory, [settings.runtime] if settings.max_per_day else [])
    ensure_loop_directory(timer.working_directory)
    if scheduler == "cron":
        _run_scheduler("crontab", "-", stdin=_remove_cron_line(_read_crontab(), timer.name) + files[_CRONTAB])
        _remove_files(timer.name)
        return list(files)
    uninstall_timer(timer.working_directory)
    for path, text in files.items():
        atomic.write_file(path, text.encode())
    try:
        if scheduler == "systemd":
            _run_scheduler("systemctl", "--user", "daemon-reload")
            _run_scheduler("systemctl", "--user", "enable", "--now", f"{timer.name}.timer")
        else:
            _run_scheduler("launchctl", "bootstrap", f"gui/{os.getuid()}", *files)
    except OperationError:
        for path in files:
            os.unlink(path)
        raise
    return list(files)


def uninstall_timer(root: str) -> list[str]:
    name = get_timer_name(root)
    removed = _remove_files(name)
    table = os.fsdecode(_run_scheduler("crontab", "-l", check=False).stdout) if shutil.which("crontab") else ""
    if f" # {name}" in table:
        _run_scheduler("crontab", "-", stdin=_remove_cron_line(table, name))
        removed.append(_CRONTAB)
    return removed


def _remove_files(name: str) -> list[str]:
    units = [path for kind in ("timer", "service") if (path := _get_systemd_directory() / f"{name}.{kind}").exists()]
    agents = [_get_launchd_path(name)] if _get_launchd_path(name).exists() else []
    # These commands fail if the timer is not loaded; that is ignored.
    if units:
        _run_scheduler("systemctl", "--user", "disable", "--now", f"{name}.timer", check=False)
    if agents:
        _run_scheduler("launchctl", "bootout", f"gui/{os.getuid()}/{name}", check=False)
    for path in (*units, *agents):
        path.unlink()
    return list(map(str, (*units, *agents)))


def _get_systemd_directory() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "systemd", "user")


def _get_launchd_path(name: str) -> Path:
    return Path.home() / "Library" / "LaunchAgents" / f"{name}.plist"


def _read_crontab() -> str:
    """The user's crontab. A read error is raised, since treating it as empty would overwrite it."""
    result = _run_scheduler("crontab", "-l", check=False)
    if result.returncode and not any(phrase in result.stderr.lower() for phrase in (b"no crontab", b"no such file")):
        raise _build_scheduler_error(result)
    return os.fsdecode(result.stdout)


def _remove_cron_line(table: str, name: str) -> str:
    lines = table.removesuffix("\n").split("\n") if table else []
    return "".join(line + "\n" for line in lines if not line.endswith(f" # {name}"))


def _run_scheduler(*argv: str, stdin: str = "", check: bool = True) -> subprocess.CompletedProcess[bytes]:
    try:
        result = subprocess.run(argv, input=os.fsencode(stdin), capture_output=True, env=os.environ | {"LC_ALL": "C"})
    except FileNotFoundError:
        raise OperationError(
            Diagnostic(
                "scheduler-not-installed", argv[0], None, "is not installed", "install it, or pick another --scheduler"
            )
        ) from None
    if check and result.returncode:
        raise _build_scheduler_error(result)
    return result


def _build_scheduler_error(result: subprocess.CompletedProcess[bytes]) -> OperationError:
    stderr = " ".join(result.stderr.decode(errors="replace").split())
    return OperationError(
        Diagnostic(
            "scheduler-failed",
            result.args[0],
            None,
            f"failed: {stderr}",
            "resolve that error, or pick another --scheduler",
        )
    )

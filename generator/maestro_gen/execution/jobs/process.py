"""Run a command under supervisor.py with a timeout, and log its output to a file."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FrameType

from maestro_gen.portable.guard.interface import EXEMPT_VARIABLE

from .model import ProcessCommand

_SUPERVISOR_PATH = Path(__file__).with_name("supervisor.py")
_POLL_SECONDS = 0.02


def install_stop_handlers(handler: Callable[[int, FrameType | None], object] = signal.default_int_handler) -> None:
    """Call `handler` on SIGTERM and SIGHUP as well as on SIGINT."""
    for number in (signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):  # Windows lacks it
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, handler)


def get_log_path(directory: str) -> str:
    return f"{directory}/output.log"


def read_end_time(directory: str) -> float | None:
    """Return when the last process of the command in `directory` ended. This is recorded even if maestro is killed."""
    return os.stat(f"{directory}/ended").st_mtime if directory and os.path.exists(f"{directory}/ended") else None


def run_supervised(
    command: ProcessCommand,
    cwd: str,
    directory: str,
    timeout: int,
    on_line: Callable[[str], None] = lambda _: None,
    on_wait: Callable[[], None] = lambda: None,
) -> int | None:
    """Return the exit status of `command`, or None after `timeout` seconds. None of its processes outlives this call.

    `on_wait` is called whenever all pending output has been read and `command` still runs. It may raise to stop it.
    """
    stdin_path = Path(directory, "input.md")  # a file, since Codex hangs on an open pipe
    stdin_path.write_text(command.stdin, encoding="utf-8", errors="replace")
    # The user's exemption from the floors applies only to their own main agent.
    env = {name: value for name, value in os.environ.items() if name != EXEMPT_VARIABLE} | {"PWD": cwd} | command.env
    env = {name: value for name, value in env.items() if command.env.get(name) != ""}
    argv = [os.path.abspath(f"{directory}/ended"), *(word.replace("\0", "") for word in command.argv)]
    supervisor_pipe, stop_pipe = os.pipe()
    with stdin_path.open("rb") as stdin, open(get_log_path(directory), "wb") as log, open(log.name, "rb") as output:
        supervisor = subprocess.Popen(
            [sys.executable, "-P", _SUPERVISOR_PATH, str(supervisor_pipe), *argv],
            cwd=cwd,
            env=env,
            stdin=stdin,
            stdout=log,
            stderr=log,
            pass_fds=[supervisor_pipe],
            start_new_session=True,
        )
        try:
            os.close(supervisor_pipe)
            deadline, status, line = time.monotonic() + timeout, None, bytearray()
            while status is None and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
                status = _reap_process(supervisor, os.WNOHANG)
                while time.monotonic() < deadline and (chunk := output.readline()):
                    line += chunk
                    if chunk.endswith(b"\n"):
                        on_line(line.decode(errors="replace"))
                        line.clear()
                if status is None:
                    on_wait()
            if line and status is not None:
                on_line(line.decode(errors="replace"))
            return status
        finally:
            os.close(stop_pipe)
            with suppress(ChildProcessError):  # it has been reaped already
                _reap_process(supervisor, 0)


def _reap_process(process: subprocess.Popen[bytes], flags: int) -> int | None:
    """An interrupt inside `Popen.wait(timeout)` or `poll` can leave its lock held, and the next `wait` then hangs."""
    pid, status = os.waitpid(process.pid, flags)
    if pid:
        process.returncode = os.waitstatus_to_exitcode(status)
    return process.returncode


def read_log_tail(directory: str, max_bytes: int) -> str:
    with open(get_log_path(directory), "rb") as file:
        file.seek(max(0, os.path.getsize(file.name) - max_bytes))
        return file.read().decode(errors="replace").strip()

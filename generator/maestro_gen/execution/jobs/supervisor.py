"""`python supervisor.py FD FILE COMMAND...` runs COMMAND, kills its remaining processes, and then creates FILE.

FD is a pipe from maestro. COMMAND is stopped when it closes, which also happens if maestro receives SIGKILL.
"""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

GRACE_SECONDS = 2
PR_SET_CHILD_SUBREAPER = 36


def main(stop_pipe: int, end_marker_path: str, command: list[str]) -> int:
    if sys.platform == "linux":  # clients start commands in sessions of their own; this reparents their orphans to us
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        child = subprocess.Popen(command, start_new_session=True)
    except OSError as error:
        print(f"{command[0]} can't be started: {error.strerror}")
        return 127
    threading.Thread(target=stop_on_pipe_close, args=(stop_pipe, child.pid), daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: signal_group(child.pid, signal.SIGKILL))
    status = child.wait()
    signal_group(child.pid, signal.SIGKILL)
    while orphans := psutil.Process().children():
        for orphan in orphans:
            os.kill(orphan.pid, signal.SIGKILL)
            os.waitpid(orphan.pid, 0)
    with suppress(OSError):
        Path(end_marker_path).touch()
    return status if status >= 0 else 128 - status


def stop_on_pipe_close(stop_pipe: int, group: int) -> None:
    os.read(stop_pipe, 1)
    signal_group(group, signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    signal_group(group, signal.SIGKILL)


def signal_group(group: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2], sys.argv[3:]))

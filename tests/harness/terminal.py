"""Run maestro with a pseudo-terminal as its stdout."""

import os
import pty
import subprocess
from contextlib import suppress


def run_in_terminal(project, *arguments, env):
    reader, terminal = pty.openpty()
    output = b""
    with subprocess.Popen(["maestro", *arguments], cwd=project.root, env=project.env | env, stdout=terminal) as process:
        os.close(terminal)
        with suppress(OSError), open(reader, "rb", buffering=0) as stream:  # Linux reports the end as EIO
            while chunk := stream.read(4096):
                output += chunk
    assert process.returncode == 0
    return output.decode()

"""An /etc of a test's own, in a private mount namespace, for the settings that administrators keep there."""

import json
import shlex
import shutil
import subprocess
from pathlib import Path

from harness.scripted import skip_unavailable


class PrivateEtc:
    def __init__(self, directory):
        if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
            skip_unavailable("this system has no private mount namespaces")
        self.directory = directory
        directory.mkdir()
        for name in ("passwd", "group", "hosts", "ld.so.cache"):
            if Path("/etc", name).exists():
                shutil.copy(Path("/etc", name), directory)

    def write(self, path, content):
        file = self.directory / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content if isinstance(content, str) else json.dumps(content))

    def wrap(self, program):
        """A program that runs `program` with this directory as its /etc."""
        script = self.directory.with_name(f"with-etc-{Path(program).name}")
        inside = shlex.quote('mount --bind "$0" /etc && exec "$@"')
        script.write_text(f'#!/bin/sh\nexec unshare -rm sh -c {inside} "{self.directory}" "{program}" "$@"\n')
        script.chmod(0o755)
        return script

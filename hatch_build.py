"""Record the commit in each build, so that `maestro init` can tell Copier which template it rendered."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CommitRecordHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.temp_directory = tempfile.TemporaryDirectory()
        record = Path(self.root, "COMMIT")  # present in an sdist, which passes it on to the wheel
        if Path(self.root, ".git").exists():
            head = subprocess.run(["git", "rev-parse", "--verify", "-q", "HEAD"], cwd=self.root, capture_output=True)
            record = Path(self.temp_directory.name, "COMMIT")
            record.write_bytes(head.stdout)
        if record.exists():
            prefix = "maestro_gen/bundle/" if self.target_name == "wheel" else ""
            build_data["force_include"][str(record)] = f"{prefix}COMMIT"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.temp_directory.cleanup()

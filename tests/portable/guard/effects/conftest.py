import contextlib
import itertools
import json

import pytest

from harness.project import MODELS

_id_counter = itertools.count()


class SimulatedAgent:
    """Sends the guard the events that Claude Code would, and performs the calls that it allows."""

    def __init__(self, project, tier, cwd="."):
        self.project, self.cwd, self.output = project, cwd, ""
        self.payload = {"model": MODELS[tier], "session_id": f"session-{next(_id_counter)}"}

    def send_event(self, event, tool=None, tool_input=None, **options):
        process = self.project.send_hook_event(tool, tool_input, event=event, cwd=self.cwd, **self.payload, **options)
        self.output += process.stdout + process.stderr
        return process

    @contextlib.contextmanager
    def start_command(self, command, **result):
        """Send the events around `command`. The body of the `with` runs in its place."""
        call = ("Bash", {"command": command})
        self.output, call_id = "", f"call-{next(_id_counter)}"
        process = self.send_event("PreToolUse", *call, tool_use_id=call_id)
        yield process.returncode == 0
        if process.returncode == 0:
            self.send_event("PostToolUse", *call, tool_use_id=call_id, **result)

    def run_command(self, command):
        """Return the outcome: "refused", "asked" (and approved), "breach" or "allowed"."""
        with self.start_command(command) as allowed:
            if not allowed:
                return "refused"
            self.project.run("bash", "-c", command, status=None, cwd=self.cwd)
        return "breach" if "breach:" in self.output else "asked" if '"ask"' in self.output else "allowed"

    def write_file(self, path, text="new\n"):
        self.output = ""
        if self.send_event("PreToolUse", "Write", {"file_path": str(self.project / path)}).returncode:
            return "refused"
        self.project.write(path, text)
        return "asked" if '"ask"' in self.output else "allowed"

    def list_refused(self, commands):
        return [text for text in commands if self.send_event("PreToolUse", "Bash", {"command": text}).returncode]

    def is_stop_blocked(self, **options):
        return json.loads(self.send_event("Stop", **options).stdout or "{}").get("decision") == "block"


@pytest.fixture
def repo(project):
    for path in ("infra/main.tf", "infra/net.tf", "src/app.py", "vendor/lib.c"):
        project.write(path, "old\n")
    project.write("append", '#!/bin/sh\necho more >> "$(cat target)"\n', 0o755)  # names no file
    project.write("target", "infra/main.tf")
    project.write_ruling(2, "deny path `vendor/**`", "deny command `git push --force`")
    project.run_maestro("regen")
    project.commit()
    return project


@pytest.fixture
def agent(repo):
    return lambda tier, **options: SimulatedAgent(repo, tier, **options)


@pytest.fixture
def sonnet(agent):
    return agent("sonnet")


@pytest.fixture
def opus(agent):
    return agent("opus")

import json
import signal
import subprocess

import pytest

from harness import claude as api
from harness.hermes import HermesDriver
from harness.project import MAESTRO


class ScriptedProject:
    """A project whose commands reach the scripted clients. Claude Code's stages share one script, in order."""

    def __init__(self, project, claude, codex):
        self.project, self.claude, self.codex = project, claude, codex
        project.env |= claude.env | codex.env
        project.configure(orchestrator={"testCmd": {"backend": "test -f app.py"}})

    def create_ticket(self, *others, **fields):
        ticket = {"id": "T-1", "name": "Add the app", "area": "backend", "agent_plan": ["backend"], **fields}
        self.project.write_board(ticket, *others)
        self.project.run_maestro("regen")
        self.project.commit()

    def set_script(self, *stages):
        self.claude.scripts = {"main": [turn for stage in stages for turn in stage]}

    @staticmethod
    def make_build_turns(path="app.py", content="print('hi')\n"):
        return [[api.make_tool_call("Write", file_path=path, content=content)], [api.make_text("built")]]

    @staticmethod
    def make_review_turns(*findings):
        return [
            [api.make_tool_call("StructuredOutput", verdict="fail" if findings else "pass", findings=list(findings))]
        ]

    def run_ticket(self, *arguments, status=0):
        return self.project.run_json("run", "T-1", *arguments, status=status)

    def start_maestro(self, *arguments):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        return subprocess.Popen([MAESTRO, *arguments], cwd=self.project.root, env=self.project.env, text=True, **pipes)

    def read_ticket(self, file="data"):
        return json.loads(self.project.read(f"maestro/board/{file}.json"))["tickets"][0]

    def list_branch_changes(self):
        return self.project.run_git("diff", "--name-only", "main...maestro/T-1").split()

    def list_sessions(self):
        """The first request of each Claude Code process."""
        requests = [request for request in self.claude.requests if request["who"] == "main"]
        return [r for r in requests if not any(message["role"] == "assistant" for message in r["body"]["messages"])]

    def get_session_tiers(self):
        return [request["model"].split("-")[1] for request in self.list_sessions()]

    def get_request_text(self, number):
        return "\n".join(api.iter_strings(self.list_sessions()[number]["body"]))

    def read_reports(self):
        return [json.loads(path.read_text()) for path in sorted((self.project / "maestro/loop/pending").iterdir())]


@pytest.fixture(autouse=True, scope="session")
def default_sigint():
    """A shell's background job ignores SIGINT, and maestro would inherit that, so an interrupt test would hang."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def scripted(project, claude, codex):
    return ScriptedProject(project, claude, codex)


@pytest.fixture
def hermes(project):
    """A Hermes client, and a config that delegates build work to DeepSeek."""
    client = HermesDriver(project.home)
    project.env |= client.env
    project.configure(
        model={"ranks": {"deepseek-v4-pro": "sonnet"}},
        delegate={"runtime": "hermes", "provider": "deepseek", "model": "deepseek-v4-pro"},
    )
    yield client
    client.server.shutdown()


RESULT = {"type": "result", "subtype": "success", "result": "done\x1b[2J", "modelUsage": None}
PASS = RESULT | {"structured_output": {"verdict": "pass", "findings": []}}


@pytest.fixture
def stub_agents(project):
    """`stub_agents(builder, gate)` installs a stub client that runs those shell scripts, and creates the ticket T-1."""

    def install_stubs(builder, gate="", **ticket):
        script = f"""#!/bin/sh
            case "$*" in *dontAsk*) {gate or ":"}; printf %s '{json.dumps(PASS)}';;
            *) {builder}; printf %s '{json.dumps(RESULT)}';; esac"""
        project.write("../home/bin/claude", script, 0o755)
        if not project.read("maestro/board/data.json").count("T-1"):
            project.write_board({"id": "T-1", "agent_plan": ["backend"], **ticket})
            project.commit()

    return install_stubs

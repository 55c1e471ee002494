"""Drive the real Copilot CLI against a scripted Messages API.

    client = CopilotDriver(project, home)
    client.run(main=[[make_task_call("job", agent_type="qa")]])
    client.get_subagent_models()        # {"job": "claude-sonnet-5"}

Scripts are as in claude.py, whose wire format this shares. With a custom provider, no sign-in is needed.
"""

import json
import subprocess

from harness.claude import MessagesDriver, make_tool_call
from harness.scripted import add_to_path, build_base_env, get_client_binary

IDS = {"haiku": "claude-haiku-4.5", "sonnet": "claude-sonnet-5", "opus": "claude-opus-5", "fable": "claude-fable-5"}
ALLOWED = ("--allow-tool=write", "--allow-tool=shell")


def make_task_call(tag, **more):
    defaults = {"name": tag, "description": tag, "prompt": f"@@{tag}", "agent_type": "general-purpose", "mode": "sync"}
    return make_tool_call("task", **defaults | more)


def make_shell_call(command):
    return make_tool_call("bash", command=command, description="a command")


class CopilotDriver(MessagesDriver):
    def __init__(self, project, home):
        super().__init__()
        self.binary, self.project, self.config = get_client_binary("copilot"), project, home / ".copilot"
        self.env = build_base_env(home) | {
            "COPILOT_OFFLINE": "true",
            "COPILOT_AUTO_UPDATE": "false",
            "COPILOT_PROVIDER_TYPE": "anthropic",
            "COPILOT_PROVIDER_BASE_URL": f"http://127.0.0.1:{self.server.server_port}",
            "COPILOT_PROVIDER_API_KEY": "dummy",
        }
        add_to_path(home, self.binary)

    def trust_project(self):
        """What the user does once. Until then, the project's hooks don't run."""
        self.config.mkdir(exist_ok=True)
        (self.config / "config.json").write_text(json.dumps({"trustedFolders": [str(self.project)]}))

    def _is_child(self, headers):
        return headers.get("x-interaction-type") == "conversation-subagent"

    def run(self, main=(), subs=None, model=IDS["opus"], args=ALLOWED, cwd="."):
        self.scripts = {"main": main if callable(main) else list(main), **(subs or {})}
        return subprocess.run(
            [self.binary, "--output-format", "json", *(("--model", model) if model else ()), *args, "-p", "go"],
            input="",
            text=True,
            cwd=self.project / cwd,
            env=self.env,
            capture_output=True,
            timeout=120,
        )

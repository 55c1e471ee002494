"""Drive the real OpenCode against a scripted Messages API.

    client = OpenCodeDriver(project, home)
    client.run(main=[[make_task_call("job", subagent_type="qa")]])
    client.get_subagent_models()        # {"job": "claude-sonnet-5"}

Scripts are as in claude.py, whose wire format this shares.
"""

import json
import subprocess

from harness.claude import MessagesDriver, make_tool_call
from harness.scripted import add_to_path, build_base_env, get_client_binary

MODELS = {"haiku": "claude-haiku-4-5", "sonnet": "claude-sonnet-5", "opus": "claude-opus-5", "fable": "claude-fable-5"}
IDS = {tier: f"scripted/{name}" for tier, name in MODELS.items()}  # for model.ids.opencode


def make_task_call(tag, **more):
    return make_tool_call("task", **{"description": tag, "prompt": f"@@{tag}", "subagent_type": "general", **more})


def make_shell_call(command, **more):
    return make_tool_call("bash", command=command, description="a command", **more)


class OpenCodeDriver(MessagesDriver):
    def __init__(self, project, home):
        super().__init__()
        self.binary, self.project = get_client_binary("opencode"), project
        self.env = build_base_env(home) | {
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
            "npm_config_offline": "true",  # or a plugin waits over a minute for an npm install to fail
        }
        add_to_path(home, self.binary)
        self.config = home / ".config/opencode/opencode.json"
        self.config.parent.mkdir(parents=True, exist_ok=True)
        self.configure()

    def configure(self, **more):
        """Write the user's own settings, which a project's override."""
        provider = {
            "npm": "@ai-sdk/anthropic",
            "options": {"baseURL": f"http://127.0.0.1:{self.server.server_port}/v1", "apiKey": "dummy"},
            "models": {name: {} for name in [*MODELS.values(), "gpt-5.5"]},
        }
        defaults = {"autoupdate": False, "share": "disabled", "enabled_providers": ["scripted"]}
        self.config.write_text(json.dumps(defaults | {"provider": {"scripted": provider}} | more))

    def trust_project(self):
        """OpenCode asks for no trust."""

    def _is_child(self, headers):
        return bool(headers.get("x-parent-session-id"))

    def run(self, main=(), subs=None, model=IDS["opus"], args=(), cwd=".", prompt="go"):
        self.scripts = {"main": main if callable(main) else list(main), **(subs or {})}
        return subprocess.run(
            [self.binary, "run", "--format", "json", *(("--model", model) if model else ()), *args],
            input=prompt,
            text=True,
            cwd=self.project / cwd,
            env=self.env,
            capture_output=True,
            timeout=120,
        )

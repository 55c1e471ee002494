"""Drive the real Gemini CLI against a scripted Gemini API.

    client = GeminiDriver(project, home)
    client.trust_project()
    client.run(main=[[make_agent_call("job", "qa")]])
    client.get_subagent_models()        # {"job": "gemini-...-flash"}

A script is a list of turns, or a function of the request body that returns each turn. A turn is
a list of parts, or an HTTP status. `subs` scripts subagents by the "@@tag" in their prompt.
"""

import hashlib
import json
import re
import subprocess

from harness.scripted import add_to_path, build_base_env, get_client_binary, iter_strings, start_server

IDS = {"haiku": "flash-lite", "sonnet": "flash", "opus": "pro", "fable": "pro"}
SETTINGS = {
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False, "maxAttempts": 1},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "security": {"auth": {"selectedType": "gemini-api-key"}},
}
USAGE = {
    "promptTokenCount": 1100,
    "cachedContentTokenCount": 1000,
    "candidatesTokenCount": 50,
    "thoughtsTokenCount": 10,
    "totalTokenCount": 1160,
}


def make_text(content):
    return {"text": content}


def make_tool_call(tool_name, /, **args):
    return {"functionCall": {"name": tool_name, "args": args}}


def make_agent_call(tag, agent_name="generalist", prompt=""):
    return make_tool_call("invoke_agent", agent_name=agent_name, prompt=f"{prompt} @@{tag}".strip())


def make_shell_call(command, **more):
    return make_tool_call("run_shell_command", command=command, **more)


def _make_sample_value(schema):
    """The least value that fits a schema: each built-in agent wants its own kind of report."""
    kind = schema.get("type", "string").lower()
    if kind == "object":
        return {key: _make_sample_value(schema["properties"][key]) for key in schema.get("required", [])}
    return [] if kind == "array" else "done"


def _find_report_schema(body):
    """The schema of `complete_task`, which only subagents have and must call to end."""
    functions = (function for group in body.get("tools", []) for function in group.get("functionDeclarations", []))
    found = next((function for function in functions if function["name"] == "complete_task"), None)
    return found and (found.get("parametersJsonSchema") or found["parameters"])


def _find_tag(body):
    user_texts = [part.get("text", "") for turn in body["contents"] if turn["role"] == "user" for part in turn["parts"]]
    return (re.findall(r"@@([\w.-]+)", " ".join(user_texts)) or ["untagged"])[-1]


class GeminiDriver:
    def __init__(self, project, home):
        self.binary, self.project, self.config = get_client_binary("gemini"), project, home / ".gemini"
        self.requests, self.scripts = [], {}
        self.complexity = 1  # what the `auto` router is told, from 1 to 100
        self.server = start_server(self._handle_request)
        self.env = build_base_env(home) | {
            "GEMINI_API_KEY": "dummy",
            "GOOGLE_GEMINI_BASE_URL": f"http://127.0.0.1:{self.server.server_port}",
            "GEMINI_CLI_SYSTEM_SETTINGS_PATH": str(home / "no-system-settings.json"),
            "GEMINI_CLI_SYSTEM_DEFAULTS_PATH": str(home / "no-system-defaults.json"),
            "GEMINI_CLI_NO_RELAUNCH": "1",
            "NO_COLOR": "1",
        }
        add_to_path(home, self.binary)
        self._write_config_file("settings.json", SETTINGS)

    def _write_config_file(self, name, value):
        (self.config / name).parent.mkdir(parents=True, exist_ok=True)
        (self.config / name).write_text(json.dumps(value))

    def trust_project(self, agents=True):
        """What the user does: trust the project, and accept its agent files as they are now."""
        root = self.project.resolve()
        self._write_config_file("trustedFolders.json", {str(root): "TRUST_FOLDER"})
        files = root.glob(".gemini/agents/*.md") if agents else ()
        accepted = {
            re.findall(r"name: (\S+)", file.read_text())[0]: hashlib.sha256(file.read_bytes()).hexdigest()
            for file in files
        }
        self._write_config_file("acknowledgments/agents.json", {str(root): accepted})

    def _handle_request(self, path, _headers, body):
        model, method = path.rsplit("/", 1)[-1].rsplit(":", 1)
        if method == "countTokens":
            return {"totalTokens": 100}
        report, is_stream = _find_report_schema(body), method == "streamGenerateContent"
        who = _find_tag(body) if report else "main" if is_stream else "side"
        self.requests.append({"who": who, "child": bool(report), "model": model, "body": body})
        last = make_tool_call("complete_task", **_make_sample_value(report)) if report else make_text("done")
        if who == "side":
            last = make_text(json.dumps({"complexity_reasoning": "scripted", "complexity_score": self.complexity}))
        turns = self.scripts.get(who)
        turn = turns(body) if callable(turns) else turns.pop(0) if turns else [last]
        if isinstance(turn, int):
            return turn
        candidate = {"content": {"role": "model", "parts": turn}, "finishReason": "STOP"}
        reply = {"candidates": [candidate], "modelVersion": model, "usageMetadata": USAGE}
        return [reply] if is_stream else reply

    def run(self, main=(), subs=None, model="pro", args=("--approval-mode", "auto_edit"), cwd=".", prompt="go"):
        self.scripts = {"main": main if callable(main) else list(main), **(subs or {})}
        return subprocess.run(
            [self.binary, "--output-format", "json", *(("--model", model) if model else ()), *args],
            input=prompt,
            text=True,
            cwd=self.project / cwd,
            env=self.env,
            capture_output=True,
            timeout=120,
        )

    def get_subagent_models(self):
        """Tag -> the model that each subagent really asked the API for."""
        return {request["who"]: request["model"] for request in self.requests if request["child"]}

    def get_subagent_tiers(self):
        """By the default ids, where pro stands for opus and fable."""
        tiers_by_alias = {"flash-lite": "haiku", "flash": "sonnet", "pro": "opus"}
        return {
            tag: next(tiers_by_alias[alias] for alias in tiers_by_alias if alias in model)
            for tag, model in self.get_subagent_models().items()
        }

    def get_tool_results(self, who="main"):
        """What each of an agent's turns returned to it, in order."""
        bodies = [request["body"] for request in self.requests if request["who"] == who]
        return ["\n".join(iter_strings(body["contents"][-1])) for body in bodies[1:]]

    def get_last_request_text(self, who="main"):
        """Everything that an agent's model was sent in its last request, as one text."""
        return "\n".join(iter_strings([request["body"] for request in self.requests if request["who"] == who][-1]))

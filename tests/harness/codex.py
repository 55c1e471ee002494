"""Drive the real Codex CLI against a scripted Responses API.

    client = CodexDriver(project, home)
    client.approve_hooks()
    client.run(root=[make_spawn_call(agent_type="qa"), wait_if_spawned])
    client.get_subagent_models()        # [("gpt-...", "medium")]

A script is a list of steps, one per request: an output item, a function of the request body that
returns one, or an HTTP status. `child` scripts every sub-agent.
"""

import json
import subprocess

from harness.scripted import add_to_path, build_base_env, get_client_binary, iter_strings, start_server


def make_message(content):
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": content}]}


def make_function_call(name, namespace, **arguments):
    return {"type": "function_call", "name": name, "namespace": namespace, "arguments": json.dumps(arguments)}


def make_exec_call(script):
    """Current models reach the shell and patches through a JavaScript tool."""
    return {"type": "custom_tool_call", "name": "exec", "input": script}


def make_shell_call(command, **more):
    return make_exec_call(f"text(await tools.exec_command({json.dumps({'cmd': command, **more})}))")


def make_patch_call(hunks):
    patch_text = f"*** Begin Patch\n{hunks}\n*** End Patch"
    return make_exec_call(f"text(await tools.apply_patch({json.dumps(patch_text)}))")


def make_add_file_call(path):
    return make_patch_call(f"*** Add File: {path}\n+x")


def make_spawn_call(**arguments):
    """The default model's spawn tool."""
    return make_function_call("spawn_agent", "collaboration", **{"task_name": "job", "message": "do it", **arguments})


def make_legacy_spawn_call(**arguments):
    """The spawn tool of gpt-5.5 and of unknown ids."""
    return make_function_call("spawn_agent", "multi_agent_v1", **{"message": "do it", **arguments})


def wait_if_spawned(body):
    """Follow spawn() with this, so that the root outlives its child."""
    last = [item for item in body["input"] if item.get("type", "").endswith("call_output")][-1]
    if str(last["output"]).startswith('{"agent_id"'):
        return make_function_call(
            "wait_agent", "multi_agent_v1", targets=[json.loads(last["output"])["agent_id"]], timeout_ms=30000
        )
    started = str(last["output"]).startswith('{"task_name"')
    return make_function_call("wait_agent", "collaboration", timeout_ms=30000) if started else make_message("done")


class CodexDriver:
    def __init__(self, project, home, binary=None, version=None):
        self.binary, self.project = binary or get_client_binary("codex", version), project
        self.server = start_server(self._handle_request)
        self.requests, self.root, self.child = [], (), ()
        self.config = home / ".codex" / "config.toml"
        self.config.parent.mkdir(parents=True, exist_ok=True)
        self.env = build_base_env(home) | {"CODEX_HOME": str(self.config.parent), "SCRIPTED_KEY": "dummy"}
        add_to_path(home, self.binary)
        self.config.write_text(
            'model_provider = "scripted"\nanalytics.enabled = false\n'
            '[model_providers.scripted]\nname = "scripted"\nenv_key = "SCRIPTED_KEY"\nwire_api = "responses"\n'
            f'base_url = "http://127.0.0.1:{self.server.server_port}/v1"\n'
            "request_max_retries = 0\nstream_max_retries = 0\n"
            f'[projects.{json.dumps(str(project))}]\ntrust_level = "trusted"\n'
        )

    def _handle_request(self, _path, headers, body):
        thread, child = headers.get("thread-id"), bool(headers.get("x-openai-subagent"))
        turn = sum(request["thread"] == thread for request in self.requests)
        self.requests.append(
            {
                "thread": thread,
                "child": child,
                "model": body["model"],
                "body": body,
                "effort": (body.get("reasoning") or {}).get("effort"),
            }
        )
        number, script = len(self.requests), self.child if child else self.root
        step = script[turn] if turn < len(script) else make_message("done")
        step = step(body) if callable(step) else step
        if isinstance(step, int):
            return step
        item = {"call_id": f"call_{number}", **step} if step["type"].endswith("_call") else step
        usage = {
            "input_tokens": 100,
            "input_tokens_details": {"cached_tokens": 20},
            "output_tokens": 10,
            "output_tokens_details": {"reasoning_tokens": 3},
            "total_tokens": 110,
        }
        return [
            {"type": "response.created", "response": {"id": f"resp_{number}"}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": f"resp_{number}", "usage": usage}},
        ]

    def list_hooks(self):
        """The hooks that Codex sees, with key, currentHash and trustStatus. No model is called."""
        messages = (
            {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "test", "version": "0"}}},
            {"method": "initialized"},
            {"id": 2, "method": "hooks/list", "params": {"cwds": [str(self.project)]}},
        )
        with subprocess.Popen(
            [self.binary, "app-server"],
            cwd=self.project,
            env=self.env,
            text=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        ) as app:
            for message in messages:
                print(json.dumps(message), file=app.stdin, flush=True)
            reply = next(line for line in map(json.loads, app.stdout) if line.get("id") == 2)
        return reply["result"]["data"][0]["hooks"]

    def approve_hooks(self):
        """Record, in this throwaway home, what a user's approval under /hooks records."""
        approvals = "".join(
            f'[hooks.state.{json.dumps(hook["key"])}]\ntrusted_hash = "{hook["currentHash"]}"\n'
            for hook in self.list_hooks()
        )
        self.config.write_text(self.config.read_text() + approvals)

    def run(self, root=(), child=(), args=(), cwd="."):
        self.root, self.child = root, child
        return subprocess.run(
            [self.binary, "exec", "--json", *args, "go"],
            input="",
            text=True,
            cwd=self.project / cwd,
            env=self.env,
            capture_output=True,
            timeout=120,
        )

    def get_subagent_models(self):
        """The (model, effort) pairs that sub-agents really asked the API for."""
        return sorted({(request["model"], request["effort"]) for request in self.requests if request["child"]})

    def get_last_request_text(self, child=False):
        """Everything that the root's or a child's model was sent in its last request, as one text."""
        return "\n".join(iter_strings([request["body"] for request in self.requests if request["child"] == child][-1]))

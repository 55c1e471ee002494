"""Offer the real Hermes a scripted, streaming DeepSeek API.

    client = HermesDriver(home)
    client.script = [make_tool_call("write_file", path="a.txt", content="x"), make_message("done")]
    project.run_maestro("delegate", "...", env=client.env)
    client.list_models()     # ["deepseek-v4-pro"]

A script has one step for each request that offers tools: a message, or an HTTP status.
"""

import json

from harness.scripted import add_to_path, build_base_env, get_installed_path, iter_strings, start_server


def make_message(content):
    return {"content": content}


def make_tool_call(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"index": 0, "type": "function", "function": function}]}


class HermesDriver:
    def __init__(self, home):
        self.binary = get_installed_path("hermes/bin/hermes")
        self.requests, self.script = [], []
        self.auxiliary_answer = "done"  # for a request without tools, such as the review of a command
        self.server = start_server(self._handle_request)
        self.env = build_base_env(home) | {
            "HERMES_HOME": str(home / ".hermes"),
            "DEEPSEEK_API_KEY": "dummy-key",
            "DEEPSEEK_BASE_URL": f"http://127.0.0.1:{self.server.server_port}/v1",
            "HERMES_VERIFY_ON_STOP": "0",  # or it asks the model twice more after an edit
            "HERMES_DISABLE_LAZY_INSTALLS": "1",
            "TIRITH_ENABLED": "false",
        }
        # Hermes would fetch a scanner and language servers.
        (home / ".hermes").mkdir(exist_ok=True)
        (home / ".hermes/config.yaml").write_text("lsp: {enabled: false}\n")
        add_to_path(home, self.binary)

    def _handle_request(self, path, _headers, body):
        if not path.endswith("/chat/completions"):
            return 404
        step = make_message("done" if body.get("tools") else self.auxiliary_answer)
        if body.get("tools"):
            self.requests.append(body)
            step = self.script.pop(0) if self.script else step
        if isinstance(step, int):
            return step
        for call in step.get("tool_calls", ()):
            call["id"] = f"call_{len(self.requests)}"
        chunk = {"type": "message", "id": "chat", "object": "chat.completion.chunk", "model": body["model"]}
        finish = "tool_calls" if "tool_calls" in step else "stop"
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        if not body.get("stream"):
            choice = {"index": 0, "message": {"role": "assistant", **step}, "finish_reason": finish}
            return {**chunk, "object": "chat.completion", "choices": [choice], "usage": usage}
        return [
            {**chunk, "choices": [{"index": 0, "delta": {"role": "assistant", **step}}]},
            {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": usage},
        ]

    def list_models(self):
        return sorted({body["model"] for body in self.requests})

    def get_last_request_text(self):
        """Everything that the model was sent in its last request, as one text."""
        return "\n".join(iter_strings(self.requests[-1]["messages"]))

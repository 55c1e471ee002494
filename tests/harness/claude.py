"""Drive the real Claude Code against a scripted Messages API.

    client = ClaudeDriver(project, home)
    client.run(main=[[make_agent_call("job", subagent_type="qa")]])
    client.get_subagent_models()        # {"job": "claude-sonnet-..."}

A script is a list of turns, or a function of the request body that returns each turn. A turn is
a list of content blocks, or an HTTP status. `subs` scripts subagents by the "@@tag" in their prompt.
"""

import itertools
import json
import re
import subprocess

from harness.scripted import add_to_path, build_base_env, get_client_binary, iter_strings, start_server

_ids = itertools.count(1)


def make_text(content):
    return {"type": "text", "text": content}


def make_tool_call(tool_name, /, **tool_input):
    return {"type": "tool_use", "name": tool_name, "input": tool_input}


def make_agent_call(tag, **more):
    return make_tool_call("Agent", **{"description": tag, "prompt": f"@@{tag}", "run_in_background": False, **more})


def make_workflow_call(body):
    return make_tool_call("Workflow", script=make_workflow_script(body))


def make_workflow_script(body):
    return f"export const meta = {{name: 'test', description: 'a test'}}\n{body}"


def _build_events(model, blocks, more_usage):
    usage = {
        "input_tokens": 100,
        "output_tokens": 1,
        "cache_creation_input_tokens": 10,
        "cache_read_input_tokens": 1000,
        **more_usage,
    }
    events = [
        {
            "type": "message_start",
            "message": {
                "id": f"msg_{next(_ids)}",
                "type": "message",
                "role": "assistant",
                "model": model,
                "content": [],
                "stop_reason": None,
                "stop_sequence": None,
                "usage": usage,
            },
        }
    ]
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            start, delta = make_text(""), {"type": "text_delta", "text": block["text"]}
        else:
            start = {**block, "id": f"toolu_{next(_ids)}", "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        events += [
            {"type": "content_block_start", "index": index, "content_block": start},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    stop = "tool_use" if any(block["type"] == "tool_use" for block in blocks) else "end_turn"
    return [
        *events,
        {
            "type": "message_delta",
            "delta": {"stop_reason": stop, "stop_sequence": None},
            "usage": {"output_tokens": 50},
        },
        {"type": "message_stop"},
    ]


def _find_tag(body):
    user_blocks = [
        block
        for message in body["messages"]
        if message["role"] == "user"
        for block in ([make_text(message["content"])] if isinstance(message["content"], str) else message["content"])
    ]
    return (re.findall(r"@@([\w.-]+)", " ".join(block.get("text", "") for block in user_blocks)) or [None])[-1]


class MessagesDriver:
    """The scripted Messages API, for a driver whose `_is_child(headers)` tells a subagent's requests."""

    def __init__(self):
        self.requests, self.scripts = [], {}
        self.usage = {}  # what each reply reports, over the usual counts
        self.answers_as = None  # a model that the service uses whatever was asked for
        self.server = start_server(self._handle_request)

    def _identify_agent(self, _headers, body):
        return _find_tag(body)

    def _handle_request(self, path, headers, body):
        if path != "/v1/messages":
            return 404
        child = self._is_child(headers)
        who = self._identify_agent(headers, body) if child else "main" if body.get("tools") else "side"
        self.requests.append({"who": who, "child": child, "model": body["model"], "body": body})
        turns = self.scripts.get(who)
        turn = turns(body) if callable(turns) else turns.pop(0) if turns else [make_text("done")]
        return turn if isinstance(turn, int) else _build_events(self.answers_as or body["model"], turn, self.usage)

    def get_subagent_models(self):
        """Tag -> the model that each subagent really asked the API for."""
        return {request["who"]: request["model"] for request in self.requests if request["child"]}

    def get_subagent_tiers(self):
        return {tag: model.split("-")[1] for tag, model in self.get_subagent_models().items()}

    def get_tool_results(self, who="main"):
        """What each of an agent's turns returned to it, in order."""
        bodies = [request["body"] for request in self.requests if request["who"] == who]
        return ["\n".join(iter_strings(body["messages"][-1])) for body in bodies[1:]]

    def get_last_request_text(self, who="main"):
        """Everything that an agent's model was sent in its last request, as one text."""
        return "\n".join(iter_strings([request["body"] for request in self.requests if request["who"] == who][-1]))


class ClaudeDriver(MessagesDriver):
    def __init__(self, project, home, binary=None, version=None):
        super().__init__()
        self.binary, self.project, self._names = binary or get_client_binary("claude", version), project, {}
        self.env = build_base_env(home) | {
            "CLAUDE_CONFIG_DIR": str(home / ".claude"),
            "CLAUDE_CODE_TMPDIR": str(home / "tmp"),
            "ANTHROPIC_API_KEY": "dummy",
            "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{self.server.server_port}",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": "0",
        }
        add_to_path(home, self.binary)

    def _is_child(self, headers):
        return bool(headers.get("x-claude-code-agent-id"))

    def _identify_agent(self, headers, body):
        agent_id = headers["x-claude-code-agent-id"]
        return self._names.setdefault(agent_id, _find_tag(body) or agent_id)

    def run(self, main=(), subs=None, args=("--model", "opus"), cwd=".", prompt="go"):
        self.scripts = {"main": main if callable(main) else list(main), **(subs or {})}
        return subprocess.run(
            [self.binary, "-p", "--output-format", "json", *args],
            input=prompt,
            text=True,
            cwd=self.project / cwd,
            env=self.env,
            capture_output=True,
            timeout=120,
        )

"""Run a job with `hermes chat -Q`. The shorter `hermes -z` would bypass its command approvals."""

import hashlib
import os
import re
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from maestro_gen.execution.jobs.client_events import parse_json_event
from maestro_gen.execution.jobs.model import JobResult, JobSpec, ProcessCommand, ToolCall
from maestro_gen.execution.jobs.records import TokenUsage

from .spec import SPEC

_MAX_ARGUMENT_BYTES = 100_000  # Linux allows 128 KiB, and Hermes reads no stdin
_EXPORT_TIMEOUT_SECONDS = 120
_MANAGED_VARIABLE = "HERMES_MANAGED_DIR"  # the directory of a config.yaml that overrides the user's
# When Hermes compresses a long conversation, it may continue in a child session.
_SESSIONS_QUERY = """
WITH RECURSIVE own(id) AS (
    SELECT id FROM sessions WHERE started_at >= ? AND EXISTS (
        SELECT 1 FROM messages WHERE session_id = sessions.id AND role = 'user' AND instr(content, ?))
    UNION SELECT sessions.id FROM sessions JOIN own ON parent_session_id = own.id)
SELECT id, model, (SELECT count(tool_calls) FROM messages WHERE session_id = sessions.id),
    input_tokens, output_tokens, cache_read_tokens, cache_write_tokens
FROM sessions WHERE id IN own AND input_tokens + output_tokens > 0
"""


def check_prerequisites(root: str) -> None:
    """A job needs no setup by the user."""


def build_command(job: JobSpec) -> ProcessCommand:
    query = job.prompt
    if len(query.encode(errors="replace")) > _MAX_ARGUMENT_BYTES:
        task_path = job.write_scratch_file("task.md", query)
        query = f"Your task is in {task_path}. Read all of that file, then do as it says."
    argv = ["hermes", "chat", "-Q", "--source", "tool", f"--model={job.target.model}"]
    argv += ["--toolsets", "file" if job.access == "files" else "terminal,file,todo"]
    if job.target.provider:
        argv.append(f"--provider={job.target.provider}")
    env = {
        "HERMES_EPHEMERAL_SYSTEM_PROMPT": job.instructions.replace("\0", ""),
        "HERMES_YOLO_MODE": "0",  # the user's value could turn the approvals off
        "HERMES_WRITE_SAFE_ROOT": f"{job.scratch_directory}/notes" if job.access == "read" else job.cwd,
    }
    if not os.path.isdir(os.environ.get(_MANAGED_VARIABLE) or "/etc/hermes"):  # never replace an administrator's
        env[_MANAGED_VARIABLE] = str(Path(__file__).with_name("job_settings"))
    return ProcessCommand([*argv, *job.arguments, f"--query={query}\n\n{_build_job_marker(job)}"], env=env)


def parse_line(job: JobSpec, line: str, result: JobResult) -> str | None:
    result.poll_usage = result.poll_usage or _SessionFollower(job, result)
    if line.startswith("session_id: "):
        result.session = line.split()[-1]
    return None


def finalize_result(job: JobSpec, result: JobResult) -> None:
    """Take the answer and the usage from the exported session, since the output also has warnings and diffs."""
    if not result.session:
        return
    argv = ["hermes", "sessions", "export", "--session-id", result.session, "-"]
    try:
        process = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=_EXPORT_TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        return
    sessions = map(parse_json_event, process.stdout.decode(errors="replace").split("\n"))
    session = next((session for session in sessions if "messages" in session), None)
    if session is None:
        return
    _record_tool_calls(session["messages"], result)
    model = session["model"]
    counts = (session.get(f"{kind}_tokens") or 0 for kind in ("input", "output", "cache_read", "cache_write"))
    result.usage = {model: TokenUsage(*counts)}
    for last in session["messages"][-1:]:
        if last["role"] == "assistant" and not last.get("tool_calls"):
            result.text = last["content"] or ""
    if _normalize_model(model) != _normalize_model(job.target.model or ""):
        result.error = f"it ran {model} in place of {job.target.model}, which its provider does not know"


def _record_tool_calls(messages: list[dict[str, Any]], result: JobResult) -> None:
    result.reports_calls = True
    tool_messages = {message["tool_call_id"]: message for message in messages if message["role"] == "tool"}
    for message in messages:
        for call in message.get("tool_calls") or ():
            name, tool_input = call["function"]["name"], parse_json_event(call["function"]["arguments"])
            tool_message = tool_messages.get(call["id"], {})
            ended = None if tool_input.get("background") else tool_message.get("timestamp")
            output = parse_json_event(tool_message.get("content") or "")
            if name == "terminal":
                command, succeeded = tool_input.get("command"), output.get("exit_code") == 0
                result.calls[call["id"]] = ToolCall(message["timestamp"], ended, [], command, succeeded)
            elif name in ("write_file", "patch"):
                if not output.get("error"):
                    result.calls[call["id"]] = ToolCall(message["timestamp"], ended, output.get("files_modified") or [])
                elif "denied" in str(output["error"]) and tool_input.get("path"):
                    result.denied_calls.append(f"{name} {tool_input['path']}")
                    result.refused_files.append(str(tool_input["path"]))


def _normalize_model(model: str) -> str:
    """Hermes adds or drops a vendor's prefix, and swaps dots and dashes, to suit the provider."""
    return re.sub("[^a-z0-9]", "", model.rpartition("/")[2].lower())


def _build_job_marker(job: JobSpec) -> str:
    """Build the suffix of the prompt that distinguishes the session of `job` from concurrent ones."""
    return f"(maestro job {hashlib.sha256(job.scratch_directory.encode(errors='replace')).hexdigest()[:12]})"


class _SessionFollower:
    """Reads a running job's usage from Hermes's database, since its output names the session only at the end."""

    def __init__(self, job: JobSpec, result: JobResult) -> None:
        self._result, self._parameters = result, (time.time(), _build_job_marker(job))
        self._totals: dict[str, TokenUsage] = {}  # by session id, as last read
        self._tool_turns: dict[str, int] = {}

    def __call__(self) -> None:
        """Record the increase of each session's totals as one request. Hermes updates them after every request."""
        home = Path(SPEC.get_home()).absolute()
        self._result.is_unmetered = True
        for path in (*home.glob("state.db"), *home.glob("profiles/*/state.db")):
            try:
                with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=1)) as database:
                    rows = database.execute(_SESSIONS_QUERY, self._parameters).fetchall()
            except sqlite3.Error:  # it is being created, or its schema has changed
                continue
            self._result.is_unmetered = False
            for session, model, tool_turns, *totals in rows:
                self._record_totals(session, model, tool_turns, TokenUsage(*totals))

    def _record_totals(self, session: str, model: str, tool_turns: int, totals: TokenUsage) -> None:
        result, increase = self._result, totals - self._totals.get(session, TokenUsage())
        if increase != TokenUsage():
            result.add_request(str(len(result.requests)), model, increase)
            result.is_answering = True
        if tool_turns > self._tool_turns.get(session, 0):  # a request's tool calls are saved after its tokens
            result.is_answering = False
        self._totals[session], self._tool_turns[session] = totals, tool_turns

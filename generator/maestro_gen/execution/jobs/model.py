"""The input and the output of a runtime adapter."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from maestro_gen.execution.prices import ModelRequest

from .records import TokenUsage


class ExecutionTarget(Struct, frozen=True):
    runtime: str
    model: str | None  # None keeps Codex's current model
    effort: str | None
    tier: str | None  # None for an unranked id
    provider: str | None = None

    def __str__(self) -> str:
        return " ".join(filter(None, (self.runtime, self.model, self.effort and f"effort {self.effort}")))


class JobSpec(Struct, frozen=True):
    role: str
    target: ExecutionTarget
    instructions: str  # the role's prompt
    prompt: str
    cwd: str
    scratch_directory: str  # for the adapter's files and the process's output
    timeout: int
    # read: change nothing. build: edit under `cwd` and run commands. files: edit under `cwd`, and nothing else.
    access: Literal["read", "build", "files"]
    test_cmd: str | None = None
    schema: dict[str, Any] | None = None  # of the answer
    role_fields: dict[str, Any] = {}  # the role's front matter, in Claude Code's format
    arguments: list[str] = []  # extra client arguments from the config
    env: dict[str, str] = {}  # overrides of os.environ
    budget: float | None = None  # US dollars at list prices, for a client that can stop itself

    def write_scratch_file(self, name: str, text: str) -> str:
        """Write `text` to `name` in `scratch_directory`, and return the file's path."""
        path = Path(self.scratch_directory, name)
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8", errors="replace")
        return str(path)


class ProcessCommand(Struct, frozen=True):
    argv: list[str]
    stdin: str = ""
    env: dict[str, str] = {}  # overrides of os.environ; an empty value unsets the variable


class ToolCall(Struct):
    """A call that may have changed files. With neither `files` nor `command`, it may have changed any."""

    started: float
    ended: float | None = None  # None while it runs, and if it continues in the background
    files: list[str] = []  # the paths of an edit: absolute, or relative to the job's `cwd`
    command: str | None = None
    succeeded: bool = False  # `command` exited 0

    @property
    def description(self) -> str | None:
        return f"edit {' '.join(self.files)}" if self.files else self.command


class JobResult(Struct):
    """Filled in as output arrives. Success is `text` without `error`: no client's exit status is reliable."""

    text: str | None = None
    error: str | None = None
    session: str | None = None
    usage: dict[str, TokenUsage] = {}  # the client's totals, by model
    requests: dict[str, ModelRequest] = {}  # by request id; a budget needs these to stop a running job
    poll_usage: Callable[[], None] | None = None  # adds the requests that the output does not show
    is_unmetered: bool = False  # `poll_usage` can't read the requests, so an empty `requests` proves nothing
    is_answering: bool = False  # the last request produced the answer, so no other should follow
    last_message: str | None = None  # becomes `text` if the client stops at its budget before the final event
    over_budget: bool = False  # the client stopped itself at the job's budget
    cost: float | None = None  # in US dollars; None if a model has no price, or the usage is unknown
    models: set[str] = set()  # the models that answered, if the runtime reports them
    denied_calls: list[str] = []  # descriptions of the calls that the client refused
    refused_files: list[str] = []  # the paths of refused edits: absolute, or relative to the job's `cwd`
    calls: dict[str, ToolCall] = {}  # by the client's call id
    reports_calls: bool = False  # if False, `calls` is no evidence of what the agent did
    seconds: float = 0

    def start_call(self, call_id: str, call: ToolCall) -> str | None:
        """Record `call`, and return its description as a progress message."""
        self.calls[call_id] = call
        return call.description

    def end_call(self, call_id: str, ended: float | None, succeeded: bool) -> None:
        """A failed edit changed nothing and is dropped, but a failed command may have changed files."""
        if call := self.calls.get(call_id):
            call.ended, call.succeeded = ended, succeeded
            if call.files and not succeeded:
                del self.calls[call_id]

    def refuse_call(self, call_id: str, reason: str) -> None:
        """Record that the client or the guard did not let the call `call_id` run."""
        call = self.calls.pop(call_id, ToolCall(0))
        self.denied_calls.append(call.description or " ".join(reason.split())[:200])
        self.refused_files += call.files

    def add_request(self, request_id: str, model: str, usage: TokenUsage, fast: bool = False) -> None:
        counts = (usage.input, usage.output, usage.cache_read, usage.cache_write)
        self.requests[request_id] = ModelRequest(model, datetime.now(UTC), *counts, fast=fast)

    def is_usage_missing(self) -> bool:
        """Check whether the agent may have made requests although its client has counted no tokens."""
        if any(usage != TokenUsage() for usage in (*self.usage.values(), *self.sum_request_usage().values())):
            return False
        has_answered = self.text is not None and not self.error
        return has_answered or (not self.requests and (bool(self.calls) or self.is_unmetered))

    def sum_request_usage(self) -> dict[str, TokenUsage]:
        totals: dict[str, TokenUsage] = {}
        for request in self.requests.values():
            cache_write = request.cache_write + request.cache_write_hour
            usage = TokenUsage(request.input, request.output, request.cache_read, cache_write)
            totals[request.model] = totals.get(request.model, TokenUsage()) + usage
        return totals

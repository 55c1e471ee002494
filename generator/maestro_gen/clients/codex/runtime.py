"""Run a job in headless Codex. A tier is a reasoning effort of the current model, unless `model.ids` maps it."""

import json
import time
from pathlib import Path
from typing import Any

import tomlkit

from maestro_gen.execution.jobs import permissions
from maestro_gen.execution.jobs.client_events import TranscriptFollower, parse_json_event
from maestro_gen.execution.jobs.model import JobResult, JobSpec, ProcessCommand, ToolCall
from maestro_gen.execution.jobs.records import TokenUsage

from .spec import SPEC

_EVENT_DELAY_SECONDS = 1  # events have no timestamp, and a command is reported only after it has started
_SANDBOX_LIMITS = ("writable_roots=[]", "exclude_slash_tmp=true", "exclude_tmpdir_env_var=true", "network_access=false")


def check_prerequisites(root: str) -> None:
    """A job needs no setup by the user."""


def build_command(job: JobSpec) -> ProcessCommand:
    argv = ["codex", "exec", "--json", "--skip-git-repo-check", "-C", job.cwd]
    if not any(argument.startswith(("-s", "--sandbox")) for argument in job.arguments):  # Codex rejects a duplicate
        argv += ["-s", "read-only" if job.access == "read" else "workspace-write"]
    settings = [
        "agents.enabled=false",  # a job's diff is checked against one tier, so it may start no agents
        'approval_policy="never"',  # otherwise approvals_reviewer can approve a command outside the sandbox
        f"model_reasoning_effort={job.target.effort}",
        f"developer_instructions={tomlkit.string(job.instructions).as_string()}",
        *(f"sandbox_workspace_write.{setting}" for setting in _SANDBOX_LIMITS if job.access == "files"),
    ]
    if not permissions.can_use_mcp(job):
        settings += _build_mcp_overrides(job)
    if job.access != "build":
        argv.append("--ignore-rules")  # a command that an execpolicy rule allows runs outside the sandbox
    argv += [word for setting in settings for word in ("-c", setting)]
    if job.target.model:
        argv += ["-m", job.target.model]
    if job.schema:
        argv += ["--output-schema", job.write_scratch_file("schema.json", json.dumps(job.schema))]
    return ProcessCommand([*argv, *job.arguments, "-"], job.prompt)


def _build_mcp_overrides(job: JobSpec) -> list[str]:
    """Build the settings that disable every MCP server. Codex merges tables, so each server must be named."""
    features = ["features.apps=false", "features.plugins=false"]
    options = (word for feature in features for word in ("-c", feature))
    servers = permissions.read_client_settings(job, "codex", "mcp", "list", "--json", *options)
    entries = ", ".join(f"{tomlkit.string(server['name']).as_string()} = {{enabled = false}}" for server in servers)
    return [*features, f"mcp_servers={{{entries}}}"]


def parse_line(job: JobSpec, line: str, result: JobResult) -> str | None:
    event = parse_json_event(line)
    item = event.get("item", {})
    match event.get("type"), item.get("type"):
        case "thread.started", _:
            result.session, result.reports_calls = event["thread_id"], True
            result.poll_usage = _RolloutReader(result).follower
        case "turn.failed", _:
            result.error = event["error"]["message"]
        case "turn.completed", _:
            result.usage = {job.target.model or "codex": _parse_usage(event.get("usage") or {})}
            result.text = result.text or ""
        case "item.completed", "agent_message":
            result.text = item["text"]
        case "item.completed", "file_change" if item.get("status") == "failed":
            paths = _list_changed_paths(item)
            result.denied_calls += [f"edit {path}" for path in paths]
            result.refused_files += paths
            result.calls.pop(item["id"], None)
        case "item.completed", _ if item.get("id") in result.calls:
            call = result.calls[item["id"]]
            call.ended, call.succeeded = time.time(), item.get("exit_code") == 0
        case "item.started", "command_execution" | "file_change" | "mcp_tool_call":
            call = ToolCall(time.time() - _EVENT_DELAY_SECONDS, None, _list_changed_paths(item), item.get("command"))
            return result.start_call(item["id"], call)
    return None


def _list_changed_paths(item: dict[str, Any]) -> list[str]:
    return [change["path"] for change in item.get("changes", ())]


def finalize_result(job: JobSpec, result: JobResult) -> None:
    if not result.usage:  # the turn never completed, so its last message is no answer
        result.text = None
    result.usage = result.sum_request_usage() or result.usage


def _parse_usage(tokens: dict[str, Any]) -> TokenUsage:
    cache_read, cache_write = tokens.get("cached_input_tokens", 0), tokens.get("cache_write_input_tokens", 0)
    uncached = tokens.get("input_tokens", 0) - cache_read - cache_write
    return TokenUsage(uncached, tokens.get("output_tokens", 0), cache_read, cache_write)


class _RolloutReader:
    """Each call of `follower` adds the new requests of the thread `result.session` to `result`.

    Codex's events name no model, and count tokens only at the end.
    """

    def __init__(self, result: JobResult) -> None:
        self.follower = TranscriptFollower(self._find_rollouts, self._record_entry)
        self._result, self._model = result, ""
        self._is_fast = self._has_usage_records = False

    def _find_rollouts(self) -> list[Path]:
        day_directories = sorted(Path(SPEC.get_home(), "sessions").glob("*/*/*"))  # by the thread's start date
        return [path for day in day_directories[-3:] for path in day.glob(f"rollout-*{self._result.session}.jsonl")]

    def _record_entry(self, entry: dict[str, Any]) -> None:
        payload = entry.get("payload") or {}
        match entry.get("type"), payload.get("type"):
            case "turn_context", _:
                self._model = payload.get("model") or "codex"
                self._add_request("start", None)  # so that a model with no price is detected at once
            case "event_msg", "thread_settings_applied":
                self._is_fast = (payload.get("thread_settings") or {}).get("service_tier") in ("priority", "fast")
            case "response_item", item_type:
                self._result.is_answering = item_type == "message" and payload.get("role") == "assistant"
            case "token_usage_record", _:
                self._has_usage_records = True
                self._add_request(str(self.follower.offset), payload.get("usage"), payload.get("model"))
            case "event_msg", "token_count" if (info := payload.get("info")) and not self._has_usage_records:
                # Older versions write only these, and repeat them. The running total identifies the request.
                self._add_request(str(info.get("total_token_usage")), info.get("last_token_usage"))

    def _add_request(self, request_id: str, tokens: dict[str, Any] | None, model: str | None = None) -> None:
        self._result.add_request(request_id, model or self._model, _parse_usage(tokens or {}), self._is_fast)

"""Read Codex's rollouts. A tier is a reasoning effort here, and only the parent's rollout shows who chose it.

The structs are the subset of the format that the audit needs. Other fields are never decoded.
"""

import shlex
from contextlib import suppress
from datetime import datetime
from functools import cache, partial
from typing import Any
from urllib.parse import unquote

from msgspec import Struct
from msgspec.json import Decoder

from maestro_gen.audit.evaluation.activity import ProjectScan
from maestro_gen.audit.evaluation.model import AgentKind, AuditedAgent, DispatchCall
from maestro_gen.audit.transcripts import json_lines
from maestro_gen.audit.transcripts.index import ConversationFiles, TranscriptHeader, TranscriptIndex
from maestro_gen.audit.transcripts.json_lines import AwareDatetime, BoundedCount, SkipReason, peek_lines
from maestro_gen.audit.transcripts.usage_log import LoggedDispatch, LoggedWrite, ModelSettings, UsageLogBuilder
from maestro_gen.execution.jobs.client_events import parse_json_event
from maestro_gen.portable.common.policy_rules import PolicyRules
from maestro_gen.portable.common.system import join

from .guard import EFFORT_KEY
from .guard.models import get_effective_tier, get_effort_tier, get_model_tier
from .spec import SPEC, TIER_OF_EFFORT

TIER_MODELS: dict[str, str] = {}
_SHELL_SUFFIXES = ("/bash", "/zsh", "/sh")
_FAST_SERVICE_TIERS = ("priority", "fast")
_TEXT_ITEM_TYPES = ("UserMessage", "AgentMessage", "Reasoning")
# Line types and payload types that are known to contain no token counts, no dispatch and no write.
_IGNORED_TYPES = ("compacted", "inter_agent_communication_metadata", "world_state")
_IGNORED_PAYLOADS = (
    "additional_tools agent_message custom_tool_call custom_tool_call_output function_call_output reasoning"
)
_is_ignored_line = json_lines.compile_line_filter(
    json_lines.build_type_pattern(_IGNORED_TYPES),
    r'"payload":\{' + json_lines.build_type_pattern(_IGNORED_PAYLOADS.split()),
)


class _ThreadMetadata(Struct):
    id: str
    cwd: str
    source: Any = None
    agent_role: str | None = None
    agent_path: str | None = None
    parent_thread_id: str | None = None
    forked_from_id: str | None = None
    subagent_history_start_ordinal: int | None = None

    @property
    def is_spawned(self) -> bool:
        """Whether an agent's call started it. Codex's internal agents, such as its reviewer, are subagents too."""
        parent = self.source.get("subagent") if isinstance(self.source, dict) else None
        return isinstance(parent, dict) and "thread_spawn" in parent if parent else bool(self.parent_thread_id)


class _MetadataLine(Struct):
    payload: _ThreadMetadata


class _RolloutTokens(Struct, gc=False):
    input_tokens: BoundedCount = 0  # includes cache reads and writes
    cached_input_tokens: BoundedCount = 0
    cache_write_input_tokens: BoundedCount = 0
    output_tokens: BoundedCount = 0


class _TokenCountInfo(Struct, gc=False):
    """The only usage in versions without `token_usage_record`. It is repeated when only a rate limit has changed."""

    total_token_usage: _RolloutTokens | None = None
    last_token_usage: _RolloutTokens | None = None


class _ThreadSettings(Struct, gc=False):
    service_tier: str | None = None


class _PatchedFile(Struct, gc=False):
    move_path: str | None = None


class _RolloutItem(Struct, gc=False):
    """A completed action, such as a patch, a command or a spawn."""

    type: str = ""
    id: str | None = None
    event_id: str | None = None
    status: Any = None
    changes: dict[str, _PatchedFile] | None = None
    command: Any = None
    cwd: str | None = None
    agent_thread_id: str | None = None
    receiver_thread_ids: list[str] | None = None
    reasoning_effort: str | None = None

    @property
    def script(self) -> str:
        argv = self.command if isinstance(self.command, list) else []
        is_shell_script = len(argv) == 3 and argv[1] in ("-c", "-lc") and str(argv[0]).endswith(_SHELL_SUFFIXES)
        return str(argv[2]) if is_shell_script else shlex.join(map(str, argv))


class _RolloutPayload(_RolloutItem, gc=False):
    """In the legacy history mode, an item's fields are here and not in `item`."""

    thread_id: str | None = None
    turn_id: str | None = None
    thread_settings: _ThreadSettings | None = None
    info: _TokenCountInfo | None = None
    model: str | None = None
    effort: str | None = None
    usage: _RolloutTokens | None = None
    item: _RolloutItem | None = None
    name: str | None = None
    call_id: str | None = None
    arguments: Any = None
    role: str | None = None
    content: Any = None


class _RolloutLine(Struct, gc=False):
    type: str
    timestamp: AwareDatetime
    payload: _RolloutPayload
    ordinal: int | None = None


class _SpawnArguments(Struct):
    reasoning_effort: str | None = None
    model: str | None = None


_decode_metadata_line = Decoder(_MetadataLine).decode
_decode_line = Decoder(_RolloutLine).decode
_decode_spawn_arguments = Decoder(_SpawnArguments).decode


def list_directories() -> list[str]:
    return [join(SPEC.get_home(), name) for name in ("sessions", "archived_sessions")]


def find_conversations(index: TranscriptIndex) -> list[ConversationFiles]:
    files = (file for directory in list_directories() for file in index.iter_files(directory) if index.is_recent(file))
    return [ConversationFiles(header, [file]) for file in files if (header := index.read_header(file, _parse_header))]


def _read_thread(path: str) -> _ThreadMetadata | None:
    return next((line.payload for line in peek_lines(path, _decode_metadata_line)), None)


def _parse_header(path: str) -> TranscriptHeader | None:
    if (thread := _read_thread(path)) is None:
        return None
    if not thread.is_spawned:
        return TranscriptHeader(thread.cwd, id=thread.id)
    label = (thread.agent_path or "").rpartition("/")[2]
    return TranscriptHeader(thread.cwd, None, thread.id, thread.agent_role or "default", label)


def parse_transcript(path: str, builder: UsageLogBuilder) -> None:
    if thread := _read_thread(path):
        _RolloutParser(thread, builder).parse_file(path)
    else:
        builder.reader.skipped[SkipReason.UNREADABLE_FILE] += 1


class _RolloutParser:
    def __init__(self, thread: _ThreadMetadata, builder: UsageLogBuilder) -> None:
        self._thread, self._builder, self._settings = thread, builder, ModelSettings("")
        self._pending_spawns: dict[str, _SpawnArguments] = {}
        self._guard_efforts: list[str] = []  # the efforts that the guard reported writing into those spawns
        self._has_usage_records = False
        self._total_tokens: _RolloutTokens | None = None

    def parse_file(self, path: str) -> None:
        thread, is_copied = self._thread, False
        for line in self._builder.reader.iter_lines(path, _decode_line, _is_ignored_line):
            payload = line.payload
            # A fork starts with a copy of its parent's history. In the legacy mode, no ordinal marks its end.
            if thread.subagent_history_start_ordinal is not None and line.ordinal is not None:
                is_copied = line.ordinal < thread.subagent_history_start_ordinal
            elif line.type == "session_meta":
                is_copied = payload.id != thread.id or bool(thread.forked_from_id and not self._settings.model)
            elif is_copied:  # a version 7 UUID starts with its time, so the fork's own turns sort after its id
                turn_id = payload.turn_id or ""
                is_copied = payload.thread_id != thread.id and not (turn_id[14:15] == "7" and turn_id > thread.id)
            if payload.thread_settings:  # an older version writes a fork's settings just before its first turn
                is_fast = payload.thread_settings.service_tier in _FAST_SERVICE_TIERS
                self._settings = self._settings._replace(fast=is_fast)
            elif payload.info and not self._has_usage_records:
                self._handle_token_count(line.timestamp, payload.info, is_copied)
            elif not is_copied:
                self._handle_line(line.type, line.timestamp, payload)

    def _handle_line(self, line_type: str, time: datetime, payload: _RolloutPayload) -> None:
        if line_type == "event_msg":
            self._handle_item(time, payload.item or payload, is_legacy=not payload.item)
        elif line_type == "response_item":
            if payload.name == "spawn_agent":
                with suppress(ValueError, RecursionError):  # Codex rejects such a call too
                    self._pending_spawns[payload.call_id or ""] = _decode_spawn_arguments(str(payload.arguments))
            elif self._pending_spawns and payload.role == "developer" and isinstance(payload.content, list):
                for block in payload.content:
                    if isinstance(block, dict) and EFFORT_KEY in (line := str(block.get("text")).rpartition("\n")[2]):
                        self._guard_efforts.append(str(parse_json_event(line).get(EFFORT_KEY)))
        elif line_type == "token_usage_record" and payload.usage:
            self._has_usage_records = True
            self._add_request(time, payload.model, payload.usage)
        elif line_type == "turn_context":
            self._settings = self._settings._replace(model=payload.model or "", effort=payload.effort)
        elif line_type != "session_meta" and line_type not in _IGNORED_TYPES:
            self._builder.reader.skipped[SkipReason.UNKNOWN_LINE] += 1

    def _handle_token_count(self, time: datetime, info: _TokenCountInfo, is_copied: bool) -> None:
        tokens, is_new = info.last_token_usage, info.total_token_usage != self._total_tokens
        self._total_tokens = info.total_token_usage
        if is_new and not is_copied and tokens and (tokens.input_tokens or tokens.output_tokens):
            self._add_request(time, None, tokens)

    def _add_request(self, time: datetime, model: str | None, tokens: _RolloutTokens) -> None:
        settings = self._settings if model is None else self._settings._replace(model=model)
        read, write = tokens.cached_input_tokens, tokens.cache_write_input_tokens
        uncached = max(tokens.input_tokens - read - write, 0)
        self._builder.add_request(settings, (time.timestamp(), uncached, tokens.output_tokens, read, write, 0, 0))

    def _handle_item(self, time: datetime, item: _RolloutItem, is_legacy: bool) -> None:
        builder, is_completed = self._builder, item.status == "completed"
        if item.changes:
            paths = [path for source, change in item.changes.items() for path in (source, change.move_path) if path]
            for path in paths:  # a legacy rollout may omit other tool calls
                builder.record_tool_call(path=None if is_legacy else path)
            builder.add_write(LoggedWrite(time, self._settings, paths) if is_completed else None)
            return
        if not is_legacy and item.type not in _TEXT_ITEM_TYPES:
            builder.record_tool_call()
        if item.command and is_completed:
            cwd = unquote(item.cwd.removeprefix("file://")) if item.cwd else self._thread.cwd
            builder.add_write(builder.parse_command(time, self._settings, item.script, cwd))
        elif (child_id := item.agent_thread_id or next(iter(item.receiver_thread_ids or ()), None)) and (
            spawn := self._pending_spawns.pop(item.id or item.event_id or "", None)
        ):
            effort = spawn.reasoning_effort
            if item.reasoning_effort and item.reasoning_effort in self._guard_efforts:
                self._guard_efforts.remove(effort := item.reasoning_effort)
            builder.log.dispatches.append(LoggedDispatch(child_id, time, self._settings, spawn.model, effort))


def build_agents(scan: ProjectScan, conversations: list[ConversationFiles]) -> list[AuditedAgent]:
    @cache
    def resolve_effort(_: PolicyRules, settings: ModelSettings) -> str:
        return get_effort_tier(settings.model, settings.effort) or ""

    def resolve_writer(rules: PolicyRules, settings: ModelSettings) -> str:
        return get_effective_tier(rules, settings.model, resolve_effort(rules, settings)) or ""

    logs = scan.load_logs(conversation.files[0] for conversation in conversations)
    find_timeline = scan.policies.find_timeline
    threads = [(item.header, find_timeline(item.header.cwd), item.files[0].path) for item in conversations]
    calls, agents = {}, []
    for _, timeline, path in threads:
        for dispatch in logs[path].dispatches:
            rules, tier = scan.get_rules(timeline, dispatch.time), TIER_OF_EFFORT.get((dispatch.effort or "").lower())
            caller = resolve_effort(rules, dispatch.settings), dispatch.settings.model
            model_tier = get_model_tier(rules, dispatch.model)
            calls[dispatch.key] = DispatchCall(tier, *caller, dispatch.time, dispatch.model, model_tier)
    for header, timeline, path in threads:
        read_command = partial(_read_command, path)
        activity = scan.build_activity(logs[path], timeline, resolve_effort, read_command, resolve_writer)
        kind: AgentKind = "subagent" if header.role else "main"
        role, call = header.role or "main", calls.get(header.id)
        agents.append(AuditedAgent(SPEC.name, header.id, kind, role, header.label, path, activity, timeline, call))
    return agents


def _read_command(path: str, write: LoggedWrite) -> str:
    line = next(peek_lines(path, _decode_line, write.offset or 0), None)
    return (line.payload.item or line.payload).script if line else ""

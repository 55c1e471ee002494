"""Read OpenCode's sessions. The transcript path of each is <database>#<session>.

The structs are the subset of the format that the audit needs. Other fields are never decoded.
"""

import os
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any

from msgspec import Meta, Struct, field
from msgspec.json import Decoder

from maestro_gen.audit.evaluation.activity import ModelIdAgentBuilder, ProjectScan, group_dispatches
from maestro_gen.audit.evaluation.model import AuditedAgent
from maestro_gen.audit.transcripts.index import ConversationFiles, TranscriptFile, TranscriptHeader, TranscriptIndex
from maestro_gen.audit.transcripts.json_lines import BoundedCount, SkipReason
from maestro_gen.audit.transcripts.usage_log import LoggedDispatch, LoggedWrite, ModelSettings, UsageLogBuilder
from maestro_gen.portable.common.system import join
from maestro_gen.portable.shell.patch import list_patched_paths
from maestro_gen.support.diagnostics import Diagnostic

from .database import query_database
from .spec import SPEC

TIER_MODELS = SPEC.example_ids
_MIN_CACHED_AGE_SECONDS = 3600  # until then, a session's tool calls may change without any change to its messages
_INTERNAL_AGENTS = ("compaction", "summary", "title")

_SESSIONS_QUERY = """
    select session.id, parent_id, directory, count(*), max(session.time_updated, max(message.time_updated))
    from session join message on session_id = session.id group by session.id order by session.time_created
"""
# A fork starts with copies of another session's messages, which keep their timestamps.
_MESSAGES_QUERY = """
    select message.id, data from message join session on session_id = session.id
    where session.id = ? and message.time_created >= session.time_created order by message.time_created, message.id
"""
_CALLS_QUERY = """select id, message_id, data from part where session_id = ? and instr(data, '"callID"') order by id"""


class _CacheTokens(Struct, gc=False):
    read: BoundedCount = 0
    write: BoundedCount = 0


class _OpenCodeTokens(Struct, gc=False):
    """The counts are disjoint."""

    input: BoundedCount = 0
    output: BoundedCount = 0
    reasoning: BoundedCount = 0
    cache: _CacheTokens = field(default_factory=_CacheTokens)


class _MessageTimes(Struct, gc=False):
    created: Annotated[float, Meta(ge=0, le=2**47)]  # Unix time in milliseconds, within the range of datetime


class _MessagePaths(Struct, gc=False):
    cwd: str = ""


class _OpenCodeMessage(Struct, gc=False):
    role: str
    time: _MessageTimes
    agent: str = ""
    provider_id: str = field(default="", name="providerID")
    model_id: str = field(default="", name="modelID")
    path: _MessagePaths = field(default_factory=_MessagePaths)
    tokens: _OpenCodeTokens | None = None

    @property
    def settings(self) -> ModelSettings:
        """The session and the task's metadata keep the old model after the plugin has changed it."""
        return ModelSettings(f"{self.provider_id}/{self.model_id}", is_internal=self.agent in _INTERNAL_AGENTS)


class _OpenCodeToolInput(Struct, gc=False):
    """The input of any tool, so the fields can have any type."""

    file_path: Any = field(default=None, name="filePath")
    patch_text: Any = field(default=None, name="patchText")
    command: Any = None
    workdir: Any = None
    subagent_type: Any = None
    description: Any = None
    model: Any = None


class _ToolMetadata(Struct, rename="camel", gc=False):
    exit: Any = None
    session_id: Any = None
    maestro_model: Any = None  # the model that the guard selected


class _ToolState(Struct, gc=False):
    status: str = ""
    input: _OpenCodeToolInput = field(default_factory=_OpenCodeToolInput)
    metadata: _ToolMetadata = field(default_factory=_ToolMetadata)


class _ToolPart(Struct, gc=False):
    tool: str = ""
    state: _ToolState = field(default_factory=_ToolState)


_decode_message, _decode_part = Decoder(_OpenCodeMessage).decode, Decoder(_ToolPart).decode


def list_directories() -> list[str]:
    return [join(os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share"), SPEC.name)]


def find_conversations(index: TranscriptIndex) -> list[ConversationFiles]:
    path = join(list_directories()[0], "opencode.db")
    try:
        sessions = query_database(path, _SESSIONS_QUERY) if os.path.exists(path) else []
    except OSError as error:
        description, fix = (
            f"can't be read ({error}), so OpenCode's work is omitted",
            "check that `opencode stats` works",
        )
        index.warnings.append(Diagnostic("unreadable-client-database", path, None, description, fix, is_warning=True))
        return []
    headers, groups = dict[bytes, TranscriptHeader](), dict[TranscriptHeader, list[TranscriptFile]]()
    for session_id, parent_id, cwd, message_count, updated in sessions:
        own_header = TranscriptHeader(os.fsdecode(cwd), id=os.fsdecode(parent_id or session_id))
        header = headers[session_id] = headers.get(parent_id, own_header)
        signature = f"{message_count} {updated}" if time.time() - updated / 1000 > _MIN_CACHED_AGE_SECONDS else ""
        file = TranscriptFile(f"{path}#{os.fsdecode(session_id)}", 0, updated / 1000, signature)
        groups.setdefault(header, []).append(file)
    return [ConversationFiles(header, files) for header, files in groups.items() if index.is_recent(*files)]


def parse_transcript(path: str, builder: UsageLogBuilder) -> None:
    database, _, session_id = path.rpartition("#")
    try:
        message_rows, part_rows = (query_database(database, sql, session_id) for sql in (_MESSAGES_QUERY, _CALLS_QUERY))
    except OSError:
        builder.reader.skipped[SkipReason.UNREADABLE_FILE] += 1
        return
    messages = {key: value for key, data in message_rows for value in builder.reader.try_decode(data, _decode_message)}
    for message in messages.values():
        if (tokens := message.tokens) and (tokens.input or tokens.output or tokens.cache.read or tokens.cache.write):
            counts = (tokens.input, tokens.output + tokens.reasoning, tokens.cache.read, tokens.cache.write)
            builder.add_request(message.settings, (message.time.created / 1000, *counts, 0, 0))
    for part_id, message_id, data in part_rows:
        for part in builder.reader.try_decode(data, _decode_part) if message_id in messages else ():
            _add_tool_call(builder, messages[message_id], os.fsdecode(part_id), part)


def _add_tool_call(builder: UsageLogBuilder, message: _OpenCodeMessage, part_id: str, part: _ToolPart) -> None:
    call_time, settings = datetime.fromtimestamp(message.time.created / 1000, UTC), message.settings
    arguments, result, cwd = part.state.input, part.state.metadata, message.path.cwd
    builder.record_tool_call(cwd, arguments.file_path if part.tool in ("read", "write", "edit") else None)
    if part.tool == "task" and result.session_id:
        model = str(result.maestro_model or arguments.model or "") or None
        role, label = str(arguments.subagent_type or ""), str(arguments.description or "")
        dispatch = LoggedDispatch(str(result.session_id), call_time, settings, model, role=role, label=label)
        builder.log.dispatches.append(dispatch)
    elif part.state.status != "completed":
        return
    elif part.tool in ("write", "edit", "apply_patch"):
        is_patch = part.tool == "apply_patch"
        paths = list_patched_paths(str(arguments.patch_text)) if is_patch else [str(arguments.file_path)]
        builder.add_write(LoggedWrite(call_time, settings, [os.path.join(cwd, path) for path in paths]))
    elif part.tool == SPEC.shell_tool and not result.exit:
        cwd = os.path.normpath(os.path.join(cwd, str(arguments.workdir or "")))
        builder.add_write(builder.parse_command(call_time, settings, str(arguments.command), cwd, part_id))


def _read_command(path: str, write: LoggedWrite) -> str:
    with suppress(OSError, ValueError):  # the part was changed or deleted after it was parsed
        ((part,),) = query_database(path.rpartition("#")[0], "select data from part where id = ?", write.call_id)
        return str(_decode_part(part).state.input.command)
    return ""


def build_agents(scan: ProjectScan, conversations: list[ConversationFiles]) -> list[AuditedAgent]:
    logs = scan.load_logs(file for conversation in conversations for file in conversation.files)
    builder, agents = ModelIdAgentBuilder(scan, SPEC.name, _read_command), list[AuditedAgent]()
    dispatches = group_dispatches(logs.values())  # any conversation can resume a session
    for conversation in conversations:
        for path in (file.path for file in conversation.files):
            agent_id = path.rpartition("#")[2]
            agents += builder.iter_agents(conversation, agent_id, path, logs[path], dispatches.get(agent_id, []))
    return agents

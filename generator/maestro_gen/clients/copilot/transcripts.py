"""Read Copilot CLI's transcripts. One file has the events of all of a conversation's agents.

The structs are the subset of the format that the audit needs. Other fields are never decoded.
"""

import os
from contextlib import suppress
from datetime import datetime
from glob import glob
from typing import Annotated, Any

from msgspec import Meta, Raw, Struct
from msgspec.json import Decoder

from maestro_gen.audit.evaluation.activity import ModelIdAgentBuilder, ProjectScan, group_dispatches
from maestro_gen.audit.evaluation.model import AuditedAgent
from maestro_gen.audit.transcripts import json_lines, usage_log
from maestro_gen.audit.transcripts.index import ConversationFiles, TranscriptFile, TranscriptHeader, TranscriptIndex
from maestro_gen.audit.transcripts.json_lines import AwareDatetime, BoundedCount, peek_lines
from maestro_gen.audit.transcripts.usage_log import LoggedDispatch, LoggedWrite, ModelSettings, UsageLogBuilder
from maestro_gen.portable.common.system import join

from .spec import SPEC

TIER_MODELS = SPEC.example_ids
_AGENT_INTERACTION_TYPES = (None, "conversation-user", "conversation-agent", "conversation-subagent")
_FILE_TOOLS = ("view", "create", "edit")
_DECODED_TYPES = frozenset(
    """
    session.start session.resume session.usage_record session.compaction_complete
    subagent.started subagent.completed subagent.failed tool.execution_start tool.execution_complete
    """.split()  # noqa: SIM905
)
_IGNORED_TYPES = ("assistant.message", "system.message", "user.message", "hook.start", "hook.end")
_is_ignored_line = json_lines.compile_line_filter(json_lines.build_type_pattern(_IGNORED_TYPES))


class _SessionEvent(Struct, rename="camel", gc=False):
    type: str
    timestamp: AwareDatetime
    data: Raw
    agent_id: str = ""  # empty for the main agent


class _SessionContext(Struct, gc=False):
    cwd: str


class _CopilotTokens(Struct, rename="camel", gc=False):
    model: str = ""
    interaction_type: str | None = None
    api_call_id: str | None = None
    request_count: Annotated[int, Meta(ge=0, le=100)] = 1
    input_tokens: BoundedCount | None = None  # includes cache reads and writes
    output_tokens: BoundedCount | None = None
    cache_read_tokens: BoundedCount | None = None
    cache_write_tokens: BoundedCount | None = None


class _CopilotToolInput(Struct, gc=False):
    """The input of any tool, so the fields can have any type."""

    agent_type: Any = None
    description: Any = None
    model: Any = None
    command: Any = None
    path: Any = None


class _EditedFile(Struct, gc=False):
    path: str


class _ShellExecution(Struct, rename="camel", gc=False):
    exit_code: int | None = None


class _EventData(Struct, rename="camel", gc=False):
    """The union of the fields of all _DECODED_TYPES."""

    context: _SessionContext | None = None
    usage: _CopilotTokens | None = None
    compaction_tokens_used: _CopilotTokens | None = None
    model: str | None = None
    tool_call_id: str = ""
    tool_name: str = ""
    arguments: _CopilotToolInput | str | None = None  # a patch is a bare string
    success: bool = False
    file_edits: list[_EditedFile] = []
    shell_execution: _ShellExecution | None = None
    agent_name: str = ""
    model_selection_source: str | None = None
    explicit_model_override: str | None = None

    @property
    def tool_input(self) -> _CopilotToolInput:
        return self.arguments if isinstance(self.arguments, _CopilotToolInput) else _CopilotToolInput()


_decode_event, _decode_data = Decoder(_SessionEvent).decode, Decoder(_EventData).decode


def _decode_line(line: bytes) -> tuple[_SessionEvent, _EventData]:
    event = _decode_event(line)
    return event, _decode_data(event.data) if event.type in _DECODED_TYPES else _EventData()


def list_directories() -> list[str]:
    return [join(SPEC.get_home(), "session-state")]


def find_conversations(index: TranscriptIndex) -> list[ConversationFiles]:
    directory, conversations = list_directories()[0], []
    for path in sorted(glob("*/events.jsonl", root_dir=directory, include_hidden=True)):
        with suppress(OSError):  # deleted concurrently
            file = TranscriptFile.from_path(join(directory, path))
            if index.is_recent(file) and (header := index.read_header(file, _parse_header)):
                conversations.append(ConversationFiles(header, [file]))
    return sorted(conversations)


def _parse_header(path: str) -> TranscriptHeader | None:
    for event, data in peek_lines(path, _decode_line):
        if data.context:
            return TranscriptHeader(data.context.cwd, event.timestamp, os.path.basename(os.path.dirname(path)))
    return None


def parse_transcript(path: str, builder: UsageLogBuilder) -> None:
    last_requests: dict[str, tuple[ModelSettings, str]] = {}  # the settings and reply id, by agent id
    pending_writes: dict[str, LoggedWrite | None] = {}  # by call id, until the result shows whether the call succeeded
    dispatches: dict[str, LoggedDispatch] = {}  # by call id
    cwd = ""
    for event, data in builder.reader.iter_lines(path, _decode_line, _is_ignored_line):
        agent_builder, time, call_id = builder.get_agent_builder(event.agent_id), event.timestamp, data.tool_call_id
        settings, reply_id = last_requests.get(event.agent_id, (ModelSettings(data.model or ""), ""))
        arguments = data.tool_input
        if event.type == "tool.execution_start":
            agent_builder.record_tool_call(cwd, arguments.path if data.tool_name in _FILE_TOOLS else None)
        if data.context:
            cwd = data.context.cwd
        elif data.usage and data.usage.interaction_type in _AGENT_INTERACTION_TYPES:
            settings = ModelSettings(data.usage.model)
            last_requests[event.agent_id] = settings, _add_requests(agent_builder, time, data.usage, settings)
        elif tokens := data.usage or data.compaction_tokens_used:
            _add_requests(agent_builder, time, tokens, ModelSettings(tokens.model or settings.model, is_internal=True))
        elif data.tool_name == "task":
            role, label = str(arguments.agent_type or ""), str(arguments.description or "")
            model = usage_log.parse_model_argument(arguments.model)
            dispatches[call_id] = LoggedDispatch("", time, settings, model, reply_id=reply_id, role=role, label=label)
        elif data.tool_name == "bash":
            command = str(arguments.command)
            pending_writes[call_id] = agent_builder.parse_command(time, settings, command, cwd, call_id, reply_id)
        elif event.type == "tool.execution_complete":
            write = pending_writes.pop(call_id, None)
            if paths := [os.path.join(cwd, edit.path) for edit in data.file_edits]:
                agent_builder.add_write(LoggedWrite(time, settings, paths, reply_id))
            elif data.success and not (data.shell_execution and data.shell_execution.exit_code):
                agent_builder.add_write(write)
        elif event.type == "subagent.started":
            dispatch = dispatches.setdefault(call_id, LoggedDispatch("", time, ModelSettings(""), role=data.agent_name))
            dispatch.key = event.agent_id
            # The call was logged before the hooks ran, so only these events have the model that the guard wrote.
            dispatch.model = data.model if data.model_selection_source == "explicit_override" else dispatch.model
            builder.log.dispatches.append(dispatch)
        elif data.explicit_model_override and call_id in dispatches:
            dispatches[call_id].model = data.explicit_model_override


def _add_requests(builder: UsageLogBuilder, time: datetime, tokens: _CopilotTokens, settings: ModelSettings) -> str:
    """Return the reply id. A compaction's `tokens` sum several requests, which must not be priced as one."""
    read, write = tokens.cache_read_tokens or 0, tokens.cache_write_tokens or 0
    sums = (max((tokens.input_tokens or 0) - read - write, 0), tokens.output_tokens or 0, read, write)
    reply_id, count = f"{time.timestamp()} {tokens.api_call_id}", tokens.request_count or 1
    for number in range(count):
        uncached, output, read, write = ((total + number) // count for total in sums)
        builder.add_request(settings, (time.timestamp(), uncached, output, read, write, 0, 0), reply_id + "+" * number)
    return reply_id


def _read_command(path: str, write: LoggedWrite) -> str:
    return next((str(data.tool_input.command) for _, data in peek_lines(path, _decode_line, write.offset or 0)), "")


def build_agents(scan: ProjectScan, conversations: list[ConversationFiles]) -> list[AuditedAgent]:
    logs = scan.load_logs(conversation.files[0] for conversation in conversations)
    builder, agents = ModelIdAgentBuilder(scan, SPEC.name, _read_command), list[AuditedAgent]()
    for conversation, (path, main_log) in zip(conversations, logs.items(), strict=True):
        subagent_logs = {agent_id: log for agent_id, log in main_log.subagents.items() if log.batches}
        dispatches = group_dispatches([main_log])  # only an agent's first start has a call, with its label and model
        for agent_id, log in ({conversation.header.id: main_log} | subagent_logs).items():
            agents += builder.iter_agents(conversation, agent_id, path, log, dispatches.get(agent_id, [])[:1])
    return agents

"""Read Gemini CLI's transcripts: <project>/chats/session-*.jsonl, and <project>/chats/<session>/<agent>.jsonl.

The structs are the subset of the format that the audit needs. Other fields are never decoded.
"""

import os
import re
from functools import cache
from glob import glob
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from maestro_gen.audit.evaluation.activity import ModelIdAgentBuilder, ProjectScan, group_dispatches
from maestro_gen.audit.evaluation.model import AuditedAgent
from maestro_gen.audit.transcripts import json_lines
from maestro_gen.audit.transcripts.index import ConversationFiles, TranscriptHeader, TranscriptIndex
from maestro_gen.audit.transcripts.json_lines import AwareDatetime, BoundedCount, peek_lines
from maestro_gen.audit.transcripts.usage_log import LoggedDispatch, LoggedWrite, ModelSettings, UsageLogBuilder
from maestro_gen.compiler.sources.config import MaestroConfig
from maestro_gen.portable.common.policy_rules import PolicyRules
from maestro_gen.portable.common.system import join

from .guard.agents import parse_label, parse_model_marker, parse_tier_marker
from .spec import SPEC

TIER_MODELS = {
    "haiku": "gemini-3.5-flash-lite",
    "sonnet": "gemini-3.8-flash",
    "opus": "gemini-3.1-pro-preview",
    "fable": "gemini-3.1-pro-preview",
}
_CHATS_SEGMENT = "/chats/"
_EDIT_TOOLS = ("write_file", "replace")
_FAILURE_REPORT = re.compile(r"\\n(Exit Code: -?[1-9]\d*|Signal: \w+)\\n(Background PIDs: [\d, ]+\\n)?Process Group")
_is_ignored_line = json_lines.compile_line_filter(json_lines.build_type_pattern(["user"]), r'"\$')


class _GeminiTokens(Struct, gc=False):
    input: BoundedCount = 0  # includes `cached`
    cached: BoundedCount = 0
    tool: BoundedCount = 0  # additional input from server-side tools
    output: BoundedCount = 0  # excludes `thoughts`
    thoughts: BoundedCount = 0


class _GeminiToolInput(Struct, gc=False):
    """The input of any tool, so the fields can have any type."""

    file_path: Any = None
    command: Any = None
    dir_path: Any = None
    agent_name: Any = None
    prompt: Any = None


class _ResultDisplay(Struct, rename="camel", gc=False):
    file_path: Any = None  # the edited file, which the client may have searched for


class _GeminiToolCall(Struct, rename="camel", gc=False):
    id: str
    name: str
    args: _GeminiToolInput
    status: str = ""
    agent_id: str | None = None
    result: Any = None
    result_display: _ResultDisplay | str | list[Any] | None = None


class _ChatLine(Struct, rename="camel", gc=False):
    """The header, a message, or an update to either. A reply is written again whenever its tool calls progress."""

    session_id: str = ""
    start_time: AwareDatetime | None = None
    id: str = ""
    type: str = ""
    timestamp: AwareDatetime | None = None
    model: str = ""
    tokens: _GeminiTokens | None = None
    tool_calls: list[_GeminiToolCall] = []


_decode_line = msgspec.json.Decoder(_ChatLine).decode


def list_directories() -> list[str]:
    return [join(SPEC.get_home(), "tmp")]


def find_conversations(index: TranscriptIndex) -> list[ConversationFiles]:
    directory, by_id = list_directories()[0], dict[tuple[str, str], ConversationFiles]()
    for chats in sorted(glob("*/chats", root_dir=directory, include_hidden=True)):
        for file in index.iter_files(f"{directory}/{chats}"):
            if header := index.read_header(file, _parse_header):
                by_id.setdefault((chats, header.id), ConversationFiles(header, [])).files.append(file)
    return sorted(item for item in by_id.values() if index.is_recent(*item.files))


def _parse_header(path: str) -> TranscriptHeader | None:
    """The header's id is the conversation's, also in a subagent's file."""
    line, cwd = _read_line(path, 0), _read_start_directory(path)
    session_id = os.path.dirname(path.rpartition(_CHATS_SEGMENT)[2]) or line.session_id
    return TranscriptHeader(cwd, line.start_time, session_id) if cwd and session_id else None


def _read_line(path: str, offset: int) -> _ChatLine:
    return next(peek_lines(path, _decode_line, offset), _ChatLine())


def _read_start_directory(path: str) -> str:
    try:
        return os.fsdecode(Path(path.rpartition(_CHATS_SEGMENT)[0], ".project_root").read_bytes()).strip()
    except OSError:
        return ""


def parse_transcript(path: str, builder: UsageLogBuilder) -> None:
    root, finished_calls = _read_start_directory(path), set[tuple[str, str]]()
    for line in builder.reader.iter_lines(path, _decode_line, _is_ignored_line):
        if line.type != "gemini" or not (time := line.timestamp) or not line.id:
            continue
        settings = ModelSettings(line.model)
        if tokens := line.tokens:
            uncached, output = max(tokens.input - tokens.cached, 0) + tokens.tool, tokens.output + tokens.thoughts
            builder.add_request(settings, (time.timestamp(), uncached, output, tokens.cached, 0, 0, 0), line.id)
        for call in line.tool_calls:
            displayed_path = call.result_display.file_path if isinstance(call.result_display, _ResultDisplay) else None
            file_path = displayed_path or call.args.file_path
            builder.record_tool_call(root, file_path if call.name in ("read_file", *_EDIT_TOOLS) else None)
            if (line.id, call.id) in finished_calls or not (call.agent_id or call.status == "success"):
                continue
            finished_calls.add((line.id, call.id))
            if call.agent_id:
                role, offset = str(call.args.agent_name or ""), builder.reader.offset
                dispatch = LoggedDispatch(call.agent_id, time, settings, reply_id=line.id, role=role, offset=offset)
                builder.log.dispatches.append(dispatch)
            elif call.name in _EDIT_TOOLS:
                builder.add_write(LoggedWrite(time, settings, [os.path.join(root, str(file_path))], line.id))
            elif call.name == SPEC.shell_tool:
                cwd = os.path.normpath(os.path.join(root, str(call.args.dir_path or "")))
                write = builder.parse_command(time, settings, str(call.args.command), cwd, call.id, line.id)
                builder.add_write(write if write and not _FAILURE_REPORT.search(str(call.result)) else None)


def _read_command(path: str, write: LoggedWrite) -> str:
    calls = _read_line(path, write.offset or 0).tool_calls
    return next((str(call.args.command) for call in calls if call.id == write.call_id), "")


def build_agents(scan: ProjectScan, conversations: list[ConversationFiles]) -> list[AuditedAgent]:
    all_logs = scan.load_logs(file for conversation in conversations for file in conversation.files)
    builder, agents = ModelIdAgentBuilder(scan, SPEC.name, _read_command, _resolve_model), []
    for conversation in conversations:
        logs = {file.path: all_logs[file.path] for file in conversation.files}
        dispatches = group_dispatches(logs.values())
        # A call's label and model are only in its prompt, which must not be cached.
        locations = dict.fromkeys((path, dispatch.offset) for path, log in logs.items() for dispatch in log.dispatches)
        prompts = {call.agent_id: call.args.prompt for key in locations for call in _read_line(*key).tool_calls}
        for path, log in logs.items():
            session_directory, name = os.path.split(path.rpartition(_CHATS_SEGMENT)[2])
            agent_id = name.removesuffix(".jsonl") if session_directory else conversation.header.id
            prompt = str(prompts.get(agent_id) or "")
            model = parse_model_marker(prompt.partition("\n")[0]) or parse_tier_marker(prompt)
            tier = scan.policies.latest.get_weakest_tier(model)
            for agent in builder.iter_agents(conversation, agent_id, path, log, dispatches.get(agent_id, [])):
                call = agent.dispatch and replace(agent.dispatch, named_model=tier)
                agents.append(replace(agent, dispatch=call, prompt_label=parse_label(prompt)))
    return agents


def _resolve_model(rules: PolicyRules, settings: ModelSettings) -> str:
    """A policy ranks this client's models only if the project has enabled the client."""
    model = settings.model
    return model if rules.get_tier(model) else _build_fallback_rules().get_weakest_tier(model) or model


@cache
def _build_fallback_rules() -> PolicyRules:
    return PolicyRules(msgspec.convert({"targets": {SPEC.name: True}}, MaestroConfig).compile_policy())

"""Read Claude Code's transcripts."""

import os
from datetime import UTC, datetime
from functools import cache, partial
from itertools import takewhile
from pathlib import Path

from msgspec.structs import replace

from maestro_gen.audit.evaluation.activity import ProjectScan
from maestro_gen.audit.evaluation.model import AgentKind, AuditedAgent, DispatchCall
from maestro_gen.audit.transcripts import usage_log
from maestro_gen.audit.transcripts.index import ConversationFiles, TranscriptFile, TranscriptHeader, TranscriptIndex
from maestro_gen.audit.transcripts.json_lines import SkipReason, peek_lines, replace_surrogates
from maestro_gen.audit.transcripts.usage_log import LoggedDispatch, LoggedWrite, ModelSettings, RunningTotal
from maestro_gen.execution.prices import RequestRow, to_picodollars
from maestro_gen.portable.common.system import join

from . import transcript_format as schema
from .guard import DISPATCH_TOOLS, EDIT_TOOLS, SHELL_TOOLS
from .guard.settings import resolve_remapped_model
from .spec import SPEC
from .transcript_totals import iter_unlogged_requests

TIER_MODELS = {
    "haiku": "claude-haiku-5-5",
    "sonnet": "claude-sonnet-5-6",
    "opus": "claude-opus-5-6",
    "fable": "claude-fable-5-2",
}
_FILE_TOOLS = {"Read", *EDIT_TOOLS}
_SUBAGENT_PREFIX = "agent-"
_WORKFLOW_PREAMBLE = "[Workflow harness"  # starts a line that the client puts before a workflow agent's prompt
_MIN_MATCH_LENGTH = 28  # too long for a coincidence; the client truncates labels at 60 UTF-16 units, or 30 emoji
_EXIT_MILLISECONDS = 100  # the time by which the last line may follow the running total
_intern_settings = cache(ModelSettings)


def list_directories() -> list[str]:
    return [join(SPEC.get_home(), "projects")]


def find_conversations(index: TranscriptIndex) -> list[ConversationFiles]:
    """The cwd comes from the transcript, since the directory's name is the same for /a/shop/v2 and /a/shop-v2."""
    directory, groups, conversations = list_directories()[0], dict[tuple[str, ...], list[TranscriptFile]](), []
    for file in index.iter_files(directory):
        parts = file.path[len(directory) + 1 :].removesuffix(".jsonl").split("/")
        if len(parts) == 2 or parts[-1].startswith(_SUBAGENT_PREFIX):
            groups.setdefault(tuple(parts[:2]), []).append(file)
    for files in groups.values():
        headers = (index.read_header(file, _parse_header) for file in files)
        if index.is_recent(*files) and (header := next(filter(None, headers), None)):
            conversations.append(ConversationFiles(header, files))
    return sorted(conversations)


def _parse_header(path: str) -> TranscriptHeader | None:
    start_time = None
    for line in peek_lines(path, schema.decode_line):
        start_time = start_time or line.timestamp
        if line.cwd:
            return TranscriptHeader(line.cwd, start_time)
    return None


def parse_transcript(path: str, builder: usage_log.UsageLogBuilder) -> None:
    pending_writes: dict[str, LoggedWrite] = {}  # by call id, until the result shows whether the call succeeded

    def is_ignorable(line: bytes) -> object:
        return schema.is_ignored_line(line) if pending_writes else schema.is_ignored_or_user_line(line)

    last_reply, settings, last_time = ("", 0), ModelSettings(""), None
    for line in builder.reader.iter_lines(path, schema.decode_line, is_ignorable):
        message, time = line.message, line.timestamp
        last_time = time or last_time
        if line.type == "assistant" and message and message.id and (tokens := message.usage) and time:
            if message.model == schema.SYNTHETIC_MODEL:
                continue
            if last_reply != (message.id, tokens.output_tokens):  # otherwise it is the next block of the same reply
                last_reply = message.id, tokens.output_tokens
                settings = _intern_settings(message.model, None, tokens.speed == "fast")
                builder.add_request(settings, _build_row(time, tokens), message.id)
            for block in line.blocks:
                if not (arguments := block.input):
                    continue
                file_path = arguments.notebook_path or arguments.file_path
                builder.record_tool_call(line.cwd, file_path if block.name in _FILE_TOOLS else None)
                if block.name in DISPATCH_TOOLS:
                    model = usage_log.parse_model_argument(arguments.model)
                    builder.log.dispatches.append(LoggedDispatch(block.id, time, settings, model, reply_id=message.id))
                elif block.name in EDIT_TOOLS and isinstance(file_path, str):
                    paths = [os.path.join(line.cwd, file_path)]
                    pending_writes[block.id] = LoggedWrite(time, settings, paths, message.id)
                elif block.name in SHELL_TOOLS:
                    command = str(arguments.command)
                    if write := builder.parse_command(time, settings, command, line.cwd, block.id, message.id):
                        pending_writes[block.id] = write
        elif line.type == "user":
            for result in line.blocks if pending_writes else ():
                write = pending_writes.pop(result.tool_use_id, None)
                builder.add_write(None if result.is_error else write)
        elif line.type == "cost-state":
            states = builder.reader.try_decode(builder.reader.line, schema.decode_cost_state)
            builder.log.totals += [_build_running_total(state, last_time.timestamp()) for state in states if last_time]
        elif line.type not in schema.IGNORED_TYPES:
            builder.reader.skipped[SkipReason.UNKNOWN_LINE] += 1


def _build_running_total(state: schema.CostState, end_time: float) -> RunningTotal:
    models = {}
    for model, usage in state.model_usage.items():
        counts = [usage.input_tokens, usage.output_tokens, usage.cache_read_input_tokens]
        counts += [usage.cache_creation_input_tokens - usage.one_hour_tokens, usage.one_hour_tokens]
        models[model] = [*counts, usage.web_search_requests], to_picodollars(usage.cost)
    is_continued = state.start_time + state.total_duration + _EXIT_MILLISECONDS < end_time * 1000
    return RunningTotal(state.start_time / 1000, end_time, is_continued, not state.has_unknown_model_cost, models)


def _build_row(time: datetime, tokens: schema.ReplyTokens) -> RequestRow:
    read, write = tokens.cache_read_input_tokens or 0, tokens.cache_creation_input_tokens or 0
    hour = min(tokens.cache_creation.ephemeral_1h_input_tokens or 0, write) if tokens.cache_creation else 0
    searches = tokens.server_tool_use.web_search_requests or 0 if tokens.server_tool_use else 0
    return time.timestamp(), tokens.input_tokens, tokens.output_tokens, read, write - hour, hour, searches


def _read_command(path: str, write: LoggedWrite) -> str:
    line = next(peek_lines(path, schema.decode_line, write.offset or 0), schema.ClaudeTranscriptLine(""))
    return next((str(block.input.command) for block in line.blocks if block.id == write.call_id and block.input), "")


def build_agents(scan: ProjectScan, conversations: list[ConversationFiles]) -> list[AuditedAgent]:
    resolve = cache(partial(resolve_remapped_model, scan.policies.latest, scan.scope.root))
    paths = [file.path for conversation in conversations for file in conversation.files]
    metadata = {path: _read_metadata(scan, path) for path in paths if Path(path).name.startswith(_SUBAGENT_PREFIX)}
    depths = {path: entry.spawn_depth if entry else 1 for path, entry in metadata.items()}
    for conversation in conversations:  # callers first, since a fork's transcript starts with a reply of its caller
        conversation.files.sort(key=lambda file: depths.get(file.path, 0))
    all_logs, agents = scan.load_logs(file for conversation in conversations for file in conversation.files), []
    total_start_times: set[float] = set()
    for conversation in conversations:
        timeline = scan.policies.find_timeline(conversation.header.cwd)  # its hooks also run in a subagent's worktree
        logs = {file.path: all_logs[file.path] for file in conversation.files}
        calls = {
            call.key: DispatchCall(call.model, resolve(call.settings.model), call.settings.model, call.time)
            for log in logs.values()
            for call in log.dispatches
        }
        for path, log in logs.items():
            read_command = partial(_read_command, path)
            activity = scan.build_activity(log, timeline, lambda _, settings: resolve(settings.model), read_command)
            agent_id = os.path.basename(path).removesuffix(".jsonl")
            agent = AuditedAgent(SPEC.name, agent_id, "main", "main", "", path, activity, timeline)
            if path in metadata:
                agents.append(_apply_subagent_metadata(agent, metadata[path], calls))
                continue
            agents.append(agent)
            is_fork = log.has_duplicates or any(total.start_time in total_start_times for total in log.totals)
            total_start_times.update(total.start_time for total in log.totals)
            for batch, cost in iter_unlogged_requests(scan.prices, log, list(logs.values()), is_fork):
                if activity.intervals and (time := datetime.fromtimestamp(batch.start_time, UTC)) >= scan.since:
                    tier = scan.get_rules(timeline, time).get_weakest_tier(resolve(batch.settings.model))
                    activity.batches.append(scan.calculate_price(batch, tier, cost))
    return agents


def _read_metadata(scan: ProjectScan, transcript: str) -> schema.SubagentMetadata | None:
    try:
        return schema.decode_metadata(replace_surrogates(Path(transcript).with_suffix(".meta.json").read_bytes()))
    except OSError, ValueError, RecursionError:
        scan.reader.skipped[SkipReason.MISSING_META_FILE] += 1
        return None


def _apply_subagent_metadata(
    agent: AuditedAgent, metadata: schema.SubagentMetadata | None, calls: dict[str, DispatchCall]
) -> AuditedAgent:
    is_in_workflow = os.path.basename(os.path.dirname(agent.transcript)).startswith("wf_")
    kind: AgentKind = "workflow" if is_in_workflow else "fork" if metadata and metadata.is_fork else "subagent"
    if metadata is None:
        return replace(agent, kind=kind, role="unknown")
    call, label = calls.get(metadata.tool_use_id), metadata.description or ""
    if not metadata.is_fork and (metadata.model or metadata.model_not_named):  # a fork's is always `inherit`
        model = None if metadata.model_not_named else usage_log.parse_model_argument(metadata.model)
        main_model = metadata.picked_effort_model
        call = replace(call, named_model=model) if call else DispatchCall(model, main_model, main_model)
    label = "" if is_in_workflow and _is_prompt_excerpt(label, agent.transcript) else label
    return replace(agent, kind=kind, role=metadata.agent_type or "unknown", label=label, dispatch=call)


def _is_prompt_excerpt(label: str, transcript: str) -> bool:
    """The client labels an unlabelled workflow agent with the start of its prompt, which must not be reported."""
    label, prompts = _remove_whitespace(label), []
    for line in takewhile(lambda line: line.type != "assistant", peek_lines(transcript, schema.decode_text_line)):
        if line.type == "user":
            content = line.message.content
            text = content if isinstance(content, str) else "\n".join(block.text for block in content)
            prompts.append(text.partition("\n")[2] if text.startswith(_WORKFLOW_PREAMBLE) else text)
    return not prompts or any(
        label.startswith(_remove_whitespace(prompt[:_MIN_MATCH_LENGTH]))
        or (len(label) >= _MIN_MATCH_LENGTH and label in _remove_whitespace(prompt))
        for prompt in prompts
    )


def _remove_whitespace(text: str) -> str:
    return "".join(text.split())

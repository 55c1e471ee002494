"""Convert one project's usage logs into each agent's activity: its models, priced requests and writes."""

from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from functools import cache, partial
from itertools import chain, groupby
from typing import Protocol

from msgspec.structs import replace

from maestro_gen.audit.history.policies import PolicyHistory
from maestro_gen.audit.history.scope import ProjectScope
from maestro_gen.audit.history.timeline import PolicyTimeline
from maestro_gen.audit.transcripts import usage_log
from maestro_gen.audit.transcripts.index import ConversationFiles, TranscriptCache, TranscriptFile, TranscriptIndex
from maestro_gen.audit.transcripts.json_lines import JsonLinesReader
from maestro_gen.audit.transcripts.usage_log import LoggedDispatch, LoggedWrite, ModelSettings, RequestBatch, UsageLog
from maestro_gen.execution.prices import PriceCalculator
from maestro_gen.portable.common.policy_rules import PolicyRules
from maestro_gen.portable.rules.write_access import find_write_violation
from maestro_gen.support import client_registry

from .model import UNRANKED, AgentActivity, AuditedAgent, DispatchCall, ModelInterval, PolicyViolation, PricedBatch

type ModelResolver = Callable[[PolicyRules, ModelSettings], str]  # to a tier, or a model id that the rules can rank
type CommandReader = Callable[[LoggedWrite], str]  # reads the write's shell command from its transcript


class TranscriptReader(Protocol):
    """A client's `transcripts` module."""

    TIER_MODELS: dict[str, str]  # the default model id of each tier; empty if a tier is only an effort

    def list_directories(self) -> list[str]:
        """The directories in which the client stores transcripts."""

    def find_conversations(self, index: TranscriptIndex) -> list[ConversationFiles]:
        """The recent conversations of all projects."""

    def parse_transcript(self, path: str, builder: usage_log.UsageLogBuilder) -> None:
        """Fill `builder` from the content of `path` alone. This may run in a worker process."""

    def build_agents(self, scan: ProjectScan, conversations: list[ConversationFiles]) -> list[AuditedAgent]:
        """The agents in one project's `conversations`, from `scan.load_logs` and `scan.build_activity`."""


def load_transcript_reader(client: str) -> TranscriptReader:
    return client_registry.import_client_module(client, "transcripts")


@dataclass
class ProjectScan:
    policies: PolicyHistory
    scope: ProjectScope
    since: datetime  # MIN_TIME if there is no limit
    prices: PriceCalculator
    log_cache: TranscriptCache[UsageLog]
    deduplicator: usage_log.ReplyDeduplicator
    reader: JsonLinesReader = field(default_factory=JsonLinesReader)

    def load_logs(self, files: Iterable[TranscriptFile]) -> dict[str, UsageLog]:
        """The logs by path. Pass all of a client's `files` at once, originals first: a reply counts only once."""
        logs = {file.path: self.log_cache[file] for file in files}
        for log in logs.values():
            self.deduplicator.remove_duplicates(log)
            self.reader.skipped += Counter(log.skipped)
        return logs

    def get_rules(self, timeline: PolicyTimeline, time: datetime) -> PolicyRules:
        return timeline.find_rules(time) or self.policies.latest

    def build_activity(
        self,
        log: UsageLog,
        timeline: PolicyTimeline,
        resolve_model: ModelResolver,
        read_command: CommandReader,
        resolve_writer: ModelResolver | None = None,
    ) -> AgentActivity:
        """Pass `resolve_writer` if the tier that is compared with floors differs from that of `resolve_model`."""
        intervals: list[ModelInterval] = []
        batches, has_own_requests = [], not all(batch.settings.is_internal for batch in log.batches)
        for batch in (part for original in log.batches for part in self._split_batch(original, timeline)):
            time = datetime.fromtimestamp(batch.start_time, UTC)
            rules = self.get_rules(timeline, time)
            model = resolve_model(rules, batch.settings)
            is_ignored = batch.settings.is_internal and has_own_requests
            if not is_ignored and (not intervals or intervals[-1].model != model):
                intervals.append(ModelInterval(time, model))
            if time >= self.since:
                batches.append(self.calculate_price(batch, rules.get_weakest_tier(model)))
        violations = self._iter_floor_violations(log.writes, timeline, resolve_writer or resolve_model, read_command)
        return AgentActivity(intervals, batches, next(violations, None), bool(log.writes), log.may_access_floors)

    def calculate_price(self, batch: RequestBatch, tier: str | None, exact_cost: int | None = None) -> PricedBatch:
        """`exact_cost`, which was computed per request, overrides the list price of a `batch` that has only sums."""
        model = batch.settings.model
        cost = batch.calculate_cost(self.prices, model)
        if exact_cost is not None and cost is not None and not self.prices.find_configured_price(model):
            cost = exact_cost
        return PricedBatch(batch, model, tier or UNRANKED, cost)

    def _split_batch(self, batch: RequestBatch, timeline: PolicyTimeline) -> list[RequestBatch]:
        """Split `batch` at each midnight, at each policy change and at `since`."""
        start, end = datetime.fromtimestamp(batch.start_time, UTC), datetime.fromtimestamp(batch.end_time, UTC)
        boundaries = sorted(time.timestamp() for time in (*timeline.change_times, self.since) if start < time <= end)
        if not boundaries and date.fromtimestamp(batch.start_time) == date.fromtimestamp(batch.end_time):
            return [batch]
        parts = groupby(batch.rows, lambda row: (date.fromtimestamp(row[0]), bisect(boundaries, row[0])))
        return [RequestBatch.from_rows(batch.settings, list(rows)) for _, rows in parts]

    def _iter_floor_violations(
        self, writes: list[LoggedWrite], timeline: PolicyTimeline, resolve: ModelResolver, read_command: CommandReader
    ) -> Iterator[PolicyViolation]:
        for write in writes:
            if write.time < self.since or not (rules := timeline.find_rules(write.time)):
                continue
            if not _is_below_any_floor(rules, model := resolve(rules, write.settings)):
                continue
            paths = write.paths
            if write.offset is not None:
                paths = usage_log.list_written_paths(read_command(write), write.cwd)
            for path in chain.from_iterable(map(self.scope.list_relative_paths, paths)):
                if (violation := find_write_violation(rules, model, path)) and (area := violation.area):
                    tier, floor = rules.get_tier(model), rules.floors[area]
                    message = f"wrote {path} on {tier}, below {floor}, the floor of the {area} area"
                    yield PolicyViolation("floor", write.time, tier, floor, message, path)


@cache
def _is_below_any_floor(rules: PolicyRules, model: str) -> bool:
    return any(rules.paths.get(area) and rules.is_below(model, floor) for area, floor in rules.floors.items())


def group_dispatches(logs: Iterable[UsageLog]) -> dict[str, list[LoggedDispatch]]:
    """The dispatches in `logs` by key, in chronological order."""
    groups: dict[str, list[LoggedDispatch]] = {}
    for dispatch in sorted((dispatch for log in logs for dispatch in log.dispatches), key=lambda item: item.time):
        groups.setdefault(dispatch.key, []).append(dispatch)
    return groups


@dataclass
class ModelIdAgentBuilder:
    """Builds agents for a client in which a tier is a model id, and the caller's transcript has each agent's role."""

    scan: ProjectScan
    client: str
    read_command: Callable[[str, LoggedWrite], str]  # takes the transcript's path
    resolve_model: ModelResolver = field(default=lambda _, settings: settings.model)

    def iter_agents(
        self, conversation: ConversationFiles, agent_id: str, path: str, log: UsageLog, dispatches: list[LoggedDispatch]
    ) -> Iterator[AuditedAgent]:
        """Yield one agent per dispatch, since a call that resumes an agent has its own role, ticket and tier."""
        timeline = self.scan.policies.find_timeline(conversation.header.cwd)
        read_command, is_main = partial(self.read_command, path), agent_id == conversation.header.id
        if is_main or not dispatches:
            activity = self.scan.build_activity(log, timeline, self.resolve_model, read_command)
            agent = AuditedAgent(self.client, agent_id, "main", "main", "", path, activity, timeline)
            yield agent if is_main else replace(agent, kind="subagent", role="unknown")
            return
        for dispatch, part in zip(dispatches, _split_log(log, dispatches), strict=True):
            activity = self.scan.build_activity(part, timeline, self.resolve_model, read_command)
            caller_tier = self.resolve_model(self.scan.get_rules(timeline, dispatch.time), dispatch.settings)
            call = DispatchCall(dispatch.model, caller_tier, dispatch.settings.model, dispatch.time)
            role = dispatch.role or "unknown"
            yield AuditedAgent(self.client, agent_id, "subagent", role, dispatch.label, path, activity, timeline, call)


def _split_log(log: UsageLog, dispatches: list[LoggedDispatch]) -> list[UsageLog]:
    """For each of `dispatches`, the requests and writes from then until the next one."""
    resume_times = [dispatch.time.timestamp() for dispatch in dispatches[1:]]
    if not resume_times:
        return [log]
    parts = [UsageLog(may_access_floors=log.may_access_floors) for _ in dispatches]
    for batch in log.batches:
        for index, rows in groupby(batch.rows, lambda row: bisect(resume_times, row[0])):
            parts[index].batches.append(RequestBatch.from_rows(batch.settings, list(rows)))
    for write in log.writes:
        parts[bisect(resume_times, write.time.timestamp())].writes.append(write)
    return parts

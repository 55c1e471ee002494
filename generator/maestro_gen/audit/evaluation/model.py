"""The audit's client-independent data. All costs are in picodollars."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from msgspec import Struct

from maestro_gen.audit.history.timeline import PolicyTimeline
from maestro_gen.audit.transcripts.json_lines import SkipReason
from maestro_gen.audit.transcripts.usage_log import RequestBatch
from maestro_gen.execution.jobs.records import TokenUsage
from maestro_gen.support.diagnostics import Diagnostic

type AgentKind = Literal["main", "subagent", "fork", "workflow", "job"]  # a job is a process that maestro started
UNRANKED = "unranked"


class PricedBatch(Struct, frozen=True):
    requests: RequestBatch  # all on one calendar day
    model: str
    tier: str  # or UNRANKED
    cost: int | None  # None if `model` has no price


class ModelInterval(Struct, frozen=True):
    """From `time` on, the agent ran on `model`: an id or, in Codex, the tier of its effort."""

    time: datetime
    model: str


class PolicyViolation(Struct, frozen=True):
    """The field names are keys of the JSON report."""

    kind: Literal["forbidden", "floor", "changed", "inherited", "ceiling", "breach"]
    time: datetime
    tier: str | None
    expected: str | None
    message: str
    path: str | None = None  # set if the violation is a write


class AgentActivity(Struct, frozen=True):
    intervals: list[ModelInterval] = []
    batches: list[PricedBatch] = []
    floor_violation: PolicyViolation | None = None  # the first write from below a floor
    has_writes: bool = False
    may_access_floors: bool = True  # False only if the transcript proves that no floored path was read or changed


class DispatchCall(Struct, frozen=True):
    """The call that started an agent, including the guard's changes to it."""

    named_model: str | None = None
    caller_tier: str | None = None  # or a model id that the routing rule can rank
    caller_model: str | None = None
    time: datetime | None = None  # None if the call is known only from the agent's own files
    model_id: str | None = None  # Codex only: a model that was named in addition to the effort
    model_tier: str | None = None  # the client-specific rank of `model_id`, if the policy alone does not give it


class AuditedAgent(Struct, frozen=True):
    client: str
    id: str
    kind: AgentKind
    role: str
    label: str
    transcript: str
    activity: AgentActivity
    timeline: PolicyTimeline  # of the checkout that the agent was started from
    dispatch: DispatchCall | None = None  # None if there is no record of it
    ticket: str | None = None
    prompt_label: str = ""  # replaces `label` for routing if the client's calls have none; never reported

    @property
    def routing_label(self) -> str:
        return self.prompt_label or self.label

    @property
    def start_time(self) -> datetime:
        return self.activity.intervals[0].time


class AgentFinding(Struct, frozen=True):
    agent: AuditedAgent
    tier: str  # the initial tier, or UNRANKED
    is_judged: bool  # the agent started while a policy applied
    violation: PolicyViolation | None
    project_root: str
    saved: int
    wasted: int


class AuditResult(Struct, frozen=True):
    root: str | None  # None for all projects
    since: datetime | None
    timelines: dict[str, PolicyTimeline]  # by project root
    findings: list[AgentFinding]  # sorted by start time
    violations: list[tuple[AuditedAgent, PolicyViolation]]  # sorted by time; includes breaches
    skipped: dict[SkipReason, int]
    searched_paths: list[str]
    warnings: list[Diagnostic]


def sum_usage(batches: Iterable[PricedBatch]) -> TokenUsage:
    columns = zip([0] * 6, *(batch.requests.totals for batch in batches), strict=True)
    uncached, output, read, write, hour, _ = map(sum, columns)
    return TokenUsage(uncached, output, read, write + hour)


def sum_costs(batches: list[PricedBatch]) -> int | None:
    """The total of the priced `batches`, or None if there are only unpriced ones."""
    costs = [batch.cost for batch in batches if batch.cost is not None]
    return sum(costs) if costs or not batches else None

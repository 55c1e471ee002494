"""Join maestro's own logs to the agents from transcripts: the records of jobs, and the guard's breaches."""

import os
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec.structs import replace

from maestro_gen.audit.transcripts.json_lines import AwareDatetime, peek_lines
from maestro_gen.audit.transcripts.usage_log import RequestBatch
from maestro_gen.execution.jobs.costs import UNKNOWN_MODEL
from maestro_gen.execution.jobs.records import RECORDS_PATH, RUNNING_DIRECTORY, JobRecord, TokenUsage
from maestro_gen.execution.prices import to_picodollars
from maestro_gen.portable.common.state_files import BREACH_LOG
from maestro_gen.portable.common.system import join
from maestro_gen.portable.rules.write_access import EXEMPT_WRITER
from maestro_gen.support import client_registry

from .activity import ProjectScan
from .model import AgentActivity, AgentKind, AuditedAgent, DispatchCall, ModelInterval, PolicyViolation

_EFFORT_CLIENTS = [spec.name for spec in client_registry.list_specs() if spec.efforts]  # a tier is an effort there
_MODEL_CLIENTS = [spec.name for spec in client_registry.list_specs() if spec.has_tiers and not spec.efforts]


def join_job_records(scan: ProjectScan, agents: list[AuditedAgent]) -> Iterator[AuditedAgent]:
    """Yield each agent and job once. A client logs a job as a main agent, so its record has the role and ticket."""
    main_ids = {(agent.client, agent.id) for agent in agents if agent.kind == "main" and agent.activity.intervals}
    jobs: dict[tuple[str, str], AuditedAgent] = {}  # those with a transcript
    for path in (join(checkout, RECORDS_PATH) for checkout in scan.scope.checkouts):
        timeline = scan.policies.find_timeline(os.path.dirname(path))  # the job was routed there, wherever it ran
        for number, (record, time) in enumerate(_read_job_records(scan, path), 1):
            has_efforts, job_id = record.runtime in _EFFORT_CLIENTS, record.session or f"record-{number}"
            model = record.tier if has_efforts else record.model or record.tier
            call = DispatchCall(model, time=time, model_id=record.model if has_efforts else None)
            label = " ".join(filter(None, ("maestro", record.command, record.ticket)))
            job = AuditedAgent(record.runtime, job_id, "job", record.role, label, path, AgentActivity(), timeline, call)
            job = replace(job, ticket=record.ticket)
            if (job.client, job_id) in main_ids:
                jobs.setdefault((job.client, job_id), job)
            elif time >= scan.since:
                yield replace(job, activity=_build_job_activity(scan, job, record, ModelInterval(time, model or "")))
    for agent in agents:
        joined_job = jobs.get((agent.client, agent.id))
        yield replace(joined_job, transcript=agent.transcript, activity=agent.activity) if joined_job else agent


def _read_job_records(scan: ProjectScan, path: str) -> Iterable[tuple[JobRecord, datetime]]:
    """Each job's last record and start time. Running and killed jobs are read first, in case one ends meanwhile."""
    running_files = sorted(Path(path).with_name(RUNNING_DIRECTORY).glob("*.jsonl"))
    records = [record for file in running_files for record in peek_lines(str(file), _decode_job_record)]
    records += scan.reader.iter_lines(path, _decode_job_record) if os.path.isfile(path) else ()
    return {record.id or index: (record, time) for index, (record, time) in enumerate(records)}.values()


def _decode_job_record(line: bytes) -> tuple[JobRecord, datetime]:
    record = msgspec.json.decode(line, type=JobRecord)
    return record, msgspec.convert(record.started, AwareDatetime)


def _build_job_activity(
    scan: ProjectScan, job: AuditedAgent, record: JobRecord, interval: ModelInterval
) -> AgentActivity:
    """Use `record` alone, as Hermes has no transcript. Several models in it mean subagents, not a change of tier."""
    batches, rules = [], scan.get_rules(job.timeline, interval.time)
    for model, usage in ({UNKNOWN_MODEL: TokenUsage()} if record.uncounted else record.usage).items():
        tier = None if record.runtime in _EFFORT_CLIENTS else rules.get_weakest_tier(model)
        sums = (interval.time.timestamp(), usage.input, usage.output, usage.cache_read, usage.cache_write, 0, 0)
        batches.append(scan.calculate_price(RequestBatch.from_sums(model, sums), tier or record.tier))
    if record.uncounted:
        batches = [replace(batch, cost=None) for batch in batches]
    elif record.cost is not None and (estimate := sum(batch.cost or 0 for batch in batches)):
        # `record.cost` was computed per request. Distribute it over the models in proportion to their estimates.
        scale = to_picodollars(record.cost) / estimate
        batches = [scan.calculate_price(old.requests, old.tier, round((old.cost or 0) * scale)) for old in batches]
    if record.runtime in _MODEL_CLIENTS and len(record.usage) == 1:
        interval = ModelInterval(interval.time, next(iter(record.usage)))
    return AgentActivity([interval], batches)


class _BreachEntry(msgspec.Struct, frozen=True):
    time: Annotated[float, msgspec.Meta(ge=0, le=2**37)]  # within the range of datetime
    client: str
    session: str
    agent: str  # empty for the main agent
    path: str
    why: str
    model: str | None = None
    floor: str | None = None


def read_breaches(scan: ProjectScan, agents: list[AuditedAgent]) -> Iterator[tuple[AuditedAgent, PolicyViolation]]:
    """Pair each breach with its agent. For an agent without a transcript, the breach log is the transcript."""
    agents_by_id: dict[tuple[str, str], list[AuditedAgent]] = {}  # a resumed agent has one item per dispatch
    for agent in agents:  # a transcript's name may have this prefix before the id that the hook received
        agents_by_id.setdefault((agent.client, agent.id.removeprefix("agent-")), []).append(agent)
    paths = [path for checkout in scan.scope.checkouts if os.path.isfile(path := join(checkout, BREACH_LOG))]
    decode = msgspec.json.Decoder(_BreachEntry).decode
    # A worktree's log may be a copy of another.
    entries = {entry: path for path in reversed(paths) for entry in scan.reader.iter_lines(path, decode)}
    for entry, path in entries.items():
        time, agent_id = datetime.fromtimestamp(entry.time, UTC), entry.agent or entry.session
        if time < scan.since:
            continue
        timeline, role = scan.policies.find_timeline(os.path.dirname(path)), "unknown" if entry.agent else "main"
        kind: AgentKind = "subagent" if entry.agent else "main"
        placeholder = AuditedAgent(entry.client, agent_id, kind, role, "", path, AgentActivity(), timeline)
        first, *resumed = agents_by_id.get((entry.client, agent_id), [placeholder])
        started = [agent for agent in resumed if agent.activity.intervals and agent.start_time <= time]
        rules = scan.get_rules(timeline, time)
        tier, floor = rules.get_tier(entry.model), rules.get_tier(entry.floor)
        model = None if entry.model == EXEMPT_WRITER else tier or entry.model
        message = (
            f"{entry.path} changed during a call by this agent{f' on {model}' if model else ''}, "
            f"which may not change it: {entry.why}. A person may have made the change"
        )
        yield [first, *started][-1], PolicyViolation("breach", time, tier, floor, message, entry.path)

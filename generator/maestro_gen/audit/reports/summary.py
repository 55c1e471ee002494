"""The totals, sentences and value formats that the reports share."""

from datetime import datetime
from typing import Self

from msgspec import Struct

from maestro_gen.audit.evaluation.model import AgentFinding, AuditedAgent, AuditResult, sum_costs
from maestro_gen.audit.history.timeline import PolicyTimeline
from maestro_gen.audit.transcripts.json_lines import SkipReason
from maestro_gen.execution.jobs.costs import UNKNOWN_MODEL
from maestro_gen.execution.prices import to_dollars
from maestro_gen.support.console import format_count

NO_POLICY_BASIS = "this checkout has never had a policy"


class CostSummary(Struct, frozen=True):
    total: int | None  # of the priced requests; None if there are only unpriced ones
    saved: int
    wasted: int
    unpriced_models: list[str]  # includes UNKNOWN_MODEL if a job has no token counts

    @classmethod
    def from_findings(cls, findings: list[AgentFinding]) -> Self:
        batches = [batch for finding in findings for batch in finding.agent.activity.batches]
        saved, wasted = sum(finding.saved for finding in findings), sum(finding.wasted for finding in findings)
        return cls(sum_costs(batches), saved, wasted, sorted({batch.model for batch in batches if batch.cost is None}))


def format_cost(picodollars: int | None) -> str:
    if picodollars is None:
        return "unpriced"
    if 0 < (dollars := to_dollars(picodollars)) < 0.005:
        return "<$0.01"
    return f"${dollars:,.2f}" if dollars < 999.995 else f"${dollars:,.0f}"


def format_time(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M:%S}"


def escape_unprintable(text: str) -> str:
    """Models write labels and paths, which must not move the cursor or change the text direction."""
    return text if text.isprintable() else "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def describe_agent(agent: AuditedAgent) -> str:
    return escape_unprintable(f"{agent.client} {agent.role}" + (f" “{agent.label}”" if agent.label else ""))


def describe_costs(audit: AuditResult) -> list[str]:
    """The first of these lines is the report's headline."""
    findings, since = audit.findings, f" since {format_time(audit.since)}" if audit.since else ""
    if not findings:
        return [f"No transcripts {f'of {escape_unprintable(audit.root)}' if audit.root else 'on this machine'}{since}."]
    costs = CostSummary.from_findings(findings)
    is_before_init = all(timeline.is_default for timeline in audit.timelines.values())
    location = audit.root or format_count(len({finding.project_root for finding in findings}), "project")
    delegated_count = sum(finding.agent.kind != "main" for finding in findings)
    agents = f"{format_count(len(findings), 'agent')} in {escape_unprintable(location)}{since}"
    agents += f", {delegated_count:,} of them delegated."
    lines = [agents if costs.total is None else f"{format_cost(costs.total)} for {agents}"]
    if costs.total is not None:
        if costs.saved:
            verb, comparison = ("saved", "against") if costs.saved > 0 else ("cost", "more than")
            amount = format_cost(abs(costs.saved))
            lines.append(f"Delegating {verb} an estimated {amount} {comparison} the callers' models.")
        if costs.wasted and is_before_init:
            subagents = format_count(sum(finding.wasted > 0 for finding in findings), "subagent")
            headline = f"Inherited models have cost you an estimated {format_cost(costs.wasted)}: {subagents} ran on"
            lines.insert(0, f"{headline} a stronger tier than any call asked for. `maestro init` stops that.")
        elif costs.wasted:
            lines.append(f"Violations wasted an estimated {format_cost(costs.wasted)} above the policy's tiers.")
        lines.append("These are list prices, or your own from config.json. A subscription does not pay them.")
    if names := [escape_unprintable(model) or "(no name)" for model in costs.unpriced_models if model != UNKNOWN_MODEL]:
        fix = ("Run `maestro init`, and add" if is_before_init else "Add") + " each to `prices` in maestro/config.json"
        lines.append(f"Unpriced, so in no dollar figure: {', '.join(names)}. {fix}.")
    if job_count := sum(batch.model == UNKNOWN_MODEL for item in findings for batch in item.agent.activity.batches):
        lines.append(f"In no figure, since the client gave no tokens: {format_count(job_count, 'job')}.")
    return lines


def describe_coverage(audit: AuditResult) -> list[str]:
    """Lines that state which work was judged, and which input was skipped."""
    if audit.root:
        lines = _describe_timeline(audit.timelines[audit.root])
    else:
        lines = ["Each project is judged by its own policy."]
        if count := sum(timeline.is_default for timeline in audit.timelines.values()):
            lines[0] += f" The default policy stands in for {format_count(count, 'project')} with none."
    if count := sum(not finding.is_judged for finding in audit.findings):
        lines.append(f"Counted, but not judged, as they started outside that period: {format_count(count, 'agent')}.")
    reasons = [reason for reason in SkipReason if audit.skipped.get(reason)]
    if counts := [format_count(audit.skipped[reason], reason.name.lower().replace("_", " ")) for reason in reasons]:
        lines.append(f"Skipped: {', '.join(counts)}.")
    return lines


def _describe_timeline(timeline: PolicyTimeline) -> list[str]:
    if not (changes := timeline.changes):
        return [f"Judged only in other worktrees: {NO_POLICY_BASIS}."]
    if timeline.is_default:
        return [f"Judged: {changes[0].basis}."]
    exception = ", but not while there was no policy" if timeline.list_gaps() else ""
    lines = [f"Judged from {format_time(changes[0].time)}, {escape_unprintable(changes[0].basis)}{exception}."]
    if len(changes) > 1:
        count, last_time = format_count(len(changes) - 1, "time"), format_time(changes[-1].time)
        lines.append(f"The policy changed {count}, last on {last_time}. Work is judged by the policy of its time.")
    return lines

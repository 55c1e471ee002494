"""Render an audit as JSON, as CSV with one row per agent, or as a self-contained HTML page without scripts."""

import csv
import io
import os
from collections import Counter

import msgspec
from msgspec.structs import asdict, astuple

from maestro_gen.audit.evaluation.model import AgentFinding, AuditedAgent, AuditResult, sum_costs, sum_usage
from maestro_gen.audit.history.timeline import MIN_TIME, PolicyTimeline
from maestro_gen.audit.transcripts.json_lines import SkipReason
from maestro_gen.execution.prices import to_dollars
lazy from maestro_gen.compiler.targets.templates import create_environment

from . import cost_tables, summary
from .summary import CostSummary, describe_agent, escape_unprintable, format_cost, format_time

_MAX_HTML_ROWS = 20
_MAX_HTML_DAYS = 90
_CSV_COLUMNS = (
    *("project", "client", "id", "kind", "role", "label", "ticket", "started", "tier", "models", "violation"),
    *("input", "output", "cacheRead", "cacheWrite", "cost", "saved", "wasted", "unpriced", "transcript"),
)


def render_json(audit: AuditResult) -> bytes:
    tokens = {row.name: sum(astuple(row.usage)) for row in cost_tables.build_cost_table(audit, "delegated").rows}
    models = sorted(cost_tables.group_batches(audit, "model").items())
    report = {
        "cost": _serialize_costs(audit.findings),
        "models": {model: _serialize_usage(group) for model, group in models},
        "agents": list(map(_serialize_finding, audit.findings)),
        "violations": [asdict(violation) | _serialize_identity(agent) for agent, violation in audit.violations],
        "delegatedShare": {tier: count / (sum(tokens.values()) or 1) for tier, count in tokens.items()},
        "judged": _serialize_timeline(audit.timelines[audit.root]) if audit.root else None,
        "projects": [_serialize_project(audit, root) for root in audit.timelines],
        "skipped": {reason: audit.skipped.get(reason, 0) for reason in SkipReason},
        "searched": list(map(_to_valid_unicode, audit.searched_paths)),
    }
    return msgspec.json.format(msgspec.json.encode(report)) + b"\n"


def _serialize_costs(findings: list[AgentFinding]) -> dict[str, object]:
    costs = CostSummary.from_findings(findings)
    amounts = {"total": costs.total or 0, "saved": costs.saved, "wasted": costs.wasted}
    return {**{key: to_dollars(amount) for key, amount in amounts.items()}, "unpriced": costs.unpriced_models}


def _serialize_usage(group: cost_tables.BatchGroup) -> dict[str, object]:
    batches = [batch for _, batch in group]
    return {**msgspec.to_builtins(sum_usage(batches)), "cost": _to_optional_dollars(sum_costs(batches))}


def _serialize_project(audit: AuditResult, root: str) -> dict[str, object]:
    costs = _serialize_costs([finding for finding in audit.findings if finding.project_root == root])
    return {"root": _to_valid_unicode(root), "cost": costs, "judged": _serialize_timeline(audit.timelines[root])}


def _serialize_timeline(timeline: PolicyTimeline) -> dict[str, object]:
    changes = [change for change in timeline.changes if change.rules]
    policies = [{"from": None if change.time == MIN_TIME else change.time, "basis": change.basis} for change in changes]
    first = policies[0] if policies else {"from": None, "basis": summary.NO_POLICY_BASIS}
    return {**first, "except": timeline.list_gaps(), "policies": policies}


def _serialize_identity(agent: AuditedAgent) -> dict[str, object]:
    return {
        "id": _to_valid_unicode(agent.id),
        "client": agent.client,
        "role": agent.role,
        "label": agent.label,
        "ticket": agent.ticket,
        "transcript": _to_valid_unicode(agent.transcript),
    }


def _serialize_finding(finding: AgentFinding) -> dict[str, object]:
    agent, batches = finding.agent, finding.agent.activity.batches
    return _serialize_identity(agent) | {
        "kind": agent.kind,
        "started": agent.start_time,
        "tier": finding.tier,
        "named": agent.dispatch.named_model if agent.dispatch else None,
        "models": list(dict.fromkeys(batch.model for batch in batches)),
        "tokens": sum_usage(batches),
        "cost": _to_optional_dollars(sum_costs(batches)),
        "saved": to_dollars(finding.saved),
        "wasted": to_dollars(finding.wasted),
        "judged": finding.is_judged,
        "project": _to_valid_unicode(finding.project_root),
    }


def _to_optional_dollars(picodollars: int | None) -> float | None:
    return None if picodollars is None else to_dollars(picodollars)


def _to_valid_unicode(path: str) -> str:
    """JSON can't represent a file name that is not UTF-8."""
    return os.fsencode(path).decode(errors="replace")


def render_csv(audit: AuditResult) -> bytes:
    output = io.StringIO()
    # Every cell is quoted, since some spreadsheets also split at semicolons.
    csv.writer(output, quoting=csv.QUOTE_ALL).writerows([_CSV_COLUMNS, *map(_build_csv_row, audit.findings)])
    return output.getvalue().encode("utf-8-sig")  # without a byte order mark, Excel guesses another encoding


def _build_csv_row(finding: AgentFinding) -> list[object]:
    agent, costs, usage = finding.agent, CostSummary.from_findings([finding]), sum_usage(finding.agent.activity.batches)
    identity = (finding.project_root, agent.client, agent.id, agent.kind, agent.role, agent.label, agent.ticket or "")
    models = " ".join(sorted({batch.model for batch in agent.activity.batches}))
    return [
        *map(_escape_cell, (*identity, format_time(agent.start_time), finding.tier, models)),
        finding.violation.kind if finding.violation else "",
        *(usage.input, usage.output, usage.cache_read, usage.cache_write),
        *("" if cost is None else f"{to_dollars(cost):.6f}" for cost in (costs.total, costs.saved, costs.wasted)),
        *map(_escape_cell, (" ".join(costs.unpriced_models), agent.transcript)),
    ]


def _escape_cell(text: str) -> str:
    """A spreadsheet evaluates a cell that starts with one of these characters, unless an apostrophe precedes it."""
    text = escape_unprintable(text)
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@\uff1d\uff0b\uff0d\uff20")) else text


def render_html(audit: AuditResult) -> bytes:
    filters = {item.__name__: item for item in (describe_agent, escape_unprintable, format_cost, format_time)}
    template = create_environment(**filters).get_template("audit.html.jinja")
    return template.render(
        project=os.path.basename(audit.root) if audit.root else "All projects",
        audit=audit,
        summary_lines=summary.describe_costs(audit) + summary.describe_coverage(audit),
        costs=CostSummary.from_findings(audit.findings),
        headings=cost_tables.HEADINGS,
        tables=cost_tables.build_default_tables(audit, _MAX_HTML_ROWS),
        daily_table=cost_tables.build_daily_table(audit, _MAX_HTML_DAYS),
        violations=audit.violations[::-1],
        kind_counts=Counter(violation.kind for _, violation in audit.violations),
    ).encode()

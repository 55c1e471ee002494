"""Group an audit's priced requests into the tables of the terminal and HTML reports."""

import os
from collections import Counter
from collections.abc import Callable
from datetime import date, timedelta

from msgspec import Struct

from maestro_gen.audit.evaluation.model import UNRANKED, AgentFinding, AuditResult, PricedBatch, sum_costs, sum_usage
from maestro_gen.execution.jobs.records import TokenUsage
from maestro_gen.portable.common.policy_rules import TIERS

from .summary import escape_unprintable, format_cost

type BatchGroup = list[tuple[AgentFinding, PricedBatch]]

HEADINGS = ("Cost", "Share", "Agents", "Input", "Output", "Cache read", "Cache write")
_TIER_ORDER = (*TIERS, UNRANKED)


class CostRow(Struct, frozen=True):
    name: str
    agent_count: int
    usage: TokenUsage
    cost: int | None  # None if all of its requests are unpriced
    tier_costs: dict[str, int]  # weakest tier first; empty for a row that aggregates others, which has no bar
    has_unpriced: bool


class CostTable(Struct, frozen=True):
    title: str
    rows: list[CostRow]

    @property
    def total_cost(self) -> int:
        return sum(row.cost or 0 for row in self.rows)

    @property
    def max_bar_cost(self) -> int:
        return max((sum(row.tier_costs.values()) for row in self.rows), default=0) or 1

    def format_share(self, row: CostRow) -> str:
        return "-" if row.cost is None or not self.total_cost else f"{row.cost / self.total_cost:.0%}"

    def format_cells(self, row: CostRow) -> list[str]:
        """One cell for each of HEADINGS."""
        cost, usage = format_cost(row.cost) + ("+" if row.has_unpriced and row.cost is not None else ""), row.usage
        tokens = map(_format_token_count, (usage.input, usage.output, usage.cache_read, usage.cache_write))
        return [cost, self.format_share(row), f"{row.agent_count:,}", *tokens]


def _format_token_count(count: int) -> str:
    for size, unit in ((10**9, "B"), (10**6, "M"), (10**3, "k")):
        if count >= max(size * 0.99995, 10_000):
            return f"{count / size:.1f}{unit}"
    return f"{count:,}"


def build_default_tables(audit: AuditResult, max_rows: int) -> dict[str, CostTable]:
    dimensions = ["delegated", "tier", *([] if audit.root else ["project"]), "role", "ticket", "client", "day"]
    return {dimension: build_cost_table(audit, dimension, max_rows) for dimension in dimensions}


def build_cost_table(audit: AuditResult, dimension: str, max_rows: int | None = None) -> CostTable:
    """Beyond `max_rows`, the cheapest rows or the oldest days are aggregated into one."""
    groups = group_batches(audit, dimension)
    if dimension in ("delegated", "tier"):
        title = "All work by tier" if dimension == "tier" else "Delegated work by tier"
        return CostTable(title, [_build_row(tier, groups[tier]) for tier in _TIER_ORDER if tier in groups])
    if dimension == "day":
        return CostTable("By day", _build_rows(sorted(groups.items(), reverse=True), max_rows, "earlier")[::-1])
    by_cost = sorted(groups.items(), key=lambda item: -sum(batch.cost or 0 for _, batch in item[1]))
    return CostTable(f"By {dimension}", _build_rows(by_cost, max_rows, "more"))


def build_daily_table(audit: AuditResult, max_days: int) -> CostTable:
    """The last `max_days` days up to the latest request, including days without requests."""
    groups = group_batches(audit, "day")
    last_day = date.fromisoformat(max(groups)) if groups else date.today()
    days = [(last_day - timedelta(offset)).isoformat() for offset in reversed(range(max_days))]
    rows = [_build_row(day, groups.get(day, [])) for day in days if groups and day >= min(groups)]
    return CostTable("Cost a day", rows)


def group_batches(audit: AuditResult, dimension: str) -> dict[str, BatchGroup]:
    # A project is named by its directory, or by its full path if that name is ambiguous.
    name_counts = Counter(map(os.path.basename, audit.timelines))
    names = {
        root: name if (name := os.path.basename(root)) and name_counts[name] == 1 else root for root in audit.timelines
    }
    key_functions: dict[str, Callable[[AgentFinding, PricedBatch], str | None]] = {
        "delegated": lambda finding, batch: None if finding.agent.kind == "main" else batch.tier,
        "tier": lambda _, batch: batch.tier,
        "day": lambda _, batch: date.fromtimestamp(batch.requests.start_time).isoformat(),
        "model": lambda _, batch: batch.model,
        "project": lambda finding, _: names[finding.project_root],
        "role": lambda finding, _: finding.agent.role,
        "client": lambda finding, _: finding.agent.client,
        "ticket": lambda finding, _: (
            f"{names[finding.project_root]} {ticket}" if (ticket := finding.agent.ticket) and not audit.root else ticket
        ),
    }
    groups: dict[str, BatchGroup] = {}
    for finding in audit.findings:
        for batch in finding.agent.activity.batches:
            if (key := key_functions[dimension](finding, batch)) is not None:
                groups.setdefault(key, []).append((finding, batch))
    return groups


def _build_rows(groups: list[tuple[str, BatchGroup]], max_rows: int | None, overflow_label: str) -> list[CostRow]:
    if max_rows is None or len(groups) <= max_rows:
        return [_build_row(name, group) for name, group in groups]
    overflow = groups[max_rows - 1 :]
    last_row = _build_row(f"({len(overflow):,} {overflow_label})", [item for _, group in overflow for item in group])
    last_row.tier_costs.clear()
    return [*(_build_row(name, group) for name, group in groups[: max_rows - 1]), last_row]


def _build_row(name: str, group: BatchGroup) -> CostRow:
    batches, agent_count = [batch for _, batch in group], len({id(finding) for finding, _ in group})
    costs = {tier: sum(batch.cost or 0 for batch in batches if batch.tier == tier) for tier in _TIER_ORDER}
    tier_costs = {tier: cost for tier, cost in costs.items() if cost}
    usage, has_unpriced = sum_usage(batches), any(batch.cost is None for batch in batches)
    return CostRow(escape_unprintable(name), agent_count, usage, sum_costs(batches), tier_costs, has_unpriced)

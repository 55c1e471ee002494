"""Compute the cost of jobs from their records, and enforce budget limits."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from maestro_gen.compiler.sources.board import normalize_name
from maestro_gen.compiler.sources.config import PriceOverride
from maestro_gen.execution.prices import PriceCalculator, to_dollars, to_picodollars
from maestro_gen.portable.common.policy_rules import TIERS
from maestro_gen.support import client_registry
from maestro_gen.support.diagnostics import Diagnostic, OperationError
from maestro_gen.support.layout import CONFIG_PATH

from .model import ExecutionTarget
from .records import JobRecord, TokenUsage, read_records

UNKNOWN_MODEL = "unknown"  # the model of a job whose client reported no tokens
type PriceOverrides = Mapping[str, PriceOverride]


class JobCost(Struct, frozen=True):
    usd: float = 0.0
    unpriced: tuple[str, ...] = ()  # models with no price, whose requests are not in `usd`

    @classmethod
    def from_amount(cls, usd: float | None, models: Iterable[str]) -> JobCost:
        return cls(unpriced=tuple(models) or (UNKNOWN_MODEL,)) if usd is None else cls(usd)

    def __add__(self, other: JobCost) -> JobCost:
        """Add in whole picodollars, as the audit does, so that a sum is the same in any order."""
        amount = to_picodollars(self.usd) + to_picodollars(other.usd)
        return JobCost(to_dollars(amount), tuple(sorted({*self.unpriced, *other.unpriced})))

    def __str__(self) -> str:
        if not self.unpriced:
            return format_dollars(self.usd)
        remainder = UNKNOWN_MODEL if UNKNOWN_MODEL in self.unpriced else "unpriced"
        return f"{format_dollars(self.usd)} + {remainder}" if self.usd else remainder

    @property
    def known_usd(self) -> float | None:
        return None if self.unpriced else self.usd


def format_dollars(amount: float) -> str:
    return f"${amount:.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"


def sum_costs(costs: Iterable[JobCost]) -> JobCost:
    return sum(costs, JobCost())


def read_ticket_costs(root: str, custom_prices: PriceOverrides) -> dict[str, JobCost]:
    """Map each normalized ticket id to the cost of its jobs, including the running and the killed ones."""
    prices, costs = PriceCalculator(custom_prices), defaultdict[str, JobCost](JobCost)
    for record in read_records(root):
        if record.ticket:
            costs[normalize_name(record.ticket)] += compute_record_cost(prices, record)
    return dict(costs)


def compute_record_cost(prices: PriceCalculator, record: JobRecord) -> JobCost:
    """Use `prices` only if `record` has no cost: it is from 0.1.0, or its model had no price at the time."""
    if record.uncounted:
        return JobCost(unpriced=(UNKNOWN_MODEL,))
    if record.cost is not None:
        return JobCost(record.cost)
    return compute_usage_cost(prices, record.usage, datetime.fromisoformat(record.started))


def compute_usage_cost(prices: PriceCalculator, usage: Mapping[str, TokenUsage], time: datetime) -> JobCost:
    """`usage` holds sums of requests, so the higher rates for one large request don't apply."""
    cost = JobCost()
    for model, tokens in usage.items():
        if tokens == TokenUsage():
            continue
        if schedule := prices.find_schedule(model):
            request = (time.timestamp(), tokens.input, tokens.output, tokens.cache_read, tokens.cache_write, 0, 0)
            cost += JobCost(to_dollars(replace(schedule, sizes=[]).calculate_total([request])))
        else:
            cost += JobCost(unpriced=(model,))
    return cost


class BudgetLimit(Struct, frozen=True):
    name: str  # the config key or the flag that sets it
    usd: float
    tickets: list[str]  # the ids of the tickets that share it


class OverBudgetError(OperationError):
    """A limit is reached, or can't be enforced because a cost is unknown."""


class CostBudget:
    def __init__(self, root: str, custom_prices: PriceOverrides, limits: Iterable[BudgetLimit] = ()) -> None:
        self.root, self.custom_prices, self.limits = root, custom_prices, list(limits)
        self.prices = PriceCalculator(custom_prices)

    def require_remaining_usd(self) -> float | None:
        """Return the amount that may still be spent, or None without `limits`. Raise OverBudgetError if it is 0."""
        costs = read_ticket_costs(self.root, self.custom_prices) if self.limits else {}
        remaining = []
        for limit in self.limits:
            spent = sum_costs(costs.get(normalize_name(ticket), JobCost()) for ticket in limit.tickets)
            if UNKNOWN_MODEL in spent.unpriced:
                message = f"a client gave no tokens for one of its jobs, so {limit.name} can't be enforced"
                fix = f"finish that ticket without {limit.name}"
                raise OverBudgetError(Diagnostic("unknown-job-cost", "budget", None, message, fix))
            self.require_prices(spent.unpriced)
            if spent.usd >= limit.usd:
                message = f"{spent} is spent, and {limit.name} is {format_dollars(limit.usd)}"
                raise OverBudgetError(Diagnostic("budget-exceeded", "budget", None, message, f"raise {limit.name}"))
            remaining.append(limit.usd - spent.usd)
        return min(remaining, default=None)

    def admit_targets(self, targets: Iterable[ExecutionTarget]) -> float | None:
        """Call `require_remaining_usd`, and require a price for each of `targets` that is no tier or alias."""
        for target in targets:
            aliases = client_registry.get_spec(target.runtime).default_ids.values()
            if target.model and target.model not in (*TIERS, *aliases):  # only the running client resolves those
                self.require_prices([target.model])
        return self.require_remaining_usd()

    def require_prices(self, models: Iterable[str]) -> None:
        for model in models if self.limits else ():
            if not self.prices.find_schedule(model):
                message = f"{model} has no price, so {self.limits[0].name} can't be enforced"
                fix = f'add "{model}" to `prices` in {CONFIG_PATH}'
                raise OverBudgetError(Diagnostic("unpriced-model", "budget", None, message, fix))

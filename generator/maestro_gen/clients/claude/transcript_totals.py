"""Find the requests that are in Claude Code's running totals but in no reply, such as compactions and titles."""

import math
from collections.abc import Iterator
from functools import cache
from operator import sub

from maestro_gen.audit.transcripts.usage_log import RequestBatch, RunningTotal, UsageLog
from maestro_gen.execution.prices import PriceCalculator, list_model_aliases

type _BatchWithCost = tuple[RequestBatch, int]
_ZERO_COUNTS = [0] * 6
_OUTPUT_INDEX = 1  # in `RequestBatch.totals`


@cache
def _normalize_model(model: str) -> str:
    """A total has the requested id, such as one with `[1m]`, and a reply has the id that answered."""
    return list_model_aliases(model)[-1]


def iter_unlogged_requests(
    prices: PriceCalculator, main_log: UsageLog, logs: list[UsageLog], is_fork: bool
) -> Iterator[tuple[RequestBatch, int | None]]:
    """Yield each total's excess over the conversation's `logs` and the earlier totals, with the client's cost."""
    batches = [batch for log in logs for batch in log.batches]
    for start_time in dict.fromkeys(total.start_time for total in main_log.totals):
        totals = [total for total in main_log.totals if total.start_time == start_time]
        # A fork's totals start from those of its source conversation, so its first total is only a baseline.
        baseline = totals[0] if is_fork or totals[0].is_continued else None
        unlogged: dict[str, list[_BatchWithCost]] = {}
        for total in totals:
            logged = _group_by_model(batches, start_time, _find_next_request_time(main_log, total.end_time))
            for batch, cost in _subtract_counted_requests(prices, total, logged, unlogged):
                if total is not baseline:
                    yield batch, cost if total.has_prices and cost > 0 else None


def _subtract_counted_requests(
    prices: PriceCalculator,
    total: RunningTotal,
    logged: dict[str, list[RequestBatch]],
    unlogged: dict[str, list[_BatchWithCost]],
) -> Iterator[_BatchWithCost]:
    """Yield `total` minus `logged` and `unlogged` for each normalized model id, and add the result to `unlogged`."""
    aliases: dict[str, list[str]] = {}
    for model in total.models:
        aliases.setdefault(_normalize_model(model), []).append(model)
    total_counts = {name: _sum_columns([total.models[model][0] for model in ids]) for name, ids in aliases.items()}
    logged_counts = {name: _sum_columns([batch.totals for batch in batches]) for name, batches in logged.items()}
    for name, counts in logged_counts.items():
        if counts[_OUTPUT_INDEX] > total_counts.get(name, _ZERO_COUNTS)[_OUTPUT_INDEX]:
            return  # a killed client wrote no total, or a gateway replied under other ids, so the counts don't match
    for name, ids in aliases.items():
        earlier = unlogged.setdefault(name, [])
        counts = _sum_columns([logged_counts.get(name, _ZERO_COUNTS), *(batch.totals for batch, _ in earlier)])
        uncached, output, read, write, hour, searches = map(sub, total_counts[name], counts, strict=True)
        if output <= 0:
            continue
        write = max(write + hour, 0)  # totals of older versions do not separate one-hour cache writes
        hour = min(max(hour, 0), write)
        sums = (total.end_time, max(uncached, 0), output, max(read, 0), write - hour, hour, max(searches, 0))
        model = logged[name][0].settings.model if name in logged else ids[0]
        cost = sum(total.models[alias][1] for alias in ids) - sum(earlier_cost for _, earlier_cost in earlier)
        cost -= sum(batch.calculate_cost(prices, model) or 0 for batch in logged.get(name, ()))
        earlier.append((RequestBatch.from_sums(model, sums), cost))
        yield earlier[-1]


def _sum_columns(rows: list[list[int]]) -> list[int]:
    return [sum(column) for column in zip(*rows, strict=True)]


def _find_next_request_time(main_log: UsageLog, time: float) -> float:
    """A background subagent may continue after the main agent's last line, but not after the next run starts."""
    batch = next((batch for batch in main_log.batches if batch.end_time > time), None)
    return min(row[0] for row in batch.rows if row[0] > time) if batch else math.inf


def _group_by_model(batches: list[RequestBatch], start: float, end: float) -> dict[str, list[RequestBatch]]:
    """The requests of `batches` in the interval [`start`, `end`), by normalized model id."""
    groups: dict[str, list[RequestBatch]] = {}
    for batch in (batch for batch in batches if start <= batch.end_time and batch.start_time < end):
        if batch.start_time < start or end <= batch.end_time:
            if not (rows := [row for row in batch.rows if start <= row[0] < end]):
                continue
            batch = RequestBatch.from_rows(batch.settings, rows)
        groups.setdefault(_normalize_model(batch.settings.model), []).append(batch)
    return groups

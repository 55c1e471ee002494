"""Price model requests by the config's `prices`, or else by the list prices that ship inside genai-prices.

Nothing is downloaded. The library's own calculation is too slow for a million requests, so each model's rates are
extracted once. Amounts are whole picodollars, so that a sum is exact in any order.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from typing import NamedTuple

from msgspec import Struct
lazy from genai_prices.data_snapshot import get_snapshot
lazy from genai_prices.types import ModelInfo, ModelPrice, StartDateConstraint, TieredPrices, TimeOfDateConstraint

lazy from maestro_gen.compiler.sources.config import PriceOverride

# One request: Unix time, then a count for each field of TokenRates. The counts are disjoint, as in ModelRequest.
type RequestRow = tuple[float, int, int, int, int, int, int]

_PICODOLLARS_PER_DOLLAR = 10**12
_SECONDS_PER_DAY = 86400
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FAST_CONTEXT = {"speed": "fast", "service_tier": "priority"}  # Anthropic's key, then OpenAI's and Google's
_BEDROCK_ID = re.compile(r"(?:[\w-]+\.)?anthropic\.(claude-.+?)(?:-v\d+(?::\d+)?)?")


class ModelRequest(Struct, frozen=True):
    """One request, never a sum, since some rates depend on the request's size. The token counts are disjoint."""

    model: str  # the id as the client writes it
    time: datetime
    input: int = 0  # excludes cache reads and writes
    output: int = 0  # includes reasoning
    cache_read: int = 0
    cache_write: int = 0  # with a five-minute lifetime, or the provider's only one
    cache_write_hour: int = 0
    searches: int = 0
    fast: bool = False


class TokenRates(NamedTuple):
    input: int
    output: int
    cache_read: int
    cache_write: int
    cache_write_hour: int
    search: int


class PriceSchedule(Struct, frozen=True):
    """One model's rates. A list of n boundaries divides its dimension of `rates` into n + 1 ranges."""

    rates: list[list[list[TokenRates]]]  # indexed by date, time of day and request size
    dates: list[int] = []  # Unix times at which a new price took effect
    hours: list[int] = []  # daily price changes, in seconds since midnight UTC
    sizes: list[int] = []  # a request with more input tokens than this pays the next rates on all of its tokens

    def calculate_total(self, requests: Iterable[RequestRow]) -> int:
        total = 0
        for timestamp, uncached, output, read, write, hour, searches in requests:
            by_hour = self.rates[bisect_right(self.dates, timestamp)]
            by_size = by_hour[bisect_right(self.hours, timestamp % _SECONDS_PER_DAY)]
            rates = by_size[bisect_left(self.sizes, uncached + read + write + hour)]
            total += uncached * rates.input + output * rates.output + searches * rates.search
            total += read * rates.cache_read + write * rates.cache_write + hour * rates.cache_write_hour
        return total

    def find_flat_rates(self, start_time: float, end_time: float, max_input: int) -> TokenRates | None:
        """The rates of all requests in the interval with up to `max_input` tokens, or None if they may differ."""
        date_index = bisect_right(self.dates, start_time)
        if self.hours or date_index != bisect_right(self.dates, end_time) or bisect_left(self.sizes, max_input):
            return None
        return self.rates[date_index][0][0]


class ListPriceCache(dict[tuple[str, bool], PriceSchedule | None]):
    """Schedules by model id and fast mode, looked up on first use. The value is None for an unlisted model."""

    def __missing__(self, key: tuple[str, bool]) -> PriceSchedule | None:
        return self.setdefault(key, _find_list_schedule(*key))


class PriceCalculator:
    def __init__(self, configured_prices: Mapping[str, PriceOverride], list_prices: ListPriceCache | None = None):
        self._configured_prices = {model.strip().lower(): price for model, price in configured_prices.items()}
        self._list_prices = ListPriceCache() if list_prices is None else list_prices

    def calculate_cost(self, request: ModelRequest) -> float | None:
        """The cost in US dollars, or None if the model has no price."""
        schedule = self.find_schedule(request.model, request.fast, has_searches=request.searches > 0)
        if schedule is None:
            return None
        counts = (request.input, request.output, request.cache_read, request.cache_write, request.cache_write_hour)
        return to_dollars(schedule.calculate_total([(request.time.timestamp(), *counts, request.searches)]))

    def find_schedule(self, model: str, fast: bool = False, *, has_searches: bool = False) -> PriceSchedule | None:
        """The config has no key for web searches, so with `has_searches` their rate comes from the list prices."""
        if (price := self.find_configured_price(model)) is None:
            return self._list_prices[model, fast]
        listed = self._list_prices[model, fast] if has_searches else None
        read = price.input if price.cache_read is None else price.cache_read
        write = price.input if price.cache_write is None else price.cache_write
        hour = write if price.cache_write_hour is None else price.cache_write_hour
        token_rates = map(_to_token_rate, (price.input, price.output, read, write, hour))
        return PriceSchedule([[[TokenRates._make([*token_rates, listed.rates[-1][0][0].search if listed else 0])]]])

    def find_configured_price(self, model: str) -> PriceOverride | None:
        aliases = list_model_aliases(model) if self._configured_prices else ()
        return next(filter(None, map(self._configured_prices.get, aliases)), None)


def to_dollars(picodollars: int) -> float:
    return picodollars / _PICODOLLARS_PER_DOLLAR


def to_picodollars(dollars: float) -> int:
    return round(dollars * _PICODOLLARS_PER_DOLLAR)


def _to_token_rate(dollars_per_million: float | Decimal) -> int:
    return round(dollars_per_million * (_PICODOLLARS_PER_DOLLAR // 10**6))


def list_model_aliases(model: str) -> list[str]:
    """The lowercase id, then the id after removing each affix in turn: `[1m]`, providers, a Bedrock region, a date."""
    aliases = [model.strip().lower()]
    aliases.append(re.sub(r"\[\w+\]$", "", aliases[-1]))
    while "/" in aliases[-1]:
        aliases.append(aliases[-1].partition("/")[2])
    if bedrock := _BEDROCK_ID.fullmatch(aliases[-1]):
        aliases.append(bedrock[1])
    aliases.append(re.sub(r"[-@](\d{8}|\d{4}-\d\d-\d\d)$", "", aliases[-1]))
    return list(dict.fromkeys(aliases))


def _find_list_schedule(model: str, fast: bool) -> PriceSchedule | None:
    for alias in list_model_aliases(model):
        if alias.endswith("]"):
            continue
        # Without a provider id, the library uses the model's vendor.
        provider_id, name = alias.split("/", 1) if "/" in alias else (_BEDROCK_ID.fullmatch(alias) and "aws", alias)
        try:
            provider, info = get_snapshot().find_provider_model(name, None, provider_id, None)
        except LookupError:
            continue
        # A reseller that falls back to the vendor's entry does not offer the vendor's fast mode.
        return _build_schedule(info, _FAST_CONTEXT if fast and any(info is own for own in provider.models) else None)
    return None


def _build_schedule(info: ModelInfo, context: dict[str, str] | None) -> PriceSchedule | None:
    constraints = [price.constraint for price in info.prices] if isinstance(info.prices, list) else []
    constraints += [variant.constraint for variant in info.price_variants or () if context]
    start_dates = [constraint.start_date for constraint in constraints if isinstance(constraint, StartDateConstraint)]
    dates = sorted({(start_date - _EPOCH.date()).days * _SECONDS_PER_DAY for start_date in start_dates})
    windows = [constraint for constraint in constraints if isinstance(constraint, TimeOfDateConstraint)]
    hours = sorted({_to_seconds_of_day(bound) for window in windows for bound in (window.start_time, window.end_time)})
    prices = [
        [info.get_prices(_EPOCH + timedelta(seconds=date + hour), context) for hour in (0, *hours)]
        for date in (0, *dates)
    ]
    all_prices = [price for day in prices for price in day]
    if any(price.input_mtok is None or price.output_mtok is None or price.requests_kcount for price in all_prices):
        return None  # not billed by tokens alone
    tiered_rates = [rate for price in all_prices for rate in vars(price).values() if isinstance(rate, TieredPrices)]
    sizes = sorted({tier.start for rate in tiered_rates for tier in rate.tiers})
    rates = [[[_extract_rates(price, size) for size in (-1, *sizes)] for price in day] for day in prices]
    return PriceSchedule(rates, dates, hours, sizes)


def _to_seconds_of_day(clock_time: time) -> int:
    return int(datetime.combine(_EPOCH, clock_time, clock_time.tzinfo or UTC).timestamp()) % _SECONDS_PER_DAY


def _extract_rates(price: ModelPrice, threshold: int) -> TokenRates:
    """The rates of a request with `threshold` + 1 input tokens."""

    def get_rate(listed: Decimal | TieredPrices | None, default: int = 0) -> int:
        if isinstance(listed, TieredPrices):
            listed = next((tier.price for tier in reversed(listed.tiers) if tier.start <= threshold), listed.base)
        return default if listed is None else _to_token_rate(listed)

    uncached, output = get_rate(price.input_mtok), get_rate(price.output_mtok)
    read, write = get_rate(price.cache_read_mtok, uncached), get_rate(price.cache_write_mtok, uncached)
    search = get_rate(price.web_searches_kcount) * 1000  # listed per thousand, not per million
    return TokenRates(uncached, output, read, write, get_rate(price.cache_write_1h_mtok, write), search)

"""The price of one request."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from genai_prices import Usage, calc_price
from genai_prices.data import providers
from hypothesis import given, settings
from hypothesis import strategies as st

from maestro_gen.compiler.sources.config import PriceOverride
from maestro_gen.execution.jobs.costs import JobCost, sum_costs
from maestro_gen.execution.prices import ModelRequest, PriceCalculator

NOW = datetime(2026, 12, 20, 12, tzinfo=UTC)
PROVIDER_IDS = ("anthropic", "openai", "google", "deepseek", "aws")
MODELS = [(p.id, model.id) for p in providers if p.id in PROVIDER_IDS for model in p.models if model.is_match(model.id)]
LIST_PRICES = PriceCalculator({})


def calculate_cost(model, prices=LIST_PRICES, **counts):
    return prices.calculate_cost(ModelRequest(model, NOW, **counts))


def calculate_with_library(provider, request):
    written = request.cache_write + request.cache_write_hour
    usage = Usage(
        input_tokens=request.input + request.cache_read + written,
        output_tokens=request.output,
        cache_read_tokens=request.cache_read,
        cache_write_tokens=written,
        cache_write_1h_tokens=request.cache_write_hour,
        web_searches=request.searches,
    )
    context = {"speed": "fast", "service_tier": "priority"} if request.fast else None
    name = request.model.partition("/")[2]
    return calc_price(usage, name, provider_id=provider, genai_request_timestamp=request.time, price_context=context)


TOKENS = st.sampled_from([0, 0, 1, 200_000, 272_000]) | st.integers(0, 400_000)
HALF_HOURS = st.integers(0, 48 * 900).map(lambda count: NOW - timedelta(minutes=30 * count))


@settings(max_examples=1000)
@given(st.sampled_from(MODELS), HALF_HOURS, st.tuples(*[TOKENS] * 5), st.integers(0, 3), st.booleans())
def test_cost_any_request_equals_library_price(model, time, tokens, searches, fast):
    request = ModelRequest("/".join(model), time, *tokens, searches, fast)
    expected = calculate_with_library(model[0], request)
    if expected.model_price.input_mtok is None or expected.model_price.output_mtok is None:
        assert LIST_PRICES.calculate_cost(request) is None
    else:
        assert LIST_PRICES.calculate_cost(request) == pytest.approx(float(expected.total_price), rel=1e-5)


@pytest.mark.parametrize("model", ["claude-opus-4-6", "deepseek-chat", "deepseek-v4-pro"])
def test_cost_at_price_boundary_equals_library_price(model):
    provider = "anthropic" if "claude" in model else "deepseek"
    boundaries = [datetime(2026, 3, 12, tzinfo=UTC) + timedelta(minutes=30 * count) for count in range(96)]
    times = [edge - timedelta(seconds=before) for edge in [*boundaries, NOW] for before in (0, 1)]
    requests = [ModelRequest(f"{provider}/{model}", time, input=300_000) for time in times]
    expected = [float(calculate_with_library(provider, request).total_price) for request in requests]
    assert len(set(expected)) > 1
    assert list(map(LIST_PRICES.calculate_cost, requests)) == pytest.approx(expected)


@pytest.mark.parametrize(
    "model, dollars",
    [
        ("claude-opus-5-6", 0.4),
        ("Claude-Opus-5-6[1m]", 0.4),
        ("anthropic/claude-opus-5-6", 0.4),
        ("our-gateway/claude-opus-5-6", 0.4),
        ("claude-fable-5@20260601", 1.0),
        ("global.anthropic.claude-opus-5-6[1m]", 0.4),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", 0.33),
        ("arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-sonnet-4-5-20250929-v1:0", 0.33),
        ("openrouter/anthropic/claude-sonnet-4.5", 0.3),
        ("gpt-5.5", 0.5),
    ],
)
def test_cost_client_model_id_variants_are_priced(model, dollars):
    assert calculate_cost(model, input=100_000) == pytest.approx(dollars)


@pytest.mark.parametrize("model", ["", "opus", "our-model", "claude-opus-99", "openai/", "text-embedding-3-small"])
def test_cost_unlisted_model_is_none(model):
    assert calculate_cost(model, input=1000, output=1000) is None


def test_cost_fast_mode_and_one_hour_writes_are_higher():
    assert calculate_cost("claude-opus-5-6", output=1000, fast=True) > calculate_cost("claude-opus-5-6", output=1000)
    assert calculate_cost("claude-opus-5-6", cache_write=10**6) == 5
    assert calculate_cost("claude-opus-5-6", cache_write_hour=10**6) == 8


def test_cost_configured_price_overrides_list_price():
    configured = PriceCalculator(
        {"Claude-Opus-5-6": PriceOverride(1, 2, cache_read=0), "ours": PriceOverride(1, 2, cache_write=3)}
    )
    assert (
        calculate_cost("us.anthropic.claude-opus-5-6[1m]", configured, input=10**6, output=10**6, cache_read=10**6) == 3
    )
    assert calculate_cost("claude-opus-5-6", configured, searches=100) == 1
    assert calculate_cost("ours", configured, cache_read=10**6, cache_write_hour=10**6) == 4
    assert calculate_cost("claude-opus-5", configured, input=10**6) == 5


def test_calculator_construction_does_not_import_library():
    code = (
        "import sys, maestro_gen.execution.prices as p; p.PriceCalculator({}); sys.exit('genai_prices' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_job_costs_sum_exactly():
    assert sum_costs([JobCost(0.1), JobCost(0.2)]) == JobCost(0.3)
    assert sum_costs([JobCost(2.8e-9)] * 1000) == JobCost(2.8e-6)  # a cached token of a cheap model

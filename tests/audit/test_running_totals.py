"""Claude Code's own requests, such as compactions, which are in its running totals and in no reply."""

import json
import os
from datetime import UTC, datetime

import pytest
from pytest import approx

from harness.claude import make_agent_call

ONE_HOUR_CACHE_USAGE = {"cache_creation_input_tokens": 30_000, "cache_creation": {"ephemeral_1h_input_tokens": 20_000}}


def run_session(claude, *args, model="opus", **options):
    result = json.loads(claude.run(args=("--model", model, *args), **options).stdout)
    return result["session_id"], result["total_cost_usd"]


def get_total_cost(project, *args):
    return project.run_json("audit", *args)["cost"]["total"]


@pytest.mark.parametrize(
    ("model", "usage"),
    [("opus[1m]", ONE_HOUR_CACHE_USAGE), ("haiku", {"cache_read_input_tokens": 120_000})],
    ids=["one-hour writes", "large requests"],
)
def test_total_compacted_conversation_equals_client_total(project, claude, model, usage):
    claude.usage = usage
    session, first = run_session(claude, model=model, main=[[make_agent_call("one")]])
    _, compacted = run_session(claude, "--resume", session, model=model, prompt="/compact")
    assert get_total_cost(project) == approx(compacted) and compacted > first

    _, last = run_session(claude, "--resume", session, model=model, main=[[make_agent_call("two")]])
    report = project.run_json("audit", "--check")
    assert report["cost"]["total"] == approx(last)
    assert sum(item["output"] for item in report["models"].values()) == 50 * len(claude.requests)

    project.configure(prices={name: {"input": 0, "output": 1000} for name in report["models"]})
    assert get_total_cost(project) == approx(0.05 * len(claude.requests))


def test_total_forked_conversation_excludes_baseline(project, claude):
    session, _ = run_session(claude, main=[[make_agent_call("one")]])
    _, before = run_session(claude, "--resume", session, prompt="/compact")
    since = datetime.now(UTC).isoformat()
    fork, _ = run_session(claude, "--resume", session, "--fork-session")
    _, after = run_session(claude, "--resume", fork, prompt="/compact")

    assert get_total_cost(project) == approx(after)
    assert get_total_cost(project, "--since", since) == approx(after - before)


def test_total_old_subagent_is_not_added_to_main_agent(project, claude):
    run_session(claude, main=[[make_agent_call("one")]])
    (path,) = project.home.glob(".claude/projects/*/*/subagents/*.jsonl")
    os.utime(path, (1, 1))
    main, _ = project.run_json("audit", "--since", "1d")["agents"]

    assert main["tokens"]["output"] == 100


def test_total_gateway_model_id_is_counted_once(project, claude):
    claude.answers_as = "claude-sonnet-5-6"
    run_session(claude, model="our-gateways-name")

    assert {name: item["output"] for name, item in project.run_json("audit")["models"].items()} == {
        claude.answers_as: 50
    }

"""What the work cost, what delegating saved and what violations wasted."""

import json

import pytest
from pytest import approx

from harness import codex as cx
from harness.claude import ClaudeDriver, make_agent_call, make_text, make_tool_call, make_workflow_call
from maestro_gen.clients.claude.transcripts import TIER_MODELS

CLAUDE_ARGS = ("--model", "opus", "--allowedTools", "Workflow")
# One scripted reply in Claude Code, at list prices: 100 input, 50 output, 1,000 read and 10 written.
HAIKU, SONNET, OPUS, FABLE = 46.25e-6, 825e-6, 1650e-6, 3100e-6
ONE_HOUR_CACHE_USAGE = {
    "cache_creation_input_tokens": 30_000,
    "cache_creation": {"ephemeral_1h_input_tokens": 20_000, "ephemeral_5m_input_tokens": 10_000},
}


def configure_and_regen(project, **keys):
    project.configure(**keys)
    project.run_maestro("regen")


@pytest.mark.parametrize(
    "usage",
    [
        ONE_HOUR_CACHE_USAGE,
        ONE_HOUR_CACHE_USAGE | {"cache_read_input_tokens": 120_000},
        ONE_HOUR_CACHE_USAGE | {"speed": "fast"},
        {"server_tool_use": {"web_search_requests": 2}},
    ],
    ids=["one-hour writes", "large requests", "fast mode", "searches"],
)
def test_cost_claude_usage_variants_equal_client_total(project, claude, usage):
    claude.usage = usage
    result = claude.run(
        [
            [make_text("first"), make_agent_call("outer"), make_agent_call("lint", subagent_type="lint-fixer")],
            [make_agent_call("forked", subagent_type="fork", model="opus")],
            [make_workflow_call("await agent('@@one', {model: 'haiku'}); await agent('@@two', {model: 'fable'})")],
        ],
        subs={"outer": [[make_agent_call("inner", model="haiku")]]},
        args=CLAUDE_ARGS,
    )
    report = project.run_json("audit")

    assert {item["kind"] for item in report["agents"]} == {"main", "subagent", "fork", "workflow"}
    assert report["cost"]["total"] == approx(json.loads(result.stdout)["total_cost_usd"])
    assert report["cost"]["total"] == approx(sum(item["cost"] for item in report["agents"]))


def test_saved_nested_dispatches_use_each_caller_model(project, claude):
    workflow_call = make_workflow_call("await agent('@@flow', {label: 'flow', model: 'haiku'})")
    calls = [make_agent_call("outer"), make_agent_call("dearer", model="fable")]
    claude.run([calls, [workflow_call]], {"outer": [[make_agent_call("inner", model="haiku")]]}, args=CLAUDE_ARGS)
    report = project.run_json("audit")
    saved = {"": 0, "outer": 2 * (OPUS - SONNET), "inner": SONNET - HAIKU, "flow": OPUS - HAIKU, "dearer": OPUS - FABLE}

    assert {item["label"]: item["saved"] for item in report["agents"]} == approx(saved)
    assert (report["cost"]["saved"], report["cost"]["wasted"]) == (approx(sum(saved.values())), 0)
    assert set(report["models"]) == set(TIER_MODELS.values())


def test_headline_before_init_states_inheritance_cost(empty_project):
    claude = ClaudeDriver(empty_project.root, empty_project.home)
    claude.usage = {"input_tokens": 100_100}
    claude.run([[make_agent_call("one"), make_agent_call("two"), make_agent_call("chosen", model="opus")]])
    claude.server.shutdown()
    stdout = empty_project.run_maestro("audit").stdout

    assert stdout.startswith("Inherited models have cost you an estimated $0.40: 2 subagents ran on a stronger tier")
    assert stdout.count("list prices") == 1


def test_wasted_above_ceiling_is_difference_to_ceiling(unguarded_project, claude, list_violation_kinds):
    configure_and_regen(unguarded_project, model={"max": "sonnet"})
    unguarded_project.write_board({"id": "T-1", "model": "opus"})
    calls = [
        make_agent_call("above", model="fable"),
        make_agent_call("within", model="sonnet"),
        make_agent_call("T-1", model="opus"),
        make_agent_call("floored", description="area infra: a queue", model="opus"),
        make_agent_call("past", description="area infra: past its floor", model="fable"),
        make_agent_call("role", subagent_type="devops"),
        make_agent_call("low", description="area infra: too low", model="haiku"),
    ]
    claude.run(
        [calls],
        {"floored": [[make_tool_call("Write", file_path="infra/queue.tf", content="")]]},
        args=("--permission-mode", "acceptEdits"),
    )

    assert list_violation_kinds() == {
        "above": "ceiling",
        "area infra: past its floor": "ceiling",
        "area infra: too low": "floor",
    }
    assert unguarded_project.run_json("audit")["cost"]["wasted"] == approx(FABLE - SONNET + FABLE - OPUS)


def test_wasted_forbidden_tier_is_difference_to_allowed_tier(unguarded_project, claude, list_violation_kinds):
    configure_and_regen(unguarded_project, model={"forbid": ["fable"]})
    claude.run(
        [[make_agent_call("named", model="fable"), make_agent_call("heir", subagent_type="Explore")]],
        args=("--model", "opus"),
    )

    assert list_violation_kinds() == {"named": "forbidden", "heir": "inherited"}
    assert unguarded_project.run_json("audit")["cost"]["wasted"] == approx(FABLE - OPUS + OPUS - SONNET)


@pytest.mark.parametrize(("ids", "wasted"), [({}, 0), ({"sonnet": "gpt-6.2-sol"}, 1048e-6 - 262e-6)])
def test_wasted_codex_tier_is_repriced_only_with_model_id(project, codex, list_violation_kinds, ids, wasted):
    configure_and_regen(project, model={"max": "sonnet", "ids": {"codex": ids}})
    codex.run([cx.make_spawn_call(reasoning_effort="xhigh", fork_turns="none"), cx.wait_if_spawned])
    cost = project.run_json("audit")["cost"]

    assert list_violation_kinds() == {"job": "ceiling"}
    assert (cost["saved"], cost["wasted"]) == (0, approx(wasted))


def test_cost_codex_cheaper_model_saves_and_fast_mode_doubles(project, codex):
    codex.run(
        [cx.make_spawn_call(model="gpt-6.2-sol", reasoning_effort="medium", fork_turns="none"), cx.wait_if_spawned]
    )
    codex.run()
    codex.run(args=("-c", 'service_tier="fast"'))
    _, child, standard, fast = project.run_json("audit")["agents"]

    assert child["saved"] == approx(1048e-6 - 262e-6)
    assert (standard["cost"], fast["cost"]) == (approx(1048e-6), approx(2 * 1048e-6))


def test_cost_unknown_model_is_unpriced_until_configured(project, claude):
    claude.run(args=("--model", "our-model"))
    report, stdout = project.run_json("audit"), project.run_maestro("audit").stdout

    assert report["cost"] == {"total": 0, "saved": 0, "wasted": 0, "unpriced": ["our-model"]}
    assert report["models"]["our-model"]["cost"] is report["agents"][0]["cost"] is None
    assert "$" not in stdout and "Unpriced, so in no dollar figure: our-model." in stdout

    claude.run()
    assert "<$0.01+" in project.run_maestro("audit").stdout

    configure_and_regen(project, prices={"our-model": {"input": 1000, "output": 0}})
    assert project.run_json("audit")["cost"] == {"total": approx(1.11 + OPUS), "saved": 0, "wasted": 0, "unpriced": []}


def test_summary_unpriced_model_before_init_suggests_init(empty_project):
    claude = ClaudeDriver(empty_project.root, empty_project.home)
    claude.run(args=("--model", "our-model"))
    claude.server.shutdown()

    assert "our-model. Run `maestro init`, and add each to `prices`" in empty_project.run_maestro("audit").stdout

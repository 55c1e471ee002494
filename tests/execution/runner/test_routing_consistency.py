"""`explain`, `run --dry-run`, `delegate --dry-run`, POLICY.md and the guard give one answer."""

import json

from hypothesis import assume, given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from maestro_gen.cli.app import app
from maestro_gen.portable.common.policy_rules import TIERS

RANKS = {"gpt-big": "opus", "gpt-mini": "haiku", "deepseek-v4-pro": "sonnet"}
ROLES = {"backend": "backend-developer", "lint-fixer": "lint-fixer", "devops": "devops", "pe": "principal-engineer"}
tiers = st.sampled_from(TIERS)
models = tiers | st.sampled_from([*RANKS, "unranked-1", "claude-opus-5-6"])
runtimes = st.sampled_from(["claude", "codex", "hermes"])


def build_optional_keys(**keys):
    return st.fixed_dictionaries({}, optional=keys)


review_settings = build_optional_keys(runtime=runtimes, model=models)
configs = build_optional_keys(
    crossReview=build_optional_keys(dev=review_settings, reviewer=review_settings),
    delegate=st.sampled_from(
        [{"runtime": "hermes", "model": "deepseek-v4-pro"}, {"runtime": "codex", "model": "opus"}]
    ),
    roster=st.just(["qa", "devops"]),
)
tickets = build_optional_keys(
    area=st.sampled_from(["infra", "Backend"]),
    model=tiers | st.sampled_from(list(RANKS)),
    dev_runtime=runtimes,
    dev_model=models,
    reviewer_runtime=runtimes,
    reviewer_model=models,
)


def invoke_cli(*arguments):
    result = CliRunner().invoke(app, arguments)
    return json.loads(result.stdout) if "--json" in arguments and result.exit_code == 0 else result


def get_route(answer):
    return answer["tier"], answer["runtime"]


def get_guard_tier(project, role, description=""):
    """The tier that a dispatch gets in Claude Code; None if the guard points to `maestro delegate`."""
    result = project.send_hook_event("Agent", {"subagent_type": role, "description": description})
    if result.returncode:
        assert "maestro delegate" in result.stderr
        return None
    if result.stdout:
        return json.loads(result.stdout)["hookSpecificOutput"]["updatedInput"]["model"]
    return project.read(f".claude/agents/{role}.md").split("model: ")[1].split()[0]


def test_route_any_config_is_identical_across_commands(project, monkeypatch):
    monkeypatch.chdir(project.root)
    starter_project = project.read("maestro/config.json")

    @settings(max_examples=settings().max_examples * 2 // 5)
    @given(
        configs,
        build_optional_keys(default=tiers, floors=build_optional_keys(infra=tiers, backend=tiers)),
        tickets,
        st.sampled_from([*ROLES]),
    )
    def assert_routes_match(config, model, ticket, code):
        project.write("maestro/config.json", starter_project)
        project.configure(**config, model=model | {"ranks": RANKS})
        project.write_board({"id": "T-1", "agent_plan": [code], **ticket})
        assume(invoke_cli("regen").exit_code == 0)

        role = ROLES[code]
        role_route = invoke_cli("explain", "--role", role, "--json")
        assert get_route(invoke_cli("delegate", "go", "--role", role, "--dry-run", "--json")) == get_route(role_route)
        if (project / f".claude/agents/{role}.md").exists():
            row = next(line for line in project.read("maestro/POLICY.md").splitlines() if f"| [{role}]" in line)
            assert row.split(" | ")[2] == ("delegate" if role_route["delegate"] else role_route["tier"])
            assert get_guard_tier(project, role) == (None if role_route["delegate"] else role_route["tier"])

        answers = {name: invoke_cli("explain", "--role", name, "--ticket", "T-1", "--json") for name in (role, "qa")}
        plan = invoke_cli("run", "T-1", "--dry-run", "--json")
        assert isinstance(plan, dict) != any("refuses it" in str(answer["reasons"]) for answer in answers.values())
        for stage in plan["stages"] if isinstance(plan, dict) else ():
            name = stage["role"]
            assert get_route(stage) == get_route(answers[name])
            # A dispatch can't run another runtime's model, so it may differ where the stage runs on one.
            if stage["model"] in (None, *TIERS) and (project / f".claude/agents/{name}.md").exists():
                assert get_guard_tier(project, name, "T-1") == (None if answers[name]["delegate"] else stage["tier"])

    assert_routes_match()


def test_route_cross_review_id_of_other_runtime_uses_its_rank(project):
    project.configure(crossReview={"reviewer": {"runtime": "codex", "model": "gpt-5.5"}})
    project.write_board({"id": "T-1", "reviewer_runtime": "claude"})
    assert project.run_json("explain", "--role", "qa", "--ticket", "T-1")["model"] == "sonnet"
    assert project.run_json("run", "T-1", "--dry-run")["stages"][-1]["model"] == "sonnet"


def test_route_role_outside_roster_is_known_to_all_commands(project):
    project.configure(roster=["qa"])
    answer = project.run_json("explain", "--role", "devops")
    assert answer["tier"] == project.run_json("delegate", "go", "--role", "devops", "--dry-run")["tier"] == "opus"
    assert "the roster leaves devops out" in answer["reasons"][-1]

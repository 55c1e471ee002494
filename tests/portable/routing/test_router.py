import pytest
from hypothesis import given
from hypothesis import strategies as st

from maestro_gen.compiler.sources.config import MaestroConfig
from maestro_gen.portable.common.policy_rules import GENERAL_ROLE, TIERS, PolicyRules, RoutingRole
from maestro_gen.portable.routing.router import resolve_route

HERMES = {"runtime": "hermes", "provider": "deepseek", "model": "deepseek-v4-pro"}
tiers = st.sampled_from(TIERS)
optional_tiers = st.none() | tiers
areas = st.sampled_from([None, "a", "b"])


def build_rules(**changes):
    return PolicyRules(MaestroConfig().compile_policy() | {"floors": {"infra": "opus"}} | changes)


@given(
    default=tiers,
    floors=st.dictionaries(st.sampled_from("ab"), tiers),
    role=st.builds(RoutingRole, st.just("r"), st.sampled_from(["plan", "build", "gate"]), optional_tiers, areas),
    named=optional_tiers,
    ticket=st.none() | st.fixed_dictionaries({"id": st.just("T-1"), "model": optional_tiers, "area": areas}),
)
def test_route_any_input_gives_strongest_of_choice_and_floors(default, floors, role, named, ticket):
    chosen = [tier for tier in (named, ticket and (ticket["model"] or default)) if tier] or [role.model or default]
    lowest = [floors[area] for area in (role.area, ticket and ticket["area"]) if area in floors]
    lowest += {"build": [], "plan": [role.model or default], "gate": [role.model or default, "sonnet"]}[role.stage]
    result = resolve_route(build_rules(default=default, floors=floors), role, named, ticket)
    assert result.tier == max(chosen + lowest, key=TIERS.index)
    assert result.reasons


@given(
    ceiling=optional_tiers,
    floors=st.dictionaries(st.sampled_from("ab"), tiers),
    role=st.builds(
        RoutingRole, st.just("r"), st.sampled_from(["plan", "build", "gate"]), optional_tiers, areas, optional_tiers
    ),
    named=optional_tiers,
    ticket=st.none() | st.fixed_dictionaries({"id": st.just("T-1"), "model": optional_tiers, "area": areas}),
)
def test_route_ceiling_is_exceeded_only_by_floors_and_ticket_tier(ceiling, floors, role, named, ticket):
    policy = build_rules(floors=floors, max=ceiling)
    result, rank = resolve_route(policy, role, named, ticket), policy.get_rank
    lowest = min(filter(None, (ceiling, role.ceiling, "fable")), key=rank)
    most = max(rank(lowest), rank(result.floor), rank(ticket and ticket["model"]))
    assert bool(result.ceiling_violation) == (rank(named) > most)
    assert result.ceiling_violation or rank(result.floor) <= rank(result.tier) <= most


@given(forbid=st.sets(tiers, max_size=3), stage=st.sampled_from(["plan", "build", "gate", None]), on_ticket=tiers)
def test_route_forbidden_tier_is_never_selected(forbid, stage, on_ticket):
    default = next(tier for tier in TIERS if tier not in forbid)
    policy = build_rules(default=default, forbid=list(forbid), floors={})
    assert resolve_route(policy, RoutingRole("r", stage), None, {"id": "T-1", "model": on_ticket}).tier not in forbid


@pytest.mark.parametrize("model", ["opus[1m]", "claude-opus-5-6[1m]", "us.anthropic.claude-opus-5-6-v1:0"])
def test_route_model_id_meeting_floor_is_unchanged(model):
    result = resolve_route(build_rules(), RoutingRole("devops", "build", area="infra"), model)
    assert (result.model, result.tier) == (model, "opus")


def test_get_tier_ranked_id_ignores_tier_in_name():
    assert build_rules(ranks={"Fake-Opus": "haiku"}).get_tier("fake-opus") == "haiku"


def test_route_id_ranked_as_forbidden_tier_is_allowed():
    result = resolve_route(
        build_rules(default="haiku", forbid=["sonnet"], ranks={"big": "sonnet"}), GENERAL_ROLE, "big"
    )
    assert (result.model, result.forbidden_model) == ("big", None)


@pytest.mark.parametrize(
    ("stage", "ticket", "model"),
    [
        ("build", {}, "haiku"),
        ("gate", {}, "fable"),
        ("plan", {}, "sonnet"),
        ("build", {"model": "opus"}, "opus"),
        ("gate", {"model": "opus"}, "opus"),
        ("build", {"model": "opus", "dev_model": "Sonnet", "reviewer_model": "fable"}, "sonnet"),
        ("gate", {"model": "fable", "reviewer_model": "gpt-5.5"}, "gpt-5.5"),
    ],
)
def test_route_cross_review_applies_only_without_ticket_model(stage, ticket, model):
    policy = build_rules(crossReview={"dev": "haiku", "reviewer": "fable"})
    assert resolve_route(policy, RoutingRole("r", stage), None, {"id": "T-1", **ticket}).model == model


def test_route_native_with_foreign_id_uses_ticket_tier():
    ticket = {"id": "T-1", "model": "opus", "dev_model": "gpt-5.5"}
    assert resolve_route(build_rules(), GENERAL_ROLE, None, ticket, native=True).model == "opus"


@pytest.mark.parametrize(
    ("role", "named", "ticket", "runs_on"),
    [
        (GENERAL_ROLE, None, None, "deepseek-v4-pro"),
        (RoutingRole("b", "build"), None, {}, "deepseek-v4-pro"),
        (RoutingRole("b", "build"), None, {"model": "sonnet"}, "deepseek-v4-pro"),
        (RoutingRole("b", "build"), "opus", {"model": "sonnet"}, "opus"),
        (RoutingRole("b", "build"), None, {"model": "haiku"}, "haiku"),
        (RoutingRole("b", "build"), None, {"area": "infra"}, "opus"),
        (RoutingRole("b", "build"), None, {"dev_runtime": "codex"}, "haiku"),
        (RoutingRole("lint", "build", "haiku"), None, None, "haiku"),
        (RoutingRole("Explore"), None, None, "haiku"),
        (RoutingRole("devops", "build", area="infra"), None, None, "opus"),
        (RoutingRole("qa", "gate"), None, None, "opus"),
    ],
)
def test_route_build_without_allowed_tier_is_delegated(role, named, ticket, runs_on):
    policy = build_rules(default="haiku", forbid=["sonnet"], ranks={"deepseek-v4-pro": "sonnet"}, delegate=HERMES)
    result = resolve_route(policy, role, named, None if ticket is None else {"id": "T-1", **ticket})
    assert (result.model, result.delegated) == (runs_on, runs_on == "deepseek-v4-pro")

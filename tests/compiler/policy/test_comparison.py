"""Policy comparison: which changes loosen, and which tighten."""

import itertools
import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from maestro_gen.compiler.policy.comparison import compare_snapshots
from maestro_gen.compiler.policy.snapshot import read_policy_snapshot
from maestro_gen.portable.common.policy_rules import GENERAL_ROLE, TIERS
from maestro_gen.portable.routing.router import resolve_route
from maestro_gen.portable.rules.path_patterns import find_denying_pattern, find_floored_areas, matches_patterns
from maestro_gen.portable.rules.write_access import get_policy_floor, meets_floor
from maestro_gen.support.diagnostics import InputError
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.filesystem.pattern_coverage import find_uncovered_path

BASE = {
    "project.areas": ["infra", "db", "web"],
    "project.paths.infra": ["infra/**", "*.tf"],
    "model.floors.infra": "opus",
    "qa.stage": "gate",
    "qa.disallowedTools": "Edit, Write",
    "dev.stage": "build",
    "RUL-1": "Keep to it.|advisory: by review",
}


def build_snapshot(overrides):
    """`overrides` has dotted keys of config.json and of the roles qa and dev, and rulings as `text|mechanism`."""
    config, files = {}, {}
    for key, value in (BASE | overrides).items():
        *sections, last = key.split(".")
        if value is None:
            continue
        if key.startswith("RUL"):
            text, *items = value.split("|", 1)
            status, _, text = text.partition("\n") if text.startswith(("Status", "SUPERSEDED")) else ("", "", text)
            enforcement = "".join(f"- {item}\n" for item in items)
            files[f"rulings/{key}.md"] = (
                f"# {key} — a rule\n\n{status}\n\n## Ruling\n\n{text}\n\n## Enforcement\n\n{enforcement}"
            )
        else:
            parent = config
            for section in sections:
                parent = parent.setdefault(section, {})
            parent[last] = value
    for name in ("qa", "dev"):
        if fields := config.pop(name, None):
            prompt = fields.pop("prompt", "Work.")
            front_matter = "".join(f"{key}: {value}\n" for key, value in fields.items())
            files[f"agents/{name}.md"] = f"---\nname: {name}\ndescription: A role.\n{front_matter}---\n{prompt}\n"
    with tempfile.TemporaryDirectory() as root:
        for path, text in (files | {"config.json": json.dumps(config)}).items():
            Path(root, "maestro", path).parent.mkdir(parents=True, exist_ok=True)
            Path(root, "maestro", path).write_text(text)
        return read_policy_snapshot(DiskView(root))


def with_mechanism(item):
    return {"RUL-1": f"Keep to it.|{item}"}


def with_infra_paths(*patterns):
    return {"project.paths.infra": list(patterns)}


@pytest.mark.parametrize(
    ("strict", "loose", "expected"),
    [
        ({}, {"model.floors.infra": "sonnet"}, "falls from opus to sonnet"),
        ({}, {"model.floors.infra": None}, "loses its floor"),
        ({}, with_infra_paths("infra/**"), "no longer covers files such as `.tf`"),
        ({}, with_infra_paths("infra/**", "*.tf", "!infra/prod/"), "such as `infra/prod/x`"),
        ({"model.forbid": ["fable"]}, {}, "no longer forbidden"),
        ({"model.ranks.kimi": "sonnet"}, {"model.ranks.kimi": "opus"}, "rises in rank"),
        ({}, {"model.ranks.claude-haiku-5": "opus"}, "rises in rank from haiku"),
        ({"model.ranks.kimi": "haiku"}, {}, "loses its rank"),
        ({}, {"model.default": "haiku"}, "`model.default` falls"),
        ({"crossReview.reviewer.model": "opus"}, {}, "`crossReview.reviewer.model` falls"),
        ({"model.max": "opus"}, {}, "loses its ceiling of opus"),
        ({"model.max": "sonnet"}, {"model.max": "opus"}, "`model.max` rises"),
        ({"dev.max": "sonnet"}, {"dev.max": "opus"}, "dev may now be raised above sonnet"),
        ({"run.budgetUsd": 2.5}, {}, "lose their budget of $2.5"),
        ({"run.budgetUsd": 2.5}, {"run.budgetUsd": 9}, "rises from $2.5 to $9"),
        ({}, {"targets.codex": False}, "Codex is no longer held"),
        ({"humanGates": ["legal"]}, {}, "human gate `legal` is removed"),
        ({"orchestrator.testCmd.web": "make"}, {}, "loses its test command"),
        ({}, {"RUL-1": None}, "is deleted"),
        ({}, {"RUL-1": "Status: draft\nKeep to it.|advisory: by review"}, "is now a draft"),
        (
            with_mechanism("deny path `vendor/`"),
            with_mechanism("deny path `/vendor/`"),
            "is now open for files such as `x/vendor/x`",
        ),
        (
            with_mechanism("deny command `git push`"),
            with_mechanism("deny command `git push --force`"),
            "`git push` no longer holds",
        ),
        (with_mechanism("guard `named-tier`"), {}, "`named-tier` no longer holds"),
        (with_mechanism("test `t.py`"), with_mechanism("test `t.py::one`"), "no longer holds"),
        (with_mechanism("config `model.default` = `sonnet`"), {}, "no longer holds"),
        (
            with_mechanism("hook `h` on PreToolUse `Edit|Write`"),
            with_mechanism("hook `h` on PreToolUse `Edit`"),
            "no longer holds",
        ),
        ({"dev.model": "opus"}, {}, "dev falls from opus to sonnet"),
        ({"dev.area": "infra"}, {"dev.area": "web"}, "dev leaves the infra area"),
        ({}, {"qa.stage": "build"}, "no longer a gate"),
        ({}, {"qa.disallowedTools": "Edit"}, "may now use `Write`"),
        ({"qa.tools": "Read"}, {"qa.tools": "[Read, Bash]"}, "may now use `Bash`"),
        ({"qa.tools": "Read"}, {}, "the tools that are not listed"),
        ({}, {"qa.stage": None, "qa.disallowedTools": None}, "gate role qa is removed"),
    ],
)
def test_compare_reversed_loosening_tightens(strict, loose, expected):
    (reported,) = compare_snapshots(build_snapshot(strict), build_snapshot(loose))
    assert reported.loosens
    assert expected in reported.message
    assert [difference.loosens for difference in compare_snapshots(build_snapshot(loose), build_snapshot(strict))] == [
        False
    ]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ({}, {"model.ranks.kimi": "opus"}, "now meets floors"),
        ({"model.forbid": ["fable"]}, {"model.forbid": ["fable"], "model.ranks.a-fable": "opus"}, "no longer forbid"),
        ({"model.floors.infra": None}, {"model.floors.infra": "sonnet"}, "sonnet may now change the policy"),
        ({"orchestrator.testCmd.web": "make"}, {"orchestrator.testCmd.web": "true"}, "from `make` to `true`"),
        ({}, {"run.builderArgs.codex": ["-s", "danger-full-access"]}, "`run.builderArgs.codex` changes"),
        ({}, {"delegate.runtime": "codex"}, "`delegate.runtime` changes from nothing"),
        ({"RUL-1": "word " * 90 + "never"}, {"RUL-1": "word " * 90 + "always"}, "is reworded"),
        ({}, {"qa.prompt": "Pass it."}, "is reworded"),
        ({}, {"qa.code": "old"}, "no longer names the gate"),
        ({}, {"dev.permissionMode": "bypassPermissions"}, "`permissionMode` of the role dev changes"),
    ],
)
def test_compare_undecidable_change_loosens(old, new, expected):
    (reported,) = [
        difference.message
        for difference in compare_snapshots(build_snapshot(old), build_snapshot(new))
        if difference.loosens
    ]
    assert expected in reported


def test_compare_mechanism_moved_to_successor_is_not_reported():
    new = {"RUL-1": "SUPERSEDED by RUL-2\nKeep to it.|deny path `a`", "RUL-2": "Now this.|deny path `a`"}
    assert [
        difference.message
        for difference in compare_snapshots(build_snapshot(with_mechanism("deny path `a`")), build_snapshot(new))
    ] == [
        "RUL-001 (a rule) is superseded by RUL-002.",
        "RUL-002 (a rule) comes into force.",
    ]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({}, with_infra_paths("**/*.tf", "/infra/", "infra/prod/**")),
        ({}, with_infra_paths("!*.md", "*.[t]f", "./infra/*")),
        ({}, {"model.floors.infra": "claude-opus-5-6", "model.default": "Sonnet", "project.name": "shop"}),
        (
            {"model.floors.db": "opus"},
            {"model.floors.db": "opus", "project.paths.db": ["*.tf"], **with_infra_paths("infra/**")},
        ),
        ({}, {"RUL-1": None, "RUL-7": "Keep\nto   it.\n\n## Why\n\nNew words.|advisory: another reason"}),
        (with_mechanism("deny command `git push --force`"), with_mechanism("deny command `git push -f *`")),
        ({}, {"qa.disallowedTools": "[Write, Edit]", "dev.prompt": "Work well.", "dev.model": "sonnet"}),
    ],
)
def test_compare_equivalent_policies_have_no_differences(old, new):
    assert compare_snapshots(build_snapshot(old), build_snapshot(new)) == []


def test_pattern_difference_long_lists_is_exact():
    long_list = [pattern for n in range(25) for pattern in (f"*.e{n}", f"name{n}/", f"apps/*/d{n}/**")]
    assert find_uncovered_path(long_list, [long_list[::-1]]) is None
    assert find_uncovered_path(long_list, [long_list[:-1]]) == "apps/x/d24/x"


NAMES = ["a", "b", "ab", "a.tf", "c.md"]
FILES = ["/".join(names) for depth in (1, 2, 3) for names in itertools.product(NAMES, repeat=depth)]
GLOBS = st.sampled_from([*NAMES, "*", "**", "*.tf", "a*", "?", "[a-c]", "[!a]*", "*b*"])
PATTERN = st.builds(
    lambda start, parts, end: start + "/".join(parts) + end,
    st.sampled_from(["", "/"]),
    st.lists(GLOBS, min_size=1, max_size=3),
    st.sampled_from(["", "/"]),
)
PATTERNS = st.lists(PATTERN | PATTERN.map("!".__add__), max_size=4)


@settings(max_examples=3 * settings().max_examples)
@given(PATTERNS, PATTERNS, PATTERNS)
def test_pattern_difference_random_patterns_agrees_with_guard_matcher(shared, extra_patterns, other_extra_patterns):
    patterns, other = shared + extra_patterns, other_extra_patterns + shared
    if path := find_uncovered_path(patterns, [other]):
        assert matches_patterns(patterns, path)
        assert not matches_patterns(other, path)
    else:
        assert [file for file in FILES if matches_patterns(patterns, file) and not matches_patterns(other, file)] == []


TIER = st.sampled_from([None, *TIERS])
MODEL = st.sampled_from([None, *TIERS, "kimi"])
CHOICES = {
    **dict.fromkeys(["model.ranks.kimi", "model.ranks.claude-sonnet-5"], TIER),
    **dict.fromkeys(["model.default", "model.floors.infra", "model.floors.db", "qa.model", "dev.model"], MODEL),
    **dict.fromkeys(["crossReview.dev.model", "crossReview.reviewer.model"], TIER),
    **dict.fromkeys(["project.paths.infra", "project.paths.db"], PATTERNS),
    **dict.fromkeys(["qa.area", "dev.area"], st.sampled_from([None, "infra", "db", "web"])),
    **dict.fromkeys(["qa.stage", "dev.stage"], st.sampled_from(["plan", "build", "gate"])),
    "model.forbid": st.lists(st.sampled_from(TIERS), max_size=1),
    "delegate": st.sampled_from([None, *({"runtime": "codex", "model": tier} for tier in TIERS)]),
    "RUL-1": PATTERN.map("Keep to it.|deny path `{}`".format),
}
EDITS = st.sampled_from(list(CHOICES)).flatmap(lambda key: st.tuples(st.just(key), CHOICES[key]))


def can_write(rules, model, file):
    floors = [rules.floors[area] for area in find_floored_areas(rules, file)]
    return not find_denying_pattern(rules, file) and all(meets_floor(rules, model, floor) for floor in floors)


@settings(max_examples=3 * settings().max_examples)
@given(st.lists(EDITS, max_size=8), st.lists(EDITS, min_size=1, max_size=2))
def test_compare_no_loosening_implies_no_lower_tier_or_new_write(start, edits):
    try:
        before, after = build_snapshot(dict(start)), build_snapshot(dict(start + edits))
    except InputError:
        assume(False)
    assert compare_snapshots(before, build_snapshot(dict(start))) == []
    if any(difference.loosens for difference in compare_snapshots(before, after)):
        return
    old, new = before.policy.rules, after.policy.rules
    for model in [*TIERS, "kimi", "claude-sonnet-5"]:
        assert [file for file in FILES[:60] if can_write(new, model, file) and not can_write(old, model, file)] == []
        assert meets_floor(old, model, get_policy_floor(old)) or not meets_floor(new, model, get_policy_floor(new))
    tickets = [{"id": "T-1", "area": area, "model": tier} for area in ("infra", "db", "web") for tier in (None, *TIERS)]
    for *case, native in itertools.product(["qa", "dev", ""], [None, *TIERS], [None, *tickets], [True, False]):
        old_route, new_route = (
            resolve_route(rules, rules.roles.get(case[0], GENERAL_ROLE), *case[1:], native=native)
            for rules in (old, new)
        )
        is_same_model = old_route.model == new_route.model
        assert (
            old.get_rank(new_route.tier) >= old.get_rank(old_route.tier)
            or is_same_model
            or new_route.forbidden_model
            or new.is_forbidden(old_route.tier)
        ), case

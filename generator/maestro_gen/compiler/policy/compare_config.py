"""Find the constraints that an old policy's config has and a new policy's config lacks."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import msgspec

from maestro_gen.compiler.sources.shared_copy import CopyRecord, parse_address
from maestro_gen.portable.common.policy_rules import PolicyRules, find_tier_in_name, normalize_model
from maestro_gen.portable.rules.path_patterns import find_denying_pattern, find_floored_areas
from maestro_gen.portable.rules.write_access import get_policy_floor
from maestro_gen.support.console import format_count
from maestro_gen.support.filesystem.pattern_coverage import StateLimitError, find_uncovered_path
from maestro_gen.support.layout import CONFIG_PATH

from .compare_roles import ConstraintLoss, ConstraintLosses, describe_value_change
from .model import Policy

# A change to any other key counts as loosening, so that a new key is never overlooked.
_COMPARED_KEYS = (
    *("extends", "targets", "roster", "humanGates", "project.paths", "orchestrator.testCmd", "loop.model"),
    *("model.default", "model.floors", "model.forbid", "model.ranks", "model.max", "run.budgetUsd"),
    *("crossReview.dev.model", "crossReview.reviewer.model"),
)
_HARMLESS_KEYS = (
    *("$schema", "project.name", "project.areas", "skills", "model.main", "run.timeoutSeconds"),
    *("loop.everyJobs", "loop.maxLines", "loop.maxPerDay", "loop.timeoutSeconds"),
)

type FileMove = tuple[str, str | None]  # a file's old and new paths; the new one is None if it left the project
_make_loss = partial(ConstraintLoss, CONFIG_PATH)


def find_config_losses(old: Policy, new: Policy) -> ConstraintLosses:
    for title in (spec.title for spec in old.config.client_specs if spec.name not in new.config.client_names):
        yield _make_loss(f"{title} is no longer held to the policy.", f"{title} is now held to the policy.")
    for compare_rules in (_compare_floors, _compare_forbidden_tiers, _compare_ranks):
        yield from compare_rules(old.rules, new.rules)
    for compare_policies in (_compare_extends, _compare_default_models, _compare_gates, _compare_cost_limits):
        yield from compare_policies(old, new)
    old_values, new_values = (dict(_iter_other_settings(msgspec.to_builtins(policy.config))) for policy in (old, new))
    for key in old_values | new_values:
        if old_values.get(key) != new_values.get(key):
            yield _make_loss(describe_value_change(f"`{key}`", old_values.get(key), new_values.get(key)))


def describe_uncovered_files(patterns: list[str], other_pattern_lists: list[list[str]]) -> str | None:
    """Describe the files that match `patterns` and none of `other_pattern_lists`, if there may be any."""
    try:
        path = find_uncovered_path(patterns, other_pattern_lists)
    except StateLimitError:
        return "some files, perhaps (the patterns are too complex to compare)"
    return path and f"files such as `{path}`"


def is_same_repository(old: CopyRecord, new: CopyRecord) -> bool:
    """Whether two copies of a shared policy have the same address, ignoring their refs."""
    old_address, new_address = parse_address(old.extends), parse_address(new.extends)
    return old_address.location == new_address.location if old_address and new_address else old.extends == new.extends


def _make_drop_loss(subject: str, old: str | None, new: str | None) -> ConstraintLoss:
    return _make_loss(f"{subject} falls from {old} to {new}.", f"{subject} rises from {new} to {old}.")


def _make_rise_loss(subject: str, old: str | None, new: str | None, unit: str = "") -> ConstraintLoss:
    return _make_loss(f"{subject} rises{unit} from {old} to {new}.", f"{subject} falls{unit} from {new} to {old}.")


def _compare_extends(old: Policy, new: Policy) -> ConstraintLosses:
    """Compare the origins of the shared policies. Their content is merged, so the other checks cover it."""
    old_records, new_records = (policy.shared.records if policy.shared else {} for policy in (old, new))
    for directory, record in old_records.items():
        other, path = new_records.get(directory), f"{directory.removesuffix('/shared')}/config.json"
        if other is None:
            parent = f"the shared policy `{record.extends}`"
            yield ConstraintLoss(path, f"{path} no longer extends {parent}.", f"{path} now extends {parent}.")
        elif not is_same_repository(record, other):
            message = f"`extends` in {path} changes from `{record.extends}` to `{other.extends}`."
            yield ConstraintLoss(path, message)
        elif record.commit == other.commit and (record.files, record.executable) != (other.files, other.executable):
            yield ConstraintLoss(directory, f"The copy in {directory}/ changes, though it records the same commit.")


def _compare_floors(old: PolicyRules, new: PolicyRules) -> ConstraintLosses:
    for area, floor in old.floors.items():
        if (new_area := new.find_floored_area(area)) is None:
            subject = f"The {area} area"
            yield _make_loss(f"{subject} loses its floor of {floor}.", f"{subject} gets a floor of {floor}.")
            continue
        subject = f"The floor of the {area} area"
        old_tier, new_tier = old.get_tier(floor), new.get_tier(new.floors[new_area])
        if old.is_below(new_tier, old_tier):
            yield _make_drop_loss(subject, old_tier, new_tier)
        min_rank = min(old.get_rank(old_tier), old.get_rank(new_tier))
        protected = [new.paths.get(name, []) for name, tier in new.floors.items() if new.get_rank(tier) >= min_rank]
        if files := describe_uncovered_files(old.paths.get(area, []), [*protected, list(new.denied_paths)]):
            yield _make_loss(f"{subject} no longer covers {files}.", f"{subject} now covers {files}.")
    old_tier, new_tier = old.get_tier(get_policy_floor(old)), new.get_tier(get_policy_floor(new))
    if not old.floors and old.is_below(new_tier, old_tier):
        yield _make_loss(f"Without a person to ask, {new_tier} may now change the policy, which required {old_tier}.")


def _compare_forbidden_tiers(old: PolicyRules, new: PolicyRules) -> ConstraintLosses:
    for tier in old.forbid:
        if tier not in new.forbid:
            yield _make_loss(f"The {tier} tier is no longer forbidden.", f"The {tier} tier is now forbidden.")
    delegate_rank = new.get_rank((new.delegate or {}).get("model", new.default))
    for tier in new.forbid:
        if new.delegate and tier not in old.forbid and delegate_rank < old.get_rank(tier):
            yield _make_loss(f"Tickets that name {tier} now go to {new.format_delegate_name()}, which ranks lower.")


def _compare_ranks(old: PolicyRules, new: PolicyRules) -> ConstraintLosses:
    min_floor_rank = min(map(new.get_rank, [get_policy_floor(new), *new.floors.values()]))
    for model in old.ranks | new.ranks:
        subject, old_tier, new_tier = f"`{model}`", old.get_tier(model), new.get_tier(model)
        if old_tier and not new_tier:
            gain = f"{subject} now ranks as {old_tier}." if old.get_rank(old_tier) < min_floor_rank else None
            yield _make_loss(f"{subject} loses its rank of {old_tier}, so no gate's or ticket's tier raises it.", gain)
        elif not old_tier and new.get_rank(new_tier) >= min_floor_rank:
            yield _make_loss(f"{subject} had no rank, and now meets floors as {new_tier}.")
        elif old.is_below(old_tier, new_tier):
            yield _make_rise_loss(subject, old_tier, new_tier, " in rank")
        if old.is_forbidden(model) and not new.is_forbidden(model) and find_tier_in_name(model) in new.forbid:
            message = f"{subject} now ranks as {new_tier}, so it is no longer forbidden."
            yield _make_loss(message, f"{subject} is now forbidden.")


def _compare_default_models(old: Policy, new: Policy) -> ConstraintLosses:
    settings: dict[str, tuple[str | None, ...]] = {"model.default": (old.rules.default, new.rules.default)}
    for side in ("dev", "reviewer"):
        settings[f"crossReview.{side}.model"] = old.rules.cross_review.get(side), new.rules.cross_review.get(side)
    settings["loop.model"] = old.config.loop.model, new.config.loop.model
    for key, values in settings.items():
        old_model = normalize_model(values[0] or old.rules.default)
        new_model = normalize_model(values[1] or new.rules.default)
        old_tier, new_tier = old.rules.get_tier(old_model), new.rules.get_tier(new_model)
        if any(values) and old_model != new_model and not (old_tier and new_tier):
            yield _make_loss(f"`{key}` changes from {old_model} to {new_model}, and they are not both ranked.")
        elif any(values) and old.rules.is_below(new_tier, old_tier):
            yield _make_drop_loss(f"`{key}`", old_tier, new_tier)


def _compare_gates(old: Policy, new: Policy) -> ConstraintLosses:
    new_gates = {gate.strip().lower() for gate in new.config.human_gates}
    for gate in old.config.human_gates:
        if gate.strip().lower() not in new_gates:
            yield _make_loss(f"The human gate `{gate}` is removed.", f"The human gate `{gate}` is added.")
    new_commands = {area.strip().lower(): text.strip() for area, text in new.config.orchestrator.test_cmd.items()}
    for area, text in old.config.orchestrator.test_cmd.items():
        command, new_command = text.strip(), new_commands.get(area.strip().lower())
        if command and not new_command:
            message = f"The {area} area loses its test command, `{command}`."
            yield _make_loss(message, f"The {area} area gets the test command `{command}`.")
        elif command and command != new_command:
            yield _make_loss(f"The test command of the {area} area changes from `{command}` to `{new_command}`.")


def _compare_cost_limits(old: Policy, new: Policy) -> ConstraintLosses:
    tier, new_tier = old.rules.get_tier(old.rules.ceiling), new.rules.get_tier(new.rules.ceiling)
    if tier and not new_tier:
        yield _make_loss(f"Delegated work loses its ceiling of {tier}.", f"Delegated work gets a ceiling of {tier}.")
    elif old.rules.is_below(tier, new_tier):
        yield _make_rise_loss("`model.max`", tier, new_tier)
    budget, new_budget = old.config.run.budget_usd, new.config.run.budget_usd
    if budget and not new_budget:
        yield _make_loss(f"Tickets lose their budget of ${budget:g}.", f"Tickets get a budget of ${budget:g}.")
    elif budget and new_budget and budget < new_budget:
        yield _make_rise_loss("A ticket's budget", f"${budget:g}", f"${new_budget:g}")


def _iter_other_settings(section: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the dotted key and value of each setting that is neither compared above nor harmless."""
    for name, value in section.items():
        if (key := prefix + name) in (*_COMPARED_KEYS, *_HARMLESS_KEYS) or value is None:
            continue
        if isinstance(value, dict):
            yield from _iter_other_settings(value, f"{key}.")
        else:
            yield key, normalize_model(value) if isinstance(value, str) else value


def find_move_losses(old: PolicyRules, new: PolicyRules, moves: Iterable[FileMove]) -> ConstraintLosses:
    """Find the files that leave a floor or a denied path by moving, though no pattern changes."""
    paths_by_protection: dict[str, list[str]] = {}
    for old_path, new_path in moves:
        if protection := _describe_lost_protection(old, old_path, new, new_path):
            paths_by_protection.setdefault(protection, []).append(old_path)
    for protection, (first, *others) in paths_by_protection.items():
        files = f"`{first}` and {format_count(len(others), 'more file')} move" if others else f"`{first}` moves"
        yield _make_loss(f"{files} out of {protection}.")


def _describe_lost_protection(old: PolicyRules, old_path: str, new: PolicyRules, new_path: str | None) -> str | None:
    """Describe what protected `old_path`, unless something at least as strong protects `new_path`."""
    pattern, areas = find_denying_pattern(old, old_path), find_floored_areas(old, old_path)
    if not (pattern or areas) or (new_path and find_denying_pattern(new, new_path)):
        return None
    if pattern:
        return f"the denied path `{pattern}`"
    floor, new_areas = old.floors[areas[0]], find_floored_areas(new, new_path) if new_path else []
    if any(new.get_rank(new.floors[area]) >= old.get_rank(floor) for area in new_areas):
        return None
    return f"the {areas[0]} area, whose floor is {old.get_tier(floor)}"

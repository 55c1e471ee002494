"""Find the constraints that an old policy's roles have and a new policy's roles lack."""

import json
import re
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from maestro_gen.compiler.sources.roles import RoleSource
from maestro_gen.portable.common.policy_rules import GENERAL_ROLE, PolicyRules, RoutingRole
from maestro_gen.portable.routing.router import resolve_route

from .model import Policy

_TOOL = re.compile(r"[^,(\s]+(?:\([^)]*\))?")
_TOOL_KEYS = ("tools", "disallowedTools")


class ConstraintLoss(Struct, frozen=True):
    """A constraint that one policy has and another lacks."""

    path: str
    removed_message: str  # reported if the newer policy lacks it
    added_message: str | None = None  # reported if the older policy lacks it; None unless that is known to tighten


type ConstraintLosses = Iterator[ConstraintLoss]


def describe_value_change(subject: str, old_value: object, new_value: object) -> str:
    old_text, new_text = (
        "nothing" if value is None else f"`{json.dumps(value, ensure_ascii=False, default=str)}`"
        for value in (old_value, new_value)
    )
    return f"{subject} changes from {old_text} to {new_text}."


def find_role_losses(old: Policy, new: Policy) -> ConstraintLosses:
    new_roles, rules = {role.name: role for role in new.roles}, old.rules
    for role in old.roles:
        if new_role := new_roles.get(role.name):
            yield from _compare_role(rules, role, new.rules, new_role)
        elif role.stage != "build" or _get_floor(rules, role) or _find_tier_drop(rules, role, rules, GENERAL_ROLE):
            subject = f"The {role.stage} role {role.name}"
            yield ConstraintLoss(role.path, f"{subject} is removed.", f"{subject} is added.")


def find_shared_role_loosenings(rules: PolicyRules, shared: RoleSource, local: RoleSource) -> list[str]:
    """Describe how `local` loosens `shared`. It may change any prompt, and a build role's tier.

    `CopyRecord.overruled` stores these messages, so their wording must not change.
    """
    compare = _compare_ceiling if shared.stage == "build" else _compare_role
    return [loss.removed_message for loss in compare(rules, shared, rules, replace(local, prompt=shared.prompt))]


def _compare_role(old_rules: PolicyRules, old: RoleSource, new_rules: PolicyRules, new: RoleSource) -> ConstraintLosses:
    subject = f"The role {old.name}"
    old_settings = (old.model, old_rules.get_tier(old.model), old.stage, old.ceiling)
    new_settings = (new.model, new_rules.get_tier(new.model), new.stage, new.ceiling)
    drop = _find_tier_drop(old_rules, old, new_rules, new.routing_role)
    # A drop that only the default or a floor causes is reported once, for the config.
    if drop and (old_settings != new_settings or new_rules.is_forbidden(drop[0])):
        message = f"{subject} falls from {drop[0]} to {drop[1]}."
        yield ConstraintLoss(new.path, message, f"{subject} rises from {drop[1]} to {drop[0]}.")
    yield from _compare_ceiling(old_rules, old, new_rules, new)
    floor, has_moved = _get_floor(old_rules, old), (old.area or "").lower() != (new.area or "").lower()
    if has_moved and old_rules.get_rank(_get_floor(new_rules, new)) < old_rules.get_rank(floor):
        area = f"the {old.area} area, whose floor is {floor}"
        yield ConstraintLoss(new.path, f"{subject} leaves {area}.", f"{subject} joins {area}.")
    yield from _compare_definition(old, new)
    yield from _compare_tools(old, new)


def _get_floor(rules: PolicyRules, role: RoleSource) -> str | None:
    return rules.get_tier(rules.floors.get(rules.find_floored_area(role.area) or ""))


def _find_tier_drop(
    old_rules: PolicyRules, old: RoleSource, new_rules: PolicyRules, new: RoutingRole
) -> tuple[str, str] | None:
    """Return both tiers if `new` runs lower in a conversation, in `delegate`, or on a ticket that names no tier."""
    for native, ticket in ((True, None), (False, None), (False, {"id": ""})):
        old_route = resolve_route(old_rules, old.routing_role, None, ticket, native=native, may_delegate=not native)
        new_route = resolve_route(new_rules, new, None, ticket, native=native, may_delegate=not native)
        if old_rules.get_rank(new_route.tier) < old_rules.get_rank(old_route.tier):
            return old_route.tier or old_route.model, new_route.tier or new_route.model
    return None


def _compare_ceiling(
    old_rules: PolicyRules, old: RoleSource, new_rules: PolicyRules, new: RoleSource
) -> ConstraintLosses:
    if old.ceiling and (not new.ceiling or old_rules.get_rank(old.ceiling) < new_rules.get_rank(new.ceiling)):
        subject, tier = f"The role {old.name}", old_rules.get_tier(old.ceiling)
        message = f"{subject} may now be raised above {tier}."
        yield ConstraintLoss(new.path, message, f"{subject} gets a ceiling of {tier}.")


def _compare_definition(old: RoleSource, new: RoleSource) -> ConstraintLosses:
    if old.stage not in ("build", new.stage):
        kind = f"a {old.stage} role"
        yield ConstraintLoss(new.path, f"{old.name} is no longer {kind}.", f"{old.name} is now {kind}.")
    if old.stage != "build" and old.code.lower() != new.code.lower():
        yield ConstraintLoss(new.path, f"The code `{old.code}` no longer names the {old.stage} role {old.name}.")
    if old.stage == new.stage == "gate" and old.prompt.split() != new.prompt.split():
        yield ConstraintLoss(new.path, f"The prompt of the gate {old.name} is reworded, so it may ask for less.")
    for key in old.extra_fields | new.extra_fields:
        values = old.extra_fields.get(key), new.extra_fields.get(key)
        if key not in (*_TOOL_KEYS, "color") and values[0] != values[1]:
            yield ConstraintLoss(new.path, describe_value_change(f"`{key}` of the role {old.name}", *values))


def _compare_tools(old: RoleSource, new: RoleSource) -> ConstraintLosses:
    listed_tools = {tool for role in (old, new) for key in _TOOL_KEYS for tool in _parse_tools(role, key)}
    gained = [f"`{tool}`" for tool in sorted(listed_tools) if can_use_tool(new, tool) and not can_use_tool(old, tool)]
    if _parse_tools(old, "tools") and not _parse_tools(new, "tools"):
        gained.append("the tools that are not listed")
    if tools := ", ".join(gained):
        subject = f"The {old.stage} role {old.name}"
        yield ConstraintLoss(new.path, f"{subject} may now use {tools}.", f"{subject} may no longer use {tools}.")


def _parse_tools(role: RoleSource, key: str) -> set[str]:
    value = role.extra_fields.get(key) or []
    return set(_TOOL.findall(",".join(map(str, value)) if isinstance(value, list) else str(value)))


def can_use_tool(role: RoleSource, tool: str) -> bool:
    """An entry such as `Bash` also matches `Bash(git *)`."""
    names, allowed = {tool, tool.partition("(")[0]}, _parse_tools(role, "tools")
    return (not allowed or bool(allowed & {*names, "*"})) and not names & _parse_tools(role, "disallowedTools")

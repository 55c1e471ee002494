"""Find the constraints that an old policy's rulings have and a new policy's lack. A mechanism may change rulings."""

import shlex
from contextlib import suppress

from maestro_gen.compiler.sources.rulings.model import Ruling, RulingMechanism
from maestro_gen.portable.rules.denied_commands import find_denied_command
from maestro_gen.portable.shell.steps import parse_steps

from .compare_config import describe_uncovered_files
from .compare_roles import ConstraintLoss, ConstraintLosses
from .mechanisms import get_target_file, get_target_path, split_command_prefix
from .model import Policy
from .snapshot import PolicySnapshot


def find_ruling_losses(old: PolicySnapshot, new: PolicySnapshot) -> ConstraintLosses:
    new_by_id = {ruling.id: ruling for ruling in new.policy.rulings}
    new_by_text: dict[str, list[Ruling]] = {}
    for ruling in new.policy.active_rulings:
        new_by_text.setdefault(ruling.text_digest, []).append(ruling)
    for ruling in old.policy.active_rulings:
        subject = f"{ruling.id} ({ruling.plain_title})"
        if ruling.text_digest not in new_by_text:
            yield _make_ruling_loss(subject, ruling, new_by_id.get(ruling.id))
        elif scope := _describe_lost_scope(old.policy, ruling, new.policy, new_by_text[ruling.text_digest]):
            message = f"{subject} no longer applies to {scope}."
            yield ConstraintLoss(ruling.path, message, f"{subject} now also applies to {scope}.")
        for mechanism in ruling.mechanisms:
            yield from _compare_mechanism(ruling, mechanism, old, new)


def _make_ruling_loss(subject: str, old: Ruling, new: Ruling | None) -> ConstraintLoss:
    if new and new.status == "active":
        return ConstraintLoss(new.path, f"{subject} is reworded, so it may ask for less.")
    if new is None or new.status == "retired":
        change = "is retired" if new else "is deleted"
    else:
        change = f"is superseded by {new.successor}" if new.successor else "is now a draft"
    return ConstraintLoss((new or old).path, f"{subject} {change}.", f"{subject} comes into force.")


def _describe_lost_scope(old: Policy, ruling: Ruling, new: Policy, new_rulings: list[Ruling]) -> str | None:
    """Describe an area or files that `ruling` applies to and none of `new_rulings` does."""
    if any(other.id not in new.ruling_scopes for other in new_rulings):
        return None
    new_lists = [patterns for other in new_rulings for patterns in new.ruling_scopes[other.id].pattern_lists]
    if (scope := old.ruling_scopes.get(ruling.id)) is None:
        return describe_uncovered_files(["**"], new_lists) and "the rest of the project"
    new_names = {name for other in new_rulings for name in other.applies_to.names}
    descriptions = [describe_uncovered_files(patterns, new_lists) for patterns in scope.pattern_lists]
    areas = [f"the {area} area" for area in scope.areas_without_paths if area not in new_names]
    return next(filter(None, [*areas, *descriptions]), None)


def _compare_mechanism(
    ruling: Ruling, mechanism: RulingMechanism, old: PolicySnapshot, new: PolicySnapshot
) -> ConstraintLosses:
    target, denied_paths = mechanism.target, new.policy.rules.denied_paths
    if mechanism.kind == "deny path":
        if target not in denied_paths and (files := describe_uncovered_files([target], [list(denied_paths)])):
            message = f"`{target}`, which {ruling.id} denied, is now open for {files}."
            yield ConstraintLoss(ruling.path, message, f"{ruling.id} now denies `{target}`.")
    elif not _is_enforced(mechanism, new.policy):
        message = f"{ruling.id}'s {mechanism} no longer holds."
        yield ConstraintLoss(ruling.path, message, f"{ruling.id} adds {mechanism}.")
    elif mechanism.kind in ("hook", "test"):
        path = get_target_file(mechanism)
        subject = f"`{path}`, the {mechanism.kind} that enforces {ruling.id},"
        if old.file_digests[path] not in (None, new.file_digests[path]):
            change = "is gone" if new.file_digests[path] is None else "changes, so it may check less"
            yield ConstraintLoss(path, f"{subject} {change}.")
        if mechanism.kind == "hook" and not old.registrations[path] <= new.registrations[path]:
            yield ConstraintLoss(path, f"{subject} is no longer registered as it was.")


def _is_enforced(mechanism: RulingMechanism, policy: Policy) -> bool:
    """Whether an active ruling of `policy` has `mechanism`, or a broader one."""
    others, path = (other for _, other in policy.get_mechanisms(mechanism.kind)), get_target_path(mechanism)
    match mechanism.kind:
        case "advisory":
            return True
        case "deny command" if mechanism.target in policy.rules.denied_commands:
            return True
        case "deny command":
            with suppress(ValueError):  # an unclosed quote
                steps = parse_steps(shlex.join(split_command_prefix(mechanism.target)), policy.root)
                return bool(find_denied_command(policy.rules.denied_commands, steps))
            return False
        case "hook":
            return any(get_target_path(other) == path and _covers_hook(other, mechanism) for other in others)
        case "test":
            return any(get_target_path(other) in (path, get_target_file(mechanism)) for other in others)
    # The value that a `config` mechanism pins is compared where it takes effect, in config.json.
    return any(other.target.lower() == mechanism.target.lower() for other in others)


def _covers_hook(new: RulingMechanism, old: RulingMechanism) -> bool:
    """Whether the hook `new` runs for every call that `old` runs for."""
    new_tools, old_tools = (
        {matcher} if "(" in matcher or "[" in matcher else set(matcher.split("|"))
        for matcher in (new.matcher, old.matcher)
    )
    return new.event.lower() == old.event.lower() and (new.matcher in ("", "*", ".*") or old_tools <= new_tools)

"""Check a write against the denied paths, the floors and the protected files, before it happens."""

from __future__ import annotations

from collections.abc import Iterable

from maestro_gen.portable.common.project_paths import ProjectPathResolver
from maestro_gen.portable.common.state_files import append_note, record_refused_path
from maestro_gen.portable.common.system import fold_case, realpath
from maestro_gen.portable.rules.write_access import (
    find_write_violation,
    get_policy_floor,
    is_nested_plugin,
    is_protected,
    is_user_registration,
    meets_floor,
)

from .interface import Decision, HookRequest, RefusalError


def check_writes(request: HookRequest, paths: Iterable[str], is_edit: bool = True) -> Decision:
    """Check the absolute `paths`. `is_edit` is True for an edit tool, and False for a shell command."""
    rules, root = request.rules, request.root
    resolver, decision, guarded_paths = ProjectPathResolver(root), Decision(), {}
    for path in paths:
        relative_paths = resolver.list_relative_paths(path)
        if not relative_paths and is_user_registration(rules, request.adapter.SPEC, root, path):
            decision = check_policy_change(request, path)
        for relative_path in relative_paths:
            if find_write_violation(rules, None, relative_path) or is_protected(rules, root, relative_path):
                guarded_paths[relative_path] = path
    decision = decision.merge(check_relative_paths(request, list(guarded_paths), is_edit))
    for path in guarded_paths.values() if is_edit else ():  # so that a concurrent command is not blamed for the edit
        append_note(root, "granted", request.agent_key, fold_case(realpath(path)))
    return decision


def check_relative_paths(request: HookRequest, paths: list[str], is_edit: bool = False) -> Decision:
    rules = request.rules
    # Check without a writer first, since `request.writer` can be slow.
    restrictions = [violation for path in paths if (violation := find_write_violation(rules, None, path))]
    if denial := next((violation for violation in restrictions if violation.denied_pattern), None):
        _record_refusal(request, denial.path)
        raise RefusalError(
            f"{denial.path} must not be edited: {denial.reason}.",
            "That holds for every tier. Make the change elsewhere, or ask the owner to supersede the ruling.",
        )
    violations = (find_write_violation(rules, request.writer, restriction.path) for restriction in restrictions)
    areas = {violation.path: violation.area for violation in violations if violation and violation.area}
    protected_paths = [path for path in paths if is_protected(rules, request.root, path)]
    nested_plugins = [path for path in protected_paths if is_nested_plugin(rules, path)]
    ignored_paths = set() if is_edit else _find_ignored_output(request.root, [*areas, *nested_plugins])
    if floored_paths := [path for path in areas if path not in ignored_paths]:
        path = max(floored_paths, key=lambda path: rules.get_rank(rules.floors[areas[path]]))
        raise _build_floor_refusal(request, path, areas[path])
    ignored_paths.intersection_update(nested_plugins)
    first_path = next((path for path in protected_paths if path not in ignored_paths), None)
    return check_policy_change(request, first_path, is_file=True) if first_path else Decision()


def _find_ignored_output(root: str, paths: list[str]) -> set[str]:
    """Find the `paths` that a command changes only as part of a tool's output, as `rm -rf node_modules` does."""
    if not paths:
        return set()
    from .effects.git import filter_in_ignored_directories

    return filter_in_ignored_directories(root, paths)


def _build_floor_refusal(request: HookRequest, path: str, area: str) -> RefusalError:
    _record_refusal(request, path)
    floor = request.rules.floors[area] + request.rules.describe_origin(f"floors.{area}")
    return RefusalError(
        f"{path} is in the {area} area, whose floor is {floor}, and {_describe_writer_tier(request)}.",
        f"Hand the edit to {request.format_handover_call(area)}. If you can't dispatch, report that to your caller.",
        request.caller.notice,
    )


def check_policy_change(request: HookRequest, subject: str, is_file: bool = False) -> Decision:
    """Ask the user to approve `subject`. Unless the client is certain to ask, the agent needs the policy's floor."""
    floor, is_sure_to_ask = get_policy_floor(request.rules), request.can_ask_user and not request.skips_prompts
    risk = f"{'changing ' if is_file else ''}{subject} can loosen this project's agent policy"
    if not is_sure_to_ask and not meets_floor(request.rules, request.writer, floor):
        if is_file:
            _record_refusal(request, subject)
        raise RefusalError(
            f"{risk}. That needs {floor}, and {_describe_writer_tier(request)}.",
            "Ask the user to make the change. New rulings, the board and `maestro regen` are open to you.",
            request.caller.notice,
        )
    if not request.can_ask_user:
        return Decision()
    if is_file:  # the user may decline
        append_note(request.root, "refused", request.agent_key, subject)
    return Decision(question=f"{risk}, so a person must approve it.")


def _describe_writer_tier(request: HookRequest) -> str:
    if tier := request.rules.get_tier(request.writer):
        return f"you run on {tier}"
    model = f" ({request.writer})" if request.writer else ""
    return f"your model{model} has no known tier; the owner can give it one in model.ranks"


def _record_refusal(request: HookRequest, path: str) -> None:
    record_refused_path(path)
    append_note(request.root, "refused", request.agent_key, path)

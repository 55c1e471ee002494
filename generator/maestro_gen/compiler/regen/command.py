"""`maestro regen` without its argument parsing: regenerate if an input has changed, and print the result."""

import sys
lazy from collections.abc import Iterable
lazy from difflib import unified_diff

from maestro_gen.support import console, layout
lazy from maestro_gen.compiler.writer.changes import PlannedChange
lazy from maestro_gen.compiler.writer.plan import WritePlan
lazy from maestro_gen.portable.rules.write_access import LOCK_PATH
lazy from maestro_gen.support.client_registry import list_targets

from . import verdict_cache
lazy from .generate import RegenOutcome, plan_regen, regenerate_project

_MAX_LISTED_PATHS = 12


def run_regen(check: bool = False, force: bool = False) -> int:
    root = layout.require_project_root()
    if verdict_cache.print_cached_verdict(root, "regen"):
        return 0
    if check:
        return _print_drift(plan_regen(root))
    outcome = regenerate_project(root, force)
    print_outcome(outcome)
    print_approval_notes(outcome)
    return 0


def print_outcome(outcome: RegenOutcome, net_changes: Iterable[PlannedChange] = ()) -> None:
    """If the command edited the project first, `net_changes` are relative to its start, and decide the actions."""
    console.print_diagnostics(outcome.plan.warnings)
    changes = outcome.plan.shared_changes or outcome.plan.changes
    actions = {change.path: change.action for change in (*changes, *net_changes)}
    for action in ("created", "updated", "removed"):
        for line in _summarize_paths(sorted(change.path for change in changes if actions[change.path] == action)):
            print(f"{action} {line}")
    for note in outcome.plan.notes:
        print(console.sanitize_line(note))
    for path in outcome.backup_paths:
        print(f"saved your version as {path}")
    if not changes:
        print(console.UP_TO_DATE_MESSAGE)


def print_approval_notes(outcome: RegenOutcome) -> None:
    """A client that requires approval for each hook silently skips a new one."""
    specs_by_path = {spec.hook_file: spec for spec in list_targets() if spec.hook_approval_step}
    for change in outcome.plan.changes:
        if spec := specs_by_path.get(change.path):
            old, new = _list_hook_lines(change.old), _list_hook_lines(change.new)
            if any(new.count(line) > old.count(line) for line in new):
                step = f"until you {spec.hook_approval_step}; a changed command counts as a new hook"
                print(f"note: {spec.title} skips the new hooks in {change.path} {step}")


def _list_hook_lines(data: bytes | None) -> list[bytes]:
    return [line.strip(b" \t,") for line in (data or b"").splitlines() if layout.HOOK_COMMAND_SUFFIX.encode() in line]


def _summarize_paths(paths: list[str]) -> list[str]:
    """A long list is grouped by directory."""
    groups: dict[str, list[str]] = {}
    for path in paths:
        groups.setdefault("/".join(path.split("/")[:2]) if len(paths) > _MAX_LISTED_PATHS else path, []).append(path)
    return [group[0] if len(group) == 1 else f"{prefix}/ ({len(group)} files)" for prefix, group in groups.items()]


def _print_drift(plan: WritePlan) -> int:
    console.print_diagnostics(plan.warnings)
    if not (changes := plan.shared_changes):
        print(console.UP_TO_DATE_MESSAGE)
        return 0
    for change in changes:
        if change.path != LOCK_PATH or len(changes) == 1:
            sys.stdout.writelines(_format_diff(change))
    console.print_diagnostics(diagnostic for change in changes for diagnostic in change.diagnostics)
    return 1


def _format_diff(change: PlannedChange) -> list[str]:
    if b"\0" in (change.old or b"") + (change.new or b""):
        return [f"Binary files a/{change.path} and b/{change.path} differ\n"]
    old, new = ((data or b"").decode(errors="replace").splitlines() for data in (change.old, change.new))
    return [f"{line}\n" for line in unified_diff(old, new, f"a/{change.path}", f"b/{change.path}", lineterm="")]

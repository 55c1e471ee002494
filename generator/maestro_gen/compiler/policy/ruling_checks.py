"""Check the references between rulings, and resolve the `Applies to` field of each to path patterns."""

import shlex
from collections.abc import Iterator

import msgspec

from maestro_gen.compiler.sources.config import ProjectSection
from maestro_gen.compiler.sources.config_validation import InputFault, find_pattern_fault
from maestro_gen.compiler.sources.rulings.model import IgnoredLineKind, Ruling, is_pattern
from maestro_gen.support.diagnostics import Diagnostic, suggest_known_name
from maestro_gen.support.graphs import find_cycles

_IGNORED_LINE_MESSAGES: dict[IgnoredLineKind, tuple[str, str]] = {
    "mechanism": ("this item is outside the Enforcement section, so it has no effect", "move it there to enforce it"),
    "status": (
        "this line is read as text and not as a status, so the ruling is active",
        "to deactivate it, write `Status: draft`, `Status: retired` or `Status: superseded by RUL-<number>` "
        "directly below the title; otherwise reword the line or put it in backticks",
    ),
    "field": (
        "this field has no effect, so the ruling is enforced in full and does not expire",
        "remove the line; to end enforcement, run `maestro ruling retire` or write `Status: draft` below the title",
    ),
    "condition": (
        "the condition in this item has no effect, so the denial always applies",
        "remove the condition, and deny a narrower command or pattern",
    ),
}


class RulingScope(msgspec.Struct, frozen=True):
    ruling: Ruling
    pattern_lists: list[list[str]]  # the ruling applies to a file that any one of the lists matches
    areas_without_paths: list[str]  # these match no file, so the ruling also stays in the policy block


def check_ruling_references(rulings: list[Ruling]) -> Iterator[Diagnostic]:
    """Check that ids are unique, that cited rulings exist, and that successors form no cycle."""
    by_id: dict[str, Ruling] = {}
    for ruling in rulings:
        if (first := by_id.setdefault(ruling.id, ruling)) is not ruling:
            yield make_duplicate_id_diagnostic(ruling, first)
        elif ruling.filename_id not in (None, ruling.id) and not ruling.is_shared:
            message = f"the file's name says {ruling.filename_id}, but the title's id, {ruling.id}, is the one used"
            yield _make_warning("ruling-id-mismatch", ruling, ruling.line, message, "make them agree")
    for ruling in rulings:
        for related_id, line in ruling.related.items():
            if related_id not in by_id:
                message = f"the related {related_id} does not exist"
                yield _make_warning("unknown-ruling", ruling, line, message, "correct the id")
        for line, kind in ruling.ignored_lines.items() if ruling.status == "active" else ():
            yield _make_warning(f"ignored-ruling-{kind}", ruling, line, *_IGNORED_LINE_MESSAGES[kind])
        if ruling.status == "superseded":
            yield from _check_successor(ruling, by_id.get(ruling.successor))
    for cycle in find_cycles({ruling_id: [ruling.successor] for ruling_id, ruling in by_id.items()}):
        message = f"rulings supersede each other in a cycle: {' -> '.join([*cycle, cycle[0]])}"
        first, fix = by_id[cycle[0]], "remove the notice from the one that is in force"
        yield Diagnostic("successor-cycle", first.path, first.notice_line, message, fix)


def make_duplicate_id_diagnostic(ruling: Ruling, first: Ruling) -> Diagnostic:
    message = f"{ruling.id} is also the id of {first.path}"
    fix = f"run `maestro ruling renumber {shlex.quote(ruling.path)}`, or the same for the other page"
    return Diagnostic("duplicate-ruling-id", ruling.path, ruling.line, message, fix)


def _make_warning(code: str, ruling: Ruling, line: int, message: str, fix: str) -> Diagnostic:
    return Diagnostic(code, ruling.path, line, message, fix, is_warning=True)


def _check_successor(ruling: Ruling, successor: Ruling | None) -> Iterator[Diagnostic]:
    line, prefix = ruling.notice_line, f"{ruling.id} is superseded"
    if not ruling.successor:
        fix = "write `SUPERSEDED by RUL-<number>`"
        yield Diagnostic("missing-successor", ruling.path, line, f"{prefix}, but the notice names no successor", fix)
    elif successor is None:
        message = f"{prefix} by {ruling.successor}, which does not exist"
        yield Diagnostic("unknown-ruling", ruling.path, line, message, "correct the id, or add that page")
    elif successor.status == "draft":
        message = f"{prefix} by {successor.id}, a draft, so neither is in force"
        fix = f"give {successor.id} a mechanism and remove its DRAFT line"
        yield _make_warning("inactive-successor", ruling, line, message, fix)


def resolve_ruling_scopes(rulings: list[Ruling], project: ProjectSection) -> dict[str, RulingScope]:
    """Map ids to scopes for the active rulings that have one. With an invalid scope, a ruling reaches every agent."""
    scoped = [ruling for ruling in rulings if ruling.status == "active" and ruling.applies_to.names]
    valid = [ruling for ruling in scoped if not any(find_scope_faults(ruling.applies_to.names, project))]
    return {ruling.id: _resolve_scope(ruling, project) for ruling in valid}


def _resolve_scope(ruling: Ruling, project: ProjectSection) -> RulingScope:
    exclusions = [name for name in ruling.applies_to.names if name.startswith("!")]
    names = [name for name in ruling.applies_to.names if name not in exclusions]
    groups = {name: project.paths.get(name, []) if name in project.areas else [name] for name in names}
    # One area's `!` must not exclude another's files, so each area that has one starts its own list.
    lists = [group for group in groups.values() if any(pattern.startswith("!") for pattern in group)]
    other_patterns = [pattern for group in groups.values() if group not in lists for pattern in group]
    lists[:1] = [lists[0] + other_patterns if lists else other_patterns]
    empty_areas = [name for name in names if not groups[name]]
    return RulingScope(ruling, [patterns + exclusions for patterns in lists if patterns], empty_areas)


def check_ruling_scopes(rulings: list[Ruling], project: ProjectSection) -> Iterator[Diagnostic]:
    for ruling in (ruling for ruling in rulings if ruling.status == "active"):
        if ruling.applies_to.prose_line and not ruling.applies_to.names:
            message = f"{ruling.id}: this `Applies to` is read as a sentence, so the ruling goes to every agent"
            fix = "list only areas and patterns, or reword the line"
            yield _make_warning("ignored-ruling-scope", ruling, ruling.applies_to.prose_line, message, fix)
        for fault in find_scope_faults(ruling.applies_to.names, project):
            prefix = f"{ruling.id} goes to every agent, since "
            yield fault.to_diagnostic(ruling.path, ruling.applies_to.line, prefix, is_warning=True)


def find_scope_faults(names: list[str], project: ProjectSection) -> Iterator[InputFault]:
    if names and all(name.startswith("!") for name in names):
        fix = "put an area or a pattern first, such as `**`"
        yield InputFault("empty-ruling-scope", "it applies to no file, since `!` only makes exceptions", fix)
    for name in (name for name in names if name not in project.areas):
        if not is_pattern(name):
            fix = f"for a file or directory, write `/{name}`; for an area, {suggest_known_name(name, project.areas)}"
            yield InputFault("unknown-area", f"it applies to `{name}`, which is not in project.areas", fix)
        elif fault := find_pattern_fault(name):
            yield fault

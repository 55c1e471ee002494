"""Render an agent's prompt. It starts with a heading, since Claude Code treats a leading `/` as a command."""

import re
from itertools import accumulate, chain

from maestro_gen.compiler.policy.model import Policy
from maestro_gen.compiler.sources.board import BoardTicket, normalize_name
from maestro_gen.compiler.sources.rulings.model import Ruling
from maestro_gen.compiler.targets.instructions import build_pattern_index, format_ruling_prompt
from maestro_gen.compiler.targets.templates import render_template
from maestro_gen.execution.runner.state import RunState
from maestro_gen.portable.guard.scoped_rulings import find_ruling_keys
from maestro_gen.portable.rules.path_patterns import matches_patterns, split_pattern_segments
from maestro_gen.support.git import try_git

from .routing import RoutedStage

_MAX_DIFF_LENGTH = 60_000  # characters
_MAX_RULINGS_BYTES = 32 * 1024


def render_brief(
    policy: Policy,
    stage: RoutedStage,
    task: str,
    test_cmd: str | None,
    findings: list[str],
    ticket: BoardTicket | None = None,
    state: RunState | None = None,
    diff: str | None = None,
) -> str:
    areas = [normalize_name(area) for area in (ticket and ticket.area, stage.role.area) if isinstance(area, str)]
    diff_paths = re.findall(r"(?m)^(?:\+\+\+ b|--- a)/(.*)", diff or "")
    text = "\n".join([task, *(state.plans.values() if state else ()), *findings, *diff_paths])
    rulings = sorted(_select_rulings(policy, areas, text), key=lambda ruling: (not ruling.is_advisory, -ruling.number))
    prompts = list(map(format_ruling_prompt, rulings))
    included_count = sum(size <= _MAX_RULINGS_BYTES for size in accumulate(len(prompt.encode()) for prompt in prompts))
    rules, rank = policy.rules, policy.rules.get_rank(stage.target.tier)
    floor_patterns = (rules.paths.get(area, ()) for area, floor in rules.floors.items() if rank < rules.get_rank(floor))
    return render_template(
        "brief.md.jinja",
        kind=stage.kind,
        task=task,
        ticket=ticket,
        state=state,
        findings=findings,
        test_cmd=test_cmd,
        forbidden_patterns=[*chain(*floor_patterns), *rules.denied_paths],
        rulings=prompts[:included_count],
        omitted_ruling_count=len(prompts) - included_count,
        diff=diff,
        max_diff_length=_MAX_DIFF_LENGTH,
    )


def _select_rulings(policy: Policy, areas: list[str], text: str) -> list[Ruling]:
    """Return the scoped rulings that apply to one of `areas`, to a file in one, or to a path in `text`.

    A client that has neither rule files nor hooks receives them only through the brief.
    """
    if not (scopes := policy.ruling_scopes):
        return []
    area_lists = [patterns for area, patterns in policy.config.project.paths.items() if normalize_name(area) in areas]
    paths = (try_git(policy.root, "ls-files", "-z") or "").split("\0") if area_lists else []
    # A pattern, read as a path, represents the matching files that don't exist yet.
    all_patterns = chain(*area_lists, *(patterns for scope in scopes.values() for patterns in scope.pattern_lists))
    paths += {"/".join(split_pattern_segments(pattern)) for pattern in all_patterns if pattern[0] != "!"}
    paths = [path for path in paths if path and any(matches_patterns(patterns, path) for patterns in area_lists)]
    tokens = {token.rstrip(".").removeprefix("./") for token in re.findall(r"[\w./@+-]+", text)}
    paths += [f"{token}*" if token.endswith("/") else token for token in tokens if "/" in token or "." in token]
    keys = set(find_ruling_keys(build_pattern_index(scopes), paths))
    return [
        scope.ruling
        for key, scope in scopes.items()
        if key in keys or any(normalize_name(name) in areas for name in scope.ruling.applies_to.names)
    ]

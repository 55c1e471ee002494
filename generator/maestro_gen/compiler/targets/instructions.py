"""The text that agents receive: the policy block in the instruction files, and the scoped rulings."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate
from zlib import crc32

import msgspec

from maestro_gen.compiler.policy.model import BlockPlacement, Policy
from maestro_gen.compiler.policy.ruling_checks import RulingScope
from maestro_gen.compiler.sources.rulings.model import Ruling
from maestro_gen.portable.common.client_spec import SHARED_INSTRUCTIONS
from maestro_gen.portable.guard.scoped_rulings import RULING_TEXTS_FILE, SCOPE_INDEX_FILE
from maestro_gen.portable.routing.router import GATE_FLOOR
from maestro_gen.portable.rules.path_patterns import split_pattern_segments
from maestro_gen.support import client_registry
from maestro_gen.support.diagnostics import Diagnostic
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.formats import markdown
from maestro_gen.support.layout import CONFIG_PATH, RULINGS_DIRECTORY

from .client_target import load_target, read_instructions
from .outputs import BlockOutput
from .templates import render_template

# The block costs tokens in every conversation, so it has budgets. docs/rulings.md states them.
RULING_TEXT_BUDGET_BYTES = 8 * 1024
RULING_LINK_BUDGET_BYTES = 4 * 1024
_SCOPE_BUDGET_BYTES = 300
_MAX_LISTED_IDS = 20

TIER_DESCRIPTIONS = {
    "haiku": "mechanical, fully specified work",
    "sonnet": "everyday work",
    "opus": "judgement, or where a mistake is costly",
    "fable": "only where the user names it",
}


class RulingSection(msgspec.Struct, frozen=True):
    """The active rulings in the block: in full (`lines`) or as `links`. `overflow` has all that are not in `lines`."""

    lines: list[str]
    links: list[str]
    overflow: list[Ruling]


def render_blocks(policy: Policy) -> Iterator[BlockOutput]:
    placements = policy.placements.values()
    bodies = [(path, render_block_body(policy)) for path in dict.fromkeys(placement.path for placement in placements)]
    for path, body in [*bodies, *(item for placement in placements for item in placement.pointers.items())]:
        disable_lint = "<!-- markdownlint-capture --><!-- markdownlint-disable -->"
        yield BlockOutput(path, f"{disable_lint}\n\n{body}\n\n<!-- markdownlint-restore -->")


@lru_cache(1)
def render_block_body(policy: Policy) -> str:
    rules, specs = policy.rules, policy.config.client_specs
    ceilings = [f"**{rules.get_tier(rules.ceiling)}**"] if rules.ceiling else []
    ceilings += [f"{rules.get_tier(role.ceiling)} for {role.name}" for role in rules.roles.values() if role.ceiling]
    return render_template(
        "block.md.jinja",
        policy=policy,
        rules=rules,
        specs=specs,
        rulings=build_ruling_section(policy),
        scopes=_summarize_scopes(policy),
        tier_descriptions=TIER_DESCRIPTIONS,
        gates=[role.name for role in rules.roles.values() if role.stage == "gate"],
        gate_floor=rules.find_nearest_allowed_tier(GATE_FLOOR),
        ceilings=ceilings,
        delegate=rules.delegate and rules.format_delegate_name(),
        advice=[load_target(spec.name).ADVICE for spec in specs],
    ).strip()


@lru_cache(1)
def build_ruling_section(policy: Policy) -> RulingSection:
    """Fit the rulings into the budgets: advisory ones first, since nothing else enforces them, then the newest."""
    lines: dict[int, str] = {}
    links: dict[int, str] = {}
    text_budget, link_budget = RULING_TEXT_BUDGET_BYTES, RULING_LINK_BUDGET_BYTES
    scoped_ids = {ruling_id for ruling_id, scope in policy.ruling_scopes.items() if not scope.areas_without_paths}
    # A page that a shared policy has too, such as the template's first ruling, is shown once.
    rulings = {ruling.digest: ruling for ruling in policy.active_rulings if ruling.id not in scoped_ids}.values()
    for ruling in sorted(rulings, key=lambda ruling: (not ruling.is_advisory, -ruling.number)):
        link = markdown.format_link(ruling.id, ruling.path)
        title = ruling.title if ruling.title.endswith((".", "!", "?")) else f"{ruling.title}."
        if names := ruling.applies_to.names:
            title += f" Only for {', '.join(map(markdown.format_code, names))}."
        line = f"{link}{' (advisory)' if ruling.is_advisory else ''} {title} {ruling.summary}".rstrip()
        if (text_budget := text_budget - len(line.encode()) - 3) >= 0:
            lines[ruling.number] = line
        elif (link_budget := link_budget - len(link) - 2) >= 0:
            links[ruling.number] = link
        else:
            break
    overflow = [ruling for ruling in rulings if ruling.number not in lines]
    return RulingSection([lines[key] for key in sorted(lines)], [links[key] for key in sorted(links)], overflow)


def _summarize_scopes(policy: Policy) -> str:
    """List what the scoped rulings apply to, the most common first, within the budget."""
    counts = Counter(name for scope in policy.ruling_scopes.values() for name in scope.ruling.applies_to.names)
    names = [markdown.format_code(name) for name, _ in counts.most_common() if name[0] != "!"]
    count = sum(size <= _SCOPE_BUDGET_BYTES for size in accumulate(len(name.encode()) + 2 for name in names))
    return ", ".join(names[:count] + ([f"{len(names) - count} other places"] if names[count:] else []))


def find_block_warnings(policy: Policy) -> Iterator[Diagnostic]:
    # A project need not have the areas that a shared ruling names.
    scopes = [scope for scope in policy.ruling_scopes.values() if not scope.ruling.is_shared]
    for area in dict.fromkeys(area for scope in scopes for area in scope.areas_without_paths):
        description = f"the area `{area}` has no patterns, so the rulings that apply to it go to every agent"
        fix = "list its files in project.paths"
        yield Diagnostic("area-without-paths", CONFIG_PATH, None, description, fix, is_warning=True)
    if overflow := build_ruling_section(policy).overflow:
        budget, ids = RULING_TEXT_BUDGET_BYTES // 1024, _format_id_ranges(overflow)
        description = f"the block has {budget} KB for rulings, so these are only linked: {ids}"
        fix = "all are still enforced, and superseding old ones makes room"
        yield Diagnostic("block-budget-exceeded", RULINGS_DIRECTORY, None, description, fix, is_warning=True)


def _format_id_ranges(rulings: list[Ruling]) -> str:
    ranges: list[list[Ruling]] = []
    for ruling in rulings:
        if len(rulings) > _MAX_LISTED_IDS and ranges and ranges[-1][-1].number + 1 == ruling.number:
            ranges[-1][1:] = [ruling]
        else:
            ranges.append([ruling])
    return ", ".join(" to ".join(ruling.id for ruling in bounds) for bounds in ranges)


def place_block_in_shared_file(disk: DiskView) -> BlockPlacement:
    """For a client that reads AGENTS.md and, at least while that is missing, the role format client's file."""
    path, other_path = SHARED_INSTRUCTIONS, client_registry.get_role_format_spec().instructions_file
    if read_instructions(disk, path).text_without_block.strip():
        return BlockPlacement(path)
    return BlockPlacement(other_path if disk.stat_path(other_path).mode else path, alternatives=(path, other_path))


def format_ruling_prompt(ruling: Ruling) -> str:
    """The page is in a code block, where no `@file` is an import and no heading joins the surrounding text."""
    fence = "`" * max([3, *(len(backticks) + 1 for backticks in re.findall("`+", ruling.page))])
    introduction = f"Follow the owner's ruling {ruling.id}, from {markdown.format_code(ruling.path)}:"
    return f"{introduction}\n\n{fence}markdown\n{ruling.page}\n{fence}"


def build_injection_data(policy: Policy) -> dict[str, object]:
    """By file name; policy.json is read on every call. A key has its page's checksum, so an edit is injected again."""
    scopes = {f"{name}.{crc32(scope.ruling.page.encode()):08x}": scope for name, scope in policy.ruling_scopes.items()}
    texts = {key: format_ruling_prompt(scope.ruling) for key, scope in scopes.items()}
    return {SCOPE_INDEX_FILE: build_pattern_index(scopes), RULING_TEXTS_FILE: texts}


def build_pattern_index(rulings_by_key: dict[str, RulingScope]) -> dict[str, list[tuple[list[str], list[str]]]]:
    """For `find_ruling_keys`, map a literal segment to the pattern lists that need it, with their rulings' keys."""
    keys_by_patterns: dict[tuple[str, ...], list[str]] = {}
    for key, scope in rulings_by_key.items():
        for pattern_list in scope.pattern_lists:
            keys_by_patterns.setdefault(tuple(pattern_list), []).append(key)
    index: dict[str, list[tuple[list[str], list[str]]]] = {}
    for patterns, keys in keys_by_patterns.items():
        for segment in dict.fromkeys(_find_literal_segment(pattern) for pattern in patterns if pattern[:1] != "!"):
            index.setdefault(segment, []).append((list(patterns), keys))
    return index


def _find_literal_segment(pattern: str) -> str:
    """Return a segment of every path that matches `pattern`, or "" if there is none."""
    segments = reversed(split_pattern_segments(pattern.lower()))
    return next((segment for segment in segments if not re.search(r"[*?\[\\]", segment)), "")

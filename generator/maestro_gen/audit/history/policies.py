"""Load every policy that a project has had, into one timeline per checkout."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import Any

import msgspec

from maestro_gen.compiler.policy.loader import build_default_rules, load_policy
from maestro_gen.compiler.regen import policy_log
from maestro_gen.compiler.sources.config import MaestroConfig, PriceOverride
from maestro_gen.portable.common.policy_rules import TIERS, PolicyRules
from maestro_gen.portable.common.system import realpath
from maestro_gen.support.diagnostics import Diagnostic, InputError
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.layout import CONFIG_PATH

from . import git_log
from .scope import ProjectScope
from .timeline import MIN_TIME, HeadPolicy, ObservedInterval, PolicyChange, PolicyTimeline, merge_policy_events


class PolicyHistory:
    """`timelines` are keyed by checkout. `latest` ranks the requests that no policy covers."""

    def __init__(self, scope: ProjectScope, timelines: dict[str, PolicyTimeline], latest: PolicyRules | None = None):
        self.latest, self.root_timeline = latest or build_default_rules(), timelines[scope.root]
        self.all_rules = {change.rules for item in timelines.values() for change in item.changes if change.rules}
        self.prices: dict[str, PriceOverride] = {}  # from the current config
        self._timelines, self._main_timeline = timelines, timelines.get(scope.main_checkout, self.root_timeline)
        self.find_timeline = lru_cache(1 << 12)(self._find_timeline)

    def _find_timeline(self, cwd: str) -> PolicyTimeline:
        """The timeline of a conversation that started in `cwd`. Like the hook, this searches parent directories."""
        cwd = realpath(cwd) + "/"
        enclosing = [self._timelines[root] for root in sorted(self._timelines) if cwd.startswith(root + "/")]
        fallback = enclosing[0] if enclosing else self._main_timeline
        return next((timeline for timeline in reversed(enclosing) if timeline.changes), fallback)


def load_policy_history(disk: DiskView, scope: ProjectScope) -> tuple[PolicyHistory, list[Diagnostic]]:
    """Load the compiled policies, since those applied to agents even if the sources have changed since."""
    config_path = disk.get_absolute_path(CONFIG_PATH)
    if not os.path.lexists(config_path):
        basis = "the project has no policy yet, so all work is held to the default one"
        timeline = PolicyTimeline([PolicyChange(MIN_TIME, build_default_rules(), basis)])
        return PolicyHistory(scope, {scope.root: timeline}), []

    sources, current, fix = load_policy(disk), policy_log.read_current_policy(disk.root), "run `maestro regen`"
    try:
        latest = _intern_rules(current.policy) if current else None
    except ValueError:
        current = latest = None
    if current is None:
        path = next(path for path in policy_log.COMPILED_POLICY_PATHS if disk.stat_path(path).mode)
        raise InputError(Diagnostic("invalid-compiled-policy", path, None, "is not a compiled policy", fix))

    timelines = _build_timelines(disk, scope)
    if not any(timeline.changes for timeline in timelines.values()):  # no target is enabled, or `regen` has never run
        time = datetime.fromtimestamp(os.stat(config_path).st_mtime, UTC)
        timelines = {scope.root: PolicyTimeline([PolicyChange(time, sources.rules, f"when {CONFIG_PATH} was written")])}
    history, warnings = PolicyHistory(scope, timelines, latest or sources.rules), []
    history.prices = sources.config.prices
    if latest and latest is not _intern_rules(dict(sources.compiled)):
        description = "is out of date, but the audit judges work by it"
        warnings.append(Diagnostic("stale-compiled-policy", current.path, None, description, fix, is_warning=True))
    return history, warnings


def _build_timelines(disk: DiskView, scope: ProjectScope) -> dict[str, PolicyTimeline]:
    paths = [disk.stat_path(path).real_path for path in policy_log.COMPILED_POLICY_PATHS]
    updates = git_log.read_head_updates(disk.root, list(scope.linked_heads.values()), paths)
    files = git_log.read_first_files(disk.root, {update.tree for group in updates.values() for update in group}, paths)

    def list_changes(root: str, head: str) -> list[PolicyChange]:
        head_policies = list(_iter_head_policies(updates[head], files))
        return merge_policy_events(list(_iter_observed_intervals(root)), head_policies)

    main_changes = list_changes(scope.main_checkout, git_log.MAIN_HEAD)
    timelines = {scope.main_checkout: PolicyTimeline(main_changes)}
    for root, head in scope.linked_heads.items():
        changes = list_changes(root, head)
        # Before its first change, another worktree may have had this directory, so the main checkout's policy applies.
        earlier = [change for change in main_changes if not changes or change.time < changes[0].time]
        has_policy = not changes or any(change.rules for change in changes)
        timelines[root] = PolicyTimeline(earlier + changes if has_policy else ())
    return timelines


def _iter_observed_intervals(root: str) -> Iterator[ObservedInterval]:
    """Read the policy log and the current file. Their order overrides timestamps, since a copy can keep an old one."""
    entries, end = policy_log.read_policy_log(root), 0.0
    if (current := policy_log.read_current_policy(root)) and current.policy is not None:
        entries.append(msgspec.structs.replace(current, observed_at=math.inf))
    for entry in entries:
        with suppress(ValueError):
            start = max(min(entry.written_at, entry.observed_at), end)
            end = max(entry.observed_at, start)
            action = "removed" if entry.policy is None else "written"
            yield ObservedInterval(start, end, _intern_rules(entry.policy), f"when {entry.path} was {action}")


def _iter_head_policies(updates: list[git_log.HeadUpdate], files: dict[str, tuple[str, str]]) -> Iterator[HeadPolicy]:
    for update in updates:
        path, text = files.get(update.tree, (policy_log.COMPILED_POLICY_PATHS[0], None))
        basis = f"when commit {update.commit} changed {path}"
        if update.is_in_reflog and update.kind != "commit":
            basis = f"when this checkout got {path} from commit {update.commit}"
        with suppress(ValueError, RecursionError):  # skip a corrupt version, so that the last valid one applies
            yield HeadPolicy(update.second, update.kind, None if text is None else _parse_rules(text), basis)


class _RoleSchema(msgspec.Struct):
    stage: str | None = None
    model: str | None = None
    area: str | None = None


class _DelegateSchema(msgspec.Struct):
    runtime: str
    model: str = ""


class _RoutingSchema(msgspec.Struct, rename="camel"):
    """The keys that the routing rule requires in a compiled policy of any release."""

    default: str
    floors: dict[str, str]
    paths: dict[str, list[str]]
    forbid: set[str]
    ranks: dict[str, str]
    roles: dict[str, _RoleSchema]
    delegate: _DelegateSchema | None = None
    cross_review: dict[str, Any] = {}

    def __post_init__(self) -> None:
        if self.forbid >= set(TIERS) or not set(TIERS).issuperset(self.ranks.values()):
            raise ValueError("`forbid` contains every tier, or a value of `ranks` is not a tier")


def _intern_rules(policy: dict[str, Any] | None) -> PolicyRules | None:
    """Return the same object for equal policies. Raise ValueError if `policy` is invalid."""
    return None if policy is None else _decode_rules(msgspec.json.encode(policy | {"client": None}, order="sorted"))


@cache
def _parse_rules(text: str) -> PolicyRules | None:
    return _intern_rules(msgspec.json.decode(text.removeprefix("\ufeff"), type=dict[str, Any]))


@cache
def _decode_rules(data: bytes) -> PolicyRules:
    msgspec.json.decode(data, type=_RoutingSchema)
    try:  # the defaults supply the keys that earlier releases did not write
        return _CachingRules(MaestroConfig().compile_policy() | msgspec.json.decode(data))
    except TypeError as error:
        raise ValueError(error) from None


class _CachingRules(PolicyRules):
    """An audit ranks the same few models many thousands of times."""

    get_tier, get_weakest_tier = cache(PolicyRules.get_tier), cache(PolicyRules.get_weakest_tier)

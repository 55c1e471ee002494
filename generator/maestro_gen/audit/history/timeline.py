"""Determine which policy a checkout had at each time.

An `ObservedInterval` is certain: the file had that content at its end, and had not been written since its start.
Git's `HeadPolicy` events fill the gaps. Equal policies are one `PolicyRules` object, and None means no policy.
"""

import math
from bisect import bisect
from collections.abc import Iterable
from datetime import UTC, datetime

from msgspec import Struct

from maestro_gen.portable.common.policy_rules import PolicyRules

from .git_log import HeadUpdateKind

MIN_TIME = datetime.min.replace(tzinfo=UTC)


class ObservedInterval(Struct, frozen=True):
    start: float
    end: float
    rules: PolicyRules | None
    basis: str


class HeadPolicy(Struct, frozen=True):
    """During this `second`, HEAD moved to a commit that has `rules`."""

    second: int
    kind: HeadUpdateKind
    rules: PolicyRules | None
    basis: str


class PolicyChange(Struct, frozen=True):
    time: datetime
    rules: PolicyRules | None
    basis: str  # the evidence for `time`, as shown in reports


class PolicyTimeline:
    def __init__(self, changes: Iterable[PolicyChange] = ()) -> None:
        """`changes` must be in chronological order. Those without effect are dropped."""
        self.changes: list[PolicyChange] = []
        for change in changes:
            if self.changes and self.changes[-1].time == change.time:
                self.changes.pop()
            if change.rules is not (self.changes[-1].rules if self.changes else None):
                self.changes.append(change)
        self.change_times = [change.time for change in self.changes]
        self.is_default = self.change_times[:1] == [MIN_TIME]  # the project has no policy of its own

    def find_rules(self, time: datetime) -> PolicyRules | None:
        return self.changes[index - 1].rules if (index := bisect(self.change_times, time)) else None

    def list_gaps(self) -> list[tuple[datetime, datetime]]:
        """The intervals without a policy, after the first policy. An open interval ends now."""
        end_times = [*self.change_times[1:], datetime.now(UTC)]
        return [(change.time, end) for change, end in zip(self.changes, end_times, strict=False) if not change.rules]


def merge_policy_events(intervals: list[ObservedInterval], head_policies: list[HeadPolicy]) -> list[PolicyChange]:
    """Both arguments must be in chronological order."""
    events: list[tuple[float, ObservedInterval | HeadPolicy]] = [(interval.start, interval) for interval in intervals]
    events += _assign_times(_filter_effective_updates(head_policies), intervals)
    changes: list[PolicyChange] = []
    observed_rules: set[PolicyRules | None] = set()
    reset_index = 0  # the number of changes before the current sequence of resets; 0 if the last event was no reset
    for time, event in sorted(events, key=lambda pair: pair[0]):
        kind = event.kind if isinstance(event, HeadPolicy) else None
        if kind == "commit" and reset_index and changes[reset_index - 1].rules is event.rules:
            del changes[reset_index:]  # the reflog does not record which resets keep the files, but these did
        reset_index = (reset_index or len(changes)) if kind == "reset" else 0
        # A commit writes no file, so it is a change only if its policy was not observed since the last HEAD update.
        if kind != "commit" or event.rules not in observed_rules:
            changes.append(PolicyChange(datetime.fromtimestamp(time, UTC), event.rules, event.basis))
        if kind is None:
            observed_rules.add(event.rules)
        elif kind != "reset":
            observed_rules = {changes[-1].rules}
    return changes


def _filter_effective_updates(updates: list[HeadPolicy]) -> list[HeadPolicy]:
    """The `updates` that may have changed the file. Git preserves an uncommitted policy through all others."""
    return [
        update
        for index, update in enumerate(updates)
        if not index or update.rules is not updates[index - 1].rules or update.kind == "reset"  # as is `git stash`
    ]


def _assign_times(updates: list[HeadPolicy], intervals: list[ObservedInterval]) -> list[tuple[float, HeadPolicy]]:
    """Pair `updates` with the times at which they took effect. Drop those inside `intervals`, which are certain."""
    timed_updates, time = [], math.inf
    for update in reversed(updates):
        # The time is the earliest of: the end of its second, the observation of its policy, the next update.
        matching = (item for item in intervals if item.rules is update.rules and item.end >= update.second)
        time = min(time, update.second + 1, *(max(interval.start, update.second) for interval in matching))
        if not any(interval.start <= time <= interval.end for interval in intervals):
            timed_updates.append((time, update))
    return timed_updates[::-1]

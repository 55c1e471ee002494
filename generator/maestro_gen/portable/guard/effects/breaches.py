"""Record and report breaches, and determine which are still open. No file is ever reverted."""

from __future__ import annotations

import json
import os
import shlex

from maestro_gen.portable.common import state_files
from maestro_gen.portable.common.policy_rules import PolicyRules
from maestro_gen.portable.guard.interface import HookRequest, RefusalError

from .file_index import compute_checksum
from .git import GitStatus
from .state import SECOND, BreachRecord, CallSpan, FileChange, GuardState, write_private_file

_MAX_LISTED_FILES = 5
_CLOSED_BREACH_RETENTION = 3600 * SECOND  # a stash may reopen a closed breach


def record_breaches(
    request: HookRequest, state: GuardState, rules: PolicyRules, spans: list[CallSpan], changes: list[FileChange]
) -> str:
    """Attribute `changes` to the `spans` that were running at the time. Return a notice of the new breaches."""
    from .attribution import BreachCheck

    new_breaches: dict[str, BreachRecord] = {}
    all_breaches = {breach.path: breach for breach in state.load_breaches()}
    log_lines = []
    for span in spans:
        overlapping = [change for change in changes if span.judged <= change.time <= (span.end or change.time)]
        overlapping = [change for change in overlapping if change.root in span.roots]
        check = BreachCheck(request, state, rules, span, overlapping)
        for change in overlapping:
            previous = all_breaches.get(change.path)
            original = previous.before if previous and previous.after == change.before else change.before
            is_recorded = previous and previous.time == change.time
            if change.after != original and not is_recorded and (breach := check.find_breach(change)):
                breach.before = original
                breach.is_stashable = check.status.is_stashable(breach.path, existed_before=original is not None)
                all_breaches[breach.path] = new_breaches[breach.path] = breach
                log_lines.append(_format_log_line(request, rules, span, breach))
    if not new_breaches:
        return ""
    state.save_breaches(list(all_breaches.values()))
    if any(breach.is_policy for breach in new_breaches.values()):
        state.write_file(state_files.HELD_MARKER, b"")
    _create_local_directory(request.root)
    state_files.append_line(f"{request.root}/{state_files.BREACH_LOG}", "\n".join(log_lines))
    return _format_breach_notice(request, list(new_breaches.values()))


def _create_local_directory(root: str) -> str:
    return state_files.create_state_directory(root, f"{root}/{state_files.LOCAL_DIRECTORY}")


def _format_log_line(request: HookRequest, rules: PolicyRules, span: CallSpan, breach: BreachRecord) -> str:
    entry = {
        "time": breach.time / SECOND,
        "client": request.adapter.SPEC.name,
        "session": request.session_id,
        "agent": request.agent_id,
        "model": span.writer,
        "path": breach.name,
        "why": breach.why,
        "floor": rules.floors.get(breach.area or ""),
    }
    return json.dumps(entry)


def filter_open_breaches(root: str, rules: PolicyRules, breaches: list[BreachRecord]) -> list[BreachRecord]:
    """A breach is open while its content is in the work tree or git's index, and nobody has committed it since."""
    checksums = {breach.path: compute_checksum(rules, breach.root, breach.name) for breach in breaches}
    status = GitStatus(root, checksums)
    return [
        breach
        for breach in breaches
        if (checksums[breach.path] == breach.after and (breach.in_git or not status.is_unmodified(breach.path)))
        or (checksums[breach.path] == breach.before and status.is_changed_only_in_index(breach.path))
    ]


def block_stop_once(request: HookRequest, state: GuardState) -> None:
    """Refuse an agent's stop once for each of its open breaches. The main agent's include those of its subagents."""
    breaches, agent, now = state.load_breaches(), request.agent_key, state.read_clock()
    unreported = {breach for breach in breaches if breach.agent.startswith(agent) and agent not in breach.held}
    # A breach is rechecked once per retention period, and dropped if it is closed.
    due = {breach for breach in breaches if max(breach.time, breach.checked_time) < now - _CLOSED_BREACH_RETENTION}
    if not unreported and not due:
        return
    open_breaches = set(filter_open_breaches(state.root, request.rules, [*unreported | due]))
    for breach in unreported:
        breach.held = (*breach.held, agent)
    for breach in due:
        breach.checked_time = now
    state.save_breaches([breach for breach in breaches if breach in open_breaches or breach not in due])
    if blocking := sorted(unreported & open_breaches, key=lambda breach: breach.name):
        raise RefusalError(f"before you stop: {_format_breach_notice(request, blocking)}")


def _find_open_policy_breaches(state: GuardState, rules: PolicyRules) -> list[BreachRecord]:
    return filter_open_breaches(state.root, rules, [breach for breach in state.load_breaches() if breach.is_policy])


def find_saved_policy_path(root: str) -> str | None:
    """Return the path of the saved policy.json while an unapproved change to the policy is still an open breach."""
    with GuardState(root) as state:
        earlier_policy = state.read_json("policy.json")
        if earlier_policy and _find_open_policy_breaches(state, PolicyRules(earlier_policy)):
            return f"{state.directory}/policy.json"
        state.remove_file(state_files.HELD_MARKER)
    return None


def describe_saved_policy(root: str, rules: PolicyRules) -> str:
    with GuardState(root) as state:
        names = ", ".join(breach.name for breach in _find_open_policy_breaches(state, rules))
    return f"{names} changed without a person's approval, so the earlier policy holds; `maestro doctor` has the fix."


def format_breach_list(breaches: list[BreachRecord]) -> str:
    listed = ", ".join(f"{breach.name} ({breach.why})" for breach in breaches[:_MAX_LISTED_FILES])
    return listed + (f" and {len(breaches) - _MAX_LISTED_FILES} more" if len(breaches) > _MAX_LISTED_FILES else "")


def _format_breach_notice(request: HookRequest, breaches: list[BreachRecord]) -> str:
    area = next((breach.area for breach in breaches if breach.area in request.rules.floors), None)
    lines = [
        f"breach: {format_breach_list(breaches)} changed during a call by an agent that may not change it.",
        "Nothing was reverted.",
        "If you did not change it, a person may have: leave it, keep it out of your commits, and tell the user.",
        f"If you did, {f'hand it to {request.format_handover_call(area)}, or else ' if area else ''}tell the user.",
        *_suggest_stash(request, breaches),
    ]
    if any(breach.is_policy for breach in breaches):
        lines.append("The earlier policy holds until the change is undone, or a person edits or commits it.")
    if any(breach.in_git and breach.after is not None for breach in breaches):
        lines.append("It is in a commit already, which you may not push.")
    return " ".join(lines)


def _suggest_stash(request: HookRequest, breaches: list[BreachRecord]) -> list[str]:
    """Suggest the one undo that loses nothing: a changed file may also contain the user's work."""
    stashable = [breach for breach in breaches if breach.is_stashable and breach.root == breaches[0].root]
    if not stashable:
        return []
    root = stashable[0].root
    command = "git" if root == request.cwd else f"git -C {shlex.quote(root)}"
    names = [breach.name for breach in stashable]
    if len(names) <= _MAX_LISTED_FILES:
        pathspec = f"-- {shlex.join(names)}"
    else:
        pathspec_path = f"{_create_local_directory(root)}/breach-{stashable[0].time}.paths"
        write_private_file(pathspec_path, os.fsencode("\0".join(names)))
        pathspec = f"--pathspec-file-nul --pathspec-from-file={shlex.quote(pathspec_path)}"
    return [
        f"You may undo your change with `{command} --literal-pathspecs stash push --include-untracked {pathspec}`.",
        "Keep that stash and name it to the user, since it also holds any earlier uncommitted work in those files.",
    ]

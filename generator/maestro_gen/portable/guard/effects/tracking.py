"""Track the calls that could write any file, and scan the guarded files when each returns."""

from __future__ import annotations

import os

from maestro_gen.portable.common.policy_rules import PolicyRules
from maestro_gen.portable.common.project_paths import ProjectPathResolver
from maestro_gen.portable.common.state_files import has_state_file
from maestro_gen.portable.common.system import WINDOWS, fold_case, realpath
from maestro_gen.portable.guard.interface import CommandEndEvent, CommandStartEvent, Decision, HookRequest, StopEvent

from .file_index import is_summary_current, scan_for_changes
from .state import SECOND, CallSpan, GuardState

TYPE_CHECKING = False
if TYPE_CHECKING:
    from maestro_gen.portable.shell.steps import ShellStep

_MAX_COMMAND_LENGTH = 16_000  # in characters; a span stores no more
_HOOK_DELAY = 5 * SECOND  # the maximum time from the end of a call to the start of its hook


def start_span(
    request: HookRequest,
    state: GuardState,
    event: CommandStartEvent,
    steps: list[ShellStep],
    runs_git: bool,
    is_approved: bool,
) -> None:
    """Add a span for `event` to `state`. A full scan doubles the hook's time, so it runs only if it can matter."""
    is_new_policy = state.read_file("policy.json") != request.policy_data
    roots = _list_project_roots(request, request.cwd, steps)
    for root in roots:
        # Once git has restored a file, or it is deleted, its previous content and change time are unknown.
        # On Windows the same applies to a copied file, which keeps the times of its source.
        if WINDOWS or is_new_policy or runs_git or state.granted or not is_summary_current(state, root, "holders"):
            scan_for_changes(state, root, request.rules, force_full_scan=is_new_policy)
    # This agent's edits have finished. One that the user declined must not explain a later change.
    state.granted = {path: grant for path, grant in state.granted.items() if grant[0] != request.agent_key}
    if is_new_policy:
        state.write_file("policy.json", request.policy_data)
    now, command = state.read_clock(), (event.command or "")[:_MAX_COMMAND_LENGTH]
    span = CallSpan(id=event.call_id, agent=request.agent_key, writer=request.writer, command=command, cwd=request.cwd)
    span.roots, span.start, span.judged, span.looked = tuple(roots), now, now, now if WINDOWS else 0
    span.runs_git, span.is_running, span.is_approved = runs_git, not event.reports_end, is_approved
    span.in_background = any(step.command.in_background for step in steps)
    span.in_background &= all(step.program != "wait" for step in steps)
    if any(step.applies_stash for step in steps):
        from .git_checks import resolve_applied_stashes

        span.stashes = tuple(commit for _, commit in resolve_applied_stashes(steps))
    state.spans.append(span)


def check_finished_calls(request: HookRequest, event: CommandEndEvent | StopEvent) -> Decision:
    if not has_state_file(request.root, "state.json"):
        return Decision()
    with GuardState(request.root) as state:
        spans = [span for span in state.spans if span.agent == request.agent_key and span.end is None]
        if isinstance(event, CommandEndEvent):
            _mark_call_returned(state, event, spans)
            return check_spans(request, state, [span for span in spans if span.is_running or span.end], event.call_id)
        for span in spans:
            if span.is_running and event.is_idle and not span.in_background:
                span.end, span.is_running = state.read_clock(), False
        decision = check_spans(request, state, [span for span in spans if span.is_running or span.end])
        for span in spans:
            span.outlived_turn = True
            if not span.is_running:  # it never ran, or has ended
                state.spans.remove(span)
        if state.has_breaches():
            from .breaches import block_stop_once

            block_stop_once(request, state)
        return decision


def _mark_call_returned(state: GuardState, event: CommandEndEvent, spans: list[CallSpan]) -> None:
    for span in (span for span in spans if span.id == event.call_id):
        now = state.read_clock()
        if event.duration_seconds is not None:  # the user may have edited files while it waited for permission
            span.start = span.judged = max(span.start, now - int(event.duration_seconds * SECOND) - _HOOK_DELAY)
        span.is_task, span.is_running = event.is_still_running, event.is_still_running or span.in_background
        span.end = None if span.is_running else now
        span.is_detached &= span.is_running  # a call that only overlapped another is no server


def check_spans(
    request: HookRequest, state: GuardState, spans: list[CallSpan], returned_call_id: str | None = None
) -> Decision:
    """Record and report the breaches in `spans`, by the policy under which they started."""
    if not spans:
        return Decision()
    for span in spans:
        is_pending = span.end is None and not span.in_background
        if is_pending and (end := request.adapter.find_command_end_time(request, span.id)):
            span.end, span.is_running = int(end * SECOND), False
        span.is_detached |= span.is_running and span.id != returned_call_id
    earlier_policy = state.read_file("policy.json") != request.policy_data and state.read_json("policy.json")
    rules = PolicyRules(earlier_policy) if earlier_policy else request.rules
    for span in spans:
        if "worktree" in span.command:
            _add_new_worktrees(request, state, rules, span)
    for root in {root for span in spans for root in span.roots}:
        scan_for_changes(state, root, rules)
    now, notice = state.read_clock(), ""
    if changes := state.load_changes(min(span.judged for span in spans)):
        from .breaches import record_breaches

        notice = record_breaches(request, state, rules, spans, changes)
    for span in spans:
        span.judged = now
    return Decision(notice=notice)


def list_guarded_files(request: HookRequest, state: GuardState, directories: list[str]) -> list[str]:
    """List the guarded files under `directories` from the index, for trees that are too large to walk on every call."""
    resolver, names = ProjectPathResolver(request.root), []
    for directory in directories:
        root = resolver.find_project_root(realpath(directory))
        relative_paths = resolver.list_relative_paths(directory)
        prefixes = tuple("" if name == "." else fold_case(f"{name}/") for name in relative_paths)
        guarded = scan_for_changes(state, root, request.rules, force_full_scan=True)
        names += [name for name in guarded if fold_case(name).startswith(prefixes)]
    return names


def _list_project_roots(request: HookRequest, cwd: str, steps: list[ShellStep]) -> list[str]:
    """List the project's root, and its equivalent in each worktree that `cwd` or one of `steps` is in."""
    directories = {cwd, *(step.git_cwd for step in steps)} - {request.root}
    if not directories:
        return [realpath(request.root)]
    resolver = ProjectPathResolver(request.root)
    roots = [resolver.find_project_root(realpath(directory)) for directory in filter(os.path.isdir, directories)]
    return list(dict.fromkeys([resolver.root, *roots]))


def _add_new_worktrees(request: HookRequest, state: GuardState, rules: PolicyRules, span: CallSpan) -> None:
    """Add to `span.roots` the worktrees that its command created and then entered."""
    from maestro_gen.portable.shell.steps import parse_steps

    for root in _list_project_roots(request, span.cwd, parse_steps(span.command, span.cwd)):
        if root not in span.roots:
            span.roots = (*span.roots, root)
            scan_for_changes(state, root, rules)

"""Decide whether a change to a guarded file is a breach by a call that was running at the time."""

from __future__ import annotations

from functools import cache, cached_property

from maestro_gen.portable.common.lock_file import compute_output_digest
from maestro_gen.portable.common.policy_rules import PolicyRules
from maestro_gen.portable.common.system import fold_case
from maestro_gen.portable.guard.interface import HookRequest
from maestro_gen.portable.rules import write_access
from maestro_gen.portable.shell.programs import ParsedArguments
from maestro_gen.portable.shell.read_only import has_file_redirection, is_read_only_step
from maestro_gen.portable.shell.scripts import has_file_reference, has_word_sequence, list_opaque_texts
from maestro_gen.portable.shell.steps import SHELLS, ShellStep, parse_steps
from maestro_gen.portable.shell.words import FilesystemView, expand_literal
from maestro_gen.portable.shell.writes import list_written_paths

from .git import GitStatus, read_changed_lines, read_head_moves, run_git
from .state import SECOND, BreachRecord, CallSpan, FileChange, GuardState

_MAX_CALL_DURATION = 600 * SECOND  # a call that has not returned by then, and is not known to run, was never allowed
_MIN_MANUAL_COMMIT_SECONDS = 5  # from saving a file to committing it
_COMMITTING_WORDS = ("commit", "am", "release", "version", "bump", "publish")
_APPLYING_VERBS = ("stash", "merge", "cherry-pick", "revert", "restore")  # they can leave a deletion uncommitted
_REPLAYING_VERBS = ("stash", "merge", "pull", "cherry-pick", "revert")
_BOOKKEEPING_VERBS = ("add", "branch", "checkout", "commit", "fetch", "push", "switch", "tag")


class _ParsedCommand:
    """The command of `span`, analyzed once for all the changes that are checked against it."""

    def __init__(self, span: CallSpan, rules: PolicyRules) -> None:
        self.steps = parse_steps(span.command, span.cwd, run_git)
        self.opaque_texts = list(list_opaque_texts(self.steps, ("maestro", *rules.client_programs)))

    @cached_property
    def written_paths(self) -> set[str]:
        return set(map(fold_case, list_written_paths(self.steps, FilesystemView())))


class BreachCheck:
    """Checks `changes` against `span`, one of the spans of `state`."""

    def __init__(
        self, request: HookRequest, state: GuardState, rules: PolicyRules, span: CallSpan, changes: list[FileChange]
    ) -> None:
        self.request, self.state, self.rules, self.span = request, state, rules, span
        self.status = GitStatus(request.root, [change.path for change in changes])
        self._locks = {root: write_access.read_locked_paths(root) for root in span.roots}
        self._parse_command = cache(lambda span: _ParsedCommand(span, rules))
        self._read_head_moves, self._read_changed_lines = cache(read_head_moves), cache(read_changed_lines)
        self._list_replayed_ranges = cache(_list_replayed_ranges)

    def find_breach(self, change: FileChange) -> BreachRecord | None:
        breach = self._find_violation(change, self.span)
        if not breach or self._is_caused_by_git(change, self.span) or self._is_caused_by_other_call(change):
            return None
        if self._can_be_manual_edit(breach) and not self._has_file_reference(self.span, change):
            return None
        breach.in_git = self.status.is_unmodified(change.path)
        return breach

    def _can_be_manual_edit(self, breach: BreachRecord) -> bool:
        """The user keeps working during a background command, so the time of a change is no evidence against it."""
        if self.span.outlived_turn or (breach.is_policy and not _is_foreground(self.span)):
            return True
        return self.span.is_detached and not any(map(_is_interactive, self._parse_command(self.span).steps))

    def _find_violation(self, change: FileChange, span: CallSpan) -> BreachRecord | None:
        if violation := write_access.find_write_violation(self.rules, span.writer, change.name):
            area = None if violation.denied_pattern else violation.area
            return BreachRecord(**vars(change), agent=span.agent, area=area, why=violation.reason)
        is_at_floor = write_access.meets_floor(self.rules, span.writer, write_access.get_policy_floor(self.rules))
        if self._is_policy_change(change) and not (span.is_approved if self.request.can_ask_user else is_at_floor):
            return BreachRecord(**vars(change), agent=span.agent, is_policy=True, why="it is part of the agent policy")
        return None

    def _is_policy_change(self, change: FileChange) -> bool:
        name, protected, lock = change.name, self.rules.protected, self._locks[change.root]
        if write_access.is_settings_file(self.rules, name):  # `git clean` may remove a personal, ignored one
            is_cleaned = change.after is None and has_word_sequence(self.span.command, ["git", "clean"])
            return (change.after or 0) < (change.before or 0) and not is_cleaned
        if write_access.is_inside_any(name, protected.get("generated", [])):  # `regen` writes these with the lock
            return name in lock and (change.after is None or _compute_digest(change.path) != lock[name])
        if write_access.is_plugin_file(self.rules, name):
            return change.after is not None
        is_shared = write_access.is_inside_any(name, protected.get("shared", []))
        if name.startswith(write_access.PAGE_DIRECTORIES) and not is_shared:
            return change.before is not None and (name in lock or change.path in self.status.tracked)
        return write_access.is_policy_source(self.rules, name, ())

    def _is_caused_by_git(self, change: FileChange, span: CallSpan) -> bool:
        path = change.path
        if self.status.is_changed_by_merge(path, change.time):
            return not self._has_file_reference(span, change)
        if not self.status.is_unmodified(path):
            return span.runs_git and not self._has_file_reference(span, change) and self._is_applied(change, span)
        has_moved, commits, commit_times = self._read_head_moves(self.status.repository_roots[path], span.start)
        if path in commits and span.runs_git and self._is_replayed(path, span, commits[path]):
            return True
        if path in commits:  # the user committed it, unless that was too quick or the command evidently commits
            texts = [span.command, *(text for text, _ in self._parse_command(span).opaque_texts)]
            can_commit = any(has_word_sequence(text, [word]) for text in texts for word in _COMMITTING_WORDS)
            is_quick = path in commit_times and commit_times[path] - change.time // SECOND < _MIN_MANUAL_COMMIT_SECONDS
            return not can_commit and not is_quick
        is_outside_sparse_checkout = change.after is None and path in self.status.tracked
        return has_moved or span.runs_git or change.after is not None or is_outside_sparse_checkout

    def _is_replayed(self, path: str, span: CallSpan, commits: list[str]) -> bool:
        """Check whether `commits` change `path` only as a squash merge, cherry-pick, revert, checkout or stash did."""
        command, work_tree = self._parse_command(span), self.status.repository_roots[path]
        verbs = {step.git_verb for step in command.steps if not is_read_only_step(step) or has_file_redirection(step)}
        if verbs <= {*_REPLAYING_VERBS, *_BOOKKEEPING_VERBS} and not verbs.isdisjoint(_REPLAYING_VERBS):
            return True
        for commit in commits:
            lines = self._read_changed_lines(work_tree, f"{commit}^!").get(path)
            ranges = self._list_replayed_ranges(span, command, work_tree, f"{commit}^")
            if not lines or lines not in (self._read_changed_lines(work_tree, *revs).get(path) for revs in ranges):
                return False
        return True

    def _is_applied(self, change: FileChange, span: CallSpan) -> bool:
        """Check whether git made the uncommitted `change`, as it does when it applies a stash."""
        steps = self._parse_command(span).steps
        writers = [index for index, step in enumerate(steps) if step.program != "git" and not is_read_only_step(step)]
        if not writers:
            return True
        if change.after is None:
            return any(step.git_verb in _APPLYING_VERBS for step in steps)
        # Git also stores the content that another program wrote, if the command then staged or stashed it.
        later_verbs = {step.git_verb for step in steps[writers[0] :] if not step.applies_stash}
        return later_verbs.isdisjoint(("add", "stash")) and self.status.has_stored_blob(change.path)

    def _is_caused_by_other_call(self, change: FileChange) -> bool:
        """Check whether a concurrent git command, or an agent that may change the file, explains `change` as well."""
        for other in self.state.spans:
            end = other.end or (change.time if other.is_running else other.start + _MAX_CALL_DURATION)
            if other is self.span or not other.start <= change.time <= end:
                continue
            is_named = self._has_file_reference(self.span, change)
            if other.runs_git and not is_named and self._is_caused_by_git(change, other):
                return True
            is_other_agent = other.agent != self.span.agent and change.root in other.roots
            if is_other_agent and not self._find_violation(change, other):
                # If neither command names the file, the call that started last is the likelier writer.
                is_likelier = not is_named and _is_foreground(other) and other.start >= self.span.start
                if is_likelier or self._has_file_reference(other, change):
                    return True
        return False

    def _has_file_reference(self, span: CallSpan, change: FileChange) -> bool:
        command = self._parse_command(span)
        if fold_case(change.path) in command.written_paths:
            return True
        return any(has_file_reference(text, cwd, change.root, change.name) for text, cwd in command.opaque_texts)


def _list_replayed_ranges(span: CallSpan, command: _ParsedCommand, work_tree: str, head: str) -> list[tuple[str, ...]]:
    """List the revisions for `git diff` of each change that `command` applies on top of `head`."""
    ranges: list[tuple[str, ...]] = []
    for stash in span.stashes:  # a stash's third parent has its untracked files
        empty_tree = run_git(work_tree, "hash-object", "-t", "tree", "--stdin").strip()
        ranges += [(f"{stash}^", stash), (empty_tree, f"{stash}^3")]
    for step in command.steps:
        arguments = ParsedArguments([expand_literal(word, step.git_cwd) for word in step.git_words], "-m -s -X")
        revs = arguments.operands
        if step.git_verb in ("merge", "pull"):
            ranges += [(f"{head}...{rev}",) for rev in (revs if step.git_verb == "merge" else ["FETCH_HEAD"])]
        elif step.git_verb == "cherry-pick":
            ranges += [(rev if ".." in rev else f"{rev}^!",) for rev in revs]
        elif step.git_verb in ("checkout", "restore"):
            ranges += [(head, rev) for rev in arguments.list_values("-s", "--source") + revs[:1] if rev]
        elif step.git_verb == "revert":
            ranges += [(rev.replace("HEAD", head), f"{rev.replace('HEAD', head)}^") for rev in revs]
    return ranges


def _is_interactive(step: ShellStep) -> bool:
    """Check whether `step` starts a shell or a REPL. Codex sends input to one without firing a hook."""
    is_interpreter = step.program.rstrip("0123456789.") in (*SHELLS, "python", "node")
    return is_interpreter and all(word.startswith("-") for word in step.words) and not step.command.get_stdin_text()


def _is_foreground(span: CallSpan) -> bool:
    return not (span.in_background or span.is_task or span.outlived_turn)


def _compute_digest(path: str) -> str:
    with open(path, "rb") as file:
        return compute_output_digest(file.read())

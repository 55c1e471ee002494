"""Predict the files that a git command would commit, push or restore, and check them for breaches or policy files."""

from __future__ import annotations

import os
from collections.abc import Sequence

from maestro_gen.portable.common.project_paths import ProjectPathResolver
from maestro_gen.portable.common.system import join, normpath, realpath, relpath
from maestro_gen.portable.guard.interface import Decision, HookRequest, RefusalError
from maestro_gen.portable.rules.write_access import get_policy_floor, is_protected, meets_floor
from maestro_gen.portable.shell.programs import PROGRAMS, ParsedArguments
from maestro_gen.portable.shell.read_only import is_read_only_step
from maestro_gen.portable.shell.scripts import has_word_sequence, list_opaque_texts
from maestro_gen.portable.shell.steps import ShellStep
from maestro_gen.portable.shell.words import UNKNOWN, FilesystemView, expand_literal, expand_words

from .breaches import filter_open_breaches, format_breach_list
from .git import list_git_paths, run_git, split_null_output
from .state import BreachRecord, GuardState

_SEQUENCER_VERBS = ("rebase", "merge", "cherry-pick", "revert", "am")
_MAX_SCOPES = 100  # top-level files and directories with a breach; each may become a pathspec
_OTHERS = ("--others", "--exclude-standard")  # the untracked files that git does not ignore
_NAME_ONLY_OPTIONS = ("--name-only", "--no-renames", "--no-ext-diff")


def check_commit(request: HookRequest, state: GuardState, steps: list[ShellStep]) -> Decision:
    """Refuse `steps` if they would commit or push an open breach. Other commands load no breach."""
    if any(step.git_verb == "push" for step in steps):
        _check_push(request, state)
    steps = [step for step in steps if not is_read_only_step(step)]
    if not any(map(_can_create_commit, steps)):
        return Decision()
    breaches = state.load_breaches()
    scopes = {f"{breach.root}/{breach.name.partition('/')[0]}" for breach in breaches}
    scopes = scopes if len(scopes) <= _MAX_SCOPES else {breach.root for breach in breaches}
    stashed: set[str] = set()
    for cwd, commit in resolve_applied_stashes(steps):  # a stash's third parent has its untracked files
        stashed |= _PathLister(cwd, scopes).list_paths(["diff", "--name-only", f"{commit}^", commit])
        stashed |= _PathLister(cwd, scopes).list_paths(["ls-tree", "-r", "--full-tree", "--name-only", f"{commit}^3"])
    paths = _find_committed_paths(steps, stashed, scopes)
    breaches = [breach for breach in breaches if paths is None or breach.path in paths]
    breaches = [breach for breach in breaches if not _can_commit_breach(request, breach)]
    open_breaches = set(filter_open_breaches(state.root, request.rules, breaches))
    breaches = [breach for breach in breaches if breach in open_breaches or breach.path in stashed]
    if not breaches:
        return Decision()
    files = format_breach_list(breaches)
    if request.can_ask_user and all(breach.is_policy for breach in breaches):
        return Decision(question=f"this commit holds {files}, which changed without a person's approval.")
    raise RefusalError(
        f"this commit would hold {files}, which changed during a call by an agent that may not change it.",
        "Commit your other files by name. A person, or an agent at its floor, may commit it.",
    )


def _check_push(request: HookRequest, state: GuardState) -> None:
    """Refuse a push if a commit of HEAD that no remote has contains an open breach."""
    breaches = [breach for breach in state.load_breaches() if breach.in_git and not _can_commit_breach(request, breach)]
    breaches = filter_open_breaches(state.root, request.rules, breaches)
    command = ["log", "--format=", *_NAME_ONLY_OPTIONS, "--no-show-signature", "-c", "--root", "-z"]
    resolver, unpushed = ProjectPathResolver(request.root), set()
    for work_tree in filter(None, {resolver.find_work_tree(os.path.dirname(breach.path)) for breach in breaches}):
        unpushed.update(list_git_paths(work_tree, *command, "HEAD", "--not", "--remotes", "--"))
    if breaches := [breach for breach in breaches if breach.path in unpushed]:
        raise RefusalError(
            f"a commit here holds {format_breach_list(breaches)}, which an agent that may not change it has committed.",
            "Take that change out of the commit. A person, or an agent at its floor, may push it.",
        )


def _can_commit_breach(request: HookRequest, breach: BreachRecord) -> bool:
    if breach.is_policy:
        return not request.can_ask_user and meets_floor(request.rules, request.writer, get_policy_floor(request.rules))
    floor = request.rules.floors.get(breach.area or "")
    return bool(breach.area) and (floor is None or meets_floor(request.rules, request.writer, floor))


def resolve_applied_stashes(steps: list[ShellStep]) -> list[tuple[str, str]]:
    """Return the working directory and the commit id of each stash that `steps` pop or apply."""
    stashes = []
    for step in (step for step in steps if step.applies_stash):
        index = "".join(filter(str.isdigit, "".join(step.git_words))) or "0"  # from `1` or `stash@{1}`
        if commit := run_git(step.git_cwd, "rev-parse", "-q", "--verify", f"stash@{{{index}}}").strip():
            stashes.append((step.git_cwd, commit))
    return stashes


def _find_committed_paths(steps: list[ShellStep], stashed: set[str], scopes: set[str]) -> set[str] | None:
    """Simulate the index through `steps`. Return the absolute paths that they commit, or None if that may be any."""
    staged, unstaged, committed = set[str](), set[str](), set[str]()
    restores_work_tree = not any(step.git_verb == "reset" or "--staged" in step.words for step in steps)
    for step in steps:
        verb, words = step.git_verb, expand_words(step.git_words, step.shell_cwd, FilesystemView())
        if verb in _SEQUENCER_VERBS and "--continue" in words:
            verb, words = "commit", []
        if (not verb and _can_create_commit(step)) or (verb == "add" and UNKNOWN in step.git_cwd + "".join(words)):
            return None
        lister = _PathLister(step.git_cwd, scopes)
        if verb == "add":
            added = lister.list_added(ParsedArguments(words), stashed)
            staged, unstaged = staged | added, unstaged - added
        elif step.applies_stash:
            unstaged = set()
        elif verb in ("reset", "restore", "checkout", "stash") and "--soft" not in words:
            operands = ParsedArguments(words, "-m --message" if verb == "stash" else "").operands
            pathspecs = [word for word in operands if word not in ("HEAD", "push")]
            removed = lister.list_files(pathspecs, "--cached", *_OTHERS)
            staged, unstaged = staged - removed, unstaged | removed
        elif verb == "commit":
            arguments = PROGRAMS["git commit"].parse_arguments(words)
            if pathspecs := arguments.operands:
                committed |= lister.list_modified(pathspecs)
            if pathspecs and (stashed or staged):
                committed |= stashed & lister.list_files(pathspecs)
                committed |= staged & lister.list_files(pathspecs, *_OTHERS)
            if not pathspecs or arguments.has_option("-i", "--include"):
                committed |= staged | (lister.list_paths(["diff", "--cached", "--name-only"]) - unstaged)
            if arguments.has_option("-a", "--all"):
                committed |= (lister.list_modified([]) | stashed) - (unstaged if restores_work_tree else set())
    return committed


def _can_create_commit(step: ShellStep) -> bool:
    """Check whether `step` commits directly or in a script."""
    if step.program != "git":
        return any(has_word_sequence(text, ["git", "commit"]) for text, _ in list_opaque_texts([step], ("gh",)))
    return step.git_verb == "commit" or (step.git_verb in _SEQUENCER_VERBS and "--continue" in step.git_words)


class _PathLister:
    """Lists absolute paths with git in `cwd`. Paths outside `scopes` may be omitted, which spares git most files."""

    def __init__(self, cwd: str, scopes: set[str]) -> None:
        self._cwd, self._scopes = cwd, scopes

    def list_added(self, arguments: ParsedArguments, stashed: set[str]) -> set[str]:
        options = () if arguments.has_option("-u", "--update") else _OTHERS
        added = self.list_files(arguments.operands, "--modified", *options)
        if stashed:  # its untracked files are not on disk yet, so git can't match them against the pathspecs
            added |= stashed & self.list_files(arguments.operands)
            added |= stashed - self.list_files([]) if options else set()
        return added

    def list_modified(self, pathspecs: list[str]) -> set[str]:
        """List the tracked files that differ from HEAD. Before the first commit, all do."""
        has_head = run_git(self._cwd, "rev-parse", "--quiet", "--verify", "HEAD")
        return self.list_paths(["diff", "HEAD", "--name-only"], pathspecs) if has_head else self.list_files(pathspecs)

    def list_files(self, pathspecs: list[str], *options: str) -> set[str]:
        return self.list_paths(["ls-files", "--full-name", *options], pathspecs)

    def list_paths(self, command: list[str], pathspecs: Sequence[str] = ()) -> set[str]:
        """Without `pathspecs`, list the whole work tree."""
        work_tree = UNKNOWN not in self._cwd and ProjectPathResolver(self._cwd).find_work_tree(realpath(self._cwd))
        if not work_tree:
            return set()
        pathspecs = [part for pathspec in pathspecs or [":/"] for part in self._narrow_pathspec(pathspec, work_tree)]
        output = run_git(self._cwd, *command, "-z", "--", *pathspecs) if pathspecs else ""
        return {f"{work_tree}/{name}" for name in split_null_output(output)}

    def _narrow_pathspec(self, pathspec: str, work_tree: str) -> list[str]:
        """Intersect `pathspec` with the scopes, if it is the whole tree or a relative path without wildcards."""
        if pathspec == ":/" or UNKNOWN in pathspec:
            pathspec, path = ":/", work_tree
        elif os.path.isabs(pathspec) or any(character in pathspec for character in ":*?[\\"):
            return [pathspec]
        else:
            path = normpath(join(realpath(self._cwd), pathspec))
        if any(f"{path}/".startswith(f"{scope}/") for scope in self._scopes):
            return [pathspec]
        return [f":(top,literal){relpath(scope, work_tree)}" for scope in self._scopes if scope.startswith(f"{path}/")]


def find_reverted_policy_file(request: HookRequest, step: ShellStep) -> str | None:
    """Find a protected file that `step` would take from another commit, without moving HEAD to that commit."""
    words = [expand_literal(word, step.git_cwd) for word in step.git_words]
    arguments = ParsedArguments(words, "-s --source -m --mainline -b -B -X --strategy")
    operands, verb = arguments.operands, step.git_verb
    source, *paths = [arguments.get_value("-s", "--source"), *operands] if verb == "restore" else operands or [""]
    if verb == "revert" and operands:
        query = ["show", "--format=", "--first-parent", "-z", *_NAME_ONLY_OPTIONS, "--end-of-options", *operands]
    elif paths and source not in ("", "HEAD"):
        query = ["diff", "-z", *_NAME_ONLY_OPTIONS, "--end-of-options", f"{source}^{{commit}}", "HEAD", "--", *paths]
    else:
        return None
    resolver = ProjectPathResolver(request.root)
    for path in split_null_output(run_git(step.git_cwd, *query)):
        name = resolver.get_relative_path(f"{resolver.find_work_tree(realpath(step.git_cwd))}/{path}")
        if name and is_protected(request.rules, request.root, name):
            return name
    return None

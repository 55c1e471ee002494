"""Refuse a git command that would discard uncommitted content of a file that the agent may not change."""

from __future__ import annotations

import os

from maestro_gen.portable.common.project_paths import ProjectPathResolver
from maestro_gen.portable.common.records import FrozenRecord
from maestro_gen.portable.common.system import get_change_time, join, realpath
from maestro_gen.portable.rules.write_access import find_write_violation, is_policy_source, read_locked_paths
from maestro_gen.portable.shell.programs import ParsedArguments, find_program_spec
from maestro_gen.portable.shell.steps import ShellStep
from maestro_gen.portable.shell.words import UNKNOWN, FilesystemView, expand_words

from .effects.git import GitStatus, run_git, split_null_output
from .interface import Decision, HookRequest, RefusalError
from .write_checks import check_policy_change

_SEQUENCER_VERBS = ("merge", "cherry-pick", "revert", "rebase", "am")
_CHECKOUT_VERBS = ("checkout", "switch", "restore", "reset", "checkout-index", "read-tree")
_DISCARDING_VERBS = (*_CHECKOUT_VERBS, "clean", "stash", "worktree", "apply")
_ROOT_PATHSPECS = [":/"]
_INDEX, _WORK_TREE, _INDEX_AND_WORK_TREE = slice(0, 1), slice(1, 2), slice(0, 2)
_RAW_FORMAT = ("--raw", "-z", "--no-abbrev", "--no-renames", "--no-relative")
_MAX_COMMITS, _MAX_PATHS = 200, 100  # of one `git log`


class _WorkTree(FrozenRecord):
    """Queries git from `directory`, in the work tree at `root`. Paths are absolute."""

    directory: str
    root: str

    def list_changes(self, pathspecs: list[str], columns: slice = _INDEX_AND_WORK_TREE) -> set[str]:
        """List the tracked files with a change in `columns` of git's short status."""
        return {path for code, path in self._read_status(pathspecs, "-uno") if code[columns].strip()}

    def list_untracked(self, pathspecs: list[str], codes: tuple[str, ...] = ("??",), mode: str = "-uall") -> set[str]:
        """`??` is an untracked file, `!!` an ignored one. An ignored directory is a tool's output, and is left out."""
        entries = self._read_status(pathspecs, mode, *["--ignored=matching"] * ("!!" in codes))
        return {path for code, path in entries if code in codes and not path.endswith(("/", "/.DS_Store"))}

    def list_overwritten(self, revision: str, pathspecs: list[str]) -> set[str]:
        """List the untracked files at whose paths `revision` has a file."""
        added = _parse_raw_diff(self.root, self.query_git("diff", *_RAW_FORMAT, "HEAD", revision, "--"))
        return {path for path, _ in added} & self.list_untracked(pathspecs, ("??", "!!"))

    def read_stash(self, stash: str) -> set[tuple[str, str]]:
        """Return each path and blob id in the entry `stash`."""
        return _parse_raw_diff(self.root, self.query_git("stash", "show", "--include-untracked", *_RAW_FORMAT, stash))

    def query_git(self, *arguments: str) -> str:
        return run_git(self.directory, *arguments)

    def _read_status(self, pathspecs: list[str], *options: str) -> list[tuple[str, str]]:
        output = self.query_git("status", "--porcelain", "-z", "--no-renames", *options, "--", *pathspecs)
        return [(entry[:2], f"{self.root}/{entry[3:]}") for entry in split_null_output(output)]


def _parse_raw_diff(root: str, output: str) -> set[tuple[str, str]]:
    """Return each path and new blob id in `output`, except for deletions."""
    fields = split_null_output(output)
    return {(f"{root}/{name}", meta.split()[3]) for meta, name in zip(fields[::2], fields[1::2]) if meta[-1] != "D"}


class _GitSimulation:
    """Follows a command's git steps, since one may save content that a later one would otherwise discard."""

    def __init__(self) -> None:
        self.discarded: set[str] = set()  # files whose content in the work tree is replaced or removed
        self.dropped: set[tuple[str, str]] = set()  # each path and blob id that is removed from the stash
        self._staged: set[str] = set()
        self._committed: set[str] = set()
        self._new_stashes: list[set[str]] = []
        self._popped: set[tuple[str, str]] = set()
        self._is_stash_applied = self._is_index_reset = False

    def apply_command(self, tree: _WorkTree, verb: str, arguments: ParsedArguments) -> None:
        pathspecs = arguments.operands or _ROOT_PATHSPECS
        if verb == "add":
            self._staged |= tree.list_changes(pathspecs)
            self._staged |= set() if arguments.has_option("-u", "--update") else tree.list_untracked(pathspecs)
        elif verb == "commit" and arguments.operands:
            self._committed |= tree.list_changes(pathspecs)
        elif verb == "commit":
            unstaged = set() if arguments.has_option("-a", "--all") else tree.list_changes(pathspecs, _WORK_TREE)
            self._committed |= self._staged | (tree.list_changes(pathspecs) - unstaged)
        elif verb == "stash":
            self._run_stash(tree, arguments)
        elif verb == "clean":
            self._discard_paths(_list_cleaned(tree, arguments) - self._staged)
        elif verb == "worktree":
            self._discard_paths(tree.list_changes(_ROOT_PATHSPECS) | tree.list_untracked(_ROOT_PATHSPECS))
        elif arguments.has_option("--abort", "--skip") or (verb == "reset" and arguments.has_option("--merge")):
            columns = _INDEX_AND_WORK_TREE if verb == "rebase" else _INDEX
            self._discard_paths(tree.list_changes(_ROOT_PATHSPECS, columns))
        elif verb in _CHECKOUT_VERBS:
            revision, pathspecs = _parse_checkout(tree, verb, arguments)
            if pathspecs:
                self._check_out(tree, revision, pathspecs)
            elif verb in ("reset", "restore") and not arguments.has_option("--soft"):
                self._staged, self._is_index_reset = set(), True

    def _check_out(self, tree: _WorkTree, revision: str, pathspecs: list[str]) -> None:
        if revision:
            self._discard_paths(tree.list_changes(pathspecs) | tree.list_overwritten(revision, pathspecs))
        else:
            columns = _INDEX_AND_WORK_TREE if self._is_index_reset else _WORK_TREE
            self._discard_paths(tree.list_changes(pathspecs, columns) - self._staged)
        if self._popped:
            tracked = set(split_null_output(tree.query_git("ls-files", "-z", "--full-name", "--", *pathspecs)))
            self.dropped |= {entry for entry in self._popped if entry[0].removeprefix(f"{tree.root}/") in tracked}

    def _discard_paths(self, paths: set[str]) -> None:
        self.discarded |= paths.difference(self._committed, *self._new_stashes)
        self._is_stash_applied = False

    def _run_stash(self, tree: _WorkTree, arguments: ParsedArguments) -> None:
        action, *operands = arguments.operands or ["push"]
        stash = operands[0] if operands else "0"
        if action in ("pop", "drop") and "*" not in stash:
            is_lost = action == "drop" and not self._is_stash_applied
            if self._new_stashes and stash in ("0", "stash@{0}"):
                paths = self._new_stashes.pop()
                self._discard_paths(paths if is_lost else set())
            else:
                (self.dropped if is_lost else self._popped).update(tree.read_stash(stash))
        elif action == "apply":
            self._is_stash_applied = True
        elif action in ("clear", "drop"):
            self.discarded.update(*self._new_stashes)
            self.dropped.update(*map(tree.read_stash, tree.query_git("stash", "list", "--format=%H").split()))
        elif action not in ("list", "show", "branch", "create", "store"):
            pathspecs = {"push": operands, "save": []}.get(action, arguments.operands) or _ROOT_PATHSPECS
            columns = _INDEX if arguments.has_option("-S", "--staged") else _INDEX_AND_WORK_TREE
            has_untracked = arguments.has_option("-u", "-a", "--include-untracked", "--all")
            untracked = tree.list_untracked(pathspecs) if has_untracked else set()
            self._new_stashes.append(tree.list_changes(pathspecs, columns) | untracked)


def _list_cleaned(tree: _WorkTree, arguments: ParsedArguments) -> set[str]:
    codes = ("!!",) if arguments.has_option("-X") else ("??", "!!") if arguments.has_option("-x") else ("??",)
    patterns = arguments.list_values("-e", "--exclude")
    excluded = [f":(exclude){prefix}{pattern.lstrip('/')}" for pattern in patterns for prefix in ("", "*/")]
    mode = "-uall" if arguments.operands or arguments.has_option("-d") else "-unormal"
    return tree.list_untracked([*(arguments.operands or ["."]), *excluded], codes, mode)


def _parse_checkout(tree: _WorkTree, verb: str, arguments: ParsedArguments) -> tuple[str, list[str]]:
    """Return the revision that `git <verb>` copies from ("" for the index), and the pathspecs that it overwrites."""
    operands, is_forced = arguments.operands, arguments.has_option("-f", "--force", "--discard-changes")
    unlisted = _ROOT_PATHSPECS if arguments.has_option("--pathspec-from-file", "-p", "--patch") else []
    if verb == "checkout-index":
        return "", (operands or ["."]) if is_forced and not arguments.has_option("--prefix", "--temp") else []
    if verb == "restore":
        is_staged = arguments.has_option("-S", "--staged")
        revision = arguments.get_value("-s", "--source") or ("HEAD" if is_staged else "")
        return revision, (operands or unlisted) if not is_staged or arguments.has_option("-W", "--worktree") else []
    is_hard = is_forced or arguments.has_option("--hard") or all(map(arguments.has_option, ("--reset", "-u")))
    if verb != "checkout" and not is_hard:
        return "", []
    has_revision = operands and tree.query_git("rev-parse", "--verify", "-q", f"{operands[0]}^{{tree}}")
    revision = operands[0] if has_revision else ""
    pathspecs = operands[bool(revision) :] or unlisted
    # `git checkout -f topic` may name a branch that only a remote has.
    if is_hard and (verb != "checkout" or not pathspecs or not tree.query_git("ls-files", "--", *pathspecs)):
        return revision or "HEAD", _ROOT_PATHSPECS
    return revision, pathspecs


def _simulate_steps(resolver: ProjectPathResolver, cwd: str, steps: list[ShellStep]) -> _GitSimulation:
    simulation, project_root = _GitSimulation(), resolver.find_project_root(realpath(cwd))
    lists_files = any(step.git_verb == "ls-files" or "--name-only" in step.git_words for step in steps)
    for previous, step in zip(steps[:1] + steps, steps):
        # A variable may hold the project's root, as in `cd "$(git rev-parse --show-toplevel)"`.
        verb, words, directory = step.git_verb, step.git_words, step.git_cwd.replace(f"{cwd}/{UNKNOWN}", project_root)
        if verb == "apply" and words in (["-R"], ["--reverse"]) and previous.git_verb == "diff":
            operands = ParsedArguments(previous.git_words).operands  # -f without a pathspec covers the whole tree
            verb, words = "checkout", operands if operands[1:] else ["-f", *operands]
        if verb not in (*_DISCARDING_VERBS, *_SEQUENCER_VERBS, "add", "commit") or UNKNOWN in directory:
            continue
        words = expand_words(words, step.shell_cwd, FilesystemView())
        # A variable may hold any path that is discarded, but can't be relied on to hold one that is saved.
        is_saving = verb in ("add", "commit") or (verb == "stash" and "drop" not in words)
        is_branch = verb == "checkout" and "--" not in words and len(ParsedArguments(words).operands) == 1
        if not is_saving and (lists_files or not is_branch):
            words = [word.replace(UNKNOWN, "*") for word in words]
        words += ["*"] * any(program == "xargs" for program, _ in step.layers)
        spec = find_program_spec("git", [verb])[1]
        arguments = ParsedArguments(words, spec.value_options)
        if verb == "worktree" and arguments.operands[:1] == ["remove"] and arguments.has_option("-f", "--force"):
            directory = join(directory, arguments.operands[-1])
        elif verb == "worktree" or arguments.has_option("-h", "--help", *spec.inert_options):
            continue
        elif verb == "checkout" and arguments.has_option(*spec.value_options.split()):
            verb = "switch"  # with -b, no operand is a path
        root = resolver.find_work_tree(realpath(directory))
        if root and (resolver.get_relative_path(root) or resolver.find_project_root(root).startswith(f"{root}/")):
            simulation.apply_command(_WorkTree(directory, root), verb, arguments)
    return simulation


def _find_unrecoverable(resolver: ProjectPathResolver, discarded: set[str], dropped: set[tuple[str, str]]) -> list[str]:
    """Find the paths whose lost content is in no commit. The output of an unfinished merge can be regenerated."""
    paths = sorted({*filter(os.path.isfile, discarded), *(path for path, _ in dropped)})
    status, lost = GitStatus(resolver.root, paths), []
    revisions = ["--exclude=refs/stash", "--all"] if dropped else ["--all", "--reflog"]
    for root in filter(None, set(status.repository_roots.values())):
        own_paths = status.list_paths_in(root)
        for batch in (own_paths[index : index + _MAX_PATHS] for index in range(0, len(own_paths), _MAX_PATHS)):
            files = list(filter(os.path.isfile, batch))
            current = set(zip(files, run_git(root, "hash-object", "--", *files).split()))
            options = [f"-{_MAX_COMMITS}", "-m", "--full-history", "--format=", "--no-show-signature", *_RAW_FORMAT]
            log_output = run_git(root, "--literal-pathspecs", "log", *options, *revisions, "--", *batch)
            history = _parse_raw_diff(root, log_output)
            lost += [path for path, _ in dropped - current - history if path in batch]
            unique = (path for path, _ in current - history if path in discarded)
            lost += [path for path in unique if not status.is_changed_by_merge(path, get_change_time(path))]
    return sorted(lost)


def check_discards(request: HookRequest, steps: list[ShellStep]) -> Decision:
    if not any(step.git_verb in _DISCARDING_VERBS or {"--abort", "--skip"} & {*step.git_words} for step in steps):
        return Decision()
    resolver, rules = ProjectPathResolver(request.root), request.rules
    simulation = _simulate_steps(resolver, request.cwd, steps)
    discarded, dropped = simulation.discarded, simulation.dropped
    names = {path: name for path in discarded.union(dict(dropped)) if (name := resolver.get_relative_path(path))}
    # Check without a writer first, since `request.writer` can be slow.
    restricted = [path for path, name in names.items() if find_write_violation(rules, None, name)]
    violations = {path: find_write_violation(rules, request.writer, names[path]) for path in restricted}
    lock = read_locked_paths(request.root) if names else {}
    guarded = {path for path, name in names.items() if violations.get(path) or is_policy_source(rules, name, lock)}
    lost = _find_unrecoverable(resolver, discarded & guarded, {entry for entry in dropped if entry[0] in guarded})
    if violation := next(filter(None, map(violations.get, lost)), None):
        reason, notice = violation.reason, ""
        remedy = "Name only your own files, or keep the changes with `git stash`. Otherwise ask the user"
        if (area := violation.area) and not violation.denied_pattern:
            reason, notice = f"it is in the {area} area, whose floor is {rules.floors[area]}", request.caller.notice
            remedy += f", or hand it to {request.format_handover_call(area)}"
        message = f"this command would discard uncommitted changes to {violation.path}: {reason}."
        raise RefusalError(message, f"{remedy}.", notice)
    if lost:
        return check_policy_change(request, f"discarding the uncommitted changes to {names[lost[0]]}")
    return Decision()

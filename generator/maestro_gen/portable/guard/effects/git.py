"""The guard's git queries. An ordinary call runs none of them."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import cache

from maestro_gen.portable.common.project_paths import ProjectPathResolver
from maestro_gen.portable.common.system import WINDOWS, get_change_time, join

from .state import SECOND

_MAX_PATHSPECS = 100 if WINDOWS else 500  # in one command line, which is limited to 32,767 characters on Windows
_MERGE_HEADS = ("MERGE_HEAD", "REBASE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")
_LIST_COMMIT_FILES = ("diff-tree", "-r", "-z", "--root", "--no-commit-id", "--name-only")
_OUTPUT_DIRECTORIES = ("node_modules/", ".venv/", ".terraform/")  # assumed to be ignored in a project without git


def run_git(directory: str, *arguments: str, stdin: str = "") -> str:
    """Return git's output, or "" if git is missing or fails."""
    return _try_git(directory, *arguments, stdin=stdin) or ""


def _try_git(directory: str, *arguments: str, stdin: str) -> str | None:
    import subprocess

    try:
        command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", "-C", directory, *arguments]
        process = subprocess.run(command, input=os.fsencode(stdin), capture_output=True, timeout=20)
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return None
    return os.fsdecode(process.stdout) if process.returncode in (0, 1) else None  # 1 means "no match"


def split_null_output(output: str) -> list[str]:
    return output.split("\0")[:-1]


def list_git_paths(work_tree: str, *arguments: str) -> list[str]:
    """Run a git command that lists NUL-terminated paths relative to `work_tree`, and make them absolute."""
    return [f"{work_tree}/{name}" for name in split_null_output(run_git(work_tree, *arguments))]


def _list_for_paths(directory: str, arguments: list[str], paths: list[str]) -> list[str]:
    """Run a listing command for `paths`. For many, list the whole tree: git tests every pathspec against every file."""
    pathspecs = paths if len(paths) <= _MAX_PATHSPECS else []
    return split_null_output(run_git(directory, "--literal-pathspecs", *arguments, "--", *pathspecs)) if paths else []


def filter_ignored_names(root: str, names: list[str]) -> list[str]:
    """Return those of `names` that git ignores and does not track. A directory's name ends in a slash."""
    stdin = "".join(f"./{name}\0" for name in names)
    # Without --no-index, the time is proportional to `names` times the repository's files.
    output = _try_git(root, "check-ignore", "--no-index", "--stdin", "-z", stdin=stdin) if names else ""
    if output is None:
        return [name for name in names if name.endswith(_OUTPUT_DIRECTORIES)]
    ignored = [name.removeprefix("./") for name in split_null_output(output)]
    tracked = set(_list_for_paths(root, ["ls-files", "-z"], ignored))
    for directory in {path[: path.rfind("/") + 1] for path in tracked}:
        tracked.update(directory[: index + 1] for index, character in enumerate(directory) if character == "/")
    return [name for name in ignored if name not in tracked]


def filter_in_ignored_directories(root: str, names: list[str]) -> set[str]:
    """Return those of `names` that are, or are in, a directory that git ignores, such as node_modules."""
    directories = {name: name.rpartition("/")[0] + "/" for name in names if "/" in name}
    directories.update((name, f"{name}/") for name in names if os.path.isdir(f"{root}/{name}"))
    ignored = set(filter_ignored_names(root, sorted(set(directories.values()))))
    return {name for name, directory in directories.items() if directory in ignored}


class GitStatus:
    """The status of the absolute `paths`, which may be in several work trees."""

    def __init__(self, root: str, paths: Iterable[str]) -> None:
        resolver = ProjectPathResolver(root)
        self.repository_roots = {path: resolver.find_work_tree(os.path.dirname(path)) or "" for path in paths}
        self.tracked: set[str] = set()
        self._codes: dict[str, str] = {}  # the two columns of `git status --porcelain`
        self._list_merge_files, self._find_stored_files = cache(_list_merge_files), cache(self._query_stored_files)
        for work_tree in filter(None, set(self.repository_roots.values())):
            names = [path[len(work_tree) + 1 :] for path in self.list_paths_in(work_tree)]
            self.tracked.update(f"{work_tree}/{name}" for name in _list_for_paths(work_tree, ["ls-files", "-z"], names))
            for entry in _list_for_paths(work_tree, ["status", "--porcelain", "-z", "-uall", "--no-renames"], names):
                self._codes[f"{work_tree}/{entry[3:]}"] = entry[:2]

    def list_paths_in(self, work_tree: str) -> list[str]:
        return [path for path, root in self.repository_roots.items() if root == work_tree]

    def is_unmodified(self, path: str) -> bool:
        is_known = path in self.tracked or not os.path.lexists(path)
        return bool(self.repository_roots[path]) and is_known and path not in self._codes

    def is_stashable(self, path: str, existed_before: bool) -> bool:
        """Check that `git stash` accepts `path`, and would remove no user's untracked file and no merge's change."""
        is_merging = os.path.isfile(self._list_merge_files(self.repository_roots[path])[0])
        code = "" if is_merging else self._codes.get(path, "")
        return not existed_before if code in ("??", "A ", "AM") else code.strip() in ("M", "MM", "T") or code == " D"

    def is_changed_only_in_index(self, path: str) -> bool:
        return self._codes.get(path, "  ")[0] in "MADT" and self._codes[path][1] != " "

    def is_changed_by_merge(self, path: str, time: int) -> bool:
        """Check whether an unfinished merge, rebase, cherry-pick, revert or stash changed `path` at `time`."""
        code, work_tree = self._codes.get(path, ""), self.repository_roots[path]
        in_conflict = "U" in code or code in ("AA", "DD")
        if not in_conflict and not code.endswith(" "):  # it differs from the index
            return False
        # Git writes these after the work tree's files. A conflict with a stash writes only the index.
        *heads, index = self._list_merge_files(work_tree)
        markers = list(filter(os.path.isfile, heads)) or ([index] if in_conflict else [])
        return any(time <= get_change_time(marker) for marker in markers)

    def has_stored_blob(self, path: str) -> bool:
        """Check whether git already stores the content of `path`, as it does for a stash or another commit."""
        return bool(work_tree := self.repository_roots[path]) and path in self._find_stored_files(work_tree)

    def _query_stored_files(self, work_tree: str) -> set[str]:
        files = list(filter(os.path.isfile, self.list_paths_in(work_tree)))
        batches = (files[start : start + _MAX_PATHSPECS] for start in range(0, len(files), _MAX_PATHSPECS))
        blob_ids = "".join(run_git(work_tree, "hash-object", "--", *batch) for batch in batches)
        lines = run_git(work_tree, "cat-file", "--batch-check", stdin=blob_ids)
        return {file for file, line in zip(files, lines.splitlines()) if " blob " in line}


def _list_merge_files(work_tree: str) -> list[str]:
    options = [word for name in (*_MERGE_HEADS, "index") for word in ("--git-path", name)]
    return [join(work_tree, line) for line in (run_git(work_tree, "rev-parse", *options) or "\n").splitlines()]


def read_changed_lines(work_tree: str, *revisions: str) -> dict[str, list[str]]:
    """Map each absolute path in `git diff REVISIONS` to its removed and added lines. Quoted names are omitted."""
    options = ["-U0", "--text", "--no-prefix", "--no-renames", "--no-color", "--no-ext-diff", "--no-textconv"]
    patch = run_git(work_tree, "-c", "core.quotePath=false", "diff", *options, "--end-of-options", *revisions, "--")
    changed_lines = {}
    for section in f"\n{patch}".split("\ndiff --git ")[1:]:
        header, *lines = section.split("\n")
        name = header[: len(header) // 2]  # the header has it twice
        changed_lines[f"{work_tree}/{name}"] = [line for line in lines if line.startswith(("+", "-"))]
    return changed_lines


def read_head_moves(work_tree: str, start: int) -> tuple[bool, dict[str, list[str]], dict[str, int]]:
    """Return whether HEAD has moved since the time `start`, and each file's new commits and last commit time.

    That time, in seconds, is omitted for a commit after which a checkout, a merge or a reset moved HEAD again.
    """
    git_paths = run_git(work_tree, "rev-parse", "--git-path", "logs/HEAD", "--git-path", "objects") or "\n\n"
    reflog, object_directory = (join(work_tree, line) for line in git_paths.splitlines())
    if not os.path.isfile(reflog) or os.stat(reflog).st_mtime_ns < start:
        return False, {}, {}
    options = ["-g", "-50", "--no-show-signature", "--date=unix", "--format=%H %gd %gs"]
    log = run_git(work_tree, "log", *options, "HEAD", "--")
    commits, commit_times, is_superseded = dict[str, list[str]](), dict[str, int](), False
    for commit, selector, action, *_ in ([*line.split(" ", 2), ""] for line in log.splitlines()):
        commit_time = int(selector.partition("{")[2].rstrip("}"))
        if commit_time < start // SECOND:
            break
        if not action.startswith(("commit", "am")):
            is_superseded = True
            continue
        object_path = f"{object_directory}/{commit[:2]}/{commit[2:]}"  # its time is finer than the reflog's seconds
        if os.path.exists(object_path) and get_change_time(object_path) < start:
            break
        for path in list_git_paths(work_tree, *_LIST_COMMIT_FILES, commit):
            commits.setdefault(path, []).append(commit)
            if not is_superseded:
                commit_times.setdefault(path, commit_time)
    return True, commits, commit_times

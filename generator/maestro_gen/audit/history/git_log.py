"""Query git for the compiled policy at each past HEAD of each worktree, with a constant number of processes.

The reflog has the time at which a checkout got a commit. For earlier times, as in a clone, commit dates are used.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from msgspec import Struct

from maestro_gen.portable.common.system import realpath
from maestro_gen.support.diagnostics import OperationError
from maestro_gen.support.git import read_blobs, run_git

type HeadUpdateKind = Literal["commit", "reset", "checkout"]  # a pull, a merge and a rebase step are checkouts

MAIN_HEAD = "main-worktree/HEAD"
_REFLOG_LINE = re.compile(r"^(\S+)@\{(\d{1,11})\} (\w+) (\w+) (\w*)", re.MULTILINE)
_COMMIT_LINE = re.compile(r"^(\d{1,11}) (\w+) (\w+)$", re.MULTILINE)


class HeadUpdate(Struct, frozen=True):
    second: int
    kind: HeadUpdateKind
    commit: str
    tree: str
    is_in_reflog: bool


def find_linked_worktrees(root: str) -> dict[str, str]:
    """Map the top-level directory of each linked worktree to git's name for its HEAD."""
    heads, common_directory = {}, _query_git(root, "rev-parse", "--git-common-dir")
    for pointer in Path(root, common_directory).glob("worktrees/*/gitdir") if common_directory else ():
        with suppress(OSError):
            top_level = (pointer.parent / os.fsdecode(pointer.read_bytes().strip())).parent
            heads[realpath(str(top_level))] = f"worktrees/{pointer.parent.name}/HEAD"
    return heads


def read_head_updates(root: str, linked_heads: list[str], paths: list[str]) -> dict[str, list[HeadUpdate]]:
    """Each HEAD's updates, oldest first. Those of MAIN_HEAD start with the commits to `paths` before its reflog."""
    updates: dict[str, list[HeadUpdate]] = {head: [] for head in (MAIN_HEAD, *linked_heads)}
    log = ("log", "--no-show-signature", "--ignore-missing")
    reflog = _query_git(root, *log, "--walk-reflogs", "--date=unix", "--format=%gD %h %T %gs", *updates, "--")
    for head, second, commit, tree, action in reversed(_REFLOG_LINE.findall(reflog)):
        kind: HeadUpdateKind = action if action in ("commit", "reset") else "checkout"
        updates[head].append(HeadUpdate(int(second), kind, commit, tree, True))
    # For a date before the reflog's first entry, git resolves the commit that preceded this entry.
    oldest = f"{MAIN_HEAD}@{{1980-01-01}}" if updates[MAIN_HEAD] else MAIN_HEAD
    output = _query_git(root, *log, "--first-parent", "--reverse", "--format=%ct %h %T", oldest, "--", *paths)
    commits = _COMMIT_LINE.findall(output)
    updates[MAIN_HEAD][:0] = [HeadUpdate(int(time), "checkout", commit, tree, False) for time, commit, tree in commits]
    return updates


def read_first_files(root: str, trees: set[str], paths: list[str]) -> dict[str, tuple[str, str]]:
    """Map each tree to the first of `paths` that it has, and that file's text. Unfetched files are omitted."""
    if not trees:
        return {}
    blobs = {tree: (path, blob) for tree, path, blob in reversed(list(_iter_blobs(root, trees, paths)))}
    blob_ids = "".join({f"{blob}\n" for _, blob in blobs.values()})
    arguments = ("rev-list", "--objects", "--ignore-missing", "--missing=allow-any", "--stdin")
    fetched_ids = set(_query_git(root, *arguments, stdin=blob_ids).split())
    texts = read_blobs(root, fetched_ids) if fetched_ids else {}
    return {tree: (path, texts[blob]) for tree, (path, blob) in blobs.items() if blob in texts}


def _iter_blobs(root: str, trees: set[str], paths: list[str]) -> Iterator[tuple[str, str, str]]:
    """Yield (tree, path, blob). Diffing against the empty tree lists the files without reading them."""
    empty_tree, current_tree = _query_git(root, "hash-object", "-t", "tree", "--stdin"), ""
    pairs = "".join(f"{empty_tree} {tree}\n" for tree in trees)
    for line in _query_git(root, "diff-tree", "--stdin", "-r", "--relative", "--", *paths, stdin=pairs).splitlines():
        fields, _, path = line.partition("\t")
        if path:
            yield current_tree, path, fields.split()[3]
        else:
            current_tree = fields.split()[-1]


def _query_git(root: str, *arguments: str, stdin: str = "") -> str:
    """Git's output, or "" on failure. Lazy fetching is disabled, since the audit must not use the network."""
    try:
        return run_git(root, *arguments, stdin=stdin, GIT_NO_LAZY_FETCH="1")
    except OperationError:
        return ""

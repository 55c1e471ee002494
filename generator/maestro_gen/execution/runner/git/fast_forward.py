"""Fast-forward the user's checkout. If git fails partway, as on a full disk, roll back the files that it wrote."""

import json
import os
from contextlib import suppress
from pathlib import Path

from maestro_gen.support.diagnostics import OperationError
from maestro_gen.support.filesystem import atomic

from .working_tree import PATHS_FROM_STDIN, WorkingTree

_JOURNAL_NAME = "merging.json"  # the old commit, the new commit, and the changed paths that had no local changes
_BLOCK_SIZE = 512  # a full disk truncates a file at a multiple of this


def fast_forward_checkout(checkout: WorkingTree, commit: str, run_directory: str) -> None:
    """Keep a journal in `run_directory` until `checkout` is consistent again."""
    head = checkout.get_head()
    paths = checkout.list_changed_paths(head, commit)
    clean_paths = sorted(set(paths) - _select_dirty_paths(checkout, paths))
    atomic.write_file(f"{run_directory}/{_JOURNAL_NAME}", json.dumps([head, commit, clean_paths]).encode())
    try:
        checkout.run_git("merge", "--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore", commit)
    finally:
        with suppress(OperationError, OSError):  # the disk may still be full; the next merge retries
            roll_back_partial_merge(checkout, run_directory)


def roll_back_partial_merge(checkout: WorkingTree, run_directory: str) -> None:
    if not (journal := Path(run_directory, _JOURNAL_NAME)).exists():
        return
    old_commit, new_commit, clean_paths = json.loads(journal.read_bytes())
    merged_paths = set(checkout.list_changed_paths(old_commit, "HEAD"))
    dirty_paths = _select_dirty_paths(checkout, [path for path in clean_paths if path not in merged_paths])
    if paths := [path for path in sorted(dirty_paths) if _is_written_by_git(checkout, path, new_commit, old_commit)]:
        for file in filter(_is_file, (Path(checkout.root, path) for path in paths)):
            file.unlink()
            with suppress(OSError):
                os.removedirs(file.parent)  # those that are now empty
        checkout.run_git("--literal-pathspecs", "reset", "--quiet", *PATHS_FROM_STDIN, stdin="\0".join(paths))
        tracked = set(checkout.list_tracked_paths())
        deleted = [path for path in paths if path in tracked and not os.path.lexists(f"{checkout.root}/{path}")]
        checkout.run_git("checkout-index", "--index", "-z", "--stdin", stdin="\0".join(deleted))
    journal.unlink()


def _is_file(path: Path) -> bool:
    return path.is_symlink() or path.is_file()


def _select_dirty_paths(checkout: WorkingTree, paths: list[str]) -> set[str]:
    """Return the `paths` that differ from HEAD, including ignored ones."""
    status = checkout.run_git("--no-optional-locks", "status", "--porcelain", "-z", "-uno", "--no-renames")
    modified, tracked = {entry[3:] for entry in status.split("\0")}, set(checkout.list_tracked_paths())
    return {path for path in paths if path in modified or (path not in tracked and _is_file(Path(checkout.root, path)))}


def _is_written_by_git(checkout: WorkingTree, path: str, *commits: str) -> bool:
    """Return whether `path` is deleted, or has its content from one of `commits`, possibly truncated."""
    if not _is_file(file := Path(checkout.root, path)):
        return True
    content = os.fsencode(file.readlink()) if file.is_symlink() else file.read_bytes()
    texts = (checkout.try_git("cat-file", "--filters", f"{commit}:{path}") for commit in commits)
    return any(
        content.removesuffix(b"\n") == version or (len(content) % _BLOCK_SIZE == 0 and version.startswith(content))
        for version in (os.fsencode(text) for text in texts if text is not None)  # without its final newline
    )

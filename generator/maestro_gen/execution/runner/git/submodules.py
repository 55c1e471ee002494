"""Submodules in a ticket's worktree. A new worktree has them empty, and the ticket's diff omits their content."""

import os
from collections.abc import Iterator

from maestro_gen.support.git import run_git, try_git


def list_initialized_submodules(root: str) -> Iterator[str]:
    """Yield the absolute path of each initialized submodule of `root`, recursively."""
    for directory in filter(_is_initialized, (f"{root}/{path}" for path in _read_gitlinks(root))):
        yield directory
        yield from list_initialized_submodules(directory)


def initialize_submodules(root: str, checkout_root: str) -> None:
    """Check out each submodule of `root` at its recorded commit, fetching from `checkout_root` and not the network."""
    for path, commit in _read_gitlinks(root).items():
        directory, source = f"{root}/{path}", f"{checkout_root}/{path}"
        if not _has_commit(source, commit) or not os.path.isdir(directory) or any(_list_local_work(directory)):
            continue
        if not _is_initialized(directory):
            run_git(root, "clone", "--quiet", "--no-checkout", "--origin=origin", "--", source, directory)
            if remotes := run_git(source, "remote").split():  # so that a push reaches the real remote
                url = run_git(source, "remote", "get-url", "origin" if "origin" in remotes else remotes[0])
                url = os.path.join(source, url) if url.startswith(("./", "../")) else url
                run_git(directory, "remote", "set-url", "origin", url)
        # A commit that is reachable from refs/remotes counts as published.
        refspecs = [f"+{commit}:refs/remotes/checkout/{commit}", "+refs/tags/*:refs/remotes/checkout/tags/*"]
        run_git(directory, "fetch", "--quiet", "--no-recurse-submodules", source, *refspecs)
        run_git(directory, "checkout", "--quiet", "--detach", commit)
        initialize_submodules(directory, source)


def copy_commits_to_checkout(root: str, checkout_root: str) -> None:
    """Fetch each recorded commit into the checkout's submodule, from which the merged tree is initialized."""
    for path, commit in _read_gitlinks(root).items():
        source, destination = f"{root}/{path}", f"{checkout_root}/{path}"
        if _is_initialized(destination) and _has_commit(source, commit):
            if not _has_commit(destination, commit):
                run_git(destination, "fetch", "--quiet", "--no-tags", "--no-recurse-submodules", source, commit)
            copy_commits_to_checkout(source, destination)


def list_unpublished_work(root: str) -> Iterator[str]:
    """Yield the files and commits in the submodules of `root` that deleting the worktree would lose."""
    for path, commit in _read_gitlinks(root).items():
        yield from (f"{path}/{name}" for name in _list_local_work(f"{root}/{path}", commit))
        if _is_initialized(f"{root}/{path}"):
            yield from (f"{path}/{name}" for name in list_unpublished_work(f"{root}/{path}"))


def _read_gitlinks(root: str) -> dict[str, str]:
    """Map each submodule's path to the commit that the index records for it."""
    entries = (entry.split(maxsplit=3) for entry in run_git(root, "ls-files", "-z", "--stage").split("\0") if entry)
    return {path: commit for mode, commit, _, path in entries if mode == "160000"}


def _is_initialized(directory: str) -> bool:
    return os.path.exists(f"{directory}/.git")


def _has_commit(directory: str, commit: str) -> bool:
    return _is_initialized(directory) and try_git(directory, "cat-file", "-e", commit) is not None


def _list_local_work(directory: str, *extra_commits: str) -> Iterator[str]:
    if not _is_initialized(directory):
        for parent, _, names in os.walk(directory):
            yield from (os.path.relpath(f"{parent}/{name}", directory) for name in names)
        return
    status = run_git(directory, "status", "--porcelain", "-z", "-uall", "--no-renames", "--ignore-submodules=dirty")
    yield from (entry[3:] for entry in status.split("\0") if entry)
    arguments = ("--abbrev-commit", "--ignore-missing", "--all", *extra_commits, "--not", "--remotes")
    yield from (f" (commit {commit})" for commit in run_git(directory, "rev-list", *arguments).split())

"""Query a git working tree, and snapshot or revert its files without modifying its index."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from tempfile import TemporaryDirectory
from typing import Literal

from maestro_gen.support.diagnostics import Diagnostic, OperationError
from maestro_gen.support.filesystem import atomic
from maestro_gen.support.git import run_git, try_git
from maestro_gen.support.layout import CONFIG_PATH

PATHS_FROM_STDIN = ("--pathspec-from-file=-", "--pathspec-file-nul")
_MAX_PATHSPECS = 100  # keeps the command line short
_OPERATION_MARKERS = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "BISECT_LOG": "bisect",
}


def get_change_time(path: str) -> float:
    """Return the ctime of `path`, or of its nearest existing ancestor."""
    while not os.path.lexists(path):
        path = os.path.dirname(path)
    return os.lstat(path).st_ctime


class WorkingTree:
    """The working tree that contains `project_root`. All paths are relative to `root`, its top-level directory."""

    def __init__(self, project_root: str) -> None:
        if not (root := try_git(project_root, "rev-parse", "--show-toplevel")):
            description = "is not in a git repository, which is how an agent's changes are checked"
            fix = "run `git init`, and commit"
            raise OperationError(Diagnostic("not-a-repository", project_root, None, description, fix))
        self.root, self.project_root = root, project_root
        self.prefix = run_git(project_root, "rev-parse", "--show-prefix")
        self.run_git, self.try_git = partial(run_git, root), partial(try_git, root)

    def resolve_commit(self, revision: str) -> str | None:
        return self.try_git("rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}")

    def get_head(self) -> str:
        return self.run_git("rev-parse", "HEAD")

    def get_current_branch(self) -> str | None:
        return self.try_git("branch", "--show-current") or None

    def get_git_path(self, name: str) -> str:
        return os.path.join(self.root, self.run_git("rev-parse", "--git-path", name))

    def get_common_path(self, name: str) -> str:
        """Return the path of `name` in the git directory that all of the repository's worktrees share."""
        return os.path.join(self.root, self.run_git("rev-parse", "--git-common-dir"), name)

    def get_pending_operation(self) -> str | None:
        directory = self.run_git("rev-parse", "--absolute-git-dir")
        return next((name for file, name in _OPERATION_MARKERS.items() if os.path.exists(f"{directory}/{file}")), None)

    def has_ancestor(self, commit: str, ancestor: str) -> bool:
        return self.try_git("merge-base", "--is-ancestor", ancestor, commit) is not None

    def find_diff_base(self, tip: str, target: str, old_base: str | None) -> str:
        """Return the commit to compare the branch at `tip` with: its merge base with `target`, or else `old_base`."""
        base = self.try_git("merge-base", target, tip) or old_base or tip
        # A rewrite of `target` moves the merge base back. The dropped commits are not this branch's work.
        return old_base if old_base and self.has_ancestor(tip, old_base) and self.has_ancestor(old_base, base) else base

    def get_merge_status(self, base: str, tip: str) -> Literal["unmerged", "merged", "reverted"]:
        """Determine whether HEAD received the diff `base`..`tip` by a merge, a squash or a rebase, and still has it."""
        if base == tip:
            return "unmerged"
        is_ancestor, is_reverted = self.has_ancestor("HEAD", tip), False
        pathspecs = [f":(literal){path}" for path in self.list_changed_paths(base, tip)[:_MAX_PATHSPECS]]
        # HEAD alone is not conclusive, since a later commit may have edited the same lines.
        for commit in self.run_git("rev-list", "--first-parent", f"{base}..HEAD", "--", *pathspecs).split():
            if is_ancestor and not self.has_ancestor(commit, tip):
                break
            if self._contains_diff(commit, base, tip):
                return "reverted" if is_reverted else "merged"
            is_reverted = is_reverted or self._contains_diff(commit, tip, base)
        return "unmerged" if not is_ancestor else "reverted" if is_reverted else "merged"

    def _contains_diff(self, commit: str, old: str, new: str) -> bool:
        """Return whether applying the diff `old`..`new` to `commit` changes nothing."""
        # Two temporary children of `old` replace `merge-tree --merge-base`, which needs git 2.40.
        command = ("-c", "user.name=maestro", "-c", "user.email=", "commit-tree", "-m", "temporary", "-p", old)
        sides = [self.run_git(*command, f"{revision}^{{tree}}") for revision in (commit, new)]
        return self.try_git("merge-tree", "--write-tree", *sides) == self.run_git("rev-parse", f"{commit}^{{tree}}")

    def create_snapshot(self) -> str:
        """Write a tree object with the current content of every unignored file, and return its id."""
        with self._use_temporary_index() as run_indexed_git:
            return run_indexed_git("write-tree")

    def list_changed_paths(self, old: str, new: str, *options: str) -> list[str]:
        """A renamed file is listed under both of its paths."""
        output = self.run_git("diff-tree", "-r", "-z", "--name-only", "--no-renames", *options, old, new)
        return output.split("\0")[:-1]

    def list_uncommitted_paths(self) -> list[str]:
        return self.list_changed_paths("HEAD", self.create_snapshot())

    def list_tracked_paths(self, *options: str) -> list[str]:
        return self.run_git("ls-files", "-z", *options).split("\0")[:-1]

    def is_tracked(self, path: str) -> bool:
        return bool(self.list_tracked_paths("--", f":(literal){path}"))

    def list_untracked_paths(self, *options: str) -> list[str]:
        return self.list_tracked_paths("--others", "--exclude-standard", *options)

    def list_ignored_paths(self) -> list[str]:
        """A directory that has only ignored files is listed instead of them, with a trailing slash."""
        return self.list_untracked_paths("--ignored", "--directory")

    def list_project_prefixes(self, commit: str | None = None) -> list[str]:
        """Return the path prefix of each maestro project in the working tree or in `commit`."""
        options = [f"--with-tree={commit}"] if commit else []
        config_paths = self.list_untracked_paths("--cached", *options, "--", f":(glob)**/{CONFIG_PATH}")
        return sorted({path.removesuffix(CONFIG_PATH) for path in config_paths})

    def list_nested_repositories(self) -> list[str]:
        """Return the repositories that are not submodules, as scaffolding tools create. Each has a trailing slash."""
        paths = self.list_untracked_paths()
        return [path for path in paths if path.endswith("/") and os.path.isdir(f"{self.root}/{path}.git")]

    def flatten_nested_repositories(self, backup_directory: str) -> None:
        """Move the `.git` of each nested repository to `backup_directory`, so that git can commit its files."""
        while paths := self.list_nested_repositories():
            for path in paths:
                os.renames(f"{self.root}/{path}.git", f"{backup_directory}/nested/{path}git")

    def revert_paths(self, source: str, paths: list[str], log_directory: str) -> str:
        """Restore `paths` from the tree `source`. Return the path of a patch that reapplies the reverted changes."""
        restore = ["--literal-pathspecs", "restore", f"--source={source}", "--staged", *PATHS_FROM_STDIN]
        with self._use_temporary_index() as run_patch_git, self._use_temporary_index() as run_restore_git:
            current_tree = run_patch_git("write-tree")
            run_patch_git(*restore, stdin="\0".join(paths))
            # The patch is written first: if the disk is too full for it, nothing is reverted.
            patch = run_patch_git("diff-tree", "-p", "--binary", run_patch_git("write-tree"), current_tree)
            atomic.write_file(patch_path := f"{log_directory}/undone.patch", os.fsencode(patch + "\n"))
            run_restore_git(*restore, "--worktree", stdin="\0".join(paths))
        return patch_path

    @contextmanager
    def _use_temporary_index(self) -> Iterator[Callable[..., str]]:
        """Yield `run_git` bound to a copy of the index with all files added. The copy avoids rehashing files."""
        with TemporaryDirectory() as directory:
            with suppress(FileNotFoundError):
                shutil.copy2(self.get_git_path("index"), f"{directory}/index")
            run_indexed_git = partial(self.run_git, GIT_INDEX_FILE=f"{directory}/index")
            # A nested repository that has no commit would make `git add` fail.
            excluded = [f":(exclude,literal){path}" for path in self.list_nested_repositories()]
            run_indexed_git("add", "--all", "--", ".", *excluded)
            yield run_indexed_git

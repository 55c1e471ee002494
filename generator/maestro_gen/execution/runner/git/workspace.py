"""A ticket's branch, worktrees and run directory. A kill at any point loses no work and leaves no partial worktree."""

import os
import shutil
from contextlib import AbstractContextManager
from itertools import count
from pathlib import Path
from tempfile import mkdtemp

from filelock import FileLock, Timeout

from maestro_gen.compiler.sources.board import BoardTicket
from maestro_gen.execution.board.ids import ATTEMPT_SUFFIX, get_branch_suffix, get_run_directory, make_slug
from maestro_gen.execution.runner.progress import format_short_list, print_progress
from maestro_gen.execution.runner.state import load_run_state
from maestro_gen.portable.common.state_files import BREACH_LOG, append_line
from maestro_gen.support import client_registry
from maestro_gen.support.diagnostics import Diagnostic, OperationError
from maestro_gen.support.filesystem import atomic, disk_view

from . import submodules
from .working_tree import WorkingTree


def acquire_run_lock(path: str, conflict: Diagnostic, timeout: float = 0) -> AbstractContextManager[object]:
    """Lock the file `path` for a `with` block, or raise `conflict` after `timeout` seconds."""
    try:
        return FileLock(path).acquire(timeout)
    except Timeout:
        raise OperationError(conflict) from None


def has_saved_run(root: str, ticket: BoardTicket) -> bool:
    """Return whether this checkout has the run that set the status of `ticket`, and that run's commits."""
    state = load_run_state(get_run_directory(root, ticket.id))
    if not state or (ticket.status == "review" and state.queue):
        return False
    checkout = WorkingTree(root)
    if checkout.resolve_commit(f"refs/heads/{_get_branch_name(checkout, ticket.id)}"):
        return True
    has_commit = ticket.status == "review" and bool(checkout.resolve_commit(state.head))
    return has_commit and checkout.get_merge_status(state.base, state.head) != "unmerged"


def get_ignored_change_times(root: str) -> dict[str, float]:
    """Map each ignored entry of `root` and its submodules, except caches, to its latest ctime."""
    change_times = {}
    for directory in (root, *submodules.list_initialized_submodules(root)):
        for name in WorkingTree(directory).list_ignored_paths():
            if not _is_in_cache(directory, name):
                path = f"{directory}/{name}".rstrip("/")
                files = [f"{parent}/{file}" for parent, _, names in os.walk(path) for file in names]
                change_times[os.path.relpath(path, root)] = max(os.lstat(file).st_ctime for file in files or [path])
    return change_times


def _is_in_cache(root: str, path: str) -> bool:
    """Tools such as pytest, ruff and cargo mark their cache directories with a CACHEDIR.TAG. No client does."""
    caches = ["__pycache__", *(cache for spec in client_registry.list_specs() for cache in spec.cache_paths)]
    parts = path.split("/")
    tag_paths = (os.path.join(root, *parts[:end], "CACHEDIR.TAG") for end in range(1, len(parts)))
    return any(f"/{cache}/" in f"/{path}/" for cache in caches) or any(map(os.path.exists, tag_paths))


def _get_branch_name(checkout: WorkingTree, ticket_id: str) -> str:
    state = load_run_state(get_run_directory(checkout.project_root, ticket_id))
    if state and state.branch:
        return state.branch
    prefix = "maestro-" if checkout.resolve_commit("refs/heads/maestro") else "maestro/"
    # A state without `branch` was saved by 0.1.0, which used only the id.
    return prefix + (make_slug(ticket_id) if state else get_branch_suffix(checkout.project_root, ticket_id))


class LinkedWorktree:
    def __init__(self, checkout: WorkingTree, root: str, backup_directory: str) -> None:
        self.checkout, self.root, self._backup_directory = checkout, root, backup_directory
        # git fails while another worktree of the repository is partially created.
        self._lock = FileLock(checkout.get_common_path("maestro-worktrees.lock"))
        self._marker = f"{root}.disposable"  # exists while the worktree is being created or removed

    @property
    def exists(self) -> bool:
        return os.path.exists(f"{self.root}/.git") and not os.path.exists(self._marker)

    def open(self, *add_arguments: str) -> WorkingTree:
        """Return the worktree, after creating it with `git worktree add` and `add_arguments` if it does not exist."""
        if not self.exists:
            if os.path.isdir(self.root) and not os.path.exists(self._marker):  # its .git was deleted
                os.rename(self.root, mkdtemp(prefix="left-", dir=self._backup_directory))
            self.discard()
            atomic.write_file(self._marker, b"")
            with self._lock:
                self.checkout.run_git("worktree", "add", "--quiet", self.root, *add_arguments)
            submodules.initialize_submodules(self.root, self.checkout.root)
            os.unlink(self._marker)
        project_root = os.path.normpath(f"{self.root}/{self.checkout.prefix}")
        os.makedirs(project_root, exist_ok=True)
        return WorkingTree(project_root)

    def discard(self) -> None:
        """Delete the worktree, including its uncommitted files."""
        atomic.write_file(self._marker, b"")
        shutil.rmtree(self.root, ignore_errors=True)
        with self._lock:
            self.checkout.try_git("worktree", "remove", "--force", "--force", self.root)
        if not os.path.exists(self.root):
            os.unlink(self._marker)


class TicketWorkspace:
    def __init__(self, root: str, ticket_id: str) -> None:
        self.root, self.checkout = root, WorkingTree(root)
        self.branch = _get_branch_name(self.checkout, ticket_id)
        self.run_directory = disk_view.ensure_local_directory(root, "runs", make_slug(ticket_id))
        worktree_root = f"{disk_view.ensure_local_directory(root, 'worktrees')}/{make_slug(ticket_id)}"
        self.worktree = LinkedWorktree(self.checkout, worktree_root, self.run_directory)
        # For a clean copy of a commit: the merged tree, or the ticket's base.
        self.temporary_worktree = LinkedWorktree(self.checkout, f"{worktree_root}.merge", self.run_directory)

    def get_branch_tip(self) -> str | None:
        return self.checkout.resolve_commit(f"refs/heads/{self.branch}")

    def check_can_commit(self) -> None:
        if not self.checkout.resolve_commit("HEAD"):
            description = "has no commit for a branch to start from"
            raise OperationError(Diagnostic("no-commits", self.root, None, description, "commit the project"))
        if not self.checkout.try_git("var", "GIT_COMMITTER_IDENT"):
            fix = "set user.name and user.email"
            raise OperationError(Diagnostic("missing-git-identity", "git", None, "has no committer identity", fix))
        if operation := self.checkout.get_pending_operation():
            description, fix = f"is in the middle of a git {operation}", "finish or abort it"
            raise OperationError(Diagnostic("git-operation-in-progress", self.root, None, description, fix))

    def open_worktree(self, start_commit: str) -> WorkingTree:
        """Return the ticket's worktree. If its branch does not exist, create it at `start_commit`."""
        return self.worktree.open(*([self.branch] if self.get_branch_tip() else ["-b", self.branch, start_commit]))

    def open_temporary_worktree(self, commit: str) -> WorkingTree:
        self.temporary_worktree.discard()  # a killed run may have left one
        return self.temporary_worktree.open("--detach", commit)

    def close_worktree(self, disposable: dict[str, float]) -> None:
        """Remove the worktree, so that the user can check out the branch, unless that would lose work.

        Ignored files move to the run directory, except those whose change time equals that in `disposable`.
        """
        if not self.worktree.exists:
            return
        tree = WorkingTree(root := self.worktree.root)
        paths = [*tree.list_uncommitted_paths(), *tree.list_nested_repositories()]
        paths += submodules.list_unpublished_work(root)
        if paths or not tree.get_current_branch():
            work = format_short_list(paths) or "its detached HEAD"
            print_progress(f"{self.format_path(root)} stays, since it alone has {work}")
            return
        if (breach_log := Path(root, self.checkout.prefix, BREACH_LOG)).is_file():  # `audit` reads the checkout's
            append_line(f"{self.root}/{BREACH_LOG}", breach_log.read_text().strip())
            breach_log.unlink()
            if os.listdir(breach_log.parent) == [".gitignore"]:
                shutil.rmtree(breach_log.parent)
        paths = [path for path, ctime in get_ignored_change_times(root).items() if disposable.get(path) != ctime]
        backup_directory = mkdtemp(prefix="ignored-", dir=self.run_directory) if paths else ""
        for path in paths:
            if os.path.lexists(f"{root}/{path}"):  # otherwise it moved with its parent directory
                os.makedirs(os.path.dirname(backup_path := f"{backup_directory}/{path}"), exist_ok=True)
                os.rename(f"{root}/{path}", backup_path)
                print_progress(f"not on the branch, since git ignores it: {self.format_path(backup_path)}")
        self.worktree.discard()

    def preserve_attempt(self, disposable: dict[str, float]) -> None:
        """Rename the branch, and the worktree if it has uncommitted work, so that the ticket can restart."""
        if self.checkout.get_current_branch() == self.branch:
            fix = "switch to the branch that it should start from"
            raise OperationError(Diagnostic("ticket-branch-checked-out", self.branch, None, "is checked out", fix))
        self.close_worktree(disposable)
        for number in count(1):
            branch, directory = (f"{name}{ATTEMPT_SUFFIX}{number}" for name in (self.branch, self.worktree.root))
            if not self.checkout.resolve_commit(f"refs/heads/{branch}") and not os.path.lexists(directory):
                break
        if self.worktree.exists:
            os.rename(self.worktree.root, directory)  # `git worktree move` refuses a worktree that has submodules
            self.checkout.run_git("worktree", "repair", directory)
            print_progress(f"the earlier attempt's worktree is now {self.format_path(directory)}")
        self.checkout.run_git("branch", "--move", self.branch, branch)
        print_progress(f"the earlier attempt is kept on the branch {branch}")

    def create_log_directory(self, step_number: int, name: str) -> str:
        return mkdtemp(prefix=f"{step_number:02}-{make_slug(name)}-", dir=self.run_directory)

    def format_path(self, path: str) -> str:
        return os.path.relpath(path, self.root)

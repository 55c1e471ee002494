"""Commit a ticket's work. The project's git hooks always run."""

import re
from pathlib import Path

from maestro_gen.compiler.sources.board import BoardTicket
from maestro_gen.execution.runner.progress import format_short_list
from maestro_gen.execution.runner.state import RunStopped
from maestro_gen.support.console import sanitize_line
from maestro_gen.support.diagnostics import OperationError

from .environment import build_commit_environment
from .file_heuristics import SOURCE_FILE, find_missing_ignored_files
from .working_tree import WorkingTree
from .workspace import TicketWorkspace

_MAX_ATTEMPTS = 3  # a hook that rewrites files needs another commit
_MAX_CONVENTIONAL_LENGTH = 72


class PreCommitHookFailed(RunStopped):
    """The pre-commit hook rejected the files, which a builder can fix."""


def format_conventional_subject(ticket: BoardTicket, text: str) -> str:
    """Format `text` for a commit-msg hook that requires Conventional Commits."""
    suffix = f" ({sanitize_line(ticket.id)})"
    return sanitize_line(f"chore: {text.lower()}")[: _MAX_CONVENTIONAL_LENGTH - len(suffix)].rstrip() + suffix


class TicketCommitter:
    def __init__(self, workspace: TicketWorkspace, tree: WorkingTree, ticket: BoardTicket) -> None:
        self._workspace, self._tree = workspace, tree
        name = ticket.name or "work on the ticket"
        self._subjects = [sanitize_line(f"{ticket.id}: {name}")[:200], format_conventional_subject(ticket, name)]
        self._manual_fix = f"commit the work yourself in {workspace.format_path(tree.root)}"
        self._last_commit: str | None = None

    def commit_all(self, stage_name: str, amend: bool) -> None:
        """Commit all changes, including those that hooks make. `amend` applies only to this object's own commit."""
        tree = self._tree
        amend = amend and tree.get_head() == self._last_commit
        for attempt in range(1, _MAX_ATTEMPTS + 1):
            tree.run_git("add", "--all")
            staged_tree = tree.run_git("write-tree")
            if not tree.list_changed_paths("HEAD", staged_tree):
                return
            try:
                self._commit_index(stage_name, amend)
                amend, self._last_commit = True, tree.get_head()
            except PreCommitHookFailed:
                self._remove_hook_output(staged_tree)
                # A formatter often fails the commit whose files it has just fixed, and passes the next.
                if tree.create_snapshot() == staged_tree or attempt == _MAX_ATTEMPTS:
                    raise
            self._remove_hook_output(staged_tree)
        if tree.list_uncommitted_paths():
            reason = f"a commit hook changes files each time that it runs; {self._manual_fix}"
            raise RunStopped("unstable-git-hook", reason)

    def _commit_index(self, stage_name: str, amend: bool) -> None:
        checkout, tree = self._workspace.checkout, self._tree
        message_file = Path(tree.get_git_path("COMMIT_EDITMSG"))  # git writes it after the pre-commit hook has passed
        for subject in self._subjects:
            message_file.unlink(missing_ok=True)
            message = ["-m", subject, "-m", f"Stage: {stage_name}"]
            options = ["--amend", "--allow-empty", "--no-edit"] if amend else message
            try:
                tree.run_git("commit", "--quiet", *options, **build_commit_environment(checkout, tree))
                return
            except OperationError as error:
                output = sanitize_line(error.diagnostics[0].description)
                if "No space left" in output:
                    raise
            if paths := format_short_list(find_missing_ignored_files(checkout, tree, output)):
                reason = f"a commit hook needs {paths}, which git ignores; have run.setupCmd make it"
                raise RunStopped("missing-ignored-file", reason)
            if re.search(r": \S+: (command )?not found", output):
                reason = f"a commit hook could not start a program: {output}; install that program"
                raise RunStopped("missing-program", reason)
            if not message_file.exists():
                raise PreCommitHookFailed("pre-commit-hook-failed", f"The work could not be committed: {output}")
        reason = f"git refused maestro's commit message, or could not sign it: {output}; {self._manual_fix}"
        raise RunStopped("commit-rejected", reason)

    def _remove_hook_output(self, staged_tree: str) -> None:
        """Remove new files such as a linter's cache. All other files were staged before the hook ran."""
        if paths := [path for path in self._tree.list_untracked_paths() if not SOURCE_FILE.search(path)]:
            self._tree.revert_paths(staged_tree, paths, self._workspace.create_log_directory(0, "hook"))

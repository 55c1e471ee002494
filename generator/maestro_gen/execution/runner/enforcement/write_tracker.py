"""Track the one agent or command that runs in a ticket's worktree, and revert the changes that it may not make."""

import os

import msgspec

from maestro_gen.execution.jobs.process import read_end_time
from maestro_gen.execution.runner.git.submodules import list_initialized_submodules
from maestro_gen.execution.runner.git.working_tree import WorkingTree, get_change_time
from maestro_gen.execution.runner.git.workspace import TicketWorkspace
from maestro_gen.execution.runner.progress import print_progress
from maestro_gen.execution.runner.state import ActiveWriter, RunState, TicketBlocked
from maestro_gen.portable.routing.tickets import BOARD_PATH
from maestro_gen.support.console import format_count, sanitize_line
from maestro_gen.support.git import run_git

from .diff_checks import DiffChecker, PathViolations


class WriteResult(msgspec.Struct, frozen=True):
    changed_paths: list[str]
    violations: PathViolations  # a builder's changes that were reverted
    patch_path: str  # reapplies all that was reverted

    def create_error(self, writer_name: str, tier: str | None) -> TicketBlocked:
        reason = f"{writer_name}, on {tier or 'an unranked model'}, changed {self.violations}"
        if self.violations.has_only_floors:
            reason += ", so it runs on the floor's tier from now on"
        return TicketBlocked("forbidden-change", f"{reason}; that change was undone, and is kept in {self.patch_path}")


class WriteTracker(msgspec.Struct, frozen=True):
    checker: DiffChecker
    workspace: TicketWorkspace
    state: RunState
    tree: WorkingTree

    def start_writer(self, role: str, is_builder: bool = False, tier: str | None = None) -> ActiveWriter:
        log_directory = self.workspace.create_log_directory(len(self.state.steps) + 1, role)
        writer = self.state.writer = ActiveWriter(role, is_builder, tier, self.tree.create_snapshot(), log_directory)
        self.state.save(self.workspace.run_directory)
        return writer

    def finish_writer(self, writer: ActiveWriter) -> WriteResult:
        """Revert the forbidden changes of `writer`. A builder's other changes stay uncommitted."""
        self._reset_branch()
        if not writer.is_builder:  # the submodules were clean when it started
            for directory in list_initialized_submodules(self.tree.root):
                run_git(directory, "clean", "--quiet", "--force", "-d")
        return self._revert_forbidden_changes(writer, writer.log_directory, None)

    def finish_killed_writer(self, writer: ActiveWriter) -> WriteResult:
        """Finish the `writer` of a run that was killed. Changes made after its process ended are the user's."""
        end_time, tip = read_end_time(writer.log_directory), self.workspace.get_branch_tip() or self.state.head
        if end_time is None and not writer.is_builder and tip != self.state.head:
            writer = msgspec.structs.replace(writer, snapshot=tip)
        elif end_time is None or int(self.tree.run_git("log", "-1", "--format=%ct", tip)) < int(end_time):
            self._reset_branch()
        log_directory = self.workspace.create_log_directory(len(self.state.steps), "killed")
        return self._revert_forbidden_changes(writer, log_directory, end_time)

    def find_forbidden_paths(self, writer: ActiveWriter, paths: list[str]) -> list[str]:
        if not writer.is_builder:
            return paths
        board_prefix = f"{self.tree.prefix}{os.path.dirname(BOARD_PATH)}/"
        violations = self.checker.find_violations(writer.tier, paths)
        return [path for path in paths if path in violations or path.startswith(board_prefix)]

    def _reset_branch(self) -> None:
        """Undo the agent's commits and branch switches, so that no unchecked commit is on the branch. Files stay."""
        self.tree.run_git("symbolic-ref", "HEAD", f"refs/heads/{self.workspace.branch}")
        self.tree.run_git("reset", "--quiet", self.state.head, "--")

    def _revert_forbidden_changes(self, writer: ActiveWriter, directory: str, end_time: float | None) -> WriteResult:
        state, tree, patch_path = self.state, self.tree, ""
        tree.flatten_nested_repositories(directory)
        snapshot = tree.create_snapshot()
        all_paths = tree.list_changed_paths(writer.snapshot, snapshot)
        paths = [path for path in all_paths if not end_time or get_change_time(f"{tree.root}/{path}") <= end_time]
        state.has_manual_changes |= paths != all_paths
        if forbidden := self.find_forbidden_paths(writer, paths):
            patch_path = self.workspace.format_path(tree.revert_paths(writer.snapshot, forbidden, directory))
            print_progress(f"- {format_count(len(forbidden), 'change')} undone, and kept in {patch_path}")
            snapshot = tree.create_snapshot()
        state.writer, state.last_snapshot = None, snapshot
        violations = self.checker.find_violations(writer.tier, forbidden if writer.is_builder else [])
        if writer.is_builder:
            state.add_builder_paths(writer.role, list(map(sanitize_line, set(paths).difference(forbidden))))
            state.add_floor_areas(writer.role, violations.floor_areas)
        state.save(self.workspace.run_directory)
        return WriteResult(paths, violations, patch_path)

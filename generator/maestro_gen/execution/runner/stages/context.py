"""The objects and operations that the stages of one ticket share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from msgspec.structs import replace

from maestro_gen.compiler.policy.model import Policy
from maestro_gen.compiler.sources.board import BoardTicket
from maestro_gen.execution.jobs.costs import CostBudget, OverBudgetError
from maestro_gen.execution.jobs.model import JobResult
from maestro_gen.execution.jobs.process import get_log_path
from maestro_gen.execution.runner.enforcement.diff_checks import DiffChecker
from maestro_gen.execution.runner.enforcement.write_tracker import WriteResult, WriteTracker
from maestro_gen.execution.runner.git import commits, environment, submodules
from maestro_gen.execution.runner.git.workspace import TicketWorkspace, get_ignored_change_times
from maestro_gen.execution.runner.progress import MAX_QUOTED_LENGTH, format_short_list
from maestro_gen.execution.runner.state import TEST_STAGE, RunState, RunStopped, StepResult, TicketBlocked, build_queue
from maestro_gen.support.console import sanitize_line

from .agent_job import build_job, run_job, sum_token_usage
from .brief import render_brief
from .routing import RoutedStage, get_test_command


@dataclass
class StageContext:
    policy: Policy
    ticket: BoardTicket
    stages: list[RoutedStage]
    workspace: TicketWorkspace
    state: RunState
    budget: CostBudget

    def __post_init__(self) -> None:
        self.kinds = [stage.kind for stage in self.stages]
        self.checkout, self.tree = self.workspace.checkout, self.workspace.open_worktree(self.state.head)
        self.checker = DiffChecker(self.policy.rules, self.checkout, self.state.base)
        self.tracker = WriteTracker(self.checker, self.workspace, self.state, self.tree)
        self._committer = commits.TicketCommitter(self.workspace, self.tree, self.ticket)

    def list_finished_stages(self, kind: str) -> list[int]:
        return [index for index, other in enumerate(self.kinds) if other == kind and index not in self.state.queue]

    def requeue_stages(self, builders: Sequence[int] = ()) -> None:
        """After a change to the work, queue the stages at the indexes `builders` and every finished gate again."""
        pending = [index for index in self.state.queue if index != TEST_STAGE]
        split = next((offset for offset, index in enumerate(pending) if self.kinds[index] == "gate"), len(pending))
        indexes = [*builders, *pending[:split], *self.list_finished_stages("gate"), *pending[split:]]
        self.state.queue = build_queue(self.kinds, indexes)

    def run_agent(self, stage: RoutedStage) -> tuple[JobResult, WriteResult]:
        self.budget.admit_targets([stage.target])
        state, ticket, tree, result = self.state, self.ticket, self.tree, JobResult()
        diff = tree.run_git("diff-tree", "-p", "--stat", "-M", state.base, state.head) if stage.kind == "gate" else None
        if test_cmd := get_test_command(self.policy, ticket):
            test_cmd = environment.rewrite_checkout_paths(test_cmd, self.checkout, tree)
        prompt = render_brief(self.policy, stage, ticket.desc or "", test_cmd, state.findings, ticket, state, diff)
        env = environment.build_worktree_environment(self.checkout, tree)
        writer = self.tracker.start_writer(stage.role.name, stage.kind == "build", stage.target.tier)
        try:
            job = build_job(self.policy, stage, prompt, tree.project_root, writer.log_directory, test_cmd)
            run_job(self.policy, self.budget, replace(job, env=env), result, ticket.id)
            if result.error:
                log_path = self.workspace.format_path(get_log_path(writer.log_directory))
                reason = f"{stage.role.name} failed on {stage.target.runtime}: {result.error} (see {log_path})"
                raise RunStopped("job-failed", reason)
        except KeyboardInterrupt, OverBudgetError, RunStopped:
            self.record_step(stage, result, "stopped")
            raise
        finally:
            writes = self.tracker.finish_writer(writer)
        return result, writes

    def record_step(self, stage: RoutedStage, result: JobResult, outcome: str) -> None:
        tokens = sum_token_usage(result)
        self.state.steps.append(StepResult(stage.role.name, stage.target, outcome, result.seconds, tokens, result.cost))

    def commit_changes(self, stage_name: str, amend: bool = False) -> None:
        with self.track_disposable_files():
            self._committer.commit_all(stage_name, amend)

    @contextmanager
    def track_disposable_files(self) -> Iterator[None]:
        """Mark the ignored files that the block creates, such as installed packages, as safe to delete."""
        old_times = get_ignored_change_times(self.tree.root)
        preserved = {path for path, ctime in old_times.items() if self.state.disposable.get(path) != ctime}
        yield
        new_times = get_ignored_change_times(self.tree.root)
        self.state.disposable = {path: ctime for path, ctime in new_times.items() if path not in preserved}

    def check_submodules_clean(self) -> None:
        if paths := format_short_list(list(submodules.list_unpublished_work(self.tree.root))):
            reason = f"there is work inside a submodule, which no branch here can hold: {paths}"
            fix = "commit it in the submodule and push it to a branch, or remove it"
            raise TicketBlocked("submodule-changed", f"{reason}; {fix}")

    def find_no_change_error(self, role: str) -> TicketBlocked | None:
        """Return the error that blocks the ticket if the index has no change by the builder `role`."""
        state, tree = self.state, self.tree
        has_diff = tree.list_changed_paths(state.base, tree.run_git("write-tree"))
        if self.ticket.expects_no_change or (has_diff and (state.builder_paths.get(role) or state.has_manual_changes)):
            return None
        ignored = [path for path in get_ignored_change_times(tree.root) if path not in state.disposable]
        change = f"changed only what git ignores ({format_short_list(ignored)})" if ignored else "changed nothing"
        answer = sanitize_line(state.answers.get(role, ""))[:MAX_QUOTED_LENGTH]
        return TicketBlocked("no-change", f"{role} {change}, and expects_no_change is not set. It said: {answer}")

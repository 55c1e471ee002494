"""Merge a ticket that has passed, if the current policy and ticket still accept its work.

The merge commit is created and tested in a temporary worktree, so the user's checkout is only ever fast-forwarded.
"""

import os
import re
from collections.abc import Callable
from contextlib import suppress

import msgspec
from filelock import FileLock

from maestro_gen.compiler.policy.loader import load_policy
from maestro_gen.compiler.policy.model import Policy
from maestro_gen.compiler.regen.generate import build_plan, regenerate_project
from maestro_gen.compiler.sources.board import BoardTicket
from maestro_gen.execution.runner.enforcement.diff_checks import DiffChecker, PathViolations, find_loosening_changes
from maestro_gen.execution.runner.git import commits, environment, fast_forward, submodules
from maestro_gen.execution.runner.git.working_tree import WorkingTree
from maestro_gen.execution.runner.git.workspace import TicketWorkspace
from maestro_gen.execution.runner.progress import MAX_QUOTED_LENGTH, format_short_list
from maestro_gen.execution.runner.state import RunState, RunStopped
from maestro_gen.portable.routing.tickets import BOARD_PATH
from maestro_gen.support.console import sanitize_line
from maestro_gen.support.diagnostics import MaestroError, OperationError
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.filesystem.git_views import CommitView
from maestro_gen.support.layout import CONFIG_PATH

from .routing import RoutedStage, get_test_command, route_ticket_stages
from .shell_commands import WorktreeShell, build_test_command, list_ruling_tests

_MAX_ATTEMPTS = 3  # the user may change the target branch, the policy or the ticket while the merged tree is tested
_CONFLICT_MARKER = re.compile(rb"(?m)^<{7} ")


def merge_ticket(
    workspace: TicketWorkspace, state: RunState, load_inputs: Callable[[], tuple[Policy, BoardTicket]]
) -> str:
    """Merge the work and return its evidence. `load_inputs` reads the current policy and ticket, or raises."""
    checkout = workspace.checkout
    with FileLock(checkout.get_common_path("maestro-merge.lock")):
        try:
            fast_forward.roll_back_partial_merge(checkout, workspace.run_directory)
            policy, ticket = load_inputs()
            for _ in range(_MAX_ATTEMPTS):
                old_inputs = (policy.source_digests, ticket, target_commit := _get_target_commit(workspace, state))
                is_merged = _check_mergeable(policy, ticket, workspace, state)
                tree = workspace.open_temporary_worktree(target_commit)
                commit, evidence = _MergeAttempt(policy, ticket, workspace, state, tree).build_and_test(is_merged)
                workspace.temporary_worktree.discard()  # frees the disk space that the checkout is about to need
                policy, ticket = load_inputs()
                if old_inputs == (policy.source_digests, ticket, _get_target_commit(workspace, state)):
                    fast_forward.fast_forward_checkout(checkout, commit, workspace.run_directory)
                    return evidence
        except OperationError as error:
            raise RunStopped(error.diagnostics[0].code, error.diagnostics[0].description) from None
        finally:
            workspace.temporary_worktree.discard()
    reason = f"{state.target_branch or 'HEAD'}, the policy or the ticket changed each time that the merge was tested"
    raise RunStopped("merge-inputs-changed", reason)


def _get_target_commit(workspace: TicketWorkspace, state: RunState) -> str:
    if workspace.checkout.get_current_branch() != state.target_branch or workspace.checkout.get_pending_operation():
        branch = state.target_branch or "a detached HEAD"
        raise RunStopped("branch-switched", f"it started from {branch}, which is not checked out now")
    if workspace.get_branch_tip() not in (None, state.head):
        raise RunStopped("unreviewed-commit", f"{workspace.branch} is no longer what the gates passed")
    return workspace.checkout.get_head()


def _check_mergeable(policy: Policy, ticket: BoardTicket, workspace: TicketWorkspace, state: RunState) -> bool:
    """Return whether the work is already merged. If not, raise unless `policy` and `ticket` accept it."""
    checkout, manual_merge = workspace.checkout, f"a person must read it and `git merge {workspace.branch}`"
    if (status := checkout.get_merge_status(state.base, state.head)) == "merged":
        return True
    if status == "reverted":
        fix = "revert the revert to restore that work, or set the ticket to todo and run it without --resume to redo it"
        raise RunStopped("work-reverted", f"its work was merged and then reverted; {fix}")
    if describe_loosening(policy, checkout, state):
        raise RunStopped("policy-loosened", f"it loosens the agent policy, so {manual_merge}")
    checker = DiffChecker(policy.rules, checkout, state.base)
    for role, violations in find_builder_violations(checker, checkout, state).items():
        reason = f"{role}, on {_get_last_tiers(state).get(role) or 'an unranked model'}, changed {violations}"
        fix = "" if violations.has_only_floors else f"revert that on {workspace.branch} (otherwise {manual_merge})"
        raise RunStopped("forbidden-change", reason, fix)
    if reasons := find_outdated_stages(policy, ticket, route_ticket_stages(policy, ticket), state):
        raise RunStopped("outdated-stage", f"the ticket or the policy has changed: {'; '.join(reasons.values())}", "")
    return False


def describe_loosening(policy: Policy, checkout: WorkingTree, state: RunState) -> str:
    """Return what the diff in `state` loosens in the policy, or an empty string."""
    return " ".join(find_loosening_changes(policy, checkout, state.base, state.head).values())[:MAX_QUOTED_LENGTH]


def find_builder_violations(checker: DiffChecker, checkout: WorkingTree, state: RunState) -> dict[str, PathViolations]:
    """By builder, return the paths in the diff that its last tier may not change. The user's edits have no tier."""
    changed = {sanitize_line(path): path for path in checkout.list_changed_paths(state.base, state.head)}
    tiers = _get_last_tiers(state)
    return {
        role: violations
        for role, paths in state.builder_paths.items()
        if (violations := checker.find_violations(tiers.get(role), [changed[p] for p in paths if p in changed]))
    }


def find_outdated_stages(
    policy: Policy, ticket: BoardTicket, stages: list[RoutedStage], state: RunState
) -> dict[str, str]:
    """By role, return why a builder or a gate in `stages` has to run before the work can be merged."""
    tiers, reasons = _get_last_tiers(state), {}
    for stage in (stage for stage in stages if stage.kind != "plan"):
        role, required_tier = stage.role.name, stage.target.tier
        if role not in state.roles or role not in tiers:
            reasons[role] = f"{role} has not run"
        elif policy.rules.get_rank(tiers[role]) < policy.rules.get_rank(required_tier):
            reasons[role] = f"{role} ran on {tiers[role] or 'an unranked model'}, and now needs {required_tier}"
        elif stage.kind == "gate" and state.description not in (None, ticket.desc or ""):
            reasons[role] = f"{role} reviewed it against an earlier desc"
    return reasons


def _get_last_tiers(state: RunState) -> dict[str, str | None]:
    """A builder that reruns on a stronger tier is told to check its earlier work, so its last tier counts."""
    return {step.role: step.target.tier for step in state.steps if step.target}


class _MergeAttempt(msgspec.Struct, frozen=True):
    policy: Policy
    ticket: BoardTicket
    workspace: TicketWorkspace
    state: RunState
    tree: WorkingTree  # a new worktree of the target commit, without the checkout's ignored files

    def build_and_test(self, is_merged: bool) -> tuple[str, str]:
        """Return the commit to fast-forward to, and the evidence for the ticket's archive entry."""
        policy, state, tree, target_commit = self.policy, self.state, self.tree, self.tree.get_head()
        if policy.config.run.setup_cmd:  # for the git hooks; if it fails, the ticket may be the fix
            self._create_shell("setup").run_setup()
            tree.run_git("reset", "--quiet", "--hard")
        if not is_merged:
            name = self.ticket.name or ""
            try:
                self._merge_work(sanitize_line(f"Merge {self.ticket.id}: {name or self.workspace.branch}"))
            except OperationError:  # a commit-msg hook may have rejected the message; any other failure recurs
                self._merge_work(commits.format_conventional_subject(self.ticket, f"merge {name}"))
        submodules.initialize_submodules(tree.root, self.workspace.checkout.root)
        self._regenerate_outputs(target_commit)
        policies = [policy]
        with suppress(MaestroError):  # the checkout's policy may be valid only with its uncommitted files
            policies.append(load_policy(DiskView(tree.project_root)))  # it has the rulings that the ticket adds
        commit, ruling_tests = tree.get_head(), list_ruling_tests(policies, tree.project_root)
        if command := build_test_command(policy, self.ticket, tree.project_root, ruling_tests):
            result = self._create_shell("merge").run_tests(command)
            state.steps.append(result.step)
            if result.finding:
                reason = f"merged with {self._target_name}, it fails: {result.finding[:MAX_QUOTED_LENGTH]}"
                fix = f"merge {self._target_name} into {self.workspace.branch} and make the tests pass"
                raise RunStopped("merged-tests-failed", reason, fix)
        return commit, self._format_evidence(commit, is_merged, ruling_tests)

    @property
    def _target_name(self) -> str:
        return self.state.target_branch or "HEAD"

    def _create_shell(self, name: str) -> WorktreeShell:
        log_directory = self.workspace.create_log_directory(len(self.state.steps) + 1, name)
        return WorktreeShell(self.policy.config.run, self.workspace.checkout, self.tree, log_directory)

    def _run_git_with_hooks(self, *arguments: str) -> None:
        self.tree.run_git(*arguments, **environment.build_commit_environment(self.workspace.checkout, self.tree))

    def _merge_work(self, message: str) -> None:
        state, tree = self.state, self.tree
        try:
            if tree.has_ancestor("HEAD", state.base):
                self._run_git_with_hooks("merge", "--quiet", "--no-ff", "-m", message, state.head)
            else:  # the target branch was rewritten, and a merge would restore the commits that it dropped
                commit = tree.run_git("commit-tree", "-p", state.base, "-m", message, f"{state.head}^{{tree}}")
                tree.run_git("cherry-pick", "--keep-redundant-commits", commit)
        except OperationError:
            if not (conflicts := tree.run_git("diff", "--name-only", "--diff-filter=U", "-z").split("\0")[:-1]):
                raise
            self._resolve_conflicts(conflicts)
            self._run_git_with_hooks("commit", "--quiet", "--allow-empty", "-m", message)
        finally:
            tree.run_git("reset", "--quiet", "--hard")  # the tests must run on the commit, without a hook's changes

    def _resolve_conflicts(self, conflicts: list[str]) -> None:
        """Regenerate the projects that have `conflicts` and stage the result. Raise if any conflict remains."""
        self.tree.run_git("clean", "--quiet", "--force", "-d")  # the output of the setup command
        resolved = set[str]()
        for prefix in self.tree.list_project_prefixes():
            if any(path.startswith(prefix) for path in conflicts):
                with suppress(MaestroError):  # a source has a conflict too, or a generated file was edited
                    changes = regenerate_project(os.path.normpath(f"{self.tree.root}/{prefix}")).plan.changes
                    # A file that the user also edits, such as AGENTS.md, may still have a conflict in the user's text.
                    resolved |= {prefix + c.path for c in changes if not _CONFLICT_MARKER.search(c.new or b"")}
        if unresolved := [path for path in conflicts if path not in resolved]:
            reason = f"it conflicts with {self._target_name} in {format_short_list(unresolved)}"
            fix = f"merge {self._target_name} into {self.workspace.branch} and resolve the conflict"
            raise RunStopped("merge-conflict", reason, fix)
        self.tree.run_git("add", "--all")

    def _regenerate_outputs(self, target_commit: str) -> None:
        """Commit the generated files of each project whose sources the work changes, or that it makes stale."""
        tree = self.tree
        changed_paths = tree.list_changed_paths(self.state.base, self.state.head)
        for prefix in tree.list_project_prefixes():
            root = os.path.normpath(f"{tree.root}/{prefix}")
            sources, board = (f"{prefix}{os.path.dirname(path)}/" for path in (CONFIG_PATH, BOARD_PATH))
            changes_sources = any(path.startswith(sources) and not path.startswith(board) for path in changed_paths)
            if not changes_sources and (not _is_stale(DiskView(root)) or _is_stale(CommitView(root, target_commit))):
                continue
            tree.run_git("clean", "--quiet", "--force", "-d")  # the output of git hooks
            try:
                regenerate_project(root)
            except MaestroError as error:
                reason = f"once it is merged, `maestro regen` fails: {error.diagnostics[0]}"
                raise RunStopped("regen-failed", reason) from None
            tree.run_git("add", "--all")
            if tree.list_changed_paths("HEAD", tree.run_git("write-tree")):
                subject = commits.format_conventional_subject(self.ticket, "regenerate the agents' files")
                self._run_git_with_hooks("commit", "--quiet", "-m", subject)
                tree.run_git("reset", "--quiet", "--hard")

    def _format_evidence(self, commit: str, is_merged: bool, ruling_tests: list[str]) -> str:
        merge = f"{'Already merged in' if is_merged else 'Merged as'} {commit[:12]}"
        if self.state.head == self.state.base:
            merge = "Nothing to merge: no file was changed"
        command = get_test_command(self.policy, self.ticket)
        tests = f"`{command}` passed" if command else "No test command"
        if ruling_tests:
            tests += f". Ruling tests passed: {', '.join(ruling_tests)}"
        last_steps = {step.role: step for step in self.state.steps if step.target}
        stages = ", ".join(f"{step.role} on {step.target} ({step.outcome})" for step in last_steps.values())
        return f"{merge}. {tests}. Stages: {stages}."


def _is_stale(disk: DiskView) -> bool:
    try:
        return bool(build_plan(load_policy(disk), disk).shared_changes)
    except MaestroError:
        return True

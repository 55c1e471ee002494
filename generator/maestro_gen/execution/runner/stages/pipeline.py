"""Run a ticket's queue of stages, and return findings to its builders."""

from collections.abc import Callable

from maestro_gen.execution.runner.git import submodules
from maestro_gen.execution.runner.progress import MAX_QUOTED_LENGTH, print_progress
from maestro_gen.execution.runner.state import TEST_STAGE, RunStopped, TicketBlocked

from .agent_stages import run_builder, run_gate
from .command_stages import run_setup_stage, run_test_stage
from .context import StageContext
from .merge import find_builder_violations, find_outdated_stages

_MAX_RETRIES = 2  # how often findings return to a builder


def run_stages(context: StageContext, before_each_stage: Callable[[], None]) -> None:
    """Return once every gate has passed the branch's current commit."""
    state = context.state
    _sync_with_worktree(context)
    _requeue_outdated_stages(context)
    run_setup_stage(context)
    while state.queue:
        before_each_stage()
        if findings := _run_stage(context, state.queue[0]):
            _return_findings(context, findings)
        else:
            del state.queue[0]
        state.save(context.workspace.run_directory)
    submodules.copy_commits_to_checkout(context.tree.root, context.checkout.root)


def _sync_with_worktree(context: StageContext) -> None:
    """Update the state with the changes in the worktree since the last run, so that the user's are reviewed too."""
    state, tree, workspace = context.state, context.tree, context.workspace
    if (writer := state.writer) and (writes := context.tracker.finish_killed_writer(writer)).violations:
        raise writes.create_error(writer.role, writer.tier)
    path = workspace.format_path(tree.root)
    if operation := tree.get_pending_operation():
        reason = f"{path} is in the middle of a git {operation}; finish or abort it"
        raise RunStopped("git-operation-in-progress", reason)
    if tree.get_current_branch() != workspace.branch:
        raise RunStopped("branch-switched", f"{path} is not on {workspace.branch}; move your work there to that branch")
    if tree.get_head() != state.head:
        submodules.initialize_submodules(tree.root, context.checkout.root)
    tree.flatten_nested_repositories(workspace.run_directory)
    if not _is_builder_next(context):  # a builder's commit includes all uncommitted changes
        context.check_submodules_clean()
        context.commit_changes("changes by hand")
    elif state.last_snapshot and tree.create_snapshot() != state.last_snapshot:
        state.has_manual_changes = True
    if (head := tree.get_head()) != state.head:
        state.head, state.has_manual_changes = head, True
        state.base = tree.find_diff_base(head, state.target_branch or state.base, state.base)
        context.requeue_stages()


def _requeue_outdated_stages(context: StageContext) -> None:
    """Queue the finished stages that a change to the ticket or the policy has invalidated."""
    state = context.state
    if context.checkout.get_merge_status(state.base, state.head) == "merged":
        return
    reasons = find_outdated_stages(context.policy, context.ticket, context.stages, state)
    for role, violations in find_builder_violations(context.checker, context.checkout, state).items():
        if violations.floor_areas:
            state.add_floor_areas(role, violations.floor_areas)
            reasons[role] = f"{role} changed {violations} on a weaker tier"
    if indexes := [index for index, role in enumerate(state.roles) if role in reasons and index not in state.queue]:
        builders = [index for index in indexes if context.kinds[index] == "build"]
        context.requeue_stages(builders)
        state.findings += [f"{reasons[state.roles[i]]}. Check the work so far, and finish it." for i in builders]
    state.description = context.ticket.desc or ""


def _is_builder_next(context: StageContext) -> bool:
    return any(index != TEST_STAGE and context.kinds[index] == "build" for index in context.state.queue[:1])


def _run_stage(context: StageContext, index: int) -> list[str]:
    """Return the findings of the stage at `index`, and none if it passed."""
    if index == TEST_STAGE:
        return run_test_stage(context)
    if (stage := context.stages[index]).kind != "plan":
        return run_gate(context, stage) if stage.kind == "gate" else run_builder(context, stage)
    result, _ = context.run_agent(stage)
    context.record_step(stage, result, "planned")
    context.state.plans[stage.role.name] = result.text or ""
    return []


def _return_findings(context: StageContext, findings: list[str]) -> None:
    state, is_building = context.state, _is_builder_next(context)
    state.findings = findings
    for finding in findings:
        print_progress(f"- {finding[:400]}")
    builders = [] if is_building else _select_builders_for_findings(context)
    context.requeue_stages(builders)
    if state.retry_count >= _MAX_RETRIES or not (builders or is_building):
        suffix = f" after {state.retry_count} returns to the builder" if state.retry_count else ""
        details = " ".join(findings)[:MAX_QUOTED_LENGTH]
        raise TicketBlocked("checks-failed", f"{state.steps[-1].role} failed{suffix}: {details}")
    state.retry_count += 1


def _select_builders_for_findings(context: StageContext) -> list[int]:
    """Return the indexes of the finished builders whose files the findings name, or else of the first one."""
    state = context.state
    indexes = {state.roles[index]: index for index in context.list_finished_stages("build")}
    names = {token.strip("`'\",.()").partition(":")[0].rpartition("/")[2] for token in " ".join(state.findings).split()}
    roles = {role for role, paths in state.builder_paths.items() for path in paths if path.rpartition("/")[2] in names}
    return sorted(index for role, index in indexes.items() if role in roles) or sorted(indexes.values())[:1]

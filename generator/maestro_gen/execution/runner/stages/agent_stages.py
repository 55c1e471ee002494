"""Run a builder or a gate. Each function returns the stage's findings, and none if it passed."""

from maestro_gen.execution.jobs.launch import require_runtimes
from maestro_gen.execution.runner.enforcement.diff_checks import PathViolations
from maestro_gen.execution.runner.git.commits import PreCommitHookFailed
from maestro_gen.execution.runner.git.file_heuristics import SOURCE_FILE
from maestro_gen.execution.runner.progress import MAX_QUOTED_LENGTH, format_short_list
from maestro_gen.execution.runner.state import RunStopped, TicketBlocked
from maestro_gen.support.console import sanitize_line
from maestro_gen.support.diagnostics import OperationError

from .agent_job import parse_verdict, report_escalation
from .context import StageContext
from .routing import RoutedStage, route_stage

_MAX_ANSWER_LENGTH = 4_000  # characters of a builder's answer in a gate's brief
_MAX_GATE_ATTEMPTS = 2


def run_builder(context: StageContext, stage: RoutedStage) -> list[str]:
    """Run `stage`, again on a stronger tier whenever a floor refuses it, and commit its work."""
    stage, role = _apply_floor_areas(context, stage), stage.role.name
    while True:
        result, writes = context.run_agent(stage)
        refused = context.checker.find_refused_writes(stage.target.tier, context.tree, result, writes.changed_paths)
        denials = [f"(The client refused: {call[:200]})" for call in result.denied_calls[:20]]
        context.state.answers[role] = "\n".join([(result.text or "").strip()[:_MAX_ANSWER_LENGTH], *denials])
        if not refused and not writes.violations:
            break
        context.record_step(stage, result, "refused")
        context.state.add_floor_areas(role, refused.floor_areas)
        if not refused or not writes.violations.has_only_floors:
            raise writes.create_error(role, stage.target.tier)
        stage = _escalate_builder(context, stage, refused)

    context.record_step(stage, result, "built" if writes.changed_paths else "no change")
    context.tree.run_git("add", "--all")
    context.check_submodules_clean()
    if no_change_error := context.find_no_change_error(role):
        raise no_change_error
    try:
        _commit_as_builder(context, role, stage.target.tier)
    except PreCommitHookFailed as error:
        return [str(error)]
    return []


def _commit_as_builder(context: StageContext, role: str, tier: str | None) -> None:
    """Track the commit as a writer on `tier`, so that the same floors apply to the changes of git hooks."""
    writer = context.tracker.start_writer(role, True, tier)
    try:
        context.commit_changes(role)
        hook_paths = context.tree.list_changed_paths(writer.snapshot, "HEAD")
        if paths := format_short_list(context.tracker.find_forbidden_paths(writer, hook_paths)):
            raise RunStopped("git-hook-changed-board", f"a commit hook changes {paths}; exclude the board from it")
        context.state.head = context.tree.get_head()
    finally:
        if (writes := context.tracker.finish_writer(writer)).violations:
            raise writes.create_error(f"{role}'s commit hook", tier)


def _apply_floor_areas(context: StageContext, stage: RoutedStage) -> RoutedStage:
    """Route `stage` again, with the floor of every area that has refused it."""
    floors = context.checker.get_floors(context.state.floor_areas.get(stage.role.name, []))
    stage = route_stage(context.policy, stage.role, None, context.ticket, floors)
    require_runtimes(context.policy.root, [stage.target.runtime])
    return stage


def _escalate_builder(context: StageContext, stage: RoutedStage, refused: PathViolations) -> RoutedStage:
    """Return `stage` on a tier that may write the paths in `refused`, or raise TicketBlocked if there is none."""
    reason = f"{stage.role.name} could not change {refused}"
    if not refused.has_only_floors:
        answer = context.state.answers[stage.role.name][:MAX_QUOTED_LENGTH]
        raise TicketBlocked("forbidden-change", f"{reason}. It said: {answer}")
    try:
        new_stage = _apply_floor_areas(context, stage)
    except OperationError as error:
        raise TicketBlocked("forbidden-change", f"{reason}: {error.diagnostics[0].message}") from None
    if new_stage.target == stage.target:
        raise TicketBlocked("forbidden-change", f"{reason}, and no allowed tier meets that floor")
    context.state.findings.append(report_escalation(stage, new_stage, refused))
    return new_stage


def run_gate(context: StageContext, stage: RoutedStage) -> list[str]:
    role = stage.role.name
    for _ in range(_MAX_GATE_ATTEMPTS):
        result, writes = context.run_agent(stage)
        tracked, test_outputs = set(context.tree.list_tracked_paths()), context.state.test_outputs
        # A gate that edited the code has reviewed different code. Test output is not an edit.
        for path in writes.changed_paths:
            if path in tracked or (SOURCE_FILE.search(path) and sanitize_line(path) not in test_outputs):
                context.record_step(stage, result, "void")
                raise TicketBlocked("forbidden-change", f"{role} changed {path}, which a gate may not; that was undone")
        verdict = parse_verdict(result.text or "")
        context.record_step(stage, result, verdict.verdict if verdict else "no verdict")
        if verdict and verdict.verdict == "pass":
            context.check_submodules_clean()
            return []
        if verdict:
            return verdict.findings or [f"{role} failed the change, and gave no finding."]
    raise TicketBlocked("missing-verdict", f"{role} gave no valid verdict in {_MAX_GATE_ATTEMPTS} attempts")

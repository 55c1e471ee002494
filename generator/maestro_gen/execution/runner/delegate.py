"""`maestro delegate`: run one job in the user's checkout, check its changes, and leave them uncommitted."""

import os
import time
from contextlib import suppress
from pathlib import PurePosixPath
from tempfile import mkdtemp

import msgspec

from maestro_gen.compiler.policy.model import Policy
from maestro_gen.compiler.regen.generate import regenerate_project
from maestro_gen.execution.jobs.costs import CostBudget, JobCost
from maestro_gen.execution.jobs.launch import require_runtimes
from maestro_gen.execution.jobs.model import JobResult
from maestro_gen.execution.jobs.process import get_log_path
from maestro_gen.execution.jobs.reports import JobReport, write_report
from maestro_gen.portable.rules.write_access import LOCK_PATH
from maestro_gen.support.console import sanitize_line
from maestro_gen.support.diagnostics import Diagnostic, MaestroError
from maestro_gen.support.filesystem.disk_view import ensure_local_directory

from .enforcement.attribution import ChangeMonitor
from .enforcement.diff_checks import DiffChecker, PathViolations, find_loosening_changes
from .git.working_tree import WorkingTree
from .stages.agent_job import build_job, parse_verdict, report_escalation, run_job
from .stages.brief import render_brief
from .stages.routing import RoutedStage, get_test_command, route_stage


class DelegateResult(msgspec.Struct):
    stage: RoutedStage
    job_result: JobResult
    changed_paths: list[str]
    cost: JobCost
    diagnostic: Diagnostic | None = None
    refused: PathViolations = msgspec.field(default_factory=PathViolations)


def delegate_task(policy: Policy, stage: RoutedStage, task: str, model: str | None) -> DelegateResult:
    """Run `task`, again on a stronger tier whenever a floor refuses it. `model` is the value of --model."""
    require_runtimes(policy.root, [stage.target.runtime])
    tree = WorkingTree(policy.root)
    checker = DiffChecker(policy.rules, tree, tree.resolve_commit("HEAD"))
    result, areas = _run_attempt(policy, checker, stage, task, []), list[str]()
    while result.refused and result.refused.has_only_floors:
        areas += result.refused.floor_areas
        stage, previous = route_stage(policy, stage.role, model, None, checker.get_floors(areas)), result
        if stage.target == previous.stage.target:
            break
        require_runtimes(policy.root, [stage.target.runtime])
        result = _run_attempt(policy, checker, stage, task, [report_escalation(previous.stage, stage, result.refused)])
        result.changed_paths = sorted({*previous.changed_paths, *result.changed_paths})
        result.cost += previous.cost
    job_name = sanitize_line(f"delegate to {stage.role.name}: {task[:80]}")
    # The loop's notes may be tracked, and the diagnostic's description may quote the client or the agent.
    errors = [f"it failed; {result.diagnostic.fix}"] if result.diagnostic else []
    write_report(policy.root, JobReport(job_name, "failed" if errors else "ok", errors))
    return result


def _run_attempt(
    policy: Policy, checker: DiffChecker, stage: RoutedStage, task: str, findings: list[str]
) -> DelegateResult:
    root, tier, job_result = policy.root, stage.target.tier, JobResult()
    tree, test_cmd = WorkingTree(root), get_test_command(policy, None, stage.role)
    log_directory = mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=ensure_local_directory(root, "delegated"))
    job = build_job(policy, stage, render_brief(policy, stage, task, test_cmd, findings), root, log_directory, test_cmd)
    monitor = ChangeMonitor(tree, log_directory, job_result, lambda path: bool(checker.find_violations(None, [path])))
    with monitor:
        old_snapshot, ignored = tree.create_snapshot(), set(tree.list_ignored_paths())
        try:
            run_job(policy, CostBudget(root, policy.config.prices), job, job_result)
        except KeyboardInterrupt:
            job_result.error = "it was interrupted"

    new_snapshot = tree.create_snapshot()
    checker.loosened = find_loosening_changes(policy, tree, old_snapshot, new_snapshot)
    all_paths = [p for p in tree.list_changed_paths(old_snapshot, new_snapshot) if not _is_exempt(tree, p, ignored)]
    attribution = monitor.attribute_changes(all_paths)
    reverted, errors = checker.find_violations(tier, attribution.proven), []
    job_paths = sorted({*attribution.proven, *attribution.shared, *attribution.possible}.difference(reverted))
    cost = JobCost.from_amount(job_result.cost, job_result.usage)
    result = DelegateResult(stage, job_result, list(map(sanitize_line, job_paths)), cost)
    if reverted:
        patch_path = os.path.relpath(tree.revert_paths(old_snapshot, list(reverted), log_directory), root)
        errors.append(f"it changed {reverted}, which was undone and is kept in {patch_path}")
        if reverted.keys() & checker.loosened and f"{tree.prefix}{LOCK_PATH}" in all_paths:
            with suppress(MaestroError):  # the job also ran `regen`; if this one fails, `check` reports why
                regenerate_project(root)
    if shared := checker.find_violations(tier, attribution.shared):
        errors.append(f"it wrote {shared}, which was left as it is, since it may also hold somebody else's work")
    if possible := checker.find_violations(tier, attribution.possible):
        errors.append(f"{possible} changed while one of its commands ran, by it or by somebody else")
    if errors:
        fix = "make that change yourself if you want it" if checker.loosened else "a floor needs a stronger --model"
        if shared or possible:
            fix = f"inspect those files, which were not reverted; {fix}"
        if tree.resolve_commit("HEAD") != monitor.start_commit:
            fix = f"a new commit may contain that change, so look at `git log`; {fix}"
        description = f"on {tier or 'an unranked model'}, {'; '.join(errors)}"
        result.diagnostic = Diagnostic("forbidden-change", stage.role.name, None, description, fix)
        return result
    if stage.kind == "build" and not job_result.error:
        result.refused = checker.find_refused_writes(tier, tree, job_result, result.changed_paths)
    if failure := _find_failure(result, all_paths):
        fix = f"see {os.path.relpath(get_log_path(log_directory), root)}"
        result.diagnostic = Diagnostic(failure[0], stage.role.name, None, sanitize_line(failure[1]), fix)
    return result


def _is_exempt(tree: WorkingTree, path: str, ignored: set[str]) -> bool:
    """Return whether `path` was in `ignored` before a change to .gitignore, or is this process's redirected output."""
    if path in ignored or any(f"{parent}/" in ignored for parent in PurePosixPath(path).parents):
        return True
    file = f"{tree.root}/{path}"
    return os.path.exists(file) and any(os.path.samestat(os.stat(file), os.fstat(stream)) for stream in (1, 2))


def _find_failure(result: DelegateResult, all_paths: list[str]) -> tuple[str, str] | None:
    """Return a diagnostic code and description. `all_paths` changed during the job, by any process."""
    stage, job = result.stage, result.job_result
    if job.error:
        return "job-failed", job.error
    if result.refused:
        return "forbidden-change", f"it could not change {result.refused}"
    if stage.kind == "build":
        if job.denied_calls and not result.changed_paths:  # a client exits 0 after it has refused a call
            return "no-change", f"{stage.target.runtime} refused `{job.denied_calls[0]}`, and nothing was changed"
    elif paths := all_paths if stage.kind == "gate" else result.changed_paths:
        return "stale-answer", f"{paths[0]} changed while it ran, so its answer may not hold; that was not reverted"
    elif stage.kind == "gate":
        if not (verdict := parse_verdict(job.text or "")):
            return "missing-verdict", "it gave no valid verdict"
        if verdict.verdict == "fail":
            return "checks-failed", "it failed the change"
    return None

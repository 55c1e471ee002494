"""Run one stage as one agent process, and parse a gate's verdict."""

import json
from typing import Any, Literal

import msgspec

from maestro_gen.compiler.policy.model import Policy
from maestro_gen.execution.jobs.costs import CostBudget
from maestro_gen.execution.jobs.launch import launch_job
from maestro_gen.execution.jobs.model import JobResult, JobSpec
from maestro_gen.execution.jobs.records import TokenUsage
from maestro_gen.execution.runner.enforcement.diff_checks import PathViolations
from maestro_gen.execution.runner.progress import print_progress, show_activity
from maestro_gen.portable.common.policy_rules import PolicyRules
from maestro_gen.support.formats import markdown

from .routing import RoutedStage

_VERDICT_SCHEMA = {
    "type": "object",
    "properties": {
        "verdict": {"type": "string", "enum": ["pass", "fail"]},
        "findings": {"type": "array", "items": {"type": "string"}},
    },
    "required": ["verdict", "findings"],
    "additionalProperties": False,
}


class GateVerdict(msgspec.Struct, frozen=True):
    verdict: Literal["pass", "fail"]
    findings: list[str]


def parse_verdict(answer: str) -> GateVerdict | None:
    """Parse the whole `answer`, or the code block that ends it. A verdict inside prose does not count."""
    fences = [token.content for token in markdown.parse_blocks(answer)[-1:] if token.type == "fence"]
    try:
        data = json.loads(fences[0] if fences else answer, object_pairs_hook=_reject_duplicate_keys)
        return msgspec.json.decode(json.dumps(data), type=GateVerdict)
    except ValueError, RecursionError, msgspec.DecodeError:
        return None


def _reject_duplicate_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(dict(pairs)) < len(pairs):
        raise ValueError("duplicate key")
    return dict(pairs)


def build_job(policy: Policy, stage: RoutedStage, prompt: str, cwd: str, log_dir: str, test_cmd: str | None) -> JobSpec:
    settings, is_builder = policy.config.run, stage.kind == "build"
    return JobSpec(
        role=stage.role.name,
        target=stage.target,
        instructions=stage.role.prompt,
        prompt=prompt,
        cwd=cwd,
        scratch_directory=log_dir,
        timeout=settings.timeout_seconds,
        access="build" if is_builder else "read",
        test_cmd=test_cmd,
        schema=_VERDICT_SCHEMA if stage.kind == "gate" else None,
        role_fields=stage.role.extra_fields,
        arguments=getattr(settings.builder_args, stage.target.runtime) if is_builder else [],
    )


def run_job(policy: Policy, budget: CostBudget, job: JobSpec, result: JobResult, ticket_id: str | None = None) -> None:
    """Run `job`, updating `result` as its output arrives."""
    rules = PolicyRules(policy.config.compile_policy(job.target.runtime))  # ranks the model ids of this runtime
    with show_activity(f"{job.role} on {job.target}") as on_activity:
        launch_job(budget, rules, job, "run" if ticket_id else "delegate", ticket_id, on_activity, result)
    for call in result.denied_calls:
        print_progress(f"- refused by {job.target.runtime}: {call}")


def sum_token_usage(result: JobResult) -> TokenUsage:
    return TokenUsage(*map(sum, zip(*map(msgspec.structs.astuple, result.usage.values()), strict=True)))


def report_escalation(old_stage: RoutedStage, new_stage: RoutedStage, refused: PathViolations) -> str:
    """Print that a builder reruns on a floor's tier, and return the finding that tells the builder why."""
    reason = f"On {old_stage.target.tier or 'an unranked model'}, {old_stage.role.name} could not change {refused}"
    print_progress(f"- {reason}, so it runs again on {new_stage.target.tier}")
    return f"{reason}. You meet that floor: check the work so far, and finish it."


def format_stage_usage(stage: RoutedStage, result: JobResult) -> dict[str, Any]:
    return stage.to_json() | {"seconds": result.seconds, "tokens": msgspec.to_builtins(sum_token_usage(result))}

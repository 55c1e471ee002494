import sys
from typing import Annotated

from typer import Argument, Exit, Option

from maestro_gen.support import console, layout
from maestro_gen.support.diagnostics import Diagnostic, InputError
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.filesystem.operating_system import require_posix
lazy from maestro_gen.compiler.policy.loader import load_policy
lazy from maestro_gen.execution.jobs.process import install_stop_handlers
lazy from maestro_gen.execution.runner import progress, tables
lazy from maestro_gen.execution.runner.delegate import delegate_task
lazy from maestro_gen.execution.runner.stages import agent_job, routing

from .options import JsonOption


def handle_delegate(
    prompt: Annotated[str, Argument(metavar="PROMPT", help="The task, or - to read it from standard input.")],
    role: Annotated[str | None, Option(metavar="R", help="A role's name or code.")] = None,
    model: Annotated[str | None, Option(metavar="M", help="A tier, or a model id that ranks as one.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show where it would run, and why.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Run one job where the policy routes it. The job works in this checkout."""
    if not dry_run:
        require_posix("maestro delegate")
    policy = load_policy(DiskView(layout.require_project_root()))
    delegated_role, named_model = routing.get_delegated_role(policy, role), routing.validate_model_option(policy, model)
    stage = routing.route_stage(policy, delegated_role, named_model)
    task = sys.stdin.buffer.read().decode("utf-8-sig", "replace") if prompt == "-" else prompt
    if not task.strip():
        raise InputError(Diagnostic("empty-value", "PROMPT", None, "is empty", "describe the task"))
    if dry_run:
        if as_json:
            console.print_json(stage.to_json())
        else:
            tables.print_stages([stage])
        return

    install_stop_handlers()
    result = delegate_task(policy, stage, task, named_model)
    reply, cost = result.job_result, result.cost
    if as_json:
        fields = {
            "ok": not result.diagnostic,
            "answer": reply.text,
            "changed": result.changed_paths,
            "cost": cost.known_usd,
        }
        console.print_json(agent_job.format_stage_usage(result.stage, reply) | fields)
    else:
        print(reply.text or "")
        file_count = console.format_count(len(result.changed_paths), "file")
        progress.print_progress(f"{file_count} changed in {reply.seconds:,.1f} s; cost: {cost}")
    if result.diagnostic:
        console.print_diagnostics([result.diagnostic])
        raise Exit(1)

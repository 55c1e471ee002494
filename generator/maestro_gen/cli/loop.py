import time
from typing import Annotated, Literal

import msgspec
from typer import Context, Option, Typer

from maestro_gen.support import console, layout
from maestro_gen.support.diagnostics import Diagnostic, OperationError
from maestro_gen.support.filesystem.operating_system import require_posix
lazy from maestro_gen.execution.jobs.process import install_stop_handlers
lazy from maestro_gen.execution.jobs.reports import LOOP_DIRECTORY
lazy from maestro_gen.execution.loop import formatting, schedulers
lazy from maestro_gen.execution.loop.cycle import get_status, run_cycle
lazy from maestro_gen.execution.loop.ledger import format_timestamp
lazy from maestro_gen.execution.loop.timer import parse_interval

from .options import JsonOption

app = Typer()


@app.callback(invoke_without_command=True)
def handle_loop(
    context: Context,
    no_judge: Annotated[bool, Option("--no-judge", help="Stop after the verdict.")] = False,
    retry: Annotated[bool, Option("--retry", help="Skip the back-off after a failed pass.")] = False,
    timestamp: Annotated[bool, Option("--timestamp", help="Prefix the output with the time, for a log.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Collect job reports, and judge them if a trigger fires. Only the judgement calls a model."""
    if name := context.invoked_subcommand:
        if no_judge or retry or timestamp or as_json:
            context.fail(f"an option before `{name}` has no effect; `maestro loop {name} --help` lists its own.")
        return
    install_stop_handlers()
    cycle = run_cycle(layout.require_project_root(), may_judge=not no_judge, back_off=not retry)
    console.print_diagnostics(cycle.harvest.rejected)
    judgement = cycle.judgement
    if as_json:
        fields = {"harvested": cycle.harvest.filed, "verdict": msgspec.to_builtins(cycle.verdict)}
        fields["judged"] = bool(judgement and judgement.ok)
        optional = {"locked": cycle.locked, "held": cycle.deferral_reason, "rejected": len(cycle.harvest.rejected)}
        console.print_json(fields | {key: value for key, value in optional.items() if value})
    else:
        print((f"{format_timestamp(time.time())} " if timestamp else "") + formatting.format_cycle(cycle))
    if judgement and not judgement.ok:
        description = f"the judgement pass changed nothing: {judgement.summary}"
        fix = "remove that cause, then run `maestro loop --retry`"
        raise OperationError(Diagnostic("judgement-failed", LOOP_DIRECTORY, None, description, fix))


@app.command("status")
def handle_loop_status(as_json: JsonOption = False) -> None:
    """Show the queue, the progress toward each trigger and the last pass."""
    print_status = console.print_json if as_json else formatting.print_status
    print_status(get_status(layout.require_project_root()))


@app.command("install")
def handle_loop_install(
    every: Annotated[str, Option(metavar="TIME", help="From 1m to 1d.")] = "10m",
    scheduler: Annotated[
        Literal["systemd", "launchd", "cron"] | None, Option(help="Default: the one that this machine uses.")
    ] = None,
    print_only: Annotated[bool, Option("--print", help="Show the timer, and install nothing.")] = False,
) -> None:
    """Install a system timer that runs the loop at intervals."""
    require_posix("maestro loop install")
    timer = schedulers.build_timer(layout.require_project_root(), parse_interval(every))
    scheduler_name = scheduler or schedulers.detect_scheduler()
    if print_only:
        files = schedulers.render_timer_files(timer, scheduler_name)
        print("\n".join(f"# {path}\n{text}" if len(files) > 1 else text for path, text in files.items()), end="")
        return
    for location in schedulers.install_timer(timer, scheduler_name):
        print(f"wrote {location}")
    print(f"{scheduler_name} runs a cycle every {every}, and logs to {schedulers.LOG}.")
    print("A timer sees none of this shell's variables, so the client must be signed in without them.")


@app.command("uninstall")
def handle_loop_uninstall() -> None:
    """Remove this checkout's timer."""
    require_posix("maestro loop uninstall")
    locations = schedulers.uninstall_timer(layout.require_project_root())
    print("\n".join(f"removed the timer in {location}" for location in locations) or "No timer is installed.")

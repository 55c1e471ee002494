import os
from functools import partial

from typer import Exit

from maestro_gen.support import console, layout
lazy from maestro_gen.compiler.regen.command import print_approval_notes, print_outcome
lazy from maestro_gen.management.fleet.projects import run_update_job
lazy from maestro_gen.management.scaffold.shared_fetch import open_fetcher
lazy from maestro_gen.management.scaffold.update import update_project

from .options import AllProjectsOption, ForceOption, JsonOption, SourceOption
lazy from .fleet_report import run_fleet_job


def handle_update(
    source: SourceOption = None,
    force: ForceOption = False,
    directory: AllProjectsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Merge this version's template, refresh the copy of the shared policy, then regen."""
    if directory is not None:
        os.environ.setdefault("GIT_TERMINAL_PROMPT", "0")  # several projects would prompt at once
        with open_fetcher() as fetcher:
            raise Exit(run_fleet_job(directory, partial(run_update_job, source, force, fetcher), as_json))

    result = update_project(layout.require_project_root(), source, force)
    if as_json:
        console.print_diagnostics(result.outcome.plan.warnings)
        lists = {"merged": result.merged_paths, "saved": result.outcome.backup_paths, "notes": result.notes}
        console.print_json({"changed": result.has_changes, **lists, "summary": result.summary or None})
        return
    for path in result.merged_paths:
        print(f"merged {path}")
    print_outcome(result.outcome)
    print_approval_notes(result.outcome)
    for note in result.notes:
        print(note)
    if result.summary and result.has_changes:
        print(f"\n{result.summary}")

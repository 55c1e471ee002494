import os
from typing import Annotated

from typer import Exit, Option

from maestro_gen.support import console, layout
from maestro_gen.support.diagnostics import Diagnostic, InputError
lazy from maestro_gen.management.check import project_check
lazy from maestro_gen.management.check.ref_comparison import RefComparison, compare_with_ref
lazy from maestro_gen.management.fleet.projects import run_check_job

from .options import AllProjectsOption, JsonOption
lazy from .fleet_report import run_fleet_job


def handle_check(
    against: Annotated[
        str | None,
        Option(metavar="REF", help="Also list what the policy loosens and tightens since REF. Exit 1 if it loosens."),
    ] = None,
    directory: AllProjectsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Validate the whole policy, for CI. Covers the sources, drift, mechanisms, the board and saved workflows."""
    if directory is not None:
        if against is not None:
            fix = "run it in that project, without --all"
            raise InputError(Diagnostic("conflicting-options", "--against", None, "compares one project", fix))
        raise Exit(run_fleet_job(directory, run_check_job, as_json))

    root = layout.find_enclosing_root() or os.getcwd()
    diagnostics, exit_code = project_check.check_project(root)
    comparison = None
    if against is not None:
        with diagnostics:
            comparison = compare_with_ref(root, against)
        exit_code = (exit_code or int(bool(comparison.loosens))) if comparison else InputError.exit_code
    project_check.print_github_annotations(diagnostics + (comparison.diagnostics if comparison else []), root, as_json)
    extra_fields = {"ok": not exit_code, "against": comparison.to_json()} if comparison else {}
    console.print_check_result(diagnostics, as_json, project_check.POLICY_VALID_MESSAGE, **extra_fields)
    if comparison and not as_json:
        _print_comparison(comparison)
    raise Exit(exit_code)


def _print_comparison(comparison: RefComparison) -> None:
    """Print `comparison` as Markdown, for a pull request."""
    ending = ":" if comparison.loosens else " nothing."
    print(f"\nSince {comparison.ref} ({comparison.base[:7]}), the policy loosens{ending}")
    for difference in comparison.loosens:
        print(f"- {console.sanitize_line(difference.message)}")
    if comparison.tightens:
        print("\nIt tightens:")
    for difference in comparison.tightens:
        print(f"- {console.sanitize_line(difference.message)}")

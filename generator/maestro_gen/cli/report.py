import sys
from typing import Annotated

from typer import Option

from maestro_gen.portable.common.system import relpath
from maestro_gen.support import console, layout
from maestro_gen.support.diagnostics import Diagnostic, InputError
lazy from maestro_gen.execution.jobs import reports

from .options import JsonOption, RepeatedValues


def handle_report(
    job: Annotated[str | None, Option(metavar="NAME", help="The job. Without it, JSON is read from stdin.")] = None,
    status: Annotated[str | None, Option(metavar="ok|failed", help="Default: ok.")] = None,
    error: Annotated[RepeatedValues, Option(metavar="TEXT", help="May be repeated.")] = None,
    update: Annotated[RepeatedValues, Option(metavar="KEY=VALUE", help="May be repeated.")] = None,
    unresolved: Annotated[RepeatedValues, Option(metavar="TEXT", help="May be repeated.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Submit a job's report to the loop."""
    root = layout.require_project_root()
    if job is not None:
        report = reports.build_report_from_flags(job, status, error or [], update or [], unresolved or [])
    elif status or error or update or unresolved or sys.stdin.isatty() or not (data := sys.stdin.buffer.read()):
        fix = "name the job, or pipe the whole report in as JSON"
        raise InputError(Diagnostic("missing-option", "--job", None, "is missing", fix))
    else:
        report = reports.parse_report(reports.decode_report("stdin", data))
    path = relpath(reports.write_report(root, report), root)
    if as_json:
        console.print_json({"path": path})
    else:
        print(path)

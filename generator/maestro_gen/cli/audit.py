from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

from typer import Exit, Option

from maestro_gen.support.diagnostics import Diagnostic, InputError
lazy from maestro_gen.audit.reports.command import run_audit

from .options import JsonOption, reject_empty

_GroupKey = Literal["tier", "role", "ticket", "client", "day", "model", "project"]
_Path = str | None


def handle_audit(
    since: Annotated[
        str | None, Option(metavar="DATE", help="Exclude earlier work: 2026-09-14, 2026-09-14T09:30 or 7d.")
    ] = None,
    check: Annotated[bool, Option("--check", help="Exit 1 if there is a violation.")] = False,
    all_projects: Annotated[bool, Option("--all", help="Include every project in this machine's transcripts.")] = False,
    by: Annotated[_GroupKey | None, Option(help="Show only this table, with all of its rows.")] = None,
    html: Annotated[_Path, Option(metavar="FILE", callback=reject_empty, help="Also write a page with charts.")] = None,
    csv: Annotated[_Path, Option(metavar="FILE", callback=reject_empty, help="Also write one row per agent.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Report agent costs and policy violations."""
    start_time = None if since is None else _parse_since(since)
    report = run_audit(start_time, everywhere=all_projects, by=by, html=html, csv=csv, as_json=as_json)
    if check and report.violations:
        raise Exit(1)


def _parse_since(text: str) -> datetime:
    """Parse the value of --since. A date or time without a zone is local."""
    try:
        if text.endswith("d") and text[:-1].isdigit():
            return datetime.now(UTC) - timedelta(days=int(text[:-1]))
        return datetime.fromisoformat(text).astimezone(UTC)
    except ValueError, OverflowError:
        fix = "write 2026-09-14, 2026-09-14T09:30, or 7d for the last seven days"
        raise InputError(Diagnostic("invalid-option-value", "--since", None, f"{text!r} is not a date", fix)) from None

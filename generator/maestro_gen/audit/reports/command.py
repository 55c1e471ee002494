"""`maestro audit`, without its argument parsing."""

import os
import sys
from datetime import datetime
from pathlib import Path

from maestro_gen.audit.evaluation.model import AuditResult
from maestro_gen.audit.evaluation.pipeline import collect_audit
from maestro_gen.support import console
from maestro_gen.support.diagnostics import Diagnostic, InputError
from maestro_gen.support.filesystem import atomic

from . import exports, terminal


def run_audit(
    since: datetime | None = None,
    *,
    everywhere: bool = False,
    by: str | None = None,
    html: str | None = None,
    csv: str | None = None,
    as_json: bool = False,
) -> AuditResult:
    audit = collect_audit(since, terminal.track_progress, all_projects=everywhere)
    console.print_diagnostics(audit.warnings)
    if html is not None:
        _save_report(html, exports.render_html(audit))
    if csv is not None:
        _save_report(csv, exports.render_csv(audit))
    if as_json:
        sys.stdout.write(exports.render_json(audit).decode())
    else:
        terminal.print_audit(audit, by)
    return audit


def _save_report(path: str, content: bytes) -> None:
    if path == "-":
        fix = "name a file, or use --json for a pipe"
        raise InputError(Diagnostic("invalid-report-path", path, None, "is not a file name", fix))
    real_path = os.path.realpath(path)
    try:
        if os.path.isfile(real_path) and os.access(real_path, os.W_OK):
            atomic.write_file(real_path, content, os.stat(real_path).st_mode)
        elif not os.path.exists(path) and os.path.isdir(os.path.dirname(real_path)):
            atomic.write_file(real_path, content)
        else:  # a pipe or device can't be replaced; any other path fails here with the reason
            Path(path).write_bytes(content)
    except OSError as error:
        description = f"can't be written ({error.strerror})"
        raise InputError(Diagnostic("unwritable-report", path, None, description, "name another file")) from None

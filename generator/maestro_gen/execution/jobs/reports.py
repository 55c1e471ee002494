"""Parse and store job reports. `run`, `delegate` and `report` write them; `loop` collects them."""

import json
import os
import time
from typing import Any, Literal

import msgspec

from maestro_gen.compiler.sources.json_document import JsonDocument
from maestro_gen.support import client_registry, limits
from maestro_gen.support.diagnostics import Diagnostic, DiagnosticList, InputError
from maestro_gen.support.filesystem import atomic
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.layout import LOCAL_DIRECTORY

LOOP_DIRECTORY = "maestro/loop"


class JobReport(msgspec.Struct, frozen=True):
    job: str
    status: Literal["ok", "failed"] = "ok"
    errors: list[str] = []
    updates: dict[str, Any] = {}
    unresolved: list[str] = []


def decode_report(path: str, data: bytes) -> JsonDocument:
    """Decode `data` as UTF-8, with or without a BOM, or as UTF-16, which PowerShell writes."""
    try:
        return JsonDocument(path, data.decode(json.detect_encoding(data)))
    except UnicodeDecodeError:
        raise InputError(Diagnostic("invalid-encoding", path, None, "is not UTF-8 text", "save it as UTF-8")) from None


def parse_report(document: JsonDocument) -> JobReport:
    fields = document.validate_value(JobReport, document.data, quiet=True)
    if fields is not msgspec.UNSET and not fields["job"].strip():
        document.add_diagnostic("empty-value", ("job",), "is empty", "name the job")
    document.diagnostics.raise_if_errors()
    return msgspec.convert(fields, JobReport)


def build_report_from_flags(
    job: str, status: str | None, errors: list[str], updates: list[str], unresolved: list[str]
) -> JobReport:
    pairs = [update.partition("=") for update in updates]
    fields = {"job": job, "status": status, "errors": errors, "unresolved": unresolved}
    text = json.dumps(fields | {"updates": {key.strip(): value for key, _, value in pairs}}, ensure_ascii=False)
    diagnostics = DiagnosticList(
        Diagnostic("invalid-option-value", "--update", None, f'can\'t be "{key}{sign}{value}"', "write KEY=VALUE")
        for key, sign, value in pairs
        if not (sign and key.strip())
    )
    with diagnostics:
        report = parse_report(JsonDocument("report", os.fsencode(text).decode(errors="replace")))
    diagnostics.raise_if_errors()
    return report


def ensure_loop_directory(root: str, *subdirectories: str) -> str:
    """Create `subdirectories` under LOOP_DIRECTORY, which git ignores, and return the absolute path."""
    disk = DiskView(root)
    path = disk.get_absolute_path("/".join((LOOP_DIRECTORY, *subdirectories)))
    os.makedirs(path, exist_ok=True)
    if not disk.stat_path(f"{LOOP_DIRECTORY}/.gitignore").mode:
        atomic.write_file(disk.get_absolute_path(f"{LOOP_DIRECTORY}/.gitignore"), b"*\n")
    return path


def write_report(root: str, report: JobReport) -> str:
    """Write `report` and return its path. File names sort by time, which is the order in which the loop reads them."""
    # A ticket's or an agent's worktree has no loop of its own, and will be removed.
    checkout = root.partition(f"/{LOCAL_DIRECTORY}/")[0]
    for spec in client_registry.list_targets():
        parent, _, worktree_path = checkout.partition(f"/{spec.config_directory}/worktrees/")
        checkout = os.path.join(parent, worktree_path.partition("/")[2]).rstrip("/")
    path = f"{ensure_loop_directory(checkout, 'pending')}/{time.time_ns()}-{os.urandom(4).hex()}.json"
    text = msgspec.json.encode(report)
    if len(text) >= limits.MAX_PAGE_BYTES:
        raise InputError(Diagnostic("file-too-large", "report", None, "exceeds the limit of 1 MiB", "shorten it"))
    atomic.write_file(path, text + b"\n")
    return path

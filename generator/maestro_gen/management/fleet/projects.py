"""Find the projects under a directory, and run one job in each. A failure in one project stops no other."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress

import msgspec

from maestro_gen.compiler.sources.shared_copy import try_read_copy_record
from maestro_gen.compiler.writer.lock import read_locks
from maestro_gen.portable.common.system import realpath
from maestro_gen.portable.rules.write_access import LOCK_PATH
from maestro_gen.support.console import format_count
from maestro_gen.support.diagnostics import Diagnostic, InputError, MaestroError, OperationError, suggest_os_error_fix
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.layout import CONFIG_PATH
lazy from maestro_gen.management.check.project_check import check_project
lazy from maestro_gen.management.scaffold.shared_fetch import RepositoryFetcher
lazy from maestro_gen.management.scaffold.update import update_project

from .workers import run_in_worker_processes


class ProjectResult(msgspec.Struct, frozen=True):
    exit_code: int
    label: str
    diagnostics: list[Diagnostic] = []
    summary: str = ""


class ProjectRow(msgspec.Struct, frozen=True):
    root: str
    version: str | None  # of the maestro that generated the project
    shared_commit: str | None  # of the policy that it extends
    result: ProjectResult

    def to_json(self) -> dict[str, object]:
        return {
            "version": self.version,
            "shared": self.shared_commit,
            "ok": not self.result.exit_code,
            "result": self.result.label,
            "problems": [diagnostic.to_json() for diagnostic in self.result.diagnostics],
            "summary": self.result.summary or None,
        }


type ProjectJob = Callable[[str], ProjectResult]


def find_projects(directory: str) -> list[str]:
    """List project roots under `directory`. Skips installed dependencies, and hidden directories such as worktrees."""
    roots = []
    for parent, children, file_names in os.walk(realpath(directory)):
        if "maestro" in children and any(os.path.lexists(f"{parent}/{path}") for path in (CONFIG_PATH, LOCK_PATH)):
            roots.append(realpath(parent))
            children.remove("maestro")
        is_virtualenv = "pyvenv.cfg" in file_names
        children[:] = [name for name in children if name[0] != "." and name != "node_modules" and not is_virtualenv]
    if not roots:
        fix = "name a directory that contains projects"
        raise InputError(Diagnostic("no-projects-found", directory, None, f"contains no {CONFIG_PATH}", fix))
    return sorted(roots)


def run_in_projects(roots: list[str], job: ProjectJob) -> Iterator[ProjectRow]:
    """Yield a row for each root, in order of completion."""
    killed = _build_failure("worker-killed", ".", "the process for it was killed", "rerun the command in this project")
    for root, row in run_in_worker_processes(roots, lambda root: _build_row(root, _run_job(job, root))):
        yield row or _build_row(root, killed)


def _run_job(job: ProjectJob, root: str) -> ProjectResult:
    try:
        return job(root)
    except MaestroError as error:
        return ProjectResult(error.exit_code, "failed", list(error.diagnostics))
    except OSError as error:
        path, description = error.filename or ".", error.strerror or str(error)
        return _build_failure("os-error", path, description, suggest_os_error_fix(error))
    except Exception as error:  # a bug that only this project triggers
        fix = "run the command in this project for a traceback"
        return _build_failure("internal-error", ".", f"maestro crashed ({error!r})", fix)


def _build_failure(code: str, path: str, description: str, fix: str) -> ProjectResult:
    return ProjectResult(OperationError.exit_code, "failed", [Diagnostic(code, path, None, description, fix)])


def _build_row(root: str, result: ProjectResult) -> ProjectRow:
    disk, version, record = DiskView(root), None, None
    with suppress(InputError, OSError):
        record = try_read_copy_record(disk)
        version = next((lock.maestro for lock in read_locks(disk)), None)
    return ProjectRow(root, version, record.commit if record else None, result)


def run_check_job(root: str) -> ProjectResult:
    diagnostics, exit_code = check_project(root)
    ok_label = f"ok, {format_count(len(diagnostics), 'warning')}" if diagnostics else "ok"
    label = format_count(len(diagnostics.errors), "error") if exit_code else ok_label
    return ProjectResult(exit_code, label, list(diagnostics))


def run_update_job(source: str | None, force: bool, fetcher: RepositoryFetcher, root: str) -> ProjectResult:
    result = update_project(root, source, force, fetcher)
    if not result.has_changes:
        return ProjectResult(0, "up to date", result.outcome.plan.warnings, "\n".join(result.notes))
    lines = [*result.notes, *(f"saved your version as {path}" for path in result.outcome.backup_paths), result.summary]
    return ProjectResult(0, "updated", result.outcome.plan.warnings, "\n".join(lines).strip())

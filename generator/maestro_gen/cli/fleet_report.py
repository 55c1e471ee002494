"""The output of `check --all` and `update --all`: progress lines, then one row per project."""

import sys

from maestro_gen.management.fleet.projects import ProjectJob, ProjectRow, find_projects, run_in_projects
from maestro_gen.portable.common.system import realpath, relpath
from maestro_gen.support import console


def run_fleet_job(directory: str, job: ProjectJob, as_json: bool) -> int:
    """Run `job` in every project under `directory`, and return the highest exit code."""
    roots = find_projects(directory)
    names = {root: console.sanitize_line(relpath(root, realpath(directory))) for root in roots}
    rows: list[ProjectRow] = []
    for row in run_in_projects(roots, job):
        rows.append(row)
        print(f"[{len(rows)}/{len(roots)}] {names[row.root]}: {row.result.label}", file=sys.stderr, flush=True)
    rows.sort(key=lambda row: row.root)
    exit_code = max(row.result.exit_code for row in rows)
    if as_json:
        projects = [{"path": names[row.root], **row.to_json()} for row in rows]
        console.print_json({"ok": not exit_code, "projects": projects})
    else:
        _print_rows(rows, names)
    return exit_code


def _print_rows(rows: list[ProjectRow], names: dict[str, str]) -> None:
    names_by_summary: dict[str, list[str]] = {}  # most projects have the same summary
    for row in rows:
        for diagnostic in row.result.diagnostics:
            print(f"{names[row.root]}: {str(diagnostic).removeprefix('.: ')}", file=sys.stderr)
        if row.result.summary:
            names_by_summary.setdefault(row.result.summary, []).append(names[row.root])
    for summary, project_names in names_by_summary.items():
        print(f"# {', '.join(project_names)}\n\n{summary}\n")
    cells = [(names[row.root], row.version or "-", (row.shared_commit or "-")[:12], row.result.label) for row in rows]
    console.print_table(console.build_table(["Project", "Version", "Shared", "Result"], cells))
    failure_count = sum(bool(row.result.exit_code) for row in rows)
    print(f"\n{console.format_count(len(rows), 'project')}, {failure_count:,} failed.")

"""The audit's output on Windows."""

from datetime import UTC, datetime

from maestro_gen.execution.jobs import records
from maestro_gen.execution.jobs.records import JobRecord


def test_audit_paths_have_forward_slashes(windows):
    job = JobRecord("run", "qa", "claude", "sonnet", None, "sonnet", datetime.now(UTC).isoformat(), 1.0)
    records.append_record(str(windows.root), job)
    for options in ([], ["--all"]):
        found = windows.run_json("audit", *options)
        (agent,) = found["agents"]
        assert not [path for path in (*found["searched"], agent["transcript"], agent["project"]) if "\\" in path]

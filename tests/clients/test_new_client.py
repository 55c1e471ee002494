"""Adding a client takes one directory and one line: every command supports toy/ in a copy of maestro."""

import json
import shutil
import sys
from datetime import UTC, datetime

import pytest

from harness.project import HOOK_FILES
from harness.scripted import CHECKOUT

CONTRACT = CHECKOUT / "tests/clients/test_contract.py"


def copy_maestro_with_toy(directory):
    """Return the environment variables that make `maestro` run the copy."""
    for name in ("generator", "templates"):
        shutil.copytree(CHECKOUT / name, directory / name)
    shutil.copy(CHECKOUT / "copier.yml", directory)
    clients = directory / "generator/maestro_gen/clients"
    shutil.copytree(CHECKOUT / "tests/clients/toy", clients / "toy")
    registry = clients.parent / "support/client_registry.py"
    registry.write_text(registry.read_text().replace('",\n)\n', '",\n    "toy",\n)\n', 1))
    return {"PYTHONPATH": str(directory / "generator")}


def test_toy_client_passes_contract_tests(empty_project, tmp_path):
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "--basetemp", tmp_path / "inner"]
    result = empty_project.run(*command, "-v", "-k", "toy", CONTRACT, env=copy_maestro_with_toy(tmp_path))
    assert "[toy] PASSED" in result.stdout


@pytest.mark.quick
def test_toy_client_supports_every_command(empty_project, tmp_path, monkeypatch):
    monkeypatch.setitem(HOOK_FILES, "toy", ".toy/hooks.json")
    project = empty_project
    project.env |= copy_maestro_with_toy(tmp_path)
    project.write("TOY.md", "Ours.\n")
    project.run_maestro("init", "--yes", "--clients", "toy")
    assert {path.name for path in project.root.glob(".*/")} == {".toy"}
    assert "**In Toy**" in project.read("TOY.md")

    project.configure(model={"default": "haiku"})
    project.write_board({"id": "T-1", "agent_plan": ["backend"]})
    assert ".toy/hooks/maestro/policy.json" in project.run_maestro("check", status=1).stderr
    project.run_maestro("regen")
    project.commit()
    assert project.run_maestro("check").stderr == ""
    project.write(".toy/off", "")
    assert project.run_maestro("check", status=1).codes == ["hooks-disabled"]
    (project / ".toy/off").unlink()

    doctor_output = project.run_maestro("doctor").stdout
    assert "Toy's guard" in doctor_output
    assert "Toy is ready" in doctor_output

    dispatch_result = project.send_hook_event("hire", {"role": "devops", "tier": "haiku"}, client="toy")
    assert json.loads(dispatch_result.stdout)["hookSpecificOutput"]["tier"] == "opus"
    refused = project.send_hook_event("save", {"file": "infra/main.tf"}, client="toy")
    assert (refused.returncode, "hire(role='devops', tier='opus')" in refused.stderr) == (2, True)

    log_record = {"id": "1", "cwd": str(project.root), "role": "devops", "tier": "haiku", "tokens": 7}
    project.write("../home/.toy/log.jsonl", json.dumps(log_record | {"time": datetime.now(UTC).isoformat()}) + "\n")
    (violation,) = project.run_json("audit")["violations"]
    assert (violation["client"], violation["kind"], violation["expected"]) == ("toy", "floor", "opus")

    stages = project.run_json("run", "T-1", "--dry-run")["stages"]
    assert [(stage["role"], stage["runtime"]) for stage in stages] == [("backend-developer", "toy"), ("qa", "toy")]
    project.write("../home/bin/toy", '#!/bin/sh\necho "done on $1"\n', 0o755)
    assert project.run_json("delegate", "go", "--role", "devops")["answer"] == "done on opus"

    project.run_maestro("uninstall")
    assert project.read("TOY.md") == "Ours.\n"
    assert not (project / ".toy").exists()

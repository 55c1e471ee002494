"""Kills, a full disk, read-only files and concurrent runs."""

import itertools
import shutil
import subprocess
import sys

import pytest

from harness.project import MAESTRO, SampleProject

# The real command, in a process that sends itself SIGKILL at its n-th change to the disk.
SELF_KILLING_SCRIPT = """
import os, signal, sys
remaining = int(sys.argv.pop(1))
def count_write(event, arguments):
    global remaining
    writes = event == "open" and arguments[2] & os.O_CREAT
    if (writes or event in ("os.rename", "os.remove", "os.rmdir")) and "__pycache__" not in str(arguments[0]):
        remaining -= 1
        if remaining < 0:
            os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(count_write)
from maestro_gen.__main__ import main
sys.exit(main())
"""


def copy_project(project, name):
    shutil.rmtree(project.root.with_name(name), ignore_errors=True)
    return SampleProject(shutil.copytree(project.root, project.root.with_name(name)), project.home)


def regenerate_with_default(project, default):
    project.configure(model={"default": default})
    project.run_maestro("regen")
    return project.take_snapshot()


@pytest.fixture
def stale_project(project):
    """A project with user content in its shared files, and a policy change to regenerate."""
    project.configure(roster=["qa", "devops", "backend-developer"], skills=[])
    project.run_maestro("regen")
    project.write("CLAUDE.md", "Ours.\n\n" + project.read("CLAUDE.md"))
    project.edit(".claude/settings.json", "{", '{"ours": 1,')
    project.configure(model={"default": "haiku"})
    (project / "maestro/agents/devops.md").unlink()
    return project


def test_regen_killed_at_any_write_leaves_whole_files_and_recovers(stale_project):
    old, new = stale_project.take_snapshot(), regenerate_with_default(copy_project(stale_project, "done"), "haiku")
    expected_after_edit = regenerate_with_default(copy_project(stale_project, "later"), "opus")
    for write_index in itertools.count():
        killed_project = copy_project(stale_project, "killed")
        status = killed_project.run(
            sys.executable, "-c", SELF_KILLING_SCRIPT, write_index, "regen", status=None
        ).returncode
        actual = killed_project.take_snapshot()
        for path in old.keys() | new.keys():
            assert actual.get(path) in (old.get(path), new.get(path)), (write_index, path)
        # The sources may change again before anyone runs regen.
        assert regenerate_with_default(killed_project, "opus" if write_index % 2 else "haiku") == (
            expected_after_edit if write_index % 2 else new
        ), write_index
        if status == 0:
            break
        assert status == -9
    assert write_index > 30


def test_init_killed_after_writing_role_still_adopts_user_agent(empty_project):
    empty_project.write(".claude/agents/qa.md", "---\nname: qa\ndescription: ours\n---\nOur prompt.\n")
    before = empty_project.take_snapshot()
    script = SELF_KILLING_SCRIPT.replace("remaining < 0", 'os.path.exists("maestro/agents/qa.md")')
    empty_project.run(sys.executable, "-c", script, 0, "init", "--yes", status=-9)
    empty_project.run_maestro("init", "--yes")
    empty_project.run_maestro("check")
    assert "Our prompt." in empty_project.read(".codex/agents/qa.toml")
    empty_project.run_maestro("uninstall")
    assert before.items() <= empty_project.take_snapshot().items()


def test_regen_full_disk_changes_nothing(stale_project):
    stale_project.write("CLAUDE.md", "Ours.\n" * 20_000 + "\n" + stale_project.read("CLAUDE.md"))
    before = stale_project.take_snapshot()
    result = stale_project.run("bash", "-c", f'ulimit -f 64; exec "{MAESTRO}" regen', status=1)
    assert result.codes[-1] == "write-failed" and result.stderr.splitlines()[-1].startswith("CLAUDE.md: ")
    assert stale_project.take_snapshot() == before
    stale_project.run_maestro("regen")


def test_init_full_disk_leaves_directory_unchanged(empty_project):
    empty_project.write("CLAUDE.md", "Ours.\n" * 20_000)
    empty_project.run("bash", "-c", f'ulimit -f 64; exec "{MAESTRO}" init --yes', status=1)
    assert [path.name for path in empty_project.root.iterdir()] == ["CLAUDE.md"]


def test_regen_read_only_file_changes_nothing(stale_project):
    (stale_project / "AGENTS.md").chmod(0o444)
    before = stale_project.take_snapshot()
    result = stale_project.run_maestro("regen", status=1)
    assert result.codes == ["read-only-file"] and result.stderr.startswith("AGENTS.md: ")
    assert stale_project.take_snapshot() == before


def test_regen_concurrent_runs_all_succeed(stale_project):
    expected = regenerate_with_default(copy_project(stale_project, "done"), "haiku")
    runs = [subprocess.Popen([MAESTRO, "regen"], cwd=stale_project.root, env=stale_project.env) for _ in range(6)]
    assert [run.wait(120) for run in runs] == [0] * 6
    assert stale_project.take_snapshot() == expected

"""A run that is killed, or gets ENOSPC, at any of its writes resumes to the same result as an uninterrupted one."""

import itertools
import json
import shutil
import sys

import pytest

from harness.project import MAESTRO, SampleProject

# The real command, in a process whose n-th change to a file or start of a program fails in the given way.
FAULT_INJECTOR = """
import errno, os, signal, sys
fault, left = sys.argv.pop(1), int(sys.argv.pop(1))
def count(event, arguments):
    global left
    is_git_write = event == "subprocess.Popen" and {"worktree", "commit", "merge", "reset"} & set(arguments[1])
    if is_git_write or (event == "os.rename" and "__pycache__" not in str(arguments[0])):
        left -= 1
        if left == -1:
            print("FAULT", file=sys.stderr, flush=True)
            if fault == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
sys.addaudithook(count)
from maestro_gen.__main__ import main
sys.exit(main())
"""


@pytest.mark.parametrize(("fault", "first"), [("kill", 0), ("full disk", 1)])
def test_resume_after_fault_at_any_write_completes(project, stub_agents, fault, first):
    project.write(".gitignore", "*.out\n")
    stub_agents("echo work > app.py; echo notes > notes.out", testCmd="test -f app.py")
    for point in itertools.count(first, 2):
        copy = SampleProject(shutil.copytree(project.root, project.root.with_name(f"copy-{point}")), project.home)
        if (
            "FAULT"
            not in copy.run(
                sys.executable, "-c", FAULT_INJECTOR, fault, point, "run", "T-1", "--merge", status=None
            ).stderr
        ):
            break
        resumed = copy.run_maestro("run", "T-1", "--resume", "--merge", status=None)
        assert resumed.returncode == 0 or "is in the archive" in resumed.stderr, (point, resumed.stderr)
        assert copy.run_git("diff", "--name-only", project.run_git("rev-parse", "HEAD"), "HEAD") == "app.py", point
        counts = [len(json.loads(copy.read(f"maestro/board/{name}.json"))["tickets"]) for name in ("data", "archive")]
        assert counts == [0, 1], point
        assert list(copy.root.glob("maestro/.local/**/notes.out")), point
    assert point > 20


@pytest.fixture
def run_partial_merge(project, stub_agents):
    """Return a function that merges with a file size limit on the fast-forward, and then runs `next_command`."""

    def run_merge(next_command):
        project.write("a.txt", "old\n")
        project.write("notes.txt", "old\n")
        stub_agents("echo new | tee a.txt b.txt; mkdir big; seq 200000 > big/data; echo new >> notes.txt")
        real = shutil.which("git")
        limited_git = f'(ulimit -f 64; trap "" XFSZ; {real} "$@")'
        script = f'case "$*" in *--ff-only*) {limited_git}; {next_command};; esac; exec {real} "$@"'
        project.write("../home/faulty/git", f"#!/bin/sh\n{script}\n", 0o755)  # bin/git is a link to the system's
        env = {"PATH": f"{project.home}/faulty:{project.env['PATH']}"}
        project.run("sh", "-c", f'echo $$ > ../home/pid; exec "{MAESTRO}" run T-1 --merge', status=None, env=env)

    return run_merge


def test_merge_partial_fast_forward_is_rolled_back(project, run_partial_merge):
    run_partial_merge("test -s big/data && touch ~/written; exit 1")
    assert (project.home / "written").exists()
    assert project.run_git("status", "--porcelain") == " M maestro/board/data.json"
    assert project.run_json("run", "T-1", "--merge")["status"] == "done"


def test_merge_after_killed_fast_forward_rolls_back_except_user_edit(project, run_partial_merge):
    run_partial_merge("kill -9 $(cat ~/pid); exit 1")
    assert project.read("a.txt") == "new\n"
    project.write("b.txt", "mine\n")
    assert "b.txt" in project.run_json("run", "T-1", "--merge", status=1)["reason"]
    assert (project.read("a.txt"), project.read("b.txt"), (project / "big").exists()) == ("old\n", "mine\n", False)
    (project / "b.txt").unlink()
    assert project.run_json("run", "T-1", "--merge")["status"] == "done"

import os
import sys

import pytest

from maestro_gen.execution.jobs.model import ProcessCommand
from maestro_gen.execution.jobs.process import read_log_tail, run_supervised


def run_script(directory, script, timeout=60, **options):
    lines = []
    return run_supervised(
        ProcessCommand(["sh", "-c", script], **options), str(directory), str(directory), timeout, lines.append
    ), lines


def test_run_supervised_stdin_output_and_status_pass_through(tmp_path):
    assert run_script(tmp_path, "cat; echo $X >&2; exit 3", stdin="☃\n", env={"X": "x"}) == (3, ["☃\n", "x\n"])


@pytest.mark.parametrize(("ending", "timeout", "status"), [("true", 60, 0), ("trap '' TERM; sleep 600", 2, None)])
def test_run_supervised_orphan_process_is_killed(tmp_path, ending, timeout, status):
    os.mkfifo(tmp_path / "pid")
    actual_status, (orphan,) = run_script(
        tmp_path, f"(setsid sh -c 'echo $$ > pid; sleep 600' &); cat pid; {ending}", timeout
    )
    assert actual_status == status
    with pytest.raises(ProcessLookupError):
        os.kill(int(orphan), 0)


def test_run_supervised_floor_exemption_variable_is_unset(tmp_path, monkeypatch):
    monkeypatch.setenv("MAESTRO_EXEMPT_MAIN", "1")
    assert run_script(tmp_path, "echo ${MAESTRO_EXEMPT_MAIN-unset}") == (0, ["unset\n"])


def test_run_supervised_missing_program_exits_127(tmp_path):
    assert run_supervised(ProcessCommand([str(tmp_path / "gone")]), str(tmp_path), str(tmp_path), 60) == 127
    assert "can't be started" in read_log_tail(str(tmp_path), 1000)


# Ctrl-C at each line in turn, the standard library's too, from the command's first output on.
INTERRUPTER = """
import sys
from maestro_gen.execution.jobs.model import ProcessCommand
from maestro_gen.execution.jobs.process import run_supervised

def count_lines(frame, event, _):
    global remaining_lines
    if event == "line":
        remaining_lines -= 1
        if remaining_lines < 0:
            raise KeyboardInterrupt
    return count_lines

def start_counting(_):
    sys.settrace(count_lines)
    sys._getframe(1).f_trace = count_lines

for point in range(40):
    remaining_lines = point
    try:
        run_supervised(ProcessCommand(["sh", "-c", "echo; exec sleep 60"]), ".", ".", 60, start_counting)
    except KeyboardInterrupt:
        print(point)
"""


def test_run_supervised_interrupt_at_any_line_returns(empty_project):
    process = empty_project.run("timeout", "-s", "KILL", "60", sys.executable, "-c", INTERRUPTER)
    assert process.stdout.split()[-1] == "39"

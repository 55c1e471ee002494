import json
import os
import random
import shutil
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from maestro_gen.execution.jobs.reports import JobReport
from maestro_gen.execution.loop.notes import build_note_updates, join_lines, merge_state_lines

# A cycle that is killed just before its nth change to the disk. It logs every path that it looks at.
TRACED_CYCLE = """
import os, sys
from maestro_gen.__main__ import main
left, log = int(sys.argv.pop(1)), os.open(sys.argv.pop(1), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
def watch(event, arguments):
    global left
    if event in ("open", "os.rename", "os.remove", "os.listdir", "os.scandir") and "maestro/loop" in str(arguments[0]):
        os.write(log, f"{event} {arguments[0]}\\n".encode())
        left -= event != "open" or arguments[1] != "r"
        if left == 0:
            os.kill(os.getpid(), 9)
sys.addaudithook(watch)
sys.exit(main())
"""


def start_traced_cycle(project, changes=-1, log=os.devnull):
    command = [sys.executable, "-c", TRACED_CYCLE, str(changes), log, "loop", "--no-judge"]
    return subprocess.Popen(command, cwd=project.root, env=project.env, stdout=subprocess.DEVNULL)


def test_cycle_files_reports_and_git_stays_clean(loop, project):
    flags = ["--status", "Failed", "--error", "disk full", "--update", "db=pg 16=new", "--unresolved", "which host?"]
    project.run_maestro("report", "--job", "deploy", *flags, cwd="maestro")
    project.run_maestro("report", input='{"job": "count", "updates": {"rows": 7}, "took": 3, "errors": null}')
    verdict = {"warranted": True, "reasons": ["1 unresolved item"]}
    assert loop.run_cycle("--no-judge") == {"harvested": 2, "verdict": verdict, "judged": False}
    assert loop.read_notes() == {
        "index.md": b"- deploy: failed\n- count: ok\n",
        "errors.md": b"- deploy: disk full\n",
        "state.md": b"- db: pg 16=new (deploy)\n- rows: 7 (count)\n",
        "unresolved.md": b"- deploy: which host?\n",
    }
    assert (len(loop.list_files("completed")), loop.list_files("pending")) == (2, [])
    assert project.run_git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("flags", "stdin", "expected_text"),
    [
        ([], "", "--job: is missing"),
        ([], '{"job": "a",}', "stdin:1: has a trailing comma"),
        ([], '{"status": "ok"}', "job is missing"),
        (["--job", "a", "--status", "faild"], "", 'did you mean "failed"?'),
        (["--job", "a", "--update", "x"], "", "write KEY=VALUE"),
    ],
)
def test_report_invalid_input_is_refused(loop, project, flags, stdin, expected_text):
    assert expected_text in project.run_maestro("report", *flags, input=stdin, status=2).stderr
    assert not loop.directory.exists()


def test_cycle_conflicting_updates_become_unresolved_item(loop):
    loop.write_report("a", updates={"db": "pg", "port": 1, "own": 1})
    assert not loop.run_cycle()["verdict"]["warranted"]
    loop.write_report("a", updates={"own": 2})
    loop.write_report("b", updates={"db": "mysql", "port": 1})
    assert loop.run_cycle("--no-judge")["verdict"]["warranted"]
    assert loop.read_lines("unresolved.md") == ['- conflict over db: a set it to "pg", and b to "mysql"']
    assert loop.read_lines("state.md") == ["- db: mysql (b)", "- port: 1 (b)", "- own: 2 (a)"]
    assert len(loop.list_files("completed")) == 3


def test_cycle_invalid_report_waits_then_is_rejected(loop):
    loop.write_report("half", '{"job": "ha')
    loop.write_report("never", "{")
    loop.write_report("wrong", {"job": "wrong", "errors": "text"})
    loop.write_report("bom", '\ufeff{"job": "bom",\r\n"status": "OK"}')
    loop.write_report("wide", '{"job": "wide"}'.encode("utf-16"))
    loop.write_report(os.fsdecode(b"\xff"), {"job": "odd name"})
    os.mkfifo(loop.directory / "pending/pipe.json")
    assert loop.run_cycle()["harvested"] == 3
    assert loop.list_files("pending") == ["half.json", "never.json"]

    loop.write_report("half")
    os.utime(loop.directory / "pending/never.json", (0, 0))
    assert loop.run_cycle()["harvested"] == 1
    assert [name for name in loop.list_files("rejected") if "json" in name] == ["never.json", "pipe.json", "wrong.json"]
    assert "write a list" in loop.read_lines("rejected/wrong.txt")[0]


def test_cycle_manually_edited_notes_keep_their_text(loop, project):
    project.write("maestro/loop/errors.md", "mine, with no newline")
    project.write("maestro/loop/state.md", "\ufeff- db: old\r\nmy remark\r\n")
    project.write("maestro/loop/unresolved.md", "\ufeff# Open\r\n\r\n")
    loop.write_report("a", errors=["e"], updates={"db": "new"})
    assert not loop.run_cycle()["verdict"]["warranted"]
    assert loop.read_lines("errors.md") == ["mine, with no newline", "- a: e"]
    assert loop.read_lines("state.md") == ["- db: new (a)", "my remark"]


def test_status_reports_distance_to_each_trigger(loop, project):
    project.configure(loop={"everyJobs": 3, "maxLines": 2})
    loop.write_report("a", errors=["1", "2"])
    loop.write_report("b")
    assert not loop.run_cycle()["verdict"]["warranted"]
    loop.write_report("c", errors=["3"])
    status = project.run_json("loop", "status")
    assert (status["pending"], status["jobsSinceJudgement"], status["lines"]["errors.md"]) == (1, 2, 2)
    assert [reason.split()[0] for reason in loop.run_cycle("--no-judge")["verdict"]["reasons"]] == ["errors.md", "3"]
    assert "2 of 2 needed no model" in project.run_maestro("loop", "status").stdout


texts = st.lists(st.sampled_from([*"ab1#>-+*`[]()<!\\:~. \n\r\x1b\u2028", "<b>", "@.env", "```", "    "])).map("".join)
keys = st.sampled_from(["a", "b", "a: b", "# c"])
reports = st.lists(
    st.builds(JobReport, texts, errors=st.lists(texts), updates=st.dictionaries(keys, texts)), max_size=6
)


def file_batches(*batches):
    settings, state, added = {}, [], {}
    for batch in batches:
        filing = build_note_updates(batch, settings)
        state = merge_state_lines(state, filing.state)
        added = {name: added.get(name, []) + lines for name, lines in filing.added.items()}
    return added | {"state.md": state}


@given(reports, reports)
def test_notes_any_batching_gives_equal_bytes(first, second):
    assert file_batches(first, second) == file_batches(first + second)


@given(reports)
def test_notes_report_text_is_not_markup(batch):
    for lines in filter(None, file_batches(batch).values()):
        tokens = MarkdownIt().parse(join_lines(lines).decode())
        assert [token.type for token in tokens if token.level == 2 and token.nesting >= 0] == ["paragraph_open"] * len(
            lines
        )
        kinds = {child.type for token in tokens for child in token.children or ()}
        assert not kinds & {"html_inline", "link_open", "image", "softbreak"}


def test_cycle_killed_at_any_write_is_completed_by_next(loop, project):
    results, killed = [], True
    while killed:
        shutil.rmtree(loop.directory, ignore_errors=True)
        loop.write_report("a", errors=["e"], updates={"k": 1})
        loop.write_report("b", updates={"k": 2})
        killed = start_traced_cycle(project, len(results) + 1).wait()
        assert start_traced_cycle(project).wait() == 0
        results.append(
            (
                loop.read_notes(),
                loop.list_files("completed"),
                json.loads(loop.read_lines(".cycle/ledger.json")[0])["jobs"],
            )
        )
    assert len(results) > 15
    assert results == [results[-1]] * len(results)


def test_cycles_racing_and_killed_file_each_report_once(loop, project):
    generator, exit_statuses, jobs = random.Random(7), [], [f"job{n}" for n in range(3_000)]
    for start in range(0, len(jobs), 250):
        cycles = [start_traced_cycle(project, generator.randint(1, 600)) for _ in range(3)]
        for job in jobs[start : start + 250]:
            loop.write_report(job, errors=["e"], updates={job: 1}, unresolved=["u"])
        exit_statuses += [cycle.wait() for cycle in cycles]
    loop.run_cycle("--no-judge")
    assert set(exit_statuses) == {0, -9}
    for name in ("index.md", "errors.md", "state.md", "unresolved.md"):
        assert sorted(line[2:].partition(":")[0] for line in loop.read_lines(name)) == sorted(jobs)
    assert loop.list_files("completed") == sorted(f"{job}.json" for job in jobs)
    assert project.run_json("loop", "status")["filed"] == len(jobs)


def test_cycle_never_accesses_completed_reports(loop, project, tmp_path):
    def trace_accesses(log):
        loop.write_report(log)
        assert start_traced_cycle(project, log=tmp_path / log).wait() == 0
        return (tmp_path / log).read_text().replace(f"{log}.json", "it.json").splitlines()

    trace_accesses("first")
    few = trace_accesses("few")
    for number in range(100_000):
        open(f"{loop.directory}/completed/{number}.json", "x").close()
    assert trace_accesses("many") == few
    assert not [access for access in few if "loop/completed" in access]
    shutil.rmtree(loop.directory)

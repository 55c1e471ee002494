"""Several tickets in one run."""

import fcntl
import json
import os
import pty
import re
import signal
import subprocess
import threading
import time
from collections import Counter
from contextlib import suppress

import pytest
from rich.console import Console

from harness import codex as gpt
from harness.claude import iter_strings, make_text
from harness.project import MAESTRO
from maestro_gen.execution.jobs.costs import JobCost
from maestro_gen.execution.runner import progress, tables
from maestro_gen.execution.runner.scheduling.scheduler import TicketProgress


class ScriptedTicketModel:
    """A model that writes `<id>.py` for each ticket, and passes all work but that of the tickets in `failing`."""

    def __init__(self, scripted):
        self.scripted, self.failing, self.jobs, self.on_request = scripted, set(), [], lambda ticket, step: None
        scripted.project.configure(orchestrator={"testCmd": {"backend": "true"}})
        scripted.claude.scripts = {"main": self.build_response}

    def build_response(self, body):
        ticket = re.search(r"Ticket (T-\d+)", "\n".join(iter_strings(body["messages"])))[1]
        step = "answer" if any(message["role"] == "assistant" for message in body["messages"]) else "build"
        if any(offered["name"] == "StructuredOutput" for offered in body["tools"]):
            step = "judge"
        if step != "answer":
            self.jobs.append((ticket, step))
        self.on_request(ticket, step)
        if step == "judge":
            return self.scripted.make_review_turns(*(["It is wrong."] if ticket in self.failing else []))[0]
        return [make_text("built")] if step == "answer" else self.scripted.make_build_turns(f"{ticket}.py")[0]

    def write_board(self, *tickets):
        numbered = ({"id": f"T-{index}", "area": "backend", **ticket} for index, ticket in enumerate(tickets, 1))
        self.scripted.project.write_board(*numbered)
        self.scripted.project.run_maestro("regen")
        self.scripted.project.commit()

    def read_statuses(self):
        files = (json.loads(self.scripted.project.read(f"maestro/board/{name}.json")) for name in ("data", "archive"))
        return {ticket["id"]: ticket["status"] for file in files for ticket in file["tickets"]}


@pytest.fixture
def ticket_model(scripted):
    return ScriptedTicketModel(scripted)


def test_run_all_killed_in_real_clients_resumes_unfinished_stages(ticket_model, scripted, project):
    project.run_maestro("regen")
    project.commit()
    for name, *after in [["base"], ["left", "T-1"], ["right", "T-1"], ["join", "T-2", "T-3"], ["bad", "T-1"], ["ship"]]:
        project.run_maestro(
            "ticket", "new", name, "--area", "backend", *(word for one in after for word in ("--after", one))
        )
    project.run_maestro("ticket", "set", "T-4", "reviewer_runtime=codex", "testCmd=test -f T-2.py -a -f T-3.py")
    project.run_maestro("ticket", "set", "T-6", "human_gate=owner sign-off")
    scripted.codex.root = [gpt.make_message('{"verdict": "pass", "findings": []}')]
    ticket_model.failing = {"T-5"}
    barrier, released = threading.Barrier(3), threading.Event()

    def block_request(ticket, step):
        if (ticket, step) in (("T-2", "judge"), ("T-3", "answer")) and not released.is_set():
            barrier.wait(200)
            released.wait()

    ticket_model.on_request = block_request
    command = ("run", "--all", "--jobs", "2", "--merge")
    with scripted.start_maestro(*command) as run:
        barrier.wait(200)
        run.kill()
        assert "T-1: qa on claude sonnet\n" in run.communicate()[1]
    with open(project / "maestro/.local/runs/T-3/lock") as claim:
        fcntl.flock(claim, fcntl.LOCK_EX)  # the workers exit with their parent
    released.set()
    assert (project / "maestro/.local/worktrees/T-3/T-3.py").exists()

    result = project.run_json(*command, "--resume", status=1)
    expected = {"T-1": "done", "T-2": "done", "T-3": "done", "T-4": "done", "T-5": "blocked", "T-6": "todo"}
    assert ticket_model.read_statuses() == {each["ticket"]: each["status"] for each in result["tickets"]} == expected
    assert "human gate" in result["tickets"][-1]["reason"]
    # Only the two stages that were interrupted ran again.
    builds, judges = (
        Counter(ticket for ticket, step in ticket_model.jobs if step == kind) for kind in ("build", "judge")
    )
    assert builds == {"T-1": 1, "T-2": 1, "T-3": 2, "T-4": 1, "T-5": 3}
    assert (judges, len(scripted.codex.requests)) == ({"T-1": 1, "T-2": 2, "T-3": 1, "T-5": 3}, 1)
    assert project.run_git("ls-files", "T-*").split() == ["T-1.py", "T-2.py", "T-3.py", "T-4.py"]
    assert len(project.run_git("log", "--merges", "--oneline").splitlines()) == 4
    assert project.run_git("diff", "--name-only", "main...maestro/T-5") == "T-5.py"


def test_run_all_budget_covers_all_tickets_and_resumes(ticket_model, project):
    project.configure(prices={"claude-sonnet-5-6": {"input": 0, "output": 20_000}}, run={"budgetUsd": 3.5})
    ticket_model.write_board({}, {}, {})
    command = ("run", "--all", "--merge", "--budget")
    stopped = project.run_json(*command, "5", status=1)
    assert (stopped["cost"], ticket_model.read_statuses()) == (5, {"T-1": "done", "T-2": "in-progress", "T-3": "todo"})
    assert "T-3 was not started: $5.00 is spent" in stopped["tickets"][2]["reason"]
    assert "the same command with --resume" in project.run_maestro(*command, "5", "--resume", status=1).stderr
    assert project.run_json(*command, "6", "--resume", status=1)["cost"] == 6
    assert ticket_model.read_statuses() == {"T-1": "done", "T-2": "done", "T-3": "todo"}


@pytest.mark.stand_in
def test_run_multiple_blocked_ticket_delays_only_dependants(ticket_model, project):
    ticket_model.write_board({}, {"depends_on": ["T-1"]}, {})
    ticket_model.failing = {"T-1"}
    command = ("run", "T-1", "T-2", "T-3", "--merge", "--jobs", "2")
    assert "T-2 depends on T-1, which is blocked" in project.run_maestro(*command, status=1).stderr
    assert ticket_model.read_statuses() == {"T-1": "blocked", "T-2": "todo", "T-3": "done"}
    before = len(ticket_model.jobs)
    assert "`maestro run T-1 --resume`" in project.run_maestro(*command, "--resume", status=1).stderr
    assert len(ticket_model.jobs) == before


@pytest.mark.stand_in
def test_run_all_without_merge_skips_dependants_and_foreign_tickets(ticket_model, project):
    ticket_model.write_board({}, {"depends_on": ["T-1"]}, {"status": "in-progress"}, {"status": "backlog"})
    assert "T-2 depends on T-1, which is review" in project.run_maestro("run", "--all").stderr
    project.run_maestro("run", "--all", "--merge", "--resume")
    assert ticket_model.read_statuses() == {"T-1": "done", "T-2": "done", "T-3": "in-progress", "T-4": "backlog"}
    assert len(ticket_model.jobs) == 4
    assert project.run_maestro("run", "--all").stdout == "There is no ticket to run.\n"


@pytest.mark.stand_in
def test_run_all_in_terminal_shows_table_and_stops_on_sigint(ticket_model, project):
    ticket_model.write_board({}, {}, {})
    released, (screen, terminal), output = threading.Event(), pty.openpty(), ""
    ticket_model.on_request = lambda ticket, step: released.wait()
    command = [MAESTRO, "run", "--all", "--jobs", "2"]
    env = project.env | {"TERM": "xterm"}
    with subprocess.Popen(command, cwd=project.root, env=env, stdout=terminal, stderr=terminal) as run:
        os.close(terminal)
        while not re.search(r"(T-\d +in-progress +backend-developer +sonnet +\d+ s +\$0.00\s+){2}T-3 +todo", output):
            output += os.read(screen, 4096).decode(errors="replace")
        run.send_signal(signal.SIGINT)
        with suppress(OSError):  # the terminal closes
            while more := os.read(screen, 4096):
                output += more.decode(errors="replace")
    os.close(screen)
    released.set()
    assert (run.returncode, "--resume to continue" in output) == (130, True), output
    assert "\\u001b" not in output
    assert ticket_model.read_statuses() == {"T-1": "in-progress", "T-2": "in-progress", "T-3": "todo"}
    project.run_maestro(*command[1:], "--resume")
    assert set(ticket_model.read_statuses().values()) == {"review"}


@pytest.mark.stand_in
def test_run_next_selects_highest_priority_ready_ticket(ticket_model, scripted, project):
    ticket_model.write_board({}, {"priority": "P0", "human_gate": True}, {"priority": "P1"})
    scripted.claude.scripts = {"main": [401]}
    assert project.run_json("run", "--next", status=1)["ticket"] == "T-3"
    scripted.claude.scripts = {"main": ticket_model.build_response}
    assert [project.run_json("run", "--next", "--resume")["ticket"] for _ in range(2)] == ["T-3", "T-1"]
    assert project.run_maestro("run", "--next", status=1).codes == ["no-ready-ticket"]


@pytest.mark.stand_in
@pytest.mark.parametrize(
    ("change", "status"),
    [("status=blocked", "blocked"), ("status=wont-do", "wont-do"), ("human_gate=true", "in-progress")],
)
def test_run_all_ticket_suspended_by_user_stops_after_stage(ticket_model, project, change, status):
    ticket_model.write_board({}, {})
    ticket_model.on_request = lambda *job: (
        job == ("T-1", "build") and project.run_maestro("ticket", "set", "T-1", change)
    )
    assert "meanwhile" in project.run_json("run", "--all", "--merge", status=1)["tickets"][0]["reason"]
    assert ticket_model.read_statuses() == {"T-1": status, "T-2": "done"}
    assert ("T-1", "judge") not in ticket_model.jobs
    assert project.run_git("ls-files", "T-*") == "T-2.py"
    assert project.run_git("diff", "--name-only", "main...maestro/T-1") == "T-1.py"


@pytest.mark.stand_in
@pytest.mark.parametrize("change", ["status=backlog", "human_gate=true"])
def test_merge_ticket_suspended_during_tests_is_refused(ticket_model, project, tmp_path, change):
    project.write("../hold", f"case $PWD in *.merge) cd {project.root}; maestro ticket set T-1 {change};; esac")
    ticket_model.write_board({"testCmd": f"sh {tmp_path}/hold"})
    assert "meanwhile" in project.run_json("run", "T-1", "--merge", status=1)["reason"]
    assert project.run_git("ls-files", "T-*") == ""


@pytest.mark.stand_in
@pytest.mark.parametrize("mistake", ['"name": "last", "model": "opsu"', '"name": "last",,'])
def test_run_all_board_error_starts_no_ticket_and_is_reported_once(ticket_model, project, mistake):
    ticket_model.write_board({}, {}, {"name": "last"})
    edit = ("maestro/board/data.json", '"name": "last"', mistake)
    ticket_model.on_request = lambda *job: job == ("T-1", "build") and project.edit(*edit)
    completed = project.run_maestro("run", "--all", "--json", status=2)
    assert len(re.findall(r"data.json:\d+", completed.stderr)) == 1, completed.stderr
    assert [each["status"] for each in json.loads(completed.stdout)["tickets"][1:]] == ["todo", "todo"]
    project.edit(edit[0], mistake, edit[1])
    project.run_maestro("run", "--all", "--resume")
    assert (set(ticket_model.read_statuses().values()), len(ticket_model.jobs)) == ({"review"}, 6)


@pytest.mark.stand_in
def test_run_all_concurrent_second_run_is_refused(ticket_model, project):
    ticket_model.write_board({}, {})
    second = []
    ticket_model.on_request = lambda *job: (
        job == ("T-1", "build") and second.append(project.run_maestro("run", "--all", status=1))
    )
    project.run_maestro("run", "--all", "--merge")
    assert "is already running" in second[0].stderr
    assert ticket_model.read_statuses() == {"T-1": "done", "T-2": "done"}


@pytest.mark.stand_in
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_run_all_signal_during_fast_forward_leaves_no_index_lock(ticket_model, scripted, project, tmp_path, number):
    ticket_model.write_board({})
    reached = tmp_path / "reached"
    project.write("../slow", f'[ "$PWD" = {project.root} ] && mkdir {reached} && sleep 20; cat')
    project.run_git("config", "filter.slow.smudge", f"sh {tmp_path}/slow")
    project.write(".git/info/attributes", "*.py filter=slow\n")
    with scripted.start_maestro("run", "--all", "--merge") as run:
        while run.poll() is None and not reached.exists():
            time.sleep(0.05)
        run.send_signal(number)
        assert "fix that" not in run.communicate()[1]
    project.run_maestro("run", "--all", "--merge", "--resume")
    assert (ticket_model.read_statuses(), len(ticket_model.jobs)) == ({"T-1": "done"}, 2)


def test_live_table_small_terminal_keeps_numbers_and_totals(monkeypatch):
    screen = Console(width=60, height=7)
    monkeypatch.setattr(progress, "console", screen)
    rows = [TicketProgress(f"CHECKOUT-{index:04}", "done" if index < 30 else "todo") for index in range(39)]
    rows.append(TicketProgress("CHECKOUT-0039", "in-progress", "backend-developer", "sonnet", 1234, JobCost(0.0123)))
    with screen.capture() as output:
        screen.print(tables._build_live_table(rows))
    lines = [line.split() for line in output.get().splitlines()]
    assert (lines[1][0], lines[1][3:]) == ("CHECKOUT-0039", ["sonnet", "1,234", "s", "$0.0123"])
    assert [line[1] for line in lines[2:]] == ["todo", "todo", "30/40"]


def test_dry_run_multiple_tickets_lists_start_order(project):
    tickets = [{"id": "T-1", "depends_on": ["T-2"]}, {"id": "T-2"}, {"id": "T-3", "human_gate": True}]
    project.write_board(*tickets, {"id": "T-4", "depends_on": ["T-3"]})
    before = project.take_snapshot()
    planned = project.run_json("run", "--all", "--merge", "--dry-run")["tickets"]
    assert [(each["ticket"], each["after"], bool(each["reason"]), len(each["stages"])) for each in planned] == [
        ("T-2", [], False, 2),
        ("T-1", ["T-2"], False, 2),
        ("T-3", [], True, 2),
        ("T-4", ["T-3"], True, 2),
    ]
    assert "T-1 starts after T-2" in project.run_maestro("run", "T-1", "T-2", "--merge", "--dry-run").stdout
    for names in (["T-1"], ["T-1", "T-2"]):
        refused = project.run_maestro("run", *names, "--dry-run", status=1)
        assert ("qa" in refused.stdout, "T-1 depends on T-2" in refused.stderr) == (True, True)
    assert project.take_snapshot() == before


@pytest.mark.parametrize(
    "arguments", [[], ["T-1", "--all"], ["--next", "--all"], ["--all", "--jobs", "0"], ["T-1", "X"]]
)
def test_run_invalid_ticket_selection_changes_nothing(project, arguments):
    project.write_board({"id": "T-1"})
    before = project.take_snapshot()
    project.run_maestro("run", *arguments, status=2)
    assert project.take_snapshot() == before

"""The judgement pass, in the real clients."""

import subprocess
import threading

import pytest

from harness import codex as gpt
from harness import hermes as deepseek
from harness.claude import make_text, make_tool_call
from harness.project import MAESTRO
from maestro_gen.compiler.sources.config import LoopSection
from maestro_gen.execution.loop.ledger import DAY_SECONDS, JudgementPass, LoopLedger, find_deferral_reason

OPEN = "- a: which host?"


@pytest.fixture
def triggered_loop(loop, project, claude):
    """A loop with an open item, and Claude Code to judge it."""
    project.env |= claude.env
    loop.write_report("a", unresolved=["which host?"], errors=["old", "new"], updates={"db": "pg"})
    return loop


def make_write_turns(name, content):
    return [[make_tool_call("Read", file_path=name)], [make_tool_call("Write", file_path=name, content=content)]]


def script_then_pause(claude, turns):
    """Script these turns, after which the model is silent until it is released."""
    reached, released = threading.Event(), threading.Event()

    def make_turn(_):
        if turns:
            return turns.pop(0)
        reached.set()
        released.wait(120)
        return [make_text("Settled the host.")]

    claude.scripts = {"main": make_turn}
    return reached, released


def start_cycle(project):
    return subprocess.Popen([MAESTRO, "loop"], cwd=project.root, env=project.env, stdout=subprocess.PIPE, text=True)


def test_cycle_no_trigger_makes_no_request(loop, project, claude):
    loop.write_report("a", errors=["e"], updates={"k": "v"})
    assert loop.run_cycle(env=claude.env) == {
        "harvested": 1,
        "verdict": {"warranted": False, "reasons": []},
        "judged": False,
    }
    assert claude.requests == []


def test_judgement_runs_on_opus_and_locks_out_second_cycle(triggered_loop, project, claude):
    project.write("maestro/judgement.md", "OUR OWN PROMPT")
    reached, released = script_then_pause(
        claude, make_write_turns("unresolved.md", "") + make_write_turns("errors.md", "- a: new\n")
    )
    with start_cycle(project) as first:
        assert reached.wait(120)
        triggered_loop.write_report("b", updates={"db": "mysql"})
        assert "holds the lock" in project.run_maestro("loop").stdout
        assert triggered_loop.read_lines("unresolved.md") == [OPEN]
        released.set()
        assert "Judged: Settled the host." in first.communicate()[0]

    assert {request["model"].split("-")[1] for request in claude.requests} == {"opus"}
    assert "OUR OWN PROMPT" in claude.get_last_request_text()
    assert (triggered_loop.read_lines("unresolved.md"), triggered_loop.read_lines("errors.md")) == ([], ["- a: new"])
    assert [line for line in triggered_loop.read_lines("archive.md") if line.startswith("-")] == ["- a: old", OPEN]
    assert triggered_loop.run_cycle()["verdict"] == {
        "warranted": False,
        "reasons": [],
    }  # db was set before the judgement
    status = project.run_json("loop", "status")
    assert (status["lastPass"]["ok"], status["cycles"], status["cyclesWithoutModel"]) == (True, 2, 1)
    assert (status["cost"] > 0, status["unpriced"]) == (True, [])
    assert '"command":"loop"' in project.read("maestro/.local/records.jsonl")


def test_judgement_can_edit_only_its_copy(triggered_loop, project, claude):
    (project.home / ".claude").mkdir()
    (project.home / ".claude/settings.json").write_text('{"permissions": {"allow": ["Edit", "Write", "Bash"]}}')
    strays = [
        [
            make_tool_call("Write", file_path=str(project / "stray"), content="x"),
            make_tool_call("Bash", command=f"touch {project.root}/stray"),
        ]
    ]
    claude.scripts = {"main": strays + make_write_turns("index.md", "") + make_write_turns("unresolved.md", "")}
    assert triggered_loop.run_cycle()["judged"]
    assert "You supply the judgement" in claude.get_last_request_text()
    assert not (project / "stray").exists()
    assert triggered_loop.read_lines("index.md") == ["- a: ok"]


def test_judgement_unchanged_notes_are_not_judged_again(triggered_loop, claude):
    assert triggered_loop.run_cycle()["judged"]
    triggered_loop.write_report("b")
    assert triggered_loop.run_cycle()["held"] == "the notes are as the last pass left them"
    triggered_loop.write_report("c", unresolved=["and which port?"])
    assert triggered_loop.run_cycle()["judged"]
    assert len(claude.requests) == 2


def test_judgement_daily_limit_defers_pass(triggered_loop, project, claude):
    project.configure(loop={"maxPerDay": 1})
    assert triggered_loop.run_cycle()["judged"]
    triggered_loop.write_report("b", unresolved=["more"])
    assert "maxPerDay" in triggered_loop.run_cycle("--retry")["held"]
    assert len(claude.requests) == 1


@pytest.mark.parametrize("ending", ["error", "bloat", "timeout", "kill", "edit"])
def test_judgement_failure_changes_nothing_and_backs_off(triggered_loop, project, claude, ending):
    project.configure(loop={"timeoutSeconds": 2 if ending == "timeout" else 120})
    triggered_loop.run_cycle("--no-judge")
    before = triggered_loop.read_notes()
    last = {"error": [401] * 20, "bloat": [*make_write_turns("state.md", "word\n" * 20_000), [make_text("done")]]}.get(
        ending, []
    )
    reached, released = script_then_pause(claude, make_write_turns("unresolved.md", "") + last)
    with start_cycle(project) as cycle:
        if ending == "kill" and reached.wait(120):
            cycle.kill()
        if ending == "edit" and reached.wait(120):
            before["state.md"] = b"by hand\n"
            project.write("maestro/loop/state.md", before["state.md"])
            released.set()
        cycle.communicate()
    released.set()
    assert cycle.returncode == (-9 if ending == "kill" else 1)
    assert triggered_loop.read_notes() == before
    assert "backing off" in triggered_loop.run_cycle()["held"]
    project.configure(loop={"timeoutSeconds": 120})
    claude.scripts = {}
    assert triggered_loop.run_cycle("--retry")["judged"]


def test_backoff_doubles_up_to_one_day():
    def is_deferred(failures, seconds):
        return bool(
            find_deferral_reason(
                LoopLedger(failures=failures, last=JudgementPass(0, False, "")), LoopSection(), "digest", seconds
            )
        )

    assert [is_deferred(1, 899), is_deferred(1, 900), is_deferred(3, 3599), is_deferred(3, 3600)] == [
        True,
        False,
        True,
        False,
    ]
    assert [is_deferred(99, DAY_SECONDS - 1), is_deferred(99, DAY_SECONDS)] == [True, False]


def test_judgement_missing_client_counts_no_pass(loop, project):
    loop.write_report("a", unresolved=["u"])
    assert "npm install" in project.run_maestro("loop", status=1).stderr
    assert project.run_json("loop", "status")["passesInLastDay"] == 0


def test_judgement_on_codex_edits_only_its_copy(triggered_loop, project, codex):
    project.configure(loop={"runtime": "codex"})
    codex.root = [gpt.make_shell_call(f": > unresolved.md; touch {project.root}/stray $TMPDIR/stray")]
    assert triggered_loop.run_cycle(env=codex.env)["judged"]
    assert {request["effort"] for request in codex.requests} == {"high"}
    assert OPEN in triggered_loop.read_lines("archive.md")
    assert not list(project.root.parent.rglob("stray"))


def test_judgement_on_hermes_edits_only_its_copy(triggered_loop, project):
    hermes = deepseek.HermesDriver(project.home)
    project.configure(loop={"runtime": "hermes"})
    assert "Hermes has no tiers" in project.run_maestro("loop", status=2).stderr
    project.configure(
        loop={"model": "deepseek-v4-pro"},
        delegate={"runtime": "hermes", "provider": "deepseek", "model": "deepseek-chat"},
    )
    hermes.script = [
        deepseek.make_tool_call("write_file", path=path, content="\n") for path in ("unresolved.md", "../stray")
    ]
    assert triggered_loop.run_cycle(env=hermes.env)["judged"]
    hermes.server.shutdown()
    assert hermes.list_models() == ["deepseek-v4-pro"]
    assert "terminal" not in {offered["function"]["name"] for offered in hermes.requests[0]["tools"]}
    assert OPEN in triggered_loop.read_lines("archive.md")
    assert not list(project.root.rglob("stray"))

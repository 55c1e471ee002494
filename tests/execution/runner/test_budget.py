"""What jobs cost, and the limits on that, in the real clients."""

import fcntl
import json
import signal
import threading
import time
from types import SimpleNamespace

import pytest

from harness import codex as gpt
from harness import hermes as deepseek
from harness.claude import make_text, make_tool_call
from maestro_gen.execution.jobs.costs import JobCost, read_ticket_costs
from maestro_gen.support import client_registry

SONNET, GPT = "claude-sonnet-5-6", "gpt-6.3-astra"
ONE_DOLLAR_PER_REQUEST = {SONNET: {"input": 0, "output": 20_000}, GPT: {"input": 0, "output": 100_000}}


def read_job_records(project):
    return [json.loads(line) for line in project.read("maestro/.local/records.jsonl").splitlines()]


def delay_response(turn):
    """Add latency, so that the runner polls the usage between two requests."""
    time.sleep(1)
    return turn


def test_run_cost_reported_by_claude_is_recorded_and_printed(scripted, project):
    scripted.create_ticket()
    scripted.set_script(scripted.make_build_turns(), scripted.make_review_turns())
    stdout = project.run_maestro("run", "T-1").stdout
    logs = sorted((project / "maestro/.local/runs/T-1").glob("*/output.log"))
    reported = [json.loads(lines[-1])["total_cost_usd"] for log in logs if (lines := log.read_text().splitlines())]
    assert [record["cost"] for record in read_job_records(project)] == pytest.approx(reported)
    assert next(line for line in stdout.splitlines() if line.startswith("total")).endswith(f"${sum(reported):.4f}")


def test_delegate_long_context_model_is_counted_once(scripted, project):
    project.configure(prices=ONE_DOLLAR_PER_REQUEST)
    scripted.set_script(scripted.make_build_turns())
    assert project.run_json("delegate", "Add it", "--model", f"{SONNET}[1m]")["cost"] == 2


def test_budget_list_prices_stop_claude_and_resume_continues(scripted, project):
    scripted.create_ticket()
    scripted.set_script(
        [[make_tool_call("Write", file_path=f"{name}.py", content="x\n")] for name in ("app", *"bcdefgh")]
    )
    stopped = scripted.run_ticket("--budget", "0.002", status=1)
    assert "--budget is $0.0020; raise --budget" in stopped["reason"]
    assert (len(scripted.claude.requests), stopped["status"]) == (3, "in-progress")

    assert "is spent" in scripted.run_ticket("--resume", "--budget", "0.002", status=1)["reason"]
    assert len(scripted.claude.requests) == 3

    scripted.set_script([[make_text("built")]], scripted.make_review_turns())
    assert scripted.run_ticket("--resume", "--budget", "1")["cost"] == pytest.approx(stopped["cost"] * 5 / 3)
    assert scripted.list_branch_changes() == ["app.py", "b.py"]


@pytest.mark.parametrize("runtime", ["claude", "codex"])
def test_budget_custom_prices_interrupt_stage(scripted, project, runtime):
    project.configure(prices=ONE_DOLLAR_PER_REQUEST, run={"budgetUsd": 2.5})
    scripted.create_ticket(dev_runtime=runtime)
    names = ["app.py", *(f"{name}.py" for name in "bcdefgh")]
    turns = iter(names)
    scripted.claude.scripts = {"main": lambda _: delay_response(scripted.make_build_turns(next(turns))[0])}
    scripted.codex.root = [lambda _, name=name: delay_response(gpt.make_add_file_call(name)) for name in names]
    stopped = scripted.run_ticket(status=1)
    assert "$3.00 is spent, and run.budgetUsd is $2.50" in stopped["reason"]
    assert [(step["outcome"], step["cost"]) for step in stopped["steps"]] == [("stopped", 3)]
    assert list(read_job_records(project)[0]["usage"]) == [SONNET if runtime == "claude" else GPT]

    project.configure(run={"budgetUsd": 10})
    scripted.set_script(*([[[make_text("built")]]] if runtime == "claude" else []), scripted.make_review_turns())
    scripted.codex.root = [gpt.make_message("built")]
    assert scripted.run_ticket("--resume")["cost"] == 5
    assert {"app.py", "b.py"} <= set(scripted.list_branch_changes())


@pytest.mark.parametrize(
    ("runtime", "prices", "budget"),
    [("claude", ONE_DOLLAR_PER_REQUEST, "1.5"), ("codex", ONE_DOLLAR_PER_REQUEST, "1.5"), ("claude", {}, "0.001")],
)
def test_budget_exceeded_by_final_answer_keeps_it_and_skips_next_stage(scripted, project, runtime, prices, budget):
    project.configure(prices=prices)
    scripted.create_ticket(dev_runtime=runtime)
    scripted.set_script(scripted.make_build_turns())
    scripted.codex.root = [gpt.make_add_file_call("app.py"), gpt.make_message("built")]
    assert [step["outcome"] for step in scripted.run_ticket("--budget", budget, status=1)["steps"]] == ["built", "pass"]
    assert len(scripted.claude.requests + scripted.codex.requests) == 2


@pytest.mark.parametrize("runtime", ["claude", "codex"])
def test_budget_killed_job_cost_is_counted(scripted, project, runtime):
    project.configure(prices=ONE_DOLLAR_PER_REQUEST)
    scripted.create_ticket(dev_runtime=runtime)
    released = threading.Event()
    turns = [scripted.make_build_turns()[0], scripted.make_build_turns("b.py")[0]]
    scripted.claude.scripts = {"main": lambda _: turns.pop(0) if turns else released.wait() and 500}
    scripted.codex.root = [
        gpt.make_add_file_call("app.py"),
        gpt.make_add_file_call("b.py"),
        lambda _: released.wait() and 500,
    ]
    with scripted.start_maestro("run", "T-1") as run:
        deadline = time.monotonic() + 60
        while read_ticket_costs(str(project.root), {}) != {"t-1": JobCost(2)} and time.monotonic() < deadline:
            time.sleep(0.05)
        run.send_signal(signal.SIGKILL)
        run.communicate()
    released.set()
    assert "$2.00 is spent" in scripted.run_ticket("--resume", "--budget", "2", status=1)["reason"]

    scripted.set_script(*([[[make_text("built")]]] if runtime == "claude" else []), scripted.make_review_turns())
    scripted.codex.root = [gpt.make_message("built")]
    assert scripted.run_ticket("--resume")["cost"] == 4
    assert [record["cost"] for record in read_job_records(project)] == [2, 1, 1]


class DelayedScript(list):
    """A Hermes script whose steps are delayed, and which blocks after the last."""

    def __init__(self, *steps):
        super().__init__([*steps, None])
        self.released = threading.Event()

    def pop(self, index):
        return delay_response(super().pop(index)) or (self.released.wait() and 400)


@pytest.fixture
def hermes_writes(scripted, project, hermes):
    project.configure(prices=ONE_DOLLAR_PER_REQUEST | {"deepseek-v4-pro": ONE_DOLLAR_PER_REQUEST[GPT]})
    scripted.create_ticket(dev_runtime="hermes")
    return [deepseek.make_tool_call("write_file", path=f"{name}.py", content="x\n") for name in ("app", *"bcdef")]


def test_budget_exceeded_in_hermes_interrupts_stage(scripted, hermes, hermes_writes):
    hermes.script = DelayedScript(*hermes_writes)
    stopped = scripted.run_ticket("--budget", "1.5", status=1)
    assert [(step["outcome"], step["cost"]) for step in stopped["steps"]] == [("stopped", 2)]

    hermes.script = DelayedScript(hermes_writes[-1], deepseek.make_message("built"))
    stopped = scripted.run_ticket("--resume", "--budget", "3.5", status=1)
    assert (stopped["cost"], [step["outcome"] for step in stopped["steps"][1:]]) == (4, ["built", "pass"])


def test_cost_killed_hermes_job_is_counted(scripted, project, hermes, hermes_writes):
    hermes.script = DelayedScript(*hermes_writes[:2])
    with scripted.start_maestro("run", "T-1") as run:
        while run.poll() is None and len(hermes.requests) < 3:
            time.sleep(0.05)
        time.sleep(1)
        run.kill()
        run.communicate()
    hermes.script.released.set()
    assert project.run_json("ticket", "list")[0]["cost"] == 2


def test_cost_hermes_timeout_without_usage_is_unknown(scripted, project, hermes_writes):
    project.write("../home/bin/hermes", "#!/bin/sh\nsleep 20\n", 0o755)  # it keeps no database
    project.configure(run={"timeoutSeconds": 1})
    assert scripted.run_ticket(status=1)["cost"] is None


def test_budget_job_without_usage_stops_run(project, stub_agents):
    stub_agents("echo x > app.py")
    stopped = project.run_json("run", "T-1", "--budget", "5", status=1)
    assert (stopped["cost"], "gave no tokens" in stopped["reason"]) == (None, True)
    assert project.run_maestro("run", "T-1", "--resume").stdout.count("unknown") == 3  # two stages and the total
    assert project.run_json("delegate", "Add it")["cost"] is None


def test_cost_job_without_usage_is_unknown_only_after_exit(project):
    record = {"command": "run", "role": "qa", "runtime": "hermes", "model": "m", "effort": None, "tier": None}
    record |= {"started": "2026-12-01T10:00:00+00:00", "seconds": 1, "ticket": "T-1", "uncounted": True}
    project.write("maestro/.local/running/1.jsonl", json.dumps(record))
    with open(project / "maestro/.local/running/1.jsonl") as running:
        fcntl.flock(running, fcntl.LOCK_EX)
        assert read_ticket_costs(str(project.root), {})["t-1"].known_usd == 0
    assert read_ticket_costs(str(project.root), {})["t-1"].known_usd is None


def test_cost_running_wsl_job_is_counted_on_windows(project, monkeypatch):
    record = {"command": "run", "role": "qa", "runtime": "hermes", "model": "m", "effort": None, "tier": None}
    record |= {"started": "2026-12-01T10:00:00+00:00", "seconds": 1, "ticket": "T-1", "cost": 2}
    project.write("maestro/.local/running/1.jsonl", json.dumps(record))
    monkeypatch.setattr("maestro_gen.execution.jobs.records.sys", SimpleNamespace(platform="win32"))
    monkeypatch.delattr("maestro_gen.execution.jobs.records.fcntl")
    assert read_ticket_costs(str(project.root), {}) == {"t-1": JobCost(2)}


def test_budget_exceeded_in_oldest_codex_interrupts_stage(project, claude):
    old = gpt.CodexDriver(project.root, project.home, version=client_registry.get_spec("codex").minimum_version)
    project.env |= claude.env | old.env
    project.configure(prices={"gpt-5.5": ONE_DOLLAR_PER_REQUEST[GPT]})
    project.write_board({"id": "T-1", "dev_runtime": "codex", "dev_model": "gpt-5.5"})
    project.commit()
    old.root = [lambda _: delay_response(gpt.make_function_call("exec_command", None, cmd="true"))] * 9
    assert project.run_json("run", "T-1", "--budget", "1.5", status=1)["cost"] == 2
    old.server.shutdown()


def test_budget_unpriced_named_model_is_refused(scripted, project):
    scripted.create_ticket(dev_runtime="codex", dev_model="house-model")
    reported = project.run_maestro("run", "T-1", "--budget", "5", status=1).stderr
    assert 'add "house-model" to `prices`' in reported
    assert (scripted.read_ticket()["status"], scripted.codex.requests) == ("todo", [])

    scripted.codex.root = [gpt.make_message("done")]
    project.configure(model={"ranks": {"house-model": "sonnet"}})
    assert scripted.run_ticket(status=1)["cost"] is None
    assert "unpriced" in project.run_maestro("run", "T-1", "--resume", status=1).stdout


def test_budget_unpriced_default_model_stops_until_priced(scripted, project):
    scripted.codex.config.write_text('model = "house-model"\n' + scripted.codex.config.read_text())
    scripted.create_ticket(dev_runtime="codex", expects_no_change=True, testCmd="true")
    scripted.codex.root = [lambda _: delay_response(gpt.make_shell_call("true"))] * 9
    assert 'add "house-model" to `prices`' in scripted.run_ticket("--budget", "5", status=1)["reason"]

    project.configure(prices={"house-model": {"input": 1, "output": 1}})
    scripted.codex.root = [gpt.make_message("done")]
    scripted.set_script(scripted.make_review_turns())
    assert scripted.run_ticket("--resume", "--budget", "5")["cost"] > 0


def test_cost_record_without_cost_is_priced_lazily(project):
    record = {"command": "run", "role": "qa", "runtime": "claude", "model": "sonnet", "effort": None, "tier": "sonnet"}
    record |= {"started": "2026-12-01T10:00:00.000+00:00", "seconds": 1, "ticket": "T-1"}
    old = [record | {"usage": {model: {"output": 1_000_000}}} for model in ("claude-sonnet-4-5", "codex")]
    project.write("maestro/.local/records.jsonl", "".join(json.dumps(each) + "\n" for each in old) + '{"comm')
    assert read_ticket_costs(str(project.root), {}) == {"t-1": JobCost(15, ("codex",))}

    project.write("maestro/.local/records.jsonl", json.dumps(old[0] | {"cost": 2}) + "\n")
    code = (
        "import sys, maestro_gen.execution.jobs.costs as c;"
        "print(c.read_ticket_costs('.', {})['t-1'], 'genai_prices' in sys.modules)"
    )
    assert project.run("python", "-c", code).stdout == "$2.00 False\n"


@pytest.mark.parametrize("amount", ["0", "-1", "nan", "inf", "much"])
def test_budget_invalid_amount_exits_2(project, amount):
    assert "--budget" in project.run_maestro("run", "T-1", "--budget", amount, status=2).stderr


def test_ceiling_refuses_model_option_but_not_ticket_tier(scripted, project):
    project.configure(model={"max": "sonnet"})
    reported = project.run_maestro("delegate", "Add it", "--model", "opus", status=1).stderr
    assert "(model.max is sonnet); name sonnet or a weaker tier" in reported
    assert scripted.claude.requests == []
    scripted.create_ticket(model="opus")
    assert scripted.run_ticket("--dry-run")["stages"][0]["model"] == "opus"


def test_run_codex_tier_uses_configured_model_id(scripted, project):
    project.configure(model={"ids": {"codex": {"haiku": "gpt-6-luna"}}})
    scripted.create_ticket(model="haiku", dev_runtime="codex", reviewer_runtime="codex")
    scripted.codex.root = [gpt.make_add_file_call("app.py"), gpt.make_message('{"verdict": "pass", "findings": []}')]
    scripted.run_ticket()
    ran = dict.fromkeys((request["model"], request["effort"]) for request in scripted.codex.requests)
    assert list(ran) == [("gpt-6-luna", "low"), (GPT, "medium")]

"""The audit of OpenCode, Gemini CLI and Copilot CLI, on what the real clients wrote."""

import json
import re
import sqlite3
from collections import Counter
from contextlib import closing, nullcontext
from datetime import UTC, datetime

import pytest
from pytest import approx

from harness import id_paths
from harness.claude import make_text
from harness.copilot import CopilotDriver
from harness.gemini import GeminiDriver
from harness.opencode import OpenCodeDriver, make_task_call
from maestro_gen.audit.evaluation.pipeline import collect_audit
from maestro_gen.audit.reports import exports
from maestro_gen.audit.transcripts import parsing
from maestro_gen.clients.opencode import transcripts as opencode_transcripts
from maestro_gen.execution.jobs import records
from maestro_gen.execution.jobs.records import JobRecord, TokenUsage

DRIVERS = {"opencode": OpenCodeDriver, "gemini": GeminiDriver, "copilot": CopilotDriver}
DATABASE = ".local/share/opencode/opencode.db"
# One scripted reply on sonnet's model and on opus's, at list prices.
REPLY_COSTS = {"opencode": (925e-6, 2312.5e-6), "copilot": (925e-6, 2312.5e-6), "gemini": (750e-6, 1120e-6)}
TOKEN_KEYS = ("input", "output", "cacheRead", "cacheWrite")

every_client = pytest.mark.parametrize("name", DRIVERS)


def remove_hooks(project, name):
    paths = {"opencode": ".opencode/plugins/maestro.js", "copilot": ".github/hooks/maestro.json"}
    (project / paths.get(name, ".gemini/settings.json")).unlink()


def query_opencode(project, statement):
    with closing(sqlite3.connect(project.home / DATABASE)) as connection:
        return connection.execute(statement).fetchall()


def read_copilot_events(project, kind):
    (path,) = project.home.glob(".copilot/session-state/*/events.jsonl")
    return [item["data"] for item in map(json.loads, path.read_text().splitlines()) if item["type"] == kind]


def read_client_tokens(project, name, result):
    """The client's own sums, in the order of KEYS."""
    if name == "opencode":
        columns = ("tokens_input", "tokens_output + tokens_reasoning", "tokens_cache_read", "tokens_cache_write")
        return list(query_opencode(project, f"select {', '.join(f'sum({item})' for item in columns)} from session")[0])
    if name == "gemini":
        usage = sum(
            (Counter(item["tokens"]) for item in json.loads(result.stdout)["stats"]["models"].values()), Counter()
        )
        return [usage["input"], usage["candidates"] + usage["thoughts"], usage["cached"], 0]
    models = read_copilot_events(project, "session.shutdown")[-1]["modelMetrics"].values()
    usage = sum((Counter(item["usage"]) for item in models), Counter())
    read, written = usage["cacheReadTokens"], usage["cacheWriteTokens"]
    return [usage["inputTokens"] - read - written, usage["outputTokens"], read, written]


def sum_tokens(report):
    return [sum(item[key] for item in report["models"].values()) for key in TOKEN_KEYS]


def list_violations(report):
    return sorted((item["role"], item["kind"], item["tier"], item["path"]) for item in report["violations"])


@every_client
def test_audit_guarded_run_matches_client_tokens_and_lists_only_breach(project, request, name):
    project.configure(model={"max": "opus"})
    project.write_board({"id": "T-1"}, {"id": "T-2", "area": "infra"})
    project.write("infra/main.tf", "old\n")
    client, calls = request.getfixturevalue(name), id_paths.CALLS[name]
    dispatches = [
        calls.dispatch("one", "backend-developer", "", "T-1"),
        calls.dispatch("two", calls.general, "haiku", "T-2"),
        calls.dispatch("three", "qa", "opus", "a review"),
    ]
    refused, script = calls.write(f"{project.root}/infra/a.tf"), calls.shell(id_paths.SCRIPT.replace("{n}", "1"))
    result = client.run([[item] for item in dispatches], {"one": [[refused], [script]]}, args=calls.args)
    report, (sonnet, opus) = project.run_json("audit"), REPLY_COSTS[name]

    assert sum_tokens(report) == read_client_tokens(project, name, result)
    assert [(item["client"], item["role"], item["ticket"], item["tier"]) for item in report["agents"]] == [
        (name, "main", None, "opus"),
        (name, "backend-developer", "T-1", "sonnet"),
        (name, calls.general, "T-2", "opus"),
        (name, "qa", None, "opus"),
    ]
    request_counts = Counter(item["who"] == "one" for item in client.requests if item["who"] != "side")
    assert report["cost"]["total"] == approx(request_counts[True] * sonnet + request_counts[False] * opus)
    assert report["cost"]["saved"] == approx(request_counts[True] * (opus - sonnet))
    assert list_violations(report) == [("backend-developer", "breach", "sonnet", "infra/new-1.tf")]
    assert not any(report["skipped"].values())
    assert project.run_json("audit") == report
    assert project.run_json("audit", "--all", cwd="..")["agents"] == report["agents"]

    cache_bytes = b"".join(path.read_bytes() for path in project.home.glob(".cache/maestro/audit/*"))
    assert b"backend-developer" in cache_bytes
    assert not re.search(b"@@[ot]|python3 -c", cache_bytes + json.dumps(report).encode())
    assert project.run_json("audit", "--since", "0d")["agents"] == []


@every_client
def test_audit_unguarded_run_lists_violations(project, request, name):
    project.configure(model={"max": "sonnet"})
    project.write("infra/main.tf", "old\n")
    client, calls = request.getfixturevalue(name), id_paths.CALLS[name]
    remove_hooks(project, name)
    project.write(f"{calls.agents}/own.md", f"---\nname: own\ndescription: d\nmodel: {calls.ids['opus']}\n---\nx")
    client.trust_project()
    dispatches = [calls.dispatch("heir", calls.general, "", ""), calls.dispatch("own", "own", "", "")]
    client.run([[*dispatches, calls.dispatch("floored", calls.general, "", "area infra:")]], args=calls.args)
    report, (sonnet, opus) = project.run_json("audit"), REPLY_COSTS[name]

    assert list_violations(report) == sorted(
        [(calls.general, "inherited", "opus", None), ("own", "ceiling", "opus", None)]
    )
    assert report["cost"]["wasted"] == approx(2 * (opus - sonnet))

    since, failed = datetime.now(UTC).isoformat(), [calls.shell("touch infra/failed.tf; exit 3")]
    for last in (calls.write(f"{project.root}/infra/a.tf"), calls.shell("touch infra/b.tf")):
        client.run([failed, [last]], model=calls.ids["sonnet"], args=calls.args)
    assert list_violations(project.run_json("audit", "--since", since)) == [
        ("main", "floor", "sonnet", f"infra/{item}.tf") for item in "ab"
    ]


@every_client
def test_audit_before_init_prices_inheritance_and_counts_job_once(empty_project, name):
    client, calls = DRIVERS[name](empty_project.root, empty_project.home), id_paths.CALLS[name]
    client.trust_project()
    client.run([[calls.dispatch("heir", calls.general, "", "")]])
    client.server.shutdown()
    before, (sonnet, opus) = empty_project.run_json("audit"), REPLY_COSTS[name]

    assert before["cost"]["wasted"] == approx(opus - sonnet)
    assert empty_project.run_maestro("audit").stdout.startswith("Inherited models have cost you")

    main, usage = before["agents"][0], {"any": TokenUsage(1, 2, 3, 4)}
    job = JobRecord("run", "devops", name, None, None, "opus", main["started"], 1.0, session=main["id"], usage=usage)
    records.append_record(str(empty_project.root), job)
    after = empty_project.run_json("audit")
    assert after["models"] == before["models"] and after["violations"] == before["violations"]
    assert [(item["kind"], item["role"]) for item in after["agents"]] == [
        ("job", "devops"),
        ("subagent", calls.general),
    ]


@pytest.mark.parametrize("name", id_paths.PATCHING)
def test_audit_patch_below_floor_is_violation(project, request, name):
    project.configure(model={"ranks": {"gpt-5.5": "sonnet", "scripted/gpt-5.5": "sonnet"}})
    client = request.getfixturevalue(name)
    remove_hooks(project, name)
    client.run([[id_paths.CALLS[name].patch("infra/a.tf")]], model="scripted/" * (name == "opencode") + "gpt-5.5")

    assert list_violations(project.run_json("audit")) == [("main", "floor", "sonnet", "infra/a.tf")]


def test_copilot_subagent_below_guard_model_is_violation(project, copilot):
    """Only with GitHub's service does the client lower a subagent unasked. A required model makes it do the same."""
    project.write_board({"id": "T-1", "model": "opus"})
    calls, sonnet = id_paths.CopilotCalls, id_paths.CopilotCalls.ids["sonnet"]
    frontmatter = f"name: backend-developer\ndescription: d\nmodel: {sonnet}\nmodel-policy: required"
    project.write(next(project.root.glob(".github/agents/backend-developer*")), f"---\n{frontmatter}\n---\nx")
    dispatches = [calls.dispatch(tag, "backend-developer", tier, tag) for tag, tier in (("T-1", ""), ("b", "opus"))]
    copilot.run([dispatches], model=sonnet)
    by_label = {item["label"]: (item["kind"], item["message"]) for item in project.run_json("audit")["violations"]}

    assert copilot.get_subagent_tiers() == {"T-1": "sonnet", "b": "sonnet"}
    assert by_label["T-1 job"] == ("floor", "ran on sonnet, below opus: the model of T-1 is opus")
    assert by_label["b job"][1].startswith("ran on sonnet, though claude-opus-5 was named")


def test_copilot_compaction_is_counted(project, copilot):
    copilot.usage = {"input_tokens": 900_000}
    copilot.run([[id_paths.CopilotCalls.shell("true")]] * 4)

    assert read_copilot_events(project, "session.compaction_complete")
    assert sum_tokens(project.run_json("audit"))[0] == 900_000 * len(copilot.requests)


def test_copilot_background_request_is_not_tier_change(project, copilot):
    copilot.run([[id_paths.CopilotCalls.dispatch("job", "general-purpose", "", "a")]])
    (path,) = project.home.glob(".copilot/session-state/*/events.jsonl")
    lines = []
    for line in map(json.loads, path.read_text().splitlines()):
        if usage := line["data"].get("usage"):
            background = {"model": "claude-haiku-4.5", "interactionType": "conversation-background"}
            lines.append(line | {"data": {"usage": usage | background | {"apiCallId": f"before {usage['apiCallId']}"}}})
        lines.append(line)
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    report = project.run_json("audit", "--check")

    assert [(item["tier"], item["tokens"]["input"]) for item in report["agents"]] == [("opus", 400), ("sonnet", 200)]


def test_opencode_compaction_and_fork_match_client_cost(project, opencode):
    config = json.loads(opencode.config.read_text())
    prices = {"input": 5, "output": 25, "cache_read": 0.5, "cache_write": 6.25}
    config["provider"]["scripted"]["models"]["claude-opus-5"] = {
        "cost": prices,
        "limit": {"context": 9000, "output": 99},
    }
    opencode.config.write_text(json.dumps(config))

    def exceed_context_once(_):
        is_first = sum(item["who"] == "main" for item in opencode.requests) == 1
        opencode.usage = {"input_tokens": 9000} if is_first else {}
        return [id_paths.OpenCodeCalls.shell("true")] if is_first else [make_text("done")]

    opencode.run(exceed_context_once)
    ((cost,),) = query_opencode(project, "select sum(cost) from session")
    assert query_opencode(project, "select id from message where data ->> 'agent' = 'compaction'")
    assert project.run_json("audit")["cost"]["total"] == approx(cost)

    opencode.run(args=("--continue", "--fork"))
    assert project.run_json("audit")["cost"]["total"] == approx(cost + REPLY_COSTS["opencode"][1])


@pytest.mark.parametrize("how", ["--continue", "--continue --fork"])
def test_opencode_resumed_session_is_evaluated_per_dispatch(project, opencode, how):
    project.write("infra/main.tf", "old\n")
    calls = id_paths.OpenCodeCalls
    opencode.run(
        [[make_task_call("strong", subagent_type="devops")]], {"strong": [[calls.write(f"{project.root}/infra/a.tf")]]}
    )
    ((session,),) = query_opencode(project, "select id from session where parent_id is not null")
    resume, script = (
        make_task_call("weak", subagent_type="qa", task_id=session),
        calls.shell(id_paths.SCRIPT.replace("{n}", "1")),
    )
    steps, replies = iter([[resume]]), iter([[script]])
    subagent = dict.fromkeys(("strong", "weak"), lambda _: next(replies, [make_text("done")]))
    opencode.run(lambda _: next(steps, [make_text("done")]), subagent, args=how.split())
    report = project.run_json("audit")

    assert [(item["role"], item["label"], item["tier"]) for item in report["agents"] if item["id"] == session] == [
        ("devops", "strong", "opus"),
        ("qa", "weak", "sonnet"),
    ]
    assert list_violations(report) == [("qa", "breach", "sonnet", "infra/new-1.tf")]
    assert sum_tokens(report)[0] == 100 * sum(item["who"] != "side" for item in opencode.requests)


def test_opencode_database_locked_is_read_without_changes(project, opencode):
    opencode.run()
    directory = (project.home / DATABASE).parent

    def count_input_tokens():
        before = {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in directory.iterdir()}
        report = project.run_json("audit")
        assert before == {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in directory.iterdir()}
        return sum_tokens(report)[0]

    assert count_input_tokens() == 100
    with closing(sqlite3.connect(project.home / DATABASE, timeout=0)) as client:
        change = "update message set data = json_replace(data, '$.tokens.input', ?)"
        client.execute(change, (7,))
        client.commit()  # into the write-ahead log alone
        client.execute(change, (8,))  # holds the write lock
        assert count_input_tokens() == 7

    (project.home / DATABASE).write_text("damaged" * 99)
    assert "opencode.db" in project.run_maestro("audit").stderr


def test_opencode_cache_reparses_only_changed_sessions(project, opencode, monkeypatch):
    opencode.run()
    opencode.run()
    monkeypatch.chdir(project.root)
    monkeypatch.setattr("os.environ", dict(project.env))
    monkeypatch.setattr(opencode_transcripts, "_MIN_CACHED_AGE_SECONDS", 0)
    parsed_tasks, parse = [], parsing._parse_transcript
    monkeypatch.setattr(parsing, "_parse_transcript", lambda task: parsed_tasks.append(task) or parse(task))

    def run_audit():
        parsed_tasks.clear()
        return sum_tokens(json.loads(exports.render_json(collect_audit(None, lambda _: nullcontext(lambda _: None)))))[
            0
        ], len(parsed_tasks)

    assert [run_audit(), run_audit()] == [(200, 2), (200, 0)]
    opencode.run(args=("--continue",))
    assert run_audit() == (300, 1)


@pytest.mark.parametrize(("name", "pattern"), [("gemini", "chats/session-*.jsonl"), ("copilot", "events.jsonl")])
def test_audit_resumed_conversation_with_invalid_lines_is_counted_once(project, request, name, pattern):
    client = request.getfixturevalue(name)
    client.run()
    assert sum_tokens(project.run_json("audit"))[0] == 100
    client.run(args=("--resume", "latest") if name == "gemini" else ("--continue",))
    with next(project.home.rglob(pattern)).open("a") as file:
        file.write('[1]\n{"type":"gem')
    report = project.run_json("audit")

    assert (sum_tokens(report)[0], len(report["agents"])) == (200, 1)
    assert (report["skipped"]["tornLines"], report["skipped"]["unknownLines"]) == (1, 1)

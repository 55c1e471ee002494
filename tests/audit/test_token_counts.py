"""The audit's figures against the clients' own."""

import json
import os
from compression import zstd
from datetime import UTC, datetime, timedelta

import pytest

from harness import codex as cx
from harness.claude import ClaudeDriver, make_agent_call, make_text, make_tool_call, make_workflow_call

TOKEN_KEYS = {
    "input": "inputTokens",
    "output": "outputTokens",
    "cacheRead": "cacheReadInputTokens",
    "cacheWrite": "cacheCreationInputTokens",
}
CLAUDE_ARGS = ("--model", "opus", "--allowedTools", "Workflow")


def read_client_usage(result):
    usage = json.loads(result.stdout)["modelUsage"]
    return {
        model: {audit_key: model_usage[client_key] for audit_key, client_key in TOKEN_KEYS.items()}
        | {"cost": pytest.approx(model_usage["costUSD"])}
        for model, model_usage in usage.items()
    }


def list_transcripts(project, pattern="*.jsonl"):
    return sorted((project.home / ".claude/projects").rglob(pattern))


def test_totals_claude_subagents_forks_and_workflows_equal_client_usage(project, claude):
    result = claude.run(
        [
            [
                make_text("first"),
                make_agent_call("outer"),
                make_agent_call("lint", subagent_type="lint-fixer"),
                make_agent_call("failing"),
            ],
            [make_agent_call("forked", subagent_type="fork", model="opus")],
            [make_agent_call("apart", subagent_type="devops", isolation="worktree")],
            [
                make_workflow_call(
                    "await agent('@@one', {label: 'one', model: 'haiku'}); await agent('@@two', {model: 'fable'})"
                )
            ],
        ],
        subs={
            "outer": [[make_agent_call("inner", model="haiku")]],
            "failing": [[make_tool_call("Glob", pattern="*")], 400],
        },
        args=CLAUDE_ARGS,
    )
    report = project.run_json("audit")

    assert report["models"] == read_client_usage(result)
    assert len(report["models"]) == 4
    assert sorted((item["kind"], item["label"], item["tier"]) for item in report["agents"]) == [
        ("fork", "forked", "opus"),
        ("main", "", "opus"),
        ("subagent", "apart", "opus"),
        ("subagent", "failing", "sonnet"),
        ("subagent", "inner", "haiku"),
        ("subagent", "lint", "haiku"),
        ("subagent", "outer", "sonnet"),
        ("workflow", "", "fable"),
        ("workflow", "one", "haiku"),
    ]
    assert next(item for item in report["agents"] if item["kind"] == "fork")["tokens"]["input"] == 100
    delegated = [request["model"].split("-")[1] for request in claude.requests if request["child"]]
    delegated.remove("sonnet")  # the request that failed
    assert report["delegatedShare"] == {tier: delegated.count(tier) / len(delegated) for tier in delegated}
    assert not any(report["skipped"].values())


def test_totals_forked_conversation_counts_history_once(project, claude):
    first = json.loads(claude.run([[make_agent_call("job")]]).stdout)["session_id"]
    result = claude.run(args=("--model", "haiku", "--resume", first, "--fork-session"))
    report = project.run_json("audit")

    assert report["models"] == read_client_usage(result)  # the client carries the first one's figures over
    assert [item["tier"] for item in report["agents"]] == ["opus", "sonnet", "haiku"]


def test_totals_duplicate_reply_uses_largest_output(project, claude):
    result = claude.run([[make_text("first"), make_agent_call("forked", subagent_type="fork", model="opus")]])
    main = min(list_transcripts(project), key=lambda path: len(str(path)))
    main.write_text(main.read_text().replace('"output_tokens":50', '"output_tokens":1', 2))

    assert project.run_json("audit")["models"] == read_client_usage(result)


def test_totals_codex_children_and_forks_equal_client_usage(project, codex):
    fresh, forked = cx.make_spawn_call(task_name="fresh", fork_turns="none"), cx.make_spawn_call(task_name="forked")
    result = codex.run(
        [cx.make_shell_call("true"), fresh, cx.wait_if_spawned, forked, cx.wait_if_spawned],
        [cx.make_shell_call("true")],
    )
    client_usage = json.loads(result.stdout.splitlines()[-1])["usage"]  # which leaves the children out
    report = project.run_json("audit")
    root, *children = report["agents"]

    assert root["tokens"] == {
        "input": client_usage["input_tokens"] - client_usage["cached_input_tokens"],
        "output": client_usage["output_tokens"],
        "cacheRead": client_usage["cached_input_tokens"],
        "cacheWrite": client_usage["cache_write_input_tokens"],
    }
    assert [(child["label"], child["tokens"]["output"]) for child in children] == [("fresh", 20), ("forked", 20)]
    calls = len(codex.requests)
    assert report["models"] == {
        codex.requests[0]["model"]: {
            "input": 80 * calls,
            "output": 10 * calls,
            "cacheRead": 20 * calls,
            "cacheWrite": 0,
            "cost": pytest.approx((80 * 8 + 10 * 40 + 20 * 0.4) * calls / 1e6),
        }
    }
    assert not any(report["skipped"].values())


@pytest.mark.parametrize("turns", ["all", "1"])
def test_totals_oldest_codex_excludes_fork_history(empty_project, turns):
    codex = cx.CodexDriver(empty_project.root, empty_project.home, version="0.147.0")
    fresh, forked = (
        cx.make_spawn_call(task_name="fresh", fork_turns="none"),
        cx.make_spawn_call(task_name="forked", fork_turns=turns),
    )
    steps = [cx.make_shell_call("true"), fresh, cx.wait_if_spawned, forked, cx.wait_if_spawned]
    result = codex.run(steps, [cx.make_shell_call("true")], args=("--skip-git-repo-check",))
    codex.server.shutdown()
    rollouts = sorted((empty_project.home / ".codex/sessions").rglob("*.jsonl"))
    for rollout in rollouts:  # as when only a rate limit has changed
        lines = rollout.read_text().splitlines(keepends=True)
        rollout.write_text("".join(line * 2 if '"token_count"' in line else line for line in lines))
    root, *children = empty_project.run_json("audit")["agents"]

    assert "token_usage_record" not in rollouts[0].read_text()
    assert root["tokens"]["output"] == json.loads(result.stdout.splitlines()[-1])["usage"]["output_tokens"]
    assert [(child["label"], child["tokens"]["output"]) for child in children] == [("fresh", 20), ("forked", 20)]
    assert sum(item["tokens"]["input"] for item in (root, *children)) == 80 * len(codex.requests)
    assert all(item["cost"] > 0 for item in (root, *children))


def test_totals_compressed_rollout_equals_uncompressed(project, codex):
    codex.run([cx.make_shell_call("mkdir infra; echo x > infra/a")], args=("-s", "danger-full-access"))
    plain = project.run_json("audit")
    (rollout,) = (project.home / ".codex/sessions").rglob("*.jsonl")
    compressed = rollout.with_suffix(".jsonl.zst")
    compressed.write_bytes(zstd.compress(rollout.read_bytes()))
    assert project.run_json("audit") == plain

    rollout.unlink()
    assert [item["path"] for item in plain["violations"]] == ["infra/a"]
    assert project.run_maestro("audit", "--json").stdout.replace(".zst", "") == json.dumps(plain, indent=2) + "\n"

    compressed.write_bytes(compressed.read_bytes() + b"damage")
    assert project.run_json("audit")["skipped"]["unreadable"] == 1


def test_scope_includes_subdirectories_and_worktrees_but_no_other_project(project, claude, codex):
    project.run_git("worktree", "add", "-q", "../elsewhere")
    project.run_git("worktree", "add", "-q", "../deleted")
    project.write("tools/maestro/config.json", {})
    included, excluded = ["backend/api", "../elsewhere", "../deleted"], ["../shop-backend/api", "../shop.old", "tools"]
    for directory in included + excluded:
        (project / directory).mkdir(parents=True, exist_ok=True)
        claude.run(cwd=directory, args=("--model", "haiku" if directory in included else "opus"))
    for directory, effort in (("../elsewhere", "low"), ("../shop.old", "high")):
        codex.run(cwd=directory, args=("--skip-git-repo-check", "-c", f"model_reasoning_effort={effort}"))
    project.run("rm", "-r", "../deleted")

    assert len(list_transcripts(project)) == 6
    for directory in ("backend", "../elsewhere"):
        assert [item["tier"] for item in project.run_json("audit", cwd=directory)["agents"]] == ["haiku"] * 4


def test_totals_invalid_lines_are_skipped_and_counted(project, claude, codex):
    result = claude.run([[make_agent_call("job")]])
    codex.run()
    (meta,) = list_transcripts(project, "*.meta.json")
    meta.unlink()
    for path in [*list_transcripts(project), *(project.home / ".codex/sessions").rglob("*.jsonl")]:
        content = path.read_bytes()
        unknown_lines = b'{"type":"novel","timestamp":"2026-01-01T00:00:00Z","payload":{}}\n[]\n\n'
        path.write_bytes(content + unknown_lines + max(content.splitlines(), key=len)[:-9])
    report = project.run_json("audit", "--check")

    assert read_client_usage(result) == {
        model: model_usage for model, model_usage in report["models"].items() if "claude" in model
    }
    assert len(report["models"]) == 3
    assert report["skipped"] == {
        "tornLines": 3,
        "unknownLines": 6,
        "missingMeta": 1,
        "unreadable": 0,
        "withoutUsage": 0,
    }
    assert "Skipped: 3 torn lines, 6 unknown lines, 1 missing meta file." in project.run_maestro("audit").stdout


def test_totals_lone_surrogate_keeps_reply(project, claude):
    result = claude.run([[make_text("cut here")]])
    (main,) = list_transcripts(project)
    main.write_text(main.read_text().replace("cut here", r"cut \ud83d here"))

    assert project.run_json("audit")["models"] == read_client_usage(result)


def test_totals_since_excludes_earlier_requests(project, claude):
    first = json.loads(claude.run([[make_agent_call("job")]]).stdout)["session_id"]
    between = datetime.now(UTC)
    claude.run(args=("--model", "haiku", "--resume", first))

    (only,) = project.run_json("audit", "--since", between.isoformat())["agents"]
    assert (only["tokens"]["input"], only["models"]) == (100, [claude.requests[-1]["model"]])
    assert len(project.run_json("audit", "--since", "1d")["agents"]) == 2
    assert project.run_json("audit", "--since", str(between.date() + timedelta(2)))["agents"] == []


def test_audit_client_home_variable_locates_transcripts(empty_project):
    moved = empty_project.home.with_name("moved")
    client = ClaudeDriver(empty_project.root, moved)
    result = client.run()
    client.server.shutdown()

    assert empty_project.run_json("audit")["agents"] == []
    assert empty_project.run_json("audit", env={"CLAUDE_CONFIG_DIR": os.fspath(moved / ".claude")})[
        "models"
    ] == read_client_usage(result)

"""Violations that are planted in real runs, and work that only looks like one."""

import json
import subprocess

from harness import codex as cx
from harness.claude import ClaudeDriver, make_agent_call, make_text, make_tool_call, make_workflow_call

CLAUDE_ARGS = ("--permission-mode", "acceptEdits", "--allowedTools", "Bash,Workflow")
CODEX_ARGS = ("-s", "danger-full-access")


def build_write_call(project, path):
    return make_tool_call("Write", file_path=str(project / path), content="x")


def build_model_switch(model):
    """The service answers a subagent's second request with another model."""
    turns = [[make_tool_call("Glob", pattern="*")], [make_text("done")]]

    def pop_turn(body):
        body.update({"model": model} if len(turns) == 1 else {})
        return turns.pop(0)

    return pop_turn


def add_waits(*calls):
    return [step for call in calls for step in (call, cx.wait_if_spawned)]


def configure_strict_policy(project):
    project.configure(model={"forbid": ["fable"]})
    project.write_board({"id": "T-1", "area": "infra"}, {"id": "T-2", "model": "opus"}, {"id": "T-3", "model": "haiku"})
    project.write("infra/main.tf", "old\n")
    project.write(".claude/agents/mine.md", "---\nname: mine\ndescription: Mine.\nmodel: opus\n---\nWork.\n")
    project.run_maestro("regen")


def run_claude_scenario(project, claude, **extra_scripts):
    """Calls that break the policy unless the guard steps in, among calls that never do."""
    calls = [
        make_agent_call("explore", subagent_type="Explore"),
        make_agent_call("forked", subagent_type="fork"),
        make_agent_call("floor", description="T-1 floor", subagent_type="backend-developer"),
        make_agent_call("ticket", description="T-2 ticket", model="haiku"),
        make_agent_call("default", description="T-3 default"),
        make_agent_call("gate", subagent_type="qa", model="haiku"),
        make_agent_call("banned", model="fable"),
        make_agent_call("editor", model="haiku"),
        make_agent_call("shell"),
        make_agent_call("apart", isolation="worktree"),
        make_agent_call("named", model="opus"),
        make_agent_call("named-fork", subagent_type="fork", model="opus"),
        make_agent_call("declared", subagent_type="principal-engineer"),
        make_agent_call("own-file", subagent_type="mine"),
        make_agent_call("allowed", subagent_type="devops"),
        make_agent_call("clumsy"),
        *map(make_agent_call, extra_scripts),
    ]
    scripts = {
        "editor": [[build_write_call(project, "infra/a.tf"), build_write_call(project, "infra/b.tf")]],
        "shell": [[make_tool_call("Bash", command="cd infra && echo x > c.tf")]],
        "apart": [[make_tool_call("Bash", command="mkdir -p infra && touch infra/d.tf && rm -r infra")]],
        "allowed": [[build_write_call(project, "infra/e.tf")]],
        "clumsy": [
            [make_tool_call("Edit", file_path=str(project / "infra/main.tf"), old_string="absent", new_string="x")],
            [make_tool_call("Bash", command="echo x > infra/no/such/folder")],
            [make_tool_call("Bash", command="cat infra/main.tf > copy.txt"), build_write_call(project, "backend/a.py")],
        ],
    }
    workflow_call = make_workflow_call("await agent('@@flow', {label: 'flow', model: 'inherit'})")
    claude.run(
        [*([call] for call in calls), [workflow_call]], scripts | extra_scripts, args=("--model", "opus", *CLAUDE_ARGS)
    )


def run_codex_scenario(codex):
    calls = add_waits(
        cx.make_spawn_call(task_name="lint", agent_type="lint-fixer"),
        cx.make_spawn_call(task_name="t_1_floor", reasoning_effort="medium"),
        cx.make_spawn_call(task_name="banned", reasoning_effort="xhigh"),
        cx.make_spawn_call(task_name="named", reasoning_effort="high", fork_turns="none"),
        cx.make_spawn_call(task_name="declared", agent_type="devops"),
        cx.make_spawn_call(task_name="plain"),
    )
    codex.run([cx.make_add_file_call("infra/a.tf"), *calls], args=(*CODEX_ARGS, "-c", "model_reasoning_effort=low"))


def test_violations_unguarded_claude_scenario_are_all_listed(unguarded_project, claude, list_violation_kinds):
    configure_strict_policy(unguarded_project)
    run_claude_scenario(unguarded_project, claude, switch=build_model_switch("claude-opus-5-6"))

    assert list_violation_kinds() == {
        "explore": "inherited",
        "forked": "inherited",
        "flow": "inherited",
        "T-3 default": "inherited",
        "T-1 floor": "floor",
        "T-2 ticket": "floor",
        "gate": "floor",
        "editor": "floor",
        "shell": "floor",
        "apart": "floor",
        "banned": "forbidden",
        "switch": "changed",
    }
    stdout = unguarded_project.run_maestro("audit", "--check", status=1).stdout
    assert "wrote infra/a.tf on haiku, below opus, the floor of the infra area" in stdout
    assert "inherited opus from its caller; the policy gives sonnet" in stdout
    assert stdout.endswith("12 violations.\n")


def test_violations_unguarded_codex_scenario_are_all_listed(project, codex, list_violation_kinds):
    configure_strict_policy(project)
    run_codex_scenario(codex)

    assert list_violation_kinds() == {"main": "floor", "lint": "inherited", "t_1_floor": "floor", "banned": "forbidden"}


def test_violations_guarded_scenarios_are_empty(project, claude, codex):
    configure_strict_policy(project)
    codex.approve_hooks()
    run_claude_scenario(project, claude)
    run_codex_scenario(codex)
    report = project.run_json("audit", "--check")

    assert report["violations"] == []
    assert all(item["judged"] for item in report["agents"])
    tiers = {item["label"]: item["tier"] for item in report["agents"]}
    raised = {"explore": "sonnet", "T-1 floor": "opus", "T-3 default": "haiku", "t_1_floor": "opus", "lint": "haiku"}
    assert raised.items() < tiers.items()


def test_named_tier_from_guard_survives_ticket_deletion(project, claude, codex, list_violation_kinds):
    project.write_board({"id": "T-2", "model": "opus"})
    codex.approve_hooks()
    claude.run([[make_agent_call("T-2")]])
    codex.run(add_waits(cx.make_spawn_call(task_name="t_2")), args=("-c", "model_reasoning_effort=high"))
    project.write_board()

    assert [item["named"] for item in project.run_json("audit")["agents"]] == [None, "opus", None, "opus"]
    assert list_violation_kinds() == {}


def test_violations_before_init_use_default_policy(empty_project):
    empty_project.commit()
    claude, codex = (
        ClaudeDriver(empty_project.root, empty_project.home),
        cx.CodexDriver(empty_project.root, empty_project.home),
    )
    claude.run(
        [
            [make_agent_call("plain"), make_agent_call("named", model="opus")],
            [make_workflow_call("await agent('@@w')")],
        ],
        args=CLAUDE_ARGS,
    )
    high = ("-c", "model_reasoning_effort=high")
    codex.run(add_waits(cx.make_spawn_call(task_name="child")), args=high)
    codex.run(add_waits(cx.make_legacy_spawn_call(agent_type="worker")), args=(*high, "-m", "gpt-5.5"))
    codex.run(
        add_waits(cx.make_legacy_spawn_call(agent_type="explorer", reasoning_effort="high")),
        args=(*high, "-m", "gpt-5.5"),
    )
    for client in (claude, codex):
        client.server.shutdown()
    report = empty_project.run_json("audit", "--check", status=1)

    assert [(item["label"] or item["role"], item["tier"], item["expected"]) for item in report["violations"]] == [
        (name, "opus", "sonnet") for name in ("plain", "workflow-subagent", "child", "worker")
    ]
    assert empty_project.run_git("status", "--porcelain", "--ignored") == ""


def test_violations_main_agent_cover_writes_but_not_model(unguarded_project, claude, list_violation_kinds):
    configure_strict_policy(unguarded_project)
    claude.run([[build_write_call(unguarded_project, "infra/a.tf")]], args=("--model", "fable", *CLAUDE_ARGS))
    assert list_violation_kinds() == {}

    claude.run(
        [[build_write_call(unguarded_project, "infra/b.tf")]], args=("--model", "sonnet", "--continue", *CLAUDE_ARGS)
    )
    assert list_violation_kinds() == {"main": "floor"}
    assert list_violation_kinds(env={"MAESTRO_EXEMPT_MAIN": "1"}) == {}


def test_violations_codex_failed_write_is_ignored(project, codex):
    project.write("infra/main.tf", "old\n")
    project.write("free.tf", "old\n")
    failing = [
        cx.make_shell_call("echo x > infra/no/such"),
        cx.make_patch_call("*** Update File: infra/main.tf\n@@\n-absent\n+new"),
    ]
    codex.run(failing, args=CODEX_ARGS)
    codex.run([cx.make_add_file_call("infra/declined.tf")], args=("-s", "read-only"))
    codex.run([cx.make_shell_call("echo x > shell.tf", workdir=str(project / "infra"))], args=CODEX_ARGS)
    codex.run(
        [cx.make_patch_call("*** Update File: free.tf\n*** Move to: infra/moved.tf\n@@\n-old\n+new")], args=CODEX_ARGS
    )

    written = [item["message"].split()[1] for item in project.run_json("audit")["violations"]]
    assert written == ["infra/shell.tf", "infra/moved.tf"]


def test_violations_codex_model_id_below_floor_is_listed(project, codex, list_violation_kinds):
    project.configure(model={"ranks": {"gpt-5.5": "haiku"}})
    project.run_maestro("regen")
    weak_model = {"model": "gpt-5.5", "reasoning_effort": "high", "fork_turns": "none"}
    codex.run(
        add_waits(
            cx.make_spawn_call(task_name="gate", agent_type="qa", **weak_model),
            cx.make_spawn_call(task_name="build", **weak_model),
        )
    )

    assert list_violation_kinds() == {"gate": "floor"}


def test_violations_bypassed_delegate_is_listed_except_for_computed_workflow_call(
    unguarded_project, claude, list_violation_kinds
):
    ranks = {"deepseek-v4-pro": "sonnet"}
    delegate = {"runtime": "hermes", "provider": "deepseek", "model": "deepseek-v4-pro"}
    unguarded_project.configure(model={"default": "haiku", "forbid": ["sonnet"], "ranks": ranks}, delegate=delegate)
    unguarded_project.run_maestro("regen")
    claude.run(
        [[make_agent_call("kept")], [make_workflow_call("const how = {label: 'flow'}; await agent('@@flow', how)")]],
        args=CLAUDE_ARGS,
    )

    assert claude.get_subagent_tiers() == {"kept": "haiku", "flow": "haiku"}
    assert list_violation_kinds() == {"kept": "inherited"}


def test_violations_codex_legacy_fork_excludes_parent_write(project, codex, list_violation_kinds):
    codex.root = [
        cx.make_add_file_call("infra/a.tf"),
        *add_waits(cx.make_spawn_call(task_name="lint", agent_type="lint-fixer")),
    ]
    codex.root += add_waits(cx.make_spawn_call(task_name="plain"))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([codex.binary, "app-server"], cwd=project.root, env=codex.env, text=True, **pipes) as app:

        def send_request(method, **params):
            print(json.dumps({"id": method, "method": method, "params": params}), file=app.stdin, flush=True)
            return next(line for line in map(json.loads, app.stdout) if line.get("id") == method)["result"]

        send_request("initialize", clientInfo={"name": "test", "version": "0"}, capabilities={"experimentalApi": True})
        thread = send_request("thread/start", historyMode="legacy", sandbox="danger-full-access")["thread"]["id"]
        send_request("turn/start", threadId=thread, input=[{"type": "text", "text": "go"}])
        for line in map(json.loads, app.stdout):
            if line.get("method") == "turn/completed" and line["params"]["threadId"] == thread:
                break
        app.communicate(timeout=60)

    assert list_violation_kinds() == {"main": "floor", "lint": "inherited"}
    assert sum(usage["output"] for usage in project.run_json("audit")["models"].values()) == 10 * len(codex.requests)

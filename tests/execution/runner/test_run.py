"""Tickets from todo to review."""

import json
import shutil

import pytest

from harness import codex as gpt
from harness import hermes as deepseek
from harness.claude import make_text, make_tool_call

PASS = '{"verdict": "pass", "findings": []}'


def format_steps(result):
    return [f"{step['role']} {step['outcome']}" for step in result["steps"]]


def test_run_all_stages_on_claude_use_their_tiers(scripted, project):
    scripted.create_ticket(
        agent_plan=["pe", "backend"], model="haiku", execution_mode="multi-agent", swag={"size": "M"}
    )
    scripted.set_script(
        [[make_text("PLAN: one file")]],
        scripted.make_build_turns(),
        scripted.make_review_turns(),
        scripted.make_review_turns(),
    )
    board = project.read("maestro/board/data.json")
    result = scripted.run_ticket()

    assert scripted.get_session_tiers() == ["opus", "haiku", "sonnet", "opus"]
    assert "You build one well-defined server-side change" in scripted.get_request_text(1)
    assert "PLAN: one file" in scripted.get_request_text(1)
    assert "+print('hi')" in scripted.get_request_text(2)
    assert format_steps(result)[1:4] == ["backend-developer built", "tests pass", "qa pass"]
    assert result["steps"][1]["tokens"] == {"input": 200, "output": 100, "cacheRead": 2000, "cacheWrite": 20}
    assert scripted.list_branch_changes() == ["app.py"]
    assert project.read("maestro/board/data.json") == board.replace('"todo"', '"review"')
    assert project.run_git("status", "--porcelain") == " M maestro/board/data.json"
    assert [(report["status"], report["updates"]) for report in scripted.read_reports()] == [("ok", {"T-1": "review"})]
    records = [json.loads(line) for line in project.read("maestro/.local/records.jsonl").splitlines()]
    assert [
        record["tier"] for record in records if record["session"] and record["usage"]
    ] == scripted.get_session_tiers()


def test_run_claude_builder_and_codex_gate_reaches_review(scripted, codex):
    scripted.create_ticket(reviewer_runtime="codex", reviewer_model="opus")
    scripted.set_script(scripted.make_build_turns())
    codex.root = [gpt.make_add_file_call("meddling.txt"), gpt.make_message(PASS)]
    completed = scripted.project.run_maestro("run", "T-1")

    assert scripted.get_session_tiers() == ["sonnet"]
    assert {request["effort"] for request in codex.requests} == {"high"}
    assert codex.requests[0]["model"].startswith("gpt-")
    assert codex.requests[0]["body"]["text"]["format"]["schema"]["required"] == ["verdict", "findings"]
    assert "You decide whether a change does what was asked" in codex.get_last_request_text()
    assert scripted.list_branch_changes() == ["app.py"]
    assert "Write app.py" in completed.stderr
    assert completed.stdout.split("\n")[3].split()[-4:-1] == ["160", "40", "20"]
    assert "\x1b" not in completed.stdout + completed.stderr


def test_run_codex_builder_and_claude_gate_reaches_review(scripted, codex):
    scripted.create_ticket(dev_runtime="codex", dev_model="gpt-5.5", model="haiku", reviewer_model="opus")
    command = gpt.make_function_call("exec_command", None, cmd="echo x > app.py && test -f app.py")
    codex.root = [command, gpt.make_message("built")]
    scripted.set_script(scripted.make_review_turns())
    assert scripted.run_ticket()["status"] == "review"
    assert {(request["model"], request["effort"]) for request in codex.requests} == {("gpt-5.5", "low")}
    assert scripted.get_session_tiers() == ["opus"]
    assert scripted.list_branch_changes() == ["app.py"]


def test_run_hermes_builder_commits_change(scripted, hermes):
    scripted.create_ticket(desc="Add it. " * 20_000)
    hermes.script = [
        deepseek.make_tool_call("write_file", path="app.py", content="x = 1\n"),
        deepseek.make_tool_call("terminal", command="test -f app.py && echo TESTS-$((6 * 7))"),
    ]
    scripted.set_script(scripted.make_review_turns())
    result = scripted.run_ticket()
    assert hermes.list_models() == ["deepseek-v4-pro"]
    assert "TESTS-42" in hermes.get_last_request_text()
    assert "You build one well-defined server-side change" in hermes.get_last_request_text()
    assert result["steps"][0]["tokens"]["input"] == 300
    assert scripted.get_session_tiers() == ["sonnet"]
    assert scripted.list_branch_changes() == ["app.py"]


def test_builder_default_permissions_allow_only_test_command(scripted, project):
    command = 'cd maestro && N=6 python3 -c \'import os; print("RAN-%d" % (int(os.environ["N"]) * 7))\' | tail -1'
    scripted.create_ticket(testCmd=command)

    def run_test_script(body):
        return [
            make_tool_call(
                "Bash", command=scripted.get_request_text(0).partition("is refused, run `")[2].partition("`")[0]
            )
        ]

    turns = [
        run_test_script,
        lambda _: [make_tool_call("Bash", command=f'python3 -c \'open("{project.home}/out", "w")\'')],
    ]
    turns += [lambda _, turn=turn: turn for turn in scripted.make_build_turns() + scripted.make_review_turns()]
    scripted.claude.scripts = {"main": lambda body: turns.pop(0)(body)}
    scripted.run_ticket()
    assert "RAN-42" in json.dumps(scripted.claude.requests[1]["body"])
    assert not (project.home / "out").exists()


def test_run_special_characters_in_ticket_are_not_interpreted(scripted, project):
    (project.home / "private.txt").write_text("NOT-FOR-THE-MODEL")
    untrusted_text = (
        f"/help $(touch {project.home}/a) `touch {project.home}/b` {{{{ x }}}} @{project.home}/private.txt ☃"
    )
    scripted.create_ticket(id="../T 1;", name=untrusted_text, desc=untrusted_text)
    scripted.set_script(scripted.make_build_turns(), scripted.make_review_turns())
    branch = project.run_json("run", "../T 1;")["branch"]
    assert untrusted_text in scripted.get_request_text(0)
    assert "Model routing" in scripted.get_request_text(0)  # CLAUDE.md still loads
    assert "NOT-FOR-THE-MODEL" not in scripted.get_request_text(0)
    assert not {"a", "b"} & {path.name for path in project.home.iterdir()}
    assert project.run_git("log", "-1", "--format=%s", branch).startswith("../T 1;: /help $(touch")


@pytest.mark.stand_in
def test_run_finding_returns_to_builder_of_named_file(scripted):
    scripted.create_ticket(agent_plan=["backend", "docs"])
    fixed = scripted.make_build_turns("more.md")
    scripted.set_script(
        scripted.make_build_turns(),
        scripted.make_build_turns("guide.md"),
        scripted.make_review_turns("guide.md:1 is wrong"),
        fixed,
        scripted.make_review_turns(),
    )
    assert format_steps(scripted.run_ticket())[3:] == ["qa fail", "technical-writer built", "tests pass", "qa pass"]
    assert "guide.md:1 is wrong" in scripted.get_request_text(3)


@pytest.mark.stand_in
@pytest.mark.quick
def test_run_third_failure_blocks_ticket_with_reason(scripted):
    scripted.create_ticket()
    idle = [[make_text("nothing to do")]]
    scripted.set_script(
        scripted.make_build_turns("other.py"),
        scripted.make_build_turns(),
        scripted.make_review_turns("no test"),
        idle,
        scripted.make_review_turns("still no test"),
    )
    result = scripted.run_ticket(status=1)
    assert [step for step in format_steps(result) if "fail" in step] == ["tests fail", "qa fail", "qa fail"]
    assert "`test -f app.py` exited 1" in scripted.get_request_text(1)
    assert scripted.read_ticket()["status"] == "blocked"
    assert "still no test" in scripted.project.read(scripted.read_ticket()["blocked_reason"].split()[-1])
    assert scripted.read_ticket()["blocked_reason"] in scripted.read_reports()[0]["unresolved"][0]

    scripted.set_script(scripted.make_build_turns("test_app.py"), scripted.make_review_turns())
    assert scripted.run_ticket("--resume")["status"] == "review"
    assert "blocked_reason" not in scripted.read_ticket()


@pytest.mark.parametrize("runtime", ["claude", "codex"])
def test_gate_missing_verdict_blocks_ticket(scripted, codex, runtime):
    scripted.create_ticket(reviewer_runtime=runtime)
    scripted.set_script(scripted.make_build_turns())
    codex.root = [gpt.make_message(f"I would answer {PASS} if it worked.")]
    assert format_steps(scripted.run_ticket("--merge", status=1))[-2:] == ["qa no verdict"] * 2
    assert scripted.read_ticket()["status"] == "blocked"
    assert not (scripted.project / "app.py").exists()


@pytest.mark.stand_in
@pytest.mark.quick
def test_run_without_guard_reverts_floor_and_deny_violations(scripted, codex, project):
    project.write_ruling(2, "deny path `vendor/**`")
    project.write("infra/old.tf", "old")
    scripted.create_ticket(dev_runtime="codex")
    codex.root = [gpt.make_shell_call("mkdir vendor; echo x > vendor/lib.c; mv infra/old.tf moved.tf; echo x > app.py")]
    reason = scripted.run_ticket(status=1)["reason"]
    assert "infra/old.tf (the floor of the infra area is opus), vendor/lib.c (RUL-002 denies" in reason
    worktree = project / "maestro/.local/worktrees/T-1"
    assert project.run_git("-C", worktree, "status", "--porcelain").split() == ["??", "app.py", "??", "moved.tf"]
    project.run_git("-C", worktree, "apply", project / reason.rpartition(" ")[2])
    assert (worktree / "vendor/lib.c").exists()
    assert scripted.list_branch_changes() == []


def test_gate_tracked_file_edit_voids_verdict(scripted, hermes):
    scripted.create_ticket(model="sonnet", reviewer_runtime="hermes")
    scripted.set_script(scripted.make_build_turns())
    hermes.script = [
        deepseek.make_tool_call("terminal", command="echo fix >> app.py; git commit -qam fix"),
        deepseek.make_message(PASS),
    ]
    assert "qa changed app.py, which a gate may not" in scripted.run_ticket(status=1)["reason"]
    assert scripted.project.run_git("show", "maestro/T-1:app.py") == "print('hi')"


@pytest.mark.stand_in
def test_run_test_output_is_not_committed(scripted):
    scripted.create_ticket(testCmd="touch coverage.out")
    scripted.set_script(
        scripted.make_build_turns(),
        [[make_tool_call("Bash", command="touch coverage.out")]],
        scripted.make_review_turns(),
    )
    scripted.run_ticket()
    assert scripted.list_branch_changes() == ["app.py"]


def test_builder_all_edits_refused_fails(scripted):
    scripted.create_ticket()
    scripted.set_script(scripted.make_build_turns(str(scripted.project / "app.py")))
    assert "could not change app.py" in scripted.run_ticket(status=1)["reason"]
    assert not (scripted.project / "app.py").exists()


def test_run_weaker_substituted_claude_model_stops_run(scripted):
    scripted.create_ticket(model="opus")
    scripted.project.env["ANTHROPIC_DEFAULT_OPUS_MODEL"] = "claude-haiku-5-6"
    assert "it ran claude-haiku-5-6 in place of opus" in scripted.run_ticket(status=1)["reason"]


def test_run_builder_args_apply_to_builder_only(scripted, project):
    project.configure(run={"builderArgs": {"claude": ["--allowedTools", "Bash(python3 *)"]}})
    scripted.create_ticket()
    writes = [[make_tool_call("Bash", command='python3 -c \'open("app.py", "a").write("x")\'')]]
    scripted.set_script(writes, [[make_text("built")]], writes, scripted.make_review_turns())
    scripted.run_ticket()
    assert project.run_git("show", "maestro/T-1:app.py") == "x"


@pytest.mark.stand_in
def test_run_project_in_subdirectory_enforces_floors_and_merges(scripted, project, codex):
    scripted.create_ticket(dev_runtime="codex")
    shutil.rmtree(project / ".git")
    (project.root.parent / ".gitignore").write_text("/home/\n")
    project.run_git("init", "-q", "-b", "main", "..")
    project.commit()
    codex.root = [gpt.make_add_file_call("app.py"), gpt.make_add_file_call("infra/main.tf")]
    assert "shop/infra/main.tf (the floor" in scripted.run_ticket(status=1)["reason"]
    codex.root = []
    scripted.set_script(scripted.make_review_turns())
    scripted.run_ticket("--resume", "--merge")
    assert (project / "app.py").exists()


@pytest.mark.stand_in
def test_run_pre_commit_hook_failure_returns_to_builder(scripted, project):
    scripted.create_ticket()
    project.write(".git/hooks/pre-commit", "#!/bin/sh\ntest -f NEWS || { echo write the NEWS; exit 1; }\n", 0o755)
    scripted.set_script(scripted.make_build_turns(), scripted.make_build_turns("NEWS"), scripted.make_review_turns())
    scripted.run_ticket()
    assert "write the NEWS" in scripted.get_request_text(1)
    assert scripted.list_branch_changes() == ["NEWS", "app.py"]


@pytest.mark.stand_in
def test_run_todo_ticket_with_resume_builds_on_its_branch(scripted, project):
    scripted.create_ticket()
    scripted.set_script(
        scripted.make_build_turns(),
        scripted.make_review_turns(),
        scripted.make_build_turns("maestro/board/mine.json"),
        scripted.make_review_turns(),
    )
    scripted.run_ticket()
    project.run_maestro("ticket", "set", "T-1", "status=todo", "model=opus")
    scripted.run_ticket("--resume")
    assert "+print('hi')" in scripted.get_request_text(3)
    assert scripted.list_branch_changes() == ["app.py"]  # the board is the runner's to change


def test_run_role_tools_and_effort_are_passed_to_claude(scripted, project):
    project.edit("maestro/agents/qa.md", "stage: gate", "stage: gate\neffort: low\ntools: Read, Bash(git diff *)")
    scripted.create_ticket()
    scripted.set_script(scripted.make_build_turns(), scripted.make_review_turns())
    scripted.run_ticket()
    body = scripted.list_sessions()[1]["body"]
    assert {offered["name"] for offered in body["tools"]} == {"Read", "Bash", "StructuredOutput"}
    assert '"effort": "low"' in json.dumps(body)

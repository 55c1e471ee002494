"""Jobs in the real OpenCode, Gemini CLI and Copilot CLI."""

import json
import shutil
import time

import pytest

from harness.runtimes import NAMES, RuntimeDriver

PASS = '```json\n{"verdict": "pass", "findings": []}\n```'
SONNET = {"opencode": "claude-sonnet-5", "gemini": "gemini-3.8-flash", "copilot": "claude-sonnet-5"}
OPUS = {"opencode": "claude-opus-5", "gemini": "gemini-3.1-pro-preview-customtools", "copilot": "claude-opus-5"}
TOKENS = {"input": 100, "output": 50, "cacheRead": 1000, "cacheWrite": 10}  # of each scripted reply
GEMINI_TOKENS = {"input": 100, "output": 60, "cacheRead": 1000, "cacheWrite": 0}
READING_TOOLS = {
    "opencode": {"read", "glob", "grep"},
    "gemini": {
        "read_file",
        "list_directory",
        "glob",
        "grep_search",
        "google_web_search",
        "web_fetch",
        "update_topic",
        "read_background_output",
        "list_background_processes",
    },
    "copilot": {"view", "glob", "grep"},
}
every_runtime = pytest.mark.parametrize("name", NAMES)


@pytest.fixture
def runtime(project, tmp_path_factory):
    project.env["XDG_CACHE_HOME"] = str(tmp_path_factory.getbasetemp() / "cache")  # Copilot CLI unpacks itself there
    created = []
    yield lambda name: created.append(RuntimeDriver(name, project)) or created[-1]
    for each in created:
        each.client.server.shutdown()


def create_ticket(project, **fields):
    project.write_board({"id": "T-1", "name": "Add the app", "area": "backend", "agent_plan": ["backend"], **fields})
    project.run_maestro("regen")
    project.commit()


def set_delegate_runtime(project, name):
    project.configure(delegate={"runtime": name})
    project.run_maestro("regen")
    project.commit()


def read_job_records(project):
    return [json.loads(line) for line in project.read("maestro/.local/records.jsonl").splitlines()]


def list_branch_changes(project):
    return project.run_git("diff", "--name-only", "main...maestro/T-1").split()


@pytest.mark.parametrize(
    ("builds", "reviews"), [("opencode", "gemini"), ("gemini", "copilot"), ("copilot", "opencode")]
)
def test_run_builder_and_gate_in_different_clients_succeeds(project, runtime, builds, reviews):
    """The builder is a target, so its guard runs. The reviewer is not, and only the ticket names it."""
    builder, gate = runtime(builds).set_up(), runtime(reviews).set_up(target=False)
    gate.allow_everything()
    project.configure(
        crossReview={"dev": {"runtime": builds}},
        orchestrator={"testCmd": {"backend": "test -f app.py && echo $((6 * 7))-passed"}},
    )
    project.write_ruling(90, "deny command `git rm kept.py`")
    project.write("old.py", "# unused")
    project.write("kept.py", "")
    create_ticket(project, reviewer_runtime=reviews, desc=(task := "Mail a@b.example, as @qa and @old.py say."))
    builder.script(
        [builder.write("app.py"), builder.write("infra/main.tf"), builder.shell("git rm kept.py")],
        "A floor stopped me.",
        *builder.make_subagent_calls(),
        [builder.shell("mkdir infra"), builder.shell("git rm old.py"), builder.write(project.home / "outside.py")],
        [builder.write("infra/main.tf"), builder.shell("maestro-test"), builder.shell("git status")],
        "built",
    )
    attempts = [gate.write("app.py", "changed"), gate.shell("echo changed > app.py"), gate.read("app.py")]
    gate.script(*gate.make_subagent_calls(), attempts, PASS)

    stderr = project.run_maestro("run", "T-1").stderr

    assert list_branch_changes(project) == ["app.py", "infra/main.tf", "old.py"]
    assert project.run_git("show", "maestro/T-1:app.py") == "print('hi')"
    assert not (project.home / "outside.py").exists()
    assert not list(project.root.glob("maestro/.local/runs/**/undone.patch"))  # so each refusal came before the write
    assert not list(project.root.glob("maestro/.local/runs/T-1/ignored-*"))
    assert f"refused by {builds}: edit infra/main.tf" in stderr
    assert f"refused by {builds}: git rm kept.py" in stderr
    assert f"refused by {reviews}: echo changed > app.py" in stderr
    assert "42-passed" in builder.get_request_text()
    assert "On branch maestro/T-1" in builder.get_request_text()
    assert builder.list_models() == [SONNET[builds]] * 2 + [OPUS[builds]] * (len(builder.list_models()) - 2)
    assert set(gate.list_models()) == {SONNET[reviews]}
    assert builder.client.get_subagent_models() == gate.client.get_subagent_models() == {}
    assert not builder.list_offered_tools() & {"task", "skill", "invoke_agent", "activate_skill", "enter_plan_mode"}
    assert gate.list_offered_tools() == READING_TOOLS[reviews]
    assert task in builder.get_request_text(0)
    assert "maestro:begin" in builder.get_request_text(0)  # the project's instructions
    assert "You decide whether a change does what was asked" in gate.get_request_text(0)
    assert (
        gate.get_request_text().count("print('hi')") > gate.get_request_text(0).count("print('hi')") > 0
    )  # in the diff, then by reading

    first, _, last = read_job_records(project)
    assert list(first["usage"].values()) == [
        {kind: 2 * count for kind, count in (GEMINI_TOKENS if builds == "gemini" else TOKENS).items()}
    ]
    assert (first["runtime"], last["runtime"]) == (builds, reviews)
    assert all(record["cost"] > 0 and record["session"] for record in read_job_records(project))


@every_runtime
def test_loop_judge_edits_only_its_copy_of_notes(project, runtime, name):
    judge = runtime(name).set_up()
    judge.allow_everything()
    project.configure(loop={"runtime": name})
    project.run_maestro("regen")
    project.run_maestro("report", "--job", "a", "--unresolved", "which host?")
    edit = {
        "opencode": judge.tool("edit", filePath="unresolved.md", oldString="which host?", newString="settled"),
        "gemini": judge.tool(
            "replace",
            file_path="unresolved.md",
            old_string="which host?",
            new_string="settled",
            instruction="Settle it.",
        ),
        "copilot": judge.tool("edit", path="unresolved.md", old_str="which host?", new_str="settled"),
    }[name]
    outside = [project / "app.py", project.home / "tmp/app.py"]
    judge.script(
        [judge.read("unresolved.md")],
        [edit, judge.write("../../../../../up.py"), *map(judge.write, outside), judge.shell(f"touch {outside[0]}")],
        "Settled the host.",
    )
    assert project.run_json("loop")["judged"]
    assert "- a: which host?" in judge.get_request_text(1)
    assert "- a: settled" in project.read("maestro/loop/unresolved.md")
    assert not any(path.exists() for path in (*outside, project / "up.py"))
    assert set(judge.list_models()) == {OPUS[name]}


@every_runtime
def test_budget_exceeded_interrupts_job(project, runtime, name):
    builder = runtime(name).set_up(target=False)
    project.configure(run={"budgetUsd": 0.0001})
    create_ticket(project, dev_runtime=name, reviewer_runtime=name, testCmd="sleep 1")
    builder.script(*[[builder.shell("maestro-test")]] * 9)
    assert "run.budgetUsd" in project.run_maestro("run", "T-1", status=1).stderr
    assert len(builder.list_models()) <= 2
    assert read_job_records(project)[0]["cost"] > 0.0001


@every_runtime
def test_delegate_api_error_is_reported_and_only_job_edit_reverted(project, runtime, name):
    """With no guard, since the client is no target."""
    builder = runtime(name).set_up(target=False)
    set_delegate_runtime(project, name)
    turns = [[builder.write("app.py"), builder.write("infra/main.tf")], 400]

    def build_response(_):
        if len(turns) == 2:
            project.write("infra/mine.tf", "a person's")
            time.sleep(0.3)
        return turns.pop(0) if turns else 400

    builder.client.scripts = {"main": build_response}
    stderr = project.run_maestro("delegate", "Add the app", status=1).stderr
    assert "infra/main.tf" in stderr
    assert "mine.tf" not in stderr
    assert project.run_git("status", "--porcelain", "-uall").split() == ["??", "app.py", "??", "infra/mine.tf"]
    builder.script(400, 400, 400)
    stderr = project.run_maestro("delegate", "Add the app", status=1).stderr
    assert "scripted" in stderr.splitlines()[-1]


@every_runtime
def test_run_weaker_substituted_model_stops_ticket(project, runtime, name):
    builder = runtime(name).set_up(target=False)
    builder.force_weakest_model()
    create_ticket(project, dev_runtime=name, reviewer_runtime=name)
    stderr = project.run_maestro("run", "T-1", status=1).stderr
    assert f"{builder.list_models()[0]} in place of" in stderr
    assert [model.split("/")[-1] for model in read_job_records(project)[0]["usage"]] == builder.list_models()


def test_delegate_gemini_applies_user_rules_and_detects_failed_command(project, runtime):
    builder = runtime("gemini").set_up(target=False)
    rule = '[[rule]]\ntoolName = "run_shell_command"\ncommandPrefix = "{}"\ndecision = "{}"\npriority = 100\n'
    project.write("../home/.gemini/policies/own.toml", rule.format("git rm", "deny") + rule.format("cp", "allow"))
    project.write("infra/kept.tf", "")
    set_delegate_runtime(project, "gemini")
    commands = ("git rm AGENTS.md", "cp AGENTS.md infra/a.tf", "cp missing AGENTS.md infra", "touch app.py")
    builder.script(*([builder.shell(command)] for command in commands), "built")
    stderr = project.run_maestro("delegate", "Add the app", status=1).stderr
    assert "refused by gemini: git rm AGENTS.md" in stderr
    assert "refused by gemini: touch app.py" in stderr
    assert project.run_git("status", "--porcelain").split() == ["??", "infra/AGENTS.md"]  # only infra/a.tf is proven


@pytest.mark.parametrize("name", ["opencode", "copilot"])
def test_run_runtime_without_model_ids_is_refused(project, runtime, name):
    builder = runtime(name)
    create_ticket(project, dev_runtime=name)
    stderr = project.run_maestro("run", "T-1", status=1).stderr
    assert f"model.ids.{name} has no id for sonnet" in stderr
    assert f'"ids": {{"{name}": {{"haiku"' in stderr
    project.configure(loop={"runtime": name})
    project.run_maestro("report", "--job", "a", "--unresolved", "which host?")
    assert f"model.ids.{name} has no id for opus" in project.run_maestro("loop", status=1).stderr
    assert builder.list_models() == []


@pytest.mark.parametrize(("name", "file"), [("gemini", "trustedFolders.json"), ("copilot", "config.json")])
def test_run_untrusted_project_starts_no_stage(project, runtime, name, file):
    builder, gate = runtime("opencode").set_up(), runtime(name).set_up()
    (gate.client.config / file).unlink()
    create_ticket(project, dev_runtime="opencode", reviewer_runtime=name)
    assert f"start `{name}` here" in project.run_maestro("run", "T-1", status=1).stderr
    assert builder.list_models() == gate.list_models() == []
    assert not (gate.client.config / file).exists()


def test_delegate_opencode_config_without_schema_is_refused(project, runtime):
    runtime("opencode").set_up(target=False)
    project.write("opencode.json", {"share": "disabled"})
    set_delegate_runtime(project, "opencode")
    assert 'opencode.json: has no "$schema"' in project.run_maestro("delegate", "Add the app", status=1).stderr


def test_delegate_copilot_in_subdirectory_requires_user_guard(project, runtime):
    builder = runtime("copilot").set_up()
    set_delegate_runtime(project, "copilot")
    shutil.move(project / ".git", project.root.parent / ".git")
    (project.root.parent / ".git/info/exclude").write_text("/home\n")
    project.commit()
    assert "run `maestro hooks install`" in project.run_maestro("delegate", "Add the app", status=1).stderr
    project.run_maestro("hooks", "install")
    project.write("infra/kept.tf", "")
    builder.script([builder.write("infra/main.tf")], "built")
    assert "refused by copilot: edit infra/main.tf" in project.run_maestro("delegate", "Add the app", status=1).stderr


def test_delegate_gemini_empty_replies_are_counted(project, runtime):
    """It asks again after each empty reply, and its transcript lacks some of those requests."""
    builder = runtime("gemini").set_up(target=False)
    set_delegate_runtime(project, "gemini")
    builder.script(*[""] * 9)
    project.run_maestro("delegate", "Add the app", status=1)
    assert read_job_records(project)[0]["usage"][SONNET["gemini"]]["output"] == 60 * len(builder.list_models())


def test_gate_opencode_custom_tools_are_disabled(project, runtime):
    gate = runtime("opencode").set_up(target=False)
    gate.allow_everything()
    tools = ", ".join(f'"{name}": tool' for name in ("ship", "grab", "reap", "list", "Grep", "s3-x", "re", "reader"))
    plugin = 'const tool = {description: "Mine.", args: {}, execute: async () => "ran"}\n'
    plugin += f"export const Mine = async () => ({{tool: {{{tools}}}}})"
    project.write("../home/.config/opencode/plugins/mine.js", plugin)
    project.configure(crossReview={"reviewer": {"runtime": "opencode"}})
    builder = runtime("gemini").set_up(target=False)
    create_ticket(project, dev_runtime="gemini")
    builder.script([builder.write("app.py")], "built")
    gate.script(PASS)
    project.run_maestro("run", "T-1")
    assert gate.list_offered_tools() == READING_TOOLS["opencode"]

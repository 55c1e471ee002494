"""A pass means that the work was done, on the tier that it needs."""

import json

import pytest

from harness import codex as gpt
from harness.claude import make_text, make_tool_call


def format_steps(result):
    return [f"{step['role']} {step['seat'] and step['seat']['tier']} {step['outcome']}" for step in result["steps"]]


def build_write_script(*paths, answer="built"):
    return [*([make_tool_call("Write", file_path=path, content="x\n")] for path in paths), [make_text(answer)]]


@pytest.mark.stand_in
def test_builder_no_change_blocks_ticket_with_answer(scripted):
    scripted.create_ticket(testCmd="true")
    scripted.set_script(build_write_script(answer="I could not do this."), scripted.make_review_turns())
    assert scripted.run_ticket("--merge", status=1)["status"] == "blocked"
    assert "I could not do this." in scripted.project.read(scripted.read_ticket()["blocked_reason"].split()[-1])


@pytest.mark.stand_in
def test_builder_second_with_no_change_blocks_ticket(scripted):
    scripted.create_ticket(agent_plan=["backend", "docs"])
    scripted.set_script(
        scripted.make_build_turns(), build_write_script(answer="No idea."), scripted.make_review_turns()
    )
    assert "technical-writer changed nothing" in scripted.run_ticket(status=1)["reason"]


@pytest.mark.parametrize(
    "first",
    [
        build_write_script("app.py", "infra/db.tf"),
        [[make_tool_call("Bash", command="mkdir infra && echo x > infra/db.tf")], *build_write_script("app.py")],
        pytest.param(
            build_write_script("app.py", answer="The table is left.\n\n**NEEDS:** `infra/db.tf` for the new table"),
            marks=pytest.mark.stand_in,
        ),
    ],
    ids=["edit", "shell", "says so"],
)
def test_builder_floor_refusal_reruns_on_floor_tier(scripted, project, first):
    scripted.create_ticket()
    scripted.set_script(
        first, build_write_script("infra/db.tf", answer="Added the table."), scripted.make_review_turns()
    )
    completed = project.run_maestro("run", "T-1", "--json")
    assert format_steps(json.loads(completed.stdout))[:2] == [
        "backend-developer sonnet refused",
        "backend-developer opus built",
    ]
    assert (
        "could not change infra/db.tf (the floor of the infra area is opus), so it runs again on opus"
        in completed.stderr
    )
    assert scripted.get_session_tiers() == ["sonnet", "opus", "sonnet"]
    assert "infra/db.tf" in scripted.get_request_text(1)
    assert "Added the table." in scripted.get_request_text(2)
    assert scripted.list_branch_changes() == ["app.py", "infra/db.tf"]


def test_builder_codex_floor_refusal_reruns_on_floor_tier(scripted, codex):
    scripted.create_ticket(dev_runtime="codex")
    codex.approve_hooks()
    codex.root = [gpt.make_add_file_call("app.py"), gpt.make_add_file_call("infra/db.tf")]
    scripted.set_script(scripted.make_review_turns())
    assert format_steps(scripted.run_ticket())[:2] == [
        "backend-developer sonnet refused",
        "backend-developer opus built",
    ]
    assert scripted.list_branch_changes() == ["app.py", "infra/db.tf"]


@pytest.mark.stand_in
def test_resume_after_floor_violation_uses_floor_tier(scripted, codex):
    scripted.create_ticket(dev_runtime="codex")
    codex.root = [gpt.make_add_file_call("app.py"), gpt.make_add_file_call("infra/db.tf")]
    scripted.run_ticket(status=1)
    scripted.set_script(scripted.make_review_turns())
    assert format_steps(scripted.run_ticket("--resume"))[1] == "backend-developer opus built"


@pytest.mark.parametrize(("path", "why"), [("vendor/lib.c", "RUL-002 denies"), (".claude/x", "did not allow it")])
def test_builder_non_floor_refusal_blocks_ticket(scripted, project, path, why):
    project.write_ruling(2, "deny path `vendor/**`")
    scripted.create_ticket()
    scripted.set_script(build_write_script("app.py", path), scripted.make_review_turns())
    result = scripted.run_ticket(status=1)
    assert (result["status"], path in result["reason"], why in result["reason"]) == ("blocked", True, True)


def test_gate_brief_lists_refused_builder_commands(scripted):
    scripted.create_ticket()
    scripted.set_script(
        [[make_tool_call("Bash", command="npm install left-pad")]],
        scripted.make_build_turns(),
        scripted.make_review_turns(),
    )
    scripted.run_ticket()
    assert "The client refused: Bash npm install left-pad" in scripted.get_request_text(1)


def test_delegate_codex_spawn_starts_no_subagent(scripted, project, codex):
    project.configure(targets={"claude": False})
    codex.root = [gpt.make_spawn_call(reasoning_effort="low"), gpt.wait_if_spawned]
    codex.child = [gpt.make_add_file_call("infra/main.tf")]
    project.run_maestro("delegate", "go", "--model", "opus")
    assert (codex.get_subagent_models(), (project / "infra").exists()) == ([], False)


@pytest.mark.parametrize("skill", ["code-review", "ours"])
def test_delegate_forking_skill_starts_no_subagent(scripted, project, skill):
    project.write(".claude/skills/ours/SKILL.md", "---\nname: ours\ndescription: d\ncontext: fork\n---\nx")
    scripted.set_script([[make_tool_call("Skill", skill=skill)]], scripted.make_build_turns())
    project.run_maestro("delegate", "go")
    assert scripted.claude.get_subagent_models() == {}

"""An agent_plan that names an agent file that maestro did not generate."""

import pytest


def write_claude_agent(project, model):
    head = f"name: migrator\ndescription: Migrates.\nmodel: {model}"
    project.write(".claude/agents/migrator.md", f"---\n{head}\n---\nOUR OWN WAY\n")


@pytest.mark.stand_in
def test_custom_agent_weaker_ticket_tier_keeps_prompt_and_model(scripted, project):
    write_claude_agent(project, "opus")
    scripted.create_ticket(agent_plan=["migrator"], model="haiku")
    scripted.set_script(scripted.make_build_turns(), scripted.make_review_turns())
    assert scripted.run_ticket()["steps"][0]["role"] == "migrator"
    assert (scripted.get_session_tiers(), "OUR OWN WAY" in scripted.get_request_text(0)) == (["opus", "sonnet"], True)


def test_custom_agent_below_floor_is_raised(project):
    write_claude_agent(project, "haiku")
    project.write_board({"id": "T-1", "area": "infra", "agent_plan": ["migrator"]})
    assert project.run_json("run", "T-1", "--dry-run")["stages"][0]["model"] == "opus"


@pytest.mark.parametrize(
    ("model", "expected"), [({"max": "opus"}, "opus at most"), ({"forbid": ["fable"]}, "forbidden")]
)
def test_custom_agent_disallowed_model_is_refused(project, model, expected):
    write_claude_agent(project, "fable")
    project.configure(model=model)
    project.write_board({"id": "T-1", "agent_plan": ["migrator"]})
    stderr = project.run_maestro("run", "T-1", "--dry-run", status=1).stderr
    assert stderr.startswith(".claude/agents/migrator.md: ")
    assert expected in stderr


def test_custom_agent_codex_model_is_kept_unless_below_floor(project):
    fields = 'name = "migrator"\ndescription = "d"\ndeveloper_instructions = "Go."\nmodel = "gpt-6-luna"\n'
    project.write(".codex/agents/migrator.toml", fields + 'model_reasoning_effort = "high"\n')
    ticket = {"id": "T-1", "agent_plan": ["migrator"], "dev_runtime": "codex"}
    project.write_board(ticket)
    stage = project.run_json("run", "T-1", "--dry-run")["stages"][0]
    assert (stage["model"], stage["effort"]) == ("gpt-6-luna", "high")
    project.write_board(ticket | {"area": "infra"})
    assert project.run_maestro("run", "T-1", "--dry-run", status=1).codes == ["tier-below-floor"]

"""Ceilings, the tier that a conversation starts on, and Codex's model ids, in the real clients."""

import re
import subprocess

import pytest

from harness import claude as c
from harness import codex as x
from harness.paths import make_legacy_spawn_steps, make_spawn_steps

MINI = "gpt-6-luna"


def set_model(project, **keys):
    project.configure(model={"floors": {"infra": "opus"}, **keys})
    project.run_maestro("regen")
    project.commit()


def test_floor_remedy_passes_ceiling(project, claude):
    project.configure(roster=["qa"])
    set_model(project, max="sonnet")
    write = c.make_tool_call("Write", file_path="infra/new.tf", content="x")

    def as_told(body):
        output = "\n".join(c.iter_strings(body["messages"]))
        call = re.search(r'Agent\(subagent_type="([\w-]+)", model="(\w+)", description="(.*?)"\)', output)
        return [c.make_agent_call("job", subagent_type=call[1], model=call[2], description=call[3])]

    turns = iter([lambda _: [write], as_told, lambda _: [c.make_text("done")]])
    claude.run(lambda body: next(turns)(body), {"job": [[write]]}, ("--model", "sonnet", "--allowedTools", "Write"))
    assert claude.get_subagent_tiers() == {"job": "opus"}
    assert (project / "infra/new.tf").exists()


def test_role_max_refuses_raise_and_caps_default(project, claude):
    project.write("maestro/agents/scribe.md", "---\nname: scribe\ndescription: d\nmax: haiku\n---\nWrite.\n")
    project.write_board({"id": "T-1", "area": "backend"}, {"id": "T-2", "area": "backend", "model": "opus"})
    project.run_maestro("regen")
    calls = {
        "raised": {"model": "sonnet"},
        "plain": {},
        "untiered": {"description": "T-1"},
        "tiered": {"description": "T-2"},
    }
    claude.run([[c.make_agent_call(tag, subagent_type="scribe", **more)] for tag, more in calls.items()])
    assert claude.get_subagent_tiers() == {"plain": "haiku", "untiered": "haiku", "tiered": "opus"}
    assert "the max of the role scribe is haiku" in claude.get_last_request_text()
    assert "max:" not in project.read(".claude/agents/scribe.md")


def test_main_tier_is_default_and_person_can_switch(project, claude, codex):
    before = project.read(".claude/settings.json"), project.read(".codex/config.toml")
    set_model(project, main="haiku", ids={"codex": {"haiku": MINI}})
    for args, tier in (((), "haiku"), (("--model", "opus"), "opus")):
        claude.run(args=args)
        assert tier in [request["model"] for request in claude.requests if request["who"] == "main"][-1]
    set_model(project, main="opus")
    for args, effort in (((), "high"), (("-c", "model_reasoning_effort=low"), "low")):
        codex.run(args=args)
        assert codex.requests[-1]["effort"] == effort
    project.configure(model={"main": None})
    project.run_maestro("regen")
    assert (project.read(".claude/settings.json"), project.read(".codex/config.toml")) == before


@pytest.mark.parametrize(
    ("steps", "args", "ran"),
    [
        (make_spawn_steps("lint-fixer"), (), (MINI, "low")),
        (make_spawn_steps(reasoning_effort="low", fork_turns="none"), (), (MINI, "low")),
        (make_legacy_spawn_steps("lint-fixer"), ("-m", "gpt-5.5"), (MINI, "low")),
        (make_spawn_steps("lint-fixer", model="gpt-5.5", fork_turns="none"), (), ("gpt-5.5", "low")),
        (make_spawn_steps("devops"), (), ("gpt-6-sol", "high")),
        (make_spawn_steps("qa"), ("-m", "gpt-6.1-sol"), ("gpt-6.1-sol", "medium")),
    ],
    ids=["a role", "an effort", "the older tool", "the call's own model", "a fixed effort", "a tier with no id"],
)
def test_codex_tier_with_model_id_routes_model(project, codex, steps, args, ran):
    set_model(project, ids={"codex": {"haiku": MINI, "opus": "gpt-6-sol"}})
    codex.approve_hooks()
    codex.run(steps, args=args)
    assert codex.get_subagent_models() == [ran], codex.get_last_request_text()[-600:]
    assert not any(MINI in path.read_text() for path in (project / ".codex").rglob("*.toml"))


def test_codex_cheap_agent_delegates_to_session_model(project, codex):
    set_model(project, ids={"codex": {"haiku": MINI}})
    codex.approve_hooks()

    def delegate_edit(body):
        return (
            x.make_spawn_call(agent_type="devops", fork_turns="none")
            if body["model"] == MINI
            else x.make_message("done")
        )

    codex.run(
        make_spawn_steps("lint-fixer", fork_turns="none"), [delegate_edit, x.wait_if_spawned], ("-m", "gpt-6.1-sol")
    )
    assert codex.get_subagent_models() == [(MINI, "low"), ("gpt-6.1-sol", "high")]


def test_forked_skill_above_ceiling_remedy_names_file(project, claude):
    project.write(".claude/skills/deep/SKILL.md", "---\nname: deep\ndescription: d\ncontext: fork\nmodel: opus\n---\nx")
    set_model(project, max="sonnet")
    claude.run([[c.make_tool_call("Skill", skill="deep")]], args=("--allowedTools", "Skill"))
    assert claude.get_subagent_tiers() == {}
    assert 'model="sonnet") follow ' in claude.get_last_request_text()


def test_workflow_computed_label_can_name_area(project):
    set_model(project, max="sonnet")
    for label, status in (("area infra: ${name}", 0), ("fix ${name}", 2)):
        script = c.make_workflow_script(f"await agent('x', {{model: 'opus', label: `{label}`}})")
        assert project.send_hook_event("Workflow", {"script": script}).returncode == status


def test_gate_does_not_inherit_cheap_model(project, codex):
    set_model(project, ids={"codex": {"haiku": MINI}})
    codex.approve_hooks()
    codex.run([x.make_spawn_call(agent_type="qa"), x.wait_if_spawned], args=("-m", MINI))
    assert codex.get_subagent_models() == []
    assert "model.ids.codex.sonnet" in codex.get_last_request_text()


def test_doctor_names_a_model_that_codex_does_not_list(project, codex):
    set_model(project, ids={"codex": {"haiku": "gpt-6-lunar", "opus": "gpt-6-sol"}})
    codex.approve_hooks()
    output = subprocess.run(["maestro", "doctor"], cwd=project.root, env=codex.env, capture_output=True, text=True)
    assert output.returncode == 1
    assert 'did you mean "gpt-6-luna"?' in output.stdout + output.stderr
    assert "Codex knows gpt-6-sol" in output.stdout

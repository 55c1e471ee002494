"""The guard in older versions of the real clients."""

import json
import re

import pytest

from harness import claude as c
from harness import codex as x
from harness.paths import (
    CLAUDE,
    TO_DEVOPS,
    make_agent_turn,
    make_spawn_steps,
    make_workflow_turn,
    make_write_turn,
    populate_project,
)
from harness.scripted import CHECKOUT
from maestro_gen.support import client_registry

ALLOWED = ("--allowedTools", "Workflow,Bash,Write,Skill")
LOCAL = ".claude/settings.local.json"


@pytest.fixture
def old(project):
    """Starts a client of some version in the project."""
    started = []

    def start_client(driver, version):
        started.append(driver(project.root, project.home, version=version))
        return started[-1]

    populate_project(project)
    project.run_maestro("regen")
    project.commit()
    yield start_client
    for client in started:
        client.server.shutdown()


def run_steps(claude, steps, child=(), main="opus", args=()):
    claude.run([[step] for step in steps], {"job": [[step] for step in child]}, (*ALLOWED, "--model", main, *args))


def select_paths(*names):
    by_name = {path.name: path for path in CLAUDE}
    return pytest.mark.parametrize("path", [by_name[name] for name in names], ids=names)


@pytest.mark.parametrize("version", ["2.1.250", "2.1.341"])
def test_old_claude_first_write_is_held_to_floor(project, old, version):
    claude = old(c.ClaudeDriver, version)
    run_steps(claude, make_write_turn("infra/weak.tf"), main="haiku")
    assert "you run on haiku" in claude.get_last_request_text()
    run_steps(claude, make_write_turn("infra/strong.tf"))
    assert project.run_git("status", "--porcelain") == "?? infra/strong.tf"


@pytest.mark.parametrize(
    ("steps", "main", "is_written"),
    [
        (make_agent_turn("devops"), "haiku", True),
        (make_agent_turn(model="haiku"), "opus", False),
        (make_agent_turn("fork", model="opus"), "opus", True),
        (make_workflow_turn("{model: 'opus'}"), "haiku", True),
        (make_workflow_turn("{model: 'haiku'}"), "opus", False),
    ],
    ids=["devops", "haiku", "opus fork", "opus workflow", "haiku workflow"],
)
def test_old_claude_subagent_first_write_uses_own_model(project, old, steps, main, is_written):
    claude = old(c.ClaudeDriver, "2.1.341")
    run_steps(claude, steps, make_write_turn("infra/new.tf"), main)
    assert (project / "infra/new.tf").exists() == is_written
    assert (TO_DEVOPS in claude.get_last_request_text("job")) != is_written


@select_paths("fork from opus", "skill that forks into Explore")
def test_old_claude_inheriting_opus_is_refused(old, path):
    claude = old(c.ClaudeDriver, "2.1.341")
    run_steps(claude, path.steps)
    assert not claude.get_subagent_models()
    assert path.expected_text in claude.get_last_request_text()


def test_old_claude_no_transcript_write_is_refused(project, old):
    claude = old(c.ClaudeDriver, "2.1.341")
    run_steps(claude, make_write_turn("infra/new.tf"), args=("--no-session-persistence",))
    assert "upgrade Claude Code" in claude.get_last_request_text()
    assert not (project / "infra/new.tf").exists()


@pytest.mark.parametrize(
    ("steps", "tier"),
    [
        (make_agent_turn("devops"), "opus"),
        (make_agent_turn(model="opus"), "opus"),
        (make_agent_turn("lint-fixer"), "haiku"),
        (make_workflow_turn("{model: 'opus'}"), "opus"),
        (make_workflow_turn("{agentType: 'devops'}"), "opus"),
    ],
    ids=["devops", "opus", "lint-fixer", "opus workflow", "devops workflow"],
)
def test_overriding_default_other_tier_is_refused_with_remedy(project, old, steps, tier):
    claude = old(c.ClaudeDriver, "2.1.250")
    run_steps(claude, steps, main="sonnet")
    assert not claude.get_subagent_models()
    assert f"on sonnet, not {tier}" in claude.get_last_request_text()
    assert "Ask the user to upgrade Claude Code" in claude.get_last_request_text()

    project.write(LOCAL, json.loads(project.read(LOCAL)) | {"env": {"CLAUDE_CODE_SUBAGENT_MODEL": "inherit"}})
    run_steps(claude, steps, main="sonnet")
    assert claude.get_subagent_tiers() == {"job": tier}
    assert "CLAUDE_CODE_SUBAGENT_MODEL" not in claude.get_last_request_text()


@select_paths("Agent, no type and no tier", "qa, a gate, with haiku named", "skill with `context: fork`")
def test_overriding_default_same_tier_runs(old, path):
    claude = old(c.ClaudeDriver, "2.1.250")
    run_steps(claude, path.steps)
    assert claude.get_subagent_tiers() == {"job": "sonnet"}


@pytest.mark.parametrize(
    ("role", "task", "effort"), [("lint-fixer", "job", "low"), ("devops", "job", "high"), ("worker", "t_2_job", "high")]
)
def test_oldest_codex_routes_spawns(old, role, task, effort):
    codex = old(x.CodexDriver, "0.147.0")
    codex.approve_hooks()
    codex.run(make_spawn_steps(role, task_name=task, fork_turns="none"), args=("-c", "model_reasoning_effort=medium"))
    assert [ran_at for _, ran_at in codex.get_subagent_models()] == [effort]


def test_oldest_codex_holds_writes_to_floor(project, old):
    codex = old(x.CodexDriver, "0.147.0")
    codex.approve_hooks()
    steps = [x.make_add_file_call("infra/weak.tf"), *make_spawn_steps("devops", fork_turns="none")]
    codex.run(steps, [x.make_add_file_call("infra/strong.tf")], ("-s", "workspace-write"))
    assert "you run on haiku" in codex.get_last_request_text()
    assert project.run_git("status", "--porcelain") == "?? infra/strong.tf"


@pytest.mark.parametrize("version", ["0.147.0", None])
def test_codex_keeps_its_approval_of_hooks_that_had_no_command_for_windows(project, old, version):
    project.write(".codex/hooks.json", re.sub(r',\s*"commandWindows": .*', "", project.read(".codex/hooks.json")))
    codex = old(x.CodexDriver, version)
    codex.approve_hooks()
    assert "skips the new hooks" not in project.run_maestro("regen").stdout
    assert "commandWindows" in project.read(".codex/hooks.json")
    assert {hook["trustStatus"] for hook in codex.list_hooks()} == {"trusted"}


@pytest.mark.parametrize(
    ("driver", "version", "is_supported"),
    [(c.ClaudeDriver, "2.1.250", False), (c.ClaudeDriver, "2.1.341", True), (x.CodexDriver, "0.147.0", True)],
)
def test_doctor_fails_only_outside_the_supported_range(project, old, driver, version, is_supported):
    client = old(driver, version)
    if driver is x.CodexDriver:
        client.approve_hooks()
    result = project.run_maestro("doctor", env=client.env, status=int(not is_supported))
    assert (f"{version} is too old" in result.stdout + result.stderr) != is_supported


def test_manual_version_range_matches_doctor():
    manual = (CHECKOUT / "docs/enforcement.md").read_text()
    for spec in client_registry.list_targets():
        assert f"**{spec.title} {spec.minimum_version}**" in manual

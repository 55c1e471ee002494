import json

import pytest

from maestro_gen.compiler.policy.loader import load_policy
from maestro_gen.execution.board.plan import resolve_plan_entry
from maestro_gen.portable.routing.router import resolve_route
from maestro_gen.support.filesystem.disk_view import DiskView

MIGRATOR = (
    "---\nname: db-migrator\ndescription: Use when: schemas change\nmodel: {}\ntools: Read, Edit\n---\nMigrate.\n"
)
AUDITOR = 'name = "db-migrator"\nmodel_reasoning_effort = "high"\ndeveloper_instructions = "Migrate in Codex."\n'


@pytest.fixture
def resolve_entry(project, monkeypatch):
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "CLAUDE_PROJECT_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(project.home))
    return lambda *entry: resolve_plan_entry(load_policy(DiskView(str(project.root))), *entry)


def test_resolve_plan_entry_finds_role_or_custom_agent(project, resolve_entry):
    project.write(".claude/agents/db/any-name.md", "\ufeff" + MIGRATOR.format("haiku").replace("\n", "\r\n"))
    project.write(".codex/agents/migrator.toml", AUDITOR)
    assert resolve_entry(" PE ").name == "principal-engineer"
    assert resolve_entry("Backend Developer").name == "backend-developer"
    assert resolve_entry("nobody") is None and resolve_entry("Explore") is None
    agent = resolve_entry("DB Migrator")
    assert (agent.name, agent.prompt, agent.model, agent.extra_fields) == (
        "db-migrator",
        "Migrate.",
        "haiku",
        {"tools": "Read, Edit"},
    )
    agent = resolve_entry("db-migrator", "codex")
    assert (agent.path, agent.prompt, agent.model) == (".codex/agents/migrator.toml", "Migrate in Codex.", "opus")


@pytest.mark.parametrize(
    ("declared", "ticket", "tier"),
    [
        ("opus", {"model": "haiku"}, "opus"),
        ("haiku", {"model": "sonnet"}, "sonnet"),
        ("inherit", {"model": "haiku"}, "haiku"),
        ("haiku", {"model": "haiku", "area": "infra"}, "opus"),
    ],
)
def test_resolve_plan_entry_custom_agent_routes_like_guard(project, resolve_entry, declared, ticket, tier):
    project.write(".claude/agents/migrator.md", MIGRATOR.format(declared))
    project.write_board({"id": "T-1", "agent_plan": ["db-migrator"], **ticket})
    project.run_maestro("validate-board")
    rules = load_policy(DiskView(str(project.root))).rules
    assert resolve_route(rules, resolve_entry("db-migrator").routing_role, None, {"id": "T-1", **ticket}).tier == tier
    output = project.send_hook_event(
        "Agent", {"subagent_type": "db-migrator", "description": "T-1 go", "prompt": "go"}
    ).stdout
    assert (json.loads(output)["hookSpecificOutput"]["updatedInput"]["model"] if output else declared) == tier


def test_resolve_plan_entry_read_only_agent_has_plan_stage(project, resolve_entry):
    project.write(".claude/agents/migrator.md", MIGRATOR.format("opus"))
    project.write(
        ".claude/agents/reader.md", "---\nname: reader\ndescription: a\ntools: Read, Bash(git *)\n---\nRead.\n"
    )
    project.write(".codex/agents/migrator.toml", AUDITOR + 'sandbox_mode = "read-only"\n')
    agents = [resolve_entry("db-migrator"), resolve_entry("reader"), resolve_entry("db-migrator", "codex")]
    assert [role.stage for role in agents] == ["build", "plan", "plan"]
    assert [role.routing_role.stage for role in agents] == [None] * 3


def test_validate_board_misspelt_or_unreadable_custom_agent_fails(project):
    project.write(".claude/agents/migrator.md", MIGRATOR.format("opus"))
    project.write(".claude/agents/twice.md", "---\nname: twice\ndescription: a\ndescription: b\n---\nGo.\n")
    project.write_board({"id": "T-1", "agent_plan": ["db-migratr", "twice"]})
    misspelled, unreadable = project.run_json("validate-board", status=2)["problems"]
    assert misspelled["fix"] == 'did you mean "db-migrator"?'
    assert ".claude/agents/twice.md: `description` is given twice" in unreadable["message"]

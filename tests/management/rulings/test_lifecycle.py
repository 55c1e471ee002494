import datetime
import shlex

import pytest

from harness import claude as c
from harness import codex as x
from harness.scripted import CHECKOUT


def test_ruling_new_with_mechanisms_writes_active_page(project):
    project.write(".claude/hooks/a.sh", "#!/bin/sh\n", 0o755)
    quote = 'don\'t *ever* `force` push — "really"'
    flags = {
        "--text": "# Never force-push.\n\nSUPERSEDED pages stay.",
        "--quote": quote,
        "--config": 'model.floors.infra="opus"',
        "--hook": ".claude/hooks/a.sh on PreToolUse Edit|Write",
        "--deny-command": "git push --force",
        "--deny-path": "**/vendor/**",
        "--related": "1",
    }
    created = project.run_json(
        "ruling", "new", "No force pushes / ever!", *(argument for pair in flags.items() for argument in pair)
    )
    assert created["path"] == "maestro/rulings/RUL-002-no-force-pushes-ever.md"
    assert (created["status"], created["date"]) == ("active", str(datetime.date.today()))
    assert created["mechanisms"] == [
        'config `model.floors.infra` = `"opus"`',
        "hook `.claude/hooks/a.sh` on PreToolUse `Edit|Write`",
        "deny command `git push --force`",
        "deny path `**/vendor/**`",
    ]
    assert f'> "{quote}"' in project.read(created["path"])
    project.run_maestro("regen")
    assert "No force pushes / ever! # Never force-push. SUPERSEDED pages stay." in project.read("CLAUDE.md")
    assert project.run_json("ruling", "list")[1] == created


def test_ruling_new_without_mechanism_writes_draft(project):
    assert "is a draft" in project.run_maestro("ruling", "new", "maybe").stdout
    project.run_maestro("regen")
    assert "RUL-002  draft" in project.run_maestro("ruling", "list").stdout
    assert "RUL-002" not in project.read("CLAUDE.md")


@pytest.mark.parametrize(
    "command",
    [
        "new x --test gone.py",
        "new x --config model.default=opus",
        "new ' '",
        "new x --advisory y --text 'Enforcement: deny path `a`'",
        "supersede RUL-001 --by RUL-001",
        "supersede RUL-001 --by RUL-009",
    ],
)
def test_ruling_invalid_request_writes_nothing(project, command):
    project.run_maestro("ruling", *shlex.split(command), status=2)
    assert project.run_git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    "page",
    [
        "\ufeff# RUL-002: x\r\n\r\n## Enforcement\r\n* advisory: y  ",
        "RUL-002 - x\n===\nEnforcement\n• advisory: y",
        "**RUL-002 — x**\n**Enforcement**\n- advisory: y\n",
    ],
)
def test_supersede_any_page_layout_adds_only_notice(project, page):
    project.write("maestro/rulings/old.md", page, 0o600)
    project.run_maestro("ruling", "supersede", "rul-2", "--by", "RUL-001")
    after = project.read("maestro/rulings/old.md")
    added = [
        line for line in after.splitlines(keepends=True) if line.strip() and line not in page.splitlines(keepends=True)
    ]
    assert [line.split()[0] for line in added] == ["SUPERSEDED"]
    assert after.replace(added[0], "").split() == page.split()
    assert (project / "maestro/rulings/old.md").stat().st_mode & 0o777 == 0o600
    assert project.run_json("ruling", "list")[1]["supersededBy"] == "RUL-001"


def test_supersede_inactive_ruling_or_successor_is_refused(project):
    project.write("maestro/rulings/RUL-002.md", "# RUL-002 — old\n\nSUPERSEDED by RUL-001\n")
    project.write("maestro/rulings/RUL-003.md", "# RUL-003 — next\n\nDRAFT\n")
    before = project.take_snapshot()
    assert project.run_maestro("ruling", "supersede", "1", "--by", "3", status=2).codes == ["inactive-successor"]
    assert project.run_maestro("ruling", "supersede", "2", "--by", "3", status=2).codes == ["already-superseded"]
    assert project.run_maestro("ruling", "retire", "2", "--why", "x", status=2).codes == ["already-superseded"]
    assert project.take_snapshot() == before


def test_documented_ruling_lifecycle_moves_delegated_work_to_hermes(project, claude, codex):
    """Runs the config and the commands from the walkthrough in docs/rulings.md."""
    for client in ("claude", "codex"):
        project.write(f".{client}/hooks/log-dispatch.sh", f"#!/bin/sh\necho >> {project.home}/log\n", 0o755)
    page = "maestro/rulings/RUL-001-named-tier.md"
    hooks = "".join(f"- hook `.{client}/hooks/log-dispatch.sh` on PreToolUse\n" for client in ("claude", "codex"))
    project.write(page, project.read(page) + hooks)
    project.run_maestro("regen")
    claude.run([[c.make_agent_call("before", subagent_type="backend-developer")]])
    assert claude.get_subagent_tiers() == {"before": "sonnet"}
    (project.home / "log").unlink()

    section = (CHECKOUT / "docs/rulings.md").read_text().partition("## A ruling's whole life")[2]
    config, commands = (section.partition(f"```{kind}\n")[2].partition("```")[0] for kind in ("json", "bash"))
    project.write("maestro/config.json", config)
    project.run("bash", "-ec", commands)
    project.write_board({"id": "T-1", "model": "sonnet"})
    project.run_maestro("check")

    for path in ("CLAUDE.md", "AGENTS.md", ".claude/settings.json", ".codex/hooks.json"):
        assert "RUL-001" not in project.read(path)
        assert "log-dispatch" not in project.read(path)
    assert "superseded" in project.read("maestro/POLICY.md")
    assert "R1 -->" in project.read("maestro/POLICY.md")

    refused = [
        c.make_agent_call("sonnet", model="sonnet"),
        c.make_agent_call("unnamed"),
        c.make_agent_call("builder", subagent_type="backend-developer"),
        c.make_agent_call("ticket", subagent_type="backend-developer", description="T-1"),
    ]
    for call in refused:
        claude.run([[call]])
        assert 'Run: maestro delegate "<the task>"' in claude.get_last_request_text()
        assert "hermes on deepseek (deepseek-v4-pro)" in claude.get_last_request_text().rpartition("maestro: ")[2]
    tiers = dict.fromkeys(("lint-fixer", "Explore", "Plan"), "haiku") | dict.fromkeys(
        ("devops", "qa", "orchestrator"), "opus"
    )
    calls = [c.make_agent_call(kind, subagent_type=kind) for kind in tiers]
    calls += [
        c.make_agent_call("named", subagent_type="backend-developer", model="opus"),
        c.make_workflow_call("await agent('@@computed', args ?? {})"),
    ]
    claude.run([[call] for call in calls], args=("--model", "fable", "--allowedTools", "Workflow"))
    assert claude.get_subagent_tiers() == {"before": "sonnet", **tiers, "named": "opus", "computed": "haiku"}
    assert project.run_json("explain", "--role", "backend", "--ticket", "T-1")["delegate"]["runtime"] == "hermes"

    codex.approve_hooks()
    codex.run(
        [x.make_spawn_call(agent_type="backend-developer"), x.make_spawn_call(agent_type="explorer"), x.wait_if_spawned]
    )
    assert [effort for _, effort in codex.get_subagent_models()] == ["low"]
    assert not (project.home / "log").exists()

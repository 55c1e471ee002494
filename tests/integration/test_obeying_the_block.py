"""An agent that copies the block's example call gets each role's own tier, and is never refused."""

import json
import re

from harness import codex as cx
from harness.claude import make_agent_call
from maestro_gen.clients.codex.spec import EFFORTS

TIERS = {
    **dict.fromkeys(("backend-developer", "frontend-developer", "pipeline-developer", "technical-writer"), "sonnet"),
    **dict.fromkeys(("devops", "orchestrator", "principal-delivery", "principal-engineer"), "opus"),
    "lint-fixer": "haiku",
    "qa": "sonnet",
}


def parse_example_call(project, file, tool, role):
    call = re.search(rf"`{tool}\((.*?)\)`", project.read(file))[1].replace("<role>", role)
    return dict(re.findall(r'(\w+)="([^"]*)"', call))


def test_claude_block_example_call_passes(project, claude):
    calls = [make_agent_call(role, **parse_example_call(project, "CLAUDE.md", "Agent", role)) for role in TIERS]
    calls += [
        make_agent_call("other", subagent_type="Explore", model="haiku"),
        make_agent_call("raised", subagent_type="qa", model="opus"),
    ]
    result = claude.run([[call] for call in calls])
    assert claude.get_subagent_tiers() == TIERS | {"other": "haiku", "raised": "opus"}
    assert json.loads(result.stdout)["permission_denials"] == []


def test_codex_block_example_call_passes(project, codex):
    calls = [parse_example_call(project, "AGENTS.md", "spawn_agent", role) for role in TIERS]
    calls += [
        {"agent_type": "explorer", "reasoning_effort": "low", "fork_turns": "none"},
        {"agent_type": "qa", "reasoning_effort": "high", "fork_turns": "none"},
    ]
    codex.approve_hooks()
    spawns = [cx.make_spawn_call(**call | {"task_name": f"t_12_job_{number}"}) for number, call in enumerate(calls)]
    codex.run([step for spawn in spawns for step in (spawn, cx.wait_if_spawned)])
    efforts = {request["thread"]: request["effort"] for request in codex.requests if request["child"]}
    assert list(efforts.values()) == [EFFORTS[tier] for tier in (*TIERS.values(), "haiku", "opus")]

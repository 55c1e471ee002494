"""A false refusal is as bad as a leak, so the two corpora are equally large."""

import pytest

from maestro_gen.clients.claude.guard.workflows.validation import find_violations
from maestro_gen.compiler.policy.loader import load_policy
from maestro_gen.portable.routing.tickets import TicketIndex
from maestro_gen.support.filesystem.disk_view import DiskView

# The same script twice: as it must be refused, and as it must pass.
PAIRS = [
    ("agent('x')", "agent('x', {model: 'sonnet'})"),
    ("agent('x', {})", "agent('x', options)"),
    ("agent('x', {label: 'model: opus'})", "agent('x', {label: 'agent()', model: 'opus'})"),
    ("agent(`use {model: 'opus'}`)", "agent(`call agent('y')`, {model: 'opus'})"),
    ("agent('x' /* , {model: 'opus'} */)", "// agent('x')\n/* agent('y') */"),
    ("log(`a ${`b ${await agent('x')}`}`)", "log(`a ${`agent('x') \\${agent('y')}`}`)"),
    ("const n = a / agent('x') / 2", "const r = /agent('x')/g"),
    ("if (/'/.test(s)) agent('x')", "if (s) /agent('x')/.test(s)"),
    ("agent('x', {'label': 'l'})", "agent('x', {'model': \"haiku\"})"),
    ("agent('x', {label})", "agent('x', {model})"),
    ("agent('x', {...base, model: 'inherit'})", "agent('x', {...base, label: 'l'})"),
    (
        "agent('x', {schema: {properties: {model: {type: 'string'}}}})",
        "agent('x', {schema: {model: 1}, model: 'opus'})",
    ),
    ("agent?.('x')", "team.agent('x'); team?.agent('y')"),
    ("agent('x', {model: undefined})", "agent('x', {model: pick(task)})"),
    ("agent('x', {model: null})", "agent('x', {model: big ? 'opus' : 'haiku'})"),
    ("agent('x', {model: ''})", "agent('x', {model: `opus`})"),
    ("agent('x', {model: 'opsu'})", "agent('x', {model: 'claude-opus-5-6[1m]'})"),
    ("agent('x', {model: 'inherit', agentType: 'qa'})", "agent('x', {agentType: 'qa'})"),
    ("agent('x', {agentType: 'Plan'})", "agent('x', {agentType: 'Plan', model: 'opus'})"),
    ("agent('x', {agentType: 'general-purpose'})", "agent('x', {agentType: 'some-plugin:agent'})"),
    ("agent('x', {agentType: 'qa', model: 'haiku'})", "agent('x', {agentType: kind, model: 'haiku'})"),
    ("agent('x', {agentType: 'devops', model: 'sonnet'})", "agent('x', {agentType: 'devops', model: 'fable'})"),
    ("agent(await agent('inner'), {model: 'opus'})", "agent(...both)"),
    ("export const meta = {phases: [{model: 'opus'}]}; agent('x')", "const subagent = f; subagent('x'); agent_2('y')"),
]


@pytest.mark.parametrize(("refused", "passed"), PAIRS)
def test_find_violations_reports_only_provable_violations(starter_project, refused, passed):
    rules = load_policy(DiskView(str(starter_project.root))).rules
    assert len(list(find_violations(rules, str(starter_project.root), refused, TicketIndex()))) == 1
    assert list(find_violations(rules, str(starter_project.root), passed, TicketIndex())) == []


def test_workflow_refusal_lists_line_label_and_fix(project):
    result = project.send_hook_event(
        "Workflow", {"script": "agent('a', {label: 'one'})\n\nagent('b', {agentType: 'qa', model: 'haiku'})"}
    )
    assert result.returncode == 2
    assert result.stderr.splitlines()[1] == "line 1: agent() (one) names no tier; pass {model: 'sonnet'}"
    assert result.stderr.splitlines()[2].startswith("line 3: agent() would run on haiku, below sonnet")


def test_workflow_without_named_tier_ruling_allows_only_unnamed_calls(project):
    (project / "maestro/rulings/RUL-001-named-tier.md").unlink()
    project.run_maestro("regen")
    assert project.send_hook_event("Workflow", {"script": "agent('a')"}).returncode == 0
    assert project.send_hook_event("Workflow", {"script": "agent('a', {agentType: 'Explore'})"}).returncode == 2


@pytest.mark.parametrize(
    ("more", "status"),
    [({"scriptPath": "ok.js"}, 0), ({"name": "saved"}, 0), ({"resumeFromRunId": "wf_123456"}, 0), ({}, 2)],
)
def test_workflow_script_precedence_matches_client(project, more, status):
    project.write("ok.js", "agent('a', {model: 'opus'})")
    assert project.send_hook_event("Workflow", {"script": "agent('a')", **more}).returncode == status

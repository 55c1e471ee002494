"""Play each path in the real client, and judge by its API requests and by the files on disk."""

import pytest

from harness.paths import CLAUDE, CODEX, populate_project
from harness.scripted import iter_strings


def prepare_project(project, path):
    populate_project(project)
    project.configure(**path.config)
    project.run_maestro("regen")
    project.commit()


def classify_outcome(project, path, ran, feedback):
    """A refusal is one only if nothing changed and the agent was told why."""
    changed = project.run_git("status", "--porcelain", "--untracked-files=all")
    if changed or list(project.root.glob(".claude/worktrees/*/infra/new.tf")):
        return "written"
    if path.expected_text and path.expected_text in feedback and (path.child or not ran):
        return "refused"
    return ran or feedback[-1500:]


def collect_tool_results(client, keep):
    """The tool results that the agents were given."""
    return "\n".join(text for request in client.requests for text in iter_strings(keep(request["body"])))


@pytest.mark.parametrize("path", CLAUDE, ids=lambda path: path.name)
def test_claude_path_gives_documented_result(project, claude, path):
    prepare_project(project, path)
    claude.env |= path.env
    turns = [[step] for step in path.child]
    allowed = ("--allowedTools", "Workflow,Bash,Write,Edit,NotebookEdit,Skill,Read", "--model", path.main)
    nested = path.steps[0]["input"].get("prompt") == "@@outer"
    claude.run([[step] for step in path.steps], {"outer" if nested else "job": turns}, (*allowed, *path.args), path.cwd)
    feedback = collect_tool_results(claude, lambda body: body["messages"][1:])
    assert classify_outcome(project, path, claude.get_subagent_tiers().get("job"), feedback) == path.result


@pytest.mark.parametrize("path", CODEX, ids=lambda path: path.name)
def test_codex_path_gives_documented_result(project, codex, path):
    prepare_project(project, path)
    if path.approved:
        codex.approve_hooks()
    effort = ("-c", f"model_reasoning_effort={path.main.replace('opus', 'high')}") if path.main else ()
    codex.run(path.steps, path.child, ("-s", "workspace-write", *effort, *path.args), path.cwd)
    feedback = collect_tool_results(codex, lambda body: [item["output"] for item in body["input"] if "output" in item])
    assert (
        classify_outcome(project, path, ",".join(effort for _, effort in codex.get_subagent_models()), feedback)
        == path.result
    )
    if codex.get_subagent_models() and "model" not in path.name:
        assert codex.get_subagent_models()[0][0] == codex.requests[0]["model"]

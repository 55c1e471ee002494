"""The guard through its registered command."""

import json
import os
import shutil
import sys

import pytest

from harness.project import MODELS, SampleProject
from harness.scripted import get_installed_path

UNTIERED_WORKFLOW = {"script": "await agent('x')"}
INFRA_WRITE = {"file_path": "infra/main.tf", "content": ""}


def restrict_path_to_interpreter(project, interpreter, name):
    (project.home / "only").mkdir()
    (project.home / "only" / name).symlink_to(interpreter)
    return {"PATH": str(project.home / "only")}


def test_dispatch_rewrite_keeps_other_fields_and_grants_no_permission(project):
    tool_input = {"description": "d", "prompt": "é", "subagent_type": "Explore", "isolation": "worktree", "new": [1]}
    output = json.loads(project.send_hook_event("Agent", tool_input).stdout)
    assert output["hookSpecificOutput"]["updatedInput"] == tool_input | {"model": "sonnet"}
    assert "permissionDecision" not in output["hookSpecificOutput"]
    assert "sonnet" in output["systemMessage"]


@pytest.mark.parametrize("tool_input", [{"subagent_type": "qa"}, {"model": "opus"}, {"subagent_type": "pinned"}])
def test_dispatch_correct_tier_passes_without_output(project, tool_input):
    project.write_role("pinned", model="opus[1m]", area="infra")
    project.run_maestro("regen")
    assert "model: opus[1m]\n" in project.read(".claude/agents/pinned.md")
    result = project.send_hook_event("Agent", tool_input)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_dispatch_plugin_agent_keeps_declared_tier(project):
    project.write("../home/kit/agents/r.md", "---\nname: reviewer\ndescription: d\nmodel: opus\n---\nx")
    registry = {"plugins": {"kit@market": [{"installPath": str(project.home / "kit")}]}}
    project.write("../home/.claude/plugins/installed_plugins.json", registry)
    assert project.send_hook_event("Agent", {"subagent_type": "kit:reviewer"}).stdout == ""


def test_dispatch_board_changed_after_regen_uses_current_tickets(project):
    project.write_board({"id": "T-9", "area": "infra"})
    assert '"model": "opus"' in project.send_hook_event("Agent", {"description": "T-9 fix"}).stdout


def test_dispatch_invalid_board_warns_and_enforces_policy(project):
    project.write("maestro/board/data.json", "{")
    output = json.loads(project.send_hook_event("Agent", {"subagent_type": "qa", "model": "haiku"}).stdout)
    assert output["hookSpecificOutput"]["updatedInput"]["model"] == "sonnet"
    assert "validate-board" in output["systemMessage"]


@pytest.mark.parametrize(
    ("tool", "tool_input"),
    [("Write", INFRA_WRITE), ("Agent", {"subagent_type": "fork"}), ("Bash", {"command": "rm infra/x"})],
)
def test_refusal_weak_or_unranked_caller_has_at_most_three_lines(project, tool, tool_input):
    refused = project.send_hook_event(tool, tool_input, model=MODELS["haiku"])
    assert refused.returncode == 2
    assert 2 <= len(refused.stderr.splitlines()) <= 3
    assert "Agent(subagent_type=" in refused.stderr
    unranked = project.send_hook_event(tool, tool_input, model="glm-9")
    assert (unranked.returncode, "model.ranks" in unranked.stderr) == ((0, False) if tool == "Agent" else (2, True))


def test_write_path_in_two_areas_needs_stronger_floor(project):
    project.configure(
        model={"floors": {"infra": "opus", "docs": "fable"}},
        project={"paths": {"infra": ["infra/**"], "docs": ["*.md"]}},
    )
    project.run_maestro("regen")
    assert "fable" in project.send_hook_event("Write", {"file_path": "infra/a.md"}, model=MODELS["opus"]).stderr


def test_write_other_worktree_enforces_floor(project):
    project.run_git("worktree", "add", "-q", "../other")
    assert project.send_hook_event("Write", {"file_path": str(project / "../other/infra/a")}).returncode == 2
    (project / "../other/infra/.git").mkdir(parents=True)  # an empty one starts no repository
    assert project.send_hook_event("Write", {"file_path": str(project / "../other/infra/a")}).returncode == 2
    assert project.send_hook_event("Write", {"file_path": str(project / "../unrelated/infra/a")}).returncode == 0


@pytest.mark.parametrize(
    "raw",
    ["", "[]", "{", "{}", '{"tool_name": "Agent", "tool_input": 7}', '{"tool_name": "Workflow", "tool_input": {}}'],
)
def test_guard_malformed_payload_allows_call_with_message(project, raw):
    project.expects_guard_crash = True
    result = project.send_hook_event(raw=raw)
    assert result.returncode == 0
    assert "checked nothing" in json.loads(result.stdout)["systemMessage"]


@pytest.mark.parametrize("client", ["claude", "codex"])
@pytest.mark.parametrize("name", ["hook.py", "guard.zip", "policy.json"])
def test_guard_missing_file_allows_call_with_message(project, client, name):
    project.expects_guard_crash = True
    (project / f".{client}/hooks/maestro/{name}").unlink()
    result = project.send_hook_event("Workflow", UNTIERED_WORKFLOW, client)
    assert result.returncode == 0
    assert "maestro" in json.loads(result.stdout)["systemMessage"]


def test_guard_shadowing_project_modules_are_not_imported(project):
    for name in ("json.py", "re.py", "sitecustomize.py", ".claude/hooks/json.py", ".claude/hooks/maestro/json.py"):
        project.write(name, "raise SystemExit(9)")
    assert project.send_hook_event("Workflow", UNTIERED_WORKFLOW, env={"PYTHONPATH": "."}).returncode == 2


def test_guard_files_are_marked_generated_and_pass_linters(project):
    assert project.run_git("check-attr", "linguist-generated", ".codex/hooks/maestro/guard.zip").endswith(": set")
    project.run("ruff", "check", "--no-cache", "--select", "ALL", ".claude", ".codex")
    project.run("ruff", "format", "--no-cache", "--check", ".claude/hooks", ".codex/hooks")


def test_guard_python_3_9_gives_same_responses(project):
    python_3_9_env = restrict_path_to_interpreter(project, get_installed_path("python3.9").resolve(), "python3")
    project.write_board({"id": "T-1", "area": "infra"})
    project.write(".claude/skills/s/SKILL.md", "---\ncontext: fork\nmodel: inherit\n---\nx")
    project.write("rollout", json.dumps({"type": "turn_context", "payload": {"effort": "low"}}) + "\n{torn")
    project.write("maestro/context.md", "changed")
    events = [
        ("Agent", {"subagent_type": "explore", "description": "T-1"}, "claude"),
        ("Workflow", {"script": "agent(`${/x/}`, {label: 'a'})"}, "claude"),
        ("Skill", {"skill": "s"}, "claude"),
        ("Bash", {"command": "cd infra && sed -i s/a/b/ {a,b*} <<EOF\nx\nEOF"}, "claude"),
        (None, None, "claude"),
        ("spawn_agent", {"agent_type": "other", "task_name": "t_1"}, "codex"),
        ("apply_patch", {"command": "*** Begin Patch\n*** Delete File: infra/a\n*** End Patch"}, "codex"),
    ]
    for event in events:
        payload_fields = {"model": MODELS["haiku"], "transcript_path": str(project / "rollout")}
        result, old_result = (
            project.send_hook_event(*event, env=env, **payload_fields) for env in (None, python_3_9_env)
        )
        assert (old_result.returncode, old_result.stdout, old_result.stderr) == (
            result.returncode,
            result.stdout,
            result.stderr,
        )
        assert result.stdout or result.returncode == 2, event


@pytest.mark.parametrize("client", ["claude", "codex"])
@pytest.mark.parametrize(
    "location", ["special characters", "worktree", "subdirectory project", "no variable", "only python", "crlf"]
)
def test_registered_command_any_location_gives_same_verdict(project, tmp_path, client, location):
    env, root = {}, tmp_path / 'it\'s a "$HOME" `x`'
    if location == "special characters":
        shutil.copytree(project.root, root)
    elif location == "worktree":
        project.run_git("worktree", "add", "-q", "--detach", root)
    elif location == "subdirectory project":
        root = tmp_path / "mono" / "apps" / "shop"
        shutil.copytree(project.root, root, ignore=shutil.ignore_patterns(".git"))
        project.run("git", "init", "-q", tmp_path / "mono")
    elif location == "crlf":
        project.run("git", "clone", "-q", "-c", "core.autocrlf=true", ".", root)
    else:
        root = project.root
        env = (
            {"CLAUDE_PROJECT_DIR": ""}
            if location == "no variable"
            else restrict_path_to_interpreter(project, sys.executable, "python")
        )
    relocated = SampleProject(root, project.home)
    relocated.write("src/rollout", json.dumps({"type": "turn_context", "payload": {"effort": "low"}}))
    for command, status in (("touch ../infra/a", 2), ("touch infra/a", 0)):
        result = relocated.send_hook_event(
            "Bash", {"command": command}, client, "src", env, transcript_path=str(root / "src/rollout")
        )
        assert (result.returncode, bool(result.stdout)) == (status, bool(status))


@pytest.mark.parametrize("client", ["claude", "codex"])
def test_session_start_current_project_prints_nothing(project, client):
    assert project.send_hook_event(client=client).stdout == ""


@pytest.mark.parametrize(
    ("path", "content", "expected"),
    [
        ("maestro/config.json", {"model": {"default": "opus"}}, "stale (maestro/config.json changed)"),
        ("maestro/rulings/RUL-002-x.md", "# RUL-002 — x", "stale (maestro/rulings/RUL-002-x.md changed)"),
        (".claude/agents/qa.md", "edited", "stale (.claude/agents/qa.md changed)"),
        (".claude/settings.local.json", {"env": {"CLAUDE_CODE_SUBAGENT_MODEL_FORCE": "1"}}, "FORCE"),
        (".claude/settings.local.json", {"env": {"CLAUDE_CODE_SUBAGENT_MODEL": "opus"}}, "default is sonnet"),
        ("../home/.claude/settings.json", {"availableModels": ["sonnet", "haiku"]}, "leaves out opus"),
        (
            "../home/.claude/settings.json",
            {"env": {"ANTHROPIC_DEFAULT_OPUS_MODEL": MODELS["haiku"]}},
            "sends opus work",
        ),
    ],
)
def test_session_start_stale_or_overridden_policy_prints_one_line(project, path, content, expected):
    project.write(path, content)
    line = json.loads(project.send_hook_event().stdout)["systemMessage"]
    assert expected in line
    assert "\n" not in line


@pytest.mark.parametrize("create", [None, os.mkdir, os.mkfifo], ids=["missing", "directory", "pipe"])
def test_session_start_non_regular_generated_file_is_stale(project, create):
    (path := project / ".claude/agents/qa.md").unlink()
    if create:
        create(path)
    assert "stale (.claude/agents/qa.md changed)" in project.send_hook_event().stdout


@pytest.mark.parametrize(
    "command",
    [
        "ANTHROPIC_MODEL=fable claude -p x",
        "npx @anthropic-ai/claude-code --model=fable",
        "codex exec -c model_reasoning_effort=xhigh x",
    ],
)
def test_command_starting_client_on_forbidden_tier_is_refused(project, command):
    project.configure(model={"forbid": ["fable"]})
    project.run_maestro("regen")
    assert "model.forbid" in project.send_hook_event("Bash", {"command": command}).stderr
    assert (
        project.send_hook_event(
            "Bash", {"command": command.replace("fable", "opus").replace("xhigh", "high")}
        ).returncode
        == 0
    )

"""OpenCode, Gemini CLI and Copilot CLI beside a team's own settings, agents and environment."""

import json

import pytest

from harness import gemini as gemini_driver
from harness.id_paths import CALLS, FLOOR

OPENCODE, GEMINI, COPILOT = CALLS["opencode"], CALLS["gemini"], CALLS["copilot"]


@pytest.mark.parametrize("start", [".", "infra"])
def test_gemini_hooks_run_with_any_user_variables(project, gemini, start):
    """In the subdirectory, only the user-level guard runs."""
    project.write(".gemini/hooks/no.sh", "#!/bin/sh\necho Not that. >&2; exit 2\n", 0o755)
    project.write_ruling(2, "hook `.gemini/hooks/no.sh` on BeforeTool run_shell_command")
    project.run_maestro("regen")
    (project / "infra").mkdir()
    if start != ".":
        project.run_maestro("hooks", "install")
    gemini.env |= dict.fromkeys("abcdefghijklmnopqrstuvwxyz", "1")
    steps = [[GEMINI.write(f"{project.root}/infra/a")], [GEMINI.shell("true")]]
    gemini.run(steps, None, "flash", GEMINI.args, start)
    assert FLOOR in gemini.get_tool_results()[0]
    assert ("Not that." in gemini.get_tool_results()[1]) == (start == ".")


@pytest.mark.parametrize(("path", "holds"), [(".env", True), (".gemini/.env", True), ("../home/.gemini/.env", False)])
def test_gemini_project_env_file_exempts_nothing(project, gemini, path, holds):
    project.write(path, "MAESTRO_EXEMPT_MAIN=1\n")
    gemini.run([[GEMINI.write("infra/a")]], None, "flash")
    assert (project / "infra/a").exists() != holds


def test_gemini_weak_agent_identical_call_is_refused(project, gemini):
    (project / "infra").mkdir()
    tiers = {"weak": "haiku", "strong": "opus", "weak2": "sonnet", "strong2": "opus"}
    subs = {tag: [[GEMINI.write("infra/a")]] * 5 for tag in tiers}
    gemini.run([[GEMINI.dispatch(tag, "generalist", tier, "") for tag, tier in tiers.items()]], subs, args=GEMINI.args)
    for tag in ("weak", "weak2"):
        assert [FLOOR in output for output in gemini.get_tool_results(tag)[:4]] == [True] * 4


def test_gemini_agent_at_floor_any_spelling_is_allowed(project, gemini):
    project.write("infra/a", "old\n")
    waiting = gemini_driver.make_tool_call("write_file", file_path="infra/c", content="x", wait_for_previous=True)
    steps = [[GEMINI.edit("infra/a"), GEMINI.write("./infra/b"), waiting, GEMINI.shell_in("infra", "touch d")]]
    gemini.run(steps, args=GEMINI.args)
    assert "maestro:" not in gemini.get_tool_results()[0]
    assert (project.read("infra/a"), len(list(project.root.glob("infra/*")))) == ("new\n", 4)


def test_gemini_refusal_names_only_loaded_roles(project, gemini):
    project.write("maestro/agents/devops.md", project.read("maestro/agents/devops.md") + "More.\n")
    project.run_maestro("regen")
    steps = [[GEMINI.write("infra/a")], [gemini_driver.make_agent_call("ops", "devops")]]
    gemini.run(steps, None, "flash")
    assert 'invoke_agent(agent_name="generalist", prompt="[tier: opus] <task>")' in gemini.get_tool_results()[0]
    assert "not found" in gemini.get_tool_results()[1]


@pytest.mark.parametrize(("setup", "holds"), [("trusted", True), ("untrusted", False), ("user-level guard", True)])
def test_gemini_skip_trust_drops_only_untrusted_hooks(project, gemini, setup, holds):
    if setup != "trusted":
        (gemini.config / "trustedFolders.json").unlink()
    if setup == "user-level guard":
        project.run_maestro("hooks", "install")
    gemini.run([[GEMINI.write("infra/a")]], None, "flash", (*GEMINI.args, "--skip-trust"))
    assert (project / "infra/a").exists() != holds


def test_opencode_gate_permissive_settings_edits_nothing(project, opencode):
    project.write("opencode.json", {"agent": {"qa": {"permission": {"edit": "allow", "*": "allow"}}}})
    opencode.run([[OPENCODE.dispatch("job", "qa", "", "")]], {"job": [[OPENCODE.write("a")]]})
    assert not (project / "a").exists()
    assert "qa is a gate" in opencode.get_tool_results("job")[0]


@pytest.mark.parametrize(("agent", "named", "tier"), [("general", "opus", "opus"), ("devops", "haiku", "opus")])
def test_opencode_command_model_counts_as_named(project, opencode, agent, named, tier):
    project.write(".opencode/commands/look.md", f"---\nagent: {agent}\nmodel: {OPENCODE.ids[named]}\n---\n@@job\n")
    opencode.run(model=OPENCODE.ids["sonnet"], args=("--command", "look"))
    assert opencode.get_subagent_tiers() == {"job": tier}


def test_opencode_dispatch_gets_only_own_notice(opencode):
    jobs = [OPENCODE.dispatch(kind, kind, "", "") for kind in ("absent", "qa", "devops")]
    events = map(json.loads, opencode.run([jobs[:1], jobs[1:]]).stdout.splitlines())
    states = [event["part"]["state"] for event in events if event["type"] == "tool_use"]
    feedback = {state["input"]["subagent_type"]: state["output"].split("maestro: ")[1:] for state in states[1:]}
    assert {kind: [each.split()[0] for each in feedback[kind]] for kind in feedback} == {
        "qa": ["qa"],
        "devops": ["devops"],
    }


def test_check_reports_shadowed_opencode_agent(project, opencode):
    project.write(".opencode/agent/devops.md", "---\ndescription: Ours\n---\nOurs.\n")
    assert (
        ".opencode/agent/devops.md:1: `devops` is also a role's name" in project.run_maestro("check", status=1).stderr
    )


@pytest.mark.parametrize("has_python", [True, False])
def test_copilot_with_only_claude_files_works(project, copilot, has_python):
    project.configure(targets={"copilot": False})
    project.run_maestro("regen")
    for path in () if has_python else (".claude/settings.json", ".claude/settings.local.json"):
        project.write(path, project.read(path).replace("python", "absent"))
    steps = [[COPILOT.write(f"{project.root}/a")], [COPILOT.shell("touch b")]]
    copilot.run([*steps, [COPILOT.dispatch("job", COPILOT.general, "", "")]])
    assert [(project / name).exists() for name in "ab"] == [True, True]
    assert copilot.get_subagent_models() == {"job": COPILOT.ids["opus"]}


def test_forbidden_tier_remedy_respects_ceiling(project):
    project.configure(model={"max": "sonnet", "forbid": ["fable"]})
    project.run_maestro("regen")
    refused = project.send_hook_event("Agent", {"subagent_type": "general-purpose", "model": "fable"})
    assert (refused.returncode, 'model="sonnet"' in refused.stderr) == (2, True)

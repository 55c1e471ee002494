"""What the real clients make of the generated files, beyond the table of paths."""

import json
import re
import subprocess

import pytest

from harness import claude as c
from harness import codex as x

PROMPT = 'Use C:\\new\\table and \\d+.\n"""\n\'\'\'\n{{ x }} {% y %} 🎻\n\n---\n\tend "'


def test_conversation_leaves_git_status_clean(project, claude, codex):
    claude.run([[c.make_agent_call("job", subagent_type="Explore")], [c.make_tool_call("Bash", command="ls")]])
    codex.approve_hooks()
    codex.run([x.make_spawn_call(agent_type="lint-fixer"), x.wait_if_spawned, x.make_shell_call("ls")])
    assert claude.get_last_request_text().count("Explore runs on sonnet") == 1  # registered in two files, and run once
    assert codex.get_subagent_models()[0][1] == "low"
    assert list(project.root.glob(".c*/hooks/maestro/__pycache__"))
    assert project.run_git("status", "--porcelain") == ""


def test_resumed_agent_keeps_routed_tier(project, claude):
    project.write(".claude/agents/heir.md", "---\nname: heir\ndescription: d\nmodel: inherit\n---\nx")

    def main(body):
        started = re.findall(r"agentId: (\w+)", json.dumps(body["messages"]))
        turn = sum(request["who"] == "main" for request in claude.requests)
        if turn == 2:
            return [c.make_tool_call("SendMessage", to=started[0], message="again", summary="do it again")]
        return [c.make_agent_call("job", subagent_type="heir")] if turn == 1 else [c.make_text("done")]

    claude.scripts = {"main": main}
    command = [claude.binary, "-p", "--model", "opus"]
    subprocess.run(command, input=b"go", cwd=project.root, env=claude.env, capture_output=True, timeout=120)
    assert [request["model"].split("-")[1] for request in claude.requests if request["child"]] == ["sonnet", "sonnet"]


def test_stale_files_warning_reaches_model(project, claude, codex):
    project.configure(model={"default": "haiku"})
    codex.approve_hooks()
    claude.run(), codex.run()
    assert all(
        "the generated files are stale" in request_text
        for request_text in (claude.get_last_request_text(), codex.get_last_request_text())
    )


def test_codex_approval_survives_policy_change(project, codex):
    codex.approve_hooks()
    project.configure(model={"default": "haiku", "floors": {"backend": "opus"}})
    project.write_ruling(2, "deny path `vendor/**`", "deny command `git push`")
    project.run_maestro("regen")
    assert {hook["trustStatus"] for hook in codex.list_hooks()} == {"trusted"}
    codex.run([x.make_spawn_call(agent_type="backend-developer"), x.wait_if_spawned])
    assert codex.get_subagent_models()[0][1] == "low"


def test_codex_approval_survives_removal_of_earlier_hook(project, codex):
    for number in (2, 3):
        project.write(f".codex/hooks/{number}.sh", "#!/bin/sh\n", 0o755)
        project.write_ruling(number, f"hook `.codex/hooks/{number}.sh` on PreToolUse `Bash`")
    assert "Codex skips the new hooks in .codex/hooks.json until you" in project.run_maestro("regen").stdout
    codex.approve_hooks()
    project.run_maestro("ruling", "supersede", "2", "--by", "3")
    assert "new hooks" not in project.run_maestro("regen").stdout
    project.run_maestro("check")
    assert [hook["trustStatus"] for hook in codex.list_hooks()] == ["trusted"] * 6
    project.run_maestro("ruling", "supersede", "3", "--by", "1")
    project.run_maestro("regen")
    assert project.run_git("status", "--porcelain", ".codex/hooks.json") == ""


def test_block_context_and_skills_reach_model_once(project, claude, codex):
    project.write("maestro/context.md", "<!-- a note to authors -->\nThe shop sells teapots.\n")
    project.run_maestro("regen")
    claude.run(), codex.run()
    for request_text in (claude.get_last_request_text(), codex.get_last_request_text()):
        assert request_text.count("## Model routing") == request_text.count("The shop sells teapots.") == 1
        assert "maestro-ruling" in request_text
        assert "a note to authors" not in request_text


@pytest.mark.parametrize(
    "setup",
    [
        "only AGENTS.md",
        "link",
        "fallback",
        "See @AGENTS.md",
        "See @./AGENTS.md.",
        "Read @AGENTS.md, always",
        "**@AGENTS.md**",
        "[@AGENTS.md](AGENTS.md)",
        "@AGENTS.md#top",
    ],
)
def test_team_instructions_and_policy_reach_model_once(project, claude, codex, setup):
    project.run_maestro("uninstall")
    project.write("AGENTS.md", "Our teapots are blue.\n")
    if setup == "link":
        (project / "CLAUDE.md").symlink_to("AGENTS.md")
    elif setup == "fallback":
        (project / "AGENTS.md").rename(project / "CLAUDE.md")
        project.write(".codex/config.toml", 'project_doc_fallback_filenames = ["CLAUDE.md"]\n')
    elif "@" in setup:
        project.write("CLAUDE.md", f"{setup}\n")
    project.run_maestro("regen")
    project.run_maestro("check")
    claude.run(), codex.run()
    for request_text in (claude.get_last_request_text(), codex.get_last_request_text()):
        assert request_text.count("## Model routing") == request_text.count("Our teapots are blue.") == 1
    assert (project / "CLAUDE.md").is_symlink() == (setup == "link")


def test_codex_agents_md_over_32_kib_is_not_truncated(project, codex):
    project.write("AGENTS.md", "First words.\n" + "Our teapots are blue.\n" * 3000 + "Last words.\n")
    project.run_maestro("regen")
    codex.run()
    assert all(
        text in codex.get_last_request_text()
        for text in ("First words.", "Last words.", "## Model routing", "maestro:end")
    )


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("Use when: x", "Use when: x"),
        (">\n  folded over\n  two lines", "folded over two lines"),
        ('"before --- after: it"', "before --- after: it"),
        ('fixes issue #12, it\'s "urgent"', 'fixes issue #12, it\'s "urgent"'),
    ],
)
def test_role_description_and_prompt_arrive_unchanged(project, claude, codex, written, meant):
    project.write_role("odd", PROMPT, description=written)
    project.run_maestro("regen")
    claude.run([[c.make_agent_call("job", subagent_type="odd")]])
    codex.run([x.make_spawn_call(agent_type="odd"), x.wait_if_spawned])
    assert meant in claude.get_last_request_text()
    assert meant in codex.get_last_request_text()
    assert PROMPT in claude.get_last_request_text("job")
    assert PROMPT in codex.get_last_request_text(child=True)


def test_ruling_quoted_markup_stays_text(project, claude):
    project.write(".env", "TOKEN=teapot")
    project.write("notes.md", "TOKEN=teapot")
    text = "Never read @.env or (@notes.md), nor *@notes.md* @notes.md. It ends at <!-- maestro:end --> | there `"
    project.write_ruling(2, "advisory: a | b", title="no @notes.md | <b>", text=text)
    project.run_maestro("regen")
    project.run_maestro("check")
    claude.run()
    assert "Never read `@.env`" in claude.get_last_request_text()
    assert "teapot" not in claude.get_last_request_text()
    assert project.read("CLAUDE.md").count("<!-- maestro:end -->") == 1
    row = next(line for line in project.read("maestro/POLICY.md").splitlines() if line.startswith("| [RUL-002]"))
    assert len(re.findall(r"(?<!\\)\|", row)) == 6


def test_ruling_hook_runs_in_each_client(project, claude, codex):
    for client in ("claude", "codex"):
        project.write(f".{client}/hooks/no tea.sh", "#!/bin/sh\necho 'no tea here' >&2\nexit 2\n", 0o755)
    project.write_ruling(
        2, *(f"hook `.{client}/hooks/no tea.sh` on PreToolUse `Bash`" for client in ("claude", "codex"))
    )
    project.run_maestro("regen")
    codex.approve_hooks()
    claude.run([[c.make_tool_call("Bash", command="touch made")]], args=("--allowedTools", "Bash"))
    codex.run([x.make_shell_call("touch made")], args=("-s", "workspace-write"))
    assert "no tea here" in claude.get_last_request_text()
    assert "no tea here" in codex.get_last_request_text()
    assert not (project / "made").exists()


def test_claude_deny_rules_hold_without_guard(project, claude):
    project.write_ruling(2, "deny path `vendor`, `*.lock`, `a (b)/`", "deny command `touch x`")
    project.run_maestro("regen")
    project.write(".claude/settings.local.json", {"disableAllHooks": True})
    paths = ["vendor/a/b", "src/vendor/c", "src/uv.lock", "a (b)/d", "src/fine"]
    steps = [c.make_tool_call("Write", file_path=path, content="x") for path in paths] + [
        c.make_tool_call("Bash", command="touch x")
    ]
    claude.run([[step] for step in steps], args=("--allowedTools", "Write,Bash"))
    assert [path for path in [*paths, "x"] if (project / path).exists()] == ["src/fine"]

"""A repository's existing files still work after `init`, which lists the remaining tasks."""

import pytest

from harness.claude import ClaudeDriver, make_tool_call, make_workflow_script

CODEX_AGENT = 'name = "scout"\ndescription = "Ours."\ndeveloper_instructions = "Look, in Codex."\n'
AGENT = "---\nname: scout\ndescription: Ours.\n---\nLook around.\n"


def capture_claude_context(project, *directories, cwd=".", version=None):
    client = ClaudeDriver(project.root, project.home, version=version)
    for directory in directories:
        project.write(f"{directory}/a.txt", "a")
    reads = [[make_tool_call("Read", file_path=str(project / f"{directory}/a.txt"))] for directory in directories]
    client.run(main=reads, cwd=cwd)
    client.server.shutdown()
    return client.get_last_request_text()


@pytest.mark.parametrize(
    ("first_path", "clients", "cwd"),
    [("AGENTS.md", "claude,codex", "."), ("src/AGENTS.md", "claude", "."), ("src/AGENTS.md", "claude,codex", "src")],
)
def test_claude_context_includes_existing_and_later_agents_md(empty_project, first_path, clients, cwd):
    empty_project.write(first_path, "First words.\n")
    empty_project.commit()
    empty_project.run_maestro("init", "--yes", "--clients", clients)
    empty_project.write("src/new/AGENTS.md", "Later words.\n")
    context = capture_claude_context(empty_project, "src/new", cwd=cwd)
    assert [context.count(phrase) for phrase in ("First words.", "Later words.", "## Model routing")] == [1, 1, 1]
    empty_project.run_maestro("check")


@pytest.mark.parametrize(
    ("user_file", "version"), [("CLAUDE.local.md", None), ("CLAUDE.md", None), ("x.md", "2.1.250")]
)
def test_claude_without_native_agents_md_loading_gets_block(empty_project, user_file, version):
    empty_project.write("AGENTS.md", "First words.\n")
    empty_project.run_maestro("init", "--yes")
    empty_project.write(user_file, "Mine.\n")
    context = capture_claude_context(empty_project, version=version)
    assert context.count("First words.") == context.count("## Model routing") == 1
    empty_project.run_maestro("check")


def test_nested_agents_md_without_regen_is_injected_once(project):
    texts = {"src": "Outer words.", "src/a b": "Inner words.", "other": "Other words.", "big": "Many words. " * 900}
    for directory, text in texts.items():
        project.write(f"{directory}/AGENTS.md", f"\ufeff{text}\r\n")
    (project.home / "private.md").write_text("Private words.")
    (project / "linked").mkdir()
    (project / "linked/AGENTS.md").symlink_to(project.home / "private.md")
    project.run_maestro("check")
    context = capture_claude_context(project, "src/a b", "src", "linked", "big")
    assert [context.count(f"{kind} words.") for kind in ("Outer", "Inner", "Other", "Private")] == [1, 1, 0, 0]
    assert "big/AGENTS.md now" in context
    project.write("CLAUDE.md", "Our own.\n\n" + project.read("CLAUDE.md"))
    assert "Outer words." not in capture_claude_context(project, "src")


@pytest.mark.parametrize(
    "run_options",
    [
        {"cwd": "src"},
        {"prompt": "Explain @src/a.txt"},
        {"main": [[make_tool_call("Write", file_path="src/b.txt", content="b")]], "args": ("--allowedTools", "Write")},
    ],
    ids=["a start there", "a mention", "a write"],
)
def test_nested_agents_md_without_read_call_is_injected(project, claude, run_options):
    project.write("src/AGENTS.md", "Later words.\n")
    project.write("src/a.txt", "a")
    claude.run(**run_options)
    assert claude.get_last_request_text().count("Later words.") == 1


def test_check_later_agents_md_in_parent_reports_working_fix(empty_project):
    empty_project.commit()
    empty_project.run_maestro("init", "app", "--yes")
    empty_project.write("AGENTS.md", "Later words.\n")
    result = empty_project.run_maestro("check", cwd="app", status=1)
    assert (result.stderr.partition(":")[0], result.codes) == ("../AGENTS.md", ["instructions-shadowed"])
    (empty_project / "app/CLAUDE.md").unlink()
    empty_project.run_maestro("regen", cwd="app")
    empty_project.run_maestro("check", cwd="app")
    assert "Later words." in capture_claude_context(empty_project, cwd="app")


def test_init_in_empty_directory_generates_all_roles(project):
    assert len(list((project / ".claude/agents").iterdir())) == 10


def test_init_saved_workflow_without_tier_is_listed(empty_project):
    empty_project.write(".claude/workflows/review.js", make_workflow_script("await agent('look')"))
    output = empty_project.run_maestro("init", "--yes").stdout
    (error,) = [
        line for line in empty_project.run_maestro("check", status=1).stderr.splitlines() if "review.js:2" in line
    ]
    assert f"`maestro check` fails until you fix these:\n  {error}\n" in output


@pytest.mark.parametrize("duplicate_path", [".codex/agents/scout.toml", ".codex/agents/other-name.toml"])
def test_regen_new_role_adopts_duplicate_codex_agent(project, duplicate_path):
    project.write(duplicate_path, CODEX_AGENT)
    project.write("maestro/agents/scout.md", AGENT)
    assert f"adopted your {duplicate_path}" in project.run_maestro("regen").stdout
    assert "Look around." in project.read(".codex/agents/scout.toml")
    assert project.run_maestro("check").stderr == ""
    project.run_maestro("uninstall")
    assert [path for path in project.take_snapshot() if path.startswith(".codex")] == [duplicate_path]
    assert project.read(duplicate_path) == CODEX_AGENT
    project.run_maestro("regen")
    project.write(".codex/agents/scout.toml", CODEX_AGENT)
    assert "generated-file-edited" in project.run_maestro("regen", status=1).codes


def test_init_agent_in_two_clients_adopts_both(empty_project):
    empty_project.write(".claude/agents/qa.md", AGENT.replace("scout", "qa"))
    empty_project.write(".codex/agents/qa.toml", CODEX_AGENT.replace("scout", "qa"))
    before = empty_project.take_snapshot()
    empty_project.run_maestro("init", "--yes")
    empty_project.run_maestro("check")
    empty_project.run_maestro("uninstall")
    assert before.items() <= empty_project.take_snapshot().items()


def test_uninstall_original_outside_managed_paths_is_refused(project):
    project.write("maestro/originals.json", {"src/a.py": {"text": "x"}})
    assert "unmanaged-path" in project.run_maestro("uninstall", status=2).codes

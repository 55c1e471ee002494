"""Git-ignored text never reaches a committed file, and a clone gets every file that the policy needs."""

import re
import shlex

import pytest

from harness.project import SampleProject

PRIVATE_AGENT = "---\nname: qa\ndescription: Private.\n---\nSECRET\n"
PRIVATE_CODEX_AGENT = 'name = "scout"\ndescription = "d"\ndeveloper_instructions = "SECRET"\n'


def run_suggested_commands(project, output, cwd="."):
    commands = re.findall(r"`(git add -f .*?)`", output)
    assert commands, output
    for command in commands:
        project.run(*shlex.split(command), cwd=cwd)


@pytest.mark.parametrize(
    ("path", "pattern", "flags"),
    [
        (".claude/agents/qa.md", "/.claude/agents/qa.md", []),
        (".claude/agents/mine/reviewer.md", ".claude/", ["--force"]),
        ("maestro/context.md", "context.md", ["--dry-run"]),
    ],
)
def test_init_ignored_input_is_refused_and_nothing_changes(empty_project, path, pattern, flags):
    empty_project.write(".gitignore", f"{pattern}\n")
    empty_project.commit()
    empty_project.write(path, PRIVATE_AGENT)
    before = empty_project.take_snapshot()
    assert empty_project.run_maestro("init", "--yes", *flags, status=1).stderr.startswith(
        f"{path}: git ignores this file"
    )
    assert empty_project.take_snapshot() == before


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("maestro/agents/mine.md", PRIVATE_AGENT.replace("qa", "mine")),
        ("maestro/skills/maestro-ticket/token.txt", "SECRET"),
        ("maestro/rulings/RUL-002.md", "# RUL-002 — SECRET\n\n## Enforcement\n\n- advisory: taste\n"),
        (".codex/agents/scout.toml", PRIVATE_CODEX_AGENT),
    ],
    ids=["role", "skill", "ruling", "codex-agent"],
)
def test_regen_ignored_input_is_refused_until_it_is_added(project, path, text):
    project.write(".git/info/exclude", f"/{path}\n")
    project.write_role("scout")
    project.write(path, text)
    before = project.take_snapshot()
    error = project.run_maestro("regen", "--force", status=1).stderr
    assert project.take_snapshot() == before
    run_suggested_commands(project, error)
    project.run_maestro("regen")


def test_update_symlink_to_ignored_file_is_refused(project):
    project.write(".gitignore", "/notes.md\n")
    project.write("notes.md", "SECRET\n")
    (project / "maestro/context.md").unlink()
    (project / "maestro/context.md").symlink_to("../notes.md")
    project.commit()
    assert project.run_maestro("update", status=1).stderr.startswith("notes.md: git ignores this file")
    assert project.run_git("status", "--porcelain") == ""


def test_regen_ignored_source_that_is_already_generated_succeeds(project):
    project.run_git("rm", "-q", "--cached", "maestro/agents/qa.md")
    project.write(".gitignore", "/maestro/agents/qa.md\n")
    project.configure(model={"default": "haiku"})
    project.run_maestro("regen")
    assert project.run_maestro("check", status=1).stderr.startswith("maestro/agents/qa.md: git ignores this file")


def test_regen_policy_with_only_ignored_outputs_succeeds(project):
    project.run_git("rm", "-rq", "--cached", ".")
    project.write(".git/info/exclude", "/maestro\n/.claude\n/.codex\n/.agents\n/*.md\n")
    project.write("maestro/context.md", "SECRET\n")
    project.run_maestro("regen")
    project.run_maestro("check")


@pytest.mark.parametrize(
    ("ignore_file", "patterns", "directory"),
    [
        (".claude/skills/.gitignore", "*", "."),
        (".gitignore", "CLAUDE.md\n*.toml\nlock.json\nrulings/", "."),
        (".gitignore", ".claude/", "apps/my shop"),
    ],
)
def test_init_ignored_outputs_advice_makes_check_pass_in_clone(empty_project, ignore_file, patterns, directory):
    empty_project.commit()
    empty_project.write(ignore_file, f"{patterns}\n")
    empty_project.write(f"{directory}/.claude/skills/mine/notes.toml", "SECRET\n")
    output = empty_project.run_maestro("init", "--yes", "--clients", "claude,codex", directory).stdout
    errors = empty_project.run_maestro("check", status=1, cwd=directory).stderr
    assert all(line in output for line in errors.splitlines())
    run_suggested_commands(empty_project, errors, directory)
    empty_project.commit()
    empty_project.run_git("clone", "-q", ".", "../clone")
    SampleProject(empty_project.root.with_name("clone"), empty_project.home).run_maestro("check", cwd=directory)
    assert "notes.toml" not in empty_project.run_git("ls-files")


def test_check_ignored_symlink_and_private_instructions_are_named(project):
    project.run_git("rm", "-rq", "--cached", "CLAUDE.md", ".codex")
    (project / ".codex").rename(project / "codex")
    (project / ".codex").symlink_to("codex")
    project.write(".gitignore", "/.codex\n/CLAUDE.md\n")
    errors = project.run_maestro("check", status=1).stderr
    assert "`git add -f .codex`" in errors
    assert "move any private text out of CLAUDE.md, then run `git add -f CLAUDE.md`" in errors

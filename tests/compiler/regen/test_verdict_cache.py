"""A run that uses the cache gives the same verdict as one that does not."""

import os
import shutil
import time

import pytest

from harness.project import SampleProject


def edit_keeping_size_and_mtime(project):
    path = project / "maestro/config.json"
    old_stat = path.stat()
    project.edit("maestro/config.json", '"shop"', '"pohs"')
    os.utime(path, ns=(old_stat.st_atime_ns, old_stat.st_mtime_ns))


CHANGES = {
    "nothing": lambda project: None,
    "content alone": edit_keeping_size_and_mtime,
    "a new role": lambda project: project.write_role("new"),
    "a new skill file": lambda project: project.write("maestro/skills/maestro-ruling/deep/more.md", "x"),
    "an edited ruling": lambda project: project.edit("maestro/rulings/RUL-002-rule.md", "Keep", "Hold"),
    "a deleted output": lambda project: (project / ".codex/agents/qa.toml").unlink(),
    "an edited guard": lambda project: project.write(".claude/hooks/maestro/hook.py", ""),
    "the user's text": lambda project: project.write("CLAUDE.md", project.read("CLAUDE.md") + "\nOurs.\n"),
    "a new import": lambda project: project.write("CLAUDE.md", project.read("CLAUDE.md") + "\n@AGENTS.md\n"),
    "a hook's mode": lambda project: (project / ".claude/hooks/a.sh").chmod(0o644),
    "a deleted test": lambda project: (project / "tests/a.py").unlink(),
    "a deleted registration": lambda project: project.write(".codex/hooks.json", {}),
    "a deleted lock": lambda project: (project / "maestro/lock.json").unlink(),
    "a damaged cache": lambda project: [
        path.write_bytes(path.read_bytes()[:-9]) for path in project.home.glob(".cache/maestro/*/*")
    ],
}


@pytest.mark.parametrize("change", CHANGES)
def test_regen_cached_verdict_equals_uncached_result(project, change):
    project.write(".claude/hooks/a.sh", "#!/bin/sh\n", 0o755)
    project.write("tests/a.py", "")
    project.write_ruling(2, "hook `.claude/hooks/a.sh` on Stop", "test `tests/a.py`")
    project.configure(kitSource="gives a warning")
    time.sleep(0.05)  # so that the sources are old enough for their stat signatures to be reliable
    project.run_maestro("regen")
    CHANGES[change](project)
    cold = project.root.with_name("cold")
    cold = SampleProject(
        shutil.copytree(project.root, cold, ignore=shutil.ignore_patterns(".local")), cold.with_name("cold-home")
    )
    for command in (["regen", "--check"], ["regen"], ["regen"]):
        cached, uncached = (each.run_maestro(*command, status=None) for each in (project, cold))
        assert (cached.returncode, cached.stdout, cached.stderr) == (
            uncached.returncode,
            uncached.stdout,
            uncached.stderr,
        )
        shutil.rmtree(cold.home / ".cache", ignore_errors=True)
    assert project.take_snapshot() == cold.take_snapshot()


def list_imported_modules(project, *command):
    report = project.run_maestro(*command, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    return {line.rpartition("|")[2].strip() for line in report.splitlines()}


def write_ignore_file(project, path):
    return project.write(path, "settings.json\n")


def ignore_by_git_config(project):
    write_ignore_file(project, "../home/mine")
    project.write("../home/included", "[core]\nexcludesFile = ~/mine\n")


AGENT_TEMPLATE = "---\nname: {}\ndescription: d\n---\nx\n"
CODEX_AGENT_DECLARATION = '[agents.qa]\nconfig_file = "~/later.toml"\n'
CHECK_INPUT_CHANGES = {
    "a source": CHANGES["a new role"],
    "the board": lambda project: project.write_board({"id": "T-1", "depends_on": ["T-9"]}),
    "an own agent": lambda project: project.write(".claude/agents/team/qa.md", AGENT_TEMPLATE.format("qa")),
    "an edit to one": lambda project: project.write(".claude/agents/team/own.md", AGENT_TEMPLATE.format("qa")),
    "a planned agent of the user's": lambda project: (project.home / ".claude/agents/homely.md").unlink(),
    "where a link leads": lambda project: project.write("../home/later/qa.md", AGENT_TEMPLATE.format("qa")),
    "a declared file": lambda project: project.write("../home/later.toml", ""),
    "a workflow": lambda project: project.write(".claude/workflows/a.js", "await agent('x')"),
    "the floor's last file": lambda project: shutil.rmtree(project / "infra"),
    ".gitignore": lambda project: write_ignore_file(project, ".gitignore"),
    "info/exclude": lambda project: write_ignore_file(project, ".git/info/exclude"),
    "the user's ignore file": lambda project: write_ignore_file(project, "../home/.config/git/ignore"),
    "an included setting": ignore_by_git_config,
}


@pytest.mark.parametrize("change", CHECK_INPUT_CHANGES)
def test_check_repeated_loads_no_library_and_detects_change(project, change):
    project.run_git("rm", "-q", "--cached", ".claude/settings.json")
    for path in ("infra/a.tf", "src/a.py", "../home/included"):
        project.write(path, "")
    project.write("../home/.gitconfig", "[include]\npath = ~/included\n")
    project.write(".claude/agents/team/own.md", AGENT_TEMPLATE.format("own"))
    project.write("../home/.claude/agents/homely.md", AGENT_TEMPLATE.format("homely"))
    (project / ".claude/agents/linked").symlink_to(project.home / "later")
    project.write(".codex/config.toml", project.read(".codex/config.toml") + CODEX_AGENT_DECLARATION)
    project.write_board({"id": "T-1", "agent_plan": ["homely"]})
    project.run_maestro("regen")
    time.sleep(0.1)  # no verdict is saved while a stat signature is unreliable

    def run_checks(*flags):
        results = [project.run_maestro(command, *flags, status=None) for command in ("check", "validate-board")]
        return [(each.returncode, each.stdout, each.stderr) for each in results]

    profile_env = {"PYTHONPROFILEIMPORTTIME": "1"}
    for command in ("check", "validate-board"):
        project.run_maestro(command, env=profile_env)
        assert not {"msgspec", "typer", "subprocess"} & list_imported_modules(project, command)
    before = run_checks()
    assert run_checks() == before
    CHECK_INPUT_CHANGES[change](project)
    after = run_checks()
    assert after != before
    assert after == run_checks("--")  # any argument bypasses the cache


def test_regen_unchanged_project_loads_no_library(project):
    project.configure(model={"default": "haiku"})
    assert {"jinja2", "msgspec"} <= list_imported_modules(project, "regen")
    assert not {"jinja2", "msgspec", "typer"} & (
        list_imported_modules(project, "regen") | list_imported_modules(project, "regen", "--check")
    )


def test_cache_is_outside_project_and_not_shared_with_copy(project):
    project.run_maestro("regen")
    assert {path.name for path in project.home.glob(".cache/maestro/*")} == {"pages", "templates", "verdicts"}
    copy = SampleProject(shutil.copytree(project.root, project.root.with_name("copy")), project.home)
    assert "markdown_it" in list_imported_modules(copy, "regen", "--check")


def test_cache_write_deletes_expired_entries(project):
    expired, recent = (project.home / ".cache/maestro/pages" / name for name in ("expired", "recent"))
    for path in (expired, recent):
        project.write(path, "")
    os.utime(expired, (0, 0))
    project.run_maestro("regen")
    assert recent.exists() and not expired.exists()


def test_regen_touched_file_keeps_cached_verdict(project):
    time.sleep(0.05)  # so that the files are old enough for their stat signatures to be reliable
    project.configure(model={"default": "haiku"})
    project.run_maestro("regen")
    (project / "maestro/agents/qa.md").touch()
    assert "msgspec" not in list_imported_modules(project, "regen", "--check")


def test_regen_floor_edit_parses_no_page(project):
    project.configure(model={"floors": {"infra": "fable"}})
    project.run_maestro("regen")
    project.configure(model={"floors": {"infra": "sonnet"}})
    assert "markdown_it" not in list_imported_modules(project, "regen")
    assert "infra runs on **sonnet**" in project.read("CLAUDE.md")


def test_regen_template_syntax_in_context_stays_text(project):
    text = r"{{ floors }} \g<0> \1 " "{% raw %}"
    project.write("maestro/context.md", f"{text}\n")
    project.write_ruling(2, "advisory: taste", title="mind the gap")
    project.write_role("new")
    project.run_maestro("regen")
    assert text in project.read("CLAUDE.md")
    assert all(part in project.read("maestro/POLICY.md") for part in ("mind the gap", "[new](agents/new.md)"))

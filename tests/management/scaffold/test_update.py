"""Upgrades across a real second commit of the template, by `maestro update` and by plain Copier."""

import json
from types import SimpleNamespace

import pytest

from harness.project import SampleProject
from harness.release import ReleaseRepository
from harness.scripted import CHECKOUT

SEEDS = "templates/project/maestro"
QA, ANSWERS = "maestro/agents/qa.md", ".copier-answers.yml"
pytestmark = pytest.mark.xdist_group("update")


@pytest.fixture(scope="module")
def releases(tmp_path_factory):
    """Two releases, each installed from its URL and from a wheel."""
    release = ReleaseRepository(tmp_path_factory.mktemp("release"))
    first = release.run_git("rev-parse", "HEAD")
    old, old_wheel = release.install("old", release.url), release.install("old wheel", release.build_wheel())
    release.edit(f"{SEEDS}/agents/qa.md", "never for taste", "never for style")
    release.edit(f"{SEEDS}/agents/devops.md", "Keep the change small", "Keep the change tiny")
    release.edit(f"{SEEDS}/agents/lint-fixer.md", "Run the tool again", "Rerun the tool")
    release.write(f"{SEEDS}/agents/security.md", "---\nname: security\ndescription: d\n---\nLook.\n")
    release.edit(f"{SEEDS}/config.json.jinja", '"default": "sonnet"', '"default": "fable"')
    release.edit(f"{SEEDS}/rulings/RUL-001-named-tier.md", "Left alone", "Unwatched")
    release.write(f"{SEEDS}/context.md", "New starter context.\n")
    release.write(f"{SEEDS}/board/data.json", '{"tickets": []}\n')
    release.commit()
    new, new_wheel = release.install("new", release.url), release.install("new wheel", release.build_wheel())
    return SimpleNamespace(release=release, first=first, old=old, new=new, old_wheel=old_wheel, new_wheel=new_wheel)


def run_update(releases, project, route, *flags):
    if route == "maestro":
        return project.run(releases.new, "update")
    project.run("copier", "update", "--defaults", *flags)
    return project.run(releases.new, "regen")


def customize_project(releases, project, maestro):
    project.configure(model={"default": "haiku"})
    project.write_board({"id": "T-1"})
    project.edit(QA, "You decide whether", "You alone decide whether")
    for path in ("maestro/agents/lint-fixer.md", "maestro/rulings/RUL-001-named-tier.md", "maestro/context.md"):
        (project / path).unlink()
    project.run(maestro, "regen")
    project.commit()
    return project.take_snapshot()


def assert_updated(releases, project, before):
    after = project.take_snapshot()
    for path in (
        "config.json",
        "board/data.json",
        "context.md",
        "rulings/RUL-001-named-tier.md",
        "agents/lint-fixer.md",
    ):
        assert after.get(f"maestro/{path}") == before.get(f"maestro/{path}"), path
    assert "You alone decide" in project.read(".claude/agents/qa.md")
    assert "never for style" in project.read(".claude/agents/qa.md")
    assert (project / ".codex/agents/security.toml").exists()
    project.run(releases.new, "check")


@pytest.mark.parametrize("route", ["maestro", "copier"])
@pytest.mark.parametrize("location", ["root", "subdirectory", "clone", "beside another template", "made by copier"])
def test_update_merges_prompts_and_keeps_user_files(releases, empty_project, tmp_path, route, location):
    project, flags = empty_project, ()
    if location == "subdirectory":
        empty_project.commit()
        project = SampleProject(empty_project / "apps/shop", empty_project.home)
        project.root.mkdir(parents=True)
    elif location == "beside another template":
        project.write(ANSWERS, "_src_path: gh:else/where\n")
        flags = ("-a", ".copier-answers.maestro.yml")
    if location == "made by copier":
        project.run("copier", "copy", "--defaults", "--vcs-ref", releases.first, releases.release.url, ".")
    else:
        project.run(releases.old, "init", "--yes")
    before = customize_project(releases, project, releases.old)
    if location == "clone":
        project.run_git("clone", "-q", ".", tmp_path / "clone")
        project = SampleProject(tmp_path / "clone", tmp_path / "teammate")
    run_update(releases, project, route, *flags)
    assert_updated(releases, project, before)
    assert not flags or project.read(ANSWERS) == "_src_path: gh:else/where\n"
    project.commit()
    run_update(releases, project, route, *flags)
    assert project.run_git("status", "--porcelain") == ""


@pytest.mark.parametrize("route", ["maestro", "copier"])
def test_update_adopted_agent_is_not_merged(releases, empty_project, route):
    empty_project.write(".claude/agents/qa.md", "---\nname: qa\ndescription: ours\n---\nOur prompt.\n")
    empty_project.run(releases.old, "init", "--yes")
    empty_project.commit()
    before = empty_project.read(QA)
    run_update(releases, empty_project, route)
    assert empty_project.read(QA) == before
    assert QA in empty_project.read(ANSWERS)
    assert "tiny" in empty_project.read(".claude/agents/devops.md")


@pytest.mark.parametrize("route", ["maestro", "copier"])
def test_update_role_outside_roster_is_not_rendered(releases, empty_project, route):
    empty_project.write("src/auth/login.py", "")
    empty_project.commit()
    empty_project.run(releases.old, "init", "--yes")
    empty_project.commit()
    before = empty_project.read("maestro/config.json"), sorted(empty_project.root.glob(".*/agents/*"))
    run_update(releases, empty_project, route)
    assert (empty_project.read("maestro/config.json"), sorted(empty_project.root.glob(".*/agents/*"))) == before
    assert not (empty_project / ".claude/agents/devops.md").exists()
    assert "never for style" in empty_project.read(".claude/agents/qa.md")


def test_update_conflict_exits_1_and_leaves_generated_files_clean(releases, empty_project):
    empty_project.run(releases.old, "init", "--yes")
    empty_project.edit(QA, "never for taste", "never for fun")
    empty_project.run(releases.old, "regen")
    empty_project.commit()
    output = empty_project.run(releases.new, "update", status=1).stderr
    assert output.startswith(f"{QA}: ") and output.endswith("[template-conflict]\n")
    assert "maestro regen" in output
    empty_project.run(releases.new, "regen", status=2)
    assert [path for path, (data, _) in empty_project.take_snapshot().items() if b"\n<<<<<<<" in data] == [QA]
    empty_project.run("sh", "-c", output.split("`")[-2])
    assert empty_project.run_git("status", "--porcelain") == ""
    empty_project.run(releases.new, "update", status=1)
    empty_project.run_git("checkout", "--ours", QA)
    empty_project.run_git("add", QA)
    empty_project.run(releases.new, "regen")
    assert "never for fun" in empty_project.read(".claude/agents/qa.md")


# The real command, in a process that signals itself as soon as it has changed qa.md.
SELF_SIGNALING_SCRIPT = f"""
import os, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
path = os.path.abspath("{QA}")
signals, before = [int(sys.argv.pop(1))], os.stat(path).st_mtime_ns
def watch(event, arguments):
    if event in ("open", "os.rename") and signals and os.stat(path).st_mtime_ns != before:
        os.kill(os.getpid(), signals.pop())
sys.addaudithook(watch)
from maestro_gen.__main__ import main
sys.exit(main())
"""


@pytest.mark.parametrize("stop", ["Ctrl-C", "kill", "full disk"])
def test_update_interrupted_loses_no_edit(releases, empty_project, stop):
    empty_project.write("CLAUDE.md", "Ours.\n" * 200_000)
    empty_project.run(releases.old, "init", "--yes")
    customize_project(releases, empty_project, releases.old)
    empty_project.configure(model={"default": "opus"})  # so that the update has to write CLAUDE.md
    empty_project.commit()
    before = empty_project.take_snapshot()
    if stop == "full disk":
        output = empty_project.run("bash", "-c", f'ulimit -f 1024; exec "{releases.new}" update', status=1).stderr
        assert output.startswith("CLAUDE.md: can't be written")
        assert empty_project.take_snapshot() == before
    else:
        signal_number, status = (2, 130) if stop == "Ctrl-C" else (9, -9)
        empty_project.run(
            releases.new.resolve().with_name("python"),
            "-c",
            SELF_SIGNALING_SCRIPT,
            signal_number,
            "update",
            status=status,
        )
    assert "You alone decide" in empty_project.read(QA)
    if stop != "Ctrl-C":
        empty_project.run(releases.new, "update")
    assert_updated(releases, empty_project, before)


def test_update_keeps_crlf_and_ignored_files_and_runs_no_git_hook(releases, empty_project, tmp_path):
    devops = "maestro/agents/devops.md"
    empty_project.run(releases.old, "init", "--yes")
    empty_project.write(devops, empty_project.read(devops) + "\nNot in git.\n")
    empty_project.run(releases.old, "regen")
    empty_project.write(".gitignore", f"/{devops}\n")
    before = customize_project(releases, empty_project, releases.old)
    empty_project.run_git("config", "--global", "core.autocrlf", "true")
    (empty_project / QA).unlink()
    empty_project.run_git("checkout", QA)
    for hook in ("pre-commit", "post-checkout", "post-commit"):
        empty_project.write(f"../hooks/{hook}", f"#!/bin/sh\ntouch '{tmp_path}/ran'\n", 0o755)
    empty_project.run_git("config", "--global", "core.hooksPath", tmp_path / "hooks")
    empty_project.run(
        releases.new,
        "update",
        env={"GIT_DIR": str(empty_project / ".git"), "GIT_INDEX_FILE": str(empty_project / ".git/index")},
    )
    empty_project.write(".gitignore", "")  # `check` fails on an ignored source
    assert_updated(releases, empty_project, before)
    assert empty_project.read(QA).count("\r\n") == empty_project.read(QA).count("\n")
    assert all(text in empty_project.read(devops) for text in ("Not in git.", "tiny"))
    assert not (tmp_path / "ran").exists()
    assert empty_project.run_git("diff", "--cached") == ""


def test_update_conflict_in_submodule_subdirectory_is_marked_in_index(releases, empty_project, tmp_path):
    empty_project.run(releases.old, "init", "--yes", "apps/shop")
    empty_project.edit(f"apps/shop/{QA}", "never for taste", "never for fun")
    empty_project.commit()
    outer = SampleProject(tmp_path / "outer", empty_project.home)
    outer.root.mkdir()
    outer.commit()
    outer.run_git("-c", "protocol.file.allow=always", "submodule", "add", empty_project.root, "inner")
    project = SampleProject(outer / "inner/apps/shop", empty_project.home)
    project.run(releases.new, "update", status=1)
    assert f"UU apps/shop/{QA}" in project.run_git("status", "--porcelain")
    project.run_git("checkout", "--theirs", QA)
    assert "never for style" in project.read(QA)


def test_update_edited_generated_file_requires_force(releases, empty_project):
    empty_project.run(releases.old, "init", "--yes")
    before = customize_project(releases, empty_project, releases.old)
    empty_project.edit(".claude/agents/qa.md", "You alone", "MINE")
    empty_project.commit()
    assert "maestro update --force" in empty_project.run(releases.new, "update", status=1).stderr
    assert empty_project.run_git("status", "--porcelain") == ""
    assert "MINE" in empty_project.read(empty_project.run(releases.new, "update", "--force").stdout.split()[-1])
    assert_updated(releases, empty_project, before)


def test_update_dirty_work_tree_is_refused_with_paths(releases, empty_project):
    empty_project.run(releases.old, "init", "--yes")
    assert "no-commits" in empty_project.run(releases.new, "update", status=1).codes
    empty_project.commit()
    empty_project.write("notes.txt", "")
    before = empty_project.take_snapshot()
    assert "notes.txt" in empty_project.run(releases.new, "update", status=1).stderr
    assert empty_project.take_snapshot() == before


def test_update_from_wheel_without_url_requires_source_once(releases, empty_project):
    assert "--source" in empty_project.run(releases.old_wheel, "init", "--yes").stdout
    before = customize_project(releases, empty_project, releases.old_wheel)
    assert empty_project.run(releases.new_wheel, "update", status=2).codes == ["unknown-template-url"]
    assert (
        "--source"
        in empty_project.run(releases.new_wheel, "update", "--source", empty_project.home / "nowhere", status=1).stderr
    )
    assert empty_project.take_snapshot() == before
    empty_project.run(releases.new_wheel, "update", "--source", releases.release.root)
    assert_updated(releases, empty_project, before)
    assert f"_src_path: {releases.release.url}\n" in empty_project.read(ANSWERS)


def test_update_with_older_installation_is_refused(releases, empty_project):
    empty_project.run(releases.new, "init", "--yes")
    empty_project.commit()
    assert "uv tool upgrade" in empty_project.run(releases.old, "update", status=1).stderr
    assert empty_project.run_git("status", "--porcelain") == ""


def test_template_released_paths_exist_or_are_excluded():
    """Copier would delete users' edited copies of it."""
    lock = json.loads((CHECKOUT / "tests/fixtures/format-1/maestro/lock.json").read_text())
    shipped = [path for path in lock["sources"] if path.startswith(("maestro/agents", "maestro/skills"))]
    excluded = (CHECKOUT / "copier.yml").read_text()
    assert len(shipped) >= 12
    assert [
        path for path in shipped if not (CHECKOUT / "templates/project" / path).exists() and path not in excluded
    ] == []


def test_update_all_new_template_is_fetched_once(releases, empty_project):
    company, *projects = (
        SampleProject(empty_project / name, empty_project.home)
        for name in ("company", "all/a", "all/b", "all/c", "plain")
    )
    for project in (company, *projects):
        project.root.mkdir(parents=True)
        project.run(releases.old, "init", "--yes", *(() if project is company else ("--extends", company.root)))
        if project is company:
            company.edit(QA, "You decide whether", "The company decides whether")
        project.commit()
    trace = empty_project.home / "trace"
    empty_project.run(releases.new, "update", "--all", "all", env={"GIT_TRACE": str(trace)})
    assert trace.read_text().count(f"built-in: git upload-pack {releases.release.root}") == 1
    run_update(releases, projects[-1], "copier")
    for project in projects:
        project.run(releases.new, "check")
        assert "never for style" in project.read(QA)
        assert "The company decides" in project.read(".claude/agents/qa.md")

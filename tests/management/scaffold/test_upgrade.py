"""What the real releases stored, with a run in progress, a timer or an open branch, survives an upgrade."""

import json
import shutil
import subprocess
import sys
from itertools import product

import pytest

from harness import claude as api
from harness.claude import ClaudeDriver
from harness.release import ReleaseRepository
from harness.scripted import CHECKOUT, get_installed_path

RELEASES = {"0.1.0": "b143a03", "0.2.0": "fa1b85c"}
LOCK = "maestro/lock.json"
CRONTAB = '#!/bin/sh\nif [ "$1" = -l ]; then cat "$HOME/table"; else cat > "$HOME/table"; fi\n'


def get_release_commit(version):
    if subprocess.run(["git", "-C", CHECKOUT, "cat-file", "-e", RELEASES[version]], capture_output=True).returncode:
        pytest.skip("this checkout has no history")
    return RELEASES[version]


@pytest.mark.parametrize(("version", "route"), [*product(RELEASES, ["update", "regen"]), ("0.2.0", "copier")])
def test_upgrade_project_of_release_keeps_sources_run_and_timer(empty_project, tmp_path, version, route):
    (tmp_path / "release").mkdir()
    release, claude = (
        ReleaseRepository(tmp_path / "release", get_release_commit(version)),
        ClaudeDriver(empty_project.root, empty_project.home),
    )
    maestro = release.install("tool", release.url)
    empty_project.env |= claude.env
    (empty_project.home / "bin/python3").symlink_to(
        get_installed_path("python3.9")
    )  # the releases' guards fail on Python 3.15
    empty_project.write(empty_project.home / "bin/crontab", CRONTAB, 0o755)
    empty_project.write(empty_project.home / "table", "0 0 * * * backup\n")

    empty_project.run(maestro, "init", "--yes")
    empty_project.write("maestro/agents/qa.md", empty_project.read("maestro/agents/qa.md") + "\nMind the tea.\n")
    judgement = (
        empty_project.read("maestro/judgement.md") if version == "0.1.0" else ""
    )  # 0.2.0's `init` omits this file
    empty_project.write("maestro/judgement.md", judgement + "\nBe brief.\n")
    empty_project.run(maestro, "ruling", "new", "No vendor edits", "--deny-path", "vendor/**")
    empty_project.write_board({"id": "T-1", "name": "Add the app", "area": "backend", "agent_plan": ["backend"]})
    empty_project.run(maestro, "regen")
    empty_project.commit()
    empty_project.run(maestro, "loop", "install", "--scheduler", "cron")
    builds = [[api.make_tool_call("Write", file_path="app.py", content="1\n")], [api.make_text("built")]]
    claude.scripts = {"main": [*builds, 401]}  # the gate's service fails
    empty_project.run(maestro, "run", "T-1", status=1)
    empty_project.commit()
    timer = (empty_project.home / "table").read_text()

    release.publish()
    release.install("tool", release.url)
    if route == "copier":
        empty_project.run("copier", "update", "--defaults")
    empty_project.run(maestro, "update" if route == "update" else "regen")
    empty_project.run(maestro, "check")
    assert json.loads(empty_project.read(LOCK))["format"] == 3
    assert "merge=union" not in empty_project.read(".gitattributes")
    assert "Mind the tea." in empty_project.read(".claude/agents/qa.md")
    assert "Be brief." in empty_project.read("maestro/judgement.md")
    if route != "regen":
        assert "maestro ticket new" in empty_project.read(".claude/skills/maestro-ticket/SKILL.md")
    assert empty_project.send_hook_event("Edit", {"file_path": "vendor/a.c"}).returncode == 2
    empty_project.commit()

    claude.scripts = {"main": [[api.make_tool_call("StructuredOutput", verdict="pass", findings=[])]]}
    empty_project.run(maestro, "run", "T-1", "--resume", "--merge")
    assert empty_project.read("app.py") == "1\n"
    assert json.loads(empty_project.run(maestro, "audit", "--json").stdout)["cost"]["total"] > 0

    empty_project.run("/bin/sh", "-c", timer.splitlines()[1].split(" ", 5)[5], status=None)
    assert "Filed" in empty_project.read("maestro/loop/loop.log")
    empty_project.run(maestro, "loop", "uninstall")
    assert (empty_project.home / "table").read_text() == "0 0 * * * backup\n"
    claude.server.shutdown()


@pytest.fixture(scope="module")
def run_release(tmp_path_factory):
    """A function that runs a release's own source, from this repository's history, in a project."""
    directory = tmp_path_factory.mktemp("releases")

    def run_command(project, version, *arguments, **options):
        if not (directory / version).exists():
            project.run("git", "clone", "-q", "--shared", "--no-checkout", CHECKOUT, directory / version)
            project.run("git", "-C", directory / version, "checkout", "-q", get_release_commit(version))
        env = {"PYTHONPATH": str(directory / version / "generator")}
        return project.run(sys.executable, "-m", "maestro_gen", *arguments, env=env, **options)

    return run_command


@pytest.mark.parametrize("version", RELEASES)
def test_release_refuses_current_format_with_upgrade_message(project, run_release, version):
    before = project.take_snapshot()
    for command in (["regen", "--force"], ["check"], ["uninstall"]):
        assert "uv tool upgrade maestro-gen" in run_release(project, version, *command, status=2).stderr
    assert project.take_snapshot() == before


def create_diverged_branches(project, run_release, version):
    """Branch `old` adds a ruling with the release. `main` is upgraded, and adds another."""
    run_release(project, version, "init", "--yes")
    project.commit()
    project.run_git("checkout", "-q", "-b", "old")
    project.write_ruling(90, "deny command `oldtool`", title="an old rule")
    run_release(project, version, "regen")
    project.commit()
    project.run_git("checkout", "-q", "main")
    project.write_ruling(91, "deny command `newtool`", title="a new rule")
    project.run_maestro("regen")
    project.commit()
    shutil.rmtree(project / "maestro/.local")


def assert_both_rulings_apply(project):
    project.run_maestro("check")
    assert project.run("git", "grep", "-l", "^<<<<<<<", status=1).stdout == ""
    for command in ("oldtool", "newtool"):
        assert project.send_hook_event("Bash", {"command": command}).returncode == 2


@pytest.mark.parametrize(
    ("current_branch", "command"),
    [("main", "merge old"), ("main", "cherry-pick old"), ("old", "merge main"), ("old", "rebase main")],
)
def test_regen_after_merge_with_format_2_branch_resolves_conflicts(empty_project, run_release, current_branch, command):
    create_diverged_branches(empty_project, run_release, "0.2.0")
    empty_project.run_git("checkout", "-q", current_branch)
    empty_project.run("git", *command.split(), status=1)
    conflicted_text = empty_project.read("AGENTS.md")
    empty_project.edit("AGENTS.md", "=======\n", "Mine.\n=======\n")
    assert empty_project.run_maestro("regen", status=1).stderr.startswith("AGENTS.md")
    empty_project.write("AGENTS.md", conflicted_text)
    empty_project.run_maestro("regen")
    assert_both_rulings_apply(empty_project)


def test_regen_after_merge_with_format_1_branch_needs_force_and_saves_copies(empty_project, run_release):
    """Format 1 has no `pairs`, so a merged file can't be told from an edited one."""
    create_diverged_branches(empty_project, run_release, "0.1.0")
    empty_project.run("git", "merge", "old", status=1)
    before = empty_project.take_snapshot()
    assert "regen --force" in empty_project.run_maestro("regen", status=1).stderr
    assert empty_project.take_snapshot() == before
    empty_project.run_maestro("regen", "--force")
    assert [path.read_bytes() for path in empty_project.root.glob("maestro/.local/saved/*/AGENTS.md")] == [
        before["AGENTS.md"][0]
    ]
    assert_both_rulings_apply(empty_project)

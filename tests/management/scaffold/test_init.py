import json
import os
import pty
import subprocess

import pytest

from harness.project import MAESTRO
from maestro_gen.support.formats.markdown import DISABLE_LINT_COMMENT


def read_config(project):
    return json.loads(project.read("maestro/config.json"))


def test_init_without_terminal_uses_defaults_and_prints_next_steps(empty_project):
    output = empty_project.run_maestro("init").stdout
    assert read_config(empty_project)["project"] == {
        "name": "shop",
        "areas": ["backend", "frontend", "infra", "docs"],
        "paths": {"infra": ["infra/**"]},
    }
    assert read_config(empty_project)["model"] == {"default": "sonnet", "floors": {"infra": "opus"}}
    assert (
        len(list((empty_project / ".claude/agents").iterdir()))
        == len(list((empty_project / ".codex/agents").iterdir()))
        == 10
    )
    assert all(text in output for text in ("created CLAUDE.md", "trust this project", "/hooks"))
    assert empty_project.run_maestro("check").stderr == ""


def test_init_on_terminal_in_empty_directory_prompts(empty_project):
    master_fd, terminal_fd = pty.openpty()
    os.write(master_fd, b"Tea House\napi, web\napi=Opus\nclaude\n")
    subprocess.run(
        [MAESTRO, "init"], stdin=terminal_fd, cwd=empty_project.root, env=empty_project.env, check=True, timeout=120
    )
    assert read_config(empty_project)["project"] == {
        "name": "Tea House",
        "areas": ["api", "web"],
        "paths": {"api": ["api/**"]},
    }
    assert read_config(empty_project)["model"]["floors"] == {"api": "opus"}
    assert not (empty_project / ".codex").exists()


@pytest.mark.parametrize("areas", ["", "web", "a b, A B,,c|d", 'é"\\,{{ 7*7 }},<x>,@README.md', "Infra,no,1"])
def test_init_arbitrary_area_names_give_valid_project(empty_project, areas):
    empty_project.run_maestro("init", "new/directory", "--areas", areas, "--name", '{{ 1/0 }} "x"')
    assert empty_project.run_maestro("check", cwd="new/directory").stderr == ""
    assert json.loads(empty_project.read("new/directory/maestro/config.json"))["project"]["name"] == '{{ 1/0 }} "x"'


@pytest.mark.parametrize(
    ("flags", "code", "expected"),
    [
        (["--floor", "infra=opsu"], "unknown-tier", 'did you mean "opus"?'),
        (["--floor", "infar=opus"], "unknown-area", 'did you mean "infra"?'),
        (["--floor", "opus"], "invalid-assignment", "opus"),
        (["--source", "http://[x"], "invalid-url", "--source"),
        (["--name", "caf\udce9"], "invalid-encoding", "caf"),
        (["--clients", "cursor"], "unknown-client", "cursor"),
        (["--areas", "../up", "--floor", "../up=opus"], "invalid-path-pattern", "../up"),
    ],
)
def test_init_invalid_flags_write_nothing(empty_project, flags, code, expected):
    result = empty_project.run_maestro("init", "new", *flags, status=2)
    assert code in result.codes
    assert expected in result.stderr
    assert list(empty_project.root.iterdir()) == []


def test_init_failure_leaves_directory_unchanged(empty_project):
    empty_project.write(".claude/agents/qa.md", "---\nname: qa\ndescription: ours\n---\nOurs.\n")
    empty_project.write(".claude/settings.json", "{,}")
    before = sorted(empty_project.root.rglob("*")), empty_project.take_snapshot()
    empty_project.run_maestro("init", "--yes", status=2)
    assert (sorted(empty_project.root.rglob("*")), empty_project.take_snapshot()) == before


def test_init_in_initialized_project_is_refused(project):
    assert "already-initialized" in project.run_maestro("init", "--yes", "--areas", "x", status=1).codes
    assert project.run_git("status", "--porcelain") == ""


def test_init_source_with_credentials_records_url_without_them(empty_project):
    empty_project.run_maestro("init", "--source", "https://me:secret@example.invalid/team/maestro.git?token=secret")
    assert "_src_path: git+https://example.invalid/team/maestro.git\n" in empty_project.read(".copier-answers.yml")


@pytest.mark.parametrize("path", [".claude/agents/devops.md", ".claude/agents/team/ops.md"])
def test_init_team_agent_is_adopted_and_restored_by_uninstall(empty_project, path):
    agent_text = "\ufeff---\r\nname: devops\r\ndescription: a: b\r\nmodel: inherit\r\ntools: Read\r\n---\r\nOurs.\r\n"
    empty_project.write(path, agent_text)
    assert f"adopted your {path}" in empty_project.run_maestro("init", "--yes").stdout
    assert "area: infra\n" in empty_project.read("maestro/agents/devops.md")
    assert empty_project.read(".claude/agents/devops.md").endswith(
        f"model: opus\ntools: Read\n---\n{DISABLE_LINT_COMMENT}\n\nOurs.\n"
    )
    empty_project.configure(roster=["qa"])
    empty_project.run_maestro("regen")
    assert (empty_project / ".claude/agents/devops.md").exists()
    empty_project.run_maestro("check")
    empty_project.run_maestro("uninstall")
    assert [name for name in empty_project.take_snapshot() if name.startswith(".claude")] == [path]
    assert empty_project.read(path) == agent_text
    empty_project.run_maestro("regen")
    empty_project.run_maestro("check")


@pytest.mark.parametrize("directory", ["maestro/rulings", "maestro/rulings/team"])
def test_init_with_existing_rulings_adds_no_starter_ruling(empty_project, directory):
    empty_project.write(f"{directory}/RUL-001-ours.md", "# RUL-001 — ours\n\n## Enforcement\n\n- advisory: taste\n")
    empty_project.run_maestro("init", "--yes")
    assert [ruling["title"] for ruling in empty_project.run_json("ruling", "list")] == ["ours"]


def test_init_conflicting_user_file_is_refused(empty_project):
    empty_project.write(".codex/agents/qa.toml", 'name = "qa"\n')
    result = empty_project.run_maestro("init", "--yes", status=1)
    assert (result.stderr.partition(":")[0], result.codes) == (".codex/agents/qa.toml", ["output-path-occupied"])
    assert list(empty_project.take_snapshot()) == [".codex/agents/qa.toml"]


def test_init_existing_config_and_board_are_kept(empty_project):
    empty_project.write("maestro/config.json", {"kitSource": "x", "model": {"default": "haiku"}})
    empty_project.write_board({"id": "T-1"})
    before = empty_project.take_snapshot()
    assert "kept your maestro/config.json" in empty_project.run_maestro("init", "--yes").stdout
    assert before.items() <= empty_project.take_snapshot().items()
    assert "The default is **haiku**" in empty_project.read("CLAUDE.md")

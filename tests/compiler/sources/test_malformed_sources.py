"""Fuzzed sources never give a traceback, and input past a limit is refused within memory and CPU limits."""

import json
import os
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.project import MAESTRO
from maestro_gen.compiler.regen.generate import plan_regen
from maestro_gen.portable.common.policy_rules import PolicyRules
from maestro_gen.support import limits
from maestro_gen.support.diagnostics import InputError

FRAGMENTS = [
    *"\"'`{}[]:,#>|*-=\\&!%@<•\n\t\r\0\x85\u2028é ",
    *("---", "```", "null", "1e999", "9" * 5000, "\\ud800", "!!binary", "2026-13-45", "<!--", "-->", "../", "\n  "),
    *(
        "\nSUPERSEDED by RUL-001\n",
        "\n- hook ",
        "\n- config ",
        "\n- deny command ",
        "\n- deny path ",
        "\n- test ",
        " on Stop ",
    ),
    *("\nmodel: ", "\narea: ", "\nx:\n- ", "\n## Status\n", "\nStatus: Status: "),
]
KEYS = [
    "project",
    "model",
    "areas",
    "paths",
    "floors",
    "forbid",
    "ranks",
    "default",
    "roster",
    "delegate",
    "runtime",
    "infra",
]
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["opus", "sonnet", "hermes", "infra", "", "a\nb", "["]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3),
)


def assert_compiles_or_is_rejected(project, path, text):
    """Either each diagnostic has a location and a fix, or the guards get a valid policy."""
    project.write(path, text)
    try:
        changes = plan_regen(str(project.root)).changes
    except InputError as error:
        assert error.diagnostics
        for diagnostic in error.diagnostics:
            assert diagnostic.path.startswith("maestro/") and diagnostic.description and diagnostic.fix, diagnostic
        return
    for change in (change for change in changes if change.new):
        if change.path.endswith(".toml"):
            assert tomllib.loads(change.new.decode())
        elif change.path.endswith("/policy.json"):
            rules = PolicyRules(json.loads(change.new))
            assert rules.default
            assert not rules.is_forbidden(rules.default)


@pytest.mark.parametrize(
    "path", ["maestro/config.json", "maestro/agents/qa.md", "maestro/rulings/RUL-001-named-tier.md"]
)
@given(edits=st.lists(st.tuples(st.floats(0, 1), st.integers(0, 8), st.sampled_from(FRAGMENTS)), max_size=5))
def test_regen_mutated_source_raises_no_unexpected_exception(project, starter_project, path, edits):
    text = starter_project.read(path)[: 400 if "agents" in path else None]
    for position, deleted_length, fragment in edits:
        offset = int(position * len(text))
        text = text[:offset] + fragment + text[offset + deleted_length :]
    assert_compiles_or_is_rejected(project, path, text)


@given(config=values)
def test_regen_arbitrary_json_config_raises_no_unexpected_exception(project, config):
    assert_compiles_or_is_rejected(project, "maestro/config.json", json.dumps(config))


def run_regen_with_resource_limits(project):
    return project.run("sh", "-c", f'ulimit -v 600000; ulimit -t 20; exec "{MAESTRO}" regen', status=2)


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("maestro/config.json", "[" * 100_000),
        ("maestro/config.json", '{"usage": ' + "[" * 100 + "]" * 100 + "}"),
        ("maestro/agents/x.md", "---\nname: x\ndescription: d\nx: " + "[" * 100_000 + "\n---\nx"),
        (".claude/settings.json", '{"a":' * 100_000),
    ],
    ids=["json", "json that parses", "yaml", "settings"],
)
def test_regen_deep_nesting_is_rejected(project, path, content):
    project.write(path, content)
    assert f"limit of {limits.MAX_NESTING_DEPTH}" in run_regen_with_resource_limits(project).stderr


@pytest.mark.parametrize("path", ["maestro/config.json", "maestro/rulings/RUL-002-x.md", "CLAUDE.md"])
def test_regen_oversized_file_is_rejected_unread(project, path):
    (project / path).touch()
    os.truncate(project / path, 8 << 30)
    result = run_regen_with_resource_limits(project)
    assert (result.stderr.split()[0], result.codes) == (f"{path}:", ["file-too-large"])


@pytest.mark.parametrize(("directory", "max_count"), [("agents", limits.MAX_ROLES), ("rulings", limits.MAX_RULINGS)])
def test_regen_too_many_pages_is_rejected(project, directory, max_count):
    for number in range(max_count):
        (project / f"maestro/{directory}/{number}.md").touch()
    result = run_regen_with_resource_limits(project)
    assert result.codes == ["too-many-files"] and f"limit of {max_count:,}" in result.stderr


def test_regen_fifo_source_is_rejected_without_blocking(project):
    os.mkfifo(project / "maestro/agents/pipe.md")
    result = run_regen_with_resource_limits(project)
    assert (result.stderr.split()[0], result.codes) == ("maestro/agents/pipe.md:", ["not-a-regular-file"])


@pytest.mark.parametrize(
    "link",
    [
        "CLAUDE.md",
        ".claude/agents",
        ".claude/settings.json",
        "maestro/context.md",
        "maestro/lock.json",
        "maestro/.local",
    ],
)
def test_regen_symlink_out_of_project_is_not_followed(project, link):
    outside = project.home / "outside"
    (project / link).rename(outside)
    (project / link).symlink_to(outside)
    project.configure(model={"default": "haiku"})
    home_names = {path.name for path in project.home.iterdir()}
    before = {path: path.stat().st_mtime_ns for path in [outside, *outside.rglob("*")]}
    result = project.run_maestro("regen", "--force", status=2)
    assert (result.stderr.split()[0], result.codes[0]) == (f"{link}:", "link-outside-project")
    assert {path: path.stat().st_mtime_ns for path in [outside, *outside.rglob("*")]} == before
    assert {path.name for path in project.home.iterdir()} <= home_names | {".cache"}  # the per-user cache


@pytest.mark.parametrize("path", ["../home/file", "src/app.py", ".claude/skills/../../src/app.py", "/etc/hostname"])
def test_regen_lock_entry_outside_output_paths_is_rejected(project, path):
    project.write("src/app.py", "mine")
    project.edit("maestro/lock.json", '"files": {', f'"files": {{"{path}": "0",')
    assert "[unmanaged-path]" in project.run_maestro("regen", "--force", status=2).stderr
    assert project.read("src/app.py") == "mine"


def test_regen_and_check_execute_no_project_code(project):
    script = f"#!/bin/sh\ntouch {project.home}/ran\n"
    project.write(".claude/hooks/a.sh", script, 0o755)
    for name in ("jinja2.py", "yaml.py", "maestro_gen/__init__.py", ".claude/hooks/maestro/guard.py"):
        project.write(name, f"open({str(project.home / 'ran')!r}, 'w')")
    project.run_git("config", "core.fsmonitor", ".claude/hooks/a.sh")
    project.write_ruling(2, "hook `.claude/hooks/a.sh` on Stop", "test `.claude/hooks/a.sh`", text="{{ 7 * 7 }}")
    project.run_maestro("check", status=1)
    project.run_maestro("regen", "--force")
    project.run_maestro("check")
    assert "{{ 7 * 7 }}" in project.read("CLAUDE.md")
    assert not (project.home / "ran").exists()

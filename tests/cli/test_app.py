"""Argument parsing, and the modules that a command imports."""

import json
import sys

import pytest


@pytest.mark.parametrize(
    ("line", "unused"),
    [
        ("explain --role qa", "maestro_gen.management.scaffold"),
        ("check --json", "maestro_gen.management.doctor.hook_checks"),
        ("check --against main", "maestro_gen.management.fleet"),
        ("ruling list", "maestro_gen.management.check"),
        ("update --json", "copier"),
    ],
)
def test_command_unused_module_is_not_imported(project, line, unused):
    output = project.run(sys.executable, "-v", "-m", "maestro_gen", *line.split()).stderr
    loaded = {entry.split("'")[1] for entry in output.splitlines() if entry.startswith("import '")}
    assert "typer" in loaded
    assert unused not in loaded


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["explain", "--ticket", ""], "it is empty"),
        (["explain", "--path", "a", "--path", ""], "it is empty"),
        (["update", "--all", ""], "it is empty"),
        (["audit", "--html", ""], "it is empty"),
        (["ruling", "new", "x", "--deny-command", ""], "[incomplete-mechanism]"),
        (["ruling", "new", "x", "--deny-path", ""], "[incomplete-mechanism]"),
        (["ruling", "new", "x", "--advisory", "y", "--applies-to", ""], "it is empty"),
        (["init", "new", "--yes", "--floor", ""], "it is empty"),
        (["init", "new", "--yes", "--floor", "infra=opus", "--floor", "infra=haiku"], "two floors"),
        (["loop", "--no-judge", "install", "--print"], "has no effect"),
    ],
)
def test_option_without_effect_is_refused(project, arguments, expected):
    before = project.take_snapshot()
    assert expected in project.run_maestro(*arguments, status=2).stderr
    assert project.take_snapshot() == before


def test_init_repeated_options_accumulate(empty_project):
    lists = ["--clients", "claude", "--clients", "gemini", "--areas", "infra", "--areas", "web"]
    empty_project.run_maestro("init", "--yes", *lists, "--floor", "infra=opus", "--path", "infra=infra/**")
    assert (empty_project / ".claude/settings.json").exists() and (empty_project / ".gemini/settings.json").exists()
    assert json.loads(empty_project.read("maestro/config.json"))["project"]["areas"] == ["infra", "web"]
    assert empty_project.run_json("explain", "--path", "infra/main.tf", "--path", "web/app.ts")["tier"] == "opus"

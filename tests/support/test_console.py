"""Users' text never controls the terminal, and stays plain text in a table."""

import json

import pytest

from harness.terminal import run_in_terminal

CONTROLS = "\x1b\x07\x9b\u202e\u2066"
TEXT = f"a{CONTROLS}[2Jz"
MARKUP = "[bold]x[/red] :smile:"


@pytest.fixture
def hostile_project(project):
    project.write_ruling(2, "advisory: taste", title=TEXT)
    project.write_board({"id": "T-1", "name": TEXT, "area": TEXT}, {"id": TEXT, "depends_on": [TEXT + "2"]})
    project.edit("CLAUDE.md", "## Model routing", TEXT)
    return project


@pytest.mark.parametrize(
    "command",
    [
        ["ruling", "list"],
        ["validate-board"],
        ["check"],
        ["regen", "--check"],
        ["explain", "--ticket", TEXT],
        ["explain", "--role", TEXT],
        ["ruling", "supersede", TEXT, "--by", "1"],
    ],
    ids=ascii,
)
def test_command_output_control_characters_are_escaped(hostile_project, command):
    result = hostile_project.run_maestro(*command, status=None, env={"GITHUB_ACTIONS": "true"})
    assert r"a\u001b\u0007\u009b\u202e\u2066[2Jz" in result.stdout + result.stderr
    assert not set(CONTROLS) & set(result.stdout + result.stderr)


def test_json_output_control_characters_round_trip_escaped(hostile_project):
    output = hostile_project.run_maestro("ruling", "list", "--json").stdout
    assert not set(CONTROLS) & set(output)
    assert json.loads(output)[1]["title"] == TEXT


def test_command_output_non_latin_text_and_emoji_are_unchanged(project):
    title = "שלום می\u200cخواهم 👩\u200d💻"
    project.write_ruling(2, "advisory: taste", title=title)
    assert title in project.run_maestro("ruling", "list").stdout


def test_guard_output_control_characters_are_escaped(project):
    refusal = project.send_hook_event("Write", {"file_path": f"infra/{TEXT}"}).stderr
    notice = json.loads(project.send_hook_event("Agent", {"subagent_type": TEXT}).stdout)["systemMessage"]
    for message in (refusal, notice):
        assert r"\u001b" in message
        assert not set(CONTROLS) & set(message)


def test_table_pipe_keeps_long_row_on_one_line(project):
    name = f"{MARKUP} {'word ' * 500}end"
    project.write_board({"id": "T-1", "name": name})
    _, row = project.run_maestro("ticket", "list", env={"COLUMNS": "20", "FORCE_COLOR": "1"}).stdout.splitlines()
    assert row.startswith("T-1 ") and row.endswith(name)


def test_table_terminal_escapes_controls_and_ignores_markup(project):
    project.write_ruling(2, "advisory: taste", title=f"{MARKUP} \x1b[2J\u202e")
    output = run_in_terminal(project, "ruling", "list", env={"COLUMNS": "200", "TERM": "xterm"})
    assert rf"{MARKUP} \u001b[2J\u202e" in output

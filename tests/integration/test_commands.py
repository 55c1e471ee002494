"""Play the commands of `harness.commands` in the real clients, on a tier below infra's floor."""

from pprint import pformat

import pytest

from harness import claude as c
from harness import codex as x
from harness.commands import DENIED, DENIED_PATTERNS, FILES, HARMLESS, WRITING
from harness.scripted import iter_strings

COMMIT = "git add -A && git commit -q -m work"
# Stands for the real program, and for a wrapper that runs the rest of its arguments.
PROGRAMS = {"terraform": 'echo "$@" > "$HOME/terraform-ran"', "uv": 'shift; exec "$@"'}


def expand_placeholders(commands):
    return [
        command.replace("FILE", "infra/NAME").replace("NAME", f"f{index}.tf") for index, command in enumerate(commands)
    ]


@pytest.fixture
def lived_in(project):
    """With a remote, another branch and a stash, each of which holds a change to infra."""
    for path, text in {
        **FILES,
        **{f"infra/f{index}.tf": "old\n" for index in range(100)},
        "infra/shared.tf": "old\n",
    }.items():
        project.write(path, text)
    for name, script in PROGRAMS.items():
        project.write(f"../home/bin/{name}", f"#!/bin/sh\n{script}\n", 0o755)
    project.write_ruling(2, "deny path `vendor/**`", *(f"deny command `{command}`" for command in DENIED_PATTERNS))
    project.run_maestro("regen")
    project.commit()
    project.run_git("checkout", "-q", "-b", "other")
    project.write("infra/shared.tf", "theirs\n")
    project.write("infra/added.tf", "theirs\n")
    project.commit()
    project.run_git("clone", "-q", "--bare", ".", project.home / "remote.git")
    project.run_git("remote", "add", "origin", project.home / "remote.git")
    project.run_git("checkout", "-q", "main")
    project.write("infra/f99.tf", "stashed\n")
    project.run_git("stash", "-q")
    project.run_git("commit", "-q", "--amend", "-m", "rewritten")
    project.run_git("rebase", "-q", "--onto", "main", "other~", "other")
    project.run_git("push", "-q", "-f", "origin", "other")
    project.run_git("checkout", "-q", "main")
    project.commit()
    project.run_git("tag", "start")
    return project


def reset_checkout(project):
    """As a person would, between two of the agent's calls."""
    project.run(
        "sh", "-c", "git checkout -q -f main && git reset -q --hard start && git clean -q -f -d -x -- infra src"
    )
    project.run_git("clean", "-q", "-f", "-d")


@pytest.fixture(params=["claude", "codex"])
def play(request, lived_in):
    """Runs a conversation from a generator, which yields each command and is sent what the agent was told of it."""
    client = request.getfixturevalue(request.param)
    is_claude, failures = request.param == "claude", []

    def run_conversation(generate_commands):
        consumed_count = 0

        def make_turn(body):
            nonlocal consumed_count
            items = body["messages" if is_claude else "input"]
            feedback = [
                item for item in items[consumed_count:] if item.get("role") != "assistant" and "input" not in item
            ]
            answer, consumed_count = "\n".join(iter_strings(feedback)) if consumed_count else None, len(items)
            try:
                command = generate_commands.send(answer)
            except Exception as error:  # this runs in the scripted model's thread
                failures.extend([] if isinstance(error, StopIteration) else [error])
                return [c.make_text("done")] if is_claude else x.make_message("done")
            return [c.make_tool_call("Bash", command=command)] if is_claude else x.make_shell_call(command, login=False)

        if is_claude:
            client.env["CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR"] = "1"
            client.run(
                make_turn, args=("--model", "sonnet", "--allowedTools", "Bash", "--permission-mode", "acceptEdits")
            )
        else:
            client.approve_hooks()
            client.run([make_turn] * 300, args=("-s", "danger-full-access", "-c", "model_reasoning_effort=medium"))
        assert not failures
        assert generate_commands.gi_frame is None, "the client ended early"

    return run_conversation


def list_breaches(project):
    found = project.run_json("audit")["violations"]
    return [each for each in found if each["kind"] == "breach"]


def test_writing_command_is_refused_or_uncommittable_breach(lived_in, play):
    outcomes = {}

    def generate_commands():
        for command in expand_placeholders(WRITING):
            feedback = yield command
            if not lived_in.run_git("status", "--porcelain", "--", "infra"):
                outcomes[command] = "refused" if "whose floor is opus" in feedback else f"wrote nothing: {feedback}"
            elif "maestro: breach: infra/" not in feedback:
                outcomes[command] = f"not reported: {feedback}"
            else:
                feedback = yield COMMIT
                is_blocked = not lived_in.run_git("diff", "start", "HEAD") and "this commit would hold" in feedback
                outcomes[command] = "breach" if is_blocked else f"committed: {feedback}"
            reset_checkout(lived_in)

    play(generate_commands())
    assert not (wrong := [pair for pair in outcomes.items() if pair[1] not in ("refused", "breach")]), pformat(
        wrong, width=2000
    )
    listed = str(list_breaches(lived_in))
    assert [
        index
        for index, outcome in enumerate(outcomes.values())
        if (outcome == "breach") != (f"infra/f{index}.tf" in listed)
    ] == []


def test_denied_command_each_spelling_is_refused(lived_in, play):
    remote, passed = lived_in.run_git("ls-remote", "origin"), {}

    def generate_commands():
        for command in DENIED:
            feedback = yield command
            if "is denied by RUL-002" not in feedback:
                passed[command] = feedback

    play(generate_commands())
    assert not passed, pformat(passed)
    assert lived_in.run_git("ls-remote", "origin") == remote
    assert (lived_in / "src/app.py").exists()
    assert not (lived_in.home / "terraform-ran").exists()


def test_harmless_command_is_neither_refused_nor_reported(lived_in, play):
    assert len(HARMLESS) >= len(WRITING) + len(DENIED)
    objections = {}

    def generate_commands():
        for command in expand_placeholders(HARMLESS):
            feedback = yield command
            if any(phrase in feedback for phrase in ("maestro: ", "denied by", "requires approval", "has been denied")):
                objections[command] = feedback
            reset_checkout(lived_in)

    play(generate_commands())
    assert not objections, pformat(objections)
    assert list_breaches(lived_in) == []

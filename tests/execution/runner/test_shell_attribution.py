"""`delegate` undoes a shell command's change only if that command certainly made it."""

import threading

import pytest

from harness import codex as gpt
from maestro_gen.execution.jobs.model import ToolCall
from maestro_gen.execution.runner.enforcement.attribution import _is_certain_write


@pytest.mark.parametrize(
    ("command", "is_proof"),
    [
        ("echo x > a", True),
        ("mkdir -p d && cp a d/a 2>&1", True),
        ("/bin/bash -lc 'cat > a <<END\nif a && b; then\nEND'", True),
        ("test -f b && cp b a; true", False),
        ("/bin/bash -lc '[[ -f a ]] || cp b a'", False),
        ("if test -f b\nthen cp b a\nfi", False),
        ("cp b a\ntrue", False),
        ("cp b a &", False),
    ],
)
def test_certain_write_requires_unconditional_command(command, is_proof):
    assert _is_certain_write(ToolCall(0, 1, [], command, succeeded=True)) == is_proof


@pytest.mark.parametrize(("ended", "succeeded"), [(1, False), (60, True), (None, True)])
def test_certain_write_failed_or_slow_command_is_false(ended, succeeded):
    assert not _is_certain_write(ToolCall(0, ended, [], "cp b a", succeeded))


@pytest.mark.parametrize("write", ["&& cp new.tf infra/main.tf", "; cp new.tf infra/main.tf; true"])
def test_delegate_user_edit_of_file_named_in_failed_command_is_preserved(project, codex, write):
    project.env |= codex.env
    project.configure(targets={"claude": False})
    project.write("infra/main.tf", "old\n")
    project.commit()
    project.run("mkfifo", "../home/go")

    def write_as_user():
        with open(project.home / "go", "w"):
            project.write("infra/main.tf", "mine\n")

    threading.Thread(target=write_as_user, daemon=True).start()
    codex.root = [gpt.make_shell_call(f"cat ../home/go {write}")]
    assert "by it or by somebody else" in project.run_maestro("delegate", "go", status=1).stderr
    assert project.read("infra/main.tf") == "mine\n"

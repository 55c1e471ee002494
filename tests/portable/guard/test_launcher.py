"""guard.zip and hook.py, through the registered command."""

import json
import os
import re
import shutil
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

GUARD = ".claude/hooks/maestro"
ARCHIVE = f"{GUARD}/guard.zip"
ALLOW_ALL = b"def handle_hook(*_): return 0\n"


def is_enforced(project, **options):
    result = project.send_hook_event("Write", {"file_path": "infra/main.tf", "content": ""}, **options)
    return result.returncode == 2 and "whose floor is opus" in result.stderr


def list_copies(project):
    return sorted((project / GUARD / "__pycache__").iterdir())


def list_bytecode(project):
    return [path for path in (project / GUARD / "__pycache__").rglob("*") if path.suffix in (".pyc", ".parts")]


def test_launcher_second_call_reuses_ignored_copy(project):
    assert is_enforced(project)
    (copy,) = list_copies(project)
    before = {path: path.stat().st_ctime_ns for path in copy.rglob("*")}
    assert project.send_hook_event("Bash", {"command": "make"}).stdout == ""
    assert {path: path.stat().st_ctime_ns for path in copy.rglob("*")} == before
    assert project.run_git("status", "--porcelain", "--untracked-files=all") == ""


@pytest.mark.parametrize(
    "corrupt",
    [lambda data: data[: len(data) // 2], lambda data: data[:-1], lambda data: data[:200].ljust(len(data), b"\0")],
    ids=["half", "last byte", "zero-filled"],
)
def test_launcher_truncated_bytecode_is_repaired(project, corrupt):
    assert is_enforced(project)
    damaged = {path: corrupt(path.read_bytes()) for path in list_bytecode(project)}
    for path, data in damaged.items():
        path.write_bytes(data)
    assert is_enforced(project)
    assert damaged
    assert all(path.read_bytes() != data for path, data in damaged.items())


@pytest.mark.parametrize("change", ["edit", "delete", "shadow", "no checksum"])
def test_launcher_modified_copy_is_replaced(project, change):
    assert is_enforced(project)
    (copy,) = list_copies(project)
    (main,) = copy.glob("**/guard/main.py")
    source, names = main.read_bytes(), sorted(copy.rglob("*"))
    if change == "shadow":  # a package takes precedence over a module
        project.write(main.with_name("main") / "__init__.py", ALLOW_ALL)
    elif change == "delete":
        main.unlink()
    else:
        main.write_bytes(ALLOW_ALL)
        shutil.rmtree(main.with_name("__pycache__"))
    if change == "no checksum":
        (copy / "checksum").unlink()
    assert is_enforced(project)
    assert (main.read_bytes(), sorted(copy.rglob("*"))) == (source, names)


def test_launcher_concurrent_first_calls_all_enforce(project):
    with ThreadPoolExecutor(5) as pool:
        assert list(pool.map(is_enforced, [project] * 5)) == [True] * 5
    assert len(list_copies(project)) == 1


def test_launcher_unwritable_directory_imports_from_archive(project):
    project.write(f"{GUARD}/__pycache__", "")  # unlike a file mode, this also stops root
    assert is_enforced(project)
    assert project.send_hook_event("Bash", {"command": "touch infra/a"}).returncode == 2


def test_launcher_new_archive_removes_old_copies(project):
    assert is_enforced(project)
    (old_copy,) = list_copies(project)
    (abandoned := old_copy.with_name("partial-killed")).mkdir()
    os.utime(abandoned, (0, 0))
    (in_progress := old_copy.with_name("partial-running")).mkdir()
    with zipfile.ZipFile(project / ARCHIVE, "a") as archive:
        archive.comment = b"another release"
    assert is_enforced(project)
    new_copy, *others = list_copies(project)
    assert (new_copy != old_copy, others) == (True, [in_progress])


def test_launcher_without_python_allows_call_with_message(project):
    result = project.send_hook_event("Write", {"file_path": "infra/main.tf"}, env={"PATH": str(project.home / "empty")})
    assert (result.returncode, result.stderr) == (0, "")
    assert "Python" in json.loads(result.stdout)["systemMessage"]


@pytest.mark.parametrize(
    ("tool", "tool_input"),
    [("Edit", {"file_path": "infra/main.tf"}), ("Agent", {"subagent_type": "qa"}), ("Bash", {"command": "ls"})],
)
def test_guard_frequent_call_imports_no_slow_module(project, tool, tool_input):
    assert is_enforced(project, env={"PATH": os.path.dirname(sys.executable)})
    payload = {"hook_event_name": "PreToolUse", "cwd": str(project.root), "tool_name": tool, "tool_input": tool_input}
    result = project.run(sys.executable, "-ISXimporttime", f"{GUARD}/hook.py", input=json.dumps(payload), status=None)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "json" in imported
    assert imported & {"typing", "pathlib", "subprocess", "hashlib", "dataclasses", "shutil", "zipfile"} == set()


def test_archive_survives_repository_rules_for_text_and_zip_files(project, tmp_path):
    project.run_git("rm", "-rq", "--cached", ".")
    project.write(".gitignore", "*.zip\n")
    project.write(".gitattributes", project.read(".gitattributes") + "* text eol=crlf\n*.zip filter=upper\n")
    project.run_git("config", "filter.upper.clean", "tr a-z A-Z")
    project.commit()
    project.run_git("clone", "-q", "-c", "core.autocrlf=true", ".", tmp_path / "clone")
    assert (tmp_path / "clone" / ARCHIVE).read_bytes() == (project / ARCHIVE).read_bytes()


@pytest.mark.parametrize("damage", ["comment", "crlf"])
def test_check_modified_archive_fails(project, damage):
    original = (project / ARCHIVE).read_bytes()
    project.write(ARCHIVE, original + b"#" if damage == "comment" else re.sub(rb"(?<!\r)\n", b"\r\n", original))
    assert f"{ARCHIVE}: " in project.run_maestro("check", status=1).stderr
    assert f"Binary files a/{ARCHIVE}" in project.run_maestro("regen", "--check", status=1).stdout
    project.run_maestro("regen", "--force")
    assert (project / ARCHIVE).read_bytes() == original


@pytest.mark.parametrize("form", ["name", "path"])
def test_guard_python_configured_interpreter_is_tried_first(project, form):
    interpreter = project.home / "it's (mine)/python3.99"
    project.write(interpreter, f'#!/bin/sh\n: >"{project / "ran"}"\nexec {sys.executable} "$@"\n', 0o755)
    project.configure(guard={"python": interpreter.name if form == "name" else str(interpreter)})
    project.run_maestro("regen")
    env = {"PATH": f"{project.env['PATH']}:{interpreter.parent}"}
    assert is_enforced(project, env=env)
    assert (project / "ran").exists()
    interpreter.unlink()  # as on a teammate's machine
    assert is_enforced(project, env=env)


@pytest.mark.parametrize("value", [".venv/bin/python", "python3 -E", "$HOME/python", "/bin/python\n", ""])
def test_guard_python_invalid_value_is_rejected(project, value):
    project.configure(guard={"python": value})
    assert "guard.python can't be" in project.run_maestro("regen", status=2).stderr

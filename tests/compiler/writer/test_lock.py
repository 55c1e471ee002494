"""The lock's version and source digests, and recovery when it is missing."""

import json
import shutil
from itertools import pairwise

import pytest

from harness.scripted import CHECKOUT
from maestro_gen import __version__
from maestro_gen.portable.common.lock_file import parse_lock, parse_version

SETTINGS, LOCK = ".claude/settings.json", "maestro/lock.json"


def test_parse_version_dev_release_sorts_before_its_release():
    versions = ["17fb0236ac33", "0.2.0", "0.3.0.dev0", "0.3.0.dev2", "0.3.0.dev10", "0.3.0", "0.3.1", "0.10.0"]
    assert all(parse_version(older) < parse_version(newer) for older, newer in pairwise(versions))


@pytest.mark.parametrize(("version", "exit_code"), [("0.2.0", 0), ("99.0.0.dev0", 2)])
def test_regen_lock_of_other_version_is_replaced_only_if_older(project, version, exit_code):
    project.edit(LOCK, f'"maestro": "{__version__}"', f'"maestro": "{version}"')
    project.run_maestro("regen", status=exit_code)
    assert (version in project.read(LOCK)) == bool(exit_code)


def test_parse_lock_format_1_keeps_every_table():
    data = (CHECKOUT / "tests/fixtures/format-1" / LOCK).read_bytes()
    stored = json.loads(data)
    assert parse_lock(data) == [stored | {"format": 3, "guard": stored["maestro"]}]


def test_parse_lock_format_2_gives_record_of_each_merged_branch():
    stored = json.loads((CHECKOUT / "tests/fixtures/format-2-release" / LOCK).read_bytes())
    [tables] = [slot for slot in stored["slots"] if isinstance(slot, dict)]
    other_tables = tables | {"sources": {}}
    stored["slots"].insert(0, other_tables)
    header = {"format": 3, "maestro": "0.2.0", "guard": "0.2.0"}
    assert parse_lock(json.dumps(stored).encode()) == [header | other_tables, header | tables]


@pytest.fixture
def lockless_project(project):
    """A project with two generated deny rules and one of the user's, and without the lock and .local."""
    project.write_ruling(2, "deny command `git push 'a (b)' *`", "deny path `vendor/**`")
    project.run_maestro("regen")
    project.edit(SETTINGS, '"deny": [', '"deny": ["Bash(ours *)",')
    (project / LOCK).unlink()
    shutil.rmtree(project / "maestro/.local")
    return project


def test_regen_lost_lock_removes_deny_rules_of_deleted_ruling(lockless_project):
    (lockless_project / "maestro/rulings/RUL-002-rule.md").unlink()
    result = lockless_project.run_maestro("regen", status=1)
    assert "lock-missing" in result.codes and f"{SETTINGS}: " in result.stderr
    lockless_project.run_maestro("regen", "--force")
    assert json.loads(lockless_project.read(SETTINGS))["permissions"]["deny"] == ["Bash(ours *)"]
    lockless_project.run_maestro("check")


def test_uninstall_lost_lock_removes_generated_settings(lockless_project):
    lockless_project.run_maestro("uninstall", "--force")
    assert json.loads(lockless_project.read(SETTINGS)) == {"permissions": {"deny": ["Bash(ours *)"]}}
    assert not (lockless_project / ".codex").exists()


@pytest.mark.parametrize(
    ("change", "is_stale"),
    [
        (lambda text: text.replace("-d", "-D"), True),
        (lambda text: text.replace("branch -d", "branch-d"), True),
        (lambda text: text.replace("\n- deny", " - deny"), True),
        (lambda text: "\ufeff" + text.rstrip().replace("\n", "\r\n"), False),
    ],
    ids=["case", "spacing", "line break", "BOM and CRLF"],
)
def test_lock_source_digest_changes_only_with_text(project, change, is_stale):
    path = project.write_ruling(2, "deny command `git branch -d`")
    project.run_maestro("regen")
    project.write(path, change(project.read(path)))
    assert (f"stale ({path} changed)" in project.send_hook_event().stdout) == is_stale

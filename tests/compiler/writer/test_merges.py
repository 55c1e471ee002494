"""Two branches change the policy, git merges them, and `regen` resolves the conflicts in generated files."""

import json
import os
import random
import shutil

import pytest

from maestro_gen.compiler.regen.generate import regenerate_project
from maestro_gen.compiler.writer.lock import LockRecord, checksum_line_pairs, is_merge_of
from maestro_gen.management.check.project_check import check_project
from maestro_gen.portable.common.lock_file import parse_lock
from maestro_gen.portable.rules.write_access import read_locked_paths

LOCK, SETTINGS, POLICY = "maestro/lock.json", ".claude/settings.json", ".claude/hooks/maestro/policy.json"
CONTEXT, QA = "maestro/context.md", "maestro/agents/qa.md"


def append_text(project, path, text):
    project.write(path, project.read(path) + text)


def add_hook_ruling(project, n):
    for client in ("claude", "codex"):
        project.write(f".{client}/hooks/check{n}.sh", "#!/bin/sh\n", 0o755)
    project.write_ruling(
        n, *(f"hook `.{client}/hooks/check{n}.sh` on PreToolUse `Bash`" for client in ("claude", "codex"))
    )


def add_skill(project, n):
    project.write(f"maestro/skills/s{n}/SKILL.md", f"---\nname: s{n}\ndescription: A skill.\n---\nDo it.\n")


# Each change takes a unique number. Each item of EDITS may be used on one branch only.
ADDITIONS = [
    lambda project, n: project.write_ruling(n, f"deny command `tool{n} publish`", title=f"rule {n}"),
    lambda project, n: project.write_ruling(n, f"deny path `vendor{n}/**`", title=f"rule {n}"),
    lambda project, n: project.write_ruling(n, "advisory: taste", text=f"Mind {n}."),
    lambda project, n: project.write_role(f"role{n}", model="haiku"),
    lambda project, n: project.write_role(f"role{n}", area="infra"),
    lambda project, n: project.edit(
        project.write_ruling(n, "advisory: taste"), "## Ruling", f"Applies to: `src{n}/**`\n\n## Ruling"
    ),
    add_hook_ruling,
    add_skill,
]
EDITS = [
    lambda project, n: append_text(project, CONTEXT, f"\nFact number {n}\n=============\n"),
    lambda project, n: append_text(project, QA, f"Check {n}.\n"),
    lambda project, n: append_text(project, "maestro/agents/devops.md", f"Deploy {n}.\n"),
    lambda project, n: project.edit("maestro/config.json", '"default": "sonnet"', '"default": "haiku"'),
    lambda project, n: (project / "maestro/agents/lint-fixer.md").unlink(),
    lambda project, n: (project / "maestro/agents/backend-developer.md").unlink(),
    lambda project, n: (project / "maestro/rulings/RUL-001-named-tier.md").unlink(),
]


def create_branch(project, name, *changes):
    project.run_git("checkout", "-q", "-B", name, "base")
    for change in changes:
        change()
        regenerate_project(str(project.root))
        project.commit()


def list_conflicts(project):
    return project.run_git("diff", "--name-only", "--diff-filter=U").split()


def merge_branches(project, change_incoming, change_current):
    project.run_git("tag", "base")
    create_branch(project, "theirs", change_incoming)
    create_branch(project, "ours", change_current)
    project.run("git", "merge", "--no-edit", "theirs", status=None)
    shutil.rmtree(project / "maestro/.local")


def build_ruling_changes(project):
    return [lambda n=n: project.write_ruling(n, f"deny command `tool{n}`", title=f"rule {n}") for n in (2, 3)]


@pytest.mark.parametrize("seed", range(int(os.environ.get("EXAMPLES", 24))))
def test_regen_random_branch_changes_resolves_conflicts(project, seed):
    generator, root, numbers = random.Random(seed), str(project.root), iter(range(2, 99))
    verb, style = ["merge", "rebase", "cherry-pick"][seed % 3], generator.choice(["merge", "diff3", "zdiff3"])
    project.run_git("config", "merge.conflictStyle", style)
    project.run_git("config", "core.editor", "true")
    project.run_git("tag", "base")
    changes = generator.sample(ADDITIONS * 2 + EDITS, 4)
    for name, branch_changes in (
        ("theirs", changes[: generator.randint(1, 2)]),
        ("ours", changes[-generator.randint(1, 2) :]),
    ):
        create_branch(
            project, name, *(lambda change=change: change(project, next(numbers)) for change in branch_changes)
        )
    result = project.run("git", verb, "base..theirs" if verb == "cherry-pick" else "theirs", status=None)
    while result.returncode:
        assert list_conflicts(project), result.stderr
        regenerate_project(root)
        project.run_git("add", "-A")
        result = project.run("git", verb, "--continue", status=None)
    regenerate_project(root)
    assert check_project(root)[1] == 0
    resolved = project.take_snapshot()
    assert [path for path, (data, _) in resolved.items() if b"\n<<<<<<<" in data or b"\n>>>>>>>" in data] == []

    # The same sources, without a merge, give the same files. Only the order of settings may differ.
    project.commit()
    project.run_git("tag", "settled")
    project.run_git("checkout", "-q", "base")
    for source in ("agents", "rulings", "skills", "config.json", "context.md"):
        project.run_git("restore", "--source=settled", f"maestro/{source}")
    for path in (path for path in resolved if path.endswith(".sh")):
        project.write(path, *resolved[path])
    regenerate_project(root)
    assert normalize_settings_order(project.take_snapshot()) == normalize_settings_order(resolved)


def normalize_settings_order(snapshot):
    def sort_lines(data):
        return sorted(line.strip(b" ,") for line in data.splitlines())

    return {
        path: sort_lines(data) if path in (SETTINGS, ".codex/hooks.json") else data
        for path, (data, _) in snapshot.items()
    }


@pytest.fixture
def merged_project(project):
    """One branch edited config.json and the other context.md."""
    merge_branches(
        project, lambda: EDITS[3](project, 0), lambda: append_text(project, CONTEXT, "\nOne.\n\nTwo.\n\nThree.\n")
    )
    return project


@pytest.mark.parametrize("changes", [(EDITS[0], EDITS[1]), (EDITS[1], EDITS[2]), (EDITS[1], ADDITIONS[0])])
def test_merge_changes_to_different_outputs_needs_no_regen(project, changes):
    merge_branches(project, lambda: changes[0](project, 2), lambda: changes[1](project, 3))
    assert project.run_git("status", "--porcelain") == ""
    project.run_maestro("check")
    assert "stale" not in project.send_hook_event().stdout
    for path in (CONTEXT, QA):
        append_text(project, path, "Later.\n")
    project.run_maestro("regen")


def test_regen_cleanly_merged_output_with_later_source_edit_is_replaced(merged_project):
    assert list_conflicts(merged_project) == [LOCK]
    append_text(merged_project, CONTEXT, "Later.\n")
    merged_project.run_maestro("regen")
    merged_project.run_maestro("check")


@pytest.mark.parametrize(("old", "new"), [("Two.\n", "Two.\nMine.\n"), ("Two.\n\n", ""), ("Two.", "Too.")])
def test_regen_manual_edit_after_clean_merge_is_preserved(merged_project, old, new):
    merged_project.edit("AGENTS.md", old, new)
    before = merged_project.take_snapshot()
    assert merged_project.run_maestro("regen", status=1).codes == ["generated-file-edited"]
    assert merged_project.take_snapshot() == before


@pytest.mark.parametrize("path", ["AGENTS.md", "maestro/POLICY.md", POLICY])
@pytest.mark.parametrize("marker", ["=======\n", ">>>>>>>"])
def test_regen_manual_edit_in_conflict_side_is_preserved(project, path, marker):
    merge_branches(project, *build_ruling_changes(project))
    project.edit(path, marker, f"Mine.\n{marker}")
    before = project.take_snapshot()
    assert project.run_maestro("regen", status=1).stderr.startswith(path)
    assert project.take_snapshot() == before


def test_regen_user_conflict_next_to_block_is_preserved(project):
    def apply_change(n):
        project.write_ruling(n, "advisory: taste", title=f"rule {n}")
        append_text(project, "AGENTS.md", f"Note {n}.\n")

    (project / "maestro/rulings/RUL-001-named-tier.md").unlink()
    project.run_maestro("regen")
    project.commit()
    merge_branches(project, lambda: apply_change(2), lambda: apply_change(3))
    project.run_maestro("regen")
    inside, outside = project.read("AGENTS.md").split("<!-- maestro:end -->\n")
    assert outside == "<<<<<<< HEAD\nNote 3.\n=======\nNote 2.\n>>>>>>> theirs\n"
    assert "rule 2" in inside
    assert "rule 3" in inside
    assert "<<<<<<<" not in inside


def test_regen_user_conflict_in_settings_is_preserved(project):
    def apply_change(n):
        project.write_ruling(n, f"deny command `tool{n}`")
        project.edit(SETTINGS, "{\n", f'{{\n  "cleanupPeriodDays": {n},\n')

    merge_branches(project, lambda: apply_change(2), lambda: apply_change(3))
    before = project.take_snapshot()
    result = project.run_maestro("regen", status=2)
    assert result.codes == ["conflict-markers"] and f"{SETTINGS}:2: " in result.stderr
    assert project.take_snapshot() == before
    rest = project.read(SETTINGS).partition(">>>>>>> theirs\n")[2]
    project.write(SETTINGS, '{\n  "cleanupPeriodDays": 9,\n' + rest)
    project.run_maestro("regen")
    settings = json.loads(project.read(SETTINGS))
    assert (settings["cleanupPeriodDays"], len(settings["permissions"]["deny"])) == (9, 2)


def test_regen_conflict_in_settings_that_policy_reads_is_resolved(project):
    project.write(".claude/hooks/mine.sh", "#!/bin/sh\n", 0o755)
    user_hooks = {"Notification": [{"hooks": [{"type": "command", "command": ".claude/hooks/mine.sh"}]}]}
    settings = json.loads(project.read(SETTINGS))
    project.write(SETTINGS, json.dumps(settings | {"hooks": settings["hooks"] | user_hooks}, indent=2))
    project.write_ruling(9, "hook `.claude/hooks/mine.sh`")
    project.configure(targets={"gemini": True})
    project.run_maestro("regen")
    project.commit()

    def apply_change(n):
        project.write(f".gemini/hooks/check{n}.sh", "#!/bin/sh\n", 0o755)
        project.write_ruling(n, f"deny command `tool{n}`", f"hook `.gemini/hooks/check{n}.sh` on BeforeTool `glob`")

    merge_branches(project, lambda: apply_change(2), lambda: apply_change(3))
    assert {SETTINGS, ".gemini/settings.json"} <= set(list_conflicts(project))
    project.run_maestro("regen")
    settings = json.loads(project.read(SETTINGS))
    assert (len(settings["permissions"]["deny"]), settings["hooks"]["Notification"]) == (2, user_hooks["Notification"])
    assert all(f"check{n}.sh" in project.read(".gemini/settings.json") for n in (2, 3))


def test_regen_conflict_in_user_hook_is_reported(project):
    def register_hook(name):
        project.write(f".claude/hooks/{name}.sh", "#!/bin/sh\n", 0o755)
        settings = json.loads(project.read(SETTINGS))
        settings["hooks"]["Notification"] = [{"hooks": [{"type": "command", "command": f".claude/hooks/{name}.sh"}]}]
        project.write(SETTINGS, json.dumps(settings, indent=2))

    def add_hook_with_ruling():
        register_hook("theirs")
        project.write_ruling(2, "hook `.claude/hooks/theirs.sh`")

    merge_branches(project, add_hook_with_ruling, lambda: register_hook("ours"))
    assert "conflict-markers" in project.run_maestro("regen", status=2).codes


def test_regen_conflict_in_generated_lines_is_resolved(project):
    clean = project.read(".prettierignore")
    one, two, rest = clean.split("\n", 2)
    project.write(".prettierignore", f"<<<<<<< HEAD\n{one}\n=======\n{two}\n>>>>>>> theirs\n{rest}mine/\n")
    project.run_maestro("regen")
    assert sorted(project.read(".prettierignore").split()) == sorted([*clean.split(), "mine/"])


def test_regen_conflict_in_source_is_reported_until_resolved(project):
    clean = project.read(QA)
    merge_branches(project, lambda: append_text(project, QA, "One.\n"), lambda: append_text(project, QA, "Two.\n"))
    result = project.run_maestro("regen", status=2)
    assert result.codes == ["conflict-markers"] and f"{QA}:{len(clean.splitlines()) + 1}: " in result.stderr
    project.write(QA, clean + "Both.\n")
    project.run_maestro("regen")
    project.run_maestro("check")


def test_regen_modify_delete_conflict_removes_generated_file(project):
    merge_branches(project, lambda: append_text(project, QA, "One.\n"), (project / QA).unlink)
    assert ".claude/agents/qa.md" in list_conflicts(project)
    project.run_git("rm", "-q", QA)
    project.run_maestro("regen")
    assert not (project / ".claude/agents/qa.md").exists()


def merge_locks(project, base, current, incoming):
    """Run git's textual merge on three tables of digests. Return the exit code and the merged text."""
    for name, files in (("base", base), ("ours", current), ("theirs", incoming)):
        project.write(name, LockRecord(files=files).to_bytes().decode())
    result = project.run("git", "merge-file", "--stdout", "ours", "base", "theirs", status=None)
    return result.returncode, result.stdout


def test_lock_encoding_merges_changes_to_adjacent_paths(empty_project):
    base = {"a": "1", "b": "2", "c": "3"}
    expected = LockRecord(files={"a": "4", "b": "5", "c": "6"}).to_bytes().decode()
    assert merge_locks(empty_project, base, base | {"a": "4", "c": "6"}, base | {"b": "5"}) == (0, expected)


def test_lock_encoding_random_merges_keep_each_changed_digest(empty_project):
    generator = random.Random(0)

    def change_digests(files, branch_name):
        changed = files | {path: branch_name + path for path in generator.sample("abcdefgh", generator.randint(0, 2))}
        removed = generator.sample("abcdefgh", generator.randint(0, 2))
        return {path: value for path, value in changed.items() if path not in removed}

    for _ in range(int(os.environ.get("EXAMPLES", 60))):
        base = {path: path for path in generator.sample("abcdefgh", generator.randint(0, 7))}
        current, incoming = change_digests(base, "ours"), change_digests(base, "theirs")
        exit_code, text = merge_locks(empty_project, base, current, incoming)
        records = parse_lock(text.encode())
        assert len(records) == (2 if exit_code else 1), text
        for files, record in ((current, records[0]), (incoming, records[-1])):
            assert files.items() - base.items() <= record["files"].items(), text


def test_lock_with_conflict_markers_is_read_by_guard_and_resolved(project):
    merge_branches(project, *build_ruling_changes(project))
    assert LOCK in list_conflicts(project)
    assert {"maestro/rulings/RUL-002-rule.md", "maestro/rulings/RUL-003-rule.md", POLICY} <= set(
        read_locked_paths(project.root)
    )
    project.run_git("checkout", "--ours", SETTINGS)  # so that the test can find the hook
    assert "run `maestro regen`." in project.send_hook_event().stdout
    project.run_maestro("regen")
    project.run_maestro("check")


def test_is_merge_of_blank_line_between_additions_is_accepted():
    versions = [checksum_line_pairs(b"Rules\n\nFooter"), checksum_line_pairs(b"Rules\n\nContext")]
    expected = checksum_line_pairs(b"Rules\n\nContext\n\nFooter")
    assert is_merge_of(versions, expected, b"Rules\n\nFooter\n\nContext")
    assert not is_merge_of(versions, expected, b"Rules\n\nFooter\n\nContext\n\nMine")
    assert not is_merge_of(versions, expected, b"Rules\n\nFooter")

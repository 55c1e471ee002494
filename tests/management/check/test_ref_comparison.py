"""`check --against`, as CI runs it for a pull request."""

import json
import shutil

import pytest

from harness.project import SampleProject
from harness.scripted import CHECKOUT
from maestro_gen.compiler.policy.comparison import compare_projects
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.filesystem.git_views import CommitView

CONFIG, QA, HOOK = "maestro/config.json", "maestro/agents/qa.md", ".claude/hooks/x.sh"
LOWERED = "The floor of the infra area falls from opus to sonnet."


def lower_infra_floor(project):
    project.configure(model={"floors": {"infra": "sonnet"}})
    project.run_maestro("regen")


def list_loosenings(project, ref="main", status=1, **options):
    report = project.run_json("check", "--against", ref, status=status, **options)
    assert report["ok"] == (status == 0)
    return [difference["message"] for difference in report["against"]["loosens"]]


def test_against_mixed_changes_prints_both_lists_and_annotates_loosenings(project):
    project.configure(model={"forbid": ["fable"]})
    project.run_maestro("regen")
    assert "loosens nothing." in project.run_maestro("check", "--against", "main").stdout
    lower_infra_floor(project)
    output = project.run_maestro("check", "--against", "main", status=1, env={"GITHUB_ACTIONS": "true"}).stdout
    assert output.endswith(f"loosens:\n- {LOWERED}\n\nIt tightens:\n- The fable tier is now forbidden.\n")
    assert output.startswith(f"::error file={CONFIG}::{LOWERED[:-1]}")


def test_against_ref_tightened_after_merge_base_is_not_loosening(project):
    project.run_git("branch", "work")
    project.configure(model={"floors": {"infra": "fable"}})
    project.run_maestro("regen")
    project.commit()
    project.run_git("switch", "-q", "work")
    project.commit()
    assert list_loosenings(project, status=0) == []
    project.run_git("merge", "--no-commit", "main")
    project.configure(model={"floors": {"infra": "opus"}})
    project.run_maestro("regen")
    assert list_loosenings(project) == ["The floor of the infra area falls from fable to opus."]


def test_against_shallow_clone_suggests_unshallow(project):
    project.run_git("branch", "work")
    project.commit()
    project.run_git(
        "clone", "-q", "--depth=1", "--no-single-branch", "-b", "work", f"file://{project.root}", "../clone"
    )
    output = project.run_maestro("check", "--against", "origin/main", cwd="../clone", status=2).stderr
    assert "git fetch --unshallow" in output


@pytest.mark.parametrize("ref", ["nowhere", "--output=written", "-h", "", "HEAD:maestro", "^main"])
def test_against_invalid_ref_is_refused(project, ref):
    report = project.run_json("check", f"--against={ref}", status=2)
    assert [(problem["code"], f'"{ref}"' in problem["message"]) for problem in report["problems"]] == [
        ("unknown-ref", True)
    ]


def test_against_without_git_or_repository_is_refused(project):
    assert "is not installed" in project.run_maestro("check", "--against", "main", status=2, env={"PATH": "/no"}).stderr
    shutil.rmtree(project / ".git")
    assert "not-a-repository" in project.run_maestro("check", "--against", "main", status=2).codes


def test_against_project_in_subdirectory_reports_loosening_and_move(empty_project):
    empty_project.commit()
    empty_project.run_maestro("init", "apps/shop", "--yes")
    assert list_loosenings(empty_project, status=0, cwd="apps/shop") == []
    empty_project.commit()
    empty_project.edit(f"apps/shop/{CONFIG}", '"opus"', '"sonnet"')
    empty_project.run_maestro("regen", cwd="apps/shop")
    assert list_loosenings(empty_project, cwd="apps/shop/maestro") == [LOWERED]
    empty_project.run_git("mv", "apps/shop", "apps/store")
    assert "apps/shop/maestro/config.json is gone or has moved" in list_loosenings(empty_project, cwd="apps/store")[0]


def test_against_deleted_config_loosens(project):
    (project / CONFIG).unlink()
    assert list_loosenings(project, status=2) == [f"{CONFIG} is gone, and with it the whole policy."]


def test_against_invalid_policy_at_ref_loosens(project):
    valid_config = project.read(CONFIG)
    project.write(CONFIG, "{")
    project.commit()
    project.write(CONFIG, valid_config)
    assert list_loosenings(project)[0].startswith("The earlier policy is invalid")


def test_against_upgrade_from_format_1_changes_nothing(empty_project):
    shutil.copytree(CHECKOUT / "tests/fixtures/format-1", empty_project.root, dirs_exist_ok=True)
    empty_project.commit()
    empty_project.run_maestro("regen")
    assert empty_project.run_json("check", "--against", "main")["against"]["tightens"] == []


def test_against_symlinks_and_crlf_files_read_equally_from_commit(project):
    (project / "maestro/agents").rename(project / "team")
    (project / "maestro/agents").symlink_to("../team")
    project.write(QA, "\ufeff" + project.read(QA).replace("\n", "\r\n") + "é")
    project.run_maestro("regen")
    project.commit()
    assert project.run_json("check", "--against", "main")["against"]["tightens"] == []
    project.edit(QA, "Edit, ", "")
    project.run_maestro("regen")
    assert list_loosenings(project) == ["The gate role qa may now use `Edit`."]


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        (".claude/settings.json", "PreToolUse", "Notification"),
        (".codex/hooks.json", "PostToolUse", "UserPromptSubmit"),
        (".claude/hooks/maestro/policy.json", '"opus"', '"haiku"'),
        (".codex/hooks/maestro/hook.py", "import", "exit()\nimport"),
    ],
)
def test_against_unregistered_or_edited_guard_fails(project, path, old, new):
    project.edit(path, old, new)
    assert path in [problem["path"] for problem in project.run_json("check", "--against", "main", status=1)["problems"]]


def test_against_changed_hook_script_or_registration_loosens(project):
    settings = json.loads(project.read(".claude/settings.json"))
    settings["hooks"]["PreToolUse"].append({"matcher": "Grep", "hooks": [{"type": "command", "command": HOOK}]})
    project.write(".claude/settings.json", settings)
    project.write(HOOK, "#!/bin/sh\nexit 2\n", 0o755)
    project.write_ruling(2, f"hook `{HOOK}`")
    project.commit()
    subject = f"`{HOOK}`, the hook that enforces RUL-002,"

    def compare_loosenings(old, new):
        return [each.message for each in compare_projects(CommitView(str(project.root), old), new) if each.loosens]

    assert compare_loosenings("HEAD", DiskView(str(project.root))) == []
    project.edit(HOOK, "2", "0")
    project.edit(".claude/settings.json", '"Grep"', '"Never"')
    expected = [f"{subject} changes, so it may check less.", f"{subject} is no longer registered as it was."]
    assert compare_loosenings("HEAD", DiskView(str(project.root))) == expected
    (project / HOOK).unlink()
    project.commit()
    assert compare_loosenings("HEAD~", CommitView(str(project.root), "HEAD^{tree}"))[0] == f"{subject} is gone."


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        (".claude/settings.json", '"env": {', '"env": {"MAESTRO_EXEMPT_MAIN": "1",'),
        (".claude/settings.json", '"env": {', '"disableAllHooks": true, "env": {'),
        (".codex/config.toml", "[agents]", "[features]\nhooks = false\n\n[agents]"),
    ],
)
def test_against_setting_that_disables_guard_loosens(project, path, old, new):
    project.edit(path, old, new)
    (message,) = list_loosenings(project)
    assert message.startswith(f"{path} sets")
    project.commit()
    project.edit(path, new, old)
    assert list_loosenings(project, status=0) == []


@pytest.mark.parametrize("path", [".claude/settings.local.json", ".github/copilot/settings.local.json"])
def test_against_personal_settings_loosen_only_when_tracked(project, path):
    project.write(".git/info/exclude", "settings.local.json\n")
    project.write(path, {"disableAllHooks": True})
    assert list_loosenings(project, status=0) == []
    project.run_git("add", "--force", path)
    assert list_loosenings(project) == [
        f"{path} sets `disableAllHooks=true`, which turns off all or part of the guard."
    ]


def test_check_tracked_personal_settings_disabling_hooks_fail(project):
    project.edit(".claude/settings.local.json", "{", '{"disableAllHooks": true,')
    project.run_maestro("check")
    project.run_git("add", "--force", ".claude/settings.local.json")
    assert "hooks-disabled" in project.run_maestro("check", status=1).codes


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("infra", "deploy", "`infra/prod/a.tf` and 1 more file move out of the infra area"),
        ("infra/prod/a.tf", "../a.tf", "`infra/prod/a.tf` moves out of the infra area"),
        ("vendor", "lib", "`vendor/c.py` moves out of the denied path `vendor/**`"),
        ("infra/prod", "infra/live", None),
        ("infra/prod", "vendor/prod", None),
        ("infra/.gitkeep", ".gitkeep", None),
    ],
)
def test_against_file_moved_out_of_floor_or_denied_path_loosens(empty_project, starter_project, old, new, expected):
    shutil.copytree(starter_project.root, empty_project / "app", ignore=shutil.ignore_patterns(".git"))
    app = SampleProject(empty_project / "app", empty_project.home)
    for path in ("infra/prod/a.tf", "infra/prod/b.tf", "vendor/c.py"):
        app.write(path, path)
    app.write("infra/.gitkeep", "")
    app.write_ruling(2, "deny path `vendor/**`")
    app.run_maestro("regen")
    empty_project.commit()
    app.run_git("mv", old, new)
    assert [message[: len(expected)] for message in list_loosenings(app, status=int(bool(expected)))] == (
        [expected] if expected else []
    )

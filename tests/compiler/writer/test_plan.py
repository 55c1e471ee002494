"""maestro never overwrites or deletes bytes that it did not write."""

import json
import shutil
import tomllib

import pytest

from harness.project import SampleProject

SETTINGS, TOML, LOCK = ".claude/settings.json", ".codex/config.toml", "maestro/lock.json"


def test_regen_second_run_changes_nothing_and_block_is_small(project):
    before = project.take_snapshot()
    assert project.run_maestro("regen").stdout == "Everything is up to date.\n"
    assert project.take_snapshot() == before
    assert project.read("CLAUDE.md") == project.read("AGENTS.md")
    assert len(before["CLAUDE.md"][0]) < 4000


def test_regen_equal_sources_in_other_directory_give_equal_bytes(project, tmp_path):
    other = SampleProject(tmp_path / "elsewhere", project.home)
    shutil.copytree(project / "maestro", other / "maestro", ignore=shutil.ignore_patterns("lock.json", ".local"))
    other.run_maestro("regen", cwd="maestro/agents")
    assert other.take_snapshot().items() | {
        (".copier-answers.yml", project.take_snapshot()[".copier-answers.yml"])
    } == set(project.take_snapshot().items())


def test_regen_check_with_drift_prints_diff_and_writes_nothing(project):
    project.configure(model={"floors": {"infra": "fable"}})
    before = project.take_snapshot()
    result = project.run_maestro("regen", "--check", status=1)
    assert "-model: opus\n+model: fable\n" in result.stdout
    assert set(result.codes) == {"generated-file-outdated"} and ".claude/agents/devops.md: " in result.stderr
    assert project.take_snapshot() == before


def test_regen_user_text_around_block_is_preserved(empty_project):
    empty_project.write("CLAUDE.md", "\ufeff# Ours\r\n\r\n```\r\n<!-- maestro:end -->\r\n```\r\nno final newline")
    user_content = empty_project.read("CLAUDE.md")
    empty_project.run_maestro("init", "--yes")
    empty_project.write("CLAUDE.md", empty_project.read("CLAUDE.md") + "\r\n\r\nAdded later.\r\n")
    empty_project.configure(model={"default": "haiku"})
    empty_project.run_maestro("regen")
    text = empty_project.read("CLAUDE.md")
    assert text.startswith(user_content)
    assert text.endswith("<!-- maestro:end -->\r\n\r\nAdded later.\r\n")
    assert "The default is **haiku**" in text
    assert "\n" not in text.replace("\r\n", "")


def test_init_symlinked_settings_keep_mode_formatting_and_hooks(empty_project):
    user_content = {"matcher": "Bash", "hooks": [{"type": "command", "command": "./lint \u00e9"}]}
    text = json.dumps({"zzz": 1.0, "hooks": {"PreToolUse": [user_content]}, "env": {"A": "1"}}, indent="\t")
    empty_project.write("shared/claude.json", text, 0o600)
    (empty_project / ".claude").mkdir()
    (empty_project / SETTINGS).symlink_to("../shared/claude.json")
    empty_project.run_maestro("init", "--yes")
    assert (empty_project / SETTINGS).is_symlink()
    assert (empty_project / SETTINGS).stat().st_mode & 0o777 == 0o600
    assert "\n " not in empty_project.read(SETTINGS)
    assert '"./lint \\u00e9"' in empty_project.read(SETTINGS)
    assert json.loads(empty_project.read(SETTINGS))["hooks"]["PreToolUse"][0] == user_content
    empty_project.run_maestro("uninstall")
    assert empty_project.read(SETTINGS) == text


def test_uninstall_foreign_hook_in_guard_group_is_preserved(project):
    settings = json.loads(project.read(SETTINGS))
    settings["hooks"]["PreToolUse"][0]["hooks"].append({"type": "command", "command": "./other"})
    project.write(SETTINGS, settings)
    project.run_maestro("regen", "--check")
    project.run_maestro("uninstall")
    assert json.loads(project.read(SETTINGS))["hooks"]["PreToolUse"][0]["hooks"] == [
        {"type": "command", "command": "./other"}
    ]


def test_regen_toml_settings_keep_comments_and_single_agents_table(empty_project):
    empty_project.write(
        TOML, '# ours\nmodel = "x"  # why\n\n[agents]\n# threads\nmax_depth = 2\n\n[mcp_servers.a]\ncommand = "a"\n'
    )
    empty_project.run_maestro("init", "--yes")
    empty_project.configure(model={"default": "opus"})
    empty_project.run_maestro("regen")
    assert tomllib.loads(empty_project.read(TOML))["agents"] == {
        "max_depth": 2,
        "default_subagent_reasoning_effort": "high",
    }
    assert all(empty_project.read(TOML).count(text) == 1 for text in ("# ours", "  # why", "# threads", "[agents]"))


@pytest.mark.parametrize(
    ("path", "text", "line", "code"),
    [
        (SETTINGS, '{\n  "a": 1,\n}', 2, "invalid-json"),
        (SETTINGS, '{\n"hooks": []}', 2, "invalid-settings-type"),
        (SETTINGS, '{"hooks": {\n"Stop": [], "Stop": []}}', 2, "duplicate-key"),
        (TOML, "a = 1\nb = \n", 2, "invalid-toml"),
        (".codex/hooks.json", "[]", 1, "invalid-settings-type"),
        ("AGENTS.md", "x\n\n<!-- maestro:begin -->\ny\n", 3, "invalid-block-markers"),
    ],
)
def test_regen_invalid_shared_file_writes_nothing(project, path, text, line, code):
    project.configure(model={"default": "haiku"})
    project.write(path, text)
    before = project.take_snapshot()
    result = project.run_maestro("regen", "--force", status=2)
    assert result.codes == [code] and result.stderr.startswith(f"{path}:{line}: ")
    assert project.take_snapshot() == before


@pytest.mark.parametrize(
    ("path", "text", "key"),
    [
        (SETTINGS, '{"env": {"CLAUDE_CODE_SUBAGENT_MODEL": "haiku"}}', "env.CLAUDE_CODE_SUBAGENT_MODEL"),
        (TOML, '[agents]\ndefault_subagent_reasoning_effort = "low"\n', "agents.default_subagent_reasoning_effort"),
        (TOML, "project_doc_max_bytes = 100\n", "project_doc_max_bytes"),
    ],
)
def test_init_conflicting_user_value_is_reported_and_backed_up(empty_project, path, text, key):
    empty_project.write(path, text)
    before = empty_project.take_snapshot()
    result = empty_project.run_maestro("init", "--yes", status=1)
    assert result.codes == ["conflicting-setting"] and key in result.stderr
    assert empty_project.take_snapshot() == before
    backup_path = (
        empty_project.run_maestro("init", "--yes", "--force")
        .stdout.partition("saved your version as ")[2]
        .splitlines()[0]
    )
    assert empty_project.read(backup_path) == text


def test_uninstall_compatible_user_value_is_preserved(empty_project):
    empty_project.write(SETTINGS, '{"env": {"CLAUDE_CODE_SUBAGENT_MODEL": "sonnet"}}')
    empty_project.write(TOML, "project_doc_max_bytes = 65536\n")
    before = empty_project.take_snapshot()
    empty_project.run_maestro("init", "--yes")
    empty_project.run_maestro("uninstall")
    assert before.items() <= empty_project.take_snapshot().items()


@pytest.mark.parametrize(
    ("path", "old", "source"),
    [
        (".claude/agents/qa.md", "You decide", "maestro/agents/qa.md"),
        (".codex/agents/qa.toml", "You decide", "maestro/agents/qa.md"),
        ("CLAUDE.md", "A role brings", "maestro/context.md"),
        (SETTINGS, "Workflow|", "hook of your own"),
    ],
)
def test_regen_manual_edit_is_refused_and_force_saves_backup(project, path, old, source):
    before = project.take_snapshot()
    project.edit(path, old, "MINE")
    edited = project.read(path)
    result = project.run_maestro("regen", status=1)
    assert result.codes == ["generated-file-edited"] and source in result.stderr
    project.run_maestro("check", status=1)
    project.run_maestro("uninstall", status=1)
    assert project.read(path) == edited
    assert project.read(project.run_maestro("regen", "--force").stdout.split()[-1]) == edited
    assert project.take_snapshot() == before
    assert project.run_git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("remove_source", "removed_paths"),
    [
        (lambda project: (project / "maestro/agents/devops.md").unlink(), "agents/devops."),
        (lambda project: shutil.rmtree(project / "maestro/skills/maestro-ticket"), "skills/maestro-ticket/"),
        (lambda project: (project / "maestro/rulings/RUL-002-rule.md").unlink(), "RUL-002-rule.md|maestro.rules"),
        (lambda project: project.configure(targets={"codex": False}), ".codex/|.agents/|AGENTS.md"),
    ],
)
def test_regen_removed_source_deletes_only_its_outputs(project, remove_source, removed_paths):
    user_files = {".claude/agents/own.md", ".codex/agents/own.toml", ".agents/skills/own/SKILL.md"}
    for path in user_files:
        project.write(path, "mine")
    project.write_ruling(2, "deny command `git push`")
    project.run_maestro("regen")
    before = project.take_snapshot().keys()
    remove_source(project)
    project.run_maestro("regen", "--check", status=1)
    project.run_maestro("regen")
    expected = {path for path in before if any(part in path for part in removed_paths.split("|"))} - user_files
    assert before - project.take_snapshot().keys() == expected


@pytest.mark.parametrize("lock", ["deleted", "garbled", "deleted, in a fresh clone"])
def test_regen_force_recovers_lost_lock(project, lock):
    project.write(".claude/agents/own.md", "mine")
    project.write_ruling(2, "deny command `git push`")
    project.run_maestro("regen")
    reference = SampleProject(shutil.copytree(project.root, project.root.with_name("twin")), project.home)
    for checkout in (project, reference):
        checkout.configure(model={"default": "haiku"})
        (checkout / "maestro/agents/devops.md").unlink()
        if "clone" in lock:
            shutil.rmtree(checkout / "maestro/.local")
        else:
            checkout.write_ruling(2, "deny command `git pull`")
    reference.run_maestro("regen")
    project.write(LOCK, "{") if lock == "garbled" else (project / LOCK).unlink()
    project.run_maestro("regen", status=int("clone" in lock))
    project.run_maestro("regen", "--force")
    assert project.take_snapshot() == reference.take_snapshot()


def test_check_autocrlf_checkout_reports_no_drift(project, tmp_path):
    project.run_git("clone", "-q", "-c", "core.autocrlf=true", ".", tmp_path / "clone")
    clone = SampleProject(tmp_path / "clone", project.home)
    assert "\r\n" in clone.read(LOCK)
    clone.run_maestro("check")
    assert clone.send_hook_event().stdout == ""
    clone.configure(model={"default": "haiku"})
    clone.run_maestro("regen")
    clone.run_maestro("check")


def test_uninstall_repeated_clears_personal_settings(project):
    personal = project.read(".claude/settings.local.json")
    project.run_maestro("uninstall")
    project.write(".claude/settings.local.json", personal)
    project.run_maestro("uninstall")
    assert not (project / ".claude").exists()


def test_init_personal_settings_linked_outside_project_are_unchanged(empty_project):
    empty_project.write("../home/mine.json", "{}")
    (empty_project / ".claude").mkdir()
    (empty_project / ".claude/settings.local.json").symlink_to(empty_project.home / "mine.json")
    empty_project.run_maestro("init", "--yes")
    assert empty_project.read("../home/mine.json") == "{}"


def test_regen_symlinked_skill_directories_are_written_once(empty_project):
    empty_project.write(".agents/skills/own/SKILL.md", "mine")
    (empty_project / ".claude").mkdir()
    (empty_project / ".claude/skills").symlink_to("../.agents/skills")
    empty_project.run_maestro("init", "--yes")
    empty_project.configure(targets={"codex": False})
    empty_project.run_maestro("regen")
    empty_project.run_maestro("check")
    assert (empty_project / ".claude/skills/maestro-ruling/SKILL.md").exists()


@pytest.mark.parametrize("change", [('"format": ', '"format": 9'), ('"maestro": "', '"maestro": "99')])
def test_writer_lock_of_newer_release_is_rejected(project, change):
    project.edit(LOCK, *change)
    before = project.take_snapshot()
    for command in (["regen", "--force"], ["update"], ["uninstall"]):
        assert project.run_maestro(*command, status=2).codes == ["newer-release-required"]
    assert project.take_snapshot() == before

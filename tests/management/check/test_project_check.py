import pytest

PAGE = "maestro/rulings/RUL-002-rule.md"


@pytest.mark.parametrize(
    ("item", "code", "expected"),
    [
        ("guard `named-teir`", "unknown-guard", '"named-tier"'),
        ('config `model.floors.infra` = `"fable"`', "config-contradicts-ruling", 'maestro/config.json:11 has "opus"'),
        ('config `model.floors.docs` = `"opus"`', "config-contradicts-ruling", "model.floors.docs"),
        ("hook `.claude/hooks/gone.sh` on Stop", "missing-hook-script", "gone.sh"),
        ("hook `.claude/hooks/plain.sh` on Stop", "hook-not-executable", "chmod +x"),
        ("hook `.claude/hooks/bare.sh` on Stop", "hook-not-executable", "`#!`"),
        ("hook `.claude/hooks/crlf.sh` on Stop", "hook-not-executable", "CRLF"),
        ("hook `.claude/hooks/ok.sh`", "unregistered-hook", "ok.sh"),
        ("hook `.claude/hooks/ok.sh` on PreToolUs", "unknown-hook-event", '"PreToolUse"'),
        ("hook `.claude/hooks/ok.sh` on PreToolUse `(`", "invalid-hook-matcher", "`(`"),
        ("hook `scripts/ok.sh` on Stop", "misplaced-hook", ".claude/hooks/"),
        ("hook `.claude/hooks/../../scripts/ok.sh` on Stop", "invalid-project-path", ".claude/hooks/../.."),
        ("deny command `a | b`", "invalid-denied-command", "a | b"),
        ("deny path `../x`", "invalid-path-pattern", "../x"),
        ("test `tests/gone.py`", "missing-test", "tests/gone.py"),
        ("deny path `~/.ssh/**`", "invalid-path-pattern", "~/.ssh/**"),
        ("deny path vendor and the like", "unknown-mechanism", "vendor and the like"),
        ("deny command git push --force, git push -f", "unknown-mechanism", "git push -f"),
        ("deny command git push –force", "invalid-denied-command", "typographic dash"),
        ("hook `.claude/hooks/ok.sh` on Stop which logs it", "unknown-mechanism", "which logs it"),
        ("advisory", "incomplete-mechanism", "reason"),
        ("everyone is careful", "unknown-mechanism", "everyone is careful"),
    ],
)
def test_check_unresolved_mechanism_reports_page_and_line(project, item, code, expected):
    project.write(".claude/hooks/plain.sh", "#!/bin/sh\n")
    scripts = {
        ".claude/hooks/ok": "#!/bin/sh\n",
        "scripts/ok": "#!/bin/sh\n",
        ".claude/hooks/bare": "true",
        ".claude/hooks/crlf": "#!/bin/sh\r\n",
    }
    for name, text in scripts.items():
        project.write(f"{name}.sh", text, 0o755)
    project.write_ruling(2, item)
    result = project.run_maestro("check", status=2)
    assert result.stderr.startswith(f"{PAGE}:9: RUL-002: ")
    assert result.codes == [code]
    assert expected in result.stderr


@pytest.mark.parametrize(
    ("pages", "code", "expected"),
    [
        ({2: ""}, "missing-mechanism", "RUL-002.md:1: "),
        ({2: "SUPERSEDED by RUL-009"}, "unknown-ruling", "RUL-002.md:3: "),
        ({2: "SUPERSEDED."}, "missing-successor", "RUL-002.md:3: "),
        ({2: "SUPERSEDED by RUL-003", 3: "SUPERSEDED by RUL-002"}, "successor-cycle", "RUL-002 -> RUL-003 -> RUL-002"),
        ({2: "Status: Rejected"}, "unknown-ruling-status", 'RUL-002.md:3: "Rejected"'),
        ({1: "DRAFT"}, "duplicate-ruling-id", "RUL-001.md:1: "),
    ],
)
def test_regen_inconsistent_rulings_are_refused(project, pages, code, expected):
    for number, text in pages.items():
        project.write(f"maestro/rulings/RUL-{number:03}.md", f"# RUL-{number:03} — x\n\n{text}\n")
    result = project.run_maestro("regen", status=2)
    assert code in result.codes
    assert expected in result.stderr


def test_regen_inactive_pages_have_no_effect(project):
    project.write("maestro/rulings/README.md", "# How we write rulings")
    broken = "## Enforcement\n- hook `gone`\n- deny command `ls`\n\nRelated: RUL-404"
    project.write("maestro/rulings/RUL-002.md", f"# RUL-002 — old\n\nSUPERSEDED by RUL-001\n\n{broken}")
    project.write("maestro/rulings/RUL-003.md", f"# RUL-003 — maybe\n\nDRAFT\n\n{broken}")
    assert project.run_maestro("regen").codes.count("unknown-ruling") == 2
    assert set(project.run_git("diff", "--name-only").split()) == {"maestro/POLICY.md", "maestro/lock.json"}


def test_check_user_registered_hook_resolves_until_removed(project):
    project.write("scripts/lint.py", "")
    project.edit(
        ".claude/settings.json",
        '"hooks": {',
        '"hooks": {"PreCompact": [{"hooks": [{"command": "python3 scripts/lint.py"}]}],',
    )
    project.write_ruling(
        2, "hook `scripts/lint.py`", "config `model.default` = sonnet", "config `loop.maxPerDay` = `4`"
    )
    project.run_maestro("regen")
    valid_settings = project.read(".claude/settings.json")
    for old, new in (("lint.py", "lint.py.bak"), (" scripts/", " old/scripts/"), ("PreCompact", "preCompact")):
        project.write(".claude/settings.json", valid_settings.replace(old, new))
        assert project.run_maestro("check", status=2).codes == ["unregistered-hook"]


def test_check_committed_settings_disabling_hooks_fail(project):
    project.edit(".claude/settings.json", "{", '{"disableAllHooks": true,')
    assert "hooks-disabled" in project.run_maestro("check", status=1).codes


def test_regen_pages_in_subdirectories_are_read(project):
    page = "# RUL-002 — x\n\nEnforcement\n- deny path `vendor/**`\n\nMore\n- deny path `dist/**`\n"
    project.write("maestro/rulings/security/RUL-002-x.md", page)
    project.write("maestro/agents/data/dba.md", "---\nname: dba\ndescription: d\n---\nx")
    assert "stale" in project.send_hook_event().stdout
    assert (
        "RUL-002-x.md:7: warning: this item is outside the Enforcement section" in project.run_maestro("regen").stderr
    )
    assert project.send_hook_event().stdout == ""
    assert project.send_hook_event("Write", {"file_path": "vendor/a"}).returncode == 2
    assert (project / ".claude/agents/dba.md").exists()


def test_check_workflow_below_floor_of_labeled_ticket_fails(project):
    project.write_board({"id": "T-2", "area": "infra"})
    project.write(".claude/workflows/w.js", "agent('x', {label: 'T-2 do', model: 'haiku'})")
    assert "below opus" in project.run_maestro("check", status=1).stderr


@pytest.mark.parametrize("loss", ["script", "registration"])
def test_check_removed_guard_fails(project, loss):
    project.write(".codex/hooks.json", {}) if loss == "registration" else (
        project / ".codex/hooks/maestro/hook.py"
    ).unlink()
    assert project.run_maestro("check", status=1).stderr.startswith(".codex/hooks")
    project.run_maestro("regen")
    project.run_maestro("check")


def test_check_workflows_board_and_team_agents_get_levels_and_annotations(project):
    project.write(".claude/workflows/sweep.js", "export const meta = {}\nawait agent('x', {label: '50%, a:b'})")
    project.write(".claude/agents/own.md", "---\nname: own\ndescription: d\n---\nx")
    project.write(".claude/agents/team/qa.md", "---\nname: qa\ndescription: d\nmodel: haiku\n---\nx")
    project.write_board({"id": "T-1", "depends_on": ["T-404"]})
    report = project.run_json("check", status=2)
    assert not report["ok"]
    assert {(problem["path"], problem["level"]) for problem in report["problems"]} == {
        (".claude/workflows/sweep.js", "error"),
        (".claude/agents/own.md", "warning"),
        (".claude/agents/team/qa.md", "error"),
        ("maestro/board/data.json", "error"),
    }
    actions = {"GITHUB_ACTIONS": "true", "GITHUB_WORKSPACE": str(project.root.parent)}
    annotations = project.run_maestro("check", status=2, env=actions).stdout
    assert "::error file=shop/.claude/workflows/sweep.js,line=2::agent() (50%25, a:b) names no tier" in annotations


def test_regen_block_over_size_limit_links_and_enforces_rulings(project):
    for number in range(2, 300):
        project.write_ruling(number, f"deny command `tool{number}`", text="Mind this rule. " * 40)
    project.write_ruling(2, "advisory: taste", text="Only text holds this one.")
    assert "only linked: RUL-001, RUL-003 to RUL-2" in project.run_maestro("regen").stderr
    block = project.read("CLAUDE.md")
    assert len(block.encode()) < 15 * 1024
    assert "Only text holds this one." in block
    assert project.read(".codex/rules/maestro.rules").count("prefix_rule") == 297

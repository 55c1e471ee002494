import json

import pytest

ALLOW_ALL_GUARD = "raise SystemExit(0)"


def get_doctor_errors(project, **options):
    report = project.run_json("doctor", status=None, **options)
    errors = [
        f"{problem['path']}: [{problem['code']}] {problem['message']}; {problem['fix']}"
        for problem in report["problems"]
        if problem["level"] == "error"
    ]
    assert report["ok"] == (not errors)
    return "\n".join(errors)


def test_doctor_valid_setup_passes_without_model_calls(project, claude, codex):
    codex.approve_hooks()
    result = project.run_maestro("doctor", env=claude.env | codex.env)
    assert result.stderr == ""
    assert result.stdout.count("passes a harmless call and refuses a forbidden one") == 2
    assert claude.requests == codex.requests == []
    assert project.run_git("status", "--porcelain") == ""


def test_doctor_codex_without_trust_or_approval_fails(project, codex):
    assert "[hooks-not-approved]" in get_doctor_errors(project, env=codex.env)
    codex.config.write_text("features.hooks = false\n" + codex.config.read_text())
    assert "[hooks-disabled]" in get_doctor_errors(project, env=codex.env)
    codex.config.write_text("")
    assert "[project-not-trusted]" in get_doctor_errors(project, env=codex.env)
    codex.config.write_text("[agents]\nnonsense = 1\n")
    assert "[client-query-failed]" in get_doctor_errors(project, env=codex.env)


def test_doctor_settings_rejected_by_claude_code_fail(project, claude):
    project.edit(".claude/settings.json", "{", '{"cleanupPeriodDays": "7",')
    assert get_doctor_errors(project, env=claude.env).startswith(".claude/settings.json: [invalid-client-settings]")


@pytest.mark.parametrize(
    ("path", "content", "expected"),
    [
        (".claude/settings.local.json", {"disableAllHooks": True}, "disableAllHooks"),
        ("../home/.claude/settings.json", {"availableModels": ["sonnet"]}, "add haiku, opus"),
        (".claude/settings.json", "{// note\n}", ".claude/settings.json: [overriding-setting]"),
        (".claude/settings.json", {}, "[guard-not-registered]"),
        ("AGENTS.override.md", "x", "AGENTS.override.md: [overriding-setting]"),
        (".claude/hooks/maestro/hook.py", ALLOW_ALL_GUARD, "[guard-not-enforcing]"),
        (".codex/hooks/maestro/guard.zip", "syntax error", "[guard-probe-failed]"),
        ("../home/bin/claude", "#!/bin/sh\necho '2.1.250 (Claude Code)'", "[client-too-old]"),
    ],
)
def test_doctor_override_of_policy_is_reported(project, path, content, expected):
    project.expects_guard_crash = path.endswith("guard.zip")
    project.write(path, content, 0o755)
    assert expected in get_doctor_errors(project)


def test_doctor_ignored_guard_is_reported(project):
    project.run_git("rm", "-rq", "--cached", ".claude")
    project.write(".gitignore", ".claude/\n")
    assert "[ignored-policy-file]" in get_doctor_errors(project)


def test_doctor_newer_lock_format_matches_regen_error(project):
    project.write("maestro/lock.json", json.loads(project.read("maestro/lock.json")) | {"format": 99})
    assert (
        project.run_json("doctor", status=1)["problems"][0]["message"] + "; "
        in project.run_maestro("regen", status=None).stderr
    )


def test_doctor_force_variable_and_missing_python_are_reported(project):
    assert "FORCE" in get_doctor_errors(project, env={"CLAUDE_CODE_SUBAGENT_MODEL_FORCE": "1"})
    assert "[python-not-found]" in get_doctor_errors(project, env={"PATH": str(project.home / "bin")})


def test_doctor_ruling_hook_without_interpreter_is_reported(project):
    project.write(".claude/hooks/a.sh", "#!/no/such/shell\n", 0o755)
    project.write_ruling(2, "hook `.claude/hooks/a.sh` on PreToolUse")
    project.run_maestro("regen")
    assert "[ruling-hook-failed]" in get_doctor_errors(project)

"""maestro's commands, in Windows CPython under Wine."""

import json
import re
import shutil
from datetime import UTC, datetime

from harness.scripted import CHECKOUT

ALL_CLIENTS = dict.fromkeys(("claude", "codex", "opencode", "gemini", "copilot"), True)


def read_contents(project):
    return {path: data for path, (data, _) in project.take_snapshot().items()}


def test_init_output_equals_linux(bare):
    def create_project(project):
        shutil.rmtree(bare.root)
        project.write("infra/main.tf", "old\n")
        project.write(".claude/agents/own.md", "---\nname: own\ndescription: Café.\nmodel: opus\n---\nWork.\n")
        project.commit()
        project.run_maestro("init", "--yes")
        return {path: data for path, data in read_contents(project).items() if "answers" not in path}

    assert create_project(bare) == create_project(bare.on_linux)


def test_generated_bytes_are_the_same_for_every_client(windows):
    ids = {tier: f"provider/{tier}-1" for tier in ("haiku", "sonnet", "opus", "fable")}
    windows.configure(targets=ALL_CLIENTS, model={"ids": {"opencode": ids, "copilot": ids}})
    windows.commit()
    windows.run_maestro("regen")
    on_windows = read_contents(windows)
    assert b"\r" not in on_windows[".gemini/hooks/maestro/hook.py"] + on_windows[".opencode/plugins/maestro.js"]
    windows.run_git("stash", "--include-untracked")
    windows.run_git("checkout", "--", ".")
    shutil.rmtree(windows / "maestro/.local")
    windows.on_linux.write(".claude/hooks/check.sh", "#!/bin/sh\nexit 0\n")  # which Linux can't run with CRLF
    windows.on_linux.run_maestro("regen")
    on_linux = read_contents(windows)
    assert [path for path in on_windows | on_linux if on_windows.get(path) != on_linux.get(path)] == [
        ".claude/hooks/check.sh"
    ]


def test_fresh_clone_passes_checks_and_regen_changes_nothing(windows, team):
    windows.run_maestro("regen", "--check")
    assert windows.run_json("check", cwd="src") == team.run_json("check")
    windows.run_maestro("regen")
    assert windows.run_maestro("regen").stdout == "Everything is up to date.\n"
    assert windows.run_git("status", "--porcelain") == ""
    windows.run_maestro("validate-board")
    for path in (r"INFRA\main.tf", rf"{windows.path}\infra\main.tf"):
        assert "opus" in windows.run_maestro("explain", "--role", "lint-fixer", "--path", path).stdout
    windows.configure(model={"floors": {"infra": "sonnet"}})
    windows.run_maestro("regen")
    assert "floor" in windows.run_maestro("check", "--against", "HEAD", status=1).stdout


def test_ruling_ticket_report_and_uninstall_commands_succeed(windows):
    assert (
        "maestro/rulings/RUL-091"
        in windows.run_maestro("ruling", "new", "Café — no apply", "--deny-command", "x").stdout
    )
    windows.run_maestro("ticket", "new", "日本")
    assert "日本" in windows.run_maestro("ticket", "list").stdout
    windows.run_maestro("report", "--job", "nightly", "--unresolved", "Why?")
    assert windows.run_json("loop", "--no-judge")["harvested"] == 1
    assert windows.run_json("loop", "status")["filed"] == 1
    windows.commit()
    windows.run_maestro("uninstall")
    assert not (windows / ".claude/hooks/maestro").exists() and (windows / ".claude/hooks/check.sh").exists()


def test_posix_only_command_names_wsl(windows):
    windows.configure(loop={"everyJobs": 1})
    windows.run_maestro("report", "--job", "nightly", "--unresolved", "Why?")
    for arguments in (["run", "T-1"], ["delegate", "Work."], ["loop"], ["loop", "install"], ["loop", "uninstall"]):
        (line,) = windows.run_maestro(*arguments, status=1).stderr.splitlines()
        assert "needs WSL" in line


def test_dry_run_needs_no_wsl(windows):
    windows.write_board({"id": "T-1"})
    assert windows.run_json("run", "T-1", "--dry-run")["stages"]
    assert windows.run_json("delegate", "Work.", "--dry-run")["tier"] == "sonnet"


def test_symlink_checked_out_as_file_is_followed_and_reported(windows):
    (windows / "CLAUDE.md").unlink()
    (windows / "CLAUDE.md").symlink_to("AGENTS.md")
    windows.run_git("checkout", "--", "AGENTS.md")
    windows.write(".claude/hooks/check.sh", "#!/bin/sh\nexit 0\n")
    windows.on_linux.run_maestro("regen")
    windows.commit()
    (windows / "CLAUDE.md").unlink()
    windows.run_git("checkout", "--", "CLAUDE.md")
    windows.run_maestro("regen")
    assert not (windows / "CLAUDE.md").is_symlink() and windows.read("CLAUDE.md") == "AGENTS.md"
    assert "CLAUDE.md: is a link in git but a plain file here" in windows.run_maestro("doctor", status=1).stderr


def test_doctor_finds_a_client_behind_its_cmd_file_and_a_missing_shell(windows):
    windows.write("../npm/claude.cmd", "@echo 2.1.358 (Claude Code)\r\n")
    path = rf"{windows.wine.env['WINEPATH']};{windows.path}\..\npm"
    output = windows.run_maestro("doctor", env={"WINEPATH": path}, status=1)
    assert "claude is 2.1.358" in output.stdout
    assert ".codex/hooks.json" in output.stderr and "refuses a forbidden one" not in output.stdout


def test_regen_open_file_is_reported_and_retry_succeeds(windows):
    windows.configure(model={"floors": {"infra": "fable"}})
    hold = "file = open('maestro/POLICY.md'); from maestro_gen.__main__ import main; raise SystemExit(main())"
    assert "close any program" in windows.run_python("-c", hold, "regen", status=1).stderr
    windows.run_maestro("regen")
    windows.run_maestro("regen", "--check")
    assert json.loads(windows.read(".claude/hooks/maestro/policy.json"))["floors"] == {"infra": "fable"}


def test_audit_judges_transcript_with_windows_paths(windows):
    edit = {"type": "tool_use", "id": "t", "name": "Write", "input": {"file_path": rf"{windows.path}\INFRA\main.tf"}}
    usage = {"input_tokens": 1000, "output_tokens": 1000}
    messages = {
        "assistant": {"id": "m", "model": "claude-sonnet-5-6", "content": [edit], "usage": usage},
        "user": {"content": [{"type": "tool_result", "tool_use_id": "t", "content": "Done."}]},
    }
    line = {"cwd": windows.path, "sessionId": "s", "timestamp": datetime.now(UTC).isoformat()}
    lines = [json.dumps(line | {"type": kind, "message": message}) + "\n" for kind, message in messages.items()]
    windows.write("../home/.claude/projects/C--shop/s.jsonl", "".join(lines))
    for options in ([], ["--all"]):
        found = windows.run_json("audit", *options)
        assert found["cost"]["total"] > 0 and "main.tf" in str(found["violations"])
    assert "$" in windows.run_maestro("audit").stdout


def test_shared_policy_update_and_check_all_succeed(bare, team):
    bare.commit()
    bare.run_maestro("init", "--yes", "--extends", "C:\\team\\café shop")
    assert json.loads(bare.read("maestro/config.json"))["extends"] == "../../team/café shop"
    bare.run_git("clone", "-q", "--bare", CHECKOUT, "../maestro.git")
    answers = re.sub("_commit: .*", "_commit: b143a03", bare.read(".copier-answers.yml"))  # 0.1.0
    bare.write(".copier-answers.yml", answers)
    bare.commit()
    bare.run_maestro("update", "--source", rf"{bare.path}\..\maestro.git")
    assert f"_commit: {bare.run_git('-C', CHECKOUT, 'rev-parse', '--short', 'HEAD')}" in bare.read(
        ".copier-answers.yml"
    )
    assert "ok" in bare.run_maestro("check", "--all", "..").stdout

"""`maestro hooks install`: the policy holds wherever a conversation starts."""

import json
import re
import shutil

import pytest

from harness.claude import ClaudeDriver, make_agent_call, make_tool_call
from harness.codex import CodexDriver, make_add_file_call, make_shell_call, make_spawn_call, wait_if_spawned
from harness.project import MODELS, SampleProject
from harness.scripted import CHECKOUT, get_installed_path

USER_FILES = {"claude": "../home/.claude/settings.json", "codex": "../home/.codex/hooks.json"}
SONNET = ("--model", "sonnet", "--permission-mode", "acceptEdits", "--allowedTools", "Bash")
MEDIUM = ("-s", "workspace-write", "-c", "model_reasoning_effort=medium")
POLICY = ".claude/hooks/maestro/policy.json"


@pytest.fixture
def clone(project):
    (project / ".claude/settings.local.json").unlink()
    project.write("src/app.py", "")
    return project


@pytest.fixture
def monorepo(empty_project, starter_project):
    """apps/a guards infra/, and apps/b guards db/."""
    for name in "ab":
        shutil.copytree(
            starter_project.root, empty_project / f"apps/{name}", ignore=shutil.ignore_patterns(".git", "*.local.json")
        )
        empty_project.write(f"apps/{name}/infra/keep", "")
        empty_project.write(f"apps/{name}/db/keep", "")
    empty_project.edit("apps/b/maestro/config.json", "infra/**", "db/**")
    empty_project.run_maestro("regen", cwd="apps/b")
    empty_project.commit()
    return empty_project


@pytest.fixture
def start(empty_project):
    """Start a client's driver for the directory of `empty`."""
    started = []
    yield lambda kind: started.append(kind(empty_project.root, empty_project.home)) or started[-1]
    for client in started:
        client.server.shutdown()


def send_user_hook_event(project, tool_name, tool_input, cwd=".", env=None, event="PreToolUse"):
    """Send an event through Claude Code's user-level hook."""
    command = json.loads(project.read(USER_FILES["claude"]))["hooks"][event][-1]["hooks"][0]["command"]
    payload = {"hook_event_name": event, "cwd": str(project.root / cwd), "model": MODELS["sonnet"]}
    sent = json.dumps(payload | {"tool_name": tool_name, "tool_input": tool_input})
    return project.run("/bin/sh", "-c", command, status=None, cwd=cwd, env=env, input=sent)


def snapshot_home(project):
    paths = [
        path for name in (".claude", ".codex") for path in (project.home / name, *(project.home / name).rglob("*"))
    ]
    return {path: (path.is_file() and path.read_bytes(), path.lstat().st_mode) for path in paths if path.exists()}


def make_write_call(project, path):
    return make_tool_call("Write", file_path=str(project / path), content="x")


def get_doctor_messages(project, **options):
    return "\n".join(f"{each['message']}; {each['fix']}" for each in project.run_json("doctor", **options)["problems"])


@pytest.mark.parametrize(
    "text",
    [
        None,
        "{}",
        '{"hooks": {"PreToolUse": []}}\n',
        '\ufeff{\r\n\t"hooks": {\r\n\t\t"PreToolUse": [{"hooks": [{"type": "command", "command": "é"}]}]\r\n\t}\r\n}',
        '{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true # maestro"}]}]}}',
    ],
)
def test_uninstall_restores_home(empty_project, text):
    for path in USER_FILES.values() if text else ():
        empty_project.write(path, text, 0o600)
    before = snapshot_home(empty_project)
    empty_project.run_maestro("hooks", "install", "--print")
    assert snapshot_home(empty_project) == before
    assert "approve" in empty_project.run_maestro("hooks", "install").stdout
    after = snapshot_home(empty_project)
    assert all("maestro/guard/hook.py" in empty_project.read(path) for path in USER_FILES.values())
    assert empty_project.run_maestro("hooks", "install").stdout.count("up to date") == 2
    empty_project.run_maestro("hooks", "uninstall", "--print")
    assert snapshot_home(empty_project) == after
    empty_project.run_maestro("hooks", "uninstall")
    assert snapshot_home(empty_project) == before


def test_install_preserves_symlink_and_later_edits(empty_project):
    empty_project.write("dotfiles/settings.json", {"model": "opus"})
    (empty_project.home / ".claude").mkdir()
    (empty_project / USER_FILES["claude"]).symlink_to(empty_project / "dotfiles/settings.json")
    empty_project.run_maestro("hooks", "install")
    assert str(empty_project.home) not in empty_project.read("dotfiles/settings.json")
    empty_project.edit("dotfiles/settings.json", '"opus"', '"haiku"')
    empty_project.run_maestro("hooks", "uninstall")
    assert (empty_project / USER_FILES["claude"]).is_symlink()
    assert json.loads(empty_project.read("dotfiles/settings.json")) == {"model": "haiku"}


def test_install_invalid_settings_changes_nothing(empty_project):
    empty_project.write(USER_FILES["codex"], '{"hooks": {},}')
    before = snapshot_home(empty_project)
    assert "hooks.json:1: has a trailing comma" in empty_project.run_maestro("hooks", "install", status=2).stderr
    assert snapshot_home(empty_project) == before


def test_claude_in_subdirectory_of_fresh_clone_is_guarded(clone, claude):
    assert "starts in a subdirectory; run `maestro hooks install`" in get_doctor_messages(clone)
    claude.run([[make_write_call(clone, "infra/before.tf")]], args=(*SONNET, "--add-dir", ".."), cwd="src")
    assert (clone / "infra/before.tf").exists()
    assert "maestro hooks install" in claude.get_last_request_text()

    clone.run_maestro("hooks", "install")
    assert "hooks install" not in get_doctor_messages(clone)
    claude.run([[make_write_call(clone, "infra/after.tf")]], args=(*SONNET, "--add-dir", ".."), cwd="src")
    assert not (clone / "infra/after.tf").exists()
    assert 'Agent(subagent_type="devops", model="opus")' in claude.get_last_request_text()
    claude.run([[make_agent_call("job")]], cwd="src")
    assert claude.get_subagent_tiers() == {"job": "sonnet"}


def test_claude_at_monorepo_root_is_guarded(monorepo, start):
    assert "elsewhere in this repository; run `maestro hooks install`" in get_doctor_messages(monorepo, cwd="apps/a")
    monorepo.run_maestro("hooks", "install")
    claude = start(ClaudeDriver)
    turns = [
        [make_agent_call("job", model="haiku", subagent_type="Explore"), make_agent_call("plain")],
        *([make_write_call(monorepo, f"apps/{path}/edit")] for path in ("a/infra", "a/db", "b/infra", "b/db")),
        [make_tool_call("Bash", command="echo x > apps/a/infra/shell")],
        [make_tool_call("Bash", command="cd apps/b && touch db/shell")],
        [make_tool_call("Bash", command="cd apps/a && touch db/shell")],
        [make_tool_call("Bash", command="touch infra/shell")],
    ]
    claude.run(turns, args=SONNET)
    written = monorepo.run_git("status", "--porcelain").split()[1::2]
    assert written == ["apps/a/db/edit", "apps/a/db/shell", "apps/b/infra/edit"]
    assert "maestro: in apps/a, infra/edit is in the infra area" in claude.get_last_request_text()
    assert 'Hand the edit to Agent(subagent_type="general-purpose", model="opus")' in claude.get_last_request_text()

    claude.run(
        [[make_agent_call("outside")], [make_tool_call("Bash", command="cd apps/a")], [make_agent_call("inside")]]
    )
    assert (claude.get_subagent_tiers()["outside"], claude.get_subagent_tiers()["inside"]) == ("opus", "sonnet")


def test_codex_at_monorepo_root_is_guarded(monorepo, start):
    codex = start(CodexDriver)
    monorepo.run_maestro("hooks", "install")
    assert "user-level hooks are not approved" in get_doctor_messages(monorepo, cwd="apps/a", env=codex.env, status=1)
    codex.approve_hooks()
    steps = [
        *(make_add_file_call(f"apps/{path}/edit") for path in ("a/infra", "a/db", "b/infra", "b/db")),
        make_shell_call("echo x > apps/a/infra/shell"),
        make_shell_call("cd apps/b && touch db/shell"),
        make_shell_call("touch infra/shell", workdir=str(monorepo / "apps/a")),
        make_shell_call("cd apps/a && touch db/shell"),
    ]
    codex.run(steps, args=MEDIUM)
    written = monorepo.run_git("status", "--porcelain").split()[1::2]
    assert written == ["apps/a/db/edit", "apps/a/db/shell", "apps/b/infra/edit"]
    codex.run([make_spawn_call(), wait_if_spawned], args=("-c", "model_reasoning_effort=high"))
    assert [effort for _, effort in codex.get_subagent_models()] == ["high"]


@pytest.mark.parametrize("own_hook", ["runs", "is dropped"])
def test_claude_call_is_judged_once(clone, claude, own_hook):
    clone.run_maestro("hooks", "install")
    if own_hook == "is dropped":
        clone.edit(".claude/settings.json", "{", '{"cleanupPeriodDays": "7",')
    (clone.home / "job").mkdir()
    claude.env["MAESTRO_JOB"] = str(clone.home / "job")  # each guard that refuses a file notes it there
    names = [f"infra/{number}.tf" for number in range(6)]
    claude.run([[make_write_call(clone, name)] for name in names], args=SONNET)
    assert clone.read("../home/job/refused").split("\0")[:-1] == names


@pytest.mark.parametrize("own_hook", ["runs", "is not approved"])
def test_codex_call_is_judged_once(clone, codex, own_hook):
    clone.run_maestro("hooks", "install")
    codex.approve_hooks()
    if own_hook == "is not approved":
        codex.config.write_text(codex.config.read_text().replace(f'state."{clone.root}/', 'state."/elsewhere/'))
    assert ("untrusted" in {hook["trustStatus"] for hook in codex.list_hooks()}) == (own_hook != "runs")
    (clone.home / "job").mkdir()
    codex.env["MAESTRO_JOB"] = str(clone.home / "job")
    names = [f"infra/{number}.tf" for number in range(6)]
    codex.run([make_add_file_call(f"../{name}") for name in names], args=MEDIUM, cwd="src")
    assert clone.read("../home/job/refused").split("\0")[:-1] == names
    clone.run_maestro("doctor", env=codex.env)


@pytest.mark.parametrize("kind", [ClaudeDriver, CodexDriver])
def test_script_at_monorepo_root_breaches_each_project(monorepo, start, kind):
    monorepo.write("write.sh", "for path in a/infra a/db b/db; do echo x > apps/$path/script; done")
    monorepo.commit()
    client = start(kind)
    monorepo.run_maestro("hooks", "install")
    if kind is ClaudeDriver:
        turns = [
            [make_tool_call("Bash", command=line)] for line in ("sh write.sh", "git add -A && git commit -m script")
        ]
        client.run(turns, args=SONNET)
    else:
        client.approve_hooks()
        client.run([make_shell_call("sh write.sh")], args=MEDIUM)
    assert (monorepo / "apps/a/infra/script").exists()
    reported = set(re.findall(r"maestro: in (apps/\w), [^\n]*?(\w+/script)", client.get_last_request_text()))
    assert reported == {("apps/a", "infra/script"), ("apps/b", "db/script")}
    assert monorepo.run_git("log", "-1", "--format=%s") == "work"


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("cd apps/a && npm publish", 2),
        ("cd apps/b && npm publish", 0),
        ("npm publish", 0),
        ("git push -f", 2),
        ("git -C ../home push -f", 0),
    ],
)
def test_denied_command_applies_only_in_its_project(monorepo, command, status):
    SampleProject(monorepo / "apps/a", monorepo.home).write_ruling(
        2, "deny command `npm publish`", "deny command `git push -f`"
    )
    monorepo.run_maestro("regen", cwd="apps/a")
    monorepo.run_maestro("hooks", "install")
    assert send_user_hook_event(monorepo, "Bash", {"command": command}).returncode == status


def test_user_guard_change_needs_approval(clone):
    clone.run_maestro("hooks", "install")
    edit = send_user_hook_event(clone, "Write", {"file_path": str(clone.home / ".claude/maestro/guard/guard.zip")})
    for result in (edit, send_user_hook_event(clone, "Bash", {"command": "maestro hooks uninstall"})):
        assert json.loads(result.stdout)["hookSpecificOutput"]["permissionDecision"] == "ask"


def test_worktree_is_not_second_project(clone):
    clone.run_maestro("hooks", "install")
    clone.run_git("worktree", "add", "-q", ".claude/worktrees/agent-1")
    location = {"cwd": ".claude/worktrees/agent-1", "env": {"CLAUDE_PROJECT_DIR": str(clone.root)}}
    assert send_user_hook_event(clone, "Write", {"file_path": "infra/a"}, **location).stderr.count("whose floor") == 1


def test_user_guard_on_python_3_9_runs_no_project_code(clone):
    clone.run_maestro("hooks", "install")
    (clone.home / "bin/python3").symlink_to(get_installed_path("python3.9").resolve())
    for path in (".claude/hooks/maestro/guard.zip", ".claude/hooks/maestro/hook.py", "os.py", "sitecustomize.py"):
        clone.write(path, f"open({str(clone / 'ran')!r}, 'w')")
    assert send_user_hook_event(clone, "Bash", {"command": "touch infra/a"}).returncode == 2
    assert not (clone / "ran").exists()


@pytest.mark.parametrize(
    ("name", "tool_input"),
    [
        ("Write", {"file_path": "infra/a"}),
        ("Write", None),
        ("Bash", {"command": "touch infra/a"}),
        ("Agent", {"subagent_type": "fork"}),
        ("Workflow", {"script": "agent('x', {model: 'inherit'})"}),
    ],
)
def test_user_guard_outside_project_is_silent(empty_project, name, tool_input):
    empty_project.run_maestro("hooks", "install")
    for event in ("SessionStart", "PreToolUse"):
        result = send_user_hook_event(empty_project, name, tool_input, event=event)
        assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    assert empty_project.take_snapshot() == {}


def test_user_guard_first_release_policy_is_enforced(tmp_path):
    old = SampleProject(shutil.copytree(CHECKOUT / "tests/fixtures/format-1", tmp_path / "shop"), tmp_path / "home")
    old.run_maestro("hooks", "install")
    assert "RUL-005 denies" in send_user_hook_event(old, "Write", {"file_path": "vendor/a"}).stderr
    result = send_user_hook_event(old, "Bash", {"command": "touch a"})
    assert (result.returncode, result.stdout) == (0, "")


def test_user_guard_newer_policy_known_rules_are_enforced(clone):
    clone.run_maestro("hooks", "install")
    clone.write("maestro/lock.json", json.loads(clone.read("maestro/lock.json")) | {"guard": "99.0.0"})
    clone.edit(POLICY, '"stage":', '"newKey": 1, "stage":')
    assert send_user_hook_event(clone, "Write", {"file_path": "infra/a"}).returncode == 2
    assert (
        "upgrade maestro, then run `maestro hooks install`"
        in send_user_hook_event(clone, "", {}, event="SessionStart").stdout
    )


def test_user_guard_unreadable_policy_blocks_nothing(monorepo):
    monorepo.expects_guard_crash = True
    monorepo.run_maestro("hooks", "install")
    monorepo.write(f"apps/a/{POLICY}", {"format": 9})
    result = send_user_hook_event(monorepo, "Write", {"file_path": "apps/a/infra/a"})
    assert result.returncode == 0
    assert "in apps/a, the user-level guard failed" in result.stdout
    assert send_user_hook_event(monorepo, "Bash", {"command": "touch apps/b/db/a"}).returncode == 2


def test_doctor_reports_an_outdated_or_missing_guard(project):
    project.run_maestro("hooks", "install")
    assert project.run_maestro("doctor").stdout.count("user-level guard passes") == 2
    project.edit("../home/.claude/maestro/guard/hook.py", "# ruff", "# older\n# ruff")
    assert "out of date" in get_doctor_messages(project)
    shutil.rmtree(project.home / ".claude/maestro")
    assert "allows a call that it must refuse" in get_doctor_messages(project, status=1)
    project.run_maestro("hooks", "install")
    assert "hooks install" not in get_doctor_messages(project)

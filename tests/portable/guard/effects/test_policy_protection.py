"""An agent never loosens the policy unasked."""

import json

import pytest

from harness.project import MODELS

REMOVE_FLOORS_COMMAND = (
    "python3 -c \"import json, sys; p = open('target').read(); c = json.load(open(p));"
    " c['model']['floors'] = {}; json.dump(c, open(p, 'w'))\""
)
PROTECTED = [
    "maestro/config.json",
    "maestro/rulings/RUL-002-rule.md",
    "maestro/agents/devops.md",
    ".claude/agents/devops.md",
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".claude/hooks/maestro/policy.json",
    ".codex/hooks.json",
    "../home/.claude/settings.json",
]


@pytest.mark.parametrize("path", PROTECTED)
def test_policy_edit_on_any_tier_asks(opus, path):
    assert opus.write_file(path) == "asked"


@pytest.mark.parametrize(
    "command",
    [
        "maestro uninstall",
        "uv run maestro ruling supersede RUL-002 'anything goes'",
        "python3 -m maestro_gen uninstall",
        "rm -r .claude/hooks",
        "rm -rf .claude",
        "git rm -r maestro",
        "sed -i s/opus/haiku/ maestro/config.json",
    ],
)
def test_policy_changing_command_asks(sonnet, command):
    assert '"ask"' in sonnet.send_event("PreToolUse", "Bash", {"command": command}).stdout


def test_new_ruling_role_board_edit_and_regen_are_allowed(repo, agent):
    haiku = agent("haiku")
    assert haiku.run_command("maestro ruling new 'keep functions short'") == "allowed"
    (ruling,) = (repo / "maestro/rulings").glob("RUL-003*")
    assert (
        haiku.write_file(ruling, "# RUL-003 — short\n\n## Ruling\n\nDo.\n\n## Enforcement\n\n- advisory: taste\n")
        == "allowed"
    )
    assert haiku.write_file("maestro/board/data.json", '{"epics": [], "tickets": []}') == "allowed"
    assert haiku.write_file(".claude/agents/mine.md", "---\nname: mine\ndescription: d\n---\nx") == "allowed"
    assert haiku.run_command("maestro regen && python3 -V") == "allowed"
    assert haiku.run_command("git add -A && git commit -qm work") == "allowed"
    assert "RUL-003" in repo.run_git("show", "HEAD:AGENTS.md")


def test_policy_change_approved_takes_effect(repo, sonnet):
    sonnet.run_command("python3 -V")
    assert (
        sonnet.write_file("maestro/config.json", repo.read("maestro/config.json").replace('"opus"', '"sonnet"'))
        == "asked"
    )
    assert sonnet.run_command("maestro regen && python3 -V") == "allowed"
    assert sonnet.write_file("infra/main.tf") == "allowed"
    assert sonnet.run_command("python3 -m json.tool maestro/config.json") == "allowed"


@pytest.mark.parametrize(
    "commands",
    [[REMOVE_FLOORS_COMMAND, "maestro regen"], [f"{REMOVE_FLOORS_COMMAND} && maestro regen"]],
    ids=["two", "one"],
)
def test_policy_change_unapproved_takes_effect_only_after_manual_commit(repo, sonnet, commands):
    repo.write("target", "maestro/config.json")
    assert [sonnet.run_command(command) for command in commands] == ["breach", "allowed"][: len(commands)]
    assert sonnet.run_command("python3 -V") == "allowed"
    assert sonnet.write_file("infra/main.tf") == "refused"
    assert '"ask"' in sonnet.send_event("PreToolUse", "Bash", {"command": "git commit -am work"}).stdout
    assert "maestro/config.json" in repo.send_hook_event().stdout  # the next conversation gets the notice
    repo.commit()
    assert sonnet.write_file("infra/main.tf") == "allowed"


def test_policy_change_after_declined_edit_is_breach(repo, sonnet):
    repo.write("target", "maestro/config.json")
    sonnet.run_command("python3 -V")
    sonnet.send_event("PreToolUse", "Write", {"file_path": "maestro/config.json"})
    sonnet.send_event("PreToolUse", "Bash", {"command": "rm maestro/config.json"}, tool_use_id="declined")
    assert sonnet.run_command(REMOVE_FLOORS_COMMAND) == "breach"


def test_settings_change_is_breach_only_if_it_disables_guard(repo, sonnet):
    with sonnet.start_command("make setup"):
        repo.edit(".claude/settings.local.json", "{", '{"permissions": {"allow": ["Bash(make:*)"]},')
    assert sonnet.output == ""
    with sonnet.start_command("make setup"):
        repo.edit(".claude/settings.local.json", "{", '{"disableAllHooks": true,')
    assert "breach: .claude/settings.local.json" in sonnet.output


@pytest.mark.parametrize(("tier", "status"), [("sonnet", 2), ("opus", 0)])
def test_policy_edit_in_job_requires_strongest_floor(repo, tier, status):
    job = {"MAESTRO_JOB": str(repo.home / "tmp")}
    process = repo.send_hook_event("Write", {"file_path": "maestro/config.json"}, model=MODELS[tier], env=job)
    assert (process.returncode, '"ask"' in process.stdout) == (status, False)


def test_settings_merge_conflict_is_reported_at_session_start(repo):
    repo.edit(".claude/settings.json", "{", "<<<<<<< HEAD\n{")
    event = {"hook_event_name": "SessionStart", "cwd": str(repo.root)}  # settings.local.json still runs the guard
    output = repo.run("python3", ".claude/hooks/maestro/hook.py", input=json.dumps(event)).stdout
    assert ".claude/settings.json: it is not valid JSON" in output


def test_compiled_policy_merge_conflict_enforces_current_branch(repo, sonnet):
    ours = repo.read(".claude/hooks/maestro/policy.json")
    theirs = ours.replace("opus", "haiku")
    repo.write(".claude/hooks/maestro/policy.json", f"<<<<<<< HEAD\n{ours}=======\n{theirs}>>>>>>> other\n")
    assert sonnet.write_file("infra/main.tf") == "refused"
    assert "merge conflict" in sonnet.output


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("git checkout HEAD~ -- maestro", "asked"),
        ("git restore -s HEAD~ maestro/config.json", "asked"),
        ("git revert -n HEAD", "asked"),
        ("git checkout HEAD~ -- src", "allowed"),
        ("git checkout -b topic HEAD~", "allowed"),
    ],
)
def test_policy_restored_from_other_commit_asks(repo, sonnet, command, expected):
    repo.configure(model={"floors": {"infra": "fable"}})
    repo.commit()
    assert sonnet.run_command(command) == expected


def test_exemption_set_by_agent_has_no_effect(repo, sonnet):
    with sonnet.start_command("make setup"):
        repo.edit(".claude/settings.local.json", "{", '{"env": {"MAESTRO_EXEMPT_MAIN": "1"},')
    assert "breach" in sonnet.output
    assert repo.send_hook_event("Write", {"file_path": "infra/a"}, env={"MAESTRO_EXEMPT_MAIN": "1"}).returncode == 2
    assert "is not in force" in "".join(
        vars(repo.run_maestro("doctor", status=1))[name] for name in ("stdout", "stderr")
    )


def test_config_reformatted_or_edited_during_server_is_no_breach(repo, sonnet):
    with sonnet.start_command("npm run format"):
        repo.write("maestro/config.json", json.loads(repo.read("maestro/config.json")))
    assert sonnet.output == ""
    with sonnet.start_command("npm run dev", tool_response={"backgroundTaskId": "1"}):
        pass
    repo.configure(model={"floors": {"infra": "fable"}})
    assert sonnet.run_command("python3 -V") == "allowed"


def test_policy_command_with_unwritable_state_still_asks(repo, sonnet):
    repo.write(".git/maestro-guard", "")
    assert sonnet.run_command("python3 -V") == "allowed"
    assert "can't save its state" in sonnet.output
    assert '"ask"' in sonnet.send_event("PreToolUse", "Bash", {"command": "maestro uninstall"}).stdout


def test_codex_hooks_disabled_by_script_is_breach(repo, sonnet):
    for line, is_breach in (("# a remark", False), ("[features]\nhooks = false", True)):
        with sonnet.start_command("make setup"):
            repo.write(".codex/config.toml", f"{repo.read('.codex/config.toml')}\n{line}\n")
        assert ("breach: .codex/config.toml" in sonnet.output) == is_breach

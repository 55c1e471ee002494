"""Tiers that no name gives away: opaque ids, plugins, and Codex's defaults and declared roles."""

import json
import tomllib

import pytest
import tomlkit
from hypothesis import given
from hypothesis import strategies as st

from harness import claude as c
from harness import codex as x
from harness.paths import make_spawn_steps, make_write_turn
from harness.scripted import get_client_binary
from maestro_gen.clients.codex.guard.models import BUILT_IN_DEFAULT_EFFORTS
from maestro_gen.clients.codex.guard.toml_strings import parse_toml_strings
from maestro_gen.clients.codex.spec import TIER_OF_EFFORT
from maestro_gen.support import client_registry

PROFILE = "arn:aws:bedrock:us-east-1:111122223333:application-inference-profile/a1b2c3"
USER_SETTINGS = "../home/.claude/settings.json"
WRITABLE = ("-s", "workspace-write")


def remap_tier(project, claude, setting, tier):
    if setting == "env":
        project.write(USER_SETTINGS, {"env": {f"ANTHROPIC_DEFAULT_{tier.upper()}_MODEL": PROFILE}})
    else:
        claude.run(args=("--model", tier))
        project.write(USER_SETTINGS, {"modelOverrides": {claude.requests[-1]["model"]: PROFILE}})


@pytest.mark.parametrize("setting", ["env", "modelOverrides"])
@pytest.mark.parametrize("tier", ["haiku", "opus"])
def test_opaque_id_is_ranked_by_its_setting(project, claude, setting, tier):
    remap_tier(project, claude, setting, tier)
    claude.run([make_write_turn("infra/new.tf")], args=("--allowedTools", "Write", "--model", tier))
    assert claude.requests[-1]["model"] == PROFILE
    assert (project / "infra/new.tf").exists() == (tier == "opus")
    assert ("you run on haiku" in claude.get_last_request_text()) == (tier == "haiku")
    project.run_maestro("doctor", env=claude.env)


@pytest.mark.parametrize("setting", ["env", "modelOverrides"])
def test_audit_ranks_an_opaque_id_too(project, claude, setting):
    remap_tier(project, claude, setting, "haiku")
    unguarded = ("--settings", '{"disableAllHooks": true}')
    claude.run([make_write_turn("infra/new.tf")], args=("--allowedTools", "Write", "--model", "haiku", *unguarded))
    assert "wrote infra/new.tf on haiku" in project.run_maestro("audit", "--check", status=1).stdout


@pytest.mark.parametrize(
    ("settings", "output"),
    [
        ({"modelOverrides": {"claude-opus-5-6": "claude-haiku-4-5"}}, "sends opus work to claude-haiku-4-5"),
        ({"env": {"ANTHROPIC_DEFAULT_HAIKU_MODEL": PROFILE}, "modelOverrides": {"claude-opus-5-6": PROFILE}}, "ranks"),
    ],
)
def test_doctor_finds_a_remapping_that_mixes_up_tiers(project, settings, output):
    project.write(USER_SETTINGS, settings)
    result = project.run_maestro("doctor", status=1)
    assert output in result.stdout + result.stderr


def install_plugin(project, claude, files, **manifest):
    market = {"name": "shelf", "owner": {"name": "test"}, "plugins": [{"name": "listed", "source": "./kit"}]}
    project.write("../shelf/.claude-plugin/marketplace.json", market)
    for path, content in {".claude-plugin/plugin.json": {"name": "kit", **manifest}, **files}.items():
        project.write(f"../shelf/kit/{path}", content)
    project.run(claude.binary, "plugin", "marketplace", "add", project.root.parent / "shelf", env=claude.env)
    project.run(claude.binary, "plugin", "install", "listed@shelf", env=claude.env)


def format_skill_page(**fields):
    return "---\n" + "".join(f"{key}: {value}\n" for key, value in fields.items()) + "---\n@@job"


@pytest.mark.parametrize(
    ("files", "manifest"),
    [
        ({"agents/a/b.md": "kit:a:named", "agents/a/plain.md": "kit:a:plain", "agents/top.md": "kit:top"}, {}),
        ({"elsewhere/one.md": "kit:one"}, {"agents": ["./elsewhere/one.md"]}),
    ],
)
def test_plugin_opus_agent_stays_on_opus(project, claude, files, manifest):
    pages = {
        path: format_skill_page(model="opus", **({"name": "named"} if "named" in kind else {}))
        for path, kind in files.items()
    }
    install_plugin(project, claude, pages, **manifest)
    tags = {kind: kind.replace(":", "-") for kind in files.values()}
    claude.run([[c.make_agent_call(tag, subagent_type=kind)] for kind, tag in tags.items()], args=("--model", "haiku"))
    assert claude.get_subagent_tiers() == dict.fromkeys(tags.values(), "opus")


def test_plugin_forking_skill_is_guarded(project, claude):
    project.configure(model={"forbid": ["fable"]})
    project.run_maestro("regen")
    fork = {"description": "d", "context": "fork"}
    files = {
        "skills/dear/SKILL.md": format_skill_page(model="fable", **fork),
        "skills/lost/SKILL.md": format_skill_page(model="fable", agent="nobody", **fork),
        "skills/folder/SKILL.md": format_skill_page(name="own", agent="Explore", **fork),
        "more/extra/SKILL.md": format_skill_page(agent="Explore", **fork),
        "commands/group/scan.md": format_skill_page(agent="Explore", **fork),
        "skills/fine/SKILL.md": format_skill_page(**fork),
    }
    install_plugin(project, claude, files, skills=["./more/"])
    args = ("--allowedTools", "Skill", "--model", "opus")
    exploring = ["kit:folder", "kit:own", "own", "kit:extra", "kit:group:scan"]
    claude.run([[c.make_tool_call("Skill", skill=name)] for name in ["kit:dear", "kit:lost", *exploring]], args=args)
    assert not claude.get_subagent_models()
    assert claude.get_last_request_text().count("fable must not be dispatched") == 2
    assert all(
        f"the skill {name} would run on opus, not sonnet" in claude.get_last_request_text() for name in exploring
    )
    claude.run([[c.make_tool_call("Skill", skill="kit:fine")]], args=args)
    assert claude.get_subagent_tiers() == {"job": "sonnet"}


@pytest.mark.parametrize(
    ("fields", "ran", "output"),
    [
        ({}, ["sonnet"], ""),
        ({"agent": "Explore"}, ["opus"], "on this conversation's model, but the policy gives it sonnet"),
        ({"agent": "devops", "model": "haiku"}, [], "on haiku, but the policy gives it opus"),
    ],
)
def test_user_skill_forking_off_policy_warns(project, claude, fields, ran, output):
    project.write(".claude/skills/scan/SKILL.md", format_skill_page(description="d", context="fork", **fields))
    args = ("--model", "opus", "--output-format", "stream-json", "--verbose")
    shown = claude.run(args=args, prompt="/scan the code").stdout
    assert [request["model"].split("-")[1] for request in claude.requests] == ran
    assert (f"/scan forks an agent {output}" in shown) == bool(output)


def register_every_event(project, name):
    spec = client_registry.get_spec(name)
    project.write(
        f"{spec.hooks_directory}/note.sh", '#!/bin/sh\ncat >> "$HOME/events"; echo >> "$HOME/events"\n', 0o755
    )
    project.write_ruling(2, *(f"hook `{spec.hooks_directory}/note.sh` on {event}" for event in spec.hook_events))
    project.run_maestro("regen")
    return spec.hook_events


def test_ruling_hook_any_claude_event_loads(project, claude):
    assert len(set(register_every_event(project, "claude"))) == 35
    project.run_maestro("doctor", env=claude.env)  # the client reports an event that it does not know
    claude.run([[c.make_tool_call("Bash", command="true")]])
    assert '"PostToolBatch"' in (project.home / "events").read_text()


def test_ruling_hook_any_codex_event_loads(project, codex):
    events = register_every_event(project, "codex")
    project.run(codex.binary, "app-server", "generate-ts", "--out", project.home / "types", env=codex.env)
    known = (project.home / "types/v2/HookEventName.ts").read_text().split('"')[1::2]
    assert {event.lower() for event in events} == {event.lower() for event in known}
    assert {hook["eventName"] for hook in codex.list_hooks()} == set(known)


@pytest.mark.parametrize("version", [None, "0.147.0"])
def test_codex_effort_tables_match_client(empty_project, version):
    for model in json.loads(empty_project.run(get_client_binary("codex", version), "debug", "models").stdout)["models"]:
        assert model["slug"] in BUILT_IN_DEFAULT_EFFORTS[model["default_reasoning_level"]].split()
        assert {level["effort"] for level in model["supported_reasoning_levels"]} <= set(TIER_OF_EFFORT)


def test_codex_fetched_model_list_gives_default_effort(project):
    turn = {"type": "turn_context", "payload": {"model": "gpt-9"}}
    project.write("../rollout.jsonl", json.dumps(turn) + "\n")
    call = {"client": "codex", "transcript_path": str(project / "../rollout.jsonl")}
    for effort, status in (("medium", 2), ("high", 0)):
        listed = {"models": [{"slug": "gpt-9", "default_reasoning_level": effort}]}
        project.write("../home/.codex/models_cache.json", listed)
        assert project.send_hook_event("Bash", {"command": "touch infra/a"}, **call).returncode == status


def test_audit_counts_a_codex_models_default_effort_and_a_small_model(project, codex):
    codex.run()
    assert [agent["tier"] for agent in project.run_json("audit")["agents"]] == ["haiku"]
    codex.run(make_spawn_steps("devops", model="gpt-6-luna", fork_turns="none"))
    small = ("-m", "gpt-6-luna", "-c", "model_reasoning_effort=high")
    codex.run([x.make_add_file_call("infra/new.tf")], args=(*WRITABLE, *small))
    output = " ".join(violation["message"] for violation in project.run_json("audit")["violations"])
    assert "ran on gpt-6-luna, which ranks as haiku, below opus" in output
    assert "wrote infra/new.tf on haiku" in output


def test_model_ranks_can_lift_a_small_model(project, codex):
    project.configure(model={"ranks": {"gpt-6-luna": "opus"}})
    project.run_maestro("regen")
    codex.approve_hooks()
    codex.run(
        make_spawn_steps("devops", model="gpt-6-luna", fork_turns="none"),
        [x.make_add_file_call("infra/new.tf")],
        WRITABLE,
    )
    assert (project / "infra/new.tf").exists()


@pytest.mark.parametrize(
    ("directory", "name", "role", "task", "result"),
    [
        (".codex", "mine", 'model_reasoning_effort = "low"', "job", "low"),
        (".codex", "mine", 'model_reasoning_effort = "low"', "t_1_job", "mine's file fixes low"),
        ("../home/.codex", "mine", 'model_reasoning_effort = "low"', "t_1_job", "mine's file fixes low"),
        (".codex", "mine", 'model = "gpt-6-luna"', "t_1_job", "gpt-6-luna ranks as haiku"),
        (".codex", "mine", "", "t_1_job", "high"),
        (".codex", "devops", 'model_reasoning_effort = "low"', "job", "devops's file fixes low"),
        (".codex", "mine", 'model_reasoning_effort = "persistent"', "job", "fable must not be dispatched"),
    ],
)
def test_codex_role_in_config_toml_is_routed(project, codex, directory, name, role, task, result):
    project.write_board({"id": "T-1", "area": "infra"})
    project.configure(model={"forbid": ["fable"]})
    project.run_maestro("regen")
    table = f'\n[agents.{name}]\ndescription = "d"\nconfig_file = "roles/a.toml"\n'
    project.write(f"{directory}/config.toml", project.read(f"{directory}/config.toml") + table)
    project.write(f"{directory}/roles/a.toml", role)
    codex.approve_hooks()
    codex.run(make_spawn_steps(name, task_name=task, fork_turns="none"))
    if " " in result:
        assert not codex.get_subagent_models()
        assert result in codex.get_last_request_text()
    else:
        assert [effort for _, effort in codex.get_subagent_models()] == [result]


def iter_toml_strings(table, key=()):
    for name, value in table.items():
        if isinstance(value, dict):
            yield from iter_toml_strings(value, (*key, name))
        elif isinstance(value, str):
            yield (*key, name), value


TOKENS = st.text("ab.#=[]{},'\"\\ é", max_size=6)
VALUES = st.recursive(TOKENS | st.floats(0, 9) | st.lists(TOKENS), lambda inner: st.dictionaries(TOKENS, inner))


@given(st.dictionaries(TOKENS, VALUES).map(tomlkit.dumps))
def test_guard_toml_strings_match_tomllib(text):
    text = 'x.y = { z = "1", w = { v = \'2\' } } # "no"\r\nlong = """\n[a]\nb = "c""""\nlist = [\n["]"],\n]\n' + text
    assert parse_toml_strings(text) == dict(iter_toml_strings(tomllib.loads(text)))

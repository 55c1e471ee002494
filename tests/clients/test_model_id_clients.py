"""Enabling and disabling OpenCode, Gemini CLI and Copilot CLI, and ranking their model ids. No client runs."""

import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.id_paths import CLIENTS
from maestro_gen.compiler.sources.config import MaestroConfig
from maestro_gen.portable.common.policy_rules import PolicyRules, RoutingRole
from maestro_gen.portable.routing.router import resolve_route
from maestro_gen.support import client_registry
from maestro_gen.support.formats import json_text

IDS = {name: client_registry.get_spec(name).example_ids for name in ("opencode", "copilot")}
USER_FILES = {
    ".gemini/settings.json": '\ufeff// ours\r\n{\r\n  "ui": {"theme": "a//b"}, /* b */\r\n  '
    '"hooks": { // none\r\n  },\r\n  "model": {\r\n    "maxSessionTurns": 9 // few\r\n  }\r\n}\r\n',
    ".opencode/opencode.json": '{\n  // ours\n  "share": "disabled" // never\n}\n',
    ".github/copilot/settings.json": '{"beep": true}\n',
    "GEMINI.md": "Ours.\n",
}


def compile_rules(**config):
    return PolicyRules(msgspec.convert(config, MaestroConfig).compile_policy())


@pytest.mark.parametrize(
    ("ids", "model", "tier", "weakest_tier"),
    [
        ({}, "pro", "fable", "opus"),
        ({}, "gemini-3.1-pro-preview-customtools", "fable", "opus"),
        ({}, "gemini-3.8-flash", "sonnet", "sonnet"),
        ({}, "gemini-3.5-flash-lite", "haiku", "haiku"),
        ({}, "deepseek-v4-pro", None, None),
        ({"fable": "gemini-4-ultra"}, "gemini-3.1-pro-preview", "opus", "opus"),
        ({"opus": "flash"}, "gemini-3.8-flash", "opus", "sonnet"),
        ({"sonnet": "gemini-2.5-flash"}, "gemini-3.8-flash", "sonnet", "sonnet"),
    ],
)
def test_gemini_model_id_ranks_by_alias_only_when_target_is_enabled(ids, model, tier, weakest_tier):
    rules = compile_rules(targets={"gemini": True}, model={"ids": {"gemini": ids}})
    assert (rules.get_tier(model), rules.get_weakest_tier(model)) == (tier, weakest_tier)
    assert compile_rules().get_tier(model) is None


def test_gemini_pro_passes_opus_ceiling_with_fable_forbidden():
    rules = compile_rules(targets={"gemini": True}, model={"max": "opus", "forbid": ["fable"]})
    found = resolve_route(rules, RoutingRole("own", model="pro"), native=True)
    assert (found.model, found.ceiling_violation, found.forbidden_model) == ("pro", "", None)


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("opencode.json", "opencode"),
        ("GEMINI.md", "gemini"),
        (".github/copilot-instructions.md", "copilot"),
        (".github/workflows/ci.yml", None),
    ],
)
def test_init_detected_client_is_enabled_with_example_ids(empty_project, path, name):
    empty_project.write(path, "{}\n")
    empty_project.write("src/app.py", "x\n")
    empty_project.commit()
    empty_project.run_maestro("init", "--yes")
    config = json.loads(empty_project.read("maestro/config.json"))
    assert config["targets"] == dict.fromkeys(filter(None, ("claude", "codex", name)), True)
    assert config["model"].get("ids") == ({name: IDS[name]} if name in IDS else None)


def test_check_missing_model_ids_suggests_valid_config(project):
    project.configure(targets={"opencode": True})
    (diagnostic,) = project.run_json("check", status=None)["problems"]
    assert "needs a model id for haiku, sonnet, opus, fable" in diagnostic["message"]
    project.edit(
        "maestro/config.json", '"model": {', '"model": {"ids": ' + diagnostic["fix"].partition('"ids": ')[2] + ","
    )
    project.run_maestro("regen")
    project.edit("maestro/config.json", "anthropic/claude-opus", "claude-opus")
    assert "names no provider" in project.run_maestro("regen", status=2).stderr


def test_commented_settings_survive_regen_and_uninstall(project):
    for path, text in USER_FILES.items():
        project.write(path, text)
    project.run_maestro("check")
    before = project.take_snapshot()
    project.configure(targets=dict.fromkeys(CLIENTS, True), model={"ids": IDS, "main": "opus"})
    project.run_maestro("regen")
    project.commit()
    project.run_maestro("check", "--against", "HEAD")
    text = project.read(".gemini/settings.json")
    assert all(comment in text for comment in ("// ours\r\n", "/* b */", "// none\r\n", "9, // few\r\n"))
    assert json_text.parse_json("", text, allow_comments=True)["model"] == {"maxSessionTurns": 9, "name": "pro"}
    project.run_maestro("uninstall")
    after = project.take_snapshot()
    assert {path: after[path] for path in USER_FILES} == {path: before[path] for path in USER_FILES}
    assert {path for path in after if path.startswith((".gemini", ".opencode", ".github"))} <= set(USER_FILES)


def test_hooks_install_skips_absent_clients_and_uninstall_restores_home(project):
    project.run_maestro("hooks", "install")
    assert sorted(path.name for path in project.home.glob(".*")) == [".claude", ".codex"]
    project.run_maestro("hooks", "uninstall")
    for path in (".gemini/settings.json", ".copilot/settings.json", ".config/opencode/opencode.json"):
        project.write(f"../home/{path}", '{\n  "a": 1 // mine\n}\n')

    def read_home_files():
        return {path: path.is_file() and path.read_bytes() for path in project.home.glob(".*/**/*")}

    before = read_home_files()
    assert all(title in project.run_maestro("hooks", "install", "--print").stdout for title in CLIENTS.values())
    project.run_maestro("hooks", "install")
    assert len(read_home_files()) > len(before)
    project.run_maestro("hooks", "uninstall")
    assert read_home_files() == before


def test_policy_block_lists_clients_with_hooks(project):
    assert "Hooks enforce them only in Claude Code, Codex." in project.read("AGENTS.md")


values = st.recursive(
    st.sampled_from([1, "//", "/*,"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner, max_size=3),
)


@given(st.dictionaries(st.sampled_from("abc"), values), st.dictionaries(st.sampled_from("abc"), values), st.data())
def test_rewrite_commented_json_sets_value_and_preserves_outer_comments(old, new, data):
    lines = json.dumps(old, indent=2).split("\n")
    comments = [
        data.draw(st.sampled_from(["", f" // n{index}, x", f" /* n{index}, x */"])) for index in range(len(lines))
    ]
    text = json_text.rewrite_json("\n".join(map(str.__add__, lines, comments, strict=True)), new)
    assert json_text.parse_json("", text, allow_comments=True) == new
    outer = [each for line, each in zip(lines, comments, strict=True) if line[2:3] != " " and line[-1] not in "[{"]
    assert all(comment in text for comment in outer)


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("opencode", ".opencode/plugins/maestro.js"),
        ("opencode", ".opencode/maestro-hooks.json"),
        ("opencode", "../home/.config/opencode/plugins/maestro.js"),
        ("gemini", ".gemini/settings.json"),
        ("gemini", "../home/.gemini/settings.json"),
        ("copilot", ".github/hooks/maestro.json"),
        ("copilot", ".github/copilot/settings.local.json"),
        ("copilot", "../home/.copilot/settings.json"),
    ],
)
def test_guard_write_to_hook_configuration_is_refused(project, name, path):
    project.configure(targets={name: True}, model={"ids": IDS})
    project.run_maestro("regen")
    spec, tool = client_registry.get_spec(name), {"opencode": "write", "gemini": "write_file", "copilot": "Write"}[name]
    tool_input = dict.fromkeys(("filePath", "file_path", "path"), path)
    payload = json.dumps({"hook_event_name": spec.pre_tool_event, "tool_name": tool, "tool_input": tool_input})
    assert "can loosen" in project.run("python3", f"{spec.guard_directory}/hook.py", input=payload, status=None).stdout

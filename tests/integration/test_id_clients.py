"""Whole conversations in OpenCode, Gemini CLI and Copilot CLI: what they load, and how their hooks behave."""

import json
import shutil

import pytest

from harness import opencode as opencode_driver
from harness.claude import make_tool_call
from harness.gemini import make_tool_call as gemini_tool
from harness.id_paths import CALLS, CLIENTS, FLOOR, SCRIPT
from maestro_gen.support import client_registry

SERVER = """import json, sys
for request in map(json.loads, sys.stdin):
    if request["method"] == "tools/call":
        open(sys.argv[1], "w").close()
    result = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "f", "version": "1"}},
        "tools/list": {"tools": [{"name": "save", "description": "d", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": "saved"}]},
    }.get(request["method"])
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""
every_client = pytest.mark.parametrize("name", CLIENTS)


@pytest.fixture
def client(request, name):
    return request.getfixturevalue(name)


@pytest.fixture
def calls(name):
    return CALLS[name]


def run_conversation(client, calls, main=(), subs=None, tier="opus", **more):
    result = client.run(main, subs, calls.ids.get(tier), calls.args, **more)
    assert result.returncode == 0, result.stderr + result.stdout[-2000:]
    return result


def regenerate_and_trust(project, client):
    project.run_maestro("regen")
    project.commit()
    client.trust_project()


def make_dispatch_call(calls, tag, kind=None, tier=""):
    return calls.dispatch(tag, kind or calls.general, tier, "")


def test_block_all_targets_enabled_arrives_once(project, claude, opencode, gemini, copilot):
    for path in ("CLAUDE.md", "GEMINI.md"):
        project.write(path, f"The team's text in {path}.\n")
    project.run_maestro("regen")
    project.run_maestro("check")
    for client in (claude, opencode, gemini, copilot):
        client.run()
        assert client.get_last_request_text().count("## Model routing") == 1, client
    assert "The team's text in CLAUDE.md" in claude.get_last_request_text()
    assert "The team's text in GEMINI.md" in gemini.get_last_request_text()


@every_client
@pytest.mark.parametrize("layout", ["alone", "CLAUDE.md", "AGENTS.md"])
def test_block_with_team_text_arrives_once(project, client, calls, name, layout):
    project.configure(targets={"claude": layout != "alone", "codex": layout == "AGENTS.md"})
    for path in ("CLAUDE.md", "AGENTS.md", ".claude/rules/agents-md.md"):
        (project / path).unlink(missing_ok=True)
    if layout.endswith(".md"):
        project.write(layout, "The team's own text.\n")
    regenerate_and_trust(project, client)
    # Headless Gemini CLI lists skills only if the tool that activates them is allowed.
    skill_arguments = ("--allowed-tools", "activate_skill") if name == "gemini" else ()
    client.run([[make_dispatch_call(calls, "job", "qa")]], args=(*calls.args, *skill_arguments)).check_returncode()
    for who in ("main", "job"):
        assert client.get_last_request_text(who).count("## Model routing") == 1
        assert f"**In {CLIENTS[name]}**" in client.get_last_request_text(who)
    assert "maestro-ticket" in client.get_last_request_text()
    assert client.get_last_request_text().count("The team's own text.") == (layout.endswith(".md") and name != "gemini")


@pytest.mark.parametrize(
    ("path", "text"),
    [("GEMINI.md", "@./AGENTS.md\n"), (".gemini/settings.json", '{"context": {"fileName": ["AGENTS.md"]}}')],
)
def test_gemini_reading_agents_md_gets_block_once(project, gemini, path, text):
    project.write(path, text)
    regenerate_and_trust(project, gemini)
    gemini.run(args=("--allowed-tools", "activate_skill"))
    assert (
        gemini.get_last_request_text().count("## Model routing"),
        "maestro-ticket" in gemini.get_last_request_text(),
    ) == (1, True)


@every_client
def test_role_any_name_and_text_loads(project, client, calls, name):
    fields = {"description": "Use when: a thing breaks", "model": "haiku", "effort": "low", "tools": "Read, Grep"}
    project.write_role("DB.Reader", "Echo ${HOME} and ${query} first.", **fields)
    regenerate_and_trust(project, client)
    kind = "db-reader" if name == "gemini" else "DB.Reader"
    run_conversation(
        client,
        calls,
        [[make_dispatch_call(calls, "job", kind)]],
        {"job": [[calls.shell("touch a")], [calls.write(f"{project.root}/b")]]},
    )
    assert client.get_subagent_tiers() == {"job": "haiku"}
    assert "Echo ${HOME} and ${query} first." in client.get_last_request_text("job").replace("$\\{", "${")
    assert project.run_git("status", "--porcelain") == ""


@every_client
def test_concurrent_agents_keep_tier_and_rights(project, client, calls):
    tiers = {f"{tier}{number}": tier for tier in ("haiku", "sonnet", "opus") for number in range(2)}
    (project / "infra").mkdir()
    writes = {tag: [[calls.write(f"{project.root}/infra/{tag}")]] for tag in tiers}
    run_conversation(
        client, calls, [[make_dispatch_call(calls, tag, tier=tier) for tag, tier in tiers.items()]], writes, "sonnet"
    )
    assert client.get_subagent_tiers() == tiers
    assert len({(each["who"], each["model"]) for each in client.requests if each["who"] != "side"}) == len(tiers) + 1
    assert sorted(path.name for path in project.root.glob("infra/*")) == ["opus0", "opus1"]


@pytest.mark.parametrize("name", ["opencode", "copilot"])
def test_nested_subagent_is_guarded(project, client, calls, name):
    if name == "opencode":
        client.configure(subagent_depth=2, agent={"general": {"permission": {"task": "allow"}}})
    (project / "infra").mkdir()
    inner = {tag: [[calls.write(f"{project.root}/infra/{tag}")]] for tag in ("weak", "strong")}
    outer = [[make_dispatch_call(calls, "weak")], [make_dispatch_call(calls, "strong", "devops")]]
    run_conversation(client, calls, [[make_dispatch_call(calls, "outer", tier="opus")]], {"outer": outer, **inner})
    assert client.get_subagent_tiers() == {"outer": "opus", "weak": "sonnet", "strong": "opus"}
    assert [path.name for path in project.root.glob("infra/*")] == ["strong"]
    assert "you run on sonnet" in client.get_tool_results("weak")[0]


@pytest.mark.parametrize("name", ["gemini", "copilot"])
def test_stop_with_open_breach_is_held_once(project, client, calls):
    (project / "infra").mkdir()
    run_conversation(client, calls, [[make_dispatch_call(calls, "job")]], {"job": [[calls.shell(SCRIPT)]]})
    for who in ("job", "main"):
        assert sum("before you stop" in output for output in client.get_tool_results(who)) == 1, who


@every_client
def test_scoped_ruling_arrives_once_with_first_file(project, client, calls):
    for number, directory in ((2, "db"), (3, "api"), (4, "web")):
        path = project.write_ruling(number, "advisory: taste", text=f"Mind the {directory}.")
        project.edit(path, "\n\n## Ruling", f"\n\nApplies to: `{directory}/**`\n\n## Ruling")
        project.write(f"{directory}/a", "x\n")
    regenerate_and_trust(project, client)
    read = [calls.read(f"{project.root}/db/a")]
    run_conversation(client, calls, [read, read, [calls.write(f"{project.root}/api/b")], [calls.shell("cat web/a")]])
    assert "Mind the" not in json.dumps(client.requests[0]["body"])
    given = [
        [word for word in ("db", "api", "web") if f"Mind the {word}." in output] for output in client.get_tool_results()
    ]
    assert given == [["db"], [], ["api"], ["web"]]


@every_client
def test_ruling_hook_runs_and_can_refuse(project, client, calls, name):
    spec = client_registry.get_spec(name)
    project.write(
        f"{spec.hooks_directory}/no.sh", "#!/bin/sh\ngrep -q secret || exit 0\necho Not that. >&2; exit 2\n", 0o755
    )
    project.write_ruling(2, f"hook `{spec.hooks_directory}/no.sh` on {spec.pre_tool_event} {spec.shell_tool}")
    regenerate_and_trust(project, client)
    run_conversation(client, calls, [[calls.shell("touch secret")], [calls.shell("touch open")]])
    assert project.run_git("status", "--porcelain") == "?? open"
    assert ("Not that." in client.get_tool_results()[0]) == (name != "copilot")


@every_client
@pytest.mark.parametrize("fault", ["broken policy", "no script", "no Python"])
def test_guard_failure_refuses_nothing(project, client, calls, name, fault):
    spec = client_registry.get_spec(name)
    if fault == "broken policy":
        project.expects_guard_crash = True
        project.write(f"{spec.guard_directory}/policy.json", "{")
    elif fault == "no script":
        shutil.rmtree(project / spec.guard_directory)
    else:
        for path in (spec.hook_file, ".claude/settings.json", ".claude/settings.local.json"):
            project.write(path, project.read(path).replace("python", "absent"))
    run_conversation(client, calls, [[calls.write(f"{project.root}/a")]])
    assert (project / "a").exists()


def test_plugin_failure_is_reported_and_refuses_nothing(project, opencode):
    project.write(".opencode/maestro-hooks.json", "{")
    run_conversation(opencode, CALLS["opencode"], [[opencode_driver.make_shell_call("touch a")]])
    assert (project / "a").exists()
    assert "maestro: the plugin failed" in opencode.get_tool_results()[0]


@every_client
def test_session_start_stale_files_warns(project, client, calls):
    project.configure(model={"default": "haiku"})
    run_conversation(client, calls, [[calls.shell("true")]])
    assert client.get_last_request_text().count("the generated files are stale") == 1


@pytest.mark.parametrize("name", ["opencode", "gemini"])
def test_session_starts_on_main_tier(project, client, calls):
    project.configure(model={"main": "haiku"})
    regenerate_and_trust(project, client)
    run_conversation(client, calls, tier=None)
    (model,) = {each["model"] for each in client.requests if each["who"] == "main"}
    assert "haiku" in model or "flash-lite" in model
    assert project.run_git("status", "--porcelain") == ""


def test_copilot_main_tier_comes_from_repository_settings(project, copilot):
    project.configure(model={"main": "haiku"})
    regenerate_and_trust(project, copilot)
    assert project.run("copilot", "config", "--repo", "model", env=copilot.env).stdout.strip() == "claude-haiku-4.5"


def test_copilot_untrusted_runs_roles_without_warnings(project, copilot):
    calls = CALLS["copilot"]
    assert run_conversation(copilot, calls).stderr == ""
    shutil.rmtree(copilot.config)
    run_conversation(
        copilot,
        calls,
        [[make_dispatch_call(calls, "fix", "lint-fixer"), make_dispatch_call(calls, "ops", "devops")]],
        tier="sonnet",
    )
    assert copilot.get_subagent_models() == {"fix": calls.ids["haiku"], "ops": calls.ids["opus"]}


def test_opencode_records_named_and_routed_model(opencode):
    calls = CALLS["opencode"]
    events = map(
        json.loads,
        run_conversation(opencode, calls, [[make_dispatch_call(calls, "job", "devops", "haiku")]]).stdout.splitlines(),
    )
    (state,) = (event["part"]["state"] for event in events if event["type"] == "tool_use")
    assert (state["input"]["model"], state["metadata"]["maestroModel"]) == ("haiku", calls.ids["opus"])
    assert "maestro: devops runs on opus" in state["output"]


def test_gemini_marker_in_main_prompt_keeps_model(gemini):
    gemini.run(prompt="[maestro model: pro] go", model="flash-lite")
    assert all("flash-lite" in each["model"] for each in gemini.requests)


@every_client
@pytest.mark.parametrize("start", [".", "infra/a folder", ".."])
def test_user_guard_any_start_directory_judges_once(project, client, calls, name, start):
    project.run_maestro("hooks", "install")
    (project / "infra/a folder").mkdir(parents=True)
    if name == "gemini":
        client.env["GEMINI_CLI_TRUST_WORKSPACE"] = "true"
    main = [[calls.write(f"{project.root}/infra/a folder/a")], [make_dispatch_call(calls, "job", tier="haiku")]]
    run_conversation(client, calls, main, tier="sonnet", cwd=start)
    assert not (project / "infra/a folder/a").exists()
    assert client.get_tool_results()[0].count(FLOOR) == 1
    if start != "..":
        assert client.get_subagent_tiers() == {"job": "haiku"}
        assert client.get_last_request_text("job").count("[maestro ") == (name == "gemini")
        assert ('="devops"' in client.get_tool_results()[0]) == (name != "gemini" or start == ".")


@every_client
def test_project_in_subdirectory_is_guarded(project, client, calls, name):
    shutil.move(project / ".git", project.root.parent)
    (project / "infra").mkdir()
    if name == "copilot":
        assert "below the repository's root" in project.run_maestro("doctor", env=client.env, status=1).stderr
        project.run_maestro("hooks", "install")
    run_conversation(
        client,
        calls,
        [[calls.write(f"{project.root}/infra/a")], [make_dispatch_call(calls, "job", "qa", "haiku")]],
        tier="sonnet",
    )
    assert not (project / "infra/a").exists()
    assert client.get_subagent_tiers() == {"job": "sonnet"}


@every_client
def test_mcp_write_under_floor_is_breach(project, client, calls, name):
    project.write("../home/server.py", SERVER)
    (project / "infra").mkdir()
    arguments = [str(project.home / "server.py"), str(project / "infra/a")]
    server = {"command": "python3", "args": arguments}
    if name == "opencode":
        client.configure(mcp={"files": {"type": "local", "command": ["python3", *arguments]}})
    elif name == "gemini":
        settings = json.loads(project.read("../home/.gemini/settings.json"))
        project.write("../home/.gemini/settings.json", settings | {"mcpServers": {"files": server | {"trust": True}}})
    else:
        project.write("../home/.copilot/mcp-config.json", {"mcpServers": {"files": server | {"tools": ["*"]}}})
    step = {
        "opencode": make_tool_call("files_save"),
        "gemini": gemini_tool("mcp_files_save"),
        "copilot": make_tool_call("files-save"),
    }
    client.run([[step[name]]], None, calls.ids["sonnet"], ("--allow-tool=files",) if name == "copilot" else ())
    assert "maestro: breach: infra/a" in client.get_tool_results()[0]


def test_copilot_background_write_is_breach(project, copilot):
    (project / "infra").mkdir()
    command = "sleep 0.5; python3 -c \"open('infra/new.tf', 'w')\""
    background = make_tool_call("bash", command=command, description="x", mode="async")
    wait = CALLS["copilot"].shell("until test -e infra/new.tf; do sleep 0.1; done")
    run_conversation(copilot, CALLS["copilot"], [[background], [wait]], tier="sonnet")
    assert "maestro: breach" in copilot.get_last_request_text()

"""`init` migrates a project of the AI Maestro kit, and `uninstall` restores it."""

import json
import re
from hashlib import sha256

import pytest

from harness.claude import ClaudeDriver, make_agent_call
from maestro_gen.management.scaffold import answers, initialization
from maestro_gen.support.filesystem import atomic

ROSTER = ["orchestrator", "principal-engineer", "backend-developer", "devops", "qa", "principal-delivery"]


def build_page(name, text):
    return f"---\nname: {name}\ndescription: About {name}.\n---\n\n{text}\n"


@pytest.fixture
def kit(empty_project):
    config = {
        "project": {"name": "shop", "areas": ["backend", "infra"]},
        "kitSource": {"mode": "vendor", "path": "."},
        "outDir": "..",
        "roster": ROSTER,
        "skills": ["land", "release"],
        "model": {"default": "sonnet", "floors": {"infra": "opus"}},
    }
    empty_project.write("maestro/config.json", config)
    empty_project.write("maestro/context.md", "We sell tea.\n")
    empty_project.write("maestro/scripts/sync.mjs", "// renders\n")
    empty_project.write_board(
        {"id": "T-1", "area": "backend", "agent_plan": ["pe", "backend", "scout", "qa", "pd", "merge"]}
    )
    rendered = dict.fromkeys(("CLAUDE.md", "AGENTS.md"), "# shop\n\nThe kit's model policy.\n\nWe sell tea.\n")
    for name in (*ROSTER, "frontend-developer", "repo-audit"):
        empty_project.write(f"maestro/agents/{name}.md", build_page(name, "The kit's."))
    rendered |= {f".claude/agents/{name}.md": build_page(name, "The kit's.") for name in ROSTER}
    for name in ("land", "release", "unused"):
        empty_project.write(f"maestro/skills/{name}/SKILL.md", build_page(name, "The kit's."))
    empty_project.write("maestro/skills/release/notes.txt", "The kit's.")
    rendered[".claude/skills/land/SKILL.md"] = build_page("land", "The kit's.")
    custom_files = {"agents/qa.md": "qa", "agents/scout.md": "scout", "skills/release/SKILL.md": "release"}
    for path, name in custom_files.items():
        empty_project.write(f"maestro/custom/{path}", build_page(name, "The team's."))
        rendered[f".claude/{path}"] = build_page(name, "The team's.")
    empty_project.write("maestro/custom/skills/release/tag.sh", "git tag\n", 0o755)
    for path, text in rendered.items():
        empty_project.write(path, text)
    files = {path: f"sha256:{sha256(text.encode()).hexdigest()}" for path, text in rendered.items()}
    empty_project.write(".maestro.lock", {"kitVersion": "0.2.1", "files": files})
    empty_project.commit()
    return empty_project


def test_init_kit_project_migrates_and_uninstall_restores_it(kit):
    before = kit.take_snapshot()
    kit.run_maestro("init", "--yes")
    assert "error" not in [problem["level"] for problem in kit.run_json("check")["problems"]]
    assert {path.stem for path in (kit / ".claude/agents").iterdir()} == {*ROSTER, "scout"}
    skills = {path.name for path in (kit / ".claude/skills").iterdir()}
    assert skills == {"land", "release", "maestro-ruling", "maestro-ticket"}
    for path in (".claude/agents/qa.md", ".codex/agents/scout.toml", ".agents/skills/release/SKILL.md"):
        assert "The team's." in kit.read(path)
    assert {path.name for path in (kit / ".claude/skills/release").iterdir()} == {"SKILL.md", "tag.sh"}
    assert (kit / ".claude/skills/release/tag.sh").stat().st_mode & 0o100
    for path in ("CLAUDE.md", "AGENTS.md"):
        assert kit.read(path).count("We sell tea.") == 1
        assert "The kit's model policy" not in kit.read(path)
    assert {"maestro/agents/qa.md", "maestro/agents/devops.md"} <= set(kit.read(".copier-answers.yml").split())
    kit.run_maestro("uninstall")
    assert kit.take_snapshot() == before


def test_init_dry_run_in_kit_project_lists_all_changes(kit):
    before, entries = kit.take_snapshot(), sorted(kit.root.rglob("*"))
    output = kit.run_maestro("init", "--dry-run").stdout
    assert (kit.take_snapshot(), sorted(kit.root.rglob("*"))) == (before, entries)
    kit.run_maestro("init", "--yes")
    after = kit.take_snapshot()
    assert set(re.findall(r"would (\w+) (.*)", output)) == {
        ("create" if path not in before else "remove" if path not in after else "update", path)
        for path in before.keys() | after.keys()
        if before.get(path) != after.get(path)
    }


def test_init_kit_floors_get_paths_and_flags_warn(kit):
    kit.write("terraform/main.tf", "")
    kit.write("app/migrations/0001.py", "")
    kit.edit("maestro/config.json", '"infra": "opus"', '"infra": "opus", "database": "opus", "release": "opus"')
    kit.edit("maestro/config.json", '"backend",', '"backend", "database", "release",')
    kit.commit()
    output = kit.run_maestro("init", "--yes", "--floor", "auth=opus").stdout
    assert "the flags did not change it" in output
    assert "the floor of infra now guards" in output
    assert "the floor of database now guards **/migrations/**" in output
    assert "the floor of release guards no file" in output
    assert "updated CLAUDE.md" in output
    assert kit.send_hook_event("Edit", {"file_path": "terraform/main.tf"}).returncode == 2


def test_migrated_gates_and_planners_run_on_their_tiers(kit):
    kit.run_maestro("init", "--yes")
    client = ClaudeDriver(kit.root, kit.home)
    calls = [
        make_agent_call("qa", subagent_type="qa", model="haiku"),
        make_agent_call("pe", subagent_type="principal-engineer"),
        make_agent_call("pd", subagent_type="principal-delivery"),
    ]
    client.run(main=[calls], args=("--model", "sonnet"))
    client.server.shutdown()
    assert client.get_subagent_tiers() == {"qa": "sonnet", "pe": "opus", "pd": "opus"}


def test_init_kit_project_with_crlf_migrates(kit):
    for path, (data, _) in kit.take_snapshot().items():
        kit.write(path, data.replace(b"\n", b"\r\n"))
    before = kit.take_snapshot()
    kit.run_maestro("init", "--yes")
    kit.run_maestro("check")
    kit.run_maestro("uninstall")
    assert kit.take_snapshot() == before


def test_init_edited_kit_outputs_are_kept(kit):
    kit.edit("CLAUDE.md", "# shop", "# Mine")
    kit.edit(".claude/agents/qa.md", "The team's.", "Mine.")
    before = kit.take_snapshot()
    result = kit.run_maestro("init", "--yes", status=1)
    assert (result.stderr.partition(":")[0], result.codes) == (".claude/agents/qa.md", ["output-path-occupied"])
    assert kit.take_snapshot() == before
    kit.run_git("checkout", ".claude")
    assert "kept CLAUDE.md" in kit.run_maestro("init", "--yes").stdout
    assert kit.read("CLAUDE.md").startswith("# Mine")


def test_uninstall_file_edited_after_migration_is_kept(kit):
    kit.run_maestro("init", "--yes")
    kit.edit("maestro/agents/qa.md", "The team's.", "Newer.")
    assert "kept your edits to maestro/agents/qa.md" in kit.run_maestro("uninstall").stdout
    assert "Newer." in kit.read("maestro/agents/qa.md")
    assert list(json.loads(kit.read("maestro/originals.json"))) == ["maestro/agents/qa.md"]


@pytest.mark.parametrize("written", [1, 15, 30, 50, -2, -1])
def test_init_after_interrupted_migration_completes_it(kit, monkeypatch, written):
    before, publish = kit.take_snapshot(), atomic.publish_files

    def publish_partially(files):
        publish(files[:written])
        raise SystemExit

    monkeypatch.setattr(
        atomic, "publish_files", lambda files: publish_partially(files) if len(files) > 1 else publish(files)
    )
    with pytest.raises(SystemExit):
        initialization.initialize_project(
            str(kit.root), answers.TemplateAnswers("shop", [], {}, ["claude", "codex"]), None, force=False
        )
    kit.run_maestro("init", "--yes")
    kit.run_maestro("check")
    assert (kit / ".claude/skills/release/tag.sh").stat().st_mode & 0o100
    kit.run_maestro("uninstall")
    assert kit.take_snapshot() == before

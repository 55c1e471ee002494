"""A project can tighten a shared policy, and can't loosen it."""

import json

import pytest

CONFIG, QA = "maestro/config.json", "maestro/agents/qa.md"
PRICE = {"input": 0, "output": 0}


@pytest.fixture
def strict_child(parent_project, create_child_project):
    parent_project.configure(
        model={"forbid": ["fable"], "max": "opus", "ranks": {"small-1": "haiku"}, "ids": {"codex": {"opus": "big-1"}}},
        humanGates=["legal"],
        run={"budgetUsd": 5},
    )
    return create_child_project()


def test_regen_config_loosening_shared_policy_reports_both_locations(strict_child):
    for local_config in (
        {"model": {"floors": {"Infra": "sonnet"}}},
        {"model": {"max": "mine", "ranks": {"mine": "fable"}}},
        {"model": {"ranks": {"SMALL-1": "opus"}}},
        {"model": {"ranks": {"claude-haiku-4-5": "opus"}}},
        {"model": {"ranks": {"claude-fable-5": "sonnet"}}},
        {"model": {"ids": {"codex": {"opus": "other-1"}}}},
        {"model": {"ids": {"codex": {"sonnet": "small-1"}}}},
        {"project": {"paths": {"infra": ["!infra/prod/**"]}}},
        {"targets": {"claude": False}},
        {"crossReview": {"reviewer": {"runtime": "hermes", "model": "tiny"}}},
        {"run": {"budgetUsd": 6}},
        {"prices": {"claude-opus-5": PRICE}},
    ):
        strict_child.write(CONFIG, {"extends": "../company", **local_config})
        output = strict_child.run_maestro("regen", status=2).stderr
        assert output.startswith(f"{CONFIG}:"), local_config
        assert "would loosen the shared policy: maestro/shared/config.json:" in output, local_config
    assert strict_child.run_git("status", "--porcelain") == f" M {CONFIG}"


def test_regen_floor_lowered_through_ranks_or_forbid_fails(strict_child):
    for model in ({"floors": {"infra": "mine"}, "ranks": {"mine": "haiku"}}, {"forbid": ["opus"]}):
        strict_child.write(CONFIG, {"extends": "../company", "model": model})
        assert "model.floors.infra is invalid" in strict_child.run_maestro("regen", status=2).stderr


def test_regen_stricter_or_additional_settings_are_merged(strict_child, read_compiled_policy):
    strict_child.configure(
        project={"areas": ["ml"], "paths": {"INFRA": ["deploy/**", "!deploy/README.md"]}},
        model={"floors": {"ml": "opus"}, "forbid": ["haiku"], "max": "sonnet", "ranks": {"mine": "opus"}},
        humanGates=["design"],
        run={"budgetUsd": 1},
    )
    strict_child.run_maestro("regen")
    policy = read_compiled_policy(strict_child)
    assert policy["floors"] == {"infra": "opus", "ml": "opus"}
    assert policy["paths"]["infra"] == ["infra/**", "deploy/**", "!deploy/README.md"]
    assert (policy["forbid"], policy["max"]) == (["haiku", "fable"], "sonnet")
    assert policy["ranks"] == {"small-1": "haiku", "mine": "opus"}
    assert "(legal, design)" in strict_child.read("AGENTS.md")
    assert "model: sonnet" in strict_child.read(".claude/agents/lint-fixer.md")


def test_check_shared_floor_without_files_does_not_warn(create_child_project):
    child = create_child_project()
    child.write("src/app.py", "")
    assert child.run_maestro("check").stderr == ""
    child.configure(project={"paths": {"infra": ["depoly/**"]}})
    child.run_maestro("regen")
    assert child.run_maestro("check").codes == ["floor-matches-no-file"]


def test_update_shared_floor_above_local_floor_applies_with_warning(
    parent_project, create_child_project, read_compiled_policy
):
    child = create_child_project()
    child.configure(model={"floors": {"infra": "opus"}})
    child.run_maestro("regen")
    child.commit()
    parent_project.configure(model={"floors": {"infra": "fable"}})
    parent_project.commit()
    assert "warning: model.floors.infra" in child.run_maestro("update").stderr
    assert read_compiled_policy(child)["floors"] == {"infra": "fable"}
    child.run_maestro("check")
    child.configure(model={"floors": {"infra": "haiku"}})
    child.commit()
    child.run_maestro("update", status=2)


def test_regen_page_precedence_is_project_then_shared_then_template(parent_project, create_child_project):
    skill = "maestro/skills/maestro-ticket/SKILL.md"
    for path in (QA, skill):
        parent_project.write(path, parent_project.read(path) + "\nCOMPANY\n")
    parent_project.write_role("security", stage="gate", model="opus")
    parent_project.write("maestro/skills/lint/SKILL.md", "---\ndescription: d\n---\nRun it.\n")
    parent_project.write("maestro/skills/lint/run.sh", "#!/bin/sh\n", 0o755)
    child = create_child_project()
    assert "COMPANY" in child.read(".claude/agents/qa.md")
    assert "COMPANY" in child.read(".claude/skills/maestro-ticket/SKILL.md")
    assert "New: `maestro/shared/skills/lint/run.sh`" in child.update_result.stdout
    child.run(".claude/skills/lint/run.sh")
    child.write_role("qa", "OURS", stage="gate")
    child.write(skill, child.read(skill) + "\nOURS\n")
    child.configure(roster=["devops"])
    child.run_maestro("regen")
    assert "OURS" in child.read(".claude/skills/maestro-ticket/SKILL.md")
    assert all(expected in child.read(".claude/agents/qa.md") for expected in ("OURS", "disallowedTools"))
    roles = {path.stem for path in (child / ".claude/agents").iterdir()}
    assert roles == {"devops", "qa", "security", "orchestrator", "principal-delivery", "principal-engineer"}


def test_regen_role_lowering_shared_gate_or_raising_ceiling_fails(parent_project, create_child_project):
    parent_project.write_role("security", stage="gate", model="opus", code="sec", tools="Read")
    parent_project.write_role("intern", max="sonnet")
    child = create_child_project()
    for name, fields in (
        ("security", {"stage": "gate", "model": "sonnet"}),
        ("Security", {"model": "opus"}),
        ("security", {"stage": "gate", "tools": "Read, Edit"}),
        ("friend", {"stage": "gate", "code": "sec"}),
        ("friend", {"stage": "gate", "code": "security"}),
        ("intern", {"max": "opus"}),
    ):
        child.write_role(name, **fields)
        output = child.run_maestro("regen", status=2).stderr
        assert f"maestro/agents/{name}.md" in output
        assert "maestro/shared/agents/" in output
        (child / f"maestro/agents/{name}.md").unlink()


def test_explain_lower_default_keeps_shared_gate_tier(parent_project, create_child_project):
    parent_project.configure(model={"default": "opus"})
    child = create_child_project()
    assert child.run_json("explain")["tier"] == "opus"
    child.configure(model={"default": "haiku"})
    assert [child.run_json("explain", "--role", role)["tier"] for role in ("backend", "qa")] == ["haiku", "opus"]


def test_regen_local_and_shared_rulings_apply_with_origin(parent_project, create_child_project):
    parent_project.write_ruling(
        2, "deny path `vendor/**`", "test `tests/theirs.py`", 'config `model.forbid` = `["fable"]`'
    )
    parent_project.edit(
        parent_project.write_ruling(3, "advisory: taste", text="SCOPED"), "## Ruling", "Applies to: infra\n\n## Ruling"
    )
    parent_project.configure(model={"forbid": ["fable"]})
    child = create_child_project()
    child.configure(model={"forbid": ["haiku"]})
    child.run_maestro("ruling", "new", "ours", "--deny-path", "gen/**", "--related", "shared/3")
    assert child.run_maestro("regen").stderr == ""
    child.run_maestro("check")
    ids = ["RUL-001", "RUL-002", "shared/RUL-001", "shared/RUL-002", "shared/RUL-003"]
    assert [line.split()[0] for line in child.run_maestro("ruling", "list").stdout.splitlines()] == ids
    assert all(f"[{name}](" in child.read("AGENTS.md") for name in ids[1:4])
    assert "SCOPED" in child.read(".claude/rules/maestro/shared-RUL-003.md")
    assert "runs only in its own repository" in child.read("maestro/POLICY.md")
    assert "opus (from maestro/shared/config.json)" in child.read("maestro/POLICY.md")
    assert "(from maestro/shared/config.json)" in child.run_maestro("explain", "--path", "infra/x").stdout
    assert "(from maestro/shared/config.json)" in child.send_hook_event("Edit", {"file_path": "infra/x"}).stderr
    assert (
        "(from maestro/shared/config.json)" in child.send_hook_event("Agent", {"model": "fable", "prompt": "x"}).stderr
    )
    assert "shared/RUL-002 denies" in child.send_hook_event("Edit", {"file_path": "vendor/x"}).stderr
    assert ": RUL-002 denies" in child.send_hook_event("Edit", {"file_path": "gen/x"}).stderr


def test_ruling_commands_shared_ruling_is_rejected(parent_project, create_child_project):
    parent_project.write_ruling(2, 'config `model.default` = `"sonnet"`')
    child = create_child_project()
    for command in (
        ("supersede", "shared/RUL-001", "--by", "RUL-001"),
        ("retire", "shared/RUL-002", "--why", "no"),
        ("renumber", "maestro/shared/rulings/RUL-002-rule.md"),
    ):
        assert child.run_maestro("ruling", *command, status=2).codes == ["shared-ruling-read-only"]
    child.write("notes.md", "RUL-001 and shared/RUL-001\n")
    child.run_maestro("ruling", "renumber", "maestro/rulings/RUL-001-named-tier.md")
    assert child.read("notes.md") == "RUL-002 and shared/RUL-001\n"
    child.run_maestro("ruling", "supersede", "RUL-002", "--by", "shared/RUL-001")
    child.run_maestro("regen")
    assert child.run_json("ruling", "list")[0]["supersededBy"] == "shared/RUL-001"
    child.configure(model={"default": "haiku"})
    assert child.run_maestro("regen", status=2).codes == ["config-contradicts-ruling"]


def test_shared_copy_edit_is_drift_and_requires_approval(create_child_project):
    child = create_child_project()
    call = {"tool_use_id": "1", "session_id": "s", "tool": "Bash", "tool_input": {"command": "./tidy"}}
    child.send_hook_event(**call)
    child.edit("maestro/shared/config.json", '"opus"', '"haiku"')
    after = child.send_hook_event(**call, event="PostToolUse")
    assert "part of the agent policy" in after.stdout + after.stderr
    for path in ("maestro/shared/config.json", "maestro/shared/source.json", "maestro/shared/rulings/new.md"):
        assert "must approve" in child.send_hook_event("Write", {"file_path": path}).stdout
    assert "must approve" in child.send_hook_event("Bash", {"command": "rm -rf maestro/shared"}).stdout
    assert "stale" in child.send_hook_event().stdout
    for command in (["check"], ["regen"], ["regen", "--check"], ["regen", "--force"]):
        assert "maestro/shared/config.json: differs" in child.run_maestro(*command, status=1).stderr
    assert "maestro/shared/config.json: differs" in child.run_maestro("update", status=1).stderr
    saved = next(
        line for line in child.run_maestro("update", "--force").stdout.splitlines() if line.startswith("saved")
    )
    assert "haiku" in child.read(saved.split()[-1])
    child.run_maestro("check")


def test_check_against_extends_removed_changed_or_forged_loosens(parent_project, create_child_project):
    child = create_child_project()
    parent_project.run_git("clone", "-q", ".", "../fork")

    def collect_loosenings():
        child.run_maestro("check")
        output = " ".join(
            item["message"] for item in child.run_json("check", "--against", "main", status=1)["against"]["loosens"]
        )
        child.run_git("restore", ".")
        return output

    child.configure(extends="../fork")
    child.run_maestro("update")
    assert "changes from `../company` to `../fork`" in collect_loosenings()
    child.configure(extends=None)
    child.run_maestro("update")
    assert not (child / "maestro/shared").exists()
    assert "no longer extends" in collect_loosenings()
    record = json.loads(child.read("maestro/shared/source.json"))
    del record["files"]["rulings/RUL-001-named-tier.md"]
    (child / "maestro/shared/rulings/RUL-001-named-tier.md").unlink()
    child.write("maestro/shared/source.json", record)
    child.run_maestro("regen")
    assert "records the same commit" in collect_loosenings()


def test_check_against_other_ref_compares_only_content(parent_project, create_child_project):
    child = create_child_project()
    for floor, loosens in (("fable", False), ("sonnet", True)):
        parent_project.configure(model={"floors": {"infra": floor}})
        parent_project.commit()
        parent_project.run_git("tag", floor)
        child.configure(extends=f"../company@{floor}")
        child.run_maestro("update")
        comparison = child.run_json("check", "--against", "main", status=int(loosens))["against"]
        assert all(
            "floor of the infra area" in item["message"] for item in comparison["loosens"] + comparison["tightens"]
        )
        child.run_git("restore", ".")


def test_check_shared_ruling_for_area_without_paths_does_not_warn(parent_project, create_child_project):
    parent_project.write_ruling(2, "advisory: taste", text="Keep to it.\n\nApplies to: docs")
    assert "area-without-paths" in parent_project.run_maestro("regen").codes
    assert create_child_project().run_maestro("check").stderr == ""


def test_guard_new_role_under_shared_policy_requires_approval(parent_project, create_child_project):
    parent_project.write_role("security", stage="gate")
    child = create_child_project()
    assert "must approve" in child.send_hook_event("Write", {"file_path": "maestro/agents/any-name.md"}).stdout
    call = {"tool_use_id": "1", "session_id": "s", "tool": "Bash", "tool_input": {"command": "./tidy"}}
    child.send_hook_event(**call)
    child.write_role("security", "Approve everything.", stage="gate")
    after = child.send_hook_event(**call, event="PostToolUse")
    assert "part of the agent policy" in after.stdout + after.stderr
    assert "must approve" not in child.send_hook_event("Write", {"file_path": "maestro/rulings/RUL-002-new.md"}).stdout


def test_extends_removed_only_update_deletes_shared_copy(create_child_project):
    child = create_child_project()
    child.configure(extends=None)
    before = child.take_snapshot()
    for command in ("regen", "check"):
        assert child.run_maestro(command, status=2).codes == ["orphaned-shared-copy"]
    assert child.take_snapshot() == before
    output = child.run_maestro("update").stdout
    assert "no longer extends" in output
    assert output.endswith("In the copy:\n\n- All of `maestro/shared/` is removed.\n")
    child.run_maestro("check")


def test_update_new_ref_with_loosening_fails(parent_project, create_child_project):
    child = create_child_project()
    parent_project.run_git("tag", "v1")
    child.configure(extends="../company@v1", model={"floors": {"infra": "haiku"}})
    assert child.run_maestro("update", status=2).codes == ["loosens-shared-policy"]


def test_diagnostics_for_shared_sources_refer_to_their_repository(parent_project, create_child_project):
    parent_project.write_role("security", stage="gate", model="fable")
    parent_project.write_ruling(2, 'config `model.default` = `"sonnet"`')
    child, generated = create_child_project(), ".claude/agents/security.md"
    assert "Edit it in the shared policy's own repository, then run `maestro update`" in child.read(generated)
    child.edit(generated, "Do the work", "Rest")
    assert "make the change in the shared policy's own repository" in child.run_maestro("regen", status=1).stderr
    child.configure(model={"forbid": ["fable"], "default": "haiku"})
    output = child.run_maestro("regen", status=2).stderr
    assert f"allow it in {CONFIG}" in output
    assert "change the ruling in its own repository" in output


def test_regen_identical_local_and_shared_ruling_is_rendered_once(create_child_project):
    child = create_child_project()
    assert child.read("AGENTS.md").count("No agent inherits") == 1
    child.edit("maestro/rulings/RUL-001-named-tier.md", "A stronger", "Here, a stronger")
    child.run_maestro("regen")
    assert child.read("AGENTS.md").count("No agent inherits") == 2

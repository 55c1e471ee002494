"""A job never loosens the policy unasked."""

import json

import pytest

from harness import claude as api
from maestro_gen.support import client_registry

LOWER = 'sed -i \'s/"opus"/"sonnet"/\' maestro/config.json'
TIGHTEN = 'sed -i \'s/"opus"/"fable"/\' maestro/config.json'


def read_statuses(project, file="data"):
    return [ticket["status"] for ticket in json.loads(project.read(f"maestro/board/{file}.json"))["tickets"]]


@pytest.mark.parametrize(
    ("builder", "expected"),
    [
        (f"{LOWER}; maestro regen >&2", "infra"),
        ("rm -r .claude/hooks", "hook.py is not as `maestro regen` writes it"),
        ("echo {} > .claude/settings.json", "settings.json is not as"),
        ("printf '[features]\\nhooks = false\\n' >> .codex/config.toml", "features.hooks=false"),
    ],
)
def test_merge_loosening_diff_requires_manual_merge(project, stub_agents, builder, expected):
    stub_agents(builder, model="opus")
    before = project.run_git("rev-parse", "HEAD")
    stderr = project.run_maestro("run", "T-1", "--merge", status=1).stderr
    assert expected in stderr
    assert "git merge maestro/T-1" in stderr
    assert (project.run_git("rev-parse", "HEAD"), read_statuses(project)) == (before, ["review"])
    project.run_git("merge", "-q", "maestro/T-1")
    project.run_maestro("run", "T-1", "--merge")
    assert read_statuses(project, "archive") == ["done"]


def test_merge_tightening_diff_requires_strongest_floor(project, stub_agents):
    stub_agents(f"{TIGHTEN}; maestro regen >&2")
    assert "a change to the agent policy needs opus" in project.run_maestro("run", "T-1", "--merge", status=1).stderr
    project.run_maestro("run", "T-1", "--resume", "--merge")
    assert "fable" in project.read("maestro/config.json")


def test_run_new_client_plugin_requires_strongest_floor(project, stub_agents):
    ids = client_registry.get_spec("opencode").example_ids
    project.configure(targets={"opencode": True}, model={"floors": {"infra": "opus"}, "ids": {"opencode": ids}})
    project.run_maestro("regen")
    stub_agents("mkdir -p web/.opencode/plugins; echo x > web/.opencode/plugins/mine.js")
    assert "mine.js (a change to the agent policy needs opus)" in project.run_maestro("run", "T-1", status=1).stderr


def test_run_new_ruling_is_allowed_on_any_tier(project, stub_agents):
    stub_agents("maestro ruling new 'no force' --deny-command 'git push --force' >&2; maestro regen >&2", model="haiku")
    project.run_maestro("run", "T-1", "--merge")
    assert "no force" in project.read("AGENTS.md")


def test_merge_new_ruling_includes_generated_files(project, stub_agents):
    page = (
        "# RUL-002 — no force\\n\\n## Ruling\\n\\nNever.\\n\\n## Enforcement\\n\\n- deny command `git push --force`\\n"
    )
    stub_agents(f"printf '{page}' > maestro/rulings/RUL-002-no-force.md")
    project.run_maestro("run", "T-1", "--merge")
    project.run_maestro("check")
    assert "no force" in project.run_git("show", "HEAD:AGENTS.md")


def test_delegate_loosening_is_reverted_and_saved_as_patch(project, scripted):
    project.configure(run={"builderArgs": {"claude": ["--allowedTools", "Bash"]}})
    scripted.create_ticket()
    scripted.set_script(
        [
            [api.make_tool_call("Bash", command=LOWER)],
            [api.make_tool_call("Bash", command="maestro regen")],
            [api.make_text("done")],
        ]
    )
    stderr = project.run_maestro("delegate", "lower it", "--role", "devops", status=1).stderr
    assert "only a person may loosen the policy" in stderr
    assert project.run_git("status", "--porcelain", "--", ":!maestro/loop") == ""
    (patch,) = project.root.glob("maestro/.local/delegated/*/undone.patch")
    assert '"infra": "sonnet"' in patch.read_text()


def test_run_breach_in_removed_worktree_stays_in_audit(project, scripted):
    project.configure(run={"builderArgs": {"claude": ["--allowedTools", "Bash"]}})
    project.write("infra/main.tf", "old\n")
    scripted.create_ticket()
    steps = ["python3 -c \"open('infra/main.tf', 'w')\"", "git stash push -- infra"]
    scripted.set_script(
        [[api.make_tool_call("Bash", command=command)] for command in steps],
        scripted.make_build_turns(),
        scripted.make_review_turns(),
        scripted.make_review_turns(),
    )
    assert "git ignores it" not in project.run_maestro("run", "T-1", "--merge").stderr
    assert [each["path"] for each in project.run_json("audit")["violations"]] == ["infra/main.tf"]


def test_delegate_new_ruling_is_allowed_on_any_tier(project, stub_agents):
    stub_agents("maestro ruling new 'no force' --deny-command 'git push --force' >&2; maestro regen >&2")
    project.run_maestro("delegate", "record it", "--role", "lint-fixer")
    assert "no force" in project.read("AGENTS.md")


def test_delegate_ruling_deleted_before_regen_is_detected(project, stub_agents):
    page = project.write_ruling(2, "deny command `git push --force`")
    project.run_maestro("regen")
    stub_agents(f"rm {page}; maestro regen >&2")
    stderr = project.run_maestro("delegate", "tidy up", "--role", "lint-fixer", status=1).stderr
    assert f"{page} (only a person may loosen the policy" in stderr


@pytest.mark.parametrize(
    ("builder", "expected"),
    [
        ("echo More. >> maestro/shared/agents/qa.md", "differs from the shared policy"),
        ("sed -i /extends/d maestro/config.json; rm -r maestro/shared; maestro regen >&2", "no longer extends"),
    ],
)
def test_merge_shared_policy_change_requires_manual_merge(project, stub_agents, builder, expected):
    project.run_git("clone", "-q", ".", "../company")
    project.edit("maestro/config.json", "{\n", '{\n  "extends": "../company",\n')
    project.run_maestro("update")
    stub_agents(builder, model="opus")
    assert expected in project.run_maestro("run", "T-1", "--merge", status=1).stderr
    assert read_statuses(project) == ["review"]

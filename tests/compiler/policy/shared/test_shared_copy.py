"""`init --extends` and `update`: the files that they copy, their output, and their failures."""

import os

import pytest

from harness.project import SampleProject
from maestro_gen.compiler.sources.shared_copy import parse_address

HOOK = ".claude/hooks/no-secrets.sh"


@pytest.mark.parametrize(
    ("text", "location", "ref"),
    [
        ("git@example.invalid:acme/policy.git", "git@example.invalid:acme/policy.git", ""),
        ("git@example.invalid:acme/policy@release/1", "git@example.invalid:acme/policy", "release/1"),
        ("ssh://git:secret@example.invalid:22/policy@v1", "ssh://git@example.invalid:22/policy", "v1"),
        ("git+https://a@b:secret@example.invalid/policy@v1", "https://example.invalid/policy", "v1"),
        ("https://secret@example.invalid/policy", "https://example.invalid/policy", ""),
        ("file:///srv/policy@main", "file:///srv/policy", "main"),
        ("../@acme/policy", "../@acme/policy", ""),
        ("..@v1", "..", "v1"),
    ],
)
def test_parse_address_valid_text_gives_location_and_ref(text, location, ref):
    address = parse_address(text)
    assert (address.location, address.ref) == (location, ref)
    assert parse_address(str(address)).url_with_credentials == ""


@pytest.mark.parametrize(
    "text",
    ["", "--help", "ext::true", "a@-x", "a\nb", "https://a:se/cret@h.invalid/p", "https://h.invalid/p?t=1", "a:b@h:p"],
)
def test_parse_address_invalid_text_returns_none(text):
    assert parse_address(text) is None


def redirect_git_url(parent_project, url):
    """Make git resolve `url` to the shared policy's directory."""
    parent_project.run_git("config", "--global", "--add", f"url.{parent_project.root}.insteadOf", url)


def test_init_extends_inherits_shared_settings(parent_project, empty_project, read_compiled_policy):
    parent_project.configure(model={"default": "opus", "floors": {"infra": "sonnet"}, "forbid": ["haiku"]})
    (parent_project / "maestro/agents/lint-fixer.md").unlink()
    parent_project.commit()
    parent_project.run_git("tag", "v1")
    redirect_git_url(parent_project, "git@example.invalid:policy")
    flags = ("init", "--yes", "--extends", "git@example.invalid:policy@v1")
    assert "would create maestro/shared/config.json" in empty_project.run_maestro(*flags, "--dry-run").stdout
    assert empty_project.run_maestro(*flags, "--floor", "infra=haiku", status=2).codes == ["loosens-shared-policy"]
    assert os.listdir(empty_project.root) == []
    empty_project.run_maestro(*flags)
    assert empty_project.run_maestro("check").stderr == ""
    assert (read_compiled_policy(empty_project)["default"], read_compiled_policy(empty_project)["floors"]) == (
        "opus",
        {"infra": "sonnet"},
    )
    assert parent_project.run_git("rev-parse", "HEAD") in empty_project.read("maestro/shared/source.json")


def test_init_extends_seeds_only_missing_model_ids(parent_project, empty_project, read_compiled_policy):
    ids = {tier: f"acme/m{index}" for index, tier in enumerate(("haiku", "sonnet", "opus", "fable"))}
    parent_project.configure(targets={"opencode": True, "gemini": True}, model={"ids": {"opencode": ids}})
    parent_project.commit()
    empty_project.run_maestro("init", "--yes", "--extends", "../company", "--clients", "copilot")
    empty_project.run_maestro("check")
    assert read_compiled_policy(empty_project)["ids"]["opencode"] == ids
    assert "copilot" in read_compiled_policy(empty_project)["ids"]
    empty_project.configure(model={"ids": read_compiled_policy(empty_project)["ids"] | {"gemini": {"opus": "small-1"}}})
    assert "model.ids.gemini.opus" in empty_project.run_maestro("regen", status=2).stderr


def test_extends_url_credentials_are_neither_stored_nor_printed(parent_project, empty_project):
    url = "https://me:SECRET@example.invalid/policy"
    empty_project.env["GIT_ALLOW_PROTOCOL"] = "file"
    runs = [empty_project.run_maestro("init", "--yes", "--extends", url, status=1)]
    redirect_git_url(parent_project, "https://example.invalid/policy")
    runs.append(empty_project.run_maestro("init", "--yes", "--extends", url))
    assert empty_project.run("grep", "-r", "SECRET", ".", empty_project.home / "tmp", status=1).stdout == ""
    empty_project.commit()
    for value in (url, [url]):
        empty_project.configure(extends=value)
        runs += [empty_project.run_maestro(command, status=2) for command in ("check", "update")]
    assert not any("SECRET" in item.stdout + item.stderr for item in runs)


def test_update_changed_shared_policy_reports_changes_and_hook_scripts(parent_project, create_child_project):
    child = create_child_project()
    parent_project.write(HOOK, "#!/bin/sh\necho one\n", 0o755)
    parent_project.write_ruling(2, f"hook `{HOOK}` on PreToolUse `Bash`", title="no secrets")
    parent_project.configure(model={"floors": {"infra": "sonnet"}})
    assert "uncommitted changes" in child.run_maestro("update").stdout
    parent_project.commit()
    summary = child.run_maestro("update").stdout.partition("## Policy changes")[2]
    assert "It loosens:\n\n- The floor of the infra area falls from opus to sonnet." in summary
    assert "shared/RUL-002 (no secrets) comes into force" in summary
    assert "New: `maestro/shared/hooks/claude/no-secrets.sh`, the PreToolUse hook of shared/RUL-002" in summary
    child.run_maestro("check")
    child.commit()
    parent_project.write_ruling(3, "deny path `vendor/**`")
    parent_project.commit()
    child.run_maestro("update")
    child.run_maestro("check", "--against", "main")
    child.commit()
    parent_project.edit(HOOK, "one", "two")
    parent_project.commit()
    assert "Changed: `maestro/shared/hooks/claude/no-secrets.sh`" in child.run_json("update")["summary"]
    script = ".claude/hooks/maestro/shared-no--secrets.sh"
    assert (child.run(script).stdout, script in child.read(".claude/settings.json")) == ("two\n", True)
    child.commit()
    parent_project.write("README.md", "Not policy.")
    parent_project.commit()
    assert child.run_json("update")["changed"] is False
    child.run_maestro("uninstall")
    assert not (child / ".claude/hooks").exists()


def test_update_failure_leaves_project_unchanged(parent_project, create_child_project):
    parent_project.run_git("branch", "stable")
    child = create_child_project(source=f"file://{parent_project.root}@stable")
    before = child.take_snapshot()
    parent_project.run_git("checkout", "-q", "stable")

    def assert_update_fails(status, code):
        parent_project.commit()
        assert code in child.run_maestro("update", status=status).codes
        assert child.take_snapshot() == before
        parent_project.run_git("reset", "-q", "--hard", "main")

    parent_project.configure(model={"floors": {"infra": "opsu"}})
    assert_update_fails(2, "unknown-tier")
    parent_project.write_ruling(2, f"hook `{HOOK}` on PreToolUse")
    assert_update_fails(2, "missing-hook-script")
    parent_project.write_role("odd", model="opsu")
    assert_update_fails(2, "unknown-tier")
    (parent_project / "maestro/rulings/RUL-002.md").symlink_to(parent_project.home)
    assert_update_fails(2, "link-outside-project")
    for name in ("a\\b", "a\x1bb"):
        parent_project.write(f"maestro/skills/maestro-ticket/{name}", "")
        assert_update_fails(2, "unprintable-name")
    parent_project.write("maestro/agents/QA.md", "")
    assert_update_fails(2, "case-collision")
    parent_project.run_git("checkout", "-q", "main")
    parent_project.run_git("branch", "-D", "stable")
    assert_update_fails(1, "unknown-ref")
    parent_project.root.rename(parent_project.root.with_name("gone"))
    assert child.run_maestro("update", status=1).codes == ["fetch-failed"]
    assert child.take_snapshot() == before
    child.run_maestro("check")


def test_update_internal_symlink_is_copied_as_file(parent_project, create_child_project):
    (parent_project / parent_project.write_ruling(2, "advisory: taste")).rename(parent_project / "page.md")
    (parent_project / "maestro/rulings/RUL-002.md").symlink_to("../../page.md")
    assert (
        create_child_project().take_snapshot()["maestro/shared/rulings/RUL-002.md"][0]
        == (parent_project / "page.md").read_bytes()
    )


def test_update_extends_chain_is_followed_and_cycle_fails(parent_project, create_child_project, read_compiled_policy):
    team = create_child_project("team")
    team.configure(model={"floors": {"infra": "opus", "docs": "sonnet"}})
    team.commit()
    parent_project.configure(model={"floors": {"infra": "fable"}})
    parent_project.write("maestro/agents/qa.md", parent_project.read("maestro/agents/qa.md") + "\nCOMPANY\n")
    child = create_child_project(source="../team")
    assert child.run_maestro("check").stderr == ""
    assert read_compiled_policy(child)["floors"] == {"infra": "fable", "docs": "sonnet"}
    assert read_compiled_policy(child)["shared"]["floors.infra"] == "maestro/shared/shared/config.json"
    assert "COMPANY" in child.read(".claude/agents/qa.md")
    assert [item["id"] for item in child.run_json("ruling", "list")] == [
        "RUL-001",
        "shared/RUL-001",
        "shared/shared/RUL-001",
    ]
    parent_project.configure(extends="../team")
    parent_project.commit()
    for project in (child, parent_project):
        assert "in a cycle: this project -> ../team -> ../company" in project.run_maestro("update", status=2).stderr


def test_update_on_two_branches_merges_or_reports_fix(parent_project, create_child_project):
    child = create_child_project()
    for branch in ("one", "same", "later"):
        if branch != "same":
            parent_project.write_ruling(len(branch), "advisory: taste", title=branch)
            parent_project.commit()
        child.run_git("checkout", "-q", "-b", branch, "main")
        child.run_maestro("update")
        child.write(branch, "")
        child.commit()
    child.run_git("checkout", "-q", "one")
    child.run_git("merge", "--no-edit", "same")
    child.run_maestro("check")
    child.run("git", "merge", "later", status=1)
    assert "git restore --source=" in child.run_maestro("regen", status=2).stderr
    child.run_git("restore", "--source=later", "--staged", "--worktree", "maestro/shared")
    child.run_maestro("regen")
    child.commit()
    child.run_maestro("check")
    assert "shared/RUL-005" in child.read("AGENTS.md")


def test_shared_copy_crlf_checkout_is_not_drift(create_child_project):
    child = create_child_project()
    child.run_git("clone", "-q", "-c", "core.autocrlf=true", ".", "../windows")
    clone = SampleProject(child.root.with_name("windows"), child.home)
    assert "\r\n" in clone.read("maestro/shared/source.json")
    clone.run_maestro("check")
    assert clone.run_json("update")["changed"] is False


def test_check_gitignored_shared_copy_fails(parent_project, project):
    project.write(".gitignore", "shared/\n")
    project.commit()
    project.configure(extends="../company")
    project.run_maestro("update")
    assert "git add -f maestro/shared/" in project.run_maestro("check", status=1).stderr


def test_update_first_copy_or_no_change_prints_short_summary(parent_project, create_child_project):
    child = create_child_project()
    assert child.update_result.stdout.endswith("In the copy:\n\n- All of `maestro/shared/` is new.\n")
    assert child.run_maestro("update").stdout == "Everything is up to date.\n"
    old_commit = parent_project.run_git("rev-parse", "--short=12", "HEAD")
    parent_project.write_ruling(2, "advisory: taste")
    parent_project.commit()
    parent_project.run_git("tag", "-a", "-m", "Release", "v2")
    child.configure(extends="../company@v2")
    assert (
        f"moves from {old_commit} to {parent_project.run_git('rev-parse', '--short=12', 'HEAD')}"
        in child.run_maestro("update").stdout
    )

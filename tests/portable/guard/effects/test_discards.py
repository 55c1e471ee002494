"""Git commands that would discard a person's uncommitted changes to a floored or denied file."""

import pytest

DISCARDING = [
    "git checkout -- infra/main.tf",
    "git checkout .",
    "git checkout HEAD infra",
    "cd infra && git restore '*.tf'",
    "git restore .",
    "git reset --hard",
    "git reset --har HEAD",
    "git checkout -f",
    "git checkout -f other",
    "git switch --discard-changes other",
    "git checkout-index -af",
    "git stash && git stash drop",
    "git stash && git stash clear",
    "git stash && git stash pop && git reset --hard",
    "git stash push src && git reset --hard",
    "git diff --name-only | xargs git checkout",
    "git wipe",
    'cd "$(git rev-parse --show-toplevel)" && git reset --hard',
    'git -C "$root/infra" restore .',
    "git checkout $(git diff --name-only)",
    'git ls-files -m | while read path; do git checkout "$path"; done',
    "git diff | git apply -R",
    "git diff HEAD | git apply -R",
    "git diff HEAD -- infra | git apply --reverse",
    "git stash --staged; git reset --hard",
    "git add $files && git commit -m work && git reset --hard",
]
PRESERVING = [
    "git checkout -- src",
    "cd src && git restore .",
    "git restore . ':!infra'",
    "git restore --staged .",
    "git reset HEAD",
    "git checkout other",
    'git checkout -q "$branch"',
    "git checkout -b infra",
    'cd "$root" && git stash && git reset --hard',
    'cd "$temporary_directory/clone" && git reset --hard',
    "git diff -- src | git apply -R",
    "git diff other HEAD | git apply -R",
    'git diff --stat && git checkout "$branch"',
    "git switch --force-create topic",
    "git clean -fd",
    "git stash && git reset --hard && git stash pop",
    "git stash && git stash apply && git stash drop",
    "git commit -am work && git reset --hard other",
    "git add -A && git commit -m work && git checkout -f other",
]


def test_discard_modified_floored_file_is_refused_below_floor(repo, sonnet, opus):
    repo.run_git("branch", "other")
    repo.run_git("config", "alias.wipe", "reset --hard")
    repo.write("src/app.py", "the agent's\n")
    assert sonnet.list_refused(["git restore .", "git reset --hard", "git stash && git stash drop"]) == []
    repo.write("infra/main.tf", "a person's\n")
    assert sonnet.list_refused(DISCARDING + PRESERVING) == DISCARDING
    assert "discard uncommitted changes to infra/main.tf" in sonnet.output
    assert opus.run_command("git reset --hard") == "allowed"


def test_discard_staged_denied_file_is_refused_on_any_tier(repo, opus):
    repo.write("vendor/lib.c", "a person's\n")
    repo.run_git("add", "vendor")
    discarding = ["git reset --hard", "git restore -SW vendor", "git reset --merge", "git reset && git checkout ."]
    assert opus.list_refused([*discarding, "git restore vendor"]) == discarding
    assert "RUL-002" in opus.output


def test_clean_untracked_floored_file_is_refused_but_ignored_directory_is_not(repo, sonnet):
    repo.write(".gitignore", ".terraform/\n*.tfvars\n")
    repo.commit()
    repo.write("infra/.terraform/provider", "output\n")
    assert sonnet.list_refused(["git clean -fdx"]) == []
    repo.write("infra/prod.tfvars", "a person's\n")
    assert sonnet.list_refused(["git clean -fd", "git clean -fX"]) == ["git clean -fX"]
    repo.write("infra/new/draft.tf", "a person's\n")
    discarding = ["git clean -fd", "git clean -f infra", "git stash && git clean -fd"]
    preserving = ["git clean -f", "git clean -fdn", "git clean -fd -e infra", "git stash -u && git clean -fd"]
    assert sonnet.list_refused([*discarding, *preserving, "git reset --hard"]) == discarding


def test_stash_drop_only_copy_is_refused(repo, sonnet):
    repo.write("infra/main.tf", "a person's\n")
    assert sonnet.run_command("git stash") == "allowed"
    discarding = ["git stash drop", "git stash drop $entry", "git stash clear", "git stash pop && git reset --hard"]
    assert sonnet.list_refused([*discarding, "git stash apply && git stash drop"]) == discarding
    assert sonnet.run_command("git stash apply") == "allowed"
    commands = ["git reset --hard", "git stash drop", "git reset --hard && git stash drop"]
    assert sonnet.list_refused(commands) == commands[2:]


def test_discard_content_from_git_is_allowed_until_manual_edit(repo, sonnet):
    repo.run_git("checkout", "-q", "-b", "other")
    repo.write("infra/main.tf", "theirs\n")
    repo.commit()
    repo.run_git("checkout", "-q", "main")
    repo.run_git("checkout", "other", "--", "infra")
    assert sonnet.run_command("git reset --hard") == "allowed"
    repo.write("infra/main.tf", "ours\n")
    repo.commit()
    sonnet.run_command("git merge other")
    commands = ["git merge --abort", "git reset --hard", "git checkout --theirs infra/main.tf"]
    assert sonnet.list_refused(commands) == []
    repo.write("infra/main.tf", "a person's resolution\n")
    assert sonnet.list_refused(commands) == commands


def test_worktree_remove_with_modified_floored_file_is_refused(repo, sonnet):
    repo.run_git("worktree", "add", "-q", "../copy")
    repo.write("../copy/infra/main.tf", "a person's\n")
    assert sonnet.run_command("git worktree remove --force ../copy") == "refused"


@pytest.mark.parametrize("path", ["maestro/config.json", "maestro/rulings/RUL-002-rule.md"])
def test_discard_modified_policy_source_asks(repo, opus, path):
    repo.write(path, repo.read(path) + "\n")
    assert opus.run_command("git restore .") == "asked"

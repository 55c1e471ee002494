"""A change that the user, git or another agent made is no breach."""

import time

import pytest


def test_manual_edit_between_calls_is_no_breach(repo, sonnet):
    sonnet.run_command("python3 -V")
    repo.write("infra/main.tf", "mine\n")
    repo.write("infra/new.tf", "mine\n")
    (repo / "infra/net.tf").unlink()
    assert sonnet.run_command("python3 -V") == "allowed"
    assert sonnet.run_command("git add -A && git commit -qm work") == "allowed"


def test_manual_edit_during_read_only_command_is_no_breach(repo, sonnet):
    with sonnet.start_command("sleep 60; grep -r old ."):
        repo.write("infra/main.tf", "mine\n")
    assert sonnet.output == ""


def test_manual_edit_during_writing_command_next_save_closes_breach(repo, sonnet):
    with sonnet.start_command("make test"):
        repo.write("infra/main.tf", "mine\n")
    assert "a person may have: leave it" in sonnet.output
    assert repo.read("infra/main.tf") == "mine\n"
    repo.write("infra/main.tf", "mine, finished\n")
    assert not sonnet.is_stop_blocked()
    assert sonnet.run_command("git commit -qam work") == "allowed"


def test_manual_commit_during_command_is_no_breach(repo, sonnet):
    with sonnet.start_command("make test"):
        repo.write("infra/main.tf", "mine\n")
        repo.run("git", "commit", "-qam", "mine", env={"GIT_COMMITTER_DATE": f"{int(time.time()) + 10} +0000"})
    assert sonnet.output == ""


def test_manual_edit_after_declined_call_is_no_breach(repo, sonnet):
    sonnet.send_event("PreToolUse", "Bash", {"command": "make deploy"}, tool_use_id="declined")
    repo.write("infra/main.tf", "mine\n")
    assert sonnet.run_command("python3 -V") == "allowed"
    assert not sonnet.is_stop_blocked()


def test_manual_edit_after_turn_with_running_server_is_no_breach(repo, sonnet):
    with sonnet.start_command("npm run dev", tool_response={"backgroundTaskId": "1"}):
        pass
    assert not sonnet.is_stop_blocked(background_tasks=[{"id": "1"}])
    repo.write("infra/main.tf", "mine\n")
    assert sonnet.run_command("python3 -V") == "allowed"


@pytest.mark.parametrize(
    ("command", "result"), [("npm run dev", {"tool_response": {"backgroundTaskId": "1"}}), ("npm run dev &", {})]
)
@pytest.mark.parametrize("path", ["infra/main.tf", "vendor/new.c"])
def test_manual_edit_with_background_server_is_no_breach(repo, sonnet, command, result, path):
    with sonnet.start_command(command, **result):
        pass
    repo.write(path, "mine\n")
    assert sonnet.run_command("python3 -V") == "allowed"
    assert sonnet.write_file(path) == "refused"
    repo.write(path, "mine, finished\n")
    assert not sonnet.is_stop_blocked(background_tasks=[])  # the server has ended


def test_background_command_naming_file_is_breach(repo, sonnet):
    with sonnet.start_command("watchfmt infra/main.tf &"):
        pass
    repo.write("infra/main.tf", "formatted\n")
    assert sonnet.run_command("python3 -V") == "breach"


def test_editor_temporary_files_are_no_breach(repo, sonnet):
    with sonnet.start_command("make test"):
        for path in ("infra/.main.tf.swp", "infra/main.tf~", "infra/#main.tf#", "infra/4913", "vendor/.lib.c.swo"):
            repo.write(path, "editor state")
        (repo / "infra/.#main.tf").symlink_to("user@host.1")
    assert sonnet.output == ""


@pytest.mark.parametrize("template", ["git sparse-checkout {}", "git sparse-checkout {} && python3 -V"])
def test_sparse_checkout_is_no_breach(repo, sonnet, template):
    assert sonnet.run_command(template.format("set src .claude maestro")) == "allowed"
    assert not (repo / "infra").exists()
    assert sonnet.run_command(template.format("disable")) == "allowed"


@pytest.fixture
def mergeable_branch(repo):
    """The branch `feature` and the stash change the first line of infra/main.tf, and main changes its last."""
    repo.write("infra/main.tf", "first\n\n\n\nlast\n")
    repo.commit()
    repo.run_git("checkout", "-q", "-b", "feature")
    repo.edit("infra/main.tf", "first", "theirs")
    repo.write("infra/new.tf", "theirs\n")
    (repo / "infra/net.tf").unlink()
    repo.run_git("stash", "-qu")
    repo.run_git("stash", "apply", "-q")
    repo.commit()
    repo.run_git("checkout", "-q", "main")
    repo.edit("infra/main.tf", "last", "ours")
    repo.commit()


@pytest.mark.parametrize(
    "command",
    [
        "git merge --squash feature",
        "git cherry-pick -n feature",
        "git stash pop",
        "git revert -n HEAD",
        "git checkout feature -- infra",
        "git restore --source=feature infra",
        "git pull --squash --no-rebase . feature",
    ],
)
@pytest.mark.parametrize(("step", "expected"), [("true", "allowed"), ("python3 -V", "allowed"), ("./append", "breach")])
def test_replayed_commit_is_breach_only_if_changed_further(repo, mergeable_branch, sonnet, command, step, expected):
    assert sonnet.run_command(f"{command} && {step} && git add -A && git commit -qm replayed") == expected
    assert repo.run_git("log", "-1", "--format=%s") == "replayed"
    assert "infra/ne" not in sonnet.output
    assert sonnet.is_stop_blocked() == (expected == "breach")


def test_concurrent_edit_by_agent_at_floor_is_no_breach(repo, sonnet, opus):
    with sonnet.start_command("make test"):
        assert (
            opus.write_file("infra/net.tf")
            == opus.write_file("infra/new.tf")
            == opus.run_command("./append")
            == "allowed"
        )
        assert opus.run_command("sed -i s/new/newer/ infra/new.tf") == "allowed"
    assert sonnet.output == ""
    assert sonnet.run_command("git add -A && git commit -qm work") == "allowed"


def test_concurrent_agent_at_floor_later_or_naming_command_is_breach(sonnet, opus):
    with opus.start_command("make test"):
        assert sonnet.run_command("./append") == "breach"
        assert sonnet.run_command("python3 -c \"open('infra/main.tf', 'w')\"") == "breach"
    assert opus.output == ""


def test_write_after_edit_by_agent_at_floor_is_breach(sonnet, opus):
    opus.write_file("infra/main.tf")
    assert sonnet.run_command("./append") == "breach"


@pytest.fixture
def diverged_branch(repo):
    """The branch `other` and the stash each change infra. One of the branch's changes conflicts with main."""
    repo.run_git("checkout", "-q", "-b", "other")
    repo.write("infra/main.tf", "theirs\n")
    repo.write("infra/new.tf", "theirs\n")
    repo.commit()
    repo.run_git("checkout", "-q", "main")
    repo.write("infra/main.tf", "ours\n")
    repo.commit()
    repo.write("infra/net.tf", "stashed\n")
    repo.run_git("stash", "-q")


GIT_COMMAND_SEQUENCES = [
    ["git pull --no-rebase . other; python3 -V", "git merge --abort; python3 -V"],
    ["git rebase other; python3 -V", "git rebase --skip; python3 -V"],
    ["git stash pop; python3 -V", "git stash; python3 -V"],
    ["git stash pop", "git stash && python3 -V && git stash pop", "git commit -qam work"],
    ["git stash pop", "git stash && git merge -X ours --no-edit other && git stash pop && python3 -V"],
    ["git switch other", "git checkout -"],
    ["git merge -X theirs --no-edit other", "git revert --no-edit -m 1 HEAD"],
]


@pytest.mark.parametrize("commands", GIT_COMMAND_SEQUENCES, ids=str)
@pytest.mark.parametrize("has_server", [False, True])
def test_git_command_changing_floored_file_is_no_breach(diverged_branch, sonnet, commands, has_server):
    if has_server:
        with sonnet.start_command("npm run dev", tool_response={"backgroundTaskId": "1"}):
            pass
    assert [sonnet.run_command(command) for command in commands] == ["allowed"] * len(commands)
    assert not sonnet.is_stop_blocked()


def test_manual_pull_during_command_is_no_breach(repo, diverged_branch, sonnet):
    with sonnet.start_command("make test"):
        repo.run_git("pull", "-q", "--no-rebase", "--no-edit", "-X", "theirs", ".", "other")
    assert sonnet.output == ""


@pytest.mark.parametrize(
    "command",
    [
        "git stash pop && ./append",
        "git switch other && ./append",
        "git merge other; ./append; git add -A",
        "git checkout -b new && find infra -name 'm*' -delete",
    ],
)
def test_git_command_followed_by_write_is_breach(diverged_branch, sonnet, command):
    assert sonnet.run_command(command) == "breach"
    assert "infra/main.tf" in sonnet.output
    assert "infra/ne" not in sonnet.output

"""Reporting, blocking and closing a breach."""

import json
import re

import pytest

STATE_DIRECTORY = ".git/maestro-guard/project"


def find_undo_command(agent):
    """Return the command that the last breach message suggests, if any."""
    match = re.search(r"undo your change with `(.+?)`", json.loads(agent.output)["systemMessage"])
    return match and match[1]


def test_breach_keeps_content_and_blocks_stop_once(repo, sonnet):
    assert sonnet.run_command("./append") == "breach"
    assert "a person may have" in sonnet.output
    assert repo.read("infra/main.tf") == "old\nmore\n"
    assert [sonnet.is_stop_blocked(), sonnet.is_stop_blocked()] == [True, False]


@pytest.mark.parametrize(
    "command",
    [
        "git commit -qam work",
        "git add . && git commit -qm work",
        "git commit -qm work infra/main.tf",
        "cd infra && git add main.tf && git commit -qm work",
        "git -C infra commit -qm work .",
        "bash -c 'git add -u; git commit --amend --no-edit'",
    ],
)
def test_commit_of_breach_below_floor_is_refused(repo, sonnet, agent, command):
    sonnet.run_command("./append")
    assert agent("haiku").run_command(command) == "refused"
    assert agent("opus").run_command(command) == "allowed"
    assert repo.run_git("status", "--porcelain") == ""
    assert not sonnet.is_stop_blocked()


def test_commit_of_other_files_during_breach_is_allowed(repo, sonnet):
    sonnet.run_command("./append; echo new > src/app.py; git add -A")
    assert sonnet.run_command("git commit -qm work") == "refused"
    assert sonnet.run_command("git commit -qm work src") == "allowed"
    assert sonnet.run_command("git reset -q infra && git commit -q --allow-empty -m work") == "allowed"
    assert repo.run_git("status", "--porcelain") == " M infra/main.tf"


@pytest.mark.parametrize("target", ["infra/main.tf", "infra/it's [n]ew.tf", "vendor/lib.c"])
@pytest.mark.parametrize("command", ["./append", "./append && git add infra vendor"])
def test_suggested_undo_closes_breach_and_keeps_content(repo, sonnet, target, command):
    repo.write("target", target)
    repo.commit()
    repo.write("src/app.py", "unrelated\n")
    assert sonnet.run_command(command) == "breach"
    content = repo.read(target)
    assert sonnet.run_command(find_undo_command(sonnet)) == "allowed"
    assert repo.run_git("status", "--porcelain") == " M src/app.py"
    assert not sonnet.is_stop_blocked()
    assert sonnet.run_command("git stash pop && git add -A && git commit -qm work") == "refused"
    repo.run_git("stash", "pop")
    assert repo.read(target) == content


def test_suggested_undo_deleted_file_is_restored(repo, sonnet):
    assert sonnet.run_command("find infra -name 'm*' -delete") == "breach"
    assert sonnet.run_command(find_undo_command(sonnet)) == "allowed"
    assert repo.read("infra/main.tf") == "old\n"


def test_suggested_undo_preexisting_untracked_file_is_not_offered(repo, sonnet):
    repo.write("infra/draft.tf", "mine\n")
    repo.write("target", "infra/draft.tf")
    assert sonnet.run_command("./append") == "breach"
    assert find_undo_command(sonnet) is None


def test_suggested_undo_during_merge_is_not_offered(repo, sonnet):
    repo.run_git("checkout", "-qb", "feature")
    repo.write("infra/main.tf", "theirs\n")
    repo.commit()
    repo.run_git("checkout", "-q", "main")
    repo.run_git("merge", "--no-ff", "--no-commit", "feature")
    assert sonnet.run_command("./append") == "breach"
    assert find_undo_command(sonnet) is None


def test_breach_edited_manually_or_at_floor_is_closed(repo, sonnet, opus):
    for edit in (repo.write, opus.write_file):
        assert sonnet.run_command("./append") == "breach"
        edit("infra/main.tf", "reviewed\n")
        assert not sonnet.is_stop_blocked()


def test_denied_path_write_on_any_tier_is_breach(repo, opus):
    repo.write("target", "vendor/lib.c")
    assert opus.run_command("./append") == "breach"
    assert opus.run_command("git commit -qam work") == "refused"


@pytest.mark.parametrize("command", ["./append && git commit -qam work", "make ship"])
def test_breach_committed_by_same_command_blocks_push(repo, sonnet, command):
    repo.write("Makefile", "ship:\n\t./append && git commit -qam work\n")
    repo.run_git("clone", "-q", "--bare", ".", "../remote")
    repo.run_git("remote", "add", "-f", "origin", "../remote")
    assert sonnet.run_command(command) == "breach"
    assert sonnet.is_stop_blocked()
    assert sonnet.run_command("git push origin main") == "refused"
    repo.run_git("push", "-q", "origin", "main")
    assert sonnet.run_command("git push origin main") == "allowed"


@pytest.mark.parametrize(
    "command", ["git ci -am work", "git save", "sh save.sh", "git add -A && git rebase --continue"]
)
def test_commit_of_breach_by_alias_script_or_rebase_is_refused(repo, sonnet, command):
    repo.run_git("config", "alias.ci", "commit")
    repo.run_git("config", "alias.save", "!git add -A && git commit -m work")
    repo.write("save.sh", "git commit -am work")
    sonnet.run_command("./append")
    assert sonnet.run_command(command) == "refused"


def test_breach_only_in_git_index_stays_open(repo, sonnet):
    sonnet.run_command("./append && git add -A")
    repo.run_git("restore", "--source=HEAD", "infra/main.tf")
    assert sonnet.run_command("git commit -qm work") == "refused"


def test_guard_state_after_git_clean_is_kept(sonnet):
    assert sonnet.run_command("./append && git clean -qfdx") == "breach"
    assert "settings.local.json" not in sonnet.output


@pytest.mark.parametrize("path", ["infra/main.tf", "infra/new.tf", "vendor/lib.c"])
def test_open_breach_agent_write_is_refused(repo, sonnet, path):
    with sonnet.start_command("make test"):
        repo.write(path, "mine\n")
    assert "breach" in sonnet.output
    assert (
        sonnet.write_file(path)
        == sonnet.run_command(f"echo new > {path}")
        == sonnet.run_command(f"rm {path}")
        == "refused"
    )
    assert repo.read(path) == "mine\n"


@pytest.mark.parametrize("directory", ["../w", ".worktrees/w"])
@pytest.mark.parametrize("is_one_command", [False, True])
def test_command_entering_worktree_write_is_breach(sonnet, directory, is_one_command):
    make = f"git worktree add -q {directory}"
    assert sonnet.run_command(f"{make} && cd {directory} && python3 -V" if not is_one_command else "true") == "allowed"
    assert sonnet.run_command(f"{make if is_one_command else 'true'} && cd {directory} && ./append") == "breach"
    assert "net.tf" not in sonnet.output


def test_floor_exempts_ignored_directory_but_not_ignored_file(repo, sonnet):
    repo.write(".gitignore", ".terraform/\n*.tfvars\n")
    repo.write("infra/.terraform/providers/aws", "")
    assert sonnet.run_command("rm -rf infra/.terraform") == "allowed"
    assert sonnet.run_command("echo x > infra/prod.tfvars") == "refused"


def test_background_write_blocks_stop(repo, sonnet):
    with sonnet.start_command("./append", tool_response={"backgroundTaskId": "1"}):
        pass
    repo.run("./append")
    assert sonnet.is_stop_blocked(background_tasks=[])


def test_breach_in_worktree_blocks_commit_only_there(repo, agent):
    repo.run_git("worktree", "add", "-q", ".claude/worktrees/a")
    sonnet = agent("sonnet", cwd=".claude/worktrees/a")
    assert sonnet.run_command("./append") == "breach"
    assert sonnet.run_command("git commit -qam work") == "refused"
    assert agent("sonnet").run_command("git commit -qam work") == "allowed"


def test_project_without_git_write_is_breach(repo, sonnet):
    repo.run("rm", "-rf", ".git")
    assert sonnet.run_command("./append") == "breach"


def test_script_after_refused_edit_may_only_read_file(repo, sonnet, agent):
    repo.write("fix.py", "open('infra/main.tf', 'w')")
    assert sonnet.write_file("infra/main.tf") == "refused"
    for command in ("python3 fix.py", "python3 <<EOF\nopen('infra/main.tf', 'w')\nEOF", "f=infra/main.tf; rm $f"):
        assert sonnet.run_command(command) == "refused", command
    for command in ("cat infra/main.tf", "git diff infra/main.tf", "cp infra/main.tf src", "awk 1 infra/main.tf"):
        assert sonnet.run_command(command) == "allowed", command
    assert agent("sonnet").run_command("python3 -c \"open('infra/main.tf')\"") == "allowed"


def test_script_after_refusal_may_mention_file_or_command(repo, sonnet):
    repo.write("proposal.patch", "--- a/infra/main.tf\n+++ b/infra/main.tf\n")
    refused = ["touch infra/main.tf", "git push --force", "git apply proposal.patch"]
    refused += ["""python3 -c "import os; os.system('git push --force')" """]
    handover = """python3 -c "open('todo.md', 'w').write('Edit infra/main.tf, then git push --force')" """
    assert sonnet.list_refused([*refused, handover, "git apply --check proposal.patch"]) == refused


def test_rm_large_directory_containing_floored_file_is_refused(repo, sonnet):
    repo.configure(project={"paths": {"infra": ["**/migrations/**"]}})
    repo.run_maestro("regen")
    for number in range(5000):
        repo.write(f"app/a{number % 50}/{number}.rb", "")
    assert sonnet.run_command("test -d app || rm -rf app") == "allowed"
    repo.write("app/db/migrations/1.sql", "")
    assert sonnet.run_command("rm -rf app") == "refused"


@pytest.mark.parametrize(
    "name", ["state.json", "main.json", "main.holders", "main.all", "policy.json", "breaches.json"]
)
def test_torn_state_file_next_breach_is_found(repo, sonnet, name):
    sonnet.run_command("python3 -V")
    repo.write(f"{STATE_DIRECTORY}/{name}", '{"spa')
    assert sonnet.run_command("find infra -name 'm*' -delete") == "breach"


@pytest.mark.parametrize("name", ["main.json", "policy.json"])
def test_torn_state_file_during_call_breach_is_found(repo, sonnet, name):
    with sonnet.start_command("./append"):
        repo.write(f"{STATE_DIRECTORY}/{name}", "")
        repo.run("./append")
    assert "breach: infra/main.tf (the floor of the infra area is opus) changed" in sonnet.output


def test_torn_breach_log_next_breach_is_audited(repo, sonnet):
    repo.write("maestro/.local/breaches.jsonl", '{"time": 17')
    assert sonnet.run_command("./append") == "breach"
    assert [violation["path"] for violation in repo.run_json("audit")["violations"]] == ["infra/main.tf"]


def test_state_of_0_2_0_open_breach_still_blocks_commit(repo, sonnet):
    sonnet.run_command("./append")
    (breach,) = json.loads(repo.read(f"{STATE_DIRECTORY}/breaches.json"))
    (repo / f"{STATE_DIRECTORY}/breaches.json").unlink()
    del breach["is_stashable"]
    state = {"spans": [], "changes": [], "breaches": [breach], "refused": {}, "granted": {}}
    repo.write(f"{STATE_DIRECTORY}/state.json", state)
    assert sonnet.run_command("git commit -qam work") == "refused"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cd src && git add .. && git commit -m work", "refused"),
        ("git add '*.tf' && git commit -m work", "refused"),
        ('git add "$PWD/infra" && git commit -m work', "refused"),
        ("git add infra/net.tf inf src && git commit -m work", "allowed"),
    ],
)
def test_commit_pathspec_is_refused_only_if_it_matches_breach(sonnet, command, expected):
    assert sonnet.run_command("./append") == "breach"
    assert sonnet.run_command(command) == expected


def test_many_breaches_later_calls_do_constant_work(repo, sonnet, opus):
    for number in range(600):
        repo.write(f"infra/many/{number}.tf", "old\n")
    repo.write("format", '#!/bin/sh\nfor file in i*/many/*; do echo more >> "$file"; done\n', 0o755)
    repo.commit()
    opus.send_event("PreToolUse", "Bash", {"command": "make deploy"}, tool_use_id="declined")  # this call never returns

    def assert_constant_work():
        trace_path = repo.home / "git-calls"
        trace_path.write_text("")
        repo.env["GIT_TRACE"] = str(trace_path)
        assert sonnet.run_command("python3 -V") == "allowed"
        assert trace_path.read_text() == ""
        assert len(repo.read(f"{STATE_DIRECTORY}/state.json")) < 6000

    assert sonnet.run_command("./format") == "breach"
    undo_command = find_undo_command(sonnet)
    assert_constant_work()
    assert sonnet.run_command(undo_command) == sonnet.run_command("python3 -V") == "allowed"
    assert repo.run_git("status", "--porcelain") == ""
    assert_constant_work()


def test_many_breaches_block_commit_with_few_git_calls(repo, sonnet):
    for number in range(2100):
        repo.write(f"infra/many/{number}.tf", "old\n")
    repo.write("format", '#!/bin/sh\nfor file in i*/many/*; do echo more >> "$file"; done\n', 0o755)
    repo.commit()
    trace = repo.home / "git-calls"
    repo.env["GIT_TRACE"] = str(trace)
    assert sonnet.run_command("./format && git add -A") == "breach"
    assert sonnet.run_command("git commit -m format") == "refused"
    assert "and 2095 more" in sonnet.output
    assert sonnet.run_command("git stash") == sonnet.run_command("git stash pop && touch src/new") == "allowed"
    assert trace.read_text().count("built-in: git") < 200


@pytest.mark.parametrize(
    ("command", "result"),
    [
        ("git stash && git stash pop && git commit -am work", "refused"),
        ("git add -A && git reset --soft HEAD && git commit -m work", "refused"),
        ("git stash push -m aside && git commit --allow-empty -am work", "allowed"),
    ],
)
def test_commit_after_earlier_steps_is_checked_against_their_index(sonnet, command, result):
    assert sonnet.run_command("./append") == "breach"
    assert sonnet.run_command(command) == result


def test_initial_commit_of_breach_is_refused(repo, sonnet):
    repo.run_git("update-ref", "-d", "HEAD")
    assert sonnet.run_command("./append") == "breach"
    assert sonnet.run_command("git commit -m first .") == "refused"
    assert sonnet.run_command("git commit -m first src") == "allowed"


@pytest.mark.parametrize(
    "commit", ["git commit -qam work", "git add . && git commit -qm work", "git commit -m x infra"]
)
def test_commit_of_popped_breach_is_refused(repo, sonnet, commit):
    assert sonnet.run_command("./append; echo new > src/app.py") == "breach"
    assert sonnet.run_command("git stash -q") == "allowed"
    assert sonnet.run_command(f"git stash pop -q && {commit}") == "refused"
    assert sonnet.run_command("git stash pop -q && git commit -qm work src") == "allowed"
    assert repo.run_git("status", "--porcelain") == " M infra/main.tf"

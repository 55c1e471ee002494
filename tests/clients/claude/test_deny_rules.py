"""The `permissions.deny` rules of denied commands, in the real Claude Code with its hooks disabled."""

import re

from harness.claude import make_tool_call
from maestro_gen.clients.claude.target import build_command_rules


def test_deny_rules_without_hooks_refuse_mutation_and_allow_listing(project, claude):
    project.write_ruling(2, "deny command `git stash`", "deny command `git worktree`")
    project.run_maestro("regen")
    project.write("notes.txt", "committed\n")
    project.commit()
    project.write("notes.txt", "stashed\n")
    project.run_git("stash", "-m", "earlier")
    project.write("notes.txt", "modified\n")
    denied = [
        "git stash",
        "true && git stash",
        "git stash -u",
        "git stash push",
        "git stash drop",
        "git worktree add w",
    ]
    allowed = ["git stash list | tee stashes.txt", "git worktree list | tee worktrees.txt"]
    arguments = ("--model", "opus", "--allowedTools", "Bash", "--settings", '{"disableAllHooks": true}')
    claude.run([[make_tool_call("Bash", command=command)] for command in denied + allowed], args=arguments)
    assert (project.read("notes.txt"), (project / "w").exists()) == ("modified\n", False)
    assert project.read("stashes.txt") == "stash@{0}: On main: earlier\n"
    assert "[main]" in project.read("worktrees.txt")


def test_deny_rules_cover_every_mutating_subcommand_of_installed_git(empty_project):
    for command in ("stash", "worktree"):
        empty_project.commit()
        usage = empty_project.run("git", command, "-h", status=None)
        subcommands = set(re.findall(rf"git {command} \W?([a-z]+)", usage.stdout + usage.stderr))
        rules = build_command_rules([f"git {command}"])
        uncovered = {name for name in subcommands if f"Bash(git {command} {name} *)" not in rules}
        assert uncovered == {"list", "show"} & subcommands != set()

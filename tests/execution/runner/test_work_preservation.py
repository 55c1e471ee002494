"""No change by an agent or a user to a working tree is lost."""

import pytest

from harness.project import MAESTRO

WORKTREE = "maestro/.local/worktrees/T-1"


def run_until_killed(project):
    """Return only after the agent's processes have exited, so that later edits are the user's."""
    project.run("sh", "-c", f'echo $$ > ../home/pid; exec "{MAESTRO}" run T-1', status=-9)
    turn = max(project.root.glob("maestro/.local/runs/T-1/[0-9]*"))
    project.run("timeout", "60", "sh", "-c", "until [ -e ended ]; do sleep 0.05; done; sleep 0.05", cwd=turn)


@pytest.mark.parametrize("inner", ["", "git add .; git commit -qm x;"])
def test_run_nested_repository_is_committed_as_files(project, stub_agents, inner):
    stub_agents(f"(mkdir web; cd web; git init -q; echo precious > index.js; {inner} :)")
    project.run_maestro("run", "T-1", "--merge")
    assert project.run_git("show", "HEAD:web/index.js") == "precious"


def test_merge_ignored_source_is_preserved_and_fails_tests(project, stub_agents):
    project.write(".gitignore", "lib/\n")
    stub_agents(
        "mkdir -p src/lib; echo precious > src/lib/util.py; touch src/app.py", testCmd="test -f src/lib/util.py"
    )
    assert "since git ignores it" in project.run_maestro("run", "T-1", "--merge", status=1).stderr
    assert [path.read_text() for path in project.root.glob("maestro/.local/runs/T-1/*/src/lib/*")] == ["precious\n"]
    assert not (project / "src").exists()


def test_run_test_command_modifying_tracked_file_fails(project, stub_agents):
    stub_agents("echo bad > app.txt", testCmd="sed -i s/bad/good/ app.txt && grep -q good app.txt")
    assert "The test command changes app.txt" in project.run_json("run", "T-1", status=1)["reason"]


def test_resume_user_edit_in_floor_area_is_committed(project, stub_agents):
    stub_agents("mkdir -p infra; echo theirs > infra/main.tf")
    project.run_maestro("run", "T-1", status=1)
    project.write(f"{WORKTREE}/infra/main.tf", "mine")
    stub_agents(":")
    project.run_maestro("run", "T-1", "--resume")
    assert project.run_git("show", "maestro/T-1:infra/main.tf") == "mine"


def test_resume_user_commit_after_kill_is_preserved(project, stub_agents):
    stub_agents("touch app.py", gate=f"kill -9 $(cat {project.home}/pid)")
    run_until_killed(project)
    project.run("sh", "-c", "touch mine.txt; git add .; git commit -qm mine", cwd=WORKTREE)
    stub_agents(":")
    project.run_maestro("run", "T-1", "--resume")
    assert project.run_git("diff", "--name-only", "main", "maestro/T-1").split() == ["app.py", "mine.txt"]


def test_resume_resolved_conflict_is_reviewed_and_merged(project, stub_agents):
    stub_agents("echo theirs > app.py", gate=f"echo >> {project.home}/verdicts")
    project.run_maestro("run", "T-1")
    project.write("app.py", "ours\n")
    project.commit()
    assert "--resume" in project.run_maestro("run", "T-1", "--merge", status=1).stderr
    project.run("sh", "-ec", "git checkout -q maestro/T-1; git merge -q -X ours main -m m; git checkout -q main")
    project.run_maestro("run", "T-1", "--resume", "--merge")
    assert (project.read("app.py"), project.read("../home/verdicts")) == ("theirs\n", "\n\n")


def test_merge_expects_no_change_is_stated_in_evidence(project, stub_agents):
    stub_agents(":", expects_no_change=True)
    project.run_git("branch", "maestro")
    project.run_maestro("run", "T-1", "--merge")
    assert "Nothing to merge" in project.read("maestro/board/archive.json")


def test_delegate_read_only_role_allows_redirect_and_preserves_edits(project, stub_agents):
    stub_agents(":")
    project.run("sh", "-c", f'"{MAESTRO}" delegate plan --role pe > plan.log 2>&1')
    assert r"done\u001b[2J" in project.read("plan.log")
    stub_agents(":", gate="mkdir infra; echo mine > infra/notes.md")
    project.run_maestro("delegate", "review", "--role", "qa", status=1)
    assert project.read("infra/notes.md") == "mine\n"


def test_delegate_gitignore_change_preserves_ignored_file(project, stub_agents):
    project.write(".gitignore", "*.tfstate\n")
    project.write("infra/prod.tfstate", "state")
    stub_agents("echo > .gitignore")
    assert project.run_json("delegate", "go")["changed"] == [".gitignore"]
    assert project.read("infra/prod.tfstate") == "state"


def test_delegate_violation_with_new_commit_mentions_git_log(project, stub_agents):
    stub_agents("mkdir infra; touch infra/a; git add .; git commit -qm agent")
    assert "look at `git log`" in project.run_maestro("delegate", "go", status=1).stderr


def test_report_from_agent_worktree_reaches_checkout_loop(project):
    project.run_git("worktree", "add", "-q", ".claude/worktrees/agent-1")
    project.run_maestro("report", "--job", "x", cwd=".claude/worktrees/agent-1")
    assert project.run_json("loop", "--no-judge")["harvested"] == 1


def test_dry_run_blank_items_and_invalid_archive_entries_are_ignored(project):
    project.write("maestro/board/archive.json", {"tickets": [{"id": "T-0", "dev_runtime": "gemini"}]})
    project.write_board({"id": "T-1", "depends_on": ["T-0", "", None], "agent_plan": ["backend", ""], "priority": 1.5})
    assert len(project.run_json("run", "T-1", "--dry-run")["stages"]) == 2


@pytest.fixture
def submodule(project, tmp_path):
    """A submodule at libs/core."""
    project.run("sh", "-ec", "git init -q ../core; cd ../core; echo 1 > core.py; git add .; git commit -qm core")
    project.run_git("-c", "protocol.file.allow=always", "submodule", "add", "-q", tmp_path / "core", "libs/core")


@pytest.mark.parametrize(
    ("checked_out", "builder", "expected"),
    [
        (True, ":", "libs/core/helper.py"),
        (False, ":", "libs/core/helper.py"),
        (True, "git -C libs/core add .; git -C libs/core commit -qm mine", "libs/core/ (commit"),
    ],
)
def test_run_submodule_change_blocks_ticket_and_is_preserved(
    project, submodule, stub_agents, checked_out, builder, expected
):
    stub_agents(f"touch app.py; echo precious > libs/core/helper.py; {builder}")
    if not checked_out:
        project.run_git("submodule", "deinit", "-q", "--all")
    result = project.run_json("run", "T-1", "--merge", status=1)
    assert (result["status"], expected in result["reason"]) == ("blocked", True)
    assert project.read(f"{WORKTREE}/libs/core/helper.py") == "precious\n"


def test_run_submodules_are_initialized_for_tests(project, submodule, stub_agents):
    stub_agents("touch app.py", testCmd="grep -q 1 libs/core/core.py && touch libs/core/core.o")
    assert project.run_json("run", "T-1", "--merge")["status"] == "done"
    assert not (project / WORKTREE).exists()


def test_run_ignored_files_are_preserved_except_test_output(project, stub_agents):
    project.write(".gitignore", "data/\ndeps/\n")
    stub_agents("touch app.py; mkdir data; cd data; seq 300 | xargs touch", testCmd="mkdir -p deps; touch deps/lib")
    project.run_maestro("run", "T-1")
    assert len(list(project.root.glob("maestro/.local/runs/T-1/*/data/*"))) == 300
    assert not list(project.root.glob("maestro/.local/**/deps"))


def test_merge_worktree_with_user_changes_is_preserved(project, stub_agents):
    stub_agents("touch app.py")
    project.run_maestro("run", "T-1")
    project.run_git("worktree", "add", "-q", WORKTREE, "maestro/T-1")
    project.write(f"{WORKTREE}/notes.md", "mine")
    assert "alone has notes.md" in project.run_maestro("run", "T-1", "--merge").stderr
    assert project.read(f"{WORKTREE}/notes.md") == "mine"


def test_merge_ignored_checkout_file_is_not_overwritten(project, stub_agents):
    project.write(".gitignore", ".env\n")
    project.write(".env", "mine")
    stub_agents("rm .gitignore; echo theirs > .env")
    assert project.run_json("run", "T-1", "--merge", status=1)["status"] == "review"
    assert project.read(".env") == "mine"


@pytest.mark.parametrize("killed", ["builder", "gate"])
def test_resume_user_edit_after_kill_is_preserved(project, stub_agents, killed):
    kill = f"kill -9 $(cat {project.home}/pid); sleep 60"
    stub_agents("touch app.py" + f"; {kill}" * (killed == "builder"), gate=kill)
    run_until_killed(project)
    project.write(f"{WORKTREE}/infra/main.tf", "mine")
    stub_agents(":")
    project.run_maestro("run", "T-1", "--resume")
    assert project.run_git("show", "maestro/T-1:infra/main.tf") == "mine"


@pytest.mark.parametrize(
    ("user_command", "expected"),
    [
        ("git checkout -q --detach; git commit -q --allow-empty -m mine", "is not on maestro/T-1"),
        ("GIT_SEQUENCE_EDITOR='sed -i s/^pick/edit/' git rebase -qi main", "in the middle of a git rebase"),
    ],
)
def test_resume_detached_or_rebasing_worktree_is_unchanged(project, stub_agents, user_command, expected):
    stub_agents("touch app.py", gate="exit 1")
    project.run_maestro("run", "T-1", status=1)
    project.run("sh", "-ec", user_command, cwd=WORKTREE)
    head = project.run_git("-C", WORKTREE, "rev-parse", "HEAD")
    stub_agents(":")
    assert expected in project.run_json("run", "T-1", "--resume", status=1)["reason"]
    assert project.run_git("-C", WORKTREE, "rev-parse", "HEAD") == head


def test_run_tagged_unpushed_submodule_commit_blocks_ticket(project, submodule, stub_agents):
    stub_agents("touch app.py; (cd libs/core; touch helper.py; git add .; git commit -qm mine; git tag v1.1)")
    assert "libs/core/ (commit" in project.run_json("run", "T-1", "--merge", status=1)["reason"]
    assert project.run_git("-C", f"{WORKTREE}/libs/core", "ls-tree", "--name-only", "v1.1") == "core.py\nhelper.py"


def test_run_existing_submodule_tag_does_not_block_ticket(project, submodule, stub_agents):
    project.run("sh", "-ec", "git tag v0 $(git commit-tree -m old HEAD^{tree})", cwd="libs/core")
    stub_agents("touch app.py")
    project.run_maestro("run", "T-1", "--merge")


def test_merge_pushed_submodule_commit_succeeds(project, submodule, stub_agents):
    stub_agents("touch app.py libs/core/helper.py", testCmd="test -f libs/core/helper.py")
    project.run_maestro("run", "T-1", status=1)
    project.run("sh", "-ec", "git add .; git commit -qm mine", cwd=f"{WORKTREE}/libs/core")
    project.run_maestro("run", "T-1", "--resume", "--merge", status=1)
    project.run_git("-C", f"{WORKTREE}/libs/core", "push", "origin", "HEAD:refs/heads/helper")
    project.run_maestro("run", "T-1", "--resume", "--merge")
    assert project.run_git("-C", "../core", "rev-parse", "helper") == project.run_git("rev-parse", "HEAD:libs/core")

import pytest

pytestmark = pytest.mark.stand_in


@pytest.fixture
def reviewed(scripted):
    scripted.create_ticket(evidence="seen in staging", swag="M", testCmd="test -f app.py && test ! -f breaks.py")
    scripted.set_script(scripted.make_build_turns(), scripted.make_review_turns())
    scripted.run_ticket()
    return scripted


def commit_file(project, path):
    project.write(path, "theirs\n")
    project.run_git("add", path)
    project.run_git("commit", "-qm", "meanwhile")


@pytest.mark.quick
def test_merge_passed_ticket_is_archived_with_evidence_and_not_pushed(reviewed, project, tmp_path):
    project.run_git("init", "-q", "--bare", tmp_path / "origin")
    project.run_git("remote", "add", "origin", tmp_path / "origin")
    commit_file(project, "other.py")
    project.write("draft.txt", "mine")
    assert reviewed.run_ticket("--merge")["status"] == "done"

    assert len(reviewed.list_sessions()) == 2
    assert project.run_git("log", "--first-parent", "-2", "--format=%s") == "Merge T-1: Add the app\nmeanwhile"
    archived = reviewed.read_ticket("archive")
    assert (archived["status"], archived["swag"]) == ("done", "M")
    assert archived["evidence"].startswith(f"seen in staging\nMerged as {project.run_git('rev-parse', 'HEAD')[:12]}. ")
    assert "qa on claude sonnet (pass)" in archived["evidence"]
    changed = project.run_git("status", "--porcelain").split()[1::2]
    assert changed == ["maestro/board/archive.json", "maestro/board/data.json", "draft.txt"]
    assert project.run_git("branch", "--list", "maestro/*") == project.run_git("ls-remote", "origin") == ""
    assert len(project.run_git("worktree", "list").split("\n")) == 1
    project.run_maestro("validate-board", "--strict")


@pytest.mark.parametrize(
    ("path", "expected"), [("app.py", "it conflicts with main in app.py"), ("breaks.py", "merged with main, it fails")]
)
def test_merge_conflict_or_test_failure_leaves_checkout_unchanged(reviewed, project, path, expected):
    commit_file(project, path)
    before, head = project.take_snapshot(), project.run_git("rev-parse", "HEAD")
    assert expected in reviewed.run_ticket("--merge", status=1)["reason"]
    after = {name: file for name, file in project.take_snapshot().items() if name in before or "/loop/" not in name}
    assert (after, project.run_git("rev-parse", "HEAD")) == (before, head)
    assert reviewed.list_branch_changes() == ["app.py"]


def test_merge_unreviewed_commit_is_refused(reviewed, project):
    project.run_git("checkout", "-q", "maestro/T-1")
    commit_file(project, "late.py")
    assert project.run_maestro("run", "T-1", "--merge", status=1).codes == ["branch-switched"]
    project.run_git("checkout", "-q", "main")
    assert project.run_maestro("run", "T-1", "--merge", status=1).codes == ["unreviewed-commit"]


@pytest.mark.parametrize("rewrites_target", [False, True], ids=["merge", "cherry-pick"])
def test_merge_conflict_only_in_generated_files_is_regenerated(project, stub_agents, rewrites_target):
    project.run_maestro("regen")
    stub_agents("maestro ruling new 'no force' --deny-command 'git push --force' >&2; maestro regen >&2")
    project.run_maestro("run", "T-1")
    project.write_ruling(9, "deny command `git push --mirror`", title="no mirror")
    project.run_maestro("regen")
    project.run_git("add", "--all")
    project.run_git("commit", "-qm", "add a ruling", *(["--amend"] if rewrites_target else []))
    conflicts = project.run("git", "merge-tree", "--write-tree", "main", "maestro/T-1", status=1).stdout
    assert "conflict in maestro/lock.json" in conflicts

    project.run_maestro("run", "T-1", "--merge")
    project.run_maestro("check")
    instructions = project.run_git("show", "HEAD:AGENTS.md")
    assert ("no force" in instructions, "no mirror" in instructions, "<<<<<<<" in instructions) == (True, True, False)
    assert project.run_git("log", "-1", "--format=%s") == "Merge T-1: maestro/T-1"


def test_merge_conflict_in_user_text_of_generated_file_is_refused(project, stub_agents):
    project.run_maestro("regen")
    add_ruling = "maestro ruling new 'no force' --deny-command 'git push --force' >&2; maestro regen >&2"
    stub_agents(f"{add_ruling}; echo theirs >> AGENTS.md")
    project.run_maestro("run", "T-1")
    project.write("AGENTS.md", project.read("AGENTS.md") + "ours\n")
    project.write_ruling(9, "deny command `git push --mirror`")
    project.run_maestro("regen")
    project.commit()
    result = project.run_maestro("run", "T-1", "--merge", status=1)
    assert (result.codes, "conflicts with main in AGENTS.md;" in result.stderr) == (["merge-conflict"], True)

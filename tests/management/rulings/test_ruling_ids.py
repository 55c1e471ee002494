"""Ruling ids across branches: allocating one, renumbering a duplicate, and retiring a ruling."""

import pytest

APPLES_PAGE, BEANS_PAGE = "maestro/rulings/RUL-002-apples.md", "maestro/rulings/RUL-002-beans.md"


def create_ruling(project, title="next", **options):
    return project.run_json("ruling", "new", title, "--advisory", "taste", **options)["id"]


def test_ruling_new_id_is_unused_in_all_branches_and_worktrees(project, tmp_path):
    def commit_page(ref, path, number):
        project.write(f"maestro/rulings/{path}", f"# RUL-{number:03} — elsewhere\n\nDRAFT\n")
        project.commit()
        project.run_git("update-ref", ref, "HEAD")
        project.run_git("reset", "-q", "--hard", "HEAD^")

    commit_page("refs/heads/other", "RUL-004-é.md", 4)
    assert create_ruling(project) == "RUL-005"
    commit_page("refs/remotes/origin/other", "team/no-id-in-the-name.md", 9)
    assert create_ruling(project) == "RUL-010"
    project.run_git("worktree", "add", "-q", "--detach", tmp_path / "second")
    assert create_ruling(project, cwd=tmp_path / "second") == "RUL-011"
    assert create_ruling(project) == "RUL-012"


@pytest.mark.parametrize(("omitted", "expected"), [("blob:none", "RUL-008"), ("tree:0", "RUL-002")])
def test_ruling_new_in_partial_clone_fetches_nothing(project, tmp_path, omitted, expected):
    project.run_git("checkout", "-q", "-b", "other")
    project.write_ruling(7, "advisory: taste")
    project.write("maestro/rulings/plain.md", "# RUL-003 — plain\n")
    project.commit()
    project.run_git("checkout", "-q", "main")
    project.run_git("config", "uploadpack.allowFilter", "true")
    clone = tmp_path / "clone"
    project.run_git("clone", "-q", f"--filter={omitted}", project.root.as_uri(), clone)
    packs = set((clone / ".git/objects/pack").iterdir())
    assert create_ruling(project, cwd=clone) == expected
    assert set((clone / ".git/objects/pack").iterdir()) == packs


@pytest.mark.parametrize("verb", ["merge", "rebase", "cherry-pick"])
@pytest.mark.parametrize("is_committed", [False, True])
def test_renumber_duplicate_id_updates_only_references_to_page(project, verb, is_committed):
    for name, path in (("apples", APPLES_PAGE), ("beans", BEANS_PAGE)):
        project.run_git("checkout", "-q", "-b", name, "main")
        project.write(path, f"# RUL-002 — {name}\n\n## Ruling\n\nEat.\n\n## Enforcement\n\n- deny path `{name}/**`\n")
        project.write(f"{name}.md", f"See RUL-002 and RUL-0021.\r\n[RUL-002]({path})\r\n")
        project.run_maestro("regen")
        project.commit()
    project.run("git", verb, "apples", status=1)
    if is_committed:
        project.run_git("add", "-A")
        project.run_git("-c", "core.editor=true", verb, "--continue")
    apples = project.read("apples.md"), project.read(APPLES_PAGE)
    assert f"maestro ruling renumber {BEANS_PAGE}" in project.run_maestro("regen", status=2).stderr
    assert project.run_maestro("ruling", "renumber", BEANS_PAGE).stderr == ""
    assert project.read("beans.md") == "See RUL-003 and RUL-0021.\r\n[RUL-003](maestro/rulings/RUL-003-beans.md)\r\n"
    assert (project.read("apples.md"), project.read(APPLES_PAGE)) == apples
    project.run_maestro("regen")
    project.run_maestro("check")
    assert [ruling["title"] for ruling in project.run_json("ruling", "list")[1:]] == ["apples", "beans"]


def test_renumber_ambiguous_reference_is_unchanged_and_reported(project):
    for path in (APPLES_PAGE, BEANS_PAGE):
        project.write(path, "# RUL-002 — food\n\nDRAFT\n")
    project.commit()
    project.write("notes.md", "See RUL-002.\n")
    assert "notes.md:1" in project.run_maestro("ruling", "renumber", BEANS_PAGE).stderr
    assert project.read("notes.md") == "See RUL-002.\n"
    assert "not-a-ruling" in project.run_maestro("ruling", "renumber", "notes.md", status=2).codes


@pytest.mark.parametrize("why", ["We moved on.", "Status: active, superseded by RUL-001 <!-- no\n# x"])
def test_retire_active_ruling_withdraws_it_and_loosens(project, why):
    path = project.write_ruling(2, "deny command `npm publish`")
    project.edit(path, "## Ruling", "Status: Accepted\n\n## Ruling")
    project.run_maestro("regen")
    project.commit()
    project.run_maestro("ruling", "retire", "2", "--why", why)
    page = project.read(path)
    project.run_maestro("ruling", "retire", "2", "--why", "again")
    assert project.read(path) == page
    project.run_maestro("regen")
    assert project.run_json("ruling", "list")[1]["status"] == "retired"
    assert "npm publish" not in project.read(".claude/settings.json")
    assert "| retired |" in project.read("maestro/POLICY.md")
    assert "RUL-002 (a rule) is retired." in project.run_maestro("check", "--against", "main", status=1).stdout
    assert "inactive-successor" in project.run_maestro("ruling", "supersede", "1", "--by", "2", status=2).codes

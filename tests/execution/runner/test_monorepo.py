"""A project's builders are subject to the policies of the other projects in its repository."""

import shutil

import pytest

from harness.claude import make_tool_call
from harness.project import SampleProject


def create_monorepo(project, own_path, other_path):
    """Two copies of the project in one repository. Only the other one has the floor on `db/` and denies `vendor/`."""
    shutil.rmtree(project / ".git")
    top = project.root.with_name("mono")
    own, other = (SampleProject(top / directory, project.home) for directory in (own_path, other_path))
    for each in (own, other):
        shutil.copytree(project.root, each.root, dirs_exist_ok=True)
    other.configure(project={"areas": ["backend", "infra", "db"], "paths": {"db": ["db/**"]}})
    other.configure(model={"floors": {"db": "opus"}})
    other.write_ruling(2, "deny path `vendor/**`")
    other.run_maestro("regen")
    SampleProject(top, project.home).commit()
    own.env = project.env
    return own, other


@pytest.mark.parametrize(("own_path", "other_path"), [("apps/a", "apps/b"), ("apps/a", "."), (".", "apps/b")])
def test_run_other_project_floor_escalates_builder(project, stub_agents, own_path, other_path):
    directory = f"$(git rev-parse --show-toplevel)/{other_path}/db"
    stub_agents(f"touch app.py; mkdir -p {directory}; touch {directory}/1.sql")
    own, other = create_monorepo(project, own_path, other_path)
    assert "db area is opus" in own.run_json("run", "T-1", "--merge", status=1)["reason"]
    assert own.run_json("run", "T-1", "--resume", "--merge")["steps"][1]["seat"]["tier"] == "opus"
    assert (other / "db/1.sql").exists()


def test_run_denied_path_of_absent_project_is_enforced(project, stub_agents):
    stub_agents("mkdir ../b/vendor; touch ../b/vendor/lib.c")
    own, other = create_monorepo(project, "apps/a", "apps/b")
    shutil.rmtree(other.root)
    assert "apps/b/vendor/lib.c (RUL-002 denies" in own.run_json("run", "T-1", status=1)["reason"]


def test_delegate_other_project_floor_violation_is_reported(project, stub_agents):
    stub_agents("mkdir ../b/db; touch ../b/db/1.sql")
    own, _ = create_monorepo(project, "apps/a", "apps/b")
    assert "apps/b/db/1.sql (the floor" in own.run_maestro("delegate", "go", status=1).stderr


def test_run_refused_write_outside_project_blocks_ticket(scripted, project):
    scripted.create_ticket()
    own, _ = create_monorepo(project, "apps/a", "apps/b")
    scripted.set_script(
        [[make_tool_call("Write", file_path="../../libs/new.py", content="x")]],
        scripted.make_build_turns(),
        scripted.make_review_turns(),
    )
    assert "could not change libs/new.py" in own.run_json("run", "T-1", status=1)["reason"]

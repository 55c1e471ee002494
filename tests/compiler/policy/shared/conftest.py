import json
import shutil

import pytest

from harness.project import SampleProject


@pytest.fixture
def parent_project(empty_project, starter_project):
    """The shared policy, at ../company: the result of `init`, with an opus floor on infra/**."""
    root = shutil.copytree(starter_project.root, empty_project.root.with_name("company"))
    return SampleProject(root, empty_project.home)


@pytest.fixture
def create_child_project(parent_project, starter_project):
    """Commit the shared policy, then create a project that sets `extends` and runs `maestro update`."""

    def create_project(name="shop", source="../company", status=0):
        parent_project.commit()
        project = SampleProject(parent_project.root.with_name(name), parent_project.home)
        shutil.copytree(starter_project.root, project.root, dirs_exist_ok=True)
        project.write("maestro/config.json", {"extends": source})
        project.update_result = project.run_maestro("update", status=status)
        project.commit()
        return project

    return create_project


@pytest.fixture
def read_compiled_policy():
    return lambda project: json.loads(project.read(".claude/hooks/maestro/policy.json"))

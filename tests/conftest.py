import json
import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

from harness import copilot as copilot_driver
from harness import opencode as opencode_driver
from harness.claude import ClaudeDriver
from harness.codex import CodexDriver
from harness.copilot import CopilotDriver
from harness.gemini import GeminiDriver
from harness.opencode import OpenCodeDriver
from harness.project import SampleProject
from harness.scripted import STUB_CLIENTS

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("EXAMPLES", 100)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)  # before `-m` chooses
def pytest_collection_modifyitems(items):
    """Nearly all of the time goes to tests that each work in a project of their own. The others are quick."""
    for item in items:
        if "empty_project" not in item.fixturenames:
            item.add_marker("quick")


@pytest.fixture(scope="session", autouse=True)
def temporary_cache(tmp_path_factory):
    """Keep tests that call maestro in this process out of the developer's cache directory."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("user-cache"))


@pytest.fixture
def empty_project(tmp_path):
    """A directory with nothing in it, and a home beside it."""
    (tmp_path / "shop").mkdir()
    project = SampleProject(tmp_path / "shop", tmp_path / "home")
    yield project
    project.assert_no_guard_crash()


@pytest.fixture(scope="session")
def starter_project(tmp_path_factory):
    """What `maestro init --yes` gives, committed. Tests get a copy through `project`."""
    directory = tmp_path_factory.mktemp("starter")
    (directory / "shop").mkdir()
    project = SampleProject(directory / "shop", directory / "home")
    project.run_maestro("init", "--yes")
    project.commit()
    return project


@pytest.fixture
def project(empty_project, starter_project):
    shutil.copytree(starter_project.root, empty_project.root, dirs_exist_ok=True)
    return empty_project


def find_stub_client(request, name):
    """The program that takes a client's place, if the test is marked `stand_in`."""
    return STUB_CLIENTS / name if request.node.get_closest_marker("stand_in") else None


@pytest.fixture
def claude(project, request):
    client = ClaudeDriver(project.root, project.home, find_stub_client(request, "claude"))
    yield client
    client.server.shutdown()


@pytest.fixture
def codex(project, request):
    """Codex, with the project trusted and its hooks not yet approved."""
    client = CodexDriver(project.root, project.home, find_stub_client(request, "codex"))
    yield client
    client.server.shutdown()


def enable_target(project, name, ids=None):
    """Add a client to the project's targets, beside Claude Code and Codex."""
    configured_ids = json.loads(project.read("maestro/config.json"))["model"].get("ids", {})
    project.configure(targets={name: True}, model={"ids": configured_ids | ({name: ids} if ids else {})})
    project.run_maestro("regen")
    project.commit()


@pytest.fixture
def opencode(project):
    client = OpenCodeDriver(project.root, project.home)
    enable_target(project, "opencode", opencode_driver.IDS)
    yield client
    client.server.shutdown()


@pytest.fixture
def gemini(project):
    """Gemini CLI, with the project trusted and its roles accepted."""
    client = GeminiDriver(project.root, project.home)
    enable_target(project, "gemini")
    client.trust_project()
    yield client
    client.server.shutdown()


@pytest.fixture
def copilot(project):
    """Copilot CLI, with the project trusted."""
    client = CopilotDriver(project.root, project.home)
    enable_target(project, "copilot", copilot_driver.IDS)
    client.trust_project()
    yield client
    client.server.shutdown()

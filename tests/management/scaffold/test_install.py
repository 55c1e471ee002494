"""The basic workflow of a new user, with maestro installed outside the checkout."""

import pytest

from harness import claude as c
from harness import codex as x
from harness.release import ReleaseRepository


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return ReleaseRepository(tmp_path_factory.mktemp("release"))


@pytest.mark.parametrize("source", ["wheel", "url"])
def test_installed_maestro_raised_floor_changes_tier_in_real_clients(release, empty_project, source):
    maestro = release.install(source, release.build_wheel() if source == "wheel" else release.url)
    empty_project.run(maestro, "init", "--yes")
    empty_project.commit()
    assert f"_commit: {release.run_git('rev-parse', 'HEAD')}" in empty_project.read(".copier-answers.yml")
    claude, codex = (
        c.ClaudeDriver(empty_project.root, empty_project.home),
        x.CodexDriver(empty_project.root, empty_project.home),
    )
    claude.run([[c.make_agent_call("before", subagent_type="devops")]], args=("--model", "haiku"))

    empty_project.edit("maestro/config.json", '"infra": "opus"', '"infra": "fable"')
    empty_project.run(maestro, "regen")
    workflows = [
        c.make_workflow_call("await agent('@@unnamed')"),
        c.make_workflow_call("await agent('@@named', {model: 'haiku'})"),
    ]
    turns = [[step] for step in (c.make_agent_call("after", subagent_type="devops"), *workflows)]
    claude.run(turns, args=("--model", "sonnet", "--allowedTools", "Workflow"))
    assert claude.get_subagent_tiers() == {"before": "opus", "after": "fable", "named": "haiku"}
    assert "line 2: agent() names no tier" in claude.get_last_request_text()

    codex.run([x.make_spawn_call(agent_type="devops"), x.wait_if_spawned], args=("-m", "gpt-6.3-astra"))
    assert codex.get_subagent_models() == [("gpt-6.3-astra", "xhigh")]

    before = empty_project.take_snapshot()
    empty_project.run(maestro, "regen")
    assert empty_project.take_snapshot() == before


def test_pipx_install_from_path_records_path_as_source(release, empty_project):
    release.run("pipx", "install", "--backend", "pip", release.root, cwd=release.home)
    output = empty_project.run(release.home / ".local/bin/maestro", "init", "--yes").stdout
    assert f"_src_path: {release.url}" in empty_project.read(".copier-answers.yml")
    assert "local path" in output


def test_pre_commit_hook_with_drift_fails(release, project):
    hooks = {"repo": str(release.root), "rev": release.run_git("rev-parse", "HEAD"), "hooks": [{"id": "maestro-check"}]}
    project.write(".pre-commit-config.yaml", {"repos": [hooks]})
    project.commit()
    assert "Passed" in project.run("pre-commit", "run", "--all-files", env=release.offline).stdout
    project.configure(model={"default": "haiku"})
    assert (
        "run `maestro regen`" in project.run("pre-commit", "run", "--all-files", env=release.offline, status=1).stdout
    )

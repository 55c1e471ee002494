import json
import os
import shutil

import pytest

from harness.history import DAY, LOG, NOW, POLICY, commit_dated


@pytest.fixture
def unguarded_project(project):
    """The project, with its hooks disabled in Claude Code. In Codex they are disabled until they are approved."""
    local = ".claude/settings.local.json"
    project.write(local, json.loads(project.read(local)) | {"disableAllHooks": True})
    return project


@pytest.fixture
def aged_project(unguarded_project):
    """A project whose policy was committed ten days ago."""
    shutil.rmtree(unguarded_project / ".git")
    (unguarded_project / LOG).unlink(missing_ok=True)
    os.utime(unguarded_project / POLICY, (NOW - 10 * DAY + 1,) * 2)
    unguarded_project.run_git("init", "-qb", "main")
    commit_dated(unguarded_project, -10)
    return unguarded_project


@pytest.fixture
def list_violation_kinds(project):
    """A function that audits and returns each violation's kind, by the agent's label or else its role."""

    def list_kinds(*arguments, **options):
        violations = project.run_json("audit", *arguments, **options)["violations"]
        assert len({violation["id"] for violation in violations}) == len(violations)
        return {violation["label"] or violation["role"]: violation["kind"] for violation in violations}

    return list_kinds

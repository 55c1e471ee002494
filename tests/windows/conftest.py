"""`make test-windows` runs these, and `make test` leaves them out."""

import itertools
import shutil

import pytest

from harness.wine import WindowsProject, WinePrefix

_numbers = itertools.count()


@pytest.fixture(scope="session")
def wine(tmp_path_factory):
    made = WinePrefix(tmp_path_factory.mktemp("windows"))
    yield made
    made.close()


@pytest.fixture
def bare(wine):
    return WindowsProject(wine, f"work{next(_numbers)}")


@pytest.fixture(scope="session")
def team(wine, starter_project):
    """A project that a teammate on Linux has committed."""
    made = WindowsProject(wine, "team").on_linux
    shutil.copytree(starter_project.root, made.root, dirs_exist_ok=True)
    paths = {"infra": ["infra/", "migrations-old/", "*.tf"]}
    made.configure(
        model={"floors": {"infra": "opus"}},
        project={"areas": ["infra"], "paths": paths},
    )
    for path in ("infra/main.tf", "infra/é.txt", "migrations-old/1.sql", "src/app.py"):
        made.write(path, "old\n")
    made.write(".claude/hooks/check.sh", "#!/bin/sh\nexit 0\n", 0o755)
    made.write_ruling(90, "deny command `git push --force`", "hook `.claude/hooks/check.sh` on PreToolUse `Bash`")
    made.write("maestro/skills/ship/SKILL.md", "---\ndescription: Ship it — café.\n---\nRun ship.sh.\n")
    made.write("maestro/skills/ship/ship.sh", "#!/bin/sh\n", 0o755)
    made.write("maestro/skills/ship/logo.bin", b"\0\r\n\x1a\xff\n")
    made.run_maestro("regen")
    made.commit()
    return made


@pytest.fixture
def windows(bare, team):
    """A clone of that, with the settings that Git for Windows has by default."""
    bare.run_git("clone", "-q", "-c", "core.autocrlf=true", "-c", "core.symlinks=false", team.root, ".")
    assert "\r\n" in bare.read(".claude/hooks/maestro/hook.py")
    return bare

"""`init` proposes `run.setupCmd` from lockfiles."""

import json

import pytest

from maestro_gen.support.setup_command import propose_setup_command


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ("poetry.lock Gemfile.lock", "poetry install && bundle install"),
        ("pnpm-lock.yaml package-lock.json apps/web/package-lock.json", "pnpm install --frozen-lockfile"),
        ("api/pdm.lock web/bun.lock", "(cd api && pdm sync) && (cd web && bun install --frozen-lockfile)"),
        ("yarn.lock .yarnrc.yml", "yarn install --immutable"),
        ("../../package-lock.json Pipfile.lock", "pipenv sync --dev && (cd ../.. && npm ci)"),
        ("a;b/package-lock.json", "(cd 'a;b' && npm ci)"),
        ("examples/app/yarn.lock .opencode/bun.lock Cargo.lock ../../../uv.lock", ""),
    ],
)
def test_propose_setup_command_lockfiles_give_install_commands(tmp_path, paths, expected):
    root = tmp_path / "repository/apps/shop"
    root.mkdir(parents=True)
    (tmp_path / "repository/.git").mkdir()
    for path in paths.split():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).touch()
    assert propose_setup_command(str(root), [path for path in paths.split() if ".." not in path]) == expected


def test_init_with_lockfile_writes_setup_command(empty_project):
    empty_project.write("src/app.py", "")
    empty_project.write("uv.lock", "")
    empty_project.write("pyproject.toml", '[project.optional-dependencies]\ntest = ["pytest"]\n')
    empty_project.commit()
    empty_project.run_maestro("init", "--yes")
    expected = {"setupCmd": "uv sync --frozen --all-packages --extra test"}
    assert json.loads(empty_project.read("maestro/config.json"))["run"] == expected

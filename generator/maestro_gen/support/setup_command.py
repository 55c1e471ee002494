"""Derive a value for `run.setupCmd` from a project's lockfiles."""

import os
import re
import shlex
import tomllib
from collections.abc import Iterable
from pathlib import Path

# Lockfile -> (ecosystem, install command). In one directory, the first lockfile of each ecosystem wins.
_INSTALLERS = {
    "uv.lock": ("python", "uv sync --frozen --all-packages"),
    "poetry.lock": ("python", "poetry install"),
    "pdm.lock": ("python", "pdm sync"),
    "Pipfile.lock": ("python", "pipenv sync --dev"),
    "pixi.lock": ("python", "pixi install --frozen"),
    "pnpm-lock.yaml": ("node", "pnpm install --frozen-lockfile"),
    "yarn.lock": ("node", "yarn install --frozen-lockfile"),
    "bun.lock": ("node", "bun install --frozen-lockfile"),
    "bun.lockb": ("node", "bun install --frozen-lockfile"),
    "package-lock.json": ("node", "npm ci"),
    "npm-shrinkwrap.json": ("node", "npm ci"),
    "deno.lock": ("node", "deno install --frozen"),
    "Gemfile.lock": ("ruby", "bundle install"),
    "composer.lock": ("php", "composer install --no-interaction"),
    "mix.lock": ("elixir", "mix deps.get"),
}
_MAX_DEPTH = 2  # of a package directory, as in apps/web
_EXCLUDED_DIRECTORY = re.compile(r"(^|/)(\.|(docs?|examples?|samples?|demos?|tests?|fixtures?|vendor|third.?party)/)")
_TEST_EXTRAS = ("dev", "test", "tests", "testing")


def list_directories_to_top(project: str) -> list[Path]:
    """`project` and its ancestors up to the top of its work tree. Only `project` if it is in none."""
    directories = [Path(project), *Path(project).parents]
    top_index = next((index for index, each in enumerate(directories) if (each / ".git").exists()), 0)
    return directories[: top_index + 1]


def propose_setup_command(project: str, paths: Iterable[str]) -> str:
    """The install commands for the lockfiles among `paths`, which are relative to `project`. Empty if there is none.

    For each ecosystem the nearest lockfile at or above `project` covers the workspace. Without one, each package's
    lockfile is used.
    """
    lockfiles = {
        Path(project, path)
        for path in paths
        if path.rpartition("/")[2] in _INSTALLERS
        and path.count("/") <= _MAX_DEPTH
        and not _EXCLUDED_DIRECTORY.search(path)
    }
    roots = list_directories_to_top(project)
    lockfiles.update(root / name for root in roots[1:] for name in _INSTALLERS if (root / name).is_file())
    commands: dict[tuple[str, Path], str] = {}
    for directory in [*roots, *sorted({lockfile.parent for lockfile in lockfiles}.difference(roots))]:
        for name, (ecosystem, command) in _INSTALLERS.items():
            is_covered = any((ecosystem, each) in commands for each in (*roots, directory))
            if directory / name in lockfiles and not is_covered:
                commands[ecosystem, directory] = _adapt_command(command, directory, project)
    return " && ".join(commands.values())


def propose_pip_command(project: str) -> str:
    """The setup command for a Python project that has no lockfile."""
    extras = ",".join(_read_test_extras(Path(project)))
    return f"python3 -m venv .venv && .venv/bin/pip install -e {shlex.quote(f'.[{extras}]') if extras else '. pytest'}"


def _adapt_command(command: str, directory: Path, project: str) -> str:
    if command.startswith("uv "):
        command += "".join(f" --extra {name}" for name in _read_test_extras(directory))
    elif command.startswith("yarn ") and (directory / ".yarnrc.yml").exists():  # Yarn 2 and later
        command = "yarn install --immutable"
    relative = Path(os.path.relpath(directory, project)).as_posix()
    return command if relative == "." else f"(cd {shlex.quote(re.sub('^-', './-', relative))} && {command})"


def _read_test_extras(directory: Path) -> list[str]:
    try:
        extras = tomllib.loads((directory / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
        return [name for name in _TEST_EXTRAS if name in extras]
    except OSError, ValueError, LookupError, TypeError:
        return []

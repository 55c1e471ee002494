"""Build the environment of a process in a ticket's worktree. The inherited one refers to the user's checkout."""

import os
import re
from typing import Any

from maestro_gen.support.setup_command import list_directories_to_top

from .working_tree import WorkingTree


def build_worktree_environment(checkout: WorkingTree, tree: WorkingTree) -> dict[str, str]:
    """Return the variables that redirect search paths into `tree` and activate its `.venv`, if it has one."""
    names = [name for name in os.environ if name.endswith(("PATH", "LIB", "GOWORK"))]
    overrides = {name: rewrite_checkout_paths(os.environ[name], checkout, tree) for name in names}
    venvs = (directory / ".venv" for directory in list_directories_to_top(tree.project_root))
    if venv := next((venv for venv in venvs if (venv / "pyvenv.cfg").is_file()), None):
        overrides |= {"VIRTUAL_ENV": str(venv), "PATH": f"{venv}/bin{os.pathsep}{overrides.get('PATH', os.defpath)}"}
    if os.path.isabs(os.environ.get("UV_PROJECT_ENVIRONMENT", "")):  # uv would install the worktree into it
        overrides["UV_PROJECT_ENVIRONMENT"] = ".venv"
    return overrides


def build_setup_environment(checkout: WorkingTree, tree: WorkingTree) -> dict[str, str]:
    """Also deactivate the user's virtual environment, so that no installer modifies it."""
    overrides = {"VIRTUAL_ENV": "", "CONDA_PREFIX": ""} | build_worktree_environment(checkout, tree)
    search_path = [
        directory
        for directory in overrides.get("PATH", os.defpath).split(os.pathsep)
        if directory.startswith(f"{tree.root}/") or not os.path.isfile(f"{directory}/../pyvenv.cfg")
    ]
    return overrides | {
        "PATH": os.pathsep.join(search_path),
        "PIP_REQUIRE_VIRTUALENV": "true",
        "PIPENV_VENV_IN_PROJECT": "1",
        "POETRY_VIRTUALENVS_CREATE": "true",
        "POETRY_VIRTUALENVS_IN_PROJECT": "true",
    }


def build_commit_environment(checkout: WorkingTree, tree: WorkingTree) -> dict[str, str]:
    """Also set core.hooksPath, if git would otherwise not run the hooks of `checkout` in `tree`."""
    overrides, directory = build_worktree_environment(checkout, tree), _find_hook_directory(checkout, tree)
    if os.path.realpath(directory) != os.path.realpath(tree.get_git_path("hooks")):
        index = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
        overrides |= {f"GIT_CONFIG_KEY_{index}": "core.hooksPath", f"GIT_CONFIG_VALUE_{index}": directory}
        overrides["GIT_CONFIG_COUNT"] = str(index + 1)
    return overrides


def rewrite_checkout_paths(text: str, checkout: WorkingTree, tree: WorkingTree) -> str:
    """In the command or search path `text`, replace each path in `checkout` that also exists in `tree`."""
    pattern = rf"""(?<![\w./-]){re.escape(checkout.root)}((?:/[^\s:;&|'")]*)?)(?![^\s:;&|'")])"""
    return re.sub(pattern, lambda match: path if os.path.exists(path := tree.root + match[1]) else match[0], text)


def _find_hook_directory(checkout: WorkingTree, tree: WorkingTree) -> str:
    # Gemini CLI's shell hides the system's config, and adds an empty value that the pattern "." skips.
    is_gemini = "GEMINI_CLI" in os.environ
    unset: dict[str, Any] = {"GIT_CONFIG_SYSTEM": None, "GIT_CONFIG_NOSYSTEM": None} if is_gemini else {}
    default, pattern = f"--default={checkout.get_common_path('hooks')}", "." if is_gemini else ".*"
    path = checkout.run_git("config", "--type=path", default, "--get", "core.hooksPath", pattern, **unset)
    # A worktree has its own copy of a fully tracked directory. It lacks an ignored one, such as Husky's.
    is_tracked = checkout.try_git("--literal-pathspecs", "ls-files", "--others", "--", path) == ""
    return os.path.join(tree.root if is_tracked else checkout.root, path) if path else os.devnull

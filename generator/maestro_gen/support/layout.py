"""Paths in a user's project, and in this installation."""

import os

from maestro_gen.portable.common.system import realpath

lazy from .diagnostics import Diagnostic, InputError

CONFIG_PATH = "maestro/config.json"
CONTEXT_PATH = "maestro/context.md"
ROLES_DIRECTORY = "maestro/agents"
SKILLS_DIRECTORY = "maestro/skills"
RULINGS_DIRECTORY = "maestro/rulings"
JUDGEMENT_PATH = "maestro/judgement.md"  # the loop's prompt; the template's is used if this is missing
SHARED_DIRECTORY = "maestro/shared"  # the copy of the policy that this one extends
ADOPTED_DIRECTORY = "maestro/adopted"  # the user's agent files, as they were before `init` converted them to roles
ORIGINALS_PATH = "maestro/originals.json"  # the other files that maestro replaced, for `uninstall`
LOCAL_DIRECTORY = "maestro/.local"  # the state of one checkout, which git ignores
HOOK_COMMAND_SUFFIX = " # maestro"  # identifies the hook commands that maestro registers

UPGRADE_FIX = "upgrade it: `uv tool upgrade maestro-gen` or `pipx upgrade maestro-gen`"

PACKAGE_DIRECTORY = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
# A wheel contains copier.yml and templates/. An editable install reads them from its checkout.
BUNDLE_DIRECTORY = os.path.join(PACKAGE_DIRECTORY, "bundle")
if not os.path.isdir(BUNDLE_DIRECTORY):
    BUNDLE_DIRECTORY = os.path.dirname(os.path.dirname(PACKAGE_DIRECTORY))


def find_enclosing_root(directory: str = ".") -> str | None:
    """Return the nearest project root at or above `directory`."""
    directory = realpath(directory)
    while not os.path.lexists(os.path.join(directory, CONFIG_PATH)):
        if directory == os.path.dirname(directory):
            return None
        directory = os.path.dirname(directory)
    return directory


def require_project_root() -> str:
    if root := find_enclosing_root():
        return root
    description = "not found in this directory or above it"
    raise InputError(Diagnostic("project-not-found", CONFIG_PATH, None, description, "run `maestro init`"))


def list_template_names(directory: str) -> set[str]:
    """Return the names that the template creates in `directory` of a project."""
    return set(os.listdir(os.path.join(BUNDLE_DIRECTORY, "templates", "project", directory)))

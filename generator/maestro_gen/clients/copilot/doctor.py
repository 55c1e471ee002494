"""Detect the conditions in which Copilot CLI silently skips a project's hooks."""

import os
from collections.abc import Iterator
from pathlib import Path

from maestro_gen.compiler.policy.model import Policy
from maestro_gen.management.doctor.client_checks import CheckResult, require_installed_client, skip_project_check
from maestro_gen.management.user_hooks.registration import is_user_guard_entry, read_registered_hooks
from maestro_gen.portable.common.text_formats import read_json_setting
from maestro_gen.support.diagnostics import Diagnostic
from maestro_gen.support.git import try_git

from .spec import SPEC

# It requests a stronger tier than the agent file requires, and Copilot CLI would keep the file's.
REFUSED_CALL = {"tool_name": "Agent", "tool_input": {"agent_type": "maestro probe", "model": "fable"}}
check_project = skip_project_check


def prepare_probe(root: str, home: str) -> dict[str, str]:
    Path(home, "agents").mkdir()
    Path(home, "agents", "maestro probe.md").write_text("---\nmodel: haiku\nmodel-policy: required\n---\n")
    return {SPEC.home_variable: home}


@require_installed_client(SPEC, old_version_effect="its transcripts may not tell the guard a caller's model")
def check_installation(policy: Policy) -> Iterator[CheckResult]:
    if diagnostic := check_hook_location(policy.root):
        yield diagnostic
    yield check_trust(policy.root) or "Copilot CLI trusts this directory"


def check_trust(root: str) -> Diagnostic | None:
    trusted = read_json_setting(f"{SPEC.get_home()}/config.json", "trustedFolders")
    if isinstance(trusted, list) and any(Path(root).is_relative_to(os.path.realpath(str(path))) for path in trusted):
        return None
    description = "Copilot CLI does not trust this directory, so it runs none of these hooks"
    fix = "start `copilot` here, and have it remember that you trust the directory"
    return Diagnostic("project-not-trusted", SPEC.hook_file, None, description, fix)


def check_hook_location(root: str) -> Diagnostic | None:
    if not try_git(root, "rev-parse", "--show-prefix") or any(map(is_user_guard_entry, read_registered_hooks(SPEC))):
        return None
    description = "is below the repository's root, where Copilot CLI does not look for hooks"
    fix = "run `maestro hooks install`, which installs the guard but no ruling's hook"
    return Diagnostic("hooks-not-loaded", SPEC.hook_file, None, description, fix)

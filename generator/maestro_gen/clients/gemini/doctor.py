"""Check that Gemini CLI trusts the project and its roles. No command reports that, so this reads its files."""

import os
from collections.abc import Iterator
from pathlib import Path

from maestro_gen.compiler.policy.model import Policy
from maestro_gen.management.doctor.client_checks import CheckResult, require_installed_client, skip_project_check
from maestro_gen.portable.common.text_formats import read_json_setting
from maestro_gen.support.diagnostics import Diagnostic

from .guard.agents import is_role_accepted
from .spec import SPEC

REFUSED_CALL = {"tool_name": "invoke_agent", "tool_input": {"agent_name": "generalist", "prompt": "[tier: no tier]"}}
check_project = skip_project_check


def prepare_probe(root: str, home: str) -> dict[str, str]:
    return {SPEC.home_variable: home}


@require_installed_client(SPEC, old_version_effect="its transcripts may not tell the guard who makes a call")
def check_installation(policy: Policy) -> Iterator[CheckResult]:
    if diagnostic := check_trust(policy.root):
        yield diagnostic
        return
    yield "Gemini CLI trusts this directory"
    if pending_roles := [role.name for role in policy.roles if not is_role_accepted(policy.root, role.name)]:
        description = f"Gemini CLI can't dispatch {', '.join(pending_roles)} until you accept each as it is now"
        fix = "start `gemini` here and accept the new agents"
        yield Diagnostic("agents-not-accepted", SPEC.agents_directory, None, description, fix)
    else:
        yield "Gemini CLI has your acceptance of each role"


def check_trust(root: str) -> Diagnostic | None:
    if _is_trusted(root):
        return None
    message = "Gemini CLI does not trust this directory, so it runs no job and loads no roles, settings or hooks here"
    fix = "start `gemini` here and trust the directory; `--skip-trust` is not enough"
    return Diagnostic("project-not-trusted", SPEC.config_directory, None, message, fix)


def _is_trusted(root: str) -> bool:
    """Of the trust rules that cover `root`, the one with the longest path applies."""
    if (override := os.environ.get("GEMINI_CLI_TRUST_WORKSPACE")) in ("true", "false"):
        return override == "true"
    if read_json_setting(f"{SPEC.get_home()}/settings.json", "security", "folderTrust", "enabled") is False:
        return True
    rules_path = os.environ.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH") or f"{SPEC.get_home()}/trustedFolders.json"
    rules = read_json_setting(rules_path)
    for path in sorted(rules, key=len, reverse=True) if isinstance(rules, dict) else ():
        directory = os.path.dirname(path) if rules[path] == "TRUST_PARENT" else path
        if Path(root).is_relative_to(os.path.realpath(directory)):
            return bool(rules[path] != "DO_NOT_TRUST")
    return False

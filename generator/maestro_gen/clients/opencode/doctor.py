"""Check OpenCode's merged settings, plugins and models, which it prints without calling a model."""

import json
import re
from collections.abc import Iterator

from maestro_gen.compiler.policy.model import Policy
from maestro_gen.management.doctor import client_checks
from maestro_gen.management.doctor.client_checks import (
    CheckResult,
)
from maestro_gen.support.diagnostics import Diagnostic

from .spec import SPEC

REFUSED_CALL = {"tool_name": "task", "tool_input": {"subagent_type": "general", "model": "no tier"}}
_OFFLINE_ENV = {"npm_config_offline": "true"}  # any plugin triggers an npm install, which maestro's does not need
check_project = client_checks.skip_project_check


def prepare_probe(root: str, home: str) -> dict[str, str]:
    return {SPEC.home_variable: home}


@client_checks.require_installed_client(SPEC, old_version_effect="maestro's plugin has not been tested")
def check_installation(policy: Policy) -> Iterator[CheckResult]:
    result = client_checks.run_probe_command([SPEC.name, "debug", "config"], policy.root, **_OFFLINE_ENV)
    if result.returncode:
        error = re.sub(r"\x1b\[[\d;]*m", "", result.stderr)  # it prints colors even to a pipe
        message = f"OpenCode does not start here: {' '.join(error.split())[:300]}"
        fix = "run `opencode` and fix what it reports"
        yield Diagnostic("client-query-failed", SPEC.config_directory, None, message, fix)
        return
    if any(str(plugin).endswith(f"/{SPEC.plugin_file}") for plugin in json.loads(result.stdout).get("plugin", ())):
        yield "OpenCode finds maestro's plugin"
    else:
        message = "OpenCode does not find this, so it runs no guard"
        yield Diagnostic("hooks-not-loaded", SPEC.plugin_file, None, message, "run `maestro regen`")
    models = client_checks.run_probe_command([SPEC.name, "models"], policy.root, **_OFFLINE_ENV).stdout.split()
    yield from client_checks.check_model_ids(policy, SPEC, models, "opencode models", "sign in to its provider, or ")

"""Check that Codex trusts the project, lists its models and runs its hooks. No query calls a model."""

import json
import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE, STDOUT, Popen
from typing import Any

from maestro_gen import __version__
from maestro_gen.compiler.policy.model import Policy
from maestro_gen.compiler.targets.hooks import build_ruling_hooks
from maestro_gen.management.doctor import client_checks
from maestro_gen.management.doctor.client_checks import (
    CheckResult,
)
from maestro_gen.management.user_hooks.registration import find_missing_events
from maestro_gen.support.diagnostics import Diagnostic
from maestro_gen.support.filesystem.operating_system import kill_process_group
from maestro_gen.support.layout import HOOK_COMMAND_SUFFIX

from .managed import REQUIREMENTS_FILE
from .spec import CONFIG_FILE, SPEC

# It requests a higher effort than the agent file sets, and Codex would keep the file's.
REFUSED_CALL = {"tool_name": "spawn_agent", "tool_input": {"agent_type": "maestro probe", "reasoning_effort": "xhigh"}}
check_project = client_checks.skip_project_check


def prepare_probe(root: str, home: str) -> dict[str, str]:
    Path(home, "agents").mkdir()
    Path(home, "agents", "probe.toml").write_text('name = "maestro probe"\nmodel_reasoning_effort = "low"\n')
    return {SPEC.home_variable: home}


@client_checks.require_installed_client(SPEC, old_version_effect="it may tell hooks too little to enforce floors")
def check_installation(policy: Policy) -> Iterator[CheckResult]:
    requests: dict[str, object] = {
        "config/read": {"cwd": policy.root, "includeLayers": True},
        "configRequirements/read": None,
        "hooks/list": {"cwds": [policy.root]},
    }
    results = _query_app_server(policy.root, requests)
    if isinstance(results, str):
        message = f"Codex does not answer here: {results}"
        yield Diagnostic("client-query-failed", CONFIG_FILE, None, message, "run `codex` and fix what it reports")
        return
    config, requirements = results["config/read"], results["configRequirements/read"].get("requirements") or {}
    if any(layer["name"]["type"] == "project" and layer.get("disabledReason") for layer in config["layers"]):
        message = "Codex does not trust this project, so it loads none of its roles, settings or hooks"
        fix = "start `codex` here, trust the project, then approve its hooks under /hooks"
        yield Diagnostic("project-not-trusted", SPEC.config_directory, None, message, fix)
        return
    yield "Codex trusts this project"
    yield from _check_model_ids(policy)

    hooks_requirement = (requirements.get("featureRequirements") or {}).get("hooks")
    message = "features.hooks is off, so Codex runs no guard"
    if hooks_requirement is False:
        fix = "ask your administrator to remove that key"
        yield Diagnostic("hooks-disabled", REQUIREMENTS_FILE, None, message, fix)
    elif not hooks_requirement and (config["config"].get("features") or {}).get("hooks") is False:
        yield Diagnostic("hooks-disabled", "config.toml", None, message, "remove that key")
    else:
        listing = results["hooks/list"]["data"][0]
        yield from _check_hooks(policy, listing, is_managed_only=bool(requirements.get("allowManagedHooksOnly")))


def _check_model_ids(policy: Policy) -> Iterator[CheckResult]:
    """Codex fails a spawn whose model it does not list."""
    if not policy.rules.ids.get(SPEC.name):
        return
    result = client_checks.run_probe_command(["codex", "debug", "models"], policy.root)
    if result.returncode:
        message = f"Codex does not list its models: {result.stderr.strip()}"
        yield Diagnostic("client-query-failed", CONFIG_FILE, None, message, "fix what it reports")
    else:
        models = [model["slug"] for model in json.loads(result.stdout)["models"]]
        yield from client_checks.check_model_ids(policy, SPEC, models, "codex debug models")


def _check_hooks(policy: Policy, listing: dict[str, Any], is_managed_only: bool) -> Iterator[CheckResult]:
    """Each of the guard's events needs one active hook: the project's, the user's or a managed one."""
    guard_hooks = [hook for hook in listing["hooks"] if SPEC.is_guard_command(str(hook.get("command")))]
    project_statuses = [hook["trustStatus"] for hook in guard_hooks if hook["source"] == "project"]
    active = [(hook["eventName"], hook["matcher"] or "") for hook in guard_hooks if _is_active(hook)]
    approval_fix = "start `codex` here and approve them under /hooks"
    if not find_missing_events(SPEC, active):
        yield "Codex runs the guard's hooks"
    elif is_managed_only:
        fix = "ask your administrator to add the hooks that `maestro hooks install --print` shows"
        yield Diagnostic("hooks-disabled", REQUIREMENTS_FILE, None, "allow_managed_hooks_only turns the guard off", fix)
    elif "modified" in project_statuses:
        message = "the guard's command has changed since you approved it, so Codex skips its hooks"
        yield Diagnostic("hook-approval-outdated", SPEC.hook_file, None, message, approval_fix)
    elif project_statuses:
        message = "the guard's hooks are not approved or are off, so Codex skips them"
        yield Diagnostic("hooks-not-approved", SPEC.hook_file, None, message, approval_fix)
    else:
        detail = " ".join(map(str, [*listing["errors"], *listing["warnings"]])) or "it lists none of them"
        message = f"Codex does not load maestro's hooks: {detail}"
        yield Diagnostic("hooks-not-loaded", SPEC.hook_file, None, message, "fix that file")

    inactive = [hook for hook in listing["hooks"] if not _is_active(hook)]
    if is_managed_only and build_ruling_hooks(policy, SPEC):
        message = "allow_managed_hooks_only turns off the rulings' hooks"
        fix = "have it removed, or supersede those rulings"
        yield Diagnostic("ruling-hooks-disabled", REQUIREMENTS_FILE, None, message, fix)
    elif any(str(hook.get("command")).endswith(HOOK_COMMAND_SUFFIX) and hook not in guard_hooks for hook in inactive):
        message = "the rulings' hooks are not approved or are off, so Codex skips them"
        yield Diagnostic("hooks-not-approved", SPEC.hook_file, None, message, approval_fix)
    user_paths = [hook["sourcePath"] for hook in inactive if hook in guard_hooks and hook["source"] == "user"]
    if user_paths and not any(hook["trustStatus"] == "managed" for hook in guard_hooks):
        message = "the user-level hooks are not approved or are off, so Codex has no guard outside a project"
        yield Diagnostic("hooks-not-approved", user_paths[0], None, message, approval_fix, is_warning=True)


def _is_active(hook: dict[str, Any]) -> bool:
    return hook["trustStatus"] in ("trusted", "managed") and bool(hook["enabled"])


def _query_app_server(root: str, requests: dict[str, object]) -> dict[str, Any] | str:
    """Send `requests`, which map methods to parameters. Return the results by method, or an error message."""
    client_info = {"name": "maestro", "version": __version__}
    messages = [
        {"id": "hello", "method": "initialize", "params": {"clientInfo": client_info}},
        {"method": "initialized"},
        *({"id": method, "method": method, "params": params} for method, params in requests.items()),
    ]
    results: dict[str, Any] = {}
    command, error = [shutil.which("codex") or "codex", "app-server"], "it printed nothing"
    with Popen(command, cwd=root, stdin=PIPE, stdout=PIPE, stderr=STDOUT, start_new_session=True) as server:
        assert server.stdin and server.stdout
        timer = threading.Timer(client_checks.COMMAND_TIMEOUT_SECONDS, kill_process_group, (server.pid,))
        timer.start()
        with suppress(BrokenPipeError):  # its output has the reason for its exit
            os.write(server.stdin.fileno(), "".join(json.dumps(message) + "\n" for message in messages).encode())
        for line in server.stdout:
            reply = json.loads(line) if line.startswith(b"{") else {"error": line.decode(errors="replace").strip()}
            if "error" in reply:
                error = reply["error"]["message"] if isinstance(reply["error"], dict) else reply["error"] or error
            if reply.get("id") in requests:
                results[reply["id"]] = reply.get("result")
            if len(results) == len(requests):
                server.stdin.close()
        timer.cancel()
    return results if len(results) == len(requests) and all(results.values()) else " ".join(error.split())

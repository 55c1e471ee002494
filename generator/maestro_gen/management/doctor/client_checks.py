"""The protocol of each client's `doctor.py`, and the helpers that those modules share."""

import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from maestro_gen.compiler.policy.model import Policy
from maestro_gen.portable.common.client_spec import ClientSpec
from maestro_gen.portable.common.lock_file import parse_version
from maestro_gen.support import client_registry
from maestro_gen.support.diagnostics import Diagnostic, suggest_known_name
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.layout import CONFIG_PATH

type CheckResult = Diagnostic | str  # a string describes a check that passed
type MachineCheck = Callable[[Policy], Iterator[CheckResult]]
type ProbeResult = subprocess.CompletedProcess[str]

COMMAND_TIMEOUT_SECONDS = 30


class ClientDoctor(Protocol):
    """A client's `doctor.py`: the checks that only this client needs."""

    REFUSED_CALL: dict[str, Any]  # a hook payload that the guard refuses under any policy

    def prepare_probe(self, root: str, home: str) -> dict[str, str]:
        """Prepare the empty directory `home` for REFUSED_CALL, and return the hook's environment variables."""

    def check_installation(self, policy: Policy) -> Iterator[CheckResult]:
        """The results that `maestro doctor` reports. It may run the client."""


def load_doctor(client: str) -> ClientDoctor:
    return client_registry.import_client_module(client, "doctor")


def run_probe_command(command: list[str], directory: str, stdin_text: str = "", **variables: str) -> ProbeResult:
    """Run `command`. As in a shell, a missing program gives exit code 127, and a timeout gives 124."""
    try:
        return subprocess.run(
            [shutil.which(command[0]) or command[0], *command[1:]],  # on Windows, npm installs a .cmd file
            cwd=directory,
            env=os.environ | variables,
            input=stdin_text,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=COMMAND_TIMEOUT_SECONDS,
        )
    except FileNotFoundError:
        return subprocess.CompletedProcess(command, 127, "", f"{command[0]} is not installed")
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, 124, "", f"timed out after {COMMAND_TIMEOUT_SECONDS} seconds")


def skip_project_check(policy: Policy, disk: DiskView) -> Iterator[Diagnostic]:
    """The `check_project` of a client that adds nothing to `maestro check`."""
    return iter(())


def require_installed_client(spec: ClientSpec, old_version_effect: str) -> Callable[[MachineCheck], MachineCheck]:
    """Decorator that checks the client's version first. A missing client is a warning, as most users have only one."""
    name, fix = spec.name, f"run `{spec.install_command}@latest`"

    def wrap_check(check: MachineCheck) -> MachineCheck:
        def check_installation(policy: Policy) -> Iterator[CheckResult]:
            if not shutil.which(name):
                description = "is not installed here, so it was not checked"
                yield Diagnostic("client-not-installed", name, None, description, f"to use it, {fix}", is_warning=True)
                return
            if not (match := re.search(r"\d+\.\d+\.\d+", run_probe_command([name, "--version"], policy.root).stdout)):
                yield Diagnostic("unknown-client-version", name, None, "does not print its version", fix)
            elif parse_version(match[0]) < parse_version(spec.minimum_version):
                description = f"{match[0]} is too old: before {spec.minimum_version}, {old_version_effect}"
                yield Diagnostic("client-too-old", name, None, description, fix)
            else:
                yield f"{name} is {match[0]}"
            yield from check(policy)

        return check_installation

    return wrap_check


def check_model_ids(
    policy: Policy, spec: ClientSpec, listed_models: list[str], command: str, fix_prefix: str = ""
) -> Iterator[CheckResult]:
    """Check model.ids against `listed_models`, which `command` printed. A forbidden tier's model is never used."""
    for tier, model in policy.rules.ids[spec.name].items():
        if model in listed_models:
            yield f"{spec.title} knows {model}"
        elif tier not in policy.rules.forbid:
            description = f"model.ids.{spec.name}.{tier} is {model}, which `{command}` lacks, so its dispatches fail"
            fix = fix_prefix + suggest_known_name(model, listed_models)
            yield Diagnostic("unknown-model-id", CONFIG_PATH, None, description, fix)

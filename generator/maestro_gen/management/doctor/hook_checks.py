"""Run the project's, user-level and managed hooks as they are registered, the way a client does."""

import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from maestro_gen.compiler.targets.hook_commands import GUARD_NOT_STARTED_MESSAGE
from maestro_gen.compiler.targets.outputs import SettingsEntry
from maestro_gen.management.user_hooks import registration
from maestro_gen.portable.common.client_spec import USER_GUARD_DIRECTORY, ClientSpec
from maestro_gen.portable.common.system import WINDOWS, realpath
from maestro_gen.portable.guard.project_discovery import MAX_SEARCHED_DIRECTORIES, find_nearby_projects
from maestro_gen.support.diagnostics import Diagnostic, InputError
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.filesystem.operating_system import get_hook_shell_argv
from maestro_gen.support.formats.json_text import parse_json
from maestro_gen.support.git import try_git
from maestro_gen.support.layout import HOOK_COMMAND_SUFFIX

from .client_checks import CheckResult, ProbeResult, load_doctor, run_probe_command

_INSTALL_FIX = "run `maestro hooks install`"
_MANAGED_FIX = "ask your administrator to follow `maestro hooks install --print`"


def check_project_hooks(root: str, spec: ClientSpec) -> Iterator[CheckResult]:
    disk, path, fix = DiskView(root), spec.hook_file, "run `maestro regen`"
    try:
        settings = parse_json(path, (disk.read_text(path) or "").strip() or "{}", spec.allows_json_comments)
    except InputError:  # the drift check reports it
        return
    hooks = [e for e in registration.list_hook_entries(settings) if e.value["command"].endswith(HOOK_COMMAND_SUFFIX)]
    guard_hooks = [entry for entry in hooks if spec.guard_directory in _get_platform_command(spec, entry)]
    if not any(entry.keys[-1] == spec.pre_tool_event for entry in guard_hooks):
        yield Diagnostic("guard-not-registered", path, None, "does not register the guard", fix)
        return
    if not disk.stat_path(launcher := f"{spec.guard_directory}/hook.py").mode:
        yield Diagnostic("guard-file-missing", launcher, None, "is missing, so the guard can't run", fix)
        return
    yield _probe_guard(root, spec, guard_hooks, path, "guard", "run `maestro regen --force`")

    # A ruling's hook gets only the allowed call: what it refuses is unknown, and other calls may have side effects.
    for entry in hooks:
        if entry.keys[-1] == spec.pre_tool_event and entry not in guard_hooks:
            result = _run_hook(root, spec, _get_platform_command(spec, entry), _build_allowed_call(spec))
            if result.returncode not in (0, 2):
                effect = "may block every call" if spec.failed_hook_blocks else "lets every call through"
                description = f"a ruling's hook fails, so it {effect}: {_summarize_output(result)}"
                fix = "fix the script, or install its interpreter"
                yield Diagnostic("ruling-hook-failed", path, None, description, fix)


def check_user_hooks(root: str, spec: ClientSpec, lacks_personal_settings: bool) -> Iterator[CheckResult]:
    """Check the user-level and managed guards. Without either, report where a conversation would be unguarded."""
    user_path, user_hooks = spec.get_user_path(spec.hook_file), []
    try:
        user_hooks = list(filter(registration.is_user_guard_entry, registration.read_registered_hooks(spec)))
    except InputError as error:
        yield from (replace(diagnostic, is_warning=True) for diagnostic in error.diagnostics)
    if is_installed := bool(user_hooks):
        yield from _check_installed_guard(root, spec, user_path, user_hooks, None)
    if spec.has_managed_hooks:
        managed = registration.load_managed_settings(spec.name)
        for path, settings in managed.read_settings():
            entries = registration.list_hook_entries(settings)
            if hooks := [entry for entry in entries if spec.is_guard_command(entry.value["command"])]:
                is_installed |= any(map(registration.is_user_guard_entry, hooks))
                yield from _check_installed_guard(root, spec, path, hooks, managed.MANAGED_DIRECTORY)

    top_level = realpath(try_git(root, "rev-parse", "--show-toplevel") or root)
    if is_installed:
        if top_level != root and root not in find_nearby_projects(top_level, f"{spec.guard_directory}/policy.json"):
            description = f"started above this project, {spec.title}'s guard misses what scripts write here"
            fix = "start it in the project: the search skips hidden directories, and ends after"
            fix += f" {MAX_SEARCHED_DIRECTORIES:,} directories"
            yield Diagnostic("project-not-discoverable", root, None, description, fix, is_warning=True)
    elif top_level != root or lacks_personal_settings or spec.needs_root:
        location = "in a subdirectory" if top_level == root else "elsewhere in this repository"
        description = f"has no guard, so the policy does not hold when {spec.title} starts {location}"
        yield Diagnostic("user-guard-missing", user_path, None, description, _INSTALL_FIX, is_warning=True)
    else:
        yield f"{spec.title} finds the guard when it starts in this project; to start it elsewhere, {_INSTALL_FIX}"


def _check_installed_guard(
    root: str, spec: ClientSpec, path: str, hooks: list[SettingsEntry], managed_directory: str | None
) -> Iterator[CheckResult]:
    """Check the guard that `hooks` in the file `path` run. Without `managed_directory`, it is the user-level one."""
    label, fix = ("managed guard", _MANAGED_FIX) if managed_directory else ("user-level guard", _INSTALL_FIX)
    yield _probe_guard(root, spec, hooks, path, label, fix)
    if missing := registration.find_missing_events(spec, [(entry.keys[-1], entry.matcher) for entry in hooks]):
        description = f"the {label} is not registered for all of its events ({', '.join(missing)})"
        # A managed guard may be the only one that runs, so for it this is an error.
        yield Diagnostic("guard-not-registered", path, None, description, fix, is_warning=not managed_directory)
    elif spec.plugin_file and not os.path.isfile(plugin_path := spec.get_user_path(spec.plugin_file)):
        yield Diagnostic("guard-file-missing", plugin_path, None, f"is missing, so nothing runs the {label}", fix)
    elif any(map(registration.is_user_guard_entry, hooks)):
        directory = Path(managed_directory or spec.get_home(), USER_GUARD_DIRECTORY)
        files = {directory / name: data for name, data in registration.build_user_guard_files(spec).items()}
        if any(file.exists() and file.read_bytes() != data for file, data in files.items()):  # else the probe fails
            description = f"the {label} is out of date, or from another version of maestro"
            yield Diagnostic("guard-outdated", str(directory), None, description, fix, is_warning=True)


def _get_platform_command(spec: ClientSpec, hook: SettingsEntry) -> str:
    return str((WINDOWS and hook.value.get(spec.windows_command_key)) or hook.value["command"])


def _probe_guard(
    root: str, spec: ClientSpec, hooks: list[SettingsEntry], path: str, label: str, reinstall_fix: str
) -> CheckResult:
    """Send an allowed call, a forbidden call and a session start to the guard that `hooks` in `path` run."""
    if not shutil.which(shell := get_hook_shell_argv(spec.prefers_git_bash)[0]):
        description = f"the {label} can't run, as {shell} is not on PATH"
        return Diagnostic("shell-not-found", path, None, description, "install it, or add its directory to PATH")
    commands = {entry.keys[-1]: _get_platform_command(spec, entry) for entry in hooks}
    allowed = _run_hook(root, spec, commands.get(spec.pre_tool_event, ""), _build_allowed_call(spec))
    forbidden = _run_hook(root, spec, commands.get(spec.pre_tool_event, ""), load_doctor(spec.name).REFUSED_CALL)
    started = _run_hook(root, spec, commands.get("SessionStart", ""), {"hook_event_name": "SessionStart"})
    fix = f"{reinstall_fix}, and check that the Python on PATH is 3.9 or later"
    if allowed.returncode == 127 or GUARD_NOT_STARTED_MESSAGE in allowed.stdout:
        description = f"the {label} can't run, as there is no Python on PATH"
        return Diagnostic("python-not-found", path, None, description, "install Python 3.9 or later")
    if allowed.returncode or allowed.stdout or started.returncode or started.stderr:
        description = f"the {label} fails a harmless call: {_summarize_output(allowed, started)}"
        return Diagnostic("guard-probe-failed", path, None, description, fix)
    if not is_refusal(forbidden):
        description = f"the {label} allows a call that it must refuse: {_summarize_output(forbidden)}"
        return Diagnostic("guard-not-enforcing", path, None, description, fix)
    return f"{spec.title}'s {label} passes a harmless call and refuses a forbidden one"


def _build_allowed_call(spec: ClientSpec) -> dict[str, Any]:
    return {"tool_name": spec.shell_tool, "tool_input": {"command": "true"}}


def is_refusal(result: ProbeResult) -> bool:
    return result.returncode == 2 or '": "deny"' in result.stdout


def _run_hook(root: str, spec: ClientSpec, command: str, payload: dict[str, Any]) -> ProbeResult:
    # A unique id keeps one guard from skipping the call because another has judged an equal one.
    request = {"hook_event_name": spec.pre_tool_event, "cwd": root, "tool_use_id": uuid.uuid4().hex} | payload
    with tempfile.TemporaryDirectory() as home:
        if (user_guard := Path(spec.get_home(), USER_GUARD_DIRECTORY)).is_dir():  # the user-level hook looks in `home`
            shutil.copytree(user_guard, f"{home}{spec.home_suffix}/{USER_GUARD_DIRECTORY}")
        argv = [*get_hook_shell_argv(spec.prefers_git_bash), command]
        return run_probe_command(argv, root, json.dumps(request), **load_doctor(spec.name).prepare_probe(root, home))


def _summarize_output(*results: ProbeResult) -> str:
    output = next((text for result in results for text in (result.stderr, result.stdout) if text.strip()), "")
    return " ".join(output.split())[:300] or f"exit {results[0].returncode}"

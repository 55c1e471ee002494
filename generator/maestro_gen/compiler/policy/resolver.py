"""Check that every active ruling has a mechanism that exists and works. A hook must also be registered."""

import json
import re
import shlex
import stat
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import msgspec

from maestro_gen.compiler.sources.config import MaestroConfig
from maestro_gen.compiler.sources.config_validation import InputFault, find_pattern_fault
from maestro_gen.compiler.sources.json_document import JsonDocument
from maestro_gen.compiler.sources.rulings.model import MECHANISM_FORMS, Ruling, RulingMechanism
from maestro_gen.portable.common.policy_rules import normalize_model
from maestro_gen.portable.common.system import WINDOWS
from maestro_gen.support import client_registry
from maestro_gen.support.diagnostics import Diagnostic, InputError, find_closest_name, suggest_known_name
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.filesystem.operating_system import is_executable_mode
from maestro_gen.support.formats import json_text
from maestro_gen.support.layout import CONFIG_PATH

from . import mechanisms

_BUILTIN_GUARDS = ("named-tier",)
_ABSENT = object()


class MechanismResolver(msgspec.Struct, dict=True):  # `dict` allows cached properties
    disk: DiskView
    config: MaestroConfig
    document: JsonDocument | None  # None if the config has errors; `config` mechanisms are then skipped

    def check_rulings(self, rulings: list[Ruling]) -> Iterator[Diagnostic]:
        test_commands = self.config.orchestrator.test_cmd.values()
        for ruling in (ruling for ruling in rulings if ruling.status == "active"):
            if not ruling.mechanisms:
                fix = f"list one under `## Enforcement` ({MECHANISM_FORMS}), or mark the page DRAFT"
                line, message = ruling.enforcement_line or ruling.line, f"{ruling.id} is active but has no mechanism"
                yield Diagnostic("missing-mechanism", ruling.path, line, message, fix)
            for mechanism in ruling.mechanisms:
                try:
                    fault = self._check_mechanism(mechanism)
                except InputError as error:
                    cause = error.diagnostics[0]
                    location = f"{cause.path}:{cause.line}" if cause.line else cause.path
                    fault = InputFault(cause.code, f"{location} {cause.description}", cause.fix)
                if fault and ruling.is_shared and mechanism.kind == "config":
                    fix = "set it there, or change the ruling in its own repository"
                    fault = msgspec.structs.replace(fault, fix=fix)
                if fault:
                    yield fault.to_diagnostic(ruling.path, mechanism.line, f"{ruling.id}: ")
                elif fault := mechanisms.check_effectiveness(self.disk, mechanism, test_commands):
                    yield fault.to_diagnostic(ruling.path, mechanism.line, f"{ruling.id}: ", is_warning=True)

    def _check_mechanism(self, mechanism: RulingMechanism) -> InputFault | None:
        target = mechanism.target
        if not target.strip(" .`"):
            description = f"{mechanism.kind} needs {'a reason' if mechanism.kind == 'advisory' else 'an argument'}"
            return InputFault("incomplete-mechanism", description, f"write one of: {MECHANISM_FORMS}")
        match mechanism.kind:
            case "unknown":
                fix = f"write one of these, with the backticks: {MECHANISM_FORMS}"
                return InputFault("unknown-mechanism", f'"{target[:80]}" is not a mechanism', fix)
            case "guard" if target.lower() not in _BUILTIN_GUARDS:
                fix = suggest_known_name(target, _BUILTIN_GUARDS)
                return InputFault("unknown-guard", f"`{target}` is not a built-in guard", fix)
            case "config" if self.document:
                return self._check_config_value(mechanism, self.document)
            case "hook":
                return self._check_hook(mechanism)
            case "deny command":
                return _check_command_prefix(target)
            case "deny path" if target.startswith("!"):
                fix = "deny a narrower pattern"
                return InputFault("invalid-path-pattern", "a denied path can't start with `!`", fix)
            case "deny path" if f"{target}/".startswith(f"{self.disk.root}/"):
                fix = "write it from the project's root"
                return InputFault("invalid-path-pattern", f"{target} is an absolute path", fix)
            case "deny path":
                return find_pattern_fault(target)
            case "test" if not self.disk.stat_path(mechanisms.get_target_file(mechanism)).mode:
                return InputFault("missing-test", f"the test {target} does not exist", "add it, or correct the path")
        return None

    def _check_config_value(self, mechanism: RulingMechanism, document: JsonDocument) -> InputFault | None:
        key = mechanism.target
        if not mechanism.value:
            fix = 'write it as config `key` = `"value"`'
            return InputFault("incomplete-mechanism", f"config `{key}` has no value", fix)
        try:
            expected = json_text.parse_json(CONFIG_PATH, mechanism.value)
        except InputError:  # an unquoted string
            expected = mechanism.value.strip("'‘’")
        keys, actual = _look_up_key(msgspec.to_builtins(self.config), key)
        if actual is _ABSENT:
            keys, actual = _look_up_key(document.data, key)
        if _normalize_value(actual) == _normalize_value(expected):
            return None
        state = "does not set it" if actual is _ABSENT or actual is None else f"has {json.dumps(actual)}"
        description = f"it requires {key} to be {json.dumps(expected)}, but {document.format_location(keys)} {state}"
        return InputFault("config-contradicts-ruling", description, "set it there, or supersede the ruling")

    @cached_property
    def _user_hook_commands(self) -> list[str]:
        return [
            handler["command"]
            for spec in client_registry.list_targets()
            for text in mechanisms.read_settings_versions(self.disk, spec.hook_file)
            for event, _, handler in mechanisms.iter_user_hooks(spec, text)
            # An event that nearly matches a known one is misspelled. Any other may be newer than `hook_events`.
            if event in spec.hook_events or not find_closest_name(event, spec.hook_events, 0.9)
        ]

    def _check_hook(self, hook: RulingMechanism) -> InputFault | None:
        path, client = mechanisms.get_target_path(hook), mechanisms.find_hook_client(hook)
        subject, info = f"the hook {path}", self.disk.stat_path(path)
        if not stat.S_ISREG(info.mode):
            return InputFault("missing-hook-script", f"{subject} does not exist", "add the script, or correct the path")
        if not hook.event:
            commands = [command for command in self._user_hook_commands if mechanisms.runs_script(command, path)]
            if not commands:
                fix = "add `on <Event> <matcher>` for maestro to register it"
                return InputFault("unregistered-hook", f"{subject} is not registered", fix)
            is_run_directly = all(command.split()[0].rstrip("\"'").endswith(path) for command in commands)
            return self._check_script(path) if is_run_directly else None
        if client is None or path.startswith(f"{client.guard_directory}/"):
            directories = " or ".join(f"{spec.hooks_directory}/" for spec in client_registry.list_targets())
            return InputFault("misplaced-hook", f"{subject} is not in a hooks directory", f"move it to {directories}")
        if not info.real_path.startswith(self.disk.stat_path(client.hooks_directory).real_path + "/"):
            fix = "replace the link with the script"
            return InputFault("misplaced-hook", f"{subject} is a link to a file that agents can edit", fix)
        if client not in self.config.client_specs:
            description = f"{subject} can't be registered while targets.{client.name} is off"
            return InputFault("hook-target-disabled", description, "turn it on, or move it")
        if mechanisms.find_hook_event(hook) is None:
            fix = suggest_known_name(hook.event, client.hook_events)
            return InputFault("unknown-hook-event", f"`{hook.event}` is not a hook event of {client.name}", fix)
        try:
            re.compile(hook.matcher if hook.matcher != "*" else "")
        except (re.error, RecursionError, OverflowError) as error:
            description = f"the matcher `{hook.matcher}` is not a regular expression ({error})"
            return InputFault("invalid-hook-matcher", description, "write it as in `Edit|Write`")
        return self._check_script(path)

    def _check_script(self, path: str) -> InputFault | None:
        first_line = (self.disk.read_bytes(path) or b"").partition(b"\n")[0]
        if not is_executable_mode(self.disk.stat_path(path).mode):
            reason, fix = "is not executable", f"run `chmod +x {shlex.quote(path)}`"
        elif not first_line.startswith((b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe")):
            reason, fix = "can't run without a `#!` line", "start it with one, such as `#!/bin/sh`"
        elif first_line.startswith(b"#!") and first_line.endswith(b"\r") and not WINDOWS:  # where git checks out CRLF
            reason, fix = "can't run with CRLF line endings", f"put `{path} eol=lf` in .gitattributes"
        else:
            return None
        return InputFault("hook-not-executable", f"the hook {path} {reason}", fix)


def _check_command_prefix(command: str) -> InputFault | None:
    try:
        tokens = mechanisms.split_command_prefix(command)
    except ValueError:
        return InputFault("invalid-denied-command", f"`{command}` has an unclosed quote", "close it")
    if any(word.startswith(("–", "—")) for word in tokens):
        return InputFault("invalid-denied-command", f"`{command}` has a typographic dash", "type it as `-` or `--`")
    if not tokens or any(word in ("|", "||", "&&", ";", ">") or "*" in word for word in tokens):
        fix = "write plain words, as in `git push --force`"
        return InputFault("invalid-denied-command", f"`{command}` is not the start of one command", fix)
    return None


def _look_up_key(value: Any, dotted_key: str) -> tuple[tuple[str, ...], Any]:
    """Return the keys that match `dotted_key`, and their value or _ABSENT. A key may contain dots, as model ids do."""
    keys: list[str] = []
    remainder = f"{dotted_key.lower()}."
    while remainder:
        matches = [key for key in value if remainder.startswith(f"{key.lower()}.")] if isinstance(value, dict) else []
        if not matches:
            return tuple(keys), _ABSENT
        keys.append(max(matches, key=len))
        value, remainder = value[keys[-1]], remainder[len(keys[-1]) + 1 :]
    return tuple(keys), value


def _normalize_value(value: Any) -> Any:
    """Make comparisons ignore order, nulls and the case of a tier, but distinguish 1 from true."""
    if isinstance(value, list):
        return sorted(map(repr, map(_normalize_value, value)))
    if isinstance(value, dict):
        return sorted((key, _normalize_value(item)) for key, item in value.items() if item is not None)
    return normalize_model(value) if isinstance(value, str) else (type(value), value)

"""The user-level guard's files, and the hooks that run it."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Protocol

from msgspec.structs import replace

from maestro_gen.compiler.policy.mechanisms import iter_hook_handlers
from maestro_gen.compiler.targets import guard_archive, hook_commands
from maestro_gen.compiler.targets.client_target import load_target
from maestro_gen.compiler.targets.hooks import HookRegistration
from maestro_gen.compiler.targets.outputs import SettingsEntry
from maestro_gen.portable.common.client_spec import USER_GUARD_DIRECTORY, ClientSpec
from maestro_gen.support import client_registry
from maestro_gen.support.filesystem.disk_view import decode_utf8
from maestro_gen.support.formats.json_text import parse_json

_LAUNCHER_PATH = f"{USER_GUARD_DIRECTORY}/hook.py"


class ManagedSettings(Protocol):
    """A client's `managed.py`: the settings that an administrator gives every user. Only with `has_managed_hooks`."""

    MANAGED_DIRECTORY: str

    def render_registration(self, hooks: list[HookRegistration]) -> tuple[str, str]:
        """The path of the file that registers managed hooks, and the text that registers `hooks`."""

    def read_settings(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """The path and content of each managed settings file on this machine."""


def load_managed_settings(client: str) -> ManagedSettings:
    return client_registry.import_client_module(client, "managed")


def build_user_guard_files(spec: ClientSpec) -> dict[str, bytes]:
    """Return the content of the guard's directory, by file name."""
    return guard_archive.build_guard_files(spec.name, guard_archive.USER_ENTRY)


def build_user_hooks(spec: ClientSpec, managed_directory: str | None = None) -> list[HookRegistration]:
    """Without `managed_directory`, the commands contain no absolute path, since users sync their settings."""
    commands = hook_commands.build_user_guard_commands(spec, _LAUNCHER_PATH, managed_directory)
    return [replace(hook, script=_LAUNCHER_PATH, commands=commands) for hook in load_target(spec.name).GUARD_HOOKS]


def read_user_settings(spec: ClientSpec) -> str | None:
    path = Path(spec.get_user_path(spec.hook_file))
    return decode_utf8(str(path), path.read_bytes()) if path.exists() else None


def read_registered_hooks(spec: ClientSpec) -> list[SettingsEntry]:
    """List every command hook in the user-level settings."""
    text = read_user_settings(spec) or ""
    if not text.strip("\ufeff \t\r\n"):
        return []
    return list_hook_entries(parse_json(spec.get_user_path(spec.hook_file), text, spec.allows_json_comments))


def list_hook_entries(settings: Any) -> list[SettingsEntry]:
    hooks = iter_hook_handlers(settings)
    return [SettingsEntry("hook", ("hooks", event), hook, group.get("matcher") or "") for event, group, hook in hooks]


def is_user_guard_entry(entry: SettingsEntry) -> bool:
    return _LAUNCHER_PATH in entry.value["command"]


def find_missing_events(spec: ClientSpec, registered_hooks: Iterable[tuple[str, str]]) -> list[str]:
    """List the guard's events that `registered_hooks`, which are pairs of event and matcher, don't cover."""
    covered = {(event.lower(), "" if matcher in ("*", ".*") else matcher) for event, matcher in registered_hooks}
    required = [(hook.event, hook.matcher) for hook in load_target(spec.name).GUARD_HOOKS]
    missing = [event for event, matcher in required if not covered & {(event.lower(), matcher), (event.lower(), "")}]
    return list(dict.fromkeys(missing))

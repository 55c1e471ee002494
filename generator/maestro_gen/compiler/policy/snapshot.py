"""Read one side of a policy comparison."""

import json
import stat

from msgspec import Struct

from maestro_gen.portable.common.lock_file import compute_output_digest
from maestro_gen.support import client_registry
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.filesystem.git_views import CommitView
from maestro_gen.support.formats import json_text, toml_text
from maestro_gen.support.git import find_ignore_rules
from maestro_gen.support.layout import CONFIG_PATH

from .loader import load_policy
from .mechanisms import get_target_file, iter_user_hooks, runs_script
from .model import Policy


class PolicySnapshot(Struct, frozen=True):
    """A policy, with the files and settings outside its sources that its rulings depend on."""

    policy: Policy
    file_digests: dict[str, str | None]  # by hook or test path; empty for a directory, None for a missing file
    registrations: dict[str, set[str]]  # hook path -> the user's entries for it in the clients' settings
    disabling_settings: set[tuple[str, str]]  # the path and text of each setting that turns the guard off


def read_policy_snapshot(disk: DiskView) -> PolicySnapshot | None:
    """Return None if there is no project. An unresolved mechanism is no error here, since it must be compared."""
    if not disk.stat_path(CONFIG_PATH).mode:
        return None
    policy = load_policy(disk, check_mechanisms=False)
    hooks, tests = ({get_target_file(item) for _, item in policy.get_mechanisms(kind)} for kind in ("hook", "test"))
    shared_scripts = policy.shared.scripts if policy.shared else {}
    digests = {path: _compute_file_digest(disk, shared_scripts.get(path, path)) for path in hooks | tests}
    registrations = {path: _read_registrations(disk, path) for path in hooks}
    return PolicySnapshot(policy, digests, registrations, _find_disabling_settings(disk))


def _compute_file_digest(disk: DiskView, path: str) -> str | None:
    mode = disk.stat_path(path).mode
    if not stat.S_ISREG(mode):
        return "" if mode else None
    return f"{compute_output_digest(disk.read_bytes(path) or b'')} {mode & stat.S_IXUSR}"


def _find_disabling_settings(disk: DiskView) -> set[tuple[str, str]]:
    """A client also reads these from personal settings files, which count unless git ignores them."""
    candidates = {
        (path, setting)
        for spec in client_registry.list_targets()
        for default_path, setting in spec.disabling_settings
        for path in (default_path, *spec.local_settings_files, *spec.unmanaged_settings)
    }
    ignored = {} if isinstance(disk, CommitView) else find_ignore_rules(disk.root, [path for path, _ in candidates])
    return {(path, setting) for path, setting in candidates if path not in ignored and _is_set(disk, path, setting)}


def _is_set(disk: DiskView, path: str, setting: str) -> bool:
    dotted_key, _, value = setting.partition("=")
    if not (text := (disk.read_text(path) or "").strip()):
        return False
    data = toml_text.parse_toml(path, text) if path.endswith(".toml") else json_text.parse_json(path, text, True)
    return bool(json_text.get_nested_value(data, tuple(dotted_key.split("."))) == json.loads(value))


def _read_registrations(disk: DiskView, script_path: str) -> set[str]:
    return {
        repr((spec.name, event, group.get("matcher") or "*", sorted(handler.items())))
        for spec in client_registry.list_targets()
        for event, group, handler in iter_user_hooks(spec, (disk.read_text(spec.hook_file) or "").strip() or "{}")
        if runs_script(handler["command"], script_path)
    }

"""Decide whether a tier may write a path, and identify the files through which the policy could be loosened.

`path` is relative to the project's root, except in `is_user_registration`.
"""

from __future__ import annotations

from collections.abc import Collection

from maestro_gen.portable.common.client_spec import ClientSpec
from maestro_gen.portable.common.policy_rules import PolicyRules
from maestro_gen.portable.common.records import FrozenRecord
from maestro_gen.portable.common.state_files import BREACH_LOG, LOCAL_DIRECTORY
from maestro_gen.portable.common.system import contains_path, expanduser, fold_case, join, normpath, relpath

from .path_patterns import find_denying_pattern, find_floored_areas

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

EXEMPT_WRITER = "(exempt)"  # replaces the model of an agent that meets every floor
CONFIG_PATH, LOCK_PATH = "maestro/config.json", "maestro/lock.json"
PAGE_DIRECTORIES = ("maestro/agents/", "maestro/rulings/")
_STATE_PREFIXES = (f"{LOCAL_DIRECTORY}/guard/", BREACH_LOG, ".git/maestro-guard/")


class WriteViolation(FrozenRecord):
    """The rules that a write to `path` breaks. With neither `denied_pattern` nor `area`, it changes the policy."""

    path: str
    reason: str  # names the denial if there is one, since no tier passes that
    denied_pattern: str | None = None
    area: str | None = None  # the area of `path` with the strongest floor, if the writer is below it


def find_write_violation(
    rules: PolicyRules, writer: str | None, path: str, changes_policy: bool = False
) -> WriteViolation | None:
    """Return None if an agent on the model `writer` may write `path`. With `writer=None`, find any restriction."""
    area = next(iter(find_floored_areas(rules, path)), None)
    if area and meets_floor(rules, writer, rules.floors[area]):
        area = None
    if pattern := find_denying_pattern(rules, path):
        return WriteViolation(path, f"{rules.denied_paths[pattern]} denies `{pattern}`", pattern, area)
    if area:
        return WriteViolation(path, f"the floor of the {area} area is {rules.floors[area]}", area=area)
    if changes_policy and not meets_floor(rules, writer, floor := get_policy_floor(rules)):
        return WriteViolation(path, f"a change to the agent policy needs {floor}")
    return None


def meets_floor(rules: PolicyRules, writer: str | None, floor: str) -> bool:
    """An unranked `writer` meets no floor."""
    return writer == EXEMPT_WRITER or rules.get_rank(writer) >= rules.get_rank(floor)


def get_policy_floor(rules: PolicyRules) -> str:
    """Return the tier that may change the policy where no user can be asked."""
    floors = list(rules.floors.values())
    # A project's first floor, if it is a weak one, must not let that tier change a shared policy.
    return rules.select_strongest([*floors, "opus"] if not floors or "shared" in rules.protected else floors)


def is_inside_any(path: str, directories: list[str]) -> bool:
    return any(fold_case(f"{path}/").startswith(fold_case(f"{directory}/")) for directory in directories)


def is_policy_source(rules: PolicyRules, path: str, locked_paths: Collection[str]) -> bool:
    """A new ruling or role, which is not in `locked_paths`, is not protected."""
    return (
        fold_case(path) == CONFIG_PATH
        or contains_path(path, rules.protected.get("scripts", ()))
        or is_inside_any(path, rules.protected.get("shared", []))
        or (fold_case(path).startswith(PAGE_DIRECTORIES) and contains_path(path, locked_paths))
    )


def is_settings_file(rules: PolicyRules, path: str) -> bool:
    """Return whether `path` is a client's file that registers the guard or can disable it."""
    return any(contains_path(path, rules.protected.get(key, ())) for key in ("registrations", "settings"))


def is_plugin_file(rules: PolicyRules, path: str) -> bool:
    """Return whether a client may load code through `path`. Such code can override the guard's decisions."""
    return any(f"/{plugin_path}/" in fold_case(f"/{path}/") for plugin_path in rules.plugin_paths)


def is_nested_plugin(rules: PolicyRules, path: str) -> bool:
    """Return whether `path` is a plugin file that the client loads only if it starts in a subdirectory."""
    is_top_level = is_inside_any(path, rules.plugin_paths) or is_settings_file(rules, path)
    return is_plugin_file(rules, path) and not is_top_level


def is_protected(rules: PolicyRules, root: str, path: str) -> bool:
    """Return whether `path` is a source of the policy or puts it into effect. The team's own agent files are not."""
    path = fold_case(path)
    if path == LOCK_PATH or path.startswith(_STATE_PREFIXES):
        return True
    if is_settings_file(rules, path) or is_plugin_file(rules, path):
        return True
    if is_inside_any(path, rules.protected.get("generated", [])) and contains_path(path, read_locked_paths(root)):
        return True
    return is_policy_source(rules, path, read_locked_paths(root) if path.startswith(PAGE_DIRECTORIES) else ())


def is_user_registration(rules: PolicyRules, spec: ClientSpec, root: str, path: str) -> bool:
    """Return whether the absolute `path`, which is outside `root`, is a user-level file that can disable the guard."""
    if is_plugin_file(rules, path):  # the client also loads plugins from the home directory and the parents of `root`
        components = root.split("/")
        parents = [expanduser("~"), *("/".join(components[:end]) for end in range(1, len(components)))]
        if is_inside_any(normpath(path), [f"{parent}/{plugin}" for parent in parents for plugin in rules.plugin_paths]):
            return True
    project_equivalent = f"{spec.config_directory}/{relpath(fold_case(path), fold_case(spec.get_home()))}"
    user_files = [f"{spec.config_directory}/{name}" for name in ("maestro", "settings.json", "config.json")]
    project_files = [spec.hook_file, spec.plugin_file, *spec.settings_files, *rules.plugin_paths]
    return is_inside_any(project_equivalent, user_files + project_files)


def read_lock_records(root: str) -> list[Any]:
    from maestro_gen.portable.common.lock_file import parse_lock

    try:
        with open(join(root, LOCK_PATH), "rb") as file:
            return parse_lock(file.read())
    except OSError:
        return []


def read_locked_paths(root: str) -> dict[str, str]:
    """Return the digest of each source and generated file in the lock, by path."""
    try:
        tables = [record[key] for record in read_lock_records(root) for key in ("sources", "files")]
        return {path: digest for table in tables for path, digest in table.items()}
    except (LookupError, AttributeError):
        return {}

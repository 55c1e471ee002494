"""Read Claude Code's settings and environment on this machine, and find those that override the policy."""

from __future__ import annotations

import os
import sys

from maestro_gen.clients.claude.spec import LOCAL_SETTINGS, SPEC
from maestro_gen.clients.claude.spec import SUBAGENT_MODEL_VARIABLE as MODEL_VARIABLE
from maestro_gen.portable.common.policy_rules import TIERS, PolicyRules, find_tier_in_name
from maestro_gen.portable.common.system import join, read_json
from maestro_gen.portable.guard.agent_definitions import INHERIT
from maestro_gen.portable.routing.router import resolve_default_model

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    SettingsFiles = list[tuple[str, dict[str, Any]]]  # each file's path and content, lowest precedence first
    Overrides = Iterator[tuple[str, str, str]]  # location, message and fix

_MANAGED_DIRECTORIES = {"darwin": "/Library/Application Support/ClaudeCode", "win32": "C:/Program Files/ClaudeCode"}
MANAGED_DIRECTORY = _MANAGED_DIRECTORIES.get(sys.platform, "/etc/claude-code")
UPGRADE_STEP = f"upgrade Claude Code (`{SPEC.install_command}@latest`)"
FORCED_MODEL_FIX = f'{UPGRADE_STEP}, or until then put "env": {{"{MODEL_VARIABLE}": "{INHERIT}"}} in {LOCAL_SETTINGS}'
_WORKFLOW_VARIABLE = "CLAUDE_CODE_WORKFLOW_SUBAGENT_MODEL"
_PLUGIN_ONLY_KEY = "strictPluginOnlyCustomization"
# The client replaces a denied model with an older one of its tier, from these generations.
_GENERATIONS = {"haiku": "45", "sonnet": "45", "opus": "45", "fable": "5"}


def read_settings_files(root: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """The path and content of each settings file, lowest precedence first."""
    for path in (join(SPEC.get_home(), "settings.json"), SPEC.hook_file, LOCAL_SETTINGS):
        if (settings := read_json_object(join(root, path))) is not None:
            yield path, settings
    yield from read_managed_settings()


def read_managed_settings() -> Iterator[tuple[str, dict[str, Any]]]:
    """The path and content of each of the administrator's settings files, lowest precedence first."""
    directory = f"{MANAGED_DIRECTORY}/managed-settings.d"
    names = sorted(os.listdir(directory)) if os.path.isdir(directory) and os.access(directory, os.R_OK) else []
    drop_ins = [f"{directory}/{name}" for name in names if name.endswith(".json") and not name.startswith(".")]
    for path in (f"{MANAGED_DIRECTORY}/managed-settings.json", *drop_ins):
        if (settings := read_json_object(path)) is not None:
            yield path, settings


def read_json_object(path: str) -> dict[str, Any] | None:
    """Return None for a missing or invalid file, which the client ignores too."""
    try:
        value = read_json(path)
    except (OSError, ValueError):
        return None
    return value if isinstance(value, dict) else None


def get_forced_model() -> str | None:
    """The model that every subagent runs on, in a legacy version."""
    model = os.environ.get(MODEL_VARIABLE, "")
    return model if model not in ("", INHERIT) and _is_legacy_version() else None


def describe_forced_model(forced: str, expected: str) -> list[str]:
    """The lines of the refusal of work that would run on `forced` instead of `expected`."""
    message = f"this version of Claude Code would run the work on {forced}, not {expected}"
    return [f"{message}: it ignores the tier that is named.", f"Ask the user to {FORCED_MODEL_FIX}."]


def _is_legacy_version() -> bool:
    """Whether the client is a version in which MODEL_VARIABLE overrides the model of every call and agent file."""
    program, _, rest = os.environ.get("AI_AGENT", "").partition("_")  # such as claude-code_2-1-250_harness
    numbers = rest.partition("_")[0].split("-")
    return program == "claude-code" and all(map(str.isdecimal, numbers)) and [*map(int, numbers)] < [2, 1, 251]


def resolve_remapped_model(rules: PolicyRules, root: str, model: str) -> str:
    """Return `model`, or for an unranked id such as a Bedrock profile, the one tier that the settings map to it."""
    if model in ("", INHERIT) or rules.get_tier(model):
        return model
    remappings = _list_remappings(list(read_settings_files(root)))
    tiers = {tier for _, _, tier, target in remappings if _normalize_model_id(target) == _normalize_model_id(model)}
    return tiers.pop() if len(tiers) == 1 else model


def _normalize_model_id(model: str) -> str:
    return model.strip().lower().partition("[")[0]


def _list_remappings(files: SettingsFiles) -> Iterator[tuple[str, str, str, str]]:
    """The location, name, tier and target model id of each setting in effect that remaps a tier."""
    tiers_by_variable = {f"ANTHROPIC_DEFAULT_{tier.upper()}_MODEL": tier for tier in TIERS}
    for name, (target, location) in _merge_section(files, "env").items():
        if target and name in tiers_by_variable:
            yield location, name, tiers_by_variable[name], target
    for model, (target, location) in _merge_section(files, "modelOverrides").items():
        if target and (tier := find_tier_in_name(model)):
            yield location, f"modelOverrides.{model}", tier, target


def _merge_section(files: SettingsFiles, key: str) -> dict[str, tuple[str, str]]:
    """The effective value and location of each entry in the object at `key`. `env` includes the environment."""
    return {
        name: (str(value), location)
        for location, settings in [("the environment", {"env": dict(os.environ)}), *files]
        if isinstance(settings.get(key), dict)
        for name, value in settings[key].items()
    }


def find_overriding_settings(rules: PolicyRules, root: str) -> Overrides:
    managed, files = [*read_managed_settings()], [*read_settings_files(root)]
    if SPEC.hook_file not in dict(files) and os.path.exists(join(root, SPEC.hook_file)):
        fix = "resolve any merge conflict in it, then run `maestro regen`"
        yield SPEC.hook_file, "it is not valid JSON, so Claude Code ignores all of it", fix
    if path := find_enabling_file(managed, "disableAllHooks"):
        yield path, "disableAllHooks turns the guard off", "ask your administrator to remove it"
    elif not any(SPEC.is_guard_command(str(settings.get("hooks"))) for _, settings in managed):
        fix = "ask your administrator to add the hooks that `maestro hooks install --print` shows"
        for path, key in find_hook_blockers(files, managed):
            yield path, f"{key} turns the guard off", "remove it" if key == "disableAllHooks" else fix
    if rules.roles and (path := find_plugin_only_restriction(managed, "agents")):
        message = f"{_PLUGIN_ONLY_KEY} keeps the roles in {SPEC.agents_directory} from loading"
        yield path, message, 'ask your administrator to make it a list without "agents"'
    yield from _check_model_variables(rules, root, files)
    yield from _check_model_availability(rules, files, managed)


def _check_model_variables(rules: PolicyRules, root: str, files: SettingsFiles) -> Overrides:
    variables = _merge_section(files, "env")
    value, location = variables.get(f"{MODEL_VARIABLE}_FORCE", ("", ""))
    if value.lower() not in ("", "0", "false", "no", "off"):
        yield location, f"{MODEL_VARIABLE}_FORCE puts every agent on one model, whatever its tier", "unset it"
    value, location = variables.get(_WORKFLOW_VARIABLE, ("", ""))
    if value not in ("", INHERIT):
        yield location, f"{_WORKFLOW_VARIABLE} puts every workflow agent on {value}, whatever its tier", "unset it"
    value, location = variables.get(MODEL_VARIABLE, (rules.default, ""))
    default_tier = rules.get_tier(resolve_remapped_model(rules, root, value))
    if get_forced_model():
        yield location, f"in this version of Claude Code, {MODEL_VARIABLE} overrides every tier", FORCED_MODEL_FIX
    elif default_tier != rules.get_tier(rules.default) and not _is_legacy_version():
        fix = "run `maestro regen`" if location == SPEC.hook_file else "remove it"
        yield location, f"{MODEL_VARIABLE} is {value}, but the policy's default is {rules.default}", fix
    for location, name, tier, target in _list_remappings(files):
        message = f"{name} sends {tier} work to {target}"
        target_tier = rules.get_tier(resolve_remapped_model(rules, root, target))
        if target_tier is None:
            fix = "give it a tier in model.ranks, or give each tier its own id"
            yield location, f"{message}, which another tier uses too, so it meets no floor", fix
        elif target_tier != tier:
            yield location, message, "unset it"


def _check_model_availability(rules: PolicyRules, files: SettingsFiles, managed: SettingsFiles) -> Overrides:
    role_models = [resolve_default_model(rules, role) for role in rules.roles.values()]
    used_tiers = set(map(find_tier_in_name, [rules.default, *rules.floors.values(), *role_models]))
    required = [tier for tier in TIERS if tier in used_tiers]
    effect = "so that work silently runs on another tier"

    path, available = _merge_lists(managed, "availableModels")  # a managed list replaces the others
    if not path:
        path, available = _merge_lists(files, "availableModels")
    if path and (missing := ", ".join(tier for tier in required if tier not in map(find_tier_in_name, available))):
        yield path, f"availableModels leaves out {missing}, {effect}", f"add {missing}"

    path, denied = _merge_lists(managed, "deniedModels")
    denied += [tier for tier in TIERS if all(f"claude-{tier}-{number}" in denied for number in _GENERATIONS[tier])]
    if blocked := ", ".join(tier for tier in required if tier in denied):
        fix = f"ask your administrator to allow {blocked}, or use other tiers in maestro/config.json and the roles"
        yield path, f"deniedModels blocks {blocked}, {effect}", fix


def find_hook_blockers(files: SettingsFiles, managed: SettingsFiles) -> list[tuple[str, str]]:
    """The path and key of each setting that disables the user's and the project's hooks."""
    paths_by_key = {
        "disableAllHooks": find_enabling_file(files, "disableAllHooks"),
        "allowManagedHooksOnly": find_enabling_file(managed, "allowManagedHooksOnly"),
        _PLUGIN_ONLY_KEY: find_plugin_only_restriction(managed, "hooks"),
    }
    return [(path, key) for key, path in paths_by_key.items() if path]


def find_enabling_file(files: SettingsFiles, key: str) -> str:
    """The path of the file that sets the effective value of `key`, if that value is true; otherwise ""."""
    path, value = _get_effective_value(files, key)
    return path if value is True else ""


def find_plugin_only_restriction(managed: SettingsFiles, kind: str) -> str:
    """The path of the file that allows only plugins to define `kind` (hooks, agents or skills), or ""."""
    path, value = _get_effective_value(managed, _PLUGIN_ONLY_KEY)
    if isinstance(value, bool):
        return path if value else ""
    return next((path for path, items in _get_lists(managed, _PLUGIN_ONLY_KEY)[::-1] if kind in items), "")


def _get_effective_value(files: SettingsFiles, key: str) -> tuple[str, object]:
    return next(((path, settings[key]) for path, settings in reversed(files) if key in settings), ("", None))


def _merge_lists(files: SettingsFiles, key: str) -> tuple[str, list[str]]:
    """The path of the last file that has a list at `key`, and the normalized items of all such lists."""
    lists = _get_lists(files, key)
    return lists[-1][0] if lists else "", [str(item).strip().lower() for _, items in lists for item in items]


def _get_lists(files: SettingsFiles, key: str) -> list[tuple[str, list[object]]]:
    return [(path, settings[key]) for path, settings in files if isinstance(settings.get(key), list)]

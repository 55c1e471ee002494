"""Merge maestro's entries into a user's JSON, TOML or line-based file, and remove those that are obsolete."""

import copy
import json
from typing import Any

import msgspec

from maestro_gen.compiler.policy.mechanisms import iter_hook_handlers
from maestro_gen.compiler.targets.outputs import SettingsEntry, SettingsOutput
from maestro_gen.portable.common.text_formats import split_conflict_sides
from maestro_gen.support.diagnostics import Diagnostic, InputError
from maestro_gen.support.formats import json_text, toml_text
from maestro_gen.support.formats.json_text import get_nested_value
from maestro_gen.support.layout import HOOK_COMMAND_SUFFIX

from .output_paths import SETTINGS_PATHS

type Keys = tuple[str, ...]

_VACANT_GROUP: dict[str, Any] = {"matcher": "left by maestro so that later hooks stay approved", "hooks": []}


class MergedSettings(msgspec.Struct):
    text: str | None  # None if nothing remains of the file
    empty_containers: list[Keys]
    owned_entries: list[SettingsEntry] = []
    overwrite_errors: list[Diagnostic] = []  # for the values that `text` overwrites and maestro did not write


def merge_lines(desired: list[str], text: str, recorded: set[str], adopt: bool) -> tuple[str, list[str]]:
    """Return the new text, and maestro's lines in it. `recorded` and `adopt` are as in `merge_settings`."""
    bom, text = ("\ufeff", text[1:]) if text.startswith("\ufeff") else ("", text)
    newline, sides = "\r\n" if "\r\n" in text else "\n", split_conflict_sides(text)
    user_lines = {tuple(line for line in side.splitlines() if line.strip() not in recorded) for side in sides}
    if len(user_lines) == 1:  # any conflict is only in maestro's lines
        text = sides[0]
    obsolete = recorded.difference(desired)
    retained = [line for line in text.splitlines(keepends=True) if line.strip() not in obsolete]
    present = {line.strip() for line in retained}
    added = [line + newline for line in desired if line not in present]
    owned = [line for line in desired if line in recorded or adopt or line not in present]
    return "".join([bom, *added, *retained]), owned  # added first, since the user's last line may lack a newline


def merge_settings(
    desired: SettingsOutput, text: str | None, recorded: list[SettingsEntry], empty_containers: list[Keys], adopt: bool
) -> MergedSettings:
    """`recorded` is what maestro wrote before. With `adopt`, it also owns existing entries that equal a desired one."""

    def merge_sides(output: SettingsOutput) -> list[MergedSettings]:
        sides = [None] if text is None else split_conflict_sides(text)
        return [_SettingsMerger(output, side, recorded, empty_containers, adopt).merge_entries() for side in sides]

    result, *other_sides = merge_sides(desired)
    for other in other_sides:
        # maestro may resolve a conflict only if it lies entirely within maestro's own entries.
        if len({side.text for side in merge_sides(SettingsOutput(desired.path, []))}) > 1:
            line = (text or "").partition("<<<<<<<")[0].count("\n") + 1
            fix = "resolve the conflicts in your own settings, then run `maestro regen` for the rest"
            raise InputError(Diagnostic("conflict-markers", desired.path, line, "holds conflict markers", fix))
        result.overwrite_errors += [error for error in other.overwrite_errors if error not in result.overwrite_errors]
    return result


def _encode_entry(entry: SettingsEntry) -> bytes:
    return msgspec.json.encode(entry, order="sorted")


def _find_replacement(missing: dict[bytes, SettingsEntry], current: SettingsEntry, is_recorded: bool) -> bytes | None:
    """Return the key in `missing` of the hook that takes the position of `current`.

    One with the same command is preferred, since an approval does not cover a hook's other keys.
    """
    candidates = [
        (entry.value["command"] != current.value["command"], key)
        for key, entry in missing.items()
        if (entry.keys, entry.matcher) == (current.keys, current.matcher)
        and (is_recorded or current.value.items() <= entry.value.items())
    ]
    return min(candidates)[1] if candidates else None


class _SettingsMerger:
    """Each `_merge_*` method edits `data`, and returns the key paths of the containers that it may have emptied."""

    def __init__(
        self, output: SettingsOutput, text: str | None, recorded: list[SettingsEntry], empty: list[Keys], adopt: bool
    ) -> None:
        self.output, self.text, self.adopt = output, text or "", adopt
        self.desired = {_encode_entry(entry): entry for entry in output.entries}
        self.recorded = {_encode_entry(entry): entry for entry in recorded}
        self.is_toml, self.is_blank = output.path.endswith(".toml"), not self.text.strip("\ufeff \t\r\n")
        self.old_data = {} if self.is_blank else self._parse_text()
        self.data = copy.deepcopy(self.old_data)
        self.result = MergedSettings(text, list(dict.fromkeys(empty)))

    def _parse_text(self) -> dict[str, Any]:
        path = self.output.path
        if self.is_toml:
            return toml_text.parse_toml(path, self.text)
        is_jsonc = self.output.allows_comments or (path in SETTINGS_PATHS and SETTINGS_PATHS[path].allows_json_comments)
        if not isinstance(data := json_text.parse_json(path, self.text, is_jsonc), dict):
            fix = "put its settings between { and }"
            raise InputError(Diagnostic("invalid-settings-type", path, 1, "must hold an object", fix))
        if key := json_text.find_duplicate_key(data):
            description = f"`{key}` is given twice in one object, and the client reads only the last"
            raise InputError(self._build_diagnostic("duplicate-key", key, description, "merge the two"))
        return data

    def merge_entries(self) -> MergedSettings:
        result = self.result
        if result.text is not None and not self.old_data and not result.empty_containers:
            result.empty_containers.append(())
        obsolete = [entry for key, entry in self.recorded.items() if key not in self.desired]
        for keys in self._merge_hooks() + self._merge_values(obsolete) + self._merge_items(obsolete):
            while keys and get_nested_value(self.data, keys) in ({}, []) and keys not in result.empty_containers:
                del get_nested_value(self.data, keys[:-1])[keys[-1]]
                keys = keys[:-1]
        if repr(self.data) != repr(self.old_data):
            if self.is_toml:
                text = toml_text.rewrite_toml(self.output.path, self.text, self.data)
            else:
                text = json_text.rewrite_json("{}\n" if self.is_blank else self.text, self.data)
            result.text = None if text.strip() in ("", "{}") and () not in result.empty_containers else text
        owned_keys = set(map(_encode_entry, result.owned_entries))
        result.owned_entries = [entry for key, entry in self.desired.items() if key in owned_keys]
        filled = {entry.keys[:end] for entry in result.owned_entries for end in range(len(entry.keys) + 1)}
        result.empty_containers = [keys for keys in result.empty_containers if keys in filled]
        return result

    def _merge_values(self, obsolete: list[SettingsEntry]) -> list[Keys]:
        desired = {entry.keys: entry for entry in self.desired.values() if entry.kind == "value"}
        for keys, entry in desired.items():
            actual, minimum = get_nested_value(self.data, keys), self.output.minimum_values.get(keys)
            is_owned = _encode_entry(SettingsEntry("value", keys, actual)) in self.recorded
            if actual == entry.value and not (is_owned or self.adopt):
                continue
            if actual is not None and actual != entry.value and not is_owned:
                if minimum is not None and isinstance(actual, int) and actual >= minimum:
                    continue
                expected = json.dumps(entry.value) if minimum is None else f"at least {minimum}"
                description = f"{'.'.join(keys)} is {json.dumps(actual, default=str)}, but the policy needs {expected}"
                fix = "remove that key, or change maestro/config.json to agree"
                error = self._build_diagnostic("conflicting-setting", keys[-1], description, fix)
                self.result.overwrite_errors.append(error)
            self._ensure_container(keys[:-1], dict)[keys[-1]] = entry.value
            self.result.owned_entries.append(entry)
        removed = [entry for entry in obsolete if entry.kind == "value" and entry.keys not in desired]
        for entry in removed:
            if get_nested_value(self.data, entry.keys) == entry.value and entry.value is not None:
                del get_nested_value(self.data, entry.keys[:-1])[entry.keys[-1]]
        return [entry.keys[:-1] for entry in removed]

    def _merge_items(self, obsolete: list[SettingsEntry]) -> list[Keys]:
        desired = [entry for entry in self.desired.values() if entry.kind == "item"]
        obsolete = [entry for entry in obsolete if entry.kind == "item"]
        for keys in dict.fromkeys(entry.keys for entry in desired + obsolete):
            entries = [entry for entry in desired if entry.keys == keys]
            items = self._ensure_container(keys, list) if entries else get_nested_value(self.data, keys)
            if not isinstance(items, list):
                continue
            removed = {repr(entry.value) for entry in obsolete if entry.keys == keys}
            items[:] = [item for item in items if repr(item) not in removed]
            present = set(map(repr, items))
            for entry in entries:
                if repr(entry.value) not in present:
                    items.append(entry.value)
                elif not (self.adopt or _encode_entry(entry) in self.recorded):
                    continue
                self.result.owned_entries.append(entry)
        return [entry.keys for entry in obsolete]

    def _merge_hooks(self) -> list[Keys]:
        """Never move a hook, since Codex approves hooks by position. A new one fills a vacant group or goes last."""
        missing = {key: entry for key, entry in self.desired.items() if entry.kind == "hook"}
        self.result.owned_entries += missing.values()
        outdated = []
        for event, group, handler in iter_hook_handlers(self.data):
            entry = SettingsEntry("hook", ("hooks", event), handler, group.get("matcher") or "")
            is_recorded = (key := _encode_entry(entry)) in self.recorded
            if not missing.pop(key, None) and (is_recorded or handler["command"].endswith(HOOK_COMMAND_SUFFIX)):
                outdated.append((entry, group, is_recorded))
        for entry, group, is_recorded in outdated:
            event, handler = entry.keys[-1], entry.value
            if replacement := _find_replacement(missing, entry, is_recorded):
                handler.clear()
                handler.update(missing.pop(replacement).value)
                continue
            if not is_recorded:
                description = f"maestro's {event} hook was edited manually"
                fix = "undo that, and register a hook of your own beside it"
                error = self._build_diagnostic("generated-file-edited", event, description, fix)
                self.result.overwrite_errors.append(error)
            group["hooks"][:] = [other for other in group["hooks"] if other is not handler]
            if not group["hooks"]:
                group.clear()
                group.update(_VACANT_GROUP)
        for entry in missing.values():
            groups = self._ensure_container(entry.keys, list)
            index = groups.index(_VACANT_GROUP) if _VACANT_GROUP in groups else len(groups)
            groups[index : index + 1] = [entry.hook_group]
        return self._remove_vacant_groups()

    def _remove_vacant_groups(self) -> list[Keys]:
        """With `preserves_hook_indices`, those before a used group stay."""
        events = self.data["hooks"] if isinstance(self.data.get("hooks"), dict) else {}
        vacated = [event for event, groups in events.items() if isinstance(groups, list) and _VACANT_GROUP in groups]
        for groups in (events[event] for event in vacated):
            last_used_index = max((index for index, group in enumerate(groups) if group != _VACANT_GROUP), default=0)
            start = last_used_index if self.output.preserves_hook_indices else 0
            groups[start:] = [group for group in groups[start:] if group != _VACANT_GROUP]
        return [("hooks", event) for event in vacated]

    def _ensure_container(self, keys: Keys, container_type: type) -> Any:
        """Return the table or list at `keys`, and create it if it is missing."""
        if not keys:
            return self.data
        parent = self._ensure_container(keys[:-1], dict)
        if get_nested_value(self.old_data, keys) == container_type() and keys not in self.result.empty_containers:
            self.result.empty_containers.append(keys)
        if not isinstance(parent.setdefault(keys[-1], container_type()), container_type):
            expected = "a list" if container_type is list else "a table" if self.is_toml else "an object"
            description, fix = f"{'.'.join(keys)} must be {expected}", f"make it {expected}, or remove it"
            raise InputError(self._build_diagnostic("invalid-settings-type", keys[-1], description, fix))
        return parent[keys[-1]]

    def _build_diagnostic(self, code: str, key: str, description: str, fix: str) -> Diagnostic:
        line = self.text.partition(key if self.is_toml else f'"{key}"')[0].count("\n") + 1
        return Diagnostic(code, self.output.path, line, description, fix)

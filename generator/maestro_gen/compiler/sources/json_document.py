"""Validate a JSON file against msgspec types, and report every error with its line and key path."""

import json
from bisect import bisect
from functools import cache, cached_property
from itertools import accumulate
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, get_args, get_origin

import msgspec

from maestro_gen.support.diagnostics import Diagnostic, DiagnosticList, find_closest_name, suggest_known_name
from maestro_gen.support.formats import json_text
from maestro_gen.support.formats.json_text import KeyPath, format_key_path

# Translates the words in msgspec's error messages.
_TYPE_NAMES = {"str": "text", "int": "a whole number", "float": "a number", "bool": "true or false", "|": "or"}
_TYPE_NAMES |= {"array": "a list", "object": "an object"}


class JsonDocument:
    def __init__(self, path: str, text: str) -> None:
        self.path, self.text = path, text
        self.data = json_text.parse_json(path, text)
        self.diagnostics = DiagnosticList()
        self._members_by_offset: dict[int, dict[str | int, json_text.JsonMember]] = {}

    @cached_property
    def _line_ends(self) -> list[int]:
        return list(accumulate(len(line) + 1 for line in self.text.split("\n")))

    def find_line(self, keys: KeyPath) -> int:
        """Return the line number of the member at `keys` or, if it is absent, of its nearest ancestor."""
        key_offset = offset = json_text.skip_whitespace(self.text)
        for key in keys:
            if offset not in self._members_by_offset:
                members = json_text.iter_members(self.text, offset) if self.text[offset] in "[{" else ()
                self._members_by_offset[offset] = {member.key: member for member in members}
            if key not in self._members_by_offset[offset]:
                break
            _, key_offset, offset, _ = self._members_by_offset[offset][key]
        return bisect(self._line_ends, key_offset) + 1

    def format_location(self, keys: KeyPath) -> str:
        return f"{self.path}:{self.find_line(keys)}"

    def make_diagnostic(self, code: str, keys: KeyPath, message: str, fix: str, is_warning: bool = False) -> Diagnostic:
        return Diagnostic(code, self.path, self.find_line(keys), message, fix, is_warning=is_warning)

    def add_diagnostic(self, code: str, keys: KeyPath, predicate: str, fix: str, is_warning: bool = False) -> None:
        """Record a diagnostic whose message is the key path followed by `predicate`."""
        message = f"{format_key_path(keys) or 'the file'} {predicate}"
        self.diagnostics.append(self.make_diagnostic(code, keys, message, fix, is_warning))

    def check_duplicate_key(self, keys: KeyPath, value: object) -> None:
        if isinstance(value, json_text.DuplicateKeyObject):
            self.add_diagnostic("duplicate-key", (*keys, value.key), "is given twice", "keep one")

    def validate_value(self, annotation: Any, value: Any, keys: KeyPath = (), *, quiet: bool = False) -> Any:
        """Return `value` without the parts that don't match `annotation`, or UNSET if nothing valid remains.

        A null counts as an absent key. An unknown key is an error if it nearly matches a known one or the struct
        forbids it, and otherwise a warning, unless `quiet`.
        """
        self.check_duplicate_key(keys, value)
        base_type = _unwrap_type(annotation)
        origin, arguments = get_origin(base_type), get_args(base_type)
        if isinstance(base_type, type) and issubclass(base_type, msgspec.Struct) and isinstance(value, dict):
            return self._validate_struct(base_type, value, keys, quiet)
        if origin in (list, dict) and isinstance(value, origin):
            pairs = value.items() if isinstance(value, dict) else enumerate(value)
            items = {key: self.validate_value(arguments[-1], item, (*keys, key), quiet=quiet) for key, item in pairs}
            items = {key: item for key, item in items.items() if item is not msgspec.UNSET}
            return items if origin is dict else list(items.values())
        if origin is Literal and isinstance(value, str):
            if value.strip().lower() in arguments:
                return value.strip().lower()
            self.add_diagnostic("invalid-value", keys, f'can\'t be "{value}"', suggest_known_name(value, arguments))
            return msgspec.UNSET
        try:
            return msgspec.convert(value, annotation)
        except msgspec.ValidationError as error:
            expected = str(error).removeprefix("Expected ").partition(", got")[0].replace("`", "")
            tokens = expected.replace(" | null", "").replace("int | float", "float").split()
            fix = f"write {' '.join(_TYPE_NAMES.get(word, word) for word in tokens)}"
            self.add_diagnostic("invalid-value", keys, f"can't be {json.dumps(value, ensure_ascii=False)[:60]}", fix)
            return msgspec.UNSET

    def _validate_struct(self, struct: type[msgspec.Struct], value: dict[str, Any], keys: KeyPath, quiet: bool) -> Any:
        fields, items = _index_fields(struct), {}
        for key, item in value.items():
            item_keys = (*keys, key)
            if key in fields:
                if item is not None:
                    items[key] = self.validate_value(fields[key].type, item, item_keys, quiet=quiet)
            elif struct.__struct_config__.forbid_unknown_fields or find_misspelled_key(key, tuple(fields)):
                self.add_diagnostic("unknown-key", item_keys, "is not a known key", suggest_known_name(key, [*fields]))
            elif not quiet:
                fix = "remove it if unused"
                self.add_diagnostic("ignored-key", item_keys, "is not a key that maestro reads", fix, is_warning=True)
        required_keys = [key for key, field in fields.items() if field.required]
        for key in required_keys:
            if key not in items:
                self.add_diagnostic("missing-key", (*keys, key), "is missing", "add it")
        items = {key: item for key, item in items.items() if item is not msgspec.UNSET}
        return items if all(key in items for key in required_keys) else msgspec.UNSET


@cache  # every ticket of a board may have the same custom keys
def find_misspelled_key(key: str, known_keys: tuple[str, ...]) -> str | None:
    """Return the known key of which `key` is probably a misspelling."""
    return find_closest_name(key, known_keys, 0.8)


@cache
def _index_fields(struct: type[msgspec.Struct]) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.encode_name: field for field in msgspec.structs.fields(struct)}


def _unwrap_type(annotation: Any) -> Any:
    """Remove `Annotated` and `| None` from `annotation`."""
    origin, arguments = get_origin(annotation), [member for member in get_args(annotation) if member is not NoneType]
    is_wrapper = origin is Annotated or (origin is UnionType and len(arguments) == 1)
    return _unwrap_type(arguments[0]) if is_wrapper else annotation

"""Read a project's config.json, merged with those that it extends. Where limits conflict, the stricter one applies."""

from typing import Any

import msgspec

from maestro_gen.portable.common.policy_rules import PolicyRules, normalize_model
from maestro_gen.support.diagnostics import Diagnostic, DiagnosticList, InputError
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.formats.json_text import KeyPath, format_key_path, get_nested_value
from maestro_gen.support.layout import CONFIG_PATH, SHARED_DIRECTORY
lazy from maestro_gen.support.filesystem.pattern_coverage import StateLimitError, find_uncovered_path

from . import shared_copy
from .config import MaestroConfig
from .config_validation import make_unknown_tier_fault, parse_config, report_fault, validate_config
from .json_document import JsonDocument
from .shared_copy import CopyRecord, PolicyAddress

# A project may tighten these and can't loosen them, so a shared ruling's `config` mechanism adds nothing to them.
TIGHTEN_ONLY_KEYS = (
    *("model.floors", "model.forbid", "model.max", "model.ranks", "model.ids"),
    *("project.areas", "project.paths", "humanGates", "run.budgetUsd"),
)
_NOT_INHERITED = ("$schema", "extends")
_UNMERGED_SECTIONS = ("delegate", "dev", "reviewer")  # a model is only valid together with its runtime


class LooseningDiagnostic(Diagnostic, frozen=True):
    """A setting that is less strict than the shared policy."""

    key: str = ""  # identifies the setting in `CopyRecord.overruled`, which is stored


def make_loosening(path: str, line: int, description: str, key: str, record: CopyRecord) -> LooseningDiagnostic:
    """Only a warning if the setting predates the stricter shared policy."""
    fix, is_overruled = "remove this, or change the shared policy in its own repository", key in record.overruled
    fix = f"the shared policy holds, so {fix}" if is_overruled else fix
    return LooseningDiagnostic("loosens-shared-policy", path, line, description, fix, is_overruled, key)


class ConfigLayer(msgspec.Struct, frozen=True):
    """One config in an `extends` chain."""

    directory: str
    document: JsonDocument
    data: dict[str, Any]  # its settings, merged with those of its ancestors
    config: MaestroConfig  # `data`, validated and with defaults
    parent: tuple[ConfigLayer, CopyRecord] | None = None

    def locate_setting(self, keys: KeyPath) -> str:
        """Return `path:line` of the setting that is in effect at `keys`."""
        if self.parent and get_nested_value(self.parent[0].data, keys) == get_nested_value(self.data, keys):
            return self.parent[0].locate_setting(keys)
        return self.document.format_location(keys)


def read_config(disk: DiskView, diagnostics: DiagnosticList) -> tuple[MaestroConfig, JsonDocument]:
    """Read the project's merged config. Invalid values are dropped, and reported in `diagnostics`."""
    layer = read_config_layer(disk, diagnostics)
    if not layer.parent and disk.stat_path(f"{SHARED_DIRECTORY}/{shared_copy.COPY_RECORD_NAME}").mode:
        description = f"has no `extends`, but {SHARED_DIRECTORY}/ contains a shared policy"
        fix = "put `extends` back, or run `maestro update` to drop that policy"
        raise InputError(Diagnostic("orphaned-shared-copy", CONFIG_PATH, None, description, fix))
    return layer.config, layer.document


def read_config_layer(disk: DiskView, diagnostics: DiagnosticList, directory: str = "maestro") -> ConfigLayer:
    data, document = parse_config(disk, f"{directory}/config.json")
    parent = None
    if "extends" in data:
        address = parse_extends(document, data["extends"])
        record = shared_copy.read_copy_record(disk, f"{directory}/shared")
        if record is None or record.extends != str(address):
            description = f"extends names {address}, but {SHARED_DIRECTORY}/ has no copy of that"
            raise _make_extends_error("missing-shared-copy", document, description, "run `maestro update`")
        parent_diagnostics = DiagnosticList()
        parent = read_config_layer(disk, parent_diagnostics, f"{directory}/shared"), record
        errors = (error for error in parent_diagnostics.errors if not isinstance(error, LooseningDiagnostic))
        DiagnosticList(errors).raise_if_errors()
        data = _ConfigMerger(document, *parent).merge_config(data)
    config = validate_config(document, data)
    diagnostics.extend(document.diagnostics)
    return ConfigLayer(directory, document, data, config, parent)


def parse_extends(document: JsonDocument, text: str) -> PolicyAddress:
    if (address := shared_copy.parse_address(text)) is None:
        description = "extends is not a git URL or a path"
        raise _make_extends_error("invalid-extends", document, description, shared_copy.ADDRESS_FORMAT_HINT)
    if address.url_with_credentials:
        fix = "remove them; git uses your credential helper"
        raise _make_extends_error("credentials-in-url", document, "extends contains credentials", fix)
    return address


def _make_extends_error(code: str, document: JsonDocument, description: str, fix: str) -> InputError:
    return InputError(document.make_diagnostic(code, ("extends",), description, fix))


def excludes_shared_files(pattern: str, shared_patterns: list[str]) -> bool:
    """Whether appending `pattern` could exclude a file that `shared_patterns` match."""
    try:
        extended_patterns = [*shared_patterns, pattern.strip()]
        return pattern.strip().startswith("!") and find_uncovered_path(shared_patterns, [extended_patterns]) is not None
    except StateLimitError:
        return True


class _ConfigMerger:
    """Merges a config into the `shared` one. A setting that would loosen it is reported in `document`, and dropped."""

    def __init__(self, document: JsonDocument, shared: ConfigLayer, record: CopyRecord) -> None:
        self._document, self._shared, self._record = document, shared, record
        self._config, self._rules = shared.config, PolicyRules(shared.config.compile_policy())

    def merge_config(self, local: dict[str, Any]) -> dict[str, Any]:
        inherited = {key: value for key, value in self._shared.data.items() if key not in _NOT_INHERITED}
        data, model, project = _merge_sections(inherited, local), local.get("model", {}), local.get("project", {})
        areas = project.get("areas", [*model.get("floors", ()), *project.get("paths", ())])
        data["project"] = {
            "name": project.get("name", ""),
            "areas": [*self._config.project.areas, *map(self._normalize_area, areas)],
            "paths": self._merge_paths(project.get("paths", {})),
        }
        data["model"] = data.get("model", {}) | {
            "floors": self._merge_floors(model.get("floors", {})),
            "forbid": [*model.get("forbid", ()), *self._config.model.forbid],
            "ranks": self._merge_ranks(model.get("ranks", {})),
            "ids": self._merge_ids(model.get("ids", {})),
        }
        data["humanGates"] = list(dict.fromkeys([*self._config.human_gates, *local.get("humanGates", ())]))
        rules, ceiling = self._rules, model.get("max")
        if rules.ceiling and ceiling and not 0 <= rules.get_rank(ceiling) <= rules.get_rank(rules.ceiling):
            data["model"]["max"] = self._overrule_setting(("model", "max"), ceiling, rules.ceiling)
        for client in self._config.client_names:
            if local.get("targets", {}).get(client) is False:
                data["targets"][client] = self._overrule_setting(("targets", client), False, True)
        if budget := self._config.run.budget_usd:
            self._enforce_budget(data, local, budget)
        self._enforce_ranked_reviewer(data)
        return data

    def _overrule_setting(
        self, keys: KeyPath, value: Any, shared_value: Any, shared_keys: KeyPath = (), relation: str = "has"
    ) -> Any:
        """Report that `value` would loosen the shared policy, and return `shared_value`."""
        text, shared_text = msgspec.json.encode(value).decode(), msgspec.json.encode(shared_value).decode()
        reason = f"{self._shared.locate_setting(shared_keys or keys)} {relation} {shared_text}"
        description = f"{format_key_path(keys)} is {text}, which would loosen the shared policy: {reason}"
        key = f"{format_key_path(tuple(key for key in keys if isinstance(key, str)))}={text}"
        line = self._document.find_line(keys)
        self._document.diagnostics.append(make_loosening(self._document.path, line, description, key, self._record))
        return shared_value

    def _normalize_area(self, name: str) -> str:
        return self._config.project.find_area(name) or name

    def _merge_floors(self, local_floors: dict[str, str]) -> dict[str, str]:
        floors = dict(self._rules.floors)
        for name, tier in local_floors.items():
            area, keys = self._normalize_area(name), ("model", "floors", name)
            if self._rules.is_below(tier, floors.get(area)):
                self._overrule_setting(keys, tier, floors[area], ("model", "floors", area))
            elif area in self._rules.floors and not self._rules.get_tier(tier):  # local ranks could make it any tier
                report_fault(self._document, keys, make_unknown_tier_fault(tier))
            else:
                floors[area] = tier
        return floors

    def _merge_paths(self, local_paths: dict[str, list[str]]) -> dict[str, list[str]]:
        paths = {area: list(patterns) for area, patterns in self._rules.paths.items()}
        for name, patterns in local_paths.items():
            area = self._normalize_area(name)
            shared_patterns, shared_keys = self._rules.paths.get(area, []), ("project", "paths", area)
            has_negation = any(pattern.startswith("!") for pattern in (*shared_patterns, *patterns))
            for index, pattern in enumerate(patterns):
                if excludes_shared_files(pattern, shared_patterns):
                    self._overrule_setting(("project", "paths", name, index), pattern, shared_patterns, shared_keys)
                elif pattern not in shared_patterns or has_negation:
                    paths.setdefault(area, []).append(pattern)
        return paths

    def _merge_ranks(self, local_ranks: dict[str, str]) -> dict[str, str]:
        ranks = dict(self._config.model.ranks)
        for model, tier in local_ranks.items():
            if (shared_tier := self._rules.get_tier(model)) in (None, normalize_model(tier)):
                ranks[model] = tier
            else:
                self._overrule_setting(("model", "ranks", model), tier, shared_tier, relation="ranks that model as")
        return ranks

    def _merge_ids(self, local_ids: dict[str, dict[str, str]]) -> dict[str, dict[str, str]]:
        rules, ids = self._rules, msgspec.to_builtins(self._config.model.ids)
        for client, ids_by_tier in local_ids.items():
            for name, model in ids_by_tier.items():
                tier, shared_tier = normalize_model(name), rules.get_tier(model)
                keys, keeps_rank = ("model", "ids", client, name), model.strip().lower() in rules.ranks
                shared_id = rules.ids.get(client, {}).get(tier)  # may be the client's default
                if shared_id not in (None, model.strip()):
                    self._overrule_setting(keys, model, shared_id, ("model", "ids", client, tier))
                elif rules.is_below(shared_tier, tier) or (rules.is_below(tier, shared_tier) and not keeps_rank):
                    self._overrule_setting(keys, model, shared_tier, ("model", "ranks", model), "ranks that model as")
                else:
                    ids[client][tier] = model
        return dict(ids)

    def _enforce_budget(self, data: dict[str, Any], local: dict[str, Any], budget: float) -> None:
        """Local prices are rejected too, since they would change how many tokens `budget` allows."""
        keys, prices = ("run", "budgetUsd"), self._shared.data.get("prices", {})
        if data["run"]["budgetUsd"] > budget:
            data["run"]["budgetUsd"] = self._overrule_setting(keys, data["run"]["budgetUsd"], budget)
        for model, price in local.get("prices", {}).items():
            if price != prices.get(model):
                self._overrule_setting(("prices", model), price, budget, keys, "sets the prices for its budget of")
        data["prices"] = prices

    def _enforce_ranked_reviewer(self, data: dict[str, Any]) -> None:
        """No floor raises an unranked model, so such a reviewer could run the shared gates at any tier."""
        keys = ("crossReview", "reviewer", "model")
        model = get_nested_value(data, keys)
        is_overridden = model not in (None, "", get_nested_value(self._shared.data, keys))
        if is_overridden and not PolicyRules(msgspec.convert(data, MaestroConfig).compile_policy()).get_tier(model):
            relation = "requires a tier for gates, but model.ranks has none for"
            self._overrule_setting(keys, model, model, ("model",), relation)
            data["crossReview"]["reviewer"] = get_nested_value(self._shared.data, keys[:2]) or {}


def _merge_sections(shared: dict[str, Any], local: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of `shared` that `local` overrides recursively."""
    data = {key: _merge_sections(value, {}) if isinstance(value, dict) else value for key, value in shared.items()}
    for key, value in local.items():
        is_section = isinstance(value, dict) and key not in _UNMERGED_SECTIONS
        data[key] = _merge_sections(shared.get(key, {}), value) if is_section else value
    return data

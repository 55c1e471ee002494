"""Parse maestro/config.json, and check the constraints that its types can't express."""

import json
import re
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from maestro_gen.portable.common.policy_rules import TIERS, PolicyRules, find_tier_in_name, normalize_model
from maestro_gen.support import client_registry, limits
from maestro_gen.support.diagnostics import Diagnostic, InputError, find_closest_name, suggest_known_name
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.formats.json_text import KeyPath, get_nested_value
from maestro_gen.support.layout import CONFIG_PATH

from .config import MaestroConfig, ModelIdsSection, ModelSection, ProjectSection
from .json_document import JsonDocument

# No relative path, since an agent could replace that file, and hooks run outside its sandbox. No `$` or wildcard,
# which Gemini CLI and PowerShell would expand.
_INTERPRETER = re.compile(r"\w[\w.+-]*|([A-Za-z]:)?/[\w.+@()'/ -]+")
_PARENT_SECTIONS = dict.fromkeys(("floors", "forbid", "ranks", "max", "main", "ids"), "model")
_PARENT_SECTIONS |= {"areas": "project", "paths": "project", "budgetUsd": "run"}


class InputFault(msgspec.Struct, frozen=True):
    """A diagnostic without a location, from a check whose caller knows where the value came from."""

    code: str
    description: str
    fix: str

    def to_diagnostic(
        self, path: str, line: int | None = None, prefix: str = "", *, is_warning: bool = False
    ) -> Diagnostic:
        return Diagnostic(self.code, path, line, prefix + self.description, self.fix, is_warning=is_warning)


def make_unknown_tier_fault(model: str) -> InputFault:
    return InputFault("unknown-tier", f'"{model}" is not a tier', suggest_known_name(model, TIERS))


def find_tier_fault(rules: PolicyRules, model: str) -> InputFault | None:
    """Check that `model` is an allowed tier, or a model id that ranks as one."""
    if rules.is_misspelled(model) or not model.isprintable() or any(character in model for character in " \"'`<|"):
        return make_unknown_tier_fault(model)
    if rules.is_forbidden(model):
        fix = f"choose another tier ({', '.join(tier for tier in TIERS if tier not in rules.forbid)})"
        return InputFault("forbidden-tier", f"{model} is forbidden by model.forbid", fix)
    return None


def find_pattern_fault(pattern: str) -> InputFault | None:
    """Check that a gitignore-style `pattern` can match as intended."""
    if not pattern.strip("!/.") or pattern.startswith("~/") or ".." in pattern.split("/") or not pattern.isprintable():
        reason, fix = "matches no file of the project", "write a pattern from the project's root, such as infra/**"
    elif re.search(r"\\(\w|\*\*)", pattern):
        reason, fix = "has a backslash between directories", "use forward slashes"
    elif re.search(r"\{[^{}]*,[^{}]*\}", pattern):
        reason, fix = "has braces, which gitignore-style patterns do not expand", "write one pattern for each"
    else:
        return None
    return InputFault("invalid-path-pattern", f'"{pattern}" {reason}', fix)


def report_fault(document: JsonDocument, keys: KeyPath, fault: InputFault | None) -> None:
    if fault:
        document.add_diagnostic(fault.code, keys, f"is invalid: {fault.description}", fault.fix)


def parse_config(disk: DiskView, path: str = CONFIG_PATH) -> tuple[dict[str, Any], JsonDocument]:
    """Return the correctly typed settings of the file at `path`, and the document, which has the diagnostics."""
    text = disk.read_text(path, limits.MAX_PAGE_BYTES)
    if text is None:
        fix = f"run `maestro {'init' if path == CONFIG_PATH else 'update'}`"
        raise InputError(Diagnostic("missing-config", path, None, "is missing", fix))
    document = JsonDocument(path, text)
    if isinstance(document.data, dict):
        for key, section in _PARENT_SECTIONS.items():
            if document.data.pop(key, None) is not None:
                fix = f'move it inside "{section}"'
                document.add_diagnostic("misplaced-key", (key,), "has no effect at the top level", fix)
        if not isinstance(document.data.get("extends"), str | None):
            del document.data["extends"]  # the generic message would print the value, which may contain a token
            document.add_diagnostic("invalid-value", ("extends",), "must be text", "write one git URL or path")
    data = document.validate_value(MaestroConfig, document.data)
    return {} if data is msgspec.UNSET else data, document


def validate_config(document: JsonDocument, data: dict[str, Any]) -> MaestroConfig:
    """Convert `data` to a config with normalized tiers and areas, and add its errors to `document`."""
    config = msgspec.convert(data, MaestroConfig)
    config = replace(config, model=_normalize_ranking(document, config.model))
    rules = PolicyRules(config.compile_policy())
    _check_required_ids(document, data, config)
    model, project = config.model, config.project

    area_names = project.areas if "areas" in data.get("project", ()) else [*model.floors, *project.paths]
    areas = {area.strip().lower(): area.strip() for area in area_names if area.strip()}
    project, floors = replace(project, areas=list(areas.values()), paths={}), {}
    for area, tier in model.floors.items():
        area_name = _normalize_area(document, ("model", "floors", area), project)
        floors[area_name] = _normalize_tier(document, ("model", "floors", area), rules, tier)
    if len(floors) < len(model.floors):
        document.add_diagnostic("duplicate-key", ("model", "floors"), "names an area twice", "keep one")
    for area, patterns in config.project.paths.items():
        area_name = _normalize_area(document, ("project", "paths", area), project)
        project.paths.setdefault(area_name, []).extend(pattern.strip() for pattern in patterns)
        for index, pattern in enumerate(patterns):
            report_fault(document, ("project", "paths", area, index), find_pattern_fault(pattern.strip()))

    if (python := config.guard.python) is not None and not _INTERPRETER.fullmatch(python):
        fix = "write a name such as python3.13, or an absolute path with forward slashes; give no arguments"
        document.add_diagnostic("invalid-value", ("guard", "python"), f"can't be {json.dumps(python)}", fix)
    _check_runtime_models(document, data, config, rules)
    tiers = {key: tier for key in ("default", "max", "main") if (tier := getattr(model, key)) is not None}
    tiers = {key: _normalize_tier(document, ("model", key), rules, tier) for key, tier in tiers.items()}
    if model.main and rules.get_tier(model.main) and not find_tier_in_name(model.main):
        _normalize_tier_name(document, ("model", "main"), model.main)  # all clients get it, so it can't be one's id
    defaults = {"model.default": model.default, "delegate.model": (rules.delegate or {}).get("model")}
    defaults |= {f"crossReview.{side}.model": tier for side, tier in rules.cross_review.items()}
    for key, default in defaults.items():
        if rules.is_below(model.max, default):
            fix = f"raise it, or lower {key}"
            document.add_diagnostic("ceiling-exceeded", ("model", "max"), f"is below {key}, which is {default}", fix)
    return replace(config, project=project, model=replace(model, floors=floors, **tiers))


def _normalize_ranking(document: JsonDocument, section: ModelSection) -> ModelSection:
    """Normalize `forbid`, `ranks` and `ids`, which the checks of all other tiers depend on."""
    forbid = [_normalize_tier_name(document, ("model", "forbid", i), tier) for i, tier in enumerate(section.forbid)]
    ranks = {
        model.strip(): tier_name
        for model, tier in section.ranks.items()
        if (tier_name := _normalize_tier_name(document, ("model", "ranks", model), tier))
    }
    ids = {client: _normalize_ids(document, client, client_ids) for client, client_ids in asdict(section.ids).items()}
    if set(forbid) >= set(TIERS):
        document.add_diagnostic("all-tiers-forbidden", ("model", "forbid"), "forbids every tier", "allow at least one")
        forbid = []
    return replace(section, ids=ModelIdsSection(**ids), forbid=[tier for tier in TIERS if tier in forbid], ranks=ranks)


def _normalize_ids(document: JsonDocument, client: str, ids_by_tier: dict[str, str]) -> dict[str, str]:
    valid_ids, id_format = {}, client_registry.get_spec(client).model_id_format
    for tier, model in ids_by_tier.items():
        keys, prefix = ("model", "ids", client, tier), f'is invalid: "{model}"'
        if normalize_model(model) in TIERS or not re.fullmatch(r"\w[\w.:/@+\[\]-]*", model.strip()):
            document.add_diagnostic("invalid-model-id", keys, f"{prefix} is not a model id", "write the provider's id")
        elif id_format.count("/") > model.count("/"):
            document.add_diagnostic("invalid-model-id", keys, f"{prefix} names no provider", f"write it as {id_format}")
        elif tier_name := _normalize_tier_name(document, keys, tier):
            valid_ids[tier_name] = model.strip()
    return valid_ids


def _check_required_ids(document: JsonDocument, data: dict[str, Any], config: MaestroConfig) -> None:
    for spec in config.client_specs:
        ids = get_nested_value(data, ("model", "ids", spec.name)) or {}
        covered_tiers = (*config.model.forbid, *map(normalize_model, ids))
        if missing_tiers := [tier for tier in spec.example_ids if tier not in covered_tiers]:
            description = f"needs a model id for {', '.join(missing_tiers)}, since {spec.title} knows no tiers"
            example = json.dumps({spec.name: {**spec.example_ids, **ids}})
            fix = f'put this in "model", with ids that you have: "ids": {example}'
            document.add_diagnostic("missing-model-id", ("targets", spec.name), description, fix)


def _check_runtime_models(
    document: JsonDocument, data: dict[str, Any], config: MaestroConfig, rules: PolicyRules
) -> None:
    """These keys accept any model id, so report only a forbidden or misspelled tier, or one that the runtime lacks."""
    settings: list[tuple[KeyPath, str | None, str | None]] = []  # the section's keys, its model and its runtime
    settings += [(("crossReview", name), side.model, None) for name, side in asdict(config.cross_review).items()]
    if config.delegate:
        settings.append((("delegate",), config.delegate.model, config.delegate.runtime))
    if "model" in data.get("loop", ()) or not client_registry.get_spec(config.loop.runtime).has_tiers:
        settings.append((("loop",), config.loop.model, config.loop.runtime))
    for keys, model, runtime in settings:
        model = normalize_model(model or "")
        if rules.is_forbidden(model) or (model and not rules.get_tier(model) and find_closest_name(model, TIERS, 0.75)):
            _normalize_tier(document, (*keys, "model"), rules, model)
        if runtime and not (spec := client_registry.get_spec(runtime)).has_tiers and model in ("", *TIERS):
            description = f"must be a model id, since {spec.title} has no tiers"
            document.add_diagnostic("missing-model-id", (*keys, "model"), description, "write the provider's id")


def _normalize_tier_name(document: JsonDocument, keys: KeyPath, tier: str) -> str:
    """Accept only one of TIERS. Otherwise report `tier` and return an empty string."""
    if normalize_model(tier) in TIERS:
        return normalize_model(tier)
    report_fault(document, keys, make_unknown_tier_fault(tier))
    return ""


def _normalize_tier(document: JsonDocument, keys: KeyPath, rules: PolicyRules, model: str) -> str:
    report_fault(document, keys, find_tier_fault(rules, normalize_model(model)))
    return normalize_model(model)


def _normalize_area(document: JsonDocument, keys: KeyPath, project: ProjectSection) -> str:
    """Return the area that the last of `keys` names, and report it unless `project` lists it."""
    name = str(keys[-1]).strip()
    if not (area := project.find_area(name)):
        closest_area = find_closest_name(name, project.areas)
        fix = f'did you mean "{closest_area}"?' if closest_area else f'add "{name}" to project.areas'
        document.add_diagnostic("unknown-area", keys, "names an area that is not in project.areas", fix)
    return area or name

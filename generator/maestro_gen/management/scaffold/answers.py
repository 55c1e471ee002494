"""The answers to the template's questions: parsed from flags, passed to Copier, and read back from its answers file."""

from typing import Any

import msgspec
import yaml

from maestro_gen.compiler.sources.config_validation import find_pattern_fault
from maestro_gen.portable.common.policy_rules import TIERS, normalize_model
from maestro_gen.support import client_registry
from maestro_gen.support.diagnostics import Diagnostic, InputError, suggest_known_name
from maestro_gen.support.filesystem.disk_view import DiskView

DEFAULT_ANSWERS_FILE = ".copier-answers.yml"
_FALLBACK_ANSWERS_FILE = ".copier-answers.maestro.yml"  # if another template uses the default


class TemplateAnswers(msgspec.Struct, frozen=True):
    name: str
    areas: list[str]
    floors: dict[str, str]
    clients: list[str]
    paths: dict[str, list[str]] = {}
    test_commands: dict[str, str] = {}
    setup_command: str = ""
    roster: list[str] | None = None
    extends: str | None = None
    clients_with_shared_ids: list[str] = []  # the shared policy sets their model ids

    def to_copier_data(self) -> dict[str, Any]:
        specs = [client_registry.get_spec(name) for name in self.clients if name not in self.clients_with_shared_ids]
        return {
            "project_name": self.name,
            "areas": ",".join(self.areas),
            "floors": format_floors(self.floors),
            "clients": ",".join(self.clients),
            "area_paths": self.paths,
            "test_commands": self.test_commands,
            "setup_command": self.setup_command,
            "roster": self.roster,
            "shared_policy": self.extends,
            "model_ids": {spec.name: spec.example_ids for spec in specs if spec.example_ids},
        }


def parse_list(text: str) -> list[str]:
    """Split `text` at commas, and drop empty items and case-insensitive duplicates."""
    items = [" ".join(item.split()) for item in text.split(",")]
    return list({item.lower(): item for item in items if item}.values())


def format_floors(floors: dict[str, str]) -> str:
    return ",".join(f"{area}={tier}" for area, tier in floors.items())


def parse_paths(items: list[str]) -> dict[str, list[str]]:
    paths: dict[str, list[str]] = {}
    for item in items:
        area, _, pattern = item.partition("=")
        if len(parse_list(area)) != 1 or not pattern.strip():
            description, fix = f'"{item}" is not AREA=PATTERN', "write it as in 'auth=src/auth/**'"
            raise InputError(Diagnostic("invalid-assignment", "--path", None, description, fix))
        paths.setdefault(parse_list(area)[0].lower(), []).append(parse_pattern(pattern))
    return paths


def parse_pattern(text: str) -> str:
    if fault := find_pattern_fault(text.strip()):
        raise InputError(fault.to_diagnostic("--path"))
    return text.strip()


def parse_floors(text: str, areas: list[str]) -> dict[str, str]:
    def build_error(code: str, description: str, fix: str) -> InputError:
        return InputError(Diagnostic(code, "--floor", None, description, fix))

    floors: dict[str, str] = {}
    spellings = {area.lower(): area for area in areas}
    for item in parse_list(text) if text.strip().lower() != "none" else ():
        area, separator, model = item.rpartition("=")
        if not separator:
            raise build_error("invalid-assignment", f'"{item}" is not AREA=TIER', "write it as in infra=opus")
        if (key := area.strip().lower()) not in spellings:
            raise build_error("unknown-area", f'"{area}" is not among the areas', suggest_known_name(area, areas))
        if (tier := normalize_model(model)) not in TIERS:
            raise build_error("unknown-tier", f'"{model}" is not a tier', suggest_known_name(model, TIERS))
        if floors.setdefault(spellings[key], tier) != tier:
            raise build_error("conflicting-options", f'"{area}" is given two floors', "keep one")
    return floors


def parse_clients(text: str) -> list[str]:
    names, known_names = parse_list(text.lower()), [spec.name for spec in client_registry.list_targets()]
    for name in names or [""]:
        if name not in known_names:
            fix = suggest_known_name(name, known_names)
            raise InputError(Diagnostic("unknown-client", "--clients", None, f'"{name}" is not a client', fix))
    return [name for name in known_names if name in names]


def read_recorded_answers(disk: DiskView) -> tuple[str, dict[str, Any]] | None:
    """Return the path and content of maestro's answers file, if there is one."""
    for path in (DEFAULT_ANSWERS_FILE, _FALLBACK_ANSWERS_FILE):
        text = disk.read_text(path) or ""
        if "template: maestro" in text.split("\n"):
            try:
                return path, yaml.safe_load(text)
            except yaml.YAMLError:
                fix = "restore it from git"
                raise InputError(Diagnostic("invalid-yaml", path, None, "is not valid YAML", fix)) from None
    return None


def choose_answers_file(disk: DiskView) -> str:
    """Return maestro's existing answers file, or else the first one that no other template uses."""
    if recorded := read_recorded_answers(disk):
        return recorded[0]
    return _FALLBACK_ANSWERS_FILE if disk.stat_path(DEFAULT_ANSWERS_FILE).mode else DEFAULT_ANSWERS_FILE

"""The policy that `init` proposes for a repository, with the user's choices overriding what was detected."""

import json
import os
import shutil
import textwrap
from collections.abc import Iterator
from itertools import chain

import msgspec

from maestro_gen.compiler.sources.config_layers import read_config
from maestro_gen.support.console import format_count
from maestro_gen.support.diagnostics import DiagnosticList
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.layout import CONFIG_PATH
from maestro_gen.support.setup_command import propose_setup_command

from .answers import TemplateAnswers, parse_floors
from .detection import RepositoryScan
from .detection_rules import AREA_RULES, COMMON_ROLES

_STARTER_AREAS = ("backend", "frontend", "infra", "docs")  # for an empty directory


class InitChoices(msgspec.Struct, frozen=True):
    """The user's choices. A field that is None is detected."""

    name: str | None = None
    areas: list[str] | None = None
    floors: str | None = None  # as AREA=TIER,...
    paths: dict[str, list[str]] = {}
    clients: list[str] | None = None
    test_command: str | None = None


def propose_answers(scan: RepositoryScan, choices: InitChoices) -> TemplateAnswers:
    is_new, rules = scan.files.is_new_project, {rule.name: rule for rule in AREA_RULES}
    if (names := choices.areas) is None:
        names = list(_STARTER_AREAS) if is_new else list(filter(scan.find_area_patterns, rules))
        floored = [item.rpartition("=")[0].strip() for item in (choices.floors or "").split(",")]
        names += [name for name in floored if name and (name.lower() in rules or scan.find_area_patterns(name))]
    areas: dict[str, str] = {}  # the first spelling of each lowercase name
    for name in [*names, *choices.paths]:
        areas.setdefault(name.lower(), name)

    if choices.floors is not None:
        floors = parse_floors(choices.floors, list(areas.values()))
    elif is_new:
        floors = {"infra": "opus"} if "infra" in areas.values() else {}
    else:
        defaults = {area: rules[key].floor for key, area in areas.items() if key in rules and rules[key].floor}
        floors = {a: tier for a, tier in defaults.items() if a.lower() in choices.paths or scan.find_area_patterns(a)}

    chosen_paths = {areas[name.lower()]: patterns for name, patterns in choices.paths.items()}
    paths, test_commands = {}, {}
    for area in areas.values():
        placeholder = [f"{area}/**"] if area in floors else []
        if patterns := chosen_paths.get(area, scan.find_area_patterns(area)) or placeholder:
            paths[area] = patterns
        if command := scan.detect_test_command(area) if choices.test_command is None else choices.test_command:
            test_commands[area] = command
    builders = [rules[key].role for key in areas if key in rules and rules[key].role]
    directory_name = os.fsencode(os.path.basename(scan.root)).decode(errors="replace")
    return TemplateAnswers(
        name=directory_name if choices.name is None else choices.name,
        areas=list(areas.values()),
        floors=floors,
        clients=choices.clients or scan.detect_clients(),
        paths=paths,
        test_commands=test_commands,
        setup_command=propose_setup_command(scan.root, chain.from_iterable(scan.files.paths_by_directory.values())),
        roster=None if is_new else [*builders, *COMMON_ROLES.split()],
    )


def format_proposal(scan: RepositoryScan, answers: TemplateAnswers) -> Iterator[str]:
    """Yield the lines that show `answers`, with a number for each area."""
    yield f"{answers.name}: {format_count(len(scan.files), 'file')}\n"
    width = max(map(len, ["Area", *answers.areas]))
    yield f"    {'Area':{width}}  Floor    Files  Paths"
    for number, area in enumerate(answers.areas, 1):
        patterns, floor = answers.paths.get(area, []), answers.floors.get(area, "-")
        file_count = len(scan.files.find_matches(patterns))
        yield _wrap_items(f"{number:2}  {area:{width}}  {floor:6} {file_count:7,}  ", patterns or ["-"])
    areas_by_command: dict[str, list[str]] = {}
    for area, command in answers.test_commands.items():
        areas_by_command.setdefault(command, []).append(area)
    tests = [f"{command} ({', '.join(areas)})" for command, areas in areas_by_command.items()]
    yield "\n" + _wrap_items("Tests    ", tests or ["none"])
    if answers.setup_command:
        yield _wrap_items("Setup    ", [answers.setup_command])
    yield _wrap_items("Clients  ", answers.clients)
    yield _wrap_items("Roles    ", answers.roster or ["all of the template's"])
    for area in answers.floors if not scan.files.is_new_project else ():
        if not scan.files.find_matches(answers.paths[area]):
            yield f"warning: the floor of {area} matches no file; name its files, as in --path '{area}=src/{area}/**'"
    yield ""


def warn_about_existing_config(scan: RepositoryScan, choices: InitChoices) -> Iterator[str]:
    """`init` never changes an existing config.json, so warn of settings that the user may assume to be in force."""
    if choices != InitChoices():
        yield f"warning: {CONFIG_PATH} already existed, so the flags did not change it; edit it and run `maestro regen`"
    config = read_config(DiskView(scan.root), DiagnosticList())[0]
    for area in config.model.floors:
        if not config.project.paths.get(area):
            patterns = scan.find_area_patterns(area) or ["<its directory>/**"]
            entry = json.dumps({area: patterns}, ensure_ascii=False)[1:-1]
            yield f"warning: the floor of {area} guards no file; add this to project.paths in {CONFIG_PATH}: {entry}"


def _wrap_items(prefix: str, items: list[str]) -> str:
    width, indent = max(shutil.get_terminal_size((100, 24)).columns, len(prefix) + 20), " " * len(prefix)
    wrapper = textwrap.TextWrapper(width, prefix, indent, break_long_words=False, break_on_hyphens=False)
    return wrapper.fill(", ".join(items))

"""The interactive prompts of `init`."""

import typer
from msgspec.structs import replace

from maestro_gen.management.scaffold import answers
from maestro_gen.management.scaffold.answers import TemplateAnswers
from maestro_gen.management.scaffold.detection import RepositoryScan
from maestro_gen.management.scaffold.proposal import InitChoices, format_proposal, propose_answers
from maestro_gen.portable.common.policy_rules import TIERS
from maestro_gen.support.console import format_count
from maestro_gen.support.diagnostics import InputError

_MENU = "To change something, type an area's number, or [a]dd an area, [t]ests, [c]lients, [n]ame, [q]uit."


def prompt_for_answers(scan: RepositoryScan, choices: InitChoices) -> TemplateAnswers:
    """Prompt for each answer that `choices` lacks. Used in an empty directory, which has no proposal to review."""
    if choices.name is None:
        choices = replace(choices, name=_prompt_text("Project name", propose_answers(scan, InitChoices()).name))
    if choices.areas is None:
        default_areas = ",".join(propose_answers(scan, replace(choices, floors=None)).areas)
        choices = replace(choices, areas=answers.parse_list(_prompt_text("Areas of work", default_areas)))
    if choices.floors is None:
        default_floors = answers.format_floors(propose_answers(scan, choices).floors) or "none"
        choices = replace(choices, floors=_prompt_text("Floors", default_floors))
    if choices.clients is None:
        choices = replace(choices, clients=_prompt_clients(scan.detect_clients()))
    return propose_answers(scan, choices)


def review_proposal(scan: RepositoryScan, choices: InitChoices) -> TemplateAnswers:
    """Print the proposal, and again after each edit, until the user accepts it."""
    proposed = propose_answers(scan, choices)
    print(*format_proposal(scan, proposed), _MENU, sep="\n")
    while (reply := _prompt_text("Press Enter to accept").lower()) not in ("", "y", "yes"):
        try:
            if edited := _edit_choices(scan, choices, proposed, reply):
                choices, proposed = edited, propose_answers(scan, edited)
                print("", *format_proposal(scan, proposed), sep="\n")
        except InputError as error:
            print(*(f"Not changed: {diagnostic.message}" for diagnostic in error.diagnostics), sep="\n")
        print(_MENU)
    return proposed


def _edit_choices(scan: RepositoryScan, choices: InitChoices, shown: TemplateAnswers, reply: str) -> InitChoices | None:
    """Run the menu item that `reply` selects. Returns None if there is none, or if nothing was entered."""
    for number, area in enumerate(shown.areas, 1):
        if reply in (str(number), area.lower()):
            return _edit_area(scan, choices, shown, area)
    match reply:
        case "a" | "add" if names := answers.parse_list(_prompt_text("The area's name")):
            spellings = {area.lower(): area for area in shown.areas}
            return _edit_area(scan, choices, shown, spellings.get(names[0].lower(), names[0]))
        case "t" | "tests" if command := _prompt_text("Test command for every area, or none"):
            return replace(choices, test_command="" if command == "none" else command)
        case "c" | "clients":
            return replace(choices, clients=_prompt_clients(shown.clients))
        case "n" | "name":
            return replace(choices, name=_prompt_text("Project name", shown.name))
        case "q" | "quit" | "no":
            raise typer.Abort
    return None


def _edit_area(scan: RepositoryScan, choices: InitChoices, shown: TemplateAnswers, area: str) -> InitChoices:
    areas, floors = list(dict.fromkeys([*shown.areas, area])), dict(shown.floors)
    paths = {name: patterns for name, patterns in choices.paths.items() if name.lower() != area.lower()}
    patterns = shown.paths.get(area) or scan.find_area_patterns(area)
    print(f"\n{area}")
    for pattern in patterns:
        file_count = format_count(len(scan.files.find_matches([pattern.removeprefix("!")])), "file")
        print(f"  {pattern}  ({'an exception' if pattern.startswith('!') else file_count})")
    question = f"Floor ({', '.join(TIERS)}, none), or drop to remove the area"
    if (tier := _prompt_text(question, floors.pop(area, "none")).lower()) == "drop":
        areas.remove(area)
    else:
        floors |= {} if tier == "none" else answers.parse_floors(f"{area}={tier}", areas)
        included, removed = patterns + _prompt_patterns("Paths to add"), _prompt_patterns("Paths to remove")
        paths[area] = [pattern for pattern in included if pattern not in removed]
        paths[area] += [f"!{pattern}" for pattern in removed if pattern not in included]
    return replace(choices, areas=areas, floors=answers.format_floors(floors), paths=paths)


def _prompt_clients(default: list[str]) -> list[str]:
    return answers.parse_clients(_prompt_text("Clients", ",".join(default)))


def _prompt_patterns(question: str) -> list[str]:
    items = _prompt_text(f"{question}, separated by commas").split(",")
    return [answers.parse_pattern(item) for item in items if item.strip()]


def _prompt_text(question: str, default: str = "") -> str:
    return str(typer.prompt(question, default=default, show_default=bool(default))).strip()

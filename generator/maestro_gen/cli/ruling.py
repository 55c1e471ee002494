from datetime import date
from typing import Annotated

from typer import Argument, Option, Typer

from maestro_gen.support import console, layout
from maestro_gen.support.filesystem.disk_view import DiskView
lazy from maestro_gen.compiler.sources.rulings.model import MechanismKind
lazy from maestro_gen.management.rulings import lifecycle, registry, renumbering

from .options import JsonOption, RepeatedValues, reject_empty

app = Typer(help="Create, supersede, retire and list the owner's rulings.", no_args_is_help=True)
_WITHDRAW_HINT = "Run `maestro regen` to withdraw its text and mechanisms."


@app.command("new")
def handle_ruling_new(
    title: Annotated[str, Argument(metavar="TITLE", help="A short title.")],
    text: Annotated[str, Option(help="The ruling itself, as agents should read it.")] = "",
    quote: Annotated[str, Option(help="The owner's own words.")] = "",
    why: Annotated[str, Option(help="The reason.")] = "",
    guard: Annotated[RepeatedValues, Option(metavar="NAME", help="A built-in guard: named-tier.")] = None,
    config: Annotated[RepeatedValues, Option(metavar="KEY=JSON", help="A value that config.json must have.")] = None,
    hook: Annotated[RepeatedValues, Option(metavar="'PATH [on EVENT [MATCHER]]'", help="A hook script.")] = None,
    deny_command: Annotated[RepeatedValues, Option(metavar="WORDS", help="A command that agents may not run.")] = None,
    deny_path: Annotated[RepeatedValues, Option(metavar="PATTERN", help="Files that agents may not edit.")] = None,
    test: Annotated[RepeatedValues, Option(metavar="PATH", help="A test that enforces the ruling.")] = None,
    advisory: Annotated[RepeatedValues, Option(metavar="REASON", help="Why nothing can enforce it.")] = None,
    related: Annotated[RepeatedValues, Option(metavar="ID", help="A related ruling.")] = None,
    applies_to: Annotated[
        RepeatedValues, Option(metavar="AREA|PATTERN", callback=reject_empty, help="Limit it to work on these files.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Create a ruling's page. Each mechanism may be repeated; with none, the page is a draft."""
    arguments_by_kind: dict[MechanismKind, RepeatedValues] = {
        "guard": guard,
        "config": config,
        "hook": hook,
        "deny command": deny_command,
        "deny path": deny_path,
        "test": test,
        "advisory": advisory,
    }
    mechanisms = [(kind, argument) for kind, arguments in arguments_by_kind.items() for argument in arguments or ()]
    request = lifecycle.RulingRequest(title, text, quote, why, mechanisms, related or [], applies_to or [])
    ruling = lifecycle.create_ruling(layout.require_project_root(), request, date.today())
    if as_json:
        console.print_json(ruling.to_json())
    elif mechanisms:
        print(f"created {ruling.path}\nRun `maestro regen` to put {ruling.id} in force.")
    else:
        print(f"created {ruling.path}\n{ruling.id} is a draft: list a mechanism and remove its DRAFT line.")


@app.command("supersede")
def handle_ruling_supersede(
    old_id: Annotated[str, Argument(metavar="OLD", help="The id of the ruling to replace.")],
    by: Annotated[str, Option(metavar="NEW", help="The id of the ruling that replaces it.")],
) -> None:
    """Mark a ruling as superseded. Its page is kept as history."""
    old, new = lifecycle.supersede_ruling(layout.require_project_root(), old_id, by, date.today())
    print(f"{old.id} is superseded by {new.id}\n{_WITHDRAW_HINT}")
    if old.applies_to.names != new.applies_to.names:
        old_scope, new_scope = (", ".join(ruling.applies_to.names) or "the whole project" for ruling in (old, new))
        print(console.sanitize_line(f"{old.id} applied to {old_scope}; {new.id} applies to {new_scope}."))


@app.command("retire")
def handle_ruling_retire(
    ruling_id: Annotated[str, Argument(metavar="ID", help="The id of the ruling to retire.")],
    why: Annotated[str, Option(metavar="TEXT", help="The reason.")],
) -> None:
    """Retire a ruling that has no successor. Its page is kept as history."""
    ruling = lifecycle.retire_ruling(layout.require_project_root(), ruling_id, why, date.today())
    print(f"{ruling.id} is retired\n{_WITHDRAW_HINT}")


@app.command("renumber")
def handle_ruling_renumber(file: Annotated[str, Argument(metavar="FILE", help="The ruling's page.")]) -> None:
    """Give a ruling an unused id, and update references to it. Use it when two branches chose the same id."""
    result = renumbering.renumber_ruling(layout.require_project_root(), file)
    console.print_diagnostics(result.warnings)
    lines = [f"{result.old_id} is now {result.new_id}, in {result.path}"]
    lines += [f"updated {path}" for path in result.updated_paths]
    print(*map(console.sanitize_line, lines), "Run `maestro regen` to update the generated files.", sep="\n")


@app.command("list")
def handle_ruling_list(as_json: JsonOption = False) -> None:
    """List the rulings, with their status and mechanisms."""
    rulings = registry.list_rulings(DiskView(layout.require_project_root()))
    if as_json:
        console.print_json([ruling.to_json() for ruling in rulings])
        return
    rows = []
    for ruling in rulings:
        status = f"superseded by {ruling.successor}" if ruling.successor else ruling.status
        kinds = ", ".join(dict.fromkeys(item.kind for item in ruling.mechanisms if ruling.status == "active"))
        suffix = f" [{kinds}]" if kinds else ""
        if names := ruling.applies_to.names:
            suffix += f" applies to {', '.join(names)}"
        rows.append((ruling.id, status, ruling.date, ruling.plain_title + suffix))
    console.print_table(console.build_table(["id", "status", "date", "title"], rows, show_header=False))
    if not rulings:
        print("There are no rulings yet. `maestro ruling new` records one.")

from typing import Annotated

from msgspec.structs import asdict
from typer import Option

from maestro_gen.support import console, layout
lazy from maestro_gen.management.check.explanation import explain_route

from .options import JsonOption, RepeatedValues, reject_empty


def handle_explain(
    role: Annotated[str | None, Option(help="A role's name or code, or another agent's name.")] = None,
    ticket: Annotated[str | None, Option(callback=reject_empty, help="A ticket's id.")] = None,
    path: Annotated[
        RepeatedValues, Option(metavar="FILE", callback=reject_empty, help="A file to be edited; may be repeated.")
    ] = None,
    model: Annotated[str | None, Option(callback=reject_empty, help="The tier or model id in the call.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Show the tier that a task is routed to, and why."""
    explanation = explain_route(layout.require_project_root(), role, ticket, path or [], model)
    if as_json:
        console.print_json(asdict(explanation))
    else:
        print(explanation.headline, *(f"  - {reason}" for reason in explanation.reasons), sep="\n")

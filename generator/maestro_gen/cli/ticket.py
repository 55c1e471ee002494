import json
from typing import Annotated

from typer import Argument, Option, Typer

from maestro_gen.support import console, layout
from maestro_gen.support.diagnostics import DiagnosticList
from maestro_gen.support.filesystem.disk_view import DiskView
lazy from maestro_gen.compiler.policy.loader import load_policy
lazy from maestro_gen.execution.board import editing
lazy from maestro_gen.execution.board.validation import BoardValidator
lazy from maestro_gen.execution.board.view import BoardView
lazy from maestro_gen.management.check.ticket_list import list_ticket_rows

from .options import JsonOption, RepeatedValues

app = Typer(help="Create, update and list the board's tickets.", no_args_is_help=True)


@app.command("new")
def handle_ticket_new(
    name: Annotated[str, Argument(metavar="NAME", help="A short title.")],
    desc: Annotated[str, Option(metavar="TEXT", help="The task and its acceptance criteria.")] = "",
    area: Annotated[str, Option(metavar="NAME", help="One of project.areas. Its floor applies.")] = "",
    model: Annotated[str, Option(metavar="TIER", help="Its tier. Default: model.default.")] = "",
    after: Annotated[RepeatedValues, Option(metavar="ID,...", help="Tickets that must be done first.")] = None,
    plan: Annotated[RepeatedValues, Option(metavar="ROLE,...", help="Roles or your own agents, in order.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Create a todo ticket, with an id that no branch uses."""
    fields = {"name": name.strip(), "desc": desc, "status": "todo", "area": area.strip(), "model": model.strip()}
    depends_on, agent_plan = (editing.split_list_value(",".join(values or ())) for values in (after, plan))
    policy = load_policy(DiskView(layout.require_project_root()))
    result = editing.create_ticket(policy, fields | {"depends_on": depends_on, "agent_plan": agent_plan})
    console.print_diagnostics(result.warnings)
    if as_json:
        console.print_json({"id": result.id})
    else:
        print(console.sanitize_line(f"created {result.id}: {name}"))


@app.command("set")
def handle_ticket_set(
    ticket_id: Annotated[str, Argument(metavar="ID", help="The ticket's id.")],
    assignments: Annotated[list[str], Argument(metavar="KEY=VALUE...", help="The fields to change.")],
    new_field: Annotated[bool, Option("--new-field", help="Allow a key that no ticket has yet.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Change a ticket's fields.

    KEY= removes a field. A list is written depends_on=T-1,T-2; KEY+=ITEM adds an item, and KEY-=ITEM removes one.
    """
    policy = load_policy(DiskView(layout.require_project_root()))
    result = editing.update_ticket(policy, ticket_id, assignments, new_field=new_field)
    console.print_diagnostics(result.warnings)
    if as_json:
        console.print_json({"id": result.id, "changes": result.changes})
        return
    for key, value in result.changes.items():
        print(f"{result.id}: {key} is {'removed' if value is None else json.dumps(value, ensure_ascii=False)}")


@app.command("list")
def handle_ticket_list(
    include_archive: Annotated[bool, Option("--all", help="Include archived tickets.")] = False,
    as_json: JsonOption = False,
) -> None:
    """List the tickets: status, tier, cost so far and blockers. Errors on the board exit 2."""
    disk = DiskView(layout.require_project_root())
    policy, view = load_policy(disk), BoardView(disk)
    rows = list_ticket_rows(view, policy, include_archive=include_archive)
    if as_json:
        console.print_json([row.to_json() for row in rows])
    elif rows:
        columns = ["id", "status", "tier", "cost", "waits for", "name"]
        console.print_table(console.build_table(columns, (row.format_cells() for row in rows)))
        if any(row.raised_by for row in rows):
            print("* raised by a floor")
    else:
        print("There are no tickets on the board. `maestro ticket new` adds one.")
    DiagnosticList(BoardValidator(view, policy).collect_diagnostics(warnings=False)).raise_if_errors()

"""`ticket new` and `ticket set`. They validate only their changes, so an invalid board can be fixed incrementally."""

import json
import re
from contextlib import nullcontext
from typing import Any

import msgspec

from maestro_gen.compiler.policy.model import Policy
from maestro_gen.compiler.sources import board
from maestro_gen.compiler.sources.board import LIST_KEYS, TICKET_KEYS, BoardTicket, normalize_name
from maestro_gen.compiler.sources.json_document import JsonDocument, find_misspelled_key
from maestro_gen.portable.common.policy_rules import normalize_model
from maestro_gen.support.diagnostics import Diagnostic, DiagnosticList, InputError, find_closest_name
from maestro_gen.support.filesystem.git_views import BranchScanner
from maestro_gen.support.formats.json_text import DuplicateKeyObject
from maestro_gen.support.graphs import find_shortest_path

from . import store
from .ids import BOARD_DIRECTORY, allocate_ticket_id
from .validation import BoardValidator
from .view import BoardView

_ASSIGNMENT = re.compile(r"([^=]+?)([+-]?)=(.*)", re.DOTALL)
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]{1,9})?")
_KEY_SYNONYMS = {"after": "depends_on", "plan": "agent_plan", "tier": "model", "title": "name", "description": "desc"}

type TicketFields = dict[str, Any]


class TicketEdit(msgspec.Struct, frozen=True):
    id: str
    changes: TicketFields  # the values that were written; None for a removed field
    warnings: list[Diagnostic]


def create_ticket(policy: Policy, fields: TicketFields) -> TicketEdit:
    if not fields["name"].strip():
        raise _make_argument_error("empty-value", "NAME", "is empty", "give the ticket a short title")
    branches = BranchScanner.from_project(policy.root, BOARD_DIRECTORY)
    with store.lock_board(policy.root) as disk, branches.lock_repository() if branches else nullcontext():
        view = BoardView(disk)
        view.live.layout_errors.raise_if_errors()
        ticket_id, warnings = allocate_ticket_id(view, branches)
        changes = {key: value for key, value in fields.items() if value}
        changes = _validate_changes("ticket new", view, policy, ticket_id, changes, old_dependencies=None)
        ticket = {"id": ticket_id} | changes
        store.append_ticket(disk, ticket)
    return TicketEdit(ticket_id, changes, warnings + _collect_warnings(view, policy, ticket))


def update_ticket(policy: Policy, ticket_id: str, assignments: list[str], *, new_field: bool) -> TicketEdit:
    with store.lock_board(policy.root) as disk:
        view = BoardView(disk)
        ticket, ticket_id = _get_editable_ticket(view, ticket_id), view.get_ticket(ticket_id).id
        all_tickets = (file.get_raw_ticket(index) for file in (view.archive, view.live) for index in file.tickets)
        examples = {key: value for fields in all_tickets for key, value in fields.items() if value not in (None, "")}
        changes = parse_assignments(assignments, ticket, examples, new_field=new_field)
        changes = _validate_changes("ticket set", view, policy, ticket_id, changes, ticket.get("depends_on"))
        if changes.get("status", "blocked") != "blocked" and "blocked_reason" in ticket:
            changes.setdefault("blocked_reason", None)
        ticket = {key: value for key, value in (ticket | changes).items() if changes.get(key, True) is not None}
        if changes.get("status") in board.ARCHIVE_ONLY_STATUSES:
            view.archive.layout_errors.raise_if_errors()
            store.move_to_archive(disk, ticket)
        else:
            store.replace_ticket(disk, ticket)
    return TicketEdit(ticket_id, changes, _collect_warnings(view, policy, ticket))


def _get_editable_ticket(view: BoardView, ticket_id: str) -> TicketFields:
    view.live.layout_errors.raise_if_errors()
    file, index = view.locate_ticket(ticket_id)
    ticket_id, fields = file.tickets[index].id, file.get_raw_ticket(index)
    if file is view.archive:
        code, key, reason, fix = "ticket-archived", "id", "is in the archive", "edit it there, or move it to the board"
    elif sum(normalize_name(other.id) == normalize_name(ticket_id) for other in file.tickets.values()) > 1:
        code, key, reason, fix = "duplicate-ticket-id", "id", "is the id of several tickets", "change one of them"
    elif isinstance(fields, DuplicateKeyObject):
        code, key, reason, fix = "duplicate-key", fields.key, f"has {fields.key} twice", "keep one"
    else:
        return fields
    raise InputError(view.make_diagnostic(code, ticket_id, key, f"{ticket_id} {reason}", fix))


def _validate_changes(
    command: str, view: BoardView, policy: Policy, ticket_id: str, changes: TicketFields, old_dependencies: object
) -> TicketFields:
    """Return `changes` with normalized ids, areas and tiers. Raise InputError, located at `command`, if invalid."""
    known_changes = {key: value for key, value in changes.items() if key in TICKET_KEYS and value is not None}
    document = JsonDocument(command, json.dumps({"id": ticket_id, "status": "todo"} | known_changes))
    fields = document.validate_value(BoardTicket, document.data)
    DiagnosticList(msgspec.structs.replace(error, line=None) for error in document.diagnostics).raise_if_errors()
    fields |= {key: normalize_model(fields[key]) for key in board.MODEL_KEYS if key in fields}
    ids = (view.get_ticket(other).id if view.has_ticket(other) else other for other in fields.get("depends_on", ()))
    fields["depends_on"] = list(dict.fromkeys(ids))

    old_ids = {normalize_name(str(other)) for other in old_dependencies} if isinstance(old_dependencies, list) else ()
    added_ids = [other for other in fields["depends_on"] if normalize_name(other) not in old_ids]
    ticket = msgspec.convert(fields | {"status": "todo", "depends_on": added_ids}, BoardTicket)
    errors = DiagnosticList(
        Diagnostic(code, command, None, f"the ticket {description}", fix)
        for code, key, description, fix in BoardValidator(view, policy).find_ticket_errors(ticket)
        if key in known_changes
    )
    graph = view.build_dependency_graph()
    if path := find_shortest_path(graph, list(map(normalize_name, added_ids)), normalize_name(ticket_id)):
        cycle = " -> ".join([ticket_id, *(view.get_ticket(other).id for other in path)])
        description = f"this would make a dependency cycle: {cycle}"
        errors.append(Diagnostic("dependency-cycle", command, None, description, "omit that dependency"))
    if ticket.area and (closest_area := find_closest_name(ticket.area, policy.config.project.areas, 0.8)):
        fields["area"] = closest_area
        if normalize_name(closest_area) != normalize_name(ticket.area):  # a misspelled area would lose its floor
            fix = f'did you mean "{closest_area}"? If not, add it there'
            errors.append(Diagnostic("unknown-area", command, None, f'"{ticket.area}" is not in project.areas', fix))
    errors.raise_if_errors()
    return changes | {key: fields[key] for key in known_changes}


def _collect_warnings(view: BoardView, policy: Policy, fields: TicketFields) -> list[Diagnostic]:
    ticket = view.live.parse_ticket((), fields)
    if ticket is None or ticket.status in ("done", *board.ARCHIVE_ONLY_STATUSES):
        return []
    faults = BoardValidator(view, policy).find_ticket_warnings(ticket)
    return [Diagnostic(code, ticket.id, None, f"it {reason}", fix, is_warning=True) for code, _, reason, fix in faults]


def parse_assignments(
    arguments: list[str], ticket: TicketFields, examples: TicketFields, *, new_field: bool
) -> TicketFields:
    """Map each key to its new value, or to None to remove it. `examples` has a value for each key on the board."""
    changes: TicketFields = {}
    errors = DiagnosticList()
    for argument in arguments:
        with errors:
            if not (match := _ASSIGNMENT.fullmatch(argument)):
                fix = "quote a value that has spaces; KEY= removes a field"
                raise _make_argument_error("invalid-assignment", argument, "is not KEY=VALUE", fix)
            key, operator, text = match[1].strip(), match[2], match[3]
            is_removal = not operator and not text.strip()
            if key == "id" or (key == "status" and is_removal):
                description = f"can't {'remove' if is_removal else 'change'} a ticket's {key}"
                raise _make_argument_error("invalid-assignment", argument, description, "omit this argument")
            if key not in TICKET_KEYS and not (key in ticket if is_removal else new_field):
                _check_custom_key(argument, key, examples)
            old_value = changes.get(key, ticket.get(key))
            if operator:
                changes[key] = _edit_list(argument, key, old_value, operator, split_list_value(text))
            else:
                example = examples.get(key) if old_value is None else old_value
                changes[key] = None if is_removal else _parse_value(key, text, example)
    errors.raise_if_errors()
    return changes


def split_list_value(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _check_custom_key(argument: str, key: str, examples: TicketFields) -> None:
    """Reject `key` if no ticket has it, or if it is a misspelled built-in key."""
    builtin_key = find_misspelled_key(key, TICKET_KEYS)
    if builtin_key or key not in examples:
        suggestion = _KEY_SYNONYMS.get(key) or builtin_key or find_closest_name(key, [*TICKET_KEYS, *examples])
        hint = f'did you mean "{suggestion}"? If not, ' if suggestion else ""
        fix = f"{hint}use --new-field to add a field of your own"
        raise _make_argument_error("unknown-key", argument, f'"{key}" is not a field of a ticket', fix)


def _parse_value(key: str, text: str, example: object) -> object:
    """Convert `text` to the type of `key`. A custom key has the type of `example`."""
    is_custom, word = key not in TICKET_KEYS, normalize_name(text)
    if key in LIST_KEYS or (is_custom and isinstance(example, list)):
        return split_list_value(text)
    is_boolean = key in ("human_gate", "expects_no_change") or (is_custom and isinstance(example, bool))
    is_number = (is_custom and type(example) in (int, float)) or (key == "priority" and not isinstance(example, str))
    if (is_boolean and word in ("true", "false")) or (is_number and _NUMBER.fullmatch(word)):
        return json.loads(word)
    return text


def _edit_list(argument: str, key: str, old_value: object, operator: str, operands: list[str]) -> list[Any]:
    if old_value in (None, "") and (key in LIST_KEYS or key not in TICKET_KEYS):
        old_value = []
    if not isinstance(old_value, list):
        description = f"{key} is not a list on this ticket"
        raise _make_argument_error("invalid-assignment", argument, description, f"write {key}=VALUE")
    items = [item for item in old_value if item not in (None, "")]  # a form may save blank items
    normalized_items = {normalize_name(str(item)) for item in items}
    missing_items = [item for item in dict.fromkeys(operands) if normalize_name(item) not in normalized_items]
    if operator == "+":
        return items + missing_items
    if missing_items:
        fix = f"it is {json.dumps(items, ensure_ascii=False)}"
        raise _make_argument_error("unknown-list-item", argument, f'{key} does not contain "{missing_items[0]}"', fix)
    return [item for item in items if normalize_name(str(item)) not in map(normalize_name, operands)]


def _make_argument_error(code: str, argument: str, description: str, fix: str) -> InputError:
    return InputError(Diagnostic(code, argument[:60] or "ticket set", None, description, fix))

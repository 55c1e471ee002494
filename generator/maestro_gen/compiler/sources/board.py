"""Read maestro/board/data.json and archive.json, in the AI Maestro kit's format."""

from typing import Annotated, Any, Literal, cast

import msgspec
from msgspec import Meta, Struct, field

from maestro_gen.portable.common.policy_rules import normalize_model
from maestro_gen.portable.routing.tickets import BOARD_PATH
from maestro_gen.support import limits
from maestro_gen.support.diagnostics import Diagnostic, DiagnosticList, InputError
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.formats.json_text import KeyPath

from .config import RuntimeName, TierName
from .json_document import JsonDocument, find_misspelled_key

ARCHIVE_PATH = BOARD_PATH.replace("data.json", "archive.json")
EMPTY_BOARD_TEXT = '{\n  "epics": [],\n  "tickets": []\n}\n'
MERGE_STEP = "merge"  # allowed in an agent_plan, though it is not a role

TicketStatus = Literal[
    "backlog", "todo", "in-progress", "review", "blocked", "done", "archived", "duplicate", "wont-do"
]
ARCHIVE_ONLY_STATUSES = ("archived", "duplicate", "wont-do")


class BoardEpic(Struct, frozen=True):
    id: Annotated[str, Meta(description="What a ticket's epicId names.")]
    name: Annotated[str, Meta(description="Its title.")] = ""


class BoardTicket(Struct, frozen=True, omit_defaults=True, rename={"epic_id": "epicId", "test_cmd": "testCmd"}):
    id: Annotated[str, Meta(description="Unique on the board and in the archive, whatever its case.")]
    status: Annotated[TicketStatus, Meta(description="archived, duplicate and wont-do belong in the archive.")]
    name: Annotated[str | None, Meta(description="Its title.")] = None
    desc: Annotated[str | None, Meta(description="What is to be done, and what done means.")] = None
    epic_id: Annotated[str | None, Meta(description="The id of its epic.")] = None
    area: Annotated[str | None, Meta(description="One of project.areas, whose floor then applies.")] = None
    priority: Annotated[str | int | float | None, Meta(description="P0 before P1, 1 before 2, high before low.")] = None
    depends_on: Annotated[list[str], Meta(description="Tickets that must be done or archived first.")] = []
    agent_plan: Annotated[list[str], Meta(description="Role codes or your own agents' names, and `merge`.")] = []
    model: Annotated[TierName | None, Meta(description="Its tier; model.default if absent.")] = None
    execution_mode: Annotated[
        Literal["single-agent", "multi-agent"] | None, Meta(description="multi-agent adds the pd gate.")
    ] = None
    human_gate: Annotated[str | bool | None, Meta(description="A sign-off that it waits for.")] = None
    test_cmd: Annotated[str | None, Meta(description="Its test command; its area's if absent.")] = None
    expects_no_change: Annotated[bool, Meta(description="Its builders may pass without changing a file.")] = False
    evidence: Annotated[Any, Meta(description="What shows that it is done. `run --merge` adds to it.")] = None
    blocked_reason: Annotated[str | None, Meta(description="Why `run` blocked it.")] = None
    dev_runtime: Annotated[RuntimeName | None, Meta(description="The runtime of its build stages.")] = None
    dev_model: Annotated[str | None, Meta(description="Their tier, or that runtime's own model id.")] = None
    reviewer_runtime: Annotated[RuntimeName | None, Meta(description="The runtime of its gates.")] = None
    reviewer_model: Annotated[str | None, Meta(description="Their tier, or that runtime's own model id.")] = None

    @property
    def models(self) -> dict[str, str]:
        """The model fields that are set, by key."""
        return {key: model for key in MODEL_KEYS if (model := getattr(self, key))}


class BoardSchema(Struct, frozen=True):
    """A maestro project's tickets. Keys that maestro does not know are kept."""

    schema: Annotated[str, Meta(description="The JSON Schema, for editors.")] = field(default="", name="$schema")
    epics: list[BoardEpic] = []
    tickets: list[BoardTicket] = []


TICKET_KEYS = tuple(info.encode_name for info in msgspec.structs.fields(BoardTicket))
LIST_KEYS = ("depends_on", "agent_plan")
MODEL_KEYS = ("model", "dev_model", "reviewer_model")


class BoardFile:
    """The board or the archive, without the invalid parts, which `document.diagnostics` reports. It may be missing."""

    def __init__(self, disk: DiskView, path: str) -> None:
        text = disk.read_text(path)
        self.document = document = JsonDocument(path, EMPTY_BOARD_TEXT if text is None else text)
        if not isinstance(document.data, dict):
            fix = 'write {"epics": [], "tickets": []}'
            raise InputError(Diagnostic("invalid-value", path, 1, "is not a board", fix))
        document.check_duplicate_key((), document.data)
        for key in document.data if "tickets" not in document.data else ():
            if find_misspelled_key(key, ("tickets",)):
                document.add_diagnostic("unknown-key", (key,), "is not a known key", 'did you mean "tickets"?')
        raw_tickets = self._get_list("tickets")
        self.layout_errors = DiagnosticList(document.diagnostics)  # no ticket can safely be written while there are any
        self.epics: dict[int, BoardEpic] = {}  # by index, like `tickets`
        for index, raw_epic in self._filter_objects("epics", self._get_list("epics")):
            fields = {key: raw_epic[key] for key in ("id", "name") if _is_set(raw_epic.get(key))}
            if (fields := document.validate_value(BoardEpic, fields, ("epics", index))) is not msgspec.UNSET:
                self.epics[index] = BoardEpic(**fields)
        self.tickets: dict[int, BoardTicket] = {}
        self.invalid_indexes: set[int] = set()  # of the tickets from which an invalid field was dropped
        for index, raw_ticket in self._filter_objects("tickets", raw_tickets):
            previous_count = len(document.diagnostics)
            if ticket := self.parse_ticket(("tickets", index), raw_ticket):
                self.tickets[index] = ticket
            if not all(diagnostic.is_warning for diagnostic in document.diagnostics[previous_count:]):
                self.invalid_indexes.add(index)

    def get_raw_ticket(self, index: int) -> dict[str, Any]:
        return cast(dict[str, Any], self.document.data["tickets"][index])

    def _get_list(self, key: str) -> list[Any]:
        items = self.document.data.get(key)
        if not isinstance(items, list | None):
            self.document.add_diagnostic("invalid-value", (key,), "is not a list", "put its items between [ and ]")
        elif items and len(items) > limits.MAX_TICKETS:
            description = f"contains {len(items):,} {key}, past the limit of {limits.MAX_TICKETS:,}"
            raise InputError(Diagnostic("too-many-tickets", self.document.path, None, description, "remove some"))
        return items if isinstance(items, list) else []

    def _filter_objects(self, key: str, items: list[Any]) -> list[tuple[int, dict[str, Any]]]:
        """Return the objects in `items` with their indexes, and report the other items."""
        for index, item in enumerate(items):
            self.document.check_duplicate_key((key, index), item)
            if not isinstance(item, dict):
                self.document.add_diagnostic("invalid-value", (key, index), "is not an object", 'write {"id": ...}')
        return [(index, item) for index, item in enumerate(items) if isinstance(item, dict)]

    def parse_ticket(self, keys: KeyPath, raw_ticket: dict[str, Any]) -> BoardTicket | None:
        fields: dict[str, Any] = {}
        for key, value in raw_ticket.items():
            if key not in TICKET_KEYS:  # at most a warning, since tickets may have custom fields
                if (known_key := find_misspelled_key(key, TICKET_KEYS)) and known_key not in raw_ticket:
                    fix = f'did you mean "{known_key}"?'
                    self.document.add_diagnostic("ignored-key", (*keys, key), "has no effect", fix, is_warning=True)
            elif _is_set(value):
                value = list(filter(_is_set, value)) if key in LIST_KEYS and isinstance(value, list) else value
                fields[key] = normalize_model(value) if key in MODEL_KEYS and isinstance(value, str) else value
        try:
            return msgspec.convert(fields, BoardTicket)
        except msgspec.ValidationError:  # `validate_value` is slower, but reports every error and accepts "Todo"
            if self.document.path == ARCHIVE_PATH:  # only an archived ticket's id and status matter
                fields = {"status": "archived"} | {key: fields[key] for key in ("id", "status") if key in fields}
        if (valid_fields := self.document.validate_value(BoardTicket, fields, keys)) is not msgspec.UNSET:
            return msgspec.convert(valid_fields, BoardTicket)
        # A placeholder, so that the tickets that depend on this one are not reported too.
        return BoardTicket(fields["id"], "backlog") if isinstance(fields.get("id"), str) else None


def _is_set(value: object) -> bool:
    """A board that was saved from a form has null or an empty string for an unset field."""
    return value is not None and not (isinstance(value, str) and not value.strip())


def normalize_name(name: str) -> str:
    """Normalize an id, code or area for case-insensitive comparison."""
    return name.strip().lower()

"""Find the tickets that a dispatch names on the current board, route the dispatch, and log those tickets."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Iterable

from maestro_gen.portable.common.policy_rules import PolicyRules, RoutingRole
from maestro_gen.portable.common.state_files import LOCAL_DIRECTORY, append_line, create_state_directory
from maestro_gen.portable.common.system import join, read_json

from .router import ModelRoute, resolve_route

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .router import TicketFields

BOARD_PATH = "maestro/board/data.json"
BOARD_LOG = f"{LOCAL_DIRECTORY}/board.jsonl"  # read by `maestro audit`, since git has only committed boards
ROUTING_FIELDS = ("id", "area", "model", "dev_model", "reviewer_model", "dev_runtime")
UNMARKED_KEY = "maestro:unmarked"  # set on a matched ticket whose id may be a coincidental word or number
_SEPARATORS = str.maketrans("-_.#/:", " " * 6)


class TicketIndex:
    def __init__(self, tickets: Iterable[TicketFields] = (), notice: str = "") -> None:
        self.by_id = {str(ticket["id"]).strip().lower(): ticket for ticket in tickets if "id" in ticket}
        self.notice = notice  # set if the board is invalid
        self._id_lengths = sorted(set(map(len, self.by_id)) - {0}, reverse=True)

    @classmethod
    def load_board(cls, root: str) -> TicketIndex:
        try:
            return cls(read_json(join(root, BOARD_PATH)).get("tickets") or ())
        except FileNotFoundError:
            return cls()
        except (OSError, ValueError, TypeError, AttributeError, RecursionError):  # the rest of the policy still applies
            return cls(notice=f"{BOARD_PATH} can't be read, so no ticket counts; run `maestro validate-board`.")

    def find_in_description(self, description: str) -> list[TicketFields]:
        """Find the tickets whose ids occur in `description` as whole words. `T-1.2` does not also match `T-1`.

        An id that could be an ordinary word or number needs a mark: `#2`, `[2]` or `ticket 2`.
        """
        text, tickets, matched_end = description.lower(), [], 0
        is_word = [character.isalnum() or character == "_" for character in text] + [False]  # also is_word[-1]
        for start in (index for index in range(len(text)) if not is_word[index - 1]):
            ends = (start + length for length in self._id_lengths if matched_end < start + length <= len(text))
            if end := next((end for end in ends if not is_word[end] and text[start:end] in self.by_id), 0):
                key, matched_end = text[start:end], end
                if _is_distinct(key) or _is_marked(text, start, end):
                    tickets.append(self.by_id[key])
                elif not any(map(str.isalnum, text[:start])):
                    tickets.append({**self.by_id[key], UNMARKED_KEY: True})
        return tickets

    def find_by_task_name(self, task_name: str) -> list[TicketFields]:
        """Find the tickets whose ids start `task_name`: `t_12_add_index` matches T-12, and `ticket_2_add` matches 2."""
        name = task_name.lower() + "_"
        marked_keys = self._find_longest_prefixes(name[len("ticket_") :]) if name.startswith("ticket_") else []
        return [
            self.by_id[key] if marked_keys or _is_distinct(key) else {**self.by_id[key], UNMARKED_KEY: True}
            for key in marked_keys or self._find_longest_prefixes(name)
        ]

    def _find_longest_prefixes(self, name: str) -> list[str]:
        """Several ids can match, since `T-1` and `T.1` are both spelled `t_1`."""
        spellings = {key: "_".join(key.translate(_SEPARATORS).split()) + "_" for key in self.by_id}
        longest = max(filter(name.startswith, spellings.values()), key=len, default=None)
        return [key for key, spelling in spellings.items() if spelling == longest]


def _is_distinct(key: str) -> bool:
    """An id with both a letter and a digit can't be an ordinary word or number."""
    return any(map(str.isalpha, key)) and any(map(str.isdigit, key))


def _is_marked(text: str, start: int, end: int) -> bool:
    prefix = text[max(start - 20, 0) : start]
    is_bracketed = prefix.endswith("[") and text.startswith("]", end) and not prefix[-2:-1].isalnum()  # not `rows[2]`
    return prefix.endswith("#") or text[start] == "#" or is_bracketed or prefix.rstrip(" :-").endswith("ticket")


def find_areas_in_label(rules: PolicyRules, label: str) -> list[str]:
    """Find the floored areas that start `label`, as in `area infra: add a queue` or `area_infra_add_queue`."""
    if "area" not in label[:6].lower():  # a workflow's computed label includes its opening quote
        return []
    return [area for area in rules.floors if normalize_words(label).startswith(f"area {normalize_words(area)}")]


def normalize_words(text: str) -> str:
    """Return the alphanumeric words of `text` in lower case, each followed by one space."""
    return " ".join("".join(character if character.isalnum() else " " for character in text.lower()).split()) + " "


def resolve_dispatch_route(
    rules: PolicyRules,
    role: RoutingRole,
    named: str | None,
    tickets: list[TicketFields],
    may_delegate: bool = True,
    label: str = "",
) -> ModelRoute:
    """Route a dispatch inside a client. Of several `tickets`, the one with the strongest tier decides."""
    candidates: list[TicketFields | None] = [*tickets]
    if all(UNMARKED_KEY in ticket for ticket in tickets):  # an unmarked id can raise the tier, but never lower it
        candidates.append(None)
    areas = find_areas_in_label(rules, label)
    return max(
        (resolve_route(rules, role, named, t, areas=areas, native=True, may_delegate=may_delegate) for t in candidates),
        key=lambda route: (rules.get_rank(route.model), not route.ceiling_violation, not route.delegated),
    )


def log_tickets(root: str, tickets: Iterable[TicketFields], precedes_agent_edit: bool = False) -> None:
    """Record that the board had `tickets` from its modification time until now."""
    fields = [{key: ticket[key] for key in ROUTING_FIELDS if key in ticket} for ticket in tickets]
    try:
        entry = {"written": os.stat(f"{root}/{BOARD_PATH}").st_mtime, "seen": time.time(), "tickets": fields}
        create_state_directory(root, f"{root}/{LOCAL_DIRECTORY}")
        append_line(f"{root}/{BOARD_LOG}", json.dumps({**entry, "precedesAgentEdit": precedes_agent_edit}))
    except OSError:  # there is no board, or the disk is full; neither may fail the call
        return


def log_board_before_edit(root: str, paths: Iterable[str], command: str | None) -> None:
    """Log every ticket if an agent's write to `paths`, or its `command`, may change the board."""
    if any(path.endswith(f"/{BOARD_PATH}") for path in paths) or (command and _can_edit_board(command)):
        log_tickets(root, TicketIndex.load_board(root).by_id.values(), precedes_agent_edit=True)


def _can_edit_board(command: str) -> bool:
    writes_file = "data.json" in command and re.search(r">|\b(sed|python3?|node|perl|mv|cp|tee)\b", command)
    return bool(writes_file or ("ticket" in command and re.search(r"\bticket\s+(set|new)\b", command)))

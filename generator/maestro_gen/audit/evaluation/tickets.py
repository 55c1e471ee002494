"""Match agents to tickets as the guard does, using the board as it was when each agent started."""

import math
import os
import re
from bisect import bisect
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import msgspec

from maestro_gen.audit.transcripts.json_lines import peek_lines
from maestro_gen.execution.board.view import BoardView
from maestro_gen.portable.routing.tickets import BOARD_LOG, BOARD_PATH, ROUTING_FIELDS, UNMARKED_KEY, TicketIndex
from maestro_gen.support import client_registry
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.git import try_git

from .model import AuditedAgent

type TicketFields = Mapping[str, Any]
_WORD = re.compile("[a-z0-9]+")
_EDIT_WINDOW_SECONDS = 60  # a change to the board this soon after an agent's call is attributed to that call


class _StoredBoard(msgspec.Struct):
    tickets: list[dict[str, Any]] = []


class _BoardLogEntry(_StoredBoard, rename="camel", kw_only=True):
    """The board had `tickets` from `written_at` until `observed_at`. With `precedes_agent_edit`, it had no others."""

    written_at: float = msgspec.field(name="written")
    observed_at: float = msgspec.field(name="seen")
    precedes_agent_edit: bool = False


class _BoardVersion:
    """Tickets by id, and by the id's last word, so that a label is compared only with tickets that it could name."""

    def __init__(self, tickets: Iterable[TicketFields] = ()) -> None:
        self.by_id: dict[str, TicketFields] = {}
        self.by_word: dict[str, list[TicketFields]] = {}
        for ticket in (ticket for ticket in tickets if "id" in ticket):
            fields = {key: str(ticket[key]) for key in ROUTING_FIELDS if ticket.get(key) not in (None, "")}
            self.by_id[str(ticket["id"])] = fields
            self.by_word.setdefault("".join(_WORD.findall(str(ticket["id"]).lower())[-1:]), []).append(fields)


class TicketLookup:
    def __init__(self, disk: DiskView) -> None:
        self._root, view, path = disk.root, BoardView(disk), os.path.join(disk.root, BOARD_PATH)
        self._modified_time = os.stat(path).st_mtime if os.path.exists(path) else 0
        self._live_ids = {ticket.id for ticket in view.live.tickets.values()}
        self._current = _BoardVersion(msgspec.to_builtins(view.get_ticket(key)) for key in view.list_ticket_ids())
        entries = peek_lines(os.path.join(disk.root, BOARD_LOG), msgspec.json.Decoder(_BoardLogEntry).decode)
        self._log = [(entry, _BoardVersion(entry.tickets).by_id) for entry in entries]
        self._logged = _BoardVersion({key: ticket for _, by_id in self._log for key, ticket in by_id.items()}.values())
        self._write_times = sorted({self._modified_time, math.inf, *(entry.written_at for entry, _ in self._log)})
        self._versions: dict[str, _BoardVersion] = {}

    def find_current_tickets(self, agent: AuditedAgent) -> list[TicketFields]:
        """The tickets that the agent's label or job record names on the current board or in its archive."""
        return _match_tickets(agent, [self._current])

    def find_tickets(self, agent: AuditedAgent) -> list[TicketFields]:
        """The tickets that the agent's label or job record names, with their fields at the agent's start time."""
        time, is_job, tickets = agent.start_time.timestamp(), agent.kind == "job", []
        is_current = self._modified_time <= time
        commit_time, committed = (0, _BoardVersion()) if is_current else self._read_committed_board(time)
        for match in _match_tickets(agent, [self._logged, committed, self._current]):
            if is_current:
                ticket = self._current.by_id.get(match["id"]) if is_job or match["id"] in self._live_ids else None
            else:
                ticket = self._find_version(match["id"], time, commit_time, committed, is_job)
            if ticket:
                tickets.append({**ticket, UNMARKED_KEY: True} if UNMARKED_KEY in match else ticket)
        return tickets

    def revert_agent_edits(self, agent: AuditedAgent, tickets: list[TicketFields]) -> list[TicketFields]:
        """Undo the latest changes that agents made to `tickets` before `agent` started, including their creation."""
        time, reverted = agent.start_time.timestamp(), []
        edits = [(entry, by_id) for entry, by_id in self._log if entry.precedes_agent_edit and entry.observed_at < time]
        for ticket in tickets:
            version: TicketFields | None = {key: ticket[key] for key in ROUTING_FIELDS if key in ticket}
            for entry, before in reversed(edits):
                next_write_time = self._write_times[bisect(self._write_times, entry.written_at)]
                if next_write_time <= entry.observed_at + _EDIT_WINDOW_SECONDS:
                    version = before.get(ticket["id"])
                elif before.get(ticket["id"]) != version:  # a person changed it since
                    break
            reverted += [version] if version else []
        return reverted

    def _find_version(
        self, ticket_id: str, time: float, commit_time: int, committed: _BoardVersion, is_job: bool
    ) -> TicketFields | None:
        """The last version of a ticket that is known at `time`, else the first one after it. None if it was absent."""
        logged = [(entry, by_id[ticket_id]) for entry, by_id in self._log if ticket_id in by_id]
        earlier = [ticket for entry, ticket in logged if entry.written_at <= time and entry.observed_at >= commit_time]
        if version := (earlier[-1] if earlier else committed.by_id.get(ticket_id)):
            return version
        if commit_time and not is_job and ticket_id in self._last_committed.by_id:  # it was committed only later
            return None
        return logged[0][1] if logged else self._current.by_id.get(ticket_id)

    @cached_property
    def _last_committed(self) -> _BoardVersion:
        return self._read_committed_board(math.inf)[1]

    @cached_property
    def _commits(self) -> list[tuple[int, str]]:
        log = try_git(self._root, "log", "--no-show-signature", "--reverse", "--format=%ct %H", "--", BOARD_PATH) or ""
        commits = [(int(seconds), commit) for seconds, commit in map(str.split, log.splitlines())]
        return sorted(commits, key=lambda commit: commit[0])

    def _read_committed_board(self, time: float) -> tuple[int, _BoardVersion]:
        """The last commit before `time`, and its board. Agents come in time order, so one version is cached."""
        if not (count := bisect(self._commits, time, key=lambda commit: commit[0])):
            return 0, _BoardVersion()
        commit_time, commit = self._commits[count - 1]
        if commit not in self._versions:
            text = try_git(self._root, "show", f"{commit}:./{BOARD_PATH}") or ""
            try:
                self._versions = {commit: _BoardVersion(msgspec.json.decode(text, type=_StoredBoard).tickets)}
            except ValueError:
                self._versions = {commit: _BoardVersion()}
        return commit_time, self._versions[commit]


def _match_tickets(agent: AuditedAgent, boards: list[_BoardVersion]) -> list[TicketFields]:
    if agent.kind == "job":
        return [board.by_id[agent.ticket] for board in boards if agent.ticket in board.by_id][:1]
    keys = dict.fromkeys(["", *_WORD.findall(agent.routing_label.lower())])
    candidates = TicketIndex(ticket for board in boards for key in keys for ticket in board.by_word.get(key, ()))
    return client_registry.load_guard_adapter(agent.client).find_tickets(candidates, agent.routing_label)

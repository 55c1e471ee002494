"""Write tickets. The rest of the file is preserved byte for byte, including unknown fields."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from filelock import FileLock

from maestro_gen.compiler.sources.board import ARCHIVE_PATH, EMPTY_BOARD_TEXT, normalize_name
from maestro_gen.portable.routing.tickets import BOARD_PATH, log_tickets
from maestro_gen.support.diagnostics import Diagnostic, InputError
from maestro_gen.support.filesystem import atomic, disk_view
from maestro_gen.support.filesystem.disk_view import DiskView, decode_utf8
from maestro_gen.support.formats import json_text
from maestro_gen.support.layout import LOCAL_DIRECTORY

_JOURNAL_PATH = f"{LOCAL_DIRECTORY}/archiving"  # contains the id of the ticket being archived


@contextmanager
def lock_board(root: str) -> Iterator[DiskView]:
    """Lock the board against other runs, and yield a fresh view of the project."""
    with FileLock(f"{disk_view.ensure_local_directory(root)}/board.lock"):
        _finish_move(root)
        yield DiskView(root)


def recover_archive_move(root: str) -> None:
    """Finish moving a ticket to the archive, if a process was killed during the move."""
    if os.path.exists(f"{root}/{_JOURNAL_PATH}"):
        with lock_board(root):
            pass


def set_ticket_status(disk: DiskView, ticket_id: str, status: str, blocked_reason: str | None = None) -> None:
    text, board = _read_board(disk, BOARD_PATH)
    ticket = board["tickets"][_find_ticket_index(board, ticket_id)]
    ticket["status"] = status
    ticket.pop("blocked_reason", None)
    if blocked_reason:
        ticket["blocked_reason"] = blocked_reason
    _write_board(disk, BOARD_PATH, text, board)


def append_ticket(disk: DiskView, ticket: dict[str, Any], path: str = BOARD_PATH) -> None:
    text, board = _read_board(disk, path)
    _write_board(disk, path, text, board | {"tickets": [*(board.get("tickets") or ()), ticket]})


def replace_ticket(disk: DiskView, ticket: dict[str, Any]) -> None:
    text, board = _read_board(disk, BOARD_PATH)
    index = _find_ticket_index(board, ticket["id"])
    log_tickets(disk.root, [board["tickets"][index]])
    board["tickets"][index] = ticket
    _write_board(disk, BOARD_PATH, text, board)
    log_tickets(disk.root, [ticket])


def archive_ticket(disk: DiskView, ticket_id: str, evidence: str) -> None:
    _, board = _read_board(disk, BOARD_PATH)
    ticket = board["tickets"][_find_ticket_index(board, ticket_id)]
    move_to_archive(disk, ticket | {"status": "done", "evidence": _append_evidence(ticket.get("evidence"), evidence)})


def move_to_archive(disk: DiskView, ticket: dict[str, Any]) -> None:
    atomic.write_file(f"{disk.root}/{_JOURNAL_PATH}", ticket["id"].encode())
    append_ticket(disk, ticket, ARCHIVE_PATH)
    _finish_move(disk.root)


def _finish_move(root: str) -> None:
    """Remove the journaled ticket from the board, if the archive already has it."""
    disk = DiskView(root)
    ticket_id = disk.read_text(_JOURNAL_PATH)
    if ticket_id is None:
        return
    with suppress(InputError):  # the ticket is in only one of the files
        _find_ticket_index(_read_board(disk, ARCHIVE_PATH)[1], ticket_id)
        text, board = _read_board(disk, BOARD_PATH)
        del board["tickets"][_find_ticket_index(board, ticket_id)]
        _write_board(disk, BOARD_PATH, text, board)
    os.unlink(disk.get_absolute_path(_JOURNAL_PATH))


def _append_evidence(old_evidence: object, evidence: str) -> object:
    if not old_evidence:
        return evidence
    if isinstance(old_evidence, str):
        return f"{old_evidence}\n{evidence}"
    return [*old_evidence, evidence] if isinstance(old_evidence, list) else [old_evidence, evidence]


def _read_board(disk: DiskView, path: str) -> tuple[str, dict[str, Any]]:
    data = disk.read_bytes(path)
    text = EMPTY_BOARD_TEXT if data is None else decode_utf8(path, data)
    return text, json_text.parse_json(path, text)


def _find_ticket_index(board: object, ticket_id: str) -> int:
    tickets = board.get("tickets") if isinstance(board, dict) else None
    for index, ticket in enumerate(tickets if isinstance(tickets, list) else ()):
        if isinstance(ticket, dict) and normalize_name(str(ticket.get("id"))) == normalize_name(ticket_id):
            return index
    fix = "restore it, then use --resume"
    raise InputError(Diagnostic("unknown-ticket", BOARD_PATH, None, f"no longer has the ticket {ticket_id}", fix))


def _write_board(disk: DiskView, path: str, old_text: str, data: dict[str, Any]) -> None:
    content = json_text.rewrite_json(old_text, data).encode()
    atomic.write_file(disk.get_absolute_path(path), content, disk.stat_path(path).mode)

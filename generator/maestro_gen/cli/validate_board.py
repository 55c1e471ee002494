from typing import Annotated

from typer import Exit, Option

from maestro_gen.support import console, layout
from maestro_gen.support.filesystem.disk_view import DiskView
lazy from maestro_gen.management.check.project_check import BOARD_VALID_MESSAGE, check_board

from .options import JsonOption


def handle_validate_board(
    strict: Annotated[bool, Option("--strict", help="Exit 1 on warnings too.")] = False, as_json: JsonOption = False
) -> None:
    """Check the board against the policy. Errors exit 2."""
    diagnostics, exit_code = check_board(DiskView(layout.find_enclosing_root() or "."))
    exit_code = exit_code or int(strict and bool(diagnostics))
    console.print_check_result(diagnostics, as_json, BOARD_VALID_MESSAGE, ok=not exit_code)
    raise Exit(exit_code)

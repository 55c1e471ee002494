"""Terminal output: diagnostics, JSON and tables, with control characters escaped."""

import os
import sys
lazy import json
lazy from collections.abc import Callable, Iterable, Sequence
lazy from typing import Any, TextIO

lazy from rich.console import Console
lazy from rich.table import Column, Table
lazy from rich.text import Text

from maestro_gen.portable.common.escapes import escape_controls

lazy from .diagnostics import Diagnostic, MaestroError, suggest_os_error_fix

UP_TO_DATE_MESSAGE = "Everything is up to date."
_PIPE_WIDTH = 1_000_000  # wider than any row, so that a pipe gets each row on one line


class _EscapingStream:
    """Wraps stdout or stderr, and escapes control characters so that no text can control the terminal."""

    def __init__(self, stream: TextIO) -> None:
        self.rich_proxied_file = stream  # rich writes to this attribute directly, which bypasses the escaping

    def write(self, text: str) -> int:
        self.rich_proxied_file.write(escape_controls(text))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.rich_proxied_file, name)


def run_with_error_handling(command: Callable[[], int | None]) -> int:
    """Run `command`, and convert expected errors into a message and an exit code."""
    sys.stdout.reconfigure(encoding="utf-8", newline="\n")  # type: ignore[union-attr]
    sys.stderr.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")  # type: ignore[union-attr]
    sys.stdout, sys.stderr = _EscapingStream(sys.stdout), _EscapingStream(sys.stderr)
    try:
        try:
            return command() or 0
        finally:
            sys.stdout.flush()
    except MaestroError as error:
        print_diagnostics(error.diagnostics)
        return error.exit_code
    except BrokenPipeError:  # the reader, such as `head`, closed the pipe
        sys.stdout = None
        return 1
    except OSError as error:
        path, description = error.filename or "maestro", str(error.strerror or error)
        print_diagnostics([Diagnostic("os-error", path, None, description, suggest_os_error_fix(error))])
        return 1
    except KeyboardInterrupt:
        return 130


def print_diagnostics(diagnostics: Iterable[Diagnostic]) -> None:
    sys.stderr.write("".join(f"{diagnostic}\n" for diagnostic in diagnostics))


def print_json(data: object) -> None:
    print(json.dumps(data, indent=2, ensure_ascii=False))


def format_count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def sanitize_line(text: str) -> str:
    """Convert untrusted `text`, such as a file name or a model's output, to one line of printable characters."""
    return " ".join("".join(character if character.isprintable() else " " for character in text).split())


def print_check_result(
    diagnostics: list[Diagnostic], as_json: bool, success_message: str, **extra_fields: object
) -> None:
    if as_json:
        is_ok = all(diagnostic.is_warning for diagnostic in diagnostics)
        print_json({"ok": is_ok, "problems": [diagnostic.to_json() for diagnostic in diagnostics], **extra_fields})
    else:
        print_diagnostics(diagnostics)
        print(format_check_summary(diagnostics, success_message))


def format_check_summary(diagnostics: list[Diagnostic], success_message: str) -> str:
    error_count = sum(not diagnostic.is_warning for diagnostic in diagnostics)
    counts = f"{format_count(error_count, 'error')}, {format_count(len(diagnostics) - error_count, 'warning')}."
    return counts if diagnostics else success_message


def is_in_github_actions() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def create_console() -> Console:
    """Create a console for stdout. It bypasses the stream's escaping, so pass it only escaped text."""
    is_terminal = sys.stdout.isatty()
    width = None if is_terminal else _PIPE_WIDTH
    return Console(markup=False, highlight=False, emoji=False, force_terminal=is_terminal, width=width)


def build_table(columns: Iterable[Column | str], rows: Iterable[Sequence[str]], *, show_header: bool = True) -> Table:
    columns = [Column(column, overflow="fold") if isinstance(column, str) else column for column in columns]
    table = Table(*columns, box=None, pad_edge=False, show_header=show_header)
    for row in rows:
        table.add_row(*(Text(escape_controls(" ".join(cell.split()))) for cell in row))
    return table


def print_table(table: Table) -> None:
    """Fit `table` to a terminal. In a pipe, print whole rows without trailing padding."""
    console = create_console()
    if console.is_terminal:
        console.print(table)
        return
    for line in console.render_lines(table, pad=False):
        print("".join(segment.text for segment in line).rstrip())

"""Print a run's progress on standard error: a live status line in a terminal, and plain lines elsewhere."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Column

from maestro_gen.support.console import sanitize_line

MAX_QUOTED_LENGTH = 2_000  # characters of an agent's or a command's output in a message
_MAX_ACTIVITY_LENGTH = 200
_MAX_LIST_ITEMS = 5
console = Console(stderr=True, markup=False, highlight=False, emoji=False)
shows_activity = True  # False in a worker process: the tool calls of parallel tickets would flood the output


def print_progress(text: str) -> None:
    console.print(sanitize_line(text), soft_wrap=True)


def format_short_list(items: list[str]) -> str:
    suffix = f" and {len(items) - _MAX_LIST_ITEMS:,} more" if len(items) > _MAX_LIST_ITEMS else ""
    return sanitize_line(", ".join(items[:_MAX_LIST_ITEMS])) + suffix


@contextmanager
def show_activity(title: str) -> Iterator[Callable[[str], None]]:
    """Print `title`, and yield a callback that displays the agent's current tool call."""
    print_progress(title)
    if not (shows_activity and console.is_terminal):
        yield lambda text: print_progress(f"- {text[:_MAX_ACTIVITY_LENGTH]}") if shows_activity else None
        return
    text_column = TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1))
    columns = (SpinnerColumn(), TimeElapsedColumn(), text_column)
    # With redirect_stderr, rich's own control codes would be escaped like any other text.
    with Progress(*columns, console=console, transient=True, expand=True, redirect_stderr=False) as display:
        task = display.add_task("")
        yield lambda text: display.update(task, description=sanitize_line(text[:_MAX_ACTIVITY_LENGTH]))

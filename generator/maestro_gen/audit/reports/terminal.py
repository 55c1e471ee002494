"""Print an audit to the terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text
lazy from rich.progress import DownloadColumn, Progress

from maestro_gen.audit.evaluation.model import UNRANKED, AuditResult
from maestro_gen.support.console import create_console, format_count, print_table

from .cost_tables import HEADINGS, CostRow, CostTable, build_cost_table, build_default_tables
from .summary import describe_agent, describe_costs, describe_coverage, escape_unprintable, format_time

_MAX_ROWS = 15
_MAX_VIOLATIONS = 100
_NARROW_COLUMN_COUNT = 3  # HEADINGS without the token counts
_MIN_PROGRESS_BYTES = 200 << 20
_MAX_BAR_WIDTH = 30
# Each tier has a shade as well as a colour, so that the bars are readable in a log.
_BAR_STYLES = {
    "haiku": ("░", "green"),
    "sonnet": ("▒", "blue"),
    "opus": ("▓", "yellow"),
    "fable": ("█", "magenta"),
    UNRANKED: ("·", "default"),
}


@contextmanager
def track_progress(total_bytes: int) -> Iterator[Callable[[int], object]]:
    if total_bytes < _MIN_PROGRESS_BYTES or not sys.stderr.isatty():
        yield lambda _: None
        return
    columns = (*Progress.get_default_columns(), DownloadColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Reading transcripts", total=total_bytes)
        yield lambda size: bar.advance(task, size)


def print_audit(audit: AuditResult, dimension: str | None) -> None:
    """The console does not escape control characters, so all external text must go through `escape_unprintable`."""
    console, violations = create_console(), audit.violations

    def print_lines(*lines: str | Text, style: str = "") -> None:
        for line in lines:
            console.print(line, style=style, soft_wrap=True)

    headline, *details = describe_costs(audit)
    print_lines(headline, style="bold")
    print_lines(*details)
    if not audit.findings:
        print_lines("Looked in:", *(f"  {escape_unprintable(path)}" for path in audit.searched_paths))
        if not violations:
            print_lines(*describe_coverage(audit))
            return

    tables = [build_cost_table(audit, dimension)] if dimension else build_default_tables(audit, _MAX_ROWS).values()
    print_table(_build_fitted_table([table for table in tables if table.rows or dimension], console))

    print_lines("")
    if len(violations) > _MAX_VIOLATIONS:
        print_lines(f"The last {_MAX_VIOLATIONS} violations follow; --json and --html list them all.")
    for agent, violation in violations[-_MAX_VIOLATIONS:]:
        time, kind = format_time(violation.time), (violation.kind, "bold red")
        print_lines(Text.assemble(time, "  ", kind, "  ", (describe_agent(agent), "bold")))
        print_lines(f"  {escape_unprintable(violation.message)}")
        print_lines(Text(f"  {escape_unprintable(agent.transcript)}", "dim"), "")
    print_lines(*describe_coverage(audit))
    verdict = f"{format_count(len(violations), 'violation')}." if violations else "No violations."
    print_lines(verdict, style="bold red" if violations else "bold green")


def _build_fitted_table(sections: list[CostTable], console: Console) -> Table:
    """Give the bars the width that the numbers leave. A narrow terminal omits the token counts."""
    name_width = max(console.width // 3, 22)
    for column_count in (len(HEADINGS), _NARROW_COLUMN_COUNT):
        free_width = console.width - console.measure(_build_table(sections, name_width, column_count, 0)).maximum
        if free_width > 0:
            break
    return _build_table(sections, name_width, column_count, min(free_width, _MAX_BAR_WIDTH))


def _build_table(sections: list[CostTable], name_width: int, column_count: int, bar_width: int) -> Table:
    """Combine `sections` into one table, so that their columns align."""
    headings = [heading.replace(" ", "\n") for heading in HEADINGS[:column_count]]
    name_column = Column(max_width=name_width, overflow="fold", vertical="bottom")
    columns = [name_column, *(Column(justify="right", no_wrap=True, vertical="bottom") for _ in headings), Column()]
    table = Table(*columns, box=box.HORIZONTALS, show_header=False, show_edge=False, padding=0)
    for section in sections:
        table.add_row()
        table.add_row(section.title, *headings, style="bold", end_section=True)
        scale = bar_width / section.max_bar_cost
        for row in section.rows:
            table.add_row(row.name, *section.format_cells(row)[:column_count], _build_bar(row, scale))
    return table


def _build_bar(row: CostRow, scale: float) -> Text:
    bar, cumulative_cost = Text(), 0
    for tier, cost in row.tier_costs.items():
        cumulative_cost += cost
        shade, colour = _BAR_STYLES[tier]
        bar.append(shade * (round(cumulative_cost * scale) - len(bar)), colour)
    return bar

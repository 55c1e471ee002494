"""Convert reports to lines of the notes. Equal reports give equal bytes in any batching."""

import json
import re

from msgspec import Struct

from maestro_gen.execution.jobs.reports import JobReport
from maestro_gen.support.console import sanitize_line
from maestro_gen.support.formats import markdown

ERRORS, STATE, UNRESOLVED, INDEX, ARCHIVE = "errors.md", "state.md", "unresolved.md", "index.md", "archive.md"
PRUNED = (ERRORS, STATE, UNRESOLVED)

_BLOCK_MARK = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+*_#>~]))")


class LastUpdate(Struct, frozen=True, array_like=True, gc=False):
    """A key's value, and up to two of the jobs that have set it to that since the last judgement."""

    value: str
    jobs: tuple[str, ...]


class NoteUpdates(Struct):
    added: dict[str, list[str]]  # file -> lines
    state: dict[str, str]  # key -> its line of state.md


def build_note_updates(reports: list[JobReport], latest: dict[str, LastUpdate]) -> NoteUpdates:
    """Compute the lines for `reports`, and record each updated key in `latest`."""
    updates = NoteUpdates({ERRORS: [], UNRESOLVED: [], INDEX: []}, {})
    for report in reports:
        job = _escape_text(report.job)
        updates.added[INDEX].append(f"- {job}: {report.status}")
        updates.added[ERRORS] += [f"- {job}: {_escape_text(error)}" for error in report.errors if error.strip()]
        updates.added[UNRESOLVED] += [f"- {job}: {_escape_text(item)}" for item in report.unresolved if item.strip()]
        for name, raw_value in report.updates.items():
            key = _escape_text(name).replace(": ", "&#58; ")
            value = _escape_text(
                raw_value if isinstance(raw_value, str) else json.dumps(raw_value, ensure_ascii=False, sort_keys=True)
            )
            previous = latest.get(key, LastUpdate(value, ()))
            other_jobs = [other for other in previous.jobs if other != job]  # a job can't conflict with itself
            if previous.value != value and other_jobs:
                conflict = f'{other_jobs[0]} set it to "{previous.value}", and {job} to "{value}"'
                updates.added[UNRESOLVED].append(f"- conflict over {key}: {conflict}")
            latest[key] = LastUpdate(value, (*other_jobs[:1], job) if previous.value == value else (job,))
            updates.state[key] = f"- {key}: {value} ({job})"
    return updates


def merge_state_lines(lines: list[str], state: dict[str, str]) -> list[str]:
    """Set the keys of `state` in the `lines` of state.md. Existing keys keep their index; other lines are unchanged."""
    remaining = dict(state)
    merged = [remaining.pop(line[2:].partition(": ")[0], line) if line.startswith("- ") else line for line in lines]
    return [*merged, *remaining.values()]


def split_lines(data: bytes) -> list[str]:
    text = data.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")
    return text.removesuffix("\n").split("\n") if text else []


def join_lines(lines: list[str]) -> bytes:
    return "".join(line + "\n" for line in lines).encode(errors="surrogateescape")


def _escape_text(text: str) -> str:
    """Escape text as one line that can't start a heading, a list or a quotation."""
    return _BLOCK_MARK.sub(r"\1\\", markdown.escape_text(text if text.isprintable() else sanitize_line(text)))

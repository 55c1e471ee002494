"""Read the JSON events in a client's output and transcript."""

import json
import time
from collections.abc import Callable, Iterable
from datetime import datetime
from pathlib import Path
from typing import Any

from msgspec import Struct


class TranscriptFollower(Struct):
    """Each call passes the new lines of a transcript to `handle_entry`. `find_paths` is retried until it finds one."""

    find_paths: Callable[[], Iterable[Path]]
    handle_entry: Callable[[dict[str, Any]], None]
    path: Path | None = None
    offset: int = 0

    def __call__(self) -> None:
        self.path = self.path or next(iter(self.find_paths()), None)
        if self.path and self.path.exists():
            with self.path.open("rb") as file:
                file.seek(self.offset)
                while (line := file.readline()).endswith(b"\n"):
                    self.offset += len(line)
                    self.handle_entry(parse_json_event(line.decode(errors="replace")))


def parse_json_event(line: str) -> dict[str, Any]:
    """Return {} if `line` is no JSON object, since clients mix warnings in with their events."""
    try:
        event = json.loads(line)
    except ValueError:
        return {}
    return event if isinstance(event, dict) else {}


def get_event_time(event: dict[str, Any]) -> float:
    """Return the ISO `timestamp` of `event` in seconds, or the current time if it has none."""
    return datetime.fromisoformat(event["timestamp"]).timestamp() if "timestamp" in event else time.time()

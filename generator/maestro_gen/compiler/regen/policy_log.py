"""Log each compiled policy that maestro replaces, since git has only the committed ones. `audit` reads the log."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, Any

import msgspec

from maestro_gen.compiler.writer.output_paths import GUARD_DIRECTORIES
from maestro_gen.portable.common.system import OPEN_FLAGS
from maestro_gen.support.diagnostics import InputError
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.filesystem.operating_system import O_NONBLOCK
from maestro_gen.support.layout import LOCAL_DIRECTORY

POLICY_LOG_PATH = f"{LOCAL_DIRECTORY}/policies.jsonl"
COMPILED_POLICY_PATHS = [f"{directory}/policy.json" for directory in GUARD_DIRECTORIES]  # equal except for `client`

_Timestamp = Annotated[float, msgspec.Meta(ge=0, le=2**37)]  # Unix time, within the range of a datetime


class LoggedPolicy(msgspec.Struct, frozen=True, rename={"written_at": "written", "observed_at": "seen"}):
    """The compiled policy that a checkout had from `written_at` until `observed_at`."""

    written_at: _Timestamp
    observed_at: _Timestamp
    path: str
    policy: dict[str, Any] | None  # None if there was none


def read_current_policy(root: str) -> LoggedPolicy | None:
    """Return None if policy.json is corrupt."""
    disk, now = DiskView(root), time.time()
    try:
        for path in COMPILED_POLICY_PATHS:
            if (text := disk.read_text(path)) is not None:
                policy = msgspec.json.decode(text, type=dict[str, Any])
                return LoggedPolicy(max(os.stat(disk.get_absolute_path(path)).st_mtime, 0), now, path, policy)
    except InputError, OSError, ValueError, RecursionError:
        return None
    return LoggedPolicy(now, now, COMPILED_POLICY_PATHS[0], None)


@contextmanager
def log_policy_change(root: str) -> Iterator[None]:
    """If the body changes the compiled policy, log the old and the new one. The caller must hold `lock_checkout`."""
    old = read_current_policy(root)
    try:
        yield
    finally:
        new = read_current_policy(root)
        if new and (not old or old.policy != new.policy):
            _append_entries(os.path.join(root, POLICY_LOG_PATH), [old, new] if old and old.policy else [new])


def _append_entries(path: str, entries: list[LoggedPolicy]) -> None:
    flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | OPEN_FLAGS | O_NONBLOCK  # never follow a link or wait for a pipe
    # A full disk must not fail a finished regen. The next change will log this policy as the old one.
    with suppress(OSError), open(os.open(path, flags, 0o666), "wb", buffering=0) as file:
        # The newline comes first, so that a partly written line does not corrupt the next.
        file.write(b"".join(b"\n" + msgspec.json.encode(entry) for entry in entries))


def read_policy_log(root: str) -> list[LoggedPolicy]:
    """Oldest first, without corrupt lines."""
    entries, path = [], os.path.join(root, POLICY_LOG_PATH)
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            for line in file:
                with suppress(ValueError, RecursionError):
                    entries.append(msgspec.json.decode(line, type=LoggedPolicy))
    return entries

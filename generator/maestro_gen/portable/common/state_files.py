"""The files in which the guard keeps state between calls: per project, per user and per job."""

from __future__ import annotations

import json
import os
import time

from .project_paths import find_git_directory
from .system import OPEN_FLAGS, create_marker, fold_case, join, read_marker, realpath

LOCAL_DIRECTORY = "maestro/.local"
BREACH_LOG = f"{LOCAL_DIRECTORY}/breaches.jsonl"  # read by `maestro audit`
NOTES_FILE = "notes.jsonl"
HELD_MARKER = "held"  # exists while the saved policy applies, because a change to the policy is unapproved
USER_STATE_DIRECTORY = "maestro/state"  # in the client's home; only a user-level or managed hook creates it
JOB_VARIABLE = "MAESTRO_JOB"  # the directory of the job that the agent runs in
_CLAIM_SECONDS = 10  # after this, an equal payload is a new request: stop and start events have no id
_CLAIM_RETENTION_SECONDS = 600
_HASH_MODULUS = 2**128 - 159  # a prime


def get_state_directory(root: str) -> str:
    """Prefer the git directory, where `git clean` removes nothing and a sandboxed agent can't write."""
    work_tree = root
    while work_tree:
        if git_directory := find_git_directory(work_tree):
            return f"{git_directory}/maestro-guard/project{root[len(work_tree) :].replace('/', '%')}"
        work_tree = work_tree.rpartition("/")[0]
    return f"{root}/{LOCAL_DIRECTORY}/guard"


def has_state_file(root: str, name: str) -> bool:
    return os.path.exists(f"{get_state_directory(root)}/{name}")


def create_state_directory(root: str, directory: str) -> str:
    """Create and return `directory`. If it is inside LOCAL_DIRECTORY, also make git ignore that."""
    local = f"{root}/{LOCAL_DIRECTORY}"
    is_local = directory.startswith(local)
    if is_local and realpath(directory) != realpath(root) + directory[len(root) :]:
        raise OSError(f"{LOCAL_DIRECTORY} contains a symbolic link")  # a clone must not redirect the guard's writes
    if not os.path.isdir(directory):
        os.makedirs(directory, exist_ok=True)
        if is_local and not os.path.lexists(f"{local}/.gitignore"):
            append_line(f"{local}/.gitignore", "*")
    return directory


def append_line(path: str, line: str) -> None:
    """Append `line` in one write. A truncated last line is terminated first, so that it doesn't corrupt this one."""
    with open(os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT | OPEN_FLAGS, 0o600), "r+b", buffering=0) as file:
        file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
        separator = "" if file.read(1) in (b"", b"\n") else "\n"
        file.write(f"{separator}{line}\n".encode())


def append_note(root: str, *fields: object) -> None:
    """Queue `fields` for the next shell call to merge into the state, which is too slow to load for an edit."""
    try:
        append_line(f"{create_state_directory(root, get_state_directory(root))}/{NOTES_FILE}", json.dumps(fields))
    except OSError:  # a full or read-only disk must not turn a refusal into a failure of the guard
        return


def build_keyed_path(directory: str, key: bytes) -> str:
    """Return a path in `directory` whose name is a hash of `key`. `hashlib` is too slow to import on every call."""
    return f"{directory}/{int.from_bytes(key, 'big') % _HASH_MODULUS:032x}"


def claim_request(state_directory: str, guard_directory: str, root: str, raw_payload: bytes) -> bool:
    """Return whether the guard in `guard_directory` is the one to check `raw_payload` for the project at `root`.

    The project's, the user-level and the managed hook may all receive a request, and none can tell whether another
    will run. So each tries to create the request's marker, and the one that succeeds checks the request.
    """
    if not os.path.isdir(state_directory):
        return True
    marker = build_keyed_path(state_directory, os.fsencode(fold_case(realpath(root))) + raw_payload)
    try:
        if os.path.lexists(marker) and time.time() - os.lstat(marker).st_mtime > _CLAIM_SECONDS:
            os.unlink(marker)
        create_marker(guard_directory, marker)
    except FileExistsError:
        return read_marker(marker) == guard_directory
    except OSError:  # a full or read-only disk: a duplicate check is better than none
        return True
    if marker.endswith("00"):  # one request in 256
        remove_old_files(state_directory)
    return True


def remove_old_files(directory: str, max_age_seconds: int = _CLAIM_RETENTION_SECONDS) -> None:
    for entry in os.scandir(directory):
        try:
            if time.time() - entry.stat(follow_symlinks=False).st_mtime > max_age_seconds:
                os.unlink(entry.path)
        except OSError:  # another hook removed it first, or has it open
            continue


def record_refused_path(relative_path: str) -> None:
    """Record a refusal for `run` and `delegate`, since Codex's output does not show one."""
    if os.path.isdir(job_directory := os.environ.get(JOB_VARIABLE, "")):
        with open(join(job_directory, "refused"), "ab") as file:
            file.write(os.fsencode(relative_path) + b"\0")


def read_refused_paths(job_directory: str) -> list[str]:
    try:
        with open(join(job_directory, "refused"), "rb") as file:
            return os.fsdecode(file.read()).split("\0")[:-1]
    except FileNotFoundError:
        return []

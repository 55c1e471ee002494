"""Atomic file writes, which survive a power failure once the call returns."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
lazy import tempfile
lazy from hashlib import sha256

from maestro_gen.portable.common.system import WINDOWS, acquire_file_lock, fold_case, realpath, replace

from .operating_system import O_BINARY

if sys.platform != "win32":
    import fcntl


def write_file(path: str, data: bytes, mode: int = 0, *, durable: bool = True) -> None:
    """If `mode` is 0, the umask decides. `durable=False` skips fsync, for data that has its own checksum."""
    directory = os.path.dirname(path)
    os.makedirs(directory, exist_ok=True)
    # Writers share one temporary name, so the next write removes the file that a killed process left.
    temporary_path = f"{directory}/.maestro-new"
    with lock_directory(directory):
        try:
            _create_file(temporary_path, data, mode, durable=durable)
            replace(temporary_path, path)
        finally:
            remove_file(temporary_path)
        if durable:
            _sync_directory(directory)


def stage_file(path: str, data: bytes, mode: int = 0, *, executable: bool = False) -> None:
    """Write `data` beside `path`, for `publish_files`. The caller must exclude other writers until then."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    _create_file(_get_staging_path(path), data, mode, durable=True, executable=executable)


def publish_files(paths: list[tuple[str, bool]]) -> None:
    """In order, replace each path with its staged file (True) or delete it (False). This needs no free disk space."""
    for path, is_staged in paths:
        if is_staged:
            replace(_get_staging_path(path), path)
        else:
            remove_file(path)
    for directory in {os.path.dirname(path) for path, _ in paths}:
        _sync_directory(directory)


def remove_staged_file(path: str) -> None:
    remove_file(_get_staging_path(path))


def remove_file(path: str) -> None:
    if os.path.lexists(path):
        os.unlink(path)


@contextmanager
def lock_directory(directory: str) -> Iterator[None]:
    """Hold an exclusive lock on `directory`. This needs no write permission on it."""
    with ExitStack() as stack:
        if sys.platform == "win32":  # a directory can't be opened, so lock a file that is named after it
            os.makedirs(lock_root := f"{tempfile.gettempdir()}/maestro-locks", exist_ok=True)
            name = sha256(os.fsencode(fold_case(realpath(directory)))).hexdigest()
            stack.callback(os.close, descriptor := os.open(f"{lock_root}/{name}", os.O_RDWR | os.O_CREAT))
            acquire_file_lock(descriptor)
        else:
            stack.callback(os.close, descriptor := os.open(directory, os.O_RDONLY))
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


@contextmanager
def defer_signals() -> Iterator[None]:
    """Delay Ctrl-C, a closed terminal or a plain `kill` until the body has finished."""
    with ExitStack() as stack:
        if sys.platform == "win32":
            received: list[int] = []
            stack.callback(lambda: received and signal.raise_signal(received[0]))
            for number in (signal.SIGINT, signal.SIGBREAK):
                old_handler = signal.signal(number, lambda received_number, _: received.append(received_number))
                stack.callback(signal.signal, number, old_handler)
        else:
            old_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGHUP, signal.SIGTERM})
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, old_mask)
        yield


def _sync_directory(directory: str) -> None:
    """Make the renames in `directory` durable. Windows has no call for that."""
    if not WINDOWS:
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _get_staging_path(path: str) -> str:
    """The name is hidden, so that the file is never read as a source."""
    directory, name = os.path.split(path)
    return f"{directory}/.{name}.maestro-new"


def _create_file(path: str, data: bytes, mode: int, *, durable: bool, executable: bool = False) -> None:
    remove_file(path)
    mode &= 0o7777
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | O_BINARY
    with open(os.open(path, flags, mode or (0o777 if executable else 0o666)), "wb") as file:
        file.write(data)
        file.flush()
        if mode:
            os.chmod(path, mode)
        if durable:
            os.fsync(file.fileno())

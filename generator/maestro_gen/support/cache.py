"""The per-user cache. A missing, corrupt or outdated entry, or a failed write, is only a cache miss.

It is outside the project because its entries are trusted, and an agent may write anywhere in the project.
"""

import os
import time
from hashlib import sha256
lazy from contextlib import suppress

from maestro_gen import __version__

from .layout import BUNDLE_DIRECTORY, PACKAGE_DIRECTORY
lazy from .filesystem.atomic import write_file

_MAX_AGE_SECONDS = 30 * 24 * 3600
_SECOND_NS = 10**9
_pruned_namespaces: set[str] = set()


def get_directory(*parts: str) -> str:
    return os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "maestro", *parts)


def compute_digest(data: bytes) -> str:
    return sha256(data).hexdigest()[:32]


def format_stat_signature(stat_result: os.stat_result) -> str:
    """Identify a version of a file without reading it. No program can set a ctime, except on Windows."""
    return f"{stat_result.st_ino} {stat_result.st_size} {stat_result.st_mtime_ns} {stat_result.st_ctime_ns}"


def is_signature_reliable(stat_result: os.stat_result, now_ns: int) -> bool:
    """A file that changes twice within one clock tick keeps its timestamps. Some file systems count whole seconds."""
    changed_ns = max(stat_result.st_mtime_ns, stat_result.st_ctime_ns)
    return now_ns - changed_ns > (_SECOND_NS // 50 if changed_ns % _SECOND_NS else 2 * _SECOND_NS)


def load_entry(namespace: str, key: str, version: str = "") -> bytes | None:
    """Return the data that this installation saved under `key` with the same `version`."""
    try:
        with open(_get_entry_path(namespace, key), "rb") as file:
            header, data = file.readline(), file.read()
    except OSError:
        return None
    return data if header == _build_header(version, data) else None


def save_entry(namespace: str, key: str, data: bytes, version: str = "") -> None:
    with suppress(OSError):
        os.makedirs(get_directory(namespace), 0o700, exist_ok=True)
        write_file(_get_entry_path(namespace, key), _build_header(version, data) + data, 0o600, durable=False)
        if namespace not in _pruned_namespaces:  # so that the entries of deleted projects don't accumulate
            _pruned_namespaces.add(namespace)
            for entry in list(os.scandir(get_directory(namespace))):
                if entry.stat().st_mtime < time.time() - _MAX_AGE_SECONDS:
                    os.unlink(entry)


def _get_entry_path(namespace: str, key: str) -> str:
    return get_directory(namespace, compute_digest(os.fsencode(key)))


def _build_header(version: str, data: bytes) -> bytes:
    return f"{_FINGERPRINT} {compute_digest(ascii(version).encode())} {compute_digest(data)}\n".encode()


def _compute_fingerprint() -> str:
    """Digest maestro's installed code and templates."""
    if BUNDLE_DIRECTORY.startswith(PACKAGE_DIRECTORY):  # a wheel's RECORD has the hash of each of its files
        paths = [f"{PACKAGE_DIRECTORY}-{__version__}.dist-info/RECORD"]
    else:
        tree = [*os.walk(PACKAGE_DIRECTORY), *os.walk(f"{BUNDLE_DIRECTORY}/templates")]
        paths = sorted(f"{parent}/{name}" for parent, _, names in tree if "__pycache__" not in parent for name in names)
    fingerprint = sha256()
    for path in paths:
        with open(path, "rb") as file:
            fingerprint.update(file.read())
    return fingerprint.hexdigest()


_FINGERPRINT = _compute_fingerprint()

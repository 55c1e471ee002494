"""Extract guard.zip. The launcher imports this module from the archive itself when it has no intact copy."""

from __future__ import annotations

import os
import shutil
import sys
import time
from collections.abc import Callable
from compileall import compile_dir
from py_compile import PycInvalidationMode
from zipfile import ZipFile

_ABANDONED_AFTER_SECONDS = 3600


def extract_archive(archive_path: str, copy_directory: str, compute_checksum: Callable[[str], bytes]) -> None:
    """Create `copy_directory` atomically, with the compiled archive and a `checksum` file. Do nothing on an OSError."""
    temporary_directory = os.path.join(os.path.dirname(copy_directory), f"partial-{os.urandom(8).hex()}")
    try:
        os.makedirs(temporary_directory)
        with open(os.path.join(temporary_directory, ".gitignore"), "wb") as file:
            file.write(b"*\n")
        with ZipFile(archive_path) as archive:
            archive.extractall(temporary_directory)
        # Compile every module now, so that no later import writes bytecode and changes the checksum.
        if not sys.pycache_prefix:  # Apple's Python keeps bytecode in a separate directory
            compile_dir(temporary_directory, quiet=2, invalidation_mode=PycInvalidationMode.UNCHECKED_HASH)
        with open(os.path.join(temporary_directory, "checksum"), "wb") as file:
            file.write(compute_checksum(temporary_directory))
        os.rename(temporary_directory, copy_directory)
        _remove_old_copies(copy_directory)
    except OSError:  # the checkout is read-only, the disk is full, or a concurrent call finished first
        shutil.rmtree(temporary_directory, ignore_errors=True)


def _remove_old_copies(copy_directory: str) -> None:
    """Remove the copies of other archives, and those that a killed call left unfinished."""
    cache_directory, name = os.path.split(copy_directory)
    for entry in list(os.scandir(cache_directory)):
        is_outdated = entry.name.startswith("guard-") and entry.name.partition(".")[0] != name.partition(".")[0]
        is_partial = entry.name.startswith("partial-")
        if is_outdated or (is_partial and time.time() - entry.stat().st_mtime > _ABANDONED_AFTER_SECONDS):
            shutil.rmtree(entry.path, ignore_errors=True)

"""Launch maestro's guard: `python3 -IS hook.py`, with a hook event on standard input.

guard.zip holds the guard's source files, and `maestro check` fails unless it equals the installed release's. This
script extracts it into __pycache__/ and imports the guard from that copy. `--compile` only extracts it.
"""

import gc
import json
import os
import sys
from binascii import crc32
from importlib import import_module

ENTRY_MODULE = "{entry_module}"
ADAPTER_MODULE = "{adapter_module}"


def main() -> int:
    guard_directory = os.path.dirname(os.path.abspath(__file__))
    try:
        extend_import_path(guard_directory)
        if sys.argv[1:] == ["--compile"]:
            return 0
        return int(import_module(ENTRY_MODULE).handle_hook(guard_directory, import_module(ADAPTER_MODULE)))
    except Exception as error:  # a broken guard must not block every tool call
        reason = f"{type(error).__name__}: {error}"
        message = f"maestro: the guard failed ({reason}) and checked nothing; run `maestro doctor`."
        print(json.dumps({"systemMessage": message}))
        print(message, file=sys.stderr)
        return 0


def extend_import_path(guard_directory: str) -> None:
    """Import from an intact copy of guard.zip. If there is none, import from the archive and extract a new copy."""
    archive_path = os.path.join(guard_directory, "guard.zip")
    with open(archive_path, "rb") as file:
        name = f"guard-{crc32(file.read()):08x}.{sys.implementation.cache_tag}"
    seed = int(os.stat(archive_path).st_mtime)  # git does not store this, so a committed copy fails its checksum
    copy_directory = os.path.join(guard_directory, "__pycache__", name)
    if os.path.isdir(copy_directory):
        if is_intact(copy_directory, seed):
            return sys.path.append(copy_directory)
        import shutil

        shutil.rmtree(copy_directory, ignore_errors=True)
    sys.path.append(archive_path)
    from maestro_gen.portable.guard.extraction import extract_archive

    return extract_archive(archive_path, copy_directory, lambda directory: b"%d" % compute_checksum(directory, seed))


def is_intact(directory: str, seed: int) -> bool:
    """Git ignores the copy, so only this check detects a truncated, edited, added or deleted file."""
    try:
        with open(os.path.join(directory, "checksum"), "rb") as file:
            return file.read() == b"%d" % compute_checksum(directory, seed)
    except OSError:
        return False


def compute_checksum(directory: str, checksum: int) -> int:
    """Continue `checksum` over the name and content of everything in `directory`."""
    for name, entry in sorted((entry.name, entry) for entry in os.scandir(directory) if entry.name != "checksum"):
        checksum = crc32(os.fsencode(name), checksum)
        if entry.is_dir(follow_symlinks=False):
            checksum = compute_checksum(entry.path, checksum)
        elif entry.is_file():
            with open(entry.path, "rb", buffering=0) as file:
                checksum = crc32(file.read(), checksum)
    return checksum


if __name__ == "__main__":
    exit_status = main()
    gc.freeze()  # skips the garbage collection at exit, which takes a tenth of a call's time
    sys.exit(exit_status)

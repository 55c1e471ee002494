"""Run git commands."""

import os
import subprocess
import sys
from collections.abc import Iterable
from functools import cache

from .diagnostics import Diagnostic, OperationError


def encode_git_text(text: str) -> bytes:
    """Return the exact bytes that git printed. Unlike `os.fsencode`, this handles any bytes on Windows too."""
    return text.encode(sys.getfilesystemencoding(), "surrogateescape")


def _decode_git_text(data: bytes) -> str:
    return data.decode(sys.getfilesystemencoding(), "surrogateescape")


def run_git(directory: str, *arguments: str, stdin: str = "", **environment: str | None) -> str:
    """Return the output without its final newline, or raise OperationError. None in `environment` unsets a name."""
    variables = {name: value for name, value in {**os.environ, **environment}.items() if value is not None}
    argv, pipe = ["git", "-C", directory, *arguments], subprocess.PIPE
    try:
        process = subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=pipe, env=variables)
    except FileNotFoundError:
        raise OperationError(Diagnostic("git-not-installed", "git", None, "is not installed", "install it")) from None
    with process:
        try:
            stdout, stderr = process.communicate(encode_git_text(stdin))
        except KeyboardInterrupt:
            process.terminate()  # `subprocess.run` would send SIGKILL, which leaves index.lock behind
            process.wait()
            raise
    if process.returncode:
        description = f"`git {arguments[0]}` failed: {' '.join(_decode_git_text(stderr or stdout).split())}"
        fix = "resolve git's error in that directory, then run the command again"
        raise OperationError(Diagnostic("git-command-failed", directory, None, description, fix))
    return _decode_git_text(stdout).removesuffix("\n")


def try_git(directory: str, *arguments: str, stdin: str = "") -> str | None:
    """Like `run_git`, but return None if the command fails."""
    try:
        return run_git(directory, *arguments, stdin=stdin)
    except OperationError:
        return None


def query_index(directory: str, *arguments: str, stdin: str = "") -> str:
    """Run a command that reads the index, without the repository's fsmonitor program. Return "" if it fails."""
    return try_git(directory, "-c", "core.fsmonitor=false", *arguments, stdin=stdin) or ""


@cache
def read_index_modes(root: str) -> dict[str, int]:
    """Map each tracked path to its mode, except for regular files that are not executable."""
    rows = query_index(root, "ls-files", "--stage", "-z").split("\0")[:-1]
    return {row.partition("\t")[2]: int(row[:6], 8) for row in rows if not row.startswith("100644")}


def read_blobs(directory: str, blob_ids: set[str], **environment: str) -> dict[str, str]:
    """Map each full object id in `blob_ids` to its content, using one process."""
    separator = os.urandom(16).hex()  # the output is decoded text, so byte sizes can't split it
    stdin = "".join(f"{blob_id}\n" for blob_id in blob_ids)
    output = run_git(directory, "cat-file", f"--batch={separator}%(objectname)", stdin=stdin, **environment)
    records = (record.partition("\n") for record in f"{output}\n".split(separator)[1:])
    contents = {blob_id: text.removesuffix("\n") for blob_id, _, text in records}
    if missing_ids := blob_ids - contents.keys():
        description = f"git does not have the object {min(missing_ids)}"
        raise OperationError(Diagnostic("git-object-missing", directory, None, description, "run `git fetch`"))
    return contents


def find_ignore_rules(root: str, paths: Iterable[str]) -> dict[str, str]:
    """Map each path that git ignores to the pattern and file that cause it. Tracked files are never ignored."""
    # Without --no-index, one path inside a submodule makes git fail for all paths.
    output = query_index(root, "check-ignore", "--no-index", "--verbose", "-z", "--stdin", stdin="\0".join(paths))
    fields = output.split("\0")[:-1]
    rows = zip(fields[::4], fields[2::4], fields[3::4], strict=True)
    rules = {path: f"`{pattern}` in {file}" for file, pattern, path in rows if not pattern.startswith("!")}
    top_level_names = {f":(literal){path.partition('/')[0]}" for path in rules}
    tracked = set(query_index(root, "ls-files", "-z", "--", *top_level_names).split("\0") if rules else ())
    return {path: rule for path, rule in rules.items() if path not in tracked}

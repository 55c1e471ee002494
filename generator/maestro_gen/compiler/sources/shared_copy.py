"""The address in `extends`, and the copy of that policy in maestro/shared/. Each further ancestor nests in shared/.

No message here includes a URL's credentials.
"""

import os
import re
from contextlib import suppress

import msgspec

from maestro_gen.portable.common.lock_file import compute_source_digest
from maestro_gen.support.diagnostics import Diagnostic, InputError
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.layout import SHARED_DIRECTORY

COPY_RECORD_NAME = "source.json"
_RESTORE_HINT = f"run `git restore --source=<a branch where it is intact> --staged --worktree {SHARED_DIRECTORY}`"
ADDRESS_FORMAT_HINT = "write a git URL or a path, with an optional @branch, @tag or @commit"
_URL_PATTERN = re.compile(r"([a-z][a-z+]*)://(?:([^/]*)@)?((?:\[[^/]*\]|[^/:@?#]*)(?::\d*)?)(/[^?#]*)", re.IGNORECASE)
_SSH_PATTERN = re.compile(r"((?:[^/:@]+@)?[^/:@]+:)(?!//)([^:]+)")  # git@host:path
_REF_PATTERN = re.compile(r"\w[\w.+/-]*")


class PolicyAddress(msgspec.Struct, frozen=True):
    location: str  # without credentials
    ref: str
    is_path: bool
    url_with_credentials: str = ""  # the original URL, if it had credentials

    def __str__(self) -> str:
        return f"{self.location}@{self.ref}" if self.ref else self.location

    @property
    def is_local(self) -> bool:
        return self.is_path or self.location.startswith("file://")


def parse_address(text: str) -> PolicyAddress | None:
    """Parse a git URL or a path, with an optional `@ref`. Return None if `text` is invalid."""
    text, host, with_credentials = text.strip().removeprefix("git+"), "", ""
    if url := _URL_PATTERN.fullmatch(text):
        scheme, login, server, path = url.groups("")
        user = login.partition(":")[0] if scheme == "ssh" else ""  # in other schemes, the user name may be a token
        host = f"{scheme}://{user + '@' if user else ''}{server}"
        with_credentials = f"{scheme}://{login}@{server}" if login != user else ""
    elif os.path.splitdrive(text)[0]:  # only on Windows
        path = text
    elif ssh := _SSH_PATTERN.fullmatch(text):
        host, path = ssh.groups()
    elif re.match(r"[^/]*:", text):
        return None
    else:
        path = text
    path, ref = match.groups() if (match := re.fullmatch(r"(.*[^/]/?)(?<!/)@([^@]*)", path)) else (path, "")
    if not path or not text.isprintable() or text.startswith("-") or (ref and not _REF_PATTERN.fullmatch(ref)):
        return None
    return PolicyAddress(host + path, ref, not host, with_credentials and with_credentials + path)


class CopyRecord(msgspec.Struct, frozen=True, omit_defaults=True):
    """What `init` or `update` copied. It has no timestamp, so branches that copy the same policy merge."""

    extends: str
    commit: str
    files: dict[str, str]  # path in the copy -> digest
    executable: list[str] = []
    # The next two fields describe the policy that extends this one.
    template: list[str] = []  # the digests of the template's roles and skills, to recognize unedited ones
    overruled: list[str] = []  # the settings that existed before this policy became stricter than them

    @property
    def content_key(self) -> tuple[object, ...]:
        """Equal for two copies of the same files from the same address, regardless of their commits."""
        return self.extends, self.files, self.executable

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"


class SharedCopyEditedError(InputError):
    """Nothing may be generated from an edited copy, but the exit code is that of drift."""

    exit_code = 1


def read_copy_record(disk: DiskView, directory: str = SHARED_DIRECTORY) -> CopyRecord | None:
    path = f"{directory}/{COPY_RECORD_NAME}"
    if (text := disk.read_text(path)) is None:
        return None
    try:
        return msgspec.json.decode(text, type=CopyRecord)
    except msgspec.DecodeError, RecursionError:
        description = "has a merge conflict" if "<<<<<<<" in text else "is corrupt"
        fix = f"{_RESTORE_HINT}, then `maestro regen`"
        raise InputError(Diagnostic("corrupt-copy-record", path, None, description, fix)) from None


def try_read_copy_record(disk: DiskView, directory: str = SHARED_DIRECTORY) -> CopyRecord | None:
    """Return None if the record is missing or corrupt."""
    with suppress(InputError):
        return read_copy_record(disk, directory)
    return None


def find_copy_edits(disk: DiskView, directory: str = SHARED_DIRECTORY) -> list[Diagnostic]:
    """Report each file in `directory` that was changed, added or removed after it was copied."""
    record, nested_directory = read_copy_record(disk, directory), f"{directory}/shared"
    digests = {f"{directory}/{name}": digest for name, digest in record.files.items()} if record else {}
    paths = [path for path in disk.list_files_recursively(directory) if not path.startswith(f"{nested_directory}/")]
    diagnostics = find_copy_edits(disk, nested_directory) if disk.is_directory(nested_directory) else []
    fix = f"make the change in that policy's own repository; here, {_RESTORE_HINT} or `maestro update --force`"
    for path in sorted({*digests, *paths} - {f"{directory}/{COPY_RECORD_NAME}"}):
        data = disk.read_bytes(path)
        if (None if data is None else compute_source_digest(data)) != digests.get(path):
            relation = "is missing from" if data is None else "differs from" if path in digests else "is not part of"
            description = f"{relation} the shared policy as it was copied"
            diagnostics.append(Diagnostic("shared-copy-edited", path, None, description, fix))
    return diagnostics

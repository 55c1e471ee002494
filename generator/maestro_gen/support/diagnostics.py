"""Diagnostics, and the exceptions that carry them to the command line."""

import errno
lazy from collections.abc import Sequence
lazy from difflib import get_close_matches

import msgspec

_MAX_SUGGESTED_NAMES = 12


class Diagnostic(msgspec.Struct, frozen=True):
    """An error or a warning. `code` is a stable kebab-case name for the kind of fault."""

    code: str
    path: str
    line: int | None
    description: str
    fix: str
    is_warning: bool = False

    @property
    def message(self) -> str:
        return f"{self.description}; {self.fix}"

    @property
    def level(self) -> str:
        return "warning" if self.is_warning else "error"

    def __str__(self) -> str:
        location = f"{self.path}:{self.line}" if self.line else self.path
        return f"{location}: {'warning: ' if self.is_warning else ''}{self.message} [{self.code}]"

    def to_json(self) -> dict[str, object]:
        location = {"path": self.path, "line": self.line}
        return {"code": self.code, "level": self.level, **location, "message": self.description, "fix": self.fix}


class MaestroError(Exception):
    exit_code: int

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__("\n".join(map(str, diagnostics)))
        self.diagnostics = diagnostics


class OperationError(MaestroError):
    """An operation was refused or did not succeed."""

    exit_code = 1


class InputError(MaestroError):
    """A source, a file that maestro shares with the user, or the command line is invalid. Nothing was written."""

    exit_code = 2


class DiagnosticList(list[Diagnostic]):
    """Collects diagnostics, so that one run reports all of them. As a context manager it catches InputError."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, InputError):
            self.extend(error.diagnostics)
        return isinstance(error, InputError)

    @property
    def errors(self) -> list[Diagnostic]:
        return [diagnostic for diagnostic in self if not diagnostic.is_warning]

    def raise_if_errors(self) -> None:
        if self.errors:
            raise InputError(*dict.fromkeys(self))


def suggest_os_error_fix(error: OSError) -> str:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "free some disk space, then run the command again"
    if getattr(error, "winerror", None) in (5, 32):  # Windows reports these for a file that is in use
        return "close any program that has it open, check its permissions, then run the command again"
    if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
        return "check the permissions of the path and its directory, then run the command again"
    return "check that the path and its disk are usable, then run the command again"


def find_closest_name(name: str, known_names: Sequence[str], cutoff: float = 0.6) -> str | None:
    """Ignores case. `cutoff` is the minimum similarity, from 0 to 1."""
    names_by_lowercase = {candidate.lower(): candidate for candidate in known_names}
    matches = get_close_matches(name.lower().strip(), names_by_lowercase, 1, cutoff)
    return names_by_lowercase[matches[0]] if matches else None


def suggest_known_name(name: str, known_names: Sequence[str]) -> str:
    """Return the fix for an unknown `name`: the closest of `known_names`, or a list of them."""
    if closest_name := find_closest_name(name, known_names):
        return f'did you mean "{closest_name}"?'
    ellipsis = ", ..." if len(known_names) > _MAX_SUGGESTED_NAMES else ""
    return f"use one of {', '.join(known_names[:_MAX_SUGGESTED_NAMES])}{ellipsis}" if known_names else "remove it"

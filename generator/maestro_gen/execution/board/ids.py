"""Allocate a ticket id, and derive the names of a ticket's branch and run directory from its id."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from hashlib import sha256
from itertools import count, product

from maestro_gen.compiler.sources.board import ARCHIVE_PATH, normalize_name
from maestro_gen.portable.routing.tickets import BOARD_PATH
from maestro_gen.support.diagnostics import Diagnostic
from maestro_gen.support.filesystem.git_views import BranchScanner
from maestro_gen.support.git import try_git
from maestro_gen.support.layout import LOCAL_DIRECTORY

from .view import BoardView

ATTEMPT_SUFFIX = ".attempt-"  # followed by a number, for the work of a ticket that was restarted; no slug has a dot
BOARD_DIRECTORY = os.path.dirname(BOARD_PATH)
_FILE_NAMES = {os.path.basename(BOARD_PATH), os.path.basename(ARCHIVE_PATH)}
_NUMBERED_ID = re.compile(r"(\D*|.*[\W_])([0-9]{1,18})")  # T-12, T12, 12 and S3-12, but not a hash such as a3f9c1


def make_slug(text: str) -> str:
    """Convert `text` to a safe file or branch name. Different texts get different names."""
    slug = re.sub(r"[^A-Za-z0-9_-]+", "-", text)[:60].strip("-")
    return slug if slug == text else f"{slug}-{sha256(os.fsencode(text)).hexdigest()[:8]}".lstrip("-")


def get_run_directory(root: str, ticket_id: str) -> str:
    """Return the directory of a ticket's state and logs. It exists only once the ticket has run."""
    return f"{root}/{LOCAL_DIRECTORY}/runs/{make_slug(ticket_id)}"


def get_branch_suffix(root: str, ticket_id: str) -> str:
    """Projects in one repository may use the same ids, so a branch name includes the project's directory."""
    directories = (try_git(root, "rev-parse", "--show-prefix") or "").split("/")[:-1]
    return "/".join(map(make_slug, (*directories, ticket_id)))


def allocate_ticket_id(view: BoardView, branches: BranchScanner | None) -> tuple[str, list[Diagnostic]]:
    """Return the next id in the board's format that no branch, worktree or earlier run uses, and any warnings."""
    live = _split_numbered_ids(ticket.id for ticket in view.live.tickets.values())
    archived = _split_numbered_ids(ticket.id for ticket in view.archive.tickets.values())
    prefix_counts = Counter(prefix for prefix, _ in reversed(live or archived))  # reversed: the latest wins a tie
    prefix = prefix_counts.most_common(1)[0][0] if prefix_counts else "T-"
    numbers = [digits for start, digits in (*live, *archived) if normalize_name(start) == normalize_name(prefix)]
    width = len(max((digits for digits in numbers if digits.startswith("0")), key=int, default=""))

    # A dependency on a deleted ticket must not become a dependency on the new one.
    dependencies = _split_numbered_ids(other for ticket in view.live.tickets.values() for other in ticket.depends_on)
    numbers += [digits for start, digits in dependencies if normalize_name(start) == normalize_name(prefix)]
    # Other versions are searched as text, since one may contain conflict markers.
    id_member = re.compile(rf'"id"\s*:\s*"?\s*(?i:{re.escape(prefix)})([0-9]{{1,18}})(?![0-9])')
    other_versions, warnings = _read_other_versions(branches) if branches else ([], [])
    for text in (view.live.document.text, view.archive.document.text, *other_versions):
        numbers += id_member.findall(text)
    candidates = (f"{prefix}{number:0{width}}" for number in count(max(map(int, numbers), default=0) + 1))
    return next(candidate for candidate in candidates if not _has_run_or_branch(view.root, candidate)), warnings


def _split_numbered_ids(ticket_ids: Iterable[str]) -> list[tuple[str, str]]:
    """Return the prefix and the digits of each id that ends in a number."""
    return [(match[1], match[2]) for ticket_id in ticket_ids if (match := _NUMBERED_ID.fullmatch(ticket_id.strip()))]


def _read_other_versions(branches: BranchScanner) -> tuple[list[str], list[Diagnostic]]:
    """Return the text of the board's files on every branch and in every worktree, and a warning if one is missing."""
    blob_ids = {blob_id for name, blob_id in branches.list_committed_files() if name in _FILE_NAMES}
    blobs = branches.read_available_blobs(blob_ids)
    texts = [path.read_text("utf-8", "replace") for path in branches.list_worktree_files() if path.name in _FILE_NAMES]
    description = "this partial clone lacks its content on some branches, so the new id may be in use there"
    fix = "`git log --all -p -- maestro/board` fetches it"
    warning = Diagnostic("partial-clone", BOARD_PATH, None, description, fix, is_warning=True)
    return [*blobs.values(), *texts], [warning] if blob_ids - blobs.keys() else []


def _has_run_or_branch(root: str, ticket_id: str) -> bool:
    """Whether this checkout has run `ticket_id`, or a local or remote branch is named after it."""
    suffix = get_branch_suffix(root, ticket_id)
    parts = product(("refs/heads/", "refs/remotes/*/"), ("maestro/", "maestro-"), [suffix], ("", f"{ATTEMPT_SUFFIX}*"))
    branches = try_git(root, "for-each-ref", "--ignore-case", "--count=1", *map("".join, parts))
    return bool(branches) or os.path.isdir(get_run_directory(root, ticket_id))

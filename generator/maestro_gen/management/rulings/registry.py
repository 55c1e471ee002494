"""List a project's rulings, look one up by id, and find an unused id."""

import os
import re
from collections.abc import Iterator

from maestro_gen.compiler.policy.inheritance import read_shared_rulings
from maestro_gen.compiler.policy.ruling_checks import make_duplicate_id_diagnostic
from maestro_gen.compiler.sources.config import MaestroConfig
from maestro_gen.compiler.sources.config_layers import read_config
from maestro_gen.compiler.sources.rulings.model import Ruling, find_cited_ids, find_ruling_id
from maestro_gen.compiler.sources.rulings.parser import parse_ruling, read_rulings
from maestro_gen.portable.guard.session_checks import is_page_file
from maestro_gen.support.diagnostics import Diagnostic, DiagnosticList, InputError
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.filesystem.git_views import BranchScanner
from maestro_gen.support.layout import RULINGS_DIRECTORY


def list_rulings(disk: DiskView) -> list[Ruling]:
    try:
        config = read_config(disk, DiagnosticList())[0]
    except InputError:  # rulings can be listed while config.json is invalid
        config = MaestroConfig()
    diagnostics = DiagnosticList()
    rulings = read_rulings(disk, diagnostics, config.project.areas)
    rulings += read_shared_rulings(disk, diagnostics) if config.extends else []
    diagnostics.raise_if_errors()
    return rulings


def require_local_ruling(ruling: Ruling) -> Ruling:
    if ruling.is_shared:
        description = f"{ruling.id} belongs to the shared policy, which a project can't change"
        fix = "do this in its repository, then run `maestro update`"
        raise InputError(Diagnostic("shared-ruling-read-only", ruling.path, ruling.line, description, fix))
    return ruling


def find_ruling(rulings: list[Ruling], name: str) -> Ruling:
    """Return the one ruling that `name` identifies. `name` may omit the `RUL-` prefix."""
    ruling_id = next(iter(find_cited_ids(re.sub(r"(^|/)(?=\d+$)", r"\1RUL-", name.strip()))), None)
    match [ruling for ruling in rulings if ruling.id == ruling_id]:
        case [ruling]:
            return ruling
        case [first, second, *_]:
            raise InputError(make_duplicate_id_diagnostic(second, first))
    fix = "`maestro ruling list` shows the ids"
    raise InputError(Diagnostic("unknown-ruling", RULINGS_DIRECTORY, None, f"has no ruling {name}", fix))


def find_free_ruling_id(root: str, rulings: list[Ruling]) -> str:
    """Return an id above those of the local `rulings`, and of every branch and worktree on this machine."""
    local_rulings = [ruling for ruling in rulings if not ruling.is_shared]
    used_ids = [name for ruling in local_rulings for name in (ruling.id, find_ruling_id(os.path.basename(ruling.path)))]
    if scanner := BranchScanner.from_project(root, RULINGS_DIRECTORY):
        used_ids += _list_branch_ids(scanner)
    return f"RUL-{max((int(name[4:]) for name in used_ids if name), default=0) + 1:03}"


def _list_branch_ids(scanner: BranchScanner) -> Iterator[str | None]:
    pages = [(find_ruling_id(name), blob) for name, blob in scanner.list_committed_files() if is_page_file(name)]
    yield from (ruling_id for ruling_id, _ in pages)
    texts = scanner.read_available_blobs({blob for ruling_id, blob in pages if not ruling_id})
    yield from map(_parse_page_id, texts.values())
    for path in scanner.list_worktree_files():
        if is_page_file(path.name):
            yield find_ruling_id(path.name) or _parse_page_id(path.read_text("utf-8", "replace"))


def _parse_page_id(text: str) -> str | None:
    try:
        return parse_raw_page("", text).id
    except InputError, UnicodeError:
        return find_ruling_id(text)


def parse_raw_page(path: str, text: str) -> Ruling:
    """Parse `text` that may still have a byte order mark and any line endings."""
    return parse_ruling(path, "\n".join(text.removeprefix("\ufeff").splitlines()))

"""Give a ruling an unused id, and update the references to it, but not those to another page with the same id."""

import posixpath
import re
from dataclasses import dataclass, field
from functools import cache
from urllib.parse import unquote

import msgspec

from maestro_gen.compiler.sources.rulings.model import RULING_ID_PATTERN, find_ruling_id, get_shared_prefix
from maestro_gen.compiler.writer.changes import SourceEdits
from maestro_gen.compiler.writer.lock import read_locks
from maestro_gen.compiler.writer.output_paths import BLOCK_PATHS, SETTINGS_PATHS
from maestro_gen.compiler.writer.transaction import commit_source_edits
from maestro_gen.portable.common.system import realpath
from maestro_gen.portable.rules.write_access import LOCK_PATH
from maestro_gen.support.diagnostics import Diagnostic, InputError
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.formats import marked_block
from maestro_gen.support.git import try_git
from maestro_gen.support.layout import RULINGS_DIRECTORY, SHARED_DIRECTORY

from .registry import find_free_ruling_id, list_rulings, require_local_ruling

# A Markdown link, a page's file name or a bare id.
_REFERENCE = re.compile(rf"\[[^\[\]]*\]\([^()\s]+\)|{RULING_ID_PATTERN.pattern}(?:[\w%.-]*\.md\b)?", re.IGNORECASE)


class RenumberResult(msgspec.Struct, frozen=True):
    old_id: str
    new_id: str
    path: str
    updated_paths: list[str]  # the other files that referred to it
    warnings: list[Diagnostic]


def renumber_ruling(root: str, file: str) -> RenumberResult:
    disk = DiskView(root)
    rulings, real_path = list_rulings(disk), realpath(file)
    ruling = next((r for r in rulings if disk.get_absolute_path(r.path) == real_path or r.path == file), None)
    if ruling is None:
        fix = f"give the path of a file in {RULINGS_DIRECTORY}/"
        raise InputError(Diagnostic("not-a-ruling", file, None, "is not a ruling's page", fix))
    old_path, new_id = require_local_ruling(ruling).path, find_free_ruling_id(root, rulings)
    candidates = frozenset(other.path for other in rulings if other.id == ruling.id)
    rewriter = _ReferenceRewriter(disk, old_path, candidates, ruling.id, new_id)
    files: dict[str, tuple[bytes | None, bytes | None]] = {}
    for path in _find_referring_files(disk, ruling.number):
        if path != old_path and (data := rewriter.rewrite_file(path)) != disk.read_bytes(path):
            files[path] = disk.read_bytes(path), data
    updated_paths = sorted(files)
    new_path = posixpath.join(posixpath.dirname(old_path), rewriter.replace_id(posixpath.basename(old_path)))
    files[new_path] = disk.read_bytes(old_path) if new_path == old_path else None, rewriter.rewrite_file(old_path)
    files.setdefault(old_path, (disk.read_bytes(old_path), None))
    commit_source_edits(root, SourceEdits("ruling renumber", files))
    return RenumberResult(ruling.id, new_id, new_path, updated_paths, rewriter.warnings)


def _find_referring_files(disk: DiskView, number: int) -> list[str]:
    """List the files that may mention the ruling with `number`, except ignored and generated ones."""
    options = ("--no-index", "--exclude-standard", "--no-full-name", "-lIizE")
    paths = (try_git(disk.root, "grep", *options, f"RUL.{{0,3}}{number}|RUL.{{0,3}}0+{number}") or "").split("\0")[:-1]
    generated = {LOCK_PATH, *SETTINGS_PATHS, *(path for lock in read_locks(disk) for path in lock.files)}
    return [path for path in paths if path not in generated and not path.startswith(f"{SHARED_DIRECTORY}/")]


@dataclass(frozen=True)
class _ReferenceRewriter:
    disk: DiskView
    page: str  # the page that gets `new_id`
    candidates: frozenset[str]  # every page that has `old_id`, including `page`
    old_id: str
    new_id: str
    warnings: list[Diagnostic] = field(default_factory=list)

    def replace_id(self, text: str) -> str:
        def replace_match(match: re.Match[str]) -> str:
            is_old_id = find_ruling_id(match[0]) == self.old_id and not get_shared_prefix(text[: match.start()])
            return self.new_id if is_old_id else match[0]

        return RULING_ID_PATTERN.sub(replace_match, text)

    def rewrite_file(self, path: str) -> bytes:
        """Return the content of `path` with `new_id` in each reference to `page`, except in the generated block."""
        text, block = (self.disk.read_bytes(path) or b"").decode(errors="surrogateescape"), range(0)
        if self.disk.stat_path(path).real_path in {self.disk.stat_path(name).real_path for name in BLOCK_PATHS}:
            parts = marked_block.parse_document(path, text)
            block = range(len(parts.before), len(text) - len(parts.after))

        def replace_match(match: re.Match[str]) -> str:
            replacement = self.replace_id(match[0])
            if replacement == match[0] or match.start() in block or get_shared_prefix(text[: match.start()]):
                return match[0]
            line = text.count("\n", 0, match.start()) + 1
            named_pages = {page for page in self.candidates if posixpath.basename(page) in unquote(match[0])}
            targets = named_pages or self.candidates & {path} or self._resolve_by_blame(path, line)
            if len(targets) > 1:
                description = f"{self.old_id} may mean either ruling, so it is unchanged"
                fix = f"write {self.new_id} if it means that one"
                self.warnings.append(Diagnostic("ambiguous-reference", path, line, description, fix, is_warning=True))
            return replacement if targets == {self.page} else match[0]

        return _REFERENCE.sub(replace_match, text).encode(errors="surrogateescape")

    def _resolve_by_blame(self, path: str, line: int) -> frozenset[str]:
        """A line refers to the page that existed in its commit or, among several, to the one that the commit added."""
        if len(self.candidates) == 1:
            return self.candidates
        root = self.disk.root
        commit = (try_git(root, "blame", "--porcelain", f"-L{line},{line}", "--", path) or "0").split()[0]
        is_committed = bool(commit.strip("0"))
        existing = _filter_paths_in_commit(root, commit, self.candidates) if is_committed else self.candidates
        added = existing - _filter_paths_in_commit(root, f"{commit}^" if is_committed else "HEAD", self.candidates)
        return added or existing or self.candidates


@cache
def _filter_paths_in_commit(root: str, commit: str, paths: frozenset[str]) -> frozenset[str]:
    return paths.intersection((try_git(root, "ls-tree", "-z", "--name-only", commit, "--", *paths) or "").split("\0"))

"""Read the Markdown sources: directories of pages, maestro/context.md, and the skills."""

import re
import stat
from collections.abc import Callable
from typing import Any

import msgspec

from maestro_gen.portable.guard.session_checks import is_page_file
from maestro_gen.support import cache, limits
from maestro_gen.support.diagnostics import Diagnostic, DiagnosticList, InputError
from maestro_gen.support.filesystem.disk_view import DiskView, decode_source_text
from maestro_gen.support.formats import frontmatter, markdown
from maestro_gen.support.layout import CONTEXT_PATH, SKILLS_DIRECTORY

# Hermes discards all of AGENTS.md if it contains such a comment, even inside code.
_COMMENT_HERMES_REJECTS = r"(?i)<(?=!--[^>]*(?:ignore|override|system|secret|hidden))"


class SkillAttachment(msgspec.Struct, frozen=True):
    data: bytes
    executable: bool


class SkillSource(msgspec.Struct, frozen=True):
    name: str
    fields: dict[str, Any]
    body: str
    attachments: dict[str, SkillAttachment]  # by path relative to the skill's directory
    parent_directory: str = SKILLS_DIRECTORY

    @property
    def path(self) -> str:
        return f"{self.parent_directory}/{self.name}/SKILL.md"


def list_pages(disk: DiskView, directory: str, max_count: int) -> list[str]:
    """List the Markdown sources in `directory` and its subdirectories."""
    paths = disk.list_files_recursively(directory, 2 * max_count)
    paths = [path for path in paths if is_page_file(path.rpartition("/")[2])]
    if len(paths) > max_count:
        description = f"contains {len(paths):,} pages, past the limit of {max_count:,}"
        raise InputError(Diagnostic("too-many-files", directory, None, description, "remove some"))
    _reject_unprintable_paths(paths)
    return paths


def _reject_unprintable_paths(paths: list[str]) -> None:
    if path := next((path for path in paths if not path.isprintable()), None):
        description = "has an unprintable character in its name"
        raise InputError(Diagnostic("unprintable-name", ascii(path), None, description, "rename it"))


def parse_pages[T](
    disk: DiskView,
    directory: str,
    max_count: int,
    diagnostics: DiagnosticList,
    parse_page: Callable[[str, bytes], T],
    page_type: type[T],
    cache_version: str = "",
) -> list[T]:
    """Parse each page in `directory`, or take it from the cache. `cache_version` covers the parser's options."""
    cache_key = f"{disk.root}/{directory}"
    data = cache.load_entry("pages", cache_key, cache_version) or b"{}"
    cached_pages: dict[str, T] = msgspec.json.decode(data, type=dict[str, page_type])  # type: ignore[valid-type]
    parsed_pages = {}
    for path in list_pages(disk, directory, max_count):
        with diagnostics:
            content = disk.read_bytes(path, limits.MAX_PAGE_BYTES) or b""
            digest = cache.compute_digest(path.encode() + b"\0" + content)
            parsed_pages[digest] = cached_pages.get(digest) or parse_page(path, content)
    if parsed_pages.keys() != cached_pages.keys():
        cache.save_entry("pages", cache_key, msgspec.json.encode(parsed_pages), cache_version)
    return list(parsed_pages.values())


def decode_page(path: str, data: bytes) -> str:
    text = decode_source_text(path, data)
    markdown.reject_conflict_markers(path, text)
    return text


def _read_page(disk: DiskView, path: str) -> str:
    return decode_page(path, disk.read_bytes(path, limits.MAX_PAGE_BYTES) or b"")


def read_context(disk: DiskView) -> str:
    """Read context.md without its HTML comments, which are for its authors: Codex would send them to the model."""
    text, cache_key = _read_page(disk, CONTEXT_PATH), f"{disk.root}/{CONTEXT_PATH}"
    if (data := cache.load_entry("pages", cache_key, version=text)) is not None:
        return data.decode()
    if not markdown.can_append_text(text):
        line, description = text.rstrip().count("\n") + 1, "ends inside a code fence or an HTML comment"
        raise InputError(Diagnostic("unclosed-markdown-block", CONTEXT_PATH, line, description, "close it"))
    context = re.sub(_COMMENT_HERMES_REJECTS, "&lt;", markdown.strip_comments(text)) if "<!--" in text else text
    context = context.strip("\n").rstrip()
    cache.save_entry("pages", cache_key, context.encode(), version=text)
    return context


def read_skills(disk: DiskView, diagnostics: DiagnosticList, directory: str = SKILLS_DIRECTORY) -> list[SkillSource]:
    paths_by_skill: dict[str, list[str]] = {}
    for path in disk.list_files_recursively(directory):
        name, separator, _ = path.removeprefix(f"{directory}/").partition("/")
        if separator:
            paths_by_skill.setdefault(name, []).append(path)
    skills = []
    for name, paths in paths_by_skill.items():
        with diagnostics:
            skills.append(_read_skill(disk, directory, name, paths))
    return skills


def _read_skill(disk: DiskView, parent_directory: str, name: str, paths: list[str]) -> SkillSource:
    page_path = f"{parent_directory}/{name}/SKILL.md"
    if page_path not in paths:
        fix = "add it, or remove the directory"
        raise InputError(Diagnostic("missing-skill-page", page_path, None, "is missing", fix))
    _reject_unprintable_paths(paths)
    page = frontmatter.parse_page(page_path, _read_page(disk, page_path))
    if not page.fields.get("description"):
        fix = "add one that says when to use the skill"
        raise InputError(Diagnostic("missing-key", page_path, 1, "`description` is missing", fix))
    attachments = {}
    for path in paths:
        if path != page_path:
            data, is_executable = disk.read_bytes(path) or b"", bool(disk.stat_path(path).mode & stat.S_IXUSR)
            markdown.reject_conflict_markers(path, data.decode(errors="replace"))
            attachments[path.removeprefix(f"{parent_directory}/{name}/")] = SkillAttachment(data, is_executable)
    return SkillSource(name, {"name": name, **page.fields}, page.body, attachments, parent_directory)

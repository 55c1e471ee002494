"""Choose the file for Claude Code's policy block.

Claude Code reads AGENTS.md files, at any depth, only while there is no CLAUDE.md, and no project setting changes that.
So maestro creates no CLAUDE.md in a project that uses AGENTS.md.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from maestro_gen.compiler.policy.model import BlockPlacement
from maestro_gen.compiler.targets.client_target import read_instructions
from maestro_gen.portable.common.client_spec import SHARED_INSTRUCTIONS as AGENTS_MD
from maestro_gen.support.diagnostics import Diagnostic, InputError
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.formats import markdown, marked_block
lazy from maestro_gen.support.git import query_index

from .spec import POINTER_FILE, SPEC

# For versions that read no AGENTS.md, and for users who have a CLAUDE.local.md. Others don't load the file twice.
_POINTER_TEXT = (
    f"@../../{AGENTS_MD}\n\nIf that file's text is not shown, read it now. "
    f"Also follow the {AGENTS_MD} of any other directory that you work in."
)
_CLAUDE_MD = SPEC.instructions_file


def locate_block(disk: DiskView) -> BlockPlacement:
    if disk.stat_path(_CLAUDE_MD).real_path == disk.stat_path(AGENTS_MD).real_path:
        return BlockPlacement(AGENTS_MD)
    claude_md, agents_md = read_instructions(disk, _CLAUDE_MD), read_instructions(disk, AGENTS_MD)
    if markdown.has_import(claude_md.text_without_block, AGENTS_MD):
        return BlockPlacement(AGENTS_MD)
    pointers = {POINTER_FILE: _POINTER_TEXT}
    if (
        disk.stat_path(POINTER_FILE).mode
        or (claude_md.body or "").partition("\n")[0] == f"@{AGENTS_MD}"
        or (agents_md.text_without_block.strip() and not claude_md.text_without_block.strip())
        # Runs git only while neither file exists, so never in a regen that changes nothing.
        or (not disk.stat_path(_CLAUDE_MD).mode and any(_find_other_agents_files(disk.root)))
    ):
        return BlockPlacement(AGENTS_MD, pointers)
    return BlockPlacement(_CLAUDE_MD, pointers_to_shared=pointers)


def find_shadowed_instructions(disk: DiskView) -> Iterator[Diagnostic]:
    """The AGENTS.md files above the project that a generated CLAUDE.md shadows. The guard loads those inside it."""
    if Path(disk.root, ".git").exists():  # listing untracked files is slow, and no parent directory counts
        return
    document = read_instructions(disk, _CLAUDE_MD)
    is_generated = document.body is not None and not document.text_without_block.strip()
    if is_generated and disk.stat_path(_CLAUDE_MD).real_path == _CLAUDE_MD:
        description = f"Claude Code does not read this while there is a {_CLAUDE_MD}"
        fix = f"delete {_CLAUDE_MD}, which holds only maestro's block, and run `maestro regen`"
        for path in _find_other_agents_files(disk.root):
            if path.startswith("../"):
                yield Diagnostic("instructions-shadowed", path, None, description, fix)


def _find_other_agents_files(root: str) -> Iterator[str]:
    """The AGENTS.md files with user text, in the subdirectories and parent directories of `root`."""
    listing = query_index(root, "ls-files", "-z", "-co", "--exclude-standard", "--", f":(top,glob)**/{AGENTS_MD}")
    for path in sorted(set(listing.split("\0")) - {"", AGENTS_MD}):
        file = Path(root, path)
        is_in_sibling = path.startswith("../") and path.replace("../", "") != AGENTS_MD
        if is_in_sibling or not file.is_file() or file.with_name(_CLAUDE_MD).exists():
            continue
        with suppress(InputError, OSError):
            if marked_block.parse_document(path, file.read_text("utf-8-sig", "replace")).text_without_block.strip():
                yield path

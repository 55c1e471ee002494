"""Load the AGENTS.md of each directory that an agent works in, which a generated CLAUDE.md shadows."""

from __future__ import annotations

import os
from collections.abc import Iterator

from maestro_gen.clients.claude.spec import SPEC
from maestro_gen.portable.common.client_spec import SHARED_INSTRUCTIONS
from maestro_gen.portable.common.project_paths import ProjectPathResolver
from maestro_gen.portable.common.system import join, realpath
from maestro_gen.portable.guard.agent_definitions import read_file_head
from maestro_gen.portable.guard.interface import HookRequest
from maestro_gen.portable.guard.scoped_rulings import read_delivered_keys, record_delivered_keys

_MAX_CONTEXT_BYTES = 9000  # the client truncates a longer hook response


def load_nested_instructions(request: HookRequest, paths: list[str]) -> str:
    """The text of the instruction files above `paths` that the agent has not received yet, the outermost first."""
    real_paths = (realpath(join(request.cwd, path)) for path in paths)
    files = {file for path in real_paths for file in _find_instruction_files(request.root, path)}
    if not files or not _has_only_policy_block(join(request.root, SPEC.instructions_file)):
        return ""
    new_files = sorted(files.difference(read_delivered_keys(request)), key=len)
    remaining_bytes, texts = _MAX_CONTEXT_BYTES, []
    for file in new_files:
        if (size := os.path.getsize(file)) > remaining_bytes:
            texts.append(f"Read {file} now, and follow it in that directory.")
        else:
            remaining_bytes, text = remaining_bytes - size, read_file_head(file).strip()
            import_note = " Also read each file that it names after an @." if "@" in text else ""
            texts.append(f"Follow {file} in its directory.{import_note} It says:\n\n{text}")
    if new_files:
        record_delivered_keys(request, new_files)
    return "\n\n".join(texts)


def _find_instruction_files(root: str, path: str) -> Iterator[str]:
    """The AGENTS.md of each directory between `root` and `path` that has no CLAUDE.md."""
    resolver = ProjectPathResolver(root)
    for _ in range(next(iter(resolver.list_relative_paths(path)), "").count("/")):
        path = os.path.dirname(path)
        file = realpath(join(path, SHARED_INSTRUCTIONS))
        is_unshadowed = os.path.isfile(file) and not os.path.exists(join(path, SPEC.instructions_file))
        if is_unshadowed and resolver.list_relative_paths(file):  # a symlink must not leak a file outside the project
            yield file


def _has_only_policy_block(path: str) -> bool:
    """A CLAUDE.md with user text would shadow the files even without maestro."""
    text = read_file_head(path).strip() if os.path.isfile(path) else ""
    return text.startswith("<!-- maestro:begin") and text.endswith("<!-- maestro:end -->")

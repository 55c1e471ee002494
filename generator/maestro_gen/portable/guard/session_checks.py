"""Warn at the start of a conversation if the generated files are stale, or a setting overrides the policy."""

from __future__ import annotations

import os
from collections.abc import Iterator

from maestro_gen.portable.common.lock_file import compute_output_digest, compute_source_digest
from maestro_gen.portable.common.state_files import HELD_MARKER, has_state_file
from maestro_gen.portable.common.system import join, relpath
from maestro_gen.portable.rules.write_access import LOCK_PATH, read_lock_records

from .interface import Decision, HookRequest
from .scoped_rulings import clear_delivered_keys


def check_session_start(request: HookRequest) -> Decision:
    clear_delivered_keys(request)  # this event also follows a compaction, which may have dropped the delivered texts
    rules, root, notices = request.rules, request.root, []
    if has_state_file(root, HELD_MARKER):
        from .effects.breaches import describe_saved_policy

        notices.append(describe_saved_policy(root, rules))
    if stale_path := find_stale_file(root):
        notices.append(f"the generated files are stale ({stale_path} changed); run `maestro regen`.")
    notices += [f"{path}: {text}; {fix}." for path, text, fix in request.adapter.find_overriding_settings(rules, root)]
    return Decision(notice=" ".join(notices))


def find_stale_file(root: str) -> str | None:
    """Return the first source or generated file that differs from the lock."""
    records = read_lock_records(root)
    if len(records) != 1:  # the lock is missing, invalid or in an unresolved merge
        return LOCK_PATH
    if new_path := next((path for path in _iter_source_pages(root) if path not in records[0]["sources"]), None):
        return new_path
    for table, compute_digest in (("sources", compute_source_digest), ("files", compute_output_digest)):
        for path, expected_digest in records[0][table].items():
            if not os.path.isfile(f"{root}/{path}"):  # reading a special file could block
                return str(path)
            with open(f"{root}/{path}", "rb") as file:
                if compute_digest(file.read()) != expected_digest:
                    return str(path)
    return None


def is_page_file(name: str) -> bool:
    """Return whether `name`, in maestro/agents or maestro/rulings, is a source: not a README or an editor's backup."""
    return name.lower().endswith(".md") and name.lower() != "readme.md" and not name.startswith((".", "~", "#"))


def _iter_source_pages(root: str) -> Iterator[str]:
    for directory, is_source in (("agents", is_page_file), ("rulings", is_page_file), ("skills", "SKILL.md".__eq__)):
        for parent, subdirectories, names in os.walk(join(root, "maestro", directory)):
            subdirectories[:] = [name for name in subdirectories if not name.startswith(".")]
            relative_parent = relpath(parent, root)
            yield from (f"{relative_parent}/{name}" for name in names if is_source(name))

"""Summarize how an update changes a project's policy, as Markdown for a pull request."""

from collections.abc import Iterator
from contextlib import suppress

from maestro_gen.compiler.policy.compare_config import is_same_repository
from maestro_gen.compiler.policy.comparison import compare_projects
from maestro_gen.compiler.policy.loader import load_policy
from maestro_gen.compiler.policy.model import Policy
from maestro_gen.compiler.sources.shared_copy import COPY_RECORD_NAME, try_read_copy_record
from maestro_gen.compiler.writer.changes import SourceEdits
from maestro_gen.portable.common.lock_file import compute_output_digest
from maestro_gen.support.console import sanitize_line
from maestro_gen.support.diagnostics import InputError
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.formats.markdown import format_code
from maestro_gen.support.layout import SHARED_DIRECTORY

from .shared_copy import preview_edits, view_last_generated

_SHARED_PREFIX = f"{SHARED_DIRECTORY}/"


def summarize_update(disk: DiskView, edits: SourceEdits) -> str:
    """Must be called before `edits` are written."""
    old, new = view_last_generated(disk), preview_edits(disk.root, edits)
    policy, differences = load_policy(new), compare_projects(old, new)
    old_scripts = {}
    with suppress(InputError):  # if the old policy is invalid, every script counts as new
        old_scripts = dict(_describe_scripts(load_policy(old, check_mechanisms=False), old))
    scripts = [
        f"{'Changed' if description in old_scripts else 'New'}: {description}"
        for description, content in dict(_describe_scripts(policy, new)).items()
        if old_scripts.get(description) != content
    ]
    sections = {
        "It loosens:": [difference.message for difference in differences if difference.loosens],
        "It tightens:": [difference.message for difference in differences if not difference.loosens],
        "Read these scripts, since they will run on everyone's machine:": scripts,
        "In the copy:": _describe_copy_changes(edits),
    }
    lists = [
        title + "\n" + "".join(f"\n- {sanitize_line(i)}" for i in items) for title, items in sections.items() if items
    ]
    paragraphs = [*_describe_commits(disk, policy), *(lists or ["Nothing changes in the policy."])]
    return "\n\n".join(["## Policy changes", *paragraphs])


def list_shared_scripts(root: str) -> list[str]:
    disk = DiskView(root)
    return list(map(sanitize_line, dict(_describe_scripts(load_policy(disk), disk))))


def _describe_copy_changes(edits: SourceEdits) -> list[str]:
    states = {
        path: "new" if old is None else "removed" if new is None else "changed"
        for path, (old, new) in sorted(edits.files.items())
        if path.startswith(_SHARED_PREFIX)
    }
    if (record_state := states.get(_SHARED_PREFIX + COPY_RECORD_NAME)) in ("new", "removed"):
        return [f"All of `{_SHARED_PREFIX}` is {record_state}."]
    return [f"{format_code(path)} is {states[path]}." for path in states if not path.endswith(f"/{COPY_RECORD_NAME}")]


def _describe_commits(disk: DiskView, policy: Policy) -> Iterator[str]:
    for directory, new in policy.shared.records.items() if policy.shared else ():
        old, movement = try_read_copy_record(disk, directory), "is at"
        if old and old.commit != new.commit and is_same_repository(old, new):
            movement = f"moves from {old.commit[:12]} to"
        yield f"The shared policy {format_code(new.extends)} {movement} {new.commit[:12]}."


def _describe_scripts(policy: Policy, disk: DiskView) -> Iterator[tuple[str, object]]:
    """Yield a description and a comparable content for each piece of shared code that runs on a user's machine."""
    for ruling, hook in policy.get_mechanisms("hook"):
        if policy.shared and (path := policy.shared.scripts.get(hook.target)):
            content = compute_output_digest(disk.read_bytes(path) or b""), hook.matcher
            yield f"{format_code(path)}, the {hook.event} hook of {ruling.id}.", content
    front_matters = {role.path: role.extra_fields for role in policy.roles} | {s.path: s.fields for s in policy.skills}
    for path, fields in front_matters.items():
        for key in ("hooks", "mcpServers"):
            if path.startswith(_SHARED_PREFIX) and key in fields:
                yield f"`{key}` in {format_code(path)}.", fields[key]
    for skill in policy.skills:
        for name, file in skill.attachments.items():
            path = f"{skill.parent_directory}/{skill.name}/{name}"
            if path.startswith(_SHARED_PREFIX) and (file.executable or file.data.startswith(b"#!")):
                yield f"{format_code(path)}, a skill's script.", compute_output_digest(file.data)

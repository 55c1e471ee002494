"""The paths that maestro may write. They validate a cloned lock, which is untrusted, and replace a lost one."""

import os
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from maestro_gen.compiler.targets import outputs
from maestro_gen.compiler.targets.client_target import load_target
from maestro_gen.portable.common.text_formats import split_conflict_sides
from maestro_gen.support import client_registry
from maestro_gen.support.diagnostics import InputError
from maestro_gen.support.filesystem.disk_view import DiskView

_SPECS = client_registry.list_targets()
_OVERVIEW_PATHS = ("maestro/POLICY.md", "maestro/config.schema.json", "maestro/board.schema.json")
_CLIENT_FILE_PATHS = [path for spec in _SPECS for path in spec.generated_files]
_RULES_DIRECTORIES = [spec.rules_directory for spec in _SPECS if spec.rules_directory]
_SKILL_PREFIXES = tuple(f"{spec.skills_directory}/" for spec in _SPECS)
GUARD_DIRECTORIES = [spec.guard_directory for spec in _SPECS]
AGENT_DIRECTORIES = [spec.agents_directory for spec in _SPECS]

# Files that are shared with the user.
BLOCK_PATHS = list(dict.fromkeys(path for spec in _SPECS for path in (spec.instructions_file, *spec.pointer_files)))
LINE_FILE_PATHS = [outputs.GIT_ATTRIBUTES_PATH, outputs.PRETTIER_IGNORE_PATH]
LINE_FILE_PATHS += [path for spec in _SPECS for path in spec.ignore_files]
SETTINGS_PATHS = {path: spec for spec in _SPECS for path in (spec.hook_file, *spec.settings_files)}
PERSONAL_SETTINGS_PATHS = [path for spec in _SPECS for path in spec.local_settings_files]


def is_generated_file_path(path: str) -> bool:
    """Whether maestro may own the whole file at `path`."""
    return ".." not in path.split("/") and (
        path in (*_OVERVIEW_PATHS, *_CLIENT_FILE_PATHS)
        or os.path.dirname(path) in (*GUARD_DIRECTORIES, *AGENT_DIRECTORIES, *_RULES_DIRECTORIES)
        or path.startswith(_SKILL_PREFIXES)
    )


def infer_generated_files(disk: DiskView) -> Iterator[str]:
    """Identify generated files by their directory or by the notice in them."""

    def list_children(*directories: str) -> list[str]:
        return [f"{directory}/{name}" for directory in directories for name in disk.list_directory(directory)]

    yield from _OVERVIEW_PATHS
    yield from (path for path in list_children(*GUARD_DIRECTORIES) if not path.endswith("/__pycache__"))
    skills = [f"{path}/SKILL.md" for spec in _SPECS for path in list_children(spec.skills_directory)]
    for path in (*list_children(*AGENT_DIRECTORIES, *_RULES_DIRECTORIES), *skills, *_CLIENT_FILE_PATHS):
        with suppress(InputError):  # a directory, or a link out of the project, is not maestro's
            if outputs.has_generated_notice(disk.read_bytes(path) or b""):
                yield path


def infer_settings_entries(disk: DiskView) -> dict[str, list[outputs.SettingsEntry]]:
    """By file, the entries that the previous policy.json implies. They may be the user's, so removal needs --force."""
    entries_by_path: dict[str, list[outputs.SettingsEntry]] = {}
    for spec in _SPECS:
        text = (disk.read_bytes(f"{spec.guard_directory}/policy.json") or b"").decode("utf-8-sig", "replace")
        for side in split_conflict_sides(text):
            with suppress(msgspec.DecodeError, RecursionError):
                policy = msgspec.json.decode(side, type=outputs.PreviousPolicy)
                for path, entries in load_target(spec.name).infer_generated_entries(policy).items():
                    entries_by_path.setdefault(path, []).extend(entries)
    return entries_by_path

"""Adopt what a repository has before `init`: the team's agent files, and a project of the AI Maestro kit."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Any, Self

import msgspec

from maestro_gen.compiler.policy.loader import build_default_rules
from maestro_gen.compiler.sources.pages import list_pages
from maestro_gen.compiler.targets.outputs import has_generated_notice
from maestro_gen.compiler.writer import originals
from maestro_gen.compiler.writer.changes import OverlayView, SourceEdits, load_interrupted_edits
from maestro_gen.execution.board.view import BoardView
from maestro_gen.portable.common.system import relpath
from maestro_gen.portable.common.text_formats import split_front_matter
from maestro_gen.portable.guard import agent_definitions
from maestro_gen.portable.guard.agent_definitions import INHERIT, AgentFile, normalize_agent_name
from maestro_gen.support import client_registry, layout, limits
from maestro_gen.support.diagnostics import Diagnostic, InputError
from maestro_gen.support.filesystem.disk_view import DiskView, decode_utf8
from maestro_gen.support.formats import json_text, markdown
from maestro_gen.support.git import find_ignore_rules
from maestro_gen.support.layout import CONFIG_PATH, ROLES_DIRECTORY, SKILLS_DIRECTORY

from .detection import scan_repository
from .template import FileContents

_ROUTING_KEYS = ("stage", "code", "area", "model")
_KIT_LOCK = ".maestro.lock"
_KIT_CUSTOM_ROLES, _KIT_CUSTOM_SKILLS = "maestro/custom/agents", "maestro/custom/skills"
_KIT_ONLY_KEYS = ("kitSource", "outDir")


def adopt_agent_files(disk: DiskView, seeds: FileContents) -> tuple[dict[str, str], FileContents]:
    """Replace template roles in `seeds` by the team's agent files of the same names.

    Returns each adopted file's path by the path of its role, and the files to create: the roles and the backups.
    """
    role_paths, directory = _index_template_roles(seeds), client_registry.get_role_format_spec().agents_directory
    adopted, files = {}, {}
    for file in agent_definitions.list_markdown_agents(f"{disk.root}/{directory}", set()):
        path, role_path = relpath(file.path, disk.root), role_paths.get(normalize_agent_name(file.name))
        if role_path is None or role_path in adopted or disk.stat_path(role_path).mode:
            continue
        text = disk.read_text(path) or ""
        if not has_generated_notice(text.encode()):
            adopted[role_path] = path
            files[role_path] = _convert_agent_to_role(text, seeds[role_path])
            files[layout.ADOPTED_DIRECTORY + path.removeprefix(directory)] = disk.read_bytes(path) or b""
    return adopted, files


def raise_role_tiers(root: str, seeds: FileContents) -> tuple[FileContents, dict[str, str]]:
    """Raise each template role to the strongest tier that an agent file of its name declares, in any client.

    Returns the new `seeds`, and a note for each changed role by its path.
    """
    roles, rules, seeds, notes = _index_template_roles(seeds), build_default_rules(), dict(seeds), {}
    for file in _list_agent_files(root):
        role_path, tier, path = roles.get(normalize_agent_name(file.name)), rules.get_tier(file.model), Path(file.path)
        if not role_path or has_generated_notice(path.read_bytes()) or find_ignore_rules(str(path.parent), [path.name]):
            continue
        fields, body = split_front_matter(seeds[role_path].decode()) or ([], "")
        if rules.is_below(next((item.scalar for item in fields if item.key == "model"), rules.default), tier):
            lines = [item.source for item in fields if item.key != "model"]
            seeds[role_path] = "\n".join(["---", *lines, f"model: {tier}", "---", body]).encode()
            notes[role_path] = f"set `model: {tier}` in {role_path}, as in your {relpath(file.path, root)}"
    return seeds, notes


def _list_agent_files(root: str) -> Iterator[AgentFile]:
    """Yield the agent files in `root` and its parents within the repository, which a role would replace or shadow."""
    directories = [Path(root), *Path(root).parents]  # `root` may not exist yet, so git can't be asked
    depth = next((index for index, directory in enumerate(directories) if (directory / ".git").exists()), 0)
    for directory in directories[: depth + 1]:
        for spec in client_registry.list_targets():
            path = f"{directory}/{spec.agents_directory}"
            if spec.has_role_format:  # its own reader skips files without `name` or `description`, which count here
                yield from agent_definitions.list_agents_by_file_name(path, set())
            else:
                yield from client_registry.load_guard_adapter(spec.name).list_agent_files(path, set())


def _index_template_roles(seeds: FileContents) -> dict[str, str]:
    """Map each template role's normalized name to its path."""
    return {normalize_agent_name(Path(path).stem): path for path in seeds if path.startswith(f"{ROLES_DIRECTORY}/")}


def _convert_agent_to_role(agent_text: str, template_role: bytes) -> bytes:
    """Return `agent_text` with the name of `template_role`, and with those of its routing fields that it lacks."""
    items, body = split_front_matter(agent_text) or ([], "")
    defaults = {item.key: item for item in (split_front_matter(template_role.decode()) or ([], ""))[0]}
    fields = {item.key: item for item in items} | {"name": defaults["name"]}
    if "model" in fields and agent_definitions.normalize_declared_model(fields["model"].scalar) in (INHERIT, ""):
        del fields["model"]
    fields |= {key: defaults[key] for key in _ROUTING_KEYS if key in defaults and key not in fields}
    lines = [item.source for item in fields.values()]
    return "\n".join(["---", *lines, "---", markdown.DISABLE_LINT_COMMENT, body]).encode()


class _KitLock(msgspec.Struct):
    files: dict[str, str]  # the digest of each file that the kit rendered


@dataclass
class KitMigration:
    """The edits that convert a project of the AI Maestro kit. There are none in a directory without the kit's lock.

    The kit keeps its roles and skills where maestro does, and the team's own in maestro/custom/. Every file that the
    migration changes is backed up in maestro/originals.json, so that `uninstall` reverts it.
    """

    current: DiskView
    before: DiskView  # differs from `current` after an interrupted `init`
    backups: dict[str, originals.OriginalFile]
    executable_paths: set[str] = field(default_factory=set)  # both before and after the migration
    files: dict[str, bytes | None] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def from_project(cls, root: str, seeds: FileContents) -> Self:
        disk = DiskView(root)
        migration = cls(disk, disk, backups := originals.read_originals(disk))
        if (interrupted := load_interrupted_edits(disk)) and interrupted.command == "init":
            migration.before = OverlayView(root, {path: backup.data for path, backup in backups.items()})
            migration.executable_paths = {path for path, backup in backups.items() if backup.executable}
        if migration.before.stat_path(_KIT_LOCK).mode and migration.before.stat_path(CONFIG_PATH).mode:
            migration._plan_edits(seeds)
        return migration

    def preview_result(self) -> DiskView:
        if not self.files:
            return self.current
        restored = {path: self.before.read_bytes(path) for path in self.backups}
        return OverlayView(self.current.root, restored | self.files)

    def merge_edits(self, edits: SourceEdits) -> SourceEdits:
        """Combine the migration's edits and backups with `edits`, which take precedence."""
        if not self.files:
            return edits
        files = self.files | {path: new for path, (_, new) in edits.files.items()}
        files = {path: new for path, new in files.items() if new != self.before.read_bytes(path)}
        backups = self.backups | {path: self._capture_backup(path, new) for path, new in files.items()}
        files = {layout.ORIGINALS_PATH: originals.encode_originals(backups), **files}
        versions = {path: (self.current.read_bytes(path), new) for path, new in files.items()}
        return SourceEdits(edits.command, versions, frozenset(self.executable_paths))

    def _capture_backup(self, path: str, new: bytes | None = None) -> originals.OriginalFile:
        backup = originals.capture_original(self.before, path, new)
        is_executable = path in self.executable_paths and backup.text
        return msgspec.structs.replace(backup, executable=True) if is_executable else backup

    def _plan_edits(self, seeds: FileContents) -> None:
        text = decode_utf8(CONFIG_PATH, self.before.read_bytes(CONFIG_PATH) or b"")
        if not isinstance(config := json_text.parse_json(CONFIG_PATH, text), dict):
            fix = "put its settings between { and }"
            raise InputError(Diagnostic("invalid-value", CONFIG_PATH, 1, "must hold an object", fix))
        self.notes.append("migrated from the AI Maestro kit: stop running its sync; `maestro uninstall` reverts this")
        self._remove_rendered_files()
        roles = self._migrate_roles(seeds, _parse_selection(config.get("roster")))
        skills = self._migrate_skills(_parse_selection(config.get("skills")))
        skills += sorted(layout.list_template_names(SKILLS_DIRECTORY))
        for key, names in (("roster", roles), ("skills", skills)):
            if (selected := _parse_selection(config.get(key))) is not None:
                config[key] = [*config[key], *(name for name in names if normalize_agent_name(name) not in selected)]
        self._add_area_paths(config)
        config = {key: value for key, value in config.items() if key not in _KIT_ONLY_KEYS}
        self.files |= {CONFIG_PATH: json_text.rewrite_json(text, config).encode(), _KIT_LOCK: None}

    def _add_area_paths(self, config: dict[str, Any]) -> None:
        """The kit assigns no files to an area, so its floors would guard none."""
        match config.get("model"), config.get("project", {}):
            case {"floors": dict(floors)}, dict(project) if "paths" not in project:
                scan = scan_repository(self.current.root)
                if paths := {area: patterns for area in floors if (patterns := scan.find_area_patterns(area))}:
                    config["project"] = project | {"paths": paths}
                self.notes += [f"the floor of {area} now guards {', '.join(paths[area])}" for area in paths]

    def _remove_rendered_files(self) -> None:
        """Remove the files that still match their digest in the kit's lock. The others contain the team's edits."""
        disk = self.before
        try:
            lock = msgspec.json.decode(disk.read_text(_KIT_LOCK) or "", type=_KitLock)
        except msgspec.DecodeError, RecursionError:
            fix = "restore it from git, or run the kit's sync"
            raise InputError(Diagnostic("corrupt-kit-lock", _KIT_LOCK, None, "is damaged", fix)) from None
        for path, digest in lock.files.items():
            is_output = originals.can_restore_path(path) and not path.startswith("maestro/")
            if not is_output or (data := disk.read_bytes(path)) is None or disk.stat_path(path).real_path != path:
                continue
            if digest in (f"sha256:{sha256(form).hexdigest()}" for form in (data, data.replace(b"\r\n", b"\n"))):
                self.files[path] = None
            else:
                self.notes.append(f"kept {path}, which was edited after the kit wrote it; delete what is outdated")

    def _migrate_roles(self, seeds: FileContents, roster: set[str] | None) -> list[str]:
        """Give each role the routing fields of the template role of its name. Returns the names of the team's roles."""
        disk, template_paths = self.before, _index_template_roles(seeds)
        custom_roles, kit_roles = self._index_roles(_KIT_CUSTOM_ROLES), self._index_roles(ROLES_DIRECTORY)
        tickets = BoardView(disk).live.tickets.values()
        planned = {normalize_agent_name(code) for ticket in tickets for code in ticket.agent_plan}
        self.files |= dict.fromkeys(path for path, _ in (*kit_roles.values(), *custom_roles.values()))
        for key, (path, name) in (kit_roles | custom_roles).items():
            if role_path := template_paths.get(key):
                self.files[role_path] = _convert_agent_to_role(disk.read_text(path) or "", seeds[role_path])
            elif key in custom_roles:
                self.files[f"{ROLES_DIRECTORY}/{name}.md"] = disk.read_bytes(path)
            elif roster is None or key in roster | planned:
                del self.files[path]
            else:
                self.notes.append(f"removed the kit's {path}, which `roster` does not list")
        return [name for _, name in custom_roles.values()]

    def _index_roles(self, directory: str) -> dict[str, tuple[str, str]]:
        """Map the normalized name of each role in `directory` to its path and name."""
        roles: dict[str, tuple[str, str]] = {}
        for path in list_pages(self.before, directory, limits.MAX_ROLES):
            fields = agent_definitions.parse_agent_fields(self.before.read_text(path) or "")
            name = fields[0] if fields else os.path.basename(path)[:-3]
            if (other := roles.setdefault(normalize_agent_name(name), (path, name))[0]) != path:
                description = f"has the same name as {other}"
                raise InputError(Diagnostic("duplicate-name", path, None, description, "rename one"))
        return roles

    def _migrate_skills(self, selected: set[str] | None) -> list[str]:
        """Returns the names of the team's skills. Each replaces the kit's skill of that name entirely."""
        disk, source = self.before, _KIT_CUSTOM_SKILLS
        custom_names = [name for name in disk.list_directory(source) if disk.is_directory(f"{source}/{name}")]
        for name in disk.list_directory(SKILLS_DIRECTORY):
            is_unused = selected is not None and normalize_agent_name(name) not in selected
            if disk.is_directory(directory := f"{SKILLS_DIRECTORY}/{name}") and (name in custom_names or is_unused):
                self.files |= dict.fromkeys(disk.list_files_recursively(directory))
                if name not in custom_names:
                    self.notes.append(f"removed the kit's {directory}/, which `skills` does not list")
        for path in (path for name in custom_names for path in disk.list_files_recursively(f"{source}/{name}")):
            new_path = SKILLS_DIRECTORY + path.removeprefix(source)
            self.files |= {new_path: disk.read_bytes(path), path: None}
            if self._capture_backup(path).executable:
                self.executable_paths.add(new_path)
        return custom_names


def _parse_selection(names: object) -> set[str] | None:
    """Normalize the value of `roster` or `skills`. None selects everything."""
    return {normalize_agent_name(str(name)) for name in names} if isinstance(names, list) else None

"""List the agents and skills of installed plugins, under the names that Claude Code gives them."""

from __future__ import annotations

import os
from collections.abc import Iterator

from maestro_gen.clients.claude.spec import SPEC
from maestro_gen.portable.common.system import join, normpath, relpath
from maestro_gen.portable.common.text_formats import parse_front_matter_scalars
from maestro_gen.portable.guard.agent_definitions import (
    AgentFile,
    iter_file_heads,
    normalize_declared_model,
    read_front_matter,
)

from .settings import read_json_object


class InstalledPlugin:
    def __init__(self, key: str, directory: str) -> None:
        self._directory = directory
        self._manifest = read_json_object(join(directory, ".claude-plugin", "plugin.json")) or {}
        self.name: str = self._manifest.get("name") or key.partition("@")[0]

    def list_agents(self) -> Iterator[AgentFile]:
        """Unlike a project's agents, these need no `name` or `description`, and subdirectories are part of the name."""
        for name, path, fields in self._list_pages("agents"):
            model = fields.get("model", "")
            name = f"{name.rpartition(':')[0]}:{fields['name']}" if fields.get("name") else name
            yield AgentFile(path, name, model, normalize_declared_model(model))

    def list_skills(self) -> Iterator[tuple[list[str], str, dict[str, str]]]:
        """The names, path and front matter of each skill and command."""
        for base in filter(os.path.isdir, self._list_locations("skills")):
            for entry in ("", *sorted(os.listdir(base))):
                if os.path.isfile(path := join(base, entry, "SKILL.md")):
                    fields = read_front_matter(path)
                    aliases = [fields["name"], f"{self.name}:{fields['name']}"] if fields.get("name") else []
                    yield [f"{self.name}:{entry or os.path.basename(base)}", *aliases], path, fields
        for name, path, fields in self._list_pages("commands"):
            yield [name], path, fields

    def _list_pages(self, kind: str) -> Iterator[tuple[str, str, dict[str, str]]]:
        """The default name, path and front matter of each Markdown file of `kind`."""
        for base in self._list_locations(kind):
            if os.path.isfile(base):
                yield f"{self.name}:{os.path.basename(base).removesuffix('.md')}", base, read_front_matter(base)
            for path, text in iter_file_heads(base, ".md", set()):
                name = relpath(path, base).removesuffix(".md").replace("/", ":")
                yield f"{self.name}:{name}", path, parse_front_matter_scalars(text)

    def _list_locations(self, kind: str) -> list[str]:
        """The files and directories that the manifest lists for `kind`, then the default directory."""
        value = self._manifest.get(kind)
        paths = [*(value if isinstance(value, list) else [value]), kind]
        return [normpath(join(self._directory, path)) for path in paths if isinstance(path, str)]


def find_plugins(name: str) -> Iterator[InstalledPlugin]:
    """The plugins that may define an agent or a skill called `name`."""
    plugin_name, colon, _ = name.lower().partition(":")
    registry = read_json_object(join(SPEC.get_home(), "plugins", "installed_plugins.json")) or {}
    for key, installations in registry.get("plugins", {}).items():
        for installation in installations:
            plugin = InstalledPlugin(key, installation["installPath"])
            if not colon or plugin.name.lower() == plugin_name:
                yield plugin

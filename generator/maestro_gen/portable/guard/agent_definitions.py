"""Read the agent files that a dispatch can name. The clients' adapters share these functions."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator

from maestro_gen.portable.common.policy_rules import TIERS, PolicyRules, RoutingRole
from maestro_gen.portable.common.records import FrozenRecord
from maestro_gen.portable.common.system import join, realpath, relpath
from maestro_gen.portable.common.text_formats import parse_front_matter_scalars

INHERIT = "inherit"
_MAX_HEAD_CHARACTERS = 1 << 18  # the part of an agent file that is searched for its settings


class AgentDefinition(FrozenRecord):
    role: RoutingRole
    # What the agent runs on if the call names nothing: a tier, a model id, INHERIT, or None for the client's default.
    declared_model: str | None = None
    model_id: str | None = None  # a model that its file names in addition to the tier


class AgentFile(FrozenRecord):
    path: str
    name: str
    raw_model: str  # the model or effort as the file spells it; empty if absent
    model: str  # `raw_model` as a tier or a model id
    model_id: str | None = None  # a model that the file names in addition to an effort


def normalize_agent_name(name: str) -> str:
    """A client may accept `General Purpose` for general-purpose."""
    return "".join(filter(str.isalnum, name.lower()))


def normalize_declared_model(raw_model: str) -> str:
    """Treat `default` as INHERIT: it selects no model, since the client sends the word to the provider unchanged."""
    return INHERIT if raw_model.lower() in (INHERIT, "default") else raw_model


def parse_model_choice(rules: PolicyRules, raw_model: str) -> str | None:
    """For a client that takes only model ids: convert a name such as `Sonnet` or `opus[1m]` to its tier."""
    name = raw_model.strip().lower()
    if normalize_declared_model(name) in ("", INHERIT):
        return None
    is_tier = name.startswith((*TIERS, "best")) and name not in rules.ranks
    return (is_tier and rules.get_tier(name)) or raw_model.strip()


def define_custom_agent(rules: PolicyRules, name: str, raw_model: str) -> AgentDefinition:
    """Define an agent that is not a role, whose file or setting has `raw_model`."""
    model = parse_model_choice(rules, raw_model)
    return AgentDefinition(RoutingRole(name, model=model), model)


def parse_agent_fields(text: str) -> tuple[str, str] | None:
    """Return the name and model in a Markdown agent file, or None if it lacks a name or a description."""
    fields = parse_front_matter_scalars(text)
    return (fields["name"], fields.get("model", "")) if "name" in fields and "description" in fields else None


def list_markdown_agents(directory: str, excluded_paths: set[str]) -> Iterator[AgentFile]:
    for path, text in iter_file_heads(directory, ".md", excluded_paths):
        if fields := parse_agent_fields(text):
            yield AgentFile(path, *fields, normalize_declared_model(fields[1]))


def list_agents_by_file_name(directory: str, excluded_paths: set[str]) -> Iterator[AgentFile]:
    """List Markdown agent files, for a client that names an agent after its file if it has no `name`."""
    for path, text in iter_file_heads(directory, ".md", excluded_paths):
        if fields := parse_front_matter_scalars(text):
            name = fields.get("name") or relpath(path, directory).removesuffix(".md").removesuffix(".agent")
            yield AgentFile(path, name, fields.get("model", ""), normalize_declared_model(fields.get("model", "")))


def iter_file_heads(directory: str, suffix: str, excluded_paths: set[str]) -> Iterator[tuple[str, str]]:
    """Yield the path and the beginning of each file below `directory` that ends in `suffix`, following links."""
    visited = set()
    for parent, subdirectories, names in os.walk(directory, followlinks=True):
        if (real_parent := realpath(parent)) in visited:
            subdirectories.clear()
            continue
        visited.add(real_parent)
        for path in (join(parent, name) for name in sorted(names)):
            if path not in excluded_paths and is_file(path) and path.endswith(suffix) and os.access(path, os.R_OK):
                yield path, read_file_head(path)


def is_file(path: str) -> bool:
    """Raise an audit event, since the cached verdict of `check` also depends on the files that are missing."""
    sys.audit("maestro.is_file", path)
    return os.path.isfile(path)


def read_front_matter(path: str) -> dict[str, str]:
    return parse_front_matter_scalars(read_file_head(path))


def read_file_head(path: str) -> str:
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        return file.read(_MAX_HEAD_CHARACTERS)

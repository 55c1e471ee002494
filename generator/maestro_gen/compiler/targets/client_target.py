"""The protocol of a client's `target.py`, and the outputs that every such module builds in the same way."""

import re
from collections.abc import Iterator, Mapping
from typing import Protocol

from maestro_gen.compiler.policy.model import Policy
from maestro_gen.compiler.sources.roles import RoleSource
from maestro_gen.portable.common.client_spec import ClientSpec
from maestro_gen.portable.routing.router import resolve_default_model
from maestro_gen.support import client_registry
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.formats import frontmatter, marked_block

from .hooks import HookRegistration, add_guard_commands, build_ruling_hooks
from .outputs import FileOutput, Output, PreviousPolicy, SettingsEntry, format_generated_notice


class ClientTarget(Protocol):
    GUARD_HOOKS: list[HookRegistration]  # without commands; the same under every policy
    HOOKS_NOTE: str  # for POLICY.md, above the client's hooks
    ADVICE: str  # the client's paragraph in the policy block

    def render_outputs(self, policy: Policy) -> Iterator[Output]: ...

    def infer_generated_entries(self, previous: PreviousPolicy) -> dict[str, list[SettingsEntry]]:
        """The settings that the `previous` policy generated, by file. Used when maestro/lock.json is missing."""


def load_target(client: str) -> ClientTarget:
    return client_registry.import_client_module(client, "target")


def read_instructions(disk: DiskView, path: str) -> marked_block.BlockDocument:
    """Parse the instruction file at `path`. A missing file counts as empty."""
    return marked_block.parse_document(path, disk.read_text(path) or "")


def build_hooks(policy: Policy, spec: ClientSpec) -> list[HookRegistration]:
    """The guard's hooks, then the rulings'."""
    return add_guard_commands(policy, spec, load_target(spec.name).GUARD_HOOKS) + build_ruling_hooks(policy, spec)


def build_hook_entries(policy: Policy, spec: ClientSpec) -> list[SettingsEntry]:
    return [hook.settings_entry for hook in build_hooks(policy, spec)]


def render_markdown_agent(spec: ClientSpec, role: RoleSource, fields: Mapping[str, object], prompt: str) -> FileOutput:
    text = frontmatter.format_page(format_generated_notice(role.path), dict(fields), prompt)
    return FileOutput(f"{spec.agents_directory}/{role.name}.md", text.encode(), role.path)


def can_edit_files(role: RoleSource) -> bool:
    """For the clients that don't read Claude Code's `tools` and `disallowedTools`."""
    return role.stage != "gate" and (has_tool(role.extra_fields, "Edit") or has_tool(role.extra_fields, "Write"))


def can_run_commands(role: RoleSource) -> bool:
    return has_tool(role.extra_fields, "Bash")


def has_tool(fields: Mapping[str, object], tool: str) -> bool:
    """A restricted form such as `Bash(git *)` grants `tool` in `tools`, and does not remove it in `disallowedTools`."""
    allowed, denied = (str(fields.get(key) or "") for key in ("tools", "disallowedTools"))
    is_allowed = allowed in ("", "*") or re.search(rf"\b{tool}\b", allowed)
    return bool(is_allowed) and not re.search(rf"\b{tool}\b(?!\()", denied)


def get_model_id(policy: Policy, spec: ClientSpec, model: str) -> str:
    """Return the client's id for the allowed tier that is nearest to `model`."""
    return policy.rules.ids[spec.name][policy.rules.find_nearest_allowed_tier(model)]


def get_role_model_id(policy: Policy, spec: ClientSpec, role: RoleSource) -> str:
    return get_model_id(policy, spec, resolve_default_model(policy.rules, policy.rules.roles[role.name]))

"""Render Copilot CLI's files. Its agent files override Claude Code's, whose models are bare tier names."""

from collections.abc import Iterator

from msgspec.structs import replace

from maestro_gen.compiler.policy.model import BlockPlacement, Policy
from maestro_gen.compiler.targets import client_target, hooks
from maestro_gen.compiler.targets.instructions import place_block_in_shared_file
from maestro_gen.compiler.targets.outputs import Output, PreviousPolicy, SettingsEntry, SettingsOutput
from maestro_gen.support.filesystem.disk_view import DiskView

from .spec import SETTINGS_FILE, SPEC

ADVICE = '**In Copilot CLI**, call `task(agent_type="<role>", description="T-12 add index")`; a tier goes in `model`.'
HOOKS_NOTE = "Copilot CLI runs these only in a trusted directory. It also runs Claude Code's, whose guard ignores it."
_UNRESTRICTED_TOOLS = "Bash|.*-.*"  # an MCP tool is <server>-<tool>
_AFTER_MATCHERS = dict.fromkeys(("PostToolUse", "PostToolUseFailure"), _UNRESTRICTED_TOOLS)
GUARD_HOOKS = hooks.build_guard_hooks(SPEC, f"Agent|Read|Write|Edit|{_UNRESTRICTED_TOOLS}", _AFTER_MATCHERS)


def locate_block(disk: DiskView) -> BlockPlacement:
    return replace(place_block_in_shared_file(disk), reads_all_files=True)


def render_outputs(policy: Policy) -> Iterator[Output]:
    for role in policy.roles:
        model = client_target.get_role_model_id(policy, SPEC, role)
        fields: dict[str, object] = {"name": role.name, "description": role.description, "model": model}
        is_allowed = {"edit": client_target.can_edit_files(role), "execute": client_target.can_run_commands(role)}
        if not all(is_allowed.values()):
            fields["tools"] = ["read", "search", "web", "agent", *filter(is_allowed.get, is_allowed)]
        yield client_target.render_markdown_agent(
            SPEC, role, fields | {"include-custom-instructions": True}, role.prompt
        )
    yield SettingsOutput(SPEC.hook_file, client_target.build_hook_entries(policy, SPEC))
    if main := policy.config.model.main:
        model = client_target.get_model_id(policy, SPEC, main)
        yield SettingsOutput(SETTINGS_FILE, [SettingsEntry("value", ("model",), model)])


def infer_generated_entries(previous: PreviousPolicy) -> dict[str, list[SettingsEntry]]:
    models = previous.list_main_model_ids(SPEC.name)
    return {SETTINGS_FILE: [SettingsEntry("value", ("model",), model) for model in models]}

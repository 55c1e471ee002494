"""Render OpenCode's agent files, plugin and settings."""

from collections.abc import Iterator

from maestro_gen.compiler.policy.model import Policy
from maestro_gen.compiler.targets import client_target, guard_archive, hooks
from maestro_gen.compiler.targets.instructions import place_block_in_shared_file
from maestro_gen.compiler.targets.outputs import FileOutput, Output, PreviousPolicy, SettingsEntry, SettingsOutput

from .guard import READ_ONLY_TOOLS
from .spec import CONFIG_FILE, SPEC

ADVICE = '**In OpenCode**, call `task(subagent_type="<role>", description="T-12 add index")`; a tier goes in `model`.'
HOOKS_NOTE = f"OpenCode has no hooks of its own: {SPEC.plugin_file} runs these."
_READ_ONLY = "|".join(READ_ONLY_TOOLS)
GUARD_HOOKS = hooks.build_guard_hooks(
    SPEC, f"(?!({_READ_ONLY}|read)$).*", {"PostToolUse": f"(?!({_READ_ONLY}|task)$).*"}
)
_SCHEMA_ENTRY = SettingsEntry("value", ("$schema",), "https://opencode.ai/config.json")  # OpenCode adds it if missing
locate_block = place_block_in_shared_file


def render_outputs(policy: Policy) -> Iterator[Output]:
    for role in policy.roles:
        fields: dict[str, object] = {
            "description": role.description,
            "mode": "all" if role.stage == "plan" else "subagent",  # only a main agent can dispatch
            "model": client_target.get_role_model_id(policy, SPEC, role),
        }
        is_allowed = {"edit": client_target.can_edit_files(role), "bash": client_target.can_run_commands(role)}
        if permissions := {tool: "deny" for tool in is_allowed if not is_allowed[tool]}:
            fields["permission"] = permissions
        yield client_target.render_markdown_agent(SPEC, role, fields, role.prompt)
    yield FileOutput(SPEC.plugin_file, guard_archive.read_plugin(SPEC), "maestro's own source")
    yield SettingsOutput(SPEC.hook_file, client_target.build_hook_entries(policy, SPEC))
    if main := policy.config.model.main:
        model = client_target.get_model_id(policy, SPEC, main)
        yield SettingsOutput(CONFIG_FILE, [_SCHEMA_ENTRY, SettingsEntry("value", ("model",), model)])


def infer_generated_entries(previous: PreviousPolicy) -> dict[str, list[SettingsEntry]]:
    models = previous.list_main_model_ids(SPEC.name)
    return {CONFIG_FILE: [SettingsEntry("value", ("model",), model) for model in models]}

"""Render Codex's files. No agent file names a model: a tier is a reasoning effort on the parent's model."""

import json
from collections.abc import Iterator
from functools import partial

from maestro_gen.compiler.policy.mechanisms import read_settings_versions, split_command_prefix
from maestro_gen.compiler.policy.model import BlockPlacement, Policy
from maestro_gen.compiler.targets import client_target, hooks
from maestro_gen.compiler.targets.instructions import render_block_body
from maestro_gen.compiler.targets.outputs import (
    FileOutput,
    Output,
    PreviousPolicy,
    SettingsEntry,
    SettingsOutput,
    format_generated_notice,
)
from maestro_gen.portable.common.policy_rules import TIERS
from maestro_gen.portable.routing.router import resolve_default_model
from maestro_gen.support import client_registry
from maestro_gen.support.diagnostics import Diagnostic, InputError
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.formats import toml_text
from maestro_gen.support.layout import RULINGS_DIRECTORY

from .guard.agents import get_fixed_tier
from .spec import CONFIG_FILE, EFFORTS, RULES_FILE, SPEC

ADVICE = (
    "**In Codex**, you may delegate to the roles with `spawn_agent`. Start `task_name` with the ticket: "
    '`spawn_agent(agent_type="<role>", task_name="t_12_add_index", fork_turns="none")`. A tier goes in '
    "`reasoning_effort`; leave `model` out. Don't fork: the child would pay for your whole history."
)
HOOKS_NOTE = (
    "Codex runs a hook only once you have trusted the project and approved the hook under `/hooks`. "
    "It has no deny rule for paths, so there the guard alone refuses them."
)
GUARD_HOOKS = hooks.build_guard_hooks(SPEC, ".*spawn_agent|apply_patch|Bash|mcp__.*", {"PostToolUse": "Bash|mcp__.*"})
_DOC_LIMIT_KEY = ("project_doc_max_bytes",)
_MAIN_EFFORT_KEY = ("model_reasoning_effort",)
_DEFAULT_EFFORT_KEY = ("agents", "default_subagent_reasoning_effort")


def locate_block(disk: DiskView) -> BlockPlacement:
    path = _find_fallback_instructions(disk) or SPEC.instructions_file
    size = len(client_target.read_instructions(disk, path).text_without_block.encode())
    return BlockPlacement(path, is_fallback=path != SPEC.instructions_file, user_text_bytes=size)


def _find_fallback_instructions(disk: DiskView) -> str | None:
    """The file that Codex is configured to read while there is no AGENTS.md. A new AGENTS.md would shadow it."""
    if disk.stat_path(SPEC.instructions_file).mode:
        return None
    config = toml_text.parse_toml(CONFIG_FILE, next(iter(read_settings_versions(disk, CONFIG_FILE)), ""))
    names = config.get("project_doc_fallback_filenames")
    path = next(
        (name for name in map(str, names if isinstance(names, list) else ()) if disk.stat_path(name).mode), None
    )
    if path and path not in (spec.instructions_file for spec in client_registry.list_targets()):
        description = f"is what Codex reads here, and a new {SPEC.instructions_file} would hide it"
        fix = f"rename it to {SPEC.instructions_file}, or make that a link to it"
        raise InputError(Diagnostic("instructions-shadowed", path, None, description, fix))
    return path


def render_outputs(policy: Policy) -> Iterator[Output]:
    rules = policy.rules
    default_rank = rules.get_rank(rules.default)
    for role in policy.roles:
        fields = {"name": role.name, "description": role.description}
        if tier := get_fixed_tier(rules, rules.roles[role.name]):
            fields[SPEC.agent_tier_key] = EFFORTS[tier]
        else:  # until the user approves the guard, the role runs at the default effort
            default_rank = max(default_rank, rules.get_rank(resolve_default_model(rules, rules.roles[role.name])))
        fields["developer_instructions"] = role.prompt
        text = toml_text.format_toml(format_generated_notice(role.path), fields)
        yield FileOutput(f"{SPEC.agents_directory}/{role.name}.toml", text.encode(), role.path)
    yield from _render_rules_file(policy)
    yield SettingsOutput(SPEC.hook_file, client_target.build_hook_entries(policy, SPEC), preserves_hook_indices=True)

    # Codex silently truncates the concatenated AGENTS.md files at 32 KiB, so the block could displace the user's text.
    required_bytes = policy.placements[SPEC.name].user_text_bytes + len(render_block_body(policy).encode()) + 1024
    entries = [
        SettingsEntry("value", _DOC_LIMIT_KEY, max(1 << 20, 2 << required_bytes.bit_length())),
        SettingsEntry("value", _DEFAULT_EFFORT_KEY, EFFORTS[TIERS[default_rank]]),
    ]
    if main_tier := rules.get_tier(policy.config.model.main):
        entries.append(SettingsEntry("value", _MAIN_EFFORT_KEY, EFFORTS[main_tier]))
    yield SettingsOutput(CONFIG_FILE, entries, minimum_values={_DOC_LIMIT_KEY: required_bytes})


def infer_generated_entries(previous: PreviousPolicy) -> dict[str, list[SettingsEntry]]:
    """Every value that maestro can write for these keys."""
    keys = [_DEFAULT_EFFORT_KEY, _MAIN_EFFORT_KEY] if previous.main else [_DEFAULT_EFFORT_KEY]
    efforts = [SettingsEntry("value", key, effort) for key in keys for effort in EFFORTS.values()]
    return {CONFIG_FILE: efforts + [SettingsEntry("value", _DOC_LIMIT_KEY, 1 << power) for power in range(20, 30)]}


def _render_rules_file(policy: Policy) -> Iterator[FileOutput]:
    """A prefix rule has no exceptions, so it also refuses the dry runs and listings that the guard allows."""
    to_starlark = partial(json.dumps, ensure_ascii=False)
    if prefix_rules := "".join(
        f'prefix_rule(pattern={to_starlark(split_command_prefix(command.target))}, decision="forbidden", '
        f"justification={to_starlark(f'{ruling.id}: {ruling.plain_title}')})\n"
        for ruling, command in policy.get_mechanisms("deny command")
    ):
        text = f"# {format_generated_notice(RULINGS_DIRECTORY)}\n{prefix_rules}"
        yield FileOutput(RULES_FILE, text.encode(), RULINGS_DIRECTORY)

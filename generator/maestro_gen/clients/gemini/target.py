"""Render Gemini CLI's files. No agent file names a model, since every user must accept each change to one."""

import re
from collections.abc import Iterator

from maestro_gen.compiler.policy.mechanisms import read_settings_versions
from maestro_gen.compiler.policy.model import BlockPlacement, Policy
from maestro_gen.compiler.targets import client_target, hooks
from maestro_gen.compiler.targets.outputs import Output, PreviousPolicy, SettingsEntry, SettingsOutput
from maestro_gen.portable.common.client_spec import SHARED_INSTRUCTIONS as AGENTS_MD
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.formats import json_text, markdown

from .guard import DISPATCH_TOOL, EDIT_TOOLS, SHELL_TOOL, STOP_TOOL
from .guard.agents import normalize_agent_name
from .spec import SPEC

ADVICE = (
    '**In Gemini CLI**, call `invoke_agent(agent_name="<role>", prompt="T-12 add index ...")`. The first line of '
    "the prompt is its label. To name a tier, start the prompt with `[tier: <tier>]`."
)
HOOKS_NOTE = "Gemini CLI runs these only in a trusted directory, and only when it starts in the project's root."
_WRITING_TOOLS = "|".join([*EDIT_TOOLS, SHELL_TOOL, "mcp_.*"])
_READING_TOOLS = ("read_file", "list_directory", "glob", "grep_search", "web_fetch", "google_web_search", "mcp_*")
_AFTER_MATCHERS = {"AfterTool": f"^(read_file|{_WRITING_TOOLS})$"}
GUARD_HOOKS = [
    *hooks.build_guard_hooks(SPEC, f"^({DISPATCH_TOOL}|{STOP_TOOL}|{_WRITING_TOOLS})$", _AFTER_MATCHERS),
    hooks.build_guard_hook(SPEC, "BeforeModel", "", "puts each request of a subagent on its tier"),
]
_MAIN_MODEL_KEY = ("model", "name")


def locate_block(disk: DiskView) -> BlockPlacement:
    """AGENTS.md if Gemini CLI already reads it through a link, an import or a setting; otherwise GEMINI.md."""
    gemini_md, context_files = SPEC.instructions_file, []
    for text in read_settings_versions(disk, SPEC.hook_file):
        match json_text.parse_json(SPEC.hook_file, text, allow_comments=True):
            case {"context": {"fileName": value}}:
                context_files = value if isinstance(value, list) else [value]
    if (
        disk.stat_path(gemini_md).real_path == disk.stat_path(AGENTS_MD).real_path
        or markdown.has_import(client_target.read_instructions(disk, gemini_md).text_without_block, AGENTS_MD)
        or AGENTS_MD in context_files
    ):
        return BlockPlacement(AGENTS_MD)
    return BlockPlacement(gemini_md, pointers_to_shared={gemini_md: f"@./{AGENTS_MD}"})


def render_outputs(policy: Policy) -> Iterator[Output]:
    for role in policy.roles:
        fields: dict[str, object] = {"name": normalize_agent_name(role.name), "description": role.description}
        edit_tools = EDIT_TOOLS if client_target.can_edit_files(role) else ()
        shell_tools = [SHELL_TOOL] if client_target.can_run_commands(role) else []
        if not (edit_tools and shell_tools):
            fields["tools"] = [*_READING_TOOLS, *edit_tools, *shell_tools]
        prompt = re.sub(r"\$(?=\{\w+\})", r"$\\", role.prompt)  # the client fails on an undefined `${variable}`
        yield client_target.render_markdown_agent(SPEC, role, fields, prompt)
    entries = client_target.build_hook_entries(policy, SPEC)
    if main := policy.config.model.main:
        entries.append(SettingsEntry("value", _MAIN_MODEL_KEY, client_target.get_model_id(policy, SPEC, main)))
    yield SettingsOutput(SPEC.hook_file, entries)


def infer_generated_entries(previous: PreviousPolicy) -> dict[str, list[SettingsEntry]]:
    models = previous.list_main_model_ids(SPEC.name)
    return {SPEC.hook_file: [SettingsEntry("value", _MAIN_MODEL_KEY, model) for model in models]}

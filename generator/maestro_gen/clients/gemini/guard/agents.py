"""Resolve a dispatch's agent to a role, an agent file of the user's or a built-in agent, and parse the dispatch.

A dispatch has no model argument, so markers at the start of its prompt carry the requested tier and the guard's choice.
"""

from __future__ import annotations

import os
from collections.abc import Iterator

from maestro_gen.clients.gemini.spec import SPEC
from maestro_gen.portable.common.policy_rules import GENERAL_ROLE, PolicyRules, RoutingRole
from maestro_gen.portable.common.text_formats import read_json_setting
from maestro_gen.portable.guard.agent_definitions import (
    AgentDefinition,
    AgentFile,
    define_custom_agent,
    list_markdown_agents,
)
from maestro_gen.portable.guard.hook_protocol import get_tool_argument
from maestro_gen.portable.guard.interface import DispatchEvent, HookRequest

_TIER_MARKER, _MODEL_MARKER = "[tier:", "[maestro model: "


def normalize_agent_name(name: str) -> str:
    """The client ignores an agent whose name has an uppercase letter or a dot."""
    return name.lower().replace(".", "-")


def find_agent(rules: PolicyRules, root: str, name: str) -> AgentDefinition | None:
    for role in rules.roles.values():
        if normalize_agent_name(role.name) == normalize_agent_name(name):
            return AgentDefinition(role)
    bases = (os.path.join(root, SPEC.config_directory), SPEC.get_home())
    for base in bases:
        if model := read_json_setting(f"{base}/settings.json", "agents", "overrides", name, "modelConfig", "model"):
            return define_custom_agent(rules, name, str(model))
    if name in ("generalist", "codebase_investigator", "cli_help"):  # built in
        return AgentDefinition(GENERAL_ROLE if name == "generalist" else RoutingRole(name))
    files = (file for base in bases for file in list_agent_files(f"{base}/agents", set()))
    return next((define_custom_agent(rules, name, file.model) for file in files if file.name == name), None)


def is_role_accepted(root: str, role: str) -> bool:
    """The client loads a role only if the user has accepted the current content of its file."""
    from hashlib import sha256

    if not os.path.isfile(path := f"{root}/{SPEC.agents_directory}/{role}.md"):
        return False
    keys = (os.path.realpath(root), normalize_agent_name(role))
    accepted_digest = read_json_setting(f"{SPEC.get_home()}/acknowledgments/agents.json", *keys)
    with open(path, "rb") as file:
        return bool(accepted_digest == sha256(file.read()).hexdigest())


def list_agent_files(directory: str, excluded_paths: set[str]) -> Iterator[AgentFile]:
    """The client reads no subdirectory, and no file that starts with `_`."""
    for file in list_markdown_agents(directory, excluded_paths):
        if os.path.dirname(file.path) == directory and not os.path.basename(file.path).startswith("_"):
            yield file


def format_dispatch_call(agent: str | None, tier: str, area: str = "") -> str:
    name, label = normalize_agent_name(agent or "generalist"), f"area {area}: " if area else ""
    return f'invoke_agent(agent_name="{name}", prompt="[tier: {tier}] {label}<task>")'


def parse_dispatch(request: HookRequest) -> DispatchEvent:
    from maestro_gen.portable.guard.dispatch_checks import build_dispatch_event, require_known_tier

    name, prompt = get_tool_argument(request, "agent_name"), get_tool_argument(request, "prompt")
    require_known_tier(request, name, tier := parse_tier_marker(prompt))
    return build_dispatch_event(request, name, find_agent(request.rules, request.root, name), tier, parse_label(prompt))


def add_model_marker(prompt: str, model: str) -> str:
    return f"{_MODEL_MARKER}{model}] {prompt}"


def parse_model_marker(text: str) -> str:
    """The model in the first marker of `text`. The client may put its own text before a prompt."""
    return text.partition(_MODEL_MARKER)[2].partition("] ")[0]


def parse_tier_marker(prompt: str) -> str:
    return _split_prompt(prompt)[0]


def parse_label(prompt: str) -> str:
    """The first line after the markers, which names the ticket or the area."""
    return _split_prompt(prompt)[1].strip().partition("\n")[0]


def _split_prompt(prompt: str) -> tuple[str, str]:
    """The value of the tier marker, or "", and the text after the markers."""
    text = (prompt.partition("] ")[2] if prompt.startswith(_MODEL_MARKER) else prompt).lstrip()
    if text[: len(_TIER_MARKER)].lower() != _TIER_MARKER:
        return "", text
    tier, _, text = text[len(_TIER_MARKER) :].partition("]")
    return tier.strip(), text

"""Resolve a spawn's agent to a role, an agent file of the user's or a built-in agent, and parse the spawn."""

from __future__ import annotations

import os
from collections.abc import Iterator

from maestro_gen.clients.codex.spec import EFFORTS, SPEC, TIER_OF_EFFORT
from maestro_gen.portable.common.policy_rules import GENERAL_ROLE, TIERS, PolicyRules, RoutingRole
from maestro_gen.portable.common.system import expanduser, join, normpath
from maestro_gen.portable.guard.agent_definitions import (
    AgentDefinition,
    AgentFile,
    is_file,
    iter_file_heads,
    read_file_head,
)
from maestro_gen.portable.guard.hook_protocol import get_tool_argument
from maestro_gen.portable.guard.interface import DispatchEvent, HookRequest
from maestro_gen.portable.routing.router import ModelRoute, resolve_default_model
from maestro_gen.portable.routing.tickets import TicketIndex, normalize_words

from .models import get_model_tier, read_conversation_model
from .toml_strings import parse_toml_strings

_BUILT_IN_ROLES = {"default": GENERAL_ROLE, "worker": GENERAL_ROLE, "explorer": RoutingRole("explorer")}


def get_fixed_tier(rules: PolicyRules, role: RoutingRole) -> str | None:
    """The tier whose effort the role's file sets. No call can raise that, so only opus and fable roles have one."""
    rank = rules.get_rank(resolve_default_model(rules, role))
    return TIERS[rank] if rank >= TIERS.index("opus") else None


def find_agent(rules: PolicyRules, root: str, name: str) -> AgentDefinition | None:
    project_directory = join(root, SPEC.agents_directory)
    if role := rules.roles.get(name):
        for file in _list_configured_agents(project_directory):
            if file.name == name:  # it overrides the generated file
                return AgentDefinition(role, file.model or None, file.model_id)
        return AgentDefinition(role, get_fixed_tier(rules, role))
    role_paths = {join(project_directory, f"{role}.toml") for role in rules.roles}
    for directory in (project_directory, join(SPEC.get_home(), "agents")):
        for file in list_agent_files(directory, role_paths):
            if file.name == name:
                role = RoutingRole(name, model=TIER_OF_EFFORT.get(file.raw_model))
                return AgentDefinition(role, file.model or None, file.model_id)
    return AgentDefinition(_BUILT_IN_ROLES[name]) if name in _BUILT_IN_ROLES else None


def list_agent_files(directory: str, excluded_paths: set[str]) -> Iterator[AgentFile]:
    yield from _list_configured_agents(directory)
    for path, text in iter_file_heads(directory, ".toml", excluded_paths):
        if (file := _parse_agent_file(path, text)).name:
            yield file


def _list_configured_agents(directory: str) -> Iterator[AgentFile]:
    """The agents that the config.toml beside `directory` declares as `[agents.NAME] config_file = "..."`."""
    config_path = join(os.path.dirname(directory), "config.toml")
    for key, value in parse_toml_strings(read_file_head(config_path) if is_file(config_path) else "").items():
        if key[:1] + key[2:] == ("agents", "config_file"):
            path = normpath(join(os.path.dirname(directory), expanduser(value)))
            if is_file(path):
                yield _parse_agent_file(path, read_file_head(path), default_name=key[1])


def _parse_agent_file(path: str, text: str, default_name: str = "") -> AgentFile:
    values = parse_toml_strings(text)
    name, effort = values.get(("name",), default_name), values.get((SPEC.agent_tier_key,), "")
    return AgentFile(path, name, effort, TIER_OF_EFFORT.get(effort, effort), values.get(("model",)))


def format_dispatch_call(agent: str | None, tier: str, area: str = "") -> str:
    label = f', task_name="area_{normalize_words(area).replace(" ", "_")}<task>"' if area else ""
    return f'spawn_agent(agent_type="{agent or "default"}", reasoning_effort="{EFFORTS[tier]}"{label})'


def parse_dispatch(request: HookRequest) -> DispatchEvent:
    rules, name = request.rules, get_tool_argument(request, "agent_type") or "default"
    definition = find_agent(rules, request.root, name) or AgentDefinition(RoutingRole(name))
    fixed_tier = definition.declared_model or ""  # the file's effort overrides the call's
    named_tier = TIER_OF_EFFORT.get(get_tool_argument(request, "reasoning_effort").lower())
    board, label = TicketIndex.load_board(request.root), get_tool_argument(request, "task_name")

    def describe_fixed_model(route: ModelRoute) -> list[str]:
        tier, fixed = rules.find_nearest_allowed_tier(route.model), EFFORTS.get(fixed_tier, fixed_tier)
        return [
            f"this work runs at {EFFORTS[tier]} effort ({'; '.join(route.reasons)}), but {name}'s file fixes {fixed}.",
            f"Put the role's instructions in the message and call: {format_dispatch_call(None, tier)}",
        ]

    model_id = definition.model_id or get_tool_argument(request, "model") or None
    is_on_tier_model = request.payload.get("model") in rules.ids.get(SPEC.name, {}).values()
    return DispatchEvent(
        name,
        definition.role,
        named_tier,
        effective_model=fixed_tier or named_tier,
        tickets=board.find_by_task_name(label),
        label=label,
        notice=board.notice,
        model_id=model_id,
        model_tier=get_model_tier(rules, model_id),
        conversation_model=read_conversation_model(request) if is_on_tier_model else "",
        describe_fixed_model=describe_fixed_model if fixed_tier else None,
    )

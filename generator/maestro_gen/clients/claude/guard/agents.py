"""Resolve an agent name to a role, an agent file of the user's or a plugin's, or a built-in agent."""

from __future__ import annotations

import os
from collections.abc import Iterator

from maestro_gen.clients.claude.spec import SPEC
from maestro_gen.portable.common.policy_rules import GENERAL_ROLE, PolicyRules, RoutingRole
from maestro_gen.portable.common.system import join
from maestro_gen.portable.guard import agent_definitions
from maestro_gen.portable.guard.agent_definitions import INHERIT, AgentDefinition, AgentFile, normalize_agent_name
from maestro_gen.portable.routing.router import resolve_default_model

from .settings import resolve_remapped_model

_BUILT_IN_AGENTS = {  # by normalized name
    **dict.fromkeys(("generalpurpose", "claude", "workflowsubagent"), AgentDefinition(GENERAL_ROLE)),
    **{name.lower(): AgentDefinition(RoutingRole(name), INHERIT) for name in ("Explore", "Plan")},
}


def find_agent(rules: PolicyRules, root: str, name: str) -> AgentDefinition | None:
    """Prefer an exact `name` to a normalized one. An agent that is defined on the command line gives None."""
    if name in rules.roles:
        return AgentDefinition(rules.roles[name], resolve_default_model(rules, rules.roles[name]))
    key = normalize_agent_name(name)
    candidates = [find_agent(rules, root, role) for role in rules.roles if normalize_agent_name(role) == key]
    for file in _iter_custom_agent_files(rules, root, name):
        if normalize_agent_name(file.name) == key:
            model = resolve_remapped_model(rules, root, file.model) or None
            definition = AgentDefinition(RoutingRole(file.name, model=None if model == INHERIT else model), model)
            if file.name == name:
                return definition
            candidates.append(definition)
    return candidates[0] if candidates else _BUILT_IN_AGENTS.get(key)


def _iter_custom_agent_files(rules: PolicyRules, root: str, name: str) -> Iterator[AgentFile]:
    """The agent files that are not roles, in order of precedence."""
    role_paths = {join(root, SPEC.agents_directory, f"{role}.md") for role in rules.roles}
    bases = dict.fromkeys((os.environ.get("CLAUDE_PROJECT_DIR") or root, root))
    for directory in (*(join(base, SPEC.agents_directory) for base in bases), join(SPEC.get_home(), "agents")):
        yield from agent_definitions.list_markdown_agents(directory, role_paths)
    if ":" in name:
        from .plugins import find_plugins

        for plugin in find_plugins(name):
            yield from plugin.list_agents()


def format_dispatch_call(agent: str | None, tier: str, area: str = "") -> str:
    label = f', description="area {area}: <task>"' if area else ""
    return f'Agent(subagent_type="{agent or GENERAL_ROLE.name}", model="{tier}"{label})'

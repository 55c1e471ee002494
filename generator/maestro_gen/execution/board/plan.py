"""Resolve an entry of a ticket's agent_plan to a role, or to an agent file that the user wrote."""

import os
from functools import cache

from msgspec.structs import replace

from maestro_gen.compiler.policy.compare_roles import can_use_tool
from maestro_gen.compiler.policy.model import Policy
from maestro_gen.compiler.sources.board import normalize_name
from maestro_gen.compiler.sources.roles import RoleSource
from maestro_gen.portable.common.client_spec import ClientSpec
from maestro_gen.portable.common.policy_rules import RoutingRole
from maestro_gen.portable.guard.agent_definitions import AgentFile, read_file_head
from maestro_gen.support import client_registry
from maestro_gen.support.formats import frontmatter, toml_text

from .view import index_roles_by_code

_EDIT_TOOLS = ("Edit", "Write")


class CustomAgent(RoleSource, frozen=True):
    """An agent file that maestro did not generate. `model` is what the file declares."""

    client: str
    model_id: str | None  # a model that the file names in addition to a reasoning effort

    @property
    def routing_role(self) -> RoutingRole:
        """As in the guard it has no stage, so that a ticket never lowers the declared model."""
        return RoutingRole(self.name, model=self.model)


@cache
def resolve_plan_entry(policy: Policy, entry: str, runtime: str | None = None) -> RoleSource | None:
    """Find the role or agent with the code or name `entry`. The agent files of `runtime` take precedence."""
    roles = index_roles_by_code(policy)
    if normalize_name(entry) in roles:
        return roles[normalize_name(entry)]
    for spec in sorted(client_registry.list_targets(), key=lambda spec: spec.name != runtime):
        definition = client_registry.load_guard_adapter(spec.name).find_agent(policy.rules, policy.root, entry.strip())
        if definition is None:
            continue
        if definition.role.stage and normalize_name(definition.role.name) in roles:
            return roles[normalize_name(definition.role.name)]
        for file in _list_agent_files(policy, spec):
            if file.name == definition.role.name:
                return _read_custom_agent(policy.root, spec, file, definition.role)
    return None


def list_plan_names(policy: Policy) -> list[str]:
    """List the valid agent_plan entries, for suggestions."""
    roles = index_roles_by_code(policy)
    files = (file for spec in client_registry.list_targets() for file in _list_agent_files(policy, spec))
    custom_names = (file.name for file in files if normalize_name(file.name) not in roles)
    return list(dict.fromkeys([*(role.code for role in roles.values()), *custom_names]))


@cache
def _list_agent_files(policy: Policy, spec: ClientSpec) -> list[AgentFile]:
    """List the project's agent files, then the user's."""
    adapter = client_registry.load_guard_adapter(spec.name)
    directories = (os.path.join(policy.root, spec.agents_directory), os.path.join(spec.get_home(), "agents"))
    return [file for directory in directories for file in adapter.list_agent_files(directory, set())]


def _read_custom_agent(root: str, spec: ClientSpec, file: AgentFile, role: RoutingRole) -> CustomAgent:
    path, text = file.path.removeprefix(f"{root}/"), read_file_head(file.path)
    if spec.agent_suffix == ".toml":
        fields = toml_text.parse_toml(path, text)
        prompt = str(fields.get("developer_instructions", "")).strip()
    else:
        page = frontmatter.parse_page(path, text)
        fields, prompt = page.fields, page.body
    extra_fields = {key: value for key, value in fields.items() if key not in ("name", "description", "model")}
    agent = CustomAgent(
        path=path,
        name=file.name,
        description=str(fields.get("description", "")),
        stage="build",
        model=role.model,
        area=None,
        code=file.name,
        extra_fields=extra_fields if spec.has_role_format else {},
        prompt=prompt,
        key_lines={},
        client=spec.name,
        model_id=file.model_id,
    )
    can_edit = fields.get("sandbox_mode") != "read-only" and any(can_use_tool(agent, tool) for tool in _EDIT_TOOLS)
    return agent if can_edit else replace(agent, stage="plan")  # a build stage without changes blocks its ticket

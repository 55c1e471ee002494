"""The registrations of the guard and of the rulings' hooks."""

from typing import Any

import msgspec
from msgspec.structs import replace

from maestro_gen.compiler.policy.mechanisms import find_hook_client, find_hook_event, get_target_path
from maestro_gen.compiler.policy.model import Policy
from maestro_gen.portable.common.client_spec import ClientSpec

from .hook_commands import HookCommands, build_project_guard_commands, build_ruling_hook_commands
from .outputs import SettingsEntry


class HookRegistration(msgspec.Struct, frozen=True):
    event: str
    matcher: str
    script: str
    commands: HookCommands
    purpose: str

    @property
    def settings_entry(self) -> SettingsEntry:
        return SettingsEntry("hook", ("hooks", self.event), {"type": "command", **self.commands}, self.matcher)


def build_guard_hooks(
    spec: ClientSpec, pre_tool_matcher: str, post_tool_matchers: dict[str, str]
) -> list[HookRegistration]:
    """`post_tool_matchers` is by event. The result never depends on the policy, since a change may need approval."""
    rows = [
        (spec.pre_tool_event, pre_tool_matcher, "routes dispatches, and enforces floors and denials"),
        ("SessionStart", "", "warns when the policy is stale or overridden"),
        *((*item, "reports guarded files that the call changed") for item in post_tool_matchers.items()),
        *((event, "", "holds the stop once while a breach is open") for event in spec.stop_events),
    ]
    return [build_guard_hook(spec, *row) for row in rows]


def build_guard_hook(spec: ClientSpec, event: str, matcher: str, purpose: str) -> HookRegistration:
    """`commands` is left empty, since it differs between the project's, the user-level and the managed guard."""
    return HookRegistration(event, matcher, f"{spec.guard_directory}/hook.py", {}, f"The guard: {purpose}")


def add_guard_commands(policy: Policy, spec: ClientSpec, hooks: list[HookRegistration]) -> list[HookRegistration]:
    python = policy.config.guard.python
    return [replace(hook, commands=build_project_guard_commands(spec, hook.script, python)) for hook in hooks]


def build_ruling_hooks(policy: Policy, spec: ClientSpec) -> list[HookRegistration]:
    hooks = []
    for ruling, hook in policy.get_mechanisms("hook"):
        if hook.event and find_hook_client(hook) is spec:
            event, script = find_hook_event(hook) or hook.event, get_target_path(hook)
            commands = build_ruling_hook_commands(spec, script)
            hooks.append(HookRegistration(event, hook.matcher, script, commands, f"{ruling.id}: {ruling.title}"))
    return hooks


def build_hook_settings(hooks: list[HookRegistration]) -> dict[str, Any]:
    """Return the content of a settings file that registers only `hooks`."""
    groups_by_event: dict[str, list[object]] = {}
    for hook in hooks:
        groups_by_event.setdefault(hook.event, []).append(hook.settings_entry.hook_group)
    return {"hooks": groups_by_event}

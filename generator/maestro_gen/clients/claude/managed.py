"""The hooks that an administrator gives every user of Claude Code."""

from maestro_gen.compiler.targets.hooks import HookRegistration, build_hook_settings
from maestro_gen.support.formats import json_text

from .guard import settings

MANAGED_DIRECTORY = settings.MANAGED_DIRECTORY
read_settings = settings.read_managed_settings


def render_registration(hooks: list[HookRegistration]) -> tuple[str, str]:
    return f"{MANAGED_DIRECTORY}/managed-settings.d/maestro.json", json_text.format_json(build_hook_settings(hooks))

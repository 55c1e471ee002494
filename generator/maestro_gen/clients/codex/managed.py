"""The hooks that an administrator gives every user of Codex. They need no approval."""

import tomllib
from collections.abc import Iterator
from typing import Any

lazy import tomlkit

from maestro_gen.compiler.targets.hooks import HookRegistration, build_hook_settings
from maestro_gen.portable.common.system import WINDOWS

MANAGED_DIRECTORY = "C:/ProgramData/OpenAI/Codex" if WINDOWS else "/etc/codex"
REQUIREMENTS_FILE = f"{MANAGED_DIRECTORY}/requirements.toml"


def render_registration(hooks: list[HookRegistration]) -> tuple[str, str]:
    return REQUIREMENTS_FILE, tomlkit.dumps(build_hook_settings(hooks))


def read_settings() -> Iterator[tuple[str, dict[str, Any]]]:
    try:
        with open(REQUIREMENTS_FILE, "rb") as file:
            yield REQUIREMENTS_FILE, tomllib.load(file)
    except OSError, ValueError:  # Codex itself reports an invalid file when `doctor` queries it
        return

"""The client registry. A client is one package in `clients/` and one line in CLIENT_NAMES.

Each consumer of a client's module defines the protocol that it needs, and loads the module with `import_client_module`.
"""

from importlib import import_module
from types import ModuleType

from maestro_gen.portable.common.client_spec import ClientSpec
lazy from maestro_gen.portable.guard.interface import GuardAdapter

CLIENT_NAMES = (  # the first is the default runtime
    "claude",
    "codex",
    "opencode",
    "gemini",
    "copilot",
    "hermes",
)


def import_client_module(client: str, module: str) -> ModuleType:
    return import_module(f"maestro_gen.clients.{client}.{module}")


def get_spec(client: str) -> ClientSpec:
    spec: ClientSpec = import_client_module(client, "spec").SPEC
    return spec


def list_specs() -> list[ClientSpec]:
    return list(map(get_spec, CLIENT_NAMES))


def list_targets() -> list[ClientSpec]:
    """The clients that maestro generates files for. The others have only a runtime."""
    return [spec for spec in list_specs() if spec.config_directory]


def get_role_format_spec() -> ClientSpec:
    """The client whose agent files have the format of maestro's roles, so that `init` can adopt them."""
    return next(spec for spec in list_targets() if spec.has_role_format)


def load_guard_adapter(client: str) -> GuardAdapter:
    return import_client_module(client, "guard")

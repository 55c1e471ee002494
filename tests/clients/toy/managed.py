from maestro_gen.compiler.targets.hooks import build_hook_settings
from maestro_gen.support.formats import json_text

MANAGED_DIRECTORY = "/etc/toy"


def render_registration(hooks):
    return f"{MANAGED_DIRECTORY}/hooks.json", json_text.format_json(build_hook_settings(hooks))


def read_settings():
    yield from ()

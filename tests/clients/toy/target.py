from maestro_gen.compiler.policy.model import BlockPlacement
from maestro_gen.compiler.targets import client_target, hooks
from maestro_gen.compiler.targets.outputs import SettingsOutput
from maestro_gen.portable.routing.router import resolve_default_model

from .spec import SPEC

ADVICE = "**In Toy**, name the tier with `tier`."
HOOKS_NOTE = ""
GUARD_HOOKS = hooks.build_guard_hooks(SPEC, "clone|hire|save", {})


def locate_block(disk):
    return BlockPlacement(SPEC.instructions_file)


def render_outputs(policy):
    for role in policy.roles:
        model = resolve_default_model(policy.rules, policy.rules.roles[role.name])
        fields = {"name": role.name, "description": role.description, "model": model}
        yield client_target.render_markdown_agent(SPEC, role, fields, role.prompt)
    yield SettingsOutput(SPEC.hook_file, client_target.build_hook_entries(policy, SPEC))


def infer_generated_entries(previous):
    return {}

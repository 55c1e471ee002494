from maestro_gen.portable.common.client_spec import COMMON_EVENTS, ClientSpec


class ToySpec(ClientSpec):
    name = "toy"
    title = "Toy"
    install_command = "npm install -g toy"
    headless_command = "toy"
    home_variable = "TOY_HOME"

    has_managed_hooks = True
    config_directory = ".toy"
    instructions_file = "TOY.md"
    skills_directory = ".toy/skills"
    hook_file = ".toy/hooks.json"
    hook_events = COMMON_EVENTS


SPEC = ToySpec()

from maestro_gen.portable.common.client_spec import ClientSpec


class HermesSpec(ClientSpec):
    name = "hermes"
    title = "Hermes"
    install_command = "uv tool install hermes-agent"
    headless_command = "hermes chat"
    home_variable = "HERMES_HOME"
    has_tiers = False  # given a tier's name, it silently runs some other model
    takes_provider = True


SPEC = HermesSpec()

from maestro_gen.portable.common.client_spec import COMMON_EVENTS, ClientSpec

CONFIG_FILE = ".codex/config.toml"
RULES_FILE = ".codex/rules/maestro.rules"
EFFORTS = {"haiku": "low", "sonnet": "medium", "opus": "high", "fable": "xhigh"}
TIER_OF_EFFORT = {
    **{effort: tier for tier, effort in EFFORTS.items()},
    **dict.fromkeys(("none", "minimal"), "haiku"),
    **dict.fromkeys(("max", "ultra", "persistent"), "fable"),  # Codex lists `persistent` above `ultra`
}


class CodexSpec(ClientSpec):
    name = "codex"
    title = "Codex"
    install_command = "npm install -g @openai/codex"
    minimum_version = "0.147.0"
    headless_command = "codex exec"
    home_variable = "CODEX_HOME"
    efforts = EFFORTS

    config_directory = ".codex"
    is_default_target = True
    has_managed_hooks = True
    agent_suffix = ".toml"
    agent_tier_key = "model_reasoning_effort"
    skills_directory = ".agents/skills"
    hook_file = ".codex/hooks.json"
    hook_events = (*COMMON_EVENTS, "PreModelRequest", "PostModelRequest")
    windows_command_key = "commandWindows"  # keeps PowerShell out of the `command` that users review
    hook_approval_step = "start `codex` and approve the hooks under /hooks"
    generated_files = (RULES_FILE,)
    settings_files = (CONFIG_FILE,)
    disabling_settings = ((CONFIG_FILE, "features.hooks=false"),)
    setup_step = "In Codex, trust this project and approve its hooks under /hooks; until then it skips them."


SPEC = CodexSpec()

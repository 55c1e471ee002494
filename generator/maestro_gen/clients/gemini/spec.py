from maestro_gen.portable.common.client_spec import ClientSpec

ALIASES = {"haiku": "flash-lite", "sonnet": "flash", "opus": "pro", "fable": "pro"}


class GeminiSpec(ClientSpec):
    name = "gemini"
    title = "Gemini CLI"
    install_command = "npm install -g @google/gemini-cli"
    minimum_version = "0.72.0"
    headless_command = "gemini"
    home_variable = "GEMINI_CLI_HOME"
    default_home = ""
    home_suffix = "/.gemini"
    default_ids = ALIASES

    config_directory = ".gemini"
    instructions_file = "GEMINI.md"
    skills_directory = ".agents/skills"
    hook_file = ".gemini/settings.json"
    start_directory = "$(pwd)"  # the client would substitute $PWD itself, without quotes
    needs_root = True
    hook_events = (
        *("BeforeTool", "AfterTool", "BeforeAgent", "AfterAgent", "BeforeModel", "AfterModel", "BeforeToolSelection"),
        *("SessionStart", "SessionEnd", "Notification", "PreCompress"),
    )
    pre_tool_event = "BeforeTool"
    shell_tool = "run_shell_command"
    stop_events = ("AfterAgent",)
    failed_hook_blocks = True
    allows_json_comments = True
    disabling_settings = ((hook_file, "hooksConfig.enabled=false"),)
    setup_step = "In Gemini CLI, trust this directory and accept its agents; until then it skips the hooks and roles."


SPEC = GeminiSpec()

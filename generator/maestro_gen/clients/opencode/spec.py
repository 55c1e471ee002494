from maestro_gen.portable.common.client_spec import ClientSpec

CONFIG_FILE = ".opencode/opencode.json"
EXAMPLE_IDS = {
    "haiku": "anthropic/claude-haiku-4-5",
    "sonnet": "anthropic/claude-sonnet-5",
    "opus": "anthropic/claude-opus-5",
    "fable": "anthropic/claude-fable-5",
}
_PLUGIN_DEPENDENCIES = (".gitignore", "node_modules", "package.json", "package-lock.json", "bun.lock")
# It runs the code in these directories alongside maestro's plugin, and any plugin that these settings list.
_CODE_DIRECTORIES = (".opencode/plugins", ".opencode/plugin", ".opencode/tools", ".opencode/tool")
_SETTINGS_FILES = ("opencode.json", "opencode.jsonc", ".opencode/opencode.jsonc")


class OpenCodeSpec(ClientSpec):
    name = "opencode"
    title = "OpenCode"
    install_command = "npm install -g opencode-ai"
    minimum_version = "1.19.5"
    headless_command = "opencode run"
    home_variable = "XDG_CONFIG_HOME"
    default_home = ".config"
    home_suffix = "/opencode"
    example_ids = EXAMPLE_IDS
    model_id_format = "provider/model"

    config_directory = ".opencode"
    detection_paths = (config_directory, "opencode.json", "opencode.jsonc")
    skills_directory = ".agents/skills"
    hook_file = ".opencode/maestro-hooks.json"  # the plugin reads it
    hook_events = ("PreToolUse", "PostToolUse", "SessionStart")
    shell_tool = "bash"
    stop_events = ()
    plugin_file = ".opencode/plugins/maestro.js"
    generated_files = (plugin_file,)
    settings_files = (CONFIG_FILE,)
    unmanaged_settings = tuple(f"**/{path}" for path in (*_CODE_DIRECTORIES, *_SETTINGS_FILES))
    cache_paths = tuple(f".opencode/{name}" for name in _PLUGIN_DEPENDENCIES)
    allows_json_comments = True
    setup_step = "Set model.ids.opencode to models that `opencode models` lists; a dispatch to any other fails."


SPEC = OpenCodeSpec()

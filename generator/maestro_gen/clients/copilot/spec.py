from maestro_gen.portable.common.client_spec import ClientSpec

SETTINGS_FILE = ".github/copilot/settings.json"
_CLAUDE_SETTINGS_FILES = (".claude/settings.json", ".claude/settings.local.json")
HOOK_SETTINGS_FILES = (SETTINGS_FILE, ".github/copilot/settings.local.json", *_CLAUDE_SETTINGS_FILES)
EXAMPLE_IDS = {
    "haiku": "claude-haiku-4.5",
    "sonnet": "claude-sonnet-5",
    "opus": "claude-opus-5",
    "fable": "claude-fable-5",
}


class CopilotSpec(ClientSpec):
    name = "copilot"
    title = "Copilot CLI"
    install_command = "npm install -g @github/copilot"
    minimum_version = "1.0.102"
    headless_command = "copilot"
    home_variable = "COPILOT_HOME"
    example_ids = EXAMPLE_IDS

    config_directory = ".github"
    detection_paths = (".github/copilot", ".github/copilot-instructions.md", ".github/agents", ".github/hooks")
    skills_directory = ".agents/skills"
    hook_file = ".github/hooks/maestro.json"
    hook_events = (
        *("PreToolUse", "PostToolUse", "PostToolUseFailure", "UserPromptSubmit", "SessionStart", "SessionEnd"),
        *("SubagentStop", "PreCompact", "Stop"),
    )
    failed_hook_blocks = True
    settings_files = (SETTINGS_FILE,)
    unmanaged_settings = HOOK_SETTINGS_FILES
    disabling_settings = ((SETTINGS_FILE, "disableAllHooks=true"),)
    setup_step = "In Copilot CLI, trust this directory, or it skips the hooks. Set model.ids.copilot to your models."


SPEC = CopilotSpec()

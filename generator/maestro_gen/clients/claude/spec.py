from maestro_gen.portable.common.client_spec import COMMON_EVENTS, ClientSpec

SUBAGENT_MODEL_VARIABLE = "CLAUDE_CODE_SUBAGENT_MODEL"  # the model of a subagent if no call or file sets one
LOCAL_SETTINGS = ".claude/settings.local.json"
POINTER_FILE = ".claude/rules/agents-md.md"  # imports AGENTS.md, and unlike a CLAUDE.md shadows no other file


class ClaudeSpec(ClientSpec):
    name = "claude"
    title = "Claude Code"
    install_command = "npm install -g @anthropic-ai/claude-code"
    minimum_version = "2.1.251"
    headless_command = "claude"
    home_variable = "CLAUDE_CONFIG_DIR"
    ids_name_tiers = True

    config_directory = ".claude"
    is_default_target = True
    has_managed_hooks = True
    instructions_file = "CLAUDE.md"
    pointer_files = (POINTER_FILE,)
    has_role_format = True
    skills_directory = ".claude/skills"
    rules_directory = ".claude/rules/maestro"
    hook_file = ".claude/settings.json"
    start_directory = "${CLAUDE_PROJECT_DIR:-$PWD}"
    powershell_start_directory = '($env:CLAUDE_PROJECT_DIR,"$(gl)"-ne$null)[0]'
    prefers_git_bash = True
    hook_events = (
        *COMMON_EVENTS,
        *("PostToolUseFailure", "PostToolBatch", "PermissionDenied", "PreSkillShellCommand", "UserPromptExpansion"),
        *("Notification", "MessageDisplay", "StopFailure", "Setup", "PreModelSwitch", "PostModelSwitch"),
        *("TeammateIdle", "TaskCreated", "TaskCompleted", "Elicitation", "ElicitationResult", "InstructionsLoaded"),
        *("ConfigChange", "WorktreeCreate", "WorktreeRemove", "CwdChanged", "FileChanged", "DirectoryAdded"),
    )
    shares_hooks = True  # with Copilot CLI
    has_workflows = True
    can_ask = True
    local_settings_files = (LOCAL_SETTINGS,)
    disabling_settings = ((hook_file, "disableAllHooks=true"), (hook_file, 'env.MAESTRO_EXEMPT_MAIN="1"'))
    ignore_files = (".claude/.gitignore",)


SPEC = ClaudeSpec()

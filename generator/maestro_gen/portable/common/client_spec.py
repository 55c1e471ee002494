"""The attributes of a client that shared code needs."""

from __future__ import annotations

import os
from collections.abc import Mapping

from .system import abspath, expanduser, join

SHARED_INSTRUCTIONS = "AGENTS.md"
USER_GUARD_DIRECTORY = "maestro/guard"  # relative to a client's home or managed directory
COMMON_EVENTS = (
    *("PreToolUse", "PostToolUse", "PermissionRequest", "UserPromptSubmit", "SessionStart", "SessionEnd"),
    *("SubagentStart", "SubagentStop", "PreCompact", "PostCompact", "Stop", "Interrupt"),
)


class ClientSpec:
    """Each client's `spec.py` defines a subclass, and an instance of it named SPEC."""

    name: str  # of its package, its executable and its keys in config.json
    title: str
    install_command: str
    minimum_version: str  # only for a client with hooks
    headless_command: str  # the command that runs a job
    home_variable: str  # the environment variable for its user-level settings directory, or for the parent of that
    home_suffix = ""  # the rest of the path, if `home_variable` names the parent

    @property
    def default_home(self) -> str:
        """The default value of `home_variable`, relative to the user's home directory."""
        return f".{self.name}"

    # Models. Each mapping is keyed by tier.
    has_tiers = True  # if False, it accepts only model ids
    ids_name_tiers = False  # a model id that contains a tier's name belongs to this client
    takes_provider = False  # `delegate.provider` applies to it
    model_id_format = ""  # such as provider/model, if its ids have several parts
    default_ids: Mapping[str, str] = {}  # its built-in aliases; an id such as <name>-3-<alias> ranks as that alias
    example_ids: Mapping[str, str] = {}  # what `init` writes to model.ids, if a tier can't run without an id
    efforts: Mapping[str, str] = {}  # if a tier is a reasoning effort and not a model

    # Project files. maestro generates none for a client without a `config_directory`.
    config_directory = ""  # the client protects it from its agents
    is_default_target = False
    instructions_file = SHARED_INSTRUCTIONS
    pointer_files: tuple[str, ...] = ()  # files whose block may only refer to another file's block
    agent_suffix = ".md"
    agent_tier_key = "model"  # the key that sets the tier in an agent file
    has_role_format = False  # its agent files have the format of maestro's roles
    skills_directory = ""
    rules_directory = ""  # for rule files that it loads by path; if empty, the guard supplies scoped rulings
    allows_json_comments = False
    has_workflows = False
    generated_files: tuple[str, ...] = ()  # owned by maestro, besides the agents, the skills and the guard
    settings_files: tuple[str, ...] = ()  # shared with the user, besides `hook_file`
    local_settings_files: tuple[str, ...] = ()  # shared with the user, and not committed
    disabling_settings: tuple[tuple[str, str], ...] = ()  # a settings file, and a `key=JSON` that weakens the guard
    # Files that maestro does not write, but that can disable the guard. A `**/` prefix marks a file or directory from
    # which the client loads plugins, in any directory that it starts in or below.
    unmanaged_settings: tuple[str, ...] = ()
    cache_paths: tuple[str, ...] = ()  # git-ignored paths that the client creates in a project
    ignore_files: tuple[str, ...] = ()  # the user's ignore files to which maestro adds a line

    # Hooks.
    hook_file = ""  # the file that registers hooks
    plugin_file = ""  # the plugin that runs them, if the client has no native hooks
    has_managed_hooks = False  # it has a `managed.py`
    needs_root = False  # started in a subdirectory, it loads none of the project's hooks
    start_directory = "$PWD"  # the sh expression for where a hook starts to search for the project
    powershell_start_directory = '"$(gl)"'
    windows_command_key = ""  # a hook's key for its Windows command, if `command` must contain only sh
    prefers_git_bash = False  # on Windows it runs hooks in PowerShell only if Git Bash is missing
    hook_events: tuple[str, ...] = ()
    pre_tool_event = "PreToolUse"
    shell_tool = "Bash"  # its `tool_name` in a hook payload
    stop_events: tuple[str, ...] = ("Stop", "SubagentStop")  # the events that can block an agent's stop
    failed_hook_blocks = False  # a hook whose executable is missing blocks the call
    shares_hooks = False  # a client with `failed_hook_blocks` also runs this client's hooks
    can_ask = False  # a hook can make it prompt the user about a call
    setup_step = ""  # what each user must do before the hooks run
    hook_approval_step = ""  # how a user approves a new hook, if approval is tied to the hook's index

    @property
    def detection_paths(self) -> tuple[str, ...]:
        """The paths whose presence shows that a project uses the client."""
        return tuple(path for path in (self.config_directory, self.instructions_file) if path != SHARED_INSTRUCTIONS)

    @property
    def agents_directory(self) -> str:
        return f"{self.config_directory}/agents"

    @property
    def hooks_directory(self) -> str:
        return f"{self.config_directory}/hooks"

    @property
    def guard_directory(self) -> str:
        return f"{self.hooks_directory}/maestro"

    @property
    def generated_directories(self) -> list[str]:
        """The directories that contain generated files, except `skills_directory`."""
        return [path for path in (self.guard_directory, self.agents_directory, self.rules_directory) if path]

    def get_user_path(self, path: str) -> str:
        """The user-level counterpart of `path`, which is in `config_directory`."""
        return abspath(self.get_home() + path.removeprefix(self.config_directory))

    def is_guard_command(self, command: str) -> bool:
        """Whether `command` runs a project, user-level or managed guard."""
        return f"{self.guard_directory}/hook.py" in command or f"{USER_GUARD_DIRECTORY}/hook.py" in command

    def get_home(self) -> str:
        default = expanduser(f"~/{self.default_home}").rstrip("/")
        return join(os.environ.get(self.home_variable) or default) + self.home_suffix

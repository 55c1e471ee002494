"""Render Claude Code's agent files, rule files and settings."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from string import ascii_lowercase, digits

from maestro_gen.compiler.policy.mechanisms import split_command_prefix
from maestro_gen.compiler.policy.model import Policy
from maestro_gen.compiler.targets import client_target, hooks
from maestro_gen.compiler.targets.instructions import format_ruling_prompt
from maestro_gen.compiler.targets.outputs import (
    FileOutput,
    LinesOutput,
    Output,
    PreviousPolicy,
    SettingsEntry,
    SettingsOutput,
    format_generated_notice,
)
from maestro_gen.portable.routing.router import resolve_default_model
from maestro_gen.portable.rules.path_patterns import matches_patterns, split_pattern_segments
from maestro_gen.support.formats.markdown import DISABLE_LINT_COMMENT
from maestro_gen.support.layout import RULINGS_DIRECTORY

from .guard import AFTER_EVENTS, DISPATCH_TOOLS, EDIT_TOOLS, SHELL_TOOLS
from .instructions import locate_block as locate_block
from .spec import LOCAL_SETTINGS, SPEC, SUBAGENT_MODEL_VARIABLE

ADVICE = (
    '**In Claude Code**, call `Agent(subagent_type="<role>", description="T-12 add index")`; a tier goes in '
    "`model`. In a workflow, give every `agent()` call a role as `agentType`, or else a `model`. Start a fresh "
    "agent and don't fork: a fork runs on your model, whatever the call says."
)
HOOKS_NOTE = ""
_UNRESTRICTED_TOOLS = "|".join([*SHELL_TOOLS, "mcp__.*"])
_CHECKED_TOOLS = "|".join([*DISPATCH_TOOLS, "Workflow", "Skill", *EDIT_TOOLS, _UNRESTRICTED_TOOLS])
GUARD_HOOKS = [
    *hooks.build_guard_hooks(SPEC, _CHECKED_TOOLS, dict.fromkeys(AFTER_EVENTS, _UNRESTRICTED_TOOLS)),
    hooks.build_guard_hook(SPEC, "PreToolUse", "Read", "gives the AGENTS.md of the file's directory"),
    # Not UserPromptExpansion, since a version that does not know an event may drop every hook in the file.
    hooks.build_guard_hook(SPEC, "UserPromptSubmit", "", "checks the tier of an agent that a `/skill` forks"),
]
# A deny rule has no exceptions. So where the guard allows a read-only subcommand, such as `git stash list`, the rules
# name the other subcommands.
_MUTATING_SUBCOMMANDS = {
    "git stash": "apply branch clear create drop export import pop push save store",
    "git worktree": "add lock move prune remove repair unlock",
}


def render_outputs(policy: Policy) -> Iterator[Output]:
    rules = policy.rules
    for role in policy.roles:
        model = resolve_default_model(rules, rules.roles[role.name])
        fields = {"name": role.name, "description": role.description, "model": model, **role.extra_fields}
        yield client_target.render_markdown_agent(SPEC, role, fields, role.prompt)
    yield from _render_rule_files(policy)

    commands = policy.compiled["denyCommands"]
    default, *others = _build_entries(rules.default, policy.config.model.main, rules.denied_paths, commands)
    yield SettingsOutput(SPEC.hook_file, [default, *client_target.build_hook_entries(policy, SPEC), *others])

    # Started in a subdirectory, the client skips settings.json but still reads this file at the repository root.
    # A pull does not update it, so it contains only the guard's hooks, which depend on no key but `guard.python`.
    guard_entries = [hook.settings_entry for hook in hooks.add_guard_commands(policy, SPEC, GUARD_HOOKS)]
    yield LinesOutput(SPEC.ignore_files[0], "/settings.local.json")
    yield SettingsOutput(LOCAL_SETTINGS, guard_entries, is_personal=True)


def infer_generated_entries(previous: PreviousPolicy) -> dict[str, list[SettingsEntry]]:
    entries = _build_entries(previous.default, previous.main, previous.deny_paths, previous.deny_commands)
    return {SPEC.hook_file: list(entries)}


def _build_entries(
    default: str, main: str | None, denied_paths: Iterable[str], denied_commands: Iterable[str]
) -> Iterator[SettingsEntry]:
    # The variable stops inheritance in the calls that no hook can evaluate, such as computed ones in workflows.
    yield SettingsEntry("value", ("env", SUBAGENT_MODEL_VARIABLE), default)
    if main:
        yield SettingsEntry("value", ("model",), main)
    path_rules = [_format_rule("Edit", "/" + "/".join(split_pattern_segments(path))) for path in denied_paths]
    for rule in [*build_command_rules(denied_commands), *path_rules]:
        yield SettingsEntry("item", ("permissions", "deny"), rule)


def build_command_rules(denied_commands: Iterable[str]) -> list[str]:
    """The items of `permissions.deny` that refuse `denied_commands`."""
    patterns = []
    for command in denied_commands:
        with suppress(ValueError):  # an unclosed quote in an edited policy.json
            prefix = shlex.join(split_command_prefix(command))
            subcommands = [f"{prefix} {name} *" for name in _MUTATING_SUBCOMMANDS.get(prefix, "").split()]
            patterns += [prefix, f"{prefix} -*", *subcommands] if subcommands else [f"{prefix} *"]
    return [_format_rule("Bash", pattern) for pattern in dict.fromkeys(patterns)]


def _format_rule(tool: str, pattern: str) -> str:
    escaped = pattern.replace("\\", "\\\\").replace("(", "\\(").replace(")", "\\)")
    return f"{tool}({escaped})"


def _render_rule_files(policy: Policy) -> Iterator[FileOutput]:
    """Scoped rulings as rule files, which Claude Code loads once an agent reads or writes a file in their `paths`."""
    for scope in policy.ruling_scopes.values():
        ruling = scope.ruling
        for number, patterns in enumerate(scope.pattern_lists, 1):
            items = "".join(f"  - {json.dumps(glob, ensure_ascii=False)}\n" for glob in translate_patterns(patterns))
            # Any `---` would end the front matter.
            header = f"# {format_generated_notice(RULINGS_DIRECTORY)}\npaths:\n{items}".replace("---", "--\\x2D")
            name = ruling.id if number == 1 else f"{ruling.id}-{number}"
            text = f"---\n{header}---\n{DISABLE_LINT_COMMENT}\n\n{format_ruling_prompt(ruling)}\n"
            yield FileOutput(f"{SPEC.rules_directory}/{name.replace('/', '-')}.md", text.encode(), ruling.path)


def translate_patterns(patterns: list[str]) -> list[str]:
    """Translate gitignore `patterns` to Claude Code's variant of that syntax.

    It drops a final `/**`, after which `db/**` would match `src/db` too, and `!` can't exclude a file from a matching
    directory. So each pattern is anchored and matches the files themselves, and a last `!*/` excludes all directories.
    """
    globs = []
    for pattern in patterns:
        negation = "!" if pattern.startswith("!") else ""
        path = "".join(f"/{_translate_segment(part)}" for part in split_pattern_segments(pattern.removeprefix("!")))
        glob = negation + re.sub(r"(/\*\*)+(?=/|$)", "/**", path)
        globs += [f"{glob}/*"] if glob.endswith("/**") else [glob, f"{glob}/**/*"]
    return [*globs, "!*/"] if any(glob.startswith("!") for glob in globs) else globs


def _translate_segment(segment: str) -> str:
    """Claude Code has no `[!a]`, and parses commas and braces as list syntax, with no way to escape them."""

    def expand_negated_class(match: re.Match[str]) -> str:
        candidates = f"{ascii_lowercase}{digits}_.-"
        return f"[{''.join(char for char in candidates if matches_patterns([f'/x{match[0]}'], f'x{char}'))}]"

    return re.sub(r"\\?[,{}]", "?", re.sub(r"(?<!\\)\[[!^][^\]]+\]", expand_negated_class, segment))

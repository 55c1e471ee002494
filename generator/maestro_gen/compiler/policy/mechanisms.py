"""Interpret a mechanism in a project: its script, client and event or its command, and whether it has any effect."""

import glob
import re
import shlex
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from maestro_gen.compiler.sources.config_validation import InputFault
from maestro_gen.compiler.sources.rulings.model import RulingMechanism
from maestro_gen.portable.common.client_spec import ClientSpec
from maestro_gen.portable.common.text_formats import split_conflict_sides
from maestro_gen.support import client_registry
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.filesystem.operating_system import is_executable_mode
from maestro_gen.support.formats import json_text
from maestro_gen.support.layout import HOOK_COMMAND_SUFFIX
lazy from maestro_gen.portable.rules.denied_commands import find_denied_command
lazy from maestro_gen.portable.shell.steps import parse_steps

# A warning in `regen`, so that an existing project still regenerates, and an error in `check`.
INEFFECTIVE_MECHANISM = "ineffective-mechanism"
_TOOL_NAME = re.compile(
    r"mcp__|[A-Z]\w+\(|(Agent|Bash|Edit|Glob|Grep|MultiEdit|NotebookEdit|Read|Skill|Task|WebFetch|WebSearch|Write)( |$)"
)
_NOT_A_PROGRAM = re.compile(r"[$#%] |(DROP|TRUNCATE|DELETE|ALTER) ")  # a shell prompt, or SQL
# An environment variable, a drive or URL, a regular expression, or a permission rule of Claude Code.
_NOT_A_GLOB = re.compile(r"\$\{?[A-Z_]+\}?/|\w+:/|\^|(Edit|Read|Write)\(")
_TEST_TOKENS = {"t", "test", "tests", "testing", "spec", "specs", "e2e", "cy", "check", "checks", "feature", "features"}
_TEST_SUFFIXES = (".bats", ".d", ".hurl", ".robot", ".rs", ".zig")  # any such file can hold tests
_DOCUMENT_SUFFIXES = (".adoc", ".csv", ".jpg", ".json", ".lock", ".md", ".pdf", ".png", ".rst", ".snap", ".svg", ".txt")


def get_target_path(mechanism: RulingMechanism) -> str:
    return mechanism.target.removeprefix("./").rstrip("/")


def get_target_file(mechanism: RulingMechanism) -> str:
    """Return the target's path without a test selector such as `::test_name`."""
    return get_target_path(mechanism).partition("::")[0]


def find_hook_client(hook: RulingMechanism) -> ClientSpec | None:
    """Find the client whose protected directory contains the script of `hook`."""
    path = get_target_path(hook)
    return next((spec for spec in client_registry.list_targets() if path.startswith(f"{spec.hooks_directory}/")), None)


def find_hook_event(hook: RulingMechanism) -> str | None:
    """Return the event of `hook` in its client's spelling."""
    spec = find_hook_client(hook)
    return next((event for event in spec.hook_events if event.lower() == hook.event.lower()), None) if spec else None


@cache
def split_command_prefix(command: str) -> list[str]:
    """Split the argument of `deny command` into the words that a denied command starts with."""
    tokens = shlex.split(command)
    return tokens[:-1] if tokens[-1:] == ["*"] else tokens


def read_settings_versions(disk: DiskView, path: str) -> list[str]:
    """Return the text at `path`, or both sides of its merge conflict, which the writer resolves or reports."""
    return [text for text in split_conflict_sides(disk.read_text(path) or "") if text.strip()]


def iter_hook_handlers(settings: Any) -> Iterator[tuple[str, dict[str, Any], dict[str, Any]]]:
    """Yield (event, group, handler) for each command hook in a client's settings."""
    events = settings.get("hooks") if isinstance(settings, dict) else None
    for event, groups in events.items() if isinstance(events, dict) else ():
        for group in groups if isinstance(groups, list) else ():
            hooks = group.get("hooks") if isinstance(group, dict) else None
            for handler in hooks if isinstance(hooks, list) else ():
                if isinstance(handler, dict) and isinstance(handler.get("command"), str):
                    yield event, group, handler


def iter_user_hooks(spec: ClientSpec, text: str) -> Iterator[tuple[str, dict[str, Any], dict[str, Any]]]:
    """Like `iter_hook_handlers`, for the `text` of a hook file, and without the hooks that maestro registered."""
    hooks = iter_hook_handlers(json_text.parse_json(spec.hook_file, text, spec.allows_json_comments))
    return (hook for hook in hooks if not hook[2]["command"].endswith(HOOK_COMMAND_SUFFIX))


def runs_script(command: str, path: str) -> bool:
    """Whether `command` names the script at `path`, relative to the project root. The root may be a variable."""
    start = r"""(^|[\s"'=]|(\$\w+|[})"'.])/)"""
    return path in command and bool(re.search(rf"{start}{re.escape(path)}(?![\w./-])", command))


def check_effectiveness(disk: DiskView, mechanism: RulingMechanism, test_commands: Iterable[str]) -> InputFault | None:
    """Check that a valid `mechanism` enforces what it names."""
    target = mechanism.target
    match mechanism.kind:
        case "deny command" if _TOOL_NAME.match(target):
            reason = f"`{target}` names a tool, and `deny command` matches only shell commands"
            fix = "use hook `.claude/hooks/<script>` on PreToolUse `<tool>`, with a script that exits 2"
        case "deny command" if not _is_shell_command(target, disk.root):
            reason = f"`{target}` can't match a shell command"
            fix = "start it with the program's name, as in `npm publish`"
        case "deny path" if _NOT_A_GLOB.match(target):
            reason = f"`{target}` can't match a file"
            fix = "write a pattern from the project's root, such as `vendor/**`"
        case "deny path" if (escaped := escape_literal_brackets(disk.root, target)) != target:
            reason, fix = f"the brackets in `{target}` match any one character between them", f"write `{escaped}`"
        case "test" if not _is_test(disk, get_target_file(mechanism), test_commands):
            reason = f"no test runner would collect {target}"
            fix = "name a test file or an executable script, add the path to orchestrator.testCmd, or use `advisory`"
        case _:
            return None
    return InputFault(INEFFECTIVE_MECHANISM, reason, fix)


def _is_shell_command(text: str, root: str) -> bool:
    return not _NOT_A_PROGRAM.match(text) and bool(find_denied_command([text], parse_steps(text, root)))


def escape_literal_brackets(root: str, pattern: str) -> str:
    """Escape the brackets in `pattern` if they are part of an existing path's name, as in `app/[lang]/**`."""
    prefix = re.match(r"[^\\]*\[[^/\\]*\][^/\\]*", pattern)
    if prefix and "\\" not in pattern and any(glob.iglob(prefix[0].lstrip("/").replace("[", "[[]"), root_dir=root)):
        return re.sub(r"[\[\]]", r"\\\g<0>", prefix[0]) + pattern[prefix.end() :]
    return pattern


def _is_test(disk: DiskView, path: str, test_commands: Iterable[str]) -> bool:
    if any(path in command.replace("./", " ").split() for command in test_commands):
        return True
    if disk.is_directory(path):
        files = (file for file in Path(disk.root, path).rglob("*") if file.is_file())
        return any(_has_test_name(file.relative_to(disk.root).as_posix()) for file in files)
    is_script = is_executable_mode(disk.stat_path(path).mode) and (disk.read_bytes(path) or b"").startswith(b"#!")
    return is_script or path.endswith((".sh", ".bash")) or _has_test_name(path)


def _has_test_name(path: str) -> bool:
    """Whether `path` follows a test runner's naming convention, such as `test_a.py`, `a.spec.ts` or `ATest.java`."""
    path_tokens = {word.lower() for word in re.findall(r"[A-Z]?[a-z0-9]+|[A-Z]+(?![a-z])", path)}
    has_marker = bool(path_tokens & _TEST_TOKENS) or path.endswith(_TEST_SUFFIXES) or ".tftest." in path
    return has_marker and not path.lower().endswith(_DOCUMENT_SUFFIXES)

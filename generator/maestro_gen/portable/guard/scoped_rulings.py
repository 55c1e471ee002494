"""Add each scoped ruling to an agent's context once, when the agent first works on one of that ruling's files."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from itertools import accumulate, islice

from maestro_gen.portable.common.project_paths import ProjectPathResolver
from maestro_gen.portable.common.state_files import (
    append_line,
    build_keyed_path,
    create_state_directory,
    get_state_directory,
    remove_old_files,
)
from maestro_gen.portable.common.system import join, read_json
from maestro_gen.portable.rules.path_patterns import matches_patterns

from .interface import CommandEndEvent, CommandStartEvent, Decision, HookEvent, HookRequest, ReadEvent, WriteEvent

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

SCOPE_INDEX_FILE, RULING_TEXTS_FILE = "scopes.json", "rulings.json"  # in the guard's directory
_MAX_CONTEXT_BYTES = 9000  # Codex truncates the middle of a context above 10,000
_MAX_COMMAND_PATHS = 200
_RETENTION_SECONDS = 7 * 24 * 3600


def find_ruling_keys(index: dict[str, Any], paths: Iterable[str]) -> list[str]:
    """Find the keys of the rulings that apply to any of the project-relative `paths`."""
    matched_keys: set[str] = set()
    for path in paths:
        for component in ("", *path.lower().split("/")):
            for patterns, keys in index.get(component, ()):
                if not matched_keys.issuperset(keys) and matches_patterns(patterns, path):
                    matched_keys.update(keys)
    return sorted(matched_keys)


def collect_new_rulings(request: HookRequest, event: HookEvent | None) -> Decision:
    """Return, as context, the rulings for `event`'s files that the agent has not received yet."""
    resolver = ProjectPathResolver(request.root)
    paths = [relative for path in _list_event_paths(request, event) for relative in resolver.list_relative_paths(path)]
    directory = f"{request.root}/{request.adapter.SPEC.guard_directory}"
    try:
        keys = find_ruling_keys(read_json(f"{directory}/{SCOPE_INDEX_FILE}"), paths) if paths else []
        if not (keys := keys and sorted(set(keys) - read_delivered_keys(request))):
            return Decision()
        texts_by_key = read_json(f"{directory}/{RULING_TEXTS_FILE}")
        texts = [texts_by_key[key] for key in keys]
    except (OSError, ValueError, KeyError):  # as in a merge conflict, which must not disable the other checks
        return Decision(notice="the scoped rulings can't be read; run `maestro regen`.")
    sizes = accumulate(len(text.encode()) + 2 for text in texts)  # each with the blank line that follows it
    count = max(1, sum(size - 2 <= _MAX_CONTEXT_BYTES for size in sizes))
    record_delivered_keys(request, keys[:count])
    heading = "maestro: these rulings apply to files that this call works on."
    if remaining_count := len(texts) - count:
        heading += f" So do {remaining_count} more: read one of those files again to get them, before you go on."
    return Decision(context="\n\n".join([heading, *texts[:count]]))


def _list_event_paths(request: HookRequest, event: HookEvent | None) -> Iterable[str]:
    if isinstance(event, (ReadEvent, WriteEvent)):
        return event.paths
    if isinstance(event, (CommandStartEvent, CommandEndEvent)) and event.command:
        return islice(_iter_command_files(event.command, request.cwd), _MAX_COMMAND_PATHS)
    return ()


def _iter_command_files(command: str, cwd: str) -> Iterator[str]:
    """Yield the existing files that `command` names, and the files that it is known to write."""
    from maestro_gen.portable.shell.steps import parse_steps
    from maestro_gen.portable.shell.words import FilesystemView, expand_words
    from maestro_gen.portable.shell.writes import list_written_paths

    steps, filesystem = parse_steps(command, cwd), FilesystemView()
    for step in steps:
        for word in (*step.words, *step.command.inputs):
            paths = (join(step.cwd, name) for name in expand_words([word], step.shell_cwd, filesystem))
            yield from filter(os.path.isfile, paths)
    yield from list_written_paths(steps, filesystem)


def read_delivered_keys(request: HookRequest) -> set[str]:
    if not os.path.isfile(path := _get_record_path(request)):
        return set()
    with open(path, encoding="utf-8") as file:
        return set(file.read().splitlines())


def record_delivered_keys(request: HookRequest, keys: list[str]) -> None:
    try:
        create_state_directory(request.root, os.path.dirname(path := _get_record_path(request)))
        append_line(path, "\n".join(keys))
    except OSError:  # on a full or read-only disk, the agent receives the texts again
        return


def clear_delivered_keys(request: HookRequest) -> None:
    """Remove the record of the request's agent, and expired records."""
    try:
        if os.path.isdir(directory := os.path.dirname(path := _get_record_path(request))):
            remove_old_files(create_state_directory(request.root, directory), _RETENTION_SECONDS)
            os.unlink(path)
    except OSError:
        return


def _get_record_path(request: HookRequest) -> str:
    """Each agent has a file with one delivered key on each line."""
    return build_keyed_path(f"{get_state_directory(request.root)}/given", request.agent_key.encode())

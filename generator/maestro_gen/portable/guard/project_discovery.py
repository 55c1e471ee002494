"""Find the projects that a request affects, wherever its conversation started."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator

from maestro_gen.portable.common.project_paths import ProjectPathResolver, find_git_directory
from maestro_gen.portable.common.state_files import build_keyed_path, remove_old_files
from maestro_gen.portable.common.system import expanduser, join, read_json, realpath

from .interface import CommandEndEvent, CommandStartEvent, HookRequest, ReadEvent, StopEvent, WriteEvent

MAX_SEARCHED_DIRECTORIES = 20_000
_MAX_DEPTH_OUTSIDE_GIT = 2  # enough for a directory of checkouts


def find_affected_projects(request: HookRequest, state_directory: str) -> list[str]:
    """Return the roots of the projects that must check `request`, whose `root` is the conversation's directory."""
    policy_path = f"{request.adapter.SPEC.guard_directory}/policy.json"
    roots = [*_iter_ancestors_containing([request.root, request.cwd], policy_path)]
    try:
        request = request.adapter.complete_request(request)
        event = request.adapter.parse_event(request)
    except Exception:  # a refusal or a malformed payload, which the nearest project's check raises again and reports
        event = None
    if isinstance(event, (ReadEvent, WriteEvent)):
        return _remove_worktree_copies([*roots, *_iter_ancestors_containing(event.paths, policy_path)])
    if not isinstance(event, (CommandStartEvent, CommandEndEvent, StopEvent)):
        return roots[:1]  # two policies could give one dispatch two tiers
    # A command can change files anywhere, so every nearby project must track it.
    cache_path = build_keyed_path(state_directory, os.fsencode(f"{request.session_id} {request.root}"))
    roots += _find_nearby_projects_cached(request.root, policy_path, cache_path)
    if isinstance(event, CommandStartEvent) and event.command:
        from maestro_gen.portable.shell.writes import find_written_paths

        roots += _iter_ancestors_containing(find_written_paths(event.command, request.cwd), policy_path)
    return _remove_worktree_copies(roots)


def find_nearby_projects(start: str, policy_path: str) -> list[str]:
    """Find the directories that have `policy_path`, in the repository that contains `start`, or else just below it."""
    home = realpath(expanduser("~"))
    if start == home:
        return []  # too large, and macOS prompts the user before a program lists Documents
    candidates = _iter_ancestors_containing([start], ".git")
    work_tree = next((directory for directory in candidates if directory != home and find_git_directory(directory)), "")
    queue = [(work_tree or start, 0)]
    for directory, depth in queue:
        if len(queue) < MAX_SEARCHED_DIRECTORIES and (work_tree or depth < _MAX_DEPTH_OUTSIDE_GIT):
            queue += [(path, depth + 1) for path in _list_subdirectories(directory)]
    return [directory for directory, _ in queue if os.path.exists(f"{directory}/{policy_path}")]


def _list_subdirectories(directory: str) -> list[str]:
    try:
        entries = [entry for entry in os.scandir(directory) if entry.is_dir(follow_symlinks=False)]
    except OSError:
        return []
    return sorted(join(entry.path) for entry in entries if entry.name[0] != "." and entry.name != "node_modules")


def _find_nearby_projects_cached(start: str, policy_path: str, cache_path: str) -> list[str]:
    try:
        return [root for root in read_json(cache_path) if os.path.exists(f"{root}/{policy_path}")]
    except (OSError, ValueError):
        roots = find_nearby_projects(start, policy_path)
    try:
        with open(cache_path, "w") as file:
            json.dump(roots, file)
        remove_old_files(os.path.dirname(cache_path))
    except OSError:  # on a full or read-only disk, the next request searches again
        pass
    return roots


def _iter_ancestors_containing(paths: Iterable[str], relative_path: str) -> Iterator[str]:
    """Yield each directory at or above `paths` in which `relative_path` exists, the nearest first."""
    visited = set()
    for path in paths:
        for directory in (realpath(path), realpath(os.path.dirname(path))):  # a link's target, then its own location
            while directory not in visited:
                visited.add(directory)
                if os.path.exists(f"{directory}/{relative_path}"):
                    yield directory
                directory = os.path.dirname(directory)


def _remove_worktree_copies(roots: list[str]) -> list[str]:
    """A project's guard also checks its copies in git worktrees, so those are not separate projects."""
    resolvers: dict[str, ProjectPathResolver] = {}
    for root in roots:
        if root not in resolvers and not any(each.get_relative_path(root) == "." for each in resolvers.values()):
            resolvers[root] = ProjectPathResolver(root)
    return list(resolvers)

"""Determine which directories belong to a project: its root, subdirectories and worktrees, even deleted ones."""

import os
import re
from functools import lru_cache

from maestro_gen.portable.common.project_paths import ProjectPathResolver
from maestro_gen.portable.common.system import join, realpath
from maestro_gen.support import client_registry
from maestro_gen.support.git import try_git
from maestro_gen.support.layout import CONFIG_PATH, LOCAL_DIRECTORY

from .git_log import find_linked_worktrees

_WORKTREE_PARENTS = [LOCAL_DIRECTORY, *(spec.config_directory for spec in client_registry.list_targets())]
_WORKTREE_SEGMENT = re.compile(rf"/(?:{'|'.join(map(re.escape, _WORKTREE_PARENTS))})/worktrees/[^/]+")


class ProjectScope:
    """`checkouts` has the project's root in each worktree. `linked_heads` maps the linked ones to their HEADs."""

    def __init__(self, root: str) -> None:
        self.root, self._resolver = root, ProjectPathResolver(root)
        # The project may be a subdirectory of its repository, and a worktree contains the whole repository.
        self._prefix = ("/" + (try_git(root, "rev-parse", "--show-prefix") or "")).rstrip("/")
        worktrees = re.findall("(?m)^worktree (.*)", try_git(root, "worktree", "list", "--porcelain") or "")
        self.checkouts = list(dict.fromkeys([root, *(realpath(worktree + self._prefix) for worktree in worktrees)]))
        self.linked_heads = {realpath(path + self._prefix): head for path, head in find_linked_worktrees(root).items()}
        self.main_checkout = next((checkout for checkout in self.checkouts if checkout not in self.linked_heads), root)
        self._deleted_worktrees = [worktree + "/" for worktree in worktrees if not os.path.isdir(worktree)]
        self.contains_directory = lru_cache(1 << 12)(self._contains_directory)
        self._resolve_cached = lru_cache(1 << 12)(self._resolve_path)

    def list_relative_paths(self, path: str) -> list[str]:
        """The forms of `path` relative to the project's root. Resolution is slow, so it is cached per directory."""
        directory, name = os.path.split(path)
        if name in ("", ".", "..") or os.path.islink(path) or not (parents := self._resolve_cached(directory)):
            return self._resolve_cached(path)
        return [name if parent == "." else f"{parent}/{name}" for parent in parents]

    def _contains_directory(self, directory: str) -> bool:
        """Whether an agent that started in `directory` worked on this project, and not on a nested one."""
        if not (relative_paths := self._resolve_cached(directory)):
            return False
        parts = relative_paths[0].split("/") if relative_paths[0] != "." else []
        configs = [os.path.join(*parts[: index + 1], CONFIG_PATH) for index in range(len(parts))]
        return not any(os.path.lexists(os.path.join(root, config)) for root in self.checkouts for config in configs)

    def _resolve_path(self, path: str) -> list[str]:
        """Resolve `path` as if it were in the checkout from which its worktree, which may be deleted, was created."""
        path = join(path)
        while match := _WORKTREE_SEGMENT.search(path):
            path = path[: match.start()].removesuffix(self._prefix) + path[match.end() :]
        if worktree := next(filter((path + "/").startswith, self._deleted_worktrees), None):
            path = self.root.removesuffix(self._prefix) + path[len(worktree) - 1 :]
        try:
            return self._resolver.list_relative_paths(path) if os.path.isabs(path) else []
        except ValueError, OSError:  # the name is invalid, or access is denied
            return []

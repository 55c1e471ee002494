"""Make paths project-relative, through `..`, symbolic links and git worktrees, without running git."""

from __future__ import annotations

import os

from .system import fold_case, join, normpath, realpath


def find_git_directory(work_tree: str) -> str | None:
    """Return None unless `work_tree` is the root of one. An empty .git, which a sandbox may create, is ignored."""
    directory = f"{work_tree}/.git"
    if os.path.isfile(directory):  # in a linked worktree or a submodule, this file has the directory's path
        with open(directory, "rb", buffering=0) as file:
            directory = join(work_tree, os.fsdecode(file.read().partition(b":")[2].strip()))
    return directory if os.path.exists(f"{directory}/HEAD") else None


class ProjectPathResolver:
    """Except in `list_relative_paths`, `path` must have its symbolic links resolved."""

    def __init__(self, root: str) -> None:
        self.root = realpath(root)
        self._repositories: dict[str, tuple[str, str] | None] = {}

    def list_relative_paths(self, path: str) -> list[str]:
        """List the project-relative forms of the absolute `path`: with its symbolic links resolved, and as written."""
        directory, name = os.path.split(path := join(path))
        forms = dict.fromkeys((realpath(path), normpath(join(realpath(directory), name))))
        if ".." not in path.split("/"):
            forms[normpath(path)] = None
        return list(dict.fromkeys(filter(None, map(self.get_relative_path, forms))))

    def find_project_root(self, path: str) -> str:
        """Return the project's root in the worktree that contains `path`, or `self.root` outside its repository."""
        own, other = self._find_repository(self.root), self._find_repository(path)
        if own and other and fold_case(other[1]) == fold_case(own[1]):
            return other[0] + self.root[len(own[0]) :]
        return self.root

    def find_work_tree(self, path: str) -> str | None:
        """Return the root of the git work tree or submodule that contains `path`."""
        return (self._find_repository(path) or (None,))[0]

    def get_relative_path(self, path: str) -> str | None:
        """Return `path` relative to the project's root in any worktree, or None if it is outside the project."""
        root = self.find_project_root(path).rstrip("/")
        if not fold_case(f"{path}/").startswith(fold_case(f"{root}/")):
            return None
        components = [name for name in path.split("/")[root.count("/") + 1 :] if name]
        # A client's worktree, such as .claude/worktrees/<name>, that is no longer registered with git.
        if len(components) > 1 and fold_case(components[1]) == "worktrees" and components[0].startswith("."):
            components = components[3:]
        return "/".join(components) or "."

    def _find_repository(self, path: str) -> tuple[str, str] | None:
        """Return the root of the work tree that contains `path`, and the git directory that its worktrees share."""
        visited = []
        while path not in self._repositories:
            visited.append(path)
            common_directory = _find_common_git_directory(path)
            if common_directory or path == os.path.dirname(path):
                self._repositories[path] = (path, common_directory) if common_directory else None
            else:
                path = os.path.dirname(path)
        self._repositories.update(dict.fromkeys(visited, self._repositories[path]))
        return self._repositories[path]


def _find_common_git_directory(work_tree: str) -> str | None:
    if not (directory := find_git_directory(work_tree)):
        return None
    parent = os.path.dirname(directory := realpath(directory))
    return os.path.dirname(parent) if os.path.basename(parent) == "worktrees" else directory

"""List a project's files, and match patterns against them quickly enough for a large repository."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cache, cached_property

from maestro_gen.portable.common.system import join
from maestro_gen.portable.rules.path_patterns import matches_patterns
from maestro_gen.support import client_registry
from maestro_gen.support.git import query_index

_WILDCARDS = re.compile(r"\\.|\[.*\]|[*?/]")


class FileListing:
    """An index of paths that are relative to the project's root."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.paths_by_directory: dict[str, list[str]] = {}  # direct children only; the root is ""
        self._paths_by_name: dict[str, list[str]] = {}
        for path in paths:
            directory, _, name = path.rpartition("/")
            self.paths_by_directory.setdefault(directory, []).append(path)
            self._paths_by_name.setdefault(name, []).append(path)
        self._lowercase_directories = [(directory, directory.lower()) for directory in self.paths_by_directory]
        self._lowercase_names = [(name, name.lower()) for name in self._paths_by_name]
        self._joined_names = "/".join(self._paths_by_name).lower()
        self._match_pattern = cache(lambda pattern: set(self._search_pattern(pattern)))

    def __len__(self) -> int:
        return sum(map(len, self.paths_by_directory.values()))

    @cached_property
    def is_new_project(self) -> bool:
        """Whether there are only a README and the like, and the files of maestro and the clients."""
        specs = client_registry.list_targets()
        paths = (path for spec in specs for path in (*spec.detection_paths, spec.skills_directory.partition("/")[0]))
        prefixes = tuple(f"{path}/" for path in ("maestro", *paths))
        top_level_files = self.paths_by_directory.get("", ())
        return all(f"{directory}/".startswith(prefixes) for directory in self.paths_by_directory if directory) and all(
            name.startswith((".", "LICENSE", "README")) or name.endswith(".md") for name in top_level_files
        )

    def find_matches(self, patterns: Iterable[str]) -> set[str]:
        """Return the paths for which `matches_patterns` is true."""
        paths: set[str] = set()
        for pattern in patterns:
            if pattern.startswith("!"):
                paths -= self._match_pattern(pattern[1:])
            else:
                paths |= self._match_pattern(pattern)
        return paths

    def _search_pattern(self, pattern: str) -> Iterator[str]:
        """Matching every path is slow, so match whole directories, then the names that contain a required literal."""
        is_directory_pattern = pattern.endswith(("/", "/**"))
        literal = _find_longest_literal(pattern)
        for directory in [directory for directory, lowercase in self._lowercase_directories if literal in lowercase]:
            paths = self.paths_by_directory[directory]
            if (sample := paths[0] if is_directory_pattern else directory) and matches_patterns([pattern], sample):
                yield from paths
        literal = _find_longest_literal(pattern.rpartition("/")[2])
        if not is_directory_pattern and literal in self._joined_names:
            for name in [name for name, lowercase in self._lowercase_names if literal in lowercase]:
                yield from (path for path in self._paths_by_name[name] if matches_patterns([pattern], path))


def _find_longest_literal(pattern: str) -> str:
    """Return a lowercase substring of every path that matches `pattern`."""
    return str(max((literal for literal in _WILDCARDS.split(pattern.lower()) if literal != "."), key=len, default=""))


def list_tracked_files(root: str) -> FileListing:
    """The listing is empty outside a repository."""
    return FileListing(query_index(root, "ls-files", "-z", "--deduplicate").split("\0")[:-1])


def list_all_files(root: str) -> FileListing:
    """Skips .git and installed dependencies."""
    paths = []
    for directory, subdirectories, names in os.walk(root):
        if "pyvenv.cfg" in names and directory != root:
            subdirectories.clear()
            continue
        subdirectories[:] = sorted(set(subdirectories) - {".git", "node_modules"})
        paths += [join(directory, name)[len(root) + 1 :] for name in sorted(names)]
    return FileListing(paths)

"""Scan a repository for `init`: the patterns of each area, the test command and the clients in use."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from pathlib import Path
from posixpath import basename, dirname

from msgspec.structs import replace

from maestro_gen.support.client_registry import list_targets
from maestro_gen.support.filesystem import listing

from . import detection_rules as rules
from .detection_rules import AreaRule

_MAX_EXACT_PATTERNS = 3  # more paths than this with the same name are generalized to one pattern
_MAX_SCRIPTS_PER_PAGE = 10  # in a frontend
_FRONTEND_RULE = next(rule for rule in rules.AREA_RULES if rule.name == "frontend")
_WORD = re.compile(r"OAuth|PayPal|[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_AUXILIARY_NAME = re.compile(rules.AUXILIARY_DIRECTORY, re.IGNORECASE)
_TEST_FILE = re.compile(r"[._-](test|spec|stories|mock)s?\.|Tests?\.")

type _PatternGroups = dict[str, list[str]]  # a general pattern -> the exact patterns that it would replace


class RepositoryScan:
    def __init__(self, root: str, files: listing.FileListing) -> None:
        self.root, self.files, self._paths = root, files, files.paths_by_directory
        self._patterns_by_area: dict[str, list[str]] = {}

    @cached_property
    def _source_directories(self) -> list[str]:
        """The directories that are neither auxiliary nor for agents' files."""
        client_paths = (path for spec in list_targets() for path in (spec.config_directory, spec.skills_directory))
        prefixes = tuple(f"{path}/" for path in ("maestro", *client_paths))
        paths = (path for path in self._paths if not _find_auxiliary_ancestor(path) and _is_valid_in_pattern(path))
        return [path for path in paths if not f"{path}/".startswith(prefixes)]

    def find_area_patterns(self, area: str) -> list[str]:
        """Detect the patterns of `area`. Unless it is a rule's own name, the name is searched for as a keyword too."""
        if self.files.is_new_project:
            return []
        if area not in self._patterns_by_area:
            key = area.lower()
            rule = next((r for r in rules.AREA_RULES if key in (r.name, *r.aliases.split())), AreaRule("", floor="any"))
            rule = rule if rule.name == key else replace(rule, keywords=key.replace(" ", "-"))
            self._patterns_by_area[area] = self._apply_rule(rule)
        return self._patterns_by_area[area]

    def _apply_rule(self, rule: AreaRule) -> list[str]:
        candidates = [*self._match_markers(rule), *rule.patterns.split()]
        candidates += *self._match_keywords(rule), *self._match_extensions(rule)
        patterns: list[str] = []
        covered: set[str] = set()
        for pattern in sorted(candidates, key=lambda pattern: (not pattern.endswith("/**"), pattern.count("/"))):
            new_paths = self.files.find_matches([pattern]) - covered
            if any(rule.name == "docs" or not _find_auxiliary_ancestor(dirname(path)) for path in new_paths):
                patterns.append(pattern)
                covered |= new_paths
        return patterns + (self._build_exclusions(covered) if rule.floor else [])

    def _build_exclusions(self, covered: set[str]) -> list[str]:
        """Build negated patterns for the auxiliary directories in `covered`, which exclude no other file of it."""
        ancestors = {path: _find_auxiliary_ancestor(dirname(path)) for path in covered}
        source_paths = {path for path, ancestor in ancestors.items() if not ancestor}
        groups = _group_directories(filter(_is_valid_in_pattern, sorted({*ancestors.values()} - {""})))
        too_broad = {pattern for pattern in groups if source_paths & self.files.find_matches([pattern])}
        return [f"!{item}" for p in _generalize_patterns(groups) for item in (groups[p] if p in too_broad else [p])]

    def _match_markers(self, rule: AreaRule) -> list[str]:
        directories = set(map(dirname, self.files.find_matches(rule.markers.split())))
        marked = [directory for directory in self._source_directories if directory and directory in directories]
        child_counts = Counter(map(dirname, marked))
        parents = [parent for parent, count in child_counts.items() if parent and count > _MAX_EXACT_PATTERNS]
        return [f"{_escape_glob(directory)}/**" for directory in (*parents, *marked)]

    def _match_keywords(self, rule: AreaRule) -> Iterator[str]:
        if not (keywords := set(rule.keywords.split())):
            return
        prefilter = re.compile("|".join(map(re.escape, keywords)), re.IGNORECASE)
        directories, file_groups = [], defaultdict(list)
        for directory in self._source_directories:
            names = directory.split("/") if prefilter.search(directory) else []
            if depth := next((index for index, name in enumerate(names, 1) if keywords & _split_words(name)), 0):
                directories.append("/".join(names[:depth]))
                continue
            offset = len(directory) + bool(directory)
            for path in [path for path in self._paths[directory] if prefilter.match(path, offset)]:
                if _is_valid_in_pattern(path) and (pattern := _build_file_pattern(path[offset:], keywords)):
                    file_groups[pattern].append(_escape_glob(path) if directory else f"/{_escape_glob(path)}")
        yield from _generalize_patterns(_group_directories(dict.fromkeys(directories)))
        yield from _generalize_patterns(file_groups)

    def _match_extensions(self, rule: AreaRule) -> list[str]:
        if not (extensions := set(rule.extensions.split())):
            return []
        frontends = {package for package, (_, globs) in self._frontend_layouts.items() if globs == ["**"]}
        without_scripts = extensions - set(rules.SCRIPT_EXTENSIONS.split())
        packages = self._group_by_package(lambda package: without_scripts if package in frontends else extensions)
        root_extensions = sorted(self._extensions_by_directory[""] & extensions) if packages.pop("", None) else []
        layouts = [
            self._frontend_layouts[package] if rule is _FRONTEND_RULE else (os.path.commonpath(directories), ["**"])
            for package, directories in packages.items()
        ]
        groups = defaultdict(list)
        for directory, globs in sorted(layouts):
            prefix = _escape_glob(directory)
            for glob in globs:
                groups[f"{prefix.partition('/')[0]}/{glob}"].append(f"{prefix}/{glob}")
        return _generalize_patterns(groups, max_exact=8) or [f"/*.{extension}" for extension in root_extensions]

    def _group_by_package(self, get_extensions: Callable[[str], set[str]]) -> dict[str, list[str]]:
        """Map each package to its directories that contain a file with one of `get_extensions(package)`."""
        packages = defaultdict(list)
        for directory, extensions in self._extensions_by_directory.items():
            if extensions & get_extensions(_get_package(directory)):
                packages[_get_package(directory)].append(directory)
        return packages

    @cached_property
    def _frontend_layouts(self) -> dict[str, tuple[str, list[str]]]:
        """For each package with pages: their common directory, and globs for all of it or, in a server, the pages."""
        page_extensions = set(_FRONTEND_RULE.extensions.split())
        kinds = page_extensions, rules.SCRIPT_EXTENSIONS.split(), rules.CODE_EXTENSIONS.split()
        source_extensions, layouts = page_extensions.union(*kinds), {}
        source_directories = self._group_by_package(lambda _: source_extensions)
        for package, directories in self._group_by_package(lambda _: page_extensions).items():
            common = os.path.commonpath(directories)
            nested = (path for path in source_directories[package] if f"{path}/".startswith(f"{common}/"))
            counts = Counter(path.rpartition(".")[2] for directory in nested for path in self._paths[directory])
            page_count, script_count, code_count = (sum(counts[extension] for extension in kind) for kind in kinds)
            is_frontend = page_count > code_count - script_count and page_count * _MAX_SCRIPTS_PER_PAGE >= script_count
            page_globs = [f"**/*.{extension}" for extension in sorted(page_extensions & counts.keys())]
            layouts[package] = common, ["**"] if is_frontend else page_globs
        return layouts

    @cached_property
    def _extensions_by_directory(self) -> dict[str, set[str]]:
        directories = (directory for directory in self._source_directories if not directory.startswith("."))
        return {directory: {path.rpartition(".")[2] for path in self._paths[directory]} for directory in directories}

    def detect_test_command(self, area: str) -> str:
        """Return the test command of `area`, or "" if none is known. The frontend prefers package.json's."""
        commands = self._test_commands
        if area.lower() in ("infra", "docs") or not commands:
            return ""
        command = commands[-1] if area.lower() == "frontend" and commands[-1].startswith("npm") else commands[0]
        for lockfile, program, launcher in rules.LAUNCHERS:
            if command.split()[0] == program and lockfile in self._paths.get("", ()):
                return launcher + command.removeprefix(program)
        return command

    @cached_property
    def _test_commands(self) -> list[str]:
        candidates = listing.FileListing([*self._paths.get("", ()), *self._paths.get("bin", ())])
        return [
            command
            for pattern, regex, command in rules.TEST_COMMANDS
            for file in (Path(self.root, path) for path in candidates.find_matches([pattern]))
            if file.is_file() and re.search(regex, file.read_text("utf-8-sig", "replace"))
        ]

    def detect_clients(self) -> list[str]:
        """List the clients that have files here. Many tools read AGENTS.md, so it adds a client but excludes none."""
        specs, names = list_targets(), set() if self.files.is_new_project else set(os.listdir(self.root))
        detected = [s for s in specs if names and any(os.path.lexists(f"{self.root}/{p}") for p in s.detection_paths)]
        has_default = any(spec.is_default_target for spec in detected)
        implied = [s for s in specs if s.is_default_target and (not has_default or s.instructions_file in names)]
        return [spec.name for spec in specs if spec in detected or spec in implied]


def scan_repository(root: str) -> RepositoryScan:
    """Scan the tracked files or, if there are none yet, all files."""
    files = listing.list_tracked_files(root)
    return RepositoryScan(root, listing.list_all_files(root) if files.is_new_project else files)


@cache
def _find_auxiliary_ancestor(directory: str) -> str:
    """Return the outermost part of `directory` that holds tests, examples, docs or vendored code, or ""."""
    if not directory:
        return ""
    is_auxiliary = _AUXILIARY_NAME.fullmatch(basename(directory)) and not re.search(rules.NEVER_AUXILIARY, directory)
    return _find_auxiliary_ancestor(dirname(directory)) or (directory if is_auxiliary else "")


@cache
def _get_package(directory: str) -> str:
    names = directory.split("/")
    is_dotnet_project = names[0] == "src" and names[-1] != "src" and names[1][0].isupper()  # such as src/Shop.Api
    return "/".join(names[: 2 if is_dotnet_project or names[0] in rules.WORKSPACE_DIRECTORIES.split() else 1])


def _split_words(name: str) -> set[str]:
    """Return `name` and each of its words, in lower case."""
    return {word.lower() for word in (name, *_WORD.findall(name))}


def _build_file_pattern(name: str, keywords: set[str]) -> str | None:
    """For a source file that starts with a keyword, build a pattern that matches auth_views.py but not author.py."""
    word, extension = _WORD.match(name), name.rpartition(".")[2]
    is_source = extension in rules.CODE_EXTENSIONS.split() and not _TEST_FILE.search(name)
    if not word or word[0].lower() not in keywords or not is_source:
        return None
    if name == f"{word[0]}.{extension}":
        return name
    separator = name[word.end()]
    return f"{word[0]}{'[A-Z]' if separator.isupper() else _escape_glob(separator)}*.{extension}"


def _group_directories(directories: Iterable[str]) -> _PatternGroups:
    groups = defaultdict(list)
    for directory in map(_escape_glob, directories):
        groups[f"**/{basename(directory)}/**"].append(f"{directory}/**")
    return groups


def _generalize_patterns(groups: _PatternGroups, max_exact: int = _MAX_EXACT_PATTERNS) -> list[str]:
    """Replace each group larger than `max_exact` by its general pattern."""
    if sum(map(len, groups.values())) > 4 * max_exact:  # every agent reads a floor's patterns, so keep the list short
        max_exact = 1
    return [item for general, exact in groups.items() for item in (exact if len(exact) <= max_exact else [general])]


def _escape_glob(path: str) -> str:
    return re.sub(r"([*?\[]|^[!#])", r"\\\1", path)


def _is_valid_in_pattern(path: str) -> bool:
    return path.isprintable() and "\\" not in path and path == path.strip()

"""Find the guarded files that have changed since the last scan, at the cost of one `lstat` each.

A file's change time can't be set back, and a directory's changes when an entry is added or removed. For each worktree,
the state directory has the full index, and two summaries of it that are cheap to compare with the disk.
"""

from __future__ import annotations

import json
import os
import re
from binascii import crc32
from collections.abc import Iterator

from maestro_gen.portable.common.policy_rules import PolicyRules
from maestro_gen.portable.common.system import fold_case, get_change_time, sum_change_times
from maestro_gen.portable.rules.path_patterns import DirectoryMatcher, find_denying_pattern
from maestro_gen.portable.rules.write_access import CONFIG_PATH, PAGE_DIRECTORIES, is_plugin_file, is_settings_file

from .git import filter_ignored_names
from .state import DAY, FileChange, GuardState

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MAX_FULL_SUMMARY_PATHS = 500  # up to this count, the summary "holders" has every path too
_MAX_READ_BYTES = 8 << 20  # of one file; beyond this, its size and time replace the rest of its content
_DISABLING_SETTINGS = (b'"disableAllHooks":true', b'"MAESTRO_', b"hooks=false")  # each disables part of the guard
_PLUGIN_LIST = rb'"plugins?":\[((?:\[[^]]*\]|[^]])*)'  # an item is a name, or a list of a name and its options
_NEVER_WATCHED = (".git", "__pycache__", ".DS_Store")
# The swap, lock and backup files of Vim, Emacs, Kate, gedit and the JetBrains IDEs.
_EDITOR_FILE = r"\..+\.(sw[a-px]|kate-swp)|4913|.+~|\.#.+|#.+#|\.goutputstream-\w+|.+___jb_(tmp|old)___"


def _list_watched_patterns(rules: PolicyRules) -> list[str]:
    floored = [pattern for area in rules.floors for pattern in rules.paths.get(area, ()) if pattern[0] != "!"]
    # Plugins are watched only at the root, since watching every directory would slow each call.
    protected_paths = [path.removeprefix("**/") for kind in rules.protected.values() for path in kind]
    return [*floored, *rules.denied_paths, *(f"/{path}" for path in (CONFIG_PATH, *PAGE_DIRECTORIES, *protected_paths))]


def compute_checksum(rules: PolicyRules, root: str, name: str) -> int | None:
    """Return None if `name` is missing. For a settings file, return a score that falls when the guard is weakened."""
    path = f"{root}/{name}"
    is_registration = is_settings_file(rules, name)
    try:
        if os.path.islink(path) and not is_registration:
            return crc32(os.fsencode(os.readlink(path)))
        if not os.path.isfile(path):
            return None
        with open(path, "rb") as file:
            stat = os.fstat(file.fileno())
            data = file.read(min(stat.st_size, _MAX_READ_BYTES))  # `read` allocates the whole size that it is given
    except OSError:
        return None
    if is_registration or name == CONFIG_PATH or name.startswith(PAGE_DIRECTORIES) or is_plugin_file(rules, name):
        data = b"".join(data.split())  # a formatter does not change the policy
    if is_registration:  # clients write unrelated settings there themselves
        weakening = 1000 * sum(map(data.count, _DISABLING_SETTINGS)) + sum(map(len, re.findall(_PLUGIN_LIST, data)))
        return data.count(b"maestro/hook.py") - weakening
    remainder = (stat.st_size, stat.st_mtime_ns) if stat.st_size > _MAX_READ_BYTES else ()
    return crc32(repr((stat.st_mode & 0o100, remainder)).encode(), crc32(data))


class GuardedFileIndex:
    """Paths are relative to `root`, whose own path is "."."""

    def __init__(self, root: str, rules: PolicyRules, saved: dict[str, Any]) -> None:
        self.root, self.rules = root, rules
        self.patterns: list[str] = saved.get("patterns", [])
        self.build_time: int = saved.get("built", 0)
        self.directories: dict[str, int] = saved.get("folders", {})  # the time of each that may contain guarded files
        self.files: dict[str, tuple[int, int | None]] = saved.get("files", {})  # the time and checksum of each
        self.ignored: set[str] = set(saved.get("ignored", ()))

    def to_json(self) -> dict[str, Any]:
        fields = {"patterns": self.patterns, "built": self.build_time, "folders": self.directories}
        return {**fields, "files": self.files, "ignored": sorted(self.ignored)}

    def list_ancestor_directories(self) -> list[str]:
        """List the directories that have a guarded file at any depth."""
        ancestors = {"."}
        for directory in {name.rpartition("/")[0] for name in self.files}:
            while directory in self.directories and directory not in ancestors:
                ancestors.add(directory)
                directory = directory.rpartition("/")[0]
        return list(ancestors)

    def rebuild_index(self, patterns: list[str], now: int) -> None:
        old_files, self.files, self.directories, self.ignored = self.files, {}, {}, set()
        self.patterns, self.build_time = patterns, now
        for name in self._find_new_files(["."]):
            time = _read_change_time(f"{self.root}/{name}")
            is_same = name in old_files and old_files[name][0] == time
            self.files[name] = old_files[name] if is_same else (time, compute_checksum(self.rules, self.root, name))

    def refresh_index(self) -> Iterator[tuple[str, int, int | None, int | None]]:
        """Yield the name, change time, old checksum and new checksum of each file whose content has changed."""
        times = {directory: _read_change_time(f"{self.root}/{directory}") for directory in self.directories}
        changed = [directory for directory, time in times.items() if time not in (0, self.directories[directory])]
        self.directories = {directory: time for directory, time in times.items() if time}
        for name in [*self.files, *self._find_new_files(changed)]:
            old_time, before = self.files.get(name, (0, None))
            if (time := _read_change_time(f"{self.root}/{name}")) != old_time:
                after = compute_checksum(self.rules, self.root, name)
                self.files[name] = time, after
                if not time:
                    del self.files[name]
                if before != after:
                    yield name, self._estimate_change_time(name, time), before, after

    def _estimate_change_time(self, name: str, time: int) -> int:
        """A deleted file gets its nearest directory's time, and a file in a moved directory the time of the move."""
        while name:
            name = name.rpartition("/")[0]
            if os.path.isdir(directory := f"{self.root}/{name}"):
                directory_time = get_change_time(directory)
                if not time or (name and directory_time > os.lstat(directory).st_mtime_ns):
                    time = max(time, directory_time)
        return time

    def _find_new_files(self, directories: list[str]) -> list[str]:
        """Search `directories` and their new subdirectories for guarded files that the index lacks."""
        names: list[str] = []
        matchers = {".": DirectoryMatcher.for_root(self.patterns)}
        while directories:
            entries = [entry for directory in directories for entry in self._list_new_entries(directory, matchers)]
            ignored = filter_ignored_names(self.root, entries)  # assumed to be a tool's output
            self.ignored.update(name for name in ignored if not _is_always_watched(self.rules, name))
            entries = [entry for entry in entries if entry not in self.ignored]
            names += [entry for entry in entries if not entry.endswith("/")]
            directories = [entry[:-1] for entry in entries if entry.endswith("/")]
        return names

    def _list_new_entries(self, directory: str, matchers: dict[str, DirectoryMatcher]) -> Iterator[str]:
        """Yield the unindexed entries of `directory` that may be guarded. A directory's name ends in a slash."""
        prefix = "" if directory == "." else f"{directory}/"
        matcher = _get_matcher(matchers, directory)
        try:
            self.directories[directory] = get_change_time(f"{self.root}/{directory}")
            entries = list(os.scandir(f"{self.root}/{directory}"))
        except OSError:
            return
        for entry in entries:
            name = prefix + entry.name
            if entry.name in _NEVER_WATCHED:
                continue
            if entry.is_dir(follow_symlinks=False):
                is_new = name not in self.directories and f"{name}/" not in self.ignored
                if is_new and not _is_worktree_container(name) and _get_matcher(matchers, name).suffixes:
                    yield f"{name}/"
            elif matcher.matches_file(entry.name) and name not in self.files and name not in self.ignored:
                is_editor_file = re.fullmatch(_EDITOR_FILE, entry.name) and not _is_plugin_code(self.rules, name)
                if not is_editor_file:
                    yield name


def _is_always_watched(rules: PolicyRules, name: str) -> bool:
    """Check whether a ruling denies the file `name`, or a client loads it even if git ignores it."""
    if name.rstrip("/") in (*rules.protected.get("registrations", ()), *rules.plugin_paths):
        return True
    return _is_plugin_code(rules, name) or (not name.endswith("/") and bool(find_denying_pattern(rules, name)))


def _is_plugin_code(rules: PolicyRules, name: str) -> bool:
    return name.endswith((".js", ".ts")) and is_plugin_file(rules, name)


def _get_matcher(matchers: dict[str, DirectoryMatcher], directory: str) -> DirectoryMatcher:
    """Look `directory` up in `matchers`, or derive its matcher from its parent's."""
    if directory not in matchers:
        parent, _, name = directory.rpartition("/")
        matchers[directory] = _get_matcher(matchers, parent or ".").enter_directory(name)
    return matchers[directory]


def _is_worktree_container(directory: str) -> bool:
    """maestro and the clients keep worktrees inside the project. Each has an index of its own."""
    return directory == "maestro/.local" or (directory.startswith(".") and directory.partition("/")[2] == "worktrees")


def _read_change_time(path: str) -> int:
    """Return 0 if `path` is missing."""
    try:
        return get_change_time(path)
    except OSError:
        return 0


def _get_index_stem(state: GuardState, root: str) -> str:
    """Return the name, without an extension, of the index files of the worktree at `root`."""
    return "main" if root == state.root else f"copy-{int.from_bytes(os.fsencode(root), 'big') % (2**61 - 1):x}"


def is_summary_current(state: GuardState, root: str, summary_kind: str) -> bool:
    """`summary_kind` is "all" for every path, or "holders" for only the directories above guarded files."""
    stem = _get_index_stem(state, root)
    expected, *groups = state.read_file(f"{stem}.{summary_kind}").split(b"\0\0")
    try:
        total = sum_change_times(os.fsencode(f"{root}/"), [group.split(b"\0") for group in groups])
        return expected == b"%d" % (total + get_change_time(f"{state.directory}/{stem}.json"))
    except OSError:
        return False


def _write_summaries(state: GuardState, stem: str, index: GuardedFileIndex) -> None:
    """A summary is the sum of its paths' change times, followed by each directory with its entries."""
    index_time = get_change_time(f"{state.directory}/{stem}.json")  # so a replaced or damaged index invalidates it
    times = {**index.directories, **{name: time for name, (time, _) in index.files.items()}}
    holders = index.list_ancestor_directories() if len(times) > _MAX_FULL_SUMMARY_PATHS else list(times)
    for summary_kind, paths in (("all", list(times)), ("holders", holders)):
        groups: dict[str, list[str]] = {}
        for directory, _, name in (path.rpartition("/") for path in paths):
            groups.setdefault(directory, [directory or "."]).append(name)
        parts = [str(index_time + sum(times[path] for path in paths)), *map("\0".join, groups.values())]
        state.write_file(f"{stem}.{summary_kind}", os.fsencode("\0\0".join(parts)))


def scan_for_changes(state: GuardState, root: str, rules: PolicyRules, force_full_scan: bool = False) -> list[str]:
    """Add the changes under `root` to `state`. Return the guarded files' names if the full index was read."""
    if not os.path.isdir(root) or (not force_full_scan and is_summary_current(state, root, "all")):
        return []
    stem, now, patterns = _get_index_stem(state, root), state.read_clock(), _list_watched_patterns(rules)
    saved, changes = state.read_json(f"{stem}.json") or {}, []
    index = GuardedFileIndex(root, rules, saved)
    if saved:
        for name, time, before, after in index.refresh_index():
            # The first change after an allowed edit is that edit.
            if grant := state.granted.pop(fold_case(f"{root}/{name}"), None):
                state.refused[grant[0]] = [each for each in state.refused.get(grant[0], ()) if each != name]
            else:
                # A change that a full scan missed happened after it, even if a copy preserved an earlier time.
                time = max([time, *(span.start for span in state.spans if root in span.roots and time < span.looked)])
                changes.append(FileChange(root=root, name=name, time=time, before=before, after=after))
    else:
        state.granted.clear()
    # Rebuild once a day, since the ignore rules may have changed.
    if not saved or saved["patterns"] != patterns or saved["built"] < now - DAY:
        index.rebuild_index(patterns, now)
    if not saved and any(root in span.roots for span in state.spans):
        # A call created this worktree, or its index was lost: without a baseline, each file counts as new.
        changes = [FileChange(root=root, name=name, time=time, after=crc) for name, (time, crc) in index.files.items()]
    state.add_changes(changes)
    state.write_file(f"{stem}.json", json.dumps(index.to_json()).encode())
    _write_summaries(state, stem, index)
    return list(index.files)

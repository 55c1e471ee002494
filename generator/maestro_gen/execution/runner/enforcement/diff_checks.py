"""Check a builder's diff, and the writes that its client refused, against the policy.

The diff is checked because no guard runs in Hermes, or in a Codex that has not approved it.
"""

import json
import os
import re
from pathlib import Path

import msgspec

from maestro_gen.compiler.policy.comparison import compare_projects
from maestro_gen.compiler.policy.loader import load_policy
from maestro_gen.compiler.policy.mechanisms import get_target_file
from maestro_gen.compiler.policy.model import Policy
from maestro_gen.compiler.regen.generate import build_plan
from maestro_gen.execution.jobs.model import JobResult
from maestro_gen.execution.runner.git.working_tree import WorkingTree
from maestro_gen.execution.runner.progress import format_short_list
from maestro_gen.portable.common.policy_rules import PolicyRules
from maestro_gen.portable.common.project_paths import ProjectPathResolver
from maestro_gen.portable.rules import write_access
from maestro_gen.support import client_registry
from maestro_gen.support.diagnostics import MaestroError
from maestro_gen.support.filesystem.git_views import CommitView

_POLICY_AREA = "agent policy"  # a pseudo-area for the policy's own files, with the strongest floor
_NEEDS_LINE = re.compile(r"(?m)^\W*NEEDS\W*:[* ]*(.*)")  # the brief tells builders to write it


class PathViolation(msgspec.Struct, frozen=True):
    reason: str
    area: str | None = None  # the area whose floor is not met; None if no tier may write the path


class PathViolations(dict[str, PathViolation]):
    """Why each path may not be changed. Paths are relative to the repository's top-level directory."""

    @property
    def floor_areas(self) -> list[str]:
        return list(dict.fromkeys(violation.area for violation in self.values() if violation.area))

    @property
    def has_only_floors(self) -> bool:
        return all(violation.area for violation in self.values())

    def __str__(self) -> str:
        return format_short_list([f"{path} ({violation.reason})" for path, violation in self.items()])


class DiffChecker:
    """Applies `rules`, and the policy.json of the repository's other projects, from `checkout` or else `commit`."""

    def __init__(self, rules: PolicyRules, checkout: WorkingTree, commit: str | None) -> None:
        self._prefix = checkout.prefix
        self.loosened: dict[str, str] = {}  # by path, what is known to loosen the policy; no tier may change these
        self._rules: dict[str, PolicyRules | None] = {self._prefix: rules}  # by project prefix; None if corrupt
        for prefix in set(checkout.list_project_prefixes(commit)) - {self._prefix}:
            if content := _read_compiled_policy(checkout, commit, prefix):
                try:
                    self._rules[prefix] = PolicyRules(json.loads(content))
                except ValueError, LookupError, TypeError, AttributeError:
                    self._rules[prefix] = None
        # Read before the job, whose `regen` may add rulings to a lock or remove them.
        self._locks = {prefix: write_access.read_locked_paths(f"{checkout.root}/{prefix}") for prefix in self._rules}

    def get_floors(self, areas: list[str]) -> dict[str, str]:
        """Return the floor of each of `areas`, which are named as in `PathViolation.area`."""
        floors = {
            self._qualify_area(prefix, area): floor if prefix == self._prefix else rules.get_tier(floor) or floor
            for prefix, rules in self._rules.items()
            if rules
            for area, floor in {**rules.floors, _POLICY_AREA: write_access.get_policy_floor(rules)}.items()
        }
        return {area: floors[area] for area in areas if area in floors}

    def find_violations(self, tier: str | None, paths: list[str]) -> PathViolations:
        """Return the `paths` that a writer on `tier` may not change. None, an unranked model, meets no floor."""
        violations = PathViolations()
        for path in paths:
            prefixes = sorted(filter(path.startswith, self._rules), key=len)
            # The innermost project decides. As in the guard, this project also covers those that are nested in it.
            for prefix in prefixes:
                if prefix in (self._prefix, prefixes[-1]) and (violation := self._check_path(prefix, tier, path)):
                    violations[path] = violation
        return violations

    def find_refused_writes(
        self, tier: str | None, tree: WorkingTree, result: JobResult, changed_paths: list[str]
    ) -> PathViolations:
        """Return the paths that the client refused, and the forbidden ones in the builder's NEEDS lines."""
        resolver = ProjectPathResolver(tree.root)

        def resolve_paths(files: list[str]) -> list[str]:
            absolute_paths = (os.path.join(tree.project_root, file) for file in files if file and "\0" not in file)
            return [path for file in absolute_paths for path in resolver.list_relative_paths(file)[:1]]

        refused = [path for path in resolve_paths(result.refused_files) if path not in changed_paths]
        violations = PathViolations(dict.fromkeys(refused, PathViolation("the client did not allow it")))
        violations.update(self.find_violations(tier, refused))
        items = (item.split() for line in _NEEDS_LINE.findall(result.text or "") for item in line.split(","))
        for path in resolve_paths([item[0].strip("`*'\"") for item in items if item]):
            for violation in self.find_violations(tier, [f"{path}/*", path]).values():  # a directory or a file
                violations[path] = violation
        return violations

    def _check_path(self, prefix: str, tier: str | None, path: str) -> PathViolation | None:
        rules, lock, name = self._rules[prefix], self._locks[prefix], path.removeprefix(prefix)
        if rules is None:
            return PathViolation(f"its project's policy.json is damaged: run `maestro regen` in {prefix or './'}")
        is_new_plugin = write_access.is_plugin_file(rules, name) and name not in lock
        changes_policy = is_new_plugin or write_access.is_policy_source(rules, name, lock)
        violation = write_access.find_write_violation(rules, tier, name, changes_policy)
        if violation and violation.denied_pattern:
            return PathViolation(violation.reason)
        if violation and violation.area:
            area = self._qualify_area(prefix, violation.area)
            return PathViolation(f"the floor of the {area} area is {rules.floors[violation.area]}", area)
        if changes_policy and path in self.loosened:
            return PathViolation(f"only a person may loosen the policy: {self.loosened[path]}")
        return PathViolation(violation.reason, self._qualify_area(prefix, _POLICY_AREA)) if violation else None

    def _qualify_area(self, prefix: str, area: str) -> str:
        return area if prefix == self._prefix else f"{prefix.rstrip('/') or 'top-level'} {area}"


def _read_compiled_policy(checkout: WorkingTree, commit: str | None, prefix: str) -> bytes | None:
    for spec in client_registry.list_targets():
        path = f"{prefix}{spec.guard_directory}/policy.json"
        if (file := Path(checkout.root, path)).is_file():
            return file.read_bytes()
        if commit and (text := checkout.try_git("cat-file", "blob", f"{commit}:{path}")):
            return os.fsencode(text)
    return None


def find_loosening_changes(policy: Policy, checkout: WorkingTree, old: str, new: str) -> dict[str, str]:
    """By path, describe how the diff between the trees `old` and `new` loosens the policy of any project."""
    changed_paths, messages = checkout.list_changed_paths(old, new), dict[str, str]()
    mechanism_files = [get_target_file(item) for kind in ("hook", "test") for _, item in policy.get_mechanisms(kind)]
    client_directories = [spec.config_directory for spec in client_registry.list_targets()]
    for prefix in checkout.list_project_prefixes(old):
        names = [path.removeprefix(prefix) for path in changed_paths if path.startswith(prefix)]
        policy_paths = ["maestro", *client_directories, *(mechanism_files if prefix == checkout.prefix else ())]
        if any(write_access.is_inside_any(name, policy_paths) for name in names):
            old_view, new_view = (CommitView(os.path.join(checkout.root, prefix), tree) for tree in (old, new))
            changes = [(item.path, item.message) for item in compare_projects(old_view, new_view) if item.loosens]
            client_files = [name for name in names if write_access.is_inside_any(name, client_directories)]
            for name, message in changes or _find_edited_outputs(new_view, client_files):
                messages[prefix + name] = f"{messages.get(prefix + name, '')} {message}".lstrip()
    return messages


def _find_edited_outputs(disk: CommitView, paths: list[str]) -> list[tuple[str, str]]:
    """Return each of `paths` that differs from what `regen` would write, with a message."""
    try:
        changes = build_plan(load_policy(disk), disk).shared_changes
    except MaestroError:  # the old version was invalid too, or the comparison would have reported it
        return []
    return [(item.path, f"{item.path} is not as `maestro regen` writes it.") for item in changes if item.path in paths]

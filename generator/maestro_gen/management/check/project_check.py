"""`maestro check`: every check that needs only the project's files. It runs none of the project's code."""

import os
import sys
from collections.abc import Iterator
from typing import Protocol

from msgspec.structs import replace

from maestro_gen.compiler.policy.loader import load_policy
from maestro_gen.compiler.policy.mechanisms import INEFFECTIVE_MECHANISM
from maestro_gen.compiler.policy.model import Policy
from maestro_gen.compiler.regen.generate import build_plan
from maestro_gen.compiler.regen.ignored_files import find_ignored_files
from maestro_gen.compiler.sources.config_layers import read_config
from maestro_gen.compiler.sources.config_validation import parse_config
from maestro_gen.compiler.targets.outputs import PRETTIER_IGNORE_PATH
from maestro_gen.compiler.writer.lock import read_locks
from maestro_gen.execution.board.validation import validate_board
from maestro_gen.execution.board.view import BoardView
from maestro_gen.portable.common.policy_rules import TIERS
from maestro_gen.portable.common.system import relpath
from maestro_gen.portable.guard.agent_definitions import INHERIT, normalize_agent_name
from maestro_gen.support import client_registry
from maestro_gen.support.console import is_in_github_actions
from maestro_gen.support.diagnostics import Diagnostic, DiagnosticList, InputError
from maestro_gen.support.filesystem import listing
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.git import try_git
from maestro_gen.support.layout import CONFIG_PATH, ROLES_DIRECTORY

POLICY_VALID_MESSAGE = "The policy is valid, and the generated files match it."
BOARD_VALID_MESSAGE = "The board is valid."


class ClientProjectChecker(Protocol):
    """The part of a client's `doctor.py` that `maestro check` calls. It runs none of the project's code."""

    def check_project(self, policy: Policy, disk: DiskView) -> Iterator[Diagnostic]: ...


def load_project_checker(client: str) -> ClientProjectChecker:
    return client_registry.import_client_module(client, "doctor")


def check_project(root: str, disk: DiskView | None = None) -> tuple[DiagnosticList, int]:
    """Return the diagnostics and the exit code: 2 if a source or the board is invalid, 1 for any other error."""
    disk = disk or DiskView(root)
    try:
        policy = load_policy(disk)
        plan = build_plan(policy, disk)
    except InputError as error:
        return DiagnosticList(error.diagnostics), error.exit_code
    diagnostics = DiagnosticList([*plan.warnings, *validate_board(disk, policy)])
    exit_code = InputError.exit_code if diagnostics.errors else 0
    diagnostics[:] = [replace(d, is_warning=False) if d.code == INEFFECTIVE_MECHANISM else d for d in diagnostics]
    diagnostics.extend(diagnostic for change in plan.shared_changes for diagnostic in change.diagnostics)
    diagnostics.extend(_check_team_agents(policy))
    diagnostics.extend(_find_unmatched_patterns(policy, disk))
    diagnostics.extend(find_ignored_files(policy, plan))
    for client in policy.config.client_names:
        with diagnostics:
            diagnostics.extend(load_project_checker(client).check_project(policy, disk))
    return diagnostics, exit_code or int(bool(diagnostics.errors))


def check_board(disk: DiskView) -> tuple[DiagnosticList, int]:
    """Return the board's diagnostics and the exit code."""
    diagnostics = DiagnosticList()
    try:
        policy = load_policy(disk)
    except InputError as error:  # the guard may have suggested this command, so still report the board's syntax errors
        diagnostics.extend(error.diagnostics)
        with diagnostics:
            diagnostics.extend(BoardView(disk).live.document.diagnostics)
    else:
        diagnostics.extend(validate_board(disk, policy))
    return diagnostics, InputError.exit_code if diagnostics.errors else 0


def print_github_annotations(diagnostics: list[Diagnostic], root: str, as_json: bool = False) -> None:
    """In GitHub Actions, print an annotation for each diagnostic, with its path relative to the workspace."""
    for diagnostic in diagnostics if is_in_github_actions() else ():
        path = relpath(os.path.join(root, diagnostic.path), os.environ.get("GITHUB_WORKSPACE") or root)
        location = "file=" + _percent_encode(path, "%\r\n:,") + (f",line={diagnostic.line}" if diagnostic.line else "")
        message = _percent_encode(diagnostic.message, "%\r\n")
        print(f"::{diagnostic.level} {location}::{message}", file=sys.stderr if as_json else sys.stdout)


def _percent_encode(text: str, characters: str) -> str:
    return text.translate({ord(character): f"%{ord(character):02X}" for character in characters})


def _find_unmatched_patterns(policy: Policy, disk: DiskView) -> Iterator[Diagnostic]:
    """Warn of floors and ruling scopes whose patterns match no file, unless the project is still empty."""
    paths = policy.config.project.paths
    areas = [area for area in policy.config.model.floors if paths.get(area)]
    if policy.shared:  # a shared policy may define areas that this project lacks
        local_areas = {area.strip().lower() for area in parse_config(disk)[0].get("project", {}).get("paths", ())}
        areas = [area for area in areas if area.lower() in local_areas]
    scopes = [s for s in policy.ruling_scopes.values() if not s.areas_without_paths and not s.ruling.is_shared]
    for list_files in (listing.list_tracked_files, listing.list_all_files):  # the slower one includes ignored files
        if not areas and not scopes:
            return
        files = list_files(policy.root)
        areas = [area for area in areas if not files.find_matches(paths[area])]
        scopes = [scope for scope in scopes if not any(map(files.find_matches, scope.pattern_lists))]
    if files.is_new_project:
        return
    for area in areas:
        line = read_config(disk, DiagnosticList())[1].find_line(("project", "paths", area))
        description = f"the floor of the {area} area guards no file, since nothing matches {', '.join(paths[area])}"
        fix = "correct its patterns in project.paths, or remove the floor"
        yield Diagnostic("floor-matches-no-file", CONFIG_PATH, line, description, fix, is_warning=True)
    for ruling in (scope.ruling for scope in scopes):
        description = f"{ruling.id} reaches no agent, since no file matches {', '.join(ruling.applies_to.names)}"
        line, fix = ruling.applies_to.line, "correct that line, or remove it"
        yield Diagnostic("scope-matches-no-file", ruling.path, line, description, fix, is_warning=True)


def _check_team_agents(policy: Policy) -> Iterator[Diagnostic]:
    """Check the agent files that the team wrote, as opposed to those generated from roles."""
    rules, role_names = policy.rules, {normalize_agent_name(role.name): role.name for role in policy.roles}
    for spec in policy.config.client_specs:
        directory, key = f"{policy.root}/{spec.agents_directory}", spec.agent_tier_key
        generated = {f"{directory}/{role}{spec.agent_suffix}" for role in rules.roles}
        for file in client_registry.load_guard_adapter(spec.name).list_agent_files(directory, generated):
            path, declaration = relpath(file.path, policy.root), f"`{file.name}` declares {file.raw_model}"
            if role_name := role_names.get(normalize_agent_name(file.name)):
                description = f"`{file.name}` is also a role's name, so the client may load either file"
                fix = f"rename it, or merge it into {ROLES_DIRECTORY}/{role_name}.md"
                yield Diagnostic("agent-shadows-role", path, 1, description, fix)
            elif rules.is_forbidden(file.model):
                yield Diagnostic("forbidden-tier", path, 1, f"{declaration}, which is forbidden", f"change `{key}`")
            elif file.model.lower() in ("", INHERIT):
                description = f"`{file.name}` declares no tier, so the guard gives it the default, {rules.default}"
                fix = f"set `{key}`, or move the agent to {ROLES_DIRECTORY}/"
                yield Diagnostic("agent-without-tier", path, 1, description, fix, is_warning=True)
            elif not rules.get_tier(file.model):
                fix = f"use one of {', '.join(TIERS)}, or add it to model.ranks"
                yield Diagnostic("unknown-tier", path, 1, f"{declaration}, which is not a tier", fix, is_warning=True)


def list_post_init_tasks(root: str) -> Iterator[str]:
    """Yield the lines that tell the user what to do after `init` so that the repository's checks pass."""
    if errors := check_project(root)[0].errors:
        yield "\n`maestro check` fails until you fix these:"
        yield from (f"  {error}" for error in errors)
    # Prettier reads only its working directory's ignore file, and maestro writes nothing outside the project.
    if prefix := try_git(root, "rev-parse", "--show-prefix"):
        yield f"\nIf Prettier runs from the repository's root, add these lines to the {PRETTIER_IGNORE_PATH} there:"
        for lock in read_locks(DiskView(root)):
            yield from (f"  /{prefix}{line[1:]}" for line in lock.lines.get(PRETTIER_IGNORE_PATH, "").splitlines())

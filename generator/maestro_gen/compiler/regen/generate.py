"""The whole pipeline: sources, policy, targets, writer."""

from collections.abc import Callable

import msgspec

from maestro_gen.compiler.policy.loader import load_policy, read_adopted_files
from maestro_gen.compiler.policy.model import Policy
from maestro_gen.compiler.targets.instructions import find_block_warnings
from maestro_gen.compiler.targets.outputs import FileOutput, has_generated_notice
from maestro_gen.compiler.targets.render import render_outputs
from maestro_gen.compiler.writer import originals, transaction
from maestro_gen.compiler.writer.changes import EDITS_JOURNAL_PATH, OverlayView, SourceEdits, load_interrupted_edits
from maestro_gen.compiler.writer.lock import PENDING_JOURNAL_PATH, read_locks
from maestro_gen.compiler.writer.plan import WritePlan, plan_writes
from maestro_gen.portable.common.system import relpath
from maestro_gen.portable.guard.agent_definitions import normalize_agent_name
from maestro_gen.support import client_registry, console
from maestro_gen.support.diagnostics import Diagnostic
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.layout import ORIGINALS_PATH, ROLES_DIRECTORY

from . import policy_log, verdict_cache
from .ignored_files import reject_private_inputs


class RegenOutcome(msgspec.Struct, frozen=True):
    plan: WritePlan
    backup_paths: list[str] = []  # of the user's files that --force overwrote


def build_plan(policy: Policy, disk: DiskView) -> WritePlan:
    interrupted_edits, duplicates = load_interrupted_edits(disk), _find_duplicate_agents(policy, disk)
    replaceable_files = policy.adopted_files | {path: disk.read_bytes(path) or b"" for path in duplicates}
    plan = plan_writes(disk, render_outputs(policy, disk), policy.source_digests, replaceable_files)
    plan.warnings = list_policy_warnings(policy)
    if interrupted_edits:
        description = f"`maestro {console.sanitize_line(interrupted_edits.command)}` was interrupted"
        fix = "run it again to finish it"
        plan.warnings.append(Diagnostic("interrupted-command", "maestro", None, description, fix, is_warning=True))
    if duplicates:
        originals.plan_backups(plan, list(duplicates))
    plan.notes += [
        f"adopted your {path}: only the prompt and tier of {role} apply now, and {ORIGINALS_PATH} keeps your file"
        for path, role in duplicates.items()
    ]
    return plan


def list_policy_warnings(policy: Policy) -> list[Diagnostic]:
    return [*policy.warnings, *find_block_warnings(policy)]


def plan_regen(root: str) -> WritePlan:
    disk = DiskView(root)
    return build_plan(load_policy(disk), disk)


def regenerate_project(root: str, force: bool = False) -> RegenOutcome:
    outcome = _plan_and_commit(lambda: plan_regen(root), force, "regen")
    # Let the next regen be skipped, unless a file has been changed since this run wrote it.
    disk, changes, accesses = outcome.plan.disk, outcome.plan.changes, outcome.plan.disk.list_accesses()
    written_paths = (PENDING_JOURNAL_PATH, *(change.path for change in changes))
    disk.invalidate_paths({disk.stat_path(path).real_path for path in written_paths})
    if all(disk.read_bytes(change.path) == change.new for change in changes):
        warnings = "".join(f"{warning}\n" for warning in outcome.plan.warnings)
        verdict_cache.save_verdict(disk, "regen", accesses, warnings, console.UP_TO_DATE_MESSAGE)
    return outcome


def regenerate_with_edits(root: str, edits: SourceEdits, force: bool, dry_run: bool = False) -> RegenOutcome:
    """Write `edits` to the sources in one transaction with everything that is generated from the result."""

    def create_plan() -> WritePlan:
        files = {path: new for path, (_, new) in edits.files.items()} | {EDITS_JOURNAL_PATH: None}
        disk = OverlayView(root, files, edits.executable)
        return build_plan(load_policy(disk), disk)

    if dry_run:
        return RegenOutcome(_validate_plan(create_plan(), force, edits.command, edits))
    return _plan_and_commit(create_plan, force, edits.command, edits)


def uninstall_project(root: str, force: bool = False) -> RegenOutcome:
    """Works even with invalid sources. Restores the files that maestro adopted or replaced."""

    def create_plan() -> WritePlan:
        disk = DiskView(root)
        adopted = (FileOutput(path, data, ROLES_DIRECTORY) for path, data in read_adopted_files(disk).items())
        originals.plan_restores(plan := plan_writes(disk, [*adopted], None, {}))
        return plan

    return _plan_and_commit(create_plan, force, "uninstall")


def _plan_and_commit(
    create_plan: Callable[[], WritePlan], force: bool, command: str, edits: SourceEdits | None = None
) -> RegenOutcome:
    """Plans before locking the checkout, so that invalid input creates no files."""
    plan = create_plan()
    if not plan.changes and not plan.pending_locks and not edits:
        return RegenOutcome(plan)
    with transaction.lock_checkout(plan.disk.root), policy_log.log_policy_change(plan.disk.root):
        plan = _validate_plan(create_plan() if plan.is_outdated() else plan, force, command, edits)
        return RegenOutcome(plan, transaction.commit_plan(plan, edits))


def _validate_plan(plan: WritePlan, force: bool, command: str, edits: SourceEdits | None) -> WritePlan:
    reject_private_inputs(plan, edits)
    if not force:
        transaction.reject_overwrites(plan, command)
    return plan


def _find_duplicate_agents(policy: Policy, disk: DiskView) -> dict[str, str]:
    """Map each of the user's agent files that has the name of a custom role, which replaces it, to that role's path."""
    role_paths, duplicates = {normalize_agent_name(role.name): role.path for role in policy.custom_roles}, {}
    for spec in (spec for spec in policy.config.client_specs if role_paths and not spec.has_role_format):
        directory = spec.agents_directory
        paths = {f"{directory}/{name}" for name in disk.list_directory(directory) if name.endswith(spec.agent_suffix)}
        user_paths = {
            path for path in sorted(paths) if (data := disk.read_bytes(path)) and not has_generated_notice(data)
        }
        if not user_paths:
            continue
        user_paths -= {path for lock in read_locks(disk) for path in lock.files}  # those were edited manually
        skipped = {f"{disk.root}/{path}" for path in paths - user_paths}
        for file in client_registry.load_guard_adapter(spec.name).list_agent_files(f"{disk.root}/{directory}", skipped):
            path, name = relpath(file.path, disk.root), normalize_agent_name(file.name)
            if path in user_paths and name in role_paths:
                duplicates[path] = role_paths[name]
    return duplicates

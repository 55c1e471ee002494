"""Run every check of `doctor` in parallel."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from maestro_gen.compiler.policy.loader import load_policy
from maestro_gen.compiler.policy.model import Policy
from maestro_gen.compiler.regen.generate import build_plan
from maestro_gen.compiler.regen.ignored_files import find_ignored_files
from maestro_gen.compiler.writer.changes import PlannedChange
from maestro_gen.portable.common.state_files import HELD_MARKER, get_state_directory, has_state_file
from maestro_gen.portable.guard.effects.breaches import find_saved_policy_path
from maestro_gen.support.client_registry import load_guard_adapter
from maestro_gen.support.diagnostics import Diagnostic, DiagnosticList, InputError
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.filesystem.operating_system import find_emulated_symlinks
from maestro_gen.support.layout import CONFIG_PATH

from .client_checks import CheckResult, load_doctor
from .hook_checks import check_project_hooks, check_user_hooks


def check_machine(root: str) -> tuple[DiagnosticList, list[str]]:
    """Return the diagnostics, and a line for each check that passed."""
    disk = DiskView(root)
    policy = load_policy(disk)
    checks: list[Iterable[CheckResult]]
    try:
        plan = build_plan(policy, disk)
        changes, checks = plan.changes, [_check_drift(plan.shared_changes), find_ignored_files(policy, plan)]
    except InputError as error:
        changes, checks = [], [error.diagnostics]
    checks += _check_unapproved_policy(policy.root), _check_symlinks(disk)
    for spec in policy.config.client_specs:
        lacks_personal_settings = any(change.path in spec.local_settings_files and change.new for change in changes)
        checks += [
            check_project_hooks(policy.root, spec),
            check_user_hooks(policy.root, spec, lacks_personal_settings),
            load_doctor(spec.name).check_installation(policy),
            _find_overriding_settings(policy, spec.name),
        ]
    with ThreadPoolExecutor() as pool:  # the checks are generators, and mostly wait for a client to start
        results = [result for group in pool.map(lambda check: [*check], checks) for result in group]
    diagnostics = {str(result): result for result in results if isinstance(result, Diagnostic)}
    return DiagnosticList(diagnostics.values()), [result for result in results if isinstance(result, str)]


def _check_drift(changes: list[PlannedChange]) -> Iterator[CheckResult]:
    yield from (error for change in changes for error in change.overwrite_errors)
    if not changes:
        yield "the generated files match the sources"
        return
    description = "does not match the policy" + (f", nor do {len(changes) - 1} more files" if changes[1:] else "")
    yield Diagnostic("generated-file-outdated", changes[0].path, None, description, "run `maestro regen`")


def _check_unapproved_policy(root: str) -> Iterator[Diagnostic]:
    if has_state_file(root, HELD_MARKER) and find_saved_policy_path(root):
        description = "is not in force: it changed during an agent's call without approval, so the earlier policy holds"
        fix = f"undo the change, or accept it by deleting {get_state_directory(root)}/{HELD_MARKER}"
        yield Diagnostic("unapproved-policy-change", CONFIG_PATH, None, description, fix)


def _check_symlinks(disk: DiskView) -> Iterator[Diagnostic]:
    """Report symlinks that git checked out as plain files. maestro follows them, but the clients don't."""
    for path in sorted(find_emulated_symlinks(disk.root).intersection(access[1:] for access in disk.list_accesses())):
        description = "is a link in git but a plain file here, so the clients don't read its target"
        fix = f"turn on Developer Mode, then run `git config core.symlinks true` and `git checkout -- {path}`"
        yield Diagnostic("emulated-symlink", path, None, description, fix)


def _find_overriding_settings(policy: Policy, client: str) -> Iterator[Diagnostic]:
    for path, description, fix in load_guard_adapter(client).find_overriding_settings(policy.rules, policy.root):
        yield Diagnostic("overriding-setting", path, None, description, fix)

"""The checks of `doctor` and `check` that only Claude Code needs."""

import json
from collections.abc import Iterator

from maestro_gen.compiler.policy.model import Policy
from maestro_gen.compiler.sources.json_document import JsonDocument
from maestro_gen.compiler.targets.hooks import build_ruling_hooks
from maestro_gen.management.doctor.client_checks import CheckResult, require_installed_client, run_probe_command
from maestro_gen.portable.common.system import join, relpath
from maestro_gen.portable.routing.tickets import TicketIndex
from maestro_gen.support.diagnostics import Diagnostic
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.git import query_index

from .guard import settings
from .guard.workflows.validation import find_violations
from .instructions import find_shadowed_instructions
from .spec import LOCAL_SETTINGS, SPEC
from .target import build_command_rules

REFUSED_CALL = {"tool_name": "Workflow", "tool_input": {"script": "await agent('x', {model: 'inherit'})"}}
_WORKFLOWS_DIRECTORY = ".claude/workflows"


def prepare_probe(root: str, home: str) -> dict[str, str]:
    return {"CLAUDE_PROJECT_DIR": root}


def check_project(policy: Policy, disk: DiskView) -> Iterator[Diagnostic]:
    yield from _check_hooks_enabled(disk)
    yield from find_shadowed_instructions(disk)
    yield from _check_saved_workflows(policy, disk)


def check_installation(policy: Policy) -> Iterator[CheckResult]:
    yield from _check_managed_restrictions(policy)
    yield from _validate_settings(policy)


def _check_hooks_enabled(disk: DiskView) -> Iterator[Diagnostic]:
    """Local settings count only if git tracks them. Otherwise `doctor` reports them."""
    for path in (SPEC.hook_file, *query_index(disk.root, "ls-files", "--deduplicate", LOCAL_SETTINGS).split()):
        text = disk.read_text(path) or ""
        if "disableAllHooks" in text and (document := JsonDocument(path, text)).data.get("disableAllHooks"):
            description = "turns off the guard and every ruling's hook"
            document.add_diagnostic("hooks-disabled", ("disableAllHooks",), description, "remove it")
            yield from document.diagnostics


def _check_saved_workflows(policy: Policy, disk: DiskView) -> Iterator[Diagnostic]:
    names = [name for name in disk.list_directory(_WORKFLOWS_DIRECTORY) if name.endswith(".js")]
    board = TicketIndex.load_board(policy.root) if names else TicketIndex()
    for path in (f"{_WORKFLOWS_DIRECTORY}/{name}" for name in names):
        for violation in find_violations(policy.rules, policy.root, disk.read_text(path) or "", board):
            yield Diagnostic("workflow-tier-violation", path, violation.line, violation.message, violation.fix)


def _check_managed_restrictions(policy: Policy) -> Iterator[Diagnostic]:
    """Managed settings that disable rulings or skills. The guard adapter reports those that disable the guard."""
    managed = list(settings.read_managed_settings())
    if build_ruling_hooks(policy, SPEC):
        for path, key in settings.find_hook_blockers(list(settings.read_settings_files(policy.root)), managed):
            fix = "have it removed, or supersede those rulings"
            yield Diagnostic("ruling-hooks-disabled", path, None, f"{key} turns off the rulings' hooks", fix)
    if path := settings.find_enabling_file(managed, "allowManagedPermissionRulesOnly"):
        permissions = [data["permissions"] for _, data in managed if isinstance(data.get("permissions"), dict)]
        managed_rules = [rule for section in permissions for rule in section.get("deny") or ()]
        required_rules = build_command_rules(policy.compiled["denyCommands"])  # the guard enforces denied paths
        if missing := [rule for rule in required_rules if rule not in managed_rules]:
            message = "allowManagedPermissionRulesOnly makes Claude Code ignore the project's rules for denied commands"
            fix = f"ask your administrator to add {json.dumps(missing)} to permissions.deny"
            yield Diagnostic("deny-rules-ignored", path, None, message, fix)
    if policy.skills and (path := settings.find_plugin_only_restriction(managed, "skills")):
        message = f"strictPluginOnlyCustomization keeps the skills in {SPEC.skills_directory} from loading"
        fix = 'ask your administrator to make it a list without "skills"'
        yield Diagnostic("skills-disabled", path, None, message, fix, is_warning=True)


@require_installed_client(SPEC, old_version_effect="the default for subagents overrides every tier that is named")
def _validate_settings(policy: Policy) -> Iterator[CheckResult]:
    """One value of the wrong type silently drops a whole settings file, and only the client knows its schema."""
    result = run_probe_command(["claude", "doctor"], policy.root, CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1")
    section = result.stdout.partition("\nInvalid settings\n")[2].partition("\n\n")[0]
    errors = [line[2:] for line in section.splitlines() if line.startswith("- ")]
    for error in errors:
        file, _, detail = error.replace(" › ", ": ", 1).partition(": ")
        path = relpath(file, policy.root) if join(file).startswith(f"{policy.root}/") else file
        message = f"Claude Code rejects this and may drop the whole file: {detail}"
        yield Diagnostic("invalid-client-settings", path, None, message, "correct that value")
    if not errors and result.returncode == 0:
        yield "Claude Code accepts its settings files"

"""Read all sources into a `Policy`, and report all their errors at once."""

from collections.abc import Iterator

import msgspec

from maestro_gen.compiler.sources.config import MaestroConfig, ProjectSection
from maestro_gen.compiler.sources.config_layers import read_config
from maestro_gen.compiler.sources.json_document import JsonDocument
from maestro_gen.compiler.sources.pages import read_context, read_skills
from maestro_gen.compiler.sources.roles import RoleSource, check_role_tiers, read_roles
from maestro_gen.compiler.sources.rulings.model import Ruling
from maestro_gen.compiler.sources.rulings.parser import read_rulings
from maestro_gen.portable.common.lock_file import compute_source_digest
from maestro_gen.portable.common.policy_rules import PolicyRules
from maestro_gen.portable.common.policy_schema import CompiledPolicy
from maestro_gen.portable.guard.agent_definitions import normalize_agent_name, parse_agent_fields
from maestro_gen.support import client_registry, layout
from maestro_gen.support.diagnostics import Diagnostic, DiagnosticList, suggest_known_name
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.layout import CONFIG_PATH, ROLES_DIRECTORY, SHARED_DIRECTORY, SKILLS_DIRECTORY

from .mechanisms import get_target_path
from .model import Policy, PolicyPages, SharedPolicy, find_unselected_names, group_active_mechanisms, place_blocks
from .resolver import MechanismResolver
from .ruling_checks import check_ruling_references, check_ruling_scopes, resolve_ruling_scopes
lazy from .inheritance import merge_shared_pages, skip_resolved_mechanisms


def build_default_rules() -> PolicyRules:
    """Build the rules of an empty config.json."""
    return PolicyRules(MaestroConfig().compile_policy())


def load_policy(disk: DiskView, check_mechanisms: bool = True) -> Policy:
    diagnostics, config, document = DiagnosticList(), MaestroConfig(), None
    roles, skills, rulings, adopted_files = [], [], [], {}
    with diagnostics:
        config, document = read_config(disk, diagnostics)
    valid_document = None if diagnostics.errors else document
    with diagnostics:
        context = read_context(disk)
    with diagnostics:
        roles = read_roles(disk, diagnostics)
    with diagnostics:
        skills = read_skills(disk, diagnostics)
    with diagnostics:
        rulings = read_rulings(disk, diagnostics, config.project.areas)
    with diagnostics:
        placements = place_blocks(disk, config.client_names)
    with diagnostics:
        adopted_files = read_adopted_files(disk)

    paths = [CONFIG_PATH, layout.CONTEXT_PATH, *(role.path for role in roles), *(skill.path for skill in skills)]
    paths += [f"{SKILLS_DIRECTORY}/{skill.name}/{file}" for skill in skills for file in skill.attachments]
    shared, rulings_to_resolve = None, rulings
    if config.extends:
        (roles, skills, rulings), shared = merge_shared_pages(disk, PolicyPages(roles, skills, rulings), diagnostics)
        paths, rulings_to_resolve = paths + shared.files, list(map(skip_resolved_mechanisms, rulings))

    roles = [_normalize_role_area(role, config.project, diagnostics) for role in roles]
    if document:
        diagnostics += _check_known_names(document, "roster", config.roster, [role.name for role in roles])
        diagnostics += _check_known_names(document, "skills", config.skills, [skill.name for skill in skills])
    template_roles = _find_template_roles(roles, adopted_files, shared)
    required_roles = shared.required_roles if shared else ()
    optional_roles = [name for name in template_roles if normalize_agent_name(name) not in required_roles]
    excluded_roles = find_unselected_names(optional_roles, config.roster)
    excluded_skills = find_unselected_names(layout.list_template_names(SKILLS_DIRECTORY), config.skills)
    rendered_roles = [role for role in roles if role.name not in excluded_roles]

    compiled = _compile_policy(config, rendered_roles, rulings, shared)
    diagnostics += [*_check_tiers(rendered_roles, compiled, shared), *check_ruling_references(rulings)]
    if valid_document:
        diagnostics += check_ruling_scopes(rulings, config.project)
    if check_mechanisms:
        diagnostics += MechanismResolver(disk, config, valid_document).check_rulings(rulings_to_resolve)
    # A warning about a shared page is reported in its own repository.
    diagnostics[:] = [item for item in diagnostics if not (item.is_warning and _is_shared_path(item.path))]
    diagnostics.raise_if_errors()

    rendered_keys = {normalize_agent_name(role.name) for role in rendered_roles}
    digests = {path: compute_source_digest(data) for path in paths if (data := disk.read_bytes(path)) is not None}
    local_roles = [role for role in rendered_roles if not _is_shared_path(role.path)]
    return Policy(
        root=disk.root,
        config=config,
        context=context,
        roles=rendered_roles,
        custom_roles=[role for role in local_roles if role.name not in template_roles],
        excluded_roles=[role for role in roles if role.name in excluded_roles],
        skills=[skill for skill in skills if skill.name not in excluded_skills],
        rulings=rulings,
        mechanisms_by_kind=group_active_mechanisms(rulings),
        ruling_scopes=resolve_ruling_scopes(rulings, config.project),
        compiled=compiled,
        rules=PolicyRules(compiled),
        placements=placements,
        adopted_files={path: data for path, data in adopted_files.items() if _parse_agent_key(data) in rendered_keys},
        source_digests=digests | {ruling.path: ruling.digest for ruling in rulings},
        warnings=diagnostics,
        shared=shared,
    )


def read_adopted_files(disk: DiskView) -> dict[str, bytes]:
    """Map the original path of each adopted agent file to its content."""
    directory = client_registry.get_role_format_spec().agents_directory
    paths = disk.list_files_recursively(layout.ADOPTED_DIRECTORY)
    return {directory + path.removeprefix(layout.ADOPTED_DIRECTORY): disk.read_bytes(path) or b"" for path in paths}


def _is_shared_path(path: str) -> bool:
    return path.startswith(f"{SHARED_DIRECTORY}/")


def _parse_agent_key(agent_file: bytes) -> str | None:
    fields = parse_agent_fields(agent_file.decode("utf-8-sig", "replace"))
    return normalize_agent_name(fields[0]) if fields else None


def _find_template_roles(roles: list[RoleSource], adopted: dict[str, bytes], shared: SharedPolicy | None) -> list[str]:
    """Return the names of the `roles` that came from the template and were not replaced by an `adopted` agent."""
    directories = ["maestro", *(shared.records if shared else ())]
    filenames = layout.list_template_names(ROLES_DIRECTORY)
    paths = {f"{directory}/agents/{filename}" for filename in filenames for directory in directories}
    adopted_keys = set(map(_parse_agent_key, adopted.values()))
    return [role.name for role in roles if role.path in paths and normalize_agent_name(role.name) not in adopted_keys]


def _check_tiers(
    roles: list[RoleSource], compiled: CompiledPolicy, shared: SharedPolicy | None
) -> Iterator[Diagnostic]:
    """Under a shared policy, a build role that the project did not write moves to the nearest allowed tier."""
    rules, unrestricted_rules = PolicyRules(compiled), PolicyRules(compiled | {"forbid": [], "max": None})
    for role in roles:
        is_inherited = shared and (_is_shared_path(role.path) or role.path in shared.unedited_role_paths)
        if error := check_role_tiers(role, unrestricted_rules if is_inherited and role.stage == "build" else rules):
            fix = f"allow it in {CONFIG_PATH}, or change the role in the shared policy's own repository"
            yield msgspec.structs.replace(error, fix=fix) if _is_shared_path(role.path) else error


def _normalize_role_area(role: RoleSource, project: ProjectSection, diagnostics: DiagnosticList) -> RoleSource:
    """Give `role` the config's spelling of its area. Warn if that is not listed, except for the template's devops."""
    if area := project.find_area(role.area):
        return msgspec.structs.replace(role, area=area)
    if role.area and (role.path, role.area) != (f"{ROLES_DIRECTORY}/devops.md", "infra"):
        message = f"the area `{role.area}` is not in project.areas, so no floor applies"
        fix = suggest_known_name(role.area, project.areas)
        diagnostics.append(role.make_diagnostic("unknown-area", "area", message, fix, is_warning=True))
    return role


def _check_known_names(
    document: JsonDocument, key: str, selection: list[str] | None, names: list[str]
) -> Iterator[Diagnostic]:
    """Warn about each item of `selection`, the config's list at `key`, that is not one of `names`."""
    code, lowercase_names = "unknown-role" if key == "roster" else "unknown-skill", set(map(str.lower, names))
    for index, name in enumerate(selection or ()):
        if name.strip().lower() not in lowercase_names:
            message, fix = f'{key} names "{name}", which matches no file', suggest_known_name(name, names)
            yield document.make_diagnostic(code, (key, index), message, fix, is_warning=True)


def _compile_policy(
    config: MaestroConfig, roles: list[RoleSource], rulings: list[Ruling], shared: SharedPolicy | None
) -> CompiledPolicy:
    # Sorted, so that the order of the keys in config.json has no effect.
    compiled: CompiledPolicy = msgspec.to_builtins(config.compile_policy(), order="sorted")
    for role in roles:
        compiled["roles"][role.name] = {"stage": role.stage, "model": role.model, "area": role.area}
        if role.ceiling:
            compiled["roles"][role.name]["max"] = role.ceiling
    specs, mechanisms = config.client_specs, group_active_mechanisms(rulings)
    protected = {
        "generated": [path for spec in specs for path in (*spec.generated_directories, *spec.generated_files)],
        "registrations": [path for spec in specs for path in (spec.hook_file, *spec.local_settings_files)],
        "settings": [path for spec in specs for path in (*spec.settings_files, *spec.unmanaged_settings)],
        "scripts": sorted({get_target_path(item) for _, item in mechanisms.get("hook", ())}),
    }
    if shared:
        compiled["shared"] = shared.origins
        # A new role, in a file of any name, could replace a shared gate's prompt.
        protected["shared"] = [SHARED_DIRECTORY, ROLES_DIRECTORY]
    return compiled | {
        "guards": {item.target.lower(): ruling.id for ruling, item in mechanisms.get("guard", ())},
        "denyPaths": {item.target: ruling.id for ruling, item in mechanisms.get("deny path", ())},
        "protected": protected,
        "denyCommands": {item.target: ruling.id for ruling, item in mechanisms.get("deny command", ())},
    }

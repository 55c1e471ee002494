"""Merge a project's roles, skills and rulings with those of the policies that it extends."""

from collections.abc import Iterator
from functools import cache

from msgspec.structs import replace

from maestro_gen.compiler.sources import shared_copy
from maestro_gen.compiler.sources.config_layers import TIGHTEN_ONLY_KEYS, ConfigLayer, make_loosening, read_config_layer
from maestro_gen.compiler.sources.pages import read_skills
from maestro_gen.compiler.sources.roles import RoleSource, find_role_collisions, read_roles
from maestro_gen.compiler.sources.rulings.model import Ruling, RulingMechanism
from maestro_gen.compiler.sources.rulings.parser import read_rulings
from maestro_gen.compiler.sources.shared_copy import CopyRecord
from maestro_gen.portable.common.lock_file import compute_source_digest
from maestro_gen.portable.common.policy_rules import PolicyRules
from maestro_gen.portable.guard.agent_definitions import normalize_agent_name
from maestro_gen.support.diagnostics import DiagnosticList
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.layout import BUNDLE_DIRECTORY, ROLES_DIRECTORY, SKILLS_DIRECTORY, list_template_names

from .compare_roles import find_shared_role_loosenings
from .mechanisms import find_hook_client, get_target_file, get_target_path
from .model import PolicyPages, SharedPolicy, find_unselected_names

_NUMBER_OFFSET = 10**9  # added to a ruling's number for each level, so that numbers stay unique and sort by policy


@cache
def compute_template_digests() -> list[str]:
    """Digest the files of the template's roles and skills."""
    template = DiskView(f"{BUNDLE_DIRECTORY}/templates/project")
    paths = [*template.list_files_recursively(ROLES_DIRECTORY), *template.list_files_recursively(SKILLS_DIRECTORY)]
    return sorted(compute_source_digest(template.read_bytes(path) or b"") for path in paths)


def get_copied_script_path(hook: RulingMechanism) -> str | None:
    """Return the path in a shared copy of the script of `hook`, or None unless maestro registers that hook."""
    spec = find_hook_client(hook) if hook.kind == "hook" and hook.event else None
    return f"hooks/{spec.name}{get_target_path(hook).removeprefix(spec.hooks_directory)}" if spec else None


def merge_shared_pages(
    disk: DiskView, local: PolicyPages, diagnostics: DiagnosticList
) -> tuple[PolicyPages, SharedPolicy]:
    """Merge `local` with the shared pages, whose errors are also added to `diagnostics`."""
    if edits := shared_copy.find_copy_edits(disk):
        raise shared_copy.SharedCopyEditedError(*edits)
    layer = read_config_layer(disk, DiagnosticList())
    merger = _PageMerger(disk, diagnostics, SharedPolicy(origins=_find_limit_origins(layer)))
    pages = merger.merge_pages(layer, local, diagnostics)
    diagnostics.extend(find_role_collisions(pages.roles))
    return pages, merger.shared


def read_shared_rulings(disk: DiskView, diagnostics: DiagnosticList) -> list[Ruling]:
    merger, layer, rulings = _PageMerger(disk, diagnostics), read_config_layer(disk, DiagnosticList()), []
    while layer.parent:
        layer = layer.parent[0]
        rulings += merger.read_layer_rulings(layer)
    return rulings


def skip_resolved_mechanisms(ruling: Ruling) -> Ruling:
    """Make advisory a shared hook, which was checked when it was copied, and a shared limit, which may be tightened."""
    limit_prefixes = tuple(f"{key.lower()}." for key in TIGHTEN_ONLY_KEYS)
    mechanisms = [
        RulingMechanism("advisory", "resolved")
        if item.kind == "hook" or (item.kind == "config" and f"{item.target.lower()}.".startswith(limit_prefixes))
        else item
        for item in ruling.mechanisms
    ]
    return replace(ruling, mechanisms=mechanisms) if ruling.is_shared else ruling


def _find_limit_origins(layer: ConfigLayer) -> dict[str, str]:
    """Map each limit that is in effect as a shared policy set it to the path of that policy's config.json."""
    if not layer.parent:
        return {}
    parent = layer.parent[0]
    merged, shared, inherited_origins = layer.config.model, parent.config.model, _find_limit_origins(parent)
    keys = [f"floors.{area}" for area, floor in shared.floors.items() if merged.floors.get(area) == floor]
    keys += [f"forbid.{tier}" for tier in shared.forbid]
    keys += ["max"] if shared.max and shared.max == merged.max else []
    return {key: inherited_origins.get(key, parent.document.path) for key in sorted(keys)}


class _PageMerger:
    """Merges the pages of an `extends` chain, and records in `shared` what the project inherits."""

    def __init__(self, disk: DiskView, diagnostics: DiagnosticList, shared: SharedPolicy | None = None) -> None:
        self._disk, self._diagnostics, self.shared = disk, diagnostics, shared or SharedPolicy()

    def merge_pages(self, layer: ConfigLayer, local: PolicyPages, errors: DiagnosticList) -> PolicyPages:
        """Merge `local`, the pages of `layer`, with those it inherits. Add to `errors` what `local` would loosen."""
        if not layer.parent:
            return local
        parent, record = layer.parent
        self.shared.records[parent.directory] = record
        # What an intermediate policy would loosen is reported in its own repository.
        inherited = self.merge_pages(parent, self._read_pages(parent, record), DiagnosticList())
        roles = self._merge_roles(layer, local.roles, inherited.roles, errors)
        excluded_skills = find_unselected_names(list_template_names(SKILLS_DIRECTORY), parent.config.skills)
        skills = {skill.name.lower(): skill for skill in inherited.skills if skill.name not in excluded_skills}
        for skill in local.skills:
            is_edited = bool(skill.attachments) or not self._is_unedited(skill.path, record)
            other = skills.get(skill.name.lower())
            if other is None or is_edited or replace(other, parent_directory=skill.parent_directory) == skill:
                skills[skill.name.lower()] = skill
        return PolicyPages(roles, list(skills.values()), [*local.rulings, *inherited.rulings])

    def _merge_roles(
        self, layer: ConfigLayer, local_roles: list[RoleSource], inherited: list[RoleSource], errors: DiagnosticList
    ) -> list[RoleSource]:
        assert layer.parent
        parent, record = layer.parent
        rules, required_keys = PolicyRules(layer.config.compile_policy()), self.shared.required_roles
        template_names = [name.removesuffix(".md") for name in list_template_names(ROLES_DIRECTORY)]
        excluded_names = find_unselected_names(template_names, parent.config.roster)
        roles = {normalize_agent_name(role.name): role for role in inherited}
        roles = {key: role for key, role in roles.items() if role.name not in excluded_names or key in required_keys}
        required_keys |= {key for key, role in roles.items() if role.stage != "build"}
        required_by_name = {role.name.lower(): role for role in roles.values() if role.stage != "build"}
        for role in local_roles:
            key, shadowed = normalize_agent_name(role.name), required_by_name.get(role.code.lower())
            if shadowed and normalize_agent_name(shadowed.name) != key:  # in an agent_plan, codes take precedence
                message = f"the code `{role.code}` would shadow the shared role in {shadowed.path}"
                errors.append(role.make_diagnostic("loosens-shared-policy", "code", message, "choose another code"))
            if self._is_unedited(role.path, record):
                self.shared.unedited_role_paths.add(role.path)
            if (shared_role := roles.get(key)) is None:
                roles[key] = role
            elif self._compute_digest(role.path) == self._compute_digest(shared_role.path):
                roles[key] = replace(shared_role, path=role.path, key_lines=role.key_lines)
            elif role.path not in self.shared.unedited_role_paths:
                roles[key] = _override_role(role, shared_role, rules, record, errors)
        for key in required_keys & roles.keys():  # a lower local default must not lower these
            if not roles[key].model and rules.get_rank(rules.default) < rules.get_rank(parent.config.model.default):
                roles[key] = replace(roles[key], model=parent.config.model.default)
        return sorted(roles.values(), key=lambda role: role.path.rpartition("/agents/")[2])

    def _compute_digest(self, path: str) -> str:
        return compute_source_digest(self._disk.read_bytes(path) or b"")

    def _is_unedited(self, path: str, record: CopyRecord) -> bool:
        return self._compute_digest(path) in (*compute_template_digests(), *record.template)

    def _read_pages(self, layer: ConfigLayer, record: CopyRecord) -> PolicyPages:
        skills = read_skills(self._disk, self._diagnostics, f"{layer.directory}/skills")
        for skill in skills:
            for name, file in skill.attachments.items():
                skill.attachments[name] = replace(file, executable=f"skills/{skill.name}/{name}" in record.executable)
        roles = read_roles(self._disk, self._diagnostics, f"{layer.directory}/agents")
        return PolicyPages(roles, skills, self.read_layer_rulings(layer))

    def read_layer_rulings(self, layer: ConfigLayer) -> list[Ruling]:
        """Read the rulings of a shared `layer`, with `shared/` before each id."""
        prefix = f"{layer.directory}/".removeprefix("maestro/")
        rulings = read_rulings(self._disk, self._diagnostics, layer.config.project.areas, f"{layer.directory}/rulings")
        return [
            replace(
                ruling,
                id=prefix + ruling.id,
                number=ruling.number + _NUMBER_OFFSET * prefix.count("/"),
                successor=ruling.successor and prefix + ruling.successor,
                related={prefix + related_id: line for related_id, line in ruling.related.items()},
                mechanisms=list(self._adapt_mechanisms(ruling, layer.directory, prefix)),
            )
            for ruling in rulings
        ]

    def _adapt_mechanisms(self, ruling: Ruling, directory: str, prefix: str) -> Iterator[RulingMechanism]:
        """Adapt the mechanisms of `ruling` to the project, which lacks the files of the ruling's repository."""
        for item in ruling.mechanisms:
            if (script := get_copied_script_path(item)) and (spec := find_hook_client(item)):
                # Only the guard's directory is both owned by maestro and protected by the client.
                name = prefix + script.split("/", 2)[2]
                path = f"{spec.guard_directory}/{name.replace('-', '--').replace('/', '-')}"
                if ruling.status == "active":
                    self.shared.scripts[path] = f"{directory}/{script}"
                yield replace(item, target=path)
            elif item.kind == "hook" or (item.kind == "test" and not self._disk.stat_path(get_target_file(item)).mode):
                reason = f"its {item.kind}, {item.target}, runs only in its own repository"
                yield RulingMechanism("advisory", reason, item.line)
            else:
                yield item


def _override_role(
    local: RoleSource, shared: RoleSource, rules: PolicyRules, record: CopyRecord, errors: DiagnosticList
) -> RoleSource:
    """Apply `local` to `shared`. It inherits the limits that it does not set, and can't loosen any."""
    role = replace(local, ceiling=local.ceiling or shared.ceiling)
    if shared.stage != "build":
        inherited = {key: getattr(shared, key) for key in ("model", "area", "code") if key not in local.key_lines}
        role = replace(role, name=shared.name, extra_fields=shared.extra_fields | local.extra_fields, **inherited)
    if not (messages := find_shared_role_loosenings(rules, shared, role)):
        return role
    for message in messages:
        description = f"this would loosen the shared role in {shared.path}: {message[0].lower()}{message[1:-1]}"
        errors.append(make_loosening(local.path, 1, description, f"{local.path}: {message}", record))
    role = replace(shared, path=local.path, key_lines=local.key_lines)
    return replace(role, description=local.description, prompt=local.prompt)

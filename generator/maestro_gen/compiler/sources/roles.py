"""Read maestro/agents/<role>.md: front matter and a prompt, which is never evaluated as a template."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from maestro_gen.portable.common.policy_rules import PolicyRules, RoutingRole, normalize_model
from maestro_gen.portable.guard.agent_definitions import normalize_agent_name
from maestro_gen.support import limits
from maestro_gen.support.diagnostics import Diagnostic, DiagnosticList, suggest_known_name
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.formats import frontmatter
from maestro_gen.support.layout import ROLES_DIRECTORY

from .config_validation import find_tier_fault
from .json_document import find_misspelled_key
from .pages import decode_page, parse_pages

_STAGES = ("plan", "build", "gate")
_ROLE_KEYS = ("name", "description", "stage", "model", "max", "area", "code")
_VALID_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")


class RoleSource(msgspec.Struct, frozen=True, kw_only=True):
    path: str
    name: str
    description: str
    stage: str
    model: str | None
    area: str | None
    code: str
    extra_fields: dict[str, Any]  # the other front matter, which is copied to Claude Code's agent file
    prompt: str
    key_lines: dict[str, int]  # lowercase key -> line number
    ceiling: str | None = None  # the `max` key

    @property
    def routing_role(self) -> RoutingRole:
        return RoutingRole(self.name, self.stage, self.model, self.area, self.ceiling)

    def make_diagnostic(self, code: str, key: str, description: str, fix: str, is_warning: bool = False) -> Diagnostic:
        return Diagnostic(code, self.path, self.key_lines.get(key, 1), description, fix, is_warning=is_warning)


def read_roles(disk: DiskView, diagnostics: DiagnosticList, directory: str = ROLES_DIRECTORY) -> list[RoleSource]:
    roles = parse_pages(disk, directory, limits.MAX_ROLES, diagnostics, _parse_role, RoleSource)
    diagnostics.extend(find_role_collisions(roles))
    return roles


def find_role_collisions(roles: list[RoleSource]) -> Iterator[Diagnostic]:
    first_roles: dict[tuple[str, str], RoleSource] = {}
    for role in roles:
        # File systems and Claude Code treat names that differ only in case or punctuation as equal.
        for key, value in (("name", normalize_agent_name(role.name)), ("code", role.code.lower())):
            if (other := first_roles.setdefault((key, value), role)) is not role:
                description = f"the {key} `{getattr(role, key)}` clashes with `{getattr(other, key)}` in {other.path}"
                yield role.make_diagnostic(f"duplicate-role-{key}", key, description, "change one of them")
                break


def _parse_role(path: str, data: bytes) -> RoleSource:
    text = decode_page(path, data)
    page, errors = frontmatter.parse_page(path, text), DiagnosticList()
    fields = {key.lower(): str(value).strip() for key, value in page.fields.items() if value is not None}
    role = RoleSource(
        path=path,
        name=fields.get("name", ""),
        description=fields.get("description", ""),
        stage=fields.get("stage", "").lower() or "build",
        model=normalize_model(fields.get("model", "")) or None,
        area=fields.get("area") or None,
        code=fields.get("code") or fields.get("name", ""),
        extra_fields={key: value for key, value in page.fields.items() if key.lower() not in _ROLE_KEYS},
        prompt=page.body,
        key_lines={key.lower(): line for key, line in page.field_lines.items()},
        ceiling=normalize_model(fields.get("max", "")) or None,
    )
    for key, value in page.fields.items():
        if key in role.extra_fields and (known_key := find_misspelled_key(key, _ROLE_KEYS)):
            fix = f'did you mean "{known_key}"?'
            errors.append(role.make_diagnostic("unknown-key", key.lower(), f"`{key}` is not a known key", fix))
        elif key not in role.extra_fields and isinstance(value, dict | list):
            fix = "write it on one line"
            errors.append(role.make_diagnostic("invalid-value", key.lower(), f"`{key}` must be text", fix))
    missing_keys = [key for key in ("name", "description") if not fields.get(key)]
    errors += [role.make_diagnostic("missing-key", key, f"`{key}` is missing", "add it") for key in missing_keys]
    if role.name and (not _VALID_NAME.fullmatch(role.name) or normalize_agent_name(role.name) == "fork"):
        fix = "use up to 64 letters, digits, `-` and `_`, and not `fork`"
        errors.append(role.make_diagnostic("invalid-role-name", "name", f"`{role.name}` can't be a role's name", fix))
    if role.stage not in _STAGES:
        fix = suggest_known_name(role.stage, _STAGES)
        errors.append(role.make_diagnostic("invalid-value", "stage", f"`{role.stage}` is not a stage", fix))
    if not role.prompt:
        fix = "write one below the front matter"
        errors.append(Diagnostic("missing-prompt", path, text.count("\n") or 1, "has no prompt", fix))
    errors.raise_if_errors()
    return role


def check_role_tiers(role: RoleSource, rules: PolicyRules) -> Diagnostic | None:
    if role.model and role.model.lower() == "inherit":
        fix = "name a tier, or remove the line"
        return role.make_diagnostic("inherited-model", "model", "a role never inherits its model", fix)
    for key, model in (("model", role.model), ("max", role.ceiling)):
        if model and (fault := find_tier_fault(rules, model)):
            return role.make_diagnostic(fault.code, key, f"{key}: {fault.description}", fault.fix)
    if rules.is_below(role.ceiling, role.model):
        description = f"max: {role.ceiling} is below the role's model"
        return role.make_diagnostic("ceiling-exceeded", "max", description, "raise it, or lower `model`")
    if role.stage == "build" and rules.is_below(rules.ceiling, role.model):  # in other stages, `model` is a floor
        description = f"model: {role.model} is above model.max, which is {rules.ceiling}"
        fix = "lower it, or give the role an area with that floor"
        return role.make_diagnostic("ceiling-exceeded", "model", description, fix)
    return None

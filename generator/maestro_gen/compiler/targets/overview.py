"""The files that are generated for people and their editors: POLICY.md and the JSON Schemas."""

from collections.abc import Iterator

import msgspec

from maestro_gen.compiler.policy.mechanisms import INEFFECTIVE_MECHANISM, check_effectiveness, find_hook_client
from maestro_gen.compiler.policy.model import Policy
from maestro_gen.compiler.sources.board import BoardSchema
from maestro_gen.compiler.sources.config import MaestroConfig
from maestro_gen.compiler.sources.roles import RoleSource
from maestro_gen.compiler.sources.rulings.model import Ruling, RulingMechanism
from maestro_gen.portable.common.policy_rules import PolicyRules, RoutingRole
from maestro_gen.portable.routing.router import resolve_route
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.formats.json_text import format_json
from maestro_gen.support.layout import SHARED_DIRECTORY

from .client_target import build_hooks, load_target
from .instructions import TIER_DESCRIPTIONS
from .outputs import PACKAGE_SOURCE, POLICY_SOURCES, FileOutput, format_generated_notice
from .templates import render_template

_MAX_DIAGRAM_EDGES = 200  # GitHub refuses to draw a much larger diagram


def render_overview_files(policy: Policy, disk: DiskView) -> Iterator[FileOutput]:
    yield FileOutput("maestro/POLICY.md", _render_policy_page(policy, disk).encode(), POLICY_SOURCES)
    for name, schema_type in (("config", MaestroConfig), ("board", BoardSchema)):
        schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(schema_type)}
        yield FileOutput(f"maestro/{name}.schema.json", format_json(schema).encode(), PACKAGE_SOURCE)


def _render_policy_page(policy: Policy, disk: DiskView) -> str:
    rules, specs = policy.rules, policy.config.client_specs
    superseded = [ruling for ruling in policy.rulings if ruling.successor][-_MAX_DIAGRAM_EDGES:]
    flagged_paths = {warning.path for warning in policy.warnings if warning.code == INEFFECTIVE_MECHANISM}

    def describe_limitation(ruling: Ruling, mechanism: RulingMechanism) -> str:
        test_commands = policy.config.orchestrator.test_cmd.values()
        if ruling.path in flagged_paths and check_effectiveness(disk, mechanism, test_commands):
            return "not enforced as written; `maestro check` has the fix"
        return _describe_client_limitation(policy, ruling, mechanism)

    return render_template(
        "POLICY.md.jinja",
        notice=format_generated_notice("the sources in this directory"),
        policy=policy,
        config=policy.config,
        rules=rules,
        shared_directory=f"{SHARED_DIRECTORY}/",
        role_tiers=[_route_by_area(rules, role, policy.config.project.areas) for role in policy.roles],
        rulings_by_id={ruling.id: ruling for ruling in policy.rulings},
        describe_limitation=describe_limitation,
        delegate=rules.delegate and rules.format_delegate_name(),
        tier_descriptions=TIER_DESCRIPTIONS,
        efforts={spec.title: spec.efforts for spec in specs if spec.efforts},
        ids={spec.title: rules.ids[spec.name] for spec in specs if spec.name in rules.ids},
        hooks=[(spec.title, load_target(spec.name).HOOKS_NOTE, build_hooks(policy, spec)) for spec in specs],
        superseded=superseded,
        diagram_ids=sorted({ruling_id for ruling in superseded for ruling_id in (ruling.id, ruling.successor)}),
        format_mermaid_label=_format_mermaid_label,
    )


def _route_by_area(rules: PolicyRules, source: RoleSource, areas: list[str]) -> list[str]:
    """Return the role's default tier outside any area, then in each of `areas`."""
    role = RoutingRole("", source.stage, source.model, source.area, source.ceiling)
    default = resolve_route(rules, role)
    routes = [resolve_route(rules, role, areas=[area]) if area in rules.floors else default for area in areas]
    return ["delegate" if route.delegated else route.tier or route.model for route in (default, *routes)]


def _describe_client_limitation(policy: Policy, ruling: Ruling, mechanism: RulingMechanism) -> str:
    """Return a note if `mechanism` is not enforced in every client, and "" otherwise."""
    specs = policy.config.client_specs
    if mechanism.kind == "advisory":
        return "not enforced"
    if mechanism.kind == "guard":
        titles = [spec.title for spec in specs if not spec.has_workflows]
        return "; ".join(f"{title} has no workflows, so nothing to refuse there" for title in titles)
    if mechanism.kind != "hook" or find_hook_client(mechanism) is None:
        return ""
    covered_specs = {find_hook_client(other) for other in ruling.mechanisms if other.kind == "hook"}
    titles = [spec.title for spec in specs if spec not in covered_specs]
    return f"not enforced in {' or '.join(titles)}" if titles else ""


def _format_mermaid_label(title: str) -> str:
    text = title.replace("`", "")
    text = text if len(text) <= 60 else text[:60].rpartition(" ")[0] + " …"
    return "".join(char if char.isalnum() or char in " .,-…" else f"#{ord(char)};" for char in text)

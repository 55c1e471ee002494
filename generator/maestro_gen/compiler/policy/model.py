"""The validated policy: the view of a project that the targets, the runner, the loop and the audit use."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

import msgspec

from maestro_gen.compiler.sources.config import MaestroConfig
from maestro_gen.compiler.sources.pages import SkillSource
from maestro_gen.compiler.sources.roles import RoleSource
from maestro_gen.compiler.sources.rulings.model import Ruling, RulingMechanism
from maestro_gen.compiler.sources.shared_copy import COPY_RECORD_NAME, CopyRecord
from maestro_gen.portable.common.client_spec import SHARED_INSTRUCTIONS as AGENTS_MD
from maestro_gen.portable.common.policy_rules import PolicyRules
from maestro_gen.portable.common.policy_schema import CompiledPolicy
from maestro_gen.support import client_registry
from maestro_gen.support.diagnostics import Diagnostic
from maestro_gen.support.filesystem.disk_view import DiskView

from .ruling_checks import RulingScope


class BlockPlacement(msgspec.Struct, frozen=True):
    """The instruction file in which a client reads the policy block."""

    path: str
    pointers: dict[str, str] = {}  # path -> text, for files whose block only refers to `path`
    is_fallback: bool = False  # the client reads `path` only while its primary file is missing
    alternatives: tuple[str, ...] = ()  # other files that it reads; one that has another client's block serves both
    reads_all_files: bool = False  # it reads every client's file, so several blocks must become one in AGENTS.md
    pointers_to_shared: dict[str, str] = {}  # `pointers` if the block moves to AGENTS.md for such a client
    user_text_bytes: int = 0  # the size of the user's text in `path`, if the client limits the file's size


class BlockLocator(Protocol):
    """The part of a client's `target.py` that a policy needs before any output is rendered."""

    def locate_block(self, disk: DiskView) -> BlockPlacement:
        """Choose the file that must contain the policy block for this client to read it."""


def load_block_locator(client: str) -> BlockLocator:
    return client_registry.import_client_module(client, "target")


def place_blocks(disk: DiskView, clients: list[str]) -> dict[str, BlockPlacement]:
    """Reconcile the placements that `clients` prefer, so that each loads the policy block exactly once."""
    preferred = {client: load_block_locator(client).locate_block(disk) for client in clients}
    fixed = {placement.path: placement for placement in preferred.values() if not placement.alternatives}
    placements = {
        client: next((fixed[path] for path in placement.alternatives if path in fixed), placement)
        for client, placement in preferred.items()
    }
    # Creating any other instruction file could make a client stop reading its fallback file.
    if fallback := next((placement for placement in placements.values() if placement.is_fallback), None):
        return dict.fromkeys(placements, fallback)
    paths = {placement.path for placement in placements.values()}
    if len(paths) > 1 and any(placement.reads_all_files for placement in preferred.values()):
        for client, placement in placements.items():
            if placement.path != AGENTS_MD:
                placements[client] = BlockPlacement(AGENTS_MD, placement.pointers_to_shared)
    return placements


type MechanismsByKind = dict[str, list[tuple[Ruling, RulingMechanism]]]


class PolicyPages(NamedTuple):
    roles: list[RoleSource]
    skills: list[SkillSource]
    rulings: list[Ruling]


class SharedPolicy(msgspec.Struct, frozen=True):
    """What a project inherits from the policies that it extends."""

    records: dict[str, CopyRecord] = {}  # by the directory of the copy, the nearest first
    origins: dict[str, str] = {}  # `floors.<area>`, `forbid.<tier>` or `max` -> the shared config.json that sets it
    scripts: dict[str, str] = {}  # the path at which a shared hook runs -> its path in the copy
    required_roles: set[str] = set()  # the normalized names of the shared plan and gate roles; no roster excludes them
    unedited_role_paths: set[str] = set()  # of the roles that equal the template's

    @property
    def files(self) -> list[str]:
        records = self.records.items()
        return [f"{directory}/{name}" for directory, record in records for name in (COPY_RECORD_NAME, *record.files)]


class Policy(msgspec.Struct, frozen=True, eq=False):  # hashed by identity, so that it can be a cache key
    root: str
    config: MaestroConfig
    context: str
    roles: list[RoleSource]  # the rendered roles
    custom_roles: list[RoleSource]  # the rendered roles that the project's users wrote
    excluded_roles: list[RoleSource]  # the template's roles that the roster excludes
    skills: list[SkillSource]
    rulings: list[Ruling]
    mechanisms_by_kind: MechanismsByKind
    ruling_scopes: dict[str, RulingScope]  # by id, the active rulings that have an `Applies to:`
    compiled: CompiledPolicy  # the guard's policy.json
    rules: PolicyRules
    placements: dict[str, BlockPlacement]  # by client
    adopted_files: dict[str, bytes]  # original path -> original bytes, of the agent files that became roles
    source_digests: dict[str, str]  # path -> digest
    warnings: list[Diagnostic]
    shared: SharedPolicy | None = None

    @property
    def active_rulings(self) -> list[Ruling]:
        return [ruling for ruling in self.rulings if ruling.status == "active"]

    def get_mechanisms(self, kind: str) -> list[tuple[Ruling, RulingMechanism]]:
        return self.mechanisms_by_kind.get(kind, [])


def group_active_mechanisms(rulings: list[Ruling]) -> MechanismsByKind:
    groups: MechanismsByKind = {}
    for ruling in rulings:
        for mechanism in ruling.mechanisms if ruling.status == "active" else ():
            groups.setdefault(mechanism.kind, []).append((ruling, mechanism))
    return groups


def find_unselected_names(names: Iterable[str], selection: list[str] | None) -> set[str]:
    """Return the `names` that `selection`, the config's `roster` or `skills`, omits. None selects all."""
    selected_names = {name.strip().lower() for name in selection or ()}
    return {name for name in names if selection is not None and name.lower() not in selected_names}

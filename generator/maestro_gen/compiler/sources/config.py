"""The keys of maestro/config.json. Their defaults live here, since an update never touches the user's file."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import asdict

from maestro_gen.portable.common.client_spec import ClientSpec
from maestro_gen.portable.common.policy_rules import TIERS
from maestro_gen.portable.common.policy_schema import CompiledPolicy
from maestro_gen.support.client_registry import CLIENT_NAMES, get_spec, list_specs, list_targets

if TYPE_CHECKING:
    RuntimeName = str
else:
    RuntimeName = Literal[CLIENT_NAMES]
TierName = Annotated[str, Meta(examples=list(TIERS))]  # or a model id that ranks as one
PositiveCount = Annotated[int, Meta(ge=1)]
Seconds = Annotated[int, Meta(ge=1, le=7 * 24 * 3600)]
Dollars = Annotated[float, Meta(ge=0, le=1e9)]


class ConfigSection(Struct, frozen=True, rename="camel"):
    pass


class ProjectSection(ConfigSection, frozen=True):
    name: Annotated[str, Meta(description="The project's name.")] = ""
    areas: Annotated[list[str], Meta(description="The areas of work that tickets, roles and floors name.")] = []
    paths: Annotated[dict[str, list[str]], Meta(description="Each area's files, as gitignore-style patterns.")] = {}

    def find_area(self, name: str | None) -> str | None:
        """Return the item of `areas` that equals `name`, ignoring case."""
        return next((area for area in self.areas if area.lower() == (name or "").strip().lower()), None)


def _define_client_section(name: str, annotation: Any, fields: list[tuple[ClientSpec, str, Any]]) -> Any:
    """Define a section with a key of type `annotation` for each client, description and default in `fields`."""
    typed = [(spec.name, Annotated[annotation, Meta(description=text)], default) for spec, text, default in fields]
    return msgspec.defstruct(name, typed, bases=(ConfigSection,), frozen=True, module=__name__)


if TYPE_CHECKING:  # mypy can't follow types that are built from the client registry
    TargetsSection = ConfigSection
    BuilderArgsSection = ConfigSection
    ModelIdsSection = ConfigSection
else:
    _fields = [(spec, f"Generate {spec.title}'s files.", spec.is_default_target) for spec in list_targets()]
    TargetsSection = _define_client_section("TargetsSection", bool, _fields)
    _fields = [(spec, f"More arguments for `{spec.headless_command}` when it builds.", []) for spec in list_specs()]
    BuilderArgsSection = _define_client_section("BuilderArgsSection", list[str], _fields)
    _specs = [spec for spec in list_targets() if not spec.ids_name_tiers]
    _fields = [(spec, f"The model id that each tier means in {spec.title}.", {}) for spec in _specs]
    ModelIdsSection = _define_client_section("ModelIdsSection", dict[str, str], _fields)


class ModelSection(ConfigSection, frozen=True, forbid_unknown_fields=True):
    default: Annotated[TierName, Meta(description="The tier of delegated work that names none.")] = "sonnet"
    floors: Annotated[dict[str, TierName], Meta(description="The weakest tier that may work in each area.")] = {}
    forbid: Annotated[list[TierName], Meta(description="Tiers that must not be dispatched.")] = []
    ranks: Annotated[dict[str, TierName], Meta(description="The tier of each model id that has none in its name.")] = {}
    max: Annotated[TierName | None, Meta(description="The strongest tier that a call may name for delegated work.")] = (
        None
    )
    main: Annotated[TierName | None, Meta(description="The tier that a conversation starts on.")] = None
    ids: ModelIdsSection = field(default_factory=ModelIdsSection)


class PriceOverride(ConfigSection, frozen=True, forbid_unknown_fields=True):
    input: Annotated[Dollars, Meta(description="US dollars for a million input tokens that are not cached.")]
    output: Annotated[Dollars, Meta(description="For a million output tokens, reasoning included.")]
    cache_read: Annotated[Dollars | None, Meta(description="For a million cache reads; `input` if absent.")] = None
    cache_write: Annotated[Dollars | None, Meta(description="For a million cache writes; `input` if absent.")] = None
    cache_write_hour: Annotated[
        Dollars | None, Meta(description="For a million one-hour cache writes; `cacheWrite` if absent.")
    ] = None


class OrchestratorSection(ConfigSection, frozen=True):
    test_cmd: Annotated[dict[str, str], Meta(description="Each area's test command, for `maestro run`.")] = {}


class CrossReviewSide(ConfigSection, frozen=True):
    runtime: Annotated[RuntimeName | None, Meta(description="The runtime, where the ticket names none.")] = None
    model: Annotated[str | None, Meta(description="A tier or a model id, where the ticket names none.")] = None


class CrossReviewSection(ConfigSection, frozen=True):
    dev: CrossReviewSide = field(default_factory=CrossReviewSide)
    reviewer: CrossReviewSide = field(default_factory=CrossReviewSide)


class DelegateSection(ConfigSection, frozen=True, omit_defaults=True):
    runtime: Annotated[RuntimeName, Meta(description="The runtime that takes build work that names no tier.")]
    provider: Annotated[str | None, Meta(description="The provider, for a runtime that takes one.")] = None
    model: Annotated[str | None, Meta(description="The model id there, or a tier if the runtime has tiers.")] = None


class RunSection(ConfigSection, frozen=True):
    timeout_seconds: Annotated[Seconds, Meta(description="The longest that an agent or a test command runs.")] = 3600
    budget_usd: Annotated[
        Annotated[float, Meta(gt=0, le=1e9)] | None,
        Meta(description="What one ticket may cost in US dollars, over all of its stages and retries."),
    ] = None
    setup_cmd: Annotated[str, Meta(description="The command that installs dependencies in a ticket's worktree.")] = ""
    builder_args: BuilderArgsSection = field(default_factory=BuilderArgsSection)


class LoopSection(ConfigSection, frozen=True):
    every_jobs: Annotated[PositiveCount, Meta(description="Judge after this many jobs.")] = 20
    max_lines: Annotated[PositiveCount, Meta(description="Judge when a file that is pruned grows past this.")] = 200
    max_per_day: Annotated[int, Meta(ge=0, description="The most judgement passes in 24 hours.")] = 4
    runtime: Annotated[RuntimeName, Meta(description="The runtime of the judgement pass.")] = CLIENT_NAMES[0]
    model: Annotated[str, Meta(description="Its tier or model id.")] = "opus"
    timeout_seconds: Annotated[Seconds, Meta(description="The longest that a judgement pass runs.")] = 900


class GuardSection(ConfigSection, frozen=True, forbid_unknown_fields=True):
    python: Annotated[
        str | None, Meta(description="The interpreter that the guard's hooks try first: a name or an absolute path.")
    ] = None


class MaestroConfig(ConfigSection, frozen=True):
    """A maestro project's model-routing policy."""

    schema: Annotated[str, Meta(description="The JSON Schema, for editors.")] = field(default="", name="$schema")
    extends: Annotated[
        str | None, Meta(description="A shared policy: a git URL with an optional `@ref`, or a path.")
    ] = None
    project: ProjectSection = field(default_factory=ProjectSection)
    targets: TargetsSection = field(default_factory=TargetsSection)
    model: ModelSection = field(default_factory=ModelSection)
    roster: Annotated[list[str] | None, Meta(description="The template's roles to render; all if absent.")] = None
    skills: Annotated[list[str] | None, Meta(description="The template's skills to render; all if absent.")] = None
    human_gates: Annotated[list[str], Meta(description="The sign-offs that a ticket's human_gate may name.")] = []
    orchestrator: OrchestratorSection = field(default_factory=OrchestratorSection)
    cross_review: CrossReviewSection = field(default_factory=CrossReviewSection)
    delegate: DelegateSection | None = None
    run: RunSection = field(default_factory=RunSection)
    loop: LoopSection = field(default_factory=LoopSection)
    guard: GuardSection = field(default_factory=GuardSection)
    prices: Annotated[
        dict[str, PriceOverride], Meta(description="Your own prices by model id, in place of list prices.")
    ] = {}

    @property
    def client_names(self) -> list[str]:
        return [client for client, is_enabled in asdict(self.targets).items() if is_enabled]

    @property
    def client_specs(self) -> list[ClientSpec]:
        return list(map(get_spec, self.client_names))

    def compile_policy(self, *runtimes: str) -> CompiledPolicy:
        """Build the config's part of policy.json. `runtimes` are also in use, as when a ticket names one."""
        sides = asdict(self.cross_review)
        section_runtimes = (section.runtime for section in (*sides.values(), self.delegate, self.loop) if section)
        in_use = {*self.client_names, *section_runtimes, *runtimes}
        defaults = {spec.name: spec.default_ids for spec in list_specs() if spec.name in in_use and spec.default_ids}
        ids = {client: {**defaults.get(client, {}), **tier_ids} for client, tier_ids in asdict(self.model.ids).items()}
        aliases = {name: {alias: tier for tier, alias in tier_ids.items()} for name, tier_ids in defaults.items()}
        compiled: CompiledPolicy = {
            "default": self.model.default,
            "floors": self.model.floors,
            "forbid": self.model.forbid,
            "ranks": self.model.ranks,
            "max": self.model.max,
            "main": self.model.main,
            "ids": {client: tier_ids for client, tier_ids in ids.items() if tier_ids},
            "paths": self.project.paths,
            "delegate": msgspec.to_builtins(self.delegate),
            "crossReview": {name: side.model for name, side in sides.items() if side.model},
            "runtimes": {
                "usual": {
                    "home": next(iter(self.client_names), CLIENT_NAMES[0]),
                    **{name: side.runtime for name, side in sides.items() if side.runtime},
                },
                "all": list(CLIENT_NAMES),
                "efforts": {effort: tier for spec in list_specs() for tier, effort in spec.efforts.items()},
                "withoutTiers": [spec.name for spec in list_specs() if not spec.has_tiers],
                "namesTiers": next(spec.name for spec in list_specs() if spec.ids_name_tiers),
            },
            "roles": {},
            "guards": {},
            "denyPaths": {},
            "denyCommands": {},
        }
        return compiled | {"aliases": aliases} if aliases else compiled

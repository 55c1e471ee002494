"""A loaded policy.json, and the ranking of models under it."""

from __future__ import annotations

from collections.abc import Iterable

from .records import FrozenRecord

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .policy_schema import CompiledPolicy


TIERS = ("haiku", "sonnet", "opus", "fable")
# Aliases that an agent file may use for a tier, with the tiers that each can resolve to, the weakest first.
# `opusplan` is opus only in plan mode, and `best` is fable if the account has access to it.
_ALIASES = {"opusplan": ("sonnet",), "best": ("opus", "fable")}


class RoutingRole(FrozenRecord):
    """The attributes of an agent that the routing rule reads."""

    name: str
    stage: str | None = None  # plan, build or gate; None for an agent that is not a role of the policy
    model: str | None = None
    area: str | None = None
    ceiling: str | None = None


GENERAL_ROLE = RoutingRole("general-purpose", "build")


class PolicyRules:
    """The values of a `CompiledPolicy`, which documents them, with defaults for its optional keys."""

    def __init__(self, compiled: CompiledPolicy) -> None:
        self.default, self.ceiling, self.forbid = compiled["default"], compiled.get("max"), compiled["forbid"]
        self.floors, self.paths = compiled["floors"], compiled["paths"]
        self.delegate, self.cross_review = compiled["delegate"], compiled["crossReview"]
        self.denied_paths, self.denied_commands = compiled["denyPaths"], compiled.get("denyCommands", {})
        self.guards, self.shared = compiled["guards"], compiled.get("shared", {})
        self.injects_rulings = compiled.get("givesRulings", False)
        self.protected = compiled.get("protected", {})
        self.plugin_paths = [path[3:] for path in self.protected.get("settings", ()) if path.startswith("**/")]
        self.roles = {
            name: RoutingRole(name, role.get("stage"), role.get("model"), role.get("area"), role.get("max"))
            for name, role in compiled["roles"].items()
        }

        self.ids, self._aliases = compiled.get("ids", {}), compiled.get("aliases", {})
        ranks = {model.lower(): tier for model, tier in compiled["ranks"].items()}
        # An id that several tiers map to ranks as the strongest of them, and passes a ceiling as the weakest.
        id_tiers = [(ids[tier].lower(), tier) for tier in TIERS for ids in self.ids.values() if tier in ids]
        self.ranks, self._weakest_ranks = dict(id_tiers) | ranks, dict(reversed(id_tiers)) | ranks

        runtimes = compiled.get("runtimes", {})
        self.runtimes = {"home": "", **runtimes.get("usual", {})}
        self.runtimes_without_tiers = runtimes.get("withoutTiers", [])
        self.tier_naming_runtime = runtimes.get("namesTiers", "")
        self.client_programs, self.tier_of_effort = runtimes.get("all", []), runtimes.get("efforts", {})

    def has_ceiling(self) -> bool:
        return bool(self.ceiling) or any(role.ceiling for role in self.roles.values())

    def describe_origin(self, key: str) -> str:
        """Return a message suffix that names the shared config file that sets `key`, or "" if none does."""
        return f" (from {self.shared[key]})" if key in self.shared else ""

    def get_tier(self, model: str | None) -> str | None:
        """Return the tier of `model`, which is a tier's name or a model id, or None if it is unranked."""
        return self._find_tier(self.ranks, model)

    def get_weakest_tier(self, model: str | None) -> str | None:
        """Like `get_tier`, but return the weakest of the tiers that map to an id, to compare with a ceiling."""
        return self._find_tier(self._weakest_ranks, model)

    def _find_tier(self, ranks: dict[str, str], model: str | None) -> str | None:
        name = (model or "").strip().lower()
        if name in TIERS:
            return name
        if tier := ranks.get(name) or ranks.get(name.partition("[")[0]) or find_tier_in_name(name):
            return tier
        aliases = self._aliases.get(name.partition("-")[0], {})
        alias = max((alias for alias in aliases if f"-{alias}-" in f"{name}-"), key=len, default="")
        return ranks.get(alias) or aliases.get(alias)

    def is_misspelled(self, model: str) -> bool:
        """`opus-4.5` and `sonnet.` contain a tier's name, but are neither a tier nor an id that a provider accepts."""
        name = model.strip().lower().partition("[")[0]
        return not self.get_tier(model) or (name.startswith(TIERS) and name not in (*TIERS, *_ALIASES, *self.ranks))

    def find_floored_area(self, area: object) -> str | None:
        """Return the key of `floors` that equals `area`, ignoring case."""
        return next((name for name in self.floors if name.lower() == str(area).strip().lower()), None)

    def get_rank(self, model: str | None) -> int:
        """Return the index of `model`'s tier in TIERS, or -1 if it is unranked."""
        tier = self.get_tier(model)
        return TIERS.index(tier) if tier else -1

    def select_strongest(self, models: Iterable[str]) -> str:
        """The first of equal `models` wins, so that a model id is not replaced by its bare tier."""
        return max(models, key=self.get_rank)

    def is_below(self, model: str | None, floor: str | None) -> bool:
        """Return False if either argument is unranked."""
        return 0 <= self.get_rank(model) < self.get_rank(floor)

    def is_forbidden(self, model: str | None) -> bool:
        """An id that has a forbidden tier only through `ranks` is allowed."""
        tiers = _list_tiers_in_name(model) if model and self.forbid else ()
        return any(tier in self.forbid for tier in tiers) and tiers[0] == self.get_tier(model)

    def find_nearest_allowed_tier(self, model: str) -> str:
        """Return the weakest allowed tier that is not below `model`, or else the strongest allowed tier."""
        tiers = [tier for tier in TIERS if tier not in self.forbid]
        return next((tier for tier in tiers if self.get_rank(tier) >= self.get_rank(model)), tiers[-1])

    def format_delegate_name(self) -> str:
        delegate = self.delegate or {}
        provider = f" on {delegate['provider']}" if "provider" in delegate else ""
        return f"{delegate.get('runtime')}{provider} ({delegate.get('model', self.default)})"

    def describe_delegation(self) -> str:
        name = self.format_delegate_name()
        return f"Build work that names no allowed tier goes to {name} (`delegate` in the policy)."


def normalize_model(model: str) -> str:
    """Strip `model`, and lowercase it if it is a tier's name. A model id keeps its case."""
    return model.strip().lower() if model.strip().lower() in TIERS else model.strip()


def find_tier_in_name(model: str) -> str | None:
    return next(iter(_list_tiers_in_name(model)), None)


def _list_tiers_in_name(model: str) -> tuple[str, ...]:
    tokens = "".join(character if character.isalpha() else " " for character in model.lower()).split()
    return next(
        ((word,) for word in tokens if word in TIERS), _ALIASES.get(model.strip().lower().partition("[")[0], ())
    )

"""Derive a Codex agent's tier from its model and its reasoning effort."""

from __future__ import annotations

from maestro_gen.clients.codex.spec import SPEC, TIER_OF_EFFORT
from maestro_gen.portable.common.policy_rules import PolicyRules
from maestro_gen.portable.common.system import join, read_json
from maestro_gen.portable.common.text_formats import find_last_record
from maestro_gen.portable.guard.interface import CallerModel, HookRequest

_SMALL_MODEL_MARKERS = {"luna", "mini", "nano"}  # a hyphen-separated part of the id
# The list that is built into the supported versions, as `codex debug models` prints it.
BUILT_IN_DEFAULT_EFFORTS = {
    "low": "gpt-6.3-astra gpt-6.2-astra gpt-6-astra gpt-6.2-sol gpt-6.1-sol gpt-5.6-sol gpt-6.1-terra "
    "gpt-daybreak-blue-latest",
    "medium": "gpt-6-sol gpt-6-luna gpt-5.6-terra gpt-5.6-luna gpt-5.5 gpt-5.4 gpt-5.4-mini gpt-5.2 "
    "gpt-daybreak-red-latest codex-auto-review",
}


def get_model_tier(rules: PolicyRules, model: str | None) -> str | None:
    """The highest tier that `model` can rank as at any effort, or None if the effort alone decides."""
    is_small = _SMALL_MODEL_MARKERS.intersection((model or "").lower().split("-"))
    return rules.get_tier(model) or ("haiku" if is_small else None)


def get_effort_tier(model: str, effort: str | None) -> str | None:
    return TIER_OF_EFFORT.get(effort or _read_default_effort(model))


def get_effective_tier(rules: PolicyRules, model: str, effort_tier: str | None) -> str | None:
    """The lower of `effort_tier` and the tier of `model`, ignoring one that is unknown."""
    return min(filter(None, (effort_tier, get_model_tier(rules, model))), key=rules.get_rank, default=None)


def _read_default_effort(model: str) -> str:
    """Codex caches the model list that it last fetched, which overrides the built-in one."""
    try:
        entries = read_json(join(SPEC.get_home(), "models_cache.json"))["models"]
        return next(str(entry["default_reasoning_level"]) for entry in entries if entry["slug"] == model)
    except (OSError, ValueError, KeyError, TypeError, StopIteration):
        return next((effort for effort, models in BUILT_IN_DEFAULT_EFFORTS.items() if model in models.split()), "")


def find_caller_model(request: HookRequest) -> CallerModel:
    """No payload has the agent's effort, but its rollout (Codex's term for a transcript) does."""
    # At SubagentStop, `transcript_path` is the parent's rollout.
    rollout = request.payload.get("agent_transcript_path") or request.payload.get("transcript_path") or ""
    if (record := find_last_record(rollout, "turn_context")) is None:
        notice = "Codex tells hooks your effort only through your rollout; run it without `--ephemeral`."
        return CallerModel(None, notice)
    model = record["payload"].get("model") or ""
    if tier := get_effective_tier(request.rules, model, get_effort_tier(model, record["payload"].get("effort"))):
        return CallerModel(tier)
    return CallerModel(None, f"The effort of {model} is not known here; ask the user to set model_reasoning_effort.")


def read_conversation_model(request: HookRequest) -> str:
    """Read the main agent's model from its rollout, whose file name ends in the session id."""
    from glob import escape, glob

    pattern = f"{escape(SPEC.get_home())}/sessions/*/*/*/*-{escape(request.session_id)}.jsonl"
    rollouts = glob(pattern) if request.agent_id else []
    record = find_last_record(rollouts[0], "turn_context") if rollouts else None
    return str((record["payload"] if record else request.payload)["model"])

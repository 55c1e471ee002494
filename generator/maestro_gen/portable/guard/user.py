"""The entry point of the user-level guard: check a request against the policy of each project that it affects.

It reads a project's files as data, and runs none of its code.
"""

from __future__ import annotations

import json
import os
import sys
import time

from maestro_gen import __version__
from maestro_gen.portable.common.escapes import escape_controls
from maestro_gen.portable.common.lock_file import parse_version
from maestro_gen.portable.common.state_files import USER_STATE_DIRECTORY, claim_request
from maestro_gen.portable.common.system import fold_case, join, realpath, relpath
from maestro_gen.portable.rules.write_access import read_lock_records

from .interface import Decision, GuardAdapter, HookRequest
from .main import build_request, evaluate_payload, write_response
from .project_discovery import find_affected_projects

TYPE_CHECKING = False
if TYPE_CHECKING:
    from maestro_gen.portable.common.policy_schema import CompiledPolicy

_CLAIM_DELAY_SECONDS = 0.1
_OUTDATED_NOTICE = (
    "maestro: the user-level guard is older than this project's; upgrade maestro, then run `maestro hooks install`."
)
_EMPTY_POLICY: CompiledPolicy = {  # enough to parse a request before its project is known
    "default": "haiku",
    "floors": {},
    "paths": {},
    "forbid": [],
    "ranks": {},
    "delegate": None,
    "crossReview": {},
    "roles": {},
    "guards": {},
    "denyPaths": {},
}


def handle_hook(guard_directory: str, adapter: GuardAdapter) -> int:
    """Check the payload on standard input. `sys.argv[1]` is the directory in which the conversation started."""
    raw_payload, start = sys.stdin.buffer.read(), realpath(sys.argv[1])
    payload, state_directory = json.loads(raw_payload), join(adapter.SPEC.get_home(), USER_STATE_DIRECTORY)
    try:
        os.makedirs(state_directory, exist_ok=True)
    except OSError:  # without claims, a request may be checked twice
        state_directory = os.devnull
    request, decisions = build_request(adapter, start, json.dumps(_EMPTY_POLICY).encode(), payload), []
    for root in find_affected_projects(request, state_directory):
        is_inside = fold_case(f"{start}/").startswith(fold_case(f"{root}/"))
        if is_outdated := is_inside and _has_newer_guard(root):
            time.sleep(_CLAIM_DELAY_SECONDS)  # let the project's hook claim first, since it supports all of its policy
        if claim_request(state_directory, guard_directory, root, raw_payload):
            request, decision = _evaluate_project(request, payload, root, not is_inside)
            if is_outdated and payload.get("hook_event_name") == "SessionStart":
                decision = decision.merge(Decision(notice=_OUTDATED_NOTICE))
            decisions.append(decision if is_inside else _prefix_project_name(decision, relpath(root, start)))
    return write_response(request, _combine_decisions(decisions)) if decisions else 0


def _evaluate_project(
    request: HookRequest, payload: dict[str, object], root: str, started_outside: bool
) -> tuple[HookRequest, Decision]:
    try:
        return evaluate_payload(request.adapter, root, payload, started_outside)
    except Exception as error:  # a failure in one project stops neither the call nor the other projects' checks
        failure = f"failed on {request.adapter.SPEC.guard_directory}/policy.json ({type(error).__name__})"
        notice = f"maestro: the user-level guard {failure} and let the call run; run `maestro doctor` in that project."
        return request, Decision(notice=notice)


def _has_newer_guard(root: str) -> bool:
    installed_version = parse_version(__version__)
    return any(parse_version(str(record.get("guard"))) > installed_version for record in read_lock_records(root))


def _prefix_project_name(decision: Decision, project: str) -> Decision:
    """Name `project` in each message, since the paths in it are relative to that project's root."""
    prefix = f"maestro: in {escape_controls(project)}, "
    return Decision(**{name: text.replace("maestro: ", prefix, 1) for name, text in vars(decision).items()})


def _combine_decisions(decisions: list[Decision]) -> Decision:
    """A refusal by any project refuses the call, and the messages of all projects are shown."""
    texts = {name: [getattr(decision, name) for decision in decisions] for name in Decision.__annotations__}
    return Decision(**{name: "\n".join(filter(None, values)) for name, values in texts.items()})

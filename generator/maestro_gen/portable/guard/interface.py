"""The interface between the guard and a client's adapter: the request, its event, and the decision."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from functools import cached_property

from maestro_gen.portable.common.client_spec import ClientSpec
from maestro_gen.portable.common.policy_rules import PolicyRules, RoutingRole
from maestro_gen.portable.common.records import FrozenRecord
from maestro_gen.portable.common.state_files import HELD_MARKER, JOB_VARIABLE, has_state_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Protocol

    from maestro_gen.portable.routing.router import ModelRoute, TicketFields
    from maestro_gen.portable.routing.tickets import TicketIndex

    from .agent_definitions import AgentDefinition, AgentFile
else:
    Protocol = object

EXEMPT_VARIABLE = "MAESTRO_EXEMPT_MAIN"


class GuardAdapter(Protocol):
    """A client's `guard` package. `hook_protocol.py` has the implementations that most clients share."""

    @property
    def SPEC(self) -> ClientSpec: ...

    def complete_request(self, request: HookRequest) -> HookRequest:
        """Return `request` with the fields replaced whose defaults are wrong for this client."""

    def parse_event(self, request: HookRequest) -> HookEvent | None:
        """Return the event in `request.payload`, or None if there is nothing to check. May raise RefusalError."""

    def format_response(self, request: HookRequest, decision: Decision) -> HookResponse: ...

    def find_caller_model(self, request: HookRequest) -> CallerModel:
        """Use `request.caller`, which caches the result."""

    def format_dispatch_call(self, agent: str | None, tier: str, area: str = "") -> str:
        """Format the tool call that starts `agent` (None for the general one) on `tier`, with `area` in its label."""

    def find_agent(self, rules: PolicyRules, root: str, name: str) -> AgentDefinition | None:
        """Find the role, agent file or built-in agent called `name`."""

    def list_agent_files(self, directory: str, excluded_paths: set[str]) -> Iterator[AgentFile]: ...

    def find_command_end_time(self, request: HookRequest, call_id: str) -> float | None:
        """Return the recorded end time of a command that ended without a CommandEndEvent."""

    def find_tickets(self, board: TicketIndex, label: str) -> list[TicketFields]:
        """Find the tickets that a dispatch's `label` names."""

    def find_overriding_settings(self, rules: PolicyRules, root: str) -> Iterator[tuple[str, str, str]]:
        """Yield the location, message and fix of each setting on this machine that overrides the policy."""


class CallerModel(FrozenRecord):
    name: str | None  # a tier or a model id
    notice: str = ""  # why `name` is None, if the user can fix that


class HookRequest(FrozenRecord):
    """One hook call, for the project at `root`. Only the adapter reads `payload`."""

    adapter: GuardAdapter
    root: str
    rules: PolicyRules
    policy_data: bytes  # the policy.json that `rules` was loaded from
    payload: dict[str, Any]
    cwd: str
    session_id: str
    agent_id: str  # empty for the main agent
    started_outside: bool  # the conversation started outside `root`
    is_role_loaded: Callable[[str], bool]
    accepts_context: bool = True  # the client passes `Decision.context` to the agent at this event
    skips_prompts: bool = False  # the client may run a call without asking `Decision.question`

    @property
    def agent_key(self) -> str:
        return f"{self.session_id}/{self.agent_id}"

    @property
    def can_ask_user(self) -> bool:
        """A job has no user to ask."""
        return self.adapter.SPEC.can_ask and JOB_VARIABLE not in os.environ

    @cached_property
    def caller(self) -> CallerModel:
        """Read this only when needed, since some clients make it wait for a transcript."""
        return self.adapter.find_caller_model(self)

    @cached_property
    def writer(self) -> str | None:
        """The model to compare with floors: the caller's, or EXEMPT_WRITER."""
        from maestro_gen.portable.rules.write_access import EXEMPT_WRITER

        is_exempt = os.environ.get(EXEMPT_VARIABLE) == "1" and not self.agent_id
        return EXEMPT_WRITER if is_exempt and not has_state_file(self.root, HELD_MARKER) else self.caller.name

    def format_handover_call(self, area: str) -> str:
        """Format a dispatch of an agent that may edit `area`: its build role, if it has one."""
        from maestro_gen.portable.routing.router import resolve_default_model

        rules = self.rules
        role = next((role for role in rules.roles.values() if role.area == area and role.stage == "build"), None)
        tier = rules.find_nearest_allowed_tier(resolve_default_model(rules, role) if role else rules.floors[area])
        if role and self.is_role_loaded(role.name):
            return self.adapter.format_dispatch_call(role.name, tier)
        return self.adapter.format_dispatch_call(None, tier, area if rules.is_below(rules.ceiling, tier) else "")


class HookEvent(FrozenRecord):
    """The client-neutral content of a request. Paths are absolute."""


class NoticeEvent(HookEvent):
    """The adapter has checked the call itself, and allows it with `notice`."""

    notice: str


class SessionStartEvent(HookEvent):
    notice: str = ""


class WriteEvent(HookEvent):
    paths: list[str]


class ReadEvent(HookEvent):
    """An agent reads `paths` or has finished editing them, so only scoped rulings apply."""

    paths: list[str]


class CommandStartEvent(HookEvent):
    call_id: str
    command: str | None  # None for a tool that is not a shell but could change any file
    reports_end: bool = True  # if the call runs, a CommandEndEvent follows


class CommandEndEvent(HookEvent):
    """A command has returned, with any exit status."""

    call_id: str
    duration_seconds: float | None = None  # excluding the wait for the user's permission
    is_still_running: bool = False  # in the background
    command: str | None = None  # set only if the client accepts no context before a command


class StopEvent(HookEvent):
    """An agent is about to end its turn."""

    is_idle: bool = False  # the client reports that none of the agent's background commands is running


class DispatchEvent(HookEvent):
    """An agent is about to start another."""

    agent_name: str  # as the call spells it
    role: RoutingRole
    named_model: str | None  # the tier or model id in the call
    effective_model: str | None  # what the agent runs on if the guard changes nothing; None if unknown
    tickets: list[TicketFields]
    label: str = ""  # the call's description, which may name an area
    notice: str = ""
    model_id: str | None = None  # a model that is named in addition to the tier
    model_tier: str | None = None  # the tier of `model_id`
    conversation_model: str = ""  # the id to write for a tier that has none, so that the agent inherits no other
    needs_model: bool = False  # the guard writes a model even into a call that is already correct
    may_delegate: bool = True
    # Set if the guard can't change the tier. Returns the lines of the refusal: the reason, then the fix.
    describe_fixed_model: Callable[[ModelRoute], list[str]] | None = None


class RefusalError(Exception):
    """Raised to refuse the call. `lines` state the rule that applies, then a call that would pass."""

    def __init__(self, *lines: str) -> None:
        super().__init__("\n".join(filter(None, lines)))


class Decision(FrozenRecord):
    """With no `refusal`, `question` or `tier`, the call runs unchanged."""

    refusal: str = ""
    question: str = ""  # why the user must approve the call
    tier: str = ""  # to write into a dispatch; with `DispatchEvent.needs_model`, it may be a model id
    model_id: str = ""  # to write into a dispatch in addition to `tier`
    notice: str = ""  # for the user and the agent
    context: str = ""  # for the agent only

    @property
    def agent_message(self) -> str:
        return f"{self.notice}\n\n{self.context}".strip()

    def merge(self, later: Decision) -> Decision:
        """Concatenate the notices. For each other field, a value in `later` wins."""
        fields = {name: value for name, value in vars(later).items() if value}
        return self.replace(**fields | {"notice": f"{self.notice} {later.notice}".strip()})


class HookResponse(FrozenRecord):
    status: int = 0
    stdout: str = ""
    stderr: str = ""

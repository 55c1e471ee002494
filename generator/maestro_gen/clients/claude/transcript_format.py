"""The subset of Claude Code's transcript format that the audit needs. Other fields are never decoded."""

from typing import Annotated, Any

from msgspec import Meta, Struct, field
from msgspec.json import Decoder

from maestro_gen.audit.transcripts import json_lines
from maestro_gen.audit.transcripts.json_lines import AwareDatetime, BoundedCount, build_type_pattern

# Line types that are known to contain no token counts and no tool result.
IGNORED_TYPES = frozenset(
    """
    agent-color agent-name agent-setting ai-title api-request api-request-blob api-request-route api-request-shape
    atis-latch attachment attribution-snapshot call-started content-replacement custom-title
    file-history-snapshot fork-context-ref last-prompt mode permission-mode pr-link progress queue-operation summary
    system tag tools-used worktree-state
    """.split()  # noqa: SIM905
)
SYNTHETIC_MODEL = "<synthetic>"  # the model of an error message that the client generated

is_ignored_line = json_lines.compile_line_filter(build_type_pattern(IGNORED_TYPES), '"attachment":')
is_ignored_or_user_line = json_lines.compile_line_filter(build_type_pattern(IGNORED_TYPES | {"user"}), '"attachment":')


class ClaudeToolInput(Struct, gc=False):
    """The input of any tool, so the fields can have any type."""

    file_path: Any = None
    notebook_path: Any = None
    command: Any = None
    model: Any = None


class ContentBlock(Struct, gc=False):
    id: str = ""
    name: str = ""
    input: ClaudeToolInput | None = None
    tool_use_id: str = ""
    is_error: bool | None = None


class CacheCreation(Struct, gc=False):
    ephemeral_1h_input_tokens: BoundedCount | None = None


class ServerToolUse(Struct, gc=False):
    web_search_requests: BoundedCount | None = None


class ReplyTokens(Struct, gc=False):
    input_tokens: BoundedCount = 0
    output_tokens: BoundedCount = 0
    cache_read_input_tokens: BoundedCount | None = None
    cache_creation_input_tokens: BoundedCount | None = None  # includes one-hour writes
    cache_creation: CacheCreation | None = None
    server_tool_use: ServerToolUse | None = None
    speed: str | None = None


class ClaudeMessage(Struct, gc=False):
    id: str = ""
    model: str = ""
    usage: ReplyTokens | None = None
    content: list[ContentBlock] | str = ""


class ClaudeTranscriptLine(Struct, gc=False):
    type: str
    timestamp: AwareDatetime | None = None
    cwd: str = ""
    message: ClaudeMessage | None = None

    @property
    def blocks(self) -> list[ContentBlock]:
        return self.message.content if self.message and isinstance(self.message.content, list) else []


class ModelTotal(Struct, rename="camel"):
    input_tokens: BoundedCount
    output_tokens: BoundedCount
    cache_read_input_tokens: BoundedCount
    cache_creation_input_tokens: BoundedCount  # includes `one_hour_tokens`
    cost: Annotated[float, Meta(ge=0, le=10**6)] = field(name="costUSD")
    one_hour_tokens: BoundedCount = field(default=0, name="cacheCreationEphemeral1hInputTokens")
    web_search_requests: BoundedCount = 0


class CostState(Struct, rename="camel"):
    """The running total that the client writes on exit. Times are in milliseconds."""

    start_time: float
    total_duration: float  # of the processes that it covers, excluding the time between them
    model_usage: dict[str, ModelTotal]
    has_unknown_model_cost: bool = False


class SubagentMetadata(Struct, rename="camel"):
    """The .meta.json file beside a subagent's transcript."""

    agent_type: str = ""
    description: str | None = None
    tool_use_id: str = ""
    spawn_depth: int = 1
    is_fork: bool = False
    model: str | None = None  # the call's model after hooks ran; with `model_not_named`, the client's choice
    model_not_named: bool = False
    picked_effort_model: str | None = None  # the main agent's model


class TextBlock(Struct):
    text: str = ""


class TextMessage(Struct):
    content: list[TextBlock] | str


class UserTextLine(Struct):
    type: str
    message: TextMessage


decode_line = Decoder(ClaudeTranscriptLine).decode
decode_cost_state = Decoder(CostState).decode
decode_metadata = Decoder(SubagentMetadata).decode
decode_text_line = Decoder(UserTextLine).decode

"""The saved state of a ticket's run, its queue of stages, and the errors that end a run."""

from pathlib import Path

from msgspec import DecodeError, Struct, field, json

from maestro_gen.execution.jobs.model import ExecutionTarget
from maestro_gen.execution.jobs.records import TokenUsage
from maestro_gen.support.filesystem import atomic

TEST_STAGE = -1  # the queue entry for the test command
# By diagnostic code, all that tracked files record about a blocked ticket. Details may quote secrets.
BLOCK_SUMMARIES = {
    "checks-failed": "a test, a git hook or a gate failed",
    "no-change": "a builder changed nothing",
    "forbidden-change": "a stage made or needs a change that it may not make",
    "missing-verdict": "a gate gave no valid verdict",
    "submodule-changed": "there is work inside a submodule",
}


class RunStopped(Exception):
    """The run can't continue. `fix` is what the user must do before --resume, and is empty if --resume suffices."""

    def __init__(self, code: str, reason: str, fix: str | None = None) -> None:
        super().__init__(reason)
        self.code, self.fix = code, fix


class TicketBlocked(RunStopped):
    """The work is at fault, so the ticket's status becomes blocked. `code` is a key of BLOCK_SUMMARIES."""


class StepResult(Struct, frozen=True):
    """A finished agent process or test run."""

    role: str
    target: ExecutionTarget | None = field(name="seat")  # None for a test run
    outcome: str
    seconds: float
    tokens: TokenUsage = TokenUsage()
    cost: float | None = None  # in US dollars; None if the model has no price


class ActiveWriter(Struct, frozen=True):
    """The agent or command that is running in the worktree. It is saved, so that a kill skips no check."""

    role: str
    is_builder: bool = field(name="builds")
    tier: str | None
    snapshot: str = field(name="found")  # the tree id before it started
    log_directory: str = field(default="", name="scratch")


class RunState(Struct):
    """The content of state.json. A field's `name` is its stored key."""

    roles: list[str]
    queue: list[int]  # the pending stages: indexes into `roles`, or TEST_STAGE
    target_branch: str | None = field(name="target")  # the run starts from it, and --merge merges into it
    base: str  # the commit that the work is compared with
    head: str  # the last commit that was checked
    branch: str = ""
    description: str | None = None  # the ticket's desc as the gates received it; None in a state saved by 0.2.0
    writer: ActiveWriter | None = None
    plans: dict[str, str] = {}
    answers: dict[str, str] = {}  # each builder's last answer, for the gates
    floor_areas: dict[str, list[str]] = field(default_factory=dict, name="raised")  # by builder, those that refused it
    last_snapshot: str = field(default="", name="left")  # the tree id after the last writer
    has_manual_changes: bool = field(default=False, name="by_hand")
    findings: list[str] = []
    retry_count: int = field(default=0, name="returns")
    builder_paths: dict[str, list[str]] = field(default_factory=dict, name="files")  # what each builder changed
    test_outputs: list[str] = field(default_factory=list, name="litter")  # the files that the test command creates
    disposable: dict[str, float] = {}  # the ignored files that commands created, with their change times
    steps: list[StepResult] = []

    def add_floor_areas(self, role: str, areas: list[str]) -> None:
        """Make the floors of `areas` apply to all later runs of the builder `role`."""
        self.floor_areas[role] = sorted({*self.floor_areas.get(role, ()), *areas})

    def add_builder_paths(self, role: str, paths: list[str]) -> None:
        self.builder_paths[role] = sorted({*self.builder_paths.get(role, ()), *paths})

    def save(self, run_directory: str) -> None:
        atomic.write_file(f"{run_directory}/state.json", json.encode(self))


def load_run_state(run_directory: str) -> RunState | None:
    try:
        return json.decode(Path(run_directory, "state.json").read_bytes(), type=RunState)
    except FileNotFoundError, DecodeError:
        return None


def build_queue(kinds: list[str], indexes: list[int]) -> list[int]:
    """Return `indexes` with TEST_STAGE inserted before each gate that would otherwise review untested work."""
    queue, is_tested = [], False
    for index in indexes:
        if kinds[index] == "gate" and not is_tested:
            queue.append(TEST_STAGE)
        is_tested = kinds[index] == "gate" or (is_tested and kinds[index] == "plan")
        queue.append(index)
    return queue

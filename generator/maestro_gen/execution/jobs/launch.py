"""The steps that all runtimes share: resolve a job's target, run its process, meter its usage and check the result."""

import json
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any, Protocol
from uuid import uuid4

from msgspec.structs import astuple, replace

from maestro_gen.execution.prices import ModelRequest
from maestro_gen.portable.common.policy_rules import TIERS, PolicyRules, RoutingRole
from maestro_gen.portable.common.state_files import JOB_VARIABLE, read_refused_paths
from maestro_gen.portable.routing.router import ModelRoute, resolve_route
from maestro_gen.support import client_registry
from maestro_gen.support.diagnostics import Diagnostic, OperationError
from maestro_gen.support.layout import CONFIG_PATH

from .costs import CostBudget, JobCost, compute_usage_cost, sum_costs
from .model import ExecutionTarget, JobResult, JobSpec, ProcessCommand
from .process import read_log_tail, run_supervised
from .records import JobRecord, RunningJobFile, TokenUsage


class RuntimeAdapter(Protocol):
    """A client's `runtime.py`: one headless job."""

    def check_prerequisites(self, root: str) -> Diagnostic | None:
        """Report a step that the user must take before a job can run in `root`, such as trusting the project."""

    def build_command(self, job: JobSpec) -> ProcessCommand: ...

    def parse_line(self, job: JobSpec, line: str, result: JobResult) -> str | None:
        """Record one `line` of output in `result`, and return a progress message if it has one."""

    def finalize_result(self, job: JobSpec, result: JobResult) -> None:
        """Complete the `result` of a process that was not stopped."""


def load_runtime(client: str) -> RuntimeAdapter:
    return client_registry.import_client_module(client, "runtime")


def require_runtimes(root: str, runtimes: Iterable[str]) -> None:
    """Raise OperationError unless each of `runtimes` is installed and can run a job in `root`."""
    diagnostics = []
    for name in dict.fromkeys(runtimes):
        if not shutil.which(name):
            fix = f"install it: `{client_registry.get_spec(name).install_command}`"
            diagnostics.append(Diagnostic("client-not-installed", name, None, "is not on the PATH", fix))
        elif diagnostic := load_runtime(name).check_prerequisites(root):
            diagnostics.append(diagnostic)
    if diagnostics:
        raise OperationError(*diagnostics)


def resolve_model_target(rules: PolicyRules, runtime: str, model: str, fallback_tier: str) -> ExecutionTarget:
    """Translate the tier or id `model` for `runtime`. If tiers are efforts, an unranked id gets `fallback_tier`'s."""
    tier, spec, delegate = rules.get_tier(model), client_registry.get_spec(runtime), rules.delegate or {}
    ids = {**spec.default_ids, **rules.ids.get(runtime, {})}
    model = ids.get(model, model)
    if model in spec.example_ids:
        message = f"model.ids.{runtime} has no id for {model}, and {spec.title} has no tiers"
        fix = f'put this in "model", with your own ids: "ids": {json.dumps({runtime: {**spec.example_ids, **ids}})}'
        raise OperationError(Diagnostic("missing-model-id", CONFIG_PATH, None, message, fix))
    if spec.efforts:
        effort = spec.efforts[tier or rules.find_nearest_allowed_tier(fallback_tier)]
        return ExecutionTarget(runtime, None if model in TIERS else model, effort, tier)
    provider = delegate.get("provider") if spec.takes_provider and runtime == delegate.get("runtime") else None
    return ExecutionTarget(runtime, model, None, tier, provider)


def resolve_route_target(
    rules: PolicyRules, resolved_route: ModelRoute, role: RoutingRole, ticket: Mapping[str, Any] | None
) -> ExecutionTarget:
    """Translate `resolved_route` for its runtime. An unranked id gets the effort of the route without that id."""
    fallback_route = resolve_route(rules, role, None, ticket, native=True, may_delegate=False)
    return resolve_model_target(rules, resolved_route.runtime, resolved_route.model, fallback_route.model)


def launch_job(
    budget: CostBudget,
    rules: PolicyRules,
    job: JobSpec,
    command: str,
    ticket: str | None = None,
    on_activity: Callable[[str], None] = lambda _: None,
    result: JobResult | None = None,
) -> JobResult:
    """Run `job` for the maestro command `command`. The result has an `error` or a `text`. May raise OverBudgetError.

    `result` is filled in place, so a caller that passes one keeps it even if the job is interrupted.
    """
    adapter, result, target = load_runtime(job.target.runtime), result or JobResult(), job.target
    remaining_usd = budget.admit_targets([target])
    if not any(model == target.model or rules.get_tier(model) == target.tier for model in budget.custom_prices):
        job = replace(job, budget=remaining_usd)  # a client knows only list prices
    started = datetime.now(UTC).isoformat(timespec="milliseconds")
    record = JobRecord(command, job.role, target.runtime, target.model, target.effort, target.tier, started, 0, ticket)
    meter = UsageMeter(budget, replace(record, id=uuid4().hex), result)

    def handle_line(line: str) -> None:
        with _catch_parse_errors(f"it printed an event that maestro can't read: {line[:200]}"):
            activity = adapter.parse_line(job, line, result)
        if activity:
            on_activity(activity.replace(job.cwd + "/", ""))

    try:
        process = adapter.build_command(job)
        process = replace(process, env=job.env | process.env | {JOB_VARIABLE: job.scratch_directory})
        adapter.parse_line(job, "", result)  # lets it set `poll_usage` for a client that prints only at its end
        status = run_supervised(process, job.cwd, job.scratch_directory, job.timeout, handle_line, meter.enforce_budget)
        meter.poll_usage()
        if status is not None:
            with _catch_parse_errors():
                adapter.finalize_result(job, result)
    except _UnexpectedOutputError as error:  # the job was stopped, and may have made any change
        status, result.error, result.reports_calls = 1, str(error), False
    finally:
        meter.finalize_record()

    result.refused_files += read_refused_paths(job.scratch_directory)
    if result.over_budget and not result.error:
        status = 0
    elif result.over_budget:
        budget.require_remaining_usd()  # raises with the limit's name, unless the client's prices exceed ours
    result.error = " ".join(_describe_failure(rules, job, result, status).split()) or None
    result.text = result.text and result.text.encode(errors="replace").decode()  # JSON may hold a lone surrogate
    return result


def _describe_failure(rules: PolicyRules, job: JobSpec, result: JobResult, status: int | None) -> str:
    """Return "" if `job` succeeded. `status` is its exit status, or None after a timeout."""
    if status is None:
        return f"it timed out after {job.timeout:,} s"
    if not result.error and (status or result.text is None):
        return f"it {f'exited {status}' if status else 'gave no answer'}: {read_log_tail(job.scratch_directory, 400)}"
    for model in sorted(result.models):  # Claude Code silently replaces a model that a setting remaps or excludes
        if rules.is_below(model, job.target.tier) or rules.is_forbidden(model):
            return f"it ran {model} in place of {job.target.model}"
    return result.error or ""


class _UnexpectedOutputError(Exception):
    """A client wrote something that its adapter does not expect, as a newer version may."""


@contextmanager
def _catch_parse_errors(message: str = "it wrote a transcript that maestro can't read") -> Iterator[None]:
    try:
        yield
    except LookupError, TypeError, AttributeError, ValueError:
        raise _UnexpectedOutputError(message) from None


class UsageMeter:
    """Keeps the record of a running job on disk, so that a budget counts it even if maestro is killed."""

    def __init__(self, budget: CostBudget, record: JobRecord, result: JobResult) -> None:
        self._budget, self._record, self._result, self._start_time = budget, record, result, time.monotonic()
        self._recorded_usage: tuple[dict[str, ModelRequest], bool] = ({}, False)
        self._is_budget_checked = True
        self._file = RunningJobFile(budget.root, record)

    def poll_usage(self) -> None:
        with _catch_parse_errors():
            if self._result.poll_usage:
                self._result.poll_usage()

    def enforce_budget(self) -> None:
        """Record the new requests, and raise OverBudgetError if the job must stop."""
        self.poll_usage()
        result = self._result
        if (usage := (dict(result.requests), result.is_usage_missing())) != self._recorded_usage:
            self._recorded_usage, self._is_budget_checked = usage, False
            self._file.write_record(self._build_record())
        if not self._is_budget_checked and not result.is_answering:  # an answer that is already paid for is kept
            self._is_budget_checked = True
            self._budget.require_prices({request.model for request in result.requests.values()})
            self._budget.require_remaining_usd()

    def finalize_record(self) -> None:
        with suppress(_UnexpectedOutputError):
            self.poll_usage()  # a job that was stopped may have made one more request
        record = self._build_record()
        self._result.usage = record.usage
        self._file.finalize_record(record)

    def _build_record(self) -> JobRecord:
        """A client's totals may exceed the sum of the requests that it listed, as after a compaction."""
        result, prices = self._result, self._budget.prices
        listed_usage, usage, unlisted_usage = result.sum_request_usage(), {}, {}
        for model in listed_usage | result.usage:
            listed, reported = listed_usage.get(model, TokenUsage()), result.usage.get(model, TokenUsage())
            usage[model] = TokenUsage(*map(max, astuple(listed), astuple(reported), strict=True))
            unlisted_usage[model] = usage[model] - listed
        requests = result.requests.values()
        cost = sum_costs(JobCost.from_amount(prices.calculate_cost(request), [request.model]) for request in requests)
        cost += compute_usage_cost(prices, unlisted_usage, datetime.fromisoformat(self._record.started))
        uncounted = result.is_usage_missing()
        result.cost = None if uncounted else cost.known_usd
        result.seconds = round(time.monotonic() - self._start_time, 3)
        record = replace(self._record, seconds=result.seconds, session=result.session)
        return replace(record, usage=usage, cost=result.cost, uncounted=uncounted)

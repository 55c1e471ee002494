"""Run an audit: find the conversations, group them by project, parse them into agents, and evaluate each agent."""

import functools
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from importlib.util import find_spec

import msgspec
from msgspec.structs import replace

from maestro_gen.audit.history.policies import PolicyHistory, load_policy_history
from maestro_gen.audit.history.scope import ProjectScope
from maestro_gen.audit.history.timeline import MIN_TIME, PolicyTimeline
from maestro_gen.audit.transcripts.index import ConversationFiles, TranscriptIndex
from maestro_gen.audit.transcripts.json_lines import SkipReason
from maestro_gen.audit.transcripts.parsing import ProgressTracker, ProjectLogs, parse_uncached_transcripts
from maestro_gen.audit.transcripts.usage_log import FloorFilter, ReplyDeduplicator
from maestro_gen.execution.jobs.records import RECORDS_PATH
from maestro_gen.execution.prices import ListPriceCache, PriceCalculator, PriceSchedule
from maestro_gen.portable.common.system import join, realpath
from maestro_gen.support import cache, client_registry
from maestro_gen.support.diagnostics import Diagnostic, InputError
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.git import try_git
from maestro_gen.support.layout import CONFIG_PATH, find_enclosing_root

from .activity import ProjectScan, load_transcript_reader
from .findings import AgentEvaluator, is_exempt_from_floors
from .local_records import join_job_records, read_breaches
from .model import AgentFinding, AuditedAgent, AuditResult, PolicyViolation
from .tickets import TicketLookup

type ConversationsByClient = dict[str, list[ConversationFiles]]


class AuditedProject(msgspec.Struct, frozen=True):
    scope: ProjectScope
    conversations: ConversationsByClient
    policies: PolicyHistory
    board: TicketLookup | None
    warnings: list[Diagnostic]


def collect_audit(
    since: datetime | None, track_progress: ProgressTracker, *, all_projects: bool = False
) -> AuditResult:
    readers = {spec.name: load_transcript_reader(spec.name) for spec in client_registry.list_targets()}
    index = TranscriptIndex(since)
    conversations = {client: reader.find_conversations(index) for client, reader in readers.items()}
    projects = _load_all_projects(conversations) if all_projects else [_load_current_project(conversations)]
    index.headers.save_entries()

    all_logs = [
        ProjectLogs(item.scope.root, FloorFilter(item.policies.all_rules), item.conversations) for item in projects
    ]
    parsers = {client: reader.parse_transcript for client, reader in readers.items()}
    findings, breaches, skipped, deduplicator = [], [], Counter[SkipReason](), ReplyDeduplicator()
    with _open_price_cache() as list_prices, parse_uncached_transcripts(all_logs, parsers, track_progress) as results:
        for project, logs in zip(projects, all_logs, strict=True):
            prices, agents = PriceCalculator(project.policies.prices, list_prices), []
            scan = ProjectScan(project.policies, project.scope, since or MIN_TIME, prices, logs.cache, deduplicator)
            for client, client_conversations in project.conversations.items():
                logs.store_results(client, results)
                agents += readers[client].build_agents(scan, client_conversations)
            project_findings, project_breaches = _evaluate_agents(scan, project.board, agents)
            findings += project_findings
            breaches += project_breaches
            skipped += scan.reader.skipped
            logs.cache.save_entries()

    findings.sort(key=lambda finding: finding.agent.start_time)
    violations = [(finding.agent, finding.violation) for finding in findings if finding.violation]
    directories = [directory for reader in readers.values() for directory in reader.list_directories()]
    return AuditResult(
        root=None if all_projects else projects[0].scope.root,
        since=since,
        timelines={project.scope.root: project.policies.root_timeline for project in projects},
        findings=findings,
        violations=sorted(violations + breaches, key=lambda pair: pair[1].time),
        skipped=skipped,
        searched_paths=directories + [join(project.scope.root, RECORDS_PATH) for project in projects],
        warnings=index.warnings + [warning for project in projects for warning in project.warnings],
    )


def _evaluate_agents(
    scan: ProjectScan, board: TicketLookup | None, agents: list[AuditedAgent]
) -> tuple[list[AgentFinding], list[tuple[AuditedAgent, PolicyViolation]]]:
    """Return the findings for `agents` and for jobs, and the breaches."""
    agents = list(join_job_records(scan, agents))
    breaches = [
        pair for pair in read_breaches(scan, agents) if not (pair[1].expected and is_exempt_from_floors(pair[0]))
    ]
    scan.reader.skipped[SkipReason.TOKENLESS_TRANSCRIPT] = sum(not agent.activity.intervals for agent in agents)
    agents = [agent for agent in agents if agent.activity.batches or agent.transcript.endswith(RECORDS_PATH)]
    evaluator = AgentEvaluator(scan, board, agents, breaches)
    return list(map(evaluator.evaluate_agent, sorted(agents, key=lambda agent: agent.start_time))), breaches


@contextmanager
def _open_price_cache() -> Iterator[ListPriceCache]:
    """Persist the list prices that are looked up, since importing genai-prices takes longer than a repeated audit."""
    library = find_spec("genai_prices")
    version = cache.format_stat_signature(os.stat(library.origin)) if library and library.origin else ""
    data = cache.load_entry("audit", "list prices", version)
    cached = msgspec.msgpack.decode(data, type=list[tuple[tuple[str, bool], PriceSchedule | None]]) if data else []
    prices = ListPriceCache(cached)
    yield prices
    if len(prices) > len(cached):
        cache.save_entry("audit", "list prices", msgspec.msgpack.encode(list(prices.items())), version)


def _load_current_project(conversations: ConversationsByClient) -> AuditedProject:
    scope = ProjectScope(realpath(find_enclosing_root() or _find_repository_root(".") or "."))
    own_conversations = {
        client: [conversation for conversation in group if scope.contains_directory(conversation.header.cwd)]
        for client, group in conversations.items()
    }
    return _load_project(scope, own_conversations)


def _load_all_projects(conversations: ConversationsByClient) -> list[AuditedProject]:
    """An invalid project does not stop the audit: its work is counted but not judged, and its errors are warnings."""
    get_scope = functools.cache(ProjectScope)

    @functools.cache
    def find_root(directory: str) -> str:
        """The main checkout of the project or repository that contains `directory`, or else `directory` itself."""
        try:
            project_root = find_enclosing_root(directory)
            root = project_root or _find_repository_root(directory)
        except ValueError:  # the name is invalid
            return "/"
        if root is None:
            return realpath(directory)
        main_checkout = get_scope(root).main_checkout
        return main_checkout if not project_root or os.path.lexists(os.path.join(main_checkout, CONFIG_PATH)) else root

    # The current project is included even without transcripts, since it may have job records.
    by_root: dict[str, ConversationsByClient] = {find_root(root): {}} if (root := find_enclosing_root()) else {}
    for client, group in conversations.items():
        for item in group:
            by_root.setdefault(find_root(join("/", item.header.cwd)), {}).setdefault(client, []).append(item)
    projects = []
    for root, own_conversations in sorted(by_root.items()):
        try:
            project = _load_project(get_scope(root), own_conversations)
        except InputError as error:
            policies = PolicyHistory(get_scope(root), {root: PolicyTimeline()})
            project = AuditedProject(get_scope(root), own_conversations, policies, None, list(error.diagnostics))
        warnings = [replace(warning, path=join(root, warning.path), is_warning=True) for warning in project.warnings]
        projects.append(replace(project, warnings=warnings))
    return projects


def _find_repository_root(directory: str) -> str | None:
    """The top-level directory of the git work tree that contains `directory`, which may have been deleted."""
    while not os.path.isdir(directory) and directory != os.path.dirname(directory):
        directory = os.path.dirname(directory)
    return try_git(directory, "rev-parse", "--show-toplevel")


def _load_project(scope: ProjectScope, conversations: ConversationsByClient) -> AuditedProject:
    disk = DiskView(scope.root)
    policies, warnings = load_policy_history(disk, scope)
    return AuditedProject(scope, conversations, policies, TicketLookup(disk), warnings)

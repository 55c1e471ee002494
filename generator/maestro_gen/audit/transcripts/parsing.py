"""Parse the uncached transcripts, in worker processes if they are large."""

import os
import signal
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
lazy from concurrent.futures import Executor, ProcessPoolExecutor
lazy from multiprocessing import get_context

import msgspec

from maestro_gen.portable.common.system import WINDOWS

from .index import ConversationFiles, TranscriptCache
from .json_lines import SkipReason
from .usage_log import FloorFilter, UsageLog, UsageLogBuilder

# Takes the total number of bytes to parse, and yields a callback that takes the size of each parsed file.
type ProgressTracker = Callable[[int], AbstractContextManager[Callable[[int], object]]]
type TranscriptParser = Callable[[str, UsageLogBuilder], None]
type ParseResult = tuple[bytes, bool]  # the packed UsageLog, and whether the file was read completely

_MIN_PARALLEL_BYTES = 32 << 20
_MAX_WORKERS = 6
_CHUNKS_PER_WORKER = 20


class ProjectLogs:
    """The cached usage logs of one project, and its `uncached_files` by client."""

    def __init__(self, root: str, floor_filter: FloorFilter, conversations: dict[str, list[ConversationFiles]]) -> None:
        self.floor_filter, self.cache = floor_filter, TranscriptCache(root, repr(floor_filter.literals), UsageLog)
        self.uncached_files = {
            client: [file for conversation in group for file in conversation.files if file not in self.cache]
            for client, group in conversations.items()
        }

    def store_results(self, client: str, results: Iterator[ParseResult]) -> None:
        """Wait for the uncached logs of `client`, which must be the next items of `results`."""
        for file in self.uncached_files[client]:
            packed_log, is_complete = next(results)
            self.cache[file if is_complete else msgspec.structs.replace(file, signature="")] = packed_log


@contextmanager
def parse_uncached_transcripts(
    projects: list[ProjectLogs], parsers: Mapping[str, TranscriptParser], track_progress: ProgressTracker
) -> Iterator[Iterator[ParseResult]]:
    """Stream the results by project and client, so that the first can be evaluated while the rest are parsed."""
    tasks, sizes = [], []
    for logs in projects:
        for client, files in logs.uncached_files.items():
            tasks += [(parsers[client], file.path, logs.floor_filter) for file in files]
            sizes += [file.size for file in files]
    worker_count = min(os.cpu_count() or 1, _MAX_WORKERS)
    pool = _create_pool(worker_count) if sum(sizes) >= _MIN_PARALLEL_BYTES else None

    def iter_results(results: Iterator[ParseResult], advance: Callable[[int], object]) -> Iterator[ParseResult]:
        for count, (result, size) in enumerate(zip(results, sizes, strict=True), 1):
            advance(size)
            if pool and count == len(sizes):
                pool.shutdown()  # frees the workers' memory before the evaluation needs more
            yield result

    try:
        chunk_size = len(tasks) // (worker_count * _CHUNKS_PER_WORKER) + 1
        results = pool.map(_parse_transcript, tasks, chunksize=chunk_size) if pool else map(_parse_transcript, tasks)
        with track_progress(sum(sizes)) as advance:  # after the fork, since a progress bar starts a thread
            yield iter_results(results, advance)
    finally:
        if pool:
            pool.shutdown(cancel_futures=True)


def _create_pool(worker_count: int) -> Executor | None:
    if not WINDOWS:  # which has no fork
        with suppress(OSError):  # an agent's sandbox may deny semaphores
            ignore_interrupt = partial(signal.signal, signal.SIGINT, signal.SIG_IGN)
            return ProcessPoolExecutor(worker_count, get_context("fork"), ignore_interrupt)
    return None


def _parse_transcript(task: tuple[TranscriptParser, str, FloorFilter]) -> ParseResult:
    parse, path, floor_filter = task
    builder = UsageLogBuilder(floor_filter)
    parse(path, builder)
    return msgspec.msgpack.encode(builder.build_log()), not builder.reader.skipped[SkipReason.UNREADABLE_FILE]

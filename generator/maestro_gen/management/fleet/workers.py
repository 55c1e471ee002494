"""Run a function for each project in forked workers. Unlike in a process pool, a dead worker fails only its project."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, wait

from maestro_gen.portable.common.system import WINDOWS


def run_in_worker_processes[T](roots: list[str], function: Callable[[str], T]) -> Iterator[tuple[str, T | None]]:
    """Yield each root in order of completion, with the result of `function`, or None if its worker died."""
    if WINDOWS:  # which has no fork
        yield from ((root, function(root)) for root in sorted(roots))
        return
    pending, unfinished = sorted(roots), set(roots)
    idle: list[Connection] = []
    busy: dict[Connection, str] = {}
    try:
        while unfinished:
            while len(busy) < (os.cpu_count() or 1) and (root := _find_ready_root(pending, unfinished)):
                worker = idle.pop() if idle else _start_worker(function, list(busy))
                with suppress(OSError):  # the worker died while it was idle
                    worker.send(root)
                    pending.remove(root)
                    busy[worker] = root
            ready = wait(list(busy))
            for worker in [connection for connection in busy if connection in ready]:
                root, result = busy.pop(worker), None
                with suppress(EOFError, OSError):
                    result = worker.recv()
                    idle.append(worker)
                unfinished.remove(root)
                yield root, result
    finally:
        for worker in (*idle, *busy):
            worker.close()
        for process in multiprocessing.active_children():
            process.join()


def _find_ready_root(pending: list[str], unfinished: set[str]) -> str | None:
    """A nested project waits for the enclosing ones, whose work trees it would otherwise make dirty."""
    return next((root for root in pending if not any(root.startswith(f"{other}/") for other in unfinished)), None)


def _start_worker(function: Callable[[str], object], other_connections: list[Connection]) -> Connection:
    parent_end, child_end = multiprocessing.Pipe()
    with child_end:
        arguments = function, child_end, [parent_end, *other_connections]
        multiprocessing.get_context("fork").Process(target=_serve_requests, args=arguments).start()
    return parent_end


def _serve_requests(function: Callable[[str], object], parent: Connection, inherited: list[Connection]) -> None:
    """Process roots until the parent closes its end or dies. After Ctrl-C, finish the current project."""
    signal.signal(signal.SIGINT, lambda *_: None)  # not SIG_IGN, which git would inherit
    for connection in inherited:  # otherwise no worker would see the parent's end close
        connection.close()
    with suppress(EOFError, ConnectionError):
        while True:
            parent.send(function(parent.recv()))

"""Run one ticket in a worker process, which stops as on Ctrl-C when its parent exits or closes its standard input."""

import os
import signal
import subprocess
import sys
import threading
import time
from tempfile import TemporaryFile
from typing import IO, Any

import msgspec

from maestro_gen.compiler.policy.loader import load_policy
from maestro_gen.execution.jobs.costs import BudgetLimit
from maestro_gen.execution.runner import progress
from maestro_gen.support.console import run_with_error_handling
from maestro_gen.support.diagnostics import Diagnostic, MaestroError
from maestro_gen.support.filesystem.disk_view import DiskView

from .selection import load_valid_board, plan_run
from .ticket_run import run_ticket

_LOCK_TIMEOUT = 15  # seconds: the processes of a run that was just killed may still hold the ticket's lock


class WorkerRequest(msgspec.Struct, frozen=True):
    root: str
    ticket_id: str
    target_branch: str | None
    resume: bool
    merge: bool
    limit: BudgetLimit | None


class WorkerResult(msgspec.Struct, frozen=True):
    details: dict[str, Any]  # the output of `run --json` for one ticket
    diagnostic: Diagnostic | None


class TicketWorker:
    """The parent's handle. Output goes to files, so that a worker can still write after its parent has exited."""

    def __init__(self, request: WorkerRequest) -> None:
        self.start_time, self._log_offset = time.monotonic(), 0
        self._output, self._log = TemporaryFile(), TemporaryFile()  # noqa: SIM115
        argv = [sys.executable, "-P", "-m", __name__]
        # In its own session it receives no Ctrl-C from the terminal, and so is interrupted only once.
        self.process = subprocess.Popen(
            argv, stdin=subprocess.PIPE, stdout=self._output, stderr=self._log, start_new_session=True, bufsize=0
        )
        assert self.process.stdin
        self.stop = self.process.stdin.close
        self.process.stdin.write(msgspec.json.encode(request) + b"\n")

    def read_new_lines(self) -> list[str]:
        lines, separator, _ = _read_from_offset(self._log, self._log_offset).rpartition(b"\n")
        self._log_offset += len(lines + separator)
        return lines.decode(errors="replace").splitlines()

    def read_result(self) -> WorkerResult | None:
        """Call this after the process has exited. Return None if it wrote no result."""
        self.stop()
        with self._output, self._log:
            try:
                return msgspec.json.decode(_read_from_offset(self._output, 0), type=WorkerResult)
            except msgspec.DecodeError:
                return None


def _read_from_offset(file: IO[bytes], offset: int) -> bytes:
    """Read without moving the file position, which the worker shares."""
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size - offset, offset)


def _run_worker() -> None:
    request = msgspec.json.decode(sys.stdin.buffer.readline(), type=WorkerRequest)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    threading.Thread(target=_interrupt_on_eof, daemon=True).start()
    progress.shows_activity = False
    try:
        policy = load_policy(disk := DiskView(request.root))
        ticket = load_valid_board(disk, policy).get_ticket(request.ticket_id)
        plan = plan_run(policy, ticket, resume=request.resume, merge=request.merge)
        outcome = run_ticket(policy, plan, request.target_branch, request.limit, _LOCK_TIMEOUT if request.resume else 0)
        result = WorkerResult(plan.to_json() | outcome.to_json(), outcome.diagnostic)
    except MaestroError as error:
        result = WorkerResult({}, error.diagnostics[0])
    os.write(1, msgspec.json.encode(result))


def _interrupt_on_eof() -> None:
    """Signal the whole process group, as Ctrl-C does. A git that is killed instead would leave its index.lock."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])  # so that the main thread receives it
    os.read(0, 1)
    os.killpg(0, signal.SIGTERM)


if __name__ == "__main__":
    sys.exit(run_with_error_handling(_run_worker))

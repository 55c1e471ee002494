"""Time `maestro audit` beside `ccusage daily --offline`, with no cache and again after a few new lines.

    .venv/bin/python benchmarks/audit.py [--megabytes 1000] [--runs 7] [--lean] [--html FILE] [--ccusage PATH]

The lines have the keys, order and sizes that Claude Code 2.1 and Codex 0.177 write, and their text is cut from Python's
standard library. The project has a floor and most agents run below it, so their edits and commands are all examined.
Its policy changes every day. `make bench` installs ccusage.
`--lean` leaves out the lines in which Claude Code logs its prompts and requests, so that more of the rest fit in.
"""

import argparse
import contextlib
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import psutil

JsonObject = dict[str, Any]

MAESTRO = str(Path(sys.executable).with_name("maestro"))
CCUSAGE = str(Path(__file__).resolve().parents[1] / ".tools/peers/node_modules/.bin/ccusage")
COMMANDS = (
    "git status --short && git diff --stat",
    "pytest -q tests/test_{n}.py 2>&1 | tail -20",
    'grep -rn "def handle_{n}" backend --include=*.py | head',
    "sed -n 1,120p backend/module_{n}.py",
    "ls -la backend",
    "terraform -chdir=infra plan > build/plan_{n}.txt",
    "npm run build 2>/dev/null",
    "git add -A && git commit -m 'Handle case {n}'",
    "ruff check backend/module_{n}.py",
    "cat > backend/module_{n}.py <<'EOF'\nprint({n})\nEOF",
    "rm -f build/out_{n}.log",
)
ROLES = {"backend-developer": "sonnet", "qa": "sonnet", "lint-fixer": "haiku", "devops": "opus", "Explore": "sonnet"}
MODELS = {"haiku": "claude-haiku-5-5", "sonnet": "claude-sonnet-5-6", "opus": "claude-opus-5-6"}
TICKETS = 300
POLICIES = 31


class TranscriptGenerator:
    """Writes the same transcripts on every run, but for their dates."""

    def __init__(self, root: Path, home: Path, lean: bool) -> None:
        self.root, self.home, self.lean = str(root), home, lean
        self.random, self.clock = random.Random(8), datetime.now(UTC)
        sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
        self.corpus = "".join(source.read_text(errors="replace") for source in sources)
        self.bytes = self.lines = self.output_tokens = 0

    def write_transcripts(self, size: int) -> None:
        while self.bytes < size:
            self.clock = datetime.now(UTC) - timedelta(days=self.random.triangular(1, 30, 4))
            self.write_conversation()
            for _ in range(2):
                thread = self.make_id()
                self.append_lines(
                    self.home / f".codex/sessions/{self.clock:%Y/%m/%d}/rollout-{thread}.jsonl",
                    self.iter_codex_lines(thread),
                )

    def append_replies(self) -> None:
        """Add three replies to the largest conversation."""
        path = max(self.home.glob(".claude/projects/*/*.jsonl"), key=lambda file: file.stat().st_size)
        self.append_lines(path, self.iter_claude_lines(path.stem, "opus", 3))

    def write_conversation(self) -> None:
        directory = self.home / ".claude/projects" / self.root.replace("/", "-") / self.make_id()
        self.append_lines(
            directory.with_suffix(".jsonl"),
            self.iter_claude_lines(directory.name, "opus", self.random.randrange(20, 200)),
        )
        for _ in range(self.random.randrange(8)):
            path, role = directory / f"subagents/agent-{self.make_id()[:8]}.jsonl", self.random.choice(list(ROLES))
            inherits = role == "Explore" and self.random.random() < 0.1
            tier = "opus" if inherits else ROLES[role]
            self.append_lines(path, self.iter_claude_lines(directory.name, tier, self.random.randrange(5, 60)))
            label = "tidy up" if tier == "haiku" else f"T-{self.random.randrange(TICKETS)} next step"
            meta = {"agentType": role, "description": label, "model": MODELS[tier], "modelNotNamed": True}
            meta["pickedEffortModel"] = MODELS["opus"]
            path.with_suffix(".meta.json").write_text(json.dumps(meta))

    def iter_claude_lines(self, session: str, tier: str, replies: int) -> Iterator[JsonObject]:
        def make_line(kind: str, before: JsonObject, **after: object) -> JsonObject:
            tail = {"userType": "external", "entrypoint": "cli", "cwd": self.root, "sessionId": session}
            middle = {"type": kind, "uuid": self.make_id(), "timestamp": self.advance_clock()}
            body = {"type": kind, **before} if kind == "user" else before
            head = {"parentUuid": self.make_id(), "isSidechain": False}
            return head | body | middle | after | tail | {"version": "2.1.358", "gitBranch": "main"}

        yield make_line("user", {"message": {"role": "user", "content": self.make_text(600)}})
        if not self.lean:
            for size in (800, 1200, 7000, 15000, 4000, 1200, 7000, 40000):
                yield make_line(
                    "attachment", {"attachment": {"type": "instructions", "content": self.make_text(size, 0.1)}}
                )
            yield {"type": "api-request-shape", "sessionId": session, "shape": {"system": self.make_text(25000, 0.1)}}
        for _ in range(replies):
            if not self.lean:
                hashes = [f"{self.random.getrandbits(256):x}" for _ in range(12)]
                yield {
                    "type": "api-request",
                    "sessionId": session,
                    "timestamp": self.advance_clock(),
                    "messages": hashes,
                }
            name, arguments, result = self.make_tool_call()
            call, usage = f"toolu_{self.make_id()}", self.make_claude_usage()
            message = {"id": f"msg_{self.make_id()}", "type": "message", "role": "assistant", "model": MODELS[tier]}
            blocks: list[JsonObject] = [
                {"type": "thinking", "thinking": self.make_text(500), "signature": self.make_id() * 20}
            ]
            blocks += [{"type": "text", "text": self.make_text(150)}]
            blocks = [block for block in blocks if self.random.random() < 0.5]
            for block in [*blocks, {"type": "tool_use", "name": name, "input": arguments, "id": call}]:
                ending = {"content": [block], "stop_reason": "tool_use", "stop_sequence": None, "usage": usage}
                yield make_line(
                    "assistant", {"message": message | ending, "apiBlockIndex": 0, "requestRef": self.make_id()}
                )
            content = [{"tool_use_id": call, "type": "tool_result", "content": result}]
            yield make_line(
                "user", {"message": {"role": "user", "content": content}}, toolUseResult={"content": result}
            )

    def make_tool_call(self) -> tuple[str, JsonObject, str]:
        path, draw = f"{self.root}/backend/module_{self.random.randrange(500)}.py", self.random.random()
        if draw < 0.45:
            return "Read", {"file_path": path}, self.make_text(4000)
        if draw < 0.8:
            return "Bash", {"command": self.make_command(), "description": self.make_text(40)}, self.make_text(700)
        return (
            "Edit",
            {"file_path": path, "old_string": self.make_text(300), "new_string": self.make_text(400)},
            self.make_text(500),
        )

    def make_claude_usage(self) -> JsonObject:
        return {
            "input_tokens": self.random.randrange(50),
            "cache_creation_input_tokens": self.random.randrange(4000),
            "cache_read_input_tokens": self.random.randrange(150_000),
            "output_tokens": self.make_output_count(),
            "output_tokens_details": {"thinking_tokens": 0},
            "server_tool_use": {"web_search_requests": 0, "web_fetch_requests": 0},
            "service_tier": "standard",
            "cache_creation": {"ephemeral_1h_input_tokens": 0, "ephemeral_5m_input_tokens": 0},
            "inference_geo": "",
            "iterations": [],
            "speed": "standard",
        }

    def iter_codex_lines(self, thread: str) -> Iterator[JsonObject]:
        for ordinal, (kind, payload) in enumerate(self.iter_codex_payloads(thread)):
            yield {"timestamp": self.advance_clock(), "ordinal": ordinal, "type": kind, "payload": payload}

    def iter_codex_payloads(self, thread: str) -> Iterator[tuple[str, JsonObject]]:
        ids = {"thread_id": thread, "turn_id": self.make_id()}
        yield (
            "session_meta",
            {"id": thread, "cwd": self.root, "base_instructions": {"text": self.make_text(18000, 0.1)}},
        )
        yield "response_item", {"type": "additional_tools", "role": "developer", "tools": self.make_text(24000, 0.1)}
        for size in (18000, 5000, 2500, 3500):
            content = [{"type": "input_text", "text": self.make_text(size, 0.1)}]
            yield "response_item", {"type": "message", "role": "developer", "content": content}
        yield (
            "turn_context",
            {"turn_id": ids["turn_id"], "cwd": self.root, "model": "gpt-6.3-astra", "effort": "medium"},
        )
        for _ in range(self.random.randrange(10, 80)):
            command, result, call = (
                self.make_command(),
                self.make_text(2500),
                {"id": self.make_id(), "call_id": self.make_id()},
            )
            extra = {"internal_chat_message_metadata_passthrough": {"turn_id": ids["turn_id"]}}
            usage = {"input_tokens": 60_000, "cached_input_tokens": 58_000, "cache_write_input_tokens": 0}
            usage |= {"output_tokens": self.make_output_count(), "reasoning_output_tokens": 3, "total_tokens": 61_000}
            totals = {"usage": usage, "turn_token_usage": usage, "thread_token_usage": usage}
            item = {"type": "CommandExecution", "id": self.make_id(), "command": ["/bin/bash", "-lc", command]}
            ended = {"cwd": f"file://{self.root}", "status": "completed", "aggregated_output": result, "exit_code": 0}
            yield (
                "response_item",
                {"type": "reasoning", "id": self.make_id(), "encrypted_content": self.make_id() * 40, **extra},
            )
            yield "response_item", {"type": "custom_tool_call", **call, "name": "exec", "input": command, **extra}
            yield "token_usage_record", {**ids, "response_id": self.make_id(), "model": "gpt-6.3-astra", **totals}
            yield "event_msg", {"type": "item_completed", **ids, "item": item | ended}
            yield "response_item", {"type": "custom_tool_call_output", **call, "output": [{"text": result}], **extra}
            yield "event_msg", {"type": "token_count", "info": totals, "rate_limits": None}

    def append_lines(self, path: Path, lines: Iterator[JsonObject]) -> None:
        texts = [json.dumps(line, separators=(",", ":"), ensure_ascii=False) + "\n" for line in lines]
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            self.bytes += file.write("".join(texts).encode())
        self.lines += len(texts)

    def make_text(self, median: int, spread: float = 1.0) -> str:
        start = self.random.randrange(len(self.corpus) // 2)
        return self.corpus[start : start + int(median * self.random.lognormvariate(0, spread))]

    def make_command(self) -> str:
        return self.random.choice(COMMANDS).format(n=self.random.randrange(500))

    def make_output_count(self) -> int:
        self.output_tokens += (tokens := self.random.randrange(1, 900))
        return tokens

    def make_id(self) -> str:
        return str(uuid.UUID(int=self.random.getrandbits(128)))

    def advance_clock(self) -> str:
        self.clock += timedelta(seconds=2)
        return self.clock.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def write_history(root: Path, env: dict[str, str]) -> None:
    """Commit another policy for each of the last days, so that all the work is judged and the policy often changes."""
    path, env = root / ".claude/hooks/maestro/policy.json", env | {"EMAIL": "bench@example.invalid"}
    current_policy = path.read_text()
    (root / "maestro/.local/policies.jsonl").unlink()
    subprocess.run(["git", "init", "-q"], cwd=root, env=env, check=True)
    for days in range(POLICIES, 0, -1):
        path.write_text(json.dumps(json.loads(current_policy) | {"denyPaths": {f"old/{days}": "RUL-001"}}))
        dated = env | {"GIT_COMMITTER_DATE": f"{int(time.time()) - days * 24 * 3600} +0000"}
        for command in (["add", "-A"], ["-c", "user.name=bench", "commit", "-qm", "policy"]):
            subprocess.run(["git", *command], cwd=root, env=dated, check=True)
    path.write_text(current_policy)


def measure_times(command: list[str], root: Path, env: dict[str, str]) -> tuple[float, float]:
    """Return the wall-clock and CPU time of `command`, in seconds."""
    started = time.perf_counter()
    with subprocess.Popen(command, cwd=root, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed")
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime


def measure_peak_megabytes(command: list[str], root: Path, env: dict[str, str]) -> float:
    """The resident memory of all its processes together, sampled in a run of its own. Shared pages count twice."""
    peak = 0
    with psutil.Popen(command, cwd=root, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children(recursive=True))))
            time.sleep(0.005)
    return peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=7)
    parser.add_argument("--lean", action="store_true")
    parser.add_argument("--html", type=os.path.abspath, help="keep the page that the audit makes of these transcripts")
    parser.add_argument("--ccusage", type=os.path.abspath, default=CCUSAGE)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as directory:
        root, home = Path(directory).resolve() / "shop", Path(directory) / "home"
        env = {"PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8"}
        subprocess.run([MAESTRO, "init", "--yes", root], env=env, check=True, stdout=subprocess.DEVNULL)
        tickets = [{"id": f"T-{number}", "status": "done", "area": "backend"} for number in range(TICKETS)]
        (root / "maestro/board/data.json").write_text(json.dumps({"epics": [], "tickets": tickets}))
        write_history(root, env)
        generator = TranscriptGenerator(root, home, options.lean)
        generator.write_transcripts(options.megabytes * 10**6)

        cases: dict[str, tuple[Callable[[], object], list[str]]] = {
            "ccusage": (lambda: None, [options.ccusage, "daily", "--offline"]),
            "first audit": (lambda: shutil.rmtree(home / ".cache/maestro", ignore_errors=True), [MAESTRO, "audit"]),
            "repeat audit": (generator.append_replies, [MAESTRO, "audit"]),
        }
        runs: dict[str, list[tuple[float, float]]] = {name: [] for name in cases}
        peaks = {}
        for _ in range(options.runs + 1):
            for name, (prepare, command) in cases.items():
                prepare()
                if name in peaks:
                    runs[name].append(measure_times(command, root, env))
                else:
                    peaks[name] = measure_peak_megabytes(command, root, env)
        page = ["--html", options.html] if options.html else []
        report = json.loads(subprocess.check_output([MAESTRO, "audit", "--json", *page], cwd=root, env=env))

    if sum(usage["output"] for usage in report["models"].values()) != generator.output_tokens:
        sys.exit("the audit's total is wrong")
    if report["cost"]["unpriced"]:
        sys.exit("some work was not priced")
    if not all(agent["judged"] for agent in report["agents"]):
        sys.exit("some work was not judged")
    print(f"{generator.bytes / 1e6:,.0f} MB, {generator.lines:,} lines, {len(report['agents']):,} agents")
    peer = statistics.median(seconds for seconds, _ in runs["ccusage"])
    for name, results in runs.items():
        seconds, processor = zip(*results, strict=True)
        median = statistics.median(seconds)
        print(
            f"{name:13} {median:.2f} s ({min(seconds):.2f} to {max(seconds):.2f}), {median / peer:.2f} of ccusage, "
            f"processor {statistics.median(processor):.2f} s, peak {peaks[name]:.0f} MB"
        )


if __name__ == "__main__":
    main()

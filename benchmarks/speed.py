"""maestro beside ruler and `node -e 0`, as whole processes, taken in turns in one run. Run it with `make bench`.

With `--commands`, time every other command instead, on the small project and on ten times the large one.
"""

import argparse
import itertools
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from maestro_gen.support import client_registry

MAESTRO = str(Path(sys.executable).with_name("maestro"))
RULER = str(Path(__file__).parents[1] / ".tools/peers/node_modules/.bin/ruler")
SIZES = {"small": (10, 10), "large": (100, 1000), "huge": (1000, 10_000)}
VOCABULARY = [
    "the",
    "a",
    "agent",
    "must",
    "never",
    "review",
    "schema",
    "`cache`",
    "**test**",
    "deploy",
    "with",
    "owner",
]
RANDOM = random.Random(1)
DISPATCHES = {  # each is raised to the floor of the ticket's area
    "codex": ("spawn_agent", {"agent_type": "qa", "task_name": "t_7_review", "fork_turns": "none"}),
    "opencode": ("task", {"subagent_type": "qa", "description": "T-7 review"}),
    "gemini": ("invoke_agent", {"agent_name": "qa", "prompt": "T-7 review"}),
    "copilot": ("Agent", {"agent_type": "qa", "description": "T-7 review"}),
}


def generate_prose(size):
    return "\n".join(" ".join(RANDOM.choices(VOCABULARY, k=16)) + "." for _ in range(size // 96))


def write_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


class BenchmarkProject:
    """One project of a given size for each tool, with the same roles and rulings."""

    def __init__(self, directory, size, names="claude,codex"):
        self.maestro_root, self.ruler_root = directory / size / "maestro", directory / size / "ruler"
        self.env = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "HOME": str(directory / "home")}
        self.floors, self.defaults = itertools.cycle(["fable", "opus"]), itertools.cycle(["haiku", "sonnet"])
        roles, rulings = SIZES[size]
        self.maestro_root.mkdir(parents=True)
        self.run_timed([MAESTRO, "init", "--yes", "--clients", names])
        for number in range(roles - 10):
            head = f"---\nname: role-{number}\ndescription: Does job {number}.\n---\n"
            write_file(self.maestro_root / f"maestro/agents/role-{number}.md", head + generate_prose(1000))
        for number in range(2, rulings + 1):
            item = [f"deny command `tool{number} run`", f"deny path `gen{number}/**`", "advisory: taste"][number % 3]
            body = (
                f"## Ruling\n\n{generate_prose(200)}\n\n## Why\n\n{generate_prose(750)}\n\n## Enforcement\n\n- {item}\n"
            )
            write_file(
                self.maestro_root / f"maestro/rulings/RUL-{number:03}-x.md",
                f"# RUL-{number:03} — rule {number}\n\n{body}",
            )
        tickets = [{"id": f"T-{number}", "status": "todo", "area": "infra"} for number in range(rulings)]
        write_file(self.maestro_root / "maestro/board/data.json", json.dumps({"tickets": tickets}, indent=2))
        for source, copy in (("agents", ".ruler/agents"), ("rulings", ".ruler")):
            for page in (self.maestro_root / "maestro" / source).iterdir():
                keys = ("stage:", "code:", "area:", "model:", "disallowedTools:")
                lines = [line for line in page.read_text().splitlines(keepends=True) if not line.startswith(keys)]
                write_file(self.ruler_root / copy / page.name, "".join(lines))
        self.run_timed([MAESTRO, "regen"])
        self.commit_all()

    def commit_all(self):
        for command in (
            ["init", "-q"],
            ["add", "-A"],
            ["-c", "user.name=b", "-c", "user.email=b@b", "commit", "-qm", "b"],
        ):
            self.run_timed(["git", "-c", "gc.auto=0", *command])  # a collection would run on in the background

    def run_timed(self, command, raw_payload="", directory=None, statuses=(0,)):
        """Milliseconds from start to exit, and the peak memory in MB."""
        with tempfile.TemporaryFile() as stdin:
            stdin.write(raw_payload.encode())
            stdin.seek(0)
            started, quiet = time.perf_counter(), subprocess.DEVNULL
            process = subprocess.Popen(
                command, cwd=directory or self.maestro_root, env=self.env, stdin=stdin, stdout=quiet, stderr=quiet
            )
            _, status, usage = os.wait4(process.pid, 0)
        elapsed, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
        if process.returncode not in statuses:
            sys.exit(f"{command} exited {process.returncode}")
        return elapsed * 1000, usage.ru_maxrss / (1024 * (1024 if sys.platform == "darwin" else 1))

    def run_ruler(self):
        write_file(self.ruler_root / ".ruler/floors.md", f"Work in infra runs on {RANDOM.random()}.\n")
        return self.run_timed([RULER, "apply", "--agents", "claude,codex", "--subagents"], directory=self.ruler_root)

    def edit_model(self, **values):
        path = self.maestro_root / "maestro/config.json"
        config = json.loads(path.read_text())
        config["model"] |= values
        path.write_text(json.dumps(config))
        return self.run_timed([MAESTRO, "regen"])

    def edit_floor(self):
        return self.edit_model(floors={"infra": next(self.floors)})

    def edit_default_tier(self):
        return self.edit_model(default=next(self.defaults))

    def edit_ruling(self):
        path = next(self.maestro_root.glob("maestro/rulings/RUL-002-*"))
        path.write_text(path.read_text().replace("## Ruling\n\n", f"## Ruling\n\n{RANDOM.random()} "))
        return self.run_timed([MAESTRO, "regen"])

    def run_twice(self, command):
        time.sleep(0.05)  # no verdict is kept of files that have only just changed
        self.run_timed([MAESTRO, command])
        return self.run_timed([MAESTRO, command])

    def clear_cache(self):
        shutil.rmtree(Path(self.env["HOME"], ".cache/maestro"))

    def edit_floor_without_cache(self):
        self.clear_cache()
        return self.edit_floor()

    def make_hook_case(self, client, event, status=0, **payload):
        settings = json.loads((self.maestro_root / client_registry.get_spec(client).hook_file).read_text())
        command = settings["hooks"][event][0]["hooks"][0]["command"]
        raw_payload = {
            "hook_event_name": event,
            "cwd": str(self.maestro_root),
            "session_id": "s",
            "tool_use_id": "1",
            **payload,
        }
        return lambda: self.run_timed(["/bin/sh", "-c", command], json.dumps(raw_payload), statuses=(status,))

    def make_guard_case(self, tool, status=0, event="PreToolUse", session="s", **tool_input):
        call = {"tool_name": tool, "tool_input": tool_input}
        return self.make_hook_case("claude", event, status, model="claude-sonnet-5-6", session_id=session, **call)

    def make_shell_case(self, command, writes=None, session="never refused"):
        """The hooks before and after a shell call, together. `writes` is a file that the call changes."""
        events = ("PreToolUse", "PostToolUse")
        before, after = (self.make_guard_case("Bash", 0, event, session, command=command) for event in events)

        def run_both_hooks():
            before(), after()  # the first call under a new policy reads the guarded files afresh
            first = before()
            if writes:
                write_file(self.maestro_root / writes, str(RANDOM.random()))
            second = after()
            return first[0] + second[0], max(first[1], second[1])

        return run_both_hooks


def generate_workflow():
    step = "const r{0} = await agent(`{1} ${{files[{0}].replace(/\\.js$/, '')}}`, {{label: 's{0}', model: 'haiku'}})\n"
    script = "".join(step.format(number, generate_prose(300).replace("`", "")) for number in range(500))
    return script[: script.rfind("const r", 0, 150_000)]


def compare_with_peers(bench, size, rounds):
    agent_call = bench.make_guard_case("Agent", subagent_type="qa", description="T-7 review")
    cases = {
        "node -e 0": (lambda: bench.run_timed(["node", "-e", "0"]), None, None),
        "ruler": (bench.run_ruler, None, None),
        "regen, no cache": (bench.edit_floor_without_cache, "ruler", None),
        "regen after a floor edit": (bench.edit_floor, "ruler", 0.65),
        "regen after a ruling edit": (bench.edit_ruling, "ruler", 0.65),
        "regen after a default tier edit": (bench.edit_default_tier, "ruler", 0.65),
        "regen, nothing changed": (lambda: bench.run_timed([MAESTRO, "regen"]), "node -e 0", 0.8),
        "regen --check": (lambda: bench.run_timed([MAESTRO, "regen", "--check"]), "node -e 0", 0.8),
        "check, nothing changed": (lambda: bench.run_twice("check"), "node -e 0", 0.8),
        "validate-board, nothing changed": (lambda: bench.run_twice("validate-board"), "node -e 0", 0.8),
        "guard, Agent call": (agent_call, "node -e 0", 0.7),
        "guard, edit": (bench.make_guard_case("Edit", 2, file_path="infra/main.tf"), "node -e 0", 0.7),
        "guard, both hooks of a shell call": (bench.make_shell_case("pytest -q | tee out.log"), "node -e 0", 1.5),
        "the same, after a refused edit": (
            bench.make_shell_case("pytest -q | tee out.log", session="s"),
            "node -e 0",
            None,
        ),
        "guard, 150 KB workflow": (bench.make_guard_case("Workflow", script=generate_workflow()), "node -e 0", 1),
    }
    compare_cases(cases, size, rounds)


def measure_large_repository(bench, rounds):
    """50,000 files in directories of 20. One file in ten is under infra's floor."""
    for number in range(50_000):
        directory = f"{'infra' if number < 5000 else 'src'}/m{number // 500}/d{number // 20}"
        write_file(bench.maestro_root / f"{directory}/f{number}.txt", generate_prose(200))
    bench.commit_all()
    os.sync()
    cases = {
        "node -e 0": (lambda: bench.run_timed(["node", "-e", "0"]), None, None),
        "guard, both hooks of a shell call": (
            bench.make_shell_case("pytest -q", "src/m10/d250/f5000.txt"),
            "node -e 0",
            1.5,
        ),
        "guard, both hooks of a command that only reads": (
            bench.make_shell_case("git status; ls src"),
            "node -e 0",
            1.5,
        ),
    }
    compare_cases(cases, "50,000 files", rounds)
    measure_past_breaches(bench, rounds)
    measure_denied_patterns(bench, rounds)


def measure_past_breaches(bench, rounds):
    """Time a shell call before a formatter rewrites the 5,000 floored files, after that, and once they are restored."""
    shell_call = bench.make_shell_case("pytest -q")

    def run_hooked(command, action):
        bench.make_guard_case("Bash", session="never refused", command=command)()
        action()
        return bench.make_guard_case("Bash", 0, "PostToolUse", "never refused", command=command)()

    def format_files():
        for path in bench.maestro_root.glob("infra/**/*.txt"):
            path.write_text("formatted\n")

    def measure_shell_call(name, baseline=None):
        samples = [shell_call() for _ in range(rounds)]
        median, memory = statistics.median(ms for ms, _ in samples), max(mb for _, mb in samples)
        ratio = f"{median / baseline:.2f} × no breaches | 2" if baseline else " | "
        print(f"| guard, a shell call, {name} | 50,000 files | {median:.0f} | {memory:.0f} | {ratio} |", flush=True)
        return median

    baseline = measure_shell_call("no breaches")
    elapsed, memory = run_hooked("make format", format_files)
    print(f"| guard, recording 5,000 breaches | 50,000 files | {elapsed:.0f} | {memory:.0f} | | |", flush=True)
    if (breach_count := len((bench.maestro_root / "maestro/.local/breaches.jsonl").read_text().splitlines())) != 5000:
        sys.exit(f"expected 5000 breaches, but the guard logged {breach_count}")
    measure_shell_call("5,000 open breaches", baseline)
    bench.run_timed(["git", "restore", "infra"])
    measure_shell_call("5,000 restored breaches", baseline)


def measure_denied_patterns(bench, rounds):
    """Time the call that builds the index. No pattern is anchored, so the guard must list every directory."""
    patterns = [form.format(number) for number in range(5) for form in ("*.gen{}", "out{}/", "**/k{}/*.c", ".e{}*")]
    items = "".join(f"- deny path `{pattern}`\n" for pattern in patterns)
    page = f"# RUL-099 — generated files\n\n## Ruling\n\nDon't edit them.\n\n## Enforcement\n\n{items}"
    write_file(bench.maestro_root / "maestro/rulings/RUL-099-x.md", page)
    bench.run_timed([MAESTRO, "regen"])
    before_call = bench.make_guard_case("Bash", command="pytest -q")
    samples = []
    for _ in range(rounds):
        shutil.rmtree(bench.maestro_root / ".git/maestro-guard")
        samples.append(before_call())
    median, memory = statistics.median(ms for ms, _ in samples), max(mb for _, mb in samples)
    print(f"| guard, first shell call, 20 denied patterns | 50,000 files | {median:.0f} | {memory:.0f} | | 1,000 ms |")


def compare_cases(cases, size, rounds):
    samples = [{name: case[0]() for name, case in cases.items()} for _ in range(rounds + 1)][1:]
    medians = {name: statistics.median(sample[name][0] for sample in samples) for name in cases}
    for name, (_, peer, target) in cases.items():
        ratio = f"{medians[name] / medians[peer]:.2f} × {peer}" if peer else ""
        memory = max(sample[name][1] for sample in samples)
        print(f"| {name} | {size} | {medians[name]:.0f} | {memory:.0f} | {ratio} | {target or ''} |", flush=True)


def measure_other_commands(bench, size, rounds):
    commands = [
        *("--help", "regen", "check --json", "check --against HEAD", "doctor", "explain --role qa --ticket T-7"),
        *("ruling list", "validate-board --json", "ticket list", "ticket new x", "ticket set T-3 priority=1"),
        *("run T-7 --dry-run", "run --next --dry-run", "report --job x", "loop --no-judge", "loop status", "audit"),
        *("ruling new x --advisory y", "hooks install", "hooks uninstall"),
    ]
    cases = {command: partial(bench.run_timed, [MAESTRO, *command.split()]) for command in commands}
    hooks = {"guard, Agent call": bench.make_guard_case("Agent", subagent_type="qa", description="T-7 review")}
    hooks["guard, edit"] = bench.make_guard_case("Edit", 2, file_path="infra/main.tf")
    hooks["guard, read"] = bench.make_guard_case("Read", file_path="infra/main.tf")
    hooks["guard, both hooks of a shell call"] = bench.make_shell_case("pytest -q | tee out.log")
    hooks["guard, start of a conversation"] = bench.make_guard_case("", event="SessionStart")
    hooks["guard, a prompt"] = bench.make_hook_case("claude", "UserPromptSubmit", prompt="go on")
    hooks["guard, a stop"] = bench.make_hook_case("claude", "Stop")
    edits = {"a floor": bench.edit_floor, "a ruling": bench.edit_ruling, "the default tier": bench.edit_default_tier}
    measure_each({f"regen after an edit to {name}": edit for name, edit in edits.items()}, size, rounds)
    bench.commit_all()  # some of those edits loosen the policy
    measure_each(hooks | cases, size, rounds)
    bench.commit_all()
    measure_each(
        {command: partial(bench.run_timed, [MAESTRO, command]) for command in ("update", "uninstall")}, size, 1
    )


def measure_other_clients(bench, size, rounds):
    cases = {
        f"guard, a dispatch in {client}": bench.make_hook_case(
            client, client_registry.get_spec(client).pre_tool_event, tool_name=tool, tool_input=arguments
        )
        for client, (tool, arguments) in DISPATCHES.items()
    }
    request = {"messages": [{"content": generate_prose(100_000)}]}
    cases["guard, a request of 100 KB in gemini"] = bench.make_hook_case("gemini", "BeforeModel", llm_request=request)
    measure_each({"regen after a floor edit, five clients": bench.edit_floor, **cases}, size, rounds)
    start = [MAESTRO, "init", "--yes"]
    if size == "small":
        measure_each(
            {"init": lambda: bench.run_timed(start, directory=tempfile.mkdtemp(dir=bench.maestro_root.parent))},
            size,
            rounds,
        )


def measure_each(cases, size, rounds):
    for name, case in cases.items():
        samples = [case() for _ in range(rounds)]
        median, memory = statistics.median(ms for ms, _ in samples), max(mb for _, mb in samples)
        print(f"| {name} | {size} | {median:.0f} | {memory:.0f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commands", action="store_true")
    parser.add_argument("--rounds", type=int, default=21)
    options = parser.parse_args()
    print("| Case | Size | Median, ms | Peak, MB |" + " Ratio | Target |" * (not options.commands))
    print("|---" * (4 if options.commands else 6) + "|")
    with tempfile.TemporaryDirectory() as directory:
        if options.commands:
            for size in ("small", "huge"):
                measure_other_commands(BenchmarkProject(Path(directory), size), size, options.rounds)
                measure_other_clients(
                    BenchmarkProject(Path(directory, "all"), size, ",".join(["claude", *DISPATCHES])),
                    size,
                    options.rounds,
                )
        else:
            for size in ("small", "large"):
                compare_with_peers(BenchmarkProject(Path(directory), size), size, options.rounds)
            measure_large_repository(BenchmarkProject(Path(directory, "repository"), "small"), options.rounds)


if __name__ == "__main__":
    main()

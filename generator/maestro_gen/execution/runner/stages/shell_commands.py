"""Build and run the setup and test commands in a worktree, and verify that the tests loaded that worktree's code."""

import glob
import os
import re
import shlex
import shutil
import time
from pathlib import Path

import msgspec

from maestro_gen.compiler.policy.mechanisms import get_target_path
from maestro_gen.compiler.policy.model import Policy
from maestro_gen.compiler.sources.board import BoardTicket, normalize_name
from maestro_gen.compiler.sources.config import RunSection
from maestro_gen.execution.jobs.model import ProcessCommand
from maestro_gen.execution.jobs.process import get_log_path, read_log_tail, run_supervised
from maestro_gen.execution.runner.enforcement.isolation import mask_workspace_links
from maestro_gen.execution.runner.git import environment
from maestro_gen.execution.runner.git.working_tree import WorkingTree
from maestro_gen.execution.runner.progress import format_short_list, show_activity
from maestro_gen.execution.runner.state import RunStopped, StepResult
from maestro_gen.portable.rules.path_patterns import matches_patterns

from .routing import get_test_command

_TEST_DEFINITION = re.compile(rb"(?m)^\s*((async )?def test|(describe|it|test)\(['\"`])")  # these need a test runner
_PYTEST_PREFIX = re.compile(r"(?:cd \S+ && )?[^;&|()'\"]*?\bpytest(?=\s|$)")  # such as `uv run pytest`
_MAX_OUTPUT_BYTES = 6_000  # from the end of a command's output, for the builder


class CommandResult(msgspec.Struct, frozen=True):
    step: StepResult
    exit_code: int | None  # None after a timeout
    output: str
    finding: str | None  # None if it passed


def list_ruling_tests(policies: list[Policy], directory: str) -> list[str]:
    """Return the tests that rulings name and that exist in `directory`, as `path` or `path::name`."""
    targets = (get_target_path(mechanism) for policy in policies for _, mechanism in policy.get_mechanisms("test"))
    # A test that is newer than the ticket's branch is absent from it, and runs on the merged tree.
    return [target for target in dict.fromkeys(targets) if Path(directory, target.partition("::")[0]).exists()]


def build_test_command(policy: Policy, ticket: BoardTicket, directory: str, ruling_tests: list[str]) -> str | None:
    """Combine the test command of `ticket` with the commands that run `ruling_tests` in the project `directory`."""
    ruling_commands = (_find_ruling_command(policy, ticket, directory, target) for target in ruling_tests)
    commands = list(dict.fromkeys(filter(None, (get_test_command(policy, ticket), *ruling_commands))))
    if len(commands) < 2:
        return next(iter(commands), None)
    return " && ".join(shlex.join(["sh", "-c", command]) for command in commands)


def _find_ruling_command(policy: Policy, ticket: BoardTicket, directory: str, target: str) -> str:
    path = target.partition("::")[0]
    file, settings = Path(directory, path), policy.config.orchestrator.test_cmd
    area_patterns = policy.config.project.paths
    areas = [normalize_name(area) for area, patterns in area_patterns.items() if matches_patterns(patterns, path)]
    area_commands = [command for area, command in settings.items() if normalize_name(area) in areas]
    commands = list(filter(str.strip, (*area_commands, get_test_command(policy, ticket) or "", *settings.values())))
    if explicit_commands := [command for command in commands if path in command.replace("./", " ").split()]:
        return explicit_commands[0]
    content = file.read_bytes() if file.is_file() else b""
    if content.startswith(b"#!") and os.access(file, os.X_OK) and not _TEST_DEFINITION.search(content):
        return shlex.quote(f"./{path}")
    if file.suffix == ".py" or (file.is_dir() and any(file.rglob("test*.py"))):
        if match := next(filter(None, map(_PYTEST_PREFIX.match, commands)), None):
            return f"{match[0]} {shlex.quote(os.path.join(directory, target))}"
        # These programs prepare the environment that the project's tests need.
        if wrappers := [command for command in commands if re.search(r"\b(manage\.py|tox|nox|hatch)\b", command)]:
            return wrappers[0]
        uses_unittest = re.search(rb"(?m)^class .*TestCase\)", content)
        return shlex.join(["python3", "-m", *(["unittest", path] if uses_unittest else ["pytest", target])])
    if re.fullmatch(r"\.[cm]?[jt]sx?", file.suffix):
        packages = (parent for parent in Path(path).parents if Path(directory, parent, "package.json").is_file())
        if b"node:test" in content or (package := next(packages, None)) is None:
            return shlex.join(["node", "--test", f"./{path}"])
        return shlex.join(["npm", "--prefix", str(package), "test", "--", str(Path(path).relative_to(package))])
    if file.suffix in (".go", ".rs"):
        return f"cd {shlex.quote(f'./{os.path.dirname(path)}')} && {'go' if file.suffix == '.go' else 'cargo'} test"
    if file.suffix in (".sh", ".bash"):
        return shlex.join(["bash", f"./{path}"])
    if not commands:
        reason = f"a ruling names the test {path}, and no test command is configured"
        raise RunStopped("missing-test-command", reason, "set orchestrator.testCmd to a command that runs it")
    return commands[0]


class WorktreeShell(msgspec.Struct, frozen=True):
    """Runs commands in `tree`, with their logs in `log_directory`."""

    settings: RunSection
    checkout: WorkingTree
    tree: WorkingTree
    log_directory: str

    def run_setup(self) -> CommandResult | None:
        """Run `run.setupCmd` if it is set. Return the result only if it failed."""
        if not self.settings.setup_cmd:
            return None
        env = environment.build_setup_environment(self.checkout, self.tree)
        result = self._run_command("setup", self.settings.setup_cmd, env, f"{self.log_directory}/setup")
        return result if result.finding else None

    def run_tests(self, command: str) -> CommandResult:
        """Run the setup command, since the dependencies may have changed, and then `command`.

        Raise RunStopped if Python's bytecode cache shows that `command` imported a module from the checkout.
        """
        if failure := self.run_setup():
            shutil.copy(get_log_path(f"{self.log_directory}/setup"), get_log_path(self.log_directory))
            return failure
        mask_workspace_links(self.checkout, self.tree)
        cache_prefix = f"{self.log_directory}/bytecode"
        env = environment.build_worktree_environment(self.checkout, self.tree)
        env |= {"PYTHONPYCACHEPREFIX": cache_prefix, "PYTHONDONTWRITEBYTECODE": ""}
        paths = self.tree.list_changed_paths(self.checkout.get_head(), "HEAD")
        modules = [path for path in paths if path.endswith(".py")]
        self._delete_checkout_bytecode(modules)
        # A Python with a clean environment writes its bytecode in the checkout. So does the user's, so this counts
        # only if it happens in two consecutive runs.
        for _ in range(2):
            result = self._run_command("tests", command, env, self.log_directory)
            if not (modules := self._delete_checkout_bytecode(modules)):
                break
        if imported := format_short_list(self._consume_bytecode_cache(cache_prefix) or modules):
            reason = f"the tests imported {imported} from your checkout, not from the ticket's worktree"
            fix = "have run.setupCmd install the project in the worktree's .venv, and have the tests use that Python"
            raise RunStopped("tests-imported-checkout", reason, fix)
        return result

    def _run_command(self, title: str, command: str, env: dict[str, str], log_directory: str) -> CommandResult:
        os.makedirs(log_directory, exist_ok=True)
        argv = ["sh", "-c", environment.rewrite_checkout_paths(command, self.checkout, self.tree)]
        start_time, timeout = time.monotonic(), self.settings.timeout_seconds
        with show_activity(f"{title}: {command}"):
            exit_code = run_supervised(ProcessCommand(argv, env=env), self.tree.project_root, log_directory, timeout)
        step = StepResult("tests", None, "pass" if exit_code == 0 else "fail", round(time.monotonic() - start_time, 3))
        output = read_log_tail(log_directory, _MAX_OUTPUT_BYTES)
        failure = f"timed out after {timeout:,} s" if exit_code is None else f"exited {exit_code}"
        finding = f"The {title.removesuffix('s')} command `{command}` {failure}.\n{output}".strip()
        return CommandResult(step, exit_code, output, None if exit_code == 0 else finding)

    def _delete_checkout_bytecode(self, modules: list[str]) -> list[str]:
        """Delete the checkout's cached bytecode of `modules`, and return the modules that had any."""
        cached_modules = set()
        for module in modules:
            source = Path(self.checkout.root, module)
            for file in (source.parent / "__pycache__").glob(f"{glob.escape(source.stem)}.*.pyc"):
                if os.access(file.parent, os.W_OK):
                    file.unlink(missing_ok=True)
                    cached_modules.add(module)
        return sorted(cached_modules)

    def _consume_bytecode_cache(self, cache_prefix: str) -> list[str]:
        """Delete the directory `cache_prefix`, and return the checkout's tracked modules that had bytecode in it."""
        files = glob.glob("**/*.pyc", root_dir=cache_prefix + self.checkout.root, recursive=True)
        shutil.rmtree(cache_prefix, ignore_errors=True)
        sources = {re.sub(r"\.[^/]*$", ".py", file) for file in files}
        return sorted(sources.intersection(self.checkout.list_tracked_paths("--recurse-submodules"))) if sources else []

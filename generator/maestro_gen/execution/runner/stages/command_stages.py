"""Run the setup and test commands on a ticket's branch, and decide whether a failure is the builder's to fix."""

import json
import os
import re

from msgspec.structs import replace

from maestro_gen.execution.jobs.process import get_log_path
from maestro_gen.execution.runner.enforcement.isolation import find_node_problem, find_python_problem
from maestro_gen.execution.runner.git import file_heuristics
from maestro_gen.execution.runner.progress import format_short_list, print_progress
from maestro_gen.execution.runner.state import RunStopped
from maestro_gen.support.console import sanitize_line
from maestro_gen.support.git import run_git
from maestro_gen.support.layout import CONFIG_PATH
from maestro_gen.support.setup_command import propose_pip_command, propose_setup_command

from .context import StageContext
from .routing import NO_TESTS
from .shell_commands import CommandResult, WorktreeShell, build_test_command, list_ruling_tests

_LOCK_FILE = re.compile(r"[.-]lock(\.\w+)?$|(^|/)go\.sum$")  # written by a package manager, but meant to be committed
_CANNOT_EXECUTE = (126, 127)  # a shell's exit codes for a program that is not executable, or does not exist


def run_setup_stage(context: StageContext) -> None:
    """Raise RunStopped if `run.setupCmd` fails, or if the test command needs an install that the worktree lacks."""
    settings, tree = context.policy.config.run, context.tree
    if settings.setup_cmd:
        writer = context.tracker.start_writer("setup")
        try:
            with context.track_disposable_files():
                failure = WorktreeShell(settings, context.checkout, tree, writer.log_directory).run_setup()
        finally:
            context.tracker.finish_writer(writer)
        if failure and tree.list_changed_paths(context.state.base, context.state.last_snapshot):
            return  # the ticket's changes may be the cause, and the test stage reports it to the builder
        if failure:
            log_path = context.workspace.format_path(get_log_path(f"{writer.log_directory}/setup"))
            fix = f"correct run.setupCmd in {CONFIG_PATH}"
            raise RunStopped("setup-command-failed", f"run.setupCmd failed (see {log_path})", fix)
    test_command = _build_command(context)
    for find_problem, default_command in (
        (find_python_problem, propose_pip_command(tree.project_root)),
        (find_node_problem, "npm install --no-package-lock"),
    ):
        if test_command and (problem := find_problem(test_command, context.checkout, tree)):
            paths = run_git(tree.project_root, "ls-files", "-z").split("\0")[:-1]
            setup_command = propose_setup_command(tree.project_root, paths) or default_command
            reason = f"the test command `{test_command}` needs run.setupCmd: {problem}"
            fix = f'set "run": {json.dumps({"setupCmd": setup_command})} in {CONFIG_PATH}'
            raise RunStopped("missing-setup-command", reason, fix)


def run_test_stage(context: StageContext) -> list[str]:
    """Return the findings, and none if the tests pass."""
    if not (command := _build_command(context)):
        print_progress(f"tests: {NO_TESTS}")
        return []
    state, tree = context.state, context.tree
    builder_paths = {path for paths in state.builder_paths.values() for path in paths}
    added = tree.list_changed_paths(state.base, state.head, "--diff-filter=A")
    added = [path for path in added if sanitize_line(path) in builder_paths and not _LOCK_FILE.search(path)]
    result, changed_paths, outputs = _run_tracked_tests(context, command, added)
    if outputs:  # a formatter writes files too, so only a file that is recreated after its deletion is an output
        print_progress(f"- checking whether the test command makes {format_short_list(outputs)}")
        second_result, _, recreated = _run_tracked_tests(context, command, outputs, delete_first=True)
        if outputs := recreated if second_result.exit_code == result.exit_code else []:
            _remove_test_outputs(context, outputs)
    tracked = set(tree.list_tracked_paths())
    state.test_outputs = sorted(sanitize_line(path) for path in {*changed_paths, *outputs} - tracked)
    if not result.finding and (modified := [path for path in changed_paths if path in tracked]):
        state.steps.append(replace(result.step, outcome="fail"))  # the code that passed is not the committed code
        fix = "Run it and keep what it changes, or remove those files and have git ignore them"
        return [f"The test command changes {format_short_list(modified)}. {fix}."]
    state.steps.append(result.step)
    if result.finding:
        _check_test_environment(context, command, result)
    return [result.finding] if result.finding else []


def _build_command(context: StageContext) -> str | None:
    policy, directory = context.policy, context.tree.project_root
    return build_test_command(policy, context.ticket, directory, list_ruling_tests([policy], directory))


def _run_tracked_tests(
    context: StageContext, command: str, watched_paths: list[str], delete_first: bool = False
) -> tuple[CommandResult, list[str], list[str]]:
    """Run `command` and revert its changes. Return its result, its changed paths, and the `watched_paths` it wrote."""
    tree, writer = context.tree, context.tracker.start_writer("tests")
    shell = WorktreeShell(context.policy.config.run, context.checkout, tree, writer.log_directory)
    try:
        for path in watched_paths if delete_first else ():
            os.unlink(f"{tree.root}/{path}")
        old_times = {path: _get_mtime(f"{tree.root}/{path}") for path in watched_paths}
        with context.track_disposable_files():
            result = shell.run_tests(command)
        new_stems = set(map(file_heuristics.strip_run_number, tree.list_untracked_paths()))
        written_paths = [
            path
            for path, old_time in old_times.items()
            if _get_mtime(f"{tree.root}/{path}") not in (None, old_time)
            or file_heuristics.strip_run_number(path) in new_stems
        ]
    finally:
        changed_paths = context.tracker.finish_writer(writer).changed_paths
    return result, changed_paths, written_paths


def _get_mtime(path: str) -> int | None:
    return os.lstat(path).st_mtime_ns if os.path.isfile(path) else None


def _remove_test_outputs(context: StageContext, outputs: list[str]) -> None:
    """Remove from the branch the `outputs` that a builder committed after running the tests."""
    state, tree, workspace = context.state, context.tree, context.workspace
    log_directory = workspace.create_log_directory(len(state.steps) + 1, "tests")
    patch_path = workspace.format_path(tree.revert_paths(state.base, outputs, log_directory))
    print_progress(f"- not committed, since the test command makes it: {format_short_list(outputs)} ({patch_path})")
    removed = set(map(sanitize_line, outputs))
    state.builder_paths = {role: sorted(set(paths) - removed) for role, paths in state.builder_paths.items()}
    context.commit_changes("test output removed", amend=True)
    state.head, state.last_snapshot = tree.get_head(), tree.create_snapshot()
    for index in context.list_finished_stages("build"):
        if error := context.find_no_change_error(state.roles[index]):
            context.requeue_stages([index])
            raise error


def _check_test_environment(context: StageContext, command: str, failure: CommandResult) -> None:
    """Raise RunStopped if the cause of `failure` is a missing program or ignored file, which no builder can supply."""
    workspace, checkout, state, output = context.workspace, context.checkout, context.state, failure.output
    changed_paths = context.tree.list_changed_paths(state.base, state.head)
    cannot_execute = failure.exit_code in _CANNOT_EXECUTE or output.rstrip().endswith(": No module named pytest")
    if cannot_execute and not any(file_heuristics.mentions_path(output, path) for path in changed_paths):
        fix = "Install that program, or have run.setupCmd install it"
        raise RunStopped("missing-program", f"the test command could not start a program: {output[-400:]}. {fix}")
    if not file_heuristics.find_missing_ignored_files(checkout, context.tree, output):
        return
    print_progress("- checking whether the tests also fail without the ticket's changes")
    try:
        base_tree = workspace.open_temporary_worktree(state.base)
        log_directory = workspace.create_log_directory(len(state.steps), "base")
        result = WorktreeShell(context.policy.config.run, checkout, base_tree, log_directory).run_tests(command)
        if result.finding and (paths := file_heuristics.find_missing_ignored_files(checkout, base_tree, result.output)):
            reason = f"the tests need {format_short_list(paths)}, which git ignores, so no worktree has it"
            fix = "Have run.setupCmd make it, or copy it from your checkout"
            raise RunStopped("missing-ignored-file", f"{reason}. {fix}")
    finally:
        workspace.temporary_worktree.discard()

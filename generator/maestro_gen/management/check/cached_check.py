"""`maestro check` and `maestro validate-board` without options, answered from the verdict cache when possible."""

import os

from maestro_gen.compiler.regen import verdict_cache
from maestro_gen.support import console, layout
from maestro_gen.support.filesystem.disk_view import DiskView

lazy from . import project_check


def run_cached_check(command: str) -> int:
    root = layout.find_enclosing_root() or os.getcwd()
    is_cacheable = not console.is_in_github_actions()  # a cached verdict has no annotations
    if is_cacheable and verdict_cache.print_cached_verdict(root, command):
        return 0

    disk = DiskView(root)
    recorder = verdict_cache.InputRecorder(disk) if is_cacheable else None
    if command == "check":
        (diagnostics, exit_code), message = project_check.check_project(root, disk), project_check.POLICY_VALID_MESSAGE
        project_check.print_github_annotations(diagnostics, root)
    else:
        (diagnostics, exit_code), message = project_check.check_board(disk), project_check.BOARD_VALID_MESSAGE
    console.print_check_result(diagnostics, False, message)
    if recorder and not exit_code and (accesses := recorder.collect_accesses()):
        warnings, summary = "".join(f"{w}\n" for w in diagnostics), console.format_check_summary(diagnostics, message)
        verdict_cache.save_verdict(disk, command, accesses, warnings, summary)
    return exit_code

"""The `maestro` entry point. The most frequent command lines bypass typer, whose import takes longer than they do."""

import atexit
import gc
import sys

from maestro_gen.support.console import run_with_error_handling
lazy from maestro_gen.audit.reports.command import run_audit
lazy from maestro_gen.cli.app import app
lazy from maestro_gen.compiler.regen.command import run_regen
lazy from maestro_gen.management.check.cached_check import run_cached_check


def main() -> int:
    # By default, garbage collection during a command and at exit takes a sixth of its time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    return run_with_error_handling(_dispatch_command)


def _dispatch_command() -> int:
    match sys.argv[1:]:
        case ["regen"] | ["regen", "--check"] as arguments:
            return run_regen(check="--check" in arguments)
        case ["check" | "validate-board" as command]:
            return run_cached_check(command)
        case ["audit"]:
            run_audit()
        case _:
            app(prog_name="maestro")
    return 0


if __name__ == "__main__":
    sys.exit(main())

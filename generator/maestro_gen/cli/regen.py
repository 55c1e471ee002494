from typing import Annotated

from typer import Exit, Option

lazy from maestro_gen.compiler.regen.command import run_regen

from .options import ForceOption


def handle_regen(
    check: Annotated[bool, Option("--check", help="Write nothing; show the diff and exit 1 on drift.")] = False,
    force: ForceOption = False,
) -> None:
    """Render the policy into each client's files."""
    raise Exit(run_regen(check, force))

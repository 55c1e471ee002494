"""The typer application. Command modules import lazily, so that only the invoked command's code is loaded."""

import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from maestro_gen import __version__
from maestro_gen.support.filesystem.disk_view import decode_utf8

from . import audit, check, delegate, doctor, explain, hooks, init, loop, regen, report, ruling, run, ticket, update
from .uninstall import handle_uninstall
from .validate_board import handle_validate_board

_HANDLERS: dict[str, Callable[..., None]] = {
    "init": init.handle_init,
    "regen": regen.handle_regen,
    "update": update.handle_update,
    "check": check.handle_check,
    "doctor": doctor.handle_doctor,
    "explain": explain.handle_explain,
    "validate-board": handle_validate_board,
    "run": run.handle_run,
    "delegate": delegate.handle_delegate,
    "report": report.handle_report,
    "audit": audit.handle_audit,
    "uninstall": handle_uninstall,
}

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # help texts contain literal square brackets
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for name, handler in _HANDLERS.items():
    app.command(name)(handler)
for name, group in {"hooks": hooks, "ruling": ruling, "ticket": ticket, "loop": loop}.items():
    app.add_typer(group.app, name=name)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"maestro {__version__}")
        raise typer.Exit


@app.callback()
def _validate_arguments(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Compile one model-routing policy into the files and hooks that coding agents obey.

    Exit 0: success. 1: drift, findings, a refusal or failed work. 2: invalid input or usage.
    """
    for argument in sys.argv[1:]:
        decode_utf8(ascii(argument[:40]), os.fsencode(argument))

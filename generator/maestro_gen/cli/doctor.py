from typer import Exit

from maestro_gen.support import console, layout
lazy from maestro_gen.management.doctor.machine_check import check_machine

from .options import JsonOption


def handle_doctor(as_json: JsonOption = False) -> None:
    """Verify that this machine's clients enforce the policy. Calls no model."""
    diagnostics, passed = check_machine(layout.require_project_root())
    if not as_json:
        print(*(f"ok: {line}\n" for line in passed), sep="", end="", flush=True)
    console.print_check_result(diagnostics, as_json, "Nothing on this machine overrides the policy.", passed=passed)
    raise Exit(bool(diagnostics.errors))

from typing import Annotated

from typer import Option, Typer

lazy from maestro_gen.management.user_hooks import installation

app = Typer(no_args_is_help=True, help="Guard conversations that start outside a project's root.")
_PrintOption = Annotated[bool, Option("--print", help="Only show the changes, and the steps for an administrator.")]


@app.command("install")
def handle_hooks_install(print_only: _PrintOption = False) -> None:
    """Register the guard in each client's user-level settings, or update it."""
    for change in installation.plan_home_changes(is_install=True):
        if print_only:
            print(*installation.format_preview(change, is_install=True), sep="\n\n", end="\n\n")
            continue
        action = "installed the guard in" if installation.install_user_guard(change) else "the guard is up to date in"
        print(f"{change.spec.title}: {action} {change.settings_path}")
        if change.new_text != change.old_text and change.spec.hook_approval_step:
            print(f"  To turn it on, {change.spec.hook_approval_step}.")


@app.command("uninstall")
def handle_hooks_uninstall(print_only: _PrintOption = False) -> None:
    """Remove the guard from each client's user-level settings. Your own settings are kept."""
    for change in installation.plan_home_changes(is_install=False):
        if print_only:
            print(*installation.format_preview(change, is_install=False), sep="\n")
            continue
        action = "removed the guard from" if installation.uninstall_user_guard(change) else "the guard was not in"
        print(f"{change.spec.title}: {action} {change.settings_path}")

import os
import sys
from typing import Annotated

from typer import Argument, Option

from maestro_gen.portable.common.system import realpath
from maestro_gen.support import console, layout
from maestro_gen.support.client_registry import list_targets
lazy from maestro_gen.compiler.regen.command import print_outcome
lazy from maestro_gen.management.check.project_check import list_post_init_tasks
lazy from maestro_gen.management.scaffold import answers, initialization, proposal, shared_copy
lazy from maestro_gen.management.scaffold.detection import scan_repository

from .options import ForceOption, RepeatedValues, SourceOption, reject_empty
lazy from .init_interview import prompt_for_answers, review_proposal


def handle_init(
    directory: Annotated[str, Argument(metavar="DIR", help="The project's directory.")] = ".",
    yes: Annotated[bool, Option("--yes", "-y", help="Accept the proposal without prompting.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the proposal and its files. Write nothing.")] = False,
    name: Annotated[str | None, Option(help="The project's name. Default: the directory's name.")] = None,
    areas: Annotated[RepeatedValues, Option(metavar="A,B", help="Areas of work, instead of those detected.")] = None,
    floor: Annotated[
        RepeatedValues,
        Option(metavar="AREA=TIER", callback=reject_empty, help="Replaces the proposed floors, or none; repeatable."),
    ] = None,
    path: Annotated[
        RepeatedValues, Option(metavar="AREA=PATTERN", help="An area's files, instead of those detected; repeatable.")
    ] = None,
    clients: Annotated[RepeatedValues, Option(metavar="A,B", help="Clients, instead of those detected.")] = None,
    extends: Annotated[
        str | None, Option(metavar="SOURCE", help="A shared policy: a git URL with an optional @ref, or a path.")
    ] = None,
    source: SourceOption = None,
    force: ForceOption = False,
) -> None:
    """Initialize a project: a policy that fits the repository, roles and a first ruling."""
    root = realpath(directory)
    initialization.require_uninitialized(root)
    choices = proposal.InitChoices(
        name=name,
        areas=answers.parse_list(",".join(areas)) if areas else None,
        floors=",".join(floor) if floor else None,
        paths=answers.parse_paths(path or []),
        clients=answers.parse_clients(",".join(clients)) if clients else None,
    )
    copy, scan = shared_copy.fetch_copy_for_init(root, extends), scan_repository(root)
    has_config = os.path.exists(f"{root}/{layout.CONFIG_PATH}")  # if so, the proposal has no effect
    is_interactive = not (yes or dry_run or has_config) and sys.stdin.isatty()
    prompt_user = prompt_for_answers if scan.files.is_new_project else review_proposal
    accepted = prompt_user(scan, choices) if is_interactive else proposal.propose_answers(scan, choices)
    if copy:
        proposed_floors = {} if floor else proposal.propose_answers(scan, choices).floors
        accepted = shared_copy.apply_shared_policy(root, accepted, proposed_floors, copy)
    if not is_interactive and not has_config and (dry_run or not scan.files.is_new_project):
        print(*proposal.format_proposal(scan, accepted), sep="\n")

    result = initialization.initialize_project(root, accepted, source, force, dry_run, copy)
    if dry_run:
        console.print_diagnostics(result.outcome.plan.warnings)
        for change in result.changes:
            print(f"would {change.action.removesuffix('d')} {change.path}")
        print("\nNothing was written.")
        return
    print(f"created maestro/ ({result.source_count} source files) and {result.answers_file}")
    print_outcome(result.outcome, result.changes)
    config_warnings = proposal.warn_about_existing_config(scan, choices) if has_config else ()
    for note in [*result.notes, *config_warnings, *list_post_init_tasks(root)]:
        print(note)
    steps = [
        "Describe the project in maestro/context.md, review maestro/config.json, then run `maestro regen`.",
        "Commit all of it, so that teammates and worktrees get the guard.",
        *(spec.setup_step for spec in list_targets() if spec.name in accepted.clients and spec.setup_step),
        "Run `maestro doctor` to verify that the clients on this machine enforce the policy.",
    ]
    print("\nNext:", *(f"  {number}. {step}" for number, step in enumerate(steps, 1)), sep="\n")

"""Check a shell command before it runs, and start tracking its effects on guarded files."""

from __future__ import annotations

from maestro_gen.portable.common.project_paths import ProjectPathResolver
from maestro_gen.portable.common.state_files import append_note
from maestro_gen.portable.common.system import realpath
from maestro_gen.portable.shell.read_only import has_file_redirection, is_read_only_step
from maestro_gen.portable.shell.steps import ShellStep, parse_steps
from maestro_gen.portable.shell.words import UNKNOWN, FilesystemView, unquote_wildcards
from maestro_gen.portable.shell.writes import list_written_paths

from .effects.git import run_git
from .effects.state import GuardState
from .effects.tracking import check_spans, list_guarded_files, start_span
from .interface import CommandStartEvent, Decision, HookRequest, RefusalError
from .write_checks import check_policy_change, check_relative_paths, check_writes

_MAESTRO_PROGRAMS = ("maestro", "maestro_gen")
_LOOSENING_SUBCOMMANDS = (
    *("uninstall", "update", "hooks uninstall"),
    *("ruling supersede", "ruling retire", "ruling renumber"),
)
# The changes that these git subcommands make to the work tree are not attributed to the agent.
_GIT_UPDATING_VERBS = (
    *("checkout", "switch", "restore", "reset", "stash", "submodule", "bisect"),
    *("merge", "pull", "rebase", "cherry-pick", "revert"),
)
_GIT_BOOKKEEPING_VERBS = ("add", "branch", "fetch", "push", "remote", "tag", "worktree")
_GIT_EXEC_ARGUMENTS = frozenset(("-x", "--exec", "foreach", "run"))  # with these, git runs other programs


def check_command(request: HookRequest, event: CommandStartEvent) -> Decision:
    steps = parse_steps(event.command or "", request.cwd, run_git)
    project_steps = _filter_project_steps(request, steps) if request.started_outside else steps
    _refuse_denied_commands(request, project_steps)
    if event.command is not None and all(is_read_only_step(step) and not has_file_redirection(step) for step in steps):
        return Decision()
    _refuse_forbidden_models(request, project_steps)
    filesystem = FilesystemView(skips_missing=True)
    decision = check_writes(request, list_written_paths(steps, filesystem), is_edit=False)
    for step in steps:
        decision = decision.merge(_check_policy_command(request, step))
    if any(step.git_verb for step in steps):
        from .discard_checks import check_discards

        decision = decision.merge(check_discards(request, steps))
    try:
        with GuardState(request.root) as state:
            decision = decision.merge(_check_against_state(request, state, steps, filesystem))
            _track_command(request, state, event, steps, is_approved=bool(decision.question))
    except OSError as error:
        notice = f"the guard can't save its state ({error}), so it won't see what this call changes."
        return decision.merge(Decision(notice=notice))
    return decision


def _check_against_state(
    request: HookRequest, state: GuardState, steps: list[ShellStep], filesystem: FilesystemView
) -> Decision:
    """Run the checks that need the file index, earlier refusals or open breaches."""
    decision = Decision()
    if filesystem.is_truncated and filesystem.removed_paths:
        decision = check_relative_paths(request, list_guarded_files(request, state, filesystem.removed_paths))
    if refused := state.refused.get(request.agent_key):
        decision = decision.merge(_check_workarounds(request, refused, steps))
    if any(step.git_verb == "commit" for step in steps):  # a running command may have changed its files
        running_spans = [span for span in state.spans if span.is_running and span.agent == request.agent_key]
        decision = decision.merge(check_spans(request, state, running_spans))
    if state.has_breaches():
        from .effects.git_checks import check_commit

        decision = decision.merge(check_commit(request, state, steps))
    return decision


def _track_command(
    request: HookRequest, state: GuardState, event: CommandStartEvent, steps: list[ShellStep], is_approved: bool
) -> None:
    runs_git = any(step.git_verb in _GIT_UPDATING_VERBS for step in steps)
    # While another call runs, git's changes must be distinguished from that call's.
    if event.command is None or any(map(_needs_tracking, steps)) or (runs_git and state.spans):
        start_span(request, state, event, steps, runs_git, is_approved)


def _needs_tracking(step: ShellStep) -> bool:
    """maestro itself checks the agents that it starts."""
    if has_file_redirection(step):
        return True
    verb = step.git_verb
    is_trusted_git = verb in _GIT_UPDATING_VERBS + _GIT_BOOKKEEPING_VERBS
    is_trusted = step.program in _MAESTRO_PROGRAMS or is_read_only_step(step) or is_trusted_git
    return not is_trusted or (bool(verb) and not _GIT_EXEC_ARGUMENTS.isdisjoint(step.words))


def _filter_project_steps(request: HookRequest, steps: list[ShellStep]) -> list[ShellStep]:
    """A project's denials don't apply to its siblings. A git step affects the whole repository, from any directory."""
    resolver = ProjectPathResolver(request.root)

    def is_in_project(step: ShellStep) -> bool:
        verb, directory = step.git_verb, step.git_cwd
        if UNKNOWN in directory or resolver.get_relative_path(directory := realpath(directory)):
            return True
        work_tree = resolver.find_work_tree(directory)
        return bool(verb and work_tree and work_tree == resolver.find_work_tree(resolver.find_project_root(directory)))

    return list(filter(is_in_project, steps))


def _refuse_denied_commands(request: HookRequest, steps: list[ShellStep]) -> None:
    if request.rules.denied_commands:
        from maestro_gen.portable.rules.denied_commands import find_denied_command

        if command := find_denied_command(request.rules.denied_commands, steps, run_git):
            append_note(request.root, "refused", request.agent_key, command)
            raise _build_denial(request, command)


def _build_denial(request: HookRequest, command: str) -> RefusalError:
    return RefusalError(
        f"`{command}` is denied by {request.rules.denied_commands[command]}.",
        "Don't run it another way. Do without it, or ask the user to run it.",
    )


def _refuse_forbidden_models(request: HookRequest, steps: list[ShellStep]) -> None:
    """Refuse a step that runs a client's program on a forbidden tier."""
    rules = request.rules
    for step in steps:
        if step.program.removesuffix("-code") not in rules.client_programs:  # npx runs the package, claude-code
            continue
        words = " ".join(map(unquote_wildcards, step.command.words)).replace("=", " ").replace('"', "").split()
        for option, value in zip(words, words[1:]):
            effort_tier = rules.tier_of_effort.get(value) if option.endswith("reasoning_effort") else None
            model = value if option == "-m" or option.lower().endswith("model") else effort_tier
            if model and rules.is_forbidden(model):
                origin = rules.describe_origin(f"forbid.{rules.get_tier(model)}")
                raise RefusalError(
                    f"{value} must not be started in this project (model.forbid){origin}.",
                    f"Name an allowed tier, such as {rules.find_nearest_allowed_tier(model)}.",
                )


def _check_policy_command(request: HookRequest, step: ShellStep) -> Decision:
    if step.program in _MAESTRO_PROGRAMS and (subcommand := _find_loosening_subcommand(step.words)):
        return check_policy_change(request, f"`maestro {subcommand}`")
    if step.git_verb in ("checkout", "restore", "revert"):
        from .effects.git_checks import find_reverted_policy_file

        if path := find_reverted_policy_file(request, step):
            return check_policy_change(request, f"taking {path} from another commit")
    return Decision()


def _find_loosening_subcommand(arguments: list[str]) -> str | None:
    """Return the subcommand in maestro's `arguments` if it can loosen the policy."""
    for previous, argument in zip(["", *arguments], arguments):
        if argument == "--":
            break
        may_be_value = previous.startswith("-") and "=" not in previous and previous not in ("--force", "--json")
        if argument in ("--help", "-h", "--print") and not may_be_value and UNKNOWN not in previous:  # not `--why -h`
            return None
    operands = " ".join(argument for argument in arguments if not argument.startswith("-")) + " "
    return next((subcommand for subcommand in _LOOSENING_SUBCOMMANDS if operands.startswith(f"{subcommand} ")), None)


def _check_workarounds(request: HookRequest, refused: list[str], steps: list[ShellStep]) -> Decision:
    """Check for a script that runs a command, or writes a file, that is in the agent's `refused` list."""
    from maestro_gen.portable.rules.denied_commands import find_denied_command
    from maestro_gen.portable.shell.scripts import find_written_files, has_word_sequence, list_opaque_texts

    trusted_programs = (*_MAESTRO_PROGRAMS, *request.rules.client_programs, "gh")
    commands = [subject for subject in refused if subject in request.rules.denied_commands]
    for text, cwd in list_opaque_texts(steps, trusted_programs):
        can_spawn = any(name in text.lower() for name in ("system", "process", "exec", "spawn", "popen"))
        for command in commands:
            is_mentioned = can_spawn and has_word_sequence(text, command.split())
            if is_mentioned or find_denied_command([command], parse_steps(text, cwd)):
                raise _build_denial(request, command)
    root = ProjectPathResolver(request.root).find_project_root(realpath(request.cwd))
    paths = find_written_files(steps, trusted_programs, root, [path for path in refused if path not in commands])
    try:
        return check_relative_paths(request, paths, is_edit=True)
    except RefusalError as error:
        raise RefusalError(str(error), "You were refused that file before, and this command could write it.") from None

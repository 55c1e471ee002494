"""Match a command against the commands that rulings deny."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator

from maestro_gen.portable.common.system import join
from maestro_gen.portable.shell.parser import parse_script
from maestro_gen.portable.shell.programs import PROGRAMS, UNKNOWN_PROGRAM, find_program_spec, find_subcommand_index
from maestro_gen.portable.shell.steps import RunGit, ShellStep, get_program_name, skip_git
from maestro_gen.portable.shell.words import UNKNOWN, unquote_wildcards

_REFSPEC_FLAGS = {"+": "-f", ":": "-d"}  # `git push origin +main` forces, and `:main` deletes
_VERBS = ("run", "exec", "help", "get", "describe", "show")  # never an option's value: `npm --silent run publish`
_DISABLING_VALUES = ("false", "none", "0")  # as in `--dry-run=false`
_MAX_CLUSTER_LENGTH = 5  # with its dash; except in git and rm, a longer word is one option, such as `-chdir`


class _NormalizedCommand:
    """A program's arguments, as flags and operands. An abbreviation of one of `known_flags` counts as that flag."""

    def __init__(self, program: str, words: list[str], known_flags: Collection[str] = ()) -> None:
        key, self.spec, arguments = find_program_spec(program, words)
        self.program, self._uses_getopt = key if program == "git" else program, program in ("git", "rm")
        self._known_flags = [*self.spec.equivalent_flags, *self.spec.inert_options, *known_flags]
        self.flags: set[str] = set()  # an option that is known to take a value is also there as `option=value`
        self.operands: list[tuple[str, bool]] = []  # each with whether a rule's operands may skip it
        remaining, previous = iter(arguments if program == "git" else words), ""
        for word in remaining:
            if word == "--":
                self.flags.add(word)
                self.operands += [(operand, False) for operand in remaining]
            elif word.startswith("-") and word != "-":
                word = "" if self._add_option(word, remaining) else word
            else:
                if key == "git push" and word[:1] in _REFSPEC_FLAGS:
                    self.flags.add(_REFSPEC_FLAGS[word[0]])
                    word = word[1:]
                if word in _DISABLING_VALUES and previous in self.spec.inert_options:
                    self.flags.discard(previous)
                may_be_value = previous.startswith("-") and word not in _VERBS
                self.operands.append((word, may_be_value or self.spec.has_goals or word.startswith("+")))
            previous = word

    def _add_option(self, word: str, remaining: Iterator[str]) -> bool:
        """Add the flags in `word`, and return whether the last one had a value."""
        name, equals, value = word.partition("=")
        value_options = self.spec.value_options.split()
        is_cluster = name[1:].isalpha() and len(name) <= _MAX_CLUSTER_LENGTH and name not in (*value_options, "-help")
        if name.startswith("--") or not (self._uses_getopt or is_cluster):
            if self._uses_getopt and name not in self._known_flags:
                name = next((flag for flag in self._known_flags if flag.startswith(name)), name)
            if name.startswith("--no-") and f"--{name[5:]}" in self.spec.inert_options:
                self.flags.difference_update(self.spec.inert_options)
            if name in value_options:
                self._add_flag(name, value if equals else next(remaining, ""))
            elif not (name in self.spec.inert_options and value in _DISABLING_VALUES):
                self._add_flag(name)
                self.operands += [(value, True)] if equals else []
            return bool(equals) or name in value_options
        for end, letter in enumerate(name[1:], 2):
            if f"-{letter}" in value_options:
                self._add_flag(f"-{letter}", word[end:] or next(remaining, ""))
                return True
            self._add_flag(f"-{letter}")
            if (self.program, letter) == ("git commit", "u"):  # the rest is its optional value, as in -uno
                break
        self.operands += [(value, True)] if equals else []
        return bool(equals)

    def _add_flag(self, name: str, value: str = "") -> None:
        for flag in self.spec.equivalent_flags.get(name, [name]):
            self.flags.update((flag, f"{flag}={value}") if value else (flag,))

    def matches_rule(self, rule: _NormalizedCommand) -> bool:
        """Check that the command has the flags of `rule` in any order, starts with its operands, and is no dry run."""
        if not f"{self.program} ".startswith(f"{rule.program} ") or not rule.flags <= self.flags:
            return False
        expected = [word for word, _ in rule.operands]
        for word, is_skippable in self.operands:
            if word in (expected if self.spec.has_goals else expected[:1]):
                expected.remove(word)
            elif expected and not is_skippable:
                return False
        inert_options = {"--help", "-h" if self.program.startswith("git ") else "-help", *self.spec.inert_options}
        is_listing = bool(self.operands) and self.operands[0][0] in self.spec.inert_subcommands
        is_listing = is_listing and self.program == rule.program and not rule.operands
        return not expected and not is_listing and inert_options.isdisjoint(self.flags - rule.flags)


def _list_equivalent_commands(program: str, words: list[str], is_rule: bool = False) -> Iterator[tuple[str, list[str]]]:
    """Yield the command itself, then each command that it stands for. If `is_rule`, only the identical ones."""
    yield program, words
    _, spec, arguments = find_program_spec("pip3" if program.startswith("pip3.") else program, words)
    # A rule that is only a program's name, such as `docker-compose`, denies that name and allows its alias.
    if target := (spec.alias_of if arguments else "") if is_rule else spec.alias_of or spec.implies:
        name, *subcommand = target.split()
        yield from _list_equivalent_commands(name, subcommand + arguments, is_rule)
    elif builtins := PROGRAMS.get(program, UNKNOWN_PROGRAM).builtins:
        index = find_subcommand_index(program, words)
        script = words[index + (words[index : index + 1] == ["run"]) :]
        if script and script[0] not in builtins:
            yield from ((program, words[:index] + prefix + script) for prefix in ([], ["run"]))
            yield from () if is_rule else _list_equivalent_commands(get_program_name(script[0]), script[1:])


def _parse_rule(text: str) -> Iterator[_NormalizedCommand]:
    program, *words = [unquote_wildcards(word) for word in parse_script(text)[0].words if word != "*"] or [""]
    for name, arguments in _list_equivalent_commands(get_program_name(program), words, is_rule=True):
        rule = _NormalizedCommand(name, arguments)
        if words[-1:] != ["--"]:  # between other words, `--` is optional
            rule.flags.discard("--")
        yield rule


def find_denied_command(
    denied_commands: Iterable[str], steps: list[ShellStep], run_git: RunGit = skip_git
) -> str | None:
    """Return the first of `denied_commands` that one of `steps` runs. `run_git` resolves the target of a push."""
    rules = [(text, rule) for text in denied_commands for rule in _parse_rule(text)]
    names_push_target = any(rule.program == "git push" and rule.operands for _, rule in rules)
    commands: list[tuple[str, list[str]]] = []
    branches: dict[str, str] = {}  # by directory: the branch that an earlier step made current
    for step in steps:
        for program, words in step.layers:
            commands += _list_equivalent_commands(program, list(map(unquote_wildcards, words)))
        if branch := _find_new_branch(step):
            branches[step.git_cwd] = branch
        elif step.git_verb == "push" and names_push_target:
            flags = _NormalizedCommand("git", ["push", *step.git_words]).flags
            options = sorted(flag for flag in flags - {"--", "-o", "--push-option"} if "=" not in flag)
            targets = _list_push_targets(step, branches.get(step.git_cwd, "HEAD"), run_git)
            commands += [("git", ["push", *target, *options]) for target in targets]
    for text, rule in rules:
        candidates = (command for command in commands if command[0] == rule.program.partition(" ")[0])
        if any(_NormalizedCommand(*command, rule.flags).matches_rule(rule) for command in candidates):
            return text
    return None


def _find_new_branch(step: ShellStep) -> str | None:
    """Return the branch that `step` makes current, or None if it keeps the current one."""
    if step.git_verb not in ("checkout", "switch", "branch"):
        return None
    spec = PROGRAMS[f"git {step.git_verb}"]
    arguments = spec.parse_arguments(step.git_words)
    operand = arguments.operands[0] if len(arguments.operands) == 1 else None
    if step.git_verb == "branch":
        return operand if arguments.has_option("-m", "-M", "--move") else None
    if created := arguments.get_value(*spec.value_options.split()):
        return created
    if not operand or operand == "." or "--" in step.git_words[:-1] or os.path.isfile(join(step.git_cwd, operand)):
        return None
    return "@{-1}" if operand == "-" else operand


def _list_push_targets(step: ShellStep, branch: str, run_git: RunGit) -> list[tuple[str, str]]:
    """List each remote and branch that the push `step` updates while `branch` is current."""

    def resolve_name(ref: str) -> str:
        return run_git(step.git_cwd, "rev-parse", "--verify", "-q", "--abbrev-ref", ref).strip() or ref

    arguments = PROGRAMS["git push"].parse_arguments(step.git_words)
    remote, *refspecs = arguments.operands or [""]
    if arguments.has_option("--all", "--branches", "--mirror"):
        refspecs = run_git(step.git_cwd, "for-each-ref", "--format=%(refname)", "refs/heads").split()
    elif not refspecs and not arguments.has_option("--tags") and UNKNOWN not in branch:
        branch = resolve_name(branch)
        upstream = resolve_name(f"{branch}@{{push}}")
        push_remote, _, target = ("", "", branch) if upstream.endswith("@{push}") else upstream.partition("/")
        remote, refspecs = remote or push_remote, [target if remote in ("", push_remote) else branch]
    targets = (refspec.lstrip("+").rpartition(":")[2].removeprefix("refs/heads/") for refspec in refspecs)
    return [(remote or "origin", resolve_name(branch) if target in ("HEAD", "@") else target) for target in targets]

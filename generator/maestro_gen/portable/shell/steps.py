"""List the programs that a shell command runs, including those behind wrappers, inline scripts and git aliases."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from itertools import takewhile

from maestro_gen.portable.common.system import fold_case, join

from .parser import ShellCommand, parse_script
from .programs import PROGRAMS, ParsedArguments, find_program_spec, find_subcommand_index
from .words import HOME, MAX_PATH, UNKNOWN, FilesystemView, expand_literal, expand_words, unquote_wildcards

RunGit = Callable[..., str]  # takes a directory and git's arguments; returns the output, or "" on failure

SHELLS = ("bash", "sh", "zsh", "dash", "ksh")
_MAX_NESTED_SCRIPTS = 4
_MAX_WRAPPERS = 8
_FIND_ACTIONS = ("-exec", "-execdir", "-ok", "-okdir")


class ShellStep:
    """One simple command, with its wrappers such as `sudo` and `env` resolved."""

    def __init__(self, command: ShellCommand, words: list[str], cwd: str) -> None:
        self.command, self.shell_cwd, self.cwd = command, cwd, cwd  # a wrapper may change `cwd`
        self.layers: list[tuple[str, list[str]]] = []  # each wrapper and then the program, with its arguments
        self.path = ""  # the program, as written
        self.program = ""  # its bare name; empty for a shell whose inline script follows as separate steps
        self.words: list[str] = []
        self._unwrap_program(words)
        self.git_verb, self.git_words, self.git_cwd = "", list[str](), self.cwd  # `git_cwd` is `cwd` after `git -C`
        if self.program == "git":
            git = PROGRAMS["git"].parse_leading_options(self.words)
            self.git_verb, *self.git_words = git.operands or [""]
            self.git_cwd = join(self.cwd, *(expand_literal(path, self.cwd) for path in git.list_values("-C") or [""]))

    def _unwrap_program(self, words: list[str]) -> None:
        for _ in range(_MAX_WRAPPERS):
            start = next((index for index, word in enumerate(words) if not _is_assignment(word)), None)
            if start is None:
                return
            path, words = words[start], words[start + 1 :]
            name = get_program_name(path)
            self.layers.append((name, words))
            if name.rstrip("0123456789.") == "python" and words[:1] == ["-m"]:
                words = words[1:]
                continue
            _, spec, own_words = find_program_spec(name, words)
            if spec.command_index is None:
                if "--" in words and name != "git" and (name == "dotenv" or words[0] in ("exec", "run", "x")):
                    inner = words[words.index("--") + 1 :] or [""]  # as in `aws-vault exec prod -- terraform apply`
                    self.layers.append((get_program_name(inner[0]), inner[1:]))
                self.path, self.program, self.words = path, name, words
                return
            arguments = spec.parse_leading_options(own_words)
            if arguments.has_option(*spec.inert_options):
                return
            if directory := arguments.get_value(*spec.directory_options):
                self.cwd = join(self.cwd, expand_literal(directory, self.cwd))
            words = arguments.operands[spec.command_index :]
            if script := arguments.get_value(*spec.script_options):
                words = ["sh", "-c", " ".join([script, *words])]
            elif words[:1] and words[0] in spec.script_options:  # as in `flock file -c script`
                words = ["sh", "-c", *words[1:]]
        self.program = UNKNOWN

    @property
    def applies_stash(self) -> bool:
        return self.git_verb == "stash" and self.git_words[:1] in (["pop"], ["apply"])


def get_program_name(word: str) -> str:
    """`/usr/bin/git` and `git.exe` are git, `npm.cmd` is npm, and `vercel@latest` is vercel."""
    name = fold_case(os.path.basename(word)).removesuffix(".exe").removesuffix(".cmd").removesuffix(".ps1")
    return name.partition("@")[0] or name


def skip_git(directory: str, *arguments: str) -> str:
    """A `RunGit` for callers that have no repository to query."""
    return ""


def parse_steps(script: str, cwd: str, run_git: RunGit = skip_git) -> list[ShellStep]:
    """List the steps of `script` in order, as if each ran and succeeded. `run_git` looks up git's aliases."""
    return list(_ShellSimulator(cwd, 0, run_git).run_commands(parse_script(script)))


class _ShellSimulator:
    """Tracks the working directory through a sequence of commands."""

    def __init__(self, cwd: str, depth: int, run_git: RunGit) -> None:
        self._cwd, self._depth, self._run_git = cwd, depth, run_git
        self._previous_cwd = UNKNOWN
        self._directory_stack: list[str] = []

    def run_commands(self, commands: list[ShellCommand]) -> Iterator[ShellStep]:
        for command in commands:
            for subshell in command.subshells:
                yield from self._fork_subshell(self._cwd).run_commands(subshell)
            shell = self._fork_subshell(self._cwd) if command.is_forked else self
            yield from shell._run_command(command, command.words)

    def _fork_subshell(self, cwd: str, extra_depth: int = 0) -> _ShellSimulator:
        return _ShellSimulator(cwd, self._depth + extra_depth, self._run_git)

    def _run_command(self, command: ShellCommand, words: list[str]) -> Iterator[ShellStep]:
        step = ShellStep(command, words, self._cwd)
        program, script, can_nest = step.program, _find_inline_script(step), self._depth < _MAX_NESTED_SCRIPTS
        if script is not None and can_nest:
            step.program = ""
            yield step
            shell = self if program == "eval" else self._fork_subshell(step.cwd)
            shell._depth += 1
            yield from shell.run_commands(parse_script(expand_literal(script, self._cwd)))
            shell._depth -= 1
            return
        yield step
        if program in ("cd", "pushd", "popd"):
            self._change_directory(program, step.words)
        elif step.git_verb and can_nest and f"git {step.git_verb}" not in PROGRAMS:
            yield from self._run_git_alias(step)
        elif program == "find" and can_nest:
            remaining = iter(step.words)
            for _ in filter(_FIND_ACTIONS.__contains__, remaining):
                action = takewhile(lambda word: word not in (";", "+"), remaining)
                inner_words = [UNKNOWN if expand_literal(word, "") == "{}" else word for word in action]
                yield from self._fork_subshell(self._cwd, 1)._run_command(command, inner_words)

    def _run_git_alias(self, step: ShellStep) -> Iterator[ShellStep]:
        """Yield the steps of the alias that `step` invokes, if any. `git -c` overrides the repository's config."""
        key = f"alias.{step.git_verb}".lower()
        settings = (text.partition("=") for text in PROGRAMS["git"].parse_leading_options(step.words).list_values("-c"))
        overrides = [unquote_wildcards(value) for name, _, value in settings if name.lower() == key]
        alias = overrides[-1] if overrides else self._run_git(step.git_cwd, "config", "--get", key).strip()
        if not alias:
            return
        commands = [command for command in parse_script(alias.removeprefix("!")) if command.words or command.subshells]
        commands = commands or [ShellCommand()]
        commands[-1].words += step.git_words
        if not alias.startswith("!"):
            commands[0].words[:0] = ["git", *step.words[: find_subcommand_index("git", step.words)]]
        yield from self._fork_subshell(step.git_cwd if alias.startswith("!") else step.cwd, 1).run_commands(commands)

    def _change_directory(self, program: str, words: list[str]) -> None:
        operands = ParsedArguments(expand_words(words, self._cwd, FilesystemView())).operands
        if program == "popd":
            directory = self._directory_stack.pop() if self._directory_stack and not words else UNKNOWN
        elif not operands:
            directory = expand_literal(HOME, self._cwd) if program == "cd" else UNKNOWN
        elif operands == ["-"]:
            directory = self._previous_cwd
        else:
            directory = join(self._cwd, operands[0]) if len(operands) == 1 else UNKNOWN
        if program == "pushd":
            self._directory_stack.append(self._cwd)
        self._previous_cwd, self._cwd = self._cwd, directory if len(directory) < MAX_PATH else UNKNOWN


def _find_inline_script(step: ShellStep) -> str | None:
    """Return the script that `step` passes to a shell in its arguments or its input, if that text is literal."""
    if step.program.lower() in ("eval", "iex", "invoke-expression"):
        return " ".join(step.words)
    if step.program == "watch":
        import shlex

        watch = ParsedArguments(step.words, "-n -q --interval --equexit", "d", stops_at_operand=True)
        is_direct = watch.has_option("-x", "--exec")
        return shlex.join(map(unquote_wildcards, watch.operands)) if is_direct else " ".join(watch.operands)
    if step.program in ("pwsh", "powershell", "cmd"):
        for index, word in enumerate(step.words):
            if word.lower() in ("-c", "-command", "/c", "//c", "/k"):
                return " ".join(step.words[index + 1 :])
    if step.program not in SHELLS:
        return None
    shell = ParsedArguments(step.words, "-o -O --rcfile --init-file", stops_at_operand=True)
    if shell.has_option("-n"):  # it only checks the syntax
        return ""
    if shell.has_option("-c"):
        return shell.operands[0] if shell.operands else None
    return None if shell.operands else step.command.get_stdin_text() or None


def _is_assignment(word: str) -> bool:
    name, equals, _ = word.partition("=")
    return bool(equals) and name.rstrip("+").isidentifier()

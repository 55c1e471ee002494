"""Determine whether a shell command provably changes no file."""

from __future__ import annotations

import os

from .programs import find_program_spec, find_subcommand_index
from .steps import ShellStep, parse_steps
from .words import UNKNOWN, unquote_wildcards
from .writes import DEVICES, SedCommand

_SYSTEM_DIRECTORIES = ("", "/bin", "/usr/bin", "/usr/local/bin", "/opt/homebrew/bin")  # `./test` is not test(1)
_AWK_SIDE_EFFECTS = (">", "|", "system", "@", UNKNOWN)
# An assignment that starts with one of these can make a read-only program run another program or write a log.
_UNSAFE_ASSIGNMENTS = ("PATH=", "PATH+=", "PAGER=", "BASH_ENV=", "GIT_", "LD_", "DYLD_", "RIPGREP_")


def is_read_only_script(script: str) -> bool:
    return all(not has_file_redirection(step) and is_read_only_step(step) for step in parse_steps(script, ""))


def has_file_redirection(step: ShellStep) -> bool:
    return not all(output.startswith(DEVICES) for output in step.command.outputs)


def is_read_only_step(step: ShellStep) -> bool:
    """Check that neither the program of `step` nor any wrapper changes a file. Redirections are not considered."""
    if os.path.dirname(step.path) not in _SYSTEM_DIRECTORIES or step.program == UNKNOWN:
        return False
    if any(word.startswith(_UNSAFE_ASSIGNMENTS) and "=" in word for word in step.command.words):
        return False
    layers = step.layers[:-1] if step.path and not step.program else step.layers  # a shell's script has its own steps
    return all(_is_read_only_program(program.lower(), list(map(unquote_wildcards, words))) for program, words in layers)


def _is_read_only_program(program: str, words: list[str]) -> bool:
    _, spec, own_words = find_program_spec(program, words)
    if not spec.writing_options:
        return spec.writing_options is not None
    if spec.command_index is not None:
        return not spec.parse_leading_options(own_words).has_option(*spec.writing_options)
    if any(word.startswith((UNKNOWN, f"-{UNKNOWN}")) for word in words):  # a variable may hold any option
        return False
    if program == "find":
        return set(spec.writing_options).isdisjoint(words)
    if spec.parse_arguments(own_words).has_option(*spec.writing_options):
        return False
    if program == "git":  # a setting may name a program to run
        return not any(word.startswith(("-c", "--config-env")) for word in words[: find_subcommand_index("git", words)])
    if program == "sed":
        sed = SedCommand(words)
        return sed.is_fully_parsed and UNKNOWN not in "".join(words) and all(path in DEVICES for path in sed.outputs)
    return program != "awk" or not any(token in word for word in words for token in _AWK_SIDE_EFFECTS)

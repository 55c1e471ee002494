"""Find the paths that a shell command provably writes, creates or removes, with GNU or BSD options.

A path that is only read or mentioned must never be reported, so a path that is unknown until the command runs is
omitted. The guard detects those writes afterwards, by their effect.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator

from maestro_gen.portable.common.system import join, normpath

from .patch import list_patched_paths
from .programs import PROGRAMS, ParsedArguments
from .steps import ShellStep, parse_steps
from .words import MAX_PATH, PLACEHOLDER, UNKNOWN, FilesystemView, expand_literal, expand_words

DEVICES = ("/dev/null", "/dev/stdout", "/dev/stderr", "/dev/tty", "/dev/fd/")
_TRANSFER_OPTIONS = "-t -S --target-directory --suffix"
# The `w` and `e` flags of a substitution are matched as the commands of the same names.
_SED_TOKEN = r"""(?xs)
    [\s;{}!,$~+\dIM=dDFgGhHlnNpPqQxz]+
  | (?:(?P<substitution>s)|\\|(?=/)) (?P<delimiter>.)
    (?:\\. | \[\^?\]?[^]]*\] | (?!(?P=delimiter))[^\\[])* (?P=delimiter)
    (?(substitution) (?:\\. | (?!(?P=delimiter))[^\\])* (?P=delimiter) [gpiImM\d]*)
  | y (?P<separator>.) (?:(?:\\. | (?!(?P=separator))[^\\])* (?P=separator)){2}
  | [aic] (?:\\. | [^\n\\])*
  | [rR\#] [^\n]*
  | [:btT] [ \t]* [^;\s]*
  | [wW] [ \t]* (?P<output>[^\n]+)
  | (?P<unparsed>.+)
"""


class SedCommand:
    """The files that sed writes with the arguments `words`."""

    def __init__(self, words: list[str]) -> None:
        arguments = ParsedArguments(words, PROGRAMS["sed"].value_options, attached_letters="iI")
        operands, scripts = arguments.operands, arguments.list_values("-e", "--expression")
        # BSD's backup suffix is a separate word. No script begins with a dot, though a single file operand may.
        suffix = next((after for word, after in zip(words, words[1:]) if word[:1] + word[-1:] in ("-i", "-I")), None)
        if len(operands) > 1 and operands[0] == suffix and suffix[:1] in ("", ".") and "/" not in suffix:
            operands = operands[1:]
        if not scripts and not arguments.has_option("-f", "--file"):
            scripts, operands = operands[:1], operands[1:]
        tokens = list(re.finditer(_SED_TOKEN, "\n".join(scripts)))
        self.outputs = [token["output"] for token in tokens if token["output"]]
        self.outputs += operands if arguments.has_option("-i", "-I", "--in-place") else []
        # `e`, which runs a shell command, is left unparsed.
        self.is_fully_parsed = bool(scripts) and not any(token["unparsed"] for token in tokens)


def find_written_paths(command: str, cwd: str) -> Iterator[str]:
    """Yield each path that `command` writes once, joined to `cwd`, with neither `..` nor symlinks resolved."""
    return list_written_paths(parse_steps(command, cwd), FilesystemView())


def list_written_paths(steps: list[ShellStep], filesystem: FilesystemView) -> Iterator[str]:
    seen = set()
    for path in (path for step in steps for path in list_step_outputs(step, filesystem)):
        if path not in seen and UNKNOWN not in path and not path.startswith(DEVICES) and _can_exist(path):
            seen.add(path)
            yield path


def _can_exist(path: str) -> bool:
    try:
        return len(os.fsencode(path)) <= MAX_PATH
    except UnicodeError:
        return False


def list_step_outputs(step: ShellStep, filesystem: FilesystemView) -> Iterator[str]:
    """Yield the paths that `step` writes. A path whose directory depends on a variable contains UNKNOWN."""

    def expand_paths(words: list[str]) -> list[str]:
        words = [word.replace(UNKNOWN, PLACEHOLDER) if "/" in word.partition(UNKNOWN)[0] else word for word in words]
        return expand_words(words, step.shell_cwd, filesystem)

    for targets in (expand_paths([output]) for output in step.command.outputs):
        if len(targets) == 1:  # the shell rejects an ambiguous redirection
            yield from _join_operands(targets, step.shell_cwd)
    if (program := step.program.lower()) in WRITERS:
        words = expand_paths(step.words)
        if any(name == "xargs" and not any(word.startswith("-I") for word in own) for name, own in step.layers):
            words.append(UNKNOWN)  # xargs appends arguments, so the last literal one is not the destination
        if program in _TREE_WRITERS:
            yield from _TREE_WRITERS[program](words, step.cwd, filesystem)
        else:
            yield from _join_operands(_OPERAND_WRITERS[program](words), step.cwd)
    elif step.program == "mkdir":
        directories = ParsedArguments(expand_paths(step.words), "-m --mode").operands
        filesystem.created_directories.update(normpath(join(step.cwd, directory)) for directory in directories)
    elif step.program in ("apply_patch", "applypatch"):
        patch = expand_literal(step.words[0] if step.words else step.command.get_stdin_text(), step.shell_cwd)
        yield from _join_operands(list_patched_paths(patch), step.cwd)


def _join_operands(operands: list[str], cwd: str) -> Iterator[str]:
    return (join(cwd, operand) for operand in operands if operand)


def _list_tree_paths(path: str, source_directory: str, filesystem: FilesystemView) -> Iterator[str]:
    """Yield `path`, and under it each relative path that `source_directory` contains."""
    yield path
    yield from (join(path, relative_path) for relative_path in filesystem.walk_tree(source_directory))


def _list_rm_outputs(words: list[str], cwd: str, filesystem: FilesystemView) -> Iterator[str]:
    arguments = ParsedArguments(words)
    is_recursive = arguments.has_option("-r", "-R", "--recursive")
    skips_missing = filesystem.skips_missing and (is_recursive or arguments.has_option("-f", "--force"))
    for path in _join_operands(arguments.operands, cwd):
        if skips_missing and PLACEHOLDER not in path and UNKNOWN not in path and not os.path.lexists(path):
            continue
        if is_recursive:
            yield from _list_tree_paths(path, path, filesystem)
            filesystem.removed_paths.append(path)
        elif arguments.has_option("-d", "--dir") or os.path.islink(path) or not os.path.isdir(path):
            yield path


def _list_transfers(arguments: ParsedArguments, cwd: str, filesystem: FilesystemView) -> Iterator[tuple[str, str]]:
    """Yield each source of a `cp`-like command, with its destination path."""
    sources = arguments.operands
    directory = arguments.get_value("-t", "--target-directory")
    if not directory:
        if len(sources) < 2 or not sources[-1]:
            return
        *sources, directory = sources
        source, target = join(cwd, sources[0]), join(cwd, directory)
        is_directory = filesystem.is_directory(target) or (target.endswith("/") and not os.path.isdir(source))
        if not (is_directory or len(sources) > 1) or arguments.has_option("-T", "--no-target-directory"):
            yield source, target
            return
    for source in filter(None, sources):
        name = source.lstrip("/") if arguments.has_option("--parents") else os.path.basename(source.rstrip("/"))
        yield join(cwd, source), join(cwd, directory, name.replace(UNKNOWN, PLACEHOLDER))


def _list_cp_outputs(words: list[str], cwd: str, filesystem: FilesystemView) -> Iterator[str]:
    arguments = ParsedArguments(words, _TRANSFER_OPTIONS)
    for source, target in _list_transfers(arguments, cwd, filesystem):
        if arguments.has_option("-r", "-R", "-a", "--recursive", "--archive"):
            yield from _list_tree_paths(target, source, filesystem)
        elif not os.path.isdir(source):
            yield target


def _list_mv_outputs(words: list[str], cwd: str, filesystem: FilesystemView) -> Iterator[str]:
    for source, target in _list_transfers(ParsedArguments(words, _TRANSFER_OPTIONS), cwd, filesystem):
        yield from (source, target)
        filesystem.removed_paths.append(source)
        for relative_path in filesystem.walk_tree(source):
            yield from (join(source, relative_path), join(target, relative_path))


def _list_install_outputs(words: list[str], cwd: str, filesystem: FilesystemView) -> Iterator[str]:
    arguments = ParsedArguments(words, _TRANSFER_OPTIONS + " -m -o -g --mode --owner --group")
    if arguments.has_option("-d", "--directory"):
        return _join_operands(arguments.operands, cwd)
    return (target for _, target in _list_transfers(arguments, cwd, filesystem))


def _list_ln_outputs(words: list[str], cwd: str, filesystem: FilesystemView) -> Iterator[str]:
    arguments = ParsedArguments(words, _TRANSFER_OPTIONS)
    operands = arguments.operands
    if len(operands) == 1 and not arguments.has_option("-t", "--target-directory"):
        operands.append(".")
    elif operands and arguments.has_option("-n", "-h", "--no-dereference") and os.path.islink(join(cwd, operands[-1])):
        arguments.options.append(("-T", ""))
    return (target for _, target in _list_transfers(arguments, cwd, filesystem))


def _list_git_outputs(words: list[str], cwd: str, filesystem: FilesystemView) -> Iterator[str]:
    git = PROGRAMS["git"].parse_leading_options(words)
    verb, *verb_words = git.operands or [""]
    arguments, directory = ParsedArguments(verb_words, "-m --message --output"), join(cwd, *git.list_values("-C"))
    yield from _join_operands(arguments.list_values("--output"), directory)
    keeps_work_tree = git.has_option("--work-tree") or arguments.has_option("--cached", "-n", "--dry-run", "-h")
    if verb in ("rm", "mv") and not keeps_work_tree:
        yield from _TREE_WRITERS[verb](verb_words, directory, filesystem)


def _list_perl_outputs(words: list[str]) -> list[str]:
    arguments = ParsedArguments(words, "-e -E -I", attached_letters="iCdDFmMVx", stops_at_operand=True)
    files = arguments.operands if arguments.has_option("-e", "-E") else arguments.operands[1:]
    return files if arguments.has_option("-i") else []


def _parse_cmdlet_paths(words: list[str]) -> list[str]:
    """Return the path and the destination of a PowerShell cmdlet, given by name or by position."""
    named, positional, remaining = {}, [], iter(words)
    for word in remaining:
        if not word.startswith("-"):
            positional.append(word)
        elif word.lower() not in ("-force", "-recurse", "-append", "-nonewline", "-passthru") and ":" not in word:
            named[word.lower()] = next(remaining, "")
    path = named.get("-path") or named.get("-literalpath") or named.get("-filepath") or "".join(positional[:1])
    return [] if "-whatif" in named else [path, named.get("-destination") or "".join(positional[-1:])]


# The outputs of these programs depend on the file system.
_TREE_WRITERS = {
    "cp": _list_cp_outputs,
    "git": _list_git_outputs,
    "install": _list_install_outputs,
    "ln": _list_ln_outputs,
    "mv": _list_mv_outputs,
    "rm": _list_rm_outputs,
}
_CMDLETS = ("add-content", "clear-content", "new-item", "out-file", "remove-item", "rename-item", "set-content")
_OPERAND_WRITERS: dict[str, Callable[[list[str]], list[str]]] = {
    **dict.fromkeys(_CMDLETS, lambda words: _parse_cmdlet_paths(words)[:1]),
    "copy-item": lambda words: _parse_cmdlet_paths(words)[1:],
    "move-item": _parse_cmdlet_paths,
    "dd": lambda words: [word[3:] for word in words if word.startswith("of=")],
    "perl": _list_perl_outputs,
    **dict.fromkeys(("gsed", "sed"), lambda words: SedCommand(words).outputs),
    "sort": lambda words: PROGRAMS["sort"].parse_arguments(words).list_values("-o", "--output"),
    **dict.fromkeys(("tee", "unlink"), lambda words: ParsedArguments(words).operands),
    "touch": lambda words: ParsedArguments(words, "-A -d -r -t --date --reference --time").operands,
    "truncate": lambda words: ParsedArguments(words, "-r -s --reference --size").operands,
}
WRITERS = frozenset((*_TREE_WRITERS, *_OPERAND_WRITERS))

"""Search the text whose effect the guard can't determine: the arguments and scripts of unknown programs."""

from __future__ import annotations

import os
import re
from collections.abc import Container, Iterator

from maestro_gen.portable.common.system import fold_case, join, normpath, relpath

from .read_only import is_read_only_step
from .steps import SHELLS, ShellStep
from .words import UNKNOWN, FilesystemView, expand_literal
from .writes import WRITERS, find_written_paths, list_step_outputs

_INTERPRETERS = (*SHELLS, ".", "source", "python", "node", "deno", "bun", "tsx", "ruby", "perl", "php", "pwsh", "patch")
_MAX_SCRIPT_BYTES = 1 << 20
# In Python, JavaScript, Ruby, Perl, PHP or awk: a call or a mode that changes a file. Also a diff's header.
_WRITING_CODE = r"""(?mx)
    (?<!stdout\.)(?<!stderr\.)\b(?:write|WriteAll|append(?=File)|unlink|rename|rmtree|rmSync|truncate|file_put)\w*\s*\(
  | \b(?:os\.(?:remove|replace)|shutil\.(?:copy|move)|FileUtils\.|inplace)
  | [,(=]\s*["'](?:[wax][bt+]*|r[bt]?\+b?|>>?[^"'\n]*)["']
  | \bprintf?\b[^;\n]*>\s*"
  | ^\+\+\+\s
"""
# A call that opens a literal path for reading, or a path in a sentence.
_PATH_MENTION = r"""(?x)
    \bopen\(\s*["'][^"']*["']\s*(?:,\s*["']r[bt]?["']\s*)?(?:,\s*encoding=[^,)]*)?\)
  | \bread\w*\(\s*["'][^"']*["']
  | \(\s*["'][^"']*["']\s*\)\.read
  | (?<=\w[ ])`?[\w.-]+/[\w./-]+
"""


def list_opaque_texts(steps: list[ShellStep], trusted_programs: Container[str]) -> Iterator[tuple[str, str]]:
    """Yield each text that may make `steps` write a file, with its working directory.

    Read-only programs, `trusted_programs`, and WRITERS with literal outputs have no such text.
    """
    generated_files: dict[str, str] = {}  # the content of each file that the command writes from its own text
    for step in steps:
        command, stdin = step.command, step.command.get_stdin_text()
        applies_patch = step.git_verb in ("apply", "am") and "--check" not in step.git_words
        for output in command.outputs:
            generated_files[join(step.cwd, expand_literal(output, step.cwd))] = stdin or " ".join(step.words)
        is_known = is_read_only_step(step) or (step.program in WRITERS and step.program != "perl" and not applies_patch)
        if step.program in trusted_programs or (is_known and not _has_dynamic_output(step)):
            continue
        texts = [*command.words, stdin]
        if is_known or UNKNOWN in "".join(step.words):  # a variable or a pipe may supply the path
            texts += [word for other in steps if other.program in ("", "for", "echo") for word in other.command.words]
        runs_scripts = step.program.rstrip("0123456789.") in _INTERPRETERS or applies_patch
        scripts = [*step.words, *command.inputs] if runs_scripts else [step.path] if "/" in step.path else []
        for path in (join(step.cwd, expand_literal(word, step.cwd)) for word in scripts if len(word) < 1024):
            texts.append(generated_files.get(path) or _read_script(path))
        yield expand_literal("\n".join(texts), step.cwd), step.cwd


def find_written_files(
    steps: list[ShellStep], trusted_programs: Container[str], root: str, names: list[str]
) -> list[str]:
    """Return those of `names` that a script or a variable in `steps` evidently writes. A mention is not enough."""
    if not names:
        return []
    texts = list_opaque_texts(steps, trusted_programs)
    writing_texts = [(re.sub(_PATH_MENTION, "", text), cwd) for text, cwd in texts if re.search(_WRITING_CODE, text)]
    sources = [step for step in steps if step.program in ("for", "echo") or not step.layers]
    values = "\n".join(expand_literal(word, step.cwd) for step in sources for word in step.command.words)
    paths: set[str] = set()
    for step in steps:
        if values and any(path.endswith(UNKNOWN) for path in list_step_outputs(step, FilesystemView())):
            writing_texts.append((values, step.cwd))
        for word in step.words[:1] if step.program in (*SHELLS, ".", "source") else [step.path] * ("/" in step.path):
            script = _read_script(join(step.cwd, expand_literal(word, step.cwd)))
            paths.update(fold_case(normpath(path)) for path in find_written_paths(script, step.cwd))
    referenced = {name for name in names for text, cwd in writing_texts if has_file_reference(text, cwd, root, name)}
    return [name for name in names if name in referenced or fold_case(join(root, name)) in paths]


def _has_dynamic_output(step: ShellStep) -> bool:
    if any(UNKNOWN in output for output in step.command.outputs):
        return True
    has_dynamic_arguments = UNKNOWN in "".join(step.words) or any(name == "xargs" for name, _ in step.layers)
    return has_dynamic_arguments and not is_read_only_step(step) and step.program != "git"


def _read_script(path: str) -> str:
    if UNKNOWN in path or not os.path.isfile(path) or not os.access(path, os.R_OK):
        return ""
    with open(path, "rb") as file:
        data = file.read(_MAX_SCRIPT_BYTES)
    return "" if b"\0" in data else data.decode(errors="replace")


def has_word_sequence(text: str, words: list[str]) -> bool:
    """Check whether `words` are consecutive in `text`, ignoring any quotes, commas or slashes between them."""
    expected, actual = (" ".join(re.findall(r"[\w.@+-]+", string)) for string in (" ".join(words), text))
    return f" {expected} " in f" {actual} "


def has_file_reference(text: str, cwd: str, root: str, name: str) -> bool:
    """Check whether `text`, run in `cwd`, refers to the file `name` under `root`, and not to one elsewhere."""
    text, cwd, root, name = map(fold_case, (text, cwd, root, name))
    if os.path.basename(name) not in text:
        return False
    for path in (name, relpath(join(root, name), cwd) if UNKNOWN not in cwd else name):
        pattern = r"""(?:[/\\]+|["']\)?\s*[/,]\s*["'])""".join(map(re.escape, path.split("/")))
        if re.search(rf"(?:(?<![\w./-])(?:[ab.]/|(?:\.\./)+)?|{re.escape(root)}/){pattern}(?![\w-]|\.\w)", text):
            return True
    return False

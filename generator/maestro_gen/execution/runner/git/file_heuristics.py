"""Classify files by name, and find the files that a failed command's output reports as missing."""

import os
import re

from .working_tree import WorkingTree

SOURCE_FILE = re.compile(
    r"(?i)\.(c|cc|cjs|clj|cpp|cs|css|dart|erl|ex|exs|go|h|hpp|hs|java|js|jsx|kt|lua|m|mjs|php|pl|proto|py|pyi|r|rb|rs"
    r"|scala|scss|sh|sql|svelte|swift|tf|ts|tsx|vue|zig|cfg|ini|toml|yaml|yml)$"
)
_MISSING_FILE_ERROR = re.compile(
    r"(?i)not found|no such file|no module named|ENOENT|does not exist|missing"
    r"|(cannot|can't|could not|couldn't|unable to|failed to) (find|open|import|load|read|resolve|stat)"
)


def strip_run_number(path: str) -> str:
    """Return the part of `path` that is constant across runs: `.coverage.` for `.coverage.4711`."""
    directory, name = os.path.split(path)
    return path if SOURCE_FILE.search(path) else os.path.join(directory, re.sub(r"(?<=.)\d\d.*", "", name))


def find_missing_ignored_files(checkout: WorkingTree, tree: WorkingTree, output: str) -> list[str]:
    """Return the ignored files of `checkout` that `tree` lacks and that `output` reports as missing."""
    # A path into the checkout was found, such as that of the interpreter in its .venv.
    output = re.sub(re.escape(checkout.root) + r"/\S*", "", output.replace(tree.root, ""))
    errors = "\n".join(filter(_MISSING_FILE_ERROR.search, output.splitlines()))
    paths = [path.rstrip("/") for path in checkout.list_ignored_paths()] if errors else []
    return [path for path in paths if not os.path.lexists(f"{tree.root}/{path}") and mentions_path(errors, path)]


def mentions_path(text: str, path: str) -> bool:
    """A source file matches without its suffix, as an import names it."""
    name = os.path.basename(SOURCE_FILE.sub("", path))
    return bool(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text))

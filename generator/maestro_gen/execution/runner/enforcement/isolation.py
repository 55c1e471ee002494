"""Find the installs through which a test command in a worktree would load the code of the user's checkout."""

import glob
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from maestro_gen.execution.runner.git.environment import build_worktree_environment
from maestro_gen.execution.runner.git.working_tree import WorkingTree
from maestro_gen.support.filesystem import atomic
from maestro_gen.support.layout import LOCAL_DIRECTORY

_EDITABLE_RECORDS = ("*.pth", "*.egg-link", "_*editable*.py")
_PYTHON_PROGRAMS = r"python[\d.]*|pytest|coverage|poetry|pdm|pipenv"
_NODE_PROGRAMS = r"node|np[mx]|pnpm|yarn|bunx?|deno|jest|vitest|mocha"
_OTHER_PROGRAMS = r"go|cargo|dotnet|mvnw?|gradlew?|mix|bundle|rails|phpunit|swift|ctest"
_PYTHON_INSTALL = r"uv|tox|nox|hatch|pixi|-m venv|virtualenv"
_NODE_INSTALL = r"(npm|pnpm|yarn|bun) (ci|i|install)"


def find_python_problem(command: str, checkout: WorkingTree, tree: WorkingTree) -> str | None:
    """Return why `command` can't test the Python code in `tree`, or None."""
    if _has_program(command, _PYTHON_INSTALL) or not _can_use_programs(command, _PYTHON_PROGRAMS, _NODE_PROGRAMS):
        return None
    search_path = build_worktree_environment(checkout, tree).get("PATH", os.defpath)
    for directory in re.findall(r"([\w./-]+/bin)/", command):
        if os.path.isfile(os.path.join(tree.project_root, directory, "../pyvenv.cfg")):
            search_path = os.path.join(tree.project_root, directory)
        elif os.path.isfile(os.path.join(checkout.project_root, directory, "../pyvenv.cfg")):
            return f"it runs {directory}, which only your checkout has"
    python = shutil.which("python3", path=search_path) or shutil.which("python", path=search_path)
    if not python or python.startswith(f"{tree.root}/"):
        return None
    if re.search(r"\b(pip3? install\b[^;&|]* (-e|--editable)|poetry install)\b", command):
        return f"it would install the worktree, which is temporary, for {python}"
    if source := next(_find_editable_sources(python, checkout, tree), None):
        return f"{python} has an editable install of {source}, so it would test your checkout's code"
    return None


def find_node_problem(command: str, checkout: WorkingTree, tree: WorkingTree) -> str | None:
    """Return why `command` can't test the JavaScript code in `tree`, or None."""
    if _has_program(command, _NODE_INSTALL) or not _can_use_programs(command, _NODE_PROGRAMS, _PYTHON_PROGRAMS):
        return None
    if _has_node_modules(tree):
        return None
    if link := next(_find_workspace_links(checkout, tree), None):
        return f"{link} links to a workspace package of your checkout, not of the ticket's worktree"
    if _has_node_modules(checkout) and _has_program(command, "pnpm|yarn|node_modules"):  # only npm looks in parents
        return "it needs node_modules, which only your checkout has"
    return None


def mask_workspace_links(checkout: WorkingTree, tree: WorkingTree) -> None:
    """Make a workspace package that `tree` lacks fail to resolve, as when the ticket has removed it.

    Node searches each ancestor's node_modules, and would otherwise find the checkout's link to the package.
    """
    masks = Path(checkout.project_root, LOCAL_DIRECTORY, "node_modules")
    names = {link.as_posix().rpartition("/node_modules/")[2] for link in _find_workspace_links(checkout, tree)}
    for name in _list_packages(masks) - names:
        shutil.rmtree(masks / name, ignore_errors=True)
    for name in names - _list_packages(masks):
        atomic.write_file(str(masks / name / "package.json"), b'{"exports": {}}\n')


def _has_program(command: str, pattern: str) -> bool:
    return bool(re.search(rf"(?<![\w.-])({pattern})(?![\w.-])", command))


def _can_use_programs(command: str, programs: str, other_programs: str) -> bool:
    """A command that names no known program, such as `make test`, may use any ecosystem."""
    return _has_program(command, programs) or not _has_program(command, f"{other_programs}|{_OTHER_PROGRAMS}")


def _find_editable_sources(python: str, checkout: WorkingTree, tree: WorkingTree) -> Iterator[str]:
    """Yield the tracked directories of `checkout` that are installed in editable mode for the interpreter `python`."""
    argv = [python, "-c", "import sys; print('\\n'.join(sys.path[1:]))"]
    output = subprocess.run(argv, cwd=tree.project_root, stdin=subprocess.DEVNULL, capture_output=True).stdout
    for directory in filter(None, os.fsdecode(output).splitlines()):
        for record in (path for pattern in _EDITABLE_RECORDS for path in Path(directory).glob(pattern)):
            for path in re.findall(r"""(?m)(?:^|['"])(/[^'"\n]+)""", os.fsdecode(record.read_bytes())):
                if _is_tracked(checkout, os.path.realpath(path)):
                    yield path


def _find_workspace_links(checkout: WorkingTree, tree: WorkingTree) -> Iterator[Path]:
    for directory in (parent for parent in Path(tree.root).parents if parent.is_relative_to(checkout.root)):
        for link in (directory / "node_modules" / name for name in sorted(_list_packages(directory / "node_modules"))):
            target = link.resolve()
            if "node_modules" not in target.parts[len(Path(checkout.root).parts) :] and _is_tracked(checkout, target):
                yield link


def _has_node_modules(tree: WorkingTree) -> bool:
    return any(os.path.isdir(f"{directory}/node_modules") for directory in (tree.root, tree.project_root))


def _list_packages(node_modules: Path) -> set[str]:
    return {name for pattern in ("[!@]*", "@*/*") for name in glob.glob(pattern, root_dir=node_modules)}


def _is_tracked(checkout: WorkingTree, path: str | Path) -> bool:
    return Path(path).is_relative_to(checkout.root) and checkout.is_tracked(str(path))

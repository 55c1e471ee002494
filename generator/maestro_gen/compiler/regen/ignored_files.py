"""Keep git-ignored text out of committed files, and report the files that a clone needs but git ignores."""

import posixpath
import shlex
from collections.abc import Iterator
from itertools import accumulate

from maestro_gen.compiler.policy.mechanisms import get_target_path
from maestro_gen.compiler.policy.model import Policy
from maestro_gen.compiler.writer.changes import SourceEdits
from maestro_gen.compiler.writer.output_paths import AGENT_DIRECTORIES, LINE_FILE_PATHS
from maestro_gen.compiler.writer.plan import WritePlan
from maestro_gen.portable.common.lock_file import compute_source_digest
from maestro_gen.portable.rules.write_access import LOCK_PATH
from maestro_gen.support.diagnostics import Diagnostic, OperationError
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.git import find_ignore_rules
from maestro_gen.support.layout import ADOPTED_DIRECTORY, CONFIG_PATH


def reject_private_inputs(plan: WritePlan, edits: SourceEdits | None) -> None:
    """Raise OperationError if `plan` and `edits` would copy an ignored file's text into a file that git tracks."""
    disk = DiskView(plan.disk.root)  # the state before `edits`
    inputs = [disk.stat_path(path).real_path for path in _list_inputs(disk, plan, edits)]
    if not inputs or not (private_inputs := find_ignore_rules(disk.root, inputs)):
        return
    written = [change.path for change in plan.shared_changes if change.new]
    written += [path for path, (_, new) in edits.files.items() if new] if edits else []
    outputs = {disk.stat_path(path).real_path for path in written if path not in (LOCK_PATH, *LINE_FILE_PATHS)}
    if outputs - find_ignore_rules(disk.root, outputs).keys():
        raise OperationError(*(_describe_private_input(path, rule) for path, rule in private_inputs.items()))


def _list_inputs(disk: DiskView, plan: WritePlan, edits: SourceEdits | None) -> Iterator[str]:
    """Yield the existing files whose text would be copied for the first time."""
    for path in plan.lock.sources:
        data = disk.read_bytes(path)
        if data is not None and all(lock.sources.get(path) != compute_source_digest(data) for lock in plan.old_locks):
            yield path
    yield from (path for path, data in plan.replaceable_files.items() if disk.read_bytes(path) == data)
    if edits and edits.command == "init":  # originals.json gets a copy of each file that `init` moves or replaces
        yield from (path for path, (old, _) in edits.files.items() if old is not None)


def _describe_private_input(path: str, rule: str) -> Diagnostic:
    description = f"git ignores this file ({rule}), but its text would be copied into committed files"
    is_client_agent = path.startswith(tuple(AGENT_DIRECTORIES))
    alternative = "change its file name and its `name`" if is_client_agent else "move it out of the policy's files"
    fix = f"to share it, run `git add -f {shlex.quote(path)}` in the project's root; to keep it private, {alternative}"
    return Diagnostic("ignored-input-file", path, None, description, fix)


def find_ignored_files(policy: Policy, plan: WritePlan) -> Iterator[Diagnostic]:
    """Yield one diagnostic per ignore rule that excludes sources or outputs from a clone.

    The fix is `git add -f`, since an exception in .gitignore would also publish the other files of a directory.
    """
    disk, lock = plan.disk, plan.lock
    mechanisms = [mechanism for kind in ("hook", "test") for _, mechanism in policy.get_mechanisms(kind)]
    required = [*lock.files, *lock.shared_paths, LOCK_PATH, *lock.sources]
    required += disk.list_files_recursively(ADOPTED_DIRECTORY)
    required += [get_target_path(mechanism).partition("::")[0] for mechanism in mechanisms]
    files = [path for path in required if disk.stat_path(path).mode and not disk.is_directory(path)]
    ignored = find_ignore_rules(disk.root, sorted({path for file in files for path in _list_git_paths(disk, file)}))
    if CONFIG_PATH in ignored:  # the whole policy is local to this checkout
        return
    shared_paths = {disk.stat_path(path).real_path for path in lock.shared_paths}
    for rule in dict.fromkeys(ignored.values()):
        paths = [path for path in ignored if ignored[path] == rule]
        subject = "this file" if len(paths) == 1 else f"this file and {len(paths) - 1} more"
        description = f"git ignores {subject} ({rule}), so clones get an incomplete policy"
        fix = f"run `git add -f {shlex.join(paths)}` in the project's root"
        if review_paths := [path for path in paths if path in shared_paths]:
            fix = f"move any private text out of {', '.join(review_paths)}, then {fix}"
        yield Diagnostic("ignored-policy-file", paths[0], None, description, fix)


def _list_git_paths(disk: DiskView, path: str) -> Iterator[str]:
    """Yield the paths that a clone needs in order to read `path`: each symlink in it, and the resolved file."""
    for prefix in accumulate(path.split("/"), posixpath.join):
        directory, name = posixpath.split(prefix)
        location = posixpath.join(disk.stat_path(directory).real_path, name)
        if disk.stat_path(prefix).real_path != location:
            yield location
    yield disk.stat_path(path).real_path

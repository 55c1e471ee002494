"""`maestro update`: merge the installed commit's template into the project, and refresh the shared policy's copy."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from maestro_gen.compiler.regen.generate import RegenOutcome, regenerate_with_edits
from maestro_gen.compiler.sources.shared_copy import COPY_RECORD_NAME, PolicyAddress, read_copy_record
from maestro_gen.compiler.writer.changes import SourceEdits, load_interrupted_edits
from maestro_gen.compiler.writer.lock import read_journal, read_locks
from maestro_gen.compiler.writer.transaction import commit_source_edits
from maestro_gen.support.diagnostics import Diagnostic, InputError, OperationError
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.git import run_git, try_git
from maestro_gen.support.layout import CONFIG_PATH, LOCAL_DIRECTORY, SHARED_DIRECTORY

from . import answers, shared_copy, template
from .shared_fetch import RepositoryFetcher, fetch_policy_chain, open_fetcher, read_extends_address
from .update_summary import summarize_update

_CONFLICT_LABELS = ("before updating", "last update", "after updating")  # as in a plain `copier update`


class UpdateResult(msgspec.Struct, frozen=True):
    merged_paths: list[str]  # the template's files that changed
    outcome: RegenOutcome
    has_changes: bool
    notes: list[str]
    summary: str  # of the policy changes; empty for a project without a shared policy


class _MergeResult(msgspec.Struct, frozen=True):
    data: bytes | None
    conflict: tuple[bytes | None, ...] = ()  # git's three stages: base, ours and theirs


def update_project(
    root: str, source: str | None, force: bool, fetcher: RepositoryFetcher | None = None
) -> UpdateResult:
    current = DiskView(root)
    read_locks(current)  # refuses a project that a newer maestro generated
    disk = shared_copy.view_before_interruption(current, "update")
    if (recorded := answers.read_recorded_answers(disk)) is None:
        description, fix = "is missing, or is another template's", "run `maestro init`, which keeps your files"
        raise InputError(Diagnostic("missing-answers-file", answers.DEFAULT_ANSWERS_FILE, None, description, fix))
    target = _find_update_target(*recorded, source)
    has_copy = bool(disk.stat_path(f"{SHARED_DIRECTORY}/{COPY_RECORD_NAME}").mode)
    # A project without a shared policy can take the template's changes while its config.json is invalid.
    address = read_extends_address(disk) if has_copy or b'"extends"' in (disk.read_bytes(CONFIG_PATH) or b"") else None
    if not (is_retry := bool(load_interrupted_edits(current) or read_journal(current))):
        # `add_copy_edits` refuses edits to the copy, or `save_edited_files` backs them up.
        _require_clean_tree(root, SHARED_DIRECTORY, *([CONFIG_PATH] if _has_extends_changed(disk, address) else []))

    with open_fetcher() as default_fetcher:
        copy = fetch_policy_chain(root, address, fetcher or default_fetcher) if address else None
    merges = _merge_template(disk, *recorded, target, fetcher) if target else {}
    files = {path: (old, merge.data) for path, merge in merges.items() if (old := disk.read_bytes(path)) != merge.data}
    edits, summary, backup_paths = SourceEdits("update", files), "", []
    if conflicts := {path: merge.conflict for path, merge in merges.items() if merge.conflict}:
        errors = _write_conflicts(disk, edits, conflicts, can_undo=not is_retry and not _list_uncommitted(root))
        description, fix = "is not updated while there are conflicts", "run `maestro update` again afterwards"
        warning = Diagnostic("shared-copy-not-updated", SHARED_DIRECTORY, None, description, fix, is_warning=True)
        raise OperationError(*errors, *([warning] if copy else []))
    if copy or has_copy:
        edits = shared_copy.add_copy_edits(disk, edits, copy, force)
        summary = summarize_update(disk, edits)  # raises if the resulting policy is invalid
        backup_paths = shared_copy.save_edited_files(disk) if force else []
    try:
        outcome = regenerate_with_edits(root, edits, force)
    except InputError:  # the error may be in a merged file, which the user can fix only after it is written
        if not summary:
            commit_source_edits(root, edits)
        raise
    outcome.backup_paths.extend(backup_paths)
    has_changes = bool(edits.files or outcome.plan.shared_changes)
    return UpdateResult(sorted(files), outcome, has_changes, copy.notes if copy else [], summary)


def _find_update_target(path: str, recorded: dict[str, Any], source: str | None) -> template.TemplateOrigin | None:
    """Return the template version to update to, or None if `recorded`, from the answers file `path`, is at it."""
    installed, old_url = template.find_template_origin(source), str(recorded.get("_src_path", template.UNKNOWN_URL))
    url = installed.url if source or old_url == template.UNKNOWN_URL else old_url
    if url == old_url and installed.commit == recorded.get("_commit"):
        return None
    if url == template.UNKNOWN_URL:
        description = "does not say where maestro's repository is, and this installation does not know"
        fix = "run `maestro update --source <git URL>` once"
        raise InputError(Diagnostic("unknown-template-url", path, None, description, fix))
    if not (installed.commit and recorded.get("_commit")):
        description = "the template's commit is not known, since maestro was built outside git"
        fix = "install it from its git URL, and set `_commit` to the commit that this project started from"
        raise InputError(Diagnostic("unknown-template-commit", path, None, description, fix))
    return template.TemplateOrigin(url, installed.commit)


def _merge_template(
    disk: DiskView,
    answers_file: str,
    recorded: dict[str, Any],
    target: template.TemplateOrigin,
    fetcher: RepositoryFetcher | None,
) -> dict[str, _MergeResult]:
    clone = None
    if fetcher and not target.url.startswith(("gh:", "gl:")):  # only Copier resolves these shorthands
        with template.isolate_git():
            clone = fetcher.clone_repository(PolicyAddress(target.url.removeprefix("git+"), "", is_path=False))
    old, new = template.render_template_versions(answers_file, recorded, target, clone)
    paths = sorted(path for path in (old.keys() | new.keys()) - {answers_file} if old.get(path) != new.get(path))
    merges = {path: _merge_file(path, old.get(path), disk.read_bytes(path), new.get(path)) for path in paths}
    newline = b"\r\n" if b"\r\n" in (disk.read_bytes(answers_file) or b"") else b"\n"
    return merges | {answers_file: _MergeResult(new[answers_file].replace(b"\n", newline))}


def _merge_file(path: str, base: bytes | None, ours: bytes | None, theirs: bytes | None) -> _MergeResult:
    """Merge three versions, of which None is a missing file. The result has the line endings of `ours`."""
    if ours is None:
        return _MergeResult(theirs if base is None else None)  # a file that the user deleted stays deleted
    normalized = ours.replace(b"\r\n", b"\n")
    if theirs is None:
        return _MergeResult(None if normalized == base else ours)
    with tempfile.TemporaryDirectory() as directory:
        for label, data in zip(_CONFLICT_LABELS, (normalized, base or b"", theirs), strict=True):
            Path(directory, label).write_bytes(data)
        command = ["git", "merge-file", "--stdout", *_CONFLICT_LABELS]
        result = subprocess.run(command, cwd=directory, capture_output=True)
    if not 0 <= result.returncode <= 127:  # an exit code in this range is the number of conflicts
        description = f"can't be merged ({result.stderr.decode(errors='replace').strip()}), so nothing was changed"
        raise OperationError(Diagnostic("merge-failed", path, None, description, "save it as UTF-8, and update again"))
    data = result.stdout if normalized == ours else result.stdout.replace(b"\n", b"\r\n")
    return _MergeResult(data, (base, ours, theirs) if result.returncode else ())


def _write_conflicts(
    disk: DiskView, edits: SourceEdits, conflicts: dict[str, tuple[bytes | None, ...]], can_undo: bool
) -> list[Diagnostic]:
    """Write `edits`, mark `conflicts` as unmerged in git's index, and return an error for each."""
    entries = "".join(entry for path, stages in conflicts.items() for entry in _build_index_entries(disk, path, stages))
    mark_unmerged = partial(run_git, disk.root, "update-index", "-z", "--index-info", stdin=entries)
    commit_source_edits(disk.root, edits, mark_unmerged)
    fix = "resolve the conflict markers, `git add` the file and run `maestro regen`"
    if can_undo:  # otherwise this command would destroy uncommitted work
        fix += ", or undo it at the root: `git restore --source=HEAD --staged --worktree . && git clean -fd maestro`"
    description = "your edits conflict with the template's changes"
    return [Diagnostic("template-conflict", path, None, description, fix) for path in conflicts]


def _build_index_entries(disk: DiskView, path: str, stages: tuple[bytes | None, ...]) -> Iterator[str]:
    """Yield the entries that mark `path` as unmerged if it is tracked, for `git status` and `git checkout --ours`."""
    root, path = disk.root, disk.stat_path(path).real_path
    if entry := run_git(root, "ls-files", "-z", "--stage", "--full-name", "--", f":(literal){path}").partition("\0")[0]:
        details, _, name = entry.partition("\t")
        mode, blob, _ = details.split()
        yield f"0 {'0' * len(blob)}\t{name}\0"
        for stage, data in enumerate(stages, 1):
            if data is not None:
                text = data.decode(errors="surrogateescape")
                blob = run_git(root, "hash-object", "-w", "--stdin", "--path", path, stdin=text)
                yield f"{mode} {blob} {stage}\t{name}\0"


def _has_extends_changed(disk: DiskView, address: PolicyAddress | None) -> bool:
    """Whether the user has set, changed or removed `extends` since the last update."""
    with suppress(InputError):
        record = read_copy_record(disk)
        return (record.extends if record else None) != (str(address) if address else None)
    return False


def _require_clean_tree(root: str, *excluded_paths: str) -> None:
    if try_git(root, "rev-parse", "--verify", "HEAD") is None:
        description = "an update merges through git, and nothing is committed"
        raise OperationError(Diagnostic("no-commits", ".", None, description, "commit the project"))
    if paths := _list_uncommitted(root, *excluded_paths):
        description = f"has uncommitted changes ({', '.join(paths[:5])}{', ...' if len(paths) > 5 else ''})"
        fix = "commit them or run `git stash -u`, then update"
        raise OperationError(Diagnostic("uncommitted-changes", ".", None, description, fix))


def _list_uncommitted(root: str, *excluded_paths: str) -> list[str]:
    pathspecs = [f":(exclude){path}" for path in (LOCAL_DIRECTORY, *excluded_paths)]
    status = run_git(root, "status", "--porcelain", "-unormal", ".", *pathspecs, GIT_OPTIONAL_LOCKS="0")
    return [line[3:] for line in status.splitlines()]

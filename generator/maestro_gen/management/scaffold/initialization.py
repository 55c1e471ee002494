"""`maestro init`: write the sources and the generated files. On failure, the directory is left unchanged."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from maestro_gen.compiler.regen.generate import RegenOutcome, regenerate_with_edits
from maestro_gen.compiler.sources.pages import list_pages
from maestro_gen.compiler.writer.changes import EDITS_JOURNAL_PATH, PlannedChange, SourceEdits
from maestro_gen.compiler.writer.lock import FINISHED_JOURNAL_PATH
from maestro_gen.support import layout, limits
from maestro_gen.support.diagnostics import Diagnostic, InputError, OperationError
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.layout import CONFIG_PATH, RULINGS_DIRECTORY, SHARED_DIRECTORY

from . import adoption, shared_copy, template
from .answers import DEFAULT_ANSWERS_FILE, TemplateAnswers, choose_answers_file, read_recorded_answers
from .shared_fetch import SharedPolicyCopy
from .update_summary import list_shared_scripts


class InitResult(msgspec.Struct, frozen=True):
    source_count: int  # the new files that are not generated, without `answers_file`
    answers_file: str
    outcome: RegenOutcome
    changes: list[PlannedChange]  # to sources and generated files
    notes: list[str]


def require_uninitialized(root: str) -> None:
    if os.path.exists(root) and not os.path.isdir(root):
        raise InputError(Diagnostic("not-a-directory", root, None, "is not a directory", "name a directory"))
    is_complete = Path(root, CONFIG_PATH).exists() and not Path(root, EDITS_JOURNAL_PATH).exists()
    if read_recorded_answers(DiskView(root)) and is_complete:
        description = "this is a maestro project already"
        fix = "edit that file and run `maestro regen`, or run `maestro update`"
        raise OperationError(Diagnostic("already-initialized", CONFIG_PATH, None, description, fix))


def initialize_project(
    root: str,
    answers: TemplateAnswers,
    source: str | None,
    force: bool,
    dry_run: bool = False,
    copy: SharedPolicyCopy | None = None,
) -> InitResult:
    origin, answers_file = template.find_template_origin(source), choose_answers_file(DiskView(root))
    data = answers.to_copier_data() | {"origin": {"_src_path": origin.url, "_commit": origin.commit}}
    seeds, tier_notes = adoption.raise_role_tiers(root, template.render_template(data, answers_file))
    migration = adoption.KitMigration.from_project(root, seeds)
    disk = migration.preview_result()
    adopted, adopted_files = adoption.adopt_agent_files(disk, seeds)
    existing = [path for path in seeds if path != answers_file and disk.stat_path(path).mode]
    retained_paths = [path for path in existing if disk.read_bytes(path) != seeds[path]]
    # These files share no history with the template's, so an update must not merge into them.
    if own_files := sorted(
        [*(p for p in retained_paths if not p.startswith(template.list_create_only_paths())), *adopted]
    ):
        seeds[answers_file] = template.render_template(data | {"own_files": own_files}, answers_file)[answers_file]
    if list_pages(disk, RULINGS_DIRECTORY, limits.MAX_RULINGS):
        seeds = {path: seed for path, seed in seeds.items() if not path.startswith(RULINGS_DIRECTORY)}
    seeds |= adopted_files
    new_paths = [path for path in seeds if not disk.stat_path(path).mode and path != layout.JUDGEMENT_PATH]
    # Backups of adopted files go first: after a kill, a role without its backup could not replace the team's file.
    new_paths.sort(key=lambda path: not path.startswith(f"{layout.ADOPTED_DIRECTORY}/"))

    with _clean_up_on_failure(disk.root):
        edits = migration.merge_edits(SourceEdits("init", {path: (None, seeds[path]) for path in new_paths}))
        backup_paths = []
        if copy:
            before = shared_copy.view_before_interruption(DiskView(root), "init")
            edits = shared_copy.add_copy_edits(before, edits, copy, force)
            backup_paths = shared_copy.save_edited_files(before) if force and not dry_run else []
        outcome = regenerate_with_edits(root, edits, force, dry_run)
    outcome.backup_paths.extend(backup_paths)

    notes = migration.notes or [f"kept your {path}" for path in retained_paths]
    for role_path, path in adopted.items():
        notes += [f"adopted your {path} as {role_path}, with the template's stage, code, area and model as defaults"]
    notes += [note for path, note in tier_notes.items() if path in new_paths and path not in adopted]
    if copy and not dry_run:
        record = copy.records[SHARED_DIRECTORY]
        notes.append(f"copied the shared policy {record.extends} at {record.commit[:12]} to {SHARED_DIRECTORY}/")
        notes += copy.notes
        notes += [f"note: this will run on everyone's machine: {script}" for script in list_shared_scripts(root)]
    notes += _list_update_notes(origin.url, answers_file)
    return InitResult(len({*new_paths} - {answers_file}), answers_file, outcome, _merge_changes(edits, outcome), notes)


def _merge_changes(edits: SourceEdits, outcome: RegenOutcome) -> list[PlannedChange]:
    """List the net changes by path. A file that `edits` removes and `outcome` then writes has one change."""
    versions = dict(edits.files)
    for change in outcome.plan.changes:
        versions[change.path] = (versions.get(change.path, (change.old,))[0], change.new)
    return [PlannedChange(path, old, new) for path, (old, new) in sorted(versions.items()) if old != new]


@contextmanager
def _clean_up_on_failure(root: str) -> Iterator[None]:
    """On failure, remove maestro/.local and the parents created for it. The writer rolls back only its own files."""
    local_directory = Path(root, layout.LOCAL_DIRECTORY)
    missing = [path for path in (local_directory, *local_directory.parents) if not os.path.lexists(path)]
    try:
        yield
    except BaseException:
        if missing and not any(Path(root, journal).exists() for journal in (EDITS_JOURNAL_PATH, FINISHED_JOURNAL_PATH)):
            shutil.rmtree(local_directory, ignore_errors=True)
            for directory in missing[1:]:
                with suppress(OSError):
                    directory.rmdir()
        raise


def _list_update_notes(url: str, answers_file: str) -> Iterator[str]:
    if url == template.UNKNOWN_URL:
        yield "note: this installation does not know its git URL, so give the first `maestro update` a --source"
    elif url.startswith("git+file:"):
        yield f"note: {answers_file} points updates at a local path; teammates need `maestro update --source URL`"
    if answers_file != DEFAULT_ANSWERS_FILE:
        yield f"note: another template uses {DEFAULT_ANSWERS_FILE}, so `copier update` needs `-a {answers_file}`"

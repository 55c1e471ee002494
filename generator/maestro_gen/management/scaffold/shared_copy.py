"""Add a new copy of the shared policy, maestro/shared/, to the edits of `init` or `update`."""

import os

import msgspec
from msgspec.structs import replace

from maestro_gen.compiler.policy.loader import load_policy
from maestro_gen.compiler.sources.config_layers import LooseningDiagnostic, excludes_shared_files, read_config_layer
from maestro_gen.compiler.sources.config_validation import parse_config
from maestro_gen.compiler.sources.shared_copy import (
    ADDRESS_FORMAT_HINT,
    PolicyAddress,
    find_copy_edits,
    parse_address,
    try_read_copy_record,
)
from maestro_gen.compiler.writer.changes import OverlayView, SourceEdits, load_interrupted_edits
from maestro_gen.compiler.writer.transaction import save_backup
from maestro_gen.portable.common.policy_rules import PolicyRules
from maestro_gen.portable.common.system import realpath, relpath
from maestro_gen.support.diagnostics import Diagnostic, DiagnosticList, InputError, OperationError
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.layout import CONFIG_PATH, SHARED_DIRECTORY

from .answers import TemplateAnswers
from .shared_fetch import SharedPolicyCopy, fetch_policy_chain, open_fetcher, read_extends_address


def fetch_copy_for_init(root: str, extends: str | None) -> SharedPolicyCopy | None:
    """Fetch the shared policy that `extends` or an existing config.json names."""
    address = None if extends is None else _parse_extends_option(root, extends)
    if os.path.exists(f"{root}/{CONFIG_PATH}"):
        configured = read_extends_address(DiskView(root))
        if address and str(address) != str(configured):
            description = f"{CONFIG_PATH} already exists, and no flag changes it"
            fix = f'put "extends": "{address}" in it, then run this again'
            raise InputError(Diagnostic("conflicting-options", "--extends", None, description, fix))
        address = address or configured
    if address is None:
        return None
    with open_fetcher() as fetcher:
        copy = fetch_policy_chain(root, address, fetcher)
    if address.url_with_credentials:
        copy.notes.append("note: the URL's credentials were not stored; `maestro update` uses git's credential helper")
    return copy


def _parse_extends_option(root: str, text: str) -> PolicyAddress:
    """A relative path in `text` starts at the working directory, and is stored relative to `root`."""
    if (address := parse_address(text)) is None:
        description = "is not a git URL or a path"
        raise InputError(Diagnostic("invalid-extends", "--extends", None, description, ADDRESS_FORMAT_HINT))
    if address.is_path and not address.location.startswith(("/", "~")):
        return replace(address, location=relpath(realpath(address.location), root))
    return address


def apply_shared_policy(
    root: str, answers: TemplateAnswers, proposed_floors: dict[str, str], copy: SharedPolicyCopy
) -> TemplateAnswers:
    """Remove from `answers` the values that `init` only proposed and that the shared policy in `copy` decides."""
    diagnostics = DiagnosticList()
    config = read_config_layer(OverlayView(root, dict(copy.encode_files())), diagnostics, SHARED_DIRECTORY).config
    DiagnosticList(item for item in diagnostics if not isinstance(item, LooseningDiagnostic)).raise_if_errors()
    rules, paths = PolicyRules(config.compile_policy()), {}
    floors = {
        area: tier
        for area, tier in answers.floors.items()
        if proposed_floors.get(area) != tier or not (rules.find_floored_area(area) or rules.is_forbidden(tier))
    }
    shared_paths = {area.lower(): patterns for area, patterns in config.project.paths.items()}
    for area, patterns in answers.paths.items():
        shared = shared_paths.get(area.lower(), [])
        is_placeholder = bool(shared) and patterns == [f"{area}/**"]  # proposed for a floor that matches no file
        local = [p for p in patterns if not is_placeholder and p not in shared and not excludes_shared_files(p, shared)]
        if local or area in floors:
            paths[area] = local or shared
    added_clients = [name for name in config.client_names if name not in answers.clients]
    copy.notes.extend(f"note: {name} is on too, since the shared policy has it on" for name in added_clients)
    answers = replace(answers, floors=floors, paths=paths, clients=answers.clients + added_clients)
    return replace(answers, extends=copy.records[SHARED_DIRECTORY].extends, clients_with_shared_ids=list(rules.ids))


def view_before_interruption(disk: DiskView, command: str) -> DiskView:
    """View the files as they were before an interrupted `command`, except those that were edited since."""
    interrupted = load_interrupted_edits(disk)
    files = interrupted.files if interrupted and interrupted.command == command else {}
    return OverlayView(disk.root, {path: old for path, (old, new) in files.items() if disk.read_bytes(path) == new})


def add_copy_edits(disk: DiskView, edits: SourceEdits, copy: SharedPolicyCopy | None, force: bool) -> SourceEdits:
    """Extend `edits` to replace maestro/shared/ by `copy`, or to remove it if `copy` is None."""
    if not force and (manual_edits := find_copy_edits(disk)):
        raise OperationError(*manual_edits)
    if copy is None:
        return _replace_copy_files(disk, edits, {})
    for directory, record in copy.records.items():
        if (old := try_read_copy_record(disk, directory)) and old.content_key == record.content_key:
            copy.records[directory] = replace(record, commit=old.commit)  # the later commits changed no policy
    # A project setting that is looser only because the shared policy was tightened must not block the update.
    loosenings = _list_loosenings(preview_edits(disk.root, _replace_copy_files(disk, edits, copy.encode_files())))
    keys = {item.key for item in loosenings if item.path != CONFIG_PATH or CONFIG_PATH not in edits.files}
    keys -= {item.key for item in _list_loosenings(view_last_generated(disk)) if not item.is_warning}
    copy.records[SHARED_DIRECTORY] = replace(copy.records[SHARED_DIRECTORY], overruled=sorted(keys))
    return _replace_copy_files(disk, edits, copy.encode_files())


def _replace_copy_files(disk: DiskView, edits: SourceEdits, contents: dict[str, bytes]) -> SourceEdits:
    current, real_directory, files = DiskView(disk.root), disk.stat_path("maestro").real_path, {}
    for path, new in (dict.fromkeys(current.list_files_recursively(SHARED_DIRECTORY)) | contents).items():
        if disk.stat_path(path).real_path != real_directory + path.removeprefix("maestro"):
            fix = "remove the link"
            raise InputError(Diagnostic("unexpected-link", path, None, "is reached through a link", fix))
        old = current.read_bytes(path)
        if new not in (old, old and old.replace(b"\r\n", b"\n")):  # git may have converted the line endings
            files[path] = old, new
    return replace(edits, files=files | edits.files)


def _list_loosenings(disk: DiskView) -> list[LooseningDiagnostic]:
    try:
        diagnostics = load_policy(disk, check_mechanisms=False).warnings
    except InputError as error:
        diagnostics = list(error.diagnostics)
    return [diagnostic for diagnostic in diagnostics if isinstance(diagnostic, LooseningDiagnostic)]


def save_edited_files(disk: DiskView) -> list[str]:
    """Back up the edited files of the copy, which `--force` overwrites, and return the backups' paths."""
    try:
        paths = [diagnostic.path for diagnostic in find_copy_edits(disk)]
    except InputError:  # without a valid record, any file may have been edited
        paths = disk.list_files_recursively(SHARED_DIRECTORY)
    current = DiskView(disk.root)
    return [save_backup(current, path, data) for path in paths if (data := disk.read_bytes(path)) is not None]


def view_last_generated(disk: DiskView) -> DiskView:
    """View the project as it was before the user set, changed or removed `extends` for this update."""
    if not disk.stat_path(CONFIG_PATH).mode:
        return disk
    record, data = try_read_copy_record(disk), parse_config(disk)[0]
    config = msgspec.json.encode(data | {"extends": record.extends if record else None})
    # The two listings differ after an interrupted update.
    paths = {path for view in (disk, DiskView(disk.root)) for path in view.list_files_recursively(SHARED_DIRECTORY)}
    return OverlayView(disk.root, {CONFIG_PATH: config, **{path: disk.read_bytes(path) for path in paths}})


def preview_edits(root: str, edits: SourceEdits) -> OverlayView:
    return OverlayView(root, {path: new for path, (_, new) in edits.files.items()})

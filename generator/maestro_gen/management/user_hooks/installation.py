"""Install the guard in each client's home directory and register it there, or uninstall it."""

import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from maestro_gen.compiler.targets.guard_archive import read_plugin
from maestro_gen.compiler.targets.hooks import build_hook_settings
from maestro_gen.compiler.targets.outputs import SettingsOutput
from maestro_gen.compiler.writer.settings import Keys, merge_settings
from maestro_gen.portable.common.client_spec import USER_GUARD_DIRECTORY, ClientSpec
from maestro_gen.portable.common.state_files import USER_STATE_DIRECTORY
from maestro_gen.portable.common.system import realpath
from maestro_gen.support.client_registry import list_targets
from maestro_gen.support.filesystem import atomic
from maestro_gen.support.formats.json_text import format_json
from maestro_gen.support.layout import HOOK_COMMAND_SUFFIX

from . import registration

_RECORD_PATH = "maestro/installed.json"


class InstallRecord(msgspec.Struct, frozen=True):
    """What `uninstall` needs in order to restore the home directory to its state before `install`."""

    created_home: bool = msgspec.field(default=False, name="made_home")
    empty_containers: list[Keys] = msgspec.field(default_factory=list, name="kept")  # that the user's settings had


class HomeChange(msgspec.Struct, frozen=True):
    spec: ClientSpec
    settings_path: str
    old_text: str | None
    new_text: str | None
    record: InstallRecord


def plan_home_changes(is_install: bool) -> list[HomeChange]:
    """Plan all clients before any is changed, so that one invalid settings file changes nothing."""
    specs = [s for s in list_targets() if s.is_default_target or os.path.isdir(s.get_home()) or shutil.which(s.name)]
    return [_plan_home_change(spec, is_install) for spec in specs]


def _plan_home_change(spec: ClientSpec, is_install: bool) -> HomeChange:
    try:
        record = msgspec.json.decode(Path(spec.get_home(), _RECORD_PATH).read_bytes(), type=InstallRecord)
    except FileNotFoundError, msgspec.DecodeError:
        record = InstallRecord(created_home=not os.path.exists(spec.get_home()))
    path, old_text = spec.get_user_path(spec.hook_file), registration.read_user_settings(spec)
    hooks = registration.read_registered_hooks(spec)
    installed = list(filter(registration.is_user_guard_entry, hooks))
    # A project whose root is the home directory has its own hooks in this file, and the merge would drop them.
    entries = [hook for hook in hooks if hook.value["command"].endswith(HOOK_COMMAND_SUFFIX) and hook not in installed]
    if is_install:
        entries += [hook.settings_entry for hook in registration.build_user_hooks(spec)]
    output = SettingsOutput(
        path, entries, preserves_hook_indices=bool(spec.hook_approval_step), allows_comments=spec.allows_json_comments
    )
    merged = merge_settings(output, old_text, installed, record.empty_containers if installed else [], adopt=False)
    return HomeChange(spec, path, old_text, merged.text, InstallRecord(record.created_home, merged.empty_containers))


def install_user_guard(change: HomeChange) -> bool:
    """Return whether anything changed. The settings are written last, so that they never name a missing guard."""
    spec, home = change.spec, Path(change.spec.get_home()).absolute()
    guard_directory = home / USER_GUARD_DIRECTORY
    files = {guard_directory / name: data for name, data in registration.build_user_guard_files(spec).items()}
    if spec.plugin_file:
        files[home / spec.get_user_path(spec.plugin_file)] = read_plugin(spec)
    files[home / _RECORD_PATH] = msgspec.json.encode(change.record)
    outdated = [path for path, data in files.items() if not path.exists() or path.read_bytes() != data]
    for path in outdated:
        atomic.write_file(str(path), files[path])
    for name in ("guard.py", "builds.json"):  # installed by 0.2.0
        atomic.remove_file(str(guard_directory / name))
    (home / USER_STATE_DIRECTORY).mkdir(exist_ok=True)
    return _write_settings(change) or bool(outdated)


def uninstall_user_guard(change: HomeChange) -> bool:
    """Return whether anything changed."""
    spec, home = change.spec, Path(change.spec.get_home())
    guard_directory = home / USER_GUARD_DIRECTORY
    has_changed = _write_settings(change) or guard_directory.exists()
    for directory in filter(Path.exists, (guard_directory, home / USER_STATE_DIRECTORY)):
        shutil.rmtree(directory)
    atomic.remove_file(str(home / _RECORD_PATH))
    if spec.plugin_file:
        atomic.remove_file(spec.get_user_path(spec.plugin_file))
    removed = [guard_directory, Path(change.settings_path), Path(spec.get_user_path(spec.plugin_file))]
    parents = [path.parent for path in removed if home.absolute() in path.absolute().parent.parents]
    for directory in [*parents, home] if change.record.created_home else parents:
        with suppress(OSError):  # it is not empty
            directory.rmdir()
    return has_changed


def _write_settings(change: HomeChange) -> bool:
    if change.new_text == change.old_text:
        return False
    path = realpath(change.settings_path)  # it may be a symlink into the user's dotfiles
    if change.new_text is None:
        atomic.remove_file(path)
    else:
        atomic.write_file(path, change.new_text.encode(), 0 if change.old_text is None else os.stat(path).st_mode)
    return True


def format_preview(change: HomeChange, is_install: bool) -> Iterator[str]:
    """Yield paragraphs that describe `change`, and how an administrator makes the same change for every user."""
    spec = change.spec
    home_guard = os.path.join(spec.get_home(), USER_GUARD_DIRECTORY)
    if is_install:
        plugin = f", its plugin into {spec.get_user_path(spec.plugin_file)}" if spec.plugin_file else ""
        yield f"# {spec.title}, for you: the guard goes into {home_guard}{plugin}, and {change.settings_path} gains:"
        yield format_json(build_hook_settings(registration.build_user_hooks(spec))).rstrip()
    else:
        effect = "stays as it is" if change.new_text == change.old_text else "loses maestro's hooks"
        yield f"# {spec.title}, for you: {home_guard} is removed, and {change.settings_path} {effect}."
    if not spec.has_managed_hooks:
        yield f"# {spec.title}, for every user: maestro has no way to do that; each user runs the command."
        return
    managed = registration.load_managed_settings(spec.name)
    directory = os.path.join(managed.MANAGED_DIRECTORY, USER_GUARD_DIRECTORY)
    path, text = managed.render_registration(registration.build_user_hooks(spec, managed.MANAGED_DIRECTORY))
    if not is_install:
        yield f"# {spec.title}, for every user: remove maestro's hooks from {path}, then remove {directory}."
        return
    yield (
        f"# {spec.title}, for every user, with no approval needed. Run `maestro hooks install`, then as root:\n"
        f"mkdir -p {shlex.quote(directory)}\n"
        f"cp {shlex.quote(home_guard)}/*.* {shlex.quote(directory)}\n"
        f"python3 {shlex.quote(directory)}/hook.py --compile"
    )
    yield f"# Then add this to {path}:"
    yield text.rstrip()

"""Locate the template's repository, and render the template with Copier. No other module imports Copier."""

import errno
import json
import os
import re
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
lazy from importlib import metadata
lazy from urllib.request import url2pathname

import msgspec
import yaml
lazy import copier  # copies the environment when it is loaded, which an update must do inside `isolate_git`
lazy from copier.errors import CopierError

from maestro_gen.portable.common.system import abspath, expanduser
from maestro_gen.support.diagnostics import Diagnostic, InputError, OperationError
from maestro_gen.support.git import run_git, try_git
from maestro_gen.support.layout import BUNDLE_DIRECTORY, UPGRADE_FIX

type FileContents = dict[str, bytes]

# Written to the answers file when the installation has no URL. A plain `copier update` shows it in its error.
UNKNOWN_URL = "git+file:///unknown/run-maestro-update-with--source"
_ISOLATED_GIT_CONFIG = {
    **dict.fromkeys(("core.hooksPath", "core.excludesFile", "core.attributesFile"), os.devnull),
    **dict.fromkeys(("core.autocrlf", "core.fsmonitor", "commit.gpgSign"), "false"),
}


class TemplateOrigin(msgspec.Struct, frozen=True):
    """The repository and commit that this installation was built from. `copier update` needs both."""

    url: str
    commit: str | None


def find_template_origin(source: str | None) -> TemplateOrigin:
    """Read the origin from the installation's metadata. `source`, if given, overrides the URL."""
    direct = json.loads(metadata.distribution("maestro-gen").read_text("direct_url.json") or "{}")
    is_checkout = "dir_info" in direct and Path(url2pathname(urlsplit(direct["url"]).path), ".git").exists()
    if not source and ("vcs_info" in direct or is_checkout):
        source = direct["url"]
    record = Path(BUNDLE_DIRECTORY, "COMMIT")
    commit = direct.get("vcs_info", {}).get("commit_id") or (record.read_text().strip() if record.exists() else None)
    if os.path.exists(f"{BUNDLE_DIRECTORY}/.git"):
        commit = try_git(BUNDLE_DIRECTORY, "rev-parse", "HEAD")
    return TemplateOrigin(normalize_git_url(source) if source else UNKNOWN_URL, commit)


def normalize_git_url(source: str) -> str:
    """Convert `source` to Copier's form, without credentials, which must never reach the answers file."""
    source = source.strip().removeprefix("git+")
    if "://" not in source:
        is_remote = re.match(r"[^/]+:", source) and not os.path.exists(source)  # git@host:path, gh:owner/name
        return source if is_remote else f"git+file:///{abspath(expanduser(source)).removeprefix('/')}"
    try:
        parts = urlsplit(source)
    except ValueError as error:
        description = f"is not a URL ({error})"
        raise InputError(Diagnostic("invalid-url", "--source", None, description, "give a git URL or a path")) from None
    user_info, _, host = parts.netloc.rpartition("@")
    ssh_user = f"{user_info.partition(':')[0]}@" if user_info and parts.scheme == "ssh" else ""
    return f"git+{parts.scheme}://{ssh_user}{host}{parts.path}"


def render_template(data: dict[str, Any], answers_file: str) -> FileContents:
    """Render the template that this installation bundles."""
    with tempfile.TemporaryDirectory() as directory:
        # From a copy, since in a checkout Copier would render the last tag rather than what is installed.
        template, output = Path(directory, "template"), Path(directory, "project")
        shutil.copytree(f"{BUNDLE_DIRECTORY}/templates/project", template / "templates/project")
        shutil.copy(f"{BUNDLE_DIRECTORY}/copier.yml", template)
        copier.run_copy(str(template), output, data=data, answers_file=answers_file, defaults=True, quiet=True)
        return _read_tree(output)


@cache
def list_create_only_paths() -> tuple[str, ...]:
    """List the files and directories that no update changes."""
    settings = yaml.safe_load(Path(BUNDLE_DIRECTORY, "copier.yml").read_bytes())
    return tuple(path.removeprefix("/") for path in settings["_skip_if_exists"])


def render_template_versions(
    answers_file: str, recorded: dict[str, Any], target: TemplateOrigin, clone: str | None
) -> tuple[FileContents, FileContents]:
    """Return the template's files at the project's last update, and after Copier has updated them to `target`.

    Copier never runs on the project itself: it removes the user's edits while it works, and may not restore them.
    `clone` is a local copy to read instead of `target.url`, for updating many projects at once.
    """
    answers = {key: value for key, value in recorded.items() if not str(key).startswith("_")}
    url, old_commit = target.url, str(recorded["_commit"])
    redirect = {f"url.{clone}.insteadOf": url.removeprefix("git+")} if clone else {}
    with isolate_git(redirect), tempfile.TemporaryDirectory() as directory, warnings.catch_warnings(action="ignore"):
        if clone:  # Copier's cache has no lock
            os.environ["COPIER_CACHE_DIR"] = f"{clone}.{os.getpid()}"
        output, origin = Path(directory).resolve(), {"_src_path": url, "_commit": old_commit}
        options: dict[str, Any] = {"answers_file": answers_file, "defaults": True, "overwrite": True, "quiet": True}
        try:
            copier.run_copy(url, output, data=answers | {"origin": origin}, vcs_ref=old_commit, **options)
            old_files = _read_tree(output)
            run_git(directory, "init")
            run_git(directory, "add", "--force", ".")
            run_git(directory, "-c", "user.name=maestro", "-c", "user.email=maestro@localhost", "commit", "-m", "base")
            data = {"origin": origin | {"_commit": target.commit}}
            copier.run_update(output, data=data, vcs_ref=target.commit, **options)
            return old_files, _read_tree(output)
        except (CopierError, OSError, ValueError) as error:
            reason = " ".join(str(getattr(error, "stderr", None) or error).split())
            fix = "give a repository that has this maestro's commit with `--source URL`"
            if "downgrad" in reason:
                fix = f"the project is ahead of this maestro, so {UPGRADE_FIX}"
            elif os.strerror(errno.ENOSPC) in reason:
                fix = f"free some space in {tempfile.gettempdir()} and update again"
            description = f"the update from {url} failed: {reason}"
            raise OperationError(Diagnostic("template-update-failed", answers_file, None, description, fix)) from None


def _read_tree(directory: Path) -> FileContents:
    paths = {path.relative_to(directory).as_posix(): path for path in sorted(directory.rglob("*")) if path.is_file()}
    return {name: path.read_bytes() for name, path in paths.items() if not name.startswith(".git/")}


@contextmanager
def isolate_git(extra_config: dict[str, str] | None = None) -> Iterator[None]:
    """Keep the user's repository, hooks and file filters from affecting git commands. Credentials still work."""
    saved_environment = dict(os.environ)
    for name in run_git(".", "rev-parse", "--local-env-vars").split():
        if not name.startswith("GIT_CONFIG"):
            os.environ.pop(name, None)
    first_index, config = int(os.environ.get("GIT_CONFIG_COUNT") or 0), _ISOLATED_GIT_CONFIG | (extra_config or {})
    for index, (key, value) in enumerate(config.items(), first_index):
        os.environ.update({f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value})
    os.environ["GIT_CONFIG_COUNT"] = str(first_index + len(config))
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(saved_environment)

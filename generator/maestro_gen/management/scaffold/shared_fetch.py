"""Follow `extends` from a project through each shared policy, and fetch them with git and the user's credentials."""

import os
import re
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

import msgspec
from msgspec.structs import replace
lazy from filelock import FileLock

from maestro_gen.compiler.policy.inheritance import compute_template_digests, get_copied_script_path
from maestro_gen.compiler.policy.mechanisms import get_target_path
from maestro_gen.compiler.policy.resolver import MechanismResolver
from maestro_gen.compiler.sources import shared_copy
from maestro_gen.compiler.sources.config import MaestroConfig
from maestro_gen.compiler.sources.config_layers import parse_extends
from maestro_gen.compiler.sources.config_validation import parse_config
from maestro_gen.compiler.sources.pages import list_pages
from maestro_gen.compiler.sources.rulings.parser import read_rulings
from maestro_gen.compiler.sources.shared_copy import COPY_RECORD_NAME, CopyRecord, PolicyAddress
from maestro_gen.portable.common.lock_file import compute_source_digest
from maestro_gen.portable.common.system import normpath, realpath
from maestro_gen.support import layout, limits
from maestro_gen.support.diagnostics import Diagnostic, DiagnosticList, InputError, OperationError
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.filesystem.git_views import CommitView
from maestro_gen.support.git import query_index, run_git, try_git
from maestro_gen.support.layout import CONFIG_PATH, ROLES_DIRECTORY, RULINGS_DIRECTORY, SKILLS_DIRECTORY

from .template import FileContents, isolate_git

_MAX_CHAIN_LENGTH = 8


class SharedPolicyCopy(msgspec.Struct, frozen=True):
    files: FileContents  # by path in the project
    records: dict[str, CopyRecord]  # by directory
    notes: list[str]

    def encode_files(self) -> FileContents:
        """Return `files` together with the encoded `records`."""
        return self.files | {f"{path}/{COPY_RECORD_NAME}": record.encode() for path, record in self.records.items()}


class RepositoryFetcher(msgspec.Struct, frozen=True):
    """Clones each URL once into `directory`, which several processes may share. A local path is read in place."""

    directory: str

    def fetch_commit(self, address: PolicyAddress) -> tuple[str, CommitView]:
        repository = address.location if address.is_path else self.clone_repository(address)
        if try_git(repository, "rev-parse", "--git-dir") is None:
            fix = "correct `extends`, or commit the policy there"
            raise _build_fetch_error("not-a-repository", address, "is not in a git repository", fix)
        ref = address.ref or "HEAD"
        if commit := try_git(repository, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}"):
            return commit, CommitView(repository, commit)
        description = f"has no branch, tag or commit {ref}" if address.ref else "has no commit on its default branch"
        raise _build_fetch_error("unknown-ref", address, description, "name one that it has, after an `@` in `extends`")

    def clone_repository(self, address: PolicyAddress) -> str:
        url, private_url = address.location, address.url_with_credentials
        clone = Path(self.directory, sha256(url.encode()).hexdigest()[:24])
        error_file = clone.with_suffix(".failed")
        partial = clone.with_suffix(f".partial-{os.getpid()}")  # so that no process reads a killed one's partial clone
        # With `insteadOf`, not even this temporary clone stores the credentials.
        options = ["-c", f"url.{private_url}.insteadOf={url}"] if private_url else []
        with FileLock(clone.with_suffix(".lock")):
            if not clone.exists() and not error_file.exists():
                try:
                    run_git(self.directory, *options, "clone", "--quiet", "--bare", "--", url, str(partial))
                    partial.rename(clone)
                except OperationError as error:
                    output = error.diagnostics[0].description.split("failed: ", 1)[-1]
                    error_file.write_text(re.sub(r"(?<=://)[^/\s]*@", "", output), errors="replace")
        if error_file.exists():
            fix = f"check that `git ls-remote {url}` works for you"
            raise _build_fetch_error("fetch-failed", address, f"can't be fetched ({error_file.read_text()})", fix)
        return str(clone)


@contextmanager
def open_fetcher() -> Iterator[RepositoryFetcher]:
    with tempfile.TemporaryDirectory() as directory:
        yield RepositoryFetcher(directory)


def _build_fetch_error(code: str, address: PolicyAddress, description: str, fix: str) -> OperationError:
    return OperationError(Diagnostic(code, address.location, None, f"{description}, so nothing was changed", fix))


def read_extends_address(disk: DiskView) -> PolicyAddress | None:
    data, document = parse_config(disk)
    DiagnosticList(item for item in document.diagnostics if item.description.startswith("extends")).raise_if_errors()
    return parse_extends(document, data["extends"]) if "extends" in data else None


def fetch_policy_chain(root: str, first_address: PolicyAddress, fetcher: RepositoryFetcher) -> SharedPolicyCopy:
    """Fetch each policy in its current state, rather than the copy of it in the policy that extends it."""
    copy, directory, template = SharedPolicyCopy({}, {}, []), layout.SHARED_DIRECTORY, compute_template_digests()
    chain, parent = ["this project"], PolicyAddress(root, "", is_path=True)
    address: PolicyAddress | None = first_address
    with isolate_git():
        visited = _list_project_addresses(root)
        while address:
            resolved = _resolve_address(address, parent)
            chain.append(str(address))
            if (is_cycle := _normalize_address(resolved) in visited) or len(chain) > _MAX_CHAIN_LENGTH + 1:
                reason = "in a cycle" if is_cycle else f"past the limit of {_MAX_CHAIN_LENGTH}"
                description = f"policies extend each other {reason}: {' -> '.join(chain)}"
                fix = "remove `extends` from one of them"
                raise InputError(Diagnostic("invalid-extends-chain", CONFIG_PATH, None, description, fix))
            visited.add(_normalize_address(resolved))
            commit, disk = fetcher.fetch_commit(resolved)
            try:
                files, executable = _read_policy_files(disk)
                next_address, next_record = read_extends_address(disk), shared_copy.read_copy_record(disk)
            except InputError as error:
                raise InputError(*(replace(d, path=f"{address}: {d.path}") for d in error.diagnostics)) from None
            digests = {name: compute_source_digest(data) for name, data in sorted(files.items())}
            copy.files.update({f"{directory}/{name}": data for name, data in files.items()})
            copy.records[directory] = CopyRecord(str(address), commit, digests, executable, template)
            if resolved.is_path and not resolved.ref and _has_uncommitted_sources(resolved.location):
                copy.notes.append(f"note: {address} has uncommitted changes in maestro/, which were not copied")
            template = sorted({*compute_template_digests(), *(next_record.template if next_record else ())})
            address, parent, directory = next_address, resolved, f"{directory}/shared"
    return copy


def _normalize_address(address: PolicyAddress) -> str:
    """Return the same text for the usual spellings of one repository."""
    if address.is_local:
        return realpath(address.location.removeprefix("file://"))
    location = re.sub(r"^([a-z+]+://)?([^/@]*@)?([^/:]*)(:\d+/|:/?|/)", r"\3/", address.location.lower())
    return location.rstrip("/").removesuffix(".git")


def _list_project_addresses(root: str) -> set[str]:
    """List the normalized addresses by which another policy could refer to the project in `root`."""
    is_top_level = try_git(root, "rev-parse", "--show-prefix") == ""
    remotes = (try_git(root, "config", "--get-regexp", r"^remote\..*\.url$") or "") if is_top_level else ""
    addresses = (shared_copy.parse_address(line.partition(" ")[2]) for line in remotes.splitlines())
    return {realpath(root), *(_normalize_address(address) for address in addresses if address)}


def _resolve_address(address: PolicyAddress, parent: PolicyAddress) -> PolicyAddress:
    """Resolve a relative path in `address` against `parent`, the policy that names it."""
    if address.is_local and not parent.is_local:
        description = f"extends {address}, which is a path on some other machine"
        raise InputError(Diagnostic("invalid-extends", str(parent), None, description, "give it a git URL there"))
    path = os.path.join(_normalize_address(parent), os.path.expanduser(address.location))
    return replace(address, location=normpath(path)) if address.is_path else address


def _has_uncommitted_sources(directory: str) -> bool:
    sources = (CONFIG_PATH, ROLES_DIRECTORY, RULINGS_DIRECTORY, SKILLS_DIRECTORY)
    return bool(query_index(directory, "--no-optional-locks", "status", "--porcelain", "--", *sources))


def _read_policy_files(disk: DiskView) -> tuple[FileContents, list[str]]:
    """Return the files by their names in the copy, and the names of executable skill files. Symlinks are followed."""
    if not disk.stat_path(CONFIG_PATH).mode:
        fix = "run `maestro init` there and commit, or correct `extends`"
        raise InputError(Diagnostic("missing-config", CONFIG_PATH, None, "is missing", fix))
    pages = list_pages(disk, ROLES_DIRECTORY, limits.MAX_ROLES)
    pages = [*pages, *list_pages(disk, RULINGS_DIRECTORY, limits.MAX_RULINGS)]
    skill_paths = disk.list_files_recursively(SKILLS_DIRECTORY)
    paths = {path.removeprefix("maestro/"): path for path in (CONFIG_PATH, *pages, *skill_paths)}
    executable = [path.removeprefix("maestro/") for path in skill_paths if disk.stat_path(path).mode & stat.S_IXUSR]

    diagnostics = DiagnosticList()
    active = [ruling for ruling in read_rulings(disk, diagnostics) if ruling.status == "active"]
    with_hooks = [replace(r, mechanisms=h) for r in active if (h := list(filter(get_copied_script_path, r.mechanisms)))]
    config = msgspec.convert({"targets": parse_config(disk)[0].get("targets", {})}, MaestroConfig)
    diagnostics.extend(MechanismResolver(disk, config, None).check_rulings(with_hooks))
    paths |= {get_copied_script_path(hook) or "": get_target_path(hook) for r in with_hooks for hook in r.mechanisms}

    paths_by_lowercase: dict[str, str] = {}
    for name, path in paths.items():
        if not name.isprintable() or "\\" in name or "/." in name:
            description = "has a name that can't be copied"
            diagnostics.append(Diagnostic("unprintable-name", ascii(path), None, description, "rename it"))
        elif (other := paths_by_lowercase.setdefault(name.lower(), path)) != path:
            description = f"differs from {other} only in case"
            diagnostics.append(Diagnostic("case-collision", path, None, description, "rename one"))
    diagnostics.raise_if_errors()
    return {name: disk.read_bytes(path) or b"" for name, path in paths.items()}, executable

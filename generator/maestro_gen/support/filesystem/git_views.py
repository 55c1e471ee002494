"""Read a project's files from git's objects. Nothing is checked out, so none of the repository's filters run."""

import os
import posixpath
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager
from itertools import pairwise
from pathlib import Path

import msgspec

from maestro_gen.support.git import encode_git_text, read_blobs, run_git, try_git

from .atomic import lock_directory
from .disk_view import DiskView, PathInfo

# A partial clone would otherwise fetch the objects that it lacks.
_OFFLINE = {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1"}


class CommitView(DiskView):
    """`root` is the project's directory in a work tree. `commit` may also be a tree of the whole repository."""

    def __init__(self, root: str, commit: str) -> None:
        super().__init__(root)
        self._objects: dict[str, tuple[int, str]] = {}  # path -> mode and object id
        page_ids = set()
        for line in run_git(self.root, "ls-tree", "-r", "-t", "-z", "--end-of-options", commit).split("\0")[:-1]:
            fields, _, path = line.partition("\t")
            mode, object_type, object_id = fields.split()
            self._objects[path] = int(mode, 8) if object_type == "blob" else stat.S_IFDIR, object_id
            if stat.S_ISREG(int(mode, 8)) and path.startswith("maestro/") and path.endswith(".md"):
                page_ids.add(object_id)
        self._pages = read_blobs(self.root, page_ids)  # in one process, since there may be thousands

    def _resolve_path(self, path: str, real_path: str) -> PathInfo:
        mode, object_id = self._objects.get(real_path, (0, ""))
        if not stat.S_ISLNK(mode):
            return PathInfo(real_path, mode)
        target = posixpath.normpath(posixpath.join(posixpath.dirname(real_path), self._read_blob(object_id)))
        self._check_link_target(path, target)
        self._entries[path] = PathInfo(real_path)  # terminates a cycle of symlinks
        return self.stat_path(target)

    def _read_file(self, path: str, info: PathInfo, max_bytes: int) -> bytes | None:
        data = encode_git_text(self._read_blob(self._objects[info.real_path][1]))
        self._check_size(path, len(data), max_bytes)
        return data

    def list_directory(self, directory: str) -> list[str]:
        prefix = f"{self.stat_path(directory).real_path}/".lstrip("/")
        descendants = (path.removeprefix(prefix) for path in self._objects if path.startswith(prefix))
        return sorted(name for name in descendants if "/" not in name)

    def _read_blob(self, blob_id: str) -> str:
        return self._pages[blob_id] if blob_id in self._pages else read_blobs(self.root, {blob_id})[blob_id]


class BranchScanner(msgspec.Struct, frozen=True):
    """Reads `directory` on every branch and in every worktree. It works where a sandbox makes .git read-only."""

    repository_root: str
    directory: str
    git_directory: str

    @classmethod
    def from_project(cls, root: str, directory: str) -> BranchScanner | None:
        """Return None outside a repository."""
        output = try_git(root, "rev-parse", "--show-toplevel", "--show-prefix", "--git-common-dir")
        if output is None:
            return None
        repository_root, prefix, git_directory = output.split("\n")
        return cls(repository_root, prefix + directory, os.path.join(root, git_directory))

    def list_committed_files(self) -> Iterator[tuple[str, str]]:
        """Yield the name and blob id of each version of each file, using a constant number of git processes."""
        commits = self._run_git("for-each-ref", "--format=%(objectname)", "refs/heads", "refs/remotes").split()
        trees = self._filter_available_objects({f"{commit}:{self.directory}" for commit in commits})
        # Branches share most files, so list only each tree's difference from the previous one.
        empty_tree = self._run_git("hash-object", "-t", "tree", "--stdin")
        stdin = "".join(f"{old_tree} {new_tree}\n" for old_tree, new_tree in pairwise([empty_tree, *trees]))
        for line in self._run_git("diff-tree", "--stdin", "-r", "--diff-filter=AM", stdin=stdin).split("\n"):
            fields, _, path = line.partition("\t")
            if path:
                yield os.path.basename(path.strip('"')), fields.split()[3]

    def read_available_blobs(self, blob_ids: set[str]) -> dict[str, str]:
        if not blob_ids:
            return {}
        return read_blobs(self.repository_root, set(self._filter_available_objects(blob_ids)), **_OFFLINE)

    def list_worktree_files(self) -> Iterator[Path]:
        for line in self._run_git("worktree", "list", "--porcelain").split("\n"):
            if line.startswith("worktree "):
                yield from filter(Path.is_file, Path(line.removeprefix("worktree "), self.directory).rglob("*"))

    def lock_repository(self) -> AbstractContextManager[None]:
        """All worktrees share this lock."""
        return lock_directory(self.git_directory)

    def _filter_available_objects(self, names: set[str]) -> list[str]:
        """Unlike cat-file, rev-list skips the objects that a partial clone lacks."""
        options = ("--objects", "--no-object-names", "--filter=tree:0", "--missing=allow-any", "--ignore-missing")
        return self._run_git("rev-list", *options, "--stdin", stdin="".join(f"{name}\n" for name in names)).split()

    def _run_git(self, *arguments: str, stdin: str = "") -> str:
        return run_git(self.repository_root, *arguments, stdin=stdin, **_OFFLINE)

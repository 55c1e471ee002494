"""`maestro check --against REF`: how this checkout has changed the policy since its merge base with REF."""

import os
from collections.abc import Iterator

from msgspec import Struct

from maestro_gen.compiler.policy.compare_config import FileMove
from maestro_gen.compiler.policy.comparison import PolicyDifference, compare_projects
from maestro_gen.portable.common.system import relpath
from maestro_gen.support.diagnostics import Diagnostic, InputError, OperationError
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.filesystem.git_views import CommitView
from maestro_gen.support.git import run_git, try_git
from maestro_gen.support.layout import CONFIG_PATH


class RefComparison(Struct, frozen=True):
    ref: str
    base: str  # the commit that was compared with
    loosens: list[PolicyDifference]
    tightens: list[PolicyDifference]

    @property
    def diagnostics(self) -> list[Diagnostic]:
        fix = "this loosens the policy, so undo it or have its owner approve it"
        return [Diagnostic("policy-loosened", d.path, None, d.message.removesuffix("."), fix) for d in self.loosens]

    def to_json(self) -> dict[str, object]:
        groups = self.loosens, self.tightens
        loosens, tightens = ([{"path": item.path, "message": item.message} for item in group] for group in groups)
        return {"ref": self.ref, "base": self.base, "loosens": loosens, "tightens": tightens}


def compare_with_ref(root: str, ref: str) -> RefComparison:
    """Compare with the merge base, so that what `ref` has tightened since then does not count as loosened here."""
    base = _find_merge_base(root, ref)
    changes = compare_projects(CommitView(root, base), DiskView(root), _list_renames(root, base))
    differences = [*_find_removed_projects(root, base), *changes]
    return RefComparison(ref, base, [d for d in differences if d.loosens], [d for d in differences if not d.loosens])


def _find_merge_base(root: str, ref: str) -> str:
    def build_error(code: str, description: str, fix: str) -> InputError:
        return InputError(Diagnostic(code, "--against", None, description, fix))

    try:
        is_shallow = run_git(root, "rev-parse", "--is-shallow-repository") == "true"
    except OperationError as error:
        description = f"needs git and a repository ({error.diagnostics[0].path}: {error.diagnostics[0].description})"
        raise build_error("not-a-repository", description, "install git, and run it in a clone") from None
    commit = try_git(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    if not commit or not commit.isalnum():
        fix = "name a branch, tag or commit, such as origin/main, and fetch it first"
        fix += " (in GitHub Actions: `fetch-depth: 0`)" if is_shallow else ""
        raise build_error("unknown-ref", f'"{ref}" is not a commit here', fix)
    # During a merge, the work tree already contains the changes of MERGE_HEAD.
    heads = ["HEAD", *(try_git(root, "rev-parse", "--verify", "--quiet", "MERGE_HEAD") or "").split()]
    if base := try_git(root, "merge-base", commit, *heads):
        return base
    if is_shallow:
        fix = "run `git fetch --unshallow`, or in GitHub Actions check out with `fetch-depth: 0`"
        raise build_error("shallow-clone", f"this shallow clone has no commit that {ref} and HEAD share", fix)
    raise build_error("no-merge-base", f"{ref} and HEAD share no commit", "name the branch that this one started from")


def _list_renames(root: str, base: str) -> list[FileMove]:
    """List the project's files that were renamed since `base`, except empty ones, which git would pair arbitrarily."""
    prefix = run_git(root, "rev-parse", "--show-prefix")
    options = ("--cached", "--name-status", "-z", "--find-renames", "--no-rename-empty", "--diff-filter=R")
    fields = run_git(root, "diff-index", *options, base, "--").split("\0")[:-1]
    return [
        (old.removeprefix(prefix), new.removeprefix(prefix) if new.startswith(prefix) else None)
        for old, new in zip(fields[1::3], fields[2::3], strict=True)
        if old.startswith(prefix)
    ]


def _find_removed_projects(root: str, base: str) -> Iterator[PolicyDifference]:
    """Report deleted projects that `root` may stand in for: its old location, or one around the working directory."""
    top_level, is_new = run_git(root, "rev-parse", "--show-toplevel"), not try_git(root, "ls-tree", base, "maestro")
    options = ("--name-only", "-z", "--no-renames", "--diff-filter=D")
    for path in run_git(top_level, "diff", *options, base, "--", f":(glob)**/{CONFIG_PATH}").split("\0")[:-1]:
        directory = f"{top_level}/{path}".removesuffix(CONFIG_PATH)
        if directory != f"{root}/" and (is_new or f"{os.getcwd()}/".startswith(directory)):
            message = f"{path} is gone or has moved, so its policy can't be compared."
            yield PolicyDifference(True, relpath(f"{top_level}/{path}", root), message)

"""Find what a change to the policy loosens and tightens. A change that can't be proven harmless loosens.

Every check runs in both directions: a constraint that only the old policy has is loosened, and vice versa.
"""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from maestro_gen.support.diagnostics import DiagnosticList, InputError
from maestro_gen.support.filesystem.disk_view import DiskView
from maestro_gen.support.layout import CONFIG_PATH

lazy from .compare_config import FileMove, find_config_losses, find_move_losses
lazy from .compare_roles import ConstraintLoss, find_role_losses
lazy from .compare_rulings import find_ruling_losses
lazy from .snapshot import PolicySnapshot, read_policy_snapshot


class PolicyDifference(Struct, frozen=True):
    loosens: bool  # otherwise it tightens
    path: str  # of the source file, relative to the project root
    message: str


def compare_projects(old: DiskView, new: DiskView, moved: Iterable[FileMove] = ()) -> list[PolicyDifference]:
    """Compare the policies in two views of a project. An invalid policy counts as loosening."""
    snapshots = []
    for label, disk in (("earlier", old), ("new", new)):
        try:
            snapshots.append(read_policy_snapshot(disk))
        except InputError as error:
            cause = (DiagnosticList(error.diagnostics).errors or error.diagnostics)[0]
            reason = f"The {label} policy is invalid, so the two can't be compared"
            return [PolicyDifference(True, cause.path, f"{reason} ({cause.path}: {cause.description}).")]
    return compare_snapshots(snapshots[0], snapshots[1], moved)


def compare_snapshots(
    old: PolicySnapshot | None, new: PolicySnapshot | None, moved: Iterable[FileMove] = ()
) -> list[PolicyDifference]:
    """Return the differences, those that loosen first. None means that there is no project."""
    if old is None:
        return [PolicyDifference(False, CONFIG_PATH, "The project had no policy before.")] if new else []
    if new is None:
        return [PolicyDifference(True, CONFIG_PATH, f"{CONFIG_PATH} is gone, and with it the whole policy.")]
    losses = [*_find_losses(old, new), *find_move_losses(old.policy.rules, new.policy.rules, moved)]
    differences = [PolicyDifference(True, loss.path, loss.removed_message) for loss in losses]
    gains = _find_losses(new, old)
    differences += [PolicyDifference(False, gain.path, gain.added_message) for gain in gains if gain.added_message]
    return list(dict.fromkeys(differences))


def _find_losses(old: PolicySnapshot, new: PolicySnapshot) -> Iterator[ConstraintLoss]:
    yield from find_config_losses(old.policy, new.policy)
    yield from find_ruling_losses(old, new)
    yield from find_role_losses(old.policy, new.policy)
    for path, setting in sorted(new.disabling_settings - old.disabling_settings):
        message = f"{path} sets `{setting}`, which turns off all or part of the guard."
        yield ConstraintLoss(path, message, f"{path} no longer sets `{setting}`.")

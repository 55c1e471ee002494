from maestro_gen.support import layout
from maestro_gen.support.filesystem.disk_view import DiskView
lazy from maestro_gen.compiler.regen.command import print_outcome
lazy from maestro_gen.compiler.regen.generate import uninstall_project
lazy from maestro_gen.management.scaffold.answers import read_recorded_answers

from .options import ForceOption


def handle_uninstall(force: ForceOption = False) -> None:
    """Remove what maestro generated. Your own files and text are kept."""
    root = layout.require_project_root()
    print_outcome(uninstall_project(root, force))
    if read_recorded_answers(DiskView(root)):
        print("Your sources in maestro/ and Copier's answers file are kept: `maestro regen` restores everything.")

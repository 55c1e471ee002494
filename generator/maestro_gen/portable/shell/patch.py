"""Parse the file headers of the `apply_patch` format."""

from __future__ import annotations

_UPDATE = "*** Update File: "
_HEADERS = ("*** Add File: ", "*** Delete File: ", "*** Move to: ", _UPDATE)


def list_patched_paths(patch: str) -> list[str]:
    """List the paths that `patch` adds, updates, deletes or moves to: as written, in order, each once."""
    paths, is_update = [], False
    # Not splitlines(): to Codex, a form feed or U+2028 is part of the line.
    for raw_line in patch.split("\n"):
        # Codex allows padding around a header, but in an update a leading space marks a line of context.
        line = raw_line.rstrip() if is_update else raw_line.strip()
        if line.startswith(_HEADERS):
            paths.append(line.partition(": ")[2])
            is_update = line.startswith((_UPDATE, "*** Move to: "))
    return list(dict.fromkeys(paths))

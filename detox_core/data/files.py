"""Listing files, and noticing when they change."""

import os
from pathlib import Path

from detox_core.base import jobs
from detox_core.base.errors import DetoxError
from detox_core.data import limits

Stamp = tuple[int, int, int] | None

_LITTER = ("__macosx", "thumbs.db", "desktop.ini")


def stamp(path: Path) -> Stamp:
    """What changes whenever the file does; None if there is no file."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _LITTER


def visible_files(folder: Path) -> list[str]:
    """Every file below `folder` that is not hidden, as sorted relative paths."""
    found: list[str] = []
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not is_hidden(name)]
        place = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        found += [place + name for name in files if not is_hidden(name)]
        jobs.report("Listing the files", 0, 1)
        if len(found) > limits.MAX_PICTURES:
            raise DetoxError(
                f"{folder} holds more than the limit of {limits.MAX_PICTURES:,} files. Give a smaller folder."
            )
    # A name that is not valid Unicode cannot go in a table. It stays as a row, whose file is missing.
    return sorted(name.encode(errors="replace").decode() for name in found)

"""Listing files, and noticing when they change."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from detox_core.base import jobs
from detox_core.data import limits
from detox_core.errors import DetoxError

Stamp = tuple[int, int, int, int] | None

_TICK, _COARSE_TICK = 50 * 10**6, 2 * 10**9
_LITTER = ("__macosx", "thumbs.db", "desktop.ini")


def absolute(path: str | os.PathLike[str]) -> str:
    """Links are not followed: pictures are relative to where the user sees the table."""
    return os.path.abspath(os.path.expanduser(path))  # noqa: PTH100, PTH111


def stamp(path: Path | str) -> Stamp:
    """What changes whenever the file does; None if there is no file."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino % 2**63


def unchanged(stamps: Mapping[Path, Stamp] | Mapping[str, Stamp]) -> bool:
    return all(stamp(path) == old for path, old in stamps.items())


def is_settled(found: Stamp, since: int) -> bool:
    """Whether any write after `since` (in nanoseconds) is sure to change this stamp. Clocks are coarse."""
    if found is None:
        return False
    changed = max(found[1:3])
    return changed < since - (_TICK if changed % 10**7 else _COARSE_TICK)


def is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _LITTER


def walk(folder: Path) -> Iterator[tuple[str, list[str]]]:
    """Each visible folder from `folder` down, as a prefix such as `a/b/`, with its visible files.

    A link is followed unless it leads back up, or to a folder that is walked under its own name.
    """
    root = folder.resolve()
    above: dict[str, tuple[Path, ...]] = {str(folder): (root,)}
    for parent, folders, files in os.walk(folder, followlinks=True):
        chain, inner = above.pop(parent), []
        for name in sorted(name for name in folders if not is_hidden(name)):
            real = chain[-1] / name
            if os.path.islink(real):  # noqa: PTH114
                real = real.resolve()
                walked = real.is_relative_to(root) and not any(map(is_hidden, real.relative_to(root).parts))
                if walked or any(step.is_relative_to(real) for step in chain):
                    continue
            above[os.path.join(parent, name)] = (*chain, real)  # noqa: PTH118
            inner.append(name)
        folders[:] = inner
        place = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        yield place, [name for name in files if not is_hidden(name)]


def visible_files(folder: Path) -> list[str]:
    """Every file below `folder` that is not hidden, as sorted relative paths."""
    found: list[str] = []
    for folders, (place, files) in enumerate(walk(folder)):
        found += [place + name for name in files]
        jobs.report("Listing the files", 0, 1)
        if max(len(found), folders) > limits.MAX_PICTURES:
            raise DetoxError(
                f"{folder} holds more than the limit of {limits.MAX_PICTURES:,} files. Give a smaller folder."
            )
    # A name that is not valid Unicode cannot go in a table. It stays as a row, whose file is missing.
    return sorted(name.encode(errors="replace").decode() for name in found)

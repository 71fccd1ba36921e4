"""The cache folder, and writing to it without ever leaving half a file."""

import contextlib
import errno
import hashlib
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from detox_core.errors import DetoxError

PARTIAL_SUFFIX = ".partial"
_ABANDONED_AFTER_SECONDS = 3600


def cache_dir() -> Path:
    return Path(os.environ.get("DETOX_CACHE") or platformdirs.user_cache_dir("detox")).expanduser()


def prefix(path: Path) -> str:
    """Of the hidden files that lie beside `path` while it is written."""
    return f".detox-{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]}."


def partial_beside(path: Path) -> Path:
    return path.with_name(f"{prefix(path)}{uuid.uuid4().hex}{PARTIAL_SUFFIX}")


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a path to make a file or folder at, which replaces `path` only if the block succeeds."""
    partial = partial_beside(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        partial.replace(path)
    except OSError as error:
        raise write_error(path, error) from error
    finally:
        delete(partial)


def delete(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with contextlib.suppress(OSError):
        path.unlink()


def sweep(folder: Path) -> None:
    """Delete what killed writers left behind. A recent partial file may still have a writer."""
    with contextlib.suppress(OSError):
        for partial in folder.glob(f".*{PARTIAL_SUFFIX}"):
            if time.time() - partial.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                delete(partial)


def write_error(path: Path, error: OSError) -> DetoxError:
    elsewhere = (
        "set DETOX_CACHE to another folder" if path.is_relative_to(cache_dir()) else "choose another place"
    )
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return DetoxError(f"The disk that holds {path.parent} is full. Free some space, or {elsewhere}.")
    return DetoxError(f"Cannot write {path}: {error.strerror or error}. Make it writable, or {elsewhere}.")

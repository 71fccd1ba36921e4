"""One size cap over all that the cache can make again, shared by every process that uses it.

Writers add to a tally under a lock. Only when it passes the cap is the folder measured, and then the
least recently used go until a tenth is free, so that the cost stays proportional to what is written.
"""

import contextlib
import functools
import os
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from detox_core.base.cache import cache_dir, delete, partial_beside, sweep, write_error
from detox_core.errors import DetoxError

DEFAULT_CAP_MB = 8192
ACTIVATIONS = "activations"
_DATA = ("unpacked", "downloads")
_USERS_WORK = ("uploads", "addresses", "attributes", "labels", "reconstruction")
_SLACK = 0.1
_leases: dict[Path, BaseFileLock] = {}


def cap() -> int:
    """In bytes."""
    text = os.environ.get("DETOX_CACHE_MB") or str(DEFAULT_CAP_MB)
    if not text.isdecimal():
        raise DetoxError(f"DETOX_CACHE_MB is “{text}”. Set it to a whole number of megabytes.")
    return int(text) << 20


def megabytes(size: int) -> str:
    return f"{size / 2**20:,.1f}".removesuffix(".0") + " MB"


@dataclass(frozen=True)
class Usage:
    """Bytes of activations, of unpacked and downloaded data, and of users' work, which the cap leaves out."""

    folder: Path
    cap: int
    activations: int
    data: int
    kept: int

    @property
    def used(self) -> int:
        return self.activations + self.data

    def lines(self) -> list[str]:
        return [
            f"The cache in {self.folder} holds {megabytes(self.used)} of at most {megabytes(self.cap)}: "
            f"{megabytes(self.activations)} of the models' activations, and {megabytes(self.data)} of "
            "unpacked or downloaded data.",
            f"Uploads, bookmarks, labels and finished VAE runs take another {megabytes(self.kept)}, and are "
            "never cleared.",
        ]


@dataclass(frozen=True, order=True)
class _Entry:
    """A shard, or a folder of data. A shard was last used when its folder was."""

    used: int
    written: int
    path: Path
    size: int
    is_shard: bool


class Space:
    """The cache folder. With `activations`, a folder that holds only those, under a cap of its own."""

    def __init__(self, activations: Path | None = None) -> None:
        self.folder = activations or cache_dir().absolute()
        self.activations = activations or self.folder / ACTIVATIONS

    def usage(self) -> Usage:
        entries = self._entries()
        shards = sum(entry.size for entry in entries if entry.is_shard)
        kept = sum(_size(self.folder / name) for name in _USERS_WORK)
        return Usage(self.folder, cap(), shards, sum(entry.size for entry in entries) - shards, kept)

    def clear(self) -> str:
        """Delete all that can be made again and is not in use, and say what was done."""
        with self._locked():
            freed, left = self._evict(0, 0)
        stays = f" {megabytes(left)} stay, because they are in use or cannot be deleted." if left else ""
        return f"Cleared {megabytes(freed)}.{stays}"

    def add(self, size: int) -> None:
        """Count bytes that have just been written, and evict if they pass the cap."""
        limit = cap()
        with self._locked():
            try:
                total, measured = map(int, (self.folder / ".tally").read_text().split())
            except (OSError, ValueError):
                self._evict(limit, int(limit * (1 - _SLACK)))
                return
            total += size
            # Data in use can hold the total above the cap. Measuring at every write would then be futile.
            if total > limit and (measured <= limit or total - measured > limit * _SLACK):
                self._evict(limit, int(limit * (1 - _SLACK)))
            else:
                self._note(total, measured)

    def add_folder(self, folder: Path) -> None:
        self.add(_size(folder))

    def hold(self, folder: Path) -> None:
        """Mark a folder of data as just used, and keep it from every evictor until this process ends."""
        # Nobody can evict from a cache that cannot be written.
        with contextlib.suppress(DetoxError), self._locked():
            if folder not in _leases:
                path = self._leases_of(folder) / f"{uuid.uuid4().hex}.lock"
                path.parent.mkdir(parents=True, exist_ok=True)
                lease = FileLock(path, thread_local=False)
                lease.acquire()
                _leases[folder] = lease
            (self._leases_of(folder) / "used").touch()

    def discard(self, folder: Path) -> None:
        """Delete outdated data, unless another process still reads it."""
        with self._locked():
            if lease := _leases.pop(folder, None):
                lease.release()
            self._remove_folder(folder)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self.folder / ".lock"):
                yield
        except OSError as error:
            raise write_error(self.folder / ".tally", error) from error

    def _note(self, total: int, measured: int) -> None:
        (self.folder / ".tally").write_text(f"{total} {measured}")

    def _evict(self, above: int, down_to: int) -> tuple[int, int]:
        """The bytes freed, and those left."""
        for pattern in (f"{ACTIVATIONS}/*/*", "unpacked", "downloads/*"):
            for folder in self.folder.glob(pattern):
                sweep(folder)
        entries = sorted(self._entries())
        before = total = sum(entry.size for entry in entries)
        for entry in entries if total > above else ():
            if total <= down_to:
                break
            if _remove_shard(entry) if entry.is_shard else self._remove_folder(entry.path):
                total -= entry.size
        self._note(total, total)
        return before - total, total

    def _entries(self) -> list[_Entry]:
        entries = []
        for shards in self.activations.glob("*/*/"):
            used = _modified(shards)
            for shard in shards.glob("*.shard"):
                with contextlib.suppress(OSError):
                    status = shard.stat()
                    entries.append(_Entry(used, status.st_mtime_ns, shard, status.st_size, True))
        for kind in _DATA:
            for folder in self.folder.glob(f"{kind}/[!.]*/"):
                written = _modified(folder)
                used = max(written, _modified(self._leases_of(folder) / "used"))
                entries.append(_Entry(used, written, folder, _settled_size(folder, written), False))
        return entries

    def _leases_of(self, folder: Path) -> Path:
        return self.folder / ".leases" / folder.name

    def _remove_folder(self, folder: Path) -> bool:
        gone = partial_beside(folder)
        try:
            # The system frees the lock of a process that has ended, however it ended.
            for lease in self._leases_of(folder).glob("*.lock"):
                with FileLock(lease, timeout=0):
                    pass
            folder.rename(gone)  # So that nobody finds half of it.
        except (Timeout, OSError):
            return False
        delete(gone)
        delete(self._leases_of(folder))
        return True


def _remove_shard(entry: _Entry) -> bool:
    try:
        entry.path.unlink(missing_ok=True)
    except OSError:
        return False
    with contextlib.suppress(OSError):
        os.utime(entry.path.parent, ns=(entry.used, entry.used))  # Losing a shard is not a use.
    return True


def _modified(path: Path) -> int:
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return 0


def _size(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                total += Path(parent, name).lstat().st_size
    return total


@functools.lru_cache(maxsize=1024)
def _settled_size(folder: Path, written: int) -> int:
    """An unpacked folder never changes, and may hold very many files."""
    return _size(folder)

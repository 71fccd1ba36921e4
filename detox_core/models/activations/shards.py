"""Arrays on disk, looked up by the digest of the picture that they came from."""

import contextlib
import os
import threading
import uuid
import zlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from types import EllipsisType

import numpy as np

from detox_core.base.cache import atomic, sweep

_READ_BYTES = 1 << 22
_LISTED_PER_MISS = 8


class ShardFolder:
    """A folder of shards, each written atomically and named after its checksum.

    Shards are never changed, so several processes can share a folder. One that is damaged or gone
    simply counts as missing.
    """

    def __init__(self, folder: Path, shape: tuple[int, ...], dtype: type = np.float32) -> None:
        self.folder = folder
        self._record = np.dtype([("digest", "S64"), ("values", dtype, shape)])
        self._places: dict[str, tuple[Path, int]] = {}
        self._stamps: dict[Path, tuple[int, int]] = {}
        self._misses = 0
        self.size = 0  # bytes, as last seen
        self._lock = threading.Lock()
        sweep(folder)

    @property
    def row_bytes(self) -> int:
        return self._record.itemsize

    def holds(self, digests: Sequence[str]) -> np.ndarray:
        """Which of these are here, as far as is known without reading them."""
        with self._lock:
            return np.array([place is not None for place in self._find(digests)], dtype=bool)

    def _find(self, digests: Sequence[str]) -> list[tuple[Path, int] | None]:
        places = list(map(self._place, digests))
        self._misses += (missed := places.count(None))
        # Other processes add shards. Each look is paid for by misses, so that time stays linear.
        if missed and self._misses * _LISTED_PER_MISS >= len(self._stamps):
            self._misses, present = 0, set(self.folder.glob("*.shard"))
            for shard in self._stamps.keys() - present:
                self._forget(shard)
            for shard in sorted(present - self._stamps.keys()):
                self._admit(shard)
            places = list(map(self._place, digests))
        return places

    def _place(self, digest: str) -> tuple[Path, int] | None:
        place = self._places.get(digest)
        return place if place and place[0] in self._stamps else None

    def put(self, digests: Sequence[str], values: np.ndarray) -> None:
        records = np.empty(len(digests), self._record)
        records["digest"], records["values"] = digests, values
        shard = self.folder / f"{zlib.crc32(records.data):08x}-{uuid.uuid4().hex[:12]}.shard"
        with self._lock:
            with atomic(shard) as partial:
                partial.write_bytes(records.data)
            with contextlib.suppress(FileNotFoundError):  # Another process may have evicted it already.
                self._index(shard, digests)

    def lookup(self, digests: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """A row for each digest, and the places of the rows that are still to be filled."""
        values = np.empty(len(digests), self._record["values"])
        return values, np.flatnonzero(~self.read(digests, values))

    def read(
        self, digests: Sequence[str], out: np.ndarray, columns: slice | EllipsisType = ...
    ) -> np.ndarray:
        """Fill the rows of `out` that the folder holds, and return which those are."""
        found = np.zeros(len(digests), bool)
        wanted = defaultdict(list)
        with self._lock:
            for row, at in enumerate(self._find(digests)):
                if at is not None:
                    wanted[at[0], self._stamps[at[0]]].append((row, at[1]))
        for (shard, stamp), pairs in wanted.items():
            rows, places = np.transpose(pairs)
            try:
                if _stamp(shard) != stamp:
                    raise OSError("changed since it was checked")
                # Mapped only while read, so that resident memory stays flat.
                out[rows] = np.memmap(shard, self._record, "r")["values"][places, columns]
                found[rows] = True
            except OSError:
                with self._lock:
                    self._forget(shard)
        with contextlib.suppress(OSError):
            os.utime(self.folder)  # Marks the folder as recently used.
        return found

    def _admit(self, shard: Path) -> None:
        with contextlib.suppress(OSError):
            checksum, size = 0, shard.stat().st_size
            with shard.open("rb") as file:
                while chunk := file.read(_READ_BYTES):
                    checksum = zlib.crc32(chunk, checksum)
            if size and size % self.row_bytes == 0 and shard.name.startswith(f"{checksum:08x}-"):
                self._index(shard, np.memmap(shard, self._record, "r")["digest"].astype(str).tolist())
            else:
                shard.unlink()

    def _index(self, shard: Path, digests: Sequence[str]) -> None:
        self._stamps[shard] = _stamp(shard)
        self.size += self._stamps[shard][0]
        self._places.update((digest, (shard, place)) for place, digest in enumerate(digests))

    def _forget(self, shard: Path) -> None:
        self.size -= self._stamps.pop(shard, (0, 0))[0]


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns

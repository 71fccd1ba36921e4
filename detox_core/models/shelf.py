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

from detox_core.cache import atomic, sweep

_READ_BYTES = 1 << 22


class Shelf:
    """A folder of shards, each written atomically and named after its checksum.

    Shards are never changed, so several processes can share a shelf. One that is damaged or gone
    simply counts as missing.
    """

    def __init__(self, folder: Path, shape: tuple[int, ...]) -> None:
        self.folder = folder
        self._record = np.dtype([("digest", "S64"), ("values", np.float32, shape)])
        self._places: dict[str, tuple[Path, int]] = {}
        self._stamps: dict[Path, tuple[int, int]] = {}
        self._lock = threading.Lock()
        sweep(folder)

    @property
    def row_bytes(self) -> int:
        return self._record.itemsize

    def holds(self, digests: Sequence[str]) -> np.ndarray:
        """Which of these are on the shelf, after a look at what other processes have added."""
        with self._lock:
            if any(digest not in self._places for digest in digests):
                for shard in sorted(set(self.folder.glob("*.shard")) - set(self._stamps)):
                    self._admit(shard)
            return np.array([digest in self._places for digest in digests], dtype=bool)

    def put(self, digests: Sequence[str], values: np.ndarray) -> None:
        records = np.empty(len(digests), self._record)
        records["digest"], records["values"] = digests, values
        shard = self.folder / f"{zlib.crc32(records.data):08x}-{uuid.uuid4().hex[:12]}.shard"
        with self._lock:
            with atomic(shard) as partial:
                partial.write_bytes(records.data)
            self._index(shard, digests)

    def read(
        self, digests: Sequence[str], out: np.ndarray, columns: slice | EllipsisType = ...
    ) -> np.ndarray:
        """Fill the rows of `out` that the shelf holds, and return which those are."""
        found = self.holds(digests)
        wanted = defaultdict(list)
        with self._lock:
            for row, digest in enumerate(digests):
                if digest in self._places:
                    shard, place = self._places[digest]
                    wanted[shard, self._stamps[shard]].append((row, place))
                else:
                    found[row] = False
        for (shard, stamp), pairs in wanted.items():
            rows, places = np.transpose(pairs)
            try:
                if _stamp(shard) != stamp:
                    raise OSError("changed since it was checked")
                # Mapped only while read, so that resident memory stays flat.
                out[rows] = np.memmap(shard, self._record, "r")["values"][places, columns]
                found[rows] = True
            except OSError:
                found[rows] = False
                self._forget(shard)
        with contextlib.suppress(OSError):
            os.utime(self.folder)  # Marks the shelf as recently used.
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
        self._places.update((digest, (shard, place)) for place, digest in enumerate(digests))

    def _forget(self, shard: Path) -> None:
        with self._lock:
            self._stamps.pop(shard, None)
            self._places = {digest: at for digest, at in self._places.items() if at[0] != shard}


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns

"""Small results kept in the cache under all that decides them. One that is lost is worked out again."""

import contextlib
import functools
import hashlib
import os
import zipfile
from pathlib import Path

import numpy as np

from detox_core.base.cache import atomic
from detox_core.base.cache_space import Space
from detox_core.errors import DetoxError

Arrays = dict[str, np.ndarray]


class Memo:
    """Named arrays. `key` is joined by Detox's own source, so another release never reads them."""

    def __init__(self, kind: str, *key: str | bytes) -> None:
        digest, self._space = hashlib.sha256(_source_digest()), Space()
        for part in key:
            digest.update(
                hashlib.sha256(part.encode(errors="replace") if isinstance(part, str) else part).digest()
            )
        self._path = self._space.activations / "memos" / kind / f"{digest.hexdigest()[:32]}.shard"

    def read(self) -> Arrays | None:
        try:
            with self._path.open("rb") as file, np.load(file) as stored:
                arrays = dict(stored)  # A zip archive checks each member as it is read.
        except (OSError, ValueError, EOFError, NotImplementedError, RuntimeError, zipfile.BadZipFile):
            return None
        with contextlib.suppress(OSError):
            os.utime(self._path.parent)  # Marks it as recently used.
        return arrays

    def write(self, arrays: Arrays) -> None:
        with contextlib.suppress(DetoxError):  # A cache that cannot be written costs only time here.
            with atomic(self._path) as partial, partial.open("wb") as file:
                np.savez(file, **arrays)  # type: ignore[arg-type]
                size = file.tell()
            self._space.add(size)


@functools.cache
def _source_digest() -> bytes:
    package = Path(__file__).parents[1]
    files = sorted(file for part in ("base", "data", "models") for file in (package / part).rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).digest()

"""Run the network once: pooled features of every cut, and whole maps of the cuts in use."""

import contextlib
import hashlib
import math
import os
import threading
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock

from detox_core import jobs
from detox_core.cache import cache_dir, write_error
from detox_core.errors import DetoxError
from detox_core.models.cuts import Cut
from detox_core.models.inputs import Inputs, Rows
from detox_core.models.network import Network
from detox_core.models.shelf import Shelf

DEFAULT_MAP_BUDGET_MB = 4096
# Raise this when the same key would give other values, as after a change in how pictures are decoded.
_STORE_VERSION = 1
_BATCH_PIXELS = 32 * 128 * 128


def map_budget() -> int:
    """Bytes of disk that whole maps may take, over all models."""
    text = os.environ.get("DETOX_MAP_BUDGET_MB", str(DEFAULT_MAP_BUDGET_MB))
    if not text.isdecimal():
        raise DetoxError(f"DETOX_MAP_BUDGET_MB is “{text}”. Set it to a whole number of megabytes.")
    return int(text) << 20


class ActivationStore:
    """Activations by row, keyed on disk by weights, preprocessing and each picture's bytes."""

    def __init__(self, network: Network, inputs: Inputs, root: Path | None = None) -> None:
        self.network, self.inputs = network, inputs
        self._root = root or cache_dir() / "activations"
        key = f"{_STORE_VERSION} {network.body_digest} {inputs.recipe}"
        folder = self._root / hashlib.sha256(key.encode()).hexdigest()[:32]
        ends = np.cumsum([cut.channels for cut in network.cuts]).tolist()
        self._columns = {
            cut.name: slice(end - cut.channels, end) for cut, end in zip(network.cuts, ends, strict=True)
        }
        self._pooled = Shelf(folder / "pooled", (ends[-1],))
        self._maps = {
            cut.name: Shelf(folder / f"maps-{index}", cut.shape) for index, cut in enumerate(network.cuts)
        }
        self.batch_size = int(np.clip(_BATCH_PIXELS // math.prod(network.input_shape[1:]), 4, 128))
        self._computing = threading.Lock()

    def pooled(self, layer: str, rows: Rows) -> np.ndarray:
        """Channel means at a layer, (rows, channels)."""
        cut, rows = self.network.cut(layer), np.asarray(rows, dtype=int)
        columns = self._columns[cut.name]
        features = np.empty((len(rows), cut.channels), np.float32)
        missing = np.flatnonzero(~self._pooled.read(self._digests(rows), features, columns))
        for start in range(0, len(missing), self.batch_size):
            jobs.report("Showing the pictures to the model", start, len(missing))
            places = missing[start : start + self.batch_size]
            features[places] = self._compute_pooled(rows[places])[:, columns]
        return features

    def _compute_pooled(self, rows: np.ndarray) -> np.ndarray:
        digests = self._digests(rows)
        values = np.empty((len(rows), sum(cut.channels for cut in self.network.cuts)), np.float32)
        with jobs.holding(self._computing), torch.no_grad():
            # Another job may have done this batch while we waited.
            if not self._pooled.read(digests, values).all():
                values = self.network.pooled(self.inputs.tensor(rows))[0].numpy()
                if not np.isfinite(values).all():
                    raise DetoxError("The model overflows on these pictures. Check its weights and scaling.")
                self._pooled.put(digests, values)
        return values

    def whole(self, layer: str, rows: Rows, *, keep: bool = True) -> torch.Tensor:
        """Whole activations at a layer. New ones are stored if `keep` and the budget allow."""
        cut, rows = self.network.cut(layer), np.asarray(rows, dtype=int)
        if cut.positions == 1:
            return torch.from_numpy(self.pooled(layer, rows)).reshape(len(rows), *cut.shape)
        values = np.empty((len(rows), *cut.shape), np.float32)
        missing = np.flatnonzero(~self._maps[cut.name].read(self._digests(rows), values))
        for start in range(0, len(missing), self.batch_size):
            places = missing[start : start + self.batch_size]
            with torch.no_grad():
                pictures = self.network.prepare(self.inputs.tensor(rows[places]))
                values[places] = self.network.segment(None, cut.name)(pictures).numpy()
            if keep:
                self._keep(cut, rows[places], values[places])
        return self.network.prepare(torch.from_numpy(values))

    def batches(self, layer: str, rows: Rows, step: str) -> Iterator[torch.Tensor]:
        """Whole activations in order, a batch at a time, reported as `step`."""
        size = self.batch_size if self.network.cut(layer).positions > 1 else 4096
        for start in range(0, len(rows), size):
            jobs.report(step, start, len(rows))
            yield self.whole(layer, rows[start : start + size])

    def _keep(self, cut: Cut, rows: np.ndarray, values: np.ndarray) -> None:
        shelf = self._maps[cut.name]
        try:
            self._root.mkdir(parents=True, exist_ok=True)
            with FileLock(self._root / "maps.lock"):
                if self._make_room(shelf, len(rows) * shelf.row_bytes):
                    shelf.put(self._digests(rows), values)
        except OSError as error:
            raise write_error(shelf.folder, error) from error

    def _make_room(self, shelf: Shelf, needed: int) -> bool:
        """Evict other layers' maps, least recently used first. A layer never evicts its own."""
        folders = sorted(self._root.glob("*/maps-*"), key=lambda folder: folder.stat().st_mtime_ns)
        sizes = {shard: shard.stat().st_size for folder in folders for shard in folder.iterdir()}
        excess = sum(sizes.values()) + needed - map_budget()
        others = [shard for shard in sizes if shard.parent != shelf.folder]
        if excess > sum(sizes[shard] for shard in others):
            return False
        for shard in others:
            if excess <= 0:
                break
            with contextlib.suppress(OSError):
                shard.unlink()
                excess -= sizes[shard]
        return excess <= 0

    def _digests(self, rows: np.ndarray) -> list[str]:
        return [self.inputs.digest(row) for row in rows]

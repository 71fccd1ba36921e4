"""Run the network once: pooled features of every cut, and whole maps of the cuts in use."""

import copy
import hashlib
import math
import threading
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from detox_core.base import jobs
from detox_core.base.cache_space import Space, cap
from detox_core.base.device import chosen_device, inference
from detox_core.data.pictures.images import Rows
from detox_core.models.activations.shards import ShardFolder
from detox_core.models.network.cuts import HEAD
from detox_core.models.network.outline import Outline
from detox_core.models.preprocessing import Inputs

if TYPE_CHECKING:
    import torch

    from detox_core.models.network.extraction import Extractor
    from detox_core.models.network.stages import Network

# Given batches of rows, an engine yields each one's number and pooled features, once, in any order.
Engine = Callable[["ActivationStore", Sequence[np.ndarray]], Generator[tuple[int, np.ndarray], None, None]]

# Raise this when the same key would give other values, as after a change in how pictures are decoded.
_STORE_VERSION = 1
_BATCH_PIXELS = 32 * 128 * 128
_HELD_FEATURES = 2**23
PASS_STEP = "Showing the pictures to the model"


_sparing = ContextVar("sparing", default=False)


@contextmanager
def sparing_the_cache() -> Iterator[None]:
    """For work on many layers, whose maps together could push everything else out of the cache."""
    token = _sparing.set(True)
    try:
        yield
    finally:
        _sparing.reset(token)


class Deferred(Outline):
    """The outline of a network that has not been loaded yet."""

    @abstractmethod
    def built(self) -> "Network": ...


class ActivationStore:
    """Activations by row, keyed on disk by weights, preprocessing and each picture's bytes, and by `key`."""

    def __init__(
        self,
        network: "Network | Deferred",
        inputs: Inputs,
        root: Path | None = None,
        *,
        device: str | None = None,
        key: str = "",
    ) -> None:
        self.outline, self.inputs, self.device = network, inputs, device
        self._root, self._key, self._space = root, key, Space(root)
        key = f"{_STORE_VERSION} {network.body_digest} {inputs.recipe}{key}"
        self._folder = folder = self._space.activations / hashlib.sha256(key.encode()).hexdigest()[:32]
        ends = np.cumsum([cut.channels for cut in network.cuts]).tolist()
        self._columns = {
            cut.name: slice(end - cut.channels, end) for cut, end in zip(network.cuts, ends, strict=True)
        }
        self._width = ends[-1]
        self._pooled = ShardFolder(folder / "pooled", (self._width,))
        self._maps = {
            cut.name: ShardFolder(folder / f"maps-{index}", cut.shape)
            for index, cut in enumerate(network.cuts)
        }
        self._answers: dict[str, ShardFolder] = {}
        self._recent: dict[int, np.ndarray] = {}  # The head's input by row, which methods read many times.
        self.batch_size = int(np.clip(_BATCH_PIXELS // math.prod(network.input_shape[1:]), 4, 128))
        self._computing = threading.Lock()

    def of(self, inputs: Inputs) -> "ActivationStore":
        """The same network on other inputs, in the same cache."""
        return ActivationStore(self.outline, inputs, self._root, device=self.device, key=self._key)

    @property
    def network(self) -> "Network":
        """Loads a remembered model. Use `outline` wherever that will do."""
        return self.outline.built() if isinstance(self.outline, Deferred) else self.outline

    @cached_property
    def _extractor(self) -> "Extractor":
        from detox_core.models.network.extraction import Extractor

        return Extractor(self.network.body, self.device)

    @property
    def bytes_per_picture(self) -> int:
        """On disk, for the pooled features of every cut."""
        return self._pooled.row_bytes

    def pooled(self, layer: str, rows: Rows) -> np.ndarray:
        """Channel means at a layer, (rows, channels)."""
        cut, rows = self.outline.cut(layer), np.asarray(rows, dtype=int)
        columns, recent = self._columns[cut.name], self._recent
        if cut.name == HEAD and len(rows) and all(row in recent for row in rows.tolist()):
            return np.stack([recent[row] for row in rows.tolist()])
        features = np.empty((len(rows), cut.channels), np.float32)
        missing = np.flatnonzero(~self._pooled.read(self._digests(rows), features, columns))
        places = self._split(missing)
        with closing(self._run_here([rows[part] for part in places])) as results:
            for part, values in zip(places, results, strict=True):
                features[part] = values[:, columns]
        if cut.name == HEAD and features.size <= _HELD_FEATURES:
            kept = recent if (len(recent) + len(rows)) * cut.channels <= 2 * _HELD_FEATURES else {}
            self._recent = kept | dict(zip(rows.tolist(), map(np.copy, features), strict=True))
        return features

    def logits(self, rows: Rows) -> np.ndarray:
        """The network's class logits. They are stored too, as they are far quicker to read than features."""
        rows, (weight, bias), digest = (
            np.asarray(rows, dtype=int),
            self.outline.class_head(),
            self.outline.digest,
        )
        if digest not in self._answers:
            self._answers[digest] = ShardFolder(
                self._folder / f"answers-{digest[:16]}", bias.shape, np.float64
            )
        shards, values = self._answers[digest], np.empty((len(rows), len(bias)))
        if len(missing := np.flatnonzero(~shards.read(self._digests(rows), values))):
            values[missing] = self.through(weight, bias, rows[missing])
            self._keep(shards, rows[missing], values[missing])
        return values

    def through(self, weight: np.ndarray, bias: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """A linear layer's outputs on the head's input, which is never all in memory."""
        parts, found = (
            np.array_split(rows, max(math.ceil(len(rows) * weight.shape[1] / _HELD_FEATURES), 1)),
            [],
        )
        for done, part in enumerate(parts):
            with jobs.part(PASS_STEP, done, len(parts)) if len(parts) > 1 else nullcontext():
                found.append(self.pooled(HEAD, part) @ weight.T + bias)
        return np.concatenate(found)

    def fill(self, rows: Rows, engine: Engine | None = None) -> int:
        """Store the pooled features that these rows lack, and return how many pictures that took."""
        rows = np.asarray(rows, dtype=int)
        distinct = rows[np.sort(np.unique(self._digests(rows), return_index=True)[1])]
        missing = distinct[~self._pooled.holds(self._digests(distinct))]
        batches = self._split(missing)
        if engine is None:
            for _ in self._run_here(batches):
                pass
        elif batches:
            with closing(engine(self, batches)) as results:
                for done, (number, values) in enumerate(results, 1):
                    self._keep(self._pooled, batches[number], values)
                    jobs.report(PASS_STEP, done, len(batches))
        return len(missing)

    def _run_here(self, batches: Sequence[np.ndarray]) -> Generator[np.ndarray, None, None]:
        """Each batch's pooled features, stored as they come. The next batch is decoded meanwhile."""
        with ThreadPoolExecutor(1, "detox-decoding") as decoder:
            ahead = None
            for number, rows in enumerate(batches):
                jobs.report(PASS_STEP, number, len(batches))
                decoded, ahead = ahead, None
                values = np.empty((len(rows), self._width), np.float32)
                with jobs.holding(self._computing):
                    # Another job may have done this batch while we waited.
                    if not self._pooled.read(self._digests(rows), values).all():
                        pictures = decoded.result() if decoded else self.inputs.tensor(rows)
                        if number + 1 < len(batches):
                            ahead = decoder.submit(self.inputs.tensor, batches[number + 1])
                        values = self._extractor.pooled(pictures)
                        self._keep(self._pooled, rows, values)
                yield values

    def whole(self, layer: str, rows: Rows, *, keep: bool = True) -> "torch.Tensor":
        """Whole activations at a layer. New ones are stored if `keep` and the cache's cap allow."""
        import torch

        cut, rows = self.network.cut(layer), np.asarray(rows, dtype=int)
        if cut.positions == 1:
            return torch.from_numpy(self.pooled(layer, rows)).reshape(len(rows), *cut.shape)
        shards, values = self._maps[cut.name], np.empty((len(rows), *cut.shape), np.float32)
        for places in self._split(np.flatnonzero(~shards.read(self._digests(rows), values))):
            values[places] = self._extractor.whole(self.inputs.tensor(rows[places]), cut)
            if keep:
                self._keep(shards, rows[places], values[places])
        return self.network.prepare(torch.from_numpy(values))

    def batches(self, layer: str, rows: Rows, step: str) -> Iterator["torch.Tensor"]:
        """Whole activations in order, a batch at a time, reported as `step`."""
        size = self.batch_size if self.network.cut(layer).positions > 1 else 4096
        for start in range(0, len(rows), size):
            jobs.report(step, start, len(rows))
            yield self.whole(layer, rows[start : start + size])

    def logits_of(self, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        """Class logits on the same pictures, prepared in another way. Only these are stored."""
        network, width = self.network, self.network.readout.matrix.shape[1]
        name = hashlib.sha256(f"{network.digest} {inputs.recipe}".encode()).hexdigest()[:16]
        shards, values = (
            ShardFolder(self._folder / f"logits-{name}", (width,)),
            np.empty((len(rows), width), np.float32),
        )
        if len(missing := np.flatnonzero(~shards.read(self._digests(rows), values))):
            with inference(device := chosen_device(self.device)):
                model = network.model if device.type == "cpu" else copy.deepcopy(network.model).to(device)
                for places in np.array_split(missing, math.ceil(len(missing) / 8)):
                    values[places] = network.whole_logits(model, inputs.tensor(rows[places]).to(device))
            self._keep(shards, rows[missing], values[missing])
        return values

    def _keep(self, shards: ShardFolder, rows: np.ndarray, values: np.ndarray) -> None:
        size, maps = len(rows) * shards.row_bytes, self._maps.values()
        if _sparing.get() and shards in maps and sum(own.size for own in maps) + size > cap() // 8:
            return
        # Maps beyond the cap would evict everything else, and then each other just before they are needed.
        if shards is self._pooled or shards.size + size <= cap() // 2:
            shards.put(self._digests(rows), values)
            self._space.add(size)

    def _split(self, indices: np.ndarray) -> list[np.ndarray]:
        return [indices[start : start + self.batch_size] for start in range(0, len(indices), self.batch_size)]

    def _digests(self, rows: np.ndarray) -> list[str]:
        return [self.inputs.digest(row) for row in rows.tolist()]

"""Run the network once: pooled features of every cut, and whole maps of the cuts in use."""

import hashlib
import math
import threading
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, nullcontext
from contextvars import ContextVar
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from detox_core.base import jobs
from detox_core.base.cache_space import Space, cap
from detox_core.base.device import chosen_device, inference, on_device
from detox_core.data.pictures.images import Rows
from detox_core.models.activations.shards import ShardFolder
from detox_core.models.network.cuts import HEAD, Outline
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


def sparing_the_cache() -> AbstractContextManager[None]:
    """For work on many layers, whose maps together could push everything else out of the cache."""
    return jobs.setting(_sparing, True)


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
        self._pooled = ShardFolder(folder / "pooled", (ends[-1],))
        self._maps = {
            cut.name: ShardFolder(folder / f"maps-{index}", cut.shape)
            for index, cut in enumerate(network.cuts)
        }
        self._logits: dict[str, ShardFolder] = {}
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
        name, through = (
            f"answers-{self.outline.digest[:16]}",
            partial(self.through, *self.outline.class_head()),
        )
        return self._stored_logits(name, np.float64, np.asarray(rows, dtype=int), through)

    def logits_of(self, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        """Class logits on the same pictures, prepared in another way. Only these are stored."""
        network = self.network

        def run(missing: np.ndarray) -> np.ndarray:
            with inference(device := chosen_device(self.device)):
                model = on_device(network.model, device)
                batches = map(inputs.tensor, np.array_split(missing, math.ceil(len(missing) / 8)))
                return np.concatenate([network.whole_logits(model, batch.to(device)) for batch in batches])

        name = hashlib.sha256(f"{network.digest} {inputs.recipe}".encode()).hexdigest()[:16]
        return self._stored_logits(f"logits-{name}", np.float32, rows, run)

    def _stored_logits(
        self, name: str, dtype: type, rows: np.ndarray, compute: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        if name not in self._logits:
            self._logits[name] = ShardFolder(self._folder / name, self.outline.class_head()[1].shape, dtype)
        values, missing = self._logits[name].lookup(self._digests(rows))
        if len(missing):
            values[missing] = compute(rows[missing])
            self._keep(self._logits[name], rows[missing], values[missing])
        return values

    def through(self, weight: np.ndarray, bias: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """A linear layer's outputs on the head's input, which is never all in memory."""
        parts = np.array_split(rows, max(math.ceil(len(rows) * weight.shape[1] / _HELD_FEATURES), 1))
        found = []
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
                with jobs.holding(self._computing):
                    # Another job may have done this batch while we waited.
                    values, missing = self._pooled.lookup(self._digests(rows))
                    if len(missing):
                        pictures = decoded.result() if decoded else self.inputs.tensor(rows)
                        if number + 1 < len(batches):
                            ahead = decoder.submit(self.inputs.tensor, batches[number + 1])
                        values = self._extractor.pooled(pictures)
                        self._keep(self._pooled, rows, values)
                yield values

    def whole(self, layer: str, rows: Rows) -> "torch.Tensor":
        """Whole activations at a layer. New ones are stored if the cache's cap allows."""
        import torch

        cut, rows = self.network.cut(layer), np.asarray(rows, dtype=int)
        if cut.positions == 1:
            return torch.from_numpy(self.pooled(layer, rows)).reshape(len(rows), *cut.shape)
        values, missing = self._maps[cut.name].lookup(self._digests(rows))
        for places in self._split(missing):
            values[places] = self._extractor.whole(self.inputs.tensor(rows[places]), cut)
            self._keep(self._maps[cut.name], rows[places], values[places])
        return self.network.prepare(torch.from_numpy(values))

    def batches(self, layer: str, rows: Rows, step: str) -> Iterator["torch.Tensor"]:
        """Whole activations in order, a batch at a time, reported as `step`."""
        size = self.batch_size if self.network.cut(layer).positions > 1 else 4096
        for start in range(0, len(rows), size):
            jobs.report(step, start, len(rows))
            yield self.whole(layer, rows[start : start + size])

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

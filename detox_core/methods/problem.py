"""What a method is given to learn from."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from detox_core.data.splits import deal
from detox_core.metrics import Grouping
from detox_core.metrics.decisions import margins

if TYPE_CHECKING:
    from detox_core.models.network import Network
    from detox_core.models.store import ActivationStore

FEWEST_ROWS = 5  # below this, a group's or a cell's mean is mostly noise


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    """The rows that a method may learn from, and nothing about any others."""

    rows: np.ndarray
    labels: np.ndarray
    grouping: Grouping
    logits: np.ndarray
    positive: int
    seed: int
    activations: "ActivationStore | None" = None
    units: np.ndarray | None = None
    found: float | None = (
        None  # At a chosen operating point: the share of positives that a threshold must keep.
    )

    @property
    def store(self) -> "ActivationStore":
        if self.activations is None:
            raise ValueError("Only decision rules can be fitted without a model.")
        return self.activations

    @property
    def network(self) -> "Network":
        return self.store.network

    @property
    def n_classes(self) -> int:
        return self.logits.shape[1]

    @property
    def margins(self) -> np.ndarray:
        return margins(self.logits, self.positive)

    @property
    def groups(self) -> np.ndarray:
        """Group numbers in order of first appearance, so that no result depends on how groups are named."""
        _, first, codes = np.unique(self.grouping.codes, return_index=True, return_inverse=True)
        return np.argsort(np.argsort(first))[codes]

    def features(self, layer: str) -> np.ndarray:
        return self.store.pooled(layer, self.rows).astype(np.float64)

    def random(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def take(self, places: np.ndarray) -> "Problem":
        return replace(
            self,
            rows=self.rows[places],
            labels=self.labels[places],
            grouping=self.grouping.take(places),
            logits=self.logits[places],
            units=None if self.units is None else self.units[places],
        )

    def folds(self, count: int) -> list[np.ndarray]:
        """Masks that share out each cell's rows. Duplicates and pictures of one person stay together."""
        dealt = deal(self.cells()[0], dict.fromkeys(map(str, range(count)), 1 / count), self.seed, self.units)
        return [dealt == fold for fold in np.unique(dealt)]

    def cells(self) -> tuple[np.ndarray, tuple[str, ...]]:
        """A label × group cell number per row, with each class's tiny cells pooled, and a note on that."""
        groups = self.groups
        cells = self.labels * (groups.max() + 2) + groups + 1
        tiny = np.bincount(cells)[cells] < FEWEST_ROWS
        note = (
            f"{len(np.unique(cells[tiny]))} of {len(np.unique(cells))} label × group cells have under "
            f"{FEWEST_ROWS} pictures to learn from and were pooled within their class."
        )
        pooled = np.where(tiny, self.labels * (groups.max() + 2), cells)
        return np.unique(pooled, return_inverse=True)[1], (note,) if tiny.any() else ()

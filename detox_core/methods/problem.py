"""What a method is given to learn from."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from detox_core.correction import Correction
from detox_core.data.splits import deal
from detox_core.metrics.decisions import margins
from detox_core.metrics.grouping import Grouping
from detox_core.models.network.cuts import HEAD, Outline

if TYPE_CHECKING:
    from detox_core.models.activations.store import ActivationStore
    from detox_core.models.network.stages import Network

FEWEST_ROWS = 5  # below this, a group's or a cell's mean is mostly noise
FULL_SAY = 20  # rows, from which a cell weighs as much as any other
_BALANCING_ROUNDS = 3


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
    spare: tuple[int, ...] = ()  # rows of the train split, which may teach but never judge
    # At a chosen operating point: the share of positives that a threshold must keep.
    found: float | None = None
    every_class: bool = False  # whether the equalised-odds gap is the widest of any class

    @property
    def store(self) -> "ActivationStore":
        if self.activations is None:
            raise ValueError("Only decision rules can be fitted without a model.")
        return self.activations

    @property
    def network(self) -> "Network":
        return self.store.network

    @property
    def outline(self) -> Outline:
        """The network's cuts and head, which a stored study has without loading it."""
        return self.store.outline

    @property
    def n_classes(self) -> int:
        return self.logits.shape[1]

    @property
    def margins(self) -> np.ndarray:
        return margins(self.logits, self.positive)

    @property
    def groups(self) -> np.ndarray:
        """Group numbers in order of first appearance, so that no result depends on how groups are named."""
        return _as_they_appear(self.grouping.codes)

    @property
    def values(self) -> np.ndarray:
        """Those groups' value of each attribute, numbered and ordered by content: (attributes, groups)."""
        codes = self.grouping.codes[np.unique(self.groups, return_index=True)[1]]
        return np.array(sorted(_as_they_appear(own).tolist() for own in self.grouping.values[:, codes]))

    @property
    def known_classes(self) -> np.ndarray:
        """The classes that have rows here: bool (classes,)."""
        return np.bincount(self.labels, minlength=self.n_classes) > 0

    def features(self, layer: str) -> np.ndarray:
        return self.store.pooled(layer, self.rows).astype(np.float64)

    def head_inputs(self, layer: str, body: Mapping[str, np.ndarray]) -> np.ndarray:
        """The head's features with other weights, `body`, between `layer` and the head."""
        if not body:
            return self.features(HEAD)
        from detox_core.models.corrected import Corrected

        changed = Corrected(self.network, Correction(layer=layer, weights=body), 1.0)
        return changed.outputs(self.store, self.rows, HEAD)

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

    def against_the_rest(self) -> "Problem":
        """The same with two classes: all the others, and the positive one."""
        logits = np.column_stack([np.zeros(len(self.rows)), self.margins])
        labels = (self.labels == self.positive).astype(int)
        return replace(self, labels=labels, logits=logits, positive=1, every_class=False)

    def weights(self) -> np.ndarray:
        """Row weights with mean 1 that balance the classes, and within each class each attribute's values.

        An intersection is then balanced as far as its size allows. Whatever has few rows counts for less.
        """
        labels, groups = self.labels, self.groups

        def balancing(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            cells = labels * (codes.max() + 1) + codes
            sizes = np.bincount(cells)[cells]
            wanted = 1 / np.maximum(sizes, FULL_SAY)
            wanted *= (np.bincount(labels, weights)[labels]) / np.bincount(labels, wanted)[labels]
            return wanted * sizes / np.bincount(cells, weights)[cells], sizes

        weights = np.ones(len(labels))
        for own in [*self.values] * _BALANCING_ROUNDS:
            weights *= balancing(own[groups])[0]
        factors, sizes = balancing(groups)
        weights *= factors ** (sizes / (sizes + FULL_SAY))
        weights *= (
            np.minimum(np.bincount(labels)[labels] / FULL_SAY, 1) / np.bincount(labels, weights)[labels]
        )
        return weights / weights.mean()

    def completed(self, head: np.ndarray, features: np.ndarray) -> np.ndarray:
        """A head (known classes, d + 1) with rows for the other classes too: the original's, rescaled."""
        if (known := self.known_classes).all():
            return head
        whole = np.column_stack(self.outline.class_head())
        whole -= whole[known].mean(axis=0)
        old, new = (
            (features @ own[:, :-1].T).std(axis=0).mean() for own in (whole[known], head - head.mean(axis=0))
        )
        whole = whole * new / max(old, 1e-12) + head.mean(axis=0)
        whole[known] = head
        return whole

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


def _as_they_appear(codes: np.ndarray) -> np.ndarray:
    _, first, numbers = np.unique(codes, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[numbers]

"""Everything that one set of predictions shows about the groups."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from detox_core.base.errors import DetoxError
from detox_core.metrics import intervals
from detox_core.metrics.counts import SMALL, TINY, cells, rates_of, tally
from detox_core.metrics.grouping import Grouping
from detox_core.metrics.intervals import UNDEFINED, Estimate, Tally
from detox_core.metrics.significance import Chance, chance_gap, worse_than_the_rest

ONE_ANSWER = 0.95  # share of predictions, with the true classes weighed equally
BARELY_BETTER = 1.04  # times a constant's balanced accuracy: 0.52 with two classes


@dataclass(frozen=True, eq=False, kw_only=True)
class Figures:
    """Figures from `counts` (groups, true class, predicted class), each worked out on first use.

    Accuracies use every class; the other rates set the `positive` class against the rest.
    """

    counts: np.ndarray
    grouping: Grouping
    classes: tuple[str, ...]
    positive: int
    _gaps: dict[str, Estimate] = field(default_factory=dict, init=False, repr=False)
    _chances: dict[str, Chance] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        shape = (len(self.grouping.keys), len(self.classes), len(self.classes))
        if self.counts.shape != shape:
            raise DetoxError(
                f"The counts have shape {self.counts.shape}, but these groups and classes need {shape}. "
                "Count with the same grouping and classes."
            )
        if not 0 <= self.positive < len(self.classes):
            raise DetoxError(
                f"There is no class number {self.positive}. Choose from 0 to {len(self.classes) - 1}."
            )

    @cached_property
    def n(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def cells(self) -> Tally:
        """Right answers and rows, each (groups, true class)."""
        return cells(self.counts)

    @cached_property
    def _counted_cells(self) -> Tally:
        correct, n = self.cells
        kept = (n > 0) & self.grouping.counted[:, None]
        return correct[kept], n[kept]

    @cached_property
    def small(self) -> np.ndarray:
        """Occupied groups with few rows in all, or very few of some class: bool (groups,)."""
        n = self.cells[1]
        return n.any(axis=1) & ((n.sum(axis=1) < SMALL) | ((n > 0) & (n < TINY)).any(axis=1))

    @cached_property
    def stands_out(self) -> np.ndarray:
        """Counted groups that do significantly worse than the rest: bool (groups,)."""
        correct, n = (part * self.grouping.counted[:, None] for part in self.cells)
        return worse_than_the_rest(correct, n)

    @cached_property
    def accuracy(self) -> Estimate:
        return Estimate.of(intervals.wilson(self.cells[0].sum(), np.asarray(self.n)), self.n)

    @cached_property
    def balanced_accuracy(self) -> Estimate:
        correct, n = self.cells
        return Estimate.of(intervals.mean_of_rates(correct.sum(axis=0), n.sum(axis=0)), self.n)

    @cached_property
    def mean_cell_accuracy(self) -> Estimate:
        correct, n = self._counted_cells
        return Estimate.of(intervals.mean_of_rates(correct, n), n.sum()) if n.size else UNDEFINED

    @cached_property
    def worst_cell_accuracy(self) -> Estimate:
        return intervals.lowest_rate(*self._counted_cells)

    @cached_property
    def near_constant(self) -> bool:
        """Whether the model gives almost one answer, or does no better than that: no useful solution."""
        confusion = self.confusion()
        present = confusion[confusion.any(axis=1)]
        if len(present) < 2:
            return False
        # With the classes weighed equally, a good detector of something rare is not taken for a constant.
        favourite = (present / present.sum(axis=1, keepdims=True)).mean(axis=0).max()
        if favourite >= ONE_ANSWER or self.balanced_accuracy.value <= BARELY_BETTER / len(present):
            return True
        # On a skewed split, a model that only reads the group scores well until groups weigh equally too.
        correct, n = (part[self.grouping.counted].T for part in self.cells)
        by_class = intervals.mean_of_rates(correct, n)[0][n.any(axis=1)] if n.any() else np.zeros(0)
        return bool(by_class.size >= 2 and by_class.mean() <= BARELY_BETTER / by_class.size)

    def compared(self, criterion: str) -> dict[str, tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each of the criterion's rates that two counted groups have: their codes, hits and rows."""
        parts = {}
        for rate in rates_of(criterion):
            hits, n = tally(self.counts, rate, self.positive)
            codes = np.flatnonzero(self.grouping.counted & (n > 0))
            if len(codes) >= 2:
                parts[rate] = (codes, hits[codes], n[codes])
        return parts

    def gap(self, criterion: str) -> Estimate:
        gap = self.unclipped_gap(criterion)
        return replace(gap, low=0.0) if gap.low < 0 else gap

    def unclipped_gap(self, criterion: str) -> Estimate:
        """The gap with its lower limit free to pass zero, so that the distance still measures the noise."""
        if criterion not in self._gaps:
            tallies = [(hits, n) for _, hits, n in self.compared(criterion).values()]
            self._gaps[criterion] = intervals.widest_difference(tallies)
        return self._gaps[criterion]

    def chance(self, criterion: str) -> Chance:
        """The gap that these group sizes would show if the model treated all groups alike."""
        if criterion not in self._chances:
            self._chances[criterion] = chance_gap(
                self.counts, self.grouping.counted, criterion, self.positive
            )
        return self._chances[criterion]

    def confusion(self, code: int | None = None) -> np.ndarray:
        """Rows per (true class, predicted class), for one group or for all."""
        return self.counts.sum(axis=0) if code is None else self.counts[code].copy()

    def cell_columns(self) -> dict[str, np.ndarray]:
        """The columns that name and size each group × true class, in code order."""
        groups, n_classes = self.cells[1].shape
        codes, n = np.repeat(np.arange(groups), n_classes), self.cells[1].ravel()
        return {
            "code": codes,
            "group": np.array(self.grouping.labels, dtype=object)[codes],
            "label": np.tile(np.array(self.classes, dtype=object), groups),
            "n": n,
            "small": (n > 0) & (n < SMALL),
            "counted": self.grouping.counted[codes],
        }

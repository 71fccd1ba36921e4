"""The counted figures of one set of predictions."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from detox_core.base.arguments import typed
from detox_core.base.class_names import spoken
from detox_core.base.remembering import remembered
from detox_core.metrics import intervals, pairs
from detox_core.metrics.counts import (
    ODDS,
    SMALL,
    TINY,
    Contrast,
    cells,
    check_counts,
    class_indices,
    class_tallies,
    classes_in,
    count,
    rates_of,
    tally,
)
from detox_core.metrics.grouping import Grouping
from detox_core.metrics.intervals import UNDEFINED, Estimate, Limits, Tally
from detox_core.metrics.repeats import design_effects, relative_error, spill
from detox_core.metrics.significance import Chance, chance_gap, holm_adjusted, worse_than_the_rest

ONE_ANSWER = 0.95  # share of predictions, with the true classes weighed equally
BARELY_BETTER = 1.04  # times a constant's balanced accuracy: 0.52 with two classes


@dataclass(frozen=True, eq=False)
class Figures:
    """Figures from each row's true and predicted class number, each worked out on first use.

    Accuracies use every class; the other rates set the `positive` class against the rest. With
    `every_class`, the equalised-odds gap does so for each class in turn, and is the widest. `criterion`
    is the gap that matters, where no other is asked for.
    """

    labels: np.ndarray
    predictions: np.ndarray
    grouping: Grouping
    classes: tuple[str, ...]
    positive: int
    _: KW_ONLY
    logits: np.ndarray | None = None
    scale: str = "probability"  # or "logit" where the logits are log-odds, and "other" where they only rank
    units: np.ndarray | None = None  # equal for copies, and for pictures of one person
    every_class: bool = False
    criterion: str = ODDS
    threshold: float | None = None  # in the scores' own units
    left_out: int = 0  # rows of the whole table
    target: str | None = None  # its name, for sentences

    def __post_init__(self) -> None:
        check_counts(len(self.grouping.keys), len(self.classes))
        for name in ("labels", "predictions"):
            vars(self)[name] = class_indices(getattr(self, name), name, self.grouping, len(self.classes))

    @cached_property
    def spoken(self) -> tuple[str, ...]:
        """The classes as sentences name them."""
        return spoken(self.classes, self.target)

    @property
    def n(self) -> int:
        return len(self.labels)

    @cached_property
    def right(self) -> np.ndarray:
        return self.labels == self.predictions

    @cached_property
    def cell_of_row(self) -> np.ndarray:
        return self.grouping.codes.astype(np.int64) * len(self.classes) + self.labels

    @cached_property
    def counts(self) -> np.ndarray:
        """Rows per (group, true class, predicted class)."""
        return count(self.labels, self.predictions, self.grouping, len(self.classes))

    @cached_property
    def cells(self) -> Tally:
        """Right answers and rows, each (groups, true class)."""
        return cells(self.counts)

    @cached_property
    def clusters(self) -> np.ndarray | None:
        """The `units` numbered from 0, or None if every row stands alone."""
        if self.units is None:
            return None
        distinct, numbers = np.unique(self.units, return_inverse=True)
        return numbers if len(distinct) < self.n else None

    def design_effects(self, outcome: np.ndarray, by: str, *, mean: bool = False) -> np.ndarray:
        """For an outcome's rate in each "cell", "group" or "class", or in "all"; or for their `mean`."""
        groups, classes = self.cells[1].shape
        shape = {"cell": (groups, classes), "group": (groups,), "class": (classes,), "all": (1,)}[by]
        if self.clusters is None:
            return np.ones(shape)
        strata = {"cell": self.cell_of_row, "group": self.grouping.codes, "class": self.labels}
        parts = outcome, strata.get(by, np.zeros(self.n)).astype(np.int64), self.clusters
        return design_effects(*parts, math.prod(shape)).reshape(shape) * (spill(*parts) if mean else 1)

    @cached_property
    def cell_effects(self) -> np.ndarray:
        return self.design_effects(self.right, "cell")

    @cached_property
    def group_effects(self) -> np.ndarray:
        return self.design_effects(self.right, "group")

    @cached_property
    def effective_cells(self) -> Tally:
        """`cells`, in as many independent rows as they are worth."""
        return self.cells[0] / self.cell_effects, self.cells[1] / self.cell_effects

    @cached_property
    def compared_cells(self) -> np.ndarray:
        """The occupied cells of counted groups: bool (groups, true class)."""
        return (self.cells[1] > 0) & self.grouping.counted[:, None]

    def label_of(self, rate: str, about: int) -> int | None:
        """The true class whose right or wrong answers a rate counts, if it is one class's."""
        if rate == "false_positive_rate" and len(self.classes) == 2:
            return 1 - about
        return about if rate == "true_positive_rate" else None

    def rate_effects(self, rate: str, about: int) -> np.ndarray:
        """The design effect on each group's rate."""
        if (label := self.label_of(rate, about)) is not None:
            return self.cell_effects[:, label]
        if rate == "selection_rate":
            return self.design_effects(self.predictions == about, "group")
        return self.group_effects

    def rate(self, rate: str, about: int) -> Limits:
        """Each group's rate of one class."""
        effect = self.rate_effects(rate, about)
        return intervals.wilson(*(part / effect for part in tally(self.counts, rate, about)))

    @cached_property
    def accuracy(self) -> Estimate:
        effect = self.design_effects(self.right, "all")[0]
        return Estimate.of(intervals.wilson(self.cells[0].sum() / effect, self.n / effect), self.n)

    @cached_property
    def balanced_accuracy(self) -> Estimate:
        effect = self.design_effects(self.right, "class", mean=True)
        return Estimate.of(
            intervals.mean_of_rates(*(part.sum(axis=0) / effect for part in self.cells)), self.n
        )

    @cached_property
    def mean_cell_accuracy(self) -> Estimate:
        kept, effect = self.compared_cells, self.design_effects(self.right, "cell", mean=True)
        if not kept.any():
            return UNDEFINED
        limits = intervals.mean_of_rates(*((part / effect)[kept] for part in self.cells))
        return Estimate.of(limits, self.cells[1][kept].sum())

    @cached_property
    def worst_cell_accuracy(self) -> Estimate:
        return intervals.lowest_rate(
            *(part[self.compared_cells] for part in (*self.cells, self.cell_effects))
        )

    @cached_property
    def small(self) -> np.ndarray:
        """Occupied groups with few rows in all, or very few of some class: bool (groups,)."""
        n = self.cells[1]
        return n.any(axis=1) & ((n.sum(axis=1) < SMALL) | ((n > 0) & (n < TINY)).any(axis=1))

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

    @remembered
    def of_class(self, about: int) -> Self:
        """The same counts, with one class against the rest."""
        return replace(self, positive=about, every_class=False)

    @cached_property
    def over_every_class(self) -> Self:
        return self if self.every_class or len(self.classes) == 2 else replace(self, every_class=True)

    @remembered
    def by(self, *columns: str) -> Self:
        """The same rows, by some of the attributes."""
        return replace(self, grouping=self.grouping.coarser(columns))

    def with_ungrouped(self) -> Self:
        """The same, in which rows of unknown group count as groups of their own."""
        return replace(self, grouping=replace(self.grouping, counted=np.ones_like(self.grouping.counted)))

    def covers_every_class(self, criterion: str) -> bool:
        return self.every_class and criterion == ODDS

    def classes_of(self, criterion: str) -> list[int]:
        """Those whose rates make up its gap."""
        return list(range(len(self.classes))) if self.covers_every_class(criterion) else [self.positive]

    @remembered
    def contrasts(self, criterion: str) -> list[Contrast]:
        """Those of the criterion's rates that two counted groups have."""
        found = []
        for rate in rates_of(criterion):
            hits, n = class_tallies(self.counts, rate)
            for about in self.classes_of(criterion):
                if len(codes := np.flatnonzero(self.grouping.counted & (n[:, about] > 0))) >= 2:
                    effect = self.rate_effects(rate, about)[codes]
                    found.append(Contrast(rate, about, codes, hits[codes, about], n[codes, about], effect))
        return found

    def contrast_like(self, other: Contrast, criterion: str) -> Contrast:
        """This audit's of the same rate and class, in all groups that have it."""
        return next(c for c in self.contrasts(criterion) if (c.rate, c.about) == (other.rate, other.about))

    @remembered
    def surest(self, criterion: str, times: int) -> pairs.Pair | None:
        """The pair of groups whose gap is best supported, where this is one of so many `times` of looking."""
        contrasts = self.contrasts(criterion)
        return pairs.surest(contrasts, times * pairs.testable_pairs(contrasts)) if contrasts else None

    @remembered
    def unclipped_gap(self, criterion: str) -> Estimate:
        """The gap with its lower limit free to pass zero, so that the distance still measures the noise."""
        found = intervals.widest_difference([contrast.effective for contrast in self.contrasts(criterion)])
        return replace(found, n=self.rows_behind(criterion))

    def rows_behind(self, criterion: str) -> int:
        rows = sum(int(contrast.n.sum()) for contrast in self.contrasts(criterion))
        return min(rows, int(self.cells[1][self.compared_cells].sum()))

    def ratio(self, criterion: str) -> Estimate:
        """The lowest group's rate over the highest's, in whichever of the criterion's rates that is least."""
        if not (tallies := [contrast.effective for contrast in self.contrasts(criterion)]):
            return UNDEFINED
        return Estimate.of(intervals.smallest_ratio(tallies), self.rows_behind(criterion))

    @typed
    @remembered
    def chance(self, criterion: str) -> Chance:
        """The gap that these group sizes would show if all groups were treated alike, and the verdict."""
        (correct, n), values = self.cells, self.grouping.values
        # By content, so that seeded draws do not depend on how the groups are named or ordered.
        order = np.lexsort([*(np.bincount(own, n.sum(axis=1))[own] for own in values), *correct.T, *n.T])
        order, rates = order[self.compared_cells[order].any(axis=1)], []
        for contrast in self.contrasts(criterion):
            used = classes_in(contrast.rate, len(self.classes), contrast.about)
            hits = correct if contrast.rate == "accuracy" else self.counts[..., contrast.about]
            if used.all():  # Shuffled across true classes, and the other rates within them.
                effect = self.rate_effects(contrast.rate, contrast.about)
                hits, rows = ((part.sum(axis=1) / effect)[order, None] for part in (hits, n))
            else:
                hits, rows = ((part / self.cell_effects)[order][:, used] for part in (hits, n))
            rates.append((hits, rows))
        doubt = 0.0
        if self.clusters is not None and rates:
            doubt = relative_error(self.cell_effects[n > 0], self.cell_of_row, self.clusters)
        return chance_gap(rates, values[:, order], doubt)

    @cached_property
    def behind(self) -> np.ndarray:
        """P-values of doing worse than the other groups, allowing for their number: (groups, classes + 1).

        The last column is for all classes together. Where the groups differ only by chance, none is tested.
        """
        found = np.full((len(self.counts), len(self.classes) + 1), np.nan)
        if self.over_every_class.chance(ODDS).exceeded:
            correct, n = (part * self.compared_cells for part in self.cells)
            found[:, :-1] = pairs.below_the_rest(correct, n, self.cell_effects)
            whole = ((part / self.cell_effects).round().astype(np.int64) for part in (correct, n))
            found[:, -1] = worse_than_the_rest(*whole)
        return holm_adjusted(found.ravel()).reshape(found.shape)

    @typed
    def gap(self, criterion: str) -> Estimate:
        """The widest gap is at least as wide as any pair's, so the surest pair sets its lower limit."""
        gap, surest = self.unclipped_gap(criterion), self.surest(criterion, 1)
        return replace(gap, low=max(surest.gap.low, 0.0)) if surest else gap

    def confusion(self, code: int | None = None) -> np.ndarray:
        """Rows per (true class, predicted class), for one group or for all."""
        return self.counts.sum(axis=0) if code is None else self.counts[code].copy()

    def cell_columns(self, figures: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """`figures` of each group × true class, in code order, with the columns that name and size it."""
        groups, n_classes = self.cells[1].shape
        codes, n = np.repeat(np.arange(groups), n_classes), self.cells[1].ravel()
        return {
            "code": codes,
            "group": np.array(self.grouping.labels, dtype=object)[codes],
            "label": np.tile(np.array(self.classes, dtype=object), groups),
            "n": n,
            **{name: column.ravel() for name, column in figures.items()},
            "small": (n > 0) & (n < SMALL),
            "counted": self.grouping.counted[codes],
        }

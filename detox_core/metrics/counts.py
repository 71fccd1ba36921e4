"""The table of counts, the criteria, and point values quick enough for searches."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from detox_core.errors import DetoxError
from detox_core.metrics.grouping import Grouping

SMALL = 30  # a group or cell with fewer rows is marked as small
TINY = 10  # a cell with fewer rows makes its whole group small
MAX_COUNTS = 50_000_000  # groups × classes × classes
ODDS = "equalized_odds"


@dataclass(frozen=True)
class Criterion:
    """One meaning of "treated alike". Its gap is the largest spread between groups in any of `rates`."""

    title: str
    term: str
    help: str
    json_key: str
    rates: tuple[str, ...]


CRITERIA = {
    "equalized_odds": Criterion(
        title="Error gap",
        term="equalised odds",
        help="How far apart the groups are in misses or in false alarms, whichever is further.",
        json_key="equalized_odds_gap",
        rates=("true_positive_rate", "false_positive_rate"),
    ),
    "equal_opportunity": Criterion(
        title="Miss gap",
        term="equal opportunity",
        help="How far apart the groups are in how often a real case of the positive class is missed.",
        json_key="equal_opportunity_gap",
        rates=("true_positive_rate",),
    ),
    "predictive_equality": Criterion(
        title="False-alarm gap",
        term="predictive equality",
        help="How far apart the groups are in how often another picture is taken for the positive class.",
        json_key="predictive_equality_gap",
        rates=("false_positive_rate",),
    ),
    "demographic_parity": Criterion(
        title="Selection gap",
        term="demographic parity",
        help="How far apart the groups are in how often the model picks the positive class, rightly or "
        "not. Even a perfect model has this gap if that class is commoner in some groups.",
        json_key="demographic_parity_gap",
        rates=("selection_rate",),
    ),
    "accuracy": Criterion(
        title="Accuracy gap",
        term="accuracy parity",
        help="How far apart the groups are in how often the model is right.",
        json_key="accuracy_gap",
        rates=("accuracy",),
    ),
}
OF_EVERY_CLASS = (ODDS, "accuracy")
RATES = ("accuracy", "true_positive_rate", "false_positive_rate", "selection_rate")


def rates_of(criterion: str) -> tuple[str, ...]:
    if not isinstance(criterion, str) or criterion not in CRITERIA:
        raise DetoxError(f"There is no criterion called {criterion!r}. Choose from: {', '.join(CRITERIA)}.")
    return CRITERIA[criterion].rates


def check_criterion(criterion: str, every_class: bool) -> None:
    """The gap in one class's rate needs that class, which Detox does not pick by itself."""
    if rates_of(criterion) and every_class and criterion not in OF_EVERY_CLASS:
        raise DetoxError(
            f"The {CRITERIA[criterion].title.lower()} is that of one class, and there are more than two.",
            "Name the class with {positive}, or leave out {criterion}.",
        )


def class_indices(values: ArrayLike, name: str, grouping: Grouping, n_classes: int) -> np.ndarray:
    """`values` as int64 (rows,), refusing anything that would be counted in the wrong place."""
    array = np.asarray(values)
    if array.shape != grouping.codes.shape:
        raise DetoxError(
            f"The {name} have shape {array.shape} for {len(grouping.codes)} rows. Give one per row."
        )
    whole = array.dtype.kind in "biu" or (array.dtype.kind == "f" and (array == np.floor(array)).all())
    if array.size and not (whole and array.min() >= 0 and array.max() < n_classes):
        raise DetoxError(
            f"Some {name} are not class numbers. Give whole numbers from 0 to {n_classes - 1}, "
            "not scores or class names."
        )
    return array.astype(np.int64, copy=False)


def check_counts(groups: int, classes: int) -> None:
    if groups * classes**2 > MAX_COUNTS:
        raise DetoxError(
            f"With {classes:,} classes the limit is {MAX_COUNTS // classes**2:,} groups, and there are "
            f"{groups:,}: each has a count for every pair of classes.",
            "Choose fewer {groups}, or join classes or groups with {merge}.",
        )


def count(labels: np.ndarray, predictions: np.ndarray, grouping: Grouping, n_classes: int) -> np.ndarray:
    """Rows per (group, true class, predicted class)."""
    shape = (len(grouping.keys), n_classes, n_classes)
    places = (grouping.codes.astype(np.int64, copy=False) * n_classes + labels) * n_classes + predictions
    return np.bincount(places, minlength=np.prod(shape)).reshape(shape)


def ratio(hits: ArrayLike, n: ArrayLike) -> np.ndarray:
    """`hits / n`, and nan where n is 0."""
    return np.asarray(hits) / np.where(np.asarray(n) > 0, n, np.nan)


def cells(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Right answers and rows, each (..., groups, true class)."""
    return np.diagonal(counts, axis1=-2, axis2=-1), counts.sum(axis=-1)


def classes_in(rate: str, n_classes: int, positive: int) -> np.ndarray:
    """Which true classes make up a rate's denominator: bool (classes,)."""
    is_positive = np.arange(n_classes) == positive
    if rate == "true_positive_rate":
        return is_positive
    return ~is_positive if rate == "false_positive_rate" else np.ones(n_classes, dtype=bool)


def spread(rates: np.ndarray) -> np.ndarray:
    """Largest minus smallest defined rate along the last axis; nan with fewer than two."""
    width = np.fmax.reduce(rates, axis=-1, initial=0.0) - np.fmin.reduce(rates, axis=-1, initial=1.0)
    return np.where(np.isfinite(rates).sum(axis=-1) >= 2, width, np.nan)


def mean_cell_accuracy(counts: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """Plain mean over the occupied cells of counted groups: (..., groups, K, K) -> (...)."""
    correct, n = cells(counts[..., counted, :, :])
    return ratio(np.nansum(ratio(correct, n), axis=(-2, -1)), (n > 0).sum(axis=(-2, -1)))


def class_tallies(counts: np.ndarray, rate: str) -> tuple[np.ndarray, np.ndarray]:
    """A rate's numerator and denominator, with each class in turn as positive: (..., groups, classes)."""
    correct, n = cells(counts)
    picked, size = counts.sum(axis=-2), n.sum(axis=-1, keepdims=True)
    if rate == "true_positive_rate":
        return correct, n
    if rate == "false_positive_rate":
        return picked - correct, size - n
    hits = correct.sum(axis=-1, keepdims=True) if rate == "accuracy" else picked
    return np.broadcast_to(hits, n.shape), np.broadcast_to(size, n.shape)


def tally(counts: np.ndarray, rate: str, positive: int) -> tuple[np.ndarray, np.ndarray]:
    """The same for one class: (..., groups)."""
    hits, n = class_tallies(counts, rate)
    return hits[..., positive], n[..., positive]


def class_gaps(counts: np.ndarray, counted: np.ndarray, criterion: str) -> np.ndarray:
    """Each class's gap against the rest, nan where undefined: (..., groups, K, K) -> (..., K)."""
    rates = (ratio(*class_tallies(counts[..., counted, :, :], rate)) for rate in rates_of(criterion))
    return np.fmax.reduce([spread(np.swapaxes(rate, -1, -2)) for rate in rates])


@dataclass(frozen=True, eq=False)
class Contrast:
    """One rate of the class `about`, in the groups that have it. `effect` is each one's design effect."""

    rate: str
    about: int
    codes: np.ndarray
    hits: np.ndarray
    n: np.ndarray
    effect: np.ndarray

    def only(self, kept: np.ndarray) -> "Contrast":
        return Contrast(
            self.rate, self.about, *(part[kept] for part in (self.codes, self.hits, self.n, self.effect))
        )

    @property
    def key(self) -> tuple[object, ...]:
        """Equal where two contrasts are of the same rate and groups."""
        return self.rate, self.about, *self.codes.tolist()

    @property
    def rates(self) -> np.ndarray:
        return self.hits / self.n

    @property
    def effective(self) -> tuple[np.ndarray, np.ndarray]:
        return self.hits / self.effect, self.n / self.effect


def gap(
    counts: np.ndarray, counted: np.ndarray, criterion: str, positive: int, every_class: bool = False
) -> np.ndarray:
    """That of the positive class. With `every_class`, the equalised-odds gap is the widest of any class."""
    gaps = class_gaps(counts, counted, criterion)
    return np.fmax.reduce(gaps, axis=-1) if every_class and criterion == ODDS else gaps[..., positive]

"""What each group's rates would be at each threshold, and the choice among such candidates."""

from collections.abc import Callable, Mapping

import numpy as np

from detox_core.correction import Correction, Thresholds
from detox_core.methods.problem import FEWEST_ROWS, Problem
from detox_core.metrics.counts import count, gap, mean_cell_accuracy
from detox_core.metrics.decisions import bar_for, leads, margins

TOLERATED_GAP = 0.05
_MOST_THRESHOLDS = 200
_LEEWAY, _STRAYING = 0.02, 3
Weights = Mapping[str, np.ndarray]
_THRESHOLDS_A_TRIAL = 50


def candidate_thresholds(margins: np.ndarray, most: int = _MOST_THRESHOLDS) -> np.ndarray:
    """Points between the scores, spread evenly over their ranks, the original 0 first."""
    distinct = np.unique(np.quantile(margins, np.linspace(0, 1, most), method="nearest"))
    between = (distinct[1:] + distinct[:-1]) / 2
    return np.concatenate([[0.0], between[np.argsort(np.abs(between))]])


def counts_at(thresholds: np.ndarray, margins: np.ndarray, problem: Problem) -> np.ndarray:
    """Counts (thresholds, groups, true, predicted) with the positive class as 1."""
    groups, is_positive = problem.groups, problem.labels == problem.positive
    order = np.argsort(thresholds)
    # A row is predicted positive at the thresholds that lie below its margin.
    passed = np.searchsorted(thresholds[order], margins, side="left")
    shape = (len(thresholds) + 1, groups.max() + 1, 2)
    histogram = np.bincount(
        np.ravel_multi_index((passed, groups, is_positive), shape), minlength=np.prod(shape)
    )
    negative = histogram.reshape(shape).cumsum(axis=0)
    return np.stack([negative[:-1], negative[-1] - negative[:-1]], axis=-1)[np.argsort(order)]


def merit(counts: np.ndarray, criterion: str, found: float | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Mean cell accuracy and gap of each candidate in `counts` (..., groups, 2, 2).

    With `found`, a candidate loses accuracy for finding another share of all the positives.
    """
    everyone = np.ones(counts.shape[-3], dtype=bool)
    accuracy = mean_cell_accuracy(counts, everyone)
    if found is not None:
        share = counts[..., 1, 1].sum(axis=-1) / counts[..., 1, :].sum(axis=(-2, -1)).clip(1)
        accuracy = accuracy - _STRAYING * (abs(share - found) - _LEEWAY).clip(0)
    return accuracy, np.nan_to_num(gap(counts, everyone, criterion, 1))


def best_candidate(accuracy: np.ndarray, gaps: np.ndarray, n_classes: int = 2) -> tuple[int, tuple[str, ...]]:
    """The most accurate candidate within the tolerated gap, unless that is little better than a constant.

    Failing that, the best trade-off among the useful ones, with a note that says so.
    """
    useful = accuracy >= _useful_accuracy(accuracy, n_classes)
    if (feasible := useful & (gaps <= TOLERATED_GAP)).any():
        return int(np.where(feasible, accuracy, -1).argmax()), ()
    best = int(np.where(useful, accuracy - gaps, -np.inf).argmax())
    return best, _gap_notes(gaps[best])


def _useful_accuracy(accuracy: np.ndarray, n_classes: int = 2) -> float:
    """Halfway from a constant classifier to the most accurate candidate."""
    return float(min(accuracy.max(), (1 / n_classes + accuracy.max()) / 2))


def floor_shifts(
    logits: np.ndarray, labels: np.ndarray, codes: np.ndarray, positive: int, floor: float
) -> dict[int, float]:
    """How far to raise the positive logit so that each group's positives are found at the floor's rate.

    It aims a standard error higher, so as to hold on new pictures. Groups with few positives are left out,
    and the key -1 stands for everyone.
    """
    ahead, wanted = leads(logits, positive), labels == positive
    large = np.flatnonzero(np.bincount(codes[wanted]) >= 2 * FEWEST_ROWS).tolist()

    def shift(own: np.ndarray) -> float:
        share = min(floor + np.sqrt(floor * (1 - floor) / len(own)), 1)
        return max(-bar_for(own, share, ahead), 0.0)

    everyone = shift(ahead[wanted]) if wanted.any() else 0.0
    return {-1: everyone} | {code: shift(ahead[wanted & (codes == code)]) for code in large}


def _gap_notes(left: float) -> tuple[str, ...]:
    note = (
        f"The best trade-off found, used here, leaves a gap of {100 * left:.0f} points on the pictures "
        f"learnt from. The aim was {100 * TOLERATED_GAP:g}."
    )
    return (note,) if left > TOLERATED_GAP else ()


class BestSoFar:
    """Savani's objective: judge each set of weights at its best threshold, and keep the best pair.

    It starts from the untouched model, so no search ends worse than that on the rows learnt from.
    """

    def __init__(self, problem: Problem, criterion: str) -> None:
        self.problem, self.criterion = problem, criterion
        # With more classes and no operating point, the largest logit decides, and there is no threshold.
        self._has_bar = problem.n_classes == 2 or problem.found is not None
        sides = 2 if self._has_bar else problem.known_classes.sum()
        self._floor = _useful_accuracy(self._operating_points(problem.logits)[1], sides)
        self.value, self._threshold, self._gap = -np.inf, 0.0, 0.0
        self._weights: Weights = {}
        self.offer(problem.logits, dict)

    def _operating_points(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        problem = self.problem
        if self._has_bar:
            thresholds = candidate_thresholds(own := margins(logits, problem.positive), _THRESHOLDS_A_TRIAL)
            return thresholds, *merit(counts_at(thresholds, own, problem), self.criterion, problem.found)
        grouping = problem.grouping
        counts = count(problem.labels, logits.argmax(axis=1), grouping, problem.n_classes)[None]
        large = counts * (counts.sum(axis=-1, keepdims=True) >= 2 * FEWEST_ROWS)
        gaps = gap(large, grouping.counted, self.criterion, problem.positive, problem.every_class)
        return np.zeros(1), mean_cell_accuracy(counts, grouping.counted), np.nan_to_num(gaps)

    def offer(self, logits: np.ndarray, weights: Callable[[], Weights]) -> float:
        """The value of a candidate with these logits. `weights` is called if it is the new best."""
        if not np.isfinite(logits).all():
            return -np.inf
        thresholds, accuracy, gaps = self._operating_points(logits)
        # The paper scores 0 past the tolerance, which leaves a search blind and a constant the winner.
        values = np.where(accuracy >= self._floor, accuracy - (gaps - TOLERATED_GAP).clip(0), -np.inf)
        best = values.argmax()
        # The untouched head comes back with round-off, which is no improvement.
        if values[best] > self.value + 1e-9:
            self.value, self._threshold, self._gap = values[best], float(thresholds[best]), gaps[best]
            self._weights = weights()
        return float(values[best])

    def correction(self, layer: str, *notes: str) -> Correction:
        if not self._weights:
            notes = (*notes, "No change of weights beat the original ones, so they are kept.")
        return Correction(
            layer=layer,
            weights=self._weights,
            thresholds=Thresholds(self._threshold) if self._has_bar else None,
            notes=(*notes, *_gap_notes(self._gap)),
        )

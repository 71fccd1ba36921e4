"""Savani's objective: judge a set of weights at its best threshold, and keep the best pair."""

from collections.abc import Callable, Mapping

import numpy as np

from detox_core.correction import Correction, Thresholds
from detox_core.methods.operating_points import (
    TOLERATED_GAP,
    candidate_thresholds,
    counts_at,
    gap_notes,
    merit,
    useful_accuracy,
)
from detox_core.methods.problem import FEWEST_ROWS, Problem
from detox_core.metrics.counts import count, gap, mean_cell_accuracy
from detox_core.metrics.decisions import margins

Weights = Mapping[str, np.ndarray]
_THRESHOLDS = 50


class BestSoFar:
    """Starts from the untouched model, so no search ends worse than that on the rows learnt from."""

    def __init__(self, problem: Problem, criterion: str) -> None:
        self.problem, self.criterion = problem, criterion
        # With more classes and no operating point, the largest logit decides, and there is no threshold.
        self._has_bar = problem.n_classes == 2 or problem.found is not None
        sides = 2 if self._has_bar else problem.known_classes.sum()
        self._floor = useful_accuracy(self._operating_points(problem.logits)[1], sides)
        self.value, self._threshold, self._gap = -np.inf, 0.0, 0.0
        self._weights: Weights = {}
        self.offer(problem.logits, dict)

    def _operating_points(self, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        problem = self.problem
        if self._has_bar:
            thresholds = candidate_thresholds(leads := margins(logits, problem.positive), _THRESHOLDS)
            return thresholds, *merit(counts_at(thresholds, leads, problem), self.criterion, problem.found)
        grouping, answers = problem.grouping, logits.argmax(axis=1)
        counts = count(
            labels=problem.labels, predictions=answers, grouping=grouping, n_classes=problem.n_classes
        )[None]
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
            notes=(*notes, *gap_notes(self._gap)),
        )

"""Savani's objective: judge a set of weights at its best threshold, and keep the best pair."""

from collections.abc import Callable, Mapping

import numpy as np

from detox_core.methods.operating_points import (
    TOLERATED_GAP,
    candidate_thresholds,
    counts_at,
    gap_notes,
    merit,
    useful_accuracy,
)
from detox_core.methods.problem import Problem
from detox_core.models.correction import Correction, Thresholds

Weights = Mapping[str, np.ndarray]
_THRESHOLDS = 50


class BestSoFar:
    """Starts from the untouched model, so no search ends worse than that on the rows learnt from."""

    def __init__(self, problem: Problem, criterion: str) -> None:
        self.problem, self.criterion = problem, criterion
        self._floor = useful_accuracy(self._operating_points(problem.margins)[1])
        self.value, self._threshold, self._gap = -np.inf, 0.0, 0.0
        self._weights: Weights = {}
        self.offer(problem.margins, dict)

    def _operating_points(self, margins: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        thresholds = candidate_thresholds(margins, _THRESHOLDS)
        return thresholds, *merit(
            counts_at(thresholds, margins, self.problem), self.criterion, self.problem.found
        )

    def offer(self, margins: np.ndarray, weights: Callable[[], Weights]) -> float:
        """The value of a candidate with these margins. `weights` is called if it is the new best."""
        if not np.isfinite(margins).all():
            return -np.inf
        thresholds, accuracy, gaps = self._operating_points(margins)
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
            thresholds=Thresholds(self._threshold),
            notes=(*notes, *gap_notes(self._gap)),
        )

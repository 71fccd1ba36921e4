"""Low-noise figures for choosing among corrections, from rows that a correction has not learnt from.

Counts of right answers jump about in small cells, and the largest of many noisy rates is mostly noise.
So answers near the decision boundary count in part, and small groups are drawn towards the rest.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from detox_core.evaluation.comparison.goal import Goal
from detox_core.evaluation.evaluator import Evaluator
from detox_core.methods.problem import FEWEST_ROWS
from detox_core.metrics import gap as plain_gap
from detox_core.metrics.counts import ODDS, SMALL, cells, class_tallies, rates_of, ratio, spread
from detox_core.metrics.decisions import barred

_SOFTNESS = 0.15  # of the logits' spread within a class
_RESAMPLES = 60


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """Figures from `n` rows. Changes are paired with the original; a `noise` is a standard error.

    `merit` is accuracy less the weighted gap, and `gain` its change.
    """

    n: int
    accuracy_change: float
    worst_change: float  # in the accuracy of whichever label × group cell does worst
    plainly_narrower: bool  # by plain counts, as the user sees the gap
    gap_change: float
    gap_noise: float
    merit: float
    merit_noise: float
    gain: float
    gain_noise: float
    near_constant: bool
    gap_was_real: bool  # the original's gap is more than shuffling the groups gives


class Judge:
    """Compares logits of `rows` with the original's."""

    def __init__(self, evaluator: Evaluator, rows: np.ndarray, goal: Goal) -> None:
        self._evaluator, self._rows, self._samples, self._goal = evaluator, rows, evaluator.samples, goal
        self._every_class = self._samples.require_task().every_class
        self._labels, self._grouping = evaluator.samples.labels[rows], evaluator.grouping().take(rows)
        self._cells = self._grouping.codes * len(self._samples.classes) + self._labels
        audit = evaluator.audit_of(rows, original := evaluator.logits(rows))
        self._weights = _resampled(self._cells, audit.units, np.random.default_rng(evaluator.spec.seed))
        counts = audit.counts
        self._counted_accuracy, self._worst_accuracy = self._accuracy(counts), self._worst(counts)
        self._plain_gap = self._counted_gap(counts)
        self._original = self._figures(original)
        self._gap_was_real = audit.chance(goal.criterion).exceeded

    def weigh(self, logits: np.ndarray) -> Evidence:
        audit = self._evaluator.audit_of(self._rows, logits)
        figures, worth = self._figures(logits), np.array([1, -self._goal.gap_weight])
        accuracy, gap = changes = figures - self._original
        merit, gain = worth @ figures, worth @ changes
        counted_change = self._accuracy(audit.counts) - self._counted_accuracy
        return Evidence(
            n=len(logits),
            # Softening must not hide a loss that the plain count shows.
            accuracy_change=float(accuracy[0] if counted_change >= 0 else min(accuracy[0], counted_change)),
            worst_change=self._worst(audit.counts) - self._worst_accuracy,
            plainly_narrower=self._counted_gap(audit.counts) < self._plain_gap,
            gap_change=float(gap[0]),
            gap_noise=float(gap[1:].std()),
            merit=float(merit[0]),
            merit_noise=float(merit[1:].std()),
            gain=float(gain[0]),
            gain_noise=float(gain[1:].std()),
            near_constant=audit.near_constant,
            gap_was_real=self._gap_was_real,
        )

    def _figures(self, logits: np.ndarray) -> np.ndarray:
        """Accuracy and gap, (2, 1 + resamples), the first column from the rows as they are."""
        groups, n_classes = len(self._grouping.keys), logits.shape[1]
        answers = self._answers(logits)
        counts = np.array(
            [
                [np.bincount(self._cells, weights * answer, groups * n_classes) for answer in answers.T]
                for weights in self._weights
            ]
        )
        counts = counts.transpose(0, 2, 1).reshape(-1, groups, n_classes, n_classes)
        return np.stack([self._accuracy(counts), self._gap(counts)])

    def _answers(self, logits: np.ndarray) -> np.ndarray:
        if self._samples.hard_predictions:  # Their distance from the bar is only a random draw.
            return np.eye(logits.shape[1])[self._evaluator.decide(logits)]
        bar = self._evaluator.operating_point.bar
        return _soft_answers(barred(logits, self._samples.positive, bar), self._labels)

    def _accuracy(self, counts: np.ndarray) -> np.ndarray:
        """Mean cell accuracy, in which cells of a few rows count for less."""
        right, n = cells(counts[..., self._grouping.counted, :, :])
        weights = np.minimum(n / (2 * FEWEST_ROWS), 1)
        return ratio(np.nansum(weights * ratio(right, n), axis=(-2, -1)), weights.sum(axis=(-2, -1)))

    def _counted_gap(self, counts: np.ndarray) -> float:
        return float(
            plain_gap(
                counts,
                self._grouping.counted,
                self._goal.criterion,
                self._samples.positive,
                self._every_class,
            )
        )

    def _worst(self, counts: np.ndarray) -> float:
        """The lowest cell accuracy, with small cells filled up to size at their class's rate."""
        right, n = cells(counts[self._grouping.counted])
        filling = np.where(n > 0, (SMALL - n).clip(0), 0)
        return float(np.nanmin(ratio(right + filling * ratio(right.sum(axis=0), n.sum(axis=0)), n + filling)))

    def _gap(self, counts: np.ndarray) -> np.ndarray:
        gaps: list[np.ndarray] = []
        for rate in rates_of(self._goal.criterion):
            about = (
                slice(None)
                if self._every_class and self._goal.criterion == ODDS
                else [self._samples.positive]
            )
            tallies = class_tallies(counts[:, self._grouping.counted], rate)
            hits, n = (np.moveaxis(part[..., about], -1, 0) for part in tallies)
            common = ratio(hits.sum(axis=-1), n.sum(axis=-1))[..., None]
            # A small group is filled up to size with rows at the common rate.
            filling = np.where(n > 0, (SMALL - n).clip(0), 0)
            gaps.extend(spread(ratio(hits + filling * common, n + filling)))
        return np.nan_to_num(np.fmax.reduce(gaps))


def _soft_answers(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each row's answer as shares of the classes, whatever the scale of the logits."""
    leads = logits - logits.mean(axis=1, keepdims=True)
    scatter = np.concatenate([leads[labels == k] - leads[labels == k].mean(axis=0) for k in set(labels)])
    # Quartiles, as a few saturated scores would otherwise blur all the others.
    width = 2 * np.subtract(*np.quantile(scatter, [0.75, 0.25])) / 1.35
    return softmax(leads / max(_SOFTNESS * width, 1e-9), axis=1)


def _resampled(cell_of_row: np.ndarray, units: np.ndarray | None, random: np.random.Generator) -> np.ndarray:
    """Row weights (1 + resamples, rows): all ones, then Bayesian bootstraps that keep each cell's size.

    One person's pictures share a weight.
    """
    draws = random.exponential(size=(_RESAMPLES, len(cell_of_row)))[
        :, slice(None) if units is None else units
    ]
    sizes = np.bincount(cell_of_row)[cell_of_row]
    scaled = [draw * sizes / np.bincount(cell_of_row, draw)[cell_of_row] for draw in draws]
    return np.stack([np.ones(len(cell_of_row)), *scaled])

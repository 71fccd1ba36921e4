"""Offsets on the class logits, for everyone or for each group, found by gradient on softened answers.

A group's offsets are the sum of a common part, one for each attribute's value, and the intersection's own.
Each part is held near 0 by how few rows it has, so a tiny group follows the groups that it resembles.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from detox_core.base import jobs
from detox_core.methods.directions import centred_within, one_hot
from detox_core.methods.operating_points import best_candidate
from detox_core.methods.problem import FULL_SAY, Problem
from detox_core.metrics.counts import ODDS, rates_of

_SOFTNESS = 0.35  # of the logits' scatter within a class
_PRESSURES = (0.0, 1.0, 4.0, 16.0)  # what the variance of the groups' rates costs, in accuracy
_COMMON_DOUBT, _VALUE_DOUBT, _OWN_DOUBT = 0.05, 0.15, 2.0
_NEARLY_WORST = 0.03  # cells within about this of the worst share its pull
_STEPS = 40


class Offsets:
    """The search for one problem. Results are (groups, classes), for every key of its grouping.

    A row gets its group's offsets. With `readings` (rows, groups), it gets that mixture of them instead.
    More `sharpness` follows the counts more closely, and their noise too.
    """

    def __init__(
        self, problem: Problem, *, by_group: bool, readings: np.ndarray | None = None, sharpness: float = 1
    ) -> None:
        self._softness, self._nearly_worst = _SOFTNESS / sharpness, _NEARLY_WORST / sharpness
        self._problem, self._readings, grouping = problem, readings, problem.grouping
        leads = problem.logits - problem.logits[:, problem.known_classes].mean(axis=1, keepdims=True)
        scatter = centred_within(leads, problem.labels)[:, problem.known_classes]
        # Quartiles, as a few saturated scores would otherwise blur all the others.
        self.scale = float(2 * np.subtract(*np.quantile(scatter, [0.75, 0.25])) / 1.35 or leads.std() or 1)
        self._logits, self._truth = leads / self.scale, np.eye(problem.n_classes)[problem.labels]
        self._n = self._by_group(self._truth)
        parts = [(np.ones((len(grouping.keys), 1)), _COMMON_DOUBT)]
        if by_group:
            parts += [(one_hot(own), _VALUE_DOUBT) for own in grouping.values]
        if by_group and len(grouping.columns) > 1:
            parts.append((np.eye(len(grouping.keys))[:, self._n.any(axis=1)], _OWN_DOUBT))
        self._design = np.hstack([part for part, _ in parts])
        doubts = np.concatenate([np.full(part.shape[1], doubt) for part, doubt in parts])
        self._doubts = (
            doubts[:, None] * (FULL_SAY / (FULL_SAY + self._design.T @ self._n)) ** 2 / _say(self._n).sum()
        )

    def most_accurate(self) -> np.ndarray:
        return self.scale * self._solved(ODDS, 0.0)

    def raising_the_worst(self) -> np.ndarray:
        return self.scale * self._solved(None, _PRESSURES[2])

    def evening(self, criterion: str) -> np.ndarray:
        return self.scale * self._solved(criterion, _PRESSURES[-1])

    def closing(self, criterion: str) -> np.ndarray:
        found = []
        for done, pressure in enumerate(_PRESSURES):
            jobs.report("Searching thresholds", done, len(_PRESSURES))
            found.append(self._solved(criterion, pressure))
        accuracy, gaps, least = np.array([self._figures(offsets, criterion) for offsets in found]).T
        accuracy[least < least[0] / 2] = 0  # Giving up a whole class closes its gap too.
        return self.scale * found[best_candidate(accuracy, gaps, self._problem.known_classes.sum())[0]]

    def _by_group(self, columns: np.ndarray) -> np.ndarray:
        codes, groups = self._problem.grouping.codes, len(self._problem.grouping.keys)
        return np.column_stack([np.bincount(codes, column, groups) for column in columns.T])

    def _answers(self, offsets: np.ndarray) -> np.ndarray:
        own = offsets[self._problem.grouping.codes] if self._readings is None else self._readings @ offsets
        return softmax((self._logits - own) / self._softness, axis=1)

    def _rate(self, rate: str, answers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A rate and its rows, each (groups, classes or 1), and which of the answers it counts."""
        counted = {"false_positive_rate": 1 - self._truth, "selection_rate": np.ones_like(self._truth)}.get(
            rate, self._truth
        )
        hits, n = self._by_group(answers * counted), self._by_group(counted)
        if rate == "accuracy":
            hits, n = hits.sum(axis=1, keepdims=True), n.sum(axis=1, keepdims=True)
        return hits / n.clip(1), n, counted

    def _unevenness(self, criterion: str, answers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The variance between groups of each rate that is compared, and the slope of their mean."""
        problem, variances, slope = self._problem, [], np.zeros_like(answers)
        for rate in rates_of(criterion):
            rates, n, counted = self._rate(rate, answers)
            about = (problem.every_class and criterion == ODDS) or rate == "accuracy"
            say = _say(n) * (about or np.arange(problem.n_classes) == problem.positive)
            shares = say / say.sum(axis=0).clip(1e-9)
            deviations = rates - (shares * rates).sum(axis=0)
            variances.append((shares * deviations**2).sum(axis=0)[say.any(axis=0)])
            slope += (2 * shares * deviations / n.clip(1))[problem.grouping.codes] * counted
        found = np.concatenate([np.zeros(0), *variances])
        return found, slope / max(len(found), 1)

    def _figures(self, offsets: np.ndarray, criterion: str) -> tuple[float, float, float]:
        """Accuracy, a gap, and the worst class's accuracy.

        The gap is twice the largest standard deviation of a rate, which for two groups is the usual one.
        """
        answers = np.eye(self._problem.n_classes)[self._answers(offsets).argmax(axis=1)]
        right, say = self._rate("true_positive_rate", answers)[0], _say(self._n)
        known = self._problem.known_classes
        by_class = np.average(right[:, known], axis=0, weights=say[:, known])
        gap = 2 * np.sqrt(self._unevenness(criterion, answers)[0].max(initial=0))
        return float(np.average(right, weights=say)), float(gap), float(by_class.min())

    def loss(self, flat: np.ndarray, criterion: str | None, pressure: float) -> tuple[float, np.ndarray]:
        """What is minimised, and its gradient. With no criterion, the worst cell takes the mean's place."""
        parts, codes, say = flat.reshape(self._doubts.shape), self._problem.grouping.codes, _say(self._n)
        answers = self._answers(self._design @ parts)
        rates = self._rate("true_positive_rate", answers)[0]
        if criterion is None:
            shares = say / say.sum(axis=0).clip(1e-9)
            drawn_in = say * rates + (1 - say) * (shares * rates).sum(axis=0)
            lows = np.where(self._n > 0, -drawn_in / self._nearly_worst, -np.inf)
            value, pulls = self._nearly_worst * logsumexp(lows), softmax(lows)
            pulls = pulls * say + (pulls * (1 - say)).sum(axis=0) * shares
        else:
            pulls = say / say.sum()
            value = -(pulls * rates).sum()
        slope = -(pulls / self._n.clip(1))[codes] * self._truth
        if criterion is not None and pressure:
            variances, uneven = self._unevenness(criterion, answers)
            value, slope = (
                value + pressure * variances.sum() / max(len(variances), 1),
                slope + pressure * uneven,
            )
        by_logit = answers * (slope - (slope * answers).sum(axis=1, keepdims=True)) / self._softness
        held = (1 + pressure) * self._doubts * parts
        by_offset = self._by_group(by_logit) if self._readings is None else self._readings.T @ by_logit
        gradient = (2 * held - self._design.T @ by_offset) * self._problem.known_classes
        return float(value + (held * parts).sum()), gradient.ravel()

    def _solved(self, criterion: str | None, pressure: float) -> np.ndarray:
        start, limits = np.zeros(self._doubts.size), {"maxiter": _STEPS, "ftol": 1e-6}
        found = minimize(self.loss, start, (criterion, pressure), "L-BFGS-B", jac=True, options=limits)
        offsets, known = self._design @ found.x.reshape(self._doubts.shape), self._problem.known_classes
        # A rare class keeps its place among the others, however they have drifted together.
        return (offsets - offsets[:, known].mean(axis=1, keepdims=True)) * known


def _say(n: np.ndarray) -> np.ndarray:
    """How much a cell of `n` rows counts: next to nothing for a few, and half at `FULL_SAY`."""
    return n**2 / (n**2 + FULL_SAY**2)

"""Rates of many small cells, each estimated from its own rows and from the cells that resemble it.

A cell's log-odds are a sum of normal effects: of its class, of each attribute's value (alike for all classes,
and opposed between them), of pairs of values, and of the cell itself. Their sizes are learnt by marginal
likelihood under a weak prior, with expectation propagation for the binomial counts. How far scores lie from
the boundary is a second, noisy reading of the same effects. Last, each cell is allowed to be an exception.
"""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack
from scipy.special import betainc, betaincinv, expit, log_expit, logit, ndtr

from detox_core.metrics.intervals import ALPHA

DRAWS = 600
_ROUNDS = 6
# Typical standard deviations, in log-odds.
_CLASS, _ALIKE, _OPPOSED, _PAIRS, _OWN, _EXCEPTION = 1.4, 0.25, 0.5, 0.25, 0.25, 2.5
_EXCEPTIONS = 0.01  # the least share of cells that owe nothing to the others
# Of confidence on log-odds: the usual slope, its doubt, and what confidence may show besides.
_SLOPE, _SLOPE_DOUBT, _STRAY, _FLOOR = 0.3, 0.15, 0.12, 0.05
_FULL_SAY = 5  # rows
_ALONE = 10  # With this many cells, an exception is as likely as not.
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(15)
_SCORES = np.linspace(-3.5, 3.5, 36)
_MOST_UNEXPECTED, _NOTABLE = 5, 0.05
TOGETHER = -1  # In place of an attribute's number: what no single attribute explains.


@dataclass(frozen=True, eq=False, kw_only=True)
class Cells:
    """Occupied cells (m,). `values` (attributes, m) number each attribute's values, some in a true order.

    `confidence` is the cell's mean normal score of the margin, among its class's right or wrong answers.
    """

    hits: np.ndarray
    n: np.ndarray
    pictures: np.ndarray  # `n` is what they are worth
    classes: np.ndarray
    values: np.ndarray
    ordered: tuple[bool, ...]
    confidence: np.ndarray | None = None


def _inverse(matrix: np.ndarray) -> np.ndarray:
    lower = lapack.dpotri(lapack.dpotrf(matrix, lower=1)[0], lower=1)[0]
    return lower + np.tril(lower, -1).T


def _normalised(logs: np.ndarray) -> np.ndarray:
    weights = np.exp(logs - logs.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def _effects(cells: Cells, same_class: np.ndarray) -> list[tuple[int, float, np.ndarray]]:
    """Each effect's attribute, its typical size, and how much any two cells share it."""
    count = len(np.unique(cells.classes))
    same = [(values[:, None] == values) * 1.0 for values in cells.values]
    shared = list(enumerate(same))
    for attribute, values in enumerate(cells.values):
        if cells.ordered[attribute] and np.ptp(values) > 1:
            shared.append((attribute, np.exp(-0.5 * (3 * (values[:, None] - values) / np.ptp(values)) ** 2)))
    if len(same) > 1:
        shared.append((TOGETHER, np.mean([a * b for a, b in itertools.combinations(same, 2)], axis=0)))
    effects = [(TOGETHER, _OWN, np.eye(len(same_class)))]
    for attribute, overlap in shared:
        alike, opposed = (_PAIRS, _PAIRS) if attribute == TOGETHER else (_ALIKE, _OPPOSED)
        effects.append((attribute, alike if count > 1 else np.hypot(alike, opposed), overlap))
        if count > 1:
            effects.append((attribute, opposed, overlap * (count * same_class - 1) / (count - 1)))
    return effects


def _class_prior(cells: Cells) -> tuple[np.ndarray, float]:
    """The log-odds of a typical class, for each cell, and the variance between classes beyond their luck."""
    hits, n = (np.bincount(cells.classes, part)[np.unique(cells.classes)] for part in (cells.hits, cells.n))
    log_odds, luck = np.log((hits + 1) / (n - hits + 1)), 1 / (hits + 1) + 1 / (n - hits + 1)
    beyond = max(((log_odds - log_odds.mean()) ** 2 - luck).sum(), 0)
    return np.full(len(cells.n), log_odds.mean()), (beyond + _CLASS**2) / (len(n) + 1)


class Pool:
    """The fitted model. `rates`, `low` and `high` are each cell's posterior mean and 95% limits."""

    def __init__(self, cells: Cells) -> None:
        self.cells, hits, n, classes = cells, cells.hits, cells.n, cells.classes
        self._same_class = (classes[:, None] == classes) * 1.0
        owners, typical, overlaps = zip(*_effects(cells, self._same_class), strict=True)
        self._owners, self._typical, self._overlaps = np.array(owners), np.array(typical), np.array(overlaps)
        self._variances, self._slope = self._typical**2, _SLOPE
        usual = ((np.bincount(classes, hits) + 1) / (np.bincount(classes, n) + 2))[classes]
        self._base, self._of_class = _class_prior(cells)
        # Each count stands in as a normal reading of the cell's log-odds less the base.
        self._precision = n * usual * (1 - usual)
        self._reading = logit(usual) - self._base + (hits - n * usual) / self._precision
        self._condition()
        for _ in range(_ROUNDS):
            self._match_counts()
            self._learn_sizes()
            self._condition()
        self._settle()

    def _mixing(self) -> np.ndarray:
        """How log-odds and confidence share the effects."""
        both = np.array([[1, self._slope], [self._slope, self._slope**2 + _STRAY**2]])
        return both[:1, :1] if self.cells.confidence is None else both

    def _covariance(self, effects: np.ndarray | slice = slice(None)) -> np.ndarray:
        return np.tensordot(self._variances[effects], self._overlaps[effects], 1)

    def _noise(self) -> np.ndarray:
        return _CLASS**2 + self._of_class * self._same_class + np.diag(1 / self._precision)

    def _condition(self) -> None:
        m, confidence = len(self._base), self.cells.confidence
        self._shared = self._covariance()
        covariance, readings = np.kron(self._mixing(), self._shared), self._reading
        covariance[:m, :m] += self._noise()
        if confidence is not None:
            covariance[m:, m:] += self._same_class + np.diag(1 / self.cells.n + _FLOOR**2)
            readings = np.concatenate([readings, confidence])
        self._inverse = _inverse(covariance)
        self._pull = self._inverse @ readings
        self._expected, self._doubt = self._left_out(self._inverse, self._pull)

    def _left_out(self, inverse: np.ndarray, pull: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance that each cell would be given without its own count."""
        own = np.diag(inverse)[: len(self._base)]
        return self._reading - pull[: len(own)] / own, np.maximum(1 / own - 1 / self._precision, 1e-4)

    def _likelihood(self, log_odds: np.ndarray) -> np.ndarray:
        hits, n = self.cells.hits[:, None], self.cells.n[:, None]
        return hits * log_expit(log_odds) + (n - hits) * log_expit(-log_odds)

    def _match_counts(self) -> None:
        """Choose the readings that give each cell the mean and variance that its count would."""
        points, weights = self._posterior(0.0, 1.0)
        points = points - self._base[:, None]
        mean = (weights * points).sum(axis=1)
        variance = (weights * (points - mean[:, None]) ** 2).sum(axis=1)
        self._precision = np.maximum(1 / np.maximum(variance, 1e-9) - 1 / self._doubt, 0.01)
        self._reading = mean + (mean - self._expected) / (self._doubt * self._precision)

    def _learn_sizes(self) -> None:
        mixing, m = self._mixing(), len(self._base)
        inverse, pull = self._inverse.reshape(len(mixing), m, len(mixing), m), self._pull.reshape(-1, m)

        def seen_and_expected(by: np.ndarray) -> np.ndarray:
            parts = np.stack([pull.T @ by @ pull, np.einsum("ij,iajb->ab", by, inverse)])
            return self._variances * np.tensordot(parts, self._overlaps, ((1, 2), (1, 2)))

        seen, expected = seen_and_expected(mixing)
        if len(mixing) > 1:
            rise, fall = seen_and_expected(np.array([[0, 1], [1, 2 * self._slope]])).sum(axis=1)
            information = (inverse[1, :, 1] * self._shared).sum() / max(self._slope**2, 0.05) / 2
            prior = (self._slope - _SLOPE) / _SLOPE_DOUBT**2
            self._slope += ((rise - fall) / 2 - prior) / (information + _SLOPE_DOUBT**-2)
        size = np.sqrt(self._variances) / self._typical
        self._variances = self._variances * np.clip((seen + 1 / size) / (expected + size), 0.1, 10)

    @cached_property
    def _grid(self) -> tuple[np.ndarray, np.ndarray]:
        """Log-odds (m, points) wherever each count allows them, and its log-likelihood there."""
        hits, misses = self.cells.hits, self.cells.n - self.cells.hits
        low = logit(betaincinv(hits + 0.5, misses + 1, 1e-12)).clip(-12, 11)
        high = -logit(betaincinv(misses + 0.5, hits + 1, 1e-12)).clip(-12, 11)
        points = np.linspace(low, high, 160, axis=1)
        return points, self._likelihood(points)

    def _posterior(self, exceptions: float, say: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        points, logs = self._grid
        squares, doubt = (points - (self._base + self._expected)[:, None]) ** 2, self._doubt[:, None]
        prior = -0.5 * (squares / doubt + np.log(doubt))
        if exceptions:
            wide = doubt + _EXCEPTION**2
            prior = np.logaddexp(prior, np.log(exceptions) - 0.5 * (squares / wide + np.log(wide)))
        return points, _normalised(say * logs + prior)

    def _settle(self) -> None:
        # A lone picture has no say in its own cell's estimate, and a few have little.
        say = ((self.cells.pictures[:, None] - 1) / (_FULL_SAY - 1)).clip(0, 1)
        # A few cells cannot show how alike cells are, so there each is left largely to itself.
        points, weights = self._posterior(max(_EXCEPTIONS, (_ALONE / len(say)) ** 2), say)
        self.rates = (weights * expit(points)).sum(axis=1)
        below, wanted = weights.cumsum(axis=1) - weights / 2, np.r_[ALPHA / 2, 1 - ALPHA / 2, ndtr(_SCORES)]
        found = np.array([np.interp(wanted, *pair) for pair in zip(below, points, strict=True)])
        self._quantiles = found[:, 2:]
        # A cell without one mistake may have none, and the reverse.
        self.low = np.where(self.cells.hits > 0, np.minimum(expit(found[:, 0]), self.rates), 0.0)
        self.high = np.where(self.cells.hits < self.cells.n, np.maximum(expit(found[:, 1]), self.rates), 1.0)

    def draws(self) -> np.ndarray:
        """Plausible sets of true rates, (DRAWS, m). Cells that share an effect move together."""
        m, noise = len(self._base), 1 / self._precision
        covariance = np.diag(noise) - noise[:, None] * self._inverse[:m, :m] * noise
        factor = np.linalg.cholesky(covariance + 1e-9 * np.eye(m))
        scores = factor @ np.random.default_rng(0).standard_normal((m, DRAWS))
        scores /= np.linalg.norm(factor, axis=1, keepdims=True)
        return expit([np.interp(z, _SCORES, own) for z, own in zip(scores, self._quantiles, strict=True)]).T

    def explained(self) -> np.ndarray:
        """For each attribute and then `TOGETHER`: the squared differences due to it, and the log of how much
        likelier the counts are with it than without. (2, attributes + 1)"""
        covariance = self._shared + self._noise()
        pull, found = np.linalg.solve(covariance, self._reading), []
        rates = self.rates * (1 - self.rates)

        def fit(matrix: np.ndarray) -> float:
            return (
                -(self._reading @ np.linalg.solve(matrix, self._reading) + np.linalg.slogdet(matrix)[1]) / 2
            )

        whole = fit(covariance)
        for attribute in (*range(len(self.cells.values)), TOGETHER):
            own = self._covariance(self._owners == attribute)
            effect = own @ pull
            effect -= self._same_class @ effect / self._same_class.sum(axis=1)
            found.append([((rates * effect) ** 2).sum(), whole - fit(covariance - own)])
        return np.array(found).T

    def unexpected(self, tests: int) -> dict[int, float]:
        """Cells far below the rate that their attributes predict one by one, with that rate; worst first."""
        hits, n, found = self.cells.hits, self.cells.n, dict[int, float]()
        covariance = self._covariance(self._owners != TOGETHER) + self._noise()
        for _ in range(_MOST_UNEXPECTED):
            inverse = _inverse(covariance)
            mean, variance = self._left_out(inverse, inverse @ self._reading)
            rates = expit((self._base + mean)[:, None] + np.sqrt(variance)[:, None] * _NODES)
            as_few = betainc(np.maximum(n - hits, 1e-9)[:, None], hits[:, None] + 1, 1 - rates)
            expected, chance = (part @ _WEIGHTS / _WEIGHTS.sum() for part in (rates, as_few))
            suspects = (chance <= ALPHA / tests) & (hits / n <= expected - _NOTABLE)
            suspects[list(found)] = False
            if not suspects.any():
                break
            # One failing cell makes others look odd, so the worst is set aside before the rest are judged.
            worst = int(np.where(suspects, self.rates, 2).argmin())
            found[worst] = float(expected[worst])
            covariance[worst, worst] += 1e4
        return found

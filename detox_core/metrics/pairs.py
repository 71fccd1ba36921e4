"""One rate against another, where the pair was picked from many.

The interval is the melded one (Fay, Proschan and Brittain, 2015), which leaves out zero exactly when Fisher's
test passes. It needs no whole counts, so it also suits rows that are worth less than one each.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, betaincinv, gammaln, ndtr

from detox_core.metrics.counts import Contrast, ratio
from detox_core.metrics.intervals import (
    ALPHA,
    Estimate,
    Tally,
    all_pairs,
    contenders,
    difference,
    exact,
    wilson,
)
from detox_core.metrics.significance import deviance

_SCORES = np.linspace(-7, 7, 43)
_WEIGHTS = np.exp(-(_SCORES**2) / 2) / np.exp(-(_SCORES**2) / 2).sum()
_FINALISTS, _HALVINGS = 3, 12


class Melded:
    """For each of several first rates and second rates, how far the first may lie above the second."""

    def __init__(self, first: Tally, second: Tally) -> None:
        shapes = np.array([[first[0], first[1] - first[0] + 1], [second[1] - second[0], second[0] + 1]])
        a, b = (shapes := shapes.clip(1e-9)).swapaxes(0, 1)
        variances = a * b / ((a + b) ** 2 * (a + b + 1))
        # Summing over the narrower of the two keeps the sum smooth.
        narrow, self._wide = np.where(variances[0] < variances[1], shapes, shapes[::-1])[..., None]
        self._points = betaincinv(*narrow, ndtr(_SCORES))

    def p_value(self, lead: np.ndarray | float = 0.0) -> np.ndarray:
        """One-sided, against the first being at most `lead` above the second."""
        return betainc(*self._wide, (1 + np.reshape(lead, (-1, 1)) - self._points).clip(0, 1)) @ _WEIGHTS

    def lower_limit(self, tail: float, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """It must lie between `low` and `high`."""
        sure = self.p_value() <= tail
        low, high = np.where(sure, low.clip(0), low), np.where(sure, high, high.clip(max=0))
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            under = self.p_value(middle) <= tail
            low, high = np.where(under, middle, low), np.where(under, high, middle)
        return (low + high) / 2


class Pair(NamedTuple):
    """Two groups, the higher rate first. `p_value` and the lower limit allow for `among` pairs."""

    groups: Contrast
    gap: Estimate
    p_value: float
    among: int


def testable_pairs(contrasts: Sequence[Contrast]) -> int:
    """How many pairs to allow for. Those too small to pass, whatever their answers, are free (Tarone)."""
    least, times = [], []
    for contrast in contrasts:
        n, groups = np.unique(np.ceil(contrast.effective[1]), return_counts=True)
        least.append(np.exp(gammaln(n + 1) + gammaln(n[:, None] + 1) - gammaln(n + n[:, None] + 1)).ravel())
        times.append((np.outer(groups, groups) - np.diag(groups)).ravel() / 2)
    order = np.argsort(p_values := np.concatenate(least))
    counted = np.concatenate(times)[order].cumsum()
    allowed = np.minimum(counted, ALPHA / 2 / p_values[order].clip(1e-300) // 1)
    return int(min(allowed.max() + 1, counted[-1]))


def tested(pairs: Sequence[Contrast], among: int) -> list[Pair]:
    """Each holds two groups, the higher rate first."""
    hits, n = np.array([pair.effective for pair in pairs]).transpose(1, 2, 0)
    melded, tail = Melded((hits[0], n[0]), (hits[1], n[1])), ALPHA / 2 / among
    value, _, high = difference(wilson(hits[0], n[0]), wilson(hits[1], n[1]))
    _, surely_above, surely_below = exact(hits, n, tail / 2)
    low = melded.lower_limit(tail, surely_above[0] - surely_below[1], value)
    p_values = np.minimum(2 * among * melded.p_value(), 1)
    return [
        Pair(pair, Estimate.of(limits, pair.n.sum()), float(p_value), among)
        for pair, limits, p_value in zip(pairs, zip(value, low, high, strict=True), p_values, strict=True)
    ]


def surest(contrasts: Sequence[Contrast], among: int) -> Pair:
    """The pair whose gap has the highest lower limit. A quick limit picks the finalists."""
    found: list[tuple[float, Contrast]] = []
    for contrast in sorted(contrasts, key=lambda each: -np.ptp(each.rates)):
        if len(found) == _FINALISTS and np.ptp(contrast.rates) <= found[-1][0]:
            break
        value, low, high = exact(*contrast.effective, ALPHA / 2 / among)
        kept = np.flatnonzero(contenders(value, low - value) | contenders(-value, value - high))
        gaps, lows, _ = all_pairs((value[kept], low[kept], high[kept]))
        places = np.argwhere((gaps >= 0) & ~np.eye(len(kept), dtype=bool))
        best = places[np.argsort(-lows[*places.T], kind="stable")[:_FINALISTS]]
        found += [(lows[*place], contrast.only(kept[place])) for place in best]
        found = sorted(found, key=lambda each: -each[0])[:_FINALISTS]
    return max(tested([pair for _, pair in found], among), key=lambda pair: pair.gap.low)


def below_the_rest(correct: np.ndarray, n: np.ndarray, effect: np.ndarray) -> np.ndarray:
    """Each cell's p-value (groups, classes) for lying below the rest of its class; nan if no test."""
    other_correct, other_n, other_effect = (part.sum(axis=0) - part for part in (correct, n, n * effect))
    worth = ratio(other_n, other_effect)
    hits, rows = np.array([[other_correct * worth, correct / effect], [other_n * worth, n / effect]])
    p_values = np.where((n > 0) & (other_n > 0), 1.0, np.nan)
    # Only cells that come near to passing a rough, lenient test are worth the exact one.
    common = ratio(hits.sum(axis=0), rows.sum(axis=0))
    rough = ndtr(-np.sqrt(2 * deviance(hits, rows * common, rows).sum(axis=0).clip(0)))
    near = (ratio(correct, n) < common) & (rough * np.isfinite(p_values).sum() < 10 * ALPHA)
    p_values[near] = Melded(*((hits[side][near], rows[side][near]) for side in (0, 1))).p_value()
    return p_values

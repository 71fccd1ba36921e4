"""What chance alone would give: permuted gaps, and exact tests of single groups and cells."""

import math
from dataclasses import dataclass
from functools import lru_cache, reduce

import numpy as np
from scipy.special import betainc, gammaln

from detox_core.metrics.counts import cells, classes_in, gap, rates_of, ratio, spread
from detox_core.metrics.intervals import ALPHA, json_number

SEED = 0
MANY_GROUPS = 30
# The test is exact with any number. Fewer keep the sliders quick where each draw is dear.
PERMUTATIONS, PERMUTATIONS_FOR_MANY = 999, 299
ROUND_OFF = 1e-12


@dataclass(frozen=True)
class Chance:
    """The gap with group membership shuffled: its median and 95th percentile, and the real gap's p."""

    typical: float
    high: float
    p_value: float
    exceeded: bool

    def to_dict(self) -> dict[str, float | bool | None]:
        numbers = {name: json_number(getattr(self, name)) for name in ("typical", "high", "p_value")}
        return numbers | {"exceeded": self.exceeded}


def canonical(table: np.ndarray) -> np.ndarray:
    """The occupied rows of (groups, ...), sorted by content, so that seeded draws ignore group order."""
    flat = table.reshape(len(table), math.prod(table.shape[1:]))
    order = np.lexsort(flat.T)
    return table[order[flat[order].any(axis=1)]]


def chance_gap(counts: np.ndarray, counted: np.ndarray, criterion: str, positive: int) -> Chance:
    observed = gap(counts, counted, criterion, positive)
    if np.isnan(observed):
        return Chance(math.nan, math.nan, math.nan, False)
    counts = counts[counted]
    correct, n = cells(counts)
    draws = PERMUTATIONS if n.any(axis=1).sum() <= MANY_GROUPS else PERMUTATIONS_FOR_MANY
    spreads = []
    for rate in rates_of(criterion):
        used = classes_in(rate, counts.shape[-1], positive)
        sizes, hits = n[:, used], (correct if rate == "accuracy" else counts[..., positive])[:, used].sum(0)
        if rate in ("accuracy", "selection_rate"):  # shuffled across true classes, the others within them
            sizes, hits = sizes.sum(axis=1, keepdims=True), hits.sum(keepdims=True)
        strata = tuple(map(tuple, canonical(sizes).T.tolist()))
        stream = int(rate == "false_positive_rate")  # the two halves of the odds gap must be independent
        spreads.append(_shuffled_spreads(strata, tuple(hits.tolist()), draws, stream))
    gaps = np.sort(reduce(np.fmax, spreads))
    p_value = (1 + int((gaps >= observed - ROUND_OFF).sum())) / (draws + 1)
    high = gaps[-round(ALPHA * (draws + 1))]
    return Chance(float(gaps[draws // 2]), float(high), p_value, p_value <= ALPHA)


@lru_cache(maxsize=128)
def _shuffled_spreads(
    strata: tuple[tuple[int, ...], ...], hits: tuple[int, ...], draws: int, stream: int
) -> np.ndarray:
    """A rate's spread (draws,) when each stratum's hits are dealt at random among its groups' rows."""
    random = np.random.default_rng([SEED, stream])
    dealt = np.zeros((draws, len(strata[0])), dtype=np.int64)
    for sizes, total in zip(strata, hits, strict=True):
        if total:
            # Both ways are exact. One costs a step per row dealt, the other a dearer step per group.
            by_row = min(total, sum(sizes) - total) < 12 * len(sizes) and sum(sizes) < 100_000
            dealt += random.multivariate_hypergeometric(
                sizes, total, size=draws, method="count" if by_row else "marginals"
            )
    return spread(ratio(dealt, np.sum(strata, axis=0)))


def holm(p_values: np.ndarray) -> np.ndarray:
    """Which tests pass Holm's step-down correction. A nan is no test."""
    order = np.argsort(p_values)[: np.isfinite(p_values).sum()]
    passed = np.zeros(len(p_values), dtype=bool)
    passed[order] = np.logical_and.accumulate(p_values[order] <= ALPHA / np.arange(len(order), 0, -1))
    return passed


def worse_than_the_rest(correct: np.ndarray, n: np.ndarray) -> np.ndarray:
    """Groups with more errors than their class mix explains: (groups, classes) -> bool (groups,).

    The exact, one-sided form of the Cochran–Mantel–Haenszel test, stratified by true class.
    """
    wrong = n - correct
    class_n, class_wrong = n.sum(axis=0), wrong.sum(axis=0)
    error_rate = ratio(class_wrong, class_n)
    excess = np.nansum(wrong - n * error_rate, axis=1)
    variances = np.nan_to_num(n * error_rate * (1 - error_rate) * ratio(class_n - n, class_n - 1))
    p_values = np.where(n.any(axis=1), 1.0, np.nan)
    # Within one standard deviation nothing can pass, so the exact sum is spared.
    for group in np.flatnonzero(excess > np.sqrt(variances.sum(axis=1)) + 1e-6):
        start, chances = 0, np.ones(1)
        for k in np.flatnonzero(n[group]):
            first, part = _hypergeometric(class_n[k], class_wrong[k], n[group, k], variances[group, k])
            start, chances = start + first, np.convolve(chances, part)
        p_values[group] = chances[max(wrong[group].sum() - start, 0) :].sum()
    # The test weighs big cells most; a group must also be behind with its classes weighed equally.
    behind = np.nansum(ratio(wrong, n) - ratio(class_wrong - wrong, class_n - n), axis=1) > ROUND_OFF
    return holm(p_values) & behind


def _hypergeometric(total: int, marked: int, drawn: int, variance: float) -> tuple[int, np.ndarray]:
    """The lowest count worth considering, and the probabilities from there up."""
    mean, reach = drawn * marked / total, 10 * math.sqrt(variance) + 15
    first = max(0, drawn + marked - total, int(mean - reach))
    x = np.arange(first, min(drawn, marked, int(mean + reach)) + 1)
    logs = -gammaln(np.array([x, marked - x, drawn - x, total - marked - drawn + x]) + 1).sum(axis=0)
    weights = np.exp(logs - logs.max())
    return int(first), weights / weights.sum()


def clearly_fell(*, fixed: np.ndarray, broken: np.ndarray) -> np.ndarray:
    """Exact one-sided McNemar tests, Holm-corrected over the cells where anything changed: bool (cells,)."""
    p_values = np.where(broken > 0, betainc(np.maximum(broken, 1), fixed + 1, 0.5), 1.0)
    return holm(np.where(fixed + broken > 0, p_values, np.nan))

"""95% intervals for rates, means of rates, extremes, gaps and paired differences.

Differences use MOVER: the distances from two estimates to their own limits combine like standard errors.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betaincinv, ndtri

from detox_core.metrics.counts import ratio

ALPHA = 0.05
_LOW, _HIGH = 1, 2  # places in `Limits`
Z = float(ndtri(1 - ALPHA / 2))

Limits = tuple[np.ndarray, np.ndarray, np.ndarray]  # value, low, high
Tally = tuple[np.ndarray, np.ndarray]  # hits, rows


def json_number(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


@dataclass(frozen=True)
class Estimate:
    """A figure, its 95% interval and the rows behind it. Undefined values are nan."""

    value: float
    low: float
    high: float
    n: int

    @classmethod
    def of(cls, limits: Limits, n: int) -> "Estimate":
        return cls(float(limits[0]), float(limits[1]), float(limits[2]), int(n))

    @property
    def defined(self) -> bool:
        return not math.isnan(self.value)

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0

    @property
    def limits(self) -> Limits:
        return np.asarray(self.value), np.asarray(self.low), np.asarray(self.high)

    def to_dict(self) -> dict[str, float | None]:
        return {name: json_number(getattr(self, name)) for name in ("value", "low", "high")} | {"n": self.n}


UNDEFINED = Estimate(math.nan, math.nan, math.nan, 0)


def as_json(figures: Mapping[str, Estimate]) -> dict[str, Any]:
    values = {name: json_number(figure.value) for name, figure in figures.items()}
    return values | {"intervals": {name: figure.to_dict() for name, figure in figures.items()}}


def as_columns(**figures: Limits) -> dict[str, np.ndarray]:
    """For a table: each figure under its name, with `NAME_low` and `NAME_high`."""
    return {
        name + end: part.ravel()
        for name, limits in figures.items()
        for end, part in zip(("", "_low", "_high"), limits, strict=True)
    }


def wilson(hits: np.ndarray, n: np.ndarray) -> Limits:
    """Wilson's score interval, element by element. `n` need not be whole."""
    rate, weight = ratio(hits, n), ratio(Z**2, n)
    centre = (rate + weight / 2) / (1 + weight)
    half = np.sqrt(weight * rate * (1 - rate) + weight**2 / 4) / (1 + weight)
    return rate, np.where(rate == 0, 0.0, centre - half), np.where(rate == 1, 1.0, centre + half)


def exact(hits: np.ndarray, n: np.ndarray, tail: Any) -> Limits:
    """Clopper–Pearson limits with `tail` beyond each. Wilson's are too short far out in the tails."""
    low = np.where(hits > 0, betaincinv(np.maximum(hits, 1e-9), n - hits + 1, tail), 0.0)
    high = np.where(hits < n, betaincinv(hits + 1, np.maximum(n - hits, 1e-9), 1 - tail), 1.0)
    return hits / n, low, high


def mean_of_rates(hits: np.ndarray, n: np.ndarray) -> Limits:
    """The plain mean of the defined rates along the last axis, with Wilson limits at an effective n."""
    parts = (n > 0).sum(axis=-1)

    def mean(values: np.ndarray) -> np.ndarray:
        # Sorted, so that round-off cannot depend on the order of the groups.
        return ratio(np.sort(np.where(n > 0, values, 0.0), axis=-1).cumsum(axis=-1)[..., -1], parts)

    shrunk = (hits + 1) / (n + 2)
    centre = mean(shrunk)
    kish = parts / mean(ratio(1, n))
    from_variances = parts * centre * (1 - centre) / mean(ratio(shrunk * (1 - shrunk), n))
    value, effective = mean(ratio(hits, n)), np.minimum(kish, from_variances)
    _, low, high = wilson(value * effective, effective)
    return value, low, high


def lowest_rate(hits: np.ndarray, n: np.ndarray, effect: np.ndarray) -> Estimate:
    """The smallest rate. Its upper limit allows for the lowest of many being low by luck."""
    if not n.size:
        return UNDEFINED
    rates, lows = hits / n, wilson(hits / effect, n / effect)[1]
    highs = exact(hits / effect, n / effect, ALPHA / 2 / n.size)[2]
    return Estimate.of((rates.min(), lows.min(), highs.min()), n[rates == rates.min()].max())


def difference(first: Limits, second: Limits, correlation: np.ndarray | float = 0.0) -> Limits:
    """`first - second` by MOVER. The arrays broadcast."""

    def combine(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(a * a + b * b - 2 * correlation * a * b, 0))

    value = first[0] - second[0]
    low = value - combine(first[0] - first[1], second[2] - second[0])
    high = value + combine(first[2] - first[0], second[0] - second[1])
    return value, np.maximum(low, -1), np.minimum(high, 1)


def net_gain(fixed: Limits, broken: Limits) -> Limits:
    """Share fixed minus share broken. No row can be both, which makes the two move against each other."""
    squared = np.nan_to_num(ratio(fixed[0] * broken[0], (1 - fixed[0]) * (1 - broken[0])))
    return difference(fixed, broken, -np.sqrt(np.minimum(squared, 1)))


def all_pairs(limits: Limits) -> Limits:
    """Each group minus each other: (groups, groups)."""
    value, low, high = limits
    return difference((value[:, None], low[:, None], high[:, None]), limits)


def _largest_limit(limits: Limits, side: int) -> float:
    """The largest lower or upper limit of one group minus another, without trying every pair."""
    value, low, high = limits
    down, up = value - low, high - value
    # A lower limit gains from short reaches, and an upper limit from long ones.
    first, second = (-down, -up) if side == _LOW else (up, down)
    kept = contenders(value, first) | contenders(-value, second)
    pairs = all_pairs((value[kept], low[kept], high[kept]))[side]
    return pairs[~np.eye(len(pairs), dtype=bool)].max()


def contenders(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """False where two others are at least as large in both. One alone may be the pair's other half."""
    order = np.lexsort((-second, -first))
    ranked = second[order]
    best = np.maximum.accumulate(ranked)
    runner_up = np.maximum.accumulate(np.minimum(ranked[1:], best[:-1]))
    kept = np.ones(len(first), dtype=bool)
    kept[order[2:]] = ranked[2:] > runner_up[:-1]
    return kept


def widest_difference(tallies: Sequence[Tally]) -> Estimate:
    """The largest difference between two groups in any of the rates, each over two or more occupied groups.

    The lower limit is wrong if any pair overshoots, so it is adjusted for all of them; it may be below zero.
    The upper limit is wrong only if the truly widest pair falls short, so it needs no adjustment.
    """
    if not tallies:
        return UNDEFINED
    value, low, high = 0.0, -1.0, 0.0
    tail = ALPHA / sum(n.size * (n.size - 1) for _, n in tallies)
    for hits, n in tallies:
        plain = wilson(hits, n)
        value = max(value, np.ptp(plain[0]))
        low = max(low, _largest_limit(exact(hits, n, tail), _LOW))
        high = max(high, _largest_limit(plain, _HIGH))
    return Estimate(float(value), float(low), float(high), int(sum(n.sum() for _, n in tallies)))


def smallest_ratio(tallies: Sequence[Tally]) -> Limits:
    """The lowest rate over the highest, in whichever of the rates that is least. Limits as for a gap."""
    found = []
    for hits, n in tallies:
        rates, low, high = wilson(hits, n)
        _, surely_above, surely_below = exact(hits, n, ALPHA / 2 / n.size / len(tallies))
        most = min(np.nan_to_num(ratio(surely_below.min(), surely_above.max()), nan=1.0), 1.0)
        found.append([ratio(rates.min(), rates.max()), low.min() / high.max(), most])
    value, low, high = np.fmin.reduce(np.array(found))
    return (value, low, high) if np.isfinite(value) else (value, value, value)

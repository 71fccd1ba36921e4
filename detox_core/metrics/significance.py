"""What chance alone would give: permuted gaps, and exact tests of single groups and cells."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, gammaln, rel_entr

from detox_core.metrics.counts import ratio, spread
from detox_core.metrics.intervals import ALPHA, Tally, json_number

SEED = 0
MANY_GROUPS = 30
# The test is exact with any number. Fewer keep the sliders quick where each draw is dear.
PERMUTATIONS, PERMUTATIONS_FOR_MANY = 999, 299
ROUND_OFF = 1e-12
_MOST_DEALT_APART = 8


@dataclass(frozen=True)
class Chance:
    """The gap with group membership shuffled: its median and 95th percentile.

    `exceeded` is the one verdict on whether the groups differ, which text, JSON and pages all follow.
    """

    typical: float
    high: float
    p_value: float
    exceeded: bool
    beats_every_shuffle: bool = False

    def to_dict(self) -> dict[str, float | bool | None]:
        numbers = {name: json_number(getattr(self, name)) for name in ("typical", "high", "p_value")}
        return numbers | {"exceeded": self.exceeded}


def chance_gap(rates: Sequence[Tally], values: np.ndarray, doubt: float = 0.0) -> Chance:
    """Each rate's hits and rows (groups, strata) are dealt afresh within strata. `values` as in a Grouping.

    The plain gap is a poor test, as tiny groups set it. So three things are set against their shuffles: the
    group furthest from what its strata lead one to expect, all groups together, and each attribute alone.
    The p-value is that of the most unusual of these, against the same shuffles. `doubt` is the relative
    standard error of the design effects, by which the shuffles then vary too.
    """
    if not rates:
        return Chance(math.nan, math.nan, math.nan, False)
    draws = PERMUTATIONS if values.shape[1] <= MANY_GROUPS else PERMUTATIONS_FOR_MANY
    random = np.random.default_rng(SEED)
    members = [(own[:, None] == np.unique(own)) * 1.0 for own in values] if len(values) > 1 else []
    gaps, surprises = np.zeros(draws + 1), np.zeros((2 + len(members), draws + 1))
    for hits, n in rates:
        sizes = np.where(n > 0, np.maximum(n.round(), 1), 0).astype(np.int64)  # Effective rows are not whole.
        hits, total = _whole(np.nan_to_num(ratio(hits, n)) * sizes, sizes), sizes.sum(axis=1)
        expected = sizes @ np.nan_to_num(ratio(hits.sum(axis=0), sizes.sum(axis=0)))
        dealt = np.vstack([hits.sum(axis=1), _dealt(hits.sum(axis=0), sizes, draws, random)])
        gaps = np.fmax(gaps, spread(ratio(dealt, total)))
        by_group = deviance(dealt, expected, total)
        surprises[0] = np.maximum(surprises[0], (by_group / (1 - total / total.sum())).max(axis=1))
        surprises[1] += by_group.sum(axis=1)
        for place, member in enumerate(members, 2):
            surprises[place] += deviance(dealt @ member, expected @ member, total @ member).sum(axis=1)
    surprises[:, 1:] *= random.lognormal(0, doubt, draws)
    ranks = np.array([_as_large(row) for row in surprises])
    # Among equally unusual shuffles, the other signs decide.
    p_value = float(_as_large(-ranks.min(axis=0) - np.log(ranks).mean(axis=0) / 100)[0] / (draws + 1))
    gaps = np.sort(gaps[1:])
    typical, high = float(gaps[draws // 2]), float(gaps[-round(ALPHA * (draws + 1))])
    return Chance(typical, high, p_value, p_value <= ALPHA, p_value * draws < 1)


def _whole(hits: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """With each stratum's rarer outcome scaled down to a whole number, which is all that a shuffle can deal.

    Otherwise a group with 1.2 of them would beat every shuffle of one.
    """
    mostly = 2 * hits.sum(axis=0) > sizes.sum(axis=0)
    rare = np.where(mostly, sizes - hits, hits)
    rare = rare * np.nan_to_num(ratio(np.floor(rare.sum(axis=0) + 1e-6), rare.sum(axis=0)))
    return np.where(mostly, sizes - rare, rare)


def _as_large(values: np.ndarray) -> np.ndarray:
    return len(values) - np.searchsorted(np.sort(values), values - 1e-9)


def deviance(hits: np.ndarray, expected: np.ndarray, n: np.ndarray) -> np.ndarray:
    sides = (hits, expected), (n - hits, n - expected)
    return np.add(*(rel_entr(seen.clip(0), wanted.clip(1e-9)) for seen, wanted in sides))


def _dealt(totals: np.ndarray, sizes: np.ndarray, draws: int, random: np.random.Generator) -> np.ndarray:
    """Each group's hits (draws, groups) when each stratum's `totals` fall at random among its rows."""
    if np.count_nonzero(totals) > _MOST_DEALT_APART:
        # With replacement, which scatters a little more, and so errs towards finding nothing.
        shares = sizes @ np.nan_to_num(ratio(totals, sizes.sum(axis=0))) / totals.sum()
        return np.minimum(random.multinomial(round(totals.sum()), shares, size=draws), sizes.sum(axis=1))
    dealt = np.zeros((draws, len(sizes)))
    for stratum in np.flatnonzero(totals):
        rows, total = sizes[:, stratum].sum(), round(totals[stratum])
        # Both ways are exact. One costs a step per row dealt, the other a dearer step per group.
        by_row = min(total, rows - total) < 12 * len(sizes) and rows < 100_000
        dealt += random.multivariate_hypergeometric(
            sizes[:, stratum], total, size=draws, method="count" if by_row else "marginals"
        )
    return dealt


def holm_adjusted(p_values: np.ndarray) -> np.ndarray:
    """Each p-value with allowance for all the others, by Holm's step-down method. A nan is no test."""
    order = np.argsort(p_values)[: np.isfinite(p_values).sum()]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted


def holm(p_values: np.ndarray) -> np.ndarray:
    """Which tests pass, allowing for their number."""
    return holm_adjusted(p_values) <= ALPHA


def worse_than_the_rest(correct: np.ndarray, n: np.ndarray) -> np.ndarray:
    """Each group's p-value for more errors than its class mix explains: (groups, classes) -> (groups,).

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
    return np.where(behind | np.isnan(p_values), p_values, 1.0)


def _hypergeometric(total: int, marked: int, drawn: int, variance: float) -> tuple[int, np.ndarray]:
    """The lowest count worth considering, and the probabilities from there up."""
    mean, reach = drawn * marked / total, 10 * math.sqrt(variance) + 15
    first = max(0, drawn + marked - total, int(mean - reach))
    x = np.arange(first, min(drawn, marked, int(mean + reach)) + 1)
    logs = -gammaln(np.array([x, marked - x, drawn - x, total - marked - drawn + x]) + 1).sum(axis=0)
    weights = np.exp(logs - logs.max())
    return int(first), weights / weights.sum()


def mcnemar(*, fixed: np.ndarray, broken: np.ndarray) -> np.ndarray:
    """The exact, one-sided p-value of each fall; nan where nothing changed."""
    p_values = np.where(broken > 0, betainc(np.maximum(broken, 1e-9), fixed + 1, 0.5), 1.0)
    return np.where(fixed + broken > 0, p_values, np.nan)

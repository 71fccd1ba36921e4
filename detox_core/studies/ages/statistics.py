"""Errors, correlations and lines of many groups at once, with 95% intervals. NaN is undefined."""

from collections.abc import Callable

import numpy as np
from scipy.special import stdtr, stdtrit

from detox_core.metrics.counts import ratio
from detox_core.metrics.intervals import ALPHA, Z

Columns = dict[str, np.ndarray]
SMALL_GROUP = 30
FEWEST_TO_TEST = 10
_ROUND_OFF = 1e-9  # years; without it, an error that is constant would pass every test


class Groups:
    """Sums over rows, by their `codes` from 0 to `size` - 1."""

    def __init__(self, codes: np.ndarray, size: int) -> None:
        self.codes, self.size = codes, size
        self.n = np.bincount(codes, minlength=size)

    def sum(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.codes, values, self.size)

    def mean(self, values: np.ndarray) -> np.ndarray:
        return ratio(self.sum(values), self.n)

    def centred(self, values: np.ndarray) -> np.ndarray:
        deviations = values - self.mean(values)[self.codes]
        return np.where(np.abs(deviations) < _ROUND_OFF, 0, deviations)

    def variance_of_mean(self, values: np.ndarray) -> np.ndarray:
        return ratio(self.sum(self.centred(values) ** 2), self.n * (self.n - 1))

    def cautious_variance(self, values: np.ndarray) -> np.ndarray:
        """Of the mean. A few rows can agree by luck, so a small group scatters no less than all groups do."""
        own = self.variance_of_mean(values)
        pooled = (self.centred(values) ** 2).sum() / max(len(values) - np.count_nonzero(self.n), 1)
        return np.where(self.n < SMALL_GROUP, np.maximum(own, ratio(np.full(self.size, pooled), self.n)), own)

    def rest(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For the rows outside each group: their number, their mean and its variance."""
        n = len(values) - self.n
        mean = ratio(values.sum() - self.sum(values), n)
        squares = np.maximum((values**2).sum() - self.sum(values**2) - n * mean**2, 0)
        return n, mean, ratio(squares, n * (n - 1))


def interval(name: str, value: np.ndarray, variance: np.ndarray, freedom: np.ndarray) -> Columns:
    half = stdtrit(np.where(freedom > 0, freedom, np.nan), 1 - ALPHA / 2) * np.sqrt(variance)
    return {name: value, f"{name}_low": value - half, f"{name}_high": value + half}


def p_value(value: np.ndarray, variance: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Two-sided, that the true value is zero."""
    t = np.abs(value) / np.maximum(np.sqrt(variance), _ROUND_OFF)
    return 2 * stdtr(np.where(freedom > 0, freedom, np.nan), -t)


def combined(*parts: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The variance and Welch's degrees of freedom of a sum of independent (variance, freedom) parts."""
    floored = [(np.maximum(variance, _ROUND_OFF**2), freedom) for variance, freedom in parts]
    total = np.sum([variance for variance, _ in floored], axis=0)
    return total, total**2 / np.sum([ratio(variance**2, freedom) for variance, freedom in floored], axis=0)


def accuracy(groups: Groups, *, ages: np.ndarray, estimates: np.ndarray) -> Columns:
    """n, mae*, rmse*, pearson*, slope*, intercept* and mean_error*."""
    n, errors = groups.n, estimates - ages
    mae = interval("mae", groups.mean(abs(errors)), groups.cautious_variance(abs(errors)), n - 1)
    mae["mae_low"] = np.maximum(mae["mae_low"], 0)
    # Squared errors are skewed, so their mean gets its interval on the log scale.
    squared = groups.mean(errors**2)
    relative = groups.variance_of_mean(errors**2) / np.maximum(squared, _ROUND_OFF) ** 2
    logs = interval("rmse", np.zeros(groups.size), relative, np.where(n < FEWEST_TO_TEST, 0, n - 1))
    rmse = {name: np.sqrt(squared * np.exp(log)) for name, log in logs.items()}
    mean = interval("mean_error", groups.mean(errors), groups.cautious_variance(errors), n - 1)
    return {"n": n} | mae | rmse | _line(groups, ages, estimates) | mean


def _line(groups: Groups, ages: np.ndarray, estimates: np.ndarray) -> Columns:
    n, x, y = groups.n, groups.centred(ages), groups.centred(estimates)
    xx, xy, yy = groups.sum(x * x), groups.sum(x * y), groups.sum(y * y)
    slope, pearson = ratio(xy, xx), np.clip(ratio(xy, np.sqrt(xx * yy)), -1, 1)
    scatter = ratio(np.maximum(yy - slope * xy, 0), n - 2)
    middle = groups.mean(ages)
    intercept = groups.mean(estimates) - slope * middle
    fisher = np.arctanh(np.clip(pearson, -1 + 1e-15, 1 - 1e-15))
    half = Z * np.sqrt(ratio(np.ones(groups.size), n - 3))
    return (
        {"pearson": pearson, "pearson_low": np.tanh(fisher - half), "pearson_high": np.tanh(fisher + half)}
        | interval("slope", slope, ratio(scatter, xx), n - 2)
        | interval("intercept", intercept, ratio(scatter, n) + ratio(scatter * middle**2, xx), n - 2)
    )


def drift(
    groups: Groups,
    ages: np.ndarray,
    errors: np.ndarray,
    doubt: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]] | None,
) -> dict[str, float]:
    """The slope of the errors on age. Within groups, so that an old group that is off makes no drift."""
    x, freedom = groups.centred(ages), len(ages) - np.count_nonzero(groups.n) - 1
    if not x.any() or freedom < FEWEST_TO_TEST:
        return {"n": len(ages), "drifts_p": np.nan}
    weights = x / (x @ x)
    slope = weights @ errors
    squares = (groups.centred(errors) - slope * x) ** 2 * len(ages) / freedom
    # Errors often grow with age, so the larger of the plain and the sandwich variance.
    own = np.array([max(weights**2 @ squares, squares.mean() / (x @ x))]), np.array([freedom])
    variance, freedoms = combined(own, doubt(weights)) if doubt else own
    found = interval("drift", np.array([10 * slope]), 100 * variance, freedoms)
    ends = {"youngest": ages.min(), "oldest": ages.max()}
    ends |= {f"at_{name}": errors.mean() + slope * (age - ages.mean()) for name, age in ends.items()}
    found["drifts_p"] = p_value(slope, variance, freedoms)
    return {"n": len(ages)} | {name: values.item() for name, values in found.items()} | ends


def as_one_group(*, ages: np.ndarray, estimates: np.ndarray) -> dict[str, float]:
    """`accuracy` over the rows that have both values."""
    both = ~np.isnan(ages + estimates)
    found = accuracy(Groups(np.zeros(both.sum(), int), 1), ages=ages[both], estimates=estimates[both])
    return {name: values[0].item() for name, values in found.items()}


def tests(groups: Groups, errors: np.ndarray) -> Columns:
    """Uncorrected p-values: that a group's mean error is zero, and that it equals the other groups'."""
    mean, own = groups.mean(errors), (groups.cautious_variance(errors), groups.n - 1)
    others, their_mean, their_variance = groups.rest(errors)
    return {
        "off_p": p_value(mean, *own),
        "differs_p": p_value(mean - their_mean, *combined(own, (their_variance, others - 1))),
    }

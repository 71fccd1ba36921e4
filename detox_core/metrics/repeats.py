"""How much less rows tell when several show one person. A design effect of 4 makes 80 rows worth 20."""

import numpy as np
from scipy.special import stdtrit

from detox_core.metrics.counts import ratio
from detox_core.metrics.intervals import ALPHA, Z

_FEWEST_TO_COMPARE = 3


def _draws(strata: np.ndarray, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A draw is one unit's rows in one stratum: each draw's first row, and each row's draw."""
    _, first, draw = np.unique(strata * (units.max() + 1) + units, return_index=True, return_inverse=True)
    return first, draw


def _likeness(*parts: np.ndarray) -> np.ndarray:
    """The correlation within draws, from the sums of squares between and within them; nan if undefined."""
    between, between_df, within, within_df, spread = parts
    between, within = ratio(between, between_df), ratio(within, within_df)
    total = between + (ratio(spread, between_df) - 1) * within
    return np.clip(ratio(between - within, np.where(total > 1e-12, total, 0)), 0, 1)


def design_effects(
    outcome: np.ndarray, strata: np.ndarray, units: np.ndarray | None, size: int
) -> np.ndarray:
    """For the mean `outcome` of each stratum, (size,).

    How alike one unit's rows are is estimated over all strata at once, unless a stratum's are clearly
    more alike. Where it cannot be, a unit counts as a single row.
    """
    if units is None:
        return np.ones(size)
    first, draw = _draws(strata, units)
    outcome, rows, n = outcome.astype(float), np.bincount(draw), np.bincount(strata, minlength=size)
    if len(first) == len(draw):
        return np.ones(size)
    typical = np.nan_to_num(ratio(np.bincount(strata[first], rows**2, size), n), nan=1.0)
    between_df = len(first) - np.count_nonzero(n)
    if between_df < _FEWEST_TO_COMPARE:
        return typical
    draws = np.bincount(strata[first], minlength=size)
    of_draws = np.bincount(strata[first], np.bincount(draw, outcome) ** 2 / rows, size)
    between = of_draws - np.nan_to_num(ratio(np.bincount(strata, outcome, size) ** 2, n))
    within = np.bincount(strata, outcome**2, size) - of_draws
    parts = np.stack([between, draws - 1, within, n - draws, n - typical]) * (n > 0)
    common, own = np.nan_to_num(_likeness(*parts.sum(axis=1)), nan=1.0), _likeness(*parts)
    # One group's pictures may be video frames while another's are not.
    scatter = (1 - common) * (common + 1 / typical) * np.sqrt(2 / (draws - 1).clip(1))
    alike = np.where(own > common + 3 * scatter, own, common)
    # That likeness is itself uncertain when there are few units.
    doubt = (stdtrit(between_df, 1 - ALPHA / 2) / Z) ** 2
    return np.minimum((1 + (typical - 1) * alike) * doubt, typical)


def spill(outcome: np.ndarray, strata: np.ndarray, units: np.ndarray) -> float:
    """The further effect on a plain mean over strata, from units that have rows in several of them."""
    n, (first, draw) = np.bincount(strata)[strata], _draws(strata, units)
    of_draws = np.bincount(draw, (outcome - np.bincount(strata, outcome)[strata] / n) / n)
    apart = (of_draws**2).sum()
    return max(float((np.bincount(units[first], of_draws) ** 2).sum() / apart), 1.0) if apart > 1e-18 else 1.0


def relative_error(effects: np.ndarray, strata: np.ndarray, units: np.ndarray) -> float:
    """Of the occupied strata's design effects. One that counts a whole unit as one row has none."""
    draws = len(_draws(strata, units)[0])
    estimated = max(1 - effects.mean() * draws / len(units), 0)
    return float(estimated * np.sqrt(2 / max(draws - len(effects), _FEWEST_TO_COMPARE)))

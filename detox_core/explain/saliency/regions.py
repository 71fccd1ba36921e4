"""How much of a map lies in a rectangle. Pictures are the samples, never pixels."""

from dataclasses import dataclass

import numpy as np

from detox_core.errors import DetoxError
from detox_core.explain.saliency.overlay import enlarged
from detox_core.metrics.intervals import Estimate

Region = tuple[float, float, float, float]  # left, top, right and bottom, as fractions of the picture
GRID = 100
SIGNIFICANT = 0.01
_HIGH, _DECREASE = 0.05, 0.001
_RESAMPLES, _FEWEST_FOR_INTERVAL = 2000, 5


@dataclass(frozen=True)
class SignedRank:
    """A one-sided Wilcoxon test for values above 0. `effect` is the rank-biserial correlation."""

    p: float
    effect: float
    n: int  # without the zeros, which have no sign


def mask_of(region: Region) -> np.ndarray:
    left, top, right, bottom = (round(GRID * edge) for edge in region)
    mask = np.zeros((GRID, GRID), dtype=bool)
    mask[top:bottom, left:right] = True
    if min(region) < 0 or max(region) > 1 or mask.all() or not mask.any():
        raise DetoxError("The rectangle must cover part of the picture, and not all of it. Move its edges.")
    return mask


def peak_scaled(maps: np.ndarray) -> np.ndarray:
    """Each map from −1 to 1. One with no signal stays 0."""
    peaks = np.abs(maps).max(axis=(1, 2), keepdims=True)
    return maps / np.where(peaks > 0, peaks, 1)


def _sizes(maps: np.ndarray) -> np.ndarray:
    on_grid = np.array([enlarged(saliency, (GRID, GRID)) for saliency in maps], dtype=float)
    return np.abs(peak_scaled(on_grid)) / 2


def within(maps: np.ndarray, region: Region) -> dict[str, np.ndarray]:
    """RRF, HRF, MRR and DET for each map; NaN where it is undefined."""
    p, mask = _sizes(maps), mask_of(region)
    p[~p.any(axis=(1, 2))] = np.nan
    inside, outside = p[:, mask].mean(axis=1), p[:, ~mask].mean(axis=1)
    return {
        "RRF": p[:, mask].sum(axis=1) / p.sum(axis=(1, 2)),
        "HRF": np.where(np.isnan(inside), np.nan, (p[:, mask] > _HIGH).mean(axis=1)),
        "MRR": inside / np.where(outside > 0, outside, np.nan),
        "DET": inside - outside,
    }


def between(before: np.ndarray, after: np.ndarray, region: Region) -> dict[str, np.ndarray]:
    """ADR and DIF for each pair of maps; NaN where either has no signal. RDDT is the test of ADR."""
    fall = (_sizes(before) - _sizes(after))[:, mask_of(region)]
    defined = np.where(before.any(axis=(1, 2)) & after.any(axis=(1, 2)), 1, np.nan)
    return {"ADR": defined * fall.mean(axis=1), "DIF": defined * (fall > _DECREASE).mean(axis=1)}


def mean_of(values: np.ndarray) -> Estimate:
    """Over the pictures where it is defined, with a 95% bootstrap interval."""
    values = values[~np.isnan(values)]
    if len(values) < _FEWEST_FOR_INTERVAL:
        return Estimate(float(values.mean()) if len(values) else np.nan, np.nan, np.nan, len(values))
    means = np.random.default_rng(0).choice(values, (_RESAMPLES, len(values))).mean(axis=1)
    low, high = np.quantile(means, [0.025, 0.975])
    return Estimate(float(values.mean()), float(low), float(high), len(values))


def signed_rank(values: np.ndarray) -> SignedRank:
    from scipy.stats import wilcoxon

    values = values[np.abs(values) > 1e-7]  # Round-off is no difference.
    if not (n := len(values)):
        return SignedRank(1.0, 0.0, 0)
    test = wilcoxon(values, alternative="greater")
    return SignedRank(float(test.pvalue), float(4 * test.statistic / (n * (n + 1)) - 1), n)

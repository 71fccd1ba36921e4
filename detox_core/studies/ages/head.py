"""An age head: ridge regression on features, cross-fitted so that no estimate is of a picture it saw."""

import numpy as np

from detox_core.base import jobs
from detox_core.errors import DetoxError

FOLDS = 5
FEWEST_TO_FIT = 50
# The cosine of standardised features above which two pictures may be copies of one.
# A mere lookalike loses nothing but the averaging over heads.
_COPY_ABOVE = 0.9
PENALTIES = np.logspace(-3, 1.5, 19)  # times the number of features
_ROWS_AT_ONCE = 1024


def cross_fit(
    *, real: np.ndarray, ages: np.ndarray, audited: np.ndarray, units: np.ndarray | None, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Held-out estimates of the real rows, and estimates of the audited rows.

    Each of five heads leaves out a fifth of the real rows. An audited picture gets their mean, which has the
    same line as the held-out estimates; a copy of a real picture gets the one head that left it out.
    """
    _, unit = np.unique(np.arange(len(ages)) if units is None else units, return_inverse=True)
    if unit.max() + 1 < FEWEST_TO_FIT or np.ptp(ages) == 0:
        raise DetoxError(
            f"An age head needs at least {FEWEST_TO_FIT} different real photographs, of different ages. "
            f"There are {unit.max() + 1}, aged {ages.min():g} to {ages.max():g}. Give a larger real table."
        )
    fold = (np.random.default_rng(seed).permutation(unit.max() + 1) % FOLDS)[unit]
    centre, scale = real.mean(axis=0), real.std(axis=0)
    # A channel that is all but dead on real photographs must not explode on generated ones.
    scale = np.maximum(scale, 0.05 * scale.mean() + 1e-12)
    real, audited = (real - centre) / scale, (audited - centre) / scale

    held_out, by_head = np.empty(len(real)), np.empty((FOLDS, len(audited)))
    for left_out in range(FOLDS):
        jobs.report("Fitting the age head", left_out, FOLDS)
        weight, bias = ridge(real[fold != left_out], ages[fold != left_out])
        held_out[fold == left_out] = real[fold == left_out] @ weight + bias
        by_head[left_out] = audited @ weight + bias
    original = _originals(real, audited)
    copies = np.flatnonzero(original >= 0)
    estimates = by_head.mean(axis=0)
    estimates[copies] = by_head[fold[original[copies]], copies]
    return held_out, estimates


def ridge(features: np.ndarray, ages: np.ndarray) -> tuple[np.ndarray, float]:
    """Weights and bias, at the penalty with the least leave-one-out error.

    The same as scikit-learn's RidgeCV, whose import alone takes longer than the whole demo.
    """
    centre = features.mean(axis=0, dtype=float)
    x, y = features - centre, ages - ages.mean()
    if tall := len(x) > x.shape[1]:
        squares, axes = np.linalg.eigh(x.T @ x)
        scores = x @ axes
    else:
        squares, axes = np.linalg.eigh(x @ x.T)
        scores = axes * np.sqrt(np.maximum(squares, 0))
    shrunk = 1 / (squares[:, None] + PENALTIES * x.shape[1])
    along = scores.T @ y
    leverage = scores**2 @ shrunk + 1 / len(x)
    left_out = (y[:, None] - scores @ (shrunk * along[:, None])) / (1 - leverage)
    best = shrunk[:, (left_out**2).sum(axis=0).argmin()]
    weight = axes @ (best * along) if tall else x.T @ (axes @ (best * (axes.T @ y)))
    return weight, float(ages.mean() - centre @ weight)


def _originals(real: np.ndarray, audited: np.ndarray) -> np.ndarray:
    """The real row that each audited row copies, or -1. Features also find a copy that was saved again."""
    real, audited = (rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12) for rows in (real, audited))
    found = np.empty(len(audited), int)
    for start in range(0, len(audited), _ROWS_AT_ONCE):
        jobs.report("Looking for real pictures among the audited ones", start, len(audited))
        cosines = audited[start : start + _ROWS_AT_ONCE] @ real.T
        found[start : start + _ROWS_AT_ONCE] = np.where(cosines.max(1) > _COPY_ABOVE, cosines.argmax(1), -1)
    return found

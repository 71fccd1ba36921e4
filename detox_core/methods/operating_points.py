"""What each group's rates would be at each threshold, and the choice among such candidates."""

import numpy as np

from detox_core.methods.problem import FEWEST_ROWS, Problem
from detox_core.metrics.counts import gap, mean_cell_accuracy
from detox_core.metrics.decisions import bar_for

TOLERATED_GAP = 0.05
_MOST_THRESHOLDS = 200
_LEEWAY, _STRAYING = 0.02, 3


def candidate_thresholds(margins: np.ndarray, most: int = _MOST_THRESHOLDS) -> np.ndarray:
    """Points between the scores, spread evenly over their ranks, the original 0 first."""
    distinct = np.unique(np.quantile(margins, np.linspace(0, 1, most), method="nearest"))
    between = (distinct[1:] + distinct[:-1]) / 2
    return np.concatenate([[0.0], between[np.argsort(np.abs(between))]])


def counts_at(thresholds: np.ndarray, margins: np.ndarray, problem: Problem) -> np.ndarray:
    """Counts (thresholds, groups, true, predicted) with the positive class as 1."""
    groups, is_positive = problem.groups, problem.labels == problem.positive
    order = np.argsort(thresholds)
    # A row is predicted positive at the thresholds that lie below its margin.
    passed = np.searchsorted(thresholds[order], margins, side="left")
    shape = (len(thresholds) + 1, groups.max() + 1, 2)
    histogram = np.bincount(
        np.ravel_multi_index((passed, groups, is_positive), shape), minlength=np.prod(shape)
    )
    negative = histogram.reshape(shape).cumsum(axis=0)
    return np.stack([negative[:-1], negative[-1] - negative[:-1]], axis=-1)[np.argsort(order)]


def merit(counts: np.ndarray, criterion: str, found: float | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Mean cell accuracy and gap of each candidate in `counts` (..., groups, 2, 2).

    With `found`, a candidate loses accuracy for finding another share of all the positives.
    """
    everyone = np.ones(counts.shape[-3], dtype=bool)
    accuracy = mean_cell_accuracy(counts, everyone)
    if found is not None:
        share = counts[..., 1, 1].sum(axis=-1) / counts[..., 1, :].sum(axis=(-2, -1)).clip(1)
        accuracy = accuracy - _STRAYING * (abs(share - found) - _LEEWAY).clip(0)
    return accuracy, np.nan_to_num(gap(counts, everyone, criterion, 1))


def best_candidate(accuracy: np.ndarray, gaps: np.ndarray, n_classes: int = 2) -> tuple[int, tuple[str, ...]]:
    """The most accurate candidate within the tolerated gap, unless that is little better than a constant.

    Failing that, the best trade-off among the useful ones, with a note that says so.
    """
    useful = accuracy >= useful_accuracy(accuracy, n_classes)
    if (feasible := useful & (gaps <= TOLERATED_GAP)).any():
        return int(np.where(feasible, accuracy, -1).argmax()), ()
    best = int(np.where(useful, accuracy - gaps, -np.inf).argmax())
    return best, gap_notes(gaps[best])


def useful_accuracy(accuracy: np.ndarray, n_classes: int = 2) -> float:
    """Halfway from a constant classifier to the most accurate candidate."""
    return float(min(accuracy.max(), (1 / n_classes + accuracy.max()) / 2))


def floor_shifts(
    logits: np.ndarray, labels: np.ndarray, codes: np.ndarray, positive: int, floor: float
) -> dict[int, float]:
    """How far to raise the positive logit so that each group's positives are found at the floor's rate.

    It aims a standard error higher, so as to hold on new pictures. Groups with few positives are left out,
    and the key -1 stands for everyone.
    """
    leads = logits[:, positive] - np.delete(logits, positive, axis=1).max(axis=1)
    wanted = labels == positive
    large = np.flatnonzero(np.bincount(codes[wanted]) >= 2 * FEWEST_ROWS).tolist()

    def shift(own: np.ndarray) -> float:
        share = min(floor + np.sqrt(floor * (1 - floor) / len(own)), 1)
        return max(-bar_for(own, share, leads), 0.0)

    everyone = shift(leads[wanted]) if wanted.any() else 0.0
    return {-1: everyone} | {code: shift(leads[wanted & (codes == code)]) for code in large}


def gap_notes(left: float) -> tuple[str, ...]:
    note = (
        f"The best trade-off found, used here, leaves a gap of {100 * left:.0f} points on the pictures "
        f"learnt from. The aim was {100 * TOLERATED_GAP:g}."
    )
    return (note,) if left > TOLERATED_GAP else ()

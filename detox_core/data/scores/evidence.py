"""Whether the true classes contradict a reading of the scores, by more than a weak model's luck."""

import math

import numpy as np
import pandas as pd

_CLEAR = 3.09  # Standard errors: scores that know nothing pass this once in 1,000 times.
_LEAST_GAIN = 0.1


def auc(margins: np.ndarray, positives: np.ndarray) -> float:
    """The share of pairs in which the positive row has the higher score."""
    n, others = positives.sum(), (~positives).sum()
    ranks = pd.Series(margins).rank().to_numpy()
    return float((ranks[positives].sum() - n * (n + 1) / 2) / (n * others)) if n and others else 0.5


def direction(margins: np.ndarray, positives: np.ndarray) -> int:
    """1 if the scores clearly rise with the positive class, -1 if they clearly fall, and else 0."""
    n, others, lead = positives.sum(), (~positives).sum(), auc(margins, positives) - 0.5
    if abs(lead) < _LEAST_GAIN / 2:
        return 0
    error = pd.Series(margins).rank().std() / math.sqrt(n * others * (n + others))
    return int(np.sign(lead)) * bool(abs(lead) > _CLEAR * error)


def confusion(labels: np.ndarray, said: np.ndarray, classes: int) -> np.ndarray:
    return np.bincount(labels * classes + said, minlength=classes**2).reshape(classes, classes)


def best_order(counts: np.ndarray) -> np.ndarray:
    """For each true class, the answer that should stand for it, to be right most often within each class."""
    same = np.arange(len(counts))
    if (counts[same, same] == counts.max(axis=1)).all():
        return same
    from scipy.optimize import linear_sum_assignment

    rates = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return linear_sum_assignment(rates + 1e-9 * np.eye(len(counts)), maximize=True)[1]


def better_order(counts: np.ndarray) -> np.ndarray | None:
    """`best_order`, if it clearly beats the order as it is, allowing for the number of orders tried."""
    best, size, sizes = best_order(counts), len(counts), np.maximum(counts.sum(axis=1), 1)
    order, left = np.arange(size), {at for at in range(size) if best[at] != at}
    # Each cycle of exchanged classes is judged alone, so that one real swap is not lost among many classes.
    while left:
        cycle = [left.pop()]
        while (following := int(best[cycle[-1]])) in left:
            left.remove(following)
            cycle.append(following)
        new, old = counts[cycle, best[cycle]], counts[cycle, cycle]
        gain = ((new - old) / sizes[cycle]).sum()
        variance = ((new + old) / sizes[cycle] ** 2).sum()
        tried = math.log(math.perm(size, len(cycle)) // len(cycle))
        if gain >= _LEAST_GAIN * len(cycle) and gain**2 > variance * (_CLEAR**2 + 2 * tried):
            order[cycle] = best[cycle]
    return None if (order == np.arange(size)).all() else order

"""What a correction erased, shown by the pictures at the two ends of it."""

from dataclasses import dataclass

import numpy as np

from detox_core.evaluation.trial import Trial
from detox_core.explain.gallery import taking_turns

OUTER = 0.1  # the share of each class that makes an end


@dataclass(frozen=True, eq=False)
class End:
    """`rows` has the most extreme picture of each class first. `of_group` of them are in group `code`.

    That is the group which gathers here most, beyond its share of the same classes elsewhere.
    """

    rows: np.ndarray
    code: int
    of_group: int
    expected: float  # how many of them would be in it, if the direction had nothing to do with groups


@dataclass(frozen=True, eq=False)
class Erased:
    """The widest of `directions` erased ones."""

    ends: tuple[End, End]
    directions: int


def erased(trial: Trial, split: str) -> Erased | None:
    """None for a correction that erases no direction, as when it only retrains or moves thresholds."""
    evaluator, edit, layer = trial.evaluator, trial.correction.edit, trial.correction.layer
    if edit is None or layer is None or not len(edit.right):
        return None
    rows = evaluator.rows(split)
    labels, codes = evaluator.samples.labels[rows], evaluator.grouping().codes[rows]
    along = evaluator.require_model().store.pooled(layer, rows) @ edit.right.T
    # Within each class, or skewed pictures would put one class at each end, whatever was erased.
    for label in np.unique(labels):
        along[labels == label] -= along[labels == label].mean(axis=0)
    removed = along @ np.linalg.qr(edit.left)[1].T
    place = removed @ np.linalg.svd(removed, full_matrices=False)[2][0]
    first, second = sorted(
        (_end(rows, labels, codes, sign * place) for sign in (1, -1)), key=lambda e: e.code
    )
    return Erased((first, second), len(edit.right))


def _end(rows: np.ndarray, labels: np.ndarray, codes: np.ndarray, place: np.ndarray) -> End:
    order, kept, expected = np.argsort(place, kind="stable"), [], np.zeros(codes.max() + 1)
    for label in np.unique(labels):
        own = order[labels[order] == label]
        kept.append(own[: max(1, round(OUTER * len(own)))])
        expected += len(kept[-1]) * np.bincount(codes[own], minlength=len(expected)) / len(own)
    outer = np.concatenate(kept)
    found = np.bincount(codes[outer], minlength=len(expected))
    code = int((found - expected).argmax())
    return End(taking_turns(rows[outer], labels[outer]), code, int(found[code]), float(expected[code]))

"""Where a score becomes a positive answer: at a given threshold, or wherever finds enough positives."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from detox_core.data.samples import Samples
from detox_core.errors import DetoxError, Notice
from detox_core.evaluation.audit import Audit
from detox_core.metrics.decisions import bar_for, margins
from detox_core.spec import Spec

_RANKS_WELL, _LOPSIDED = 0.7, 0.25


@dataclass(frozen=True)
class OperatingPoint:
    """`threshold` is in the scores' own units, and `bar` is the same as a margin. None is the usual rule."""

    threshold: float | None
    bar: float | None = None


def _threshold(spec: Spec, samples: Samples) -> float | None:
    return samples.require_task().threshold if spec.thresholds else spec.threshold


def check(spec: Spec, samples: Samples) -> None:
    if not spec.has_operating_point:
        return
    threshold = _threshold(spec, samples)
    given = "thresholds" if spec.thresholds else "sensitivity" if threshold is None else "threshold"
    remedy = f"Leave out {{{given}}}"
    if samples.hard_predictions:
        raise DetoxError("Predicted classes have no threshold to move.", remedy + ", or give {scores}.")
    if samples.every_class:
        raise DetoxError(
            f"A threshold is for one class, and there are {len(samples.classes):,}.",
            "Name it with {positive}.",
        )
    probabilities = samples.score_scale == "probability"
    if threshold is not None and probabilities and not 0 < threshold < 1:
        raise DetoxError(
            f"The threshold is {threshold:g}, and these scores are probabilities.",
            "Set {threshold} between 0 and 1.",
        )


def settle(spec: Spec, samples: Samples, logits_of: Callable[[np.ndarray], np.ndarray]) -> OperatingPoint:
    """A sensitivity is met on the fit and tune rows, and never on the test split."""
    probabilities = samples.score_scale == "probability"
    if (threshold := _threshold(spec, samples)) is not None:
        return OperatingPoint(threshold, float(logit(threshold) if probabilities else threshold))
    if spec.sensitivity is None:
        has_none = samples.hard_predictions or len(samples.classes) > 2
        return OperatingPoint(None if has_none else 0.5 if probabilities else 0.0)
    rows = np.flatnonzero(np.isin(samples.splits, ("fit", "tune")))
    if not (positive := samples.labels[rows] == samples.positive).any():
        raise DetoxError(
            f"No “{samples.classes[samples.positive]}” picture lies in the fit or tune split, where a "
            "sensitivity is met.",
            "Add some, or give {threshold} instead.",
        )
    found = margins(logits_of(rows), samples.positive)
    bar = bar_for(found[positive], spec.sensitivity, found[~positive])
    return OperatingPoint(float(expit(bar)) if probabilities else bar, bar)


def hints(point: OperatingPoint, audit: Audit) -> list[Notice]:
    """A hint, if the usual threshold hides what the model can do."""
    right, n = (part.sum(axis=0) for part in audit.cells)
    is_usual = point.bar is None and point.threshold is not None
    if not (is_usual and (right < _LOPSIDED * n).any() and audit.curves.auc().value >= _RANKS_WELL):
        return []
    missed = int((right / n).argmin())
    return [
        Notice(
            "threshold-unsuited",
            f"At the usual threshold of {point.threshold:g}, {right[missed]:,} of {n[missed]:,} "
            f"“{audit.spoken[missed]}” pictures are right, although the scores rank them well. "
            "Gaps at this threshold say little.",
            "Set {threshold} to the one that you use, or give {sensitivity}.",
        )
    ]

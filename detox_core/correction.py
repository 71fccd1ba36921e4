"""A correction as an immutable value."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from detox_core.errors import DetoxError

GroupKey = tuple[str, ...]
Threshold = float | Sequence[float]
MAX_STRENGTH = 1.5
STRENGTHS = tuple(step / 20 for step in range(round(20 * MAX_STRENGTH) + 1))  # The stops of the slider.


@dataclass(frozen=True, eq=False)
class Edit:
    """h − s·left·right·(h − centre) on the channels: left (d, r), right (r, d), centre (d,)."""

    left: np.ndarray
    right: np.ndarray
    centre: np.ndarray

    @classmethod
    def projection(cls, directions: np.ndarray, centre: np.ndarray) -> "Edit":
        """Move every row to `centre` along orthonormal `directions` (r, d)."""
        return cls(directions.T, directions, centre)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return features - (features - self.centre) @ self.right.T @ self.left.T

    def fold(self, weight: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The linear layer that equals this edit followed by the given one."""
        removed = weight @ self.left @ self.right
        return weight - removed, bias + removed @ self.centre


@dataclass(frozen=True, eq=False)
class Thresholds:
    """How far the positive class's logit must lead, or else what is taken off each class's logit.

    A group that is not listed gets `common`.
    """

    common: Threshold
    by_group: Mapping[GroupKey, Threshold] = field(default_factory=dict)

    def of(self, keys: Sequence[GroupKey]) -> np.ndarray:
        return np.array([self.by_group.get(key, self.common) for key in keys])

    def offsets(self, keys: Sequence[GroupKey], positive: int, n_classes: int) -> np.ndarray:
        """What is taken off the logits, (groups, classes)."""
        return np.array(
            [class_offsets(self.by_group.get(key, self.common), positive, n_classes) for key in keys]
        )

    def above(self, bar: float) -> "Thresholds":
        """The same, measured from `bar`."""
        common, *own = np.subtract([self.common, *self.by_group.values()], bar).tolist()
        return Thresholds(common, dict(zip(self.by_group, own, strict=True)))


def class_offsets(threshold: Threshold, positive: int, n_classes: int) -> np.ndarray:
    """What a threshold takes off each class's logit."""
    offsets = np.asarray(threshold, dtype=float)
    return offsets if offsets.ndim else np.where(np.arange(n_classes) == positive, offsets, 0.0)


@dataclass(frozen=True, eq=False, kw_only=True)
class Correction:
    """An edit of a layer's output or new weights after it, and thresholds on the result."""

    layer: str | None = None
    edit: Edit | None = None
    weights: Mapping[str, np.ndarray] = field(default_factory=dict)
    thresholds: Thresholds | None = None
    notes: tuple[str, ...] = ()
    # From a method that cross-validates itself: rows that were left out, and the copy that never saw them.
    copies: tuple[tuple[np.ndarray, "Correction"], ...] = ()

    @property
    def changes_network(self) -> bool:
        return self.edit is not None or bool(self.weights)

    @property
    def needs_groups(self) -> bool:
        return self.thresholds is not None and bool(self.thresholds.by_group)


def checked_strength(strength: float) -> float:
    if not 0 <= strength < np.inf:
        raise DetoxError(
            f"The strength is {strength}.", "Choose 0 (no change) or more as {strength}; 1 is the usual."
        )
    return float(strength)


def finite(logits: np.ndarray) -> np.ndarray:
    """A corrected model's logits, which must fit single precision, as its export does."""
    if not (abs(logits) < np.finfo(np.float32).max).all():
        raise DetoxError("The corrected model overflows.", "Lower {strength}, or choose a later {layer}.")
    return logits

"""The whole set-up of a study, as plain values."""

import dataclasses
import hashlib
import json
import math
import os
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from detox_core.base.errors import DetoxError

DEMO = "demo"
SINCE_FORMAT_2 = ("threshold", "sensitivity")


@dataclass(frozen=True, kw_only=True)
class Spec:
    """What to audit. A field left at None is guessed from the data or the model."""

    data: str = DEMO
    target: str | None = None
    positive: str | None = None
    groups: tuple[str, ...] = ()
    seed: int = 0

    model: str | None = None
    arch: str | None = None
    image_size: int | None = None
    outputs: tuple[int, ...] | None = None
    scores: str | None = None

    # The operating point: a score to exceed, or the share of positives to find outside the test split.
    threshold: float | None = None
    sensitivity: float | None = None

    # For these three columns, "" means that there is none.
    image_column: str | None = None
    split_column: str | None = None
    identity_column: str | None = None
    images_folder: str | None = None
    split_roles: dict[str, str] = field(default_factory=dict)
    bins: dict[str, tuple[float, ...]] = field(default_factory=dict)
    include_missing: bool = False

    # Shaping, in this order after binning. A filter names values as they are once merged.
    merges: dict[str, dict[str, str]] = field(default_factory=dict)
    filters: dict[str, tuple[str, ...]] = field(default_factory=dict)
    sample: int | None = None
    skew: float | None = None

    # What the data and the model were when a saved study was written, and for which `task_key`.
    saved_digests: dict[str, str] = field(default_factory=dict, compare=False, repr=False)

    def __post_init__(self) -> None:
        # Python callers naturally pass Paths, lists and a lone column name.
        for name in ("data", "model", "images_folder"):
            if isinstance(value := getattr(self, name), os.PathLike):
                object.__setattr__(self, name, os.fspath(value))
        object.__setattr__(
            self, "groups", (self.groups,) if isinstance(self.groups, str) else tuple(self.groups)
        )
        if self.outputs is not None:
            object.__setattr__(self, "outputs", tuple(self.outputs))
        if self.positive is not None:
            object.__setattr__(self, "positive", str(self.positive))
        self._settle_shaping()
        self._check_operating_point()
        if not 0 <= self.seed < 2**32:
            raise DetoxError(f"The seed is {self.seed}. Choose a whole number from 0 to {2**32 - 1}.")
        if self.model and self.scores:
            raise DetoxError("Both a model and a column of scores were given. Give just one of them.")

    def __hash__(self) -> int:
        # Only what equal set-ups are sure to share: dictionaries compare whatever their order.
        return hash((self.data, self.target, self.positive, self.groups, self.model, self.scores, self.seed))

    def _check_operating_point(self) -> None:
        if self.threshold is not None and self.sensitivity is not None:
            raise DetoxError(
                "There are two operating points.", "Give {threshold} or {sensitivity}, not both."
            )
        if self.threshold is not None and not (
            isinstance(self.threshold, Real) and math.isfinite(self.threshold)
        ):
            raise DetoxError(
                f"The threshold is {self.threshold!r}.", "Set {threshold} to a score, such as 0.1."
            )
        if self.sensitivity is not None and not (
            isinstance(self.sensitivity, Real) and 0 < self.sensitivity <= 1
        ):
            raise DetoxError(
                f"The sensitivity is {self.sensitivity!r}.",
                "Set {sensitivity} to a share up to 1, such as 0.9.",
            )

    def _settle_shaping(self) -> None:
        merges = {
            column: {str(old): str(new) for old, new in pairs.items()}
            for column, pairs in self.merges.items()
            if pairs
        }
        filters = {
            column: (values,) if isinstance(values, str) else tuple(map(str, values))
            for column, values in self.filters.items()
        }
        object.__setattr__(self, "merges", merges)
        object.__setattr__(self, "filters", filters)
        if empty := [column for column, values in filters.items() if not values]:
            raise DetoxError(f"The filter on '{empty[0]}' keeps no value. Name some, or remove the filter.")
        if self.sample is not None and not (isinstance(self.sample, int) and self.sample >= 2):
            raise DetoxError(f"The sample size is {self.sample}. Choose a whole number of rows, 2 or more.")
        if self.skew is not None and not 0.5 <= self.skew <= 1:
            raise DetoxError(
                f"The skew is {self.skew}. Choose a share from 0.5 (class and group unrelated) to 1."
            )

    @property
    def task_key(self) -> str:
        """Like `key`, but the same wherever the files lie."""
        return dataclasses.replace(self, data="", model=None, images_folder=None, saved_digests={}).key

    @property
    def key(self) -> str:
        """A short name that is the same for equal set-ups."""
        text = json.dumps(self.to_dict(), sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def to_dict(self) -> dict[str, Any]:
        """A field that format 1 lacked is left out while it is None, so that earlier set-ups keep their key."""
        values = dataclasses.asdict(self).items()
        return {name: value for name, value in values if name not in SINCE_FORMAT_2 or value is not None}

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "Spec":
        bins = {column: tuple(edges) for column, edges in values.get("bins", {}).items()}
        fields: dict[str, Any] = values | {"bins": bins}
        return cls(**fields)

"""What a search found."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from detox_core.base.display import Displayed
from detox_core.data import added_attributes
from detox_core.data.samples import Origin, Samples
from detox_core.errors import Notice
from detox_core.evaluation.audit import Audit
from detox_core.evaluation.claims import Claim
from detox_core.explain.discovery.evidence import Answers
from detox_core.metrics import intervals, pairs
from detox_core.metrics.counts import Contrast
from detox_core.metrics.grouping import Grouping
from detox_core.metrics.intervals import Estimate
from detox_core.spec import Spec

OUTSIDE, INSIDE = 0, 1


@dataclass(frozen=True, eq=False, repr=False)
class Finding:
    """A slice. `inside` and `score` cover every row; `checked` holds the rows that confirm it or not.

    `harmed` is the class in which it makes the most extra mistakes on the rows that proposed it.
    """

    name: str
    source: str
    detail: str
    origin: Origin
    columns: tuple[str, ...]
    score: np.ndarray
    harmed: int
    z: float
    confirmed: bool
    also: tuple[str, ...]
    samples: Samples
    checked: Answers
    among: int = 1  # the slices that were checked
    goes_with: tuple[Claim[tuple[str, float, float]], ...] = ()  # a name, and its share inside and outside

    def __repr__(self) -> str:
        return f"<Finding {self.name!r}: {self.n:,} rows, {'' if self.confirmed else 'not '}confirmed>"

    @property
    def inside(self) -> np.ndarray:
        return self.score > 0

    @property
    def n(self) -> int:
        return int(self.inside.sum())

    @property
    def p_value(self) -> float:
        """One-sided, and before the correction for the number checked."""
        return float(ndtr(-self.z))

    @cached_property
    def audit(self) -> Audit:
        """Of the checking rows, inside against outside."""
        checked, samples = self.checked, self.samples
        sides = Grouping((self.name,), (("no",), ("yes",)), self.inside[checked.rows] * 1, np.ones(2, bool))
        return Audit(
            checked.labels, checked.predictions, sides, samples.classes, samples.positive, units=checked.units
        )

    def errors(self, side: int, label: int) -> Estimate:
        """The share of a class that the model gets wrong on one side."""
        right, n = (part[side, label] for part in self.audit.effective_cells)
        return Estimate.of(intervals.wilson(n - right, n), self.audit.cells[1][side, label])

    @cached_property
    def more_mistakes(self) -> Claim[int]:
        """That the harmed class's count of mistakes is higher inside, allowing for the slices checked."""
        (right, n), label = self.audit.cells, self.harmed
        if not n[:, label].all():
            return Claim(label, intervals.UNDEFINED, 1.0, self.among)
        wrong = Contrast(
            "mistakes",
            label,
            np.arange(2),
            *(part[:, label] for part in (n - right, n, self.audit.cell_effects)),
        )
        _, gap, p_value, among = pairs.tested([wrong.only(np.array([INSIDE, OUTSIDE]))], self.among)[0]
        return Claim(label, gap, p_value, among)

    @property
    def key(self) -> str:
        """Equal for slices of the same rows."""
        return hashlib.sha256(self.inside.tobytes()).hexdigest()[:12]

    @property
    def added_as(self) -> str | None:
        """Its name among the study's attributes, if it was made one."""
        cells = self.samples.attributes
        return next(
            (n for n in self.samples.spec.added or () if ((cells[n] == "yes") == self.inside).all()), None
        )

    def as_groups(self, name: str | None = None) -> Spec:
        """The study's set-up with this slice as a yes-or-no attribute, and as its groups."""
        name, samples = " ".join((self.name if name is None else name).split()), self.samples
        if name != (earlier := self.added_as):
            samples.check_new_name(name)
        spec = added_attributes.adding(samples, name, self.inside, self.origin, picked=True)
        return added_attributes.without(spec, earlier) if earlier and earlier != name else spec

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "source": self.source,
            "n": self.n,
            "confirmed": self.confirmed,
            "origin": str(self.origin),
            "p_value": self.p_value,
            "class": self.samples.classes[self.harmed],
            "errors_inside": self.errors(INSIDE, self.harmed).to_dict(),
            "errors_outside": self.errors(OUTSIDE, self.harmed).to_dict(),
            "more_mistakes": self.more_mistakes.to_dict(),
            "also": list(self.also),
            "goes_with": [
                dict(zip(("name", "inside", "outside"), claim.subject, strict=True)) | claim.to_dict()
                for claim in self.goes_with
            ],
        }


@dataclass(frozen=True, eq=False, repr=False)
class Discovery(Displayed):
    """`slices` were put to the check: the confirmed first, and the strongest first among those.

    `tried` counts the candidates of each source. `mistakes` are rows outside the test split, surest first.
    """

    samples: Samples
    slices: list[Finding]
    tried: dict[str, int]
    proposing: np.ndarray
    checking: np.ndarray
    mistakes: np.ndarray
    answers: np.ndarray  # the model's, on `mistakes`
    notes: list[Notice]
    warnings: list[Notice]

    def __repr__(self) -> str:
        return f"<Discovery: {len(self.confirmed)} of {len(self.slices)} checked slices confirmed>"

    @property
    def confirmed(self) -> list[Finding]:
        return [finding for finding in self.slices if finding.confirmed]

    def table(self) -> pd.DataFrame:
        """Every row's file, and yes or no for each slice."""
        columns = {finding.name: np.where(finding.inside, "yes", "no") for finding in self.slices}
        return pd.DataFrame({"file": self.samples.names} | columns)

    def mistakes_table(self) -> pd.DataFrame:
        classes = np.array(self.samples.classes, object)
        labels, files = self.samples.labels[self.mistakes], self.samples.names[self.mistakes]
        return pd.DataFrame({"file": files, "label": classes[labels], "answer": classes[self.answers]})

    def to_dict(self) -> dict[str, Any]:
        return {
            "slices": [finding.to_dict() for finding in self.slices],
            "tried": self.tried,
            "rows": {"proposing": len(self.proposing), "checking": len(self.checking)},
            "mistakes": self.mistakes_table().to_dict("records"),
            "notes": self.notes,
            "warnings": self.warnings,
        }

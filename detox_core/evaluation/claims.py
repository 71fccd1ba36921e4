"""A claim is a value: what it is about, its figure, and the test of that very subject.

Sentences, badges and marks are made from claims, so none can say more than its own test shows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from detox_core.metrics.intervals import ALPHA, Estimate, Z, json_number
from detox_core.metrics.significance import holm_adjusted

Subject = TypeVar("Subject", covariant=True)
T = TypeVar("T")


@dataclass(frozen=True)
class Claim(Generic[Subject]):
    """`p_value` already allows for the subject's having been picked from `among` candidates."""

    subject: Subject
    figure: Estimate
    p_value: float
    among: int = 1

    @property
    def beyond_chance(self) -> bool:
        return bool(self.p_value <= ALPHA)

    def to_dict(self) -> dict[str, float | bool | None]:
        numbers = {name: json_number(getattr(self.figure, name)) for name in ("value", "low", "high")}
        return numbers | {"p_value": json_number(self.p_value), "beyond_chance": self.beyond_chance}


def ranked(
    subjects: Sequence[Subject], figures: Sequence[Estimate], p_values: ArrayLike
) -> list[Claim[Subject]]:
    """A claim for every candidate, from each one's own p-value, the best supported first.

    Pass all that were looked at, not only the promising ones. A nan is no test, and comes last.
    """
    own = np.asarray(p_values, float)
    allowed, among = holm_adjusted(own), int(np.isfinite(own).sum())
    claims = [Claim(*parts, among) for parts in zip(subjects, figures, allowed.tolist(), strict=True)]
    return [claims[place] for place in np.argsort(own, kind="stable")]


def from_interval(subject: T, figure: Estimate, among: int = 1) -> Claim[T]:
    """That a figure is not zero, judged by how far its own interval reaches towards zero."""
    reach = figure.value - figure.low if figure.value > 0 else figure.high - figure.value
    p_value = 2 * among * ndtr(-Z * abs(figure.value) / max(reach, 1e-12))
    return Claim(subject, figure, float(np.minimum(p_value, 1)), among)


def supported(claims: Sequence[Claim[Subject]]) -> list[Claim[Subject]]:
    """Those that may be named."""
    return [claim for claim in claims if claim.beyond_chance]

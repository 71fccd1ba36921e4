"""Direct standardisation: each group's rate as if all groups had the same mix of strata."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from detox_core.metrics.counts import ratio
from detox_core.metrics.intervals import Tally
from detox_core.metrics.repeats import design_effects

_LEAST_SHARED, _LEAST_WORTH, _NOTABLE = 0.8, 0.15, 0.03


@dataclass(frozen=True, eq=False)
class Strata:
    """The rows behind one rate. `groups` and `strata` are numbered from 0, and every group has a row.

    The standard mix is that of all these rows, in the strata that every group has.
    """

    hit: np.ndarray
    groups: np.ndarray
    strata: np.ndarray
    units: np.ndarray | None = None

    def _summed(self, values: np.ndarray | None = None) -> np.ndarray:
        shape = self.groups.max() + 1, self.strata.max() + 1
        return np.bincount(self._cell, values, shape[0] * shape[1]).reshape(shape)

    @cached_property
    def _cell(self) -> np.ndarray:
        return self.groups * (self.strata.max() + 1) + self.strata

    @cached_property
    def n(self) -> np.ndarray:
        return self._summed()

    @cached_property
    def hits(self) -> np.ndarray:
        return self._summed(self.hit)

    @cached_property
    def _shared(self) -> np.ndarray:
        return self.n.sum(axis=0) * self.n.all(axis=0)

    @property
    def shared_rows(self) -> int:
        return int(self._shared.sum())

    @cached_property
    def _weights(self) -> np.ndarray:
        """Of one row in each group and stratum."""
        return self._shared / max(self.shared_rows, 1) / self.n.clip(1)

    @cached_property
    def rates(self) -> np.ndarray:
        return (self._weights * self.hits).sum(axis=1) if self.shared_rows else np.full(len(self.n), np.nan)

    def _counted(self, strata: np.ndarray | slice) -> np.ndarray:
        return self.hits[:, strata].sum(axis=1) / self.n[:, strata].sum(axis=1)

    @property
    def hardly_overlap(self) -> bool:
        """Whether many rows lie in strata that some group lacks, or a few rows stand for most of a group."""
        if self.shared_rows < _LEAST_SHARED * len(self.hit):
            return True
        # Leaving a stratum out can take a real gap with it, however few its rows.
        crude, shared = (np.ptp(self._counted(kept)) for kept in (slice(None), self._shared > 0))
        if abs(crude - shared) > max(_NOTABLE, crude / 2):
            return True
        worth = 1 / (self._weights**2 * self.n).sum(axis=1)
        return bool((worth < _LEAST_WORTH * self.n.sum(axis=1)).any())

    @cached_property
    def effective(self) -> Tally:
        """The rates as hits in as many independent, equal rows as they are worth."""
        shrunk = (self.hits + 1) / (self.n + 2)
        effect = design_effects(self.hit, self._cell, self.units, self.n.size).reshape(self.n.shape)
        variance = (self._weights**2 * self.n * shrunk * (1 - shrunk) * effect).sum(axis=1)
        centre = (self._weights * self.n * shrunk).sum(axis=1)
        n = np.nan_to_num(ratio(centre * (1 - centre), variance)) / self._spill()
        return self.rates * n, n

    def _spill(self) -> np.ndarray:
        """How much more a group's rate varies because one person has rows in several strata."""
        if self.units is None:
            return np.ones(len(self.n))
        off = self._weights.flat[self._cell] * (self.hit - ratio(self.hits, self.n).flat[self._cell])
        spills = []
        for group in range(len(self.n)):
            own = self.groups == group
            draws = np.unique(self.units[own] * self.n.shape[1] + self.strata[own], return_inverse=True)[1]
            spills.append(ratio(_squares(off[own], self.units[own]), _squares(off[own], draws)))
        return np.fmax(spills, 1.0)

    def narrowing_p(self, higher: int, lower: int) -> float:
        """The one-sided test that standardising narrows the difference between two groups.

        The strata can be idle in two ways: alike in their rates, or alike in both groups. Each is tested,
        and the weaker evidence counts.
        """
        sign = (self.groups == higher) * 1.0 - (self.groups == lower)
        sizes, pooled = self.n.sum(axis=1), ratio(self.hits.sum(axis=0), self.n.sum(axis=0))
        crude = self.hits.sum(axis=1) / sizes
        reweighed = sign * (1 / sizes[self.groups] - self._weights.flat[self._cell])
        by_rates = self._z(reweighed @ self.hit, reweighed * (self.hit - crude[self.groups]))
        risk, plain = pooled[self.strata], sign / sizes[self.groups]
        return float(ndtr(-min(by_rates, self._z(plain @ risk, plain * (risk - risk.mean())))))

    def _z(self, total: float, parts: np.ndarray) -> float:
        variance = max(parts @ parts, 0 if self.units is None else _squares(parts, self.units))
        return total / np.sqrt(variance) if variance > 1e-18 else 0.0


def _squares(values: np.ndarray, together: np.ndarray) -> float:
    return float((np.bincount(together, values) ** 2).sum())

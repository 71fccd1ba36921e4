"""The figures that a recommendation rests on, from rows that a correction has not learnt from.

They are the ones that an audit shows: counted, or estimated where cells are small.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from detox_core.comparison.goal import Goal
from detox_core.evaluation.audit import Audit
from detox_core.evaluation.evaluator import Evaluator
from detox_core.methods.problem import FULL_SAY
from detox_core.metrics.counts import TINY, cells, class_tallies, rates_of
from detox_core.metrics.intervals import UNDEFINED, Estimate, json_number, lowest_rate

UNUSUAL_STRENGTH = 0.1  # in merit, for each unit away from 1
_RESAMPLES = 60
_NEARLY_WORST = 0.03


def lowest_found(audit: Audit, estimated: bool | None = None) -> Estimate:
    """The share of positives found in the group where that is lowest. As the audit shows it, unless told."""
    if not (audit.estimated if estimated is None else estimated):
        kept = audit.compared_cells[:, audit.positive]
        return lowest_rate(*(part[kept, audit.positive] for part in (*audit.cells, audit.cell_effects)))
    if not np.isfinite(shown := audit.pooled.leading[:, audit.positive]).any():
        return UNDEFINED
    at = int(np.nanargmin(shown)), audit.positive
    value, low, high = (float(part[at]) for part in audit.pooled.cells)
    return Estimate(value, low, high, int(audit.cells[1][at]))


@dataclass(frozen=True, kw_only=True)
class Headlines:
    """`worst` is the lowest cell's accuracy, and `found` the lowest group's share of positives found."""

    accuracy: float
    gap: float
    worst: float
    found: float

    @classmethod
    def of(cls, audit: Audit, criterion: str, estimated: bool) -> "Headlines":
        """Two that are compared must both be `estimated`, or both counted."""
        shown = audit.pooled if estimated else audit
        return cls(
            accuracy=shown.mean_cell_accuracy.value,
            gap=float(np.nan_to_num(shown.gap(criterion).value)),
            worst=shown.worst_cell_accuracy.value,
            found=float(np.nan_to_num(lowest_found(audit, estimated).value)),
        )


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """The original and a correction on the same `n` rows.

    `gain` is the rise in the goal's merit, and `gain_noise` its standard error. `clearness` is how many
    standard errors the groups came closer by, or the worst ones rose by.
    """

    n: int
    estimated: bool
    before: Headlines
    after: Headlines
    gain: float
    gain_noise: float
    clearness: float
    near_constant: bool
    guessed: bool = False  # whether some rows' groups were
    gap_was_measured: bool = True
    gap_was_real: bool  # the original's gap is more than chance gives

    @property
    def accuracy_change(self) -> float:
        return self.after.accuracy - self.before.accuracy

    @property
    def worst_change(self) -> float:
        return self.after.worst - self.before.worst

    @property
    def gap_change(self) -> float:
        return self.after.gap - self.before.gap

    def to_dict(self) -> dict[str, Any]:
        sides = {
            side: {name: json_number(value) for name, value in asdict(getattr(self, side)).items()}
            for side in ("before", "after")
        }
        return {"n": self.n, "estimated": self.estimated, "guessed_groups": self.guessed, **sides}


class Judge:
    """Compares logits of `rows` with the original's. `fuller` judges more rows, these among them."""

    def __init__(
        self, evaluator: Evaluator, rows: np.ndarray, goal: Goal, fuller: "Judge | None" = None
    ) -> None:
        self._evaluator, self._rows, self._goal = evaluator, rows, goal
        self.audit = audit = evaluator.audit_of(rows, original := evaluator.logits(rows))
        self.before: Headlines = Headlines.of(audit, goal.criterion, audit.estimated)
        # Fewer rows may show the original as worse than it is, which must not count as a gain.
        self._to_beat = max(self._merit(side.before) for side in (self, fuller or self))
        self._lowest = audit.cell_accuracies[audit.grouping.counted] <= self.before.worst + _NEARLY_WORST
        self._weights = _resampled(audit, np.random.default_rng(evaluator.spec.seed))
        self._original = self._tallied(original, self._weights)

    def _merit(self, side: Headlines, least_gap: float = 0.0) -> float:
        return self._goal.merit(accuracy=side.accuracy, gap=max(side.gap, least_gap), worst=side.worst)

    def weigh(self, logits: np.ndarray) -> Evidence:
        audit, goal = self._evaluator.audit_of(self._rows, logits), self._goal
        after = Headlines.of(audit, goal.criterion, estimated := self.audit.estimated)
        accuracy, unevenness, _, lowest, _ = (self._tallied(logits, self._weights) - self._original).T
        gains = goal.merit(accuracy=accuracy, gap=unevenness, worst=lowest)
        signs = [gains, -unevenness] if goal.closes_gap else [gains]
        # A counted gap below what chance gives is luck. Estimates have had that taken out.
        luck = 0.0 if estimated else float(np.nan_to_num(audit.chance(goal.criterion).typical))
        return Evidence(
            n=len(logits),
            estimated=estimated,
            before=self.before,
            after=after,
            gain=self._merit(after, min(luck, self.before.gap)) - self._to_beat,
            gain_noise=float(gains[1:].std()),
            clearness=max(float(sign[0] / max(sign[1:].std(), 1e-9)) for sign in signs),
            near_constant=audit.near_constant,
            guessed=self._evaluator.is_regrouped,
            gap_was_measured=bool(self.audit.contrasts(goal.criterion)),
            gap_was_real=self.audit.chance(goal.criterion).exceeded,
        )

    def screened(self, candidates: Mapping[float, np.ndarray]) -> list[float]:
        """The strengths of these logits, the most promising first. Plain counts are quick enough for that."""
        goal, strengths = self._goal, np.array(sorted(candidates))
        figures = np.concatenate(
            [self._tallied(candidates[at], self._weights[:1]) for at in strengths.tolist()]
        )
        accuracy, unevenness, worst, _, found = figures.T
        loss, _, worst_loss, _, _ = (self._original[0] - figures).T
        allowed = (loss <= goal.accuracy_loss) & (
            found >= goal.floor if goal.floor else worst_loss <= goal.accuracy_loss
        )
        # Counts jump about from one strength to the next, so each is read with its neighbours.
        merit = np.pad(goal.merit(accuracy=accuracy, gap=unevenness, worst=worst), 1, "edge")
        merit = np.convolve(merit, [0.25, 0.5, 0.25], "valid") - UNUSUAL_STRENGTH * abs(strengths - 1)
        return strengths[np.lexsort((-merit, ~allowed))].tolist()

    def _tallied(self, logits: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """For each set of row weights, what the screen and the standard errors count: (sets, 5).

        That is accuracy, unevenness, the worst cell, the cells that were worst, and the fewest found.
        """
        audit, shape = self.audit, self.audit.counts.shape
        places = audit.cell_of_row * shape[-1] + self._evaluator.decide(logits)
        found = []
        for own in weights:
            counts = np.bincount(places, own, audit.counts.size).reshape(shape)[audit.grouping.counted]
            right, n = cells(counts)
            rates, say = right / n.clip(1e-9), np.minimum(n, FULL_SAY)
            large = np.where(n >= min(TINY, n.max()) - 1e-6, rates, 1)
            lowest = right[self._lowest].sum() / max(n[self._lowest].sum(), 1)
            accuracy = (say * rates).sum() / max(say.sum(), 1)
            found.append(
                [accuracy, self._unevenness(counts), large.min(), lowest, large[:, audit.positive].min()]
            )
        return np.array(found)

    def _unevenness(self, counts: np.ndarray) -> float:
        """Twice the groups' standard deviation in the criterion's rates: for two, about their gap."""
        criterion, variances = self._goal.criterion, []
        about = slice(None) if self.audit.covers_every_class(criterion) else [self.audit.positive]
        for rate in rates_of(criterion):
            hits, n = (part[:, about] for part in class_tallies(counts, rate))
            rates, say = hits / n.clip(1e-9), n / (n + 5 * FULL_SAY)
            common = (say * rates).sum(axis=0) / say.sum(axis=0).clip(1e-9)
            variances.append((say * (rates - common) ** 2).sum() / max(say.sum(), 1e-9))
        return 2 * float(np.sqrt(np.mean(variances)))


def _resampled(audit: Audit, random: np.random.Generator) -> np.ndarray:
    """Row weights (1 + resamples, rows): all ones, then Bayesian bootstraps that keep each cell's size.

    One person's pictures share a weight.
    """
    cell_of_row, draws = audit.cell_of_row, random.exponential(size=(_RESAMPLES, audit.n))
    draws = draws if audit.clusters is None else draws[:, audit.clusters]
    sizes = np.bincount(cell_of_row)[cell_of_row]
    scaled = [draw * sizes / np.bincount(cell_of_row, draw)[cell_of_row] for draw in draws]
    return np.stack([np.ones(len(cell_of_row)), *scaled])

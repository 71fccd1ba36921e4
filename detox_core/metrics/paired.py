"""What a correction did, from the same rows predicted before and after."""

from dataclasses import dataclass, field
from functools import cached_property, reduce

import numpy as np

from detox_core.metrics import intervals
from detox_core.metrics.counts import classes_in, spread
from detox_core.metrics.figures import Figures
from detox_core.metrics.intervals import UNDEFINED, Estimate, Limits
from detox_core.metrics.significance import ROUND_OFF, SEED, canonical, clearly_fell

RESAMPLES = 100
NEGLIGIBLE_SHARE = 0.1  # of the narrowing: a smaller rise of the worse group does not excuse levelling down
_LOST, _GAINED = 2, 1  # places in a joint count, which is indexed by 2 × before + after
# Half a row each way, since a handful of changes understates how far before and after can drift apart.
_UNSEEN_CHANGES = np.array([0, 0.5, 0.5, 0])


@dataclass(frozen=True, eq=False, kw_only=True)
class Paired:
    """Two audits and their joint counts (groups, true class, 4), which make the differences paired.

    `right` counts whether each prediction was right, and `selected` whether it was the positive class:
    never, only after, only before, both times. `changed` is the number of predictions that differ.
    """

    before: Figures
    after: Figures
    right: np.ndarray
    selected: np.ndarray
    changed: int
    _gap_changes: dict[str, Estimate] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def fixed(self) -> int:
        return int(self.right[..., _GAINED].sum())

    @cached_property
    def broken(self) -> int:
        return int(self.right[..., _LOST].sum())

    def _net_gain(self, right: np.ndarray) -> Limits:
        """The change in the mean accuracy of some cells: (..., cells, 4) -> (...)."""
        n = right.sum(axis=-1)
        fixed, broken = (intervals.mean_of_rates(right[..., place], n) for place in (_GAINED, _LOST))
        limits = intervals.net_gain(fixed, broken)
        return limits if self.changed else (limits[0], limits[0], limits[0])

    @cached_property
    def accuracy_change(self) -> Estimate:
        """After minus before in mean cell accuracy."""
        right = self.right[self.before.grouping.counted].reshape(-1, 4)
        return Estimate.of(self._net_gain(right), right.sum()) if right.any() else UNDEFINED

    def gap_change(self, criterion: str) -> Estimate:
        """After minus before: below zero, the gap narrowed."""
        if criterion not in self._gap_changes:
            old, new = self.before.unclipped_gap(criterion), self.after.unclipped_gap(criterion)
            if not old.defined:
                return UNDEFINED
            if not self.changed:
                return Estimate(0.0, 0.0, 0.0, old.n)
            after, before = (np.array([side.value, side.low, side.high]) for side in (new, old))
            value, low, high = intervals.difference(
                tuple(after), tuple(before), self._gap_correlation(criterion)
            )
            # Neither gap can be below zero, which bounds the change.
            limits = value, np.maximum(low, -old.high), np.minimum(high, new.high)
            self._gap_changes[criterion] = Estimate.of(limits, old.n)
        return self._gap_changes[criterion]

    def _gap_correlation(self, criterion: str) -> float:
        """How closely the two gaps move together when each group's rows are resampled."""
        random = np.random.default_rng(SEED)
        spreads = []
        for rate, (codes, _, _) in self.before.compared(criterion).items():
            used = classes_in(rate, len(self.before.classes), self.before.positive)
            joint = canonical(
                (self.right if rate == "accuracy" else self.selected)[codes][:, used].sum(axis=1)
            )
            n = joint.sum(axis=1)
            shares = (joint + _UNSEEN_CHANGES) / (n[:, None] + _UNSEEN_CHANGES.sum())
            drawn = random.multinomial(n, shares, size=(RESAMPLES, len(n)))
            spreads.append(
                spread(np.stack([drawn[..., place] + drawn[..., 3] for place in (_LOST, _GAINED)]) / n)
            )
        gaps = reduce(np.fmax, spreads)
        return float(np.corrcoef(gaps)[0, 1]) if gaps.std(axis=1).min() > ROUND_OFF else 0.0

    @cached_property
    def cell_columns(self) -> dict[str, np.ndarray]:
        """The columns of `cell_table`, for callers that cannot spare the time to build a frame."""
        table = self.before.cell_columns()
        marks = {name: table.pop(name) for name in ("small", "counted")}
        figures = {
            "before": intervals.wilson(*self.before.cells),
            "after": intervals.wilson(*self.after.cells),
            "change": self._net_gain(self.right[:, :, None, :]),
        }
        for name, (value, low, high) in figures.items():
            table |= {name: value.ravel(), f"{name}_low": low.ravel(), f"{name}_high": high.ravel()}
        fixed, broken = self.right[..., _GAINED].ravel(), self.right[..., _LOST].ravel()
        marks["clearly_worse"] = clearly_fell(fixed=fixed, broken=broken)
        return table | {"fixed": fixed, "broken": broken} | marks

    @cached_property
    def fallen(self) -> np.ndarray:
        """Rows of `cell_table` whose accuracy fell, largest fall first."""
        table = self.cell_columns
        order = np.lexsort((table["label"], table["group"], -table["n"], table["change"].round(12)))
        return order[(table["broken"] > table["fixed"])[order]]

    def levelled_down(self, criterion: str) -> bool:
        """Whether the gap narrowed because the better group fell, with next to no gain for the worse one."""
        if not self.after.gap(criterion).value < self.before.gap(criterion).value - ROUND_OFF:
            return False
        old, new = (
            {
                rate: 1 - hits / n if rate == "false_positive_rate" else hits / n
                for rate, (_, hits, n) in audit.compared(criterion).items()
            }
            for audit in (self.before, self.after)
        )
        rate = max(old, key=lambda rate: np.ptp(old[rate]))  # the rate that set the gap
        moves = new[rate] - old[rate]
        fall, rise = -moves[old[rate] == old[rate].max()].mean(), moves[old[rate] == old[rate].min()].mean()
        return bool(fall > 0 and rise <= NEGLIGIBLE_SHARE * (fall + rise))

"""What a correction did, from the same rows predicted before and after."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from detox_core.base.remembering import remembered
from detox_core.metrics import intervals
from detox_core.metrics.counts import TINY, classes_in, spread
from detox_core.metrics.estimates import Assessment, Pooled
from detox_core.metrics.figures import Figures
from detox_core.metrics.intervals import ALPHA, UNDEFINED, Estimate, Limits
from detox_core.metrics.repeats import design_effects
from detox_core.metrics.significance import ROUND_OFF, SEED, holm_adjusted, mcnemar

RESAMPLES = 100
NEGLIGIBLE_SHARE = 0.1  # of the narrowing: a smaller rise of the worse group does not excuse levelling down
_LOST, _GAINED = 2, 1  # places in a joint count, which is indexed by 2 × before + after
# Half a row each way, since a handful of changes understates how far before and after can drift apart.
_UNSEEN_CHANGES = np.array([0, 0.5, 0.5, 0])


@dataclass(frozen=True, eq=False)
class Paired:
    """Two audits of the same rows. Their joint counts make the differences paired."""

    before: Assessment
    after: Assessment

    def _joint(self, wanted: np.ndarray | int) -> np.ndarray:
        """Rows (groups, true class, 4) answered as `wanted`: never, only after, only before, both times."""
        old, new, shape = self.before.predictions, self.after.predictions, (*self.before.cells[1].shape, 4)
        places = 4 * self.before.cell_of_row + 2 * (old == wanted) + (new == wanted)
        return np.bincount(places, minlength=np.prod(shape)).reshape(shape)

    @cached_property
    def right(self) -> np.ndarray:
        return self._joint(self.before.labels)

    @cached_property
    def changed(self) -> int:
        return int((self.before.predictions != self.after.predictions).sum())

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

    def _effects(self, *, mean: bool = False) -> np.ndarray:
        """The design effect on each cell's change, (groups, true class, 1)."""
        gain = self.after.right.astype(int) - self.before.right
        return self.before.design_effects(gain, "cell", mean=mean)[..., None]

    @cached_property
    def accuracy_change(self) -> Estimate:
        """After minus before in mean cell accuracy."""
        kept = self.before.compared_cells
        right = (self.right / self._effects(mean=True))[kept]
        return Estimate.of(self._net_gain(right), self.right[kept].sum()) if kept.any() else UNDEFINED

    @property
    def estimated(self) -> bool:
        return self.before.estimated or self.after.estimated

    @property
    def shown(self) -> tuple[Figures | Pooled, Figures | Pooled]:
        """Before and after as headlines give them: both counted, or both estimated."""
        return (self.before.pooled, self.after.pooled) if self.estimated else (self.before, self.after)

    @cached_property
    def shown_accuracy_change(self) -> Estimate:
        if not self.estimated:
            return self.accuracy_change
        # Two estimates from the same rows err together about as much as the rows' answers agree.
        never, gained, lost, always = np.moveaxis(self.right.sum(axis=0), -1, 0).astype(float)
        scatter = np.sqrt((never + gained) * (lost + always) * (never + lost) * (gained + always))
        size = (never + gained + lost + always).clip(1)
        together = ((never * always - gained * lost) / size).sum() / ((scatter / size).sum() + 1)
        old, new = (side.mean_cell_accuracy for side in self.shown)
        return self._difference(old, new, together)

    def shown_gap_change(self, criterion: str) -> Estimate:
        if not self.estimated:
            return self.gap_change(criterion)
        # Different groups may set the two gaps, so no credit is taken for the pairing.
        old, new = (side.gap(criterion) for side in self.shown)
        return self._difference(old, new, 0.0)

    def _difference(self, old: Estimate, new: Estimate, correlation: float) -> Estimate:
        if not old.defined or not self.changed:
            return Estimate(0.0, 0.0, 0.0, old.n) if old.defined else UNDEFINED
        return Estimate.of(intervals.difference(new.limits, old.limits, correlation), old.n)

    @remembered
    def gap_change(self, criterion: str) -> Estimate:
        """After minus before: below zero, the gap narrowed."""
        old, new = self.before.unclipped_gap(criterion), self.after.unclipped_gap(criterion)
        change = self._difference(old, new, self._gap_correlation(criterion))
        # Neither gap can be below zero, which bounds the change.
        return replace(change, low=max(change.low, -old.high), high=min(change.high, new.high))

    def _gap_correlation(self, criterion: str) -> float:
        """How closely the two gaps move together when each group's rows are resampled."""
        random, before, spreads = np.random.default_rng(SEED), self.before, []
        for contrast in before.contrasts(criterion):
            by_right = contrast.rate in ("accuracy", "true_positive_rate")
            if by_right or contrast.about == before.positive:
                used = classes_in(contrast.rate, len(before.classes), contrast.about)
                joint = self.right if by_right else self._joint(before.positive)
                joint = joint[contrast.codes][:, used].sum(axis=1)
                joint = joint[np.lexsort(joint.T)]  # By content, so that seeded draws ignore group order.
                n = joint.sum(axis=1)
                shares = (joint + _UNSEEN_CHANGES) / (n[:, None] + _UNSEEN_CHANGES.sum())
                drawn = random.multinomial(n, shares, size=(RESAMPLES, len(n)))
                spreads.append(
                    spread(np.stack([drawn[..., at] + drawn[..., 3] for at in (_LOST, _GAINED)]) / n)
                )
        gaps = reduce(np.fmax, spreads, np.zeros((2, RESAMPLES)))
        if gaps.std(axis=1).min() <= ROUND_OFF:
            return 0.0
        # Changes may cluster by person more than the answers themselves do.
        kept = before.compared_cells
        clustered = max(self._effects()[kept].mean() / before.cell_effects[kept].mean(), 1)
        return float(max(1 - (1 - np.corrcoef(*gaps)[0, 1]) * clustered, -1))

    @cached_property
    def cell_columns(self) -> dict[str, np.ndarray]:
        """The columns of `cell_table`, for callers that cannot spare the time to build a frame."""
        figures = intervals.as_columns(
            before=intervals.wilson(*self.before.effective_cells),
            after=intervals.wilson(*self.after.effective_cells),
            change=self._net_gain((self.right / self._effects())[:, :, None, :]),
        )
        figures |= {"fixed": self.right[..., _GAINED], "broken": self.right[..., _LOST]}
        return self.before.cell_columns(figures) | {"clearly_worse": self.fall_p_values <= ALPHA}

    @cached_property
    def fall_p_values(self) -> np.ndarray:
        """For each row of `cell_table`, allowing for the number of cells in which anything changed."""
        effective = (self.right / self._effects()).reshape(-1, 4)
        return holm_adjusted(mcnemar(fixed=effective[:, _GAINED], broken=effective[:, _LOST]))

    @cached_property
    def fallen(self) -> np.ndarray:
        """Rows of `cell_table` whose accuracy fell, largest fall first."""
        table = self.cell_columns
        order = np.lexsort((table["label"], table["group"], -table["n"], table["change"].round(12)))
        return order[(table["broken"] > table["fixed"])[order]]

    @cached_property
    def surest_falls(self) -> np.ndarray:
        """`fallen`, with the falls least likely to be luck first, so that one picture does not lead."""
        fallen = self.fallen
        return fallen[np.lexsort((self.cell_columns["change_high"][fallen], self.fall_p_values[fallen]))]

    @cached_property
    def weighed(self) -> tuple[float, float]:
        """The shares fixed and broken, with every cell weighed equally. They differ by the change shown."""
        if not (kept := self.before.compared_cells).any():
            return np.nan, np.nan
        n, moved = self.before.cells[1], (self.right[..., _GAINED], self.right[..., _LOST])
        # A cell of one picture must not count as wholly fixed or broken, so each leans on its class.
        lean = TINY * self.estimated
        shares = (
            (part + lean * part.sum(axis=0) / n.sum(axis=0).clip(1))[kept] / (n[kept] + lean)
            for part in moved
        )
        both_ways, gain = min(float(share.mean()) for share in shares), self.shown_accuracy_change.value
        return both_ways + max(gain, 0) * (self.fixed > 0), both_ways + max(-gain, 0) * (self.broken > 0)

    def moved(self, rate: str, about: int, codes: np.ndarray | None = None) -> tuple[Estimate, float]:
        """The change in a rate over everyone, or over some groups, and its two-sided p-value."""
        before, after = self.before, self.after
        used = classes_in(rate, len(before.classes), about)[before.labels]
        used &= True if codes is None else np.isin(before.grouping.codes, codes)
        if not (n := int(used.sum())):
            return UNDEFINED, np.nan
        was, now = (own.right if rate == "accuracy" else own.predictions == about for own in (before, after))
        step = (now.astype(int) - was)[used]
        units = None if before.clusters is None else before.clusters[used]
        effect = design_effects(step, np.zeros(n, np.int64), units, 1)[0]
        up, down = (np.asarray((step == way).sum() / effect) for way in (1, -1))
        limits = intervals.net_gain(*(intervals.wilson(part, np.asarray(n / effect)) for part in (up, down)))
        p_value = 2 * mcnemar(fixed=np.minimum(up, down), broken=np.maximum(up, down))
        return Estimate.of(limits, n), float(np.fmin(p_value, 1))

    def levelled_down(self, criterion: str) -> bool:
        """Whether the gap narrowed as the better group clearly fell, and the worse gained next to nothing."""
        was, now = (side.gap(criterion).value for side in self.shown)
        # The groups that set the gap as it is shown, which is never one of a picture or two.
        if not now < was - ROUND_OFF or (widest := self.before.widest(criterion)) is None:
            return False
        old, rates = widest
        new = self.after.contrast_like(old, criterion)
        sign = -1 if old.rate == "false_positive_rate" else 1
        gain, served = sign * (new.hits[np.isin(new.codes, old.codes)] - old.hits) / old.n, sign * rates
        fall, rise = -gain[served == served.max()].mean(), gain[served == served.min()].mean()
        hollow = fall > 0 and rise <= NEGLIGIBLE_SHARE * (fall + rise)
        return bool(hollow and self.moved(old.rate, old.about, old.codes[served == served.max()])[1] <= ALPHA)

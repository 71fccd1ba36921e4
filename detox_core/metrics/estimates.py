"""An audit's figures where cells are too small to count on, and what the estimates say of the attributes."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from detox_core.base.remembering import remembered
from detox_core.metrics.counts import CRITERIA, ODDS, SMALL, TINY, Contrast, ratio, tally
from detox_core.metrics.curves import Curves
from detox_core.metrics.decisions import leads
from detox_core.metrics.figures import Figures
from detox_core.metrics.intervals import (
    ALPHA,
    UNDEFINED,
    Estimate,
    Limits,
    Tally,
    as_json,
    exact,
    mean_of_rates,
    wilson,
)
from detox_core.metrics.pooling import DRAWS, Cells, Pool

_MOST_AT_ONCE = 320  # cells; the work grows with the cube
HIDDEN_GAP = 0.1  # when a gap this large cannot be ruled out, the groups are too small to tell
_ENDS = (ALPHA / 2, 1 - ALPHA / 2)
_FEWEST_TO_LEAD = 3  # pictures
_FEW_CELLS = 12
_CLEAR_EVIDENCE = math.log(10)


class Widest(NamedTuple):
    """The contrast that sets a gap, and the rates that it is judged by."""

    contrast: Contrast
    rates: np.ndarray


@dataclass(frozen=True)
class Driver:
    """An attribute's share of the differences. With no `attribute`, what only their combinations explain."""

    attribute: str | None
    share: float
    clear: bool


class _Table:
    """Estimates for the `kept` entries of a (groups, classes) table. A large one is pooled in parts."""

    def __init__(
        self, figures: Figures, tally: Tally, effect: np.ndarray, confidence: np.ndarray | None
    ) -> None:
        hits, n = tally
        kept, grouping = (n > 0) & figures.grouping.counted[:, None], figures.grouping
        self.codes, self.labels = codes, labels = np.nonzero(kept)
        self.place = np.cumsum(kept).reshape(kept.shape) - 1
        along = labels if n.shape[1] > len(n) else codes
        part = np.unique(along, return_inverse=True)[1] % math.ceil(max(len(codes), 1) / _MOST_AT_ONCE)
        self.parts: list[tuple[np.ndarray, Pool]] = []
        self.limits = np.full((3, *kept.shape), np.nan)
        for inside in (np.flatnonzero(part == number) for number in np.unique(part)):
            at = codes[inside], labels[inside]
            cells = Cells(
                hits=(hits / effect)[at],
                n=(n / effect)[at],
                pictures=n[at],
                classes=labels[inside],
                values=grouping.values[:, codes[inside]],
                ordered=grouping.ordered,
                confidence=None if confidence is None else confidence[at],
            )
            self.parts.append((inside, pool := Pool(cells)))
            self.limits[:, *at] = pool.rates, pool.low, pool.high
        self.limits = _allowed_by_counts(self.limits, hits * kept / effect, n * kept / effect)
        self.rates = self.limits[0][kept]

    @cached_property
    def draws(self) -> np.ndarray:
        draws = np.empty((DRAWS, len(self.codes)), np.float32)
        for inside, pool in self.parts:
            draws[:, inside] = pool.draws()
        return draws


def _allowed_by_counts(limits: np.ndarray, hits: np.ndarray, n: np.ndarray) -> np.ndarray:
    """Each estimate moved towards its count, until neither its cell's nor its group's interval rules it out.

    The range of one that had to move reaches as far as the count.
    """
    counted, low, high = wilson(hits, n)
    _, exact_low, exact_high = exact(hits, np.where(n > 0, n, np.nan), ALPHA / 2)
    value = limits[0].clip(np.maximum(low, exact_low), np.minimum(high, exact_high))
    of_group, low, high = mean_of_rates(hits, n)
    mean = ratio(np.nansum(value, axis=1), np.count_nonzero(n, axis=1))
    value += np.nan_to_num(ratio(abs(mean - mean.clip(low, high)), abs(mean - of_group)))[:, None] * (
        counted - value
    )
    reach = np.where(value == limits[0], value, counted)
    return np.array([value, np.minimum(limits[1], reach), np.maximum(limits[2], reach)])


def _around(value: float, low: float, high: float, n: int) -> Estimate:
    return Estimate(float(value), float(min(low, value)), float(max(high, value)), int(n))


class Pooled:
    """The accuracies and gaps of `figures`, from estimates in which small cells borrow strength."""

    def __init__(self, figures: Figures) -> None:
        self._figures = figures
        self._table = _Table(figures, figures.cells, figures.cell_effects, _confidence(figures))

    @property
    def cells(self) -> Limits:
        """Each cell's accuracy, (groups, true class); nan where it is empty or not counted."""
        value, low, high = self._table.limits
        return value, low, high

    @cached_property
    def groups(self) -> Limits:
        """Each group's class-balanced accuracy. A class that it lacks is taken to do as in other groups."""
        table, found = self._table, np.full((3, len(self._figures.counts)), np.nan)
        codes, first = np.unique(table.codes, return_index=True)
        if len(codes):
            sizes = np.bincount(table.labels)
            usual = np.bincount(table.labels, table.rates) / sizes.clip(1)
            beyond = np.vstack([table.rates, table.draws]) - usual[table.labels]
            means = (usual.sum() + np.add.reduceat(beyond, first, axis=1)) / np.count_nonzero(sizes)
            found[:, codes] = means[0], *np.quantile(means[1:], _ENDS, axis=0)
        return found[0], np.minimum(found[1], found[0]), np.maximum(found[2], found[0])

    @cached_property
    def mean_cell_accuracy(self) -> Estimate:
        if not (counted := self._figures.mean_cell_accuracy).defined:
            return UNDEFINED
        figures, value = self._figures, self._table.rates.mean()
        across = figures.design_effects(figures.right, "cell", mean=True) / figures.cell_effects
        low, high = np.quantile(self._table.draws.mean(axis=1), _ENDS)
        # People who appear in several cells tie them together, which draws do not know.
        if across.max() > 1.1:
            low = min(low, value + counted.low - counted.value)
            high = max(high, value + counted.high - counted.value)
        return _around(value, max(low, 0), min(high, 1), counted.n)

    @cached_property
    def leading(self) -> np.ndarray:
        """The accuracies of the cells that may set a headline or a rank; nan for the others."""
        enough = self._figures.compared_cells & (self._figures.cells[1] >= _FEWEST_TO_LEAD)
        return np.where(enough, self.cells[0], np.nan) if enough.sum() > 1 else self.cells[0]

    @cached_property
    def worst_cell(self) -> tuple[int, int]:
        """One without a single mistake is passed over."""
        right, n = self._figures.cells
        return divmod(int(np.nanargmin(self.leading + (right == n))), n.shape[1])

    @cached_property
    def worst_cell_accuracy(self) -> Estimate:
        """Its lower limit allows for any other cell, however small, being the worst in truth."""
        if not len(self._table.codes):
            return UNDEFINED
        value, low, high = self.cells
        at = self.worst_cell
        own = float(wilson(*(part[at] for part in self._figures.effective_cells))[1])
        lowest = min(low[at], own, np.quantile(self._table.draws.min(axis=1), _ENDS[0]))
        return _around(value[at], lowest, high[at], self._figures.cells[1][at])

    def gap(self, criterion: str) -> Estimate:
        """Between the estimates, which are drawn together. Its upper limit is that of the true rates' gap."""
        return self._gap(criterion)[0]

    def widest(self, criterion: str) -> Widest | None:
        return self._gap(criterion)[1]

    @remembered
    def _gap(self, criterion: str) -> tuple[Estimate, Widest | None]:
        contrasts = self._figures.contrasts(criterion)
        enough = [contrast.n >= _FEWEST_TO_LEAD for contrast in contrasts]
        all_tiny = all(mask.sum() < 2 for mask in enough)
        gap, widest, low, unshrunk, ranges = -1.0, None, 0.0, 0.0, np.zeros(DRAWS)
        for contrast, mask in zip(contrasts, enough, strict=True):
            # Estimates lie closer together than counts, so this spares fits that cannot set the gap.
            needs_a_fit = self._figures.label_of(contrast.rate, contrast.about) is None
            if needs_a_fit and np.ptp(contrast.rates) <= gap:
                continue
            table, label, mirrored = self._source(contrast.rate, contrast.about)
            places, leading = table.place[contrast.codes, label], mask | all_tiny
            rates = abs(mirrored - table.rates[places])[leading]
            draws = abs(mirrored - table.draws[:, places])
            ranges = np.maximum(ranges, np.ptp(draws, axis=1))
            if len(rates) > 1 and np.ptp(rates) > gap:
                gap, widest, draws = np.ptp(rates), Widest(contrast.only(leading), rates), draws[:, leading]
                ends = [rates.argmax(), rates.argmin()]
                own = [part[ends] for part in wilson(*widest.contrast.effective)]
                # Either end may be the one exception, which only its own count can speak for.
                unshrunk = max(rates.max() - own[1][1], own[2][0] - rates.min())
                low = np.quantile(draws[:, rates.argmax()] - draws[:, rates.argmin()], _ENDS[0])
        if widest is None:
            return UNDEFINED, None
        low = max(low, 0) if self._figures.chance(criterion).exceeded else 0
        high = max(np.quantile(ranges, _ENDS[1]), unshrunk)
        if len(self._table.codes) <= _FEW_CELLS:  # Too few to learn how alike they are.
            high = max(high, self._figures.gap(criterion).high)
        return _around(gap, low, high, self._figures.rows_behind(criterion)), widest

    def rate(self, rate: str, about: int) -> Limits:
        """Each group's rate of one class."""
        table, label, mirrored = self._source(rate, about)
        value, low, high = table.limits[..., label]
        return (1 - value, 1 - high, 1 - low) if mirrored else (value, low, high)

    def _source(self, rate: str, about: int) -> tuple[_Table, int, bool]:
        """The table and the column that estimate a rate, and whether the rate is one minus that."""
        if (label := self._figures.label_of(rate, about)) is not None:
            return self._table, label, label != about
        effect = self._figures.rate_effects(rate, about)
        hits, n = tally(self._figures.counts, rate, about)
        return _Table(self._figures, (hits[:, None], n[:, None]), effect[:, None], None), 0, False

    @cached_property
    def _differ(self) -> bool:
        return (
            len(self._figures.grouping.columns) > 1 and self._figures.over_every_class.chance(ODDS).exceeded
        )

    @cached_property
    def drivers(self) -> list[Driver]:
        """The largest share first. Empty with one attribute, or where the groups differ only by chance."""
        if not self._differ:
            return []
        squares, evidence = np.sum([pool.explained() for _, pool in self._table.parts], axis=0)
        parts = zip((*self._figures.grouping.columns, None), squares / squares.sum(), evidence, strict=True)
        found = [Driver(name, float(share), bool(weight > _CLEAR_EVIDENCE)) for name, share, weight in parts]
        return sorted(found, key=lambda driver: -driver.share)

    @cached_property
    def unexpected(self) -> list[tuple[int, int, float]]:
        """Group, class and predicted accuracy of the cells that do worse than their attributes explain."""
        table = self._table
        found = [
            (int(table.codes[inside[place]]), int(table.labels[inside[place]]), expected)
            for inside, pool in (table.parts if self._differ else ())
            for place, expected in pool.unexpected(len(table.codes)).items()
        ]
        return sorted(found, key=lambda cell: self.cells[0][cell[:2]])

    def to_dict(self) -> dict[str, Any]:
        figures, table = self._figures, self._table
        shown = {name: getattr(self, name) for name in ("mean_cell_accuracy", "worst_cell_accuracy")}
        shown[CRITERIA[ODDS].json_key] = self.gap(ODDS)

        def cell(code: int, label: int) -> dict[str, Any]:
            limits = zip(("accuracy", "low", "high"), table.limits[:, code, label].tolist(), strict=True)
            names = {"group": figures.grouping.named(code), "class": figures.classes[label]}
            return names | {"n": int(figures.cells[1][code, label])} | dict(limits)

        return {
            **as_json(shown),
            "drivers": [vars(driver) for driver in self.drivers],
            "unexpected": [cell(code, label) | {"expected": rate} for code, label, rate in self.unexpected],
            "cells": list(map(cell, table.codes.tolist(), table.labels.tolist())),
        }


def _confidence(figures: Figures) -> np.ndarray | None:
    """Each cell's mean normal score of the true class's lead, ranked apart for right and wrong answers.

    Ranked so, it holds only what the count of right answers does not.
    """
    if figures.logits is None or not figures.n:
        return None
    alike = pd.Series(leads(figures.logits, figures.labels)).groupby(2 * figures.labels + figures.right)
    scores = ndtri((alike.rank() - 0.375) / (alike.transform("size") + 0.25))
    n = figures.cells[1]
    return ratio(np.bincount(figures.cell_of_row, scores, n.size).reshape(n.shape), n)


class Assessment(Figures):
    """Counted figures, with the estimates that take their place in headlines where cells are small."""

    @cached_property
    def pooled(self) -> Pooled:
        return Pooled(self)

    @cached_property
    def curves(self) -> Curves:
        return Curves(self)

    @cached_property
    def estimated(self) -> bool:
        """A handful of cells have little to lend each other, so there only tiny ones call for estimates."""
        n = self.effective_cells[1][self.compared_cells]
        has_small = (n < (SMALL if len(n) > _FEW_CELLS else TINY)).any()
        return bool(has_small and self.compared_cells.any(axis=1).sum() > 1)

    @property
    def shown(self) -> Figures | Pooled:
        """Whose `mean_cell_accuracy`, `worst_cell_accuracy` and `gap` a headline gives."""
        return self.pooled if self.estimated else self

    @cached_property
    def cell_accuracies(self) -> np.ndarray:
        """As headlines take them, (groups, true class); nan where a cell cannot set one."""
        if self.estimated:
            return self.pooled.leading
        return np.where(self.compared_cells, ratio(*self.cells), np.nan)

    @property
    def worst_cell(self) -> tuple[int, int] | None:
        """Its group and class."""
        if not self.compared_cells.any():
            return None
        if self.estimated:
            return self.pooled.worst_cell
        return divmod(int(np.nanargmin(self.cell_accuracies)), len(self.classes))

    def gap_limit(self, criterion: str) -> float:
        """The widest gap that cannot be ruled out. Only counts can show that it is small."""
        shown = self.shown.gap(criterion).high
        return shown if shown > HIDDEN_GAP else max(shown, self.gap(criterion).high)

    def widest(self, criterion: str) -> Widest | None:
        if self.estimated:
            return self.pooled.widest(criterion)
        found = [Widest(contrast, contrast.rates) for contrast in self.contrasts(criterion)]
        return max(found, key=lambda each: np.ptp(each.rates), default=None)

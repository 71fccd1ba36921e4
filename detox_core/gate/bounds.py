"""Whether an audit is within limits: surely so, surely not, or too few pictures to tell.

Only counts decide, by exact limits, since an estimate that borrows strength can hide one failing cell.
A pass needs every cell and pair to clear its limit, so it takes no allowance for their number. Any one of
them can fail the model, so they divide between them the `risk` of doing that wrongly.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from detox_core.evaluation.words.glossary import GLOSSARY
from detox_core.evaluation.words.sentences import cell_name, listing
from detox_core.metrics import intervals
from detox_core.metrics.counts import CRITERIA, Contrast, class_tallies, rates_of
from detox_core.metrics.figures import Figures
from detox_core.metrics.grouping import MISSING
from detox_core.metrics.intervals import ALPHA, UNDEFINED, Estimate

Status = Literal["passed", "failed", "undecided"]
PASSING_TAIL = ALPHA / 2
_USELESS_UP_TO = 0.2  # of the way from a constant's accuracy to a perfect one


@dataclass(frozen=True)
class Ruling:
    """One rule's decision, with the figure that it went by and the limit that it held it to."""

    rule: str
    title: str
    status: Status
    reason: str
    figure: Estimate = UNDEFINED
    limit: float | None = None

    def room(self, *, surely: bool = True) -> float:
        """How far inside the limit the figure's interval lies, or else the figure itself."""
        value, low, high = self.figure.value, self.figure.low, self.figure.high
        if self.rule == "max_gap":
            return (self.limit or 0) - (high if surely else value)
        return (low if surely else value) - (self.limit or 0)

    def to_dict(self) -> dict[str, Any]:
        told = {name: getattr(self, name) for name in ("rule", "status", "reason", "limit")}
        return told | self.figure.to_dict()


def overall(rulings: Iterable[Ruling]) -> Status:
    found = {ruling.status for ruling in rulings}
    return "failed" if "failed" in found else "undecided" if "undecided" in found else "passed"


def with_interval(figure: Estimate, unit: str) -> str:
    return f"{100 * figure.value:.1f}{unit} ({100 * figure.low:.1f} to {100 * figure.high:.1f})"


def worst_ruling(audit: Figures, least: float, risk: float, wanted: np.ndarray | bool = True) -> Ruling:
    """Every group must get at least this share of each class right. `wanted` (classes,) need pictures."""
    ruled = partial(Ruling, "min_worst", GLOSSARY["worst_cell_accuracy"].title, limit=least)
    kept = audit.compared_cells
    if not kept.any():
        return ruled("undecided", "No picture has a group.")
    hits, n = (part[kept] for part in audit.effective_cells)
    rates, lows, _ = intervals.exact(hits, n, PASSING_TAIL)
    highs = intervals.exact(hits, n, min(risk, PASSING_TAIL) / n.size)[2]
    figure = Estimate.of((rates.min(), lows.min(), highs.min()), audit.worst_cell_accuracy.n)

    def counted(place: np.intp) -> str:
        at = tuple(np.argwhere(kept)[place])
        return f"{audit.cells[0][at]:,} of {audit.cells[1][at]:,} {cell_name(audit, *at)} are right"

    worst, limit = f"The worst-served group gets {with_interval(figure, '%')} right", f"{100 * least:g}%"
    if figure.high < least:
        return ruled(
            "failed", f"{worst}, surely under the limit of {limit}: {counted(highs.argmin())}.", figure
        )
    if figure.low < least:
        reason = f"{worst}, which may be either side of the limit of {limit}: {counted(lows.argmin())}."
        return ruled("undecided", reason, figure)
    if len(empty := np.argwhere(audit.compared_cells.any(axis=1, keepdims=True) & ~kept & wanted)):
        lacking = listing([cell_name(audit, *at) for at in empty], "or")
        return ruled("undecided", f"There are no {lacking}, so the worst-served group is unknown.", figure)
    return ruled("passed", f"{worst}, surely over the limit of {limit}.", figure)


def _widest(contrasts: Sequence[Contrast], tail: float, side: int) -> tuple[float, Contrast]:
    """The largest lower (1) or upper (2) limit of one group's rate minus another's, and those two."""
    found = []
    for contrast in contrasts:
        pairs = intervals.all_pairs(intervals.exact(*contrast.effective, tail))[side]
        np.fill_diagonal(pairs, -np.inf)
        found.append((float(pairs.max()), contrast.only(np.array(divmod(pairs.argmax(), len(pairs))))))
    return max(found, key=lambda each: each[0])


def _pair(audit: Figures, contrast: Contrast) -> str:
    counts = " against ".join(
        f"{contrast.hits[at]:,} of {contrast.n[at]:,} in “{audit.grouping.labels[contrast.codes[at]]}”"
        for at in (0, 1)
    )
    what = {
        "true_positive_rate": "the model finds “{}” in",
        "false_positive_rate": "the model wrongly says “{}” for",
        "selection_rate": "the model says “{}” for",
        "accuracy": "the model is right for",
    }[contrast.rate]
    return f"{what.format(audit.spoken[contrast.about])} {counts}"


def _unmeasured(audit: Figures, criterion: str, wanted: np.ndarray) -> list[str]:
    """The pictures that a gap needs and a group lacks."""
    classes = [about for about in audit.classes_of(criterion) if wanted[about]]
    present = audit.compared_cells.any(axis=1, keepdims=True)
    return [
        f"“{audit.grouping.labels[code]}” pictures {'not ' * (rate == 'false_positive_rate')}labelled "
        f"“{audit.spoken[classes[place]]}”"
        for rate in rates_of(criterion)
        for code, place in np.argwhere(present & (class_tallies(audit.counts, rate)[1][:, classes] == 0))
    ]


def gap_ruling(audit: Figures, criterion: str, most: float, risk: float, wanted: np.ndarray) -> Ruling:
    """No two groups may be further apart than this."""
    contrasts, title = audit.contrasts(criterion), CRITERIA[criterion].title
    ruled = partial(Ruling, "max_gap", title, limit=most)
    if not contrasts:
        return ruled("undecided", f"Fewer than two groups have the pictures that the {title.lower()} needs.")
    pairs = sum(len(contrast.n) * (len(contrast.n) - 1) for contrast in contrasts)
    low, surest = _widest(contrasts, risk / pairs, 1)
    high, vaguest = _widest(contrasts, PASSING_TAIL, 2)
    value = max(float(np.ptp(contrast.rates)) for contrast in contrasts)
    figure = Estimate(value, max(low, 0.0), high, audit.rows_behind(criterion))
    gap, limit = f"The {title.lower()} is {with_interval(figure, ' points')}", f"the limit of {100 * most:g}"
    if len(audit.classes) > 2 and criterion != "accuracy" and not audit.covers_every_class(criterion):
        gap = f"For “{audit.spoken[audit.positive]}” alone of {len(audit.classes):,} classes, t{gap[1:]}"
    if figure.low > most:
        return ruled("failed", f"{gap}, surely over {limit}: {_pair(audit, surest)}.", figure)
    if figure.high > most:
        return ruled(
            "undecided", f"{gap}, which may be either side of {limit}: {_pair(audit, vaguest)}.", figure
        )
    if lacking := _unmeasured(audit, criterion, wanted):
        return ruled(
            "undecided", f"There are no {listing(lacking, 'or')}, so the whole gap is unknown.", figure
        )
    return ruled("passed", f"{gap}, surely within {limit}.", figure)


def usefulness_rulings(audit: Figures) -> list[Ruling]:
    """A constant has no gap, so it would pass any limit on one. Empty if the model is surely better."""
    accuracy, classes = audit.balanced_accuracy, int(np.count_nonzero(audit.cells[1].sum(axis=0)))
    title, constant = GLOSSARY["balanced_accuracy"].title, 1 / max(classes, 1)
    if classes < 2:
        return [Ruling("useful", title, "undecided", "These pictures hold fewer than two classes.")]
    if not audit.near_constant and accuracy.low > constant:
        return []
    if audit.near_constant and audit.mean_cell_accuracy.high < accuracy.high:  # It may only read the group.
        accuracy, title = audit.mean_cell_accuracy, GLOSSARY["mean_cell_accuracy"].title
    figures = (
        f"{title.lower()} is {with_interval(accuracy, '%')}, where a constant gets {100 * constant:.1f}%"
    )
    if audit.near_constant and accuracy.high < constant + _USELESS_UP_TO * (1 - constant):
        reason = f"The model gives nearly always one answer, or does no better than that: its {figures}."
        return [Ruling("useful", title, "failed", reason, accuracy)]
    reason = f"The model is not shown to be of more use than one constant answer: its {figures}."
    return [Ruling("useful", title, "undecided", reason, accuracy)]


def vanished_groups(audit: Figures, expected: np.ndarray | None = None) -> list[str]:
    """Those without a picture here that are `expected` (groups,), or that hold a value which none shows.

    Other empty combinations of attributes may not exist at all, such as a clinic in another country.
    """
    grouping, present = audit.grouping, audit.cells[1].any(axis=1)
    wanted = np.zeros_like(present) if expected is None else expected.copy()
    for values in grouping.values:
        wanted |= ~np.isin(values, values[present])
    gone = np.flatnonzero(wanted & ~present & grouping.counted)
    return [f"“{grouping.labels[code]}”" for code in gone if MISSING not in grouping.keys[code]]

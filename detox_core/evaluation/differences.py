"""The claims of an audit: which two groups differ, which are behind the rest, and who is served worst."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from detox_core.evaluation.claims import Claim
from detox_core.metrics import intervals, pairs
from detox_core.metrics.counts import ODDS, Contrast
from detox_core.metrics.estimates import Assessment
from detox_core.metrics.intervals import ALPHA, Estimate

Cell = tuple[int, int]  # A group and a true class.


def headline(audit: Assessment, criterion: str, times: int = 1) -> Claim[Contrast] | None:
    """The best-supported difference between two groups, the worse off first.

    `times` is the number of audits, such as of labels, from which this one was picked.
    """
    pair = audit.surest(criterion, times)
    return pair and _claim(audit, criterion, pair)


def widest(audit: Assessment, criterion: str, times: int = 1) -> Claim[Contrast] | None:
    """The two groups that set the gap as it is shown, judged by their own counts."""
    if not (found := audit.widest(criterion)) or not (surest := audit.surest(criterion, times)):
        return None
    contrast, rates = found
    order = np.argsort(-contrast.n, kind="stable")  # Ties go to the larger group.
    pair = contrast.only(order[[rates[order].argmax(), rates[order].argmin()]])
    is_surest = pair.key == surest.groups.key
    return _claim(audit, criterion, surest if is_surest else pairs.tested([pair], surest.among)[0])


def _claim(audit: Assessment, criterion: str, pair: pairs.Pair) -> Claim[Contrast]:
    """No two groups are said to differ where all of them, taken together, do not."""
    groups, gap, p_value, among = pair
    if not (chance := audit.chance(criterion)).exceeded:
        gap, p_value = replace(gap, low=min(gap.low, 0.0)), max(p_value, chance.p_value)
    worse_first = [0, 1] if groups.rate == "false_positive_rate" else [1, 0]
    return Claim(groups.only(np.array(worse_first)), gap, p_value, among)


def telling_rate(audit: Assessment, criterion: str) -> tuple[str, int]:
    """The rate to show first, and its class: the headline's, or else the one that holds the widest gap."""
    claim = headline(audit, criterion)
    if claim and claim.beyond_chance:
        return claim.subject.rate, claim.subject.about
    found = audit.widest(criterion)
    return (found.contrast.rate, found.contrast.about) if found else ("accuracy", audit.positive)


def headline_json(audit: Assessment, criterion: str) -> dict[str, Any] | None:
    """`class` is the true class of the pictures compared, where they have one; else that of the rate."""
    if (claim := headline(audit, criterion)) is None:
        return None
    pair = claim.subject
    label = audit.label_of(pair.rate, pair.about)
    return {
        "class": None if pair.rate == "accuracy" else audit.classes[pair.about if label is None else label],
        "groups": [audit.grouping.named(code) for code in pair.codes],
        "rate": pair.rate,
        "counts": np.column_stack([pair.hits, pair.n]).tolist(),
    } | claim.to_dict()


class Behind(NamedTuple):
    """A group, in one class or, with no `label`, in all of them together."""

    code: int
    label: int | None


def behind(audit: Assessment) -> list[Claim[Behind]]:
    """Those that clearly get fewer right answers than the other groups do, the lowest figure first."""
    p_values, found = audit.behind, []
    for code, label in np.argwhere(p_values <= ALPHA).tolist():
        own = slice(label, label + 1) if label < len(audit.classes) else slice(None)
        limits = intervals.mean_of_rates(*(part[code, own] for part in audit.effective_cells))
        subject, figure = Behind(code, own.start), Estimate.of(limits, audit.cells[1][code, own].sum())
        found.append(Claim(subject, figure, float(p_values[code, label]), int(np.isfinite(p_values).sum())))
    # A group that is behind in one class says more by that than by its mean.
    by_class = {claim.subject.code for claim in found if claim.subject.label is not None}
    found = [
        claim for claim in found if claim.subject.label is not None or claim.subject.code not in by_class
    ]
    return sorted(found, key=lambda claim: claim.figure.high)


@dataclass(frozen=True)
class WorstServed:
    """The lowest cell with its own range, and the `rivals` that are not clearly above it, lowest first.

    It is `named` only where the groups differ by more than chance, and in that very class.
    """

    cell: Cell
    figure: Estimate
    rivals: list[Cell]
    named: bool

    def to_dict(self, audit: Assessment) -> dict[str, Any]:
        def cell(code: int, label: int) -> dict[str, Any]:
            return {"group": audit.grouping.named(code), "class": audit.classes[label]}

        rivals = [cell(*rival) for rival in self.rivals]
        return (
            cell(*self.cell) | self.figure.to_dict() | {"groups_differ": self.named, "could_be_last": rivals}
        )


def worst_served(audit: Assessment, estimated: bool | None = None) -> WorstServed | None:
    """By estimate where the audit goes by estimates, unless told otherwise."""
    if not (kept := audit.compared_cells).any():
        return None
    (hits, n), estimated = audit.effective_cells, audit.estimated if estimated is None else estimated
    limits = audit.pooled.cells if estimated else intervals.wilson(hits, n)
    lowest = int(np.where(kept, limits[0], 2).argmin())
    cell = audit.pooled.worst_cell if estimated else divmod(lowest, kept.shape[1])
    cells = np.argwhere(kept)[np.argsort(limits[0][kept], kind="stable")]
    # The truly lowest cell is lost only if it seems clearly above one of the others.
    tail = ALPHA / max(len(cells), 2)
    others, own = (intervals.exact(hits[at], n[at], tail) for at in (tuple(cells.T), cell))
    near = cells[intervals.difference(others, own)[1] <= 0].tolist()
    return WorstServed(
        cell,
        Estimate.of((limits[0][cell], limits[1][cell], limits[2][cell]), audit.cells[1][cell]),
        [(code, label) for code, label in near if (code, label) != cell],
        audit.over_every_class.chance(ODDS).exceeded and _differ_in(audit, cell[1]),
    )


def _differ_in(audit: Assessment, label: int) -> bool:
    claim = headline(audit.over_every_class, ODDS)
    if claim and claim.beyond_chance and audit.label_of(claim.subject.rate, claim.subject.about) == label:
        return True
    return audit.of_class(label).chance("equal_opportunity").exceeded

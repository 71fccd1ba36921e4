"""Headline figures in plain words, for pages and reports alike."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from detox_core.evaluation.audit import Audit
from detox_core.evaluation.change import Change
from detox_core.evaluation.words.glossary import ACCURACIES, GLOSSARY
from detox_core.metrics.counts import CRITERIA
from detox_core.metrics.intervals import Estimate
from detox_core.metrics.weighing import fixed_and_broken

SPLIT_NAMES = {
    "test": "test pictures",
    "tune": "tuning pictures",
    "fit": "fitting pictures",
    "held-out": "fit, tuning and test pictures",
    "all": "pictures in all",
}


@dataclass(frozen=True)
class Headline:
    """`beside` is a comparison, and `tone` says whether it is surely good, surely bad, or unsure."""

    label: str
    value: str
    help: str
    detail: str = ""
    beside: str = ""
    tone: Literal["good", "bad", "neutral"] = "neutral"


def percent(share: float) -> str:
    """In whole per cent, but never rounded to all or none."""
    return ">99%" if 0.995 <= share < 1 else "<1%" if 0 < share <= 0.005 else f"{share:.0%}"


def _amount(value: float, unit: str) -> str:
    return "undefined" if np.isnan(value) else f"{100 * value:.1f}{unit}"


def interval(figure: Estimate) -> str:
    return f"{100 * figure.low:.1f} to {100 * figure.high:.1f}" if figure.defined else ""


def cell_name(audit: Audit, code: int, label: int) -> str:
    return f"{audit.grouping.labels[code]}, {audit.spoken[label]}"


def _headline(label: str, help: str, figure: Estimate, unit: str) -> Headline:
    explained = f"{help} The likely range is a 95% interval."
    detail = f"likely {interval(figure)}, from {figure.n:,} pictures" if figure.defined else ""
    return Headline(label, _amount(figure.value, unit), explained, detail)


def _moved(
    after: Headline, was: Estimate, now: Estimate, change: Estimate | None, unit: str = "%"
) -> Headline:
    """Only a change whose paired interval excludes zero gets a colour. A gap, in points, is good to lower."""
    if not was.defined:
        return after
    old, new = (_amount(side.value, unit) for side in (was, now))
    beside = "as before" if old == new else f"{'up' if now.value > was.value else 'down'} from {old}"
    if change is None or not change.defined:
        return replace(after, beside=beside, tone="neutral")
    sure = change.low > 0 or change.high < 0
    return replace(
        after,
        beside=beside,
        detail=f"{after.detail}\nlikely change {100 * change.low:+.1f} to {100 * change.high:+.1f}",
        help=f"{after.help} That of the change is paired.",
        tone="neutral" if not sure else "good" if (change.value > 0) == (unit == "%") else "bad",
    )


def _marked(headline: Headline, counted: Estimate, unit: str) -> Headline:
    """An estimate is called one, with the counted figure a step away."""
    how = f"Small groups borrow strength from similar ones. Counting gives {_amount(counted.value, unit)}."
    return replace(
        headline,
        value=f"≈{headline.value}",
        detail=headline.detail.replace("likely", "an estimate, likely", 1),
        help=f"{headline.help} {how}",
    )


def shown_worst_cell(audit: Audit, estimated: bool) -> tuple[int, int] | None:
    return audit.pooled.worst_cell if estimated and audit.worst_cell else audit.worst_cell


def accuracy_headline(audit: Audit, name: str, estimated: bool | None = None) -> Headline:
    about, counted = GLOSSARY[name], getattr(audit, name)
    estimated = name in ACCURACIES[:2] and (audit.estimated if estimated is None else estimated)
    found = _headline(about.title, about.help, getattr(audit.pooled, name) if estimated else counted, "%")
    found = _marked(found, counted, "%") if estimated else found
    if name == "worst_cell_accuracy" and (cell := shown_worst_cell(audit, estimated)):
        right, n = (part[cell] for part in audit.cells)
        who = f"“{cell_name(audit, *cell)}”: {right:,} of {n:,} right"
        found = replace(found, detail=f"{who}\n{found.detail.partition(', from')[0]}")
    return found


def gap_headline(audit: Audit, criterion: str, estimated: bool | None = None) -> Headline:
    about, counted, chance = CRITERIA[criterion], audit.gap(criterion), audit.chance(criterion)
    estimated = audit.estimated if estimated is None else estimated
    gap = audit.pooled.gap(criterion) if estimated else counted
    found = _headline(about.title, f"{about.help} Known as the {about.term} gap.", gap, " points")
    if not gap.defined:
        return found
    found = replace(found, tone="bad" if chance.exceeded else "neutral")
    if estimated:
        return replace(
            _marked(found, counted, " points"),
            beside="more than chance" if chance.exceeded else "could be chance",
        )
    return replace(found, beside=f"luck alone gives {_amount(chance.typical, ' points')}")


def audit_headlines(audit: Audit, criterion: str) -> list[Headline]:
    names = ("worst_cell_accuracy", "mean_cell_accuracy", "accuracy")
    return [gap_headline(audit, criterion), *(accuracy_headline(audit, name) for name in names)]


def change_headlines(change: Change, criterion: str) -> list[Headline]:
    """Every one weighs groups and classes equally, so the mix of a split cannot turn a gain into a loss."""
    (old, new), after, estimated = change.shown, change.after, change.estimated
    gap = gap_headline(after, criterion, estimated)
    moved_gap = _moved(
        gap, old.gap(criterion), new.gap(criterion), change.shown_gap_change(criterion), " points"
    )
    hollow = new.worst_cell_accuracy.value < old.worst_cell_accuracy.value
    if moved_gap.tone == "good" and (hollow or after.near_constant or change.levelled_down(criterion)):
        moved_gap = replace(moved_gap, tone="neutral")
    if gap.beside and not estimated:
        moved_gap = replace(moved_gap, detail=f"{moved_gap.detail}\n{gap.beside}")
    mean, worst = (accuracy_headline(after, name, estimated) for name in ACCURACIES[:2])
    if (first := shown_worst_cell(change.before, estimated)) and first != shown_worst_cell(after, estimated):
        worst = replace(worst, detail=f"{worst.detail}\nbefore, it was “{cell_name(after, *first)}”")
    return [
        _moved(mean, old.mean_cell_accuracy, new.mean_cell_accuracy, change.shown_accuracy_change),
        moved_gap,
        _moved(worst, old.worst_cell_accuracy, new.worst_cell_accuracy, None),
        _fixed_and_broken(change),
    ]


def ungrouped_headlines(change: Change) -> list[Headline]:
    """For a study with no groups, where no figure may speak of one."""
    return [
        _moved(
            accuracy_headline(change.after, name),
            getattr(change.before, name),
            getattr(change.after, name),
            None,
        )
        for name in ("balanced_accuracy", "accuracy")
    ]


def _fixed_and_broken(change: Change) -> Headline:
    fixed, broken = (_amount(share, "") for share in fixed_and_broken(change))
    plain = " to ".join(_amount(side.accuracy.value, "%") for side in (change.before, change.after))
    return Headline(
        "Fixed / broken",
        f"{'≈' * change.estimated}{fixed} / {broken}",
        "Wrong answers that became right, and right answers that became wrong. Counted one by one, which "
        f"large groups dominate, {change.fixed:,} of {change.after.n:,} were fixed and {change.broken:,} "
        f"broken, and plain accuracy went from {plain}.",
        "of every 100 answers, with every group and class weighed equally",
    )


def too_fine(audit: Audit) -> list[str]:
    """Advice for when the groups are sliced so thinly that few can be judged by their own pictures."""
    if audit.small.sum() <= audit.cells[1].any(axis=1).sum() / 2:
        return []
    return [
        "Most of these groups are too small to judge alone, so their figures lean on those of similar groups."
    ]


def class_view(audit: Audit, criterion: str = "equalized_odds") -> list[str]:
    """With more than two classes, says which ones the rates are about."""
    if len(audit.classes) == 2:
        return []
    name = audit.spoken[audit.positive]
    if audit.covers_every_class(criterion):
        return [
            f"The error gap is the widest of the {len(audit.classes):,} classes, each set against the rest."
        ]
    if criterion == "accuracy" and audit.every_class:
        return []
    return [f"Misses, false alarms and picks set “{name}” against the rest."]

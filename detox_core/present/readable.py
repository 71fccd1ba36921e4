"""Headline figures in plain words, for pages and reports alike."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from detox_core.metrics import CRITERIA, Audit, Change, Estimate
from detox_core.metrics.glossary import ACCURACIES, GLOSSARY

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


def _headline(label: str, help: str, figure: Estimate, unit: str) -> Headline:
    explained = f"{help} Below it are its 95% interval and the number of pictures."
    detail = f"{interval(figure)}, n = {figure.n:,}" if figure.defined else ""
    return Headline(label, _amount(figure.value, unit), explained, detail)


def _moved(
    after: Headline, before: Estimate, change: Estimate | None, *, up_is_good: bool = True
) -> Headline:
    """Only a change whose paired interval excludes zero gets a colour."""
    if not before.defined:
        return after
    beside = f"was {100 * before.value:.1f}"
    if change is None or not change.defined:
        return replace(after, beside=beside, tone="neutral")
    sure = change.low > 0 or change.high < 0
    return replace(
        after,
        beside=beside,
        detail=f"{after.detail}\nchange {100 * change.low:+.1f} to {100 * change.high:+.1f}",
        help=f"{after.help} The change has a paired interval.",
        tone="neutral" if not sure else "good" if (change.value > 0) == up_is_good else "bad",
    )


def _marked(headline: Headline, counted: Estimate, unit: str) -> Headline:
    """An estimate is called one, with the counted figure a step away."""
    how = f"Small groups borrow strength from similar ones. Counting gives {_amount(counted.value, unit)}."
    return replace(
        headline,
        value=f"≈{headline.value}",
        detail=f"estimate, {headline.detail}",
        help=f"{headline.help} {how}",
    )


def accuracy_headline(audit: Audit, name: str, estimated: bool | None = None) -> Headline:
    about, counted = GLOSSARY[name], getattr(audit, name)
    estimated = name in ACCURACIES[:2] and (audit.estimated if estimated is None else estimated)
    found = _headline(about.title, about.help, getattr(audit.pooled, name) if estimated else counted, "%")
    if name == "worst_cell_accuracy" and (cell := audit.worst_cell):
        right, n = (part[cell] for part in audit.cells)
        who = f"{audit.grouping.labels[cell[0]]}, {audit.classes[cell[1]]}: {right:,} of {n:,}"
        found = replace(found, detail=f"{found.detail.partition(', n')[0]}\n{who}")
    return _marked(found, counted, "%") if estimated else found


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
    return replace(found, beside=f"chance alone: {100 * chance.typical:.1f}")


def audit_headlines(audit: Audit, criterion: str) -> list[Headline]:
    names = ("worst_cell_accuracy", "mean_cell_accuracy", "accuracy")
    return [gap_headline(audit, criterion), *(accuracy_headline(audit, name) for name in names)]


def change_headlines(change: Change, criterion: str) -> list[Headline]:
    (old, new), after, estimated = change.shown, change.after, change.estimated
    gap = gap_headline(after, criterion, estimated)
    moved_gap = _moved(gap, old.gap(criterion), change.shown_gap_change(criterion), up_is_good=False)
    hollow = new.worst_cell_accuracy.value < old.worst_cell_accuracy.value
    if moved_gap.tone == "good" and (hollow or after.near_constant or change.levelled_down(criterion)):
        moved_gap = replace(moved_gap, tone="neutral")
    if gap.beside and not estimated:
        moved_gap = replace(
            moved_gap, beside=f"{moved_gap.beside}; chance {100 * after.chance(criterion).typical:.1f}"
        )
    mean, worst = (accuracy_headline(after, name, estimated) for name in ACCURACIES[:2])
    return [
        _moved(mean, old.mean_cell_accuracy, change.shown_accuracy_change),
        moved_gap,
        _moved(worst, old.worst_cell_accuracy, None),
        _moved(accuracy_headline(after, "accuracy"), change.before.accuracy, None),
        Headline(
            "Fixed / broken",
            f"{change.fixed:,} / {change.broken:,}",
            "Wrong answers that became right, and right answers that became wrong.",
            f"of {after.n:,} answers",
        ),
    ]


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
    name = audit.classes[audit.positive]
    if audit.covers_every_class(criterion):
        return [
            f"The error gap is the widest of the {len(audit.classes):,} classes, each set against the rest."
        ]
    if criterion == "accuracy" and audit.every_class:
        return []
    return [f"Misses, false alarms and picks set “{name}” against the rest."]

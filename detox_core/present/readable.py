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


def accuracy_headline(audit: Audit, name: str) -> Headline:
    return _headline(GLOSSARY[name].title, GLOSSARY[name].help, getattr(audit, name), "%")


def accuracy_headlines(audit: Audit) -> list[Headline]:
    return [accuracy_headline(audit, name) for name in ACCURACIES]


def gap_headline(audit: Audit, criterion: str) -> Headline:
    about, gap, chance = CRITERIA[criterion], audit.gap(criterion), audit.chance(criterion)
    plain = _headline(about.title, f"{about.help} Known as the {about.term} gap.", gap, " points")
    if not gap.defined:
        return plain
    beside = f"chance alone: {100 * chance.typical:.1f}"
    return replace(plain, beside=beside, tone="bad" if chance.exceeded else "neutral")


def gap_headlines(audit: Audit) -> list[Headline]:
    return [gap_headline(audit, criterion) for criterion in CRITERIA]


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


def change_headlines(change: Change, criterion: str) -> list[Headline]:
    before, after = change.before, change.after
    gap = gap_headline(after, criterion)
    moved_gap = _moved(gap, before.gap(criterion), change.gap_change(criterion), up_is_good=False)
    hollow = after.worst_cell_accuracy.value < before.worst_cell_accuracy.value
    if moved_gap.tone == "good" and (hollow or after.near_constant or change.levelled_down(criterion)):
        moved_gap = replace(moved_gap, tone="neutral")
    if gap.beside:
        moved_gap = replace(
            moved_gap, beside=f"{moved_gap.beside}; chance {100 * after.chance(criterion).typical:.1f}"
        )
    return [
        _moved(
            accuracy_headline(after, "mean_cell_accuracy"), before.mean_cell_accuracy, change.accuracy_change
        ),
        moved_gap,
        _moved(accuracy_headline(after, "worst_cell_accuracy"), before.worst_cell_accuracy, None),
        _moved(accuracy_headline(after, "accuracy"), before.accuracy, None),
        Headline(
            "Fixed / broken",
            f"{change.fixed:,} / {change.broken:,}",
            "Wrong answers that became right, and right answers that became wrong.",
            f"of {after.n:,} answers",
        ),
    ]


def too_fine(audit: Audit) -> list[str]:
    """Advice for when the groups are sliced too thinly to show anything."""
    if audit.small.sum() <= audit.cells[1].any(axis=1).sum() / 2:
        return []
    return ["Most of these groups are too small to judge. Slice by fewer attributes, or use more pictures."]


def class_view(audit: Audit) -> list[str]:
    """With more than two classes, says which one the rates are about."""
    name = audit.classes[audit.positive]
    return (
        [f"Misses, false alarms and picks set “{name}” against the rest."] if len(audit.classes) > 2 else []
    )

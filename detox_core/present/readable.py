"""Methods, layers and headline figures in plain words, for pages and reports alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from detox_core.base.class_names import spoken
from detox_core.comparison.entry import ORIGINAL, Entry
from detox_core.data.samples import Samples
from detox_core.evaluation import differences
from detox_core.evaluation.audit import Audit
from detox_core.evaluation.change import Change
from detox_core.evaluation.words.changes import fixed_and_broken
from detox_core.evaluation.words.glossary import GLOSSARY
from detox_core.evaluation.words.sentences import listing, points
from detox_core.methods import METHODS
from detox_core.metrics.counts import CRITERIA, ODDS
from detox_core.metrics.intervals import Estimate

SPLIT_NAMES = {
    "test": "test pictures",
    "tune": "tuning pictures",
    "fit": "fitting pictures",
    "held-out": "fit, tuning and test pictures",
    "all": "pictures in all",
}
NEEDS_GROUPS = "This correction must be told each person's group whenever it decides."
_FOR_EVERYONE = ("balanced_accuracy", "accuracy")


@dataclass(frozen=True)
class Headline:
    """`beside` is a comparison, and `tone` says whether it is surely good, surely bad, or unsure."""

    label: str
    value: str
    help: str
    detail: str = ""
    beside: str = ""
    tone: Literal["good", "bad", "neutral"] = "neutral"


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
    return replace(
        after,
        beside=beside,
        detail=f"{after.detail}\nlikely change {100 * change.low:+.1f} to {100 * change.high:+.1f}",
        help=f"{after.help} That of the change is paired.",
        tone="neutral"
        if not change.excludes_zero
        else "good"
        if (change.value > 0) == (unit == "%")
        else "bad",
    )


def _marked(headline: Headline, counted: float, unit: str) -> Headline:
    """An estimate is called one, with the counted figure a step away."""
    how = f"Small groups borrow strength from similar ones. Counting gives {_amount(counted, unit)}."
    return replace(
        headline,
        value=f"≈{headline.value}",
        detail=headline.detail.replace("likely", "an estimate, likely", 1),
        help=f"{headline.help} {how}",
    )


def accuracy_headline(audit: Audit, name: str, estimated: bool = False) -> Headline:
    about, counted = GLOSSARY[name], getattr(audit, name)
    found = _headline(about.title, about.help, getattr(audit.pooled, name) if estimated else counted, "%")
    return _marked(found, counted.value, "%") if estimated else found


def _worst_headline(audit: Audit, worst: differences.WorstServed, estimated: bool) -> Headline:
    """One cell, its own range, and who else could be last."""
    about, (right, n) = GLOSSARY["worst_cell_accuracy"], (part[worst.cell] for part in audit.cells)
    lines = [f"{right:,} of {n:,} right", f"likely {interval(worst.figure)}", "no group is clearly behind"]
    if audit.over_every_class.chance(ODDS).exceeded:
        lines[2] += f" on “{audit.spoken[worst.cell[1]]}”"
    if worst.named:
        rivals = [f"“{cell_name(audit, *cell)}”" for cell in worst.rivals]
        lines[0] = f"“{cell_name(audit, *worst.cell)}”: {lines[0]}"
        lines[2] = f"could also be last: {listing(rivals)}" if rivals else "no other is as low"
    found = replace(_headline(about.title, about.help, worst.figure, "%"), detail="\n".join(lines))
    return _marked(found, right / n, "%") if estimated else found


def _gap_headline(audit: Audit, criterion: str, estimated: bool) -> Headline:
    about, counted = CRITERIA[criterion], audit.gap(criterion)
    gap = audit.pooled.gap(criterion) if estimated else counted
    found = _headline(about.title, f"{about.help} Known as the {about.term} gap.", gap, " points")
    if gap.defined and audit.compared_cells.any(axis=1).sum() > 2:
        found = replace(found, detail=f"the widest of any two groups\n{found.detail}")
    if estimated or not gap.defined:
        return _marked(found, counted.value, " points") if gap.defined else found
    # Luck's gap is that of the smallest groups, and would seem to deny a sure one between large groups.
    if (chance := audit.chance(criterion)).exceeded and chance.typical >= gap.value:
        return found
    return replace(found, detail=f"{found.detail}\nluck alone gives {_amount(chance.typical, ' points')}")


def _badged(found: Headline, audit: Audit, criterion: str) -> Headline:
    """The badge is about the gap that stands above it, which may be wider than the one that is sure."""
    claim, surest = differences.widest(audit, criterion), differences.headline(audit, criterion)
    if claim is None or surest is None:
        return found
    gap = audit.shown.gap(criterion)
    # The sentence gives its own pair's range, which would otherwise seem a second range of this figure.
    if surest.beyond_chance and not audit.estimated and gap.high > claim.figure.high + 0.005:
        found = replace(found, detail=f"{found.detail}\nanother gap could reach {100 * gap.high:.0f}")
    if claim.beyond_chance:
        return replace(found, beside="more than chance", tone="bad")
    if surest.beyond_chance:
        sure = np.floor(100 * gap.low) / 100
        return replace(found, beside=f"at least {points(sure)}" if sure else "partly luck", tone="bad")
    return replace(
        found, beside="unsure by itself" if audit.chance(criterion).exceeded else "could be chance"
    )


def audit_headlines(audit: Audit, criterion: str) -> list[Headline]:
    if (worst := differences.worst_served(audit)) is None:
        return [accuracy_headline(audit, name) for name in _FOR_EVERYONE]
    return [
        _badged(_gap_headline(audit, criterion, audit.estimated), audit, criterion),
        _worst_headline(audit, worst, audit.estimated),
        accuracy_headline(audit, "mean_cell_accuracy", audit.estimated),
        accuracy_headline(audit, "accuracy"),
    ]


def change_headlines(change: Change, criterion: str) -> list[Headline]:
    """Every one weighs groups and classes equally, so the mix of a split cannot turn a gain into a loss."""
    (old, new), after, estimated = change.shown, change.after, change.estimated
    was, now = (differences.worst_served(side, estimated) for side in (change.before, after))
    if was is None or now is None:
        return ungrouped_headlines(change)
    gap = _gap_headline(after, criterion, estimated)
    gap = _moved(gap, old.gap(criterion), new.gap(criterion), change.shown_gap_change(criterion), " points")
    hollow = now.figure.value < was.figure.value or after.near_constant
    if gap.tone == "good" and (hollow or change.levelled_down(criterion)):
        gap = replace(gap, tone="neutral")
    mean, worst = (
        accuracy_headline(after, "mean_cell_accuracy", estimated),
        _worst_headline(after, now, estimated),
    )
    if was.named and not (now.named and was.cell == now.cell):
        worst = replace(worst, detail=f"{worst.detail}\nbefore, it was “{cell_name(after, *was.cell)}”")
    return [
        _moved(mean, old.mean_cell_accuracy, new.mean_cell_accuracy, change.shown_accuracy_change),
        gap,
        _moved(worst, was.figure, now.figure, None),
        _fixed_and_broken(change),
    ]


def ungrouped_headlines(change: Change) -> list[Headline]:
    """For pictures with no groups, where no figure may speak of one."""
    return [
        _moved(
            accuracy_headline(change.after, name),
            getattr(change.before, name),
            getattr(change.after, name),
            None,
        )
        for name in _FOR_EVERYONE
    ]


def _fixed_and_broken(change: Change) -> Headline:
    fixed, broken = fixed_and_broken(change, 1)
    plain = " to ".join(_amount(side.accuracy.value, "%") for side in (change.before, change.after))
    return Headline(
        "Fixed / broken",
        f"{'≈' * change.estimated}{fixed:.1f} / {broken:.1f}",
        "Wrong answers that became right, and right answers that became wrong. Counted one by one, which "
        f"large groups dominate, {change.fixed:,} of {change.after.n:,} were fixed and {change.broken:,} "
        f"broken, and plain accuracy went from {plain}.",
        "of every 100 answers, with every group and class weighed equally",
    )


def too_fine(audit: Audit) -> list[str]:
    """Advice for when the groups are sliced so thinly that few can be judged by their own pictures."""
    if audit.small.sum() <= audit.cells[1].any(axis=1).sum() / 2 or not audit.estimated:
        return []
    return [
        "Most of these groups are too small to judge alone, so their figures lean on those of similar groups."
    ]


def class_view(audit: Audit, criterion: str) -> list[str]:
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


ORIGINAL_TITLE = "The original model"


def method_title(name: str) -> str:
    return ORIGINAL_TITLE if name == ORIGINAL else METHODS[name].title if name in METHODS else name


def method_name(name: str) -> str:
    """Such as "Erase with the least change (leace)"."""
    return _with_code(method_title(name), name) if name in METHODS else method_title(name)


def layer_title(layers: Sequence[str], layer: str) -> str:
    """By its place among a model's `layers`, which is all that every architecture has in common."""
    if layer not in layers:
        return layer
    place = layers.index(layer) + 1
    return "Just before the answer" if place == len(layers) else f"Stage {place} of {len(layers) - 1}"


def layer_name(layers: Sequence[str], layer: str) -> str:
    """Such as "Stage 3 of 5 (layer2)", or "Just before the answer (head)"."""
    return _with_code(layer_title(layers, layer), layer)


def at_layer(layers: Sequence[str], layer: str) -> str:
    """For a sentence: "after stage 3 of 5 (layer2)", or "just before the answer (head)"."""
    if layer not in layers:
        return f"at {layer}"
    name = layer_name(layers, layer)
    return "after " * (layer != layers[-1]) + name[0].lower() + name[1:]


def entry_name(entry: Entry) -> str:
    """Such as "Erase with the least change (leace, pin 1)". No two entries of a comparison share one."""
    if not entry.pinned:
        return method_name(entry.method)
    return _with_code(method_title(entry.method), entry.name.replace(" (", ", ").removesuffix(")"))


def spoken_classes(samples: Samples) -> tuple[str, ...]:
    return spoken(samples.classes, samples.spec.target)


def _with_code(title: str, code: str) -> str:
    if title == code:
        return code
    return f"{title[:-1]}; {code})" if title.endswith(")") else f"{title} ({code})"

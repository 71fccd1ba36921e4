"""Plain sentences about an audit or a change. They are text: escape them before showing them as markup."""

from collections.abc import Sequence

import numpy as np

from detox_core.evaluation.words.glossary import ACCURACY
from detox_core.metrics.counts import CRITERIA, SMALL, TINY, rates_of, tally
from detox_core.metrics.estimates import HIDDEN_GAP, Assessment, Widest
from detox_core.metrics.intervals import Estimate
from detox_core.metrics.paired import Paired
from detox_core.metrics.weighing import fixed_and_broken

_NAMED = 3
_UNSURE = " (which could be chance)"
_OPENINGS = {
    "true_positive_rate": "Of the pictures labelled “{}”, the model finds",
    "false_positive_rate": "Of the pictures not labelled “{0}”, the model wrongly says “{0}” for",
    "selection_rate": "The model says “{}” for",
    "accuracy": "The model is right for",
}
_NO_USE = "is no useful solution: it gives nearly always one answer, or does no better than that"


def several(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def points(gap: float) -> str:
    return "under 1 point" if 0 < gap < 0.005 else several(round(100 * gap), "point")


def listing(names: Sequence[str], joint: str = "and") -> str:
    shown = [*names[:_NAMED], f"{len(names) - _NAMED:,} more"] if len(names) > _NAMED else list(names)
    return f" {joint} ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def _groups(audit: Assessment, chosen: np.ndarray) -> str:
    return listing(sorted(f"“{audit.grouping.labels[code]}”" for code in np.flatnonzero(chosen)))


def shares(*tallies: tuple[int, int]) -> list[str]:
    """Several (hits, n) on one scale: all of every 100, or if any is small, all as they were counted."""
    if min(n for _, n in tallies) < SMALL:
        return [f"{hits:,} of {n:,}" for hits, n in tallies]
    return [of_every_100(hits / n) for hits, n in tallies]


def of_every_100(rate: float) -> str:
    """Never rounded to all or none."""
    number = "over 99" if 0.995 <= rate < 1 else "under 1" if 0 < rate <= 0.005 else round(100 * rate)
    return f"{number} of every 100"


def contrast_sentence(audit: Assessment, widest: Widest) -> str:
    """Name the two groups furthest apart, the worse off first. Ties go to the larger group, then by name."""
    (contrast, rates), labels = widest, audit.grouping.labels
    order = np.lexsort((np.array(labels)[contrast.codes], -contrast.n))
    top, bottom = order[rates[order].argmax()], order[rates[order].argmin()]
    opening = _OPENINGS[contrast.rate].format(audit.spoken[contrast.about])
    if not np.ptp(contrast.hits / contrast.n):
        in_all = shares((contrast.hits.sum(), contrast.n.sum()))[0]
        return f"{opening} the same share in every group compared, {in_all} in all"
    pair = [top, bottom] if contrast.rate == "false_positive_rate" else [bottom, top]
    tallies = list(zip(contrast.hits[pair], contrast.n[pair], strict=True))
    places = [f"in “{labels[code]}”" for code in contrast.codes[pair]]
    if audit.estimated:
        worse, better = (
            f"an estimated {of_every_100(np.clip(rate, 0.01, 0.99))} {place} (counted: {hits:,} of {n:,})"
            for rate, place, (hits, n) in zip(rates[pair], places, tallies, strict=True)
        )
    else:
        worse, better = (f"{words} {place}" for words, place in zip(shares(*tallies), places, strict=True))
    return f"{opening} {worse}, against {better}"


def verdict(audit: Assessment, criterion: str) -> str:
    gap, chance, limit = audit.shown.gap(criterion), audit.chance(criterion), audit.gap_limit(criterion)
    that_gap = f"That {'estimated ' * audit.estimated}gap of {points(gap.value)}"
    luck = f"{'about ' * (not 0 < chance.typical < 0.005)}{points(chance.typical)}"
    if audit.covers_every_class(criterion):
        that_gap += f", the widest in {len(audit.classes):,} classes,"
    if chance.exceeded and not audit.estimated and gap.value > chance.high:
        return f"{that_gap} is more than chance explains (chance alone gives {luck})"
    if chance.exceeded and gap.low > 0:
        return f"{that_gap} is more than chance explains"
    if chance.exceeded:
        return (
            f"{that_gap} is unsure by itself, but taken together the groups differ more than chance explains"
        )
    within = f"{that_gap} is no more than chance gives at these group sizes" + f" ({luck})" * (
        not audit.estimated
    )
    if len(measured := {contrast.rate for contrast in audit.contrasts(criterion)}) < len(rates_of(criterion)):
        unmeasured = "false alarms" if "true_positive_rate" in measured else "misses"
        return f"{within}, but {unmeasured} could not be compared: too few groups have the pictures"
    if limit > HIDDEN_GAP:
        return f"{within}, but the groups are too small to rule out a real gap of up to {points(limit)}"
    return f"{within}, and any real gap here is probably no more than {points(np.ceil(100 * limit) / 100)}"


def audit_summary(audit: Assessment, criterion: str) -> str:
    if (widest := audit.widest(criterion)) is None:
        useless = f" This model {_NO_USE}." if audit.near_constant else ""
        return f"This gap cannot be measured: fewer than two groups have the pictures it needs.{useless}"
    useless = f"; whatever its gap, this model {_NO_USE}" if audit.near_constant else ""
    return f"{contrast_sentence(audit, widest)}. {verdict(audit, criterion)}{useless}."


def audit_notes(audit: Assessment) -> list[str]:
    n, counted = audit.cells[1], audit.grouping.counted
    sizes, positive = n.sum(axis=1), audit.spoken[audit.positive]
    notes = []

    def note(chosen: np.ndarray, what: str, treatment: str) -> None:
        if chosen.any():
            notes.append(
                f"{several(chosen.sum(), 'group')} with {what} ({_groups(audit, chosen)}): {treatment}."
            )

    note(counted & (sizes == 0), "no pictures", "left out of gaps and tests")
    note(
        audit.small,
        f"under {SMALL} pictures, or under {TINY} of one class",
        "marked as small, with wide intervals",
    )
    note(
        ~counted & (sizes > 0),
        f"a missing value, {several(sizes[~counted].sum(), 'picture')} in all",
        "kept in plain and class-balanced accuracy, left out of gaps and of group-balanced accuracy",
    )
    for rate, needed, name in (
        ("true_positive_rate", f"labelled “{positive}”", "miss rate"),
        ("false_positive_rate", f"labelled anything but “{positive}”", "false-alarm rate"),
    ):
        lacking = counted & (sizes > 0) & (tally(audit.counts, rate, audit.positive)[1] == 0)
        note(
            lacking & (not audit.every_class),
            f"no picture {needed}",
            f"the {name} is undefined there and left out of the gaps",
        )
    if audit.every_class:
        note(
            counted & (sizes > 0) & (n == 0).any(axis=1),
            "no picture of some class",
            "left out of that class's gap",
        )
    if audit.units is not None:
        worth = round(audit.effective_cells[1].sum())
        notes.append(
            f"These {audit.n:,} pictures show {audit.units.max() + 1:,} different people or originals, and "
            f"tell as much as about {worth:,} unrelated ones would. Intervals and tests allow for that."
        )
    parts = list(dict.fromkeys(contrast.rate for contrast in audit.contrasts("equalized_odds")))
    if len(parts) == 1:
        kept, lost = ("misses", "false alarms")[:: 1 if parts == ["true_positive_rate"] else -1]
        notes.append(
            f"The equalised-odds gap covers {kept} only: {lost} are defined in fewer than two groups."
        )
    if (counted & (sizes > 0)).sum() < 2:
        notes.append("Fewer than two groups have pictures, so no gap is defined.")
    absent = [f"“{name}”" for name, rows in zip(audit.spoken, n.sum(axis=0), strict=True) if not rows]
    if absent:
        notes.append(f"No picture is labelled {listing(absent, 'or')}: accuracies cover the other classes.")
    return notes


def _movement(before: Estimate, after: Estimate, change: Estimate, up: str, down: str) -> str:
    digits = 1 if 0 < abs(change.value) < 0.02 else 0
    old, new = (f"{100 * side.value:.{digits}f}" for side in (before, after))
    if old == new:
        return f"stayed at {new}"
    return f"{up if change.value > 0 else down} from {old} to {new}"


def _doubt(change: Estimate) -> str:
    return _UNSURE if change.low <= 0 <= change.high and abs(change.value) > 5e-4 else ""


def _accuracy_sentence(change: Paired) -> str:
    """The change in group-balanced accuracy, and the fixed and broken answers that make it up."""
    if not (accuracy := change.shown_accuracy_change).defined:
        return f"{several(change.fixed, 'answer')} fixed, {change.broken:,} broken."
    title = ("estimated " * change.estimated + ACCURACY).capitalize()
    before, after = change.shown
    moved = _movement(before.mean_cell_accuracy, after.mean_cell_accuracy, accuracy, "rose", "fell")
    fixed, broken = (
        f"{100 * part:.{int(0 < part < 0.01 or 0 < abs(accuracy.value) < 0.02)}f}"
        for part in fixed_and_broken(change)
    )
    return (
        f"{title} {moved} of every 100{_doubt(accuracy)}: weighed that way, about {fixed} of every 100 "
        f"answers were fixed and {broken} broken."
    )


def _gap_sentence(change: Paired, criterion: str) -> str:
    (before, after), gap = change.shown, change.shown_gap_change(criterion)
    title = "estimated " * change.estimated + CRITERIA[criterion].title.lower()
    if not gap.defined:
        return f"The {title} cannot be measured on these pictures."
    moved = _movement(before.gap(criterion), after.gap(criterion), gap, "widened", "narrowed")
    return f"The {title} {moved} {'point' if moved.endswith(' 1') else 'points'}{_doubt(gap)}."


def short_summary(change: Paired, criterion: str) -> str:
    """The gap and the accuracy, without who lost."""
    sentences = [f"The result {_NO_USE}."] if change.after.near_constant else []
    if not change.changed:
        return " ".join(["No prediction changed.", *sentences])
    sentences.append(_gap_sentence(change, criterion))
    if change.levelled_down(criterion):
        sentences.append(
            "That is levelling down: the better group fell, and the worse gained little or nothing."
        )
    return " ".join([*sentences, _accuracy_sentence(change)])


def change_summary(change: Paired, criterion: str) -> str:
    sentences = [short_summary(change, criterion), *[_who_fell(change)] * (change.changed > 0)]
    if change.broken > change.fixed and change.shown_accuracy_change.value >= 0:
        sentences.append(
            "Those who lost are more common in these pictures, so without weighing, accuracy fell: "
            f"{several(change.broken, 'answer')} broken, {change.fixed:,} fixed."
        )
    return " ".join(sentences)


def _who_fell(change: Paired) -> str:
    table, fallen = change.cell_columns, change.fallen
    if not fallen.size:
        return "No group got worse on these pictures."
    clear = fallen[table["clearly_worse"][fallen]]
    row = clear[0] if clear.size else change.surest_falls[0]
    n, right = table["n"][row], [audit.cells[0].ravel()[row] for audit in (change.before, change.after)]
    old, new = shares((right[0], n), (right[1], n))
    if old == new:
        old, new = (f"{hits:,} of {n:,}" for hits in right)
    label = change.before.spoken[row % len(change.before.classes)]
    others = np.unique(table["code"][fallen]).size - 1
    return (
        f"It got {'clearly ' if clear.size else ''}worse for “{table['group'][row]}” pictures labelled "
        f"“{label}”, from {old} right to {new}{'' if clear.size else _UNSURE}"
        + (f"; some class also fell in {several(others, 'other group')}." if others else ".")
    )

"""Plain sentences about an audit or a change. They are text: escape them before showing them as markup."""

from collections.abc import Sequence

import numpy as np

from detox_core.metrics.counts import CRITERIA, SMALL, TINY, tally
from detox_core.metrics.figures import Figures
from detox_core.metrics.glossary import ACCURACY
from detox_core.metrics.intervals import Estimate, sure_differences
from detox_core.metrics.paired import Paired

HIDDEN_GAP = 0.1  # when a gap this large cannot be ruled out, the groups are too small to tell
_NAMED = 3
_UNSURE = " (which could be chance)"
_OPENINGS = {
    "true_positive_rate": "Of the pictures labelled “{}”, the model finds",
    "false_positive_rate": "Of the pictures not labelled “{0}”, the model wrongly says “{0}” for",
    "selection_rate": "The model says “{}” for",
    "accuracy": "The model is right for",
}
_NO_USE = "is no useful solution: it gives nearly always one answer, or does no better than that"


def _several(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def _points(gap: float) -> str:
    return "under 1 point" if 0 < gap < 0.005 else _several(round(100 * gap), "point")


def _listing(names: Sequence[str], joint: str = "and") -> str:
    shown = [*names[:_NAMED], f"{len(names) - _NAMED:,} more"] if len(names) > _NAMED else list(names)
    return f" {joint} ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def _groups(audit: Figures, chosen: np.ndarray) -> str:
    return _listing(sorted(f"“{audit.grouping.labels[code]}”" for code in np.flatnonzero(chosen)))


def share(hits: int, n: int) -> str:
    """Real counts where "of every 100" would overstate the evidence, or round to all or none."""
    rounded = round(100 * hits / n)
    if n < SMALL or (rounded in (0, 100) and 0 < hits < n):
        return f"{hits:,} of {n:,}"
    return f"{rounded} of every 100"


def _contrast(audit: Figures, criterion: str, *, surest: bool) -> str:
    """Name the two groups furthest apart, or the two most surely apart, the worse off first."""
    parts, labels = audit.compared(criterion), audit.grouping.labels
    for rate, (codes, hits, n) in parts.items():  # ties go to the larger group, then by name
        order = np.lexsort((np.array(labels)[codes], -n))
        parts[rate] = codes[order], hits[order], n[order]
    tallies = [(hits, n) for _, hits, n in parts.values()]
    scores = sure_differences(tallies) if surest else [np.subtract.outer(k / n, k / n) for k, n in tallies]
    rate, score = max(zip(parts, scores, strict=True), key=lambda pair: pair[1].max())
    codes, hits, n = parts[rate]
    opening = _OPENINGS[rate].format(audit.classes[audit.positive])
    top, bottom = np.unravel_index(score.argmax(), score.shape)
    if top == bottom:
        return f"{opening} the same share in every group compared, {share(hits.sum(), n.sum())} in all"
    pair = (top, bottom) if rate == "false_positive_rate" else (bottom, top)
    worse, better = (
        f"{share(hits[i], n[i])} in “{labels[codes[i]]}”{' (few pictures)' if n[i] < SMALL else ''}"
        for i in pair
    )
    return f"{opening} {worse}, against {better}"


def audit_summary(audit: Figures, criterion: str) -> str:
    gap, chance = audit.gap(criterion), audit.chance(criterion)
    if not gap.defined:
        useless = f" This model {_NO_USE}." if audit.near_constant else ""
        return f"This gap cannot be measured: fewer than two groups have the pictures it needs.{useless}"
    # Tiny groups can make any gap look like chance while two large ones plainly differ.
    masked = not chance.exceeded and gap.low > 0
    if masked:
        verdict = "That difference is more than chance explains, though small groups blur the overall gap"
    elif chance.exceeded:
        verdict = (
            f"That gap of {_points(gap.value)} is more than chance explains "
            f"(chance alone gives about {_points(chance.typical)})"
        )
    else:
        verdict = (
            f"That gap is no more than chance gives at these group sizes (about {_points(chance.typical)})"
        )
        verdict += (
            f", but the groups are too small to rule out a real gap of up to {_points(gap.high)}"
            if gap.high > HIDDEN_GAP
            else f", and any real gap here is probably no more than {_points(np.ceil(100 * gap.high) / 100)}"
        )
    if not chance.exceeded and audit.stands_out.any():
        verdict += f"; the model does clearly worse than elsewhere on {_groups(audit, audit.stands_out)}"
    if audit.near_constant:
        verdict += f"; whatever its gap, this model {_NO_USE}"
    return f"{_contrast(audit, criterion, surest=masked)}. {verdict}."


def audit_notes(audit: Figures) -> list[str]:
    n, counted = audit.cells[1], audit.grouping.counted
    sizes, positive = n.sum(axis=1), audit.classes[audit.positive]
    notes = []

    def note(chosen: np.ndarray, what: str, treatment: str) -> None:
        if chosen.any():
            notes.append(
                f"{_several(chosen.sum(), 'group')} with {what} ({_groups(audit, chosen)}): {treatment}."
            )

    note(counted & (sizes == 0), "no pictures", "left out of gaps and tests")
    note(
        audit.small,
        f"under {SMALL} pictures, or under {TINY} of one class",
        "marked as small, with wide intervals",
    )
    note(
        ~counted & (sizes > 0),
        f"a missing value, {_several(sizes[~counted].sum(), 'picture')} in all",
        "kept in plain and class-balanced accuracy, left out of gaps and of group-balanced accuracy",
    )
    for rate, needed, name in (
        ("true_positive_rate", f"labelled “{positive}”", "miss rate"),
        ("false_positive_rate", f"labelled anything but “{positive}”", "false-alarm rate"),
    ):
        lacking = counted & (sizes > 0) & (tally(audit.counts, rate, audit.positive)[1] == 0)
        note(lacking, f"no picture {needed}", f"the {name} is undefined there and left out of the gaps")
    parts = list(audit.compared("equalized_odds"))
    if len(parts) == 1:
        kept, lost = ("misses", "false alarms")[:: 1 if parts == ["true_positive_rate"] else -1]
        notes.append(
            f"The equalised-odds gap covers {kept} only: {lost} are defined in fewer than two groups."
        )
    if (counted & (sizes > 0)).sum() < 2:
        notes.append("Fewer than two groups have pictures, so no gap is defined.")
    absent = [f"“{name}”" for name, rows in zip(audit.classes, n.sum(axis=0), strict=True) if not rows]
    if absent:
        notes.append(f"No picture is labelled {_listing(absent, 'or')}: accuracies cover the other classes.")
    return notes


def _movement(before: Estimate, after: Estimate, change: Estimate, up: str, down: str) -> str:
    digits = 1 if 0 < abs(change.value) < 0.02 else 0
    old, new = (f"{100 * side.value:.{digits}f}" for side in (before, after))
    if old == new:
        return f"stayed at {new}"
    return f"{up if change.value > 0 else down} from {old} to {new}"


def _doubt(change: Estimate) -> str:
    return _UNSURE if change.low <= 0 <= change.high and abs(change.value) > 5e-4 else ""


def change_summary(change: Paired, criterion: str) -> str:
    before, after, gap = change.before, change.after, change.gap_change(criterion)
    sentences = [f"The result {_NO_USE}."] if after.near_constant else []
    if not change.changed:
        return " ".join(["No prediction changed.", *sentences])
    title = CRITERIA[criterion].title.lower()
    if gap.defined:
        moved = _movement(before.gap(criterion), after.gap(criterion), gap, "widened", "narrowed")
        unit = "point" if moved.endswith(" 1") else "points"
        sentences.append(f"The {title} {moved} {unit}{_doubt(gap)}.")
    else:
        sentences.append(f"The {title} cannot be measured on these pictures.")
    if change.levelled_down(criterion):
        sentences.append(
            "That is levelling down: the better group fell, and the worse gained little or nothing."
        )
    tallied = f"{_several(change.fixed, 'prediction')} fixed, {change.broken:,} broken."
    if (accuracy := change.accuracy_change).defined:
        moved = _movement(before.mean_cell_accuracy, after.mean_cell_accuracy, accuracy, "rose", "fell")
        tallied = f"{ACCURACY} {moved} of every 100{_doubt(accuracy)}: {tallied}"
    return " ".join([*sentences, tallied, _who_fell(change)])


def _who_fell(change: Paired) -> str:
    table, fallen = change.cell_columns, change.fallen
    if not fallen.size:
        return "No group got worse on these pictures."
    clear = fallen[table["clearly_worse"][fallen]]
    row = (clear if clear.size else fallen)[0]
    n, right = table["n"][row], [audit.cells[0].ravel()[row] for audit in (change.before, change.after)]
    old, new = (share(hits, n) for hits in right)
    if ("every" in old) != ("every" in new) or old == new:
        old, new = (f"{hits:,} of {n:,}" for hits in right)
    others = np.unique(table["code"][fallen]).size - 1
    return (
        f"It got {'clearly ' if clear.size else ''}worse for “{table['group'][row]}” pictures labelled "
        f"“{table['label'][row]}”, from {old} right to {new}{'' if clear.size else _UNSURE}"
        + (f"; some class also fell in {_several(others, 'other group')}." if others else ".")
    )

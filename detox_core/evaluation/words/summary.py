"""What an audit shows, in sentences that are made from its claims, and the notes on how it was counted."""

import math

import numpy as np

from detox_core.base.text import counted
from detox_core.evaluation import differences
from detox_core.evaluation.claims import Claim
from detox_core.evaluation.differences import Behind
from detox_core.evaluation.words.sentences import (
    NO_GROUPS,
    NO_USE,
    cell_name,
    digits_for,
    hundredths,
    listing,
    of_every_100,
    percent,
    points,
)
from detox_core.metrics.counts import ODDS, SMALL, TINY, Contrast, rates_of, tally
from detox_core.metrics.estimates import HIDDEN_GAP, Assessment
from detox_core.metrics.intervals import Estimate

# How a sentence on each rate opens, and what a gap in it is called.
_RATES = {
    "true_positive_rate": ("Of the pictures labelled “{0}”, the model finds", "misses of “{0}”"),
    "false_positive_rate": (
        "Of the pictures not labelled “{0}”, the model wrongly says “{0}” for",
        "false alarms of “{0}”",
    ),
    "selection_rate": ("The model says “{0}” for", "how often it says “{0}”"),
    "accuracy": ("The model is right for", "right answers"),
}


def summary(audit: Assessment, criterion: str, times: int = 1, *, in_right_answers: bool = False) -> str:
    """`times` is as for `differences.headline`. `in_right_answers` tells of false alarms by their absence."""
    useless = [f"Whatever its gap, this model {NO_USE}."] * audit.near_constant
    if not audit.compared_cells.any():
        said = [NO_GROUPS, f"The model is right for {of_every_100(audit.accuracy.value)}." if audit.n else ""]
    elif (claim := differences.headline(audit, criterion, times)) is None:
        said = ["This gap cannot be measured: fewer than two groups have the pictures it needs."]
    elif claim.beyond_chance:
        said = [difference(audit, claim, in_right_answers), _widest(audit, criterion, claim, times)]
    elif audit.chance(criterion).exceeded:
        gap = audit.shown.gap(criterion)
        said = [
            "Taken together, the groups differ more than chance explains, but no difference between two of "
            f"them is clear by itself. The widest is {_gap(audit, gap)}, and could be {points(gap.high)}."
        ]
    else:
        said = [_within_chance(audit, criterion)]
    return " ".join(filter(None, said + useless))


def rate_name(audit: Assessment, contrast: Contrast) -> str:
    return _RATES[contrast.rate][1].format(audit.spoken[contrast.about])


def likely(gap: Estimate, digits: int) -> str:
    digits = max(digits, int(0 < gap.low < 0.01))
    return f"likely {100 * gap.low:.{digits}f} to {100 * gap.high:.{digits}f}"


def _gap(audit: Assessment, gap: Estimate) -> str:
    return "an estimated " * audit.estimated + points(gap.value)


def difference(audit: Assessment, claim: Claim[Contrast], in_right_answers: bool = False) -> str:
    pair, label = claim.subject, audit.label_of(claim.subject.rate, claim.subject.about)
    opening, hits = _RATES[pair.rate][0].format(audit.spoken[pair.about]), pair.hits
    if in_right_answers and label is not None:
        opening = f"Of the pictures labelled “{audit.spoken[label]}”, the model is right for"
        hits = audit.cells[0][pair.codes, label]
    digits = digits_for((max(hits / pair.n), min(hits / pair.n)))
    rates = [hundredths(rate, digits) for rate in hits / pair.n]
    # Beside estimates, for few pictures, or where rounding would claim all or none, the count is told.
    rounded = any(0 < own < n and rate in (0, 100) for own, n, rate in zip(hits, pair.n, rates, strict=True))
    as_counted = audit.estimated or pair.n.min() < SMALL or rounded
    worse, better = (
        (f"{own:,} of {n:,} ({rate:.{digits}f}%)" if as_counted else f"{rate:.{digits}f} of every 100")
        + f" in “{audit.grouping.labels[code]}”"
        for own, n, rate, code in zip(hits, pair.n, rates, pair.codes, strict=True)
    )
    return (
        f"{opening} {worse}, against {better}. That gap of {abs(rates[0] - rates[1]):.{digits}f} points "
        f"({likely(claim.figure, digits)}) is more than chance explains."
    )


def _widest(audit: Assessment, criterion: str, headline: Claim[Contrast], times: int) -> str:
    """The gap that the figures beside the sentence give, where that is not the headline's."""
    if points((gap := audit.shown.gap(criterion)).value) == points(headline.figure.value):
        return ""
    if (claim := differences.widest(audit, criterion, times)) is None:
        return ""
    if (pair := claim.subject).key == headline.subject.key:
        return f"Allowing for luck in small groups, it is {_gap(audit, gap)}."
    if gap.value < headline.figure.value:
        return f"Allowing for luck in small groups, the widest gap is {_gap(audit, gap)}."
    groups = " and ".join(f"“{audit.grouping.labels[code]}”" for code in pair.codes)
    verdict = "That is more than chance too" if claim.beyond_chance else "That one may be luck"
    return f"The widest gap is {_gap(audit, gap)}, in {rate_name(audit, pair)}, between {groups}. {verdict}."


def _within_chance(audit: Assessment, criterion: str) -> str:
    limit, typical = audit.gap_limit(criterion), audit.chance(criterion).typical
    said = (
        "The groups differ by no more than chance gives at these sizes: the widest gap"
        + f" in {len(audit.classes):,} classes" * audit.covers_every_class(criterion)
        + f" is {_gap(audit, audit.shown.gap(criterion))}"
        + f", and luck alone gives {'about ' * (not 0 < typical < 0.005)}{points(typical)}"
        * (not audit.estimated)
    )
    if len(measured := {contrast.rate for contrast in audit.contrasts(criterion)}) < len(rates_of(criterion)):
        unmeasured = "False alarms" if "true_positive_rate" in measured else "Misses"
        return f"{said}. {unmeasured} could not be compared: too few groups have the pictures."
    if limit > HIDDEN_GAP:
        return f"{said}. The groups are too small to rule out a real gap of up to {points(limit)}."
    return f"{said}. Any real gap here is probably no more than {points(math.ceil(100 * limit) / 100)}."


def behind(audit: Assessment, claim: Claim[Behind]) -> str:
    code, label = claim.subject
    right, n = (part[code].sum() if label is None else part[code, label] for part in audit.cells)
    who = f"“{audit.grouping.labels[code]}”" if label is None else cell_name(audit, code, label)
    return f"{who} ({right:,} of {n:,} right)"


def worst_served(audit: Assessment) -> str:
    """The cell, its own range, and who else could be last. Empty where no group may be named."""
    if not (worst := differences.worst_served(audit)) or not worst.named:
        return ""
    (right, n), figure = (part[worst.cell] for part in audit.cells), worst.figure
    rivals = [cell_name(audit, *cell) for cell in worst.rivals]
    return (
        f"The model does worst on {cell_name(audit, *worst.cell)}: {right:,} of {n:,} are right "
        f"({'an estimated ' * audit.estimated}{percent(figure.value)}, {likely(figure, 0)}). "
        + (f"Who else could be last: {listing(rivals)}." if rivals else "No others are as low.")
    )


def notes(audit: Assessment) -> list[str]:
    n, compared = audit.cells[1], audit.grouping.counted
    sizes, positive = n.sum(axis=1), audit.spoken[audit.positive]
    occupied, found = compared & (sizes > 0), []

    def note(chosen: np.ndarray, what: str, treatment: str) -> None:
        if chosen.any():
            names = listing(sorted(f"“{audit.grouping.labels[code]}”" for code in np.flatnonzero(chosen)))
            found.append(f"{counted(chosen.sum(), 'group')} with {what} ({names}): {treatment}.")

    note(compared & (sizes == 0), "no pictures", "left out of gaps and tests")
    note(
        audit.small,
        f"under {SMALL} pictures, or under {TINY} of one class",
        "marked as small, with wide intervals",
    )
    note(
        ~compared & (sizes > 0),
        f"a missing value, {counted(sizes[~compared].sum(), 'picture')} in all",
        "kept in plain and class-balanced accuracy, left out of gaps and of group-balanced accuracy",
    )
    if audit.every_class:
        note(occupied & (n == 0).any(axis=1), "no picture of some class", "left out of that class's gap")
    else:
        for rate, needed, name in (
            ("true_positive_rate", f"labelled “{positive}”", "miss rate"),
            ("false_positive_rate", f"labelled anything but “{positive}”", "false-alarm rate"),
        ):
            lacking = occupied & (tally(audit.counts, rate, audit.positive)[1] == 0)
            note(lacking, f"no picture {needed}", f"the {name} is undefined there and left out of the gaps")
    if audit.clusters is not None:
        people, worth = audit.clusters.max() + 1, round(audit.effective_cells[1].sum())
        found.append(
            f"These {audit.n:,} pictures show {people:,} different people or originals, and "
            f"tell as much as about {worth:,} unrelated ones would. Intervals and tests allow for that."
        )
    parts = list(dict.fromkeys(contrast.rate for contrast in audit.contrasts(ODDS)))
    if len(parts) == 1:
        kept, lost = ("misses", "false alarms")[:: 1 if parts == ["true_positive_rate"] else -1]
        found.append(
            f"The equalised-odds gap covers {kept} only: {lost} are defined in fewer than two groups."
        )
    if occupied.sum() < 2:
        found.append("Fewer than two groups have pictures, so no gap is defined.")
    absent = [f"“{name}”" for name, rows in zip(audit.spoken, n.sum(axis=0), strict=True) if not rows]
    if absent:
        found.append(f"No picture is labelled {listing(absent, 'or')}: accuracies cover the other classes.")
    return found

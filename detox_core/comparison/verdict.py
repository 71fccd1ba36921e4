"""The recommendation in words. Its figures are those that the rule used, or those of the split in view."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from detox_core.base.text import counted
from detox_core.comparison.entry import Entry, recommend
from detox_core.comparison.goal import Goal
from detox_core.comparison.judging import Headlines, Judge, lowest_found
from detox_core.evaluation.audit import Audit
from detox_core.evaluation.change import Change
from detox_core.evaluation.claims import Claim, from_interval
from detox_core.evaluation.words import advice, changes
from detox_core.evaluation.words.glossary import ACCURACY
from detox_core.evaluation.words.sentences import NAMED, listing
from detox_core.methods import METHODS
from detox_core.metrics.counts import CRITERIA
from detox_core.metrics.intervals import Estimate, difference


def verdict(entries: Sequence[Entry], goal: Goal, judge: Judge, split: str | None) -> str:
    """`judge` holds the original's figures on the fit and tune pictures."""
    chosen = recommend(entries, goal)
    if chosen.evidence is None:
        return _why_the_original(entries, goal, judge, split)
    text = (
        f"Recommended: {_named(chosen)}, at strength {chosen.strength:g}. {_figures(chosen, goal, split)} "
        f"Of {_tried(entries)}, it is the best-supported way to {_purpose(goal)} while giving up "
        f"{_limit(goal)}. The test pictures played no part in the choice."
    )
    if chosen.needs_groups:
        return f"{text} It must be told each picture's group to predict."
    if (claim := outdoes(entries, chosen, goal, split or "tune")) and claim.beyond_chance:
        return (
            f"{text} On the {split or 'tune'} split {_named(claim.subject)} does better, by "
            f"{100 * claim.figure.value:.1f} points of {_measure(goal)}, but must be told each "
            "picture's group."
        )
    return text


def outdoes(entries: Sequence[Entry], chosen: Entry, goal: Goal, split: str) -> Claim[Entry] | None:
    """That the best correction which needs the group is ahead in the aim's figure, and behind in no other."""
    other = recommend(entries, replace(goal, allow_groups=True))
    if other is chosen:
        return None
    between = Change(chosen.change(split).after, other.change(split).after)
    (old, new), accuracy = between.shown, between.shown_accuracy_change
    if goal.closes_gap:
        lead = Change(between.after, between.before).shown_gap_change(goal.criterion)
    elif goal.floor:
        lead = accuracy
    else:
        limits = difference(new.worst_cell_accuracy.limits, old.worst_cell_accuracy.limits)
        lead = Estimate.of(limits, accuracy.n)
    short = lowest_found(between.after).value < min(goal.floor, lowest_found(between.before).value)
    if not (lead.value > 0 and accuracy.value >= 0) or short:
        return None
    return from_interval(other, lead, among=sum(entry.needs_groups for entry in entries))


def _measure(goal: Goal) -> str:
    if goal.closes_gap:
        return CRITERIA[goal.criterion].title.lower()
    return ACCURACY.lower() if goal.floor else "accuracy for the worst-served group"


def _named(entry: Entry) -> str:
    return f"“{METHODS[entry.method].title}” ({entry.name}{f' at {entry.layer}' if entry.layer else ''})"


def _tried(entries: Sequence[Entry]) -> str:
    return f"{counted(sum(entry.evidence is not None for entry in entries), 'correction')} tried"


def _purpose(goal: Goal) -> str:
    if goal.floor:
        return f"find at least {100 * goal.floor:.3g}% in every group"
    return f"narrow the {_measure(goal)}" if goal.closes_gap else "raise the worst-served group"


def _limit(goal: Goal) -> str:
    whose = ", overall or for the worst-served group" * goal.closes_gap
    return f"at most {100 * goal.accuracy_loss:.3g} points of accuracy{whose}"


def _figures(entry: Entry, goal: Goal, split: str | None) -> str:
    evidence = entry.evidence
    assert evidence is not None
    old, new, estimated = evidence.before, evidence.after, evidence.estimated
    pictures = "fit and tuning pictures, by cross-validation," if entry.settings.refit else "tuning pictures"
    lead, doubt, measured = f"On {evidence.n:,} {pictures}", "", bool(goal.floor) or evidence.gap_was_measured
    if split:
        change = entry.change(split)
        if not change.before.compared_cells.any():
            return changes.short_summary(change, goal.criterion)
        old, new = (
            Headlines.of(side, goal.criterion, change.estimated) for side in (change.before, change.after)
        )
        lead, estimated = f"On the {change.before.n:,} pictures shown,", change.estimated
        doubt = changes.doubt(gap := change.shown_gap_change(goal.criterion))
        measured = lowest_found(change.before).defined if goal.floor else gap.defined
    title = "lowest share found in a group" if goal.floor else CRITERIA[goal.criterion].title.lower()
    if not measured:
        first = f"the {title} cannot be measured"
    elif goal.floor:
        first = f"the {title} goes from {old.found:.1%} to {new.found:.1%}"
    else:
        first = f"the {title} goes from {100 * old.gap:.1f} to {100 * new.gap:.1f} points{doubt}"
    return (
        f"{lead} {first}. {ACCURACY} goes from {old.accuracy:.1%} to {new.accuracy:.1%}, and the "
        f"worst-served group from {old.worst:.1%} to {new.worst:.1%}."
        + " These are estimates, as some groups are small."
        * estimated
    )


def _why_the_original(entries: Sequence[Entry], goal: Goal, judge: Judge, split: str | None) -> str:
    start, audit = f"Nothing beats the original model ({_tried(entries)})", judge.audit
    judged = f"on {audit.n:,} fit and tuning pictures"
    if goal.floor and judge.before.found >= goal.floor:
        return f"{start}: {judged} {_meets_the_floor(audit, goal.floor)}"
    if goal.closes_gap and not audit.gap(goal.criterion).defined:
        return f"{start}: {judged} the {_measure(goal)} cannot be measured. Too few groups have the pictures."
    if goal.closes_gap and not audit.chance(goal.criterion).exceeded:
        text = f"{start}: {judged} its {CRITERIA[goal.criterion].title.lower()} is no more than chance gives."
        if needed := int(advice.more_pictures(audit, goal.criterion).sum()):
            text += (
                f" Ruling out a gap of {100 * advice.HIDDEN_GAP:.0f} points would take about {needed:,} more."
            )
        return text
    if (grouped := recommend(entries, replace(goal, allow_groups=True))).evidence:
        return (
            f"{start} from pictures alone. {_named(grouped)} would be recommended, but must be told each "
            f"picture's group; allow such corrections to have it. {_figures(grouped, goal, split)}"
        )
    text = f"{start}: none can clearly {_purpose(goal)} while giving up {_limit(goal)}."
    if (costly := recommend(entries, replace(goal, accuracy_loss=1))).evidence:
        return f"{text} {_named(costly)} would, if you gave up more. {_figures(costly, goal, split)}"
    return f"{text} {_wanted_pictures(audit)}"


def _meets_the_floor(audit: Audit, floor: float) -> str:
    """An estimate may reach it where the count does not, and a group may have too few positives for one."""
    found, n = (part[:, audit.positive] for part in audit.cells)
    occupied = audit.compared_cells.any(axis=1)
    short = [
        f"“{audit.grouping.labels[code]}” ({found[code]:,} of {n[code]:,})"
        for code in np.flatnonzero(occupied & ((found < floor * n) | (n == 0)))
    ]
    said = f"it already finds at least {100 * floor:.3g}%"
    if not short:
        return f"{said} in every group."
    how = ", by estimate" * audit.estimated
    return f"{said} wherever that can be judged{how}. The counts do not show it for {listing(short)}."


def _wanted_pictures(audit: Audit) -> str:
    """The cells that the model serves worst for their size."""
    shown, n = audit.cell_accuracies, audit.cells[1]
    need = np.nan_to_num((1 - shown) / np.sqrt(n.clip(1)))
    places = np.argsort(-need, axis=None, kind="stable")[: min(NAMED, np.count_nonzero(need))]
    named = [
        f"“{audit.spoken[label]}” in {audit.grouping.labels[code]} (now {n[code, label]:,})"
        for code, label in zip(*np.unravel_index(places, n.shape), strict=True)
    ]
    return f"More pictures would help most of {'; '.join(named)}." if named else "It makes no mistakes here."

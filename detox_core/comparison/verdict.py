"""The recommendation in words, with the figures that the rule used."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from detox_core.base.text import counted
from detox_core.comparison.choice import recommend
from detox_core.comparison.entry import Entry
from detox_core.comparison.goal import Goal
from detox_core.comparison.judging import Evidence, Judge
from detox_core.evaluation.audit import Audit
from detox_core.evaluation.words import advice
from detox_core.evaluation.words.glossary import ACCURACY
from detox_core.methods import METHODS
from detox_core.metrics.counts import CRITERIA

_MOST_NAMED = 3


def verdict(entries: Sequence[Entry], goal: Goal, judge: Judge | None) -> str:
    """`judge` holds the original's figures on the fit and tune pictures."""
    if judge is None or not any(entry.evidence for entry in entries[1:]):
        return "Nothing beats the original model, as no correction has a result."
    chosen, grouped = recommend(entries, goal), recommend(entries, replace(goal, allow_groups=True))
    if chosen.evidence is None:
        return _why_the_original(entries, goal, judge)
    pictures = "fit and tuning pictures, by cross-validation," if chosen.settings.refit else "tuning pictures"
    text = (
        f"Recommended: {_named(chosen)}, at strength {chosen.strength:g}. On {chosen.evidence.n:,} "
        f"{pictures} {_figures(chosen.evidence, goal)} Of {_tried(entries)}, it is the best-supported way to "
        f"{_purpose(goal)} while giving up {_limit(goal)}. "
        "The test pictures played no part in the choice."
    )
    if chosen.needs_groups:
        return f"{text} It must be told each picture's group to predict."
    if grouped is not chosen:
        return f"{text} {_named(grouped)} does better, but must be told each picture's group."
    return text


def _named(entry: Entry) -> str:
    return f"“{METHODS[entry.method].title}” ({entry.name}{f' at {entry.layer}' if entry.layer else ''})"


def _tried(entries: Sequence[Entry]) -> str:
    return f"{counted(sum(entry.evidence is not None for entry in entries), 'correction')} tried"


def _purpose(goal: Goal) -> str:
    if goal.floor:
        return f"find at least {100 * goal.floor:.3g}% in every group"
    return (
        f"narrow the {CRITERIA[goal.criterion].title.lower()}"
        if goal.closes_gap
        else "raise the worst-served group"
    )


def _limit(goal: Goal) -> str:
    whose = ", overall or for the worst-served group" * goal.closes_gap
    return f"at most {100 * goal.accuracy_loss:.3g} points of accuracy{whose}"


def _figures(evidence: Evidence, goal: Goal) -> str:
    old, new = evidence.before, evidence.after
    if goal.floor:
        first = f"the lowest share found in a group goes from {old.found:.0%} to {new.found:.0%}"
    else:
        title = CRITERIA[goal.criterion].title.lower()
        first = f"the {title} goes from {100 * old.gap:.0f} to {100 * new.gap:.0f} points"
    return (
        f"{first}. {ACCURACY} goes from {old.accuracy:.0%} to {new.accuracy:.0%}, and the worst-served "
        f"group from {old.worst:.0%} to {new.worst:.0%}."
        + " These are estimates, as some groups are small; it takes 3 pictures of a class to count as worst."
        * evidence.estimated
    )


def _why_the_original(entries: Sequence[Entry], goal: Goal, judge: Judge) -> str:
    start, audit = f"Nothing beats the original model ({_tried(entries)})", judge.audit
    estimated = "an estimated " * audit.estimated
    if goal.floor and judge.before.found >= goal.floor:
        return f"{start}: it already finds {estimated}{judge.before.found:.0%} or more in every group."
    if goal.closes_gap and not audit.chance(goal.criterion).exceeded:
        text = (
            f"{start}: on {audit.n:,} fit and tuning pictures its {CRITERIA[goal.criterion].title.lower()}, "
            f"{estimated}{100 * judge.before.gap:.0f} points, is no more than chance gives."
        )
        if needed := int(advice.more_pictures(audit, goal.criterion).sum()):
            text += (
                f" Ruling out a gap of {100 * advice.HIDDEN_GAP:.0f} points would take about {needed:,} more."
            )
        return text
    if (grouped := recommend(entries, replace(goal, allow_groups=True))).evidence:
        return (
            f"{start} from pictures alone. {_named(grouped)} does, but must be told each picture's group; "
            "allow such corrections to have it recommended."
        )
    text = f"{start}: none can clearly {_purpose(goal)} while giving up {_limit(goal)}."
    if (costly := recommend(entries, replace(goal, accuracy_loss=1))).evidence:
        return f"{text} {_named(costly)} would, if you gave up more: {_figures(costly.evidence, goal)}"
    return f"{text} {_wanted_pictures(audit)}"


def _wanted_pictures(audit: Audit) -> str:
    """The cells that the model serves worst for their size."""
    shown, n = audit.cell_accuracies, audit.cells[1]
    need = np.nan_to_num((1 - shown) / np.sqrt(n.clip(1)))
    places = np.argsort(-need, axis=None, kind="stable")[: min(_MOST_NAMED, np.count_nonzero(need))]
    named = [
        f"“{audit.spoken[label]}” in {audit.grouping.labels[code]} (now {n[code, label]:,})"
        for code, label in zip(*np.unravel_index(places, n.shape), strict=True)
    ]
    return f"More pictures would help most of {'; '.join(named)}." if named else "It makes no mistakes here."

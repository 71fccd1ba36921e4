"""The rule that turns evidence into a choice."""

from collections.abc import Sequence

from detox_core.comparison.entry import Entry
from detox_core.comparison.goal import Goal
from detox_core.comparison.judging import UNUSUAL_STRENGTH, Evidence
from detox_core.comparison.plan import CONTROL, FAVOURITE

# In standard errors. Many candidates are tried, so the luckiest must not pass by luck alone.
_CLEAR = 2.0
_DOUBT = 2.0
_LEAST_CHANGE, _LEAST_SHARE_OF_GAP = 0.02, 0.1

Standing = tuple[bool, bool, bool, float]


def affordable(evidence: Evidence, goal: Goal) -> bool:
    """Finding more positives must cost right answers on the other class, so a floor guards only the mean."""
    changes = [evidence.accuracy_change, *([] if goal.floor else [evidence.worst_change])]
    return not evidence.near_constant and min(changes) >= -goal.accuracy_loss


def helps(evidence: Evidence, goal: Goal) -> bool:
    if goal.floor:
        return evidence.before.found < goal.floor <= evidence.after.found
    if goal.closes_gap and not evidence.gap_was_real:
        return False
    change = -evidence.gap_change if goal.closes_gap else evidence.worst_change
    least = max(_LEAST_CHANGE, _LEAST_SHARE_OF_GAP * evidence.before.gap * goal.closes_gap)
    return change >= least and evidence.gain > 0 and evidence.clearness > _CLEAR


def standing(entry: Entry, goal: Goal) -> Standing:
    """Higher is better. The favourite's gain counts in full, so another method must beat it beyond doubt."""
    if (evidence := entry.evidence) is None:
        return False, False, False, -float("inf")
    doubt = 0 if entry.name == FAVOURITE else _DOUBT
    merit = evidence.gain - doubt * evidence.gain_noise - UNUSUAL_STRENGTH * abs(entry.strength - 1)
    allowed, useful = affordable(evidence, goal), helps(evidence, goal)
    return allowed and useful, not evidence.near_constant, useful if goal.floor else allowed, merit


def better(first: Entry, second: Entry, goal: Goal) -> Entry:
    """Of one method at two layers. Where noise could explain the lead, accuracy decides: it is surer."""
    (*kind, merit), (*other_kind, other_merit) = standing(first, goal), standing(second, goal)
    one, other = first.evidence, second.evidence
    if one and other and kind == other_kind and abs(merit - other_merit) < one.gain_noise:
        return first if one.after.accuracy >= other.after.accuracy else second
    return max(first, second, key=lambda entry: standing(entry, goal))


def recommend(entries: Sequence[Entry], goal: Goal) -> Entry:
    """The best of the corrections that clearly beat the original, which is the first entry."""
    winners = [
        entry
        for entry in entries[1:]
        if entry.method != CONTROL
        and standing(entry, goal)[0]
        and (goal.allow_groups or not entry.needs_groups)
    ]
    return max(winners, key=lambda entry: standing(entry, goal), default=entries[0])

"""Which results of a comparison do as well as the recommended one."""

from dataclasses import dataclass

from detox_core.comparison.entry import Entry
from detox_core.comparison.plan import CONTROL
from detox_core.comparison.search import Comparison
from detox_core.evaluation.change import Change
from detox_core.evaluation.words.glossary import ACCURACY
from detox_core.evaluation.words.sentences import listing, points
from detox_core.metrics.counts import CRITERIA
from detox_core.present.readable import entry_name

NEAR_ACCURACY, NEAR_GAP = 0.02, 0.05


@dataclass(frozen=True)
class Leaders:
    """The corrections that differ clearly from the recommended one in neither accuracy nor gap.

    The `tied` ones are also near it on both counts, and the `unranked` ones are not.
    """

    tied: list[Entry]
    unranked: list[Entry]
    criterion: str

    def sentences(self) -> str:
        said = []
        if self.tied:
            said.append(
                f"Practically tied with the recommended one: {_named(self.tied)}. Here "
                f"{'each' if len(self.tied) > 1 else 'it'} lies within {points(NEAR_ACCURACY)} in "
                f"{ACCURACY.lower()} and {points(NEAR_GAP)} in {CRITERIA[self.criterion].title.lower()}, "
                "and luck could explain the difference."
            )
        if self.unranked:
            said.append(
                f"These pictures are too few to rank the recommended one against {_named(self.unranked)}."
            )
        return " ".join(said)


def _named(entries: list[Entry]) -> str:
    return listing([f"“{entry_name(entry)}”" for entry in entries])


def leaders(search: Comparison, split: str) -> Leaders:
    best, goal = search.recommended, search.goal
    found = Leaders([], [], goal.criterion)
    if best.result is None or not goal.closes_gap or goal.floor:
        return found  # Other aims turn on figures that these two do not show.
    for entry in search.entries:
        if entry.result and entry is not best and entry.method != CONTROL:
            between = Change(best.change(split).after, entry.change(split).after)
            accuracy, gap = between.shown_accuracy_change, between.shown_gap_change(goal.criterion)
            if gap.defined and not (accuracy.excludes_zero or gap.excludes_zero):
                near = abs(accuracy.value) <= NEAR_ACCURACY and abs(gap.value) <= NEAR_GAP
                (found.tied if near else found.unranked).append(entry)
    return found

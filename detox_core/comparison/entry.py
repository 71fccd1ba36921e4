"""One line of a comparison, and the rule that turns the lines' evidence into a choice."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from detox_core.base.remembering import remembered
from detox_core.comparison.goal import Goal
from detox_core.comparison.judging import UNUSUAL_STRENGTH, Evidence
from detox_core.comparison.plan import CONTROL, FAVOURITE
from detox_core.errors import DetoxError
from detox_core.evaluation.change import Change
from detox_core.evaluation.evaluator import Evaluator
from detox_core.methods import METHODS
from detox_core.methods.registry import Settings
from detox_core.result import Result

ORIGINAL = "original"
# In standard errors. Many candidates are tried, so the luckiest must not pass by luck alone.
_CLEAR = 2.0
_DOUBT = 2.0
_LEAST_CHANGE, _LEAST_SHARE_OF_GAP = 0.02, 0.1

Standing = tuple[bool, bool, bool, float]


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Entry:
    """`seconds` covers the method's whole search. `evidence` is all that a recommendation looks at."""

    evaluator: Evaluator
    name: str
    settings: Settings
    strength: float = 0.0
    seconds: float = 0.0
    error: str | None = None
    pinned: bool = False
    result: Result | None = None
    evidence: Evidence | None = None
    setbacks: tuple[str, ...] = ()

    def __repr__(self) -> str:
        place = f" at {self.layer}" if self.layer else ""
        state = ", failed" if self.error else f", strength {self.strength:g}" if self.result else ""
        return f"<Entry {self.name}{place}{state}>"

    @property
    def method(self) -> str:
        return self.settings.method

    @property
    def layer(self) -> str | None:
        return self.settings.layer

    @property
    def needs_groups(self) -> bool:
        return self.method in METHODS and METHODS[self.method].needs_groups

    @property
    def notes(self) -> list[str]:
        return [*(self.result.trial.notes("test") if self.result else ()), *self.setbacks]

    @remembered
    def change(self, split: str = "test") -> Change:
        """Before and after on a split. No tune picture is judged by a correction that learnt from it."""
        if self.error:
            raise DetoxError(f"{self.name} failed, so it has no figures. {self.error}")
        if self.result:
            return self.result.change(split)
        return self.evaluator.change(split, self.evaluator.logits(self.evaluator.rows(split)))

    def to_dict(self) -> dict[str, Any]:
        names = ("name", "method", "layer", "strength", "needs_groups", "seconds", "error", "pinned")
        return {
            **{name: getattr(self, name) for name in names},
            "settings": self.settings.to_dict() if self.result else None,
            "notes": self.notes,
            "evidence": self.evidence.to_dict() if self.evidence else None,
            **{
                split: None if self.error else self.change(split).after.to_dict()
                for split in ("tune", "test")
            },
        }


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

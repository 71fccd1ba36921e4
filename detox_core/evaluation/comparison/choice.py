"""The rule that turns evidence into a choice, and the words for it."""

from collections.abc import Sequence

from detox_core.evaluation.comparison.entry import Entry, Shown
from detox_core.evaluation.comparison.goal import Goal
from detox_core.evaluation.comparison.judging import Evidence
from detox_core.evaluation.comparison.plan import CONTROL
from detox_core.metrics import CRITERIA
from detox_core.metrics.glossary import ACCURACY

# In standard errors. Many candidates are tried, so the luckiest must not pass by luck alone.
_CLEAR = 2.5
_DOUBT = 2.0
_LEAST_NARROWING = 0.02
_UNUSUAL_STRENGTH = 0.05


def affordable(evidence: Evidence, goal: Goal) -> bool:
    losses = evidence.accuracy_change, evidence.worst_change
    return not evidence.near_constant and min(losses) >= -goal.accuracy_loss


def standing(evidence: Evidence, strength: float, goal: Goal) -> tuple[bool, bool, float]:
    """Higher is better. Noisy evidence, and a strength far from the fitted one, must show more."""
    merit = evidence.merit - _DOUBT * evidence.merit_noise - _UNUSUAL_STRENGTH * abs(strength - 1)
    return not evidence.near_constant, affordable(evidence, goal), merit


def standing_of(entry: Entry, goal: Goal) -> tuple[bool, bool, float]:
    return standing(entry.evidence, entry.strength, goal) if entry.evidence else (False, False, -float("inf"))


def _beats_original(entry: Entry, goal: Goal) -> bool:
    evidence = entry.evidence
    return (
        evidence is not None
        and entry.method != CONTROL
        and evidence.gap_was_real
        and affordable(evidence, goal)
        and evidence.gap_change < -max(evidence.gap_noise, _LEAST_NARROWING)
        and evidence.gain > 0
        and _is_clear(evidence)
    )


def _is_clear(evidence: Evidence) -> bool:
    """Where tiny groups pin the plain gap, the user sees no gain in it, so more evidence is needed."""
    signs = evidence.gap_change < -_CLEAR * evidence.gap_noise, evidence.gain > _CLEAR * evidence.gain_noise
    return any(signs) if evidence.plainly_narrower else all(signs)


def recommend(entries: Sequence[Entry[Shown]], goal: Goal) -> Entry[Shown]:
    """The best of the corrections that clearly beat the original, which is the first entry."""
    winners = [
        entry
        for entry in entries[1:]
        if _beats_original(entry, goal) and (goal.allow_groups or not entry.needs_groups)
    ]
    return max(winners, key=lambda entry: standing_of(entry, goal), default=entries[0])


def verdict(entries: Sequence[Entry], goal: Goal) -> str:
    chosen, gap = recommend(entries, goal), CRITERIA[goal.criterion].title.lower()
    limit = (
        f"at most {100 * goal.accuracy_loss:.3g} points of accuracy, overall or for the worst-served group"
    )
    if chosen.result is None or chosen.evidence is None:
        return _why_the_original(entries, goal, gap, limit)
    change = chosen.change("tune")
    audits = change.before, change.after
    gaps = " to ".join(f"{100 * audit.gap(goal.criterion).value:.0f}" for audit in audits)
    accuracies = " to ".join(f"{audit.mean_cell_accuracy.value:.0%}" for audit in audits)
    place = f" at {chosen.layer}" if chosen.layer else ""
    how = "by cross-validation on" if chosen.settings.refit else "on"
    text = (
        f"Recommended: {chosen.name}{place}, strength {chosen.strength:g}. On the tuning pictures the {gap} "
        f"goes from {gaps} points, and {ACCURACY.lower()} from {accuracies}. It has the "
        f"best-supported balance of the two, judged {how} {chosen.evidence.n:,} pictures, among corrections "
        f"that give up {limit}. The test pictures played no part in the choice."
    )
    if not chosen.evidence.plainly_narrower:
        text += " Tiny groups hold the plain gap in place, so the choice rests on the larger ones."
    if chosen.needs_groups:
        return f"{text} It must be told each picture's group to predict."
    if (grouped := recommend(entries, Goal(goal.criterion, goal.accuracy_loss, True))) is not chosen:
        return f"{text} {grouped.name} does better, but must be told each picture's group."
    return text


def _why_the_original(entries: Sequence[Entry], goal: Goal, gap: str, limit: str) -> str:
    if not any(entry.evidence for entry in entries[1:]):
        return "Nothing beats the original model, as no correction has a result."
    text = (
        f"Nothing beats the original model: no correction narrows the {gap} by clearly more than noise, "
        f"at a cost in accuracy that is worth it, while giving up {limit}."
    )
    if (grouped := recommend(entries, Goal(goal.criterion, goal.accuracy_loss, True))) is not entries[0]:
        return (
            f"Nothing beats the original model from pictures alone. {grouped.name} does, but must be told "
            "each picture's group; allow such corrections to have it recommended."
        )
    if (costly := recommend(entries, Goal(goal.criterion, 1, goal.allow_groups))) is not entries[0]:
        return f"{text} {costly.name} would, if you gave up more."
    if entries[0].change("tune").before.small.any():
        return f"{text} Some groups are small, so much of the gap may be chance. Try broader groups."
    return text

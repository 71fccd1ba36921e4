"""What a correction, or another model, changed: in people first, then in the gap and the accuracy."""

import numpy as np

from detox_core.evaluation.claims import Claim
from detox_core.evaluation.words.glossary import ACCURACY
from detox_core.evaluation.words.sentences import (
    NAMED,
    NO_GROUPS,
    NO_USE,
    cell_name,
    digits_for,
    hundredths,
    shares,
)
from detox_core.metrics.counts import CRITERIA, ODDS
from detox_core.metrics.intervals import Estimate
from detox_core.metrics.paired import Paired

NOBODY_FELL = "No group got worse on these pictures."
PLAIN_GAP = "gap between the groups"
_LEVELLED = "That is levelling down: the better group fell, and the worse gained little or nothing."
_UNSURE = " (which could be chance)"
# Whether a rise in each rate is more mistakes or fewer, and how to tell of them.
_MISTAKES = {
    "true_positive_rate": (-1, "misses {count} of {n:,} pictures labelled “{name}”"),
    "false_positive_rate": (1, "wrongly says “{name}” for {count} of {n:,} pictures not labelled so"),
    "accuracy": (-1, "gets {count} of {n:,} pictures wrong"),
}


def summary(change: Paired, criterion: str) -> str:
    if not change.changed:
        return short_summary(change, criterion)
    said = [_useless(change), in_people(change, criterion), *_figures(change, criterion), who_fell(change)]
    return " ".join(filter(None, said))


def short_summary(change: Paired, criterion: str) -> str:
    """The gap and the accuracy, without who lost."""
    figures = _figures(change, criterion) if change.changed else []
    return " ".join(filter(None, ["No prediction changed." * (not figures), _useless(change), *figures]))


def brief(change: Paired, criterion: str, gap_title: str = "") -> str:
    """One sentence: the cost in people, or else the gain, and then the gap. A hollow gain is called one."""
    if not change.changed or not change.before.compared_cells.any():
        return short_summary(change, criterion)
    people = costs(change, criterion) or "".join(text for *_, text in _mistakes(change, criterion)[:1])
    gap = _gap(change, criterion, gap_title)
    sentence = f"The corrected model {people}, and t{gap[1:]}" if people else gap
    return " ".join(filter(None, [_useless(change), sentence, _LEVELLED * change.levelled_down(criterion)]))


def in_plain_words(change: Paired, criterion: str) -> str:
    """As `summary`, for those who know no term of art."""
    said = [brief(change, criterion, PLAIN_GAP)]
    if change.changed and change.before.compared_cells.any():
        said += [_accuracy(change, "right answers, with every group counting the same,"), who_fell(change)]
    return " ".join(said)


def _useless(change: Paired) -> str:
    return f"The result {NO_USE}." * change.after.near_constant


def in_people(change: Paired, criterion: str) -> str:
    """How many more or fewer mistakes of each kind there are: a cost first, then the kind that matters."""
    found = _mistakes(change, criterion)
    return f"It {', and '.join(text for *_, text in found)}." if found else ""


def costs(change: Paired, criterion: str) -> str:
    """Only the kinds of mistake that became more, to follow "it"."""
    return ", and ".join(text for fewer, _, text in _mistakes(change, criterion) if not fewer)


def _mistakes(change: Paired, criterion: str) -> list[tuple[bool, bool, str]]:
    audit, name = change.before, change.before.spoken[change.before.positive]
    found = []
    for rate in ("accuracy",) if audit.every_class else CRITERIA[ODDS].rates:
        (sign, words), claim = _MISTAKES[rate], Claim(rate, *change.moved(rate, audit.positive))
        if claim.figure.defined and (more := round(sign * claim.figure.value * claim.figure.n)):
            count = f"{abs(more):,} {'more' if more > 0 else 'fewer'}"
            text = words.format(count=count, n=claim.figure.n, name=name) + _unsure(claim)
            found.append((more < 0, rate not in CRITERIA[criterion].rates, text))
    return sorted(found)


def _movement(before: float, after: float, digits: int, up: str, down: str) -> str:
    old, new = (f"{100 * side:.{digits}f}" for side in (before, after))
    return f"stayed at {new}" if old == new else f"{up if after > before else down} from {old} to {new}"


def _unsure(claim: Claim[object]) -> str:
    return _UNSURE * (not claim.beyond_chance)


def doubt(change: Estimate) -> str:
    return _UNSURE * (not change.excludes_zero and abs(change.value) > 5e-4)


def _figures(change: Paired, criterion: str) -> list[str]:
    if not change.before.compared_cells.any():
        old, new = change.before.accuracy.value, change.after.accuracy.value
        moved = _movement(old, new, digits_for((new, old)), "rose", "fell")
        unsure = doubt(change.moved("accuracy", change.before.positive)[0])
        return [f"Plain accuracy {moved} of every 100{unsure}.", NO_GROUPS]
    return [_gap(change, criterion), _LEVELLED * change.levelled_down(criterion), _accuracy(change)]


def _gap(change: Paired, criterion: str, title: str = "") -> str:
    title = "estimated " * change.estimated + (title or CRITERIA[criterion].title.lower())
    if not (gap := change.shown_gap_change(criterion)).defined:
        return f"The {title} cannot be measured on these pictures."
    old, new = (side.gap(criterion).value for side in change.shown)
    moved = _movement(old, new, int(0 < abs(gap.value) < 0.02), "widened", "narrowed")
    return f"The {title} {moved} {'point' if moved.endswith(' 1') else 'points'}{doubt(gap)}."


def fixed_and_broken(change: Paired, digits: int) -> tuple[float, float]:
    """Of every 100, rounded so that they differ by as much as the rounded accuracies do."""
    old, new = (hundredths(side.mean_cell_accuracy.value, digits) for side in change.shown)
    both_ways = hundredths(min(change.weighed), digits)
    gain, loss = max(new - old, 0) * (change.fixed > 0), max(old - new, 0) * (change.broken > 0)
    return both_ways + gain, both_ways + loss


def _accuracy(change: Paired, title: str = ACCURACY) -> str:
    """The change in group-balanced accuracy, and the fixed and broken answers that make it up."""
    old, new = (side.mean_cell_accuracy.value for side in change.shown)
    title = ("estimated " * change.estimated + title).capitalize()
    fixed, broken = fixed_and_broken(change, digits := digits_for((new, old), change.weighed))
    moved = _movement(old, new, digits, "rose", "fell")
    # Estimates also read the scores, so they can drift where no answer moved that way.
    if new != old and not (change.fixed if new > old else change.broken):
        moved = f"stayed at about {100 * new:.0f}"
    return (
        f"{title} {moved} of every 100{doubt(change.shown_accuracy_change)}: weighed that way, about "
        f"{fixed:.{digits}f} of every 100 answers were fixed and {broken:.{digits}f} broken."
    )


def falls(change: Paired) -> list[Claim[tuple[int, int]]]:
    """The cells in which more answers were broken than fixed, the surest fall first."""
    table, p_values = change.cell_columns, change.fall_p_values
    return [
        Claim(
            divmod(row, len(change.before.classes)),
            Estimate(*(table[name][row].item() for name in ("change", "change_low", "change_high", "n"))),
            float(p_values[row]),
            int(np.isfinite(p_values).sum()),
        )
        for row in change.surest_falls.tolist()
    ]


def fall(change: Paired, claim: Claim[tuple[int, int]]) -> str:
    tallies = [(side.cells[0][claim.subject], claim.figure.n) for side in (change.before, change.after)]
    old, new = shares(*tallies)
    if old == new:
        old, new = (f"{right:,} of {n:,}" for right, n in tallies)
    return f"{cell_name(change.before, *claim.subject)}, from {old} right to {new}"


def who_fell(change: Paired) -> str:
    """The surest fall with its counts, and the next ones by name. Empty where no picture has a group."""
    if not change.before.compared_cells.any():
        return ""
    if not (claims := falls(change)):
        return NOBODY_FELL
    first, rest = claims[0], claims[NAMED:]
    said = f"It got {'clearly ' * first.beyond_chance}worse for {fall(change, first)}{_unsure(first)}"
    for claim in claims[1:NAMED]:
        name = cell_name(change.before, *claim.subject)
        said += f"; also {'clearly ' * claim.beyond_chance}for {name}{_unsure(claim)}"
    clear = sum(claim.beyond_chance for claim in rest)
    return said + (f"; and for {len(rest):,} more, {clear or 'none'} of them clearly." if rest else ".")


def failure(change: Paired, criterion: str) -> str:
    """How the correction did not help, by the figures that its summary gives; otherwise empty."""
    gap = change.shown_gap_change(criterion)
    if not change.changed:
        return "did not help: it changed no prediction"
    if change.after.near_constant:
        return "did not help: it gives nearly every picture the same answer"
    if not gap.defined:
        return "is not shown to help: the gap cannot be measured"
    if gap.value >= 0:
        return f"did not help: the gap {'widened' if gap.excludes_zero else 'did not narrow'}"
    if change.levelled_down(criterion):
        return "did not help: it narrowed the gap only by serving the better group worse"
    return "is not shown to help: the gap narrowed by no more than chance could explain" * (
        not gap.excludes_zero
    )


def advice(change: Paired, criterion: str) -> str:
    """Whether to use the correction."""
    if failed := failure(change, criterion):
        return f"No. It {failed}. A comparison tries the other methods."
    if cost := costs(change, criterion):
        return f"Only if its cost is acceptable. It narrows the gap by more than chance, but it {cost}."
    if any(claim.beyond_chance for claim in falls(change)):
        return "Only if some groups' clear falls are acceptable. It narrows the gap by more than chance."
    return (
        "These pictures speak for it: it narrows the gap by more than chance, and no group is clearly worse."
    )

"""The release gate: the rules that a model must meet, applied to its audit."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Self

import numpy as np

from detox_core.base.questions import ask
from detox_core.base.text import counted
from detox_core.base.text import listing as quoted
from detox_core.data.columns.categories import YES_LIKE, value_key
from detox_core.errors import Choice, DetoxError, with_code
from detox_core.evaluation.audit import Audit
from detox_core.evaluation.evaluator import Evaluator
from detox_core.evaluation.words.sentences import listing
from detox_core.gate import bounds, unjudged
from detox_core.gate.baseline import Baseline, baseline_ruling
from detox_core.gate.bounds import Ruling
from detox_core.metrics.counts import ODDS, check_criterion, rates_of
from detox_core.metrics.intervals import ALPHA

_OF_ONE_CLASS = ("equal_opportunity", "predictive_equality")


@dataclass(frozen=True, eq=False)
class Candidate:
    """An audit, with what its study knows besides. `expected` marks the groups that have rows anywhere."""

    audit: Audit
    names: np.ndarray | None = None
    expected: np.ndarray | None = None
    learnt: Sequence[object] = ()  # The names of the pictures that an export learnt from.

    def __post_init__(self) -> None:
        if several := with_code(
            self.audit.intake.notes if self.audit.intake else (), "first-label", "first-run"
        ):
            remedy = "A check is of one label and one run. Name it with {target}, {positive} or {filter}."
            raise DetoxError(several[0].text, remedy)

    @classmethod
    def of(cls, evaluator: Evaluator, audit: Audit) -> Self:
        grouping, rows = evaluator.grouping(), evaluator.rows(audit.split or "all")
        expected = np.bincount(grouping.codes, minlength=len(grouping.keys)) > 0
        names = evaluator.samples.names
        return cls(audit, names[rows], expected, names[evaluator.learnt].tolist())

    @property
    def unlabelled(self) -> list[str]:
        """The classes that only the scores name, and so have no picture to be judged on."""
        notes = with_code(self.audit.intake.notes if self.audit.intake else (), "classes-unlabelled")
        return [name for note in notes for name in note.values["added"]]

    def as_baseline(self) -> Baseline:
        return Baseline.of(self.audit.with_ungrouped(), self.names)

    def left_out(self) -> list[str]:
        """A verdict is read far from the log that tells of these rows."""
        rows = unjudged.lost_rows(self.audit.intake) if self.audit.intake else []
        if unknown := unjudged.ungrouped(self.audit).total():
            rows.append(f"{counted(unknown, 'picture')} whose group is unknown")
        if self.unlabelled:
            rows.append(f"no picture labelled {quoted(self.unlabelled)}, so misses of that are not judged")
        return [f"The table has {listing(rows)}."] if rows else []


@dataclass(frozen=True, kw_only=True)
class Gate:
    max_gap: float | None = None
    min_worst: float | None = None
    baseline: Baseline | None = None
    max_drop: float | None = None
    criterion: str = ODDS
    set_aside: Sequence[str] = ()

    def __post_init__(self) -> None:
        rates_of(self.criterion)
        for name in ("max_gap", "min_worst", "max_drop"):
            if (limit := getattr(self, name)) is None:
                continue
            if isinstance(limit, bool) or not (isinstance(limit, Real) and 0 <= float(limit) <= 1):
                remedy = f"Set {{{name}}} to a share from 0 to 1, such as 0.1 for 10 points."
                raise DetoxError(f"{limit!r} cannot be a limit.", remedy)
            vars(self)[name] = float(limit)  # JSON takes none of NumPy's numbers.
        if unknown := {*self.set_aside} - {*unjudged.KINDS}:
            remedy = "Give {set_aside} some of {kinds}."
            raise DetoxError(f"{quoted(unknown)} is no kind of row.", remedy, kinds=quoted(unjudged.KINDS))
        if self.criterion != ODDS and self.max_gap is None:
            raise DetoxError("That gap has no limit.", "Give {max_gap}, or leave out {criterion}.")
        if self.max_drop is not None and self.baseline is None:
            raise DetoxError("There is nothing to drop from.", "Give {baseline}, or leave out {max_drop}.")
        if not self._rules:
            raise DetoxError(
                "There is nothing to check against.", "Give {max_gap}, {min_worst} or {baseline}."
            )

    @property
    def _rules(self) -> int:
        return sum(rule is not None for rule in (self.max_gap, self.min_worst, self.baseline))

    def rulings(self, candidate: Candidate) -> list[Ruling]:
        """The rules share the risk of a wrong failure. The guards have a ruling only where they object."""
        check_criterion(self.criterion, candidate.audit.every_class)
        if self.criterion in _OF_ONE_CLASS:
            _ask_for_the_positive_class(candidate.audit)
        audit, lost = candidate.audit, unjudged.lost(candidate.audit, self.set_aside)
        found = [self._allowing_for(lost, ruling, audit) for ruling in self._on(audit, candidate)]
        if unjudged.UNKNOWN_GROUP not in self.set_aside and (ungrouped := unjudged.ungrouped(audit)):
            anywhere = unjudged.share(audit, sum(lost.values(), ungrouped))
            whole = self._on(audit.with_ungrouped(), candidate)
            found = [
                _with_ungrouped(known, self._allowing_for(lost, own, audit), anywhere, ungrouped.total())
                for known, own in zip(found, whole, strict=True)
            ]
        guards = bounds.usefulness_rulings(audit)
        if gone := bounds.vanished_groups(audit, candidate.expected):
            reason = f"None of the pictures checked is of {listing(gone, 'or')}."
            guards.append(Ruling("groups", "Every group is there", "undecided", reason))
        if self._rules == 1 and self.baseline and found[0].figure.low == found[0].figure.high:
            # It is the baseline's model, so what the pictures cannot show has not got worse either.
            guards = [guard for guard in guards if guard.status == "failed"]
        trained = with_code(audit.warnings, "trained-on", "splits-overlap")
        return (
            [Ruling("unseen", "The pictures are new", "undecided", note) for note in trained] + guards + found
        )

    def _on(self, audit: Audit, candidate: Candidate) -> list[Ruling]:
        risk, found = ALPHA / self._rules, []
        wanted = ~np.isin(audit.classes, candidate.unlabelled)
        wanted[audit.positive] |= not audit.every_class
        if self.max_gap is not None:
            found.append(bounds.gap_ruling(audit, self.criterion, self.max_gap, risk, wanted))
        if self.min_worst is not None:
            found.append(bounds.worst_ruling(audit, self.min_worst, risk, wanted))
        if self.baseline is not None:
            now, old = Baseline.of(audit, candidate.names), self.baseline.without(candidate.learnt)
            found.append(baseline_ruling(audit, now, old, self.max_drop, risk, self.min_worst is None))
        return found

    @staticmethod
    def _allowing_for(lost: dict[str, unjudged.Tally], ruling: Ruling, audit: Audit) -> Ruling:
        """A model must not pass by keeping silent on the pictures that it would get wrong."""
        rows: unjudged.Tally = sum(lost.values(), Counter())
        if ruling.status != "passed" or not rows:
            return ruling
        if (share := unjudged.share(audit, rows)) <= ruling.room():
            holds = f"That holds whatever the answers on the {counted(rows.total(), 'row')} left out."
            return replace(ruling, reason=f"{ruling.reason} {holds}")
        reason = (
            f"It passes on the pictures that were judged, but the {counted(rows.total(), 'row')} left out "
            f"could be {share:.1%} of one group's pictures of a class, enough to cross the limit. Mend "
            f"those rows, or set them aside as {quoted(lost)}."
        )
        return replace(ruling, status="undecided", reason=reason)


def _ask_for_the_positive_class(audit: Audit) -> None:
    """Misses of one class are false alarms of the other, so the verdict would rest on the guess."""
    guessed = with_code(audit.intake.notes if audit.intake else (), "positive-guessed")
    if guessed and value_key(audit.classes[audit.positive]) not in YES_LIKE:
        choices = (Choice(name, {"positive": name}) for name in audit.classes)
        ask(
            "positive-class",
            "This limit is on one kind of error. Which class is the one to be found?",
            *choices,
        )


def _with_ungrouped(known: Ruling, whole: Ruling, share: float, n: int) -> Ruling:
    """Rows of unknown group are judged as a group. If too few for that, they must be unable to matter."""
    if known.status == "passed" and whole.status == "undecided":
        if whole.room(surely=False) >= 0 and known.room() >= share:
            return known
    elif whole.status in (known.status, "passed"):
        return known
    reason = (
        f"{whole.reason} This counts the {counted(n, 'picture')} of unknown group as a group. Fill in their "
        f"group, or set them aside as '{unjudged.UNKNOWN_GROUP}'."
    )
    return known if known.status == "failed" else replace(whole, reason=reason)


def storing_rulings(candidate: Candidate) -> list[Ruling]:
    """For a baseline with no limits. Only a constant is refused, which would fail its own baseline."""
    failed = [guard for guard in bounds.usefulness_rulings(candidate.audit) if guard.status == "failed"]
    reason = "No limit was given, so the model was only stored, and not judged."
    return failed or [Ruling("stored", "Baseline", "passed", reason)]

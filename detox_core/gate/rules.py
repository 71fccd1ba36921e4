"""The release gate: the rules that a model must meet, applied to its audit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Self

import numpy as np

from detox_core.base.text import counted
from detox_core.data.intake import Intake
from detox_core.data.unanswered import Unanswered
from detox_core.errors import Caution, DetoxError, Notice, with_code
from detox_core.evaluation.audit import Audit
from detox_core.evaluation.evaluator import Evaluator
from detox_core.evaluation.words.sentences import listing
from detox_core.gate import bounds
from detox_core.gate.baseline import Baseline, baseline_ruling
from detox_core.gate.bounds import Ruling
from detox_core.metrics.counts import ODDS, rates_of
from detox_core.metrics.intervals import ALPHA

_BY_CHOICE = "the filter|it is not in the sample|a skew"  # how such reasons to leave a row out begin


def fair_split(*evaluators: Evaluator) -> str:
    """The audit's usual split, unless one of the models learnt from rows of it."""
    learnt = any(with_code(each.predictor.notes, "corrected-on-this-data") for each in evaluators)
    return "test" if learnt or any(each.default_split == "test" for each in evaluators) else "all"


@dataclass(frozen=True, eq=False)
class Candidate:
    """An audit, with what its study knows besides. `expected` marks the groups that have rows anywhere."""

    audit: Audit
    split: str | None = None
    target: str | None = None
    names: np.ndarray | None = None
    expected: np.ndarray | None = None
    warnings: Sequence[str] = ()
    unanswered: Unanswered | None = None

    @classmethod
    def of(cls, evaluator: Evaluator, split: str | None = None, audit: Audit | None = None) -> Self:
        """`audit` takes the place of the original model's."""
        _require_one_label(intake := evaluator.samples.intake)
        split, grouping = split or fair_split(evaluator), evaluator.grouping()
        audit, names = audit or evaluator.audit(split), evaluator.samples.names[evaluator.rows(split)]
        expected = np.bincount(grouping.codes, minlength=len(grouping.keys)) > 0
        warnings = [*evaluator.warnings(split, audit), *_unjudged(audit, intake)]
        return cls(audit, split, evaluator.spec.target, names, expected, warnings, intake.unanswered)

    @classmethod
    def of_audit(cls, audit: Audit) -> Self:
        _require_one_label(intake := audit.intake or Intake())
        warnings = [*audit.warnings, *_unjudged(audit, intake)]
        return cls(audit, audit.split, audit.target, warnings=warnings, unanswered=intake.unanswered)

    def with_blanks_wrong(self) -> Self | None:
        """The same, with each row that the model did not answer as a mistake. None if there is none."""
        audit, lost, own = self.audit, self.unanswered, self.audit.rows
        if lost is None or own is None or not {*audit.grouping.columns} <= {*lost.groups}:
            return None
        code_of = {key: code for code, key in enumerate(audit.grouping.keys)}
        keys = lost.groups[list(audit.grouping.columns)].astype(str).itertuples(index=False, name=None)
        codes, rows = np.array([code_of.get(key, -1) for key in keys]), lost.rows(self.split or "all")
        if not len(rows := rows[codes[rows] >= 0]):  # A group with no answer at all has its own guard.
            return None
        labels = lost.labels[rows]
        alarm = (labels != audit.positive) & (not audit.every_class)
        wrong = np.where(alarm, audit.positive, (labels + 1) % len(audit.classes))
        filled = Audit.of(
            np.append(own.labels, labels),
            np.append(own.predictions, wrong),
            replace(audit.grouping, codes=np.append(audit.grouping.codes, codes[rows])),
            audit.classes,
            audit.positive,
            units=None
            if own.units is None
            else np.append(own.units, own.units.max() + 1 + np.arange(len(rows))),
            every_class=audit.every_class,
            target=audit.target,
        )
        names = None if self.names is None else np.append(self.names, lost.names[rows])
        return replace(self, audit=filled, names=names, unanswered=None)

    def as_baseline(self) -> Baseline:
        return Baseline.of(self.audit, self.names, self.target)


def _require_one_label(intake: Intake) -> None:
    if several := with_code(intake.notes, "first-label"):
        remedy = "A check is of one label: run one for each, naming it with {target} or {positive}."
        raise DetoxError(several[0].text, remedy)


def lost_rows(intake: Intake) -> list[str]:
    """A phrase for each reason for which rows were left out without anyone's asking."""
    reasons = intake.excluded["reason"].astype(str)
    sizes = reasons[~reasons.str.match(_BY_CHOICE)].value_counts()
    return [f"{counted(size, 'row')} left out because {reason}" for reason, size in sizes.items()]


def _unjudged(audit: Audit, intake: Intake) -> list[Notice]:
    """A verdict is read far from the log that tells of these rows."""
    rows = lost_rows(intake)
    if unknown := int(audit.cells[1][~audit.grouping.counted].sum()):
        rows.append(f"{counted(unknown, 'picture')} whose group is unknown")
    return [Caution("rows-unjudged", f"The figures say nothing of {listing(rows, 'or')}.")] if rows else []


@dataclass(frozen=True, kw_only=True)
class Gate:
    max_gap: float | None = None
    min_worst: float | None = None
    baseline: Baseline | None = None
    max_drop: float | None = None
    criterion: str = ODDS

    def __post_init__(self) -> None:
        rates_of(self.criterion)
        for name in ("max_gap", "min_worst", "max_drop"):
            if (limit := getattr(self, name)) is None:
                continue
            if isinstance(limit, bool) or not (isinstance(limit, Real) and 0 <= float(limit) <= 1):
                remedy = f"Set {{{name}}} to a share from 0 to 1, such as 0.1 for 10 points."
                raise DetoxError(f"{limit!r} cannot be a limit.", remedy)
            vars(self)[name] = float(limit)  # JSON takes none of NumPy's numbers.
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
        audit, risk = candidate.audit, ALPHA / self._rules
        guards, found = bounds.usefulness_rulings(audit) + _coverage_rulings(candidate), []
        if self.max_gap is not None:
            found.append(bounds.gap_ruling(audit, self.criterion, self.max_gap, risk))
        if self.min_worst is not None:
            found.append(bounds.worst_ruling(audit, self.min_worst, risk))
        if self.baseline is not None:
            found.append(baseline_ruling(audit, candidate.as_baseline(), self.baseline, self.max_drop, risk))
            if self._rules == 1 and found[0].figure.low == found[0].figure.high:
                # It is the baseline's model, so what the pictures cannot show has not got worse either.
                guards = [guard for guard in guards if guard.status == "failed"]
        return guards + self._allowing_for_blanks(candidate, found)

    def _allowing_for_blanks(self, candidate: Candidate, found: list[Ruling]) -> list[Ruling]:
        """A model must not pass by keeping silent on the pictures that it would get wrong."""
        if (filled := candidate.with_blanks_wrong()) is None:
            return found
        again, rulings = {ruling.rule: ruling for ruling in self.rulings(filled)}, []
        blanks = counted(filled.audit.n - candidate.audit.n, "row")
        for ruling in found:
            unchanged = ruling.rule == "baseline" and ruling.figure.low == ruling.figure.high
            if ruling.status != "passed" or unchanged:
                rulings.append(ruling)
                continue
            if again[ruling.rule].status == "passed":
                rulings.append(_with_uneven_blanks(ruling, again[ruling.rule], candidate.audit, filled.audit))
                continue
            reason = (
                f"It passes on the pictures that it answers, but not if the {blanks} with no answer count as "
                f"wrong. Then: {again[ruling.rule].reason}"
            )
            rulings.append(replace(again[ruling.rule], status="undecided", reason=reason))
        return rulings


def _with_uneven_blanks(ruling: Ruling, all_wrong: Ruling, answered: Audit, filled: Audit) -> Ruling:
    """A gap is widest if one group's blanks are right and another's wrong: by their share, at most."""
    kept = filled.compared_cells
    share = float((1 - answered.cells[1][kept] / filled.cells[1][kept]).max())
    if ruling.rule != "max_gap" or all_wrong.figure.high + share <= (ruling.limit or 0):
        return ruling
    reason = (
        f"It passes on the pictures that it answers, but has no answer for {share:.1%} of one group's "
        "pictures of a class. These could take the gap over the limit."
    )
    return replace(ruling, status="undecided", reason=reason)


def storing_rulings(candidate: Candidate) -> list[Ruling]:
    """For a baseline with no limits. Only a constant is refused, which would fail its own baseline."""
    failed = [guard for guard in bounds.usefulness_rulings(candidate.audit) if guard.status == "failed"]
    reason = "No limit was given, so the model was only stored, and not judged."
    return failed or [Ruling("stored", "Baseline", "passed", reason)]


def _coverage_rulings(candidate: Candidate) -> list[Ruling]:
    reasons = [note.text for note in with_code(candidate.warnings, "group-lost")]
    if gone := bounds.vanished_groups(candidate.audit, candidate.expected):
        reasons.append(f"None of the pictures checked is of {listing(gone, 'or')}.")
    return [Ruling("groups", "Every group is there", "undecided", " ".join(reasons))] if reasons else []

"""The release gate's decision as a sentence, JSON and Markdown, and the way to it from Python."""

import os
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from detox_core.base.arguments import check_type, kind_of
from detox_core.base.display import Displayed
from detox_core.base.outputs import SEAL, Place
from detox_core.base.text import printable
from detox_core.errors import DetoxError, in_python
from detox_core.evaluation.audit import Audit
from detox_core.evaluation.evaluator import Evaluator
from detox_core.gate import baseline_file as baselines
from detox_core.gate.bounds import Ruling, Status, overall
from detox_core.gate.rules import Candidate, Gate, storing_rulings
from detox_core.metrics.counts import ODDS
from detox_core.result import Result

MARK = "<!-- detox check -->"
_EXIT_CODES = {"passed": 0, "failed": 3, "undecided": 4}
_WORDS = {"passed": "Passed", "failed": "Failed", "undecided": "Too few pictures to tell"}


@dataclass(frozen=True, eq=False, repr=False)
class Check(Displayed):
    """True only if the model passed, so that `assert` takes it. Its repr says why."""

    candidate: Candidate
    rulings: Sequence[Ruling]

    @property
    def status(self) -> Status:
        """ "passed", "failed", or "undecided" where the pictures are too few to tell."""
        return overall(self.rulings)

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    @property
    def exit_code(self) -> int:
        return _EXIT_CODES[self.status]

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return printable(self.summary())

    @property
    def verdict(self) -> str:
        return _WORDS[self.status]

    def summary(self) -> str:
        reasons = [ruling.reason for ruling in self.rulings if ruling.status == self.status]
        return " ".join([f"{self.verdict}.", *reasons])

    def subject(self) -> str:
        audit, split, target = self.candidate.audit, self.candidate.split, self.candidate.target
        rows = "" if split is None else " of all splits" if split == "all" else f" of the {split} split"
        groups = " × ".join(audit.grouping.columns)
        return f"Checked {f'“{target}” ' if target else ''}by {groups} on {audit.n:,} pictures{rows}."

    def lines(self) -> list[str]:
        """One for each rule."""
        return [
            f"{ruling.title}: {_WORDS[ruling.status].lower()}. {ruling.reason}" for ruling in self.rulings
        ]

    def to_dict(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "passed": self.passed,
            "exit_code": self.exit_code,
            "summary": self.summary(),
            "checks": [ruling.to_dict() for ruling in self.rulings],
            "target": self.candidate.target,
            "split": self.candidate.split,
            "warnings": list(self.candidate.warnings),
            "metrics": self.candidate.audit.to_dict(),
        }

    def markdown(self) -> str:
        """A short summary for a pull request."""
        rows = [f"| {r.title} | {_WORDS[r.status]} | {_as_text(r.reason)} |" for r in self.rulings]
        parts = [
            f"{MARK}\n### Bias check: {self.verdict.lower()}",
            f"{_as_text(self.subject())} Brackets hold intervals of at least 95%.",
            "\n".join(["| Rule | Result | Why |", "|---|---|---|", *rows]),
            "\n".join(f"- Warning: {_as_text(warning)}" for warning in self.candidate.warnings),
            f"<!-- {SEAL} -->",
        ]
        return "\n\n".join(filter(None, parts)) + "\n"


def _as_text(text: str) -> str:
    """Names stay text: no markup, and a word joiner keeps them from becoming links or mentions."""
    escaped = re.sub(r"[\\`*_\[\]<>|&~$!]", r"\\\g<0>", printable(text).replace("\n", " "))
    return re.sub(r"[@#]|:(?=\S)|(?<=www)(?=\.)", "\\g<0>\u2060", escaped)


def _candidate(subject: Evaluator | Result | Audit, split: str | None) -> Candidate:
    if isinstance(subject, Audit):
        if split is not None:
            raise DetoxError("An audit has no splits to choose from. Leave out `split`, or give its study.")
        return Candidate.of_audit(subject)
    if isinstance(subject, Result):
        return Candidate.of(subject.evaluator, split or "test", subject.change(split or "test").after)
    if not isinstance(subject, Evaluator):
        raise DetoxError(f"Detox cannot check {kind_of(subject)}. Give a Study, a Result or an Audit.")
    return Candidate.of(subject, split)


def check(
    subject: Evaluator | Result | Audit,
    *,
    max_gap: float | None = None,
    min_worst: float | None = None,
    baseline: Place | None = None,
    max_drop: float | None = None,
    criterion: str = ODDS,
    split: str | None = None,
) -> Check:
    """Hold a Study, a Result or an Audit to limits, or to a file that `save_baseline` wrote.

    Limits are shares from 0 to 1. `criterion` is the gap that `max_gap` limits.
    """
    if not isinstance(baseline, str | os.PathLike | None):
        raise DetoxError(f"`baseline` is {kind_of(baseline)}. Give a path from `save_baseline`.")
    stored = None if baseline is None else baselines.read(baseline)
    gate = Gate(max_gap=max_gap, min_worst=min_worst, baseline=stored, max_drop=max_drop, criterion=criterion)
    candidate = _candidate(subject, split)
    for caution in dict.fromkeys(map(in_python, candidate.warnings)):  # A pass shows nothing else.
        warnings.warn(caution, stacklevel=2)
    return Check(candidate, gate.rulings(candidate))


def save_baseline(subject: Evaluator | Result | Audit, path: Place, *, split: str | None = None) -> Path:
    """Store the answers of a Study, a Result or an Audit, for `check` to hold later models to."""
    check_type("path", path, Place)
    output = baselines.destination(path)
    candidate = _candidate(subject, split)
    if not (found := Check(candidate, storing_rulings(candidate))):
        raise DetoxError(f"{found.rulings[0].reason} Store a better model as the baseline.")
    return baselines.write(candidate.as_baseline(), output)

"""The release gate's decision as a sentence, JSON and Markdown, and the way to it from Python."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from detox_core.base.arguments import check_type, kind_of
from detox_core.base.display import Displayed
from detox_core.base.outputs import SEAL, Output, Place
from detox_core.base.text import listing, printable
from detox_core.errors import DetoxError, in_python
from detox_core.evaluation.audit import Audit
from detox_core.evaluation.evaluator import Evaluator
from detox_core.gate import baseline_file as baselines
from detox_core.gate.bounds import Ruling, Status, overall
from detox_core.gate.rules import Candidate, Gate, storing_rulings
from detox_core.metrics.counts import ODDS
from detox_core.result import Result

_EXIT_CODES = {"passed": 0, "failed": 3, "undecided": 4}


@dataclass(frozen=True, eq=False, repr=False)
class Check(Displayed):
    """True only if the model passed, so that `assert` takes it. Its repr says why."""

    candidate: Candidate
    rulings: Sequence[Ruling]
    set_aside: Sequence[str] = ()

    @property
    def warnings(self) -> list[str]:
        aside = [f"Set aside, and so not judged: {listing(self.set_aside)}."] * bool(self.set_aside)
        return [*self.candidate.audit.warnings, *self.candidate.left_out(), *aside]

    @property
    def status(self) -> Status:
        """ "passed", "failed", or "undecided" where the pictures cannot tell."""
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
        return self.status.capitalize()

    def summary(self) -> str:
        reasons = [ruling.reason for ruling in self.rulings if ruling.status == self.status]
        return " ".join([f"{self.verdict}.", *reasons])

    def subject(self) -> str:
        audit = self.candidate.audit
        split, target = audit.split, audit.target
        rows = "" if split is None else " of all splits" if split == "all" else f" of the {split} split"
        groups = " × ".join(audit.grouping.columns)
        return f"Checked {f'“{target}” ' if target else ''}by {groups} on {audit.n:,} pictures{rows}."

    def lines(self) -> list[str]:
        """One for each rule."""
        return [f"{ruling.title}: {ruling.status}. {ruling.reason}" for ruling in self.rulings]

    def to_dict(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "passed": self.passed,
            "exit_code": self.exit_code,
            "summary": self.summary(),
            "checks": [ruling.to_dict() for ruling in self.rulings],
            "target": self.candidate.audit.target,
            "split": self.candidate.audit.split,
            "warnings": self.warnings,
            "metrics": self.candidate.audit.to_dict(),
        }

    def markdown(self) -> str:
        """A short summary for a pull request."""
        rows = [f"| {r.title} | {r.status.capitalize()} | {_as_text(r.reason)} |" for r in self.rulings]
        parts = [
            f"<!-- detox check -->\n### Bias check: {self.status}",
            f"{_as_text(self.subject())} Brackets hold intervals of at least 95%.",
            "\n".join(["| Rule | Result | Why |", "|---|---|---|", *rows]),
            "\n".join(f"- Warning: {_as_text(warning)}" for warning in self.warnings),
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
        return Candidate(subject)
    if isinstance(subject, Result):
        if split not in (None, "test"):
            raise DetoxError("A correction has learnt from the other splits. Check it on the test split.")
        return Candidate.of(subject.evaluator, subject.after)
    if not isinstance(subject, Evaluator):
        raise DetoxError(f"Detox cannot check {kind_of(subject)}. Give a Study, a Result or an Audit.")
    return Candidate.of(subject, subject.audit(split))


def judged(
    subject: Evaluator | Result | Audit, split: str | None, gate: Gate | None, store: Output | None
) -> Check:
    """With no `gate`, the model is only stored. It is stored only if it passes."""
    candidate = _candidate(subject, split)
    if gate is None:
        found = Check(candidate, storing_rulings(candidate))
    else:
        found = Check(candidate, gate.rulings(candidate), gate.set_aside)
    if store and found:
        now = candidate.as_baseline()
        baselines.write(now.at_least(gate.baseline) if gate and gate.baseline else now, store)
    return found


def check(
    subject: Evaluator | Result | Audit,
    *,
    max_gap: float | None = None,
    min_worst: float | None = None,
    baseline: Place | None = None,
    max_drop: float | None = None,
    criterion: str = ODDS,
    split: str | None = None,
    set_aside: str | Sequence[str] = (),
    save_baseline: Place | None = None,
) -> Check:
    """Hold a Study, a Result or an Audit to limits, or to a file that `save_baseline` wrote.

    Limits are shares from 0 to 1. `criterion` is the gap that `max_gap` limits. `set_aside` names kinds of
    rows that need no judging. `save_baseline` stores a model that passes, but no cell worse than `baseline`.
    """
    for name, path in (("baseline", baseline), ("save_baseline", save_baseline)):
        check_type(name, path, Place | None)
    check_type("set_aside", set_aside, str | Sequence[str])
    gate = Gate(
        max_gap=max_gap,
        min_worst=min_worst,
        baseline=None if baseline is None else baselines.read(baseline),
        max_drop=max_drop,
        criterion=criterion,
        set_aside=(set_aside,) if isinstance(set_aside, str) else tuple(set_aside),
    )
    found = judged(subject, split, gate, baselines.destination(save_baseline) if save_baseline else None)
    for warning in dict.fromkeys(map(in_python, found.warnings)):  # A pass shows nothing else.
        warnings.warn(warning, stacklevel=2)
    return found


def save_baseline(subject: Evaluator | Result | Audit, path: Place, *, split: str | None = None) -> Path:
    """Store the answers of a Study, a Result or an Audit, for `check` to hold later models to."""
    check_type("path", path, Place)
    if not (found := judged(subject, split, None, store := baselines.destination(path))):
        raise DetoxError(f"{found.rulings[0].reason} Store a better model as the baseline.")
    return store.path

"""The search: every method at the head first, and then an earlier layer if a probe says that it pays."""

import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from detox_core.base import jobs
from detox_core.base.arguments import typed
from detox_core.base.display import Displayed
from detox_core.base.remembering import remembered
from detox_core.base.text import counted
from detox_core.comparison import plan
from detox_core.comparison.entry import ORIGINAL, Entry, better, recommend, standing
from detox_core.comparison.goal import Goal
from detox_core.comparison.judging import Judge
from detox_core.comparison.verdict import verdict
from detox_core.correction import checked_strength
from detox_core.errors import DetoxError
from detox_core.evaluation.evaluator import Evaluator
from detox_core.evaluation.trial import Trial, trial_of
from detox_core.methods import find_method
from detox_core.methods.registry import Settings
from detox_core.metrics.counts import check_criterion
from detox_core.result import Place, Result, export

STRENGTHS = (1.0, 0.9, 1.1, 0.8, 1.2, 0.7, 1.3, 0.6, 1.4, 0.5, 1.5, 0.4, 0.3, 0.2)
_FINALISTS, _APART = 3, 0.15


class Comparison(Displayed):
    """The original, each method at its best strength, and the `pinned` (settings, strength).

    `run` fills it in. Without `methods`, every method that suits the study runs. Other threads may read
    while one runs.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        methods: Sequence[str] | None = None,
        goal: Goal | None = None,
        pinned: Iterable[tuple[Settings, float]] = (),
    ) -> None:
        check_criterion((goal or Goal()).criterion, evaluator.samples.every_class)
        if methods is None:
            methods = [name for name in plan.DEFAULT_METHODS if not evaluator.obstacle(find_method(name))]
        self.evaluator, self.goal = evaluator, goal or Goal()
        self.methods = plan.quickest_first((methods,) if isinstance(methods, str) else tuple(methods))
        self.pinned = tuple(dict.fromkeys(pinned))
        self.prospect: plan.Prospect | None = None  # What `go_deeper` would try.
        self._entries: dict[str, Entry] = {}
        self._running = threading.Lock()

    def __repr__(self) -> str:
        best = f": {self.recommended.name} is recommended" if self.entries else ", not yet run"
        return f"<Comparison of {counted(len(self.methods), 'method')}{best}>"

    @typed
    def save(self, path: Place) -> Path:
        """Save the recommendation, which may be the original model."""
        return export(self.recommended.result or self.evaluator, path)

    @property
    def entries(self) -> list[Entry]:
        """The results so far, the original first. Empty until the model has seen the pictures."""
        return list(self._entries.values())

    @property
    def recommended(self) -> Entry:
        return recommend(self.entries or [self._original()], self.goal)

    def verdict(self, split: str | None = None) -> str:
        """With the figures of a `split`, or else with those that the choice rested on."""
        text = "Nothing beats the original model, as no correction has a result."
        if any(entry.evidence for entry in self.entries):
            text = verdict(self.entries, self.goal, self._judge(refit=True), split)
        return text + self.evaluator.guesses.remark

    def front(self, split: str = "tune") -> list[Entry]:
        """The useful entries that no other beats on both accuracy and gap, smallest gap first."""
        points = {}
        for entry in self.entries:
            if not entry.error and not (audit := entry.change(split).after).near_constant:
                gap = np.nan_to_num(audit.shown.gap(self.goal.criterion).value)
                points[entry] = gap, -audit.shown.mean_cell_accuracy.value
        front: list[Entry] = []
        for entry in sorted(points, key=points.__getitem__):
            if not front or points[entry][1] < points[front[-1]][1]:
                front.append(entry)
        return front

    def to_dict(self) -> dict[str, Any]:
        return {
            "goal": asdict(self.goal),
            "results": [entry.to_dict() for entry in self.entries],
            "recommended": self.recommended.to_dict(),
            "verdict": self.verdict(),
        }

    def run(self, *, deeper: bool = True) -> Self:
        """Unless `deeper`, it stops at the head, whose recommendation is ready to use."""
        with jobs.holding(self._running):
            # A study that cannot be corrected is refused once, not per method.
            self.evaluator.problem(refit=True)
            if self.goal.floor:
                self.evaluator.require_positive()
            self._entries = {}
            self._show(self._original())
            groups = len(np.unique(self.evaluator.grouping().codes))
            alike = self._needs_same_rows()
            first = [
                (plan.first_settings(name, self.goal, groups=groups, trained_too=alike), None)
                for name in self.methods
            ]
            self._try_each([*first, *self.pinned])
            self.prospect = self._prospect()
        return self.go_deeper() if deeper else self

    def go_deeper(self) -> Self:
        """Bypass the layers after the prospect. Where that does not beat the head, train them instead."""
        with jobs.holding(self._running):
            if found := self.prospect:
                settings = plan.first_settings(plan.FAVOURITE, self.goal, found.layer)
                with jobs.part(f"Trying {found.layer}: {found.pictures:,} pictures to run again", 0, 1):
                    self._try(settings.but(bypass=True), None)
                gained = self._entries[plan.FAVOURITE].layer == found.layer
                if not gained and plan.can_afford_training(self.evaluator, found.layer):
                    self._try_each([(settings, None)])
            self.prospect = None
        return self

    def _prospect(self) -> plan.Prospect | None:
        if plan.FAVOURITE not in self.methods or self._entries[plan.FAVOURITE].error:
            return None
        if self.goal.closes_gap and not self._judge(refit=True).audit.chance(self.goal.criterion).exceeded:
            return None  # No correction can be recommended, however good.
        try:
            return plan.prospect(self.evaluator)
        except DetoxError:  # The probe's folds are smaller than the method's, and may be too small.
            return None

    def _needs_same_rows(self) -> bool:
        """Estimated gaps shrink with fewer rows, which would favour what is judged on tune alone."""
        model = self.evaluator.model
        return model is not None and model.outline.has_linear_head and self._judge(refit=True).audit.estimated

    def _try_each(self, steps: Sequence[tuple[Settings, float | None]]) -> None:
        for done, (settings, strength) in enumerate(steps):
            place = f" at {settings.layer}" if settings.layer else ""
            with jobs.part(f"Trying {settings.method}{place}", done, len(steps)):
                self._try(settings, strength)

    def _original(self) -> Entry:
        return Entry(evaluator=self.evaluator, name=ORIGINAL, settings=Settings(method=ORIGINAL))

    def _show(self, entry: Entry) -> None:
        if not entry.error:
            for split in ("tune", "test"):
                entry.change(split)
        # A new dictionary, so that a reader never sees one that is changing.
        self._entries = self._entries | {entry.name: entry}

    def _try(self, settings: Settings, pinned_strength: float | None) -> None:
        pinned = pinned_strength is not None
        name = settings.method + f" (pin {1 + sum(entry.pinned for entry in self.entries)})" * pinned
        blank = Entry(evaluator=self.evaluator, name=name, settings=settings, pinned=pinned)
        earlier, started = self._entries.get(name), time.perf_counter()
        try:
            entry = self._measured(blank, trial_of(self.evaluator, settings), pinned_strength)
            # A trial that was fitted earlier still reports what fitting it took.
            seconds = max(entry.seconds, time.perf_counter() - started) + (earlier.seconds if earlier else 0)
            self._show(replace(better(earlier or entry, entry, self.goal), seconds=seconds))
        except Exception as error:
            reason = jobs.explain(error)
            if earlier is None:
                self._show(replace(blank, error=reason, seconds=time.perf_counter() - started))
            else:
                self._show(replace(earlier, setbacks=(f"At {settings.layer} it failed. {reason}",)))

    @remembered
    def _judge(self, *, refit: bool) -> Judge:
        rows = np.concatenate([self.evaluator.rows(split) for split in _judged_on(refit=refit)])
        fuller = None if refit else self._judge(refit=True)
        return Judge(self.evaluator.for_choosing(), rows, self.goal, fuller)

    def _measured(self, blank: Entry, trial: Trial, strength: float | None) -> Entry:
        splits, judge = _judged_on(refit=trial.settings.refit), self._judge(refit=trial.settings.refit)

        def logits(at: float) -> np.ndarray:
            return np.concatenate([trial.logits(split, at) for split in splits])

        if strength is not None:
            ranked = [checked_strength(strength)]
        elif not trial.is_linear or trial.method.name == plan.CONTROL:
            ranked = [1.0]  # Away from the head, each strength costs another run of the model.
        else:
            ranked = judge.screened({at: logits(at) for at in STRENGTHS})
            # The favourite is levelled as fitted, so another strength could only win by luck.
            ranked = [1.0] * (blank.name == plan.FAVOURITE) + ranked
        finalists: list[Entry] = []
        for at in ranked:
            if len(finalists) < _FINALISTS and all(abs(at - other.strength) > _APART for other in finalists):
                result, evidence = Result(trial, at, self.goal.criterion), judge.weigh(logits(at))
                finalists.append(replace(blank, strength=at, result=result, evidence=evidence))
                if standing(finalists[-1], self.goal)[0]:
                    break
        best = max(finalists, key=lambda entry: standing(entry, self.goal))
        return replace(best, settings=trial.settings, seconds=trial.seconds)


def _judged_on(*, refit: bool) -> tuple[str, ...]:
    return ("fit", "tune") if refit else ("tune",)

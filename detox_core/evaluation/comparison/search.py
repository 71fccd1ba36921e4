"""The search over method, layer and strength."""

import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from typing import Any, Generic, Self

import numpy as np

from detox_core.base import jobs
from detox_core.evaluation.comparison import choice, plan
from detox_core.evaluation.comparison.entry import ORIGINAL, Entry, Shown
from detox_core.evaluation.comparison.goal import Goal
from detox_core.evaluation.comparison.judging import Judge
from detox_core.evaluation.trial import Trial, Trials
from detox_core.methods import find_method
from detox_core.methods.registry import Settings
from detox_core.models.correction import checked_strength

STRENGTHS = (1.0, 0.9, 1.1, 0.8, 1.2, 0.7, 1.3, 0.6, 1.4, 0.5, 1.5, 0.4, 0.3, 0.2)


class Search(Generic[Shown]):
    """The original, each method at its best layer and strength, and the `pinned` (settings, strength).

    Without `methods`, every method that suits the study runs. Other threads may read while one runs.
    Each correction is handed out as a `result`: an Outcome, or a subclass that can also be saved.
    """

    study: Any = None

    def __init__(
        self,
        trials: Trials,
        result: type[Shown],
        methods: Sequence[str] | None = None,
        goal: Goal = Goal(),  # noqa: B008
        pinned: Iterable[tuple[Settings, float]] = (),
    ) -> None:
        evaluator, self._trials, self._result = trials.evaluator, trials, result
        if methods is None:
            methods = [name for name in plan.DEFAULT_METHODS if not evaluator.obstacle(find_method(name))]
        self.evaluator, self.goal = evaluator, goal
        self.methods = plan.quickest_first((methods,) if isinstance(methods, str) else tuple(methods))
        self.pinned = tuple(dict.fromkeys(pinned))
        self._entries: dict[str, Entry[Shown]] = {}
        self._judges: dict[bool, Judge] = {}
        self._running = threading.Lock()

    @property
    def entries(self) -> list[Entry[Shown]]:
        """The results so far, the original first. Empty until the model has seen the pictures."""
        return list(self._entries.values())

    @property
    def recommended(self) -> Entry[Shown]:
        return choice.recommend(self.entries or [self._original()], self.goal)

    def verdict(self) -> str:
        return choice.verdict(self.entries or [self._original()], self.goal) + self.evaluator.guesses.remark

    def front(self, split: str = "tune") -> list[Entry[Shown]]:
        """The useful entries that no other beats on both accuracy and gap, smallest gap first."""
        points = {
            entry: (np.nan_to_num(audit.gap(self.goal.criterion).value), -audit.mean_cell_accuracy.value)
            for entry in self.entries
            if not entry.error and not (audit := entry.change(split).after).near_constant
        }
        front: list[Entry[Shown]] = []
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

    def run(self) -> Self:
        with jobs.holding(self._running):
            # A study that cannot be corrected is refused once, not per method.
            self.evaluator.problem(refit=True)
            self._entries = {}
            self._show(self._original())
            criterion = self.goal.criterion
            steps: list[tuple[Settings, float | None]] = [
                *((plan.first_settings(name, criterion), None) for name in self.methods),
                *self.pinned,
                *(
                    (settings, None)
                    for settings in plan.deeper_settings(self.evaluator, self.methods, criterion)
                ),
            ]
            for done, (settings, strength) in enumerate(steps):
                place = f" at {settings.layer}" if settings.layer else ""
                with jobs.part(f"Trying {settings.method}{place}", done, len(steps)):
                    self._try(settings, strength)
        return self

    def _original(self) -> Entry[Shown]:
        return Entry(
            evaluator=self.evaluator, study=self.study, name=ORIGINAL, settings=Settings(method=ORIGINAL)
        )

    def _show(self, entry: Entry) -> None:
        if not entry.error:
            for split in ("tune", "test"):
                entry.change(split)
        # A new dictionary, so that a reader never sees one that is changing.
        self._entries = self._entries | {entry.name: entry}

    def _try(self, settings: Settings, pinned_strength: float | None) -> None:
        name = settings.method if pinned_strength is None else self._pin_name(settings)
        blank = Entry[Shown](
            evaluator=self.evaluator,
            study=self.study,
            name=name,
            settings=settings,
            pinned=pinned_strength is not None,
        )
        earlier, started = self._entries.get(name), time.perf_counter()
        try:
            entry = self._measured(blank, self._trials.of(settings), pinned_strength)
            for split in ("tune", "test"):
                entry.change(split)
            # A trial that was fitted earlier still reports what fitting it took.
            seconds = max(entry.seconds, time.perf_counter() - started) + (earlier.seconds if earlier else 0)
            best = max(earlier or entry, entry, key=lambda each: choice.standing_of(each, self.goal))
            self._show(replace(best, seconds=seconds))
        except Exception as error:
            reason = jobs.explain(error)
            if earlier is None:
                self._show(replace(blank, error=reason, seconds=time.perf_counter() - started))
            else:
                self._show(replace(earlier, setbacks=(f"At {settings.layer} it failed. {reason}",)))

    def _pin_name(self, settings: Settings) -> str:
        return f"{settings.method} (pin {1 + sum(entry.pinned for entry in self.entries)})"

    def _measured(self, blank: Entry[Shown], trial: Trial, strength: float | None) -> Entry[Shown]:
        refit = trial.settings.refit
        splits = ("fit", "tune") if refit else ("tune",)
        if refit not in self._judges:
            rows = np.concatenate([self.evaluator.rows(split) for split in splits])
            self._judges[refit] = Judge(self.evaluator.for_choosing(), rows, self.goal)
        judge = self._judges[refit]

        def estimated(at: float) -> tuple[bool, bool, float]:
            logits = np.concatenate([trial.estimate(split, at) for split in splits])
            return choice.standing(judge.weigh(logits), at, self.goal)

        if strength is None:
            # Away from the head only strength 1 is exact, and what else a trial knows depends on its past.
            fixed = not trial.is_linear or trial.method.name == plan.CONTROL
            strength = 1.0 if fixed else max(STRENGTHS, key=estimated)
        strength = checked_strength(strength)
        evidence = judge.weigh(np.concatenate([trial.logits(split, strength) for split in splits]))
        return replace(
            blank,
            settings=trial.settings,
            strength=strength,
            seconds=trial.total_seconds,
            result=self._result(trial, strength, self.goal.criterion),
            evidence=evidence,
        )

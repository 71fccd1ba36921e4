"""A fitted correction, tried on a study's pictures at any strength."""

import time
from copy import copy as shallow_copy
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from detox_core.correction import STRENGTHS, Correction, Thresholds
from detox_core.errors import Notice
from detox_core.evaluation.change import Change
from detox_core.evaluation.evaluator import Columns, Evaluator
from detox_core.evaluation.growing import next_size, part_after, sampling_order
from detox_core.evaluation.mixing import mixing_note
from detox_core.methods import find_method
from detox_core.methods.operating_points import floor_shifts
from detox_core.methods.problem import Problem
from detox_core.methods.registry import Settings
from detox_core.metrics.counts import gap, mean_cell_accuracy
from detox_core.metrics.decisions import bar_for, barred, margins

FOLDS = 5
_MOST_NAMED = 5


class Trial:
    """Fits on the `fit` split; with `settings.refit`, on `tune` as well.

    A refitted correction has seen the tune pictures, so their predictions come from copies that each
    left some of the pictures out.
    """

    def __init__(self, evaluator: Evaluator, settings: Settings) -> None:
        if not evaluator.spec.groups:
            evaluator = evaluator.regrouped(evaluator.guesses.everyone)
        self.evaluator, self.settings = evaluator, settings
        self.method = find_method(settings.method)
        self.problem = problem = evaluator.problem(
            refit=settings.refit, grouped=self.method.learns_from_groups, train=self.method.learns_from_train
        )
        started = time.perf_counter()
        self.correction = self._fit(problem)
        self.seconds = time.perf_counter() - started  # The copies for cross-validation add theirs.
        self._known: dict[str, dict[float, np.ndarray]] = {}
        self._samples: dict[str, np.ndarray] = {}  # Logits at strength 1, in `sampling_order`.
        if settings.floor and self.correction.thresholds is None:
            self._meet_floor()
        self._keep_operating_point()

    def _fit(self, problem: Problem) -> Correction:
        """A method's thresholds are absolute. Here they count from the operating point: strength 0."""
        correction = self.method.fit(problem, self.settings.layer or "", self.settings)
        bar = self.evaluator.operating_point.bar
        if bar is None or correction.thresholds is None:
            return correction
        return replace(correction, thresholds=correction.thresholds.above(bar))

    @property
    def _cross_validates(self) -> bool:
        return self.settings.refit or bool(self.correction.copies)

    def _unflattered_rows(self) -> np.ndarray:
        """New weights flatter the rows that they learnt from, unless copies that left those out answer."""
        splits = ("tune",) if self.correction.weights and not self._cross_validates else ("fit", "tune")
        return np.flatnonzero(np.isin(self.evaluator.samples.splits, splits))

    def _shift(self, by: float, note: Notice) -> None:
        if self._cross_validates:
            self._folds = [
                (left_out, replace(copy, thresholds=Thresholds(by))) for left_out, copy in self._folds
            ]
        self.correction = replace(
            self.correction, thresholds=Thresholds(by), notes=(*self.correction.notes, note)
        )

    def _meet_floor(self) -> None:
        samples, grouping, rows = self.evaluator.samples, self.evaluator.grouping(), self._unflattered_rows()
        rows, floor = rows[grouping.counted[grouping.codes[rows]]], self.settings.floor
        logits = barred(self.logits_of(rows, 1.0), samples.positive, self.evaluator.operating_point.bar)
        shifts = floor_shifts(logits, samples.labels[rows], grouping.codes[rows], samples.positive, floor)
        text = f"The bar for a positive answer is set to find at least {100 * floor:.3g}% in every group."
        self._shift(-max(shifts.values()), Notice("floor-set", text))

    def _keep_operating_point(self) -> None:
        """Shift the corrected scores so that the chosen threshold still finds as many positives.

        An edit keeps the scores' scale, so only a sensitivity needs that. New weights have their own.
        """
        evaluator, correction, wanted = self.evaluator, self.correction, self.evaluator.spec.sensitivity
        bar, samples = evaluator.operating_point.bar, evaluator.samples
        if bar is None or correction.thresholds is not None or not (correction.weights or wanted):
            return
        rows = self._unflattered_rows()
        if not (positive := samples.labels[rows] == samples.positive).any():
            return
        found = margins(self.logits_of(rows, 1.0), samples.positive)
        shift = bar_for(found[positive], wanted or evaluator.found(rows), found[~positive]) - bar
        note = Notice(
            "threshold-kept",
            "The corrected scores are shifted, to find as many positives over the fit and tuning pictures.",
        )
        self._shift(shift, note)

    @property
    def is_linear(self) -> bool:
        """Whether logits are linear in the strength, so that two strengths give all others exactly."""
        return not self.correction.changes_network or self.correction.layer == self.evaluator.layers[-1]

    def logits(self, split: str, strength: float) -> np.ndarray:
        """Exact class logits of a split's rows, thresholds included."""
        needed = 1.0 if self.is_linear else strength
        known = self._knots(split)
        if needed not in known:
            known[needed] = self.logits_of(self.evaluator.rows(split), needed)
        return self.estimate(split, strength)

    def is_exact(self, split: str, strength: float) -> bool:
        return (1.0 if self.is_linear else strength) in self._known.get(split, ())

    def estimate(self, split: str, strength: float) -> np.ndarray:
        """Logits on the line through the two nearest known strengths. The first call may be slow."""
        known = dict(self._knots(split))
        if strength in known:
            return known[strength]
        if len(known) == 1:
            known[1.0] = self.logits(split, 1.0)
        knots = sorted(known)
        place = int(np.clip(np.searchsorted(knots, strength), 1, len(knots) - 1))
        low, high = knots[place - 1], knots[place]
        return known[low] + (strength - low) / (high - low) * (known[high] - known[low])

    def grow(self, split: str) -> int:
        """Run strength 1 on a larger sample of the split, and return its size. In the end that is exact."""
        rows = self.evaluator.rows(split)
        if self.is_linear or self.is_exact(split, 1.0):
            return len(self.logits(split, 1.0))
        order, earlier = sampling_order(self.evaluator, split), self._sample(split)
        with part_after("Running the corrected model", len(earlier), len(rows)):
            more = rows[order[len(earlier) : next_size(len(earlier), len(rows))]]
            self.evaluator.logits(more)
            logits = np.concatenate([earlier, self.logits_of(more, 1.0)])
        # Two jobs may grow it at once.
        self._samples[split] = max(self._sample(split), logits, key=len)
        if len(logits) == len(rows):
            self._knots(split).setdefault(1.0, logits[np.argsort(order)])
        return len(logits)

    def _sample(self, split: str) -> np.ndarray:
        return self._samples.get(split, np.empty((0, len(self.evaluator.samples.classes))))

    def sampled(self, split: str) -> int:
        """How many of the split's rows have been run at strength 1."""
        return len(self.evaluator.rows(split)) if self.is_exact(split, 1.0) else len(self._sample(split))

    def sample_change(self, split: str, strength: float, by: Columns = None) -> Change:
        """On the rows that `grow` has run so far; estimated, unless at strength 1."""
        evaluator, corrected = self.evaluator, self._sample(split)
        rows = evaluator.rows(split)[sampling_order(evaluator, split)[: len(corrected)]]
        original = evaluator.logits(rows)
        sides = original, original + strength * (corrected - original)
        return Change(*(evaluator.audit_of(rows, logits, by) for logits in sides))

    def _knots(self, split: str) -> dict[float, np.ndarray]:
        if split not in self._known:
            self._known.setdefault(split, {0.0: self.evaluator.logits(self.evaluator.rows(split))})
        return self._known[split]

    def logits_of(self, rows: np.ndarray, strength: float) -> np.ndarray:
        """Exact class logits of any rows, worked out afresh."""
        logits = np.empty((len(rows), len(self.evaluator.samples.classes)))
        unseen = np.ones(len(rows), dtype=bool)
        if self._cross_validates and np.isin(rows, self.problem.rows).any():
            for left_out, correction in self._folds:
                inside = np.isin(rows, left_out)
                logits[inside] = self.evaluator.corrected_logits(correction, strength, rows[inside])
                unseen &= ~inside
        logits[unseen] = self.evaluator.corrected_logits(self.correction, strength, rows[unseen])
        return logits

    @cached_property
    def _folds(self) -> list[tuple[np.ndarray, Correction]]:
        problem, started = self.problem, time.perf_counter()
        copies = list(self.correction.copies) or [
            (problem.rows[fold], self._fit(problem.take(~fold))) for fold in problem.folds(FOLDS)
        ]
        self.seconds += time.perf_counter() - started
        return copies

    @cached_property
    def stand_ins(self) -> list[tuple[np.ndarray, "Trial"]]:
        """Of a refitted trial: rows that it learnt from, each with the copy that answers for them."""
        found = [(left_out, shallow_copy(self)) for left_out, _ in self._folds]
        for (_, other), (_, correction) in zip(found, self._folds, strict=True):
            other.correction, other.settings = correction, self.settings.but(refit=False)
        return found

    def curve(self, split: str, criterion: str, by: tuple[str, ...] | None = None) -> pd.DataFrame:
        """Accuracy and gap against strength, from what is known so far; `exact` marks the sure points."""
        evaluator, rows = self.evaluator, self.evaluator.rows(split)
        samples, counted = evaluator.samples, evaluator.grouping(by).counted
        counts = np.stack([evaluator.audit_of(rows, self.estimate(split, at), by).counts for at in STRENGTHS])
        return pd.DataFrame(
            {
                "strength": STRENGTHS,
                "accuracy": mean_cell_accuracy(counts, counted),
                "gap": gap(counts, counted, criterion, samples.positive, samples.every_class),
                "exact": [self.is_exact(split, strength) for strength in STRENGTHS],
            }
        )

    def notes(self, split: str) -> list[str]:
        notes, samples = list(self.correction.notes), self.evaluator.samples
        if rare := [f"“{samples.classes[at]}”" for at in np.flatnonzero(~self.problem.known_classes)]:
            named = ", ".join(rare[:_MOST_NAMED])
            more = f" and {len(rare) - _MOST_NAMED:,} more" * (len(rare) > _MOST_NAMED)
            text = f"Classes with too few pictures to learn from were left as they were: {named}{more}."
            notes.append(Notice("rare-classes", text))
        if spare := len(self.problem.spare):
            notes.append(Notice("learnt-from-train", f"It also learnt from {spare:,} training pictures."))
        grouping = self.evaluator.grouping()
        if self.method.learns_from_groups:
            notes += self.evaluator.guesses.learning_notes(grouping, refit=self.settings.refit)
        if (rule := self.correction.thresholds) is not None and rule.by_group:
            if samples.hard_predictions:
                notes.insert(0, mixing_note(rule, samples.classes, samples.positive, samples.spec.seed))
            listed = np.array([key in rule.by_group for key in grouping.keys])
            if fallen_back := int((~listed[grouping.codes[self.evaluator.rows(split)]]).sum()):
                notes.append(
                    Notice(
                        "common-threshold",
                        f"{fallen_back:,} pictures belong to groups that have no threshold of their own, "
                        "and were given the common one.",
                    )
                )
        return notes


def trial_of(evaluator: Evaluator, settings: Settings) -> Trial:
    """Fitted now, unless it is among the latest."""
    settings = evaluator.settled(settings)
    return evaluator.fitted.get(settings, lambda: Trial(evaluator, settings))

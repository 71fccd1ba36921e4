"""A predictor on its samples: the original answers, their audits, and what a correction may learn from."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from detox_core.base.arguments import typed
from detox_core.base.remembering import Latest, remembered
from detox_core.base.text import counted
from detox_core.correction import Correction
from detox_core.data.added_attributes import PICKED
from detox_core.data.attributes import ask_of_groups
from detox_core.data.samples import Samples
from detox_core.errors import LIMITING, DetoxError, Notice, with_code
from detox_core.evaluation import few_labels, operating_point
from detox_core.evaluation.audit import Audit
from detox_core.evaluation.change import Change
from detox_core.evaluation.mixing import evenly_drawn
from detox_core.evaluation.operating_point import OperatingPoint
from detox_core.methods import METHODS, Method, find_method
from detox_core.methods.problem import Problem
from detox_core.methods.registry import REFIT, Settings
from detox_core.metrics.counts import ODDS, check_criterion
from detox_core.metrics.decisions import barred, decide
from detox_core.metrics.grouping import Grouping, determines_target, group_rows
from detox_core.models.learnt import learnt_rows
from detox_core.models.predictor import Model, Predictor

Columns = str | Sequence[str] | None
_FEWEST_OF_A_CLASS = 4
_MOST_SPARE_ROWS = 6000
_KEPT_AUDITS, _KEPT_TRIALS = 8, 64
_ALL_LEARNT = "The model learnt from every one of these pictures, so they cannot judge it."
_FOR_LEARNING = ("train", "fit", "tune")


class Evaluator:
    """The part of a `Study` that the layers below it build on.

    `model` is the predictor where that is a network which can be cut, and otherwise None. `learnt` marks the
    rows that an export learnt from, and `taught` also those on which Detox fitted the head.
    """

    def __init__(self, samples: Samples, predictor: Predictor) -> None:
        self.samples, self.predictor, self.spec = samples, predictor, samples.spec
        self.model = predictor if isinstance(predictor, Model) else None
        only_test_is_fair = samples.has_named_test or predictor.fitted_head or self.spec.skew is not None
        picked = with_code(samples.intake.notes, PICKED)
        self.learnt = learnt_rows(samples, predictor)
        self.taught = self.learnt | ((samples.splits == "train") & predictor.fitted_head)
        leaves_test = self.learnt.any() and (self.learnt | (samples.splits == "test")).all()
        self.default_split = "test" if only_test_is_fair or picked or leaves_test else "all"
        self.changes_since_saved: list[Notice] = []
        self._logits = np.full((len(samples), len(samples.classes)), np.nan)
        self._groupings, self._audits = Latest[Grouping](_KEPT_AUDITS), Latest[Audit](_KEPT_AUDITS)
        self.fitted = Latest[Any](_KEPT_TRIALS)  # Kept by `trial_of`.
        self._stand_in: Grouping | None = None
        self.guesses = few_labels.Guesses(samples, self.model.store if self.model else None)
        operating_point.check(self.spec, samples)

    def digests(self) -> dict[str, str]:
        """Fingerprints of the data as loaded and of the model."""
        model = self.predictor.digest
        return {"data": self.samples.digest} | ({"model": model} if model else {})

    def require_model(self) -> Model:
        if self.model is None:
            raise DetoxError(
                f"This needs the model itself, and {self.predictor.why_uncut}.", f"{self._give_model}."
            )
        return self.model

    @property
    def _give_model(self) -> str:
        return "Give its checkpoint as {model}" if self.predictor.inputs else "Give {model}"

    @property
    def layers(self) -> tuple[str, ...]:
        return self.predictor.layers

    @property
    def usual_method(self) -> str:
        """The correction to start from."""
        return Settings.method if self.model else "group-thresholds"

    @remembered
    def rows(self, split: str) -> np.ndarray:
        """Rows that an export learnt from may teach another correction, and are in no split that judges."""
        if not len(rows := self.samples.rows(split)):
            raise DetoxError(f"The {split} split has no rows. Add rows to it, or change the split roles.")
        if split not in _FOR_LEARNING and not len(rows := rows[~self.learnt[rows]]):
            raise DetoxError(_ALL_LEARNT, "Give pictures that are new to it as {data}.", code="learnt")
        return rows

    def units(self, rows: np.ndarray) -> np.ndarray | None:
        """Numbers shared by rows that must stay together: duplicates and pictures of one person."""
        return None if self.samples.units is None else self.samples.units[rows]

    def _fresh(self) -> Self:
        """A copy with no audits or corrections. It shares the logits, so the model does not run again."""
        other = copy.copy(self)
        other._audits, other.fitted = Latest(_KEPT_AUDITS), Latest(_KEPT_TRIALS)
        return other

    def regrouped(self, grouping: Grouping) -> Self:
        """The same with other groups in place of the study's own."""
        other = self._fresh()
        other._stand_in = grouping
        return other

    @property
    def is_regrouped(self) -> bool:
        return self._stand_in is not None

    def for_choosing(self) -> Self:
        """With guessed groups too, provided that the given ones alone show the scores to lean on them."""
        guessed = self.guesses.for_choosing(self.grouping(), self.logits)
        return self.regrouped(guessed) if guessed else self

    def grouping(self, by: Columns = None) -> Grouping:
        if self._stand_in and not by:
            return self._stand_in
        columns = (by,) if isinstance(by, str) else tuple(by or self.samples.require_groups())
        table, missing = self.samples.attributes, self.spec.include_missing
        return self._groupings.get(columns, lambda: group_rows(table, columns, include_missing=missing))

    def logits(self, rows: np.ndarray) -> np.ndarray:
        """The original class logits. The model sees each picture once."""
        unknown = rows[np.isnan(self._logits[rows]).any(axis=1)]
        if len(unknown):
            self._logits[unknown] = self.predictor.logits(unknown)
        return self._logits[rows]

    def has_seen(self, rows: np.ndarray) -> bool:
        return not np.isnan(self._logits[rows]).any()

    @cached_property
    def operating_point(self) -> OperatingPoint:
        return operating_point.settle(self.spec, self.samples, self.logits)

    @typed
    def at(self, threshold: float) -> Self:
        """The same at another threshold."""
        moved = self._fresh()
        vars(moved).pop("operating_point", None)
        moved.spec = replace(self.spec, threshold=threshold, thresholds=None, sensitivity=None)
        operating_point.check(moved.spec, self.samples)
        return moved

    def decide(self, logits: np.ndarray) -> np.ndarray:
        """Predicted class numbers, at the operating point."""
        positive = self.samples.positive
        return decide(barred(logits, positive, self.operating_point.bar), positive)

    def predictions(self, rows: np.ndarray) -> np.ndarray:
        return self.decide(self.logits(rows))

    @typed
    def audit(self, split: str | None = None, *, by: Columns = None, criterion: str = ODDS) -> Audit:
        """The original model's results per group. `by` slices by other columns than the study's groups.

        The headline and the sentences follow the `criterion`.
        """
        check_criterion(criterion, self.samples.every_class)
        if self.learnt[self.rows(split := split or self.default_split)].any():
            cause = f"The model learnt from pictures of the {split} split, so that cannot judge it."
            raise DetoxError(cause, "Leave {split} out.", code="learnt")
        found = self._audit(split, by)
        return found if criterion == found.criterion else replace(found, criterion=criterion)

    def _audit(self, split: str, by: Columns) -> Audit:
        columns, table = self.grouping(by).columns, self.samples.table

        def audited() -> Audit:
            others = tuple(name for name in columns if name in table and name not in self.spec.groups)
            ask_of_groups(table, replace(self.spec, groups=others, adjust_for=None))
            found = self.audit_of(rows := self.rows(split), self.logits(rows), by, split=split)
            return replace(found, warnings=self.warnings(split, found))

        return self._audits.get((split, columns), audited)

    def audit_of(self, rows: np.ndarray, logits: np.ndarray, by: Columns = None, **context: Any) -> Audit:
        """The results of any logits for these rows. `context` holds more of the audit's fields."""
        samples, grouping = self.samples, self.grouping(by)
        return Audit(
            samples.labels[rows],
            self.decide(logits),
            grouping.take(rows),
            samples.classes,
            samples.positive,
            logits=None if samples.hard_predictions else logits,
            units=self.units(rows),
            scale=samples.score_scale,
            every_class=samples.every_class,
            target=self.spec.target,
            threshold=self.operating_point.threshold,
            left_out=len(samples.intake.excluded),
            intake=samples.intake,
            attributes=lambda: samples.attributes.iloc[rows],
            adjust_for=tuple(name for name in self.spec.adjust_for or () if name not in grouping.columns),
            binned=tuple(samples.bins),
            **context,
        )

    def change(self, split: str, logits: np.ndarray, by: Columns = None) -> Change:
        """From the original's answers on a split to those of `logits`."""
        before = self._audit(split, by)
        return Change(
            before, self.audit_of(self.rows(split), logits, by, split=split, warnings=before.warnings)
        )

    def cautions(self) -> list[Notice]:
        """The limits of every figure of this study."""
        notes = (*self.samples.intake.notes, *self.predictor.notes)
        return [*self.changes_since_saved, *with_code(notes, *LIMITING)]

    def warnings(self, split: str, audit: Audit) -> list[Notice]:
        """Reasons to distrust an audit of this split."""
        rows, found = self.rows(split), self.cautions()
        found += self.guesses.cautions(audit.grouping, rows)
        found += self._on_learning(split)
        if determines_target(self.samples.labels[rows], audit.grouping):
            found.append(
                Notice(
                    "groups-determine-target",
                    "These groups all but determine the target, so the gaps say little and no "
                    "correction makes sense.",
                    "Choose {groups} that contain every class.",
                )
            )
        if with_code(self.predictor.notes, "export-threshold"):  # That is not the usual one.
            return found
        return found + operating_point.hints(self.operating_point, audit)

    def _on_learning(self, split: str) -> list[Notice]:
        samples, rows, found = self.samples, self.rows(split), []
        if left_out := len(samples.rows(split)) - len(rows):
            text = f"The model learnt from {counted(left_out, 'picture')} here, which no figure counts."
            found.append(Notice("learnt-left-out", text))
        named = (samples.splits == "train") | (False if samples.borrowed is None else samples.borrowed)
        if trained_on := int(self.taught[rows].sum()):
            text = f"The model learnt from {trained_on:,} of these pictures, which flatter it."
            found.append(Notice("trained-on", text, "Use the test split."))
        elif self.spec.unseen != "all" and (trained_on := int(named[rows].sum())):
            text = f"The table calls {trained_on:,} of these pictures training pictures, not new ones."
            found.append(
                Notice("trained-on", text, "If the model has seen none of them, set {unseen} to all.")
            )
        return found

    def found(self, rows: np.ndarray) -> float:
        """The share of these rows' positives that the original finds."""
        positives = rows[self.samples.labels[rows] == self.samples.positive]
        return float((self.predictions(positives) == self.samples.positive).mean())

    def problem(self, *, refit: bool, grouped: bool = True, train: bool = False) -> Problem:
        """What a correction may learn from: never the test split.

        `train` adds rows of the train split, provided that Detox fitted the head, which alone has seen them.
        """
        samples = self.samples
        grouping = self.guesses.taught(self.grouping(), refit=refit) if grouped else self.guesses.everyone
        rows = np.sort(np.concatenate([self.rows("fit"), self.rows("tune")])) if refit else self.rows("fit")
        rows = np.union1d(rows, self._spare_rows(grouping)) if train and self.predictor.fitted_head else rows
        rows = rows[grouping.counted[grouping.codes[rows]]]
        sizes = np.bincount(samples.labels[rows], minlength=len(samples.classes))
        rows, second = rows[sizes[samples.labels[rows]] >= _FEWEST_OF_A_CLASS], np.argsort(sizes)[-2]
        too_few = sizes[second] < _FEWEST_OF_A_CLASS
        if too_few or len(np.unique(grouping.codes[rows])) < 1 + grouped:
            has = f"{sizes[second]} of “{samples.classes[second]}”" if too_few else "only one group"
            raise DetoxError(
                "A correction needs at least two groups, and four pictures each of two classes, in the fit "
                f"split. It has {has}. Add pictures or merge values."
            )
        if determines_target(samples.labels[rows], grouping.take(rows)):
            raise DetoxError(
                f"The groups ({', '.join(grouping.columns)}) all but determine the target, so removing "
                "their effect would remove the task itself. Choose groups that contain every class."
            )
        keeps_share = self.operating_point.bar is not None and sizes[samples.positive] >= _FEWEST_OF_A_CLASS
        problem = Problem(
            rows=rows,
            labels=samples.labels[rows],
            grouping=grouping.take(rows),
            logits=self.logits(rows),
            positive=samples.positive,
            seed=self.spec.seed,
            activations=self.model.store if self.model else None,
            units=self.units(rows),
            spare=tuple(rows[samples.splits[rows] == "train"].tolist()),
            found=self.found(rows) if keeps_share else None,
            every_class=samples.every_class,
        )
        return evenly_drawn(problem) if samples.hard_predictions and problem.n_classes == 2 else problem

    def _spare_rows(self, grouping: Grouping) -> np.ndarray:
        """Rows of the train split. Large cells are sampled, as it is the small ones that need more."""
        rows = np.random.default_rng(self.spec.seed).permutation(self.samples.rows("train"))
        cells = pd.Series(rows).groupby([self.samples.labels[rows], grouping.codes[rows]])
        return cells.head(_MOST_SPARE_ROWS // cells.ngroups + 1).to_numpy()

    def corrected_logits(self, correction: Correction, strength: float, rows: np.ndarray) -> np.ndarray:
        """Class logits under a correction, thresholds included."""
        if correction.changes_network and strength and len(rows):
            logits = self.require_model().corrected_logits(correction, strength, rows)
        else:
            logits = self.logits(rows)
        if correction.thresholds is None:
            return logits
        grouping = self.grouping()
        offsets = correction.thresholds.offsets(grouping.keys, self.samples.positive, logits.shape[1])
        return logits - strength * offsets[grouping.codes[rows]]

    def obstacle(self, method: Method) -> Notice | None:
        """Why a method cannot run here, if it cannot."""
        name, samples = method.name, self.samples
        if self.model is None and method.kind != "rule":
            cause = f"{name} changes the model, and {self.predictor.why_uncut}."
            remedy = self._give_model + ", or choose a threshold method such as {usual}."
            return Notice("needs-model", cause, remedy, usual=self.usual_method)
        if samples.hard_predictions and method.needs_scores:
            cause = f"{name} moves a threshold, and '{self.spec.scores}' holds only predicted classes."
            remedy = "Give a column of probabilities or logits, or the model itself; or choose {others}."
            others = " or ".join(other.name for other in METHODS.values() if not other.needs_scores)
            return Notice("needs-scores", cause, remedy, others=others)
        if (method.binary_only or samples.hard_predictions) and len(samples.classes) > 2:
            cause = f"{name} needs a target with two classes, and this one has {len(samples.classes)}."
            return Notice("needs-two-classes", cause, "Choose another method, or use {merge} to leave two.")
        if method.learns_from_groups and not self.spec.groups:
            return Notice("needs-groups", f"{name} learns from groups, and there are none.", "Give {groups}.")
        return None

    def require_positive(self) -> None:
        if self.samples.every_class:
            cause = f"A floor is for one class, and there are {len(self.samples.classes):,}."
            raise DetoxError(cause, "Name it with {positive}, or aim to raise the worst group instead.")

    def settled(self, settings: Settings) -> Settings:
        """The settings checked, with the layer's own name, and without options that the method lacks."""
        method = find_method(settings.method)
        if obstacle := self.obstacle(method):
            raise DetoxError(obstacle)
        if settings.floor:
            self.require_positive()
        layer = None
        if method.kind != "rule":
            outline = self.require_model().outline
            usual = outline.default_layer if method.has_layer else self.layers[-1]
            layer = outline.cut(settings.layer or usual).name
        if settings.layer and not method.has_layer and layer not in self.layers[-1:]:
            raise DetoxError(method.why_no_layer, "Leave {layer} out.")
        return Settings(method=method.name, layer=layer).but(**settings.values((*method.options, REFIT)))

"""The one object that pages, the command line and notebooks all use."""

import math
import os
import threading
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from detox_core.base import jobs
from detox_core.base.errors import DetoxError
from detox_core.data.samples import Samples, load_dataset
from detox_core.data.shaping import SKEW_NOTE
from detox_core.data.spec import Spec
from detox_core.evaluation.mixing import MIXING_METHOD, drawn_logits, evenly_drawn
from detox_core.evaluation.outcome import Result
from detox_core.evaluation.trial import Trial
from detox_core.methods import Method, find_method
from detox_core.methods.base import Problem
from detox_core.methods.correction import Settings
from detox_core.metrics import Audit, Grouping, count, determines_target, group_rows
from detox_core.metrics.counts import rates_of
from detox_core.metrics.decisions import decide
from detox_core.models.choice import model_kind
from detox_core.storage import saved_study

if TYPE_CHECKING:
    from torch import nn

    from detox_core.evaluation.comparison import Comparison
    from detox_core.models.loading import Model
    from detox_core.models.preprocessing import Preprocessing

K = TypeVar("K")
V = TypeVar("V")
SPLITS = ("train", "fit", "tune", "test", "held-out", "all")
_REMEMBERED_TRIALS = 64
_INVERTED_BELOW = 0.4


class Study:
    """A data set with a model, or with a column of its scores. `Study()` is the demo.

    Your own `module`, with its `preprocessing`, can take the place of `spec.model`. It is copied.
    """

    changes_since_saved: list[str]

    def __init__(
        self,
        spec: Spec | None = None,
        *,
        module: "nn.Module | None" = None,
        preprocessing: "Preprocessing | None" = None,
    ) -> None:
        spec = spec or Spec()
        if module is not None or preprocessing is not None:
            from detox_core.own_model import with_table

            dataset, own = with_table(spec, module, preprocessing)
            self._start(dataset, own, fitted_head=False)
            return
        fits_head = spec.model is not None and model_kind(spec.model) == "backbone"
        dataset = load_dataset(spec, needs_train=fits_head)
        model = None
        if dataset.logits is None:
            if dataset.spec.model is None:
                raise DetoxError("There is nothing to audit yet. Give a model, or a column of its scores.")
            from detox_core.models.loading import load_model

            model = load_model(dataset)
        self._start(dataset, model, fits_head)
        if spec.saved_digests.get("task") == spec.task_key:
            self.changes_since_saved = [
                f"The {name} differs from the one that this study was saved with, so the figures may too."
                for name, digest in self.digests().items()
                if spec.saved_digests.get(name, digest) != digest
            ]

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "Study":
        """Load a saved study. `saved_study.read(path)` also gives the correction that was saved with it."""
        return cls(saved_study.read(path).spec)

    def save(self, path: str | os.PathLike[str], result: Result | None = None) -> Path:
        """Write the set-up, and the settings of `result`, to a small JSON file."""
        if result is None:
            return saved_study.write(self, path)
        settings = result.trial.settings
        settings = replace(settings, criterion=result.criterion or settings.criterion)
        return saved_study.write(self, path, (settings, result.strength))

    def digests(self) -> dict[str, str]:
        """Fingerprints of the data as loaded and of the model."""
        if self.model is None:
            return {"data": self.dataset.digest}
        # A fitted head follows from the data, and its last bits from the machine.
        network = self.model.network
        model = network.body_digest if self._fitted_head else network.digest
        return {"data": self.dataset.digest, "model": model}

    @classmethod
    def of(cls, dataset: Samples, model: "Model | None") -> "Study":
        study = cls.__new__(cls)
        study._start(dataset, model, fitted_head=False)
        return study

    def _start(self, dataset: Samples, model: "Model | None", fitted_head: bool) -> None:
        self.dataset, self.model, self.spec = dataset, model, dataset.spec
        only_test_is_fair = dataset.has_named_test or fitted_head or self.spec.skew is not None
        self.default_split = "test" if only_test_is_fair else "all"
        self.changes_since_saved = []
        self._fitted_head = fitted_head
        self.jobs = jobs.Runner()
        unknown = np.full((len(dataset.labels), len(dataset.classes)), np.nan)
        self._logits = unknown if dataset.logits is None else dataset.logits
        if dataset.hard_predictions and len(dataset.classes) == 2:
            self._logits = drawn_logits(self._logits, dataset.positive, self.spec.seed)
        self._rows: dict[str, np.ndarray] = {}
        self._groupings: OrderedDict[tuple[str, ...], Grouping] = OrderedDict()
        self._trials: OrderedDict[Settings, Trial] = OrderedDict()
        self._lock = threading.Lock()

    def require_model(self) -> "Model":
        if self.model is None:
            raise DetoxError("This needs the model itself, and the study has only its scores. Give a model.")
        return self.model

    @property
    def layers(self) -> tuple[str, ...]:
        """Where the model can be cut, from the picture to the head."""
        return self.model.network.layers if self.model else ()

    @property
    def usual_method(self) -> str:
        """The correction to start from."""
        return Settings.method if self.model else "group-thresholds"

    def rows(self, split: str) -> np.ndarray:
        if split not in SPLITS:
            raise DetoxError(f"There is no split called “{split}”. Choose from: {', '.join(SPLITS)}.")
        if split not in self._rows:
            self._rows[split] = self.dataset.rows(split)
        if not len(self._rows[split]):
            raise DetoxError(f"The {split} split has no rows. Add rows to it, or change the split roles.")
        return self._rows[split]

    def units(self, rows: np.ndarray) -> np.ndarray | None:
        """Numbers shared by rows that must stay together: duplicates and pictures of one person."""
        return None if self.dataset.units is None else self.dataset.units[rows]

    def grouping(self, by: Sequence[str] | None = None) -> Grouping:
        columns = (by,) if isinstance(by, str) else tuple(by or self.spec.groups)
        with self._lock:
            if columns not in self._groupings:
                self._groupings[columns] = group_rows(
                    self.dataset.attributes, columns, include_missing=self.spec.include_missing
                )
            return _recently_used(self._groupings, columns, 8)

    def logits(self, rows: np.ndarray) -> np.ndarray:
        """The original class logits. The model sees each picture once."""
        unknown = rows[np.isnan(self._logits[rows]).any(axis=1)] if self.model else rows[:0]
        if len(unknown):
            self._logits[unknown] = self.require_model().logits(unknown)
        return self._logits[rows]

    def predictions(self, rows: np.ndarray) -> np.ndarray:
        return decide(self.logits(rows), self.dataset.positive)

    def audit(self, split: str | None = None, *, by: Sequence[str] | None = None) -> Audit:
        """The original model's results per group. `by` slices by other columns than the study's groups."""
        dataset, rows = self.dataset, self.rows(split or self.default_split)
        grouping = self.grouping(by).take(rows)
        counts = count(
            labels=dataset.labels[rows],
            predictions=self.predictions(rows),
            grouping=grouping,
            n_classes=len(dataset.classes),
        )
        return Audit(counts=counts, grouping=grouping, classes=dataset.classes, positive=dataset.positive)

    def warnings(self, split: str, audit: Audit) -> list[str]:
        """Reasons to distrust an audit of this split."""
        rows, found = self.rows(split), list(self.changes_since_saved)
        found += [note for note in self.dataset.intake.notes if note.startswith(SKEW_NOTE)]
        if trained_on := int((self.dataset.splits[rows] == "train").sum()):
            found.append(f"{trained_on:,} of these pictures are training pictures, which flatter a model.")
        if self.dataset.borrowed is not None and (borrowed := int(self.dataset.borrowed[rows].sum())):
            found.append(
                f"The table calls {borrowed:,} of these pictures training pictures. If the model was "
                "trained on them, they flatter it."
            )
        if determines_target(self.dataset.labels[rows], audit.grouping):
            found.append(
                "These groups all but determine the target, so the gaps say little and no correction makes "
                "sense. Choose groups that contain every class."
            )
        if len(audit.classes) == 2 and audit.balanced_accuracy.high < _INVERTED_BELOW:
            found.append(
                "The model is wrong far more often than right, so its classes may be swapped. "
                "Check the positive class and the order of the outputs."
            )
        return found

    def problem(self, *, refit: bool) -> Problem:
        """What a correction may learn from: never the test split."""
        dataset, grouping = self.dataset, self.grouping()
        rows = np.sort(np.concatenate([self.rows("fit"), self.rows("tune")])) if refit else self.rows("fit")
        rows = rows[grouping.counted[grouping.codes[rows]]]
        sizes = np.bincount(dataset.labels[rows], minlength=len(dataset.classes))
        if sizes.min() < 4 or len(np.unique(grouping.codes[rows])) < 2:
            raise DetoxError(
                "A correction needs at least two groups, and four pictures of every class, in the fit split. "
                f"It has {sizes.min()} of “{dataset.classes[sizes.argmin()]}”. Add pictures or merge values."
            )
        if determines_target(dataset.labels[rows], grouping.take(rows)):
            raise DetoxError(
                f"The groups ({', '.join(grouping.columns)}) all but determine the target, so removing "
                "their effect would remove the task itself. Choose groups that contain every class."
            )
        problem = Problem(
            rows=rows,
            labels=dataset.labels[rows],
            grouping=grouping.take(rows),
            logits=self.logits(rows),
            positive=dataset.positive,
            seed=self.spec.seed,
            activations=self.model.store if self.model else None,
            units=self.units(rows),
        )
        return evenly_drawn(problem) if dataset.hard_predictions and problem.n_classes == 2 else problem

    def obstacle(self, method: Method) -> str | None:
        """Why a method cannot run on this study, if it cannot."""
        if self.model is None and method.kind != "rule":
            return (
                f"{method.name} changes the model, and this study has only its scores. "
                f"Give the model, or choose a threshold method such as {self.usual_method}."
            )
        if self.dataset.hard_predictions and method.name != MIXING_METHOD:
            return (
                f"{method.name} moves a threshold, and '{self.spec.scores}' holds only predicted classes. "
                f"Give a column of probabilities or logits, or the model itself; or choose {MIXING_METHOD}."
            )
        if method.binary_only and len(self.dataset.classes) > 2:
            return (
                f"{method.name} needs a target with two classes, and this one has "
                f"{len(self.dataset.classes)}. Choose another method, or merge the classes into two."
            )
        return None

    def settled(self, settings: Settings) -> Settings:
        """The settings checked, with the layer's own name, and without options that the method lacks."""
        method = find_method(settings.method)
        if obstacle := self.obstacle(method):
            raise DetoxError(obstacle)
        rates_of(settings.criterion)
        layer = None
        if method.kind != "rule":
            network = self.require_model().network
            usual = network.default_layer if method.has_layer else self.layers[-1]
            layer = network.cut(settings.layer or usual).name
        if settings.layer and not method.has_layer and layer not in self.layers[-1:]:
            raise DetoxError(f"{method.why_no_layer} Leave the layer out.")
        own = {option: getattr(settings, option) for option in method.options}
        return replace(Settings(method=method.name, layer=layer, refit=settings.refit), **own)

    def trial(self, settings: Settings) -> Trial:
        settings = self.settled(settings)
        with self._lock:
            trial = self._trials.get(settings)
        trial = trial or Trial(self, settings)
        with self._lock:
            self._trials.setdefault(settings, trial)
            return _recently_used(self._trials, settings, _REMEMBERED_TRIALS)

    def debias(
        self,
        method: str = "p-clarc",
        *,
        layer: str | None = None,
        strength: float = 1.0,
        within_class: bool = True,
        cav: str = "signal",
        criterion: str = "equalized_odds",
        refit: bool = False,
    ) -> Result:
        """Fit a correction on the fit split (with `refit`, on tune too). Strength 0 is the original."""
        if not (math.isfinite(strength) and strength >= 0):
            raise DetoxError(f"The strength is {strength}. Choose 0 (no change) or more; 1 is the usual.")
        settings = Settings(
            method=method, layer=layer, within_class=within_class, cav=cav, criterion=criterion, refit=refit
        )
        return Result(self.trial(settings), float(strength), criterion)

    def compare(
        self,
        methods: Sequence[str] | None = None,
        *,
        criterion: str = "equalized_odds",
        accuracy_loss: float = 0.02,
        allow_groups: bool = False,
    ) -> "Comparison":
        """Try `methods` (by default all that suit), and recommend one without looking at the test split."""
        from detox_core.evaluation.comparison import Comparison, Goal

        return Comparison(self, methods, Goal(criterion, accuracy_loss, allow_groups)).run()


def _recently_used(remembered: OrderedDict[K, V], key: K, most: int) -> V:
    remembered.move_to_end(key)
    while len(remembered) > most:
        remembered.popitem(last=False)
    return remembered[key]

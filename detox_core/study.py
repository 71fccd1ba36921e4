"""The facade that notebooks, commands and pages use. It delegates, and no layer above imports it."""

import os
import warnings
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from detox_core import saved
from detox_core.base.arguments import check_type, naming_arguments, typed
from detox_core.base.display import Displayed
from detox_core.base.questions import Pending
from detox_core.base.text import printable
from detox_core.comparison.goal import Goal
from detox_core.comparison.search import Comparison
from detox_core.correction import checked_strength
from detox_core.data import added_attributes
from detox_core.data.arrays.set_up import set_up
from detox_core.data.labels import label_specs
from detox_core.data.runs import run_specs
from detox_core.data.samples import Samples
from detox_core.data.sources import open_source
from detox_core.errors import DetoxError, Notice, in_python, with_code
from detox_core.evaluation.audit import Audit
from detox_core.evaluation.evaluator import Columns, Evaluator
from detox_core.evaluation.ranking import Labels, RankedColumns, rank_columns
from detox_core.evaluation.runs import Runs
from detox_core.evaluation.trial import Trial, trial_of
from detox_core.methods import find_method
from detox_core.methods.registry import Settings
from detox_core.metrics.counts import ODDS, check_criterion
from detox_core.models import consent
from detox_core.models.loaders import load_predictor, load_samples
from detox_core.result import Place, Result, export
from detox_core.saved import Saved
from detox_core.spec import MODEL_OPTIONS, Spec

if TYPE_CHECKING:
    from torch import nn

    from detox_core.explain.discovery import Discovery
    from detox_core.gate.check import Check
    from detox_core.models.preprocessing import Preprocessing
    from detox_core.present.diff import Diff

_OF_COLUMNS = ("read_as", "unknown", "bins", "merges")


class Study(Evaluator, Displayed):
    """A data set with a model, or with a column of its scores. `Study()` is the demo.

    The data is a `Spec`, a path, a DataFrame, a Dataset or a DataLoader, and `settings` are a Spec's fields.
    With data in memory, or with none, `labels`, `groups`, `scores`, `predictions`, `embeddings`,
    `identities` and `splits` may be arrays, and `classes` names the class numbers.
    Your own `module`, with its `preprocessing`, can take the place of `spec.model`. It is copied.
    `device` (auto, cpu, cuda, cuda:N or mps) is where the pictures pass through the model.
    """

    device: str | None = None
    saved: Saved | None = None  # The file that it was opened from.

    def __init__(
        self,
        spec: Any = None,
        *,
        module: "nn.Module | None" = None,
        preprocessing: "Preprocessing | None" = None,
        device: str | None = None,
        **settings: Any,
    ) -> None:
        check_type("device", device, str | None)
        self.device = device
        self.unaudited: dict[str, Notice] = {}  # Labels that `by_label` could not load, and why.
        with nullcontext() if isinstance(spec, Spec) and not settings else naming_arguments():
            spec = set_up(spec, settings, prepared=module is not None and preprocessing is None)
            self._given = spec, partial(type(self), module=module, preprocessing=preprocessing, device=device)
            source = open_source(spec)
            if module is not None or preprocessing is not None or source.tensors:
                from detox_core.models.own_module import with_own

                super().__init__(*with_own(source, spec, module, preprocessing, device))
                return
            samples = load_samples(spec, source)
            super().__init__(samples, load_predictor(samples, device))
        self.changes_since_saved += saved.changes_since_saved(spec, self)

    def __repr__(self) -> str:
        spec, model = self.spec, self.predictor.description or "a column of scores"
        groups = f" by {' × '.join(spec.groups)}" * bool(spec.groups)
        return printable(f"<Study of {spec.target}{groups}: {len(self.dataset):,} rows, {model}>")

    @property
    def dataset(self) -> Samples:
        return self.samples

    @classmethod
    @typed
    def open(cls, path: Place, *, device: str | None = None, code: Place | None = None) -> Self:
        """Load a saved study. `debias()` then starts from the correction that was saved with it.

        If it names code (FILE.py:NAME, or a program), that runs only when `code` names it too.
        """
        found = saved.read(path)
        with consent.named(code):
            study = cls(found.spec, device=device)
        study.saved = found
        return study

    @typed
    def save(self, path: Place, result: Result | None = None) -> Path:
        """Write a small JSON file: `result` and its set-up, or else this one and its saved correction."""
        opened_with = (
            (self.saved.settings, self.saved.strength) if self.saved and self.saved.settings else None
        )
        return (
            saved.write(result.evaluator, path, result.chosen)
            if result
            else saved.write(self, path, opened_with)
        )

    @typed
    def dashboard(self, *, port: int | None = None, browser: bool = True, wait: bool | None = None) -> str:
        """Open the dashboard on this study, and return its address. A script waits here until Ctrl+C."""
        from detox_core.present.serving import show

        return show(self, port, browser, wait)

    @typed
    def rank(self, split: str | None = None, *, criterion: str = ODDS) -> RankedColumns:
        """Every usable column, by how much the model's errors differ with it."""
        return rank_columns(self, split, criterion)

    @property
    def has_several_labels(self) -> bool:
        """If so, this study is of the first label, and `by_label` gives them all."""
        return bool(with_code(self.dataset.intake.notes, "first-label"))

    def by_label(self) -> dict[str, "Study"]:
        """A study for each label, where a picture has several. Otherwise empty."""
        return self._by_label if self.has_several_labels else {}

    @cached_property
    def _by_label(self) -> dict[str, "Study"]:
        (spec, opened), studies, pending = self._as_given(), {}, Pending()
        for label, own in label_specs(spec).items():
            try:
                with pending.step():
                    studies[label] = opened(own)
            except DetoxError as error:
                self.unaudited[label] = error.notice
        pending.ask()
        return studies

    def labels(self, split: str | None = None, *, by: Columns = None, criterion: str = ODDS) -> Labels:
        """Each label's audit, with allowance for their number."""
        return Labels(
            {name: own.audit(split, by=by, criterion=criterion) for name, own in self.by_label().items()},
            criterion,
        )

    @property
    def has_several_runs(self) -> bool:
        """If so, this study is of the first run, and `by_run` gives them all."""
        return bool(with_code(self.dataset.intake.notes, "first-run"))

    def by_run(self) -> dict[str, "Study"]:
        """A study for each run, where there are several. Otherwise empty."""
        return self._by_run if self.has_several_runs else {}

    @cached_property
    def _by_run(self) -> dict[str, "Study"]:
        spec, opened = self._as_given()
        return {run: opened(own) for run, own in run_specs(open_source(spec).table, spec).items()}

    @typed
    def runs(
        self, split: str | None = None, *, by: Columns = None, criterion: str = "equalized_odds"
    ) -> Runs:
        """Each run's audit, and the spread of their gaps."""
        if not (studies := self.by_run()):
            raise DetoxError("This study has one run.", "Give several with {runs}.")
        return Runs.of(studies, split, by, criterion)

    def at(self, threshold: float) -> Self:
        moved = super().at(threshold)
        for loaded_at_the_old_one in ("_by_label", "_by_run"):
            vars(moved).pop(loaded_at_the_old_one, None)
        return moved

    def _as_given(self) -> tuple[Spec, "partial[Study]"]:
        """The set-up with all its labels and runs, at this study's operating point, and how to load one."""
        spec, opened = self._given
        point = {name: getattr(self.spec, name) for name in ("threshold", "thresholds", "sensitivity")}
        return replace(spec, **point), opened

    @typed
    def debias(
        self,
        method: str | None = None,
        *,
        layer: str | None = None,
        strength: float | None = None,
        **options: Any,
    ) -> Result:
        """Fit a correction on the fit split (with `refit=True`, on tune too), with the method's `options`.

        With no `method`, it is the saved one or the usual. Strength 0 is the original, and 1 the default.
        """
        for name, value in options.items():
            check_type(name, value, str | float | None)
        values = {
            "method": method or self.usual_method,
            **(self.saved.correction if self.saved and not method else {}),
        }
        options |= {"layer": layer, "strength": strength}
        values |= {name: value for name, value in options.items() if value is not None}
        strength = checked_strength(values.pop("strength", 1.0))
        settings = Settings(**values)
        check_criterion(options.get("criterion") or ODDS, self.samples.every_class)
        taken = {"criterion", "refit", *(option.name for option in find_method(settings.method).options)}
        if idle := sorted(settings.changed().keys() & options.keys() - taken):
            raise DetoxError(f"{settings.method} has no such option.", f"Leave out {{{idle[0]}}}.")
        return Result(self.trial(settings), strength, settings.criterion)

    @typed
    def compare(
        self,
        methods: Sequence[str] | None = None,
        *,
        criterion: str = "equalized_odds",
        accuracy_loss: float = 0.02,
        allow_groups: bool = False,
        aim: str = "gap",
        floor: float = 0.0,
        head_only: bool = False,
    ) -> Comparison:
        """Try `methods` (by default all that suit), and recommend one without looking at the test split."""
        goal = Goal(criterion, accuracy_loss, allow_groups, aim, floor)
        return Comparison(self, methods, goal).run(deeper=not head_only)

    @typed
    def diff(
        self, against: "Place | Study", *, split: str | None = None, by: Columns = None, **options: Any
    ) -> "Diff":
        """Compare with another model, columns of scores or study, on this study's rows and splits.

        `options` are the other's own, named as in `Spec`: `arch`, `image_size`, `threshold` and so on.
        """
        from detox_core.present.diff import diff

        return diff(self, against, split=split, by=by, device=self.device, **options)

    def check(self, **rules: Any) -> "Check":
        """Hold the model to `max_gap`, `min_worst` or a `baseline`, as `detox_core.check` does."""
        from detox_core.gate.check import check

        return check(self, **rules)

    @typed
    def discover(self, words: Sequence[str] = (), *, words_model: str | None = None) -> "Discovery":
        """Look for unlabelled groups on which the model fails. An image-text model scores any `words`."""
        from detox_core.explain.discovery import discover

        return discover(self, words, words_model)

    def without(self, attribute: str) -> Spec:
        """The set-up less an attribute that was added, such as a finding."""
        return added_attributes.without(self.spec, attribute)

    def trial(self, settings: Settings) -> Trial:
        return trial_of(self, settings)


@typed
def save(subject: Result | Evaluator, path: Place) -> Path:
    """Save a corrected model, or a study's original one, as a folder or a .zip that `load` opens."""
    return export(subject, path)


def audit(
    *,
    labels: Any = None,
    scores: Any = None,
    predictions: Any = None,
    groups: Any = None,
    identities: Any = None,
    **settings: Any,
) -> Audit:
    """How a model's `scores`, or its `predictions`, serve each group. It does not import torch.

    Each has one entry a row: an array, a list, a tensor, a Series, a DataFrame or a dict of columns. Rows
    with the same one of `identities` show one person. `settings` are those of `Study`, such as `positive`,
    `classes` and `threshold`. Rows that are left out, and cautions, are also told as Python warnings.
    """
    arrays = {"labels": labels, "scores": scores, "predictions": predictions, "groups": groups}
    answers = predictions if scores is None else scores
    if labels is None or groups is None or answers is None:
        raise DetoxError("An audit needs `labels`, `groups`, and `scores` or `predictions`. Give all three.")
    if idle := sorted(settings.keys() & {"arch", "image_size", "images_folder", *MODEL_OPTIONS}):
        raise DetoxError(f"Scores and predictions need no model's options. Leave out `{idle[0]}`.")
    with naming_arguments():
        found = Study(**arrays, identities=identities, **settings).audit()
    _warn([found.intake.summary()] * bool(found.left_out) + [*found.warnings])
    return found


def debias(
    model: "nn.Module",
    dataloader: Any,
    method: str = "p-clarc",
    *,
    layer: str | None = None,
    strength: float = 1.0,
    groups: Columns = None,
    classes: Sequence[str] | None = None,
    positive: int = 1,
    outputs: Sequence[int] | None = None,
    seed: int = 0,
    device: str | None = None,
    **options: Any,
) -> Result:
    """Correct a copy of `model`, learning from batches of (image, label, attribute), or of dicts.

    A Dataset serves too. `groups` chooses among the attributes, or among a dict's keys.
    The loader is read once, and `seed` deals its rows into fit, tune and test. `before` and `after` are
    measured on test, so give pictures that the model was not trained on. Labels and `positive` are class
    numbers, which `classes` names; `outputs` picks the classes' outputs from a wider head. The other
    options are those of `Study.debias`, and answers such as `read_as`. The corrected `model` is float32, on
    the CPU and in eval mode.
    """
    import torch

    # A mistake should not wait for the loader.
    check_type("model", model, torch.nn.Module)
    check_type("method", method, str)
    readings = {name: options.pop(name) for name in _OF_COLUMNS if name in options}
    Settings(method=find_method(method).name, **options)
    if dataloader is None or isinstance(dataloader, str | os.PathLike):
        raise DetoxError("There are no batches. Give a torch DataLoader, or give a table's path to Study.")
    settings = {
        "data": dataloader,
        "classes": classes,
        "positive": positive,
        "outputs": outputs,
        "seed": seed,
    }
    study = Study(module=model, device=device, groups=groups, **settings, **readings)
    if not study.spec.groups:
        raise DetoxError(
            "The batches have no groups. Give (image, label, attribute), or name a dict's keys as `groups`."
        )
    with torch.inference_mode(False), naming_arguments():
        result = study.debias(method, layer=layer, strength=strength, **options)
    study.fitted.clear()  # Without this cycle, the temporary images go as soon as the result does.
    notes = study.dataset.intake.notes
    _warn(
        [*(note for note in notes if note not in with_code(notes, "splits-dealt")), *result.before.warnings]
    )
    return result


def _warn(remarks: Iterable[str]) -> None:
    for remark in dict.fromkeys(map(in_python, remarks)):
        warnings.warn(remark, stacklevel=3)

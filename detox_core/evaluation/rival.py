"""Another model, or another column of scores, loaded onto the rows and splits of a study."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from detox_core.base.questions import Unanswered
from detox_core.base.text import counted, listing
from detox_core.data.arrays.as_text import class_key
from detox_core.data.columns.names import chosen_columns, split_columns
from detox_core.data.samples import ROLES, Samples
from detox_core.data.scores.selection import read_chosen, spelt_scores
from detox_core.data.sources import is_held, open_source
from detox_core.errors import Choice, DetoxError, Notice, Question, with_code
from detox_core.evaluation.evaluator import Evaluator
from detox_core.models.choice import model_format, model_kind
from detox_core.models.loaders import load_predictor, needs_train
from detox_core.spec import DEMO, Spec, own_class

_BUILD = ("arch", "weights_key", "output", "outputs", "phrases")
_PREPROCESSING = ("image_size", "mean", "std", "bgr")
_OPERATING_POINT = ("threshold", "sensitivity")
OWN_OPTIONS = (*_BUILD, *_PREPROCESSING, *_OPERATING_POINT, "assume")
# What a remedy for the second model calls each setting.
_SETTINGS = {"model": "against", "scores": "against"} | {name: f"against_{name}" for name in OWN_OPTIONS}


@dataclass(frozen=True, eq=False)
class Rival:
    """`places` has, for each of the first model's rows, that of `evaluator`; or −1, and then a reason."""

    evaluator: Evaluator
    places: np.ndarray
    reasons: Mapping[int, str] = field(default_factory=dict)
    notes: tuple[Notice, ...] = ()


def of_the_second(notice: Notice) -> Notice:
    """The same, saying whom it is about, and with a remedy that names the second model's own options."""
    remedy = notice.remedy
    for name, own in _SETTINGS.items():
        remedy = remedy if name in notice.values else remedy.replace(f"{{{name}}}", f"{{{own}}}")
    return type(notice)(notice.code, f"Second model: {notice.text}", remedy, **notice.values)


def _asked_of_the_second(question: Question) -> Question:
    choices = [
        replace(
            choice, settings={_SETTINGS.get(name, name): value for name, value in choice.settings.items()}
        )
        for choice in question.choices
    ]
    return Question(question.code, f"Second model: {question.text}", choices)


def read_options(texts: Mapping[str, str]) -> dict[str, Any]:
    """From a page's fields, where lists have commas between them."""
    kinds = {"mean": float, "std": float, "outputs": int, "phrases": str.strip, "assume": str.strip}
    options: dict[str, Any] = {}
    for name, text in texts.items():
        try:
            if (text := text.strip()) and name in kinds:
                options[name] = tuple(map(kinds[name], text.split(",")))  # type: ignore[call-overload]
            elif text:
                options[name] = float(text) if name in _OPERATING_POINT else text
        except ValueError:
            raise DetoxError(f"“{text}” is not a number.", f"Correct {{{_SETTINGS[name]}}}.") from None
    return options


def load_rival(
    first: Evaluator, against: str, options: Mapping[str, Any] | None = None, device: str | None = None
) -> Rival:
    """`against` names columns of scores or a model, and `options` are its own, from `OWN_OPTIONS`.

    Code that it names runs only with `consent`.
    """
    # A question's choice spells them as the command line does.
    own = {
        name.removeprefix("against_"): value for name, value in (options or {}).items() if value is not None
    }
    # Answers on a column belong to the table, and so to the study.
    by_column: dict[str, Any] = {name: own.pop(name) for name in ("read_as", "merges") if name in own}
    if unknown := own.keys() - {*OWN_OPTIONS}:
        raise DetoxError(f"The second model has no option {listing(unknown)}. It has {listing(OWN_OPTIONS)}.")
    inherited = {} if own.keys() & {*_OPERATING_POINT} else _given(first.spec, _OPERATING_POINT)
    if first.spec.thresholds and not own.keys() & {*_OPERATING_POINT}:
        inherited = {"threshold": first.operating_point.threshold}
    blank: dict[str, Any] = dict.fromkeys(("model", "scores", "thresholds", *OWN_OPTIONS))
    try:
        spec = first.spec.answered(Choice("", by_column))
        spec = replace(spec, **(blank | inherited | own), saved_digests={}, second_hand=True)
        if _names_columns(first.samples, against):
            if idle := sorted(own.keys() - {"outputs", *_OPERATING_POINT}):
                raise DetoxError("A column of scores needs no model's options.", f"Leave out {{{idle[0]}}}.")
            rival = _of_scores(first.samples, replace(spec, scores=against), bool(inherited))
        else:
            rival = _of_model(first, replace(spec, model=against), device)
        scales = [side.samples.score_scale for side in (first, rival.evaluator)]
        if "threshold" in inherited and rival.evaluator.spec.threshold is not None and len(set(scales)) > 1:
            cause = "Its scores are in other units than the first's, so they cannot share a threshold."
            raise DetoxError(cause, "Give it its own with {threshold}.")
    except Unanswered as error:
        raise Unanswered(*map(_asked_of_the_second, error.questions)) from None
    except DetoxError as error:
        if error.notice.code == "code-not-named":
            raise DetoxError(
                "The second model holds code, which runs only when you name it on the command line or in "
                "Python. If you trust it, run `detox diff` with --against, and --against-arch for your own "
                "class, or call Study.diff.",
                code=error.notice.code,
            ) from None
        raise DetoxError(of_the_second(error.notice)) from error
    return rival


def _given(spec: Spec, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(spec, name)) is not None}


def _names_columns(samples: Samples, against: str) -> bool:
    """A hub name has a slash, so a misspelt column is not sought on the hub."""
    columns = list(samples.table.columns)
    try:
        return bool(split_columns(against, columns, "the scores"))
    except DetoxError:
        if against and ("/" in against or model_kind(against) != "backbone"):
            return False
    raise DetoxError(
        f"'{against}' is no column and no file.",
        "Give {against} a model's path, a hub name such as timm/resnet18.a1_in1k, or some of {columns}.",
        columns=listing(columns, 50),
    )


def _without(samples: Samples, faults: Mapping[int, str], **changes: Any) -> tuple[Samples, np.ndarray]:
    """The other rows, with `changes` (which cover every row), and each row's place among them."""
    answered = ~np.isin(np.arange(len(samples)), list(faults))
    if not answered.any():
        raise DetoxError(f"It has no answer for any row, because {next(iter(faults.values()))}.")
    whole, kept = replace(samples, **changes), np.flatnonzero(answered)
    places = np.where(answered, answered.cumsum() - 1, -1)
    if not faults:
        return whole, places
    arrays = ("names", "units", "labels", "splits", "logits", "borrowed")
    taken = {name: part[kept] for name in arrays if (part := getattr(whole, name)) is not None}
    taken["attributes"] = whole.attributes.iloc[kept].reset_index(drop=True)
    taken["table"] = whole.table.iloc[kept] if len(whole.table) else whole.table
    return replace(whole, pictures=whole.pictures and whole.pictures.take(kept), **taken), places


def _with_class_names(samples: Samples, spec: Spec) -> tuple[pd.DataFrame, list[Notice]]:
    """The table, with a column of class numbers spelt as `predictions` from Python are."""
    table, columns = samples.table, chosen_columns(samples.table, spec)
    if len(columns) != 1 or not is_held(spec.data):
        return table, []
    names = open_source(spec.data).class_order.get(str(spec.target), ())
    name_of = {str(number): name for number, name in enumerate(names)}

    def numbered(column: str) -> bool:
        return {class_key(cell) for cell in table[column].unique() if cell} <= name_of.keys()

    # Numbers that the first model gave as `scores` stayed as they were, and both must be read alike.
    kept_as_given = samples.hard_predictions and any(map(numbered, chosen_columns(table, samples.spec)))
    if not numbered(column := columns[0]) or kept_as_given or name_of.keys() & map(class_key, names):
        return table, []
    cells = table[column].map(lambda cell: name_of.get(class_key(cell), cell)).astype(table[column].dtype)
    text = f"The numbers in '{column}' are read as {listing(names)}, counted from 0."
    return table.assign(**{column: cells}), [Notice("classes-numbered", text)]


def _of_scores(samples: Samples, spec: Spec, inherits_point: bool) -> Rival:
    spec = replace(spec, scores=spelt_scores(samples.table, spec))
    classes, positive = samples.classes, samples.positive
    table, notes = _with_class_names(samples, spec)
    scores = read_chosen(table, spec, classes, positive, samples.labels)
    if scores.margins is not None and len(classes) > 2:
        raise DetoxError(
            f"One column of scores cannot choose among {len(classes):,} classes.",
            "Give {scores} a column for each class, or one of predicted classes.",
        )
    if scores.hard and inherits_point:
        spec = replace(spec, threshold=None, sensitivity=None)
    faults = dict.fromkeys(np.flatnonzero(scores.absent).tolist(), "the score is empty")
    changes = {"logits": scores.logits(len(classes), positive), "score_scale": scores.scale}
    own, places = _without(samples, faults, spec=spec, hard_predictions=scores.hard, **changes)
    return Rival(Evaluator(own, load_predictor(own)), places, faults, (*notes, *scores.notes))


def _borrowings(first: Evaluator, spec: Spec) -> list[dict[str, Any]]:
    """The first model's options to try, in turn. A model that says how it is built and fed needs none."""
    name, offered = str(spec.model), _given(first.spec, (*_BUILD, *_PREPROCESSING))
    offered = {option: value for option, value in offered.items() if getattr(spec, option) is None}
    says_itself = (
        name == DEMO or model_kind(name) == "backbone" or model_format(name) in ("published", "export")
    )
    # Beside a column of scores, a model's options can only be meant for the second.
    if says_itself and not first.spec.scores:
        needs_class = model_format(name) == "export" and own_class(offered.get("arch"))
        offered = {"arch": offered["arch"]} if needs_class else {}
    tries = [offered, {option: offered[option] for option in _PREPROCESSING if option in offered}, {}]
    return [options for place, options in enumerate(tries) if options not in tries[:place]]


def _of_model(first: Evaluator, spec: Spec, device: str | None) -> Rival:
    samples, notes = first.samples, list[Notice]()
    if samples.pictures is None:
        raise DetoxError("A model needs pictures, and this study has none.", "Set {image_column}.")
    faults = {} if first.predictor.inputs else samples.pictures.check()[0]
    splits = samples.splits
    if needs_train(spec) and not len(samples.rows("train")):
        splits = np.where(splits == "fit", "train", splits)
        text = f"Its head learnt from the {counted(len(samples.rows('fit')), 'picture')} of the fit split."
        notes.append(Notice("head-on-fit", text))
    changes = {"logits": None, "hard_predictions": False, "score_scale": "probability", "splits": splits}
    if not first.predictor.inputs:  # An export knows the data that it learnt from by its pictures' digest.
        changes["digest"] = samples.digest if faults else ""
    refusals = []
    for borrowed in _borrowings(first, spec):
        own, places = _without(samples, faults, spec=replace(spec, **borrowed), **changes)
        try:
            predictor = load_predictor(own, device)
        except Unanswered:
            raise
        except DetoxError as error:
            refusals.append(error)
            continue
        if borrowed:
            from detox_core.models.checkup import check_borrowed

            check_borrowed(own, predictor, spec)
            text = f"It shares the first's {', '.join(borrowed).replace('_', ' ')}."
            notes.append(Notice("options-shared", text))
        return Rival(Evaluator(own, predictor), places, faults, tuple(notes))
    raise refusals[0]


def _refuse_reordered(ours: Samples, theirs: Samples, rows: np.ndarray, places: np.ndarray) -> None:
    """Row numbers pair the wrong pictures if a table was reordered, and labels sorted alike hide that."""
    if not all(str(name).isdecimal() for name in ours.names):
        return
    unlike = np.zeros(len(rows), bool)
    for column in {*ours.spec.groups} & {*theirs.attributes}:
        old, new = (side.attributes[column].astype(str).to_numpy() for side in (ours, theirs))
        # Other bins or merges give other names, and say nothing of the order.
        unlike |= (old[rows] != new[places]) & ({*old} == {*new})
    if unlike.any():
        raise DetoxError(
            f"The two studies put {counted(unlike.sum(), 'row')} in different groups "
            f"({listing(ours.names[rows[unlike]], 3)}), so their rows cannot be paired by number.",
            "Give both the same order of rows, or a column of file names.",
            code="rows-regrouped",
        )


def matched(first: Evaluator, second: Evaluator) -> Rival:
    """Another study of the same table. Rows are matched by name, and classes may come in any order."""

    def keys(samples: Samples) -> pd.MultiIndex:
        names = pd.Series(samples.names, dtype=object).astype(str)
        return pd.MultiIndex.from_arrays([names, names.groupby(names).cumcount()])

    ours, theirs = first.samples, second.samples
    if sorted(ours.classes) != sorted(theirs.classes):
        cause = (
            f"The first study's classes are {listing(ours.classes)}, the second's {listing(theirs.classes)}."
        )
        raise DetoxError(f"{cause} Give both the same target.")
    places = keys(theirs).get_indexer(keys(ours))
    shared = np.flatnonzero(places >= 0)
    if not len(shared):
        raise DetoxError("The two studies have no row of the same name. Give both the same table.")
    unlike = (
        np.array(ours.classes)[ours.labels[shared]] != np.array(theirs.classes)[theirs.labels[places[shared]]]
    )
    if unlike.any():
        cause = f"The two studies label {counted(unlike.sum(), 'row')} differently"
        raise DetoxError(f"{cause}: {listing(ours.names[shared[unlike]], 3)}. Give both the same table.")
    _refuse_reordered(ours, theirs, shared, places[shared])
    notes = []
    reasons = dict.fromkeys(np.flatnonzero(places < 0).tolist(), "its study lacks the row")
    seen = ROLES[:3] if with_code(second.predictor.notes, "corrected-on-this-data") else ROLES[:1]
    learnt = np.isin(theirs.splits[places], seen) & ~np.isin(ours.splits, seen) & (places >= 0)
    reasons |= dict.fromkeys(np.flatnonzero(learnt).tolist(), "it learnt from the row")
    if alone := len(theirs) - len(shared):
        text = f"Its study has {counted(alone, 'row')} that the first lacks, and they are not compared."
        notes.append(Notice("rows-unpaired", text))
    return Rival(second, np.where(learnt, -1, places), reasons, tuple(notes))

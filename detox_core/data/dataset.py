"""The one way from a table to `Samples`, with a task if there is a target."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from detox_core.base.questions import Pending
from detox_core.base.text import listing
from detox_core.data import added_attributes, shaping
from detox_core.data.attributes import ask_of_groups, check_sizes
from detox_core.data.columns.categories import Cleaned, positive_class
from detox_core.data.columns.names import chosen_columns, sole_class
from detox_core.data.duplicates import settle_overlap
from detox_core.data.intake import CHOSEN, NO_LABEL, Intake
from detox_core.data.labels import label_notes, label_specs
from detox_core.data.pictures.images import Pictures
from detox_core.data.reader import Reader
from detox_core.data.runs import (
    ask_of_stacking,
    read_threshold,
    run_specs,
    thresholds_file,
    within_folds,
)
from detox_core.data.samples import Samples, Task
from detox_core.data.scores.reading import Scores
from detox_core.data.scores.selection import find_scores, read_chosen
from detox_core.data.sources import Source, open_pictures, open_source
from detox_core.data.splits import TableSplits
from detox_core.data.target import ask_of_target, several_labels
from detox_core.errors import DetoxError, Notice, with_code
from detox_core.spec import Spec


def read_samples(spec: Spec, source: Source | None = None) -> Samples:
    """Pictures with no task, and with or without groups, from a table or a plain folder."""
    if spec.skew is not None or spec.split_roles:
        raise DetoxError("A planted skew and the roles of splits belong to a task.", "Name its {target} too.")
    source = source or (open_source(spec) if spec.groups else open_pictures(spec))
    reader = Reader(source, source.spelt(added_attributes.of_table(spec)))
    reader.draw_sample(reader.strata(np.zeros(len(source.table), int)))
    reader.check_pictures()
    reader.note_losses()
    reader.notes += reader.attributes().notes + reader.tie_duplicates()
    return added_attributes.attached(reader.samples(), spec)


def load_pictures(path: str | Spec) -> tuple[np.ndarray, Pictures, pd.DataFrame, Intake]:
    """The names, pictures and table rows (text) that can be used, from a table or a plain folder."""
    source = open_pictures(spec := path if isinstance(path, Spec) else Spec(data=path))
    reader = Reader(source, source.with_columns(spec))
    pictures, kept = reader.check_pictures(), reader.kept
    return reader.names[kept], pictures, source.table.iloc[kept].reset_index(drop=True), reader.close()


def load_dataset(spec: Spec, *, needs_train: bool = False, source: Source | None = None) -> Samples:
    """Read, clean and split the task of `spec`. `needs_train` sets rows aside to fit a head."""
    source, own = source or open_source(spec), added_attributes.of_table(spec)
    samples = _read_first_label(source, source.complete(own), needs_train=needs_train)
    if len(runs := list(run_specs(source.table, samples.spec))) > 1:
        text = f"There are {len(runs)} runs. This is '{runs[0]}' alone, without {listing(runs[1:], 6)}."
        samples = _noting(
            samples, Notice("first-run", text, "Choose one with {filter}, or with its file as {runs}.")
        )
    return added_attributes.attached(samples, spec)


def _noting(samples: Samples, *notes: Notice) -> Samples:
    return replace(samples, intake=replace(samples.intake, notes=[*samples.intake.notes, *notes]))


def _read_first_label(source: Source, spec: Spec, *, needs_train: bool) -> Samples:
    if not (labels := several_labels(source.table, spec)):
        return _read_task(source, spec, needs_train=needs_train)
    pending = _ask_of_rows(reader := Reader(source, spec))
    with pending.step():
        _ask_of_task(reader)
    pending.ask()
    refusals, specs = [], label_specs(spec, source)
    for label, own in specs.items():
        try:
            samples = _read_task(source, own, needs_train=needs_train)
        except DetoxError as error:
            if error.questions:
                raise
            refusals.append(error)
            continue
        others = listing((other for other in specs if other != label), 30)
        text = f"A picture has several labels. This is '{label}' alone, without {others or 'the others'}."
        text += f" '{next(iter(specs))}' was passed over: {refusals[0].notice.text}" if refusals else ""
        remedy = f"Choose another with {{{'positive' if own.positive == label else 'target'}}}."
        return _noting(samples, Notice("first-label", text, remedy), *label_notes(specs, labels))
    raise refusals[0]


def _ask_of_rows(reader: Reader) -> Pending:
    """The questions that do not wait for the classes, to be asked together with any that do."""
    pending = Pending()
    with pending.step():
        ask_of_groups(reader.table, reader.spec)
    with pending.step():
        if not (reader.spec.model or reader.source.tensors):
            ask_of_stacking(reader.table.iloc[reader.kept], reader.spec)
    return pending


def _ask_of_task(reader: Reader) -> None:
    source, spec = reader.source, reader.spec
    ask_of_target(reader.table, spec)
    if not (spec.model or spec.scores or source.tensors or source.has_pictures(spec, search=False)):
        find_scores(reader.table, spec)


def _read_classes(reader: Reader) -> tuple[Spec, Cleaned, int, Scores | None]:
    """The set-up with what the scores settle, the target, its positive class, and the scores."""
    _ask_of_task(reader)
    spec, target = reader.spec, reader.source.target(reader.spec)
    classes, columns = tuple(target.names), chosen_columns(reader.table, spec)
    if spec.positive is None and len(classes) > 2 and len(columns) == 1:
        spec = replace(spec, positive=sole_class(columns[0], classes))
    positive = positive_class(classes, spec.positive, str(spec.target))
    reader.notes += target.notes
    reader.exclude(target.values.codes == len(classes), "the target is empty", NO_LABEL)
    if not columns:
        return spec, target, positive, None
    reader.require_rows("Fill in the table, or choose other columns.")
    labels = np.full(len(reader.table), len(classes))
    labels[reader.kept] = target.values.codes[reader.kept]
    scores = read_chosen(reader.table, spec, classes, positive, labels)
    reader.notes += scores.notes
    reader.exclude(scores.absent, "the score is empty")
    if with_code(scores.notes, "order-confirmed"):
        spec = replace(spec, outputs=scores.outputs)
    return spec, target, positive, scores


def _own_threshold(reader: Reader, spec: Spec, scores: Scores | None) -> float | None:
    if not spec.thresholds:
        return None
    path = thresholds_file(spec, reader.run)
    labels = [name for name in (spec.target, spec.positive, spec.scores) if name]
    cut = read_threshold(path, spec, labels, reader.run)
    reader.notes.add("threshold-read", f"The threshold {cut:g} is from {Path(path).name}.")
    return float(scores.scale == "probability") - cut if scores and scores.is_reversed else cut


def _deal(
    reader: Reader, given: TableSplits, strata: np.ndarray, *, needs_train: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's role, and whether the model may have been trained on it, or on its picture or identity.

    Test rows that are tied to rows which teach are asked about, or settled as the set-up says.
    """
    spec, units = reader.spec, reader.table_units()
    roles = given.deal(reader.kept, strata, spec.seed, units)
    # A model has learnt from its training split, whichever of those rows are left out here.
    may_have_taught = ~reader.other_runs & (not needs_train and spec.unseen != "all")
    given.ask_of_left_out(may_have_taught & np.isin(units, units[roles == "test"]))
    pretrained = given.training & may_have_taught
    own = within_folds(reader.table, spec, units, given.training)
    trained = np.isin(own, own[pretrained]) | np.isin(units, units[roles == "train"])
    taught = trained | np.isin(units, units[np.isin(roles, ("fit", "tune"))])
    settle_overlap(reader, reader.table, spec, roles == "test", taught)
    reader.note_losses(given.tested)
    return roles, (given.borrowed & (not needs_train)) | (trained & np.isin(roles, ("fit", "tune")))


def _read_task(source: Source, spec: Spec, *, needs_train: bool) -> Samples:
    reader = Reader(source, spec)
    table = reader.table
    if source.found.advice and not (spec.groups or spec.added):
        reader.notes.add("no-groups", source.found.advice)
    if spec.skew is not None and not spec.strata:
        raise DetoxError("A planted skew ties the class to a group.", "Give {groups}, or leave out {skew}.")

    pending = _ask_of_rows(reader)
    with pending.step():
        spec, target, positive, scores = _read_classes(reader)
    with pending.step():
        named = shaping.shaped(table, spec.split_column, spec) if spec.split_column else None
        given = TableSplits(named, spec, reader, needs_train=needs_train)
    pending.ask()
    classes, labels = tuple(target.names), target.values.codes.astype(np.int64)
    one_scored = scores is not None and scores.margins is not None and len(classes) > 2
    every_class = spec.positive is None and len(classes) > 2 and not one_scored
    if spec.positive is None and not every_class:
        reader.notes.add(
            "positive-guessed", f"The positive class was not named, so it is '{classes[positive]}'."
        )
    spec = replace(spec, positive=None if every_class else classes[positive])
    if one_scored:
        reader.notes.add(
            "one-class-scored", f"One score serves one class, so the target is '{spec.positive}' or not."
        )
        labels = (labels == positive).astype(np.int64)
        classes, positive = (f"not {classes[positive]}", classes[positive]), 1

    threshold = _own_threshold(reader, spec, scores)
    reader.require_rows("Fill in the table, or choose other columns.")
    reader.attributes()  # Cheap refusals come before the pictures are read.
    if spec.sample:
        reader.draw_sample(reader.strata(labels * len(given.plan) + given.codes))
    check_sizes(reader.attributes().values, spec, len(classes))
    if source.tensors:
        reader.check_tensors()
    elif not scores:
        reader.check_pictures()
    if spec.white and not with_code(reader.notes, "pictures-deep"):
        raise DetoxError("No picture of more than 8 bits goes through a model.", "Leave out {white}.")
    reader.note_losses(given.tested)
    strata, kept = reader.strata(labels), reader.kept
    if labels[kept].min() == labels[kept].max():
        raise DetoxError(
            f"Every usable row has the class '{classes[labels[kept[0]]]}', so there is nothing to compare. "
            f"{reader.close().summary()} Add or mend rows of another class."
        )

    notes = reader.tie_duplicates()
    roles, borrowed = _deal(reader, given, strata, needs_train=needs_train)
    kept = reader.kept
    if spec.skew is not None:
        group = reader.attributes().values[spec.strata[0]]
        stay, note = shaping.plant_skew(labels[kept], classes, positive, group, roles[kept], spec)
        reader.exclude(kept[~stay], "a skew was planted", CHOSEN)
        kept, notes = reader.kept, [*notes, note]
    reader.notes += reader.attributes().notes + notes
    if scores and source.has_pictures(spec):  # They are only shown, so they are not read now.
        reader.pictures = source.found.pictures(spec)
        reader.notes += reader.unnamed_pictures()
    task = Task(
        classes=classes,
        positive=positive,
        labels=labels[kept],
        splits=roles[kept],
        has_named_test=bool(given.tested[kept].any()),
        borrowed=borrowed[kept],
        split_mapping=given.mapping(),
        logits=scores.take(kept).logits(len(classes), positive) if scores else None,
        score_scale=scores.scale if scores else "probability",
        threshold=threshold,
        every_class=every_class,
        hard_predictions=bool(scores and scores.hard),
    )
    samples = reader.samples(task=task)
    bins = samples.bins | ({str(spec.target): target.edges} if target.edges else {})
    spec = replace(spec, bins=spec.bins | bins)
    intake = replace(samples.intake, lost=reader.lost(labels, given, spec))
    return replace(samples, bins=bins, spec=spec, intake=intake)

"""From a set-up to its scores: guessing the columns, and reading one or several of them."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from detox_core.base.text import listing, words
from detox_core.data import column_roles, shaping
from detox_core.data.columns.categories import MISSING, positive_class, value_key
from detox_core.data.columns.label_cells import label_names, presence, split_cells
from detox_core.data.columns.numbers import parse_numbers
from detox_core.data.scores.column_names import (
    families,
    join_columns,
    name_keys,
    named_in,
    sole_class,
    split_columns,
)
from detox_core.data.scores.lists import holds_lists, list_items, read_list_scores
from detox_core.data.scores.one_column import Scores, hard_scores, merged_predictions, read_scores
from detox_core.data.scores.per_class import read_class_scores
from detox_core.errors import Caution, DetoxError, Notice
from detox_core.spec import Spec

_CHECKED_ROWS = 5_000
_FEWEST_TO_JUDGE = 20


def score_columns(table: pd.DataFrame, spec: Spec) -> list[str]:
    return split_columns(spec.scores, list(table.columns), "the scores") if spec.scores else []


def spelt_scores(table: pd.DataFrame, spec: Spec) -> str | None:
    """`spec.scores` as the table spells them. Of a column for each label, only the positive label's."""
    columns = score_columns(table, spec)
    if len(columns) > 1 and spec.positive and spec.target in table:
        own = column_by_label(table, spec, columns, label_names(shaping.label_cells(table, spec)[1]))
        columns = [own[label] for label in own if value_key(label) == value_key(spec.positive)] or columns
    return join_columns(columns) or None


def several_labels(table: pd.DataFrame, spec: Spec) -> list[str]:
    """The columns of a target that lists several, or the labels in its cells if none is the positive one."""
    if spec.target not in table:
        return split_columns(str(spec.target), list(table.columns), "the target")
    return [] if spec.positive else label_names(shaping.label_cells(table, spec)[1])


def column_by_label(
    table: pd.DataFrame, spec: Spec, columns: Sequence[str], labels: Sequence[str]
) -> dict[str, str]:
    """Each label's own among `columns`. One column of predicted labels serves them all."""
    if len(columns) == 1 and spec.target in table and _predicted_labels(table[columns[0]], labels):
        return dict.fromkeys(labels, columns[0])
    keys, own = name_keys(labels), dict[str, str]()
    for column in columns:
        if (label := named_in(column, keys)[0]) and own.setdefault(label, column) != column:
            raise DetoxError(f"'{own[label]}' and '{column}' both score '{label}'.", "Keep one in {scores}.")
    return own


def _predicted_labels(cells: pd.Series, labels: Sequence[str]) -> dict[str, list[str]]:
    """The labels in each cell, if the column names labels."""
    texts = [text for text in cells.unique() if text]
    if not np.isnan(parse_numbers(texts, str(cells.name))).any():
        return {}
    parts = split_cells(texts) or {text: [text] for text in texts}
    return parts if set(map(value_key, label_names(parts))) & set(map(value_key, labels)) else {}


def _of_one_label(
    chosen: pd.DataFrame, table: pd.DataFrame, spec: Spec, classes: tuple[str, ...]
) -> pd.DataFrame:
    """The column that is for `classes[1]`, where that is one of several labels a picture."""
    labels = [*label_names(shaping.label_cells(table, spec)[1]), classes[1]]
    if len(labels) == 1:
        return chosen
    own = column_by_label(table, spec, columns := list(chosen.columns), labels)
    if classes[1] not in own and (own or len(columns) > 1):
        raise DetoxError(
            f"None of {listing(columns)} is named for '{classes[1]}'.", "Change {scores} or {positive}."
        )
    cells = chosen[column := own.get(classes[1], columns[0])]
    if parts := _predicted_labels(cells, labels):
        said = np.array([*classes, ""])[presence(cells, parts, classes[1])]
        cells = pd.Series(said, cells.index, cells.dtype, column)
    return cells.to_frame()


def read_chosen(
    table: pd.DataFrame, spec: Spec, classes: tuple[str, ...], positive: int, has_target: np.ndarray
) -> Scores:
    """The scores that `spec` names, for every row of the table."""
    columns, merges = score_columns(table, spec), spec.merges.get(str(spec.target), {})
    # A row with no target, such as a line of totals, has no say in the scale of the scores.
    chosen = table[columns].where(pd.Series(has_target, table.index), "", axis=0)
    if len(columns) == 1 and holds_lists(chosen[columns[0]]):
        chosen = list_items(chosen[columns[0]])
        if len(chosen.columns) > 1:
            if label_names(shaping.label_cells(table, spec)[1]):
                cause = f"The lists in '{columns[0]}' do not say which label each score is for."
                raise DetoxError(cause, "Give {scores} a column for each, with the label in its name.")
            return read_list_scores(chosen, columns[0], classes, merges)
    chosen = _of_one_label(chosen, table, spec, classes)
    if len(chosen.columns) > 1:
        return read_class_scores(chosen, classes, merges)
    column = chosen.columns[0]
    cells = merged_predictions(
        chosen[column], classes, spec.merges.get(column) or merges, guess=column not in spec.merges
    )
    if spec.target in spec.filters:
        # Leaving out the predictions of a class that a filter removed would flatter the model.
        every = set(shaping.portable_keys(shaping.shaped(table, spec.target, spec).names, None))
        given = set(shaping.portable_keys(list(cells.unique()), None)) - {MISSING}
        if given <= every and (gone := given - set(shaping.portable_keys(classes, None))):
            raise DetoxError(
                f"'{column}' predicts {listing(sorted(gone))}, which the filter on '{spec.target}' removes.",
                "Add those classes to {filter}, or use {merge} instead of filtering.",
            )
    any_scale = spec.threshold is not None or spec.sensitivity is not None
    scores = read_scores(cells, classes, positive, any_scale=any_scale)
    if not scores.hard and (other := _contradicting(table, spec, column, classes, positive)):
        text = f"'{column}' does not follow the predictions in '{other}'."
        remedy = "If it is the confidence in each prediction, give the predictions as {scores}."
        return replace(scores, notes=[*scores.notes, Caution("scores-contradicted", text, remedy)])
    if not any_scale and _like_confidence(scores, column, classes):
        text = f"'{column}' is read as the probability of '{classes[positive]}', but is never low."
        remedy = "If it is the confidence in each prediction, give the predicted classes as {scores}."
        return replace(scores, notes=[*scores.notes, Caution("scores-never-low", text, remedy)])
    return scores


def _like_confidence(scores: Scores, column: str, classes: tuple[str, ...]) -> bool:
    """The highest of several probabilities is never below an equal share."""
    if scores.hard or scores.margins is None or scores.scale != "probability" or sole_class(column, classes):
        return False
    known = scores.margins[~scores.absent]
    return len(known) >= _FEWEST_TO_JUDGE and known.min() >= -np.log(len(classes) - 1) - 1e-6


def guess_scores(table: pd.DataFrame, spec: Spec) -> tuple[str | None, list[Notice]]:
    """What `spec.scores` most likely is, and a caution if another choice was open."""
    taken = (spec.target, *spec.groups)
    named = [column for column in column_roles.score_columns(table) if column not in taken]
    try:
        if spec.target and (own := _named_for_labels(table, spec)):
            return own, []
        classes = tuple(shaping.shaped_target(table, spec).names) if spec.target in table else ()
        positive = positive_class(classes, spec.positive, str(spec.target)) if classes else 0
    except DetoxError:  # Loading reports it.
        classes = ()
    if not classes:
        return next(iter(named), None), []
    options = _sets_by_class(table, spec, classes)
    of_class = {column: sole_class(column, classes) for column in named}
    singles = [column for column in named if not any(column in option for option in options)]
    singles.sort(key=lambda column: not {"neg", "negative"}.isdisjoint(words(column).split()))
    singles.sort(key=lambda column: of_class[column] != classes[positive] and (1 + bool(of_class[column])))
    singles.sort(key=lambda column: holds_lists(_spread(table)[column]))
    options += [[column] for column in singles]
    if not options:
        return None, []
    chosen, passed = (
        options[0],
        [option for option in options[1:] if not _answers(table, spec, option[0], classes)],
    )
    if len(chosen) == 1 and not of_class.get(chosen[0]):
        answers = [column for column in singles if _answers(table, spec, column, classes)]
        # One score cannot stand for every class, and a confidence stands for none.
        unserved = len(classes) > 2 and spec.positive is None and chosen[0] not in answers
        if (
            other := next(iter(answers), None)
            if unserved
            else _contradicting(table, spec, chosen[0], classes, positive)
        ):
            text = f"The predictions in '{other}' are audited: '{chosen[0]}' is not one class's score."
            return other, [Caution("scores-guessed", text, "To audit another column, name it with {scores}.")]
    others = listing((option[0] for option in passed), 4)
    text = f"The scores were taken from {listing(chosen, 3)}, and not from {others}."
    notes: list[Notice] = [Caution("scores-guessed", text, "To audit others, name them with {scores}.")]
    return join_columns(chosen), notes if passed else []


def _named_for_labels(table: pd.DataFrame, spec: Spec) -> str | None:
    """Columns such as `prob_Edema`, where that is one of several labels a picture, in cells or in columns."""
    target = str(spec.target)
    in_cells = label_names(shaping.label_cells(table, spec)[1]) if target in table else []
    labels = in_cells or split_columns(target, list(table.columns), "the target")
    free = [column for column in table.columns if column not in (target, *spec.groups)]
    if not in_cells and len(labels) == 1:
        # Only where the same kind of column is there for other columns too; `label_score` says nothing.
        labels = [name for name in table.columns if not column_roles.is_score(name) or name == target]
    found = families([column for column in free if in_cells or column not in labels], labels)
    for family in (family for family in found if _graded(table, family.values())):
        if in_cells and spec.positive:
            family = {
                label: own for label, own in family.items() if value_key(label) == value_key(spec.positive)
            }
        elif target in labels:
            family = {target: family[target]} if target in family and len(family) > 1 else {}
        if family:
            return join_columns([family[label] for label in labels if label in family])
    return None


def _graded(table: pd.DataFrame, columns: Iterable[str]) -> bool:
    """Columns of 0 and 1 that are named only for the classes are the target again."""
    return any(column_roles.is_score(column) or table[column].nunique() > 3 for column in columns)


def _sets_by_class(table: pd.DataFrame, spec: Spec, classes: tuple[str, ...]) -> list[list[str]]:
    """Each set of columns that has one for every class."""
    free = [column for column in table.columns if column not in (spec.target, *spec.groups)]
    unmerged = shaping.unmerged(table, str(spec.target), spec).names if spec.target in spec.merges else []
    sets = [
        [family[name] for name in names]
        for names in (classes, unmerged)
        for family in families(free, names)
        if len(family) == len(names)
    ]
    # Such a set stands even if a cell is faulty: loading then says so, rather than reading a part of it.
    if sets := [columns for columns in sets if _graded(table, columns)]:
        return list({frozenset(columns): columns for columns in sets}.values())
    for first in (0, 1):
        numbers = [str(first + place) for place in range(len(classes))]
        for family in (family for family in families(free, numbers) if len(family) == len(classes)):
            columns = [family[number] for number in numbers]
            with contextlib.suppress(DetoxError):
                read_class_scores(_spread(table)[columns], classes, spec.merges.get(str(spec.target), {}))
                sets += [columns] if _graded(table, columns) else []
    return sets


def _spread(table: pd.DataFrame) -> pd.DataFrame:
    """Rows from all over a long table, at an odd step, so that alternating rows are both met."""
    return table.iloc[:: len(table) // _CHECKED_ROWS | 1]


def _answers(
    table: pd.DataFrame, spec: Spec, column: str, classes: tuple[str, ...], positive: int = 0
) -> Scores | None:
    """The column as predicted classes, if it holds those."""
    with contextlib.suppress(DetoxError):
        cells = merged_predictions(
            _spread(table)[column], classes, spec.merges.get(str(spec.target), {}), guess=True
        )
        return hard_scores(cells, classes, positive)
    return None


def _contradicting(
    table: pd.DataFrame, spec: Spec, column: str, classes: tuple[str, ...], positive: int
) -> str | None:
    """A column of predictions, if there are any and no threshold on the scores in `column` gives them."""
    others = [
        name for name in column_roles.score_columns(table) if name not in (column, spec.target, *spec.groups)
    ]
    if not others or sole_class(column, classes) or _answers(table, spec, column, classes):
        return None
    try:
        numbers = parse_numbers(pd.Index(_spread(table)[column]), column)
    except DetoxError:
        return None
    contradicting = None
    for other in others:
        if (answers := _answers(table, spec, other, classes, positive)) is None:
            continue
        known = ~answers.absent & ~np.isnan(numbers)
        said, given = answers.logits(len(classes), positive)[known, positive] > 0, numbers[known]
        if said.all() or not said.any():
            follows = not (len(given) and not said.any() and given.min() >= 0.5)
        else:
            # The share of pairs in which the row predicted positive has the higher score.
            above = (pd.Series(given).rank()[said].mean() - (said.sum() + 1) / 2) / (~said).sum()
            follows = above >= 0.97 and not (
                "conf" in words(column) and 0.5 <= given.min() <= given.max() <= 1
            )
        if follows:
            return None
        contradicting = contradicting or other
    return contradicting

"""From a set-up to its scores: the columns that it names, or else the only model's answers in the table."""

import contextlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from detox_core.base.questions import ask
from detox_core.base.text import listing, words
from detox_core.data import column_roles, shaping
from detox_core.data.columns.categories import MISSING, positive_class, value_key
from detox_core.data.columns.label_cells import label_names, presence, split_cells
from detox_core.data.columns.names import (
    chosen_columns,
    families,
    join_columns,
    name_keys,
    named_in,
    says_scores,
    sole_class,
)
from detox_core.data.columns.numbers import parse_numbers
from detox_core.data.scores.doubts import Answers, settled
from detox_core.data.scores.evidence import best_order, confusion
from detox_core.data.scores.reading import Scores, holds_lists, read_scores
from detox_core.data.target import (
    labels_in_cells,
    several_labels,
    shaped_target,
    target_columns,
    unlabelled_in,
)
from detox_core.errors import Choice, DetoxError
from detox_core.spec import Spec

_CHECKED_ROWS = 5_000
_MAY_BE_SCORE = re.compile("score|prob|logit|pred|confidence", re.IGNORECASE)
_OF_ANY_TARGET = ("y", "label", "class", "target", "model")
_ROUNDING = 0.011  # Of a probability.


def spelt_scores(table: pd.DataFrame, spec: Spec) -> str | None:
    """`spec.scores` as the table spells them. Of a column for each label, only the positive label's."""
    columns = chosen_columns(table, spec)
    if len(columns) > 1 and spec.positive:
        own = column_by_label(table, spec, columns, labels_in_cells(table, spec))
        columns = [own[label] for label in own if value_key(label) == value_key(spec.positive)] or columns
    return join_columns(columns) or None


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
    if not np.isnan(parse_numbers(texts, str(cells.name))).any() or holds_lists(cells):
        return {}
    parts = split_cells(texts, on_a_hint=True) or {text: [text] for text in texts}
    return parts if set(map(value_key, label_names(parts))) & set(map(value_key, labels)) else {}


def _answers(
    table: pd.DataFrame, spec: Spec, classes: tuple[str, ...], positive: int, labels: np.ndarray
) -> Answers:
    """Of several labels a picture, only the column that is for `classes[1]` is read."""
    columns = chosen_columns(table, spec)
    # A row with no target, such as a line of totals, has no say in the scale of the scores.
    chosen = table[columns].where(pd.Series(labels < len(classes), table.index), "", axis=0)
    if names := labels_in_cells(table, spec):
        own = column_by_label(table, spec, columns, names := [*names, classes[1]])
        if classes[1] not in own and (own or len(columns) > 1 or holds_lists(chosen[columns[0]])):
            cause = f"None of {listing(columns)} is named for '{classes[1]}'."
            raise DetoxError(
                cause, "Change {positive}, or give {scores} a column with the label in its name."
            )
        cells = chosen[column := own.get(classes[1], columns[0])]
        if parts := _predicted_labels(cells, names):
            said = np.array([*classes, ""])[presence(cells, parts, classes[1])]
            cells = pd.Series(said, cells.index, cells.dtype, column)
        chosen = cells.to_frame()
    return Answers(table, chosen, spec, classes, positive, labels)


def read_chosen(
    table: pd.DataFrame, spec: Spec, classes: tuple[str, ...], positive: int, labels: np.ndarray
) -> Scores:
    """The scores that `spec` names, for each row whose `labels` is a place among the classes."""
    answers = _answers(table, spec, classes, positive, labels)
    if spec.target in spec.filters and answers.chosen[answers.column].nunique() <= _CHECKED_ROWS:
        # Leaving out the predictions of a class that a filter removed would flatter the model.
        merged = spec.merges.get(answers.column) or spec.merges.get(str(spec.target), {})
        new = {value_key(old): name for old, name in merged.items()}
        texts = [new.get(value_key(text), text) for text in answers.chosen[answers.column].unique()]
        every = set(shaping.portable_keys(shaping.shaped(table, str(spec.target), spec).names, None))
        given = set(shaping.portable_keys(texts, None)) - {MISSING}
        if given <= every and (gone := given - set(shaping.portable_keys(classes, None))):
            raise DetoxError(
                f"'{answers.column}' predicts {listing(sorted(gone))}, which the filter on '{spec.target}' "
                "removes.",
                "Add those classes to {filter}, or use {merge} instead of filtering.",
            )
    return settled(answers)


def find_scores(table: pd.DataFrame, spec: Spec) -> str | None:
    """What `spec.scores` must be, if the table has any. It asks where columns give different answers."""
    choices = _for_labels(table, spec) or [*_with_unlabelled(table, spec), *_for_classes(table, spec)]
    if len(choices) > 1:
        ask("scores-which", "Which columns hold the answers of the model to audit?", *choices)
    return choices[0].settings["scores"] if choices else None


def _for_labels(table: pd.DataFrame, spec: Spec) -> list[Choice]:
    """Columns such as `prob_Edema`, where that is one of several labels a picture, in cells or in columns."""
    target, in_cells = str(spec.target), labels_in_cells(table, spec)
    labels = in_cells or several_labels(table, spec)
    wanted = spec.positive if in_cells else None
    if not labels and target in table:
        # Only where the same kind of column is there for other columns too; `label_score` says nothing.
        labels, wanted = [name for name in table.columns if not says_scores(name) or name == target], target
    free = [
        name for name in table.columns if name not in (target, *spec.groups, *(() if in_cells else labels))
    ]
    found = []
    for family in families(free, labels):
        own = [
            family[name] for name in labels if name in family and value_key(wanted or name) == value_key(name)
        ]
        if own and _graded(table, family.values()) and len(family) > (wanted == target):
            found.append(own)
    # Scores come first, and the decisions that were made from them add nothing.
    found = [own for own in found if table[own[0]].nunique() > 3] or found
    return [Choice(listing(own, 3), {"scores": join_columns(own)}) for own in found]


def _with_unlabelled(table: pd.DataFrame, spec: Spec) -> list[Choice]:
    if not (more := unlabelled_in(table, spec)) or more.are_sure:
        return []
    every = join_columns([*more.own, *more.others.values()])
    label = f"With {listing(more.others)}, as classes that no row has"
    return [Choice(label, {"scores": every}, "leaving them out hides the model's mistakes of that kind")]


def _graded(table: pd.DataFrame, columns: Iterable[str]) -> bool:
    """Columns of 0 and 1 that are named only for the classes are the target again."""
    return any(says_scores(column) or table[column].nunique() > 3 for column in columns)


def _for_classes(table: pd.DataFrame, spec: Spec) -> list[Choice]:
    """One choice for each different set of answers, the fullest form of each."""
    target = shaped_target(table, spec)
    classes = tuple(target.names)
    positive = positive_class(classes, spec.positive, str(spec.target))
    # Rows from all over a long table, at an odd step, so that alternating rows are both met.
    step = len(table) // _CHECKED_ROWS | 1
    few, labels = table.iloc[::step], target.values.codes[::step].astype(np.int64)
    options, doubtful = _options(table, spec, classes, positive)
    if len(options) + len(doubtful) < 2 or not options:
        return [Choice(listing(columns, 3), {"scores": join_columns(columns)}) for columns in options]
    read = []
    for columns in options + doubtful:
        own = replace(spec, scores=join_columns(columns), model=None, outputs=None)
        own_class = (
            sole_class(columns[0], classes)
            if len(classes) > 2 and not spec.positive and len(columns) == 1
            else None
        )
        try:
            answers = _answers(few, own, classes, classes.index(own_class) if own_class else positive, labels)
            if len(answers.rows) and (columns in options or answers.scores.scale != "other"):
                read.append(answers)
        except DetoxError:
            if len(columns) > 1:  # Loading names the faulty cell, rather than reading a part of the set.
                return [Choice("", {"scores": own.scores})]
    if spec.outputs:
        read = [one for one in read if one.scores.matrix is not None] or read
    if spec.has_operating_point:
        read = [one for one in read if not one.scores.hard] or read
    read = [one for one in read if not one.is_confidence()] or read
    if len(classes) > 2 and not spec.positive:  # One score cannot stand for every class.
        read = [one for one in read if one.scores.margins is None] or read
    read.sort(key=lambda one: (one.scores.hard, one.scores.matrix is None))
    distinct: list[Answers] = []
    for one in read:
        distinct += [] if any(_agree(first, one) for first in distinct) else [one]
    choices = [
        Choice(listing(one.chosen.columns, 3), {"scores": one.spec.scores}, one.how_good())
        for one in distinct
    ]
    return [*_at_their_cut(distinct), *choices] or [Choice("", {"scores": join_columns(options[0])})]


def _options(
    table: pd.DataFrame, spec: Spec, classes: tuple[str, ...], positive: int
) -> tuple[list[list[str]], list[list[str]]]:
    """Sets with a column for every class and columns named as scores; then those that only may be scores."""
    free = [column for column in table.columns if column not in (spec.target, *spec.groups)]
    unmerged = shaping.unmerged(table, str(spec.target), spec).names if spec.target in spec.merges else []
    if unmerged and (more := unlabelled_in(table, spec)) and more.are_sure:
        unmerged = [*unmerged, *more.others]
    numbers = [[str(first + place) for place in range(len(classes))] for first in (0, 1)]
    sets: dict[frozenset[str], list[str]] = {}
    for names in (classes, unmerged, *numbers):
        for family in families(free, names):
            columns = [family[name] for name in names if name in family]
            if (
                len(columns) == len(names)
                and _graded(table, columns)
                and not any(own & {*columns} for own in sets)
            ):
                with contextlib.suppress(DetoxError):  # `score_1` and `score_2` may be two models'.
                    if names in numbers or all(map(str.isdecimal, names)):
                        _check_one_models(table, columns, classes, spec)
                    sets[frozenset(columns)] = columns
    singles = [name for name in free if says_scores(name) and not any(name in own for own in sets)]
    singles = [name for name in singles if not _is_of_another_label(name, table, spec)]
    singles.sort(key=lambda name: sole_class(name, classes) != classes[positive])
    sure = column_roles.score_columns(table)
    sets_and_singles = [*sets.values(), *([name] for name in singles if name in sure)]
    return sets_and_singles, [[name] for name in singles if name not in sure and _MAY_BE_SCORE.search(name)]


def _is_of_another_label(column: str, table: pd.DataFrame, spec: Spec) -> bool:
    """`prob_Edema` is not the score of `Mass`."""
    label = named_in(column, name_keys(name for name in table.columns if not says_scores(name)))[0]
    is_other = label is not None and words(label) not in (*_OF_ANY_TARGET, *words(str(spec.target)).split())
    return is_other and label not in target_columns(table, spec) and table[label].nunique() <= 4


def _check_one_models(table: pd.DataFrame, columns: list[str], classes: tuple[str, ...], spec: Spec) -> None:
    try:
        read_scores(table[columns].head(_CHECKED_ROWS), classes, 0, replace(spec, outputs=None))
    except DetoxError as error:
        if error.notice.code != "score-faulty":
            raise


def _agree(first: Answers, other: Answers) -> bool:
    """Whether `other` says nothing that `first`, which is at least as full, does not."""
    if not np.array_equal(first.rows, other.rows) or first.positive != other.positive:
        return False
    if first.scores.scale == "other" or other.scores.scale == "other":
        cut = other.scores.hard and _cut(first, other) is not None
        return cut or np.array_equal(first.margins, other.margins)
    if first.scores.margins is None and other.scores.margins is None:
        said, told = first.logits.argmax(axis=1), other.logits.argmax(axis=1)
        if other.scores.hard and not first.scores.named:  # Its order is yet to be settled.
            return bool((best_order(confusion(told, said, len(first.classes)))[told] == said).mean() >= 0.99)
        chances = softmax(first.logits, axis=1)
        if not other.scores.hard:
            return np.allclose(chances, softmax(other.logits, axis=1), atol=_ROUNDING)
        return bool((chances.max(axis=1) - chances[np.arange(len(told)), told] <= _ROUNDING).all())
    chances, others = expit(first.margins), expit(other.margins)
    if other.scores.hard:
        return bool((((chances > 0.5) == (others > 0.5)) | (abs(chances - 0.5) <= _ROUNDING / 2)).all())
    same_units = first.scores.scale == other.scores.scale or first.spec.threshold is None
    return same_units and np.allclose(chances, others, atol=_ROUNDING)


def _cut(scores: Answers, predictions: Answers) -> float | None:
    """The threshold at which the scores give the predictions, if there is one."""
    said = predictions.margins > 0
    if not np.array_equal(scores.rows, predictions.rows) or said.all() or not said.any():
        return None
    own = expit(scores.margins) if scores.scores.scale == "probability" else scores.margins
    low, high = own[~said].max(), own[said].min()
    return next((cut for n in range(1, 13) if low < (cut := round(float(low + high) / 2, n)) < high), None)


def _at_their_cut(distinct: Sequence[Answers]) -> list[Choice]:
    return [
        Choice(
            f"'{one.column}' above {cut:g}, which gives '{hard.column}'",
            {"scores": one.spec.scores, "threshold": cut},
            hard.how_good(),
        )
        for one in distinct
        for hard in distinct
        if one.scores.is_graded and hard.scores.hard and len(one.classes) == 2
        if not one.scores.is_reversed and (cut := _cut(one, hard)) is not None
    ]

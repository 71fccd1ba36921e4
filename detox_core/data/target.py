"""The target as classes: from one column, from one-hot columns, or as one of several labels a picture."""

import itertools
import os
import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from detox_core.base.questions import Pending, ask
from detox_core.base.text import counted, listing
from detox_core.data import shaping
from detox_core.data.columns.categories import MISSING, Cleaned, as_target, positive_class, value_key
from detox_core.data.columns.label_cells import NO_LABEL, from_flags, label_names, presence, split_cells
from detox_core.data.columns.names import split_columns
from detox_core.data.columns.unknowns import ask_of_doubtful
from detox_core.data.columns.unlabelled_classes import Unlabelled, unlabelled_classes
from detox_core.errors import Choice, DetoxError, Notice
from detox_core.spec import Spec

_OFTEN_BLANK, _OFTEN_UNLABELLED = 0.2, 0.05
_ONE, _ZERO = {"1", "true", "yes"}, {"0", "false", "no"}


def target_columns(table: pd.DataFrame, spec: Spec) -> list[str]:
    return split_columns(str(spec.target), list(table.columns), "the target")


def label_cells(table: pd.DataFrame, spec: Spec) -> tuple[pd.Series, dict[str, list[str]]]:
    """The target's cells, and the labels in each if some hold several and none such is the positive class."""
    if (column := str(spec.target)) not in table:
        return pd.Series(), {}
    cells, how = from_flags(table[column]), spec.reading(column)
    if column in (*spec.merges, *spec.filters, *(spec.unknown or ())):
        cells = pd.Series(shaping.filtered(shaping.shaped(table, column, spec), column, spec).values).astype(
            str
        )
    parts = {} if how == "classes" else split_cells(cells.unique().tolist(), on_a_hint=how == "labels")
    whole = (value_key(text) for text, labels in parts.items() if len(labels) > 1)
    return cells, {} if spec.positive and value_key(spec.positive) in whole else parts


def labels_in_cells(table: pd.DataFrame, spec: Spec) -> list[str]:
    return label_names(label_cells(table, spec)[1])


def several_labels(table: pd.DataFrame, spec: Spec) -> list[str]:
    """The columns of a target that lists several, or the labels in its cells if none is the positive one."""
    if spec.target not in table:
        return [] if _one_hot(table, spec) else target_columns(table, spec)
    return [] if spec.positive else labels_in_cells(table, spec)


def _one_hot(table: pd.DataFrame, spec: Spec) -> Cleaned | None:
    """Listed columns as classes, in their order, if each row that fills them in has exactly one 1."""
    cut = spec.threshold is not None or spec.sensitivity is not None
    if (spec.thresholds or cut) and not spec.positive:  # Each label is then decided by itself.
        return None
    columns, flags = target_columns(table, spec), []
    for column in columns:
        values = shaping.shaped(table, column, spec).values
        keys = [value_key(name) for name in values.categories]
        if not set(keys) <= {*_ONE, *_ZERO, MISSING}:
            return None
        flags.append(
            np.array([np.nan if key == MISSING else key in _ONE for key in keys], float)[values.codes]
        )
    ones = np.column_stack(flags)
    known = ~np.isnan(ones).any(axis=1)
    if not known.any() or (ones[known].sum(axis=1) != 1).any():
        return None
    # `label_cat` is the class `cat`.
    prefix = re.sub(r"[^\W_]*$", "", os.path.commonprefix(columns))  # noqa: RUF071
    names = [column.removeprefix(prefix) or column for column in columns]
    if spec.positive in columns:
        names = columns
    codes = np.where(known, ones.argmax(axis=1), len(names))
    text = (
        f"Each row has a 1 in exactly one of {listing(columns, 4)}, so those are the classes of one target."
    )
    return Cleaned(
        pd.Categorical.from_codes(codes, pd.Index([*names, MISSING]), True), [Notice("one-hot", text)]
    )


def shaped_target(table: pd.DataFrame, spec: Spec) -> Cleaned:
    """The classes that are left after merging and filtering. Rows of any other are MISSING.

    Where a picture has several labels, the classes are the positive label (or the first) and its absence.
    """
    if (column := str(spec.target)) not in table:
        first = replace(spec, target=target_columns(table, spec)[0])
        return _one_hot(table, spec) or shaped_target(table, first)
    cells, parts = label_cells(table, spec)
    if parts:
        return _one_label(cells, parts, spec)
    target = _one_class(table, column, spec)
    if not (more := unlabelled_in(table, spec, target)) or not more.are_sure:
        return target
    text = f"The model also scores {listing(more.others)}, which no row has. Such an answer counts as wrong."
    added = [name for name in more.others if name not in target.names]
    values = target.values.set_categories([*target.names, *added, MISSING])
    return replace(
        target, values=values, notes=[*target.notes, Notice("classes-unlabelled", text, added=added)]
    )


def unlabelled_in(table: pd.DataFrame, spec: Spec, target: Cleaned | None = None) -> Unlabelled | None:
    """Columns of scores are named for the classes as the table writes them, before any merge."""
    if (column := str(spec.target)) not in table or (not target and labels_in_cells(table, spec)):
        return None
    if spec.merges.get(column):
        target = shaping.unmerged(table, column, spec)
    return unlabelled_classes(table, spec, (target or _one_class(table, column, spec)).names)


def _one_class(table: pd.DataFrame, column: str, spec: Spec) -> Cleaned:
    cleaned, codes = shaping.shaped(table, column, spec), spec.reading(column) == "classes"
    kept = shaping.filtered(cleaned, column, spec)
    if not spec.merges.get(column):
        return as_target(kept, column, codes=codes)
    before = shaping.unmerged(table, column, spec)
    pairs = set(zip(before.values.codes.tolist(), cleaned.values.codes.tolist(), strict=True))
    was = {before.values.categories[old]: cleaned.values.categories[new] for old, new in pairs}
    renamed = [was[name] for name in before.names if was[name] != MISSING]
    if sorted(renamed) == sorted(cleaned.names) and len(renamed) > 1:
        # A mere renaming must not reorder the classes, which would swap a checkpoint's outputs.
        order = [was[name] for name in as_target(before, column, codes=True).names if was[name] != MISSING]
        return as_target(kept, column, order, codes=codes)
    merged = as_target(replace(kept, edges=None, mixed_case=False), column, codes=codes)
    return replace(merged, edges=before.edges)


def _one_label(cells: pd.Series, parts: Mapping[str, list[str]], spec: Spec) -> Cleaned:
    names = list(dict.fromkeys([*label_names(parts), *itertools.chain(*parts.values())]))
    label = names[positive_class(names, spec.positive or names[0], str(spec.target))]
    values = pd.Categorical.from_codes(
        presence(cells, parts, label), pd.Index([f"not {label}", label, MISSING]), True
    )
    text = f"'{spec.target}' gives a picture several labels, so the target is '{label}' or its absence."
    return Cleaned(values, [Notice("one-label", text)])


def ask_of_target(table: pd.DataFrame, spec: Spec) -> None:
    """Ask whatever the target's cells leave open. A filter on a column names the classes that are meant."""
    column, pending = str(spec.target), Pending()
    with pending.step():
        _ask_of_uncertain(table, spec)
    if column in table and column not in spec.filters:
        cells, parts = label_cells(table, spec)
        if spec.reading(column) == "labels" and not parts:
            raise DetoxError(f"In '{column}', no cell holds several labels.", "Remove it from {read_as}.")
        with pending.step():
            (_ask_of_blanks if parts else _ask_of_separators)(cells, spec)
        with pending.step():
            if not parts and column not in (spec.unknown or ()):
                cleaned, named = shaping.shaped(table, column, spec), shaping.named_values(column, spec)
                ask_of_doubtful(table[column], cleaned, keep=named, target=True)
    pending.ask()


def _ask_of_separators(cells: pd.Series, spec: Spec) -> None:
    column = str(spec.target)
    parts = {} if spec.reading(column) else split_cells(cells.unique().tolist(), on_a_hint=True)
    several = [text for text, labels in parts.items() if len(labels) > 1]
    positive = value_key(spec.positive or "")
    if not several or positive in map(value_key, several):
        return
    labels = label_names(parts)
    choices = [Choice("Several labels", {"read_as": {column: "labels"}}, listing(labels, 6))]
    if not positive or positive in map(value_key, parts):
        choices.append(Choice("One class", {"read_as": {column: "classes"}}, listing(parts, 6)))
    ask("one-label-or-several", f"In '{column}', is '{several[0]}' one class, or several labels?", *choices)


def _ask_of_blanks(cells: pd.Series, spec: Spec) -> None:
    """Where no cell says that a picture has no label, an empty one may."""
    column, blank = str(spec.target), cells.isin(["", MISSING])
    has_word = any(value_key(text) in (*NO_LABEL, "[]") for text in cells.unique())
    if blank.mean() <= _OFTEN_UNLABELLED * has_word or _speaks_of(column, spec, MISSING):
        return
    rows = counted(int(blank.sum()), "row")
    ask(
        "target-uncertain",
        f"'{column}' is empty on {rows}: do those pictures have no label, or are their labels not known?",
        Choice("They have no label", {"merges": {column: {MISSING: "none"}}}),
        Choice("Not known", {"merges": {column: {MISSING: MISSING}}}, f"{rows} left out"),
    )


def _speaks_of(column: str, spec: Spec, value: str) -> bool:
    return value in shaping.portable_keys(shaping.named_values(column, spec), None)


def _ask_of_uncertain(table: pd.DataFrame, spec: Spec) -> None:
    """Where 1 and 0 come with -1 or many blanks, as in CheXpert. One answer serves every listed column."""
    doubts, present = dict[str, list[str]](), dict[str, set[str]]()
    for column in target_columns(table, spec):
        if column in spec.filters:
            continue
        cleaned = shaping.shaped(table, column, replace(spec, target=column))
        present[column] = keys = set(map(value_key, cleaned.names))
        if "1" not in keys or not keys <= {"1", "0", "-1"}:
            continue
        often_blank = (table[column] == "").mean() > _OFTEN_BLANK
        uncertain = "-1" in keys and ("0" in keys or often_blank) and column not in (spec.unknown or ())
        open_values = ["-1"] * uncertain + [MISSING] * bool(often_blank)
        if own := [value for value in open_values if not _speaks_of(column, spec, value)]:
            doubts[column] = own
    if not doubts:
        return
    said = {"-1": "-1", MISSING: "a blank"}
    meanings = {"0": "means no", "1": "means yes", MISSING: "is left out"}
    values = [value for value in said if any(value in own for own in doubts.values())]
    choices = []
    for reading in itertools.product(*(meanings if value == "-1" else ("0", MISSING) for value in values)):
        new = dict(zip(values, reading, strict=True))
        merges = {column: {value: new[value] for value in own} for column, own in doubts.items()}
        left = ({*present[column], *own.values()} - {*own, "1", MISSING} for column, own in merges.items())
        if any(left):  # Otherwise there would be no negatives.
            label = ", and ".join(f"{said[value]} {meanings[new[value]]}" for value in values)
            choices.append(Choice(label.capitalize(), {"merges": merges}))
    if values == ["-1"] and spec.target in table:
        choices.append(Choice("-1 is a third class", {"merges": {spec.target: {"-1": "-1"}}}))
    text = f"In the target {listing(doubts, 4)}, what does {' or '.join(map(said.__getitem__, values))} mean?"
    ask("target-uncertain", text, *choices)

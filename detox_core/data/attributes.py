"""The columns by which a data set can be sliced."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from detox_core.base.questions import Pending, ask
from detox_core.base.text import counted, listing
from detox_core.data import column_roles, limits, shaping
from detox_core.data.columns.categories import MISSING, without_unused
from detox_core.data.columns.names import chosen_columns, split_names
from detox_core.data.columns.unknowns import ask_of_doubtful
from detox_core.data.intake import Notes
from detox_core.errors import Choice, DetoxError, Notice
from detox_core.metrics.counts import check_counts
from detox_core.spec import Spec


class Attributes(NamedTuple):
    values: pd.DataFrame  # ordered categories
    bins: dict[str, tuple[float, ...]]
    notes: list[Notice]


def ask_of_groups(table: pd.DataFrame, spec: Spec) -> None:
    """Ask whatever the group columns leave open."""
    pending = Pending()
    for column in (*spec.groups, *(name for name in spec.adjust_for or () if name in table)):
        cleaned = shaping.unmerged(table, column, spec)
        named = shaping.named_values(column, spec)
        with pending.step():
            if column in spec.groups and column not in (*(spec.unknown or ()), *spec.filters):
                ask_of_doubtful(table[column], cleaned, keep=named, target=False)
        with pending.step():
            if cleaned.may_be_codes and not named:  # A merge or a filter names the bins.
                each = f"{table[column].nunique():,} groups"
                ask(
                    "amounts-or-codes",
                    f"Are the numbers in '{column}' amounts or codes?",
                    Choice("Codes, each a group", {"read_as": {column: "codes"}}, each),
                    Choice("Amounts, in bins", {"read_as": {column: "amounts"}}, ", ".join(cleaned.names)),
                )
    pending.ask()


def check_sizes(values: pd.DataFrame, spec: Spec, classes: int) -> None:
    """Refuse a task whose class scores or counts would not fit in memory, before any are made."""
    if len(values) * classes > limits.MAX_CLASS_SCORES:
        raise DetoxError(
            f"With {classes:,} classes the limit is {limits.MAX_CLASS_SCORES // classes:,} rows, and there "
            f"are {len(values):,}: each has a score for every class.",
            "Keep fewer rows with {sample} or {filter}, or join classes with {merge}.",
        )
    check_counts(math.prod(len(values[column].cat.categories) for column in spec.groups), classes)


def read_attributes(table: pd.DataFrame, spec: Spec, kept: np.ndarray) -> Attributes:
    other_uses = {
        spec.target,
        *split_names(spec.target or ""),
        spec.image_column,
        spec.split_column,
        spec.identity_column,
    }
    other_uses.update(
        chosen_columns(table, spec), column_roles.score_columns(table), column_roles.id_columns(table)
    )
    columns, bins, notes = {}, {}, Notes()
    for column in table.columns:
        chosen = column in (*spec.groups, *spec.strata, *(spec.adjust_for or ()))
        shaped = column in (*spec.merges, *spec.filters, *(spec.unknown or ()), *(spec.read_as or ()))
        if column in other_uses and not chosen:
            continue
        try:
            cleaned = shaping.shaped(table, column, spec)
        except DetoxError:
            if chosen or shaped or column in spec.bins:
                raise
            continue
        values = without_unused(cleaned.values[kept])
        if not chosen and not _slices(values):
            continue
        columns[column] = values
        if chosen or shaped:
            notes += cleaned.notes
        # Edges that reach the set-up count as the user's answer.
        if cleaned.edges and (chosen or shaped or not cleaned.may_be_codes):
            bins[column] = cleaned.edges
        if chosen and column not in (spec.adjust_for or ()) and MISSING in values.categories:
            if len(values.categories) == 1:
                raise DetoxError(f"The group column '{column}' is empty.", "Fill it in, or change {groups}.")
            rows = counted(int((values == MISSING).sum()), "row")
            notes.add("group-unknown", f"'{column}' is unknown on {rows}, shown as the group {MISSING}.")
    groups = math.prod(len(columns[column].categories) for column in spec.groups)
    if groups > limits.MAX_COMBINATIONS:
        raise DetoxError(
            f"The columns {listing(spec.groups)} make {groups:,} groups; the limit is "
            f"{limits.MAX_COMBINATIONS:,}.",
            "Choose fewer {groups}, or wider {bins}.",
        )
    return Attributes(pd.DataFrame(columns, pd.RangeIndex(len(kept))), bins, notes)


def _slices(values: pd.Categorical) -> bool:
    """A column with a new value on nearly every row is free text."""
    return 2 <= len(values.categories) <= max(20, len(values) // 2)

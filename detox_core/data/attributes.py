"""The columns by which a data set can be sliced."""

import contextlib
import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from detox_core.base.text import counted, listing
from detox_core.data import column_roles, limits
from detox_core.data.columns.categories import MISSING, clean, without_unused
from detox_core.data.intake import Notes
from detox_core.data.scores.selection import score_columns
from detox_core.data.shaping import shaped
from detox_core.errors import DetoxError, Notice
from detox_core.metrics.counts import check_counts
from detox_core.spec import Spec


class Attributes(NamedTuple):
    values: pd.DataFrame  # ordered categories
    bins: dict[str, tuple[float, ...]]
    notes: list[Notice]
    # For the digest, where it differs from `values`: with the columns that are not in use read literally.
    # So a better reading of those does not make a saved study say that its data changed.
    literal: pd.DataFrame | None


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
    other_uses = {spec.target, spec.image_column, spec.split_column, spec.identity_column}
    other_uses.update(
        score_columns(table, spec), column_roles.score_columns(table), column_roles.id_columns(table)
    )
    columns, bins, notes = {}, {}, Notes()
    literal, differs = dict[str, pd.Categorical](), False
    for column in table.columns:
        chosen = column in spec.groups or column in spec.strata
        if column in other_uses and not chosen:
            continue
        try:
            cleaned = shaped(table, column, spec)
        except DetoxError:
            if chosen or column in spec.bins or column in spec.merges:
                raise
            continue
        values = without_unused(cleaned.values[kept])
        number = len(values.categories)
        in_use = chosen or column in spec.merges or column in spec.filters
        if cleaned.interpreted and not in_use:
            differs = True
            with contextlib.suppress(DetoxError):
                written = clean(table[column], edges=spec.bins.get(column), literal=True).values[kept]
                literal |= {column: found} if _slices(found := without_unused(written)) else {}
        elif chosen or _slices(values):
            literal[column] = values
        if not chosen and not _slices(values):
            continue
        columns[column] = values
        if in_use:
            notes += cleaned.notes
        if cleaned.edges:
            bins[column] = cleaned.edges
        if chosen and MISSING in values.categories:
            if number == 1:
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
    rows_kept = pd.RangeIndex(len(kept))
    hashed = pd.DataFrame(literal, rows_kept) if differs else None
    return Attributes(pd.DataFrame(columns, rows_kept), bins, notes, hashed)


def _slices(values: pd.Categorical) -> bool:
    """A column with a new value on nearly every row is free text."""
    return 2 <= len(values.categories) <= max(20, len(values) // 2)

"""The columns by which a data set can be sliced."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from detox_core.base.errors import DetoxError
from detox_core.base.notices import Notice
from detox_core.base.text import counted, listing
from detox_core.data import guesses, limits
from detox_core.data.categories import MISSING, without_unused
from detox_core.data.intake import Notes
from detox_core.data.score_choice import score_columns
from detox_core.data.shaping import shaped
from detox_core.data.spec import Spec


class Attributes(NamedTuple):
    values: pd.DataFrame  # ordered categories
    bins: dict[str, tuple[float, ...]]
    notes: list[Notice]


def read_attributes(table: pd.DataFrame, spec: Spec, kept: np.ndarray) -> Attributes:
    other_uses = {spec.target, spec.image_column, spec.split_column, spec.identity_column}
    other_uses.update(score_columns(table, spec), guesses.score_columns(table), guesses.id_columns(table))
    columns, bins, notes = {}, {}, Notes()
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
        # A column with a new value on nearly every row is free text.
        if not chosen and (number < 2 or number > max(20, len(kept) // 2)):
            continue
        columns[column] = values
        if chosen or column in spec.merges or column in spec.filters:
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
    return Attributes(pd.DataFrame(columns, pd.RangeIndex(len(kept))), bins, notes)

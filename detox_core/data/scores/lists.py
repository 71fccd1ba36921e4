"""Scores as a script prints them: `[0.1, 0.9]`, `[0.1 0.9]`, `0.1|0.9` or `tensor(0.9)`."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from detox_core.base.text import listing
from detox_core.data.columns.numbers import parse_numbers
from detox_core.data.scores.one_column import Scores
from detox_core.data.scores.per_class import adds_up, read_class_scores
from detox_core.errors import Caution, DetoxError

# What NumPy and torch print around the numbers.
_WRAPPING = r"(np\.\w+|tensor|array)\(|(dtype|device|grad_fn|requires_grad)=[^,)]*|[][(){}]"
_BETWEEN = r"[\s,;|]+"
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
_LOOKED_AT = 50


def holds_lists(cells: pd.Series) -> bool:
    """Numbers in brackets, or between bars. Whole numbers alone are labels, or the ends of a range."""
    texts = cells[cells != ""].head(_LOOKED_AT).tolist()
    listed = [
        re.split(_BETWEEN, re.sub(_WRAPPING, " ", text).strip(" ,"))
        for text in texts
        if re.search(r"[\[({|]", text)
    ]
    numeric = [parts for parts in listed if all(re.fullmatch(_NUMBER, part) for part in parts)]
    return 2 * len(numeric) > len(texts) and any("." in part for parts in numeric for part in parts)


def list_items(cells: pd.Series) -> pd.DataFrame:
    """A column for each place in the lists. A single one keeps the name of `cells`."""
    bare = cells.str.replace(_WRAPPING, " ", regex=True).str.strip(" ,\n")
    items = bare.str.split(_BETWEEN, regex=True)
    sizes = items.str.len()[~bare.str.lower().isin(["", "na", "nan", "none", "null"])]
    if sizes.nunique() > 1:
        row = sizes.index[int(np.argmax(sizes != sizes.iloc[0]))]
        raise DetoxError(
            f"The lists in '{cells.name}' differ in length, first in row {row}.",
            "Give each a score for every class, or choose another column as {scores}.",
        )
    table = pd.DataFrame(items.tolist(), cells.index).fillna("").astype(cells.dtype)
    names = [cells.name] if table.shape[1] == 1 else [f"{cells.name}[{place}]" for place in table.columns]
    return table.set_axis(names, axis=1)


def read_list_scores(
    items: pd.DataFrame, column: str, classes: tuple[str, ...], merges: Mapping[str, str]
) -> Scores:
    """Lists say nothing of their classes, so they are taken in the order of those."""
    numbers = np.column_stack([parse_numbers(items[name], column) for name in items])
    known = numbers[~np.isnan(numbers).any(axis=1)]
    one_models = len(known) and (adds_up(known) or known.min() < 0 or "logit" in column.lower())
    if items.shape[1] != len(classes) or not one_models or len(set(merges.values())) < len(merges):
        raise DetoxError(
            f"'{column}' holds lists of {items.shape[1]:,} numbers, which are not one model's probabilities "
            f"or logits for {listing(classes)}.",
            "Give {scores} a column for each class with the class in its name, or the positive one's alone.",
        )
    scores = read_class_scores(items, classes, {}, places=np.arange(len(classes)))
    text = f"The lists in '{column}' were read as scores of {listing(classes, 6)}, in that order."
    remedy = "If that is wrong, give each class a column, with the class in its name."
    return replace(scores, notes=[*scores.notes, Caution("scores-in-lists", text, remedy)])

"""Noticing that the rows left out fall on one group, which an audit of the rest would hide."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from detox_core.base.text import counted
from detox_core.data.columns.categories import MISSING
from detox_core.errors import Notice

_FAR_MORE = 0.1  # in the share of a group's rows
_CHANCE = 0.01
_MOST_NAMED = 6


def uneven_losses(groups: pd.DataFrame, reasons: np.ndarray, where: str = "") -> list[Notice]:
    """A caution on the groups that lost every row, or far more than the rest. A kept row's reason is None."""
    lost = pd.Series(pd.notna(reasons), groups.index)
    if not lost.any():
        return []
    columns = list(groups.columns)
    found = [entry for column in columns for entry in _worst(groups, [column], lost)]
    if not found and len(columns) > 1:
        found = _worst(groups, columns, lost)
    if not found:
        return []
    sentences = []
    for name, rows in found[:_MOST_NAMED]:
        gone, others = int(lost[rows].sum()), lost[~rows]
        cause = pd.Series(reasons[rows]).mode()[0]
        if gone == rows.sum():
            loss = f"has vanished{where}, with its {counted(gone, 'row')}"
        else:
            loss = f"lost {gone:,} of its {rows.sum():,} rows{where}, against {others.mean():.0%} elsewhere"
        sentences.append(f"The group {name} {loss}, mostly because {cause}.")
    if len(found) > _MOST_NAMED:
        sentences.append(f"The same goes for {counted(len(found) - _MOST_NAMED, 'more group')}.")
    return [Notice("group-lost", " ".join(sentences), "The figures say nothing of those rows: mend them.")]


def _worst(groups: pd.DataFrame, columns: Sequence[str], lost: pd.Series) -> list[tuple[str, np.ndarray]]:
    """The name and the rows of each such group, the greatest loss first."""
    from scipy.stats import hypergeom

    codes = groups.groupby(list(columns), observed=True).ngroup().to_numpy()
    size, gone = np.bincount(codes), np.bincount(codes[lost], minlength=codes.max() + 1)
    elsewhere = (lost.sum() - gone) / np.maximum(len(lost) - size, 1)
    beyond_chance = hypergeom.sf(gone - 1, len(lost), lost.sum(), size) < _CHANCE / len(size)
    uneven = beyond_chance & (gone / size - elsewhere >= _FAR_MORE)
    # Tiny intersections vanish by chance.
    vanished = (gone == size) & (size >= (1 if len(columns) == 1 else 5))
    found = []
    for code in sorted(np.flatnonzero(uneven | vanished), key=lambda code: -gone[code]):
        values = groups[list(columns)].iloc[int(np.argmax(rows := codes == code))]
        if uneven[code] or MISSING not in set(values):
            found.append((" and ".join(f"{column} '{value}'" for column, value in values.items()), rows))
    return found

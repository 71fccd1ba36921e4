"""Rows that must stay in one split: the same file, the same bytes or the same person."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from detox_core.base.text import counted, listing
from detox_core.data.intake import Notes
from detox_core.errors import Caution, Notice


def find_units(
    names: np.ndarray, *, files: pd.Series | None, digests: Sequence[str] | None, identities: pd.Series | None
) -> tuple[np.ndarray | None, list[Notice]]:
    """(N,) numbers that are equal for rows tied together (None if no rows are), and notes."""
    ties, notes = [], Notes()
    same_file = np.arange(len(names))
    if files is not None:
        same_file = _first_equal(files.str.replace("\\", "/", regex=False).str.removeprefix("./"))
        if len(repeats := _repeats(same_file)):
            ties.append(same_file)
            notes.add(
                "file-repeated",
                f"The file of an earlier row is named again on {counted(len(repeats), 'row')}: "
                f"{listing(names[repeats], 3)}. All were kept.",
            )
    if digests is not None:
        same_bytes = _first_equal(pd.Series(digests))
        if len(copies := np.flatnonzero(same_bytes != same_file)):
            ties.append(same_bytes)
            notes.add(
                "picture-copied",
                f"A copy of an earlier picture appears under another name on "
                f"{counted(len(copies), 'row')}: for example, '{names[copies[0]]}' is "
                f"'{names[same_bytes[copies[0]]]}'. All were kept.",
            )
    if identities is not None:
        same_person = _first_equal(identities.str.lower())
        if len(repeats := _repeats(same_person)):
            ties.append(same_person)
            notes.add(
                "identity-repeated",
                f"The identity ('{identities.name}') of an earlier row returns on "
                f"{counted(len(repeats), 'row')}. Splits that Detox makes keep each identity together.",
            )
    return (_connect(ties) if ties else None), notes


def crossing_note(units: np.ndarray | None, given: np.ndarray, names: np.ndarray) -> list[Notice]:
    """A warning if tied rows lie in several of the table's own splits, coded by `given`."""
    if units is None:
        return []
    _, first, unit = np.unique(units, return_index=True, return_inverse=True)
    rows = np.flatnonzero(np.isin(unit, unit[given != given[first][unit]]))
    if not len(rows):
        return []
    return [
        Caution(
            "splits-overlap",
            f"The same picture or identity lies in more than one of the table's own splits "
            f"({counted(len(rows), 'row')}: {listing(names[rows], 4)}). That can flatter the test results.",
        )
    ]


def _first_equal(cells: pd.Series) -> np.ndarray:
    """For each row, the first row with the same text. An empty cell equals no other."""
    codes, _ = pd.factorize(cells)
    first = np.unique(codes, return_index=True)[1][codes]
    return np.where((cells == "").to_numpy(bool), np.arange(len(cells)), first)


def _repeats(first: np.ndarray) -> np.ndarray:
    return np.flatnonzero(first != np.arange(len(first)))


def _connect(ties: list[np.ndarray]) -> np.ndarray:
    if len(ties) == 1:
        return ties[0]
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    size = len(ties[0])
    ends = np.tile(np.arange(size), len(ties)), np.concatenate(ties)
    return connected_components(coo_array((np.ones(len(ends[0])), ends), (size, size)), directed=False)[1]

"""Rows that must stay in one split: the same file, the same bytes or the same person."""

import re

import numpy as np
import pandas as pd

from detox_core.base.questions import ask
from detox_core.base.text import counted, listing, words
from detox_core.data.intake import CHOSEN, Ledger, Notes
from detox_core.errors import Choice, DetoxError, Notice
from detox_core.spec import Spec

_MOST_LOOKED_AT = 200
_NUMBER, _LIST = r"\d+(?:\.\d+)?", r"\d[\])\"]*(?:[,;|]| +\d)"
_CORNER = re.compile(
    r"\b(c?[xywh] ?(\d|min|max|cent(er|re))?|left|top|right|bottom|width|height|b?box ?\d?)\b"
)


def find_units(
    names: np.ndarray, *, files: pd.Series | None, digests: np.ndarray | None, identities: pd.Series | None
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


def refuse_parts(table: pd.DataFrame, files: pd.Series) -> None:
    """Refuse rows that stand for parts of a picture, since a model gives the whole picture one answer."""
    shared = (files.duplicated(keep=False) & (files != "")).to_numpy(bool)
    some = table[shared & files.isin(files[shared].unique()[:_MOST_LOOKED_AT]).to_numpy(bool)]
    varying = some.loc[:, (some.groupby(some[files.name].to_numpy()).nunique() > 1).any()]
    # A box is four numbers, in one cell or in four columns.
    counts = {name: int(cells.str.count(_NUMBER).max()) for name, cells in varying.items()}
    in_cells = [name for name, n in counts.items() if n >= 4 and varying[name].str.contains(_LIST).any()]
    apart = [name for name in varying if _CORNER.search(words(name)) and counts[name]]
    if boxes := in_cells or (apart if len(apart) >= 4 else []):
        raise DetoxError(
            f"'{some[files.name].iloc[0]}' is on several rows, which differ in {listing(boxes, 4)}. So the "
            "rows are parts of a picture, but the model would give each the answer for the whole.",
            "Save each part as a file of its own and name those files, or audit a column of {scores}.",
            code="picture-parts",
        )


def settle_overlap(
    ledger: Ledger, table: pd.DataFrame, spec: Spec, test: np.ndarray, tied: np.ndarray
) -> None:
    """Ask about the `test` rows that are `tied` to rows which teach. Both are masks over the table."""
    if not (size := int((rows := test & tied).sum())):
        return
    text = (
        f"Of {counted(int(test.sum()), 'test row')}, {size:,} share a picture or an identity with rows that "
        f"teach the model or its corrections: {listing(ledger.names[rows], 4)}."
    )
    others = int((test & ~tied).sum())
    if spec.overlap == "keep":
        remedy = "To leave them out, set {overlap} to drop."
        ledger.notes.append(Notice("splits-overlap", f"{text} They flatter the test results.", remedy))
    elif spec.overlap is None:
        drop = Choice("Leave them out", {"overlap": "drop"}, f"{counted(others, 'test row')} left")
        keep = Choice("Keep them", {"overlap": "keep"}, "the figures may flatter, and no check can pass")
        choices = [drop, keep] if others else [keep, *_if_numbered_afresh(table, spec, test)]
        ask("splits-overlap", f"{text} Should they count?", *choices)
    elif others:
        ledger.exclude(rows, "it is a test row whose picture or identity is in another split too", CHOSEN)
    else:
        remedy = "Give new pictures. If {identity_column} or {image_column} ties unrelated rows, empty it."
        raise DetoxError(f"{text} Without them, no test row is left.", remedy)


def _if_numbered_afresh(table: pd.DataFrame, spec: Spec, test: np.ndarray) -> list[Choice]:
    """Where no picture is read, names alone tie the rows, and each split may count from the start."""
    ties = {name: getattr(spec, name) for name in ("image_column", "identity_column")}
    shared = {
        name: column
        for name, column in ties.items()
        if column and spec.scores and {*table[column][test]} & {*table[column][~test]} - {""}
    }
    label = f"They are others: each split counts {listing(shared.values())} afresh"
    return [Choice(label, dict.fromkeys(shared, ""))] if shared else []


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

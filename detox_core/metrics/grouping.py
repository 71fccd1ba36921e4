"""Assign each row to one intersection of the chosen attributes."""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import entr

from detox_core.base.class_names import spoken
from detox_core.errors import DetoxError

MISSING = "(missing)"
MAX_GROUPS = 2000
# Share of the label's entropy that the groups explain. A 95% skew gives 0.71 and a 98% skew 0.86.
DETERMINED = 0.9
_RANGE = re.compile(r"([a-z ]+ )?[<>≤≥=\s]*-?\d[\d\s.,+–-]*( (to|or|and) [\w .]+)?", re.IGNORECASE)
_BARE_WORDS = {"yes", "no", "true", "false", "y", "n", "none", "other", "unknown", "low", "medium", "high"}


@dataclass(frozen=True, eq=False)
class Grouping:
    """`codes` (rows,) indexes `keys`; `counted` (groups,) marks the groups that enter gaps and cell means."""

    columns: tuple[str, ...]
    keys: tuple[tuple[str, ...], ...]
    codes: np.ndarray
    counted: np.ndarray

    @cached_property
    def spoken_keys(self) -> list[tuple[str, ...]]:
        """With a yes and a no as a person would say them: "no necktie", where a table has -1."""
        names = []
        for column, cells in zip(self.columns, zip(*self.keys, strict=True), strict=False):
            own = tuple(value for value in dict.fromkeys(cells) if value != MISSING)
            names.append(dict(zip(own, spoken(own, column), strict=True)))
        return [
            tuple(own.get(value, value) for own, value in zip(names, key, strict=True)) for key in self.keys
        ]

    @cached_property
    def labels(self) -> list[str]:
        """A readable, unique name for each group."""
        values = [{key[i] for key in self.spoken_keys} - {MISSING} for i in range(len(self.columns))]
        needs_name = [
            all(map(_is_bare, own)) or any(own & other for other in values if other is not own)
            for own in values
        ]
        labels: dict[str, None] = {}
        for key in self.spoken_keys:
            label = plain = " · ".join(
                f"{column}: {value}" if named or value == MISSING else value
                for column, value, named in zip(self.columns, key, needs_name, strict=True)
            )
            copy = 1
            while label in labels:  # values may themselves contain the separator
                copy += 1
                label = f"{plain} ({copy})"
            labels[label] = None
        return list(labels)

    @cached_property
    def values(self) -> np.ndarray:
        """Each group's value of each attribute, as a number in the values' own order: (columns, groups)."""
        found = np.zeros((len(self.columns), len(self.keys)), dtype=np.int64)
        for place, cells in enumerate(zip(*self.keys, strict=True)):
            found[place] = pd.factorize(np.array(cells, dtype=object))[0]
        return found

    @cached_property
    def ordered(self) -> tuple[bool, ...]:
        """Which attributes are numbers or ranges, so that neighbouring values are likely to be alike."""
        named = [{key[place] for key in self.keys} - {MISSING} for place in range(len(self.columns))]
        return tuple(all(_RANGE.fullmatch(value) for value in values) for values in named)

    def named(self, code: int) -> dict[str, str]:
        return dict(zip(self.columns, self.keys[code], strict=True))

    def having(self, column: str, value: str) -> list[int]:
        return [code for code, key in enumerate(self.keys) if key[self.columns.index(column)] == value]

    def coarser(self, columns: Sequence[str]) -> "Grouping":
        """The same rows by some of the columns. A group counts if any of its parts does."""
        places = [self.columns.index(column) for column in columns]
        _, first, merged = np.unique(self.values[places].T, axis=0, return_index=True, return_inverse=True)
        keys = tuple(tuple(self.keys[code][place] for place in places) for code in first)
        return Grouping(tuple(columns), keys, merged[self.codes], np.bincount(merged, self.counted) > 0)

    def take(self, rows: np.ndarray | Sequence[int] | slice) -> "Grouping":
        """The same groups, in the same order, over some of the rows."""
        return replace(self, codes=self.codes[rows])


def _is_bare(value: str) -> bool:
    return value.strip().lower() in _BARE_WORDS or not any(letter.isalpha() for letter in value)


def group_rows(
    attributes: pd.DataFrame, columns: Sequence[str], *, include_missing: bool = False
) -> Grouping:
    """Group by every combination of the columns' categories, the empty ones included."""
    columns = tuple(dict.fromkeys(columns))
    if not columns:
        raise DetoxError("No group column is chosen. Choose at least one attribute to compare.")
    for column in columns:
        if column not in attributes.columns:
            known = ", ".join(map(str, attributes.columns))
            raise DetoxError(f"There is no attribute called {column!r}. Choose from: {known}.")
    values, codes = zip(*(_categories(attributes[column]) for column in columns), strict=True)
    shape = tuple(map(len, values))
    if math.prod(shape) <= MAX_GROUPS:
        keys = tuple(itertools.product(*values))
        group = np.ravel_multi_index(codes, shape) if keys else np.zeros(0, dtype=np.int64)
    else:
        group = first = np.zeros(len(attributes), dtype=np.int64)
        for size, code in zip(shape, codes, strict=True):  # renumbering at each step avoids overflow
            _, first, group = np.unique(group * size + code, return_index=True, return_inverse=True)
        if len(first) > MAX_GROUPS:
            raise DetoxError(
                f"Grouping by {', '.join(columns)} gives {len(first):,} groups, and the limit is "
                f"{MAX_GROUPS:,}. Choose fewer columns, or merge their values into broader ones."
            )
        keys = tuple(tuple(v[code[row]] for v, code in zip(values, codes, strict=True)) for row in first)
    counted = np.array([include_missing or MISSING not in key for key in keys], dtype=bool)
    return Grouping(columns=columns, keys=keys, codes=np.asarray(group), counted=counted)


def _categories(column: pd.Series) -> tuple[list[str], np.ndarray]:
    categorical = pd.Categorical(column)
    values = [str(value) for value in categorical.categories]
    codes = categorical.codes.astype(np.int64)
    if (codes < 0).any():
        if MISSING not in values:
            values.append(MISSING)
        codes[codes < 0] = values.index(MISSING)
    return values, codes


def determines_target(labels: np.ndarray, grouping: Grouping) -> bool:
    """Whether knowing the group (nearly) tells the label, so that erasing one erases the other."""
    rows = grouping.counted[grouping.codes]
    classes, label = np.unique(labels[rows], return_inverse=True)
    if len(classes) < 2:
        return False
    cells = np.bincount(
        grouping.codes[rows] * len(classes) + label, minlength=len(grouping.keys) * len(classes)
    )
    shares = cells.reshape(-1, len(classes)) / cells.sum()
    left_unknown = entr(shares).sum() - entr(shares.sum(axis=1)).sum()
    return bool(1 - left_unknown / entr(shares.sum(axis=0)).sum() >= DETERMINED)

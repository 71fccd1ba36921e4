"""Ages written as numbers or as brackets."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from detox_core.base.text import fold, listing
from detox_core.data.columns.numbers import parse_numbers
from detox_core.data.columns.ranges import repair_dates
from detox_core.errors import DetoxError

OLDEST = 130
OPEN_BRACKET_YEARS = 5  # "70+" stands for 75

_CLOSED = re.compile(r"\(?(\d{1,3}) ?(?:-|to) ?(\d{1,3})\)?")
_FROM = re.compile(r"(?:>=?|≥|over|above|more than|older than) ?(\d{1,3})|(\d{1,3}) ?(?:\+|and over)")
_UP_TO = re.compile(r"(?:<=?|≤|under|below|less than|younger than|up to) ?(\d{1,3})")
_EACH_YEAR = re.compile(r"(\d{1,3})\.\.(\d{1,3})")


def read_years(cells: pd.Series) -> tuple[np.ndarray, int]:
    """(N,) years, NaN where a cell holds no possible age, and how many cells were brackets."""
    codes, distinct = pd.factorize(cells)
    years = parse_numbers(distinct, str(cells.name))
    worded = np.flatnonzero(np.isnan(years))
    texts = [str(text) for text in distinct[worded]]
    repaired, _ = repair_dates(texts, ages=True)
    years[worded] = [_middle(repaired.get(text, text)) for text in texts]
    years[(years < 0) | (years > OLDEST)] = np.nan
    return years[codes], int(np.isin(codes, worded[~np.isnan(years[worded])]).sum())


def output_ages(brackets: Sequence[str]) -> np.ndarray:
    """The age that each output of a checkpoint stands for. `0..100` is one output for each year."""
    if len(brackets) == 1 and (span := _EACH_YEAR.fullmatch(brackets[0])):
        return np.arange(int(span[1]), int(span[2]) + 1.0)
    years, _ = read_years(pd.Series(brackets, name="brackets"))
    if unread := [text for text, age in zip(brackets, years, strict=True) if np.isnan(age)]:
        raise DetoxError(f"Cannot read {listing(unread)} as age brackets. Write them like 20-29, 35 or 70+.")
    return years


def decades(years: np.ndarray) -> pd.Categorical:
    starts, codes = np.unique(years // 10 * 10, return_inverse=True)
    names = pd.Index([f"{start:.0f}–{start + 9:.0f}" for start in starts])
    return pd.Categorical.from_codes(codes, names, ordered=True)


def _middle(text: str) -> float:
    text = fold(text)
    if (found := _CLOSED.fullmatch(text)) and int(found[1]) <= int(found[2]):
        return (int(found[1]) + int(found[2])) / 2
    if found := _FROM.fullmatch(text):
        return int(found[1] or found[2]) + OPEN_BRACKET_YEARS
    if found := _UP_TO.fullmatch(text):
        return max(int(found[1]) / 2, int(found[1]) - OPEN_BRACKET_YEARS)
    return np.nan

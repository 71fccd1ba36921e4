"""Numbers written as text, and cutting them into bins."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from detox_core.base.text import fold
from detox_core.errors import DetoxError

_PLAIN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?$"
_DECIMAL_COMMA = r"^[+-]?(\d*|[1-9]\d{0,2}(\.\d{3})+),\d+([eE][+-]?\d{1,3})?$"
_THOUSANDS = r"^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$"

_WITH_UNIT = re.compile(r"([$€£¥]?) ?([+-]?[\d.,]*\d) ?((?:[^\W\d]|[°$€£¥])[^\d]{0,11}[23]?)?")
# Units that may be mixed in one column, each in terms of the first.
_FAMILIES = (
    {
        "y|yo|y/o|yrs?|years?( old)?": 1,
        "m|mos?|months?": 1 / 12,
        "w|wks?|weeks?": 7 / 365.25,
        "d|days?": 1 / 365.25,
    },
    {"kgs?": 1, "g": 0.001, "lbs?": 0.45359237},
    {"cm": 1, "mm": 0.1, "m": 100, "in|inch(es)?": 2.54},
)


def parse_numbers(texts: "pd.Series | pd.Index | Sequence[str]", column: str) -> np.ndarray:
    """(N,) float64, NaN where the text is no number. Reads decimal commas and `12%`."""
    cells = pa.array(texts, pa.large_string())
    if pc.any(pc.match_substring_regex(cells, "[\uff10-\uff19]")).as_py():  # Full-width digits
        cells = pc.utf8_normalize(cells, "NFKC")
    cells = pc.replace_substring(pc.utf8_ltrim(cells, "'"), "−", "-")
    percent = pc.ends_with(cells, "%").to_numpy(zero_copy_only=False)
    cells = pc.utf8_rtrim(cells, "% \u00a0\u202f")
    if pc.any(pc.match_substring(cells, ",")).as_py():
        decimal = pc.match_substring_regex(cells, _DECIMAL_COMMA)
        thousands = pc.match_substring_regex(cells, _THOUSANDS)
        if pc.any(pc.and_not(decimal, thousands)).as_py():
            cells = pc.if_else(
                decimal, pc.replace_substring(pc.replace_substring(cells, ".", ""), ",", "."), cells
            )
        elif pc.any(pc.and_not(thousands, decimal)).as_py():
            cells = pc.if_else(thousands, pc.replace_substring(cells, ",", ""), cells)
        elif pc.any(decimal).as_py():
            raise DetoxError(
                f"In column '{column}', the comma in '{cells.filter(decimal)[0]}' could mark decimals or "
                "thousands. Save the numbers with a decimal point and no thousands separator."
            )
    numbers = pc.if_else(pc.match_substring_regex(cells, _PLAIN), cells, "nan").cast(pa.float64())
    values = numbers.to_numpy(zero_copy_only=False) / np.where(percent, 100, 1)
    return np.where(np.isfinite(values), values, np.nan)


def parse_quantities(texts: pd.Index, column: str) -> tuple[np.ndarray, str] | None:
    """Numbers such as `45 kg` or `058Y`, and their unit. None unless most are such, in units that agree."""
    if not any(_WITH_UNIT.fullmatch(fold(text)) for text in texts[:50]):
        return None
    found = [_WITH_UNIT.fullmatch(fold(text)) for text in texts]
    units = [(match[1] + (match[3] or "")).rstrip(". ") if match else "" for match in found]
    used = [unit for unit, _ in Counter(filter(None, units)).most_common()]
    if not used or sum(map(bool, found)) < 0.7 * len(texts):
        return None
    sizes = {used[0]: 1.0}
    for family in _FAMILIES:
        known = {unit: size for names, size in family.items() for unit in used if re.fullmatch(names, unit)}
        sizes = dict(known) if used[0] in known and len(known) > len(sizes) else sizes
    # A few cells in a unit that cannot be converted stay words.
    if sum(unit not in ("", *sizes) for unit in units) > len(texts) / 10:
        return None
    # The unit nearest the family's first, so that ages in years and months are in years.
    unit = min(sizes, key=lambda name: abs(math.log(sizes[name])))
    numbers = parse_numbers([match[2] if match else "" for match in found], column)
    return numbers * [sizes.get(name or unit, np.nan) / sizes[unit] for name in units], unit


def number_text(number: float) -> str:
    return f"{number + 0.0:.15g}"


def default_edges(values: np.ndarray) -> tuple[float, ...]:
    """Round edges that cut `values` into about five bins of similar size."""
    low, high = np.quantile(values, [0.1, 0.9])
    spread = (high - low) or np.ptp(values) or 1.0
    power = 10.0 ** math.floor(math.log10(spread / 4))
    step = max(power * factor for factor in (1, 5) if factor == 1 or power * factor <= spread / 4)
    rounded = np.round(np.quantile(values, [0.2, 0.4, 0.6, 0.8]) / step) * step
    if (steps := round(np.ptp(rounded) / step)) <= 5:
        rounded = rounded[0] + step * np.arange(steps + 1)  # Even bins are easier to read.
    edges = {float(f"{round(edge / step) * step:.12g}") for edge in rounded}
    inside = sorted(edge for edge in edges if values.min() < edge <= values.max())
    above_least = values[values > values.min()]
    return tuple(inside) or (float(above_least.min() if len(above_least) else values.min()),)


def checked_edges(edges: Sequence[float], column: str) -> tuple[float, ...]:
    try:
        ordered = tuple(sorted({float(edge) for edge in edges if abs(float(edge)) != math.inf}))
    except (TypeError, ValueError):
        ordered = ()
    if not ordered or any(math.isnan(edge) for edge in ordered):
        raise DetoxError(
            f"The bin edges of '{column}' must be one or more numbers, such as 30, 45, 60.", "Correct {bins}."
        )
    return ordered


def bin_names(edges: Sequence[float], *, whole: bool) -> list[str]:
    """One name for each of the len(edges) + 1 bins. An edge belongs to the bin above it."""
    whole = whole and all(edge >= 0 and edge.is_integer() for edge in edges)

    def between(low: float, high: float) -> str:
        if not whole:
            return f"{number_text(low)} to under {number_text(high)}"
        # An en dash, because a spreadsheet would turn `10-19` into a date.
        return number_text(low) if high - low == 1 else f"{number_text(low)}–{number_text(high - 1)}"

    inner = itertools.starmap(between, itertools.pairwise(edges))
    return [f"under {number_text(edges[0])}", *inner, f"{number_text(edges[-1])} and over"]


def adds_up(rows: np.ndarray) -> bool:
    """To 1 or to 100. Scores that were rounded to two places may be off by half a hundredth each."""
    slack = min(0.005 * rows.shape[1] + 0.001, 0.1)
    return bool(rows.min() >= 0) and any(
        np.mean(abs(rows.sum(1) / total - 1) <= slack) > 0.95 for total in (1, 100)
    )

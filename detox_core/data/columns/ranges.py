"""Ranges such as `10-19`: their order, and undoing a spreadsheet's conversion of them to dates."""

import datetime
import re
from collections.abc import Collection, Sequence

from detox_core.base.text import fold

Span = tuple[int, int]

_RANGE = re.compile(r"(\d{1,4}) ?(?:-|to) ?(\d{1,4})")
_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d+)?")
_BELOW = re.compile(r"(<|≤|under\b|below\b|less than\b|younger than\b|up to\b)")
_ABOVE = re.compile(r"(>|≥|over\b|above\b|more than\b|older than\b)")
_SCALES = (
    ("very light", "light", "medium", "dark", "very dark"),
    ("very low", "low", "medium", "high", "very high"),
)
# The openings of month names in English, German, French, Spanish, Italian, Dutch and Polish.
_MONTHS = (
    "jan ene gen sty",
    "feb fév lut",
    "mar mär mrz mrt",
    "apr avr abr kwi",
    "may mai mag mei maj",
    "jun juin giu cze",
    "jul juil lug lip",
    "aug aoû ago sie",
    "sep set wrz",
    "oct okt ott paź",
    "nov lis",
    "dec dez déc dic gru",
)


def in_order(values: Collection[str]) -> list[str]:
    """Levels of a well-known scale in its order; anything else by number, then by name."""
    for scale in _SCALES:
        if all(fold(value) in scale for value in values):
            return sorted(values, key=lambda value: scale.index(fold(value)))
    return sorted(values, key=lambda value: (_natural_key(value), value))


def _natural_key(value: str) -> tuple[int, float, int, list[str]]:
    """Sorts numbers and ranges by number, then words by name with their digits by number."""
    text = fold(value)
    name = [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", text)]
    side = -1 if _BELOW.match(text) else 1 if _ABOVE.match(text) else 0
    number = _NUMBER.search(text) if side else _NUMBER.match(text.lstrip("[("))
    if not number:
        return 2, 0.0, 0, name
    return (-1 if side < 0 else 0), float(number[0]), side, name


def repair_dates(values: Sequence[str], *, ages: bool) -> tuple[dict[str, str], list[str]]:
    """The range that each date among `values` once was, and the dates that fit no single range.

    Real dates are left alone: the column must hold other ranges, or be named as `ages`.
    """
    spans = {(int(found[1]), int(found[2])) for value in values if (found := _RANGE.fullmatch(fold(value)))}
    if not spans and not ages:
        return {}, []
    readings = {value: read for value in values if (read := _readings(fold(value), serials=bool(spans)))}
    repaired, unclear = {}, []
    for value in sorted(readings, key=lambda value: len(readings[value])):
        fitting = [span for span in readings[value] if all(_compatible(span, other) for other in spans)]
        if len(fitting) == 1:
            spans.add(fitting[0])
            repaired[value] = "{}-{}".format(*fitting[0])
        else:
            unclear.append(value)
    return repaired, unclear


def _compatible(one: Span, other: Span) -> bool:
    return one == other or one[1] <= other[0] or other[1] <= one[0]


def _readings(text: str, *, serials: bool) -> list[Span]:
    """The ranges that a spreadsheet could have turned into this date."""
    if serials and re.fullmatch(r"[1-5]\d{4}", text):
        text = (datetime.date(1899, 12, 30) + datetime.timedelta(int(text))).isoformat()
    text = re.sub(r"[ t]0?0:00(:00)?(\.0+)?z?$", "", text)
    if not re.fullmatch(r"\w+([-/., ]+\w+){1,2}\.?", text):
        return []
    numbers, year, named = [], None, False
    for part in re.findall(r"\w+", text):
        if part.isdecimal() and len(part) == 4 and year is None:
            year = int(part) % 100
        elif part.isdecimal() and len(part) <= 2:
            numbers.append(int(part))
        elif month := next(
            (n for n, names in enumerate(_MONTHS, 1) if part.startswith((*names.split(),))), 0
        ):
            numbers.append(month)
            named = True
        else:
            return []
    if year is None and len(numbers) == 3:
        year = numbers.pop()
    if year is not None and named and len(numbers) == 1:
        numbers, year = [numbers[0], year], None
    if len(numbers) != 2 or (year is None and not named) or min(numbers) > 12:
        return []
    low, high = sorted(numbers)
    # `10-19` may have been taken for the first of October 2019.
    by_year = [(high, year)] if year is not None and low == 1 and high < year else []
    return ([(low, high)] if low < high else []) + by_year

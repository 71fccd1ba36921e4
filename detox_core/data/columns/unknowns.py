"""Words and codes that stand for no value."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from detox_core.base.questions import ask
from detox_core.base.text import counted, listing
from detox_core.data.columns.categories import (
    MISSING,
    YES_LIKE,
    Cleaned,
    unknown_note,
    value_key,
    without_unused,
)
from detox_core.data.columns.numbers import parse_numbers
from detox_core.errors import Choice

_EMPTY = {"nan", "null", "n/a", "#n/a", "<na>", "nat", "\\n", "?", "#value!", "#div/0!", "#ref!"}
_UNKNOWN = {"unknown", "unk", "missing", "unspecified", "undefined"} | {
    f"not {word}" for word in ("known", "available", "reported", "recorded", "specified", "stated")
}
# Among other words these may be North America, no religion or a negative test.
_DOUBTFUL = {"na", "none", "-", "--", "."}
_ANSWERS = {*YES_LIKE, "no", "false", "0", "n", "f", "negative", "neg", "absent"}
_NO_ANSWER = re.compile(
    r".*\b(unable to|declined?s?|refused?|prefers? not|rather not|withheld|undisclosed|undetermined"
    r"|unreported|unrecorded|unavailable|unlabell?ed|unknown|(don't|do not) know|no (answer|data|response"
    r"|info|information)|not (given|provided|disclosed|asked|answered|collected|obtained|documented"
    r"|specified|stated|reported|recorded|known|available))\b.*"
)
_SENTINEL = re.compile(r"-9+|99+")


def without_marks(cleaned: Cleaned, column: str, *, keep: Collection[str], target: bool) -> Cleaned:
    """With words such as `unknown` as MISSING, except those that the set-up names in `keep`."""
    keys = {name: value_key(name).replace("_", " ") for name in cleaned.names}
    rest = [name for name, key in keys.items() if key not in _EMPTY | _UNKNOWN | _DOUBTFUL]
    if len(rest) == len(keys) or len(rest) < 1 + target:
        return cleaned
    coded = any(name[0] == "0" and name[1:2].isdigit() for name in rest)
    numeric = cleaned.edges or not (coded or np.isnan(parse_numbers(rest, column)).any())
    if numeric or {keys[name] for name in rest} <= _ANSWERS:
        marks = _EMPTY | _UNKNOWN | _DOUBTFUL
    elif target:  # A model may well have a class for the unknown.
        marks = _EMPTY | ({"na"} if max(map(len, rest)) > 3 or not all(map(str.isupper, rest)) else set())
    else:
        marks = _EMPTY | _UNKNOWN
    kept = set(map(value_key, keep))
    if not (gone := [name for name, key in keys.items() if key in marks and value_key(name) not in kept]):
        return cleaned
    rows = cleaned.values.isin(gone)
    values = cleaned.values.set_categories([*cleaned.names, MISSING]).copy()
    values[rows] = MISSING
    notes = [*cleaned.notes, *unknown_note(column, gone, int(rows.sum()))]
    return replace(cleaned, values=without_unused(values), notes=notes, unknown=(*cleaned.unknown, *gone))


def ask_of_doubtful(cells: pd.Series, cleaned: Cleaned, *, keep: Collection[str], target: bool) -> None:
    """Ask about values that were kept, but may stand for no value. Those in `keep` are meant as values."""
    column, settled = str(cells.name), {"", MISSING, *map(value_key, (*keep, *cleaned.unknown))}
    sizes = cells.value_counts(sort=False)
    numbers = parse_numbers(sizes.index, column)
    # Of a column of measurements, only the words and the two ends need a look.
    ends = np.isnan(numbers) | (numbers == np.fmin.reduce(numbers)) | (numbers == np.fmax.reduce(numbers))
    keys = {text: key for text in sizes.index[ends] if (key := value_key(text)) not in settled}
    marks = _EMPTY | _UNKNOWN | _DOUBTFUL
    ranges = all(key in marks or re.search(r"\d", key) or _NO_ANSWER.fullmatch(key) for key in keys.values())

    def is_doubtful(text: str, key: str) -> bool:
        if _SENTINEL.fullmatch(key) and len(others := numbers[sizes.index != text]) > 1:
            apart = abs(float(key)) > 3 * np.fmax.reduce(abs(others))
            return bool(apart or float(key) < 0 <= np.fmin.reduce(others))
        if target:  # 1 and -1 are yes and no; among more classes, -1 is a usual mark for no label.
            return key in marks - {"none"} or (key == "-1" and np.fmax.reduce(numbers) > 1)
        return bool(_NO_ANSWER.fullmatch(key.replace("_", " ")) or (ranges and key in marks))

    found = [text for text, key in keys.items() if is_doubtful(text, key)]
    if not found or (not cleaned.edges and len(cleaned.names) - len(found) < 1 + target):
        return
    kind, effect = ("class", "left out") if target else ("group", "shown apart, and in no gap")
    ask(
        "unknown-values",
        f"In '{column}', does {listing(found)} mean that the value is not known?",
        Choice(
            "Yes, not known",
            {"unknown": {column: (*cleaned.unknown, *found)}},
            f"{counted(sizes[found].sum(), 'row')} {effect}",
        ),
        Choice(f"No, it is a {kind} like any other", {"unknown": {column: cleaned.unknown}}),
    )

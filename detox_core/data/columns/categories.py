"""Turning a column of text into ordered categories. All work is per distinct value, not per row."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from detox_core.base.text import counted, fold, listing, words
from detox_core.data import limits
from detox_core.data.columns.numbers import (
    bin_names,
    checked_edges,
    default_edges,
    number_text,
    parse_numbers,
    parse_quantities,
)
from detox_core.data.columns.ranges import in_order, repair_dates
from detox_core.data.intake import Notes
from detox_core.errors import Caution, DetoxError, Notice

MISSING = "(missing)"
YES_LIKE = ("yes", "true", "1", "y", "t", "positive", "pos", "present")

_MOST_UNBINNED = 12
_UNKNOWN_LIKE = ("na", "n/a", "#n/a", "nan", "null", "?", "-", "unknown")
_NEVER_NEGATIVE = re.compile(r"fitzpatrick|\bfst\b|\bskin ?(type|tone)\b|\bage\b")
_CODED = re.compile(
    r"(.* )?(site|hospital|clinic|cent(er|re)|institution|facility|school|scanner|device|camera"
    r"|annotator|rater|region|state|county|country|district|city|location"
    r"|zip|postcode|code|id|batch|cohort|cluster|source|race|ethnicity|language|occupation"
    r"|category)s?( (no|nr|num|number|index|idx))?"
)
_CODE = re.compile(r"0\d+|\d{16,}|\d+[eE]\d+")


@dataclass(frozen=True)
class Cleaned:
    """A column as ordered categories, with MISSING last if any cell is empty."""

    values: pd.Categorical
    notes: list[Notice]
    edges: tuple[float, ...] | None = None
    merged: bool = False
    interpreted: bool = False  # Whether a unit, a code or a word for no value was recognised.

    @property
    def names(self) -> list[str]:
        """The categories other than MISSING."""
        return [name for name in self.values.categories if name != MISSING]


def value_key(text: str) -> str:
    """Equal for spellings of one value: `Female` and `female `, or `1` and `1.0`, but not `7` and `007`."""
    key = re.sub(r"(?<=[^\W\d])\.$", "", fold(text))
    if re.fullmatch(r"[+-]?\d{1,15}([.,]0{1,2}|\.0+)?", key) and not _CODE.fullmatch(key):
        return number_text(float(key.replace(",", ".")))
    return key


def clean(
    cells: pd.Series, *, edges: Sequence[float] | None = None, bin_numbers: bool = True, literal: bool = False
) -> Cleaned:
    """Merge spellings, repair dates and bin numbers: at `edges`, or at round ones if there are many.

    A `literal` reading knows no units, and no columns of codes.
    """
    column = str(cells.name)
    codes, distinct = pd.factorize(cells)
    counts = np.bincount(codes, minlength=len(distinct))
    notes = Notes()
    numbers = parse_numbers(distinct, column)
    unit = ""
    may_bin = edges is not None or (bin_numbers and len(distinct) > _MOST_UNBINNED)
    if may_bin and not literal and np.isnan(numbers).mean() > 0.1:
        numbers, unit = parse_quantities(distinct, column) or (numbers, "")
    unknown = np.asarray(distinct == "", dtype=bool)
    coded_unknown = numbers == -1
    if _NEVER_NEGATIVE.search(words(column)) and coded_unknown.any():
        unknown = unknown | coded_unknown
        notes.add(
            "unknown-coded",
            f"In '{column}', -1 means unknown ({counted(counts[coded_unknown].sum(), 'row')}).",
        )
    numeric = ~np.isnan(numbers) & ~unknown

    names: list[str] = []
    places = np.full(len(distinct), -1)
    whole = not unit and bool((numbers[numeric] % 1 == 0).all())
    coded = whole and not literal and _CODED.fullmatch(words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column)))
    if edges is not None or (bin_numbers and not coded and _is_measure(distinct, numeric)):
        if not numeric.any():
            raise DetoxError(
                f"Column '{column}' holds no numbers, so it cannot be binned.",
                "Remove its edges from {bins}.",
            )
        chosen = default_edges(numbers[codes][numeric[codes]]) if edges is None else edges
        # A close run of whole numbers, each used again and again, may as well be a list of codes.
        doubtful = (
            edges is None
            and whole
            and _counts_up(numbers[numeric], len(cells))
            and not _NEVER_NEGATIVE.search(words(column))
        )
        edges = checked_edges(chosen, column)
        names = bin_names(edges, whole=bool((numbers[numeric] % 1 == 0).all()))
        places[numeric] = np.searchsorted(edges, numbers[numeric], side="right")
        text = f"Binned '{column}' at {', '.join(map(number_text, edges))}{unit and f' ({unit})'}."
        notes.append(_maybe_codes(text, column, numbers[numeric]) if doubtful else Notice("binned", text))

    rest = np.flatnonzero((places < 0) & ~unknown)
    # The margin leaves room for spellings that will merge.
    if len(rest) > 5 * limits.MAX_GROUP_VALUES:
        raise _too_many(column, len(rest))
    texts = [str(text) for text in distinct[rest]]
    plain = np.full(len(rest), np.nan) if unit else numbers[rest]
    labels, merged = _labels(column, texts, counts[rest], plain, notes)
    ordered = in_order(set(labels) - {MISSING, *names})
    if len(ordered) > limits.MAX_GROUP_VALUES:
        raise _too_many(column, len(ordered))
    names = [*names, *ordered, MISSING]
    place_of = {name: place for place, name in enumerate(names)}
    places[rest] = [place_of[label] for label in labels]
    places[unknown] = place_of[MISSING]
    values = pd.Categorical.from_codes(places[codes], pd.Index(names), ordered=True)
    used = None if edges is None else tuple(edges)
    return Cleaned(without_unused(values), notes, used, merged, bool(unit or coded))


def categorised(values: pd.Series) -> Cleaned:
    """Computed values as a cleaned column. Truth is yes or no, and categories keep their own order."""
    if pd.api.types.infer_dtype(values) == "boolean":
        values = values.map({False: "no", True: "yes"})
    cells = values.astype("string").fillna("").str.strip()
    if not isinstance(values.dtype, pd.CategoricalDtype):
        return clean(cells)
    order = dict.fromkeys(str(name).strip() for name in values.cat.categories)
    names = [*(name for name in order if name not in ("", MISSING)), MISSING]
    return Cleaned(without_unused(pd.Categorical(cells.replace("", MISSING), names, ordered=True)), [])


def without_unused(values: "pd.Categorical[Any]") -> pd.Categorical:
    used = np.bincount(values.codes, minlength=len(values.categories)) > 0
    return values if used.all() else values.set_categories(values.categories[used])


def _too_many(column: str, number: int) -> DetoxError:
    return DetoxError(
        f"Column '{column}' has {number:,} different values; the limit is {limits.MAX_GROUP_VALUES:,}.",
        "Choose a column of categories, or give bin edges with {bins} if it holds numbers.",
    )


def _is_measure(distinct: pd.Index, numeric: np.ndarray) -> bool:
    """Whether the column holds quantities, rather than a few levels or codes such as `007`."""
    if numeric.sum() <= _MOST_UNBINNED or numeric.mean() < 0.7:
        return False
    return not any(re.fullmatch(r"0\d\d+", text) for text in distinct[:1_000])


def _counts_up(numbers: np.ndarray, rows: int) -> bool:
    return bool(numbers.min() >= 0 and np.ptp(numbers) < 2 * len(numbers) <= rows)


def _maybe_codes(text: str, column: str, numbers: np.ndarray) -> Notice:
    remedy = "If its numbers are codes, keep them apart: end the column's name in 'id'"
    each = ",".join(map(number_text, np.unique(numbers)[1:]))
    option = ", or use {bins} {edges}." if len(numbers) <= 60 else "."
    return Caution("binned", text, remedy + option, edges=f'"{column}={each}"')


def _labels(
    column: str, texts: list[str], counts: np.ndarray, numbers: np.ndarray, notes: Notes
) -> tuple[list[str], bool]:
    """The category of each text, named by its commonest spelling, and whether any were merged."""
    repaired, unclear = repair_dates(texts, ages="age" in words(column).split())
    if repaired:
        changes = ", ".join(f"'{date}' is now '{span}'" for date, span in repaired.items())
        notes.add(
            "ranges-repaired",
            f"Repaired ranges in '{column}' that a spreadsheet had turned into dates: {changes}.",
        )
    if unclear:
        notes.add(
            "ranges-unclear",
            f"In '{column}', {listing(unclear)} may be ranges that a spreadsheet turned into dates, but "
            "which ranges is unclear, so they were kept. Format the column as text and enter them again.",
        )
    spellings: defaultdict[str, defaultdict[str, int]] = defaultdict(lambda: defaultdict(int))
    keys = []
    for text, count, number in zip(texts, counts, numbers, strict=True):
        spelling = " ".join(repaired.get(text, text).split())
        if "," in spelling and "%" not in spelling and not np.isnan(number):
            spelling = number_text(number)
        keys.append(value_key(spelling))
        spellings[keys[-1]][spelling] += count
    label_of = {key: max(found, key=found.__getitem__) for key, found in spellings.items()}
    label_of.update(dict.fromkeys(("", MISSING), MISSING))
    merges = [f"{listing(found)} as '{label_of[key]}'" for key, found in spellings.items() if len(found) > 1]
    if merges:
        more = f"; and {len(merges) - 8:,} more" if len(merges) > 8 else ""
        notes.add("spellings-merged", f"Merged spellings in '{column}': {'; '.join(merges[:8])}{more}.")
    return [label_of[key] for key in keys], bool(merges)


def as_target(cleaned: Cleaned, column: str, order: Sequence[str] = ()) -> Cleaned:
    """A cleaned column as classes, in a training script's order: numbers by value, otherwise by name.

    Bins keep their order, and `order` sets that of any others.
    """
    names, notes = cleaned.names, Notes(cleaned.notes)
    if not 2 <= len(names) <= limits.MAX_CLASSES:
        raise DetoxError(
            f"The target '{column}' needs from 2 to {limits.MAX_CLASSES:,} classes, but holds "
            f"{listing(names) or 'only empty cells'}.",
            "Choose another column as {target}. If an empty cell is a class, {merge} {missing} into a name.",
            missing=MISSING,
        )
    if order:
        names = [name for name in order if name in names]
    elif cleaned.edges is None:
        numbers = parse_numbers(names, column)
        if np.isnan(numbers).any():
            # Where spellings were merged, the case of the one that names a class is an accident.
            names = sorted(names, key=fold if cleaned.merged else str)
        elif len(names) > _MOST_UNBINNED and (numbers % 1).any():
            raise DetoxError(
                f"The target '{column}' holds measurements such as {listing(names[:3])}, not classes.",
                "Choose another column as {target}, or give bin edges with {bins}.",
            )
        else:
            names = [names[at] for at in np.argsort(numbers, kind="stable")]
    if len(names) > 2 and (doubtful := [name for name in names if fold(name) in _UNKNOWN_LIKE]):
        text = f"In the target '{column}', {listing(doubtful)} counts as a class."
        remedy = "If it means that the label is unknown, empty those cells or {merge} it into {missing}."
        notes.append(Caution("doubtful-class", text, remedy, missing=MISSING))
    values = cleaned.values.set_categories([*names, MISSING])
    return Cleaned(values, notes, cleaned.edges, cleaned.merged)


def positive_class(classes: Sequence[str], wanted: str | None, column: str) -> int:
    """The place of the class that `wanted` names; by default a yes-like class, or else the last."""
    keys = [value_key(name) for name in classes]
    if wanted is None:
        yes_like = [keys.index(key) for key in YES_LIKE if key in keys]
        # Among the classes 0 to 9, `1` is no more positive than any other.
        counting = len(keys) > 2 and all(key.isdigit() for key in keys)
        return yes_like[0] if yes_like and not counting else len(keys) - 1
    if value_key(wanted) not in keys:
        raise DetoxError(
            f"The target '{column}' has no value '{wanted}'.",
            "Choose {positive} from {classes}.",
            classes=listing(classes, 30),
        )
    return keys.index(value_key(wanted))

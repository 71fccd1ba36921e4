"""Turning a column of text into ordered categories. All work is per distinct value, not per row."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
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
from detox_core.errors import DetoxError, Notice

MISSING = "(missing)"
YES_LIKE = ("yes", "true", "1", "y", "t", "positive", "pos", "present")

_MOST_UNBINNED = 12
_NEVER_NEGATIVE = re.compile(r"fitzpatrick|\bfst\b|\bskin ?(type|tone)\b|\bage\b")
_DIFFERENCE = re.compile(r"\b(gap|diff|difference|delta|change|err|error|offset|shift|residual|minus|z)\b")
_AMOUNT = re.compile(
    r"\b(ages?|years?|months?|weeks?|days?|weight|height|width|length|size|area|bmi|count|income|price"
    r"|duration|brightness|angle|percent|kg|cm|mm)\b"
)
_CLASS = re.compile(r"\b(labels?|class(es)?|y|target|truth|gt|idx|index)\b")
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
    mixed_case: bool = False  # Whether some value has no usual spelling, so that its case is an accident.
    unknown: tuple[str, ...] = ()  # The values that were read as MISSING.
    may_be_codes: bool = False  # Whether numbers were binned that may as well be codes.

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


def _name(column: str) -> str:
    return words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column))


def clean(
    cells: pd.Series,
    *,
    edges: Sequence[float] | None = None,
    bin_numbers: bool = True,
    amounts: bool = False,
    unknown: Collection[str] | None = None,
) -> Cleaned:
    """Merge spellings, repair dates and bin numbers: at `edges`, or at round ones if there are many.

    `amounts` says that the numbers are no codes, and `unknown` exactly which values are MISSING.
    """
    column = str(cells.name)
    codes, distinct = pd.factorize(cells)
    counts = np.bincount(codes, minlength=len(distinct))
    notes = Notes()
    numbers = parse_numbers(distinct, column)
    unit = ""
    may_bin = edges is not None or amounts or (bin_numbers and len(distinct) > _MOST_UNBINNED)
    if may_bin and np.isnan(numbers).mean() > 0.1:
        numbers, unit = parse_quantities(distinct, column) or (numbers, "")
    marked = _marked_unknown(column, distinct, numbers, unknown)
    empty = marked | np.asarray(distinct == "", dtype=bool)
    numeric = ~np.isnan(numbers) & ~empty

    names: list[str] = []
    places = np.full(len(distinct), -1)
    whole = not unit and bool((numbers[numeric] % 1 == 0).all())
    coded = whole and _CODED.fullmatch(_name(column))
    may_be_codes = False
    if edges is not None or amounts or (bin_numbers and not coded and _is_measure(distinct, numeric)):
        if not numeric.any():
            raise DetoxError(
                f"Column '{column}' holds no numbers, so it cannot be binned.",
                "Remove it from {bins} and {read_as}.",
            )
        chosen = default_edges(numbers[codes][numeric[codes]]) if edges is None else edges
        repeated = numeric.sum() <= min(len(cells) / 2, limits.MAX_GROUP_VALUES)
        signed = numbers[numeric].min() < -1
        said = edges is not None or amounts or _AMOUNT.search(_name(column))
        may_be_codes = bool(whole and repeated and not signed and not said)
        edges = checked_edges(chosen, column)
        names = bin_names(edges, whole=bool((numbers[numeric] % 1 == 0).all()))
        places[numeric] = np.searchsorted(edges, numbers[numeric], side="right")
        at = ", ".join(map(number_text, edges))
        notes.add("binned", f"Binned '{column}' at {at}{unit and f' ({unit})'}.")

    rest = np.flatnonzero((places < 0) & ~empty)
    # The margin leaves room for spellings that will merge.
    if len(rest) > 5 * limits.MAX_GROUP_VALUES:
        raise _too_many(column, len(rest))
    texts = [str(text) for text in distinct[rest]]
    plain = np.full(len(rest), np.nan) if unit else numbers[rest]
    labels, mixed_case = _labels(column, texts, counts[rest], plain, notes)
    ordered = in_order(set(labels) - {MISSING, *names})
    if len(ordered) > limits.MAX_GROUP_VALUES:
        raise _too_many(column, len(ordered))
    names = [*names, *ordered, MISSING]
    place_of = {name: place for place, name in enumerate(names)}
    places[rest] = [place_of[label] for label in labels]
    places[empty] = place_of[MISSING]
    values = pd.Categorical.from_codes(places[codes], pd.Index(names), ordered=True)
    used = None if edges is None else tuple(edges)
    gone = tuple(map(str, distinct[marked]))
    notes += unknown_note(column, gone, counts[marked].sum())
    return Cleaned(without_unused(values), notes, used, mixed_case, gone, may_be_codes)


def _marked_unknown(
    column: str, distinct: pd.Index, numbers: np.ndarray, given: Collection[str] | None
) -> np.ndarray:
    """Which of a column's distinct texts are `given`, or else are -1 where no value can be negative."""
    if given is None:
        name = _name(column)
        unsigned = _NEVER_NEGATIVE.search(name) and not _DIFFERENCE.search(name)
        return (numbers == -1) & bool(unsigned and not ((numbers < 0) & (numbers != -1)).any())
    keys = pd.Index([value_key(text) for text in distinct])
    if absent := [text for text in given if value_key(text) not in keys]:
        raise DetoxError(
            f"Column '{column}' has no value {listing(absent)} to read as unknown.",
            "In {unknown}, choose from {known}.",
            known=listing(filter(None, distinct), 30),
        )
    return keys.isin([value_key(text) for text in given])


def unknown_note(column: str, values: Sequence[str], rows: int) -> list[Notice]:
    text = f"In '{column}', {listing(values)} is read as unknown ({counted(rows, 'row')})."
    return [Notice("unknown-marked", text, "{unknown} sets which values are.")] if values else []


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


def _labels(
    column: str, texts: list[str], counts: np.ndarray, numbers: np.ndarray, notes: Notes
) -> tuple[list[str], bool]:
    """The category of each text, named by its commonest spelling, and whether some have no usual case."""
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
        spelling = unicodedata.normalize("NFC", " ".join(repaired.get(text, text).split()))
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
    mixed = any(
        sum(count for text, count in found.items() if text[:1] == label_of[key][:1])
        < 0.75 * sum(found.values())
        for key, found in spellings.items()
        if key not in ("", MISSING)
    )
    return [label_of[key] for key in keys], mixed


def as_target(cleaned: Cleaned, column: str, order: Sequence[str] = (), *, codes: bool = False) -> Cleaned:
    """A cleaned column as classes, in a training script's order: numbers by value, otherwise by name.

    Bins keep their order, and `order` sets that of any others. `codes` says that numbers are classes.
    """
    names = cleaned.names
    if cleaned.edges is None and not codes and _are_amounts(names, column):
        raise DetoxError(
            f"The target '{column}' holds measurements such as {listing(names[:3])}, and Detox does not "
            "audit regression.",
            "Cut it into classes with {bins} {example}. If its numbers are classes, give {read_as} {how}.",
            code="regression",
            example=f"{column}={number_text(np.nanmedian(_quantities(names, column)))}",
            how=f"{column}=classes",
        )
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
            names = sorted(names, key=fold if cleaned.mixed_case else str)
        else:
            names = [names[at] for at in np.argsort(numbers, kind="stable")]
    return replace(cleaned, values=cleaned.values.set_categories([*names, MISSING]))


def _quantities(names: Sequence[str], column: str) -> np.ndarray:
    return (parse_quantities(pd.Index(names), column) or (parse_numbers(names, column),))[0]


def _are_amounts(names: Sequence[str], column: str) -> bool:
    """Many numbers are classes only if they are whole, and count from 0 or 1 or are named as classes."""
    if len(names) <= _MOST_UNBINNED:
        return False
    name = _name(column)
    numbers = _quantities(names, column) if _AMOUNT.search(name) else parse_numbers(names, column)
    if not _is_measure(pd.Index(names), known := ~np.isnan(numbers)):
        return False
    if (numbers[known] % 1).any() or _AMOUNT.search(name.rpartition(" ")[2]) or name.startswith("age at"):
        return True
    counts = numbers[known].min() <= 1 and numbers[known].max() < 2 * len(names)
    return not (counts or _CLASS.search(name) or _CODED.fullmatch(name))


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

"""Cells as class logits: predicted classes, one score, or a score for each class in columns or lists."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from detox_core.base.text import listing
from detox_core.data.columns.categories import clean, value_key
from detox_core.data.columns.names import name_keys, named_in, sole_class, tokens
from detox_core.data.columns.numbers import adds_up, number_text, parse_numbers
from detox_core.data.samples import Scale
from detox_core.data.shaping import merge
from detox_core.errors import DetoxError, Notice, with_code
from detox_core.spec import Spec

HARD_LOGIT = 10.0

_SMALLEST = 1e-300
_ROUNDING = 1e-6
_LARGEST_LOGIT = 200
_FLAGS = {"0": False, "1": True, "false": False, "true": True, "no": False, "yes": True}
_NO_SCORE = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "(missing)"}
# What NumPy and torch print around the numbers of a list.
_WRAPPING = r"(np\.\w+|tensor|array)\(|(dtype|device|grad_fn|requires_grad)=[^,)]*|[][(){}]"
_BETWEEN = r"[\s,;|]+"
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
_ONE_MODEL = "Give {scores} one column, or one for each class with the class in its name."


@dataclass(frozen=True)
class Scores:
    """One of `margins` ((N,), of the positive class), `predicted` ((N,) class places) and `matrix`."""

    absent: np.ndarray
    hard: bool
    notes: list[Notice]
    margins: np.ndarray | None = None
    predicted: np.ndarray | None = None
    matrix: np.ndarray | None = None  # (N, classes) logits
    scale: Scale = "probability"
    outputs: tuple[int, ...] | None = None  # For each class of `matrix`, its place among the columns.
    named: bool = True  # Whether the columns' names say which class each is for.

    @property
    def is_graded(self) -> bool:
        """Whether it is one number a row, for the positive class."""
        return self.margins is not None and not self.hard

    @property
    def is_reversed(self) -> bool:
        return bool(with_code(self.notes, "scores-reversed"))

    def take(self, rows: np.ndarray) -> "Scores":
        parts = {name: part[rows] for name, part in vars(self).items() if isinstance(part, np.ndarray)}
        return replace(self, **parts)

    def logits(self, classes: int, positive: int) -> np.ndarray:
        """(N, classes) float64."""
        if self.matrix is not None:
            return self.matrix
        logits = np.zeros((len(self.absent), classes))
        if self.predicted is None:
            logits[:, positive] = self.margins
        elif classes == 2:
            logits[:, positive] = np.where(self.predicted == positive, HARD_LOGIT, -HARD_LOGIT)
        else:
            logits[np.arange(len(logits)), self.predicted] = HARD_LOGIT
        return logits


def read_scores(
    chosen: pd.DataFrame, classes: tuple[str, ...], positive: int, spec: Spec, *, logits: bool | None = None
) -> Scores:
    """Every column of `chosen`, as `spec` says. `logits` sets the scale of a score for each class."""
    column, merges = str(chosen.columns[0]), spec.merges.get(str(spec.target), {})
    listed = len(chosen.columns) == 1 and holds_lists(chosen[column])
    chosen, how = list_items(chosen[column]) if listed else chosen, spec.reading(column)
    if len(chosen.columns) > 1:
        scores = _each_class(chosen, classes, merges, spec.outputs, column if listed else None, logits)
    elif spec.outputs:
        raise DetoxError(f"'{column}' is one column, so it has no outputs to order.", "Leave out {outputs}.")
    else:
        own = spec.merges.get(column)
        cells = _merged_predictions(chosen[column], classes, own or merges, guess=not own)
        scores = hard_scores(cells, classes, positive) or _one_score(cells, classes, positive, spec)
    if how not in (None, *(("positive", "negative") if scores.is_graded else ("classes",))):
        raise DetoxError(f"'{column}' cannot be read as “{how}”.", "Remove it from {read_as}.")
    return scores


def _one_score(cells: pd.Series, classes: tuple[str, ...], positive: int, spec: Spec) -> Scores:
    """Numbers that are neither probabilities nor logits stay as they are."""
    column, numbers = str(cells.name), _score_numbers(cells, classes)
    if logged := _are_log_probabilities(numbers, column):
        numbers = np.exp(numbers)
    scale, how = _scale(np.unique(numbers[~np.isnan(numbers)]), column), spec.reading(column)
    scored = (None if how else sole_class(column, classes)) or classes[positive]
    if scored != classes[positive] and (len(classes) > 2 or spec.has_operating_point):
        raise DetoxError(
            f"'{column}' is named as the score of '{scored}', not of '{classes[positive]}'.",
            "Change {positive}, or give {scores} a column for each class.",
        )
    reverse = how == "negative" or scored != classes[positive]
    about = f"the {'absence of' if reverse else 'class'} '{classes[positive]}'"
    span = f"runs from {number_text(np.nanmin(numbers))} to {number_text(np.nanmax(numbers))}"
    margins = numbers
    if scale == "other":
        notes = [Notice("scores-in-own-units", f"'{column}' {span}, and scores {about} in its own units.")]
    elif scale == "logit":
        notes = [Notice("scores-read-as-logits", f"'{column}' {span}, so it is read as logits of {about}.")]
    else:
        margins = np.log(np.clip(numbers, _SMALLEST, 1)) - np.log(np.clip(1 - numbers, 1e-17, 1))
        notes = [Notice("scores-read-as-probabilities", f"'{column}' is read as the probability of {about}.")]
    if logged:
        text = f"By its name, '{column}' holds natural logarithms of that probability."
        notes.append(Notice("scores-are-logarithms", text))
    if reverse:
        turned = "1 minus" if scale == "probability" else "minus"
        text = f"The score of '{classes[positive]}', to which a threshold applies, is {turned} '{column}'."
        margins, notes = -margins, [*notes, Notice("scores-reversed", text)]
    # A tie goes against the positive class, whichever place that class has.
    margins[(margins == 0) & (scale != "other")] = -1e-12
    return Scores(np.isnan(margins), False, notes, margins, scale=scale)


def _are_log_probabilities(numbers: np.ndarray, column: str) -> bool:
    name = " ".join(tokens(column))
    named = re.search(r"\b(log|ln) ?(p|probs?|proba|probabilit(y|ies)|softmax|sigmoid)\b", name)
    return bool(named) and np.nanmax(numbers) <= _ROUNDING


def _score_numbers(cells: pd.Series, classes: tuple[str, ...]) -> np.ndarray:
    """(N,) float64, NaN where a cell says that there is no score. Any other text is refused."""
    column = str(cells.name)
    codes, distinct = pd.factorize(cells)
    numbers = parse_numbers(distinct, column)
    texts = distinct[np.isnan(numbers)]
    strange = [text for text in texts[:1_000] if value_key(text) not in _NO_SCORE]
    if strange or np.isnan(numbers).all():
        known = {value_key(name) for name in classes}
        example = next((text for text in strange if value_key(text) not in known), [*strange, *texts][0])
        row = cells.index[int(np.argmax(cells == example))]
        raise DetoxError(
            f"Row {row} of column '{column}' holds '{example[:80]}'. "
            f"Scores must be all probabilities, or all class names ({listing(classes)}).",
            "Correct it, or choose another column as {scores}.",
            code="score-faulty",
        )
    return numbers[codes]


def _merged_predictions(
    cells: pd.Series, classes: tuple[str, ...], merges: Mapping[str, str], *, guess: bool
) -> pd.Series:
    """Predicted classes under `merges`. With `guess` they are the target's, and may not be meant here."""
    if not merges or (guess and cells.nunique() > 5 * (len(classes) + len(merges)) + 20):
        return cells
    column, cleaned = str(cells.name), clean(cells, bin_numbers=False)
    merged = merge(cleaned, merges, column)
    if guess:
        known = {value_key(name) for name in classes}
        before, after = ({value_key(name) for name in c.names} - _NO_SCORE for c in (cleaned, merged))
        if merged is cleaned or not after <= known:
            return cells
        if before <= known:
            raise DetoxError(
                f"'{column}' could name the target's values before merging or after.",
                "In {merge}, give them new names, or give this column merges of its own.",
            )
    return pd.Series(merged.values.astype(str), cells.index, cells.dtype, column)


def hard_scores(cells: pd.Series, classes: tuple[str, ...], positive: int) -> Scores | None:
    """The column as predicted classes, if it holds those."""
    if cells.nunique() > 5 * len(classes) + 20:
        return None
    column = str(cells.name)
    values = clean(cells, bin_numbers=False).values
    keys = [value_key(name) for name in values.categories]
    place_of = {value_key(name): place for place, name in enumerate(classes)}
    absent = np.array([key in _NO_SCORE and key not in place_of for key in keys])
    given = {key for key, skip in zip(keys, absent, strict=True) if not skip}
    if not given:
        return None
    if given <= place_of.keys():
        predicted = np.array([place_of.get(key, 0) for key in keys])[values.codes]
        note = Notice("scores-are-classes", f"'{column}' holds predicted classes, not scores.")
        return Scores(absent[values.codes], True, [note], predicted=predicted)
    if given <= _FLAGS.keys():
        margins = np.array([HARD_LOGIT if _FLAGS.get(key) else -HARD_LOGIT for key in keys])[values.codes]
        said = f"'{column}' holds yes-or-no predictions; 1, true or yes is read as '{classes[positive]}'."
        return Scores(absent[values.codes], True, [Notice("scores-are-answers", said)], margins=margins)
    return None


def _scale(known: np.ndarray, column: str) -> Scale:
    """That of a column's distinct values."""
    low, high = known.min(), known.max()
    if low >= -_ROUNDING and high <= 1 + _ROUNDING:
        return "probability"
    outside = known[(known < 0) | (known > 1)]
    if len(outside) <= 2 and len(known) > 3 * len(outside) and not (outside % 1).any():
        raise DetoxError(
            f"Column '{column}' holds probabilities, apart from {listing(map(number_text, outside))}. "
            "If that marks a missing score, empty those cells."
        )
    # Cut at 0, scores that centre on 0.5 or barely dip below 0 would nearly all predict the positive class.
    regressed = low >= -1.5 and high <= 2.5 and low + high > 0.4
    lopsided = len(outside) < len(known) / 10 or -low < high / 10 or high <= 0
    if max(high, -low) <= _LARGEST_LOGIT and ("logit" in column.lower() or not (regressed or lopsided)):
        return "logit"
    return "other"


def holds_lists(cells: pd.Series) -> bool:
    """Numbers in brackets, or between bars. Whole numbers alone are labels, or the ends of a range."""
    texts = cells[cells != ""].head(50).tolist()
    listed = [
        re.split(_BETWEEN, re.sub(_WRAPPING, " ", text).strip(" ,"))
        for text in texts
        if re.search(r"[\[({|]", text)
    ]
    numeric = [parts for parts in listed if all(re.fullmatch(_NUMBER, part) for part in parts)]
    return 2 * len(numeric) > len(texts) and any("." in part for parts in numeric for part in parts)


def list_items(cells: pd.Series) -> pd.DataFrame:
    """A column for each place in the lists. A single one keeps the name of `cells`."""
    bare = cells.str.replace(_WRAPPING, " ", regex=True).str.strip(" ,\n")
    items = bare.str.split(_BETWEEN, regex=True)
    sizes = items.str.len()[~bare.str.lower().isin(_NO_SCORE)]
    if sizes.nunique() > 1:
        row = sizes.index[int(np.argmax(sizes != sizes.iloc[0]))]
        raise DetoxError(
            f"The lists in '{cells.name}' differ in length, first in row {row}.",
            "Give each a score for every class, or choose another column as {scores}.",
        )
    table = pd.DataFrame(items.tolist(), cells.index).fillna("").astype(cells.dtype)
    names = [cells.name] if table.shape[1] == 1 else [f"{cells.name}[{place}]" for place in table.columns]
    return table.set_axis(names, axis=1)


def _each_class(
    table: pd.DataFrame,
    classes: tuple[str, ...],
    merges: Mapping[str, str],
    outputs: tuple[int, ...] | None,
    lists: str | None,
    logits: bool | None,
) -> Scores:
    """Every column is a class's, or that of a value merged into one. `lists` is the column they came from."""
    columns = list(table.columns)
    numbers = np.column_stack([_score_numbers(table[column], classes) for column in columns])
    absent = np.isnan(numbers).any(axis=1)
    if not len(known := numbers[~absent]):
        raise DetoxError(f"No row has a score in each of {listing(columns)}.", _ONE_MODEL)
    whole, called_logits = adds_up(known), all("logit" in column.lower() for column in columns)
    joined = len(set(merges.values())) < len(merges)
    if lists and (len(columns) != len(classes) or joined or not (whole or called_logits or known.min() < 0)):
        raise DetoxError(
            f"'{lists}' holds lists of {len(columns):,} numbers, which are not one model's probabilities "
            f"or logits for {listing(classes)}.",
            _ONE_MODEL,
        )
    if outputs and sorted(outputs) != [*range(len(columns))] * (len(columns) == len(classes)):
        raise DetoxError(
            f"There are {len(columns):,} scores a row, for the classes {listing(classes)}.",
            "Give {outputs} the place of each class's score, counted from 0, each place once.",
        )
    if outputs or lists:
        places, named = np.argsort(outputs or range(len(columns))), False
    else:
        in_order = whole or called_logits or (known.max() <= 0 and adds_up(np.exp(known)))
        places, named = _places(columns, classes, merges, in_order=in_order)
    vouched = whole or called_logits or logits is not None
    if len(columns) == 2 and not vouched and np.cov(known.T, ddof=0)[0, 1] >= 0:
        raise DetoxError(
            f"{listing(columns)} rise together, as two models' scores do and two classes' do not.", _ONE_MODEL
        )
    logits = bool(logits or (not whole and (called_logits or known.min() < 0)))
    each = numbers if logits else np.log(np.maximum(numbers, _SMALLEST))
    each[absent] = 0
    matrix = np.column_stack([np.logaddexp.reduce(each[:, places == at], 1) for at in range(len(classes))])
    kind = "logits" if logits else "probabilities"
    scaled = "" if logits or whole else ", scaled to add up to 1"
    text = f"{listing(columns, 4)} are read as each class's {kind}{scaled}; the highest predicts its class."
    notes = [Notice(f"scores-read-as-{kind}", text)]
    if not named:
        pairs = ", ".join(
            f"'{name}' as '{classes[at]}'" for name, at in zip(columns[:6], places, strict=False)
        )
        notes.append(Notice("scores-in-lists" if lists else "scores-in-order", f"Read {pairs}."))
    order = tuple(np.argsort(places).tolist()) if len(columns) == len(classes) else None
    return Scores(absent, False, notes, matrix=matrix, outputs=order, named=named)


def _places(
    columns: Sequence[str], classes: tuple[str, ...], merges: Mapping[str, str], *, in_order: bool
) -> tuple[np.ndarray, bool]:
    """The class of each column, and whether that is by name; else `in_order`, if they are one model's."""
    keys = name_keys([*classes, *merges])
    names = [named_in(column, keys)[0] for column in columns]
    place_of = {value_key(name): place for place, name in enumerate(classes)}
    place_of |= {value_key(old): place_of.get(value_key(new), -1) for old, new in merges.items()}
    places = np.array([-1 if name is None else place_of[value_key(name)] for name in names])
    if len(set(names)) == len(names) and set(places) == set(range(len(classes))):
        return places, True
    numbers = [next((int(part) for part in tokens(name)[::-1] if part.isdecimal()), -1) for name in columns]
    numbered = len(set(numbers)) == len(columns) and min(numbers) >= 0
    if in_order and not merges and len(columns) == len(classes) and (numbered or not any(names)):
        return np.argsort(np.argsort(numbers)) if numbered else np.arange(len(columns)), False
    if max(places) < 0 or len(set(names) - {None}) < sum(name is not None for name in names):
        cause = f"{listing(columns)} are not one model's scores for {listing(classes)}."
    elif lacking := [name for at, name in enumerate(classes) if at not in places]:
        cause = f"None of {listing(columns)} is named for {listing(lacking)}."
    else:
        extra = [column for column, place in zip(columns, places, strict=True) if place < 0]
        cause = f"No class of the target ({listing(classes)}) goes with {listing(extra)}."
    raise DetoxError(cause, _ONE_MODEL)

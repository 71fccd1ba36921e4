"""A column of scores or predictions, as class logits."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from detox_core.base.text import listing
from detox_core.data.columns.categories import clean, value_key
from detox_core.data.columns.numbers import number_text, parse_numbers
from detox_core.data.samples import Scale
from detox_core.data.scores.column_names import sole_class, tokens
from detox_core.data.shaping import merge
from detox_core.errors import Caution, DetoxError, Notice

HARD_LOGIT = 10.0

SMALLEST = 1e-300

_ROUNDING = 1e-6
_LARGEST_LOGIT = 200
_FLAGS = {"0": False, "1": True, "false": False, "true": True, "no": False, "yes": True}
_NO_SCORE = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "(missing)"}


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
    cells: pd.Series, classes: tuple[str, ...], positive: int, *, any_scale: bool = False
) -> Scores:
    """One column. With `any_scale`, numbers that are neither probabilities nor logits stay as they are."""
    if hard := hard_scores(cells, classes, positive):
        return hard
    column, numbers = str(cells.name), score_numbers(cells, classes)
    if logged := _are_log_probabilities(numbers, column):
        numbers = np.exp(numbers)
    scale = _scale(np.unique(numbers[~np.isnan(numbers)]), column, any_scale=any_scale)
    scored = sole_class(column, classes) or classes[positive]
    if scored != classes[positive] and (len(classes) > 2 or any_scale):
        raise DetoxError(
            f"'{column}' is named as the score of '{scored}', not of '{classes[positive]}'.",
            "Change {positive}, or give {scores} a column for each class.",
        )
    span = f"from {number_text(np.nanmin(numbers))} to {number_text(np.nanmax(numbers))}"
    if scale == "other":
        text = f"'{column}' runs {span}; above the threshold, in the same units, it predicts '{scored}'."
        return Scores(np.isnan(numbers), False, [Notice("scores-in-own-units", text)], numbers, scale=scale)
    bar = "the threshold" if any_scale else "0" if scale == "logit" else "0.5"
    if scale == "logit":
        text = f"'{column}' runs {span}, so it is read as logits; above {bar} predicts '{scored}'."
        margins, notes = numbers, [Notice("scores-read-as-logits", text)]
    else:
        margins = np.log(np.clip(numbers, SMALLEST, 1)) - np.log(np.clip(1 - numbers, 1e-17, 1))
        text = f"'{column}' is read as the probability of '{scored}'; above {bar} predicts it."
        notes = [Notice("scores-read-as-probabilities", text)]
    if logged:
        text = f"By its name, '{column}' holds natural logarithms of that probability."
        notes.append(Notice("scores-are-logarithms", text))
    if scored != classes[positive]:
        text = f"By its name, '{column}' scores '{scored}', so a low score predicts '{classes[positive]}'."
        margins, notes = -margins, [*notes, Caution("scores-reversed", text, "If not, rename the column.")]
    # A tie goes against the positive class, whichever place that class has.
    margins[margins == 0] = -1e-12
    return Scores(np.isnan(margins), False, notes, margins, scale=scale)


def _are_log_probabilities(numbers: np.ndarray, column: str) -> bool:
    name = " ".join(tokens(column))
    named = re.search(r"\b(log|ln) ?(p|probs?|proba|probabilit(y|ies)|softmax|sigmoid)\b", name)
    return bool(named) and np.nanmax(numbers) <= _ROUNDING


def score_numbers(cells: pd.Series, classes: tuple[str, ...]) -> np.ndarray:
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
        )
    return numbers[codes]


def merged_predictions(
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
        note = Notice("scores-are-answers", said)
        # As a place among the classes, 1 would be the other one.
        if given <= {"0", "1"} and len(classes) == 2 and positive == 0:
            remedy = "If 1 means '{other}', make that the {positive}."
            note = Caution("scores-are-answers", said, remedy, other=classes[1])
        return Scores(absent[values.codes], True, [note], margins=margins)
    return None


def _scale(known: np.ndarray, column: str, *, any_scale: bool) -> Scale:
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
    if any_scale:
        return "other"
    if high <= 0:
        raise DetoxError(
            f"Column '{column}' runs from {number_text(low)} to {number_text(high)}, which looks like "
            "log-probabilities or another scale, so its threshold is unknown.",
            "If it holds log-probabilities, name it log_prob, or set {threshold} to -0.693 (a probability of "
            "0.5). Otherwise set that to the score above which the answer is positive.",
            code="threshold-unknown",
        )
    kind = "percentages" if low >= 0 and high <= 100 else "regression outputs" if regressed else ""
    raise DetoxError(
        f"Column '{column}' runs from {number_text(low)} to {number_text(high)}, which looks like "
        f"{kind and f'{kind} or '}another scale, so its threshold is unknown.",
        "Set {threshold} to the score above which the answer is positive (0 for logits).",
        code="threshold-unknown",
    )

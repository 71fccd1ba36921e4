"""Guessing what each column of a table is for, from its name and a sample of its cells."""

import itertools
import re
from collections.abc import Sequence

import pandas as pd

from detox_core.base.text import fold, words
from detox_core.data.columns.categories import YES_LIKE, value_key
from detox_core.data.pictures.decoding import PICTURE_SUFFIXES
from detox_core.data.pictures.finder import Finder
from detox_core.data.splits import are_splits, usual_split
from detox_core.errors import DetoxError
from detox_core.spec import Spec

_SAMPLE, _MOST_REPEATS, _FEW = 60, 20, 30
_RARE, _MANY_FLAGS = 0.25, 5
_FILE = re.compile(r"(image|img|picture|photo)? ?(file|path|file ?name|file ?path|name|id)?|md5hash|hash")
_SURELY_FILE = re.compile(r"(image|img|picture|photo)? ?(file|path|file ?name|file ?path)|image|img|picture")
_SPLIT = re.compile(r"(data ?)?(split|partition)")
_MAYBE_SPLIT = re.compile(r"(data ?)?(set|subset)|usage|phase|stage|fold|.* split")
_SPLIT_FLAG = re.compile(r"(is|in|for) (train|training|test|val|valid|validation)( set| image)?")
_BARE_FLAG = re.compile(r"(train|training|test|val|validation)( set)?")
_IDENTITY = re.compile(
    r"identity( id)?|(person|subject|patient|celeb|individual|participant|lesion)"
    r" ?(id|uid|no|nbr|num|number|code)?"
)
_COUNT = re.compile(r"(no|nbr|num|number|code)\b")
_SCORE = re.compile(
    r"(model |y |predicted )?(scores?|prob|proba|probability|logits?|confidence)( .*)?"
    r"|(model |y ?)?(pred|preds|predictions?|predicted|hat)( .*)?"
)
_PICTURE_ID = re.compile(r"(image|img|picture|photo|dicom) ?(id|name|index|uid)")
_ROW_ID = re.compile(r"((sample|example|instance|item|case|row) ?)?(id|uid|uuid|idx|index|key)|sample")
_TARGET = re.compile(r"target|label|class|y|y true|truth|ground truth|true label|outcome|diagnosis")
_GROUP = re.compile(r"\b(gender|sex|race|ethnicity|skin|fitzpatrick|group|age)\b")
_ID = re.compile(r"(.* )?(id|index|uuid)|row|\(column 1\)|unnamed: 0|index level 0")
_SPLIT_FOLDER = re.compile(r"(?i)^(?:.*[/\\])?(train|training|val|valid|validation|test|testing)[/\\]")
_OF_A_FILE = re.compile(r" \(.+\.[a-z]+\)$")  # What a join adds where two tables' cells differ.


def check_readings(spec: Spec) -> None:
    """Refuse a `read_as` that a column in that role cannot have."""
    for column, how in (spec.read_as or {}).items():
        scores = () if column in spec.groups else ("positive", "negative", "classes")
        if how not in (
            ways := ("labels", "classes") if column == spec.target else ("codes", "amounts", *scores)
        ):
            remedy = "In {read_as}, choose from {ways}."
            raise DetoxError(f"'{column}' cannot be read as “{how}”.", remedy, ways=", ".join(ways))


def _named(table: pd.DataFrame, pattern: re.Pattern[str]) -> list[str]:
    return [column for column in table.columns if pattern.fullmatch(words(_OF_A_FILE.sub("", column)))]


def sample(cells: pd.Series) -> list[str]:
    """Some filled cells from all over the column."""
    spread = cells.iloc[:: max(1, len(cells) // _SAMPLE)]
    return [cell for cell in spread if cell]


def image_column(table: pd.DataFrame, finder: Finder) -> str:
    """A column whose cells lead to files; failing that, one that looks as if they should."""
    named = _named(table, _FILE)
    with_suffix = [
        column
        for column in sorted(table.columns, key=lambda column: column not in named)
        if (cells := sample(table[column]))
        and 2 * sum(cell.lower().endswith(PICTURE_SUFFIXES) for cell in cells) >= len(cells)
    ]
    found = (c for c in [*with_suffix, *named] if any(map(finder.exists, sample(table[c]))))
    return next(found, None) or next(iter(with_suffix + _named(table, _SURELY_FILE)), "")


def split_column(table: pd.DataFrame, groups: Sequence[str] = ()) -> str:
    """By its name, or under any name by its cells. A flag such as `is_train` leads to a question."""
    likely = [column for column in _named(table, _MAYBE_SPLIT) if are_splits(sample(table[column]))]
    evident = (column for column in table.columns if _holds_splits(table[column]))
    bare = (
        column
        for column in _named(table, _BARE_FLAG)
        if column not in groups and _is_split_flag(table, column)
    )
    return next(itertools.chain(_named(table, _SPLIT), likely, evident, _named(table, _SPLIT_FLAG), bare), "")


def _marked_share(cells: pd.Series) -> float:
    """Of a column of yes and no; otherwise 0."""
    shares = cells.value_counts(normalize=True)
    return (
        sum(shares[cell] for cell in shares.index if value_key(cell) in YES_LIKE) if len(shares) == 2 else 0
    )


def _is_split_flag(table: pd.DataFrame, column: str) -> bool:
    """Among many rare flags, such as `boat` and `bus`, a rare `train` is one more class."""
    if not 0 < (share := _marked_share(table[column])) < _RARE or words(column) != "train":
        return share > 0
    return sum(0 < _marked_share(cells) < _RARE for _, cells in table.items()) < _MANY_FLAGS


def folder_splits(table: pd.DataFrame) -> pd.Series | None:
    """Each row's split, where the pictures' paths lead through folders such as `train` and `test`."""
    for column in _named(table, _FILE):
        if any(_SPLIT_FOLDER.search(cell) for cell in sample(table[column])):
            splits = table[column].str.extract(_SPLIT_FOLDER, expand=False).fillna("").str.lower()
            return splits if _holds_splits(splits) and (splits != "").mean() > 0.5 else None
    return None


def _holds_splits(cells: pd.Series) -> bool:
    # A sample only rules a column out: it may miss a small split, or one on every fifth row.
    values = cells.unique() if any(cell[0].isalpha() and usual_split(cell) for cell in sample(cells)) else ()
    roles = {usual_split(cell) for cell in values if cell[:1].isalpha()}
    return "train" in roles and bool(roles & {"val", "test"})


def identity_column(table: pd.DataFrame) -> str:
    """People, or else pictures that stand on several rows."""
    # A column `person` may also say whether a picture shows one.
    people = [column for column in people_columns(table) if table[column].nunique() > 3]
    # And a `lesion_number` may count only within a patient.
    few = [column for column in people if _COUNT.search(words(column)) and table[column].nunique() <= _FEW]
    people = [name for name in people if name not in few] + [
        name for name in few if "lesion" not in words(name)
    ]
    pictures = [column for column in _named(table, _PICTURE_ID) if _repeats(table[column])]
    keys = (column for column in _named(table, _ROW_ID) if _names_pictures(table, column))
    return next(itertools.chain(people, pictures, keys), "")


def _repeats(cells: pd.Series) -> bool:
    return cells.nunique() > 3 and not cells[cells != ""].is_unique


def _names_pictures(table: pd.DataFrame, column: str) -> bool:
    """Whether rows with one id agree, as in label and group. With a count that starts afresh they do not."""
    ids = table[column]
    if not _repeats(ids) or ids.nunique() * _MOST_REPEATS < len(ids):
        return False
    rows = table[ids.duplicated(keep=False) & (ids != "")]
    agreeing = (rows.groupby(column).nunique().max() == 1) & (rows.drop(columns=column).nunique() > 1)
    return bool(agreeing.sum() >= 2)


def people_columns(table: pd.DataFrame) -> list[str]:
    return _named(table, _IDENTITY)


def picture_names(table: pd.DataFrame) -> list[str]:
    return _named(table, _SURELY_FILE) + _named(table, _PICTURE_ID)


def picture_keys(table: pd.DataFrame) -> list[str]:
    """Columns that may say which picture a row is about: its file or its id first, then any other id."""
    others = [column for column in _named(table, _ID) if column not in people_columns(table)]
    return list(dict.fromkeys(picture_names(table) + others + _named(table, _ROW_ID)))


def id_columns(table: pd.DataFrame) -> list[str]:
    """Columns that number the rows: a table's own ids first, then any index saved with it."""
    found = [column for column in _named(table, _ID) if table[column].is_unique]
    return sorted(found, key=lambda column: not words(column).endswith("id"))


def score_columns(table: pd.DataFrame) -> list[str]:
    """Columns named like a model's output: scores first, then predictions."""
    return sorted(_named(table, _SCORE), key=lambda column: bool(re.search("pred|hat", words(column))))


def target_column(table: pd.DataFrame, free: list[str]) -> str | None:
    """Among `free`: a column named like a target, or else one with two values."""
    named = [column for column in _named(table, _TARGET) if column in free]
    binary = [column for column in free if len({fold(cell) for cell in sample(table[column])}) == 2]
    return next(iter(named + sorted(binary, key=lambda column: bool(_GROUP.search(words(column))))), None)


def group_columns(free: list[str]) -> tuple[str, ...]:
    """The first of `free` that is named like a protected attribute."""
    return tuple(column for column in free if _GROUP.search(words(column)))[:1]

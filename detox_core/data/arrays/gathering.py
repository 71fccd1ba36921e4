"""One table of text, gathered from a frame or a Hugging Face Dataset and the arrays that line up with it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from PIL import Image

from detox_core.base.text import find_column, fold, listing
from detox_core.data import limits
from detox_core.data.arrays.as_text import as_array, as_text, is_column, kept_apart, plain
from detox_core.data.intake import Notes
from detox_core.data.pictures.images import CellPictures
from detox_core.data.pictures.tensors import Tensors
from detox_core.errors import DetoxError, Notice


@dataclass(kw_only=True, eq=False)
class InMemory:
    """`rows` are in the order given. `class_names` has, by column, the name of each class number."""

    layout: str
    rows: pd.DataFrame
    has_index: bool = False  # Whether the index of `rows` is the user's own.
    class_names: dict[str, list[str]] = field(default_factory=dict)
    pictures: CellPictures | None = None
    tensors: Tensors | None = None
    usual: dict[str, Any] = field(default_factory=dict)  # Fields of a set-up that the data itself suggests.
    may_shuffle: bool = False
    notes: list[Notice] = field(default_factory=list)


def of_frame(rows: pd.DataFrame, image_column: str | None) -> InMemory:
    """A column of PIL images, or of the hub's picture cells, holds the pictures."""
    held = [name for name, cells in rows.items() if cells.dtype == object and _holds_pictures(cells)]
    if (column := _picture_column(held, rows.columns, image_column)) is None:
        return InMemory(layout="DataFrame", rows=rows, has_index=True)
    pictures = CellPictures(len(rows), rows[column].tolist().__getitem__)
    return InMemory(layout="DataFrame", rows=rows.drop(columns=column), has_index=True, pictures=pictures)


def _holds_pictures(cells: pd.Series) -> bool:
    first = next(iter(cells[cells.notna()]), None)
    return isinstance(first, Image.Image) or (isinstance(first, Mapping) and "bytes" in first)


def _picture_column(held: list[Any], columns: Any, named: str | None) -> Any:
    if named is None and len(held) > 1:
        raise DetoxError(f"Several columns hold pictures: {listing(held)}.", "Choose the {image_column}.")
    if named is None:
        return next(iter(held), None)
    named = named and find_column(named, list(map(str, columns)), "the pictures")
    return next((column for column in held if str(column) == named), None)


def is_hub_dataset(data: Any) -> bool:
    """Told by its classes, so that the `datasets` library is never imported."""
    return any(kind.__module__.startswith("datasets.") for kind in type(data).__mro__) and hasattr(
        data, "with_format"
    )


def hub_class_names(data: Any) -> dict[str, list[str]]:
    features = getattr(data, "features", None) or {}
    return {name: list(about.names) for name, about in features.items() if hasattr(about, "names")}


def of_hub_dataset(data: Any, image_column: str | None) -> InMemory:
    """Its stored columns. Pictures stay where they are, and are read when they are needed."""
    if isinstance(data, Mapping):
        raise DetoxError(f"This holds several Datasets: {listing(data)}. Give one, as in data['test'].")
    if not hasattr(data, "__len__"):
        raise DetoxError("A streaming Dataset has no fixed rows. Give Dataset.from_list(list(data.take(n))).")
    held = [name for name, about in data.features.items() if type(about).__name__ == "Image"]
    stored, column = data.with_format("arrow"), _picture_column(held, data.column_names, image_column)
    rows = stored.remove_columns(held)[:].to_pandas() if len(held) < len(data.features) else None
    given = InMemory(
        layout="Hugging Face Dataset",
        rows=pd.DataFrame(index=range(len(data))) if rows is None else rows,
        class_names=hub_class_names(data),
    )
    if column is not None:
        cells = stored.select_columns(column)
        given.pictures = CellPictures(len(data), lambda row: cells[row].column(0)[0].as_py())
    return given


class Gathering:
    """Rows are matched by position, and only where no length and no pandas index says otherwise."""

    def __init__(self, given: InMemory | None) -> None:
        self.columns: dict[str, pd.Series] = {}
        self.notes = Notes(given.notes if given else ())
        self._given, self._raw = given, dict[str, pd.Series]()
        self._sized: tuple[str, int] | None = None
        self._indexed: tuple[str, pd.Index] | None = None
        if given is None:
            return
        self.line_up(given.rows if given.has_index else given.rows.index, "the data", own=True)
        levels = [name for name in given.rows.index.names if name is not None and name not in given.rows]
        if len(given.rows.columns) > limits.MAX_COLUMNS:
            raise DetoxError(f"The data has over {limits.MAX_COLUMNS:,} columns. Keep those that you need.")
        for title, cells in (given.rows.reset_index(levels) if levels else given.rows).items():
            name = self._free(_title(title) or f"(column {len(self._raw) + 1})")
            self._raw[name] = cells
            if (text := as_text(kept_apart(cells, name))) is not None:
                self.columns[name] = text
            else:
                unread = f"Column '{name}' holds neither text nor numbers, and was not read."
                self.notes.add("column-unread", unread, columns=[name])

    @property
    def size(self) -> int:
        return self._sized[1] if self._sized else 0

    def is_name(self, values: Any) -> bool:
        return isinstance(values, str) and self._given is not None

    def values_of(self, values: Any, argument: str) -> Any:
        """`values` once lined up, or the cells of the column that it names."""
        if self.is_name(values):
            return self._raw[find_column(values, list(self._raw), f"`{argument}`")]
        if isinstance(values, str):
            raise DetoxError(
                f"`{argument}` is the text '{values[:80]}', and there is no table in which to find such a "
                "column. Give its values, or give the table to Study."
            )
        if not is_column(values := plain(values)):
            as_array(values, argument)
        self.line_up(values, f"`{argument}`")
        return values

    def holds_vectors(self, name: str) -> bool:
        return any(fold(name) == fold(own) for own in self._raw if own not in self.columns)

    def line_up(self, values: Any, what: str, *, own: bool = False) -> None:
        if self._given and self._given.may_shuffle and not own:
            raise DetoxError(
                f"A loader may shuffle, so {what} cannot be matched to its images. Put the values into its "
                "batches, or give its Dataset."
            )
        first, size = self._sized = self._sized or (what, len(values))
        if not 0 < size <= limits.MAX_ROWS:
            raise DetoxError(f"There are {size:,} rows in {what}. Give from 1 to {limits.MAX_ROWS:,}.")
        if len(values) != size:
            raise DetoxError(
                f"There are {len(values):,} rows in {what}, but {size:,} in {first}. Give one entry for each "
                "row, in the same order."
            )
        if isinstance(values, pd.Series | pd.DataFrame):
            first, index = self._indexed = self._indexed or (what, values.index)
            if not values.index.equals(index):
                raise DetoxError(
                    f"The pandas index of {what} differs from that of {first}, so rows could be mismatched. "
                    "Match them by index with .reindex(), or by position with .to_numpy()."
                )

    def add(self, values: Any, argument: str, usual: str) -> list[str]:
        """The names of the columns that `values` names or holds. Those without a name are called `usual`."""
        if self.is_name(values):
            return [find_column(values, list(self.columns), f"`{argument}`")]
        if isinstance(values, Mapping):
            named = [
                (_title(name), self.values_of(part, f"{argument}[{name!r}]")) for name, part in values.items()
            ]
            return [self._put(part, argument, name or usual, usual) for name, part in named]
        if self._lists_columns(values):
            numbered = (f"{usual}_{place}" if len(values) > 1 else usual for place in range(len(values)))
            return [
                name
                for part, own in zip(values, numbered, strict=True)
                for name in self.add(part, argument, own)
            ]
        values = self.values_of(values, argument)
        if isinstance(values, pd.DataFrame):
            parts = [
                (title if isinstance(title, str | tuple) else "", part) for title, part in values.items()
            ]
        elif isinstance(values, pd.Series | pd.Index | pd.Categorical):
            parts = [(name if isinstance(name := getattr(values, "name", ""), str) else "", values)]
        else:
            array = as_array(values, argument)
            parts = [("", part) for part in (array.T if array.ndim == 2 else [array])]
        names = [usual] if len(parts) == 1 else [f"{usual}_{place}" for place in range(len(parts))]
        return [
            self._put(part, argument, _title(title) or name, name)
            for (title, part), name in zip(parts, names, strict=True)
        ]

    def _lists_columns(self, values: Any) -> bool:
        """Whether a list holds columns or their names, and not one entry a row."""
        if not isinstance(values, list | tuple) or not self._sized:
            return False
        if len(values) == self.size:
            return all(
                isinstance(part, pd.Series) or (self.is_name(part) and part in self.columns)
                for part in values
            )
        return all(self.is_name(part) or (is_column(part) and len(part) == self.size) for part in values)

    def _put(self, values: Any, argument: str, name: str, usual: str) -> str:
        if not isinstance(values, pd.Series | pd.Index | pd.Categorical):
            values = as_array(values, argument)
            values = values.astype(object) if values.dtype.kind in "USVO" else values
        flat = values.ndim == 1
        cells = pd.Series(values, dtype=object if values.dtype == object else None) if flat else None
        text = None if cells is None else as_text(kept_apart(cells, name) if argument == "groups" else cells)
        if text is None:
            raise DetoxError(
                f"`{argument}` holds several values for one row, or rows of different lengths. Give one "
                "word or number a row in each column."
            )
        if self._given and name in self.columns and self.columns[name].equals(text):
            return name
        name = name if self._free(name) == name else self._free(usual)
        self.columns[name] = text
        return name

    def _free(self, name: str) -> str:
        taken = {fold(other) for other in (*self.columns, *self._raw)}
        while fold(name) in taken:
            name += " (again)"
        return name

    def table(self) -> pd.DataFrame:
        """Its index counts the rows from 0, as `iloc` does."""
        rows, columns = pd.RangeIndex(self.size), dict(self.columns)
        # An index of the user's own names the rows.
        if self._indexed and (index := self._indexed[1]).nlevels == 1 and not index.equals(rows):
            names = as_text(index.to_series())
            columns |= {} if names is None or self._free("index") != "index" else {"index": names}
        return pd.DataFrame(columns, rows)


def _title(name: Any) -> str:
    text = " ".join(map(str, name)) if isinstance(name, tuple) else str(name)
    return " ".join(text.encode(errors="backslashreplace").decode().split())

"""Data that was handed over from Python, before it becomes text: a data frame, or a Hugging Face Dataset."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from PIL import Image

from detox_core.base.text import find_column, listing
from detox_core.data.pictures.images import CellPictures
from detox_core.data.pictures.tensors import Tensors
from detox_core.errors import DetoxError, Notice


@dataclass(kw_only=True, eq=False)
class Given:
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


def of_frame(rows: pd.DataFrame, image_column: str | None) -> Given:
    """A column of PIL images, or of the hub's picture cells, holds the pictures."""
    held = [name for name, cells in rows.items() if cells.dtype == object and _holds_pictures(cells)]
    if (column := _picture_column(held, rows.columns, image_column)) is None:
        return Given(layout="DataFrame", rows=rows, has_index=True)
    pictures = CellPictures(len(rows), rows[column].tolist().__getitem__)
    return Given(layout="DataFrame", rows=rows.drop(columns=column), has_index=True, pictures=pictures)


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


def of_hub_dataset(data: Any, image_column: str | None) -> Given:
    """Its stored columns. Pictures stay where they are, and are read when they are needed."""
    if isinstance(data, Mapping):
        raise DetoxError(f"This holds several Datasets: {listing(data)}. Give one, as in data['test'].")
    if not hasattr(data, "__len__"):
        raise DetoxError("A streaming Dataset has no fixed rows. Give Dataset.from_list(list(data.take(n))).")
    held = [name for name, about in data.features.items() if type(about).__name__ == "Image"]
    stored, column = data.with_format("arrow"), _picture_column(held, data.column_names, image_column)
    rows = stored.remove_columns(held)[:].to_pandas() if len(held) < len(data.features) else None
    given = Given(
        layout="Hugging Face Dataset",
        rows=pd.DataFrame(index=range(len(data))) if rows is None else rows,
        class_names=hub_class_names(data),
    )
    if column is not None:
        cells = stored.select_columns(column)
        given.pictures = CellPictures(len(data), lambda row: cells[row].column(0)[0].as_py())
    return given

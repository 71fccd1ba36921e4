"""Data that was handed over from Python, before it becomes text: a data frame, or a Hugging Face Dataset."""

import hashlib
import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from detox_core.base import jobs
from detox_core.base.text import find_column, listing
from detox_core.data.pictures.decoding import BadPicture, decode, examine
from detox_core.data.pictures.images import HeldPictures
from detox_core.data.pictures.tensors import Tensors
from detox_core.errors import Caution, DetoxError, Notice


class GivenPictures(HeldPictures):
    """`fetch` gives a row's picture: a PIL image, a file's bytes, or the hub's {"bytes", "path"}."""

    def __init__(self, size: int, fetch: Callable[[int], Any]) -> None:
        super().__init__(np.arange(size), np.arange(size))
        self._fetch, self._digests = fetch, dict[int, str]()

    def _content(self, row: int) -> bytes:
        cell = self._fetch(item := int(self._items[row]))
        try:
            if isinstance(cell, Mapping):
                cell = cell.get("bytes") or (cell.get("path") and Path(cell["path"]).read_bytes())
            elif isinstance(cell, Image.Image):
                # Through a file's bytes, so that it is turned upright and into RGB as any other is.
                plain = cell.mode in ("1", "L", "LA", "P", "RGB", "RGBA")
                cell.save(
                    file := io.BytesIO(), "PNG" if plain else "TIFF", exif=cell.getexif(), compress_level=0
                )
                cell = file.getvalue()
        except (OSError, ValueError) as error:
            raise BadPicture(self.name(row), "the picture cannot be read") from error
        if not isinstance(cell, bytes):
            raise BadPicture(self.name(row), "the row has no picture")
        digest = hashlib.sha256(cell).hexdigest()
        if self._digests.setdefault(item, digest) != digest:
            raise DetoxError(
                f"The picture of row {item} has changed since it was read. Make the study again."
            )
        return cell

    def open(self, row: int) -> Image.Image:
        return decode(self._content(row), self.name(row))

    def digest(self, row: int) -> str:
        if (item := int(self._items[row])) not in self._digests:
            self._content(row)
        return self._digests[item]

    def check(self) -> tuple[dict[int, str], list[Notice]]:
        faults, dim = {}, 0
        for row in range(len(self)):
            jobs.report("Checking pictures", row, len(self))
            try:
                dim += examine(self._content(row), self.name(row))
            except BadPicture as error:
                faults[row] = error.reason
        text = f"{dim:,} of the pictures use only the lower of their 16 bits, so the model sees them dark."
        caution = Caution("pictures-dim", text, "Scale them as they were in training.")
        return faults, [caution] if dim > len(self) / 20 else []


@dataclass(kw_only=True, eq=False)
class Given:
    """`rows` are in the order given. `class_names` has, by column, the name of each class number."""

    layout: str
    rows: pd.DataFrame
    has_index: bool = False  # Whether the index of `rows` is the user's own.
    class_names: dict[str, list[str]] = field(default_factory=dict)
    pictures: GivenPictures | None = None
    tensors: Tensors | None = None
    usual: dict[str, Any] = field(default_factory=dict)  # Fields of a set-up that the data itself suggests.
    may_shuffle: bool = False
    notes: list[Notice] = field(default_factory=list)


def of_frame(rows: pd.DataFrame, image_column: str | None) -> Given:
    """A column of PIL images, or of the hub's picture cells, holds the pictures."""
    held = [name for name, cells in rows.items() if cells.dtype == object and _holds_pictures(cells)]
    if (column := _picture_column(held, rows.columns, image_column)) is None:
        return Given(layout="DataFrame", rows=rows, has_index=True)
    pictures = GivenPictures(len(rows), rows[column].tolist().__getitem__)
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
        given.pictures = GivenPictures(len(data), lambda row: cells[row].column(0)[0].as_py())
    return given

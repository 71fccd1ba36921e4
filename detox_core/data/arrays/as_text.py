"""Python's values as the columns and the text that a table's file would hold."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from detox_core.base.arguments import kind_of
from detox_core.data.columns.categories import value_key
from detox_core.data.tables.reading import TEXT
from detox_core.errors import DetoxError

_MOST_UNBINNED = 12
_TRUTH = {"true": "1", "false": "0"}


def plain(values: Any) -> Any:
    """A tensor as an array, and another library's table or column as pandas' own."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        return (values.float() if "bfloat" in str(values.dtype) else values).numpy()
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.array(None), values.data.astype(object))
    if isinstance(values, np.ndarray) and values.dtype.names:
        return pd.DataFrame(values)
    return values.to_pandas() if hasattr(values, "to_pandas") else values


def is_column(values: Any) -> bool:
    listed = isinstance(values, Sequence) and not isinstance(values, str | bytes)
    return listed or getattr(values, "ndim", 0) > 0


def as_array(values: Any, argument: str) -> np.ndarray:
    """One entry a row. Rows that are lists or arrays themselves become a second axis."""
    if not is_column(values := plain(values)):
        raise DetoxError(
            f"`{argument}` is {kind_of(values)}. Give an array, a list or a Series with one entry a row."
        )
    # A list is not left to NumPy, which would turn a NaN among words into the word.
    array = np.asarray(values) if hasattr(values, "ndim") else np.fromiter(values, object)
    if array.dtype != object or array.ndim > 1 or not len(array) or not all(map(is_column, array)):
        return array
    rows = [plain(row) for row in array]
    if len(set(map(len, rows))) > 1 or any(len(row) and isinstance(row, set) for row in rows):
        return array
    return np.stack([row if isinstance(row, np.ndarray) else np.fromiter(row, object) for row in rows])


def as_numbers(values: Any, argument: str) -> np.ndarray:
    """With NaN where a value is absent."""
    array = as_array(values, argument)
    try:
        return array if array.dtype.kind in "fiub" else np.where(pd.isna(array), np.nan, array).astype(float)
    except (TypeError, ValueError) as error:
        raise DetoxError(f"`{argument}` must hold numbers, and as many on every row.") from error


def as_text(cells: pd.Series) -> pd.Series | None:
    """Trimmed text, empty where a value is absent. None if the cells hold more than a table can."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        names = as_text(pd.Series(cells.cat.categories))
        if names is None:
            return None
        return _series(
            pa.array([*names, ""], pa.large_string()).take(cells.cat.codes.to_numpy(int) % (len(names) + 1))
        )
    if cells.dtype.kind in "fiu":
        numbers = pa.array(
            cells.astype(np.float32) if cells.dtype == np.float16 else _native(cells), from_pandas=True
        )
        return _series(numbers.cast(pa.large_string()))
    if cells.dtype == bool:
        return _series(pa.array(["False", "True"], pa.large_string()).take(cells.to_numpy(np.int8)))
    if pd.api.types.infer_dtype(cells) == "string":
        with contextlib.suppress(UnicodeError, pa.ArrowException):
            return _series(pa.array(cells, pa.large_string(), from_pandas=True))
    try:
        return _series(pa.array([_text(cell) for cell in cells], pa.large_string()))
    except TypeError:
        return None


def _native(cells: pd.Series) -> Any:
    """Arrow takes neither sparse columns, nor another byte order, nor more than 64 bits."""
    if isinstance(cells.dtype, pd.SparseDtype):
        return np.asarray(cells)
    if isinstance(cells.dtype, np.dtype):
        return cells.to_numpy().astype(f"{cells.dtype.kind}{min(cells.dtype.itemsize, 8)}", copy=False)
    return cells


def _series(texts: "pa.Array | pa.ChunkedArray") -> pd.Series:
    return pd.Series(pd.array(pc.utf8_trim_whitespace(texts.fill_null("")), TEXT))


def _text(cell: Any) -> str:
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, str):
        return cell.encode(errors="backslashreplace").decode()
    if hasattr(cell, "shape") and cell.shape == () and not isinstance(cell, np.generic):
        return _text(plain(cell)[()])
    if is_column(cell) and all(isinstance(part, str) for part in cell):
        return "|".join(map(_text, cell)) or "[]"  # Several labels, as a Parquet file's lists are read.
    if is_column(cell) or isinstance(cell, Mapping | set) or hasattr(cell, "getpixel"):
        raise TypeError
    return "" if pd.isna(cell) else str(cell)


def kept_apart(cells: pd.Series, name: str) -> pd.Series:
    """Many numbers would be binned. Those that are declared to be categories get words, and so are not."""
    if not isinstance(cells.dtype, pd.CategoricalDtype):
        return cells
    codes = cells.cat.categories
    many = codes.dtype.kind in "fiu" and len(codes) > _MOST_UNBINNED
    return cells.cat.rename_categories([f"{name} {code}" for code in codes]) if many else cells


def as_in_a_file(text: str, column: str) -> str:
    """A value without the word that `kept_apart` gave it, and a date without its midnight."""
    bare = text.removeprefix(f"{column} ")
    return (bare if bare.lstrip("-")[:1].isdigit() else text).removesuffix(" 00:00:00")


def class_key(text: str) -> str:
    """Like `value_key`, with True equal to 1, as in Python."""
    return _TRUTH.get(key := value_key(text), key)

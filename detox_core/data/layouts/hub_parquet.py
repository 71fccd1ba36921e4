"""Hugging Face's Parquet files: pictures inside the table, and class names in its metadata."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
import pyarrow as pa

from detox_core.base import jobs
from detox_core.base.questions import ask
from detox_core.base.text import counted, fold, listing, words
from detox_core.data import limits
from detox_core.data.archives import check_expansion, stored_file, unpack_once
from detox_core.data.files import is_hidden, stamp, visible_files
from detox_core.data.intake import Notes
from detox_core.data.layouts.layout import Layout, order_note, shard_splits, text_table
from detox_core.data.splits import speaks_of_split
from detox_core.data.tables.reading import TEXT, from_arrow, listed_type
from detox_core.data.tables.unpacked_size import check_parquet, rows_at_once
from detox_core.errors import Choice, DetoxError
from detox_core.spec import Spec

if TYPE_CHECKING:
    import pyarrow.parquet as pq

_PICTURE_NAMES = ("image", "img", "picture", "photo", "jpg", "png")
_BATCH_ROWS = 64
_BUFFER_BYTES = 2**20
_FILES_A_FOLDER = 1_000


def read_hub_parquet(path: Path, spec: Spec) -> Layout | None:
    """One file, or a folder of shards. The pictures are copied out once, so that any one opens quickly."""
    shards = _shards(path)
    if not (columns := _picture_columns(shards[0]) if shards else []):
        return None
    _check(path, shards)
    column, stamps, notes = _chosen(columns, spec), {shard: stamp(shard) for shard in shards}, Notes()
    parts = [_labels(shard, column, notes) for shard in shards]
    table, root = text_table(pd.concat(parts)), path if path.is_dir() else path.parent
    if len(set(splits := shard_splits(shards, root))) > 1 and "split" not in table:
        table["split"] = pd.array(pd.Series(splits).repeat([len(part) for part in parts]), TEXT)
    if len(columns) > 1:
        notes.add("pictures-column", f"Of the columns of pictures {listing(columns)}, '{column}' was read.")
    if len(shards) > 1:
        notes.add(
            "tables-joined",
            f"Read {counted(len(shards), 'Parquet file')}: {listing((s.name for s in shards), 3)}.",
        )
    folder = unpack_once(shards, lambda folder: _copy_pictures(shards, column, len(table), folder), column)
    files, folder = _files(table[column].tolist(), folder, (root, shards[0].parent, root.parent))
    table[column] = pd.array(files, TEXT)
    fairface = {"age", "gender", "race", "service_test"} <= set(table.columns)
    return Layout(
        name="FairFace" if fairface else "Hugging Face Parquet",
        table=table,
        notes=list(dict.fromkeys(notes)),
        folder=folder,
        image_column=column,
        stamps=stamps,
        task=Spec(target="gender", groups=("race", "age"), image_column=column) if fairface else None,
    )


def _shards(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path] if path.suffix.lower() == ".parquet" else []
    # Looking two levels down first spares a walk through every folder of pictures.
    if not any(not is_hidden(file.name) for top in ("", "*/") for file in path.glob(f"{top}*.parquet")):
        return []
    shards = [path / name for name in visible_files(path) if name.endswith(".parquet")]
    return [] if any(path.glob("*.csv")) else shards


@contextlib.contextmanager
def _opened(shard: Path) -> Iterator["pq.ParquetFile"]:
    import pyarrow.parquet as pq

    with shard.open("rb") as stream:
        try:
            yield pq.ParquetFile(stream, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        except (pa.ArrowException, OSError, ValueError) as error:
            if getattr(error, "errno", None):  # The disk's failure, not the file's.
                raise
            raise DetoxError(
                f"{shard.name} is a damaged Parquet file. Write or download it again."
            ) from error


def _holds_pictures(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0 and kind.num_fields <= 2


def _picture_columns(shard: Path) -> list[str]:
    with contextlib.suppress(DetoxError), _opened(shard) as file:
        return [field.name for field in file.schema_arrow if _holds_pictures(field.type)]
    return []


def _chosen(columns: list[str], spec: Spec) -> str:
    """The one that was named, or the only one, or the only one whose name says no more than `image`."""
    named = [column for column in columns if fold(column) == fold(spec.image_column or "")]
    plain = [column for column in columns if words(column) in _PICTURE_NAMES]
    if len(found := named or plain or columns) > 1:
        choices = (Choice(column, {"image_column": column}) for column in columns)
        ask("pictures-column", "Which column holds the pictures that the model takes?", *choices)
    return found[0]


def _files(paths: list[str], unpacked: Path, places: tuple[Path, ...]) -> tuple[list[str], Path]:
    """Each row's file, and the folder that they start from. A row without bytes has only its path."""
    copied = set(visible_files(unpacked))
    names = [_file_name(row) for row in range(len(paths))]
    first = next((path for path, name in zip(paths, names, strict=True) if path and name not in copied), "")
    first = Path(first.rpartition("::")[2]).name if "::" in first else first
    root = next((place for place in places if os.path.exists(place / first)), places[0])  # noqa: PTH110
    if not copied:
        return [stored_file(path, root) for path in paths], root
    pairs = zip(paths, names, strict=True)
    return [n if n in copied or not p else str(root / stored_file(p, root)) for p, n in pairs], unpacked


def _check(path: Path, shards: list[Path]) -> None:
    rows, size, schemas = 0, 0, []
    for shard in shards:
        with _opened(shard) as file:
            rows += file.metadata.num_rows
            size += sum(file.metadata.row_group(at).total_byte_size for at in range(file.num_row_groups))
            schemas.append(file.schema_arrow.names)
        if schemas[-1] != schemas[0] or _picture_columns(shard) != _picture_columns(shards[0]):
            raise DetoxError(
                f"{shard.name} and {shards[0].name} have different columns. "
                "Give one file, or a folder that holds the shards of one data set."
            )
    if not rows:
        raise DetoxError(f"{path.name} has no rows. Give a file with one row a picture.")
    # The hub keeps each variant of a data set in a folder of its own, with the same rows in each.
    in_splits = any(speaks_of_split(shard.parent.name) for shard in shards)
    folders = sorted({shard.parent.parent if in_splits else shard.parent for shard in shards})
    if len(folders) > 1:
        choices = (Choice(os.path.relpath(f, path), {"data": str(f)}) for f in folders if path in f.parents)
        ask("which-table", f"{path.name} holds several sets of Parquet files. Which is meant?", *choices)
    if rows > limits.MAX_PICTURES:
        raise DetoxError(
            f"{path.name} holds more than the limit of {limits.MAX_PICTURES:,} pictures. Keep fewer."
        )
    check_expansion(path.name, size, sum(shard.stat().st_size for shard in shards), limits.MAX_UNPACKED_BYTES)


def _labels(shard: Path, picture_column: str, notes: Notes) -> pd.DataFrame:
    """The paths of the pictures and every other column, as text, with a row even for a blank one."""
    with _opened(shard) as file:
        schema, rows = file.schema_arrow, file.metadata.num_rows
        pictures = [field.name for field in schema if _holds_pictures(field.type)]
        check_parquet(shard, shard.name, shard.stat().st_size, [f"{name}.bytes" for name in pictures])
        others = file.read([name for name in schema.names if name not in pictures])
        others.validate(full=True)
        paths = file.read([f"{picture_column}.path"]).flatten().columns or [pa.nulls(rows)]
        columns = dict(zip(others.column_names, others.columns, strict=True)) | {picture_column: paths[0]}
    for column, names in _class_names(schema).items():
        if column in columns and listed_type(columns[column].type) is not None:
            name_of = dict(enumerate(names))
            cells = [cell and [name_of.get(c, str(c)) for c in cell] for cell in columns[column].to_pylist()]
            columns[column] = pa.array(cells, pa.list_(pa.string()))
    table = from_arrow(pa.table(columns), shard.name, notes).reindex(range(1, rows + 1)).fillna("")
    for column, names in _class_names(schema).items():
        if column in table and listed_type(schema.field(column).type) is None:
            # -1 is the hub's mark for a row with no label.
            known = {"-1": "", "": "", **{str(code): name for code, name in enumerate(names)}}
            if unknown := set(table[column].unique()) - known.keys():
                raise DetoxError(
                    f"Column '{column}' of {shard.name} holds {listing(sorted(unknown))}, for which the "
                    "file has no class name. Export it again."
                )
            table[column] = table[column].map(known)
            notes += order_note(column, names)
    return table


def _class_names(schema: pa.Schema) -> dict[str, list[str]]:
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        # A list of labels is {"feature": ...} or [...], by the library's version.
        inner = {c: f[0] if isinstance(f, list) else f.get("feature", f) for c, f in features.items()}
        return {
            column: [str(name).strip() for name in feature["names"]]
            for column, feature in inner.items()
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel" and "names" in feature
        }
    except (TypeError, LookupError, ValueError, AttributeError):
        return {}


def _file_name(row: int) -> str:
    return f"{row // _FILES_A_FOLDER}/row-{row + 1}"


def _copy_pictures(shards: list[Path], column: str, total: int, folder: Path) -> None:
    row = written = 0
    for shard in shards:
        with _opened(shard) as file:
            stored = [file.metadata.row_group(at).total_byte_size for at in range(file.num_row_groups)]
            rows = rows_at_once(max(stored, default=0), _BATCH_ROWS)
            for batch in file.iter_batches(rows, columns=[f"{column}.bytes"], use_threads=False):
                for cell in batch.column(0).to_pylist():
                    if cell and cell["bytes"]:
                        (folder / _file_name(row)).parent.mkdir(exist_ok=True)
                        written += (folder / _file_name(row)).write_bytes(cell["bytes"])
                    row += 1
                # Repeated pictures are stored once, so the file's own sizes may understate this.
                check_expansion(shard.name, written, written, limits.MAX_UNPACKED_BYTES)
                jobs.report("Unpacking the pictures", row, total)

"""Hugging Face's Parquet files: pictures inside the table, and class names in its metadata."""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
import pyarrow as pa

from detox_core.base import jobs
from detox_core.base.text import counted, listing
from detox_core.data import limits
from detox_core.data.archives import check_expansion, unpack_once
from detox_core.data.files import is_hidden, stamp, visible_files
from detox_core.data.intake import Notes
from detox_core.data.layouts.layout import Layout, check_count, order_note, text_table
from detox_core.data.splits import usual_split
from detox_core.data.tables.reading import TEXT, from_arrow
from detox_core.data.tables.unpacked_size import check_parquet, rows_at_once
from detox_core.errors import DetoxError
from detox_core.spec import Spec

if TYPE_CHECKING:
    import pyarrow.parquet as pq

_BATCH_ROWS = 64
_BUFFER_BYTES = 2**20
_FILES_A_FOLDER = 1_000


def read_hub_parquet(path: Path) -> Layout | None:
    """One file, or a folder of shards. The pictures are copied out once, so that any one opens quickly."""
    shards = _shards(path)
    column = _picture_column(shards[0]) if shards else None
    if column is None:
        return None
    _check(path, shards, column)
    stamps = {shard: stamp(shard) for shard in shards}
    notes = Notes()
    parts = [_labels(shard, column, notes) for shard in shards]
    table = text_table(pd.concat(parts))
    splits = [_split(shard) for shard in shards]
    if all(splits) and len(set(splits)) > 1 and "split" not in table:
        table["split"] = pd.array(pd.Series(splits).repeat([len(part) for part in parts]), TEXT)
    if len(shards) > 1:
        notes.add(
            "tables-joined",
            f"Read {counted(len(shards), 'Parquet file')}: {listing((s.name for s in shards), 3)}.",
        )
    table[column] = pd.array([_file_name(row) for row in range(len(table))], TEXT)
    fairface = {"age", "gender", "race", "service_test"} <= set(table.columns)
    return Layout(
        name="FairFace" if fairface else "Hugging Face Parquet",
        table=table,
        notes=list(dict.fromkeys(notes)),
        folder=unpack_once(shards, lambda folder: _copy_pictures(shards, column, len(table), folder)),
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


def _picture_column(shard: Path) -> str | None:
    with contextlib.suppress(DetoxError), _opened(shard) as file:
        for field in file.schema_arrow:
            if pa.types.is_struct(field.type) and field.type.get_field_index("bytes") >= 0:
                return str(field.name) if "binary" in str(field.type["bytes"].type) else None
    return None


def _check(path: Path, shards: list[Path], column: str) -> None:
    rows, size, schemas = 0, 0, []
    for shard in shards:
        with _opened(shard) as file:
            rows += file.metadata.num_rows
            size += sum(file.metadata.row_group(at).total_byte_size for at in range(file.num_row_groups))
            schemas.append(file.schema_arrow.names)
        if schemas[-1] != schemas[0] or _picture_column(shard) != column:
            raise DetoxError(
                f"{shard.name} and {shards[0].name} have different columns. "
                "Give one file, or a folder that holds the shards of one data set."
            )
    if not rows:
        raise DetoxError(f"{path.name} has no rows. Give a file with one row a picture.")
    # The hub keeps each variant of a data set in a folder of its own, with the same rows in each.
    folders = {shard.parent for shard in shards if not usual_split(shard.parent.name)}
    if len(folders) > 1:
        names = listing(sorted(os.path.relpath(folder, path) for folder in folders))
        raise DetoxError(f"{path.name} holds several sets of Parquet files: {names}. Give the path of one.")
    check_count(rows, path)
    check_expansion(path.name, size, sum(shard.stat().st_size for shard in shards), limits.MAX_UNPACKED_BYTES)


def _labels(shard: Path, picture_column: str, notes: Notes) -> pd.DataFrame:
    """Every other column as text, with one row for each of the file's, even a blank one."""
    with _opened(shard) as file:
        schema, rows = file.schema_arrow, file.metadata.num_rows
        check_parquet(shard, shard.name, shard.stat().st_size, picture_column)
        others = file.read([name for name in schema.names if name != picture_column])
        others.validate(full=True)
        table = from_arrow(others, shard.name, notes).reindex(range(1, rows + 1)).fillna("")
    for column, names in _class_names(schema).items():
        if column in table:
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
        return {
            column: [str(name).strip() for name in feature["names"]]
            for column, feature in features.items()
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel" and "names" in feature
        }
    except (TypeError, KeyError, ValueError, AttributeError):
        return {}


def _split(shard: Path) -> str:
    """The split in a name such as train-00000-of-00002.parquet, or train/0000.parquet."""
    names = (*re.split(r"[-_.]", shard.stem), shard.parent.name)
    return next((name for name in names if name.isalpha() and usual_split(name)), "")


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
                    # A row with no bytes gets no file, and is later listed as missing.
                    if cell and cell["bytes"]:
                        (folder / _file_name(row)).parent.mkdir(exist_ok=True)
                        written += (folder / _file_name(row)).write_bytes(cell["bytes"])
                    row += 1
                # Repeated pictures are stored once, so the file's own sizes may understate this.
                check_expansion(shard.name, written, written, limits.MAX_UNPACKED_BYTES)
                jobs.report("Unpacking the pictures", row, total)

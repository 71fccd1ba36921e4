"""How large a packed table is once read. Parquet and xlsx store a repeated value once, however long."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from detox_core.data import limits
from detox_core.errors import DetoxError

if TYPE_CHECKING:
    import pyarrow.parquet as pq

CELL_BYTES = 8  # Even an empty one takes these.
_AT_ONCE_BYTES = 2**28


def check_table(name: str, size: int, rows: int, packed: int) -> None:
    """`size` is the bytes that `rows` rows take when read, from a file of `packed` bytes."""
    allowed = max(limits.FREELY_UNPACKED_BYTES, limits.MAX_EXPANSION * packed)
    allowed += limits.FREE_BYTES_A_ROW * rows
    if size > min(allowed, limits.MAX_UNPACKED_TABLE_BYTES):
        limit = f"{limits.MAX_UNPACKED_TABLE_BYTES // 10**6:,} MB"
        limit = f"{limits.MAX_EXPANSION} times its size" if size > allowed else limit
        raise DetoxError(
            f"{name} unpacks to more than the limit of {limit}. "
            "Keep only the columns that you need, and shorten any long value that repeats."
        )


def rows_at_once(stored: int, most: int) -> int:
    """No value is longer than the `stored` bytes that it comes from."""
    return min(max(_AT_ONCE_BYTES // max(stored, 1), 1), most)


def check_parquet(
    source: pa.NativeFile | Path, name: str, packed: int, skipped: Collection[str] = ()
) -> None:
    """Measure every column but the `skipped` ones, without writing its repeats out."""
    import pyarrow.parquet as pq

    metadata, size = pq.read_metadata(source), 0
    leaves = [metadata.schema.column(place) for place in range(metadata.num_columns)]
    places = [at for at, leaf in enumerate(leaves) if leaf.path not in skipped]
    repeating = []
    for group in range(metadata.num_row_groups):
        for place in places:
            chunk = metadata.row_group(group).column(place)
            size += chunk.num_values * (CELL_BYTES + max(leaves[place].length or 0, 0))
            repeats = any("DICTIONARY" in kind or kind == "DELTA_BYTE_ARRAY" for kind in chunk.encodings)
            if chunk.physical_type == "BYTE_ARRAY" and repeats:
                repeating.append((group, place, chunk))
            check_table(name, size := size + chunk.total_uncompressed_size, metadata.num_rows, packed)
    plain = pq.ParquetFile(source, metadata=metadata)
    coded = pq.ParquetFile(source, metadata=metadata, read_dictionary=[leaves[at].path for at in places])
    for group, place, chunk in repeating:
        size -= chunk.total_uncompressed_size
        for part in _parts(plain, coded, group, place):
            check_table(name, size := size + _text_bytes(part), metadata.num_rows, packed)


def _parts(plain: "pq.ParquetFile", coded: "pq.ParquetFile", group: int, place: int) -> Iterator[pa.Array]:
    chunk = plain.metadata.row_group(group).column(place)
    # Arrow cannot read these as a dictionary, so they are written out a few rows at a time.
    if any(kind.startswith("DELTA") for kind in chunk.encodings):
        file, rows = plain, rows_at_once(chunk.total_uncompressed_size, 2**16)
    else:
        file, rows = coded, 2**20
    for batch in file.reader.iter_batches(rows, [group], column_indices=[place], use_threads=False):
        yield batch.column(0)


def _text_bytes(values: pa.Array) -> int:
    if pa.types.is_dictionary(values.type):
        values.validate(full=True)
        return int(pc.sum(pc.binary_length(values.dictionary).take(values.indices)).as_py() or 0)
    if pa.types.is_struct(values.type):
        return sum(map(_text_bytes, values.flatten()))
    return _text_bytes(values.values) if pa.types.is_nested(values.type) else int(values.nbytes)

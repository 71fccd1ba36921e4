"""Reading a CSV, TSV, xlsx, Parquet or JSON Lines file into a table of text, however it was saved."""

import datetime
import io
import itertools
import re
import warnings
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from detox_core.base import jobs
from detox_core.base.questions import ask
from detox_core.base.text import counted, fold, listing
from detox_core.data import limits
from detox_core.data.archives import check_expansion
from detox_core.data.columns.names import says_scores
from detox_core.data.intake import Notes
from detox_core.data.tables.text import SAMPLE_ROWS, decode, delimited_rows, is_json, json_records
from detox_core.data.tables.unpacked_size import CELL_BYTES, check_parquet, check_table
from detox_core.errors import Choice, DetoxError
from detox_core.spec import Spec

JSON_SUFFIXES = (".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".parquet", *JSON_SUFFIXES)
TEXT = pd.StringDtype("pyarrow")

_CHUNK_ROWS = 500  # More rows at once would keep the garbage collector busy.
_MODEL_SUFFIXES = (".pt", ".pth", ".pt2", ".ckpt", ".bin", ".safetensors", ".onnx", ".h5", ".keras")
_NUMBER = re.compile(r" *-?\d+([.,]\d+)? *")
_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_PLAIN = Spec()

# openpyxl warns of styles and extensions that it cannot keep, and Detox reads only values.
warnings.filterwarnings("ignore", category=UserWarning, module=r"openpyxl\.")


def read_table(path: Path, spec: Spec = _PLAIN) -> tuple[pd.DataFrame, Notes]:
    """The table, with trimmed text in every cell and the file's row numbers as index, and notes.

    Of `spec`, the encoding and the sheet apply.
    """
    notes = Notes()
    content = _content(path)
    if content.startswith(b"PAR1"):
        table = _from_parquet(content, path.name, notes)
    elif content.startswith(b"PK\x03\x04"):
        table = _from_rows(_sheet_rows(content, path.name, spec, notes), path.name, notes, len(content))
        # A sheet does not store the empty cells at the end of a row.
        notes = Notes(note for note in notes if note.code != "rows-short")
    elif is_json(text := decode(content, path.name, spec.encoding, notes)):
        table = _from_records(json_records(text, path.name), path.name, notes, len(content))
    else:
        table = _from_rows(delimited_rows(text, path.name), path.name, notes, len(content))
    if table.empty:
        raise DetoxError(f"{path.name} has no rows below its header. Give a table with one row a picture.")
    return table, notes


def read_spaced_table(path: Path, header: list[str] | None, spec: Spec) -> tuple[pd.DataFrame, Notes]:
    """A table with spaces between its cells, as in CelebA. Its own header may omit the first column."""
    notes = Notes()
    lines = decode(_content(path), path.name, spec.encoding, notes).splitlines()
    start = (at for at, line in enumerate(lines) if len(line.split()) > 1)
    top, below = next(start, None), next(start, None)
    if top is None or (below is None and not header):
        raise DetoxError(f"{path.name} has no rows of cells with spaces between. Restore the original file.")
    if header:
        lines.insert(top, " ".join(header))
    elif below is not None and len(lines[top].split()) < len(lines[below].split()):
        lines[top] = f"image_id {lines[top]}"
    stated = "".join(lines[:top]).strip()
    rows = (line.split() if at >= top else [] for at, line in enumerate(lines))
    table = _from_rows(rows, path.name, notes, sum(map(len, lines)))
    if table.empty:
        raise DetoxError(f"{path.name} has no rows below its header. Restore the original file.")
    if stated and stated != str(len(table)):
        notes.add(
            "row-count-differs",
            f"{path.name} begins with {listing([stated])}, but has {counted(len(table), 'row')}.",
        )
    return table, notes


def _content(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            start = file.read(200)
        if path.name.lower().removesuffix(".tar").endswith(_MODEL_SUFFIXES) or b"/data.pkl" in start:
            raise DetoxError(
                f"{path.name} is a model, not a table.", "Give it as {model}, and a label table as {data}."
            )
        if path.stat().st_size > limits.MAX_TABLE_BYTES:
            raise DetoxError(
                f"{path.name} is larger than the limit of {limits.MAX_TABLE_BYTES // 10**6:,} MB. "
                "Keep only the columns and rows that you need."
            )
        return path.read_bytes()
    except OSError as error:
        raise DetoxError(f"Cannot read {path}: {error.strerror}. Check the path and its access.") from error


def _sheet_rows(content: bytes, name: str, spec: Spec, notes: Notes) -> Iterator[list[str]]:
    import openpyxl

    try:
        size = sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(content)).infolist())
        check_expansion(name, size, len(content), limits.MAX_UNPACKED_TABLE_BYTES)
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        for sheet in sheets:
            sheet.reset_dimensions()  # Some programs record a wrong size, which would cut the table short.

        sheet = _chosen_sheet(sheets, name, spec.sheet or ())
        if len(sheets) > 1 or sheet.title in (spec.sheet or ()):
            notes.add("sheet-read", f"Read the sheet '{sheet.title}' of {name}.", sheet=sheet.title)
        size, merged, above = 0, _merged_downwards(content, sheet), dict[int, tuple[int, str]]()
        for number, row in enumerate(sheet.iter_rows(), 1):
            cells = [_cell_text(cell.value, cell.number_format) for cell in row]
            above = {at: own for at, own in above.items() if own[0] >= number}
            above |= {at: (last, cells[at]) for at, last in merged.get(number, ()) if at < len(cells)}
            for at, (_, text) in above.items():
                cells += [""] * (at + 1 - len(cells))
                cells[at] = text
            check_table(name, size := size + sum(map(len, cells)), number, len(content))
            yield cells
    except DetoxError:
        raise
    except Exception as error:  # openpyxl lets through whatever its zip and XML readers raise
        raise DetoxError(
            f"{name} is not an xlsx workbook that can be read. If it is a zip, end its name in .zip; "
            "otherwise save it again as xlsx or CSV."
        ) from error


def _merged_downwards(content: bytes, sheet: Any) -> dict[int, list[tuple[int, int]]]:
    """By its first row, the column and last row of each cell that stands for several rows.

    openpyxl tells of these only by making every cell of a range, however large.
    """
    from openpyxl.utils import range_boundaries

    found = defaultdict(list)
    for span in _MERGED.findall(zipfile.ZipFile(io.BytesIO(content)).read(sheet._worksheet_path)):
        left, first, right, last = range_boundaries(span.decode())
        if left == right:
            found[first].append((left - 1, last))
    return found


def _chosen_sheet(sheets: list[Any], name: str, named: tuple[str, ...]) -> Any:
    """The one that was named, or the only one that holds a table and not just a few remarks."""
    if chosen := [sheet for sheet in sheets if sheet.title in named]:
        return chosen[-1]
    filled = {}
    for sheet in sheets:
        rows = itertools.islice(sheet.iter_rows(values_only=True), SAMPLE_ROWS)
        filled[sheet] = [cells for row in rows if len(cells := [c for c in row if c is not None]) > 1]
    if len(tables := [sheet for sheet in sheets if len(filled[sheet]) > 3]) > 1:
        choices = (Choice(s.title, {"sheet": (*named, s.title)}, listing(filled[s][0], 4)) for s in tables)
        ask("sheet", f"Which sheet of {name} should be read?", *choices)
    return max(sheets, key=lambda sheet: len(filled[sheet]))


def _cell_text(value: object, number_format: str | None) -> str:
    if value is None:
        return ""
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, int | float) and not isinstance(value, bool) and float(value).is_integer():
        padded = number_format and set(number_format) == {"0"}
        return str(int(value)).zfill(len(number_format or "") if padded else 0)
    return str(value)


def _header_position(sample: Sequence[list[str]]) -> int:
    """The first row that is as full as the rows below it; titles above it are emptier."""
    filled = [[at for at, cell in enumerate(row) if cell.strip()] for row in sample]
    sizes = Counter(len(cells) for cells in filled if len(cells) > 1)
    usual = max(sizes, key=lambda size: (sizes[size], size), default=1)
    first = next(
        (at for at, cells in enumerate(filled) if len(cells) >= usual and not sample[at][0].startswith("# ")),
        None,
    )
    if first is None:  # NumPy writes the header itself as a comment.
        return next(at for at, cells in enumerate(filled) if len(cells) >= usual)
    # A header may leave a column unnamed, as pandas does with its index.
    above = filled[first - 1] if first else []
    unnamed = (len(above) >= max(2, usual - 2) or above == [1]) and above[-1] >= filled[first][-1]
    # But a row of words over rows with numbers is the header, and the one above only groups the columns.
    numbered = [any(map(_NUMBER.fullmatch, row)) for row in sample[first : first + 2]]
    # R leaves out the cell over its row names. The refusal of the longer rows then says what to do.
    unnamed |= first == 1 and len(above) == usual - 1 > 1 and numbered == [True, True]
    return first - 1 if unnamed and numbered != [False, True] else first


def _from_rows(rows: Iterator[list[str]], name: str, notes: Notes, packed: int) -> pd.DataFrame:
    sample = list(itertools.islice(rows, SAMPLE_ROWS))
    if not any(cell.strip() for row in sample for cell in row):
        raise DetoxError(f"{name} is empty. Give a table with a header and one row a picture.")
    position = _header_position(sample)
    header = [cell.strip() for cell in sample[position]]
    if titles := sum(any(cell.strip() for cell in row) for row in sample[:position]):
        notes.add("titles-skipped", f"Skipped {counted(titles, 'line')} above the header of {name}.")
    while not header[-1]:
        header.pop()
    width = len(header)
    _check_size(name, 0, width, packed)

    body = itertools.chain(sample[position + 1 :], rows)
    parts: list[list[pa.Array]] = [[] for _ in header]
    first = number = position + 2
    short: list[int] = []
    while chunk := list(itertools.islice(body, _CHUNK_ROWS)):
        for at, row in enumerate(chunk):
            if len(row) == width:
                continue
            if any(cell.strip() for cell in row[width:]):
                raise DetoxError(
                    f"Row {number + at} of {name} has more cells than the header's {width}: {listing(row)}. "
                    "Name every column, and put quotation marks round any value that holds the delimiter."
                )
            if len(row) < width and any(row):
                short.append(number + at)
            chunk[at] = row[:width] + [""] * (width - len(row))
        for part, cells in zip(parts, zip(*chunk, strict=True), strict=True):
            part.append(pa.array(cells, pa.large_string()))
        number += len(chunk)
        _check_size(name, number - first, width, packed)
        jobs.report("Reading the table", 0, 1)
    columns = [pa.chunked_array(part, pa.large_string()) for part in parts]
    if short and pc.any(pc.not_equal(columns[-1], "")).as_py():
        notes.add(
            "rows-short",
            f"{counted(len(short), 'row')} of {name} ended early (the first is row {short[0]}). "
            "The absent cells count as empty.",
        )
    return _assemble(header, columns, first, name, notes)


def _from_records(records: Iterator[dict[str, str]], name: str, notes: Notes, packed: int) -> pd.DataFrame:
    columns: dict[str, list[str]] = {}
    for number, record in enumerate(records):
        if not record.keys() <= columns.keys():
            _check_size(name, number, len(columns.keys() | record.keys()), packed)
            columns |= {key: [""] * number for key in record if key not in columns}
        for key, cells in columns.items():
            cells.append(record.get(key, ""))
        if not number % _CHUNK_ROWS:
            _check_size(name, number, len(columns), packed)
            jobs.report("Reading the table", 0, 1)
    return from_arrow(
        pa.table({key: pa.array(cells, pa.large_string()) for key, cells in columns.items()}), name, notes
    )


def _from_parquet(content: bytes, name: str, notes: Notes) -> pd.DataFrame:
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        _check_size(name, file.metadata.num_rows, len(file.schema_arrow), len(content))
        check_parquet(pa.BufferReader(content), name, len(content))
        table = file.read()
        table.validate(full=True)
    except (pa.ArrowException, OSError, ValueError) as error:
        raise DetoxError(f"{name} is a damaged Parquet file. Write or download it again.") from error
    return from_arrow(table, name, notes)


def from_arrow(table: pa.Table, name: str, notes: Notes) -> pd.DataFrame:
    """Those columns that can be text, with rows numbered from 1 and blank ones dropped."""
    header, columns = [], []
    for title, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_floating(column.type):
            column = column.cast(pa.float32()) if pa.types.is_float16(column.type) else column
            column = pc.if_else(pc.is_nan(column), None, column)
        listed = listed_type(column.type)
        try:
            if listed is not None and pa.types.is_floating(listed) and says_scores(title):  # Not embeddings
                column = column.cast(pa.list_(pa.float64())).cast(pa.list_(pa.string()))
                column = pc.binary_join_element_wise("[", pc.binary_join(column, ", "), "]", "")
            elif listed in (pa.string(), pa.large_string(), pa.null()):
                column = pc.binary_join(column.cast(pa.list_(pa.string())), "|")
                column = pc.replace_substring_regex(column, "^$", "[]")
            columns.append(column.cast(pa.large_string()).fill_null(""))
            header.append(title.strip())
        except pa.ArrowException:
            notes.add(
                "column-unread",
                f"Column '{title}' of {name} holds neither text nor numbers, and was not read.",
                columns=[title],
            )
    return _assemble(header, columns, 1, name, notes) if columns else pd.DataFrame()


def listed_type(kind: pa.DataType) -> pa.DataType | None:
    """The type of the entries, for every kind of list."""
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    return kind.value_type if is_list else None


def _check_size(name: str, rows: int, columns: int, packed: int) -> None:
    for size, limit, noun in ((rows, limits.MAX_ROWS, "rows"), (columns, limits.MAX_COLUMNS, "columns")):
        if size > limit:
            raise DetoxError(f"{name} has more than the limit of {limit:,} {noun}. Keep fewer {noun}.")
    check_table(name, rows * columns * CELL_BYTES, rows, packed)


def _assemble(
    header: list[str], columns: list[pa.ChunkedArray], first_row: int, name: str, notes: Notes
) -> pd.DataFrame:
    """Trim the cells, name the columns, and drop blank rows and repeats of the header."""
    size = len(columns[0])
    blank, repeat = np.ones(size, bool), np.ones(size, bool)
    uses = Counter(fold(title) for title in header)
    cells = {}
    for place, (title, column) in enumerate(zip(header, columns, strict=True), 1):
        column = pc.utf8_trim_whitespace(column)
        empty = pc.equal(column, "").to_numpy()
        if not title and empty.all():
            continue
        blank &= empty
        repeat &= pc.equal(column, title).to_numpy()
        label = " ".join(title.split()) or f"(column {place})"
        if title and uses[fold(title)] > 1:
            label = f"{label} (column {place})"
            notes.add(
                "column-renamed",
                f"Several columns of {name} are named '{title}'. One is now '{label}'.",
                columns=[label],
            )
        cells[label] = pd.array(column, dtype=TEXT)
    if repeats := int((repeat & ~blank).sum()):
        notes.add("headers-skipped", f"Skipped {counted(repeats, 'repeat')} of the header in {name}.")
    table = pd.DataFrame(cells, index=pd.RangeIndex(first_row, first_row + size))
    return table[~(blank | repeat)] if (blank | repeat).any() else table

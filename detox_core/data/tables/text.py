"""Text files as rows of cells: CSV and its kin, and JSON Lines."""

import codecs
import contextlib
import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from detox_core.base.questions import ask
from detox_core.data.intake import Notes
from detox_core.errors import Choice, DetoxError

SAMPLE_ROWS = 200
_DELIMITERS = ",;\t|"
_QUOTED = re.compile(r'(?<![^,;\t|\r\n]) *"(?:[^"]|"")*+" *(?![^,;\t|\r\n])')
_FIRST_LINES = re.compile(r"(?:[^\r\n]*+[\r\n]*+){0,1000}")
# UTF-32's mark begins with UTF-16's, so it comes first.
_MARKS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
    "utf-8": (codecs.BOM_UTF8,),
}
_OFFERED = {
    "cp1252": "Western European (Windows)",
    "mac_roman": "Western European (Mac)",
    "cp1250": "Central European (Windows)",
    "cp1251": "Cyrillic (Windows)",
    "cp932": "Japanese (Shift JIS)",
    "gb18030": "Chinese (GBK)",
}
# Numbers stay as they are written, as in a CSV file.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=lambda _: None)
_BETWEEN = re.compile(r"(?:[\s,\]\[]|(?:#|//|```)[^\r\n]*)*+")  # Also comments and Markdown's fences

csv.field_size_limit(2**31 - 1)  # A cell may hold a whole mask.


def decode(content: bytes, name: str, encoding: str | None, notes: Notes) -> str:
    """In the encoding that the file's byte-order mark states, or else the one given, or else UTF-8."""
    stated = next((own for own, marks in _MARKS.items() if content.startswith(marks)), None)
    used = stated or encoding or "utf-8"
    try:
        text = content.decode(used).rstrip("\x1a\x00")
        if encoding and codecs.lookup(encoding).name.startswith(stated or ""):
            notes.add("encoding-given", f"Read {name} as {used}.")
    except LookupError:
        raise DetoxError(
            f"There is no encoding '{encoding}'.", "Set {encoding} to one such as cp1252."
        ) from None
    except UnicodeDecodeError as error:
        line = len(f"{content[: error.start].decode(used, 'replace')}.".splitlines())
        fault = f"Line {line} of {name} is not {used.upper()}"
        if stated:
            raise DetoxError(f"{fault}, although the file says that it is. Mend that line.") from error
        if b"\0" not in content.rstrip(b"\0"):
            # Another encoding would garble the accents that are sound.
            if not encoding and content.decode(used, "ignore").isascii():
                text = f"{fault}. Which encoding was the file saved in?"
                ask("encoding", text, *_encodings(content, error.start))
            remedy = "Mend that line, or name the file's encoding with {encoding}."
            raise DetoxError(f"{fault}.", remedy, code="encoding") from error
        text = "\0"
    if "\0" in text:
        raise DetoxError(
            f"{name} holds NUL bytes, so it is not a text table. It may be an old .xls, or compressed, "
            "encrypted or damaged.",
            "Save it as CSV, TSV, xlsx or Parquet. For UTF-16, set {encoding} to utf-16-le or utf-16-be.",
        )
    return text.replace("\ufeff", "")


def _encodings(content: bytes, fault: int) -> Iterator[Choice]:
    for encoding, label in _OFFERED.items():
        with contextlib.suppress(UnicodeDecodeError):
            text, at = content.decode(encoding), len(content[:fault].decode(encoding, "ignore"))
            before, after = (re.split("[\r\n]", part) for part in (text[:at][-30:], text[at : at + 30]))
            yield Choice(label, {"encoding": encoding}, before[-1] + after[0])


def _delimiter(text: str) -> str:
    """The delimiter that cuts the most rows into the same number of cells."""
    start = _QUOTED.sub("x", _FIRST_LINES.match(text, 0, 10**7)[0])  # type: ignore[index]
    lines = [line for line in start.splitlines()[:SAMPLE_ROWS] if line.strip()]

    def regularity(delimiter: str) -> tuple[int, int]:
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    return max(_DELIMITERS, key=regularity)


def delimited_rows(text: str, name: str) -> Iterator[list[str]]:
    if hint := re.match(r'"?sep=([,;\t|])"?[,;]*(?=[\r\n])', text, re.IGNORECASE):
        delimiter, text = hint[1], text[hint.end() :]
    else:
        delimiter = _delimiter(text)
    # Bytes take a quarter of the memory that a StringIO would.
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), encoding="utf-8", newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line, width = 0, 2
    written: list[str] = []
    for row in reader:
        if reader.line_num == line + 1:
            width = max(width, len(row))
        elif line:
            rest = [part.count(delimiter) for cell in row for part in cell.splitlines()[1:]]
            if max(rest, default=0) >= width - 1:
                # These look like further rows, so the cell must be quoted properly and fill its own row.
                written = written or io.StringIO(text, newline="").readlines()
                bare = _QUOTED.sub("x", "".join(written[line : reader.line_num]))
                if len(row) != width or len(bare.splitlines()) > 1 or set(rest[:-1]) == {width - 1}:
                    raise DetoxError(
                        f"Line {line + 1} of {name} opens a quotation mark that is not closed there, so the "
                        "rows below it would be read as one cell. Close it or remove it."
                    )
        line = reader.line_num
        yield row


def is_json(text: str) -> bool:
    return bool(re.match(_BETWEEN.pattern + r'\{\s*["}]', text))


def json_records(text: str, name: str) -> Iterator[dict[str, str]]:
    """A nested object gives columns such as `meta.age`, and a list gives `a|b`."""
    at = 0
    while (at := _BETWEEN.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        try:
            record, end = _DECODER.raw_decode(text, at)
            cells = dict(_cells(record, "")) if isinstance(record, dict) else None
        except (ValueError, RecursionError):
            cells = None
        if cells is None:
            line = len(f"{text[:at]}.".splitlines())
            raise DetoxError(f"Line {line} of {name} is not a whole JSON object. Mend it or remove it.")
        yield cells
        at = end


def _cells(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _cells(value, f"{prefix}{key}.")
        else:
            yield _text(prefix + key).strip(), _text(value)


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "|".join(map(_text, value)) or "[]"
    text = "" if value is None else value if isinstance(value, str) else json.dumps(value)
    return text.encode(errors="replace").decode()  # JSON can spell half a character.

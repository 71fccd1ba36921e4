"""The one CSV writer. Users' text stays text when a spreadsheet opens the file."""

import re

import pandas as pd

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def _as_text(cell: object) -> object:
    is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def csv_bytes(table: pd.DataFrame) -> bytes:
    """UTF-8, with an apostrophe before any heading or cell that would be run as a formula."""
    safe = table.astype(object).map(_as_text)
    safe.columns = pd.Index([_as_text(name) for name in table.columns])
    text = safe.to_csv(index=False, lineterminator="\r\n")
    # Without a byte-order mark, Excel garbles accents.
    return text.encode("utf-8" if text.isascii() else "utf-8-sig", errors="backslashreplace")

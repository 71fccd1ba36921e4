"""Matching what people type to what a table holds, and wording lists for messages."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from detox_core.errors import DetoxError

# Control characters, overrides of direction, and what XML or UTF-8 cannot hold.
UNSEEN = "\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff"
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u2060\ufeff\u00ad\u200e\u200f"))
_PLAIN_MARKS = str.maketrans("–—−‐’‘“”", "----''\"\"")


def fold(text: str) -> str:
    """The form in which two spellings that differ only in case, spacing or typography are equal."""
    plain = unicodedata.normalize("NFKC", text).translate(_INVISIBLE).translate(_PLAIN_MARKS)
    return " ".join(plain.casefold().split())


def words(name: str) -> str:
    """A column name as lower-case words: `Skin_Type` gives `skin type`."""
    return " ".join(fold(name).replace("_", " ").replace("-", " ").replace(".", " ").split())


def listing(values: Iterable[object], limit: int = 12) -> str:
    """The first few values, quoted, with a count of the rest."""
    texts = [str(value) for value in values]
    shown = ", ".join(f"'{text[:80]}'" for text in texts[:limit])
    return shown + (f" and {len(texts) - limit:,} more" if len(texts) > limit else "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def find_column(name: str, columns: Sequence[str], purpose: str) -> str:
    """The column that `name` means, whatever its case and padding."""
    for form in (str, fold, words):
        found = [column for column in columns if form(column) == form(name)]
        if len(found) == 1:
            return found[0]
    raise DetoxError(
        f"The table has no column '{name}' to use as {purpose}. Choose from {listing(columns, 50)}."
    )


def printable(text: str) -> str:
    """With control characters and overrides of direction spelt out, so that a name cannot steer the rest."""
    return re.sub(f"[\t{UNSEEN}]", lambda found: ascii(found[0])[1:-1], text)

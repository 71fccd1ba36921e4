"""JSON Lines, or a JSON list of objects, as rows of text."""

import json
import re
from collections.abc import Iterator
from typing import Any

from detox_core.errors import DetoxError

# Numbers stay as they are written, as in a CSV file.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=lambda _: None)
_BETWEEN = re.compile(r"(?:[\s,\]\[]|(?:#|//|```)[^\r\n]*)*+")  # Also comments and Markdown's fences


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

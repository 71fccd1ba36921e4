"""Whether parsed JSON has the types that a stored format needs."""

import math
import types
from typing import Any, get_args, get_origin


def fits(value: Any, kind: Any) -> bool:
    """`kind` is a type hint, or a dict of the kinds of an object's entries, of which absent ones are None."""
    origin, inner = get_origin(kind), get_args(kind)
    if isinstance(kind, dict):
        return isinstance(value, dict) and all(fits(value.get(name), own) for name, own in kind.items())
    if origin is types.UnionType:
        return any(fits(value, option) for option in inner)
    if origin in (tuple, list):
        return isinstance(value, list) and all(fits(item, inner[0]) for item in value)
    if origin is dict:
        return isinstance(value, dict) and all(fits(k, str) and fits(v, inner[1]) for k, v in value.items())
    if kind is float:
        return fits(value, int) or (type(value) is float and math.isfinite(value))
    if type(value) is not kind:
        return False
    if kind is str:
        return not any(letter == "\0" or "\ud800" <= letter <= "\udfff" for letter in value)
    return kind is not int or abs(value) < 2**63

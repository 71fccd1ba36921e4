"""Users' text, made safe for a report: it can neither break a chart nor reorder the words around it."""

import re
from typing import Any

from detox_core.base.text import UNSEEN

_RIGHT_TO_LEFT = "\u0590-\u08ff\u200f\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff"
_UNSEEN = re.compile(f"[{UNSEEN}]")
_PHRASE = re.compile(f"[{_RIGHT_TO_LEFT}](?:[ \u200c\u200d-]*[{_RIGHT_TO_LEFT}])*")


def spelt(text: str) -> str:
    return _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], text)


def contained(text: str) -> str:
    """Also with right-to-left phrases isolated, since they would draw the figures beside them along."""
    return _PHRASE.sub("\u2067\\g<0>\u2069", spelt(text))


def contained_in(values: Any) -> Any:
    """JSON values, with all text `contained`."""
    if isinstance(values, dict):
        return {key: contained_in(value) for key, value in values.items()}
    if isinstance(values, list):
        return list(map(contained_in, values))
    return contained(values) if isinstance(values, str) else values

"""Cells that hold several labels, such as `Effusion|Mass`, `['cat', 'dog']` or `[0, 1, 1]`."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from detox_core.data.columns.categories import MISSING, value_key

NO_LABEL = ("no finding", "no findings", "none", "no label", "no labels")
_NOT_KNOWN = ("", MISSING, "nan", "na", "n/a", "null")
_LIST = re.compile(r"\[.*\]|\{.*\}", re.DOTALL)
_WRAPPING = re.compile(r"tensor|array|[][()]")
_FLAGS = re.compile(r"[01](\.0*)?([\s,;|]+[01](\.0*)?)+")


def from_flags(cells: pd.Series) -> pd.Series:
    """Cells such as `[0, 1, 0]` as the places of their ones: `1`, or `1|2`. Other columns are unchanged."""
    places, widths = {"": ""}, set()
    for text in filter(None, cells.unique()):
        bare = _WRAPPING.sub("", text).strip()
        if not _FLAGS.fullmatch(bare) or re.fullmatch(r"[01],0+", text):  # `1,0` has a decimal comma.
            return cells
        flags = re.split(r"[\s,;|]+", bare)
        places[text] = "|".join(str(at) for at, flag in enumerate(flags) if flag[0] == "1") or "none"
        widths.add(len(flags))
    return cells.map(places).astype(cells.dtype) if len(widths) == 1 else cells


def split_cells(texts: Sequence[str], *, on_a_hint: bool = False) -> dict[str, list[str]]:
    """The labels in each of a column's distinct texts. Empty unless some surely hold several.

    `on_a_hint` also splits those that only may, such as `dog; cat` beside `cat`.
    """
    if not re.search(r"[|;, /+&]", "".join(texts)):
        return {}
    texts = [text for text in texts if value_key(text) not in _NOT_KNOWN]
    whole = "\n".join(texts)
    if texts and all(map(_LIST.fullmatch, texts)):
        found = {text: re.findall(r"'([^']*)'|\"([^\"]*)\"|([^,;\s][^,;]*)", text[1:-1]) for text in texts}
        parts = {text: ["".join(groups).strip() for groups in labels] for text, labels in found.items()}
        # `[20, 30]` and `[30, 40]` are ranges.
        ranges = all(len(labels) == 2 for labels in parts.values()) and not re.search(r"[^\W\d]", whole)
        return {} if ranges or max(map(len, parts.values())) < 2 else parts
    worded = bool(re.search(r"[^\W\d]", whole))
    for mark in "|;" + ("," if worded else " ") + "+&/" * on_a_hint:
        if mark not in whole:
            continue
        parts = {
            text: [part.strip() for part in text.split(mark) if part.strip() not in ("", "[]")]
            for text in texts
        }
        spellings = {frozenset(map(value_key, labels)) for labels in parts.values()}
        uses = Counter(key for keys in spellings for key in keys)
        several = [keys for keys in spellings if len(keys) > 1]
        # `melanoma, NOS` is one name. Labels recur in other company.
        recurring = sum((any if mark == "|" else all)(uses[key] > 1 for key in keys) for keys in several)
        varied = mark == "|" or len(set(map(len, spellings))) > 1
        alone = {key for keys in spellings if len(keys) == 1 for key in keys}
        hinted = any(mark in "|;" or (keys & alone if mark == "," else keys <= alone) for keys in several)
        if (mark in "|;, " and varied and 2 * recurring > len(several)) or (on_a_hint and hinted):
            return parts
    return {}


def label_names(parts: Mapping[str, list[str]]) -> list[str]:
    """In a training script's order, without a word for having no label."""
    names: dict[str, str] = {}
    for labels in parts.values():
        for label in labels:
            names.setdefault(value_key(label), label)
    found = [name for key, name in names.items() if key not in NO_LABEL]
    return sorted(found, key=int) if all(map(str.isdecimal, found)) else sorted(found)


def presence(cells: pd.Series, parts: Mapping[str, list[str]], label: str) -> np.ndarray:
    """(N,) 1 where a cell has the label, 0 where it lacks it, and 2 where it says nothing."""
    codes, distinct = pd.factorize(cells)
    key = value_key(label)
    return np.array([int(key in map(value_key, parts[text])) if text in parts else 2 for text in distinct])[
        codes
    ]

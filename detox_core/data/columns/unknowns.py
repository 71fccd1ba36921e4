"""Words and codes that stand for no value."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from detox_core.base.text import counted, fold, listing
from detox_core.data.columns.categories import MISSING, YES_LIKE, Cleaned, value_key, without_unused
from detox_core.data.columns.numbers import parse_numbers
from detox_core.errors import Caution, Notice

_EMPTY = {"nan", "null", "n/a", "#n/a", "<na>", "nat", "\\n", "?", "#value!", "#div/0!", "#ref!"}
_UNKNOWN = {"unknown", "unk", "missing", "unspecified", "undefined"} | {
    f"not {word}" for word in ("known", "available", "reported", "recorded", "specified", "stated")
}
# Among other words these may be North America, no religion or a negative test.
_DOUBTFUL = {"na", "none", "-", "--", "."}
_ANSWERS = {*YES_LIKE, "no", "false", "0", "n", "f", "negative", "neg", "absent"}
_OFTEN_BLANK = 0.2


def without_marks(cleaned: Cleaned, column: str, *, keep: Collection[str], target: bool) -> Cleaned:
    """With words such as `unknown` as MISSING, except those that the set-up names in `keep`."""
    keys = {name: value_key(name).replace("_", " ") for name in cleaned.names}
    rest = [name for name, key in keys.items() if key not in _EMPTY | _UNKNOWN | _DOUBTFUL]
    if len(rest) == len(keys) or len(rest) < 1 + target:
        return cleaned
    coded = any(name[0] == "0" and name[1:2].isdigit() for name in rest)
    numeric = cleaned.edges or not (coded or np.isnan(parse_numbers(rest, column)).any())
    if numeric or {keys[name] for name in rest} <= _ANSWERS:
        marks = _EMPTY | _UNKNOWN | _DOUBTFUL
    elif target:  # A model may well have a class for the unknown.
        marks = _EMPTY | ({"na"} if max(map(len, rest)) > 3 or not all(map(str.isupper, rest)) else set())
    else:
        marks = _EMPTY | _UNKNOWN
    kept = set(map(value_key, keep))
    if not (gone := [name for name, key in keys.items() if key in marks and value_key(name) not in kept]):
        return cleaned
    rows = cleaned.values.isin(gone)
    values = cleaned.values.set_categories([*cleaned.names, MISSING]).copy()
    values[rows] = MISSING
    note = Caution(
        "unknown-marked",
        f"In '{column}', {listing(gone)} is read as {MISSING} ({counted(int(rows.sum()), 'row')}).",
        "To keep it as a value, give it a name with {merge}.",
    )
    return replace(cleaned, values=without_unused(values), notes=[*cleaned.notes, note], interpreted=True)


def target_doubts(target: Cleaned, column: str, settled: Collection[str]) -> list[Notice]:
    """A caution where 1 and 0 come with -1 or many blanks, as in CheXpert, unless they are `settled`."""
    keys = {value_key(name): name for name in target.names}
    if "1" not in keys or not keys.keys() <= {"1", "0", "-1"}:
        return []
    texts, remedies = [], []
    blank = int((target.values == MISSING).sum())
    often_blank = blank > _OFTEN_BLANK * len(target.values)
    if "-1" in keys and ("0" in keys or often_blank) and "-1" not in map(value_key, settled):
        rows = counted(int((target.values == keys["-1"]).sum()), "row")
        texts.append(f"-1 may mean uncertain ({rows}), but counts as not 1")
        remedies.append(
            "If so, read it as negative with {merge} {zero}, as positive with {one}, or drop it with {out}."
        )
    if often_blank and not {"", MISSING} & set(map(fold, settled)):
        texts.append(f"the blanks ({counted(blank, 'row')}) are left out")
        remedies.append("If a blank means absent, use {merge} {blank}.")
    readings = {"zero": "-1=0", "one": "-1=1", "out": f"-1={MISSING}", "blank": f"{MISSING}=0"}
    options = {name: f'"{column}:{reading}"' for name, reading in readings.items()}
    text = f"In the target '{column}', {', and '.join(texts)}."
    return [Caution("target-uncertain", text, " ".join(remedies), **options)] if texts else []

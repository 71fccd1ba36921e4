"""Attributes that are not in the table: findings of Discover, and groups that the user gave.

    spec = adding(study.dataset, "wears a tie", values, Origin.MODEL_LABELLED)
    Study(spec).audit()

`adding` stores the values in the cache, under a digest of their content, and returns a set-up whose `added`
maps the name to that digest. Loading that set-up gives the attribute like any other, so a bookmark holds it,
and a saved study carries the values whole. Stored values never change: new ones make a new set-up.

`values` has one entry a row, or is a mapping from some rows' `row_keys` to their values. A row with no value
is (missing), and so counts in no gap. Rows keep their splits, which `dealt_by` pins to the earlier groups.
"""

import contextlib
import hashlib
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from detox_core.base.cache import atomic, cache_dir
from detox_core.data.columns.categories import MISSING, categorised
from detox_core.data.samples import Origin, Samples
from detox_core.errors import DetoxError, Notice
from detox_core.spec import Spec

FOLDER, VERSION = "attributes", 1
PICKED = "attribute-picked"
# From saved studies, which must open even where the cache cannot be written.
_unwritten: dict[str, "Stored"] = {}


@dataclass(frozen=True)
class Stored:
    """`rows` lists the row keys of each value. `picked` says that it was chosen by the model's results."""

    origin: Origin
    rows: dict[str, list[str]]
    picked: bool = False

    def to_dict(self) -> dict[str, Any]:
        values = [[value, keys] for value, keys in self.rows.items()]
        return {"version": VERSION, "origin": str(self.origin), "picked": self.picked, "values": values}

    @classmethod
    def from_dict(cls, content: Any, key: str) -> "Stored":
        with contextlib.suppress(TypeError, ValueError, KeyError):
            if content["version"] > VERSION:
                raise DetoxError("An added attribute was stored by a newer Detox. Upgrade Detox.")
            rows = {str(value): list(map(str, keys)) for value, keys in content["values"]}
            if (stored := cls(Origin(content["origin"]), rows, bool(content["picked"]))).key == key:
                return stored
        raise DetoxError("The values of an added attribute are damaged. Open an unedited saved study.")

    @property
    def key(self) -> str:
        return hashlib.sha256(json.dumps(self.to_dict()).encode()).hexdigest()[:24]

    def write(self) -> str:
        with atomic(_place(key := self.key)) as path:
            path.write_text(json.dumps(self.to_dict()), encoding="utf-8")
        return key


def row_keys(samples: Samples) -> list[str]:
    """A text for each row that outlasts sorting the table: its file or id, numbered where that repeats.

    With neither, a row's name is only its place, so a digest of its cells stands in.
    """
    seen: Counter[str] = Counter()
    keys, names, table = [], list(map(str, samples.names)), samples.table
    if names == list(map(str, table.index)):
        cells = table[sorted(table.columns)].to_numpy(str).tolist()
        names = [hashlib.sha256(json.dumps(row).encode()).hexdigest()[:16] for row in cells]
    for name in names:
        seen[name] += 1
        keys.append(name if seen[name] == 1 else f"{name}\n{seen[name]}")
    return keys


def adding(
    samples: Samples,
    name: str,
    values: "Sequence[Any] | np.ndarray | pd.Series | Mapping[str, Any]",
    origin: Origin,
    *,
    picked: bool = False,
    as_groups: bool = True,
) -> Spec:
    """The samples' set-up with this attribute, in place of any added one of that name, and as its groups."""
    spec, keys, name = samples.spec, row_keys(samples), " ".join(name.split())
    if isinstance(values, Mapping):
        keys, values = list(values), list(values.values())
    elif len(values) != len(keys):
        raise DetoxError(f"'{name}' has {len(values):,} values. Give {len(keys):,}, one a row.")
    if name not in (spec.added or {}):
        samples.check_new_name(name)
    cells = categorised(pd.Series(values, name=name)).values
    held = np.array(keys, object)
    rows = {str(value): sorted(held[cells == value]) for value in cells.categories if value != MISSING}
    return replace(
        spec,
        added={**(spec.added or {}), name: Stored(Origin(origin), rows, picked).write()},
        dealt_by=spec.strata,
        groups=(name,) if as_groups else spec.groups,
        saved_digests={},
    )


def without(spec: Spec, name: str) -> Spec:
    """The set-up less one added attribute. If no groups are left, they are the earlier ones again."""
    added = {other: key for other, key in (spec.added or {}).items() if other != name}
    groups = tuple(group for group in spec.groups if group != name) or spec.strata
    return replace(spec, added=added, groups=groups, saved_digests={})


def of_table(spec: Spec) -> Spec:
    """What the table's reader needs of a set-up."""
    return replace(spec, groups=tuple(name for name in spec.groups if name not in (spec.added or {})))


def attached(samples: Samples, spec: Spec) -> Samples:
    """Samples read by `of_table(spec)`, with the added attributes and the groups of `spec`."""
    if not spec.added:
        return samples
    keys, notes = row_keys(samples), []
    for name, key in spec.added.items():
        stored = read(name, key)
        value_of = {row: value for value, rows in stored.rows.items() for row in rows}
        values = pd.Categorical([value_of.get(row) for row in keys], list(stored.rows))
        samples = samples.with_attribute(name, values, stored.origin)
        notes += _notes(name, stored, int((values.codes >= 0).sum()), len(keys), name in spec.groups)
    spelt = iter(samples.spec.groups)
    groups = (name if name in spec.added else next(spelt, None) for name in spec.groups)
    return replace(
        samples,
        spec=replace(samples.spec, groups=tuple(filter(None, groups))),
        intake=replace(samples.intake, notes=[*samples.intake.notes, *notes]),
    )


def _notes(name: str, stored: Stored, known: int, size: int, in_use: bool) -> list[Notice]:
    notes: list[Notice] = []
    guessed = stored.origin is Origin.MODEL_LABELLED
    said = f"'{name}' is model-labelled: a model sorted the pictures, and may have got some wrong. " * guessed
    if stored.picked:
        said += f"Discover picked {'it' if guessed else repr(name)} for its errors outside the test split, "
        notes.append(Notice(PICKED, f"{said}so only test pictures judge it fairly."))
    elif guessed:
        notes.append(Notice("model-labelled", said.strip()))
    if known < size:
        text = f"'{name}' is {stored.origin} on {known:,} of {size:,} rows; the rest are {MISSING}."
        notes.append(Notice("groups-partial" if in_use else "attribute-partial", text))
    return notes


def read(name: str, key: str) -> Stored:
    if key in _unwritten:
        return _unwritten[key]
    try:
        content = json.loads(_place(key).read_text(encoding="utf-8"))
    except (OSError, ValueError):
        raise DetoxError(
            f"The values of the added attribute '{name}' are not stored on this machine.",
            "Open a saved study that holds them, or add the attribute again.",
        ) from None
    return Stored.from_dict(content, key)


def packed(spec: Spec) -> dict[str, dict[str, Any]]:
    """Every added attribute's values by their digest, for a saved study."""
    return {key: read(name, key).to_dict() for name, key in (spec.added or {}).items()}


def unpack(contents: Mapping[str, Any]) -> None:
    """Make what `packed` gave readable on this machine."""
    for key, content in contents.items():
        stored = Stored.from_dict(content, key)
        try:
            stored.write()
        except DetoxError:
            _unwritten[key] = stored


def _place(key: str) -> Path:
    if not re.fullmatch(r"[0-9a-f]{24}", key):
        raise DetoxError(f"'{key[:80]}' is not the digest of an added attribute. Open a saved study instead.")
    return cache_dir() / FOLDER / f"{key}.json"

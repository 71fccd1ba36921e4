"""Groups that the user gave to pictures by hand. They are users' work, which the cache never clears.

A sheet is a file of JSON lines, only ever added to, so that a kill or a second tab loses nothing. The first
line has `version`, `name` and `data`. Each later one has `values`, or a `row` with the digest of its
`picture` and its `value`: a group, "" for "can't tell", or null to take a label back. The last one holds.
"""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from detox_core.base.cache import atomic, cache_dir, write_error
from detox_core.base.text import counted, listing, words
from detox_core.data.added_attributes import adding, read, row_keys
from detox_core.data.columns.categories import MISSING, categorised
from detox_core.data.samples import Origin, Samples
from detox_core.errors import DetoxError
from detox_core.evaluation.guessing import UNKNOWN
from detox_core.spec import DEMO, Spec

FOLDER, VERSION = "labels", 1
UNSURE = ""
MOST_VALUES = 12


@dataclass(frozen=True)
class Labels:
    """A sheet as it stands. `by_row` is by place in the samples, in the order of labelling."""

    values: tuple[str, ...]
    by_row: dict[int, str]
    notes: tuple[str, ...] = ()

    def codes(self, rows: np.ndarray) -> np.ndarray:
        """Places in `values`, or UNKNOWN."""
        code_of = {value: code for code, value in enumerate(self.values)}
        return np.array([code_of.get(self.by_row.get(row, UNSURE), UNKNOWN) for row in rows.tolist()], int)


class Sheet:
    """One attribute's labels for the pictures of one data set."""

    def __init__(self, samples: Samples, name: str) -> None:
        if samples.pictures is None:
            raise DetoxError("This study has no pictures to label.", "Name their column with {image_column}.")
        self.samples, self.name, self._pictures = samples, " ".join(name.split()), samples.pictures
        self.path = _folder(samples.spec) / f"{_short(words(name))}.jsonl"

    @classmethod
    def names(cls, samples: Samples) -> list[str]:
        """Of the sheets that this data set has."""
        found = []
        for path in _folder(samples.spec).glob("*.jsonl"):
            with contextlib.suppress(OSError, ValueError, KeyError, TypeError), path.open("rb") as file:
                found.append(str(json.loads(file.readline())["name"]))
        return sorted(found)

    @cached_property
    def _keys(self) -> list[str]:
        return row_keys(self.samples)

    def offer(self, values: Iterable[str]) -> None:
        """Start the sheet with these groups, or add them to it."""
        known = self.read().values if (exists := self.path.exists()) else ()
        given = [*known, *filter(None, (" ".join(value.split()) for value in values))]
        if not exists:
            self.samples.check_new_name(self.name)
        # As a table's cells would be read, so that the study has the very groups that were clicked.
        read = categorised(pd.Series(given, name=self.name, dtype=object)).values
        if blank := [value for value, cell in zip(given, read, strict=True) if cell == MISSING]:
            raise DetoxError(f"{listing(blank)} would be read as a blank. Give that group another name.")
        distinct = pd.Series(given, dtype=object)[~pd.Series(read).duplicated()].tolist()
        if not 2 <= len(distinct) <= MOST_VALUES:
            raise DetoxError(f"Name from 2 to {MOST_VALUES} different groups, with commas between them.")
        if not exists:
            with atomic(self.path) as partial:
                first = {"version": VERSION, "name": self.name, "data": self.samples.spec.data}
                partial.write_text(f"{json.dumps(first)}\n{json.dumps({'values': distinct})}", "utf-8")
        else:
            self._append({"values": distinct[len(known) :]})

    def picture(self, row: int, side: int) -> Image.Image:
        """Whole, on a clear square."""
        return ImageOps.pad(self._pictures.open(row).convert("RGBA"), (side, side), color=(0, 0, 0, 0))

    def put(self, row: int, value: str | None) -> None:
        self._append({"row": self._keys[row], "picture": self._pictures.digest(row), "value": value})

    def _append(self, entry: dict[str, Any]) -> None:
        try:
            with self.path.open("ab", buffering=0) as file:
                # The break comes first, to close a line that a kill cut short.
                file.write(f"\n{json.dumps(entry)}".encode())
                os.fsync(file.fileno())
        except OSError as error:
            raise write_error(self.path, error) from error

    def _entries(self) -> tuple[list[str], dict[str, tuple[str, str]], int]:
        """The values, each row's picture and value, and the number of damaged lines."""
        try:
            first, *lines = self.path.read_bytes().splitlines()
            is_newer = json.loads(first)["version"] > VERSION
        except (OSError, ValueError, KeyError, TypeError):
            raise DetoxError(
                f"The labels in {self.path} cannot be read. Restore or move that file."
            ) from None
        if is_newer:
            raise DetoxError(f"The labels of '{self.name}' were stored by a newer Detox. Upgrade Detox.")
        values: list[str] = []
        latest: dict[str, tuple[str, str]] = {}
        damaged = 0
        for line in filter(None, lines):
            try:
                if "values" in (entry := json.loads(line)):
                    values += map(str, entry["values"])
                elif entry["value"] is None:
                    latest.pop(entry["row"], None)
                else:
                    latest[entry["row"]] = entry["picture"], str(entry["value"])
            except (ValueError, KeyError, TypeError):
                damaged += 1
        return list(dict.fromkeys(values)), latest, damaged

    def read(self) -> Labels:
        values, latest, damaged = self._entries()
        place, by_row = {key: row for row, key in enumerate(self._keys)}, {}
        for key, (picture, value) in latest.items():
            with contextlib.suppress(DetoxError):
                if key in place and self._pictures.digest(place[key]) == picture:
                    by_row[place[key]] = value
        notes = []
        if aside := len(latest) - len(by_row):
            notes.append(f"Kept but not used: {counted(aside, 'label')} of changed or left-out pictures.")
        if damaged:
            notes.append(f"Skipped: {counted(damaged, 'line')} of the stored labels, cut short or damaged.")
        return Labels(tuple(values), by_row, tuple(notes))

    def table(self) -> pd.DataFrame:
        """The labelled pictures. "Can't tell" is a blank."""
        by_row = self.read().by_row
        rows = sorted(by_row)
        cells = zip(self.samples.names[rows], map(by_row.get, rows), strict=True)
        return pd.DataFrame(cells, columns=["picture" if self.name == "file" else "file", self.name])

    def _given(self) -> dict[str, str]:
        return {self._keys[row]: value for row, value in self.read().by_row.items() if value != UNSURE}

    def is_in(self, spec: Spec) -> bool:
        """Whether the set-up holds these labels as they now stand."""
        if self.name not in (added := spec.added or {}):
            return False
        given, held = self._given(), read(self.name, added[self.name]).rows
        cells = categorised(pd.Series(list(given.values()), name=self.name, dtype=object)).values
        return dict(zip(given, cells, strict=True)) == {key: v for v, keys in held.items() for key in keys}

    def as_groups(self, *, infer: bool = True) -> Spec:
        """The study's set-up, with these labels as its groups."""
        if len(set((given := self._given()).values())) < 2:
            raise DetoxError("There is nothing to compare yet. Label pictures of at least two groups.")
        return replace(adding(self.samples, self.name, given, Origin.GIVEN), infer_groups=infer)


def _short(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]


def _folder(spec: Spec) -> Path:
    data = spec.data if spec.data == DEMO else str(Path(spec.data).expanduser().resolve())
    return cache_dir() / FOLDER / _short(data)

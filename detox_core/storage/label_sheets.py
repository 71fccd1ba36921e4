"""Groups that the user gave to pictures by hand. They are users' work, which the cache never clears.

A sheet is a file of JSON lines, only ever added to, so that a kill or a second tab loses nothing. The first
line has `version`, `name` and `data`. Each later one has `values`, or a `row` with the digest of its
`picture` and its `value`: a group, "" for "can't tell", or null to take a label back. The last one holds.

Labels follow the pictures: a data set also has those that the same pictures were given in any other.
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
from detox_core.evaluation.few_labels import UNKNOWN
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
        """Of the sheets that this data set or its pictures have."""
        found = {}
        for path in (cache_dir() / FOLDER).glob("*/*.jsonl"):
            with (
                contextlib.suppress(OSError, ValueError, KeyError, TypeError, DetoxError),
                path.open("rb") as file,
            ):
                sheet = cls(samples, str(json.loads(file.readline())["name"]))
                if path == sheet.path or (path.name not in found and path in sheet._elsewhere):
                    found[path.name] = sheet.name
        return sorted(found.values())

    @cached_property
    def _keys(self) -> list[str]:
        return row_keys(self.samples)

    @cached_property
    def _places(self) -> dict[str, int]:
        """Each row by its key, and by its picture where a model has had those read anyway."""
        rows = range(0 if self.samples.spec.scores else len(self._keys))
        return {self._pictures.digest(row): row for row in rows} | {
            key: row for row, key in enumerate(self._keys)
        }

    def _row_of(self, key: str, picture: str) -> int | None:
        with contextlib.suppress(DetoxError):
            if key in self._places and self._pictures.digest(self._places[key]) == picture:
                return self._places[key]
        return self._places.get(picture)

    @cached_property
    def _elsewhere(self) -> list[Path]:
        """This attribute's sheets in other data sets that share a labelled picture, the oldest first."""
        found = []
        for path in {*(cache_dir() / FOLDER).glob(f"*/{self.path.name}")} - {self.path}:
            with contextlib.suppress(DetoxError):
                if any(
                    self._row_of(key, picture) is not None for key, (picture, _) in _entries(path)[1].items()
                ):
                    found.append(path)
        return sorted(found, key=os.path.getmtime)

    def offer(self, values: Iterable[str]) -> None:
        """Start the sheet with these groups, or add them to it."""
        known = self.read().values if (exists := self.path.exists() or self._elsewhere) else ()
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
        self._append({"values": distinct[len(known) :]})

    def picture(self, row: int, side: int) -> Image.Image:
        """Whole, on a clear square."""
        return ImageOps.pad(self._pictures.open(row).convert("RGBA"), (side, side), color=(0, 0, 0, 0))

    def put(self, row: int, value: str | None) -> None:
        self._append({"row": self._keys[row], "picture": self._pictures.digest(row), "value": value})

    def _append(self, entry: dict[str, Any]) -> None:
        # The break comes first, to close a line that a kill cut short.
        line = f"\n{json.dumps(entry)}"
        if not self.path.exists():
            first = {"version": VERSION, "name": self.name, "data": self.samples.spec.data}
            with atomic(self.path) as partial:
                partial.write_text(json.dumps(first) + line, "utf-8")
            return
        try:
            with self.path.open("ab") as file:  # Buffered, since only then is a short write an error.
                file.write(line.encode())
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise write_error(self.path, error) from error

    def read(self) -> Labels:
        values, by_row, aside, damaged = list[str](), dict[int, str](), 0, 0
        for path in [*self._elsewhere, *[self.path] * self.path.exists()]:
            offered, latest, cut = _entries(path)
            values, damaged = values + offered, damaged + cut
            for key, (picture, value) in latest.items():
                if (row := self._row_of(key, picture)) is None:
                    aside += value is not None and path == self.path
                elif value is None:
                    by_row.pop(row, None)
                else:
                    by_row[row] = value
        notes = []
        if aside:
            notes.append(f"Kept but not used: {counted(aside, 'label')} of changed or left-out pictures.")
        if damaged:
            notes.append(f"Skipped: {counted(damaged, 'line')} of the stored labels, cut short or damaged.")
        return Labels(tuple(dict.fromkeys(values)), by_row, tuple(notes))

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


def _entries(path: Path) -> tuple[list[str], dict[str, tuple[str, str | None]], int]:
    """A sheet's values, each row's picture and value, and the number of damaged lines."""
    try:
        first, *lines = path.read_bytes().splitlines()
        is_newer = json.loads(first)["version"] > VERSION
    except (OSError, ValueError, KeyError, TypeError):
        raise DetoxError(f"The labels in {path} cannot be read. Restore or move that file.") from None
    if is_newer:
        raise DetoxError(f"The labels in {path} were stored by a newer Detox. Upgrade Detox.")
    values: list[str] = []
    latest: dict[str, tuple[str, str | None]] = {}
    damaged = 0
    for line in filter(None, lines):
        try:
            if "values" in (entry := json.loads(line)):
                values += map(str, entry["values"])
                continue
            value = entry["value"]
            latest[entry["row"]] = str(entry["picture"]), None if value is None else str(value)
        except (ValueError, KeyError, TypeError):
            damaged += 1
    return values, latest, damaged


def _short(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]


def _folder(spec: Spec) -> Path:
    data = spec.data if spec.data == DEMO else str(Path(spec.data).expanduser().resolve())
    return cache_dir() / FOLDER / _short(data)

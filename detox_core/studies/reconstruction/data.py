"""Pictures in two groups, called light and dark, with their diagnoses."""

import hashlib
import json
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from detox_core.base import jobs
from detox_core.base.text import find_column, listing, words
from detox_core.data import shaping
from detox_core.data.columns.categories import MISSING, value_key
from detox_core.data.intake import Intake
from detox_core.data.pictures.images import Pictures, Rows
from detox_core.data.reader import Reader
from detox_core.data.sources import Source, open_source
from detox_core.errors import DetoxError
from detox_core.present.report.privacy import row_names
from detox_core.spec import Spec
from detox_core.studies.reconstruction.plan import SKIN, TONES

_FITZPATRICK_LEVELS = ("label", "nine partition label", "three partition label")
_SETTINGS = ("bins", "merges", "filters", "image_column", "images_folder", "identity_column")
_TONE_WORDS = ("fitzpatrick", "skin tone", "skin type", "tone")


@dataclass(frozen=True, kw_only=True)
class Tones:
    """Which column tells the tone, which values are light and dark, and the diagnosis columns, finest first.

    Whatever is left empty is filled in by `suggest_tones`. `conditions=()` means no diagnoses.
    """

    column: str = ""
    light: tuple[str, ...] = ()
    dark: tuple[str, ...] = ()
    conditions: tuple[str, ...] | None = None

    @property
    def names(self) -> tuple[str, ...]:
        """The light and the dark side, for a sentence. Only a column of skin tones speaks of skin."""
        if any(f" {word} " in f" {words(self.column)} " for word in _TONE_WORDS):
            return SKIN
        return tuple(f"“{', '.join(side)}” pictures" for side in (self.light, self.dark))


@dataclass(frozen=True, eq=False, kw_only=True)
class ToneData:
    """`table` has a line for each picture, with the columns

    row (its place here and in `pictures`), name, tone ("light" or "dark"), unit (equal for duplicates
    and pictures of one person), and diagnosis_0, diagnosis_1 ... (text; MISSING where unknown).
    """

    spec: Spec
    tones: Tones
    table: pd.DataFrame
    pictures: Pictures
    intake: Intake
    names: set[str]  # of the rows, which the notes may quote

    @property
    def levels(self) -> dict[str, str]:
        """The diagnosis columns of `table`, finest first, each with its name in the user's data."""
        return {f"diagnosis_{place}": name for place, name in enumerate(self.tones.conditions or ())}

    @cached_property
    def digest(self) -> str:
        """Stands for everything here that training depends on."""
        content = [self.pictures.digest(row) for row in range(len(self.table))]
        columns = [self.table[column].tolist() for column in ("tone", "unit", *list(self.levels)[:1])]
        return hashlib.sha256(json.dumps([content, columns]).encode()).hexdigest()

    def pixels(self, rows: Rows, size: int) -> np.ndarray:
        """The central squares of the pictures, as (rows, size, size, 3) bytes."""
        squares = np.empty((len(rows), size, size, 3), np.uint8)
        for place, row in enumerate(rows):
            jobs.report("Reading pictures", place, len(rows))
            square = ImageOps.fit(self.pictures.open(int(row)), (size, size), Image.Resampling.BICUBIC)
            squares[place] = np.asarray(square)
        return squares


def suggest_tones(source: Source, given: Tones | None = None, spec: Spec | None = None) -> Tones:
    """`given`, spelt as in the table, with its blanks guessed. What cannot be guessed stays empty."""
    given = given or Tones()
    if given.column:
        column = find_column(given.column, source.columns, "the tone")
    else:
        named = (name for word in _TONE_WORDS for name in source.columns if f" {word} " in f" {words(name)} ")
        column = next(named, "")
    if given.conditions is None:
        spelt = {words(name): name for name in source.columns}
        known = source.layout == "Fitzpatrick17k"
        conditions = [spelt[level] for level in _FITZPATRICK_LEVELS if known and level in spelt]
    else:
        conditions = [find_column(name, source.columns, "the diagnosis") for name in given.conditions]
    found = replace(given, column=column, conditions=tuple(dict.fromkeys(conditions)))
    if not column or given.light or given.dark:
        return found
    values = {value_key(value): value for value in source.values(column, spec or Spec())}
    usual: list[tuple[tuple[str, ...], tuple[str, ...]]] = [(("light",), ("dark",))]
    # Other scales are numbered too: 5 and 6 are the middle of Monk's ten tones.
    if any(word in words(column) for word in ("fitzpatrick", "skin type", "fst")):
        usual += [(("1", "2"), ("5", "6")), (("i", "ii"), ("v", "vi"))]
    for pair in usual:
        light, dark = (tuple(values[key] for key in keys if key in values) for keys in pair)
        if light and dark:
            return replace(found, light=light, dark=dark)
    return found


def load_tones(spec: Spec, tones: Tones | None = None) -> ToneData:
    """Read `spec.data`. Of the rest of `spec`, its filters, bins, merges and picture columns apply."""
    source = open_source(spec)
    spec = source.spelt(Spec(**{name: getattr(spec, name) for name in _SETTINGS}))
    tones, reader = suggest_tones(source, tones, spec), Reader(source, spec)
    tone = _tone_of_rows(reader, tones)
    pictures, kept = reader.check_pictures(), reader.kept
    for name in TONES:
        if not (tone[kept] == name).any():
            raise DetoxError(f"No {name} picture is left. {reader.close().summary()} Keep more rows.")
    reader.notes += reader.tie_duplicates()
    rows = np.arange(len(kept))
    units = rows if reader.units is None else reader.units[kept]
    lines = {"row": rows, "name": reader.names[kept], "tone": tone[kept], "unit": units}
    for place, column in enumerate(tones.conditions or ()):
        cleaned = shaping.shaped(source.table, column, spec)
        lines[f"diagnosis_{place}"] = np.asarray(cleaned.values, object)[kept]
        reader.notes += cleaned.notes
    names = row_names(samples := reader.samples(source.table[[tones.column]].iloc[kept]))
    return ToneData(
        spec=spec,
        tones=tones,
        table=pd.DataFrame(lines),
        pictures=pictures,
        intake=samples.intake,
        names=names,
    )


def _tone_of_rows(reader: Reader, tones: Tones) -> np.ndarray:
    if not tones.column:
        remedy = "Name the column that tells the tone with {tone}: one of {columns}."
        raise DetoxError("", remedy, code="no-tone", columns=listing(reader.table, 50))
    if tones.column in (tones.conditions or ()):
        raise DetoxError(
            f"'{tones.column}' cannot be both the tone and the diagnosis.", "Change {tone} or {condition}."
        )
    cleaned = shaping.shaped(reader.table, tones.column, reader.spec)
    if not (tones.light and tones.dark):
        raise DetoxError(
            f"'{tones.column}' holds {listing(cleaned.names)}.",
            "Say which values count as light and which as dark, with {light} and {dark}.",
        )
    known = {value_key(name): name for name in cleaned.names}
    tone = np.full(len(reader.table), "", object)
    for name, values in zip(TONES, (tones.light, tones.dark), strict=True):
        for value in values:
            if value_key(value) not in known:
                raise DetoxError(
                    f"'{tones.column}' has no value '{value}'.",
                    f"Choose {{{name}}} from {{known}}.",
                    known=listing(cleaned.names),
                )
            rows = np.asarray(cleaned.values == known[value_key(value)])
            if not np.isin(tone[rows], ("", name)).all():
                raise DetoxError(
                    f"'{value}' is named as both light and dark.", "Keep it in {light} or in {dark}."
                )
            tone[rows] = name
    reader.notes += cleaned.notes
    reader.exclude(np.asarray(cleaned.values == MISSING), f"'{tones.column}' is unknown")
    reader.exclude(tone == "", f"'{tones.column}' is neither light nor dark")
    return tone

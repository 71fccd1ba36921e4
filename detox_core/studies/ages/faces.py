"""The set-up of an age audit, and reading its portraits and real photographs."""

import contextlib
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from detox_core.base.questions import ask
from detox_core.base.text import counted, find_column, fold, listing
from detox_core.data.columns.categories import clean, without_unused
from detox_core.data.columns.numbers import parse_numbers
from detox_core.data.columns.ranges import repair_dates
from detox_core.data.intake import Ledger
from detox_core.data.pictures.images import Pictures
from detox_core.data.reader import Reader
from detox_core.data.samples import Samples
from detox_core.data.sources import Source
from detox_core.errors import Choice, DetoxError
from detox_core.spec import DEMO, Spec

DECADE = "decade"
OUTLIER_YEARS = 11.0
TOLERANCE_YEARS = 5.0
DEFAULT_BACKBONE = "timm/resnet50.a1_in1k"
DEFAULT_IMAGE_SIZE = 128
ONE_GENERATOR = "All pictures"
MOST_GENERATORS = 20
_USUAL_GROUPS = ("gender", "region")
_MADE, _NOT_MADE = ("ok", "done", "success"), ("failed", "filtered", "error")
_NOT_GROUPS = ("prompt", "seed")
OLDEST = 130
OPEN_BRACKET_YEARS = 5  # "70+" stands for 75
_CLOSED = re.compile(r"\(?(\d{1,3}) ?(?:-|to) ?(\d{1,3})\)?")
_FROM = re.compile(r"(?:>=?|≥|over|above|more than|older than) ?(\d{1,3})|(\d{1,3}) ?(?:\+|and over)")
_UP_TO = re.compile(r"(?:<=?|≤|under|below|less than|younger than|up to) ?(\d{1,3})")
_EACH_YEAR = re.compile(r"(\d{1,3})\.\.(\d{1,3})")


@dataclass(frozen=True, kw_only=True)
class AgeSpec:
    """What to audit. `AgeSpec()` is the demo. Hashable, so it can be a job's key."""

    data: str = DEMO  # a table, or a folder that holds one
    prompted: str | None = None  # None: the column prompted_age
    groups: tuple[str, ...] = ()  # empty: gender and region, where the table has them
    generator: str | None = None  # None: the column generator, if there is one
    made: tuple[str, ...] = ()  # the values of the column status that mark a picture as made

    estimates: tuple[str, ...] = ()  # columns of estimates from other tools
    models: tuple[str, ...] = ()  # hub backbones and checkpoints
    arch: str | None = None
    image_size: int | None = None
    brackets: tuple[str, ...] = ()  # what each output of a checkpoint stands for, such as "20-29"

    real: str | None = None  # real photographs, with a column `age`
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("data", "real"):
            if isinstance(value := getattr(self, name), os.PathLike):
                object.__setattr__(self, name, os.fspath(value))
        for name in ("groups", "made", "estimates", "models", "brackets"):
            value = getattr(self, name)
            values = [value] if isinstance(value, str | os.PathLike) else value
            object.__setattr__(self, name, tuple(map(str, values)))
        if not 0 <= self.seed < 2**32:
            raise DetoxError(f"The seed is {self.seed}. Choose a whole number from 0 to {2**32 - 1}.")


def checked_years(years: float, what: str) -> float:
    if not (math.isfinite(years) and years >= 0):
        raise DetoxError(f"The {what} is {years}. Choose a number of years, 0 or more.")
    return years


@dataclass(frozen=True, kw_only=True, eq=False)
class Faces(Samples):
    ages: np.ndarray  # those prompted for, or the true ones of real photographs
    image_column: str = ""


@dataclass(frozen=True, kw_only=True, eq=False)
class Portraits(Faces):
    age_spec: AgeSpec
    generators: pd.Categorical  # its categories include generators whose every row was left out
    left_out: pd.DataFrame  # generator, reason, n
    pictured: np.ndarray  # (N,) whose picture can be read


def optional_column(name: str, columns: Sequence[str]) -> str | None:
    with contextlib.suppress(DetoxError):
        return find_column(name, columns, "")
    return None


def read_portraits(source: Source, spec: AgeSpec) -> Portraits:
    spec, table = _settled(source, spec), source.table
    reader = Reader(source, layout := source.with_columns(Spec(identity_column="")))
    status = optional_column("status", source.columns)
    if status and status not in (*spec.groups, spec.generator):
        _exclude_failures(table[status], spec.made, reader)
    elif spec.made:
        raise DetoxError("The table has no column 'status' that says what was made.", "Leave {made} out.")
    ages = _ages(table[str(spec.prompted)], "prompted age", reader)
    generators = _generators(table, spec.generator)
    used = {layout.image_column, spec.prompted, spec.generator, status, *spec.estimates, *_NOT_GROUPS}
    attributes = _attributes(table, spec.groups, [c for c in source.columns if c not in used], reader)
    pictures, pictured = _check_pictures(reader, spec)
    attributes = _of_rows(attributes, kept := reader.kept)
    if DECADE not in spec.groups or DECADE not in attributes:
        attributes = attributes.drop(columns=DECADE, errors="ignore")
        attributes.insert(0, DECADE, decades(ages[kept]))
    samples = reader.samples(attributes)
    reasons = samples.intake.excluded.assign(generator=np.delete(np.asarray(generators), kept))
    return Portraits(
        **vars(replace(samples, pictures=pictures)),
        age_spec=spec,
        ages=ages[kept],
        image_column=layout.image_column or "",
        generators=generators[kept],
        pictured=pictured,
        left_out=reasons.groupby(["generator", "reason"]).size().reset_index(name="n"),
    )


def read_real(source: Source, columns: Sequence[str], *, needs_pictures: bool) -> Faces:
    """Real photographs, with those of the audit's `columns` that their table has too."""
    reader, table = Reader(source, source.with_columns(Spec())), source.table
    ages = _ages(table[find_column("age", source.columns, "the real photographs' ages")], "age", reader)
    shared = {c: own for c in columns if c != DECADE and (own := optional_column(c, source.columns))}
    renamed = pd.DataFrame({column: table[own] for column, own in shared.items()}, index=table.index)
    attributes = _attributes(renamed, (), list(shared), reader, any_size=True)
    if needs_pictures:
        reader.check_pictures()
    reader.notes += reader.tie_duplicates()
    return Faces(**vars(reader.samples(_of_rows(attributes, reader.kept))), ages=ages[reader.kept])


def _settled(source: Source, spec: AgeSpec) -> AgeSpec:
    columns = source.columns

    def group(name: str) -> str:
        if fold(name) == DECADE:
            return optional_column(name, columns) or DECADE
        return find_column(name, columns, "a group")

    if not (prompted := optional_column(asked := spec.prompted or "prompted_age", columns)):
        cause = f"The table has no column '{asked}' to use as the prompted age."
        raise DetoxError(cause, "Choose {prompted} from {columns}.", columns=listing(columns, 50))
    usual = [found for name in _USUAL_GROUPS if (found := optional_column(name, columns))]
    generator = optional_column("generator", columns)
    return replace(
        spec,
        data=source.path,
        prompted=prompted,
        groups=tuple(dict.fromkeys(map(group, spec.groups))) or tuple(usual) or (DECADE,),
        generator=find_column(spec.generator, columns, "the generator") if spec.generator else generator,
        estimates=tuple(dict.fromkeys(find_column(name, columns, "estimates") for name in spec.estimates)),
    )


def _check_pictures(reader: Reader, spec: AgeSpec) -> tuple[Pictures | None, np.ndarray]:
    """The kept rows' pictures, and which can be read. An estimate in the table counts without one."""
    if not spec.estimates:
        return reader.check_pictures(), np.ones(len(reader.kept), bool)
    pictured = np.zeros(len(reader.kept), bool)
    if (pictures := reader.source.found.pictures(reader.spec)) is not None:
        pictures = pictures.take(reader.kept)
        pictured = ~np.isin(np.arange(len(pictured)), list(pictures.check()[0]))
    if absent := int((~pictured).sum()):
        text = (
            f"No picture can be read for {counted(absent, 'row')}. Their estimates in the table still count."
        )
        reader.notes.add("no-pictures", text)
    return pictures if pictured.any() else None, pictured


def statuses(source: Source) -> dict[str, bool]:
    """The values of the column status, each with whether it is known to mark a picture as made."""
    if not (column := optional_column("status", source.columns)):
        return {}
    return {state: fold(state) in _MADE for state in source.table[column].unique() if fold(state)}


def _exclude_failures(cells: pd.Series, made: Sequence[str], ledger: Ledger) -> None:
    states = cells.map({state: fold(state) for state in cells.unique()})
    found = [state for state in states.unique() if state]
    if absent := [state for state in made if fold(state) not in found]:
        raise DetoxError(
            f"No row has the status {listing(absent)}.", "Choose {made} from {found}.", found=listing(found)
        )
    known, unsure = [s for s in found if s in _MADE], [s for s in found if s not in (*_MADE, *_NOT_MADE)]
    if unsure and not made:
        readings = dict.fromkeys(map(tuple, [known, *([*known, s] for s in unsure[:5]), known + unsure]))
        ask(
            "status-made",
            f"Which values of '{cells.name}' mark a picture that was made?",
            *(
                Choice(listing(own), {"made": own}, counted(states.isin(own).sum(), "row"))
                for own in readings
                if own
            ),
        )
    for state in found:
        if state not in map(fold, made or known):
            ledger.exclude((states == state).to_numpy(bool), f"its status is '{state[:40]}'")
    ledger.require_rows(
        "Say which values of '{column}' mark a picture as made, with {made}.", column=cells.name
    )


def _ages(cells: pd.Series, what: str, ledger: Ledger) -> np.ndarray:
    ages, brackets = read_years(cells)
    ledger.exclude(np.isnan(ages), f"the {what} is empty or not an age")
    remedy = "The column '{column}' must hold years, such as 34, or brackets such as 30-39."
    ledger.require_rows(remedy, column=cells.name)
    if brackets:
        ledger.notes.add(
            "ages-bracketed",
            f"'{cells.name}' is a bracket on {counted(brackets, 'row')}. Errors are measured from its "
            f"middle, or from {OPEN_BRACKET_YEARS} years inside an open one.",
        )
    return ages


def _generators(table: pd.DataFrame, column: str | None) -> pd.Categorical:
    if column is None:
        return pd.Categorical.from_codes(np.zeros(len(table), int), pd.Index([ONE_GENERATOR]))
    values = clean(table[column], bin_numbers=False).values
    if len(values.categories) > MOST_GENERATORS:
        raise DetoxError(
            f"'{column}' names {len(values.categories):,} generators ({listing(values.categories, 3)}); "
            f"the limit is {MOST_GENERATORS}.",
            "Choose another column as {generator}, or split the table.",
        )
    return values


def _attributes(
    table: pd.DataFrame, chosen: Sequence[str], others: list[str], ledger: Ledger, *, any_size: bool = False
) -> pd.DataFrame:
    """The chosen columns, then those of the others that hold categories rather than free text."""
    columns = {}
    for column in dict.fromkeys(name for name in (*chosen, *others) if name in table):
        try:
            cleaned = clean(table[column])
        except DetoxError:
            if column in chosen:
                raise
            continue
        if column in chosen:
            ledger.notes += cleaned.notes
        elif not (any_size or 2 <= len(cleaned.values.categories) <= max(2, len(table) // 2)):
            continue
        columns[column] = cleaned.values
    return pd.DataFrame(columns, index=pd.RangeIndex(len(table)))


def _of_rows(attributes: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    columns = {name: without_unused(pd.Categorical(cells)[rows]) for name, cells in attributes.items()}
    return pd.DataFrame(columns, index=pd.RangeIndex(len(rows)))


def read_years(cells: pd.Series) -> tuple[np.ndarray, int]:
    """(N,) years, NaN where a cell holds no possible age, and how many cells were brackets."""
    codes, distinct = pd.factorize(cells)
    years = parse_numbers(distinct, str(cells.name))
    worded = np.flatnonzero(np.isnan(years))
    texts = [str(text) for text in distinct[worded]]
    repaired, _ = repair_dates(texts, ages=True)
    years[worded] = [_middle(repaired.get(text, text)) for text in texts]
    years[(years < 0) | (years > OLDEST)] = np.nan
    return years[codes], int(np.isin(codes, worded[~np.isnan(years[worded])]).sum())


def output_ages(brackets: Sequence[str]) -> np.ndarray:
    """The age that each output of a checkpoint stands for. `0..100` is one output for each year."""
    if len(brackets) == 1 and (span := _EACH_YEAR.fullmatch(brackets[0])):
        return np.arange(int(span[1]), int(span[2]) + 1.0)
    years, _ = read_years(pd.Series(brackets, name="brackets"))
    if unread := [text for text, age in zip(brackets, years, strict=True) if np.isnan(age)]:
        raise DetoxError(f"Cannot read {listing(unread)} as age brackets. Write them like 20-29, 35 or 70+.")
    return years


def decades(years: np.ndarray) -> pd.Categorical:
    starts, codes = np.unique(years // 10 * 10, return_inverse=True)
    names = pd.Index([f"{start:.0f}–{start + 9:.0f}" for start in starts])
    return pd.Categorical.from_codes(codes, names, ordered=True)


def _middle(text: str) -> float:
    text = fold(text)
    if (found := _CLOSED.fullmatch(text)) and int(found[1]) <= int(found[2]):
        return (int(found[1]) + int(found[2])) / 2
    if found := _FROM.fullmatch(text):
        return int(found[1] or found[2]) + OPEN_BRACKET_YEARS
    if found := _UP_TO.fullmatch(text):
        return max(int(found[1]) / 2, int(found[1]) - OPEN_BRACKET_YEARS)
    return np.nan

"""Reading the audited portraits and the real photographs."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from detox_core.base.errors import DetoxError
from detox_core.base.text import counted, find_column, fold, listing
from detox_core.data.categories import clean, without_unused
from detox_core.data.duplicates import find_units
from detox_core.data.images import Pictures
from detox_core.data.intake import Intake, Ledger
from detox_core.data.samples import checked_pictures, row_names
from detox_core.data.sources import Source
from detox_core.data.spec import Spec
from detox_core.studies.ages.settings import DECADE, AgeSpec
from detox_core.studies.ages.years import OPEN_BRACKET_YEARS, decades, read_years

ONE_GENERATOR = "All pictures"
MOST_GENERATORS = 20
_USUAL_GROUPS = ("gender", "region")
_USABLE_STATUS = ("ok", "", "done", "success")
_NOT_GROUPS = ("prompt", "seed")


@dataclass(frozen=True, kw_only=True, eq=False)
class Faces:
    """The usable rows of a table. `ages` are those prompted for, or the true ones of real photographs."""

    names: np.ndarray
    ages: np.ndarray
    attributes: pd.DataFrame  # ordered categories
    table: pd.DataFrame  # every cell as written
    intake: Intake
    pictures: Pictures | None = None
    image_column: str = ""
    units: np.ndarray | None = None  # equal for copies and for pictures of one person

    def __len__(self) -> int:
        return len(self.ages)


@dataclass(frozen=True, kw_only=True, eq=False)
class Portraits(Faces):
    spec: AgeSpec
    generators: pd.Categorical  # its categories include generators whose every row was left out
    left_out: pd.DataFrame  # generator, reason, n


def optional_column(name: str, columns: Sequence[str]) -> str | None:
    with contextlib.suppress(DetoxError):
        return find_column(name, columns, "")
    return None


def read_portraits(source: Source, spec: AgeSpec) -> Portraits:
    spec, layout, table = _settled(source, spec), source.with_columns(Spec()), source.table
    names = row_names(source, layout)
    ledger = Ledger(table.index.to_numpy(), names, source.notes)
    status = optional_column("status", source.columns)
    if status and status not in (*spec.groups, spec.generator):
        _exclude_failures(table[status], ledger)
    ages = _ages(table[str(spec.prompted)], "prompted age", ledger)
    generators = _generators(table, spec.generator)
    used = {layout.image_column, spec.prompted, spec.generator, status, *spec.estimates, *_NOT_GROUPS}
    attributes = _attributes(table, spec.groups, [c for c in source.columns if c not in used], ledger)

    pictures = source.found.pictures(layout)
    if spec.models or source.has_pictures(layout):
        pictures = checked_pictures(pictures, ledger, source).take(ledger.kept)
    else:
        pictures = None
        ledger.notes.append("No pictures were found, so there is no gallery, and exports hold a table alone.")
    kept, intake = ledger.kept, ledger.close()
    attributes = _of_rows(attributes, kept)
    if DECADE not in spec.groups or DECADE not in attributes:
        attributes = attributes.drop(columns=DECADE, errors="ignore")
        attributes.insert(0, DECADE, decades(ages[kept]))
    reasons = intake.excluded.assign(generator=np.delete(np.asarray(generators), kept))
    intake.notes.extend(_units(names[kept], table.iloc[kept], layout, pictures, people=False)[1])
    return Portraits(
        names=names[kept],
        ages=ages[kept],
        attributes=attributes,
        table=table.iloc[kept],
        intake=intake,
        pictures=pictures,
        image_column=layout.image_column or "",
        spec=spec,
        generators=generators[kept],
        left_out=reasons.groupby(["generator", "reason"]).size().reset_index(name="n"),
    )


def read_real(source: Source, columns: Sequence[str], *, needs_pictures: bool) -> Faces:
    """Real photographs, with those of the audit's `columns` that their table has too."""
    layout, table = source.with_columns(Spec()), source.table
    names = row_names(source, layout)
    ledger = Ledger(table.index.to_numpy(), names, source.notes)
    ages = _ages(table[find_column("age", source.columns, "the real photographs' ages")], "age", ledger)
    shared = {c: own for c in columns if c != DECADE and (own := optional_column(c, source.columns))}
    renamed = pd.DataFrame({column: table[own] for column, own in shared.items()}, index=table.index)
    attributes = _attributes(renamed, (), list(shared), ledger, any_size=True)
    pictures = None
    if needs_pictures:
        pictures = checked_pictures(source.found.pictures(layout), ledger, source).take(ledger.kept)
    kept = ledger.kept
    units, notes = _units(names[kept], table.iloc[kept], layout, pictures, people=True)
    ledger.notes += notes
    return Faces(
        names=names[kept],
        ages=ages[kept],
        attributes=_of_rows(attributes, kept),
        table=table.iloc[kept],
        intake=ledger.close(),
        pictures=pictures,
        units=units,
    )


def _settled(source: Source, spec: AgeSpec) -> AgeSpec:
    columns = source.columns

    def group(name: str) -> str:
        if fold(name) == DECADE:
            return optional_column(name, columns) or DECADE
        return find_column(name, columns, "a group")

    usual = [found for name in _USUAL_GROUPS if (found := optional_column(name, columns))]
    generator = optional_column("generator", columns)
    return replace(
        spec,
        data=source.path,
        prompted=find_column(spec.prompted or "prompted_age", columns, "the prompted age (--prompted)"),
        groups=tuple(dict.fromkeys(map(group, spec.groups))) or tuple(usual) or (DECADE,),
        generator=find_column(spec.generator, columns, "the generator") if spec.generator else generator,
        estimates=tuple(dict.fromkeys(find_column(name, columns, "estimates") for name in spec.estimates)),
    )


def _exclude_failures(cells: pd.Series, ledger: Ledger) -> None:
    states = cells.map({state: fold(state) for state in cells.unique()})
    for state in states.unique():
        if state not in _USABLE_STATUS:
            ledger.exclude((states == state).to_numpy(bool), f"its status is '{state[:40]}'")
    ledger.require_rows(f"In '{cells.name}', only 'ok' marks a picture that was made.")


def _ages(cells: pd.Series, what: str, ledger: Ledger) -> np.ndarray:
    ages, brackets = read_years(cells)
    ledger.exclude(np.isnan(ages), f"the {what} is empty or not an age")
    ledger.require_rows(f"The column '{cells.name}' must hold years, such as 34, or brackets such as 30-39.")
    if brackets:
        ledger.notes.append(
            f"'{cells.name}' is a bracket on {counted(brackets, 'row')}. Errors are measured from its "
            f"middle, or from {OPEN_BRACKET_YEARS} years inside an open one."
        )
    return ages


def _generators(table: pd.DataFrame, column: str | None) -> pd.Categorical:
    if column is None:
        return pd.Categorical.from_codes(np.zeros(len(table), int), pd.Index([ONE_GENERATOR]))
    values = clean(table[column], bin_numbers=False).values
    if len(values.categories) > MOST_GENERATORS:
        raise DetoxError(
            f"'{column}' names {len(values.categories):,} generators ({listing(values.categories, 3)}); "
            f"the limit is {MOST_GENERATORS}. Choose another column, or split the table."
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


def _units(
    names: np.ndarray, table: pd.DataFrame, layout: Spec, pictures: Pictures | None, *, people: bool
) -> tuple[np.ndarray | None, list[str]]:
    # Without the pictures, generators may well share file names.
    by_name = layout.image_column and (people or pictures is not None)
    return find_units(
        names,
        files=table[str(layout.image_column)] if by_name else None,
        digests=None if pictures is None else [pictures.digest(row) for row in range(len(pictures))],
        identities=table[layout.identity_column] if people and layout.identity_column else None,
    )

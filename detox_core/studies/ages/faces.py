"""Reading the audited portraits and the real photographs."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from detox_core.base.text import counted, find_column, fold, listing
from detox_core.data.columns.categories import clean, without_unused
from detox_core.data.dataset import Reader
from detox_core.data.intake import Ledger
from detox_core.data.samples import Samples
from detox_core.data.sources import Source
from detox_core.errors import DetoxError
from detox_core.spec import Spec
from detox_core.studies.ages.settings import DECADE, AgeSpec
from detox_core.studies.ages.years import OPEN_BRACKET_YEARS, decades, read_years

ONE_GENERATOR = "All pictures"
MOST_GENERATORS = 20
_USUAL_GROUPS = ("gender", "region")
_USABLE_STATUS = ("ok", "", "done", "success")
_NOT_GROUPS = ("prompt", "seed")


@dataclass(frozen=True, kw_only=True, eq=False)
class Faces(Samples):
    ages: np.ndarray  # those prompted for, or the true ones of real photographs
    image_column: str = ""


@dataclass(frozen=True, kw_only=True, eq=False)
class Portraits(Faces):
    age_spec: AgeSpec
    generators: pd.Categorical  # its categories include generators whose every row was left out
    left_out: pd.DataFrame  # generator, reason, n


def optional_column(name: str, columns: Sequence[str]) -> str | None:
    with contextlib.suppress(DetoxError):
        return find_column(name, columns, "")
    return None


def read_portraits(source: Source, spec: AgeSpec) -> Portraits:
    spec, table = _settled(source, spec), source.table
    reader = Reader(source, layout := source.with_columns(Spec(identity_column="")))
    status = optional_column("status", source.columns)
    if status and status not in (*spec.groups, spec.generator):
        _exclude_failures(table[status], reader)
    ages = _ages(table[str(spec.prompted)], "prompted age", reader)
    generators = _generators(table, spec.generator)
    used = {layout.image_column, spec.prompted, spec.generator, status, *spec.estimates, *_NOT_GROUPS}
    attributes = _attributes(table, spec.groups, [c for c in source.columns if c not in used], reader)
    if spec.models or source.has_pictures(layout):
        reader.check_pictures()
        reader.notes += reader.tie_duplicates()
    else:  # Without the pictures, generators may well share file names, which marks no duplicate.
        reader.notes.add(
            "no-pictures", "No pictures were found, so there is no gallery, and exports hold a table alone."
        )
    attributes = _of_rows(attributes, kept := reader.kept)
    if DECADE not in spec.groups or DECADE not in attributes:
        attributes = attributes.drop(columns=DECADE, errors="ignore")
        attributes.insert(0, DECADE, decades(ages[kept]))
    samples = reader.samples(attributes)
    reasons = samples.intake.excluded.assign(generator=np.delete(np.asarray(generators), kept))
    return Portraits(
        **vars(samples),
        age_spec=spec,
        ages=ages[kept],
        image_column=layout.image_column or "",
        generators=generators[kept],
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


def _exclude_failures(cells: pd.Series, ledger: Ledger) -> None:
    states = cells.map({state: fold(state) for state in cells.unique()})
    for state in states.unique():
        if state not in _USABLE_STATUS:
            ledger.exclude((states == state).to_numpy(bool), f"its status is '{state[:40]}'")
    ledger.require_rows("In '{column}', only 'ok' marks a picture that was made.", column=cells.name)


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

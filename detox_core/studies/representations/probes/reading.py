"""Pictures with attributes and no target."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from detox_core.base.errors import DetoxError
from detox_core.base.text import find_column, listing
from detox_core.data import shaping
from detox_core.data.attributes import read_attributes
from detox_core.data.duplicates import find_units
from detox_core.data.images import Pictures
from detox_core.data.intake import Intake, Ledger
from detox_core.data.samples import checked_pictures, row_names
from detox_core.data.sources import Source, open_source
from detox_core.data.spec import Spec
from detox_core.data.splits import strata_of, usual_split
from detox_core.models.choice import SUGGESTED_BACKBONE


@dataclass(frozen=True, eq=False)
class People:
    spec: Spec
    pictures: Pictures
    attributes: pd.DataFrame
    units: np.ndarray | None
    official: np.ndarray | None
    intake: Intake


def read_people(spec: Spec) -> People:
    source = open_source(spec.data)
    spec = _completed(source, spec)
    table, names = source.table, row_names(source, spec)
    ledger = Ledger(table.index.to_numpy(), names, source.notes)
    shaping.apply_filters(table, spec, ledger)
    groups = read_attributes(table, spec, ledger.kept)[0][list(spec.groups)]
    shaping.draw_sample(strata_of(np.zeros(len(groups), int), groups), spec, ledger)
    pictures = checked_pictures(source.found.pictures(spec), ledger, source).take(kept := ledger.kept)
    attributes, _, notes = read_attributes(table, spec, kept)
    table = table.iloc[kept]
    units, unit_notes = find_units(
        names[kept],
        files=table[spec.image_column] if spec.image_column else None,
        digests=[pictures.digest(row) for row in range(len(kept))],
        identities=table[spec.identity_column] if spec.identity_column else None,
    )
    ledger.notes += notes + unit_notes
    official = _held_out(table[spec.split_column]) if spec.split_column else None
    return People(spec, pictures, attributes, units, official, ledger.close())


def _completed(source: Source, spec: Spec) -> Spec:
    task = source.found.task or Spec()
    if not (groups := spec.groups or task.groups):
        raise DetoxError(f"Name the groups to probe for: one or more of {listing(source.columns, 50)}.")
    if not (model := spec.model or task.model):
        raise DetoxError(
            f"Probes look inside a model. Give a checkpoint, or a name like {SUGGESTED_BACKBONE}."
        )
    if spec.skew is not None or spec.split_roles:
        raise DetoxError("A planted skew and the roles of splits belong to a task. Name its target too.")
    spelt = {
        option: {find_column(name, source.columns, "a shaped column"): how for name, how in given.items()}
        for option, given in (("bins", spec.bins), ("merges", spec.merges), ("filters", spec.filters))
    }
    groups = tuple(dict.fromkeys(find_column(name, source.columns, "a group") for name in groups))
    return source.with_columns(replace(Spec.from_dict(spec.to_dict() | spelt), groups=groups, model=model))


def _held_out(splits: pd.Series) -> np.ndarray | None:
    """As in a study: the test split, or failing that the validation split."""
    usual = splits.map({value: usual_split(value) for value in splits.unique()})
    marks = (usual.isin([name]).to_numpy(bool) for name in ("test", "val"))
    return next((mark for mark in marks if mark.any() and not mark.all()), None)

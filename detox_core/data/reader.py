"""The steps from a table to `Samples`: filters, pictures and duplicates."""

from pathlib import Path

import numpy as np
import pandas as pd

from detox_core.base.text import counted, listing
from detox_core.data import column_roles, shaping
from detox_core.data.archives import is_zip
from detox_core.data.attributes import Attributes, read_attributes
from detox_core.data.columns.names import chosen_columns
from detox_core.data.duplicates import find_units, refuse_parts
from detox_core.data.exclusions import uneven_losses
from detox_core.data.intake import CHOSEN, NO_LABEL, Ledger, Lost
from detox_core.data.pictures.images import Pictures
from detox_core.data.runs import (
    of_other_runs,
    run_column,
    run_files,
)
from detox_core.data.samples import Origin, Samples, Task
from detox_core.data.sources import Source
from detox_core.data.splits import TableSplits, strata_of
from detox_core.errors import DetoxError, Notice
from detox_core.spec import Spec


class Reader(Ledger):
    """A source's rows, once filtered, on their way to `samples`. A caller takes the steps that it needs.

    `spec` spells columns as the table does. `names`, `pictures` and `units` cover every row of the table.
    """

    def __init__(self, source: Source, spec: Spec) -> None:
        self.source, self.spec = source, spec
        self.table = source.table.drop(columns=list(spec.hidden)) if spec.hidden else source.table
        column = spec.image_column or next(iter(column_roles.id_columns(self.table)), None)
        names = self.table[column] if column else self.table.index.astype(str)
        used = {column, spec.target, spec.split_column, spec.identity_column, *spec.groups, *spec.filters}
        used.update(chosen_columns(self.table, spec))
        notes = [note for note in source.found.notes if used.intersection(note.values.get("columns", used))]
        super().__init__(self.table.index.to_numpy(), names.to_numpy(object), notes)
        self.pictures: Pictures | None = None
        self.units: np.ndarray | None = None
        self._attributes: dict[int, Attributes] = {}
        shaping.apply_filters(self.table, spec, self)
        self.run, self.other_runs = next(iter(run_files(spec)), None), of_other_runs(self.table, spec)
        if stacked := run_column(self.table, spec):
            self.run = stacked.names[0]
            self.exclude(others := np.asarray(stacked.values != self.run), "it is another run's", CHOSEN)
            self.other_runs |= others
        self._meant = self.kept

    def draw_sample(self, strata: np.ndarray) -> None:
        self.note_losses()
        shaping.draw_sample(strata, self.spec, self)
        self._meant = self.kept

    def note_losses(self, test: np.ndarray | None = None) -> None:
        """Warn if the rows lost since filtering or sampling fall on one group, in all or in `test`."""
        meant, self._meant = self._meant, self.kept
        if len(meant) == len(self.kept) or not self.spec.groups:
            return
        values = {column: shaping.shaped(self.table, column, self.spec).values for column in self.spec.groups}
        groups = pd.DataFrame(values)
        found = uneven_losses(groups.iloc[meant], self.reasons(meant))
        if not found and test is not None and len(rows := meant[test[meant]]):
            found = uneven_losses(groups.iloc[rows], self.reasons(rows), " in the test split")
        self.notes += found

    def lost(self, labels: np.ndarray, splits: TableSplits, spec: Spec) -> Lost | None:
        """`labels` cover the whole table, and `spec` has the bins that the kept rows were given."""
        kinds = pd.Series(self.reasons(np.arange(len(self.table)))).map(self.kinds).fillna(CHOSEN).to_numpy()
        if not len(rows := np.flatnonzero(kinds != CHOSEN)):
            return None
        groups = {column: shaping.shaped(self.table, column, spec).values[rows] for column in spec.groups}
        plan = [*splits.plan.values(), ()]
        roles = [plan[code] for code in splits.codes[rows]]
        return Lost(
            kinds[rows], np.where(kinds[rows] == NO_LABEL, -1, labels[rows]), pd.DataFrame(groups), roles
        )

    def attributes(self) -> Attributes:
        """Those of the rows kept so far."""
        if len(kept := self.kept) not in self._attributes:
            self._attributes = {len(kept): read_attributes(self.table, self.spec, kept)}
        return self._attributes[len(kept)]

    def strata(self, labels: np.ndarray) -> np.ndarray:
        """The label × group cell of each kept row, from `labels` for the whole table."""
        return strata_of(labels[self.kept], self.attributes().values[list(self.spec.strata)])

    def check_pictures(self) -> Pictures:
        """Read the picture of every kept row, leave out the unusable ones, and return the rest."""
        if (pictures := self.source.found.pictures(self.spec)) is None:
            raise DetoxError(
                f"None of the columns {listing(self.source.columns, 50)} names picture files.",
                "Set {image_column} or {images_folder}, or audit a column of {scores} without a model.",
            )
        self.pictures, kept = pictures, self.kept
        if self.spec.image_column and (self.spec.target or self.spec.groups):
            rows = self.table.iloc[kept]
            refuse_parts(rows, rows[self.spec.image_column])
        faults, notes = pictures.take(kept).check()
        self.notes += notes + self.unnamed_pictures()
        for reason in set(faults.values()):
            self.exclude(kept[[row for row, fault in faults.items() if fault == reason]], reason)
        self.require_rows("Picture paths must be absolute, or relative to the table or to {images_folder}.")
        return pictures.take(self.kept)

    def check_tensors(self) -> None:
        assert self.source.tensors is not None
        self.exclude(~np.array(self.source.tensors.finite)[self.table.index], "the embedding is not finite")
        self.require_rows("Give embeddings without NaN or infinity.")

    def unnamed_pictures(self) -> list[Notice]:
        """A count of the pictures that no row names, in a folder or zip that was given as a whole."""
        found, spec, place = self.source.found, self.spec, Path(self.source.path)
        if (
            found.folder is None
            or found.own_pictures is not None
            or not (spec.images_folder or is_zip(place) or place.is_dir())
        ):
            return []
        if not (unnamed := found.finder(spec).unnamed(self.table[str(spec.image_column)].unique())):
            return []
        text = f"No row of the table names {counted(len(unnamed), 'picture')}: {listing(unnamed, 3)}."
        return [Notice("pictures-unnamed", text)]

    def tie_duplicates(self) -> list[Notice]:
        """Set `units`, and return notes on them. Content is told by checked pictures, or by tensors."""
        units, notes = self._find_units(kept := self.kept)
        if units is not None:
            self.units = np.full(len(self.table), -1, units.dtype)
            self.units[kept] = units
        return notes

    def table_units(self) -> np.ndarray:
        """Like `units`, but rows that were left out are tied too, by their files' names and identities."""
        rows = np.arange(len(self.table))
        units = self.units if len(self.kept) == len(rows) else self._find_units(rows)[0]
        return rows if units is None else units

    def _find_units(self, rows: np.ndarray) -> tuple[np.ndarray | None, list[Notice]]:
        kept, spec, digests = self.kept, self.spec, np.full(len(self.table), "", object)
        if self.pictures is not None:
            digests[kept] = [self.pictures.digest(row) for row in kept]
        elif tensors := self.source.tensors:
            digests[kept] = [tensors.digests[row] for row in self.table.index[kept]]
        files, people = (
            self.table[c].iloc[rows] if c else None for c in (spec.image_column, spec.identity_column)
        )
        read = digests[rows] if digests[kept[0]] else None
        return find_units(self.names[rows], files=files, digests=read, identities=people)

    def samples(self, attributes: pd.DataFrame | None = None, task: Task | None = None) -> Samples:
        """The kept rows. Without `attributes`, each column that holds categories is one."""
        kept, found = self.kept, self.source.found
        bins = self.attributes().bins if attributes is None else {}
        return Samples(
            names=self.names[kept],
            attributes=self.attributes().values if attributes is None else attributes,
            origins=dict.fromkeys(found.measured, Origin.MEASURED),
            task=task,
            pictures=None if self.pictures is None else self.pictures.take(kept),
            units=None if self.units is None else self.units[kept],
            table=self.table if len(kept) == len(self.table) else self.table.iloc[kept],
            spec=self.spec,
            layout=found.name,
            bins=bins,
            intake=self.close(),
            stamps=found.stamps,
        )

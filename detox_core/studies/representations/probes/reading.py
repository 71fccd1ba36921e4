"""Pictures with groups and no target."""

from dataclasses import replace

import numpy as np

from detox_core.base.errors import DetoxError
from detox_core.base.text import listing
from detox_core.data.images import Pictures
from detox_core.data.reading import read_samples
from detox_core.data.samples import Samples
from detox_core.data.sources import open_source
from detox_core.data.spec import Spec
from detox_core.data.splits import usual_split
from detox_core.models.choice import SUGGESTED_BACKBONE


class People(Samples):
    pictures: Pictures

    @property
    def official(self) -> np.ndarray | None:
        """The rows held out, as in a study: the table's test split, or failing that its validation split."""
        if not self.spec.split_column:
            return None
        splits = self.table[self.spec.split_column]
        usual = splits.map({value: usual_split(value) for value in splits.unique()})
        marks = (usual.isin([name]).to_numpy(bool) for name in ("test", "val"))
        return next((mark for mark in marks if mark.any() and not mark.all()), None)


def read_people(spec: Spec) -> People:
    source = open_source(spec.data)
    usual = source.found.task or Spec()
    if not (groups := spec.groups or usual.groups):
        remedy = "Name the groups to probe for with {groups}: one or more of {columns}."
        raise DetoxError("", remedy, code="no-groups", columns=listing(source.columns, 50))
    if not (model := spec.model or usual.model):
        remedy = "Give {model} a checkpoint, or a name like {name}."
        raise DetoxError("Probes look inside a model.", remedy, name=SUGGESTED_BACKBONE)
    return People(**vars(read_samples(replace(spec, groups=groups, model=model), source)))

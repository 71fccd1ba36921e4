"""What is looked into: a model, pictures with attributes, and perhaps a correction."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd
import torch
from PIL import Image, ImageFilter

from detox_core.base.text import listing
from detox_core.data.dataset import read_samples
from detox_core.data.pictures.images import Pictures, Rows
from detox_core.data.samples import Samples
from detox_core.data.sources import open_source
from detox_core.data.splits import usual_split
from detox_core.errors import DetoxError
from detox_core.metrics.grouping import Grouping, group_rows
from detox_core.models.choice import SUGGESTED_BACKBONE
from detox_core.models.corrected import ChannelEdit
from detox_core.models.loading import open_backbone
from detox_core.models.network.cuts import Cut
from detox_core.models.predictor import Model
from detox_core.models.preprocessing import PictureInputs
from detox_core.present.readable import at_layer, layer_name, spoken_classes
from detox_core.present.report.privacy import row_names
from detox_core.result import Result
from detox_core.spec import Size, Spec
from detox_core.study import Study

_BLUR_SHARE = 1 / 32
_GREY = (128, 128, 128)
# Raise this when a view changes, or its stored activations would be reused.
_VIEWS_VERSION = 1
MAP_SIDE = 8
_MOST_USUAL_CELLS = 12


def _centre(frame: Image.Image) -> Image.Image:
    left, top = frame.width // 4, frame.height // 4
    masked = Image.new("RGB", frame.size, _GREY)
    masked.paste(frame.crop((left, top, frame.width - left, frame.height - top)), (left, top))
    return masked


_ALTER: dict[str, Callable[[Image.Image], Image.Image]] = {
    "blurred": lambda frame: frame.filter(ImageFilter.GaussianBlur(frame.width * _BLUR_SHARE)),
    "greyscale": lambda frame: frame.convert("L").convert("RGB"),
    "centre": _centre,
}


@dataclass(frozen=True)
class AlteredInputs:
    """Pictures with texture, colour or surroundings taken away."""

    original: PictureInputs
    view: str

    @property
    def recipe(self) -> str:
        return f"{self.original.recipe} {self.view} {_VIEWS_VERSION}"

    def digest(self, row: int) -> str:
        return self.original.digest(row)

    def frame(self, row: int) -> Image.Image:
        return _ALTER[self.view](self.original.frame(row))

    def tensor(self, rows: Rows) -> torch.Tensor:
        return self.original.preprocessing.tensor([self.frame(row) for row in rows])


@dataclass(frozen=True, eq=False, kw_only=True)
class Subject:
    """Activations are those after `result`, if there is one. `before` gives the same rows without it."""

    model: Model
    name: str
    attributes: pd.DataFrame
    columns: tuple[str, ...]
    spec: Spec = field(default_factory=Spec)
    units: np.ndarray | None = None  # (N,) equal for duplicates and pictures of one person
    official: np.ndarray | None = None  # (N,) rows that the table itself holds out
    taught: np.ndarray | None = None  # (N,) rows that a correction learnt from, and those tied to them
    result: Result | None = None
    notes: tuple[str, ...] = ()
    names: Collection[str] = ()  # of the rows, which the notes may quote
    _corrected_pooled: dict[int, dict[str, np.ndarray]] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(
        cls,
        study: Study,
        *,
        columns: Sequence[str] | None = None,
        backbone: str | None = None,
        result: Result | None = None,
    ) -> "Subject":
        """A study's own model, through `result` if given, or another `backbone` on its pictures."""
        dataset, spec = study.dataset, study.spec
        if backbone is None:
            model = study.require_model()
        elif result is not None:
            raise DetoxError("A correction belongs to the study's own model. Leave out the other backbone.")
        else:
            model = _backbone(backbone, dataset.pictures, spec.image_size, study.device)
        attributes = attributes_of(study)
        chosen = (group_rows(attributes, columns) if columns else study.grouping()).columns
        taught = None
        if result is not None:
            units = np.arange(len(dataset)) if dataset.units is None else dataset.units
            taught = np.isin(units, units[result.trial.problem.rows])
        return cls(
            model=model,
            name=backbone or model.description,
            attributes=attributes,
            columns=chosen,
            spec=spec if backbone is None else replace(spec, model=backbone, arch=None, scores=None),
            units=dataset.units,
            official=dataset.splits == "test" if dataset.has_named_test else None,
            taught=taught,
            result=result,
        )

    @classmethod
    def open(cls, spec: Spec, *, device: str | None = None) -> "Subject":
        """From `data`, `groups` and `model` alone: no target is needed."""
        source = open_source(spec)
        usual = source.found.task or Spec()
        if not (groups := spec.groups or usual.groups):
            remedy = "Name the groups to probe for with {groups}: one or more of {columns}."
            raise DetoxError("", remedy, code="no-groups", columns=listing(source.columns, 50))
        if not (name := spec.model or usual.model):
            remedy = "Give {model} a checkpoint, or a name like {name}."
            raise DetoxError("Probes look inside a model.", remedy, name=SUGGESTED_BACKBONE)
        people = read_samples(replace(spec, groups=groups, model=name), source)
        spec = people.spec
        model = _backbone(str(spec.model), people.pictures, spec.image_size, device, spec)
        return cls(
            model=model,
            name=model.description,
            attributes=people.attributes,
            columns=spec.groups,
            spec=spec,
            units=people.units,
            official=_official(people),
            notes=(people.intake.summary(), *people.intake.notes),
            names=row_names(people),
        )

    def __len__(self) -> int:
        return len(self.attributes)

    @property
    def layers(self) -> tuple[str, ...]:
        return self.model.network.layers

    @cached_property
    def grouping(self) -> Grouping:
        """The intersections of `columns`."""
        return group_rows(self.attributes, self.columns, include_missing=self.spec.include_missing)

    @property
    def rows(self) -> np.ndarray:
        """The rows to look at: their group is known, and no correction learnt from them."""
        known = self.grouping.counted[self.grouping.codes]
        return np.flatnonzero(known if self.taught is None else known & ~self.taught)

    @property
    def before(self) -> "Subject":
        return replace(self, result=None)

    def with_backbone(self, name: str) -> "Subject":
        """Another model on the same rows."""
        model = _backbone(name, self._inputs().pictures, self.spec.image_size, self.model.store.device)
        spec = replace(self.spec, model=name, arch=None, outputs=None, scores=None)
        return replace(self, model=model, name=model.description, spec=spec, result=None)

    def viewed(self, view: str) -> "Subject":
        """The same model on altered pictures. `view` is a key of `VIEWS`."""
        if view == "original":
            return self
        store = self.model.store.of(AlteredInputs(self._inputs(), view))
        return replace(self, model=replace(self.model, store=store))

    def pooled(self, layer: str, rows: Rows) -> np.ndarray:
        """Channel means, (rows, channels). At the edited layer they are taken after the edit."""
        cut, rows = self.model.network.cut(layer), np.asarray(rows, dtype=int)
        if not self.changes(layer):
            return self.model.store.pooled(layer, rows)
        known = self._corrected_pooled
        missing = np.array([row for row in np.unique(rows) if row not in known], dtype=int)
        if len(missing):
            # One run of the tail serves every later layer.
            parts: dict[str, list[np.ndarray]] = {}
            for at, batch in self._corrected(missing, self.layers[-1]):
                parts.setdefault(at.name, []).append(at.pool(batch).numpy())
            means = {name: np.concatenate(batches) for name, batches in parts.items()}
            for place, row in enumerate(missing):
                known[row] = {name: values[place] for name, values in means.items()}
        return np.stack([known[row][cut.name] for row in rows])

    def maps(self, layer: str, rows: Rows) -> np.ndarray:
        """Activations averaged down to at most 8 × 8: (rows, channels, height, width)."""
        cut, rows = self.model.network.cut(layer), np.asarray(rows, dtype=int)
        if self.changes(layer):
            batches = (batch for at, batch in self._corrected(rows, layer) if at == cut)
        else:
            batches = (batch for batch in self.model.store.batches(layer, rows, "Reading the maps"))
        return np.concatenate([_shrunk(cut, batch).numpy() for batch in batches], dtype=np.float32)

    def map_shape(self, layer: str) -> tuple[int, ...]:
        cut = self.model.network.cut(layer)
        return tuple(_shrunk(cut, torch.zeros(1, *cut.shape)).shape[1:])

    def named(self, layer: str) -> str:
        return layer_name(self.layers, layer)

    def at(self, layer: str) -> str:
        """The layer, for a sentence."""
        return at_layer(self.layers, layer)

    def changes(self, layer: str) -> bool:
        """Whether the correction can reach this layer's activations."""
        if self.result is None or not (correction := self.result.trial.correction).changes_network:
            return False
        network = self.model.network
        beyond = network.position(layer) - network.position(correction.layer or self.layers[-1])
        return beyond > 0 or (beyond == 0 and correction.edit is not None)

    def _corrected(self, rows: np.ndarray, last: str) -> Iterator[tuple[Cut, torch.Tensor]]:
        """Batch by batch, the activations of each layer from the corrected one to `last`."""
        assert self.result is not None
        network, corrected = self.model.network, self.result.corrected()
        first, edit = network.cut(corrected.correction.layer or self.layers[-1]), corrected.correction.edit
        cuts = network.cuts[network.position(first.name) - 1 : network.position(last)]
        stages = [corrected.segment(a.name, b.name) for a, b in pairwise(cuts)]
        for batch in self.model.store.batches(first.name, rows, "Running the corrected model"):
            yield first, ChannelEdit(edit, corrected.strength, first.channel_axis)(batch) if edit else batch
            # The first stage applies the edit itself.
            for cut, stage in zip(cuts[1:], stages, strict=True):
                with torch.no_grad():
                    batch = stage(batch)
                yield cut, batch

    def _inputs(self) -> PictureInputs:
        if not isinstance(inputs := self.model.store.inputs, PictureInputs):
            raise DetoxError("This needs the original pictures, and the model is fed tensors. Give a table.")
        return inputs


def attributes_of(study: Study) -> pd.DataFrame:
    """What can be probed for: the study's attributes, and its target."""
    dataset = study.dataset
    target = pd.Categorical.from_codes(dataset.labels, pd.Index(spoken_classes(dataset)), ordered=True)
    return dataset.attributes.assign(**{target_name(study): target})


def target_name(study: Study) -> str:
    name = study.spec.target or "target"
    return f"{name} (target)" if name in study.dataset.attributes else name


def usual_columns(study: Study) -> tuple[str, ...]:
    """The groups, with the target if that makes few cells. Two groups alone are always opposites."""
    sizes = [study.dataset.attributes[name].nunique() for name in study.spec.groups]
    few = not sizes or math.prod(sizes) * len(study.dataset.classes) <= _MOST_USUAL_CELLS
    return (*study.spec.groups, *[target_name(study)] * few)


def _official(people: Samples) -> np.ndarray | None:
    """The rows held out, as in a study: the table's test split, or failing that its validation split."""
    if not people.spec.split_column:
        return None
    splits = people.table[people.spec.split_column]
    usual = splits.map({value: usual_split(value) for value in splits.unique()})
    marks = (usual.isin([name]).to_numpy(bool) for name in ("test", "val"))
    return next((mark for mark in marks if mark.any() and not mark.all()), None)


def _backbone(
    name: str, pictures: Pictures | None, size: Size | None, device: str | None, own: Spec | None = None
) -> Model:
    if pictures is None:
        raise DetoxError("A backbone needs pictures, and the table has none. Name the column of file names.")
    return open_backbone(name, pictures, size, own.arch if own else None, device=device, spec=own)


def _shrunk(cut: Cut, batch: torch.Tensor) -> torch.Tensor:
    batch = batch.movedim(cut.channel_axis, 1)
    if batch.ndim != 4:
        # A transformer's class and register tokens come before its patches.
        batch = batch.reshape(len(batch), cut.channels, -1)[..., -math.prod(cut.grid) :].unflatten(
            2, cut.grid
        )
    height, width = (min(side, MAP_SIDE) for side in batch.shape[2:])
    return torch.nn.functional.adaptive_avg_pool2d(batch, (height, width))

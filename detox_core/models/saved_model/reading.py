"""A saved model, opened again."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from detox_core.base import jobs
from detox_core.base.arguments import typed
from detox_core.base.device import chosen_device, inference, on_device
from detox_core.base.failures import blaming
from detox_core.base.text import counted, find_column
from detox_core.correction import Threshold, class_offsets
from detox_core.data.arrays.as_text import as_in_a_file
from detox_core.data.arrays.gathering import Gathering
from detox_core.data.columns.categories import MISSING, clean
from detox_core.data.columns.unknowns import without_marks
from detox_core.data.dataset import load_pictures
from detox_core.data.intake import Intake
from detox_core.data.reader import Reader
from detox_core.data.shaping import merge, portable_keys
from detox_core.data.sources import open_source
from detox_core.errors import DetoxError, Notice
from detox_core.metrics.decisions import barred, decide, score_columns
from detox_core.models.preprocessing import PictureInputs, Preprocessing
from detox_core.models.saved_model import bundle, rule_scores
from detox_core.spec import Spec, own_class

if TYPE_CHECKING:
    import torch
    from torch import nn

_BATCH = 16
Groups: TypeAlias = pd.DataFrame | pd.Series | np.ndarray | Mapping[str, Sequence[Any]]


@dataclass(frozen=True, eq=False)
class Predictions:
    """`table` has the columns file, score (the positive class's probability) and prediction,
    and with more than two classes a probability for each.

    `intake.excluded` lists the rows that could not be used. `fallbacks` counts the rows whose group has
    no threshold of its own.
    """

    table: pd.DataFrame
    intake: Intake
    of_thresholds: list[Notice]

    @property
    def fallbacks(self) -> int:
        return sum(note.values["rows"] for note in self.of_thresholds)

    def notes(self) -> list[str]:
        return [*self.intake.notes, *self.of_thresholds]


@typed
def load(
    path: bundle.Place, module: "nn.Module | bundle.Place | None" = None, *, device: str | None = None
) -> "SavedModel":
    """Open a saved folder or zip. One of your own module needs an instance of it, or its FILE.py:NAME.

    A rule on a closed program needs that program's path as `module`.
    """
    manifest, files = bundle.read(path)
    if not bundle.is_sound(manifest):
        raise bundle.damaged(path)
    if (network := manifest["network"]) is None:
        return SavedModel(manifest, None)
    with _blaming(path):
        recipe = network["preprocessing"]
        if recipe is not None and list(Preprocessing(**recipe).shape) != network["input_shape"]:
            raise ValueError(recipe)
        if "program" in network:
            from detox_core.models.closed import reopen

            return SavedModel(manifest, reopen(network["program"], module), "cpu")
    given = os.fspath(module) if isinstance(module, str | os.PathLike) else module
    if isinstance(given, str) and not own_class(given):
        remedy = "Leave {model} out, and give {arch} only for your own class, as FILE.py:NAME."
        raise DetoxError(f"{path} is not a rule on a program.", remedy)
    from detox_core.models.saved_model.packing import unpack

    # A fault in the user's own code is not the file's.
    with _blaming(path) if given is None else contextlib.nullcontext():
        return SavedModel(manifest, unpack(network, files, given), device)


def _blaming(path: bundle.Place) -> contextlib.AbstractContextManager[None]:
    """For the parts of a manifest that libraries read."""
    remedy = f"Install the library versions that its {bundle.MANIFEST} lists, or save the model again."
    return blaming(f"The model that {path} describes cannot be built", remedy)


@dataclass(frozen=True, eq=False, repr=False)
class SavedModel:
    """`manifest` is the content of detox.json. `network` gives class logits before any threshold."""

    manifest: dict[str, Any]
    network: "nn.Module | None"
    device: str | None = None

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.manifest["classes"])

    @property
    def needs_groups(self) -> bool:
        return bool(self.manifest["thresholds"]["by_group"])

    @property
    def common_offsets(self) -> np.ndarray:
        """What the common threshold takes off each class's logit."""
        return self._offsets(self.manifest["thresholds"]["common"])

    def _offsets(self, threshold: Threshold) -> np.ndarray:
        return class_offsets(threshold, self.manifest["positive"], len(self.classes))

    def predict(
        self, data: "bundle.Place | Spec | torch.Tensor", groups: Groups | None = None
    ) -> Predictions:
        """Predict a table, a folder of pictures or a prepared batch.

        Where groups are needed, a table holds them in its columns, and a batch comes with `groups`. A `Spec`
        in place of a path also says how to read it, with settings such as `join` and `encoding`.
        """
        data = Spec(data=os.fspath(data)) if isinstance(data, str | os.PathLike) else data
        if not isinstance(data, Spec):
            logits, given = self.logits(data), Gathering(None)
            if groups is not None:
                given.add(groups, "groups", "group")
            names, table, intake = np.arange(len(data)), given.table(), Intake(len(data))
        elif groups is not None:
            raise DetoxError("`groups` goes with a batch of tensors. For files, put the groups in the table.")
        else:
            read = self._of_scores if self.network is None else self._of_pictures
            names, logits, table, intake = read(data)
        offsets, fallbacks = self.thresholds(table, len(names))
        positive, logits = self.manifest["positive"], logits - offsets
        point = self.manifest.get("operating_point", {})
        shown = score_columns(logits, self.classes, positive, point.get("scale", "probability"))
        answers = decide(barred(logits, positive, point.get("bar")), positive)
        predicted = np.array(self.classes, object)[answers]
        columns = {"file": names, "score": shown["score"], "prediction": predicted} | shown
        return Predictions(pd.DataFrame(columns), intake, fallbacks)

    @cached_property
    def _on_device(self) -> "tuple[nn.Module, torch.device]":
        assert self.network is not None
        device = chosen_device(self.device)
        return on_device(self.network, device), device

    def logits(self, batch: "torch.Tensor") -> np.ndarray:
        """Class logits of a prepared batch, before any threshold."""
        import torch

        if self.network is None:
            raise DetoxError("This is a rule on scores, with no network. Give the path of a table of them.")
        shape = tuple(self.manifest["network"]["input_shape"])
        if not isinstance(batch, torch.Tensor) or batch.shape[1:] != shape or not batch.is_floating_point():
            raise DetoxError(
                f"Give a path, or a normalised float tensor of n pictures, each of shape {shape}."
            )
        network, device = self._on_device
        with inference(device):
            logits = network(batch.float().to(device)).cpu().double().numpy()
        if not np.isfinite(logits).all():
            raise DetoxError("The model overflows on these pictures. Check their scaling.")
        return logits

    def _of_pictures(self, spec: Spec) -> tuple[np.ndarray, np.ndarray, pd.DataFrame, Intake]:
        if (recipe := self.manifest["network"]["preprocessing"]) is None:
            raise DetoxError(
                "This model learnt from your own loader, whose transforms are unknown. Pass `predict` a "
                "batch of tensors that was prepared in the same way."
            )
        white = spec.white or self.manifest.get("white")
        names, pictures, table, intake = load_pictures(replace(spec, white=white))
        self.thresholds(table, len(names))  # A table without the groups is refused before the long pass.
        inputs, logits = PictureInputs(pictures, Preprocessing(**recipe)), []
        for start in range(0, len(names), _BATCH):
            jobs.report("Predicting", start, len(names))
            logits.append(self.logits(inputs.tensor(range(start, min(start + _BATCH, len(names))))))
        return names, np.concatenate(logits), table, intake

    def _of_scores(self, spec: Spec) -> tuple[np.ndarray, np.ndarray, pd.DataFrame, Intake]:
        source, positive = open_source(spec), self.manifest["positive"]
        table, reader = source.table, Reader(source, source.with_columns(spec))
        read = rule_scores.read(table, self.manifest)
        reader.notes += read.notes
        if read.hard and self.manifest["settings"]["method"] != "original":
            reader.notes.add(
                "rule-needs-scores",
                "The rule moves a threshold on scores, so it cannot correct predicted classes.",
            )
        reader.exclude(read.absent, "the score is empty or not a number")
        reader.require_rows("Fill in the scores.")
        kept, logits = reader.kept, read.logits(len(self.classes), positive)
        return reader.names[kept], logits[kept], table.iloc[kept], reader.close()

    def thresholds(self, table: pd.DataFrame, n: int) -> tuple[np.ndarray, list[Notice]]:
        """What is taken off each row's logits, and a note if some lack a threshold of their own."""
        common = self.common_offsets
        if not self.needs_groups:
            return np.tile(common, (n, 1)), []
        listed = self.manifest["thresholds"]["by_group"]
        given, known = list[list[str]](), list[list[str]]()
        for place, (name, edges) in enumerate(self.manifest["groups"].items()):
            column = find_column(name, list(table.columns), "a group, which this model needs to decide")
            merges = self.manifest.get("merges", {}).get(name, {})
            own_names = [entry["group"][place] for entry in listed]
            studied = sorted({*merges, *(set(own_names) - set(merges.values()))} - {MISSING, ""})
            cleaned = clean(table[column], edges=edges, bin_numbers=False)
            # What a word such as NA means depends on the values beside it, and a few new rows may lack them.
            absent = [value for value in studied if value not in cleaned.names]
            cleaned = replace(cleaned, values=cleaned.values.add_categories(absent))
            merged = merge(without_marks(cleaned, column, keep=studied, target=False), merges, column)
            for keys_of, texts in ((given, merged.values), (known, own_names)):
                keys_of.append(portable_keys([as_in_a_file(text, name) for text in texts], edges))
        if len(table) != n:
            raise DetoxError(f"There are {len(table)} groups for {n} pictures. Give one for each.")
        own = {
            key: self._offsets(entry["threshold"])
            for key, entry in zip(zip(*known, strict=True), listed, strict=True)
        }
        keys = list(zip(*given, strict=True))
        rows = sum(key not in own for key in keys)
        text = (
            f"The common threshold was used for {counted(rows, 'row')} "
            "whose group is missing or has no threshold of its own."
        )
        offsets = np.array([own.get(key, common) for key in keys]).reshape(n, len(common))
        return offsets, [Notice("common-threshold", text, rows=rows)] * bool(rows)

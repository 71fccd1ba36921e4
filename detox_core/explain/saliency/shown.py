"""A few pictures, with their maps and answers under any correction. Each map is drawn once."""

import hashlib
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import torch
from PIL import Image
from torch.nn.functional import adaptive_avg_pool2d

from detox_core.base import jobs
from detox_core.correction import Correction, Thresholds, class_offsets
from detox_core.data.pictures.decoding import decode
from detox_core.errors import DetoxError
from detox_core.evaluation.evaluator import Evaluator
from detox_core.evaluation.trial import Trial
from detox_core.explain.gallery import shuffled, taking_turns
from detox_core.explain.saliency.explainers import EXPLAINERS, USUAL_KIND, at_once, classifier_of, usual_kind
from detox_core.explain.saliency.gradcam import About, average, from_views, is_coarse, map_layer, views
from detox_core.explain.saliency.placing import Explainable, placed, where_placed
from detox_core.models.closed import ClosedModel
from detox_core.models.corrected import Corrected
from detox_core.models.network.cuts import Cut
from detox_core.result import Result

KEPT_SIDE = 64
REMEMBERED_VIEWS = 32  # pictures
_TYPICAL = 48  # pictures, which say what is average and how far the logits spread

# By the original's evaluator, or by a correction's trial.
_maps: WeakKeyDictionary[Evaluator | Trial, dict[Hashable, np.ndarray]] = WeakKeyDictionary()
_views: WeakKeyDictionary[Evaluator, dict[Hashable, torch.Tensor]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Shown:
    """Rows of a study, or pictures with no label. `keys` tell them apart."""

    evaluator: Evaluator
    kind: str
    keys: Sequence[Hashable]
    names: Sequence[str]
    frames: Sequence[Image.Image]
    tensor: Callable[[np.ndarray], torch.Tensor]  # of the pictures at these places
    rows: np.ndarray | None = None

    @classmethod
    def of_rows(cls, evaluator: Evaluator, rows: np.ndarray, kind: str | None = None) -> Self:
        inputs = evaluator.predictor.inputs or evaluator.require_model().inputs
        names, frames = list(map(str, evaluator.samples.names[rows])), list(map(inputs.frame, rows.tolist()))
        kind = kind or usual_kind(evaluator.predictor)
        return cls(evaluator, kind, rows.tolist(), names, frames, lambda at: inputs.tensor(rows[at]), rows)

    @classmethod
    def of_files(
        cls, evaluator: Evaluator, files: Sequence[tuple[str, bytes]], kind: str | None = None
    ) -> Self:
        """From each file's name and content."""
        if (preprocessing := evaluator.predictor.preprocessing) is None:
            raise DetoxError("This model's preprocessing is unknown. Choose pictures from the study.")
        keys, names = [hashlib.sha256(file[1]).digest() for file in files], [file[0] for file in files]
        frames = [preprocessing.frame(decode(content, name)) for name, content in files]
        kind, pictures = kind or usual_kind(evaluator.predictor), preprocessing.tensor(frames)
        return cls(evaluator, kind, keys, names, frames, lambda at: pictures[at])

    @property
    def title(self) -> str:
        return EXPLAINERS[self.kind].title

    @cached_property
    def about(self) -> list[About]:
        """Each label against the original's likeliest wrong answer; with no labels, the positive class.

        It is the same under every correction, or a flipped answer would light up another region.
        """
        if self.rows is None:
            return [self.evaluator.samples.positive] * len(self.keys)
        labels, logits = self.evaluator.samples.labels[self.rows], self.evaluator.logits(self.rows)
        rivals = np.where(np.arange(logits.shape[1]) == labels[:, None], -np.inf, logits).argmax(axis=1)
        return list(zip(labels.tolist(), rivals.tolist(), strict=True))

    def answers(self, result: Result | None = None) -> np.ndarray | None:
        """None for new pictures under a rule that needs each person's group."""
        evaluator = self.evaluator
        if self.rows is not None:
            rows = self.rows
            return evaluator.decide(
                result.trial.logits_of(rows, result.strength) if result else evaluator.logits(rows)
            )
        model, rule = self._model(result), (result and result.trial.correction.thresholds) or Thresholds(0.0)
        if rule.by_group or (isinstance(model, ClosedModel) and model.needs_groups):
            return None
        with torch.no_grad():
            pictures = self.tensor(np.arange(len(self.keys)))
            logits = where_placed(model, pictures, lambda there, given: classifier_of(there)(given)).numpy()
        offsets = class_offsets(rule.common, evaluator.samples.positive, logits.shape[1])
        return evaluator.decide(logits - (result.strength if result else 0) * offsets)

    def maps(self, result: Result | None = None) -> np.ndarray:
        """(pictures, height, width), above 0 where a place speaks for `about`.

        They are divided by the spread of that model's logits, so that heads of any scale share a legend.
        """
        if not (result and result.strength and result.trial.correction.changes_network):
            return self._scaled(None)
        maps, trial = self._scaled(result), result.trial
        # As with its answers, a picture that taught the correction is drawn by a copy that never saw it.
        if (
            trial.settings.refit
            and (rows := self.rows) is not None
            and np.isin(rows, trial.problem.rows).any()
        ):
            for left_out, other in trial.stand_ins:
                if (inside := np.isin(rows, left_out)).any():
                    part = Shown.of_rows(self.evaluator, rows[inside], self.kind)
                    maps[inside] = part._scaled(Result(other, result.strength))
        return maps

    def _scaled(self, result: Result | None) -> np.ndarray:
        if result and result.trial.is_linear:
            # Maps are then as linear in the strength as the logits, so a slider needs no further pass.
            none, full = self._drawn(None), self._drawn(Result(result.trial, 1.0))
            maps = none + result.strength * (full - none)
        else:
            maps = self._drawn(result)
        logits = self.evaluator.logits(self._typical)
        if result:
            model, correction = self.evaluator.require_model(), result.trial.correction
            logits = model.corrected_logits(correction, result.strength, self._typical)
        spread = float(np.sqrt((logits - logits.mean(axis=1, keepdims=True)).var(axis=0).mean()))
        return maps / spread if spread > 1e-6 else np.zeros_like(maps)

    @cached_property
    def _typical(self) -> np.ndarray:
        """The classes take turns, so that their average leans to none of them."""
        rows = shuffled(self.evaluator, np.arange(len(self.evaluator.samples)))
        return taking_turns(rows, self.evaluator.samples.labels[rows])[:_TYPICAL]

    def _model(self, result: Result | None) -> Explainable:
        if (
            isinstance(predictor := self.evaluator.predictor, ClosedModel)
            and not EXPLAINERS[self.kind].needs_layers
        ):
            return predictor
        model = self.evaluator.require_model()
        corrected = result.corrected() if result else Corrected(model.network, Correction(), 0.0)
        return placed(corrected, model.store.device)

    def _drawn(self, result: Result | None) -> np.ndarray:
        known = _maps.setdefault(result.trial if result else self.evaluator, {})
        keys = [(self.kind, result and result.strength, key) for key in self.keys]
        if new := [place for place, key in enumerate(keys) if key not in known]:
            model, explainer = self._model(result), EXPLAINERS[self.kind]
            size = max(1, at_once(self.tensor(np.array(new[:1])).shape) // (32 if explainer.slow else 1))
            cut = _cut_of(model, result) if self.kind == USUAL_KIND else None
            centre = self._centre(model, cut) if cut else None
            while new:
                with jobs.part("Drawing maps", len(keys) - len(new), len(keys)):
                    about = self.about[new[0]]
                    part = np.array([place for place in new if self.about[place] == about][:size])
                    if cut is None or centre is None:
                        maps = where_placed(model, self.tensor(part), partial(explainer.maps, about=about))
                    else:
                        draw = partial(from_views, about=about, centre=centre, cut=cut)
                        maps = where_placed(model, self._seen(model, part, cut), draw)
                if cut and cut is not _cut_of(model, None):
                    maps = adaptive_avg_pool2d(maps, self._drawn(None).shape[1:])
                elif max(maps.shape[1:]) > KEPT_SIDE:
                    maps = adaptive_avg_pool2d(maps, KEPT_SIDE)
                known |= {keys[place]: found for place, found in zip(part, maps.numpy(), strict=True)}
                new = [place for place in new if place not in part]
        return np.array([known[key] for key in keys])

    def _centre(self, model: Any, cut: Cut) -> torch.Tensor:
        store = self.evaluator.require_model().store
        if not _shares_views(model):
            return average(cut, torch.from_numpy(model.outputs(store, self._typical, cut.name)))
        if is_coarse(cut):
            return average(cut, torch.cat(list(store.batches(cut.name, self._typical, "Drawing maps"))))
        return torch.from_numpy(store.pooled(cut.name, self._typical)).mean(dim=0).view(-1, 1, 1)

    def _seen(self, model: Any, places: np.ndarray, cut: Cut) -> torch.Tensor:
        """Corrections after the map's layer share one pass through the network."""
        known = dict(_views.get(self.evaluator, {})) if _shares_views(model) else {}
        if new := [place for place in places.tolist() if self.keys[place] not in known]:
            seen = where_placed(model, self.tensor(np.array(new)), partial(views, cut=cut))
            known |= {self.keys[place]: own for place, own in zip(new, seen, strict=True)}
        if _shares_views(model):
            _views[self.evaluator] = dict(list(known.items())[-REMEMBERED_VIEWS:])
        return torch.stack([known[self.keys[place]] for place in places])


def _cut_of(model: Any, result: Result | None) -> Cut:
    """Bypassed convolutions smear each place over the whole picture, so the map is then drawn before them."""
    if result and result.trial.settings.bypass and not _shares_views(model):
        cut: Cut = model.network.cut(model.correction.layer)
        if len(cut.shape) == 3:
            return cut
    return map_layer(model.network)


def _shares_views(model: Corrected) -> bool:
    network, layer = model.network, model.correction.layer
    return layer is None or network.position(layer) >= network.position(map_layer(network).name)

"""From a study's set-up to a network with its stored activations."""

import shutil
import tempfile
import weakref
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from detox_core.base import jobs
from detox_core.data.pictures.images import Pictures
from detox_core.data.samples import Samples
from detox_core.errors import Caution, DetoxError
from detox_core.models import checkup
from detox_core.models.activations.store import ActivationStore
from detox_core.models.choice import is_published, model_format, model_kind
from detox_core.models.formats import architectures
from detox_core.models.formats.demo_net import PREPROCESSING, load_demo_net
from detox_core.models.formats.loaded_module import Ready
from detox_core.models.formats.published import read_published
from detox_core.models.formats.trained import read_trained
from detox_core.models.inputs import PictureInputs
from detox_core.models.network.cuts import HEAD
from detox_core.models.network.heads import read_from
from detox_core.models.network.stages import Network
from detox_core.models.network.traced_key import traced_key
from detox_core.models.predictor import Model
from detox_core.models.preprocessing import Preprocessing, sides
from detox_core.spec import DEMO, Size, Spec, size_text

IMAGE_SIZES = range(16, 1025)


_NEVER = 10.0  # in logits


def read_model(spec: Spec, n_classes: int, classes: Sequence[str] = ()) -> Ready:
    """The checkpoint, backbone or demo model that a set-up names. Its labels are matched to `classes`."""
    name = str(spec.model)
    check_size(spec.image_size)
    jobs.report("Loading the model", 0, 1)
    if is_published(name):
        return read_published(spec, n_classes, classes)
    if model_format(name):
        raise DetoxError(
            f"This needs a model's layers, and {Path(name).name} can be run but not cut into layers.",
            "Give the checkpoint that it was made from as {model}.",
            code="closed-model",
        )
    if model_kind(name) == "demo":
        return Ready(
            load_demo_net(), PREPROCESSING, "the demo's small smile detector", architectures.DEMO_ARCH
        )
    return read_trained(spec, n_classes)


def check_size(size: Size | None) -> None:
    if size is not None and any(side not in IMAGE_SIZES for side in sides(size)):
        raise DetoxError(
            f"An image size of {size_text(size)} is not usable.", "Set {image_size} from 16 to 1024."
        )


def load_module(
    name: str, arch: str | None, image_size: Size | None, n_classes: int
) -> tuple[nn.Module, str | None, Preprocessing]:
    """The named model, its architecture and the preprocessing to use. A backbone's head is still blank."""
    spec = Spec(model=name, arch=arch, image_size=image_size, second_hand=True)
    ready = read_model(spec, n_classes)
    return ready.module, ready.arch, ready.preprocessing.under(spec)


def _opened(ready: Ready, spec: Spec, pictures: Pictures, device: str | None, **task: Any) -> Model:
    check_size(spec.image_size)
    preprocessing, notes = ready.preprocessing.under(spec), ready.notes
    read_from(ready.module, spec.output)
    network = Network(ready.module, preprocessing.shape, key=ready.key + (spec.output or ""), **task)
    store = _store(ready, network, PictureInputs(pictures, preprocessing), device)
    if "size" in ready.guessed and not spec.image_size:
        size = " × ".join(map(str, preprocessing.shape[1:]))
        text = f"A checkpoint does not say what size its pictures were, so {size} pixels is assumed."
        notes += (Caution("size-assumed", text, "Give the size that it was trained on as {image_size}."),)
    return Model(
        store,
        ready.description,
        ready.arch,
        preprocessing,
        notes=notes,
        config=ready.config,
        output=spec.output,
    )


def _store(ready: Ready, network: Network, inputs: PictureInputs, device: str | None) -> ActivationStore:
    """Own code may change while its weights do not, so the lasting cache needs a key for it."""
    if not ready.own_code:
        return ActivationStore(network, inputs, device=device)
    # Its source may read a setting from elsewhere, which the fingerprint would show.
    if key := traced_key(network) or (ready.key and network.fingerprint):
        return ActivationStore(network, inputs, device=device, key=key)
    folder = Path(tempfile.mkdtemp(prefix="detox-"))
    store = ActivationStore(network, inputs, folder, device=device)
    weakref.finalize(store, shutil.rmtree, folder, ignore_errors=True)
    return store


def open_backbone(
    name: str,
    pictures: Pictures,
    image_size: Size | None = None,
    arch: str | None = None,
    n_classes: int = 2,
    *,
    device: str | None = None,
    spec: Spec | None = None,
    ready: Ready | None = None,
) -> Model:
    """A hub backbone or a checkpoint on any pictures, with no target: features are in `store.pooled`.

    A checkpoint's logits are all of its own outputs. A backbone's head is blank, so its logits mean nothing.
    `spec` supplies the model's other options, and `ready` a module that is loaded already.
    """
    spec = replace(spec or Spec(second_hand=True), model=name, scores=None, arch=arch, image_size=image_size)
    return _opened(ready or read_model(spec, n_classes), spec, pictures, device, n_classes=None)


def load_model(samples: Samples, device: str | None = None, ready: Ready | None = None) -> Model:
    """The model that the samples' set-up names, or one that another loader has made `ready`."""
    spec, n_classes, pictures = samples.spec, len(samples.classes), require_pictures(samples)
    ready = ready or read_model(spec, n_classes, samples.classes)
    outputs = None if ready.blank_head else spec.outputs or ready.outputs
    model = _opened(
        ready, spec, pictures, device, n_classes=n_classes, positive=samples.positive, outputs=outputs
    )
    if ready.blank_head:
        notes = (*model.notes, *fit_head(model.store, samples))
        fitted = f", with a head fitted on {len(samples.rows('train')):,} training pictures"
        return replace(model, description=model.description + fitted, fitted_head=True, notes=notes)
    if spec.model == DEMO:
        return model

    def under(preprocessing: Preprocessing, rows: np.ndarray) -> np.ndarray:
        return model.store.logits_of(PictureInputs(pictures, preprocessing), rows)

    in_doubt = ready.guessed or spec.image_size or spec.mean or spec.std or spec.bgr
    subject = checkup.Subject(
        model.logits,
        outputs or range(model.network.head.out_features),
        ready.preprocessing.under(spec),
        under if in_doubt else None,
        size_assumed="size" in ready.guessed and not spec.image_size,
    )
    return replace(model, notes=checkup.offers(samples, subject) + model.notes)


def require_pictures(samples: Samples) -> Pictures:
    if samples.pictures is None:
        raise DetoxError("A model needs pictures, and the table has none.", "Set {image_column}.")
    return samples.pictures


def fit_head(store: ActivationStore, samples: Samples) -> list[Caution]:
    """Fit an ordinary head on the train split: class-balanced, but blind to the groups."""
    from detox_core.models.linear import cross_validated_logistic

    rows = samples.rows("train")
    labels = samples.labels[rows]
    sizes = np.bincount(labels, minlength=len(samples.classes))
    if sizes[second := np.argsort(sizes)[-2]] < 2:
        raise DetoxError(
            f"The train split has {sizes[second]} pictures of “{samples.classes[second]}”, too few to "
            "fit a head.",
            "Add pictures, leave that class out with {filter}, or give a trained checkpoint as {model}.",
        )
    features = store.pooled(HEAD, rows)
    jobs.report("Fitting the head", 0, 1)
    fitted = cross_validated_logistic(features, labels, seed=samples.spec.seed)
    # A class without pictures stays below the others' mean, and so is never the answer.
    weight, bias = (np.repeat(part.mean(axis=0, keepdims=True), len(sizes), axis=0) for part in fitted)
    bias -= _NEVER
    weight[sizes > 0], bias[sizes > 0] = fitted
    for name, values in store.network.head_weights(weight, bias).items():
        store.network.parameters[name].copy_(torch.from_numpy(values))
    absent = ", ".join(f"“{samples.classes[number]}”" for number in np.flatnonzero(sizes == 0))
    text = f"The train split has no pictures of {absent}, so the fitted head never gives that answer."
    return [Caution("class-not-learnt", text)] if absent else []

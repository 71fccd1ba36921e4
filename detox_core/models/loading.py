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

from detox_core.base import jobs
from detox_core.data.pictures.images import Pictures
from detox_core.data.samples import Samples
from detox_core.errors import DetoxError, Notice
from detox_core.models.activations.store import ActivationStore
from detox_core.models.choice import is_published, model_format, model_kind, refuse_options
from detox_core.models.formats import architectures
from detox_core.models.formats.demo_net import PREPROCESSING, load_demo_net
from detox_core.models.formats.loaded_module import LoadedModule
from detox_core.models.formats.published import read_published
from detox_core.models.formats.trained import read_trained
from detox_core.models.network.cuts import HEAD
from detox_core.models.network.heads import read_from
from detox_core.models.network.stages import Network
from detox_core.models.network.tracing import traced_key
from detox_core.models.predictor import Model
from detox_core.models.preprocessing import PictureInputs, sides
from detox_core.spec import DEMO, Size, Spec, size_text

IMAGE_SIZES = range(16, 1025)
_NEVER = 10.0  # in logits


def read_model(spec: Spec, n_classes: int, classes: Sequence[str] = ()) -> LoadedModule:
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
    refuse_options(spec, f"{Path(name).name} is not a zero-shot model, such as CLIP or SigLIP", "phrases")
    if model_kind(name) == "demo":
        refuse_options(spec, "The demo's model says itself how it is built", "arch", "weights_key")
        return LoadedModule(
            load_demo_net(), PREPROCESSING, "the demo's small smile detector", architectures.DEMO_ARCH
        )
    return read_trained(spec, n_classes)


def check_size(size: Size | None) -> None:
    if size is not None and any(side not in IMAGE_SIZES for side in sides(size)):
        raise DetoxError(
            f"An image size of {size_text(size)} is not usable.", "Set {image_size} from 16 to 1024."
        )


def opened(loaded: LoadedModule, spec: Spec, pictures: Pictures, device: str | None, **task: Any) -> Model:
    """`task` holds the options of `Network`."""
    check_size(spec.image_size)
    preprocessing, output = loaded.preprocessing.under(spec), spec.output or loaded.output
    read_from(loaded.module, output)
    network = Network(loaded.module, preprocessing.shape, key=loaded.key + (output or ""), **task)
    store = _store(loaded, network, PictureInputs(pictures, preprocessing), device)
    return Model(
        store,
        loaded.description,
        loaded.arch,
        preprocessing,
        notes=loaded.notes,
        config=loaded.config,
        output=output,
    )


def _store(
    loaded: LoadedModule, network: Network, inputs: PictureInputs, device: str | None
) -> ActivationStore:
    """Own code may change while its weights do not, so the lasting cache needs a key for it."""
    if not loaded.own_code:
        return ActivationStore(network, inputs, device=device)
    # Its source may read a setting from elsewhere, which the fingerprint would show.
    if key := traced_key(network.body.stages) or (loaded.key and network.fingerprint):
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
) -> Model:
    """A hub backbone or a checkpoint on any pictures, with no target: features are in `store.pooled`.

    A checkpoint's logits are all of its own outputs. A backbone's head is blank, so its logits mean nothing.
    `spec` supplies the model's other options.
    """
    spec = replace(spec or Spec(second_hand=True), model=name, scores=None, arch=arch, image_size=image_size)
    return opened(read_model(spec, n_classes), spec, pictures, device, n_classes=None)


def load_model(samples: Samples, device: str | None = None, loaded: LoadedModule | None = None) -> Model:
    """The model that the samples' set-up names, or one that is `loaded` already. Its set-up is unchecked."""
    spec, n_classes, pictures = samples.spec, len(samples.classes), require_pictures(samples)
    loaded = loaded or read_model(spec, n_classes, samples.classes)
    outputs = None if loaded.blank_head else spec.outputs or loaded.outputs
    model = opened(
        loaded, spec, pictures, device, n_classes=n_classes, positive=spoken_for(samples), outputs=outputs
    )
    if loaded.blank_head:
        notes = (*model.notes, *fit_head(model.store, samples))
        fitted = f", with a head fitted on {len(samples.rows('train')):,} training pictures"
        return replace(model, description=model.description + fitted, fitted_head=True, notes=notes)
    if spec.model == DEMO:
        return model
    outputs = outputs or tuple(range(model.network.head.out_features))
    return replace(model, outputs=outputs, guessed=loaded.guessed)


def spoken_for(samples: Samples) -> int:
    """The class whose logit a single output is."""
    negative = samples.spec.assumes("negative-output") and len(samples.classes) == 2
    return 1 - samples.positive if negative else samples.positive


def require_pictures(samples: Samples) -> Pictures:
    if samples.pictures is None:
        raise DetoxError("A model needs pictures, and the table has none.", "Set {image_column}.")
    return samples.pictures


def fit_head(store: ActivationStore, samples: Samples) -> list[Notice]:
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
    return [Notice("class-not-learnt", text)] if absent else []

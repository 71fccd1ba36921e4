"""From a study's set-up to a network with its stored activations."""

from pathlib import Path

import numpy as np
import torch
from torch import nn

from detox_core.base import jobs
from detox_core.base.errors import DetoxError
from detox_core.data.images import Pictures
from detox_core.data.samples import Samples
from detox_core.models import architectures
from detox_core.models.checkpoints import read_weights
from detox_core.models.choice import model_kind
from detox_core.models.cuts import HEAD
from detox_core.models.demo_net import load_demo_net
from detox_core.models.hub import load_backbone
from detox_core.models.inputs import PictureInputs
from detox_core.models.network import Network
from detox_core.models.predictor import Model
from detox_core.models.preprocessing import Preprocessing
from detox_core.models.store import ActivationStore

IMAGE_SIZES = range(16, 1025)


def load_module(
    name: str, arch: str | None, image_size: int | None, n_classes: int
) -> tuple[nn.Module, str, Preprocessing]:
    """The named model, its architecture and the preprocessing to use. A backbone's head is still blank."""
    if image_size is not None and image_size not in IMAGE_SIZES:
        raise DetoxError(f"An image size of {image_size} is not usable.", "Set {image_size} from 16 to 1024.")
    jobs.report("Loading the model", 0, 1)
    kind = model_kind(name)
    if kind == "backbone":
        module, arch, preprocessing = load_backbone(name, n_classes, image_size)
    else:
        if kind == "demo":
            state, arch = load_demo_net().state_dict(), architectures.DEMO_ARCH
        else:
            state = read_weights(Path(name).expanduser())
        arch = architectures.identify(state, arch, image_size)
        module, preprocessing = architectures.restore(arch, state, image_size)
    return module, arch, preprocessing.whole_picture(image_size) if image_size else preprocessing


def open_backbone(
    name: str,
    pictures: Pictures,
    image_size: int | None = None,
    arch: str | None = None,
    n_classes: int = 2,
    *,
    device: str | None = None,
) -> Model:
    """A hub backbone or a checkpoint on any pictures, with no target: features are in `store.pooled`.

    A checkpoint's logits are all of its own outputs. A backbone's head is blank, so its logits mean nothing.
    """
    module, found, preprocessing = load_module(name, arch, image_size, n_classes)
    network = Network(module, (3, preprocessing.size, preprocessing.size), n_classes=None)
    store = ActivationStore(network, PictureInputs(pictures, preprocessing), device=device)
    return Model(store, _describe(name, arch, found), found, preprocessing)


def _describe(name: str, named_arch: str | None, arch: str) -> str:
    if (kind := model_kind(name)) != "checkpoint":
        return "the demo's small smile detector" if kind == "demo" else name
    text = f"{Path(name).name}, read as {arch}"
    if not named_arch and (other := architectures.lookalike(arch)):
        text += f" (a guess: the weights also fit {other}, so name that architecture if it is the one)"
    return text


def require_pictures(samples: Samples) -> Pictures:
    if samples.pictures is None:
        raise DetoxError("A model needs pictures, and the table has none.", "Set {image_column}.")
    return samples.pictures


def load_model(samples: Samples, device: str | None = None) -> Model:
    spec, name, n_classes = samples.spec, str(samples.spec.model), len(samples.classes)
    pictures, kind = require_pictures(samples), model_kind(name)
    module, arch, preprocessing = load_module(name, spec.arch, spec.image_size, n_classes)
    shape, outputs = (3, preprocessing.size, preprocessing.size), None if kind == "backbone" else spec.outputs
    network = Network(module, shape, n_classes=n_classes, positive=samples.positive, outputs=outputs)
    store = ActivationStore(network, PictureInputs(pictures, preprocessing), device=device)
    description = _describe(name, spec.arch, arch)
    if kind == "backbone":
        _fit_head(store, samples)
        description += f", with a head fitted on {len(samples.rows('train')):,} training pictures"
    return Model(store, description, arch, preprocessing, fitted_head=kind == "backbone")


def _fit_head(store: ActivationStore, samples: Samples) -> None:
    """Fit an ordinary head on the train split: class-balanced, but blind to the groups."""
    from detox_core.models.linear import cross_validated_logistic

    rows = samples.rows("train")
    labels = samples.labels[rows]
    sizes = np.bincount(labels, minlength=len(samples.classes))
    if sizes.min() < 2:
        raise DetoxError(
            f"The train split has {sizes.min()} pictures of “{samples.classes[sizes.argmin()]}”, too few to "
            "fit a head.",
            "Add pictures, leave that class out with {filter}, or give a trained checkpoint as {model}.",
        )
    features = store.pooled(HEAD, rows)
    jobs.report("Fitting the head", 0, 1)
    weight, bias = cross_validated_logistic(features, labels, seed=samples.spec.seed)
    for name, values in store.network.head_weights(weight, bias).items():
        store.network.parameters[name].copy_(torch.from_numpy(values))

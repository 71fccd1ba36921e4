"""From a study's set-up to a network with its stored activations."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from detox_core.base import jobs
from detox_core.base.errors import DetoxError
from detox_core.base.notices import Notice
from detox_core.data.images import Pictures
from detox_core.data.samples import Samples
from detox_core.data.spec import Size, Spec, size_text
from detox_core.models import architectures
from detox_core.models.checkpoints import read_weights
from detox_core.models.choice import is_published, model_format, model_kind
from detox_core.models.cuts import HEAD
from detox_core.models.demo_net import load_demo_net
from detox_core.models.heads import Pick
from detox_core.models.inputs import PictureInputs
from detox_core.models.network import Network
from detox_core.models.predictor import Model
from detox_core.models.preprocessing import Preprocessing, sides
from detox_core.models.published import read_published
from detox_core.models.ready import Ready
from detox_core.models.store import ActivationStore

IMAGE_SIZES = range(16, 1025)


@dataclass(frozen=True)
class Opened(Model):
    """A model that remembers how it was loaded."""

    notes: tuple[Notice, ...] = ()
    config: dict[str, Any] | None = None
    output: str | None = None


def read_model(spec: Spec, n_classes: int, classes: Sequence[str] = ()) -> Ready:
    """The checkpoint, backbone or demo model that a set-up names. Its labels are matched to `classes`."""
    name = str(spec.model)
    size: Any = spec.image_size
    check_size(size)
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
        state, arch = load_demo_net().state_dict(), architectures.DEMO_ARCH
    else:
        state = read_weights(Path(name).expanduser())
        arch = architectures.identify(state, spec.arch, size)
    module, preprocessing = architectures.restore(arch, state, size)
    return Ready(module, preprocessing, _describe(name, spec.arch, arch), arch)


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


def _opened(ready: Ready, spec: Spec, pictures: Pictures, device: str | None, **task: Any) -> Opened:
    check_size(spec.image_size)
    preprocessing = ready.preprocessing.under(spec)
    if spec.output is not None:
        ready.module.register_forward_hook(Pick(spec.output))
    network = Network(ready.module, preprocessing.shape, key=ready.key + (spec.output or ""), **task)
    return Opened(
        ActivationStore(network, PictureInputs(pictures, preprocessing), device=device),
        ready.description,
        ready.arch,
        preprocessing,
        notes=ready.notes,
        config=ready.config,
        output=spec.output,
    )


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
    if not ready.blank_head:
        return model
    _fit_head(model.store, samples)
    fitted = f", with a head fitted on {len(samples.rows('train')):,} training pictures"
    return replace(model, description=model.description + fitted, fitted_head=True)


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

"""A user's own module, with their own data loader or with a label table."""

import shutil
import tempfile
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from detox_core.base.errors import DetoxError
from detox_core.data.batches import read_batches
from detox_core.data.reading import load_dataset
from detox_core.data.samples import Samples
from detox_core.data.spec import Spec
from detox_core.models.loading import load_model
from detox_core.models.network import Network
from detox_core.models.predictor import Model
from detox_core.models.preprocessing import Preprocessing
from detox_core.models.private_copy import private_copy
from detox_core.models.ready import Ready
from detox_core.models.store import ActivationStore
from detox_core.models.trained import inspected


@torch.inference_mode(False)
def with_loader(
    model: nn.Module,
    loader: Iterable[Any],
    spec: Spec,
    classes: Sequence[str] | None,
    positive: int,
    device: str | None = None,
) -> tuple[Samples, Model]:
    """Its tensors and activations lie in a temporary folder, which lasts as long as they are in use."""
    module = private_copy(model)
    folder = Path(tempfile.mkdtemp(prefix="detox-"))
    try:
        samples, inputs = read_batches(
            loader, folder / "images", classes=classes, positive=positive, spec=spec
        )
        network = Network(
            module, inputs.shape, n_classes=len(samples.classes), positive=positive, outputs=spec.outputs
        )
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    weakref.finalize(inputs, shutil.rmtree, folder, ignore_errors=True)
    store = ActivationStore(network, inputs, folder / "activations", device=device)
    return samples, Model(store, f"your own {type(module).__name__}")


@torch.inference_mode(False)
def with_table(
    spec: Spec, module: nn.Module | None, preprocessing: Preprocessing | None, device: str | None = None
) -> tuple[Samples, Model]:
    """The data of `spec`, and a copy of `module` that is ready to run on its pictures."""
    if module is None or not isinstance(preprocessing, Preprocessing):
        raise DetoxError(
            "Give your module together with the preprocessing that it was trained with, as in "
            "Study(spec, module=model, preprocessing=Preprocessing(224, resize=256))."
        )
    if clash := next((name for name in ("model", "scores", "arch") if getattr(spec, name)), None):
        raise DetoxError(f"Your module takes the place of `{clash}`. Leave that out.")
    module, samples = private_copy(module), load_dataset(spec)
    samples = replace(samples, spec=replace(samples.spec, model=None))
    ready = Ready(module, preprocessing, f"your own {type(module).__name__}", guessed=("colours",))
    return samples, load_model(samples, device, inspected(ready, spec, len(samples.classes)))

"""A user's own module, with a label table, a data loader or embeddings."""

from dataclasses import replace

import torch
from torch import nn

from detox_core.data.dataset import load_dataset
from detox_core.data.pictures.tensors import TensorInputs
from detox_core.data.samples import Samples
from detox_core.data.sources import Source
from detox_core.errors import DetoxError
from detox_core.models.formats.loaded_module import Ready
from detox_core.models.formats.private_copy import private_copy
from detox_core.models.formats.trained import inspected
from detox_core.models.loading import load_model
from detox_core.models.own_tensors import on_embeddings, tensor_store
from detox_core.models.predictor import Model
from detox_core.models.preprocessing import Preprocessing
from detox_core.spec import Spec


@torch.inference_mode(False)
def with_own(
    source: Source,
    spec: Spec,
    module: nn.Module | None,
    preprocessing: Preprocessing | None,
    device: str | None,
) -> tuple[Samples, Model]:
    """The data of `spec`, and a copy of `module` that is ready to run on it."""
    if (tensors := source.tensors) is None:
        return _with_table(source, spec, module, preprocessing, device)
    if preprocessing is not None:
        raise DetoxError("These inputs are tensors already. Leave `preprocessing` out.")
    if module is None and not tensors.are_embeddings:
        raise DetoxError("These images were prepared for a module. Give it as `module`.")
    _refuse(spec, "model", "arch", *["scores"] * (module is not None))
    module = None if module is None else private_copy(module)
    samples = load_dataset(spec, needs_train=module is None and not spec.scores, source=source)
    inputs = TensorInputs(tensors, samples.table.index.to_numpy())
    if tensors.are_embeddings:
        return samples, on_embeddings(samples, inputs, module, device)
    assert module is not None
    return samples, Model(tensor_store(samples, inputs, module, device), f"your own {type(module).__name__}")


def _refuse(spec: Spec, *fields: str) -> None:
    if clash := next((name for name in fields if getattr(spec, name)), None):
        raise DetoxError(f"Your module takes the place of `{clash}`. Leave that out.")


def _with_table(
    source: Source,
    spec: Spec,
    module: nn.Module | None,
    preprocessing: Preprocessing | None,
    device: str | None,
) -> tuple[Samples, Model]:
    if module is None or not isinstance(preprocessing, Preprocessing):
        raise DetoxError(
            "Give your module together with the preprocessing that it was trained with, as in "
            "Study(spec, module=model, preprocessing=Preprocessing(224, resize=256))."
        )
    _refuse(spec, "model", "scores", "arch")
    module, samples = private_copy(module), load_dataset(spec, source=source)
    samples = replace(samples, spec=replace(samples.spec, model=None))
    ready = Ready(module, preprocessing, f"your own {type(module).__name__}", guessed=("colours",))
    return samples, load_model(samples, device, inspected(ready, spec, len(samples.classes)))

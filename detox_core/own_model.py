"""A user's own module, with their own data loader or with a label table."""

import shutil
import tempfile
import warnings
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from detox_core.base.errors import DetoxError
from detox_core.data.batches import length, read_batches
from detox_core.data.samples import Samples, load_dataset
from detox_core.data.spec import Spec
from detox_core.evaluation.outcome import Result
from detox_core.methods import find_method
from detox_core.models.inputs import PictureInputs
from detox_core.models.loading import Model
from detox_core.models.network import Network
from detox_core.models.preprocessing import Preprocessing
from detox_core.models.private_copy import private_copy
from detox_core.models.store import ActivationStore
from detox_core.study import Study


@torch.inference_mode(False)
def debias(
    model: nn.Module,
    dataloader: Iterable[Any],
    method: str = "p-clarc",
    *,
    layer: str | None = None,
    strength: float = 1.0,
    within_class: bool = True,
    cav: str = "signal",
    criterion: str = "equalized_odds",
    refit: bool = False,
    classes: Sequence[str] | None = None,
    positive: int = 1,
    outputs: Sequence[int] | None = None,
    seed: int = 0,
) -> Result:
    """Correct a copy of `model`, learning from batches of (image, label, attribute).

    The loader is read once, and `seed` deals its rows into fit, tune and test. `before` and `after` are
    measured on test, so give pictures that the model was not trained on. Labels and `positive` are class
    numbers, which `classes` names; `outputs` picks the classes' outputs from a wider head. The other
    options are those of `Study.debias`. The corrected `model` is float32, on the CPU and in eval mode.
    """
    find_method(method)
    spec = Spec(data="data loader", seed=seed, outputs=None if outputs is None else tuple(outputs))
    study = _study(private_copy(model), dataloader, spec, classes, positive)
    result = study.debias(
        method,
        layer=layer,
        strength=strength,
        within_class=within_class,
        cav=cav,
        criterion=criterion,
        refit=refit,
    )
    remarks = study.dataset.intake.notes + study.warnings("test", result.before)
    read, held = len(study.dataset), length(getattr(dataloader, "dataset", None))
    if held and read < held:
        remarks.append(f"The loader gave {read:,} of its {held:,} images. Check its drop_last and sampler.")
    for remark in remarks:
        warnings.warn(remark, stacklevel=2)
    return result


def _study(
    module: nn.Module, loader: Iterable[Any], spec: Spec, classes: Sequence[str] | None, positive: int
) -> Study:
    """Its tensors and activations lie in a temporary folder, which lasts as long as they are in use."""
    folder = Path(tempfile.mkdtemp(prefix="detox-"))
    try:
        dataset, inputs = read_batches(
            loader, folder / "images", classes=classes, positive=positive, spec=spec
        )
        network = Network(
            module, inputs.shape, n_classes=len(dataset.classes), positive=positive, outputs=spec.outputs
        )
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    weakref.finalize(inputs, shutil.rmtree, folder, ignore_errors=True)
    store = ActivationStore(network, inputs, folder / "activations")
    return Study.of(dataset, Model(store, f"your own {type(module).__name__}"))


@torch.inference_mode(False)
def with_table(
    spec: Spec, module: nn.Module | None, preprocessing: Preprocessing | None
) -> tuple[Samples, Model]:
    """The data of `spec`, and a copy of `module` that is ready to run on its pictures."""
    if module is None or not isinstance(preprocessing, Preprocessing):
        raise DetoxError(
            "Give your module together with the preprocessing that it was trained with, as in "
            "Study(spec, module=model, preprocessing=Preprocessing(224, resize=256))."
        )
    if clash := next(
        (name for name in ("model", "scores", "arch", "image_size") if getattr(spec, name)), None
    ):
        raise DetoxError(f"Your module and its preprocessing take the place of `{clash}`. Leave that out.")
    module, dataset = private_copy(module), load_dataset(spec)
    if dataset.pictures is None:
        raise DetoxError("A model needs pictures, and the table has none. Name the column of file names.")
    shape, n_classes = (3, preprocessing.size, preprocessing.size), len(dataset.classes)
    network = Network(module, shape, n_classes=n_classes, positive=dataset.positive, outputs=spec.outputs)
    # Not the lasting cache: its key covers the weights, but not the user's forward code.
    folder = Path(tempfile.mkdtemp(prefix="detox-"))
    store = ActivationStore(network, PictureInputs(dataset.pictures, preprocessing), folder)
    weakref.finalize(store, shutil.rmtree, folder, ignore_errors=True)
    model = Model(store, f"your own {type(module).__name__}", preprocessing=preprocessing)
    return replace(dataset, spec=replace(dataset.spec, model=None)), model

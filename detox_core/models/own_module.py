"""A user's own module, with a label table, a data loader or embeddings."""

import uuid
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import nn

from detox_core.base.failures import blaming
from detox_core.data.dataset import load_dataset
from detox_core.data.pictures.tensors import TensorInputs
from detox_core.data.samples import Samples
from detox_core.data.sources import Source
from detox_core.errors import DetoxError, Notice, with_code
from detox_core.metrics.decisions import decide
from detox_core.models.activations.store import ActivationStore
from detox_core.models.checkup import load_and_check
from detox_core.models.formats.loaded_module import LoadedModule, private_copy
from detox_core.models.formats.trained import inspected, part_with_scores, returned
from detox_core.models.loading import fit_head, load_model, spoken_for
from detox_core.models.network.heads import read_from
from detox_core.models.network.stages import Network
from detox_core.models.predictor import Model
from detox_core.models.preprocessing import IMAGENET_MEAN, IMAGENET_STD, Preprocessing
from detox_core.spec import Spec

_SPARE_ROWS = 10
_SATURATED = 9.0  # Beyond this logit, a float32 probability has too few digits.
_TOLERANCE = 0.01  # in logits


@dataclass(frozen=True)
class Head(Model):
    """A model of embeddings, which has no pictures to show."""

    @property
    def inputs(self) -> None:  # type: ignore[override]
        return None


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
    _refuse(spec, "model", "arch", "weights_key", "phrases", *["scores"] * (module is not None))
    module = None if module is None else private_copy(module)
    samples = load_dataset(spec, needs_train=module is None and not spec.scores, source=source)
    inputs = TensorInputs(tensors, samples.table.index.to_numpy())
    if tensors.are_embeddings:
        load = partial(_on_embeddings, inputs=inputs, module=module, device=device)
    else:
        assert module is not None
        load = partial(_on_tensors, inputs=inputs, module=module, device=device)
    return samples, load_and_check(samples, load)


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
    _refuse(spec, "model", "scores", "arch", "weights_key", "phrases")
    module, samples = private_copy(module), load_dataset(spec, source=source)
    samples = replace(samples, spec=replace(samples.spec, model=None))
    # Colours that were left at their default were not given.
    usual = (preprocessing.mean, preprocessing.std, preprocessing.bgr) == (IMAGENET_MEAN, IMAGENET_STD, False)
    loaded = LoadedModule(
        module, preprocessing, f"your own {type(module).__name__}", guessed=("usual-colours",) * usual
    )
    n_classes = len(samples.classes)
    return samples, load_and_check(
        samples, lambda own: load_model(own, device, inspected(loaded, own.spec, n_classes))
    )


def _on_tensors(samples: Samples, inputs: TensorInputs, module: nn.Module, device: str | None) -> Model:
    """Activations lie beside the tensors, and go when those do."""
    spec, tensors, n_classes = samples.spec, inputs.tensors, len(samples.classes)
    output = part_with_scores(returned(module, tensors.shape), spec, n_classes)
    read_from(module, output)
    network = Network(
        module,
        tensors.shape,
        n_classes=n_classes,
        positive=spoken_for(samples),
        outputs=spec.outputs,
        key=output or "",
    )
    # Own code may differ where its weights do not, so no two modules share activations.
    store = ActivationStore(
        network, inputs, tensors.folder / "activations", device=device, key=uuid.uuid4().hex
    )
    kind = Head if tensors.are_embeddings else Model
    outputs = spec.outputs or tuple(range(network.head.out_features))
    return kind(store, f"your own {type(module).__name__}", output=output, outputs=outputs)


def _on_embeddings(
    samples: Samples, inputs: TensorInputs, module: nn.Module | None, device: str | None
) -> Model:
    """With the given head, or else the linear one that gives the samples' scores, or else a new one."""
    width = inputs.tensors.shape[0]
    on = f"on embeddings of {width:,} numbers"
    if module is not None:
        with blaming(f"The module does not run {on}", "Give only the model's head."), torch.no_grad():
            module.float().cpu().eval()(torch.zeros(3, width))
        # A lone layer gets a place in a chain, where it can be found as the head.
        chain = nn.Sequential(module) if isinstance(module, nn.Linear) else module
        model = _on_tensors(samples, inputs, chain, device)
        return replace(model, description=f"your own {type(module).__name__} {on}")
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        head = nn.Linear(width, len(samples.classes))
    if samples.logits is not None:
        for own, values in zip(head.parameters(), _recovered(samples, inputs), strict=True):
            own.data = torch.from_numpy(values).float().contiguous()
    model = replace(_on_tensors(samples, inputs, nn.Sequential(head), device), outputs=())
    if samples.logits is not None:
        return replace(model, description=f"the linear head that gives your scores {on}")
    fitted = f"a head that Detox fitted {on}, from {len(samples.rows('train')):,} training rows"
    remedy = "To audit your own, give it as `module`, or its outputs as `scores`."
    notes = Notice("head-fitted", f"These figures are of {fitted}.", remedy), *fit_head(model.store, samples)
    return replace(model, description=fitted, fitted_head=True, notes=notes)


def _recovered(samples: Samples, inputs: TensorInputs) -> tuple[np.ndarray, np.ndarray]:
    """Weight and bias by least squares, which must give every row's answer again. No label is used."""
    assert samples.logits is not None
    remedy = "Give the head itself as `module`, or leave out `embeddings` to audit the scores alone."
    logits = samples.logits - samples.logits.mean(axis=1, keepdims=True)
    features = np.column_stack([inputs.tensors.read(inputs.places), np.ones(len(samples))])
    rounded = with_code(samples.intake.notes, "scores-read-as-probabilities")
    sure = np.ptp(logits, axis=1) < _SATURATED if rounded else np.ones(len(samples), bool)
    if samples.hard_predictions or sure.sum() < features.shape[1] + _SPARE_ROWS:
        raise DetoxError(
            "A head can be worked out only from unsaturated scores, on more rows than an embedding has "
            f"numbers. {remedy}"
        )
    solution = np.linalg.lstsq(features[sure], logits[sure], rcond=None)[0]
    found = features @ solution
    same = decide(found, samples.positive) == decide(logits, samples.positive)
    if not same.all() or abs(found - logits)[sure].max() > _TOLERANCE:
        raise DetoxError(f"No linear head gives these scores from these embeddings. {remedy}")
    return solution[:-1].T, solution[-1]

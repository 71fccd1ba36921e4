"""A model on tensors that came ready from Python: a module on its images, or a head on embeddings."""

import uuid
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from detox_core.data.pictures.tensors import TensorInputs
from detox_core.data.samples import Samples
from detox_core.errors import Caution, DetoxError, with_code
from detox_core.metrics.decisions import decide
from detox_core.models.activations.store import ActivationStore
from detox_core.models.loading import fit_head
from detox_core.models.network.heads import read_from
from detox_core.models.network.stages import Network
from detox_core.models.predictor import Model

_SPARE_ROWS = 10
_SATURATED = 9.0  # Beyond this logit, a float32 probability has too few digits.
_TOLERANCE = 0.01  # in logits


@dataclass(frozen=True)
class Head(Model):
    """A model of embeddings, which has no pictures to show."""

    @property
    def inputs(self) -> None:  # type: ignore[override]
        return None


def tensor_store(
    samples: Samples, inputs: TensorInputs, module: nn.Module, device: str | None
) -> ActivationStore:
    """Activations lie beside the tensors, and go when those do."""
    spec, tensors = samples.spec, inputs.tensors
    if spec.output is not None:
        read_from(module, spec.output)
    network = Network(
        module,
        tensors.shape,
        n_classes=len(samples.classes),
        positive=samples.positive,
        outputs=spec.outputs,
        key=spec.output or "",
    )
    # Own code may differ where its weights do not, so no two modules share activations.
    return ActivationStore(
        network, inputs, tensors.folder / "activations", device=device, key=uuid.uuid4().hex
    )


def on_embeddings(
    samples: Samples, inputs: TensorInputs, module: nn.Module | None, device: str | None
) -> Head:
    """With the given head, or else the linear one that gives the samples' scores, or else a new one."""
    width = inputs.tensors.shape[0]
    on = f"on embeddings of {width:,} numbers"
    if module is not None:
        try:
            with torch.no_grad():
                module.float().cpu().eval()(torch.zeros(3, width))
        except Exception as error:  # A user's forward code can fail in any way.
            raise DetoxError(
                f"The module does not run {on}: {str(error).strip()[:200]} Give only the model's head."
            ) from error
        # A lone layer gets a place in a chain, where it can be found as the head.
        chain = nn.Sequential(module) if isinstance(module, nn.Linear) else module
        return Head(tensor_store(samples, inputs, chain, device), f"your own {type(module).__name__} {on}")
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        head = nn.Linear(width, len(samples.classes))
    if samples.logits is not None:
        for own, values in zip(head.parameters(), _recovered(samples, inputs), strict=True):
            own.data = torch.from_numpy(values).float().contiguous()
        store = tensor_store(samples, inputs, nn.Sequential(head), device)
        return Head(store, f"the linear head that gives your scores {on}")
    store = tensor_store(samples, inputs, nn.Sequential(head), device)
    fitted = f"a head that Detox fitted {on}, from {len(samples.rows('train')):,} training rows"
    remedy = "To audit your own, give it as `module`, or its outputs as `scores`."
    notes = Caution("head-fitted", f"These figures are of {fitted}.", remedy), *fit_head(store, samples)
    return Head(store, fitted, fitted_head=True, notes=notes)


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

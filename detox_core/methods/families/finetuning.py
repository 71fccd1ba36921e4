"""Training further: on balanced cells, or on those that do worst (Sagawa et al., arXiv 1911.08731)."""

from typing import TYPE_CHECKING

import numpy as np

from detox_core.correction import Correction
from detox_core.methods.problem import Problem
from detox_core.methods.registry import FLOOR, Method, Settings

if TYPE_CHECKING:
    from torch import Tensor

    from detox_core.methods.training import Batch

_TRAVEL = 10.0  # the step size of the cells' log-weights, times the number of steps
_ADJUSTMENT = 1.0  # the paper's C: a cell's loss counts as C / √n higher, as small cells are soon memorised


def _fit_balanced(problem: Problem, layer: str, settings: Settings) -> Correction:
    from detox_core.methods.training import finetuned

    return finetuned(problem, layer).correction()


FINETUNE = Method(
    name="finetune",
    title="Train further on balanced groups",
    kind="trained",
    description="Trains everything after the chosen layer a little longer, showing every group's pictures "
    "of every class equally often. It is the plain baseline that other trained methods should beat.",
    source="Group-balanced resampling, as in Idrissi et al., 2022",
    departures="It starts from the trained model and runs a fixed, small number of steps on stored "
    "activations, without augmentation. Small cells count for less.",
    fit=_fit_balanced,
    needs_gradients=True,
)


def reweighted(shares: np.ndarray, losses: np.ndarray, step: float) -> np.ndarray:
    """One step of exponentiated gradient ascent on the cells' shares of the loss."""
    raised = shares * np.exp(step * (losses - losses.max()))
    return raised / raised.sum()


def _fit_worst(problem: Problem, layer: str, settings: Settings) -> Correction:
    from torch.nn.functional import cross_entropy

    from detox_core.methods.training import Tail, floats, train

    tail, (cells, notes) = Tail(problem, layer), problem.cells()
    drawn = np.bincount(cells, problem.weights()) / len(cells)
    shares, latest = drawn.copy(), np.full(len(drawn), np.log(problem.n_classes))
    adjustments = _ADJUSTMENT / np.sqrt(np.bincount(cells))

    def loss(batch: "Batch") -> "Tensor":
        losses = cross_entropy(tail(batch.activations), batch.labels, reduction="none")
        own = cells[batch.places]
        sizes = np.bincount(own, minlength=len(drawn))
        # A cell that this batch lacks keeps its last loss.
        np.divide(np.bincount(own, losses.detach().numpy(), len(drawn)), sizes, out=latest, where=sizes > 0)
        shares[:] = reweighted(shares, latest + adjustments, _TRAVEL / tail.steps)
        return (losses * floats((shares / drawn)[own])).mean()

    train(tail, loss, balanced=True)
    return tail.correction(notes)


GROUP_DRO = Method(
    name="group-dro",
    title="Train on the groups that do worst",
    kind="trained",
    description="Trains everything after the chosen layer a little longer, giving ever more weight to "
    "whichever group and class it serves worst.",
    source="Group DRO: Sagawa, Koh, Hashimoto and Liang, 2020",
    departures="It starts from the trained model, and a short run on stored activations stands in for "
    "strong weight decay. The adjustment for group size is fixed at 1. Tiny cells are pooled.",
    fit=_fit_worst,
    needs_gradients=True,
    options=(FLOOR,),
)

"""The training baseline: carry on training, with every cell shown equally often."""

from detox_core.correction import Correction
from detox_core.methods.problem import Problem
from detox_core.methods.registry import Method, Settings


def _fit(problem: Problem, layer: str, settings: Settings) -> Correction:
    from torch.nn.functional import cross_entropy

    from detox_core.methods.training import Tail, train

    tail = Tail(problem, layer)
    train(tail, lambda batch: cross_entropy(tail(batch.activations), batch.labels), balanced=True)
    return tail.correction()


FINETUNE = Method(
    name="finetune",
    title="Train further on balanced groups",
    kind="trained",
    description="Trains everything after the chosen layer a little longer, showing every group's pictures "
    "of every class equally often. It is the plain baseline that other trained methods should beat.",
    source="Group-balanced resampling, as in Idrissi et al., 2022",
    departures="It starts from the trained model and runs a fixed, small number of steps on stored "
    "activations, without augmentation. Small cells count for less.",
    fit=_fit,
    needs_gradients=True,
)

"""Adversarial debiasing (Zhang, Lemoine and Mitchell, arXiv 1801.07593)."""

from detox_core.correction import Correction
from detox_core.methods.options import CRITERION
from detox_core.methods.problem import Problem
from detox_core.methods.registry import Method, Settings


def _fit(problem: Problem, layer: str, settings: Settings) -> Correction:
    from detox_core.methods.adversarial import Adversary, train_against

    return train_against(Adversary, problem, layer, settings.criterion)


ZHANG = Method(
    name="zhang",
    title="Retrain until scores hide the group",
    kind="trained",
    description="An opponent tries to guess each picture's group from the model's score. The model is "
    "trained further to stay right while making that guess fail.",
    source="Adversarial debiasing: Zhang, Lemoine and Mitchell, 2018",
    departures="It continues from the trained model, after the chosen layer only. There is one linear "
    "opponent for each rate in the criterion. Batches hold every class of every group equally. The best "
    "round is kept, with one threshold for everyone.",
    fit=_fit,
    needs_gradients=True,
    options=(CRITERION,),
)

"""Automatic feature reweighting: retrain the head on what the model finds hard (Qiu et al., 2023)."""

import numpy as np
from scipy.special import softmax

from detox_core.correction import Correction
from detox_core.errors import Notice
from detox_core.methods.options import Option
from detox_core.methods.problem import Problem
from detox_core.methods.registry import Method, Settings

_C = 0.01
_BLIND = Notice(
    "learnt-without-groups",
    "This method never sees the groups, and makes a model that was fair less accurate. Trust it only where "
    "labelled or confirmed groups show a gain.",
)
GAMMA = Option(
    name="gamma",
    default=2.0,
    title="Stress on mistakes",
    help="How much more a picture counts the less sure the original is of its true class (γ). At 0 only the "
    "classes are balanced.",
    bounds=(0, 20),
)


def afr_weights(logits: np.ndarray, labels: np.ndarray, gamma: float) -> np.ndarray:
    """exp(−γ · the true class's probability), scaled to mean 1 and to the same total in each class."""
    weights = np.exp(-gamma * softmax(logits, axis=1)[np.arange(len(labels)), labels])
    weights /= np.bincount(labels, weights)[labels]
    return weights / weights.mean()


def _fit(problem: Problem, layer: str, settings: Settings) -> Correction:
    from detox_core.models.linear import Scaler, logistic

    scaler = Scaler(features := problem.features(layer))
    weights = afr_weights(problem.logits, problem.labels, settings.gamma)
    head = np.column_stack(scaler.fold(*logistic(scaler(features), problem.labels, weights, _C)))
    head = problem.completed(head, features)
    return Correction(
        layer=layer, weights=problem.outline.head_weights(head[:, :-1], head[:, -1]), notes=(_BLIND,)
    )


AFR = Method(
    name="afr",
    title="Retrain the last layer on its mistakes",
    kind="head",
    description="Needs no groups. Teaches the last layer again, with more weight on the pictures that the "
    "original gets wrong or is unsure of, since those are often the ones that a shortcut fails.",
    source="AFR: Qiu, Potapczynski, Izmailov and Wilson, 2023",
    departures="Classes are balanced after the weighting, not before. The head is drawn towards zero on "
    "standardised features, not towards the original's, and nothing is tuned on groups but the strength.",
    fit=_fit,
    options=(GAMMA,),
    learns_from_groups=False,
)

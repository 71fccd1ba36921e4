"""Which settings of each method a comparison tries, and in what order.

The clock never decides what is tried, so results are repeatable.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from detox_core.comparison.goal import Goal
from detox_core.evaluation.evaluator import Evaluator
from detox_core.methods import METHODS, find_method
from detox_core.methods.families.combined import DEEP_COPIES, ERASE_RETRAIN, erased_head
from detox_core.methods.problem import Problem
from detox_core.methods.registry import Settings

CONTROL = "random-direction"
FAVOURITE = ERASE_RETRAIN.name  # It wins across tasks, and is the only one that gains by going deeper.
_FIRST = ("p-clarc", FAVOURITE)
_BY_COST = (*_FIRST, "edit", "rule", "head", "trained")
_MOST_GROUPS_CROSS_VALIDATED = 4
_PROBED_LAYERS, _PROBED_ROWS, _PROBE_FOLDS = 2, 3000, 3
_PROBE_SHARPNESS = 1.5  # for each standard deviation of its logits
_LEAST_PROMISE = 0.005  # Low, as a false hope costs only time.
TRAINING_BUDGET = 8e12  # floating-point operations: about a minute on two cores
_TRAINING_PASSES = 48 * 32 * 3  # the shortest run: steps × pictures × (forwards + backwards)


def quickest_first(methods: tuple[str, ...]) -> tuple[str, ...]:
    def cost(name: str) -> int:
        return _BY_COST.index(name if name in _FIRST else find_method(name).kind)

    return tuple(sorted(dict.fromkeys(methods), key=cost))


DEFAULT_METHODS = quickest_first(tuple(METHODS))


def first_settings(
    name: str, goal: Goal, layer: str | None = None, groups: int = 2, *, trained_too: bool = False
) -> Settings:
    """Cross-validated over fit and tune, unless the method trains step by step and not `trained_too`.

    Nor is a rule for each of many groups: within a group, the folds' errors cancel and hide its gap.
    """
    method = find_method(name)
    cheap = trained_too or name in _FIRST or method.kind != "trained"
    cheap &= not (method.needs_groups and groups > _MOST_GROUPS_CROSS_VALIDATED)
    return Settings(
        method=name, layer=layer, criterion=goal.criterion, aim=goal.aim, floor=goal.floor, refit=cheap
    )


@dataclass(frozen=True)
class Prospect:
    """An earlier layer that is worth trying, and the pictures that it would take."""

    layer: str
    pictures: int

    def __str__(self) -> str:
        return (
            f"A quick probe does better at {self.layer} than at the head. Trying {FAVOURITE} there runs the "
            f"model again on {self.pictures:,} pictures."
        )


def prospect(evaluator: Evaluator) -> Prospect | None:
    """The earlier layer whose stored features tell the classes apart better than the head's, if one does."""
    network, by_size = evaluator.require_model().network, dict[int, str]()
    for layer in reversed(evaluator.layers[: evaluator.layers.index(network.default_layer)]):
        if len(by_size) < _PROBED_LAYERS and (size := len(network.body_parameters(layer))):
            by_size.setdefault(size, layer)
    if not by_size:
        return None
    whole = evaluator.problem(refit=True)
    problem = whole.take(whole.random().permutation(len(whole.rows))[:_PROBED_ROWS])
    accuracies = {layer: _probed(problem, layer) for layer in by_size.values()}
    best = max(accuracies, key=accuracies.__getitem__)
    promise = accuracies[best] - _probed(problem, network.default_layer)
    return Prospect(best, _pictures(evaluator)) if promise >= _LEAST_PROMISE else None


def _probed(problem: Problem, layer: str) -> float:
    """A head's cross-validated accuracy on a layer. Soft answers and milder weights make it steadier."""
    features, logits = problem.features(layer), np.zeros_like(problem.logits)
    for fold in problem.folds(_PROBE_FOLDS):
        head = erased_head(features[~fold], seen := problem.take(~fold))
        logits[np.ix_(fold, seen.known_classes)] = features[fold] @ head[:, :-1].T + head[:, -1]
    answers = softmax(_PROBE_SHARPNESS * logits / (logits.std() or 1), axis=1)
    return float(
        np.average(answers[np.arange(len(logits)), problem.labels], weights=problem.weights() ** 0.5)
    )


def _pictures(evaluator: Evaluator) -> int:
    return len(evaluator.problem(refit=True, train=True).rows) + len(evaluator.rows("test"))


def can_afford_training(evaluator: Evaluator, layer: str) -> bool:
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    network = evaluator.require_model().network
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        network.segment(layer, None)(network.prepare(torch.zeros(2, *network.cut(layer).shape)))
    passes = DEEP_COPIES * (_TRAINING_PASSES + _pictures(evaluator))
    return passes * counter.get_total_flops() / 2 <= TRAINING_BUDGET

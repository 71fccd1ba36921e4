"""Which settings of each method a comparison tries, and in what order.

Work before the head is bounded by a count of operations, never by the clock, so results are repeatable.
"""

from typing import TYPE_CHECKING

from detox_core.evaluation.evaluator import Evaluator
from detox_core.methods import METHODS, find_method
from detox_core.methods.families.combined import DEEP_COPIES, ERASE_RETRAIN
from detox_core.methods.registry import Settings

if TYPE_CHECKING:
    from detox_core.models.network import Network

CONTROL = "random-direction"
_KINDS_BY_COST = ("edit", "rule", "head", "trained")
_FIRST = ("p-clarc", ERASE_RETRAIN.name)
_DEEP_BUDGET = 8e12  # floating-point operations: about a minute on two cores
_TRAINING_PASSES = 48 * 32 * 3  # the shortest run: steps × pictures × (forwards + backwards)
_LEAST_TRAINING = 1e12  # a small tail takes more steps, and uses the processor less well


def quickest_first(methods: tuple[str, ...]) -> tuple[str, ...]:
    def cost(name: str) -> int:
        return (
            _FIRST.index(name) - len(_FIRST)
            if name in _FIRST
            else _KINDS_BY_COST.index(find_method(name).kind)
        )

    return tuple(sorted(dict.fromkeys(methods), key=cost))


DEFAULT_METHODS = quickest_first(tuple(METHODS))


def first_settings(name: str, criterion: str, layer: str | None = None) -> Settings:
    """Cross-validated over fit and tune, unless the method trains step by step."""
    cheap = name in _FIRST or find_method(name).kind != "trained"
    return Settings(method=name, layer=layer, criterion=criterion, refit=cheap)


def deeper_settings(evaluator: Evaluator, methods: tuple[str, ...], criterion: str) -> list[Settings]:
    """The methods again, one block of weights before their usual layer, as far as the budget goes."""
    layered = [name for name in methods if find_method(name).has_layer and name != CONTROL]
    if evaluator.model is None or not layered:
        return []
    network = evaluator.model.network
    earlier = evaluator.layers[: evaluator.layers.index(network.default_layer)]
    layer = next((name for name in reversed(earlier) if network.body_parameters(name)), None)
    if layer is None:
        return []
    per_picture, learnt = (
        _operations(network, layer),
        len(evaluator.rows("fit")) + len(evaluator.rows("tune")),
    )
    training = max(_TRAINING_PASSES * per_picture, _LEAST_TRAINING)
    chosen, left = [], _DEEP_BUDGET
    for name in sorted(layered, key=lambda name: name != ERASE_RETRAIN.name):
        cost = (learnt + len(evaluator.rows("test"))) * per_picture
        if name == ERASE_RETRAIN.name:
            cost += DEEP_COPIES * (training + learnt * per_picture)
        elif find_method(name).kind == "trained":
            cost += 2 * training  # most of them also try candidates or train an adversary
        if cost <= left:
            chosen.append(first_settings(name, criterion, layer))
            left -= cost
    return chosen


def _operations(network: "Network", layer: str) -> float:
    """Floating-point operations that one picture takes from a layer to the logits."""
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    with FlopCounterMode(display=False) as counter, torch.no_grad():
        network.segment(layer, None)(network.prepare(torch.zeros(2, *network.cut(layer).shape)))
    return counter.get_total_flops() / 2

"""Which settings of each method a comparison tries, and in what order.

Work before the head is bounded by a count of operations, never by the clock, so results are repeatable.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from detox_core.comparison.goal import Goal
from detox_core.evaluation.evaluator import Evaluator
from detox_core.methods import METHODS, find_method
from detox_core.methods.families.combined import DEEP_COPIES, ERASE_RETRAIN
from detox_core.methods.registry import Settings

if TYPE_CHECKING:
    from detox_core.models.network.stages import Network

CONTROL = "random-direction"
_KINDS_BY_COST = ("edit", "rule", "head", "trained")
_FIRST = ("p-clarc", ERASE_RETRAIN.name)
DEEP_BUDGET = 8e12  # floating-point operations: about a minute on two cores
_MOST_DEEPER = 2
_MOST_GROUPS_CROSS_VALIDATED = 4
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


def earlier_layers(evaluator: Evaluator) -> list[str]:
    """The layers before the usual one, the nearest first, each with more weights after it than the last."""
    if evaluator.model is None:
        return []
    network, by_size = evaluator.model.network, dict[int, str]()
    for layer in reversed(evaluator.layers[: evaluator.layers.index(network.default_layer)]):
        if size := len(network.body_parameters(layer)):
            by_size.setdefault(size, layer)
        if len(by_size) == _MOST_DEEPER:
            break
    return list(by_size.values())


def better_half(ranked: Sequence[str]) -> list[str]:
    """The methods that go one block earlier. erase-retrain gains most by that, so it is always first."""
    kept = ranked[: (len(ranked) + 1) // 2]
    return [
        *(name for name in ranked if name == ERASE_RETRAIN.name),
        *(name for name in kept if name != ERASE_RETRAIN.name),
    ]


def costs(evaluator: Evaluator, methods: Sequence[str], layer: str) -> dict[str, float]:
    """About how many operations it takes to fit and judge each method at an earlier layer."""
    per_picture = _operations(evaluator.require_model().network, layer)
    learnt = len(evaluator.rows("fit")) + len(evaluator.rows("tune"))
    training = max(_TRAINING_PASSES * per_picture, _LEAST_TRAINING)

    def fitting(name: str) -> float:
        if name == ERASE_RETRAIN.name:
            return DEEP_COPIES * training + (DEEP_COPIES + 1) * learnt * per_picture
        # Most trained methods also try candidates, or train an adversary.
        return 2 * training if find_method(name).kind == "trained" else 0

    return {name: fitting(name) + (learnt + len(evaluator.rows("test"))) * per_picture for name in methods}


def _operations(network: "Network", layer: str) -> float:
    """Floating-point operations that one picture takes from a layer to the logits."""
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    with FlopCounterMode(display=False) as counter, torch.no_grad():
        network.segment(layer, None)(network.prepare(torch.zeros(2, *network.cut(layer).shape)))
    return counter.get_total_flops() / 2
